// A large output takes other loops, and may be written past the caches, in whole aligned lines. A
// call in place, or on one row, never is. Those are the witnesses, and must agree in every bit.
#include <algorithm>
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
      for (const auto& [cols, shift] :
           {std::pair{48, 0}, {16, 0}, {64, 3}, {4099, 5}, {24586, 1}}) {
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

// Fills a few rows, alone or side by side, with what the loops for ordinary rows must hand over.
void plant_odd_rows(std::vector<float>& x, int64_t rows, int64_t cols, Random& random) {
  for (int64_t r = random.pick({0, 1, 17}); r < rows; r += random.pick({1, 2, 37, 150, 401})) {
    float* const row = x.data() + r * cols;
    const float odd = random.pick({0.F, 1e-30F, 1e30F, 1e4F});
    if (random.one_in(2)) std::transform(row, row + cols, row, [&](float v) { return v * odd; });
    row[cols - 1] = odd;
  }
}

TEST_CASE("each row of a long batch has the bits that it has alone", "[large_output]") {
  Random random(1);
  for (const char* isa : isa_names()) {
    const axn_exec exec = exec_on(isa);
    for (const int64_t cols : {16, 23, 32, 48, 64, 80, 100, 112, 128, 176, 255, 768, 1025, 2048}) {
      // In L2, prefetched, and past the caches.
      for (const int64_t size : {kElements / 32, kElements / 8, kElements}) {
        if (!sampled()) continue;
        const int64_t rows = size / cols - random.pick({0, 1, 5});
        const bool rms = random.one_in(2);
        INFO(rows << " by " << cols << (rms ? ", RMS" : "") << ", on " << isa);
        std::vector<float> x(noise().begin(), noise().begin() + rows * cols);
        plant_odd_rows(x, rows, cols, random);

        const auto normalize = [&](int64_t first, int64_t count, float* y, float* rstd) {
          const axn_op op = rms ? axn_rms_norm(1, kEps) : axn_layer_norm(1, kEps);
          const int64_t shape[] = {count, cols};
          const axn_tensor in = axn_dense(&x[first * cols], AXN_F32, 2, shape);
          const axn_tensor out = axn_dense(y, AXN_F32, 2, shape);
          const axn_tensor saved = axn_dense(rstd, AXN_F32, 1, &count);
          const axn_tensor parameter = axn_dense(noise().data(), AXN_F32, 1, &cols);
          axn_forward_args args{};
          args.x = &in;
          args.y = &out;
          args.rstd = &saved;
          args.gamma = &parameter;
          args.beta = rms ? nullptr : &parameter;
          return axn_forward(&op, &args, &exec) == AXN_OK;
        };
        std::vector<float> buffer(x.size() + kMargin), rstd(rows), y_alone(cols);
        float* y = buffer.data();
        while (reinterpret_cast<uintptr_t>(y) % 64 != 0) ++y;
        REQUIRE(normalize(0, rows, y, rstd.data()));
        int64_t different = 0;
        for (int64_t r = rows - 1; r >= 0; r -= r > 1200 && r < rows - 40 ? 37 : 1) {
          float rstd_alone = 0;
          const bool same = normalize(r, 1, y_alone.data(), &rstd_alone) && rstd_alone == rstd[r] &&
                            std::memcmp(y_alone.data(), y + r * cols, cols * sizeof(float)) == 0;
          different += same ? 0 : 1;
        }
        CHECK(different == 0);
      }
    }
  }
}

}  // namespace
}  // namespace axn_test
