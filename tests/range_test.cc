// Data, gradients and running statistics at the ends of their types' ranges.
#include <cfloat>
#include <cmath>

#include "answers.h"

namespace axn_test {
namespace {

struct Extreme {
  axn_dtype dtype;
  double dy;
  double gamma;
};

TEST_CASE("dy may be huge or tiny as long as gamma * dy is in range", "[range]") {
  for (const Extreme& extreme : {Extreme{AXN_F32, 3e37, 1e-5},
                                 {AXN_F32, 1e-42, 1e10},
                                 {AXN_BF16, 3e37, 1e-5},
                                 {AXN_F64, 3e307, 1e-8},
                                 {AXN_F64, 1e-320, 1e20}}) {
    for_ops_and_layouts(kBackward, extreme.dtype, [&](Case c) {
      c.add({kGamma}).operands.at(kGamma).data = {kNormal, extreme.gamma, extreme.gamma / 4};
      c.operands.at(kDy).data = {kNormal, extreme.dy, extreme.dy / 4};
      expect_right(c);
      expect_right(c.add({kDgamma, kDbeta, kMean, kRstd}));
    });
  }
}

TEST_CASE("a huge dy passes through running statistics, a mask and ReLU", "[range]") {
  for_ops_and_layouts(kBackward, AXN_F32, [](Case c) {
    c.set(kGamma, {1e-5}).retype(kDgamma, AXN_F64).retype(kDbeta, AXN_F64);
    c.operands.at(kDy).data = {kNormal, 3e37, 1e37};
    c.op.activation = AXN_RELU;
    expect_right(c.add({kMask}));
    if (c.op.kind == AXN_STANDARD) c.add({kRunningMean, kRunningVar}).op.stats = AXN_STATS_RUNNING;
    expect_right(c);
  });
}

// Both ends of f32, each with a gamma that brings the product back.
void for_extreme_dy(const std::function<void(Case)>& visit) {
  for (const Extreme& extreme : {Extreme{AXN_F32, 1e37, 1e-6}, {AXN_F32, 1e-42, 1e10}}) {
    for_ops_and_layouts(kBackward, extreme.dtype, [&](Case c) {
      c.set(kGamma, {extreme.gamma}).retype(kDgamma, AXN_F64).retype(kDbeta, AXN_F64);
      c.operands.at(kDy).data = {kNormal, extreme.dy, extreme.dy, 0, 0, 0, 99};
      visit(c);
    });
  }
}

TEST_CASE("an extreme dy works under every kind", "[range]") {
  for_extreme_dy([](Case c) {
    for (const axn_kind kind : {AXN_RMS, AXN_L2}) {
      c.op.kind = kind;
      expect_right(c);
    }
  });
}

// More than the header promises for dgamma and dbeta, which come from the same sums as dx here.
TEST_CASE("batch norm's dgamma and dbeta survive an extreme dy", "[range]") {
  for (const auto& [dy, gamma] : {std::pair<Real, Real>{0x3p123L, 1e-5}, {0x3p-141L, 1e10}}) {
    for (const int64_t channels : {1, 19}) {
      Case c = Case::plain(kBackward, axn_batch_norm(1, 0), {256, channels}).set(kGamma, {gamma});
      c.set(kX, stretched({1, 3}, channels)).set(kDy, stretched({dy, 2 * dy}, channels));
      const Real bound = 2 * kAtOne * 384 * dy;
      expect_answers(c.retype(kDgamma, AXN_F64).retype(kDbeta, AXN_F64),
                     {{kDgamma, {{128 * dy}, bound}}, {kDbeta, {{384 * dy}, bound}}});
    }
  }
}

TEST_CASE("an Inf in x spoils neither an extreme dy's dbeta nor other sets", "[range]") {
  for_extreme_dy([](Case c) {
    c.poison = {kInf};
    expect_right(c);
    if (c.op.kind != AXN_STANDARD) return;
    c.add({kRunningMean, kRunningVar}).op.stats = AXN_STATS_RUNNING;
    expect_right(c);
  });
}

TEST_CASE("data that needs rescaling may be differentiated in place", "[range]") {
  for (const double spread : {1e30, 1e-30}) {
    for_ops_and_layouts(kBackward, AXN_F32, [&](Case c) {
      c.operands.at(kX).data = {kNormal, 1000 * spread, spread};
      c.add({kPostAdd, kGamma, kBeta, kDgamma, kDbeta}).op.activation = AXN_SILU;
      c.op.eps = 0;
      c.operands.at(kDx).in_place_of = kDy;
      expect_right(c);
      c.operands.at(kDy).layout = dense(c.shape());
      c.operands.at(kDy).layout.strides.back() = -1;
      expect_right(c);
    });
  }
}

TEST_CASE("dx may be in range where rstd is not", "[range]") {
  for (const auto& [v, g] : {std::pair<Real, Real>{1e120, 3e31}, {1e-120, 3e-31}}) {
    for_ops_and_layouts(kBackward, AXN_F32, [&, var = v, dy = g](Case c) {
      if (c.op.kind != AXN_STANDARD) return;
      c.set(kX, {0}).set(kDy, {dy}).set(kRunningMean, {0}).set(kRunningVar, {var});
      c.op.stats = AXN_STATS_RUNNING;
      c.op.eps = 0;
      expect_right(c.retype(kRunningVar, AXN_F64));
    });
  }
}

// dx is about dy / spread, but its factor of x, dy / spread^2, is subnormal or overflows.
TEST_CASE("dx may be in range where its factor of x is not", "[range]") {
  for (const auto& spreads : {std::pair{1e4, 1e-32}, {1e8, 1e-27}, {1e13, 1e-18}, {1e-8, 1e25}}) {
    for_ops_and_layouts(kBackward, AXN_F32, [&](Case c) {
      c.add({kGamma}).op.eps = 0;
      c.operands.at(kX).data.spread = spreads.first;
      c.operands.at(kDy).data.spread = spreads.second;
      expect_right(c);
    });
  }
}

// One element holds half of the sum of squares, so xhat * sum(g * xhat) is 32 times any g.
TEST_CASE("L2's dx is within a bound that grows with the sum", "[range]") {
  constexpr int64_t kLength = 4096;
  axn_op op = axn_layer_norm(1, 0);
  op.kind = AXN_L2;
  for (uint64_t seed = 0; seed < 8; ++seed) {
    Values x = generate({kNormal, 1, 0.01, 0, 0, 0, seed}, kLength, AXN_F32);
    x[0] = 64;
    for (const Shape& order : {Shape{0, 1}, {1, 0}}) {
      if (sampled())
        expect_right(
            Case::plain(kBackward, op, {9, kLength}, AXN_F32, order).set(kX, x).set(kDy, {1}));
    }
  }
}

TEST_CASE("f64 running statistics may lie far outside f32", "[range]") {
  struct Row {
    Real x, mean, var, y;
  };
  for (const Row& row : {Row{1, 1e60, 1e120, -1},
                         {1, -2e150, 1e300, 2},
                         {0, 3e-60, 1e-120, -3},
                         {3e38, -3e38, 9e76, 2},
                         {0x1p-149L, 0, 0x1p-298L, 1}}) {
    const auto freeze = [&](Case& c) {
      c.set(kRunningMean, {row.mean}).retype(kRunningMean, AXN_F64);
      c.set(kRunningVar, {row.var}).retype(kRunningVar, AXN_F64).op.stats = AXN_STATS_RUNNING;
      if (c.function == kBackward) c.add({kDgamma});
    };
    ask_tiled({{{kX, {row.x}}}, {{kY, {{row.y}, 4 * kAtOne}}}, 0, AXN_STANDARD, AXN_F32, freeze});
    ask_tiled({{{kX, {row.x}}, {kDy, {1}}}, {}, 0, AXN_STANDARD, AXN_F32, freeze});
  }
}

TEST_CASE("f16 running statistics follow batches whose variance they cannot hold", "[range]") {
  Case c = Case::plain(kForward, axn_batch_norm(1, kEps), {2, 1}).set(kX, {0, 2000});
  c.set(kRunningMean, {0}).retype(kRunningMean, AXN_F16);
  const Trial trial(c.set(kRunningVar, {1}).retype(kRunningVar, AXN_F16));
  for (int batch = 0; batch < 100; ++batch) REQUIRE(trial.call.run() == AXN_OK);
  // It stalls where a step is under half of f16's spacing of 0.5.
  expect_near(trial.values(kRunningMean), {1000}, 2.5);
  expect_near(trial.values(kRunningVar), {65504}, 0);
}

TEST_CASE("the running mean and variance each stop at their type's largest value", "[range]") {
  for (const axn_dtype dtype : kFloatTypes) {
    const Real largest = format_of(dtype).largest;
    const auto step = [&](const Values& x, const Answers& answers) {
      for (const int64_t channels : {1, 19}) {
        Case c = Case::plain(kForward, axn_batch_norm(1, kEps), {2, channels}, AXN_F64);
        c.set(kX, stretched(x, channels)).op.momentum = 1;
        expect_answers(c.retype(kRunningMean, dtype).retype(kRunningVar, dtype), answers);
      }
    };
    step({-1e200, 1e200}, {{kRunningMean, {{0}}}, {kRunningVar, {{largest}}}});
    step({-DBL_MAX, -DBL_MAX}, {{kRunningMean, {{-largest}}}, {kRunningVar, {{0}}}});
  }
}

TEST_CASE("L2 of a huge or tiny f64 vector is a unit vector", "[range]") {
  axn_op op = axn_layer_norm(1, 0);
  op.kind = AXN_L2;
  for (const Real scale : {1e170L, 1e-170L, 4e307L, 0x1p-1074L}) {
    for (const Shape& order : {Shape{0, 1}, {1, 0}}) {
      expect_answers(
          Case::plain(kForward, op, {19, 2}, AXN_F64, order).set(kX, {3 * scale, 4 * scale}),
          {{kY, {{0.6L, 0.8L}, kAtOneInF64}}});
    }
  }
}

TEST_CASE("f64 squares and differences may leave the type's range", "[range]") {
  for (const axn_kind kind : {AXN_STANDARD, AXN_RMS}) {
    for (const Real size : {Real{DBL_MAX}, 1e-170L, Real{DBL_TRUE_MIN}}) {
      ask_tiled({{{kX, {size, -size}}}, {{kY, {{1, -1}, kAtOneInF64}}}, 0, kind, AXN_F64});
    }
  }
  // The mean is not a double.
  ask_tiled({{{kX, {0, DBL_TRUE_MIN}}}, {{kY, {{-1, 1}, kAtOneInF64}}}, 0, AXN_STANDARD, AXN_F64});
  ask_tiled({{{kX, {1.7e308}}}, {{kY, {{0}}}}, kEps, AXN_STANDARD, AXN_F64});
}

TEST_CASE("f64 is accurate at every magnitude, in every function", "[range]") {
  for (const Function function : kFunctions) {
    for (const double spread : {1e-320, 1e-300, 1e-158, 1e153, 1e200, 2e307}) {
      for_ops_and_layouts(function, AXN_F64, [&](Case c) {
        c.op.eps = 0;
        c.operands.at(kX).data = {kNormal, 3 * spread, spread};
        c.retype(kMean, AXN_F64).retype(function == kMeanVar ? kVar : kRstd, AXN_F64);
        // Keeps dx, which is about dy / spread, in range.
        if (function == kBackward)
          c.add({kDgamma}).operands.at(kDy).data.spread = std::sqrt(spread);
        expect_right(c);
      });
    }
  }
}

TEST_CASE("a variance that its type cannot hold is Inf, beside the right mean", "[range]") {
  const auto statistics = [](axn_dtype of_x, axn_dtype of_results, const Values& x) {
    Case c = Case::plain(kMeanVar, axn_layer_norm(1, kEps), {3, 34}, of_x).set(kX, x);
    return c.retype(kMean, of_results).retype(kVar, of_results);
  };
  expect_answers(statistics(AXN_F64, AXN_F64, {1e200, 3e200}),
                 {{kMean, {{2e200}, 2e200 * kAtOneInF64}}, {kVar, {{kInf}}}});
  // Its m2 overflows, and the variance does not.
  expect_answers(statistics(AXN_F64, AXN_F64, {1e154, -1e154}),
                 {{kVar, {{1e308}, 2e308L * kAtOneInF64}}});
  expect_answers(statistics(AXN_F32, AXN_F32, {4e20, -4e20}), {{kVar, {{kInf}}}});
  expect_answers(statistics(AXN_F32, AXN_F64, {4e20, -4e20}), {{kVar, {{16e40}, 48e40 * kAtOne}}});
}

TEST_CASE("a subnormal dy counts in full beside a large gamma", "[range]") {
  Case c = Case::plain(kBackward, axn_rms_norm(1, kEps), {1, 4});
  c.set(kX, {16777, 16778, 16776, 16779}).set(kDy, {1e-42L, -1e-42L}).set(kGamma, {1e10});
  c.operands.at(kGamma).layout = dense({1});
  expect_right(c);
}

}  // namespace
}  // namespace axn_test
