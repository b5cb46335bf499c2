// Calls on huge views that leave nothing to compute. Walking one would take hours, so CTest's time
// limit is part of these tests.
#include <algorithm>

#include "harness.h"

namespace axn_test {
namespace {

constexpr int64_t kHuge = int64_t{1} << 40;

// One value, seen at every index.
axn_tensor broadcast(const Shape& shape, axn_dtype dtype = AXN_F32) {
  static const double value = 0;
  axn_tensor view = axn_dense(&value, dtype, static_cast<int32_t>(shape.size()), shape.data());
  std::fill_n(view.strides, AXN_MAX_RANK, 0);
  return view;
}

struct Sets {
  axn_op op;
  Shape shape;
  int64_t count;
};

// Backward, with more and more of what it may read beside x and dy.
void expect_backward_returns(const Sets& sets, const axn_tensor* dx, const axn_tensor* dgamma) {
  const axn_tensor x = broadcast(sets.shape), statistic = broadcast({sets.count});
  const axn_tensor mask = broadcast(sets.shape, AXN_BOOL);
  axn_backward_args args{};
  args.x = args.dy = &x;
  args.dx = dx;
  args.dgamma = dgamma;
  CHECK(axn_backward(&sets.op, &args, nullptr) == AXN_OK);
  args.mean = args.rstd = &statistic;
  CHECK(axn_backward(&sets.op, &args, nullptr) == AXN_OK);
  args.mask = &mask;
  CHECK(axn_backward(&sets.op, &args, nullptr) == AXN_OK);
  if (sets.op.kind != AXN_STANDARD) return;
  axn_op frozen = sets.op;
  frozen.stats = AXN_STATS_RUNNING;
  args.running_mean = args.running_var = &statistic;
  CHECK(axn_backward(&frozen, &args, nullptr) == AXN_OK);
}

TEST_CASE("a call on an empty tensor returns at once, however long its other axes", "[idle]") {
  for (const Sets& sets : {Sets{axn_layer_norm(1, kEps), {kHuge, 0}, kHuge},
                           Sets{axn_rms_norm(1, kEps), {kHuge, 0}, kHuge},
                           Sets{axn_layer_norm(1, kEps), {0, kHuge}, 0},
                           Sets{axn_batch_norm(1, kEps), {0, kHuge}, kHuge},
                           Sets{axn_batch_norm(1, kEps), {kHuge, 3, 0}, 3},
                           Sets{axn_group_norm(1, 2, kEps), {kHuge, 4, 0}, 2 * kHuge}}) {
    const axn_tensor x = broadcast(sets.shape), statistic = broadcast({sets.count});
    const Buffer dgamma(dense({1}));
    expect_backward_returns(sets, &x, nullptr);
    expect_backward_returns(sets, &x, dgamma.view());
    expect_near(dgamma.values(), {0}, 0);
    CHECK(axn_mean_var(&sets.op, &x, nullptr, 0, nullptr, nullptr, nullptr) == AXN_OK);

    axn_forward_args args{};
    args.x = args.y = &x;
    CHECK(axn_forward(&sets.op, &args, nullptr) == AXN_OK);
    if (sets.op.kind != AXN_STANDARD) continue;
    axn_op frozen = sets.op;
    frozen.stats = AXN_STATS_RUNNING;
    args.running_mean = args.running_var = &statistic;
    CHECK(axn_forward(&frozen, &args, nullptr) == AXN_OK);
  }
}

TEST_CASE("a call with no output returns at once, however large its input", "[idle]") {
  for (const Sets& sets :
       {Sets{axn_layer_norm(1, kEps), {kHuge, 64}, kHuge},
        Sets{axn_rms_norm(1, kEps), {2, kHuge}, 2}, Sets{axn_batch_norm(1, kEps), {kHuge, 3}, 3}}) {
    const axn_tensor x = broadcast(sets.shape);
    expect_backward_returns(sets, nullptr, nullptr);
    CHECK(axn_mean_var(&sets.op, &x, nullptr, 0, nullptr, nullptr, nullptr) == AXN_OK);
  }
}

}  // namespace
}  // namespace axn_test
