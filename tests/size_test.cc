// Counts and offsets that do not fit 32 bits.
#include <algorithm>
#include <cmath>

#include "harness.h"
#include "support/compare.h"

namespace axn_test {
namespace {

constexpr int64_t kFarApart = (int64_t{1} << 32) + 64;

// Moves the two rows of every full-size operand kFarApart, into mappings that stay mostly unused.
std::vector<std::shared_ptr<unsigned char>> pull_rows_apart(Call& call, int64_t direction) {
  std::vector<std::shared_ptr<unsigned char>> mappings;
  for (auto& [role, view] : call.views) {
    if (!has_shape_of_x(role) && role != kMask) continue;
    const Values values = read(view);
    const size_t width = format_of(view.dtype).bytes;
    mappings.push_back(map_guarded((kFarApart + view.shape[1]) * width));
    view.data = mappings.back().get() + (direction < 0 ? kFarApart * width : 0);
    view.strides[0] = direction * kFarApart;
    write(view, values);
  }
  return mappings;
}

TEST_CASE("two rows may lie more than 2^32 elements apart", "[size]") {
  Trial trial(
      Case::plain(kForward, axn_layer_norm(1, kEps), {2, 2}, AXN_F16).set(kX, {1, 3, 8, 2}));
  const auto mappings = pull_rows_apart(trial.call, 1);
  for (const char* isa : isa_names()) {
    write(*trial.call.find(kY), {kNan});
    REQUIRE(trial.run(exec_on(isa)) == AXN_OK);
    expect_near(read(*trial.call.find(kY)), {-1, 1, 1, -1}, 0);
  }
}

TEST_CASE("every operand may have offsets beyond 2^32", "[.slow]") {
  for (const Function function : kFunctions) {
    for (const axn_op& op :
         {axn_layer_norm(1, kEps), axn_layer_norm(2, kEps), axn_batch_norm(1, kEps)}) {
      for (const int64_t width : {5, 150'001}) {
        for (const int64_t direction : {1, -1}) {
          Case c = with_all_operands(Case::plain(function, op, {2, width}, AXN_BF16));
          if (direction < 0) c.add({kMask});
          INFO(describe(c));
          for (const char* isa : isa_names()) {
            Trial trial(c);
            const auto mappings = pull_rows_apart(trial.call, direction);
            expect_no_fault(trial.fault(exec_on(isa)));
          }
        }
      }
    }
  }
}

// Needs 4 GB of memory.
TEST_CASE("a set may have more than 2^31 elements", "[.slow]") {
  constexpr int64_t kOnes = int64_t{1} << 31;
  constexpr int64_t kThrees = (1 << 24) + 5;
  constexpr int64_t kCount = kOnes + kThrees;
  const Real share = Real{kThrees} / kCount;
  const Real exact_mean = 1 + 2 * share;
  const Real deviation = 2 * std::sqrt(share * (1 - share));
  const Real error = kXhatUnits * 0x1p-23L;

  const std::shared_ptr<unsigned char> memory = map_guarded(kCount * sizeof(uint16_t));
  auto* bits = reinterpret_cast<uint16_t*>(memory.get());
  const axn_tensor x = axn_dense(bits, AXN_BF16, 1, &kCount);
  const Buffer dy({AXN_BF16, {1}, {0}}, {1});
  axn_tensor ones = *dy.view();
  ones.shape[0] = kCount;
  const Buffer first(dense({}, AXN_F64));
  const Buffer second(dense({}, AXN_F64));
  const axn_op op = axn_layer_norm(1, 0);

  for (const char* isa : isa_names()) {
    INFO(isa);
    const axn_exec exec = exec_on(isa);
    store(AXN_BF16, bits, 1);
    store(AXN_BF16, bits + kOnes, 3);
    std::fill_n(bits, kOnes, bits[0]);
    std::fill_n(bits + kOnes, kThrees, bits[kOnes]);

    const Call backward{kBackward,
                        op,
                        0,
                        {{kX, x}, {kDy, ones}, {kDgamma, *first.view()}, {kDbeta, *second.view()}}};
    REQUIRE(backward.run(&exec) == AXN_OK);
    expect_near(first.values(), {0}, 2 * error * kCount);
    expect_near(second.values(), {kCount}, 2 * error * kCount);

    const Call forward{
        kForward, op, 0, {{kX, x}, {kY, x}, {kMean, *first.view()}, {kRstd, *second.view()}}};
    REQUIRE(forward.run(&exec) == AXN_OK);
    expect_near(first.values(), {exact_mean}, error * deviation);
    expect_near(second.values(), {1 / deviation}, error / deviation);
    expect_near({load(AXN_BF16, bits), load(AXN_BF16, bits + kOnes)},
                {round_to(AXN_BF16, (1 - exact_mean) / deviation),
                 round_to(AXN_BF16, (3 - exact_mean) / deviation)},
                0);
    // A range that equals itself shifted by one is constant.
    CHECK(std::equal(bits + 1, bits + kOnes, bits));
    CHECK(std::equal(bits + kOnes + 1, bits + kCount, bits + kOnes));
  }
}

TEST_CASE("columns may count more than 2^31 rows", "[.slow]") {
  constexpr int64_t kRepeats = (1 << 21) + 1;
  const Buffer block(dense({1, 1024, 2}), {1, 10, 3, 30});
  axn_tensor x = *block.view();
  x.shape[0] = kRepeats;
  x.strides[0] = 0;
  const axn_op op = axn_batch_norm(-1, 0);
  std::array<axn_moments, 2> moments{};
  REQUIRE(axn_accumulate(&op, &x, nullptr, moments.data(), 2, nullptr) == AXN_OK);
  const auto& [count, mean, mean_lo, m2] = moments[1];
  CHECK(count == 1024 * kRepeats);
  expect_near({mean + mean_lo, std::sqrt(m2 / count)}, {20, 10}, 10 * kXhatUnits * 0x1p-23L);
}

}  // namespace
}  // namespace axn_test
