// An output too large for the caches may be written past them, in whole aligned lines. In place it
// never is, so that call is the witness: the two must agree in every bit.
#include <cstring>
#include <random>

#include "harness.h"

namespace axn_test {
namespace {

constexpr int64_t kElements = 3 << 20;  // 24 MB of input and output
constexpr int64_t kMargin = 32;
constexpr float kUntouched = -12345;

const std::vector<float>& noise() {
  static const std::vector<float> values = [] {
    std::mt19937 random(1);
    std::vector<float> draws(65521), all;  // a prime, to stay out of step with the rows
    for (float& draw : draws) draw = std::normal_distribution<float>(3)(random);
    while (all.size() <= kElements) all.insert(all.end(), draws.begin(), draws.end());
    return all;
  }();
  return values;
}

// Runs call(input, output) into a buffer that starts `shift` elements past a cache line.
template <class Call>
void check_against_in_place(int64_t cols, int64_t shift, const Call& call) {
  const int64_t shape[] = {kElements / cols, cols}, size = shape[0] * cols;
  std::vector<float> in_place = noise(), buffer(size + 3 * kMargin, kUntouched);
  float* out = buffer.data() + kMargin;
  while (reinterpret_cast<uintptr_t>(out - shift) % 64 != 0) ++out;

  const axn_tensor input = axn_dense(noise().data(), AXN_F32, 2, shape);
  const axn_tensor both = axn_dense(in_place.data(), AXN_F32, 2, shape);
  REQUIRE(call(input, axn_dense(out, AXN_F32, 2, shape)) == AXN_OK);
  REQUIRE(call(both, both) == AXN_OK);
  CHECK(std::memcmp(out, in_place.data(), size * sizeof(float)) == 0);
  CHECK(out[-1] == kUntouched);
  CHECK(out[size] == kUntouched);
}

TEST_CASE("large outputs have the bits of a call in place", "[large_output]") {
  for (const char* isa : isa_names()) {
    const axn_exec exec = exec_on(isa);
    for (const axn_op& op : {axn_layer_norm(1, kEps), axn_batch_norm(1, kEps)}) {
      for (const auto& [cols, shift] : {std::pair{48, 0}, {64, 3}, {4099, 5}, {24586, 1}}) {
        if (!sampled()) continue;
        INFO(cols << " columns, shifted by " << shift << ", sets " << op.sets << ", on " << isa);
        check_against_in_place(cols, shift, [&](const axn_tensor& x, const axn_tensor& y) {
          axn_forward_args args{};
          args.x = &x;
          args.y = &y;
          return axn_forward(&op, &args, &exec);
        });
        check_against_in_place(cols, shift, [&](const axn_tensor& dy, const axn_tensor& dx) {
          const axn_tensor x = axn_dense(noise().data() + 1, AXN_F32, 2, dy.shape);
          const axn_tensor gamma = axn_dense(noise().data(), AXN_F32, 1, &dy.shape[1]);
          std::vector<float> sums(dy.shape[1]);
          const axn_tensor dgamma = axn_dense(sums.data(), AXN_F32, 1, &dy.shape[1]);
          axn_backward_args args{};
          args.gamma = &gamma;
          args.dgamma = &dgamma;
          args.x = &x;
          args.dy = &dy;
          args.dx = &dx;
          return axn_backward(&op, &args, &exec);
        });
      }
    }
  }
}

}  // namespace
}  // namespace axn_test
