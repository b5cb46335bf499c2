// Small inputs with known answers. Each stands for a fault that normalization code is prone to.
#include <cmath>

#include "answers.h"

namespace axn_test {
namespace {

TEST_CASE("a large mean costs no accuracy", "[known]") {
  ask_tiled({{{kX, {30000, 30002, 30004, 30006}}},
             {{kY, {{-1.341639, -0.447213, 0.447213, 1.341639}, kSixDecimals}}}});
}

TEST_CASE("a constant set gives exactly 0", "[known]") {
  const Answers zeros = {{kY, {{0}}}};
  expect_answers(Case::plain(kForward, axn_layer_norm(1, kEps), {8, 4099}).set(kX, {1234.567}),
                 zeros);
  expect_answers(Case::plain(kForward, axn_batch_norm(1, kEps), {2, 1, 3, 3}).set(kX, {7.7e8}),
                 zeros);
  ask_tiled({{{kX, Values(8, 4099)}}, zeros});
  ask_tiled({{{kX, {7.7e8}}}, zeros});
}

TEST_CASE("a spread of one ulp is resolved", "[known]") {
  Values x;
  for (int i = 0; i < 8; ++i) x.insert(x.end(), {1, 1 + 0x1p-23L});
  ask_tiled({{{kX, x}}, {{kY, {{-1, 1}, kAtOne}}}, 0});
}

TEST_CASE("a long strided sum is exact", "[known]") {
  const int64_t axis = 0;
  for (const int64_t columns : {2, 3}) {
    const Case c = Case::plain(kMeanVar, axn_norm_over(&axis, 1, kEps), {200'000, columns});
    expect_answers(Case(c).set(kX, {0.1F}), {{kMean, {{0.1F}}}, {kVar, {{0}}}});
  }
}

TEST_CASE("squares may leave the type's range", "[known]") {
  ask_tiled({{{kX, {600, -600, 600, -600}}}, {{kY, {{1, -1}}}}, kEps, AXN_STANDARD, AXN_F16});
  for (const axn_kind kind : {AXN_STANDARD, AXN_RMS}) {
    ask_tiled({{{kX, {3e25, -3e25}}}, {{kY, {{1, -1}, kAtOne}}}, kEps, kind});
    ask_tiled({{{kX, {2e-25, -2e-25}}}, {{kY, {{1, -1}, kAtOne}}}, 0, kind});
  }
}

TEST_CASE("gradient sums are wider than bf16", "[known]") {
  for (const Shape& shape : {Shape{1000, 8}, {1000, 203}}) {
    Case c = Case::plain(kBackward, axn_layer_norm(1, kEps), shape, AXN_BF16).add({kDbeta});
    c.operands.at(kDbeta).layout.dtype = AXN_BF16;
    expect_answers(c.set(kDy, {1}), {{kDbeta, {{1000}}}});
  }
}

TEST_CASE("eps is not narrowed to f16", "[known]") {
  ask_tiled({{{kX, {0, 0}}},
             {{kY, {{0}}}, {kRstd, {{1e4}, 1e4 * kAtOne}}},
             1e-8,
             AXN_STANDARD,
             AXN_F16,
             [](Case& c) { c.add({kRstd}); }});
}

TEST_CASE("RMS puts eps under the root, and does not centre", "[known]") {
  ask_tiled(
      {{{kX, {0.002, -0.002}}}, {{kY, {{0.534522, -0.534522}, kSixDecimals}}}, kEps, AXN_RMS});
  ask_tiled({{{kX, {5, 5, 5, 5}}}, {{kY, {{1}, kSixDecimals}}}, 1e-6, AXN_RMS});
}

TEST_CASE("group norm's gamma is per channel", "[known]") {
  for_tilings([](int64_t samples, int64_t width, const Shape& order) {
    Case c = Case::plain(kForward, axn_group_norm(1, 2, 0), {samples, 4, width}, AXN_F32, order);
    c.set(kX, stretched({1, 3, 10, 30}, width)).set(kGamma, {1, 2, 3, 4});
    expect_answers(c, {{kY, {stretched({-1, 2, -3, 4}, width), 5 * kAtOne}}});
  });
}

Case training_step(const Shape& shape, const Shape& order, const Values& x) {
  Case c = Case::plain(kForward, axn_batch_norm(1, kEps), shape, AXN_F32, order);
  return c.set(kX, x).set(kRunningMean, {0}).set(kRunningVar, {1});
}

TEST_CASE("the running variance follows the correction", "[known]") {
  expect_answers(
      training_step({4, 1}, {}, {2, 4, 6, 12}),
      {{kRunningMean, {{0.6}, kSixDecimals}}, {kRunningVar, {{2.766667}, kSixDecimals}}});
  for_tilings([](int64_t samples, int64_t width, const Shape& order) {
    Case c = training_step({4 * samples, 1, width}, order, stretched({2, 4, 6, 12}, width));
    c.op.running_correction = 0;
    expect_answers(c,
                   {{kRunningMean, {{0.6}, kSixDecimals}}, {kRunningVar, {{2.3}, kSixDecimals}}});
  });
}

TEST_CASE("an empty batch changes nothing and has zero gradients", "[known]") {
  expect_answers(training_step({0, 2, 3}, {}, {}), {{kRunningMean, {{0}}}, {kRunningVar, {{1}}}});
  expect_answers(Case::plain(kBackward, axn_batch_norm(1, kEps), {0, 2, 3}).add({kDgamma, kDbeta}),
                 {{kDgamma, {{0, 0}}}, {kDbeta, {{0, 0}}}});
}

TEST_CASE("one bad batch leaves its channel's running statistics", "[known]") {
  for_tilings([](int64_t samples, int64_t width, const Shape& order) {
    const auto n = static_cast<Real>(2 * samples * width);
    expect_answers(training_step({2 * samples, 2, width}, order, stretched({1, 2, kInf, 4}, width)),
                   {{kRunningMean, {{0, 0.3}, kSixDecimals}},
                    {kRunningVar, {{1, 0.9 + 0.1 * n / (n - 1)}, kSixDecimals}}});
  });
}

TEST_CASE("masked padding is left out, whatever it holds", "[known]") {
  const Values counts = {1, 1, 0, 1, 0, 0};
  const Answer y = {{-1.019049, -0.339683, 0, 1.358732, 0, 0}, kSixDecimals};
  for (const Real pad : {Real{0}, kNan}) {
    const Values x = {2, 4, pad, 9, pad, pad};
    const axn_op op = axn_batch_norm(1, kEps);
    expect_answers(Case::plain(kMeanVar, op, {2, 1, 3}).set(kX, x).set(kMask, counts),
                   {{kMean, {{5}, kSixDecimals}}, {kVar, {{26.0 / 3}, 18 * kAtOne}}});
    expect_answers(Case::plain(kForward, op, {2, 1, 3}).set(kX, x).set(kMask, counts), {{kY, y}});
    ask_tiled({{{kX, x}, {kMask, counts}}, {{kY, y}}});
  }
}

TEST_CASE("a broadcast mask counts every element that it covers", "[known]") {
  for (const int64_t width : {5, 67, 100'003}) {
    Case c = Case::plain(kMeanVar, axn_batch_norm(-1, kEps), {1, 2, width, 1});
    c.set(kX, {3}).set(kMask, {1}).operands.at(kMask).layout = dense({1, 2, 1, 1}, AXN_BOOL);
    const Trial trial(c);
    for (const char* isa : isa_names()) {
      const axn_exec exec = exec_on(isa);
      axn_moments moments{};
      REQUIRE(axn_accumulate(&c.op, trial.call.find(kX), trial.call.find(kMask), &moments, 1,
                             &exec) == AXN_OK);
      CHECK(moments.count == 2 * width);
      CHECK(moments.mean + moments.mean_lo == 3);
    }
  }
}

TEST_CASE("backward works in place", "[known]") {
  ask_tiled({{{kX, {1, 2, 2, 4}}, {kDy, {1, 0, -1, 2}}},
             {{kDx, {{0.288, -0.224, -0.624, 0.352}, kSixDecimals}}},
             0,
             AXN_RMS,
             AXN_F32,
             [](Case& c) { c.operands.at(kDx).in_place_of = kDy; }});
}

TEST_CASE("a set of one element has no gradient", "[known]") {
  for (const int64_t rows : {1, 67, 200'003}) {
    Case c = Case::plain(kBackward, axn_layer_norm(1, kEps), {rows, 1}).add({kDgamma, kDbeta});
    c.set(kX, {250001}).set(kGamma, {4}).set(kDy, {3});
    expect_answers(c, {{kDx, {{0}}}, {kDgamma, {{0}}}, {kDbeta, {{3.0L * rows}}}});
  }
}

TEST_CASE("running statistics are constants to backward", "[known]") {
  ask_tiled({{{kX, {1, 5, -2}}, {kDy, {1}}, {kGamma, {3}}},
             {{kDx, {{1.5}}}},
             0,
             AXN_STANDARD,
             AXN_F32,
             [](Case& c) {
               c.set(kRunningMean, {1}).set(kRunningVar, {4}).op.stats = AXN_STATS_RUNNING;
             }});
}

TEST_CASE("the element after the last whole vector counts", "[known]") {
  Values x(32, 0);
  Values y(32, -0.176777);
  x.push_back(33);
  y.push_back(5.656854);
  ask_tiled({{{kX, x}}, {{kY, {y, 2 * kSixDecimals}}}, 0});
}

TEST_CASE("gamma_offset is added at compute precision", "[known]") {
  ask_tiled({{{kX, {3, 3, 1, 1, 0}}, {kGamma, {0x3p-10L}}},
             {{kY, {{1.5078125, 1.5078125, 0.5, 0.5, 0}}}},
             0,
             AXN_RMS,
             AXN_BF16,
             [](Case& c) {
               c.op.gamma_offset = 1;
               c.operands.at(kGamma).layout.dtype = AXN_BF16;
             }});
}

TEST_CASE("a parameter may have its own type", "[known]") {
  ask_tiled({{{kX, {1, 3}}, {kGamma, {2, 5}}}, {{kY, {{-2, 5}}}}, 0, AXN_STANDARD, AXN_F16});
}

TEST_CASE("gamma and dy may be strided, with NaN between their elements", "[known]") {
  const auto spread_out = [](Role role) {
    return [role](Case& c) {
      for (int64_t& stride : c.operands.at(role).layout.strides) stride *= 2;
    };
  };
  ask_tiled({{{kX, {1, 3}}, {kGamma, {2, 5}}},
             {{kY, {{-2, 5}, 6 * kAtOne}}},
             0,
             AXN_STANDARD,
             AXN_F32,
             spread_out(kGamma)});
  for (const int64_t width : {2, 70, 2202}) {
    Case c = Case::plain(kBackward, axn_layer_norm(1, 0), {width}).add({kDgamma});
    spread_out(kDy)(c.set(kX, {1, 3}).set(kDy, {2, 5}));
    expect_answers(c, {{kDgamma, {{-2, 5}, 10 * kAtOne}}});
  }
}

TEST_CASE("beta works without gamma", "[known]") {
  ask_tiled({{{kX, {1, 3}}, {kBeta, {10, 20}}}, {{kY, {{9, 21}, 4 * kAtOne}}}, 0});
}

TEST_CASE("axes may be negative and in any order", "[known]") {
  for (const Shape& shape : {Shape{2, 3, 4}, {67, 3, 1031}}) {
    const auto over = [&](const Shape& axes) {
      return Trial(Case::plain(kForward, axn_norm_over(axes.data(), 2, kEps), shape));
    };
    Trial ordered = over({0, 2});
    const Trial unordered = over({-1, 0});
    for (const char* isa : isa_names()) {
      expect_no_fault(ordered.fault(exec_on(isa)));
      REQUIRE(unordered.run(exec_on(isa)) == AXN_OK);
      expect_no_fault(differences(ordered.bits(), unordered.bits()));
    }
  }
}

TEST_CASE("there may be more than 65536 sets", "[known]") {
  for (const Shape& order : {Shape{0, 1}, {1, 0}}) {
    Case c = Case::plain(kBackward, axn_layer_norm(1, 0), {70'000, 2}, AXN_F32, order);
    expect_answers(c.add({kDgamma, kDbeta}).set(kX, {1, 3}).set(kDy, {1}),
                   {{kDgamma, {{-70'000, 70'000}}}, {kDbeta, {{70'000}}}});
  }
}

TEST_CASE("the padded sentences", "[known]") {
  constexpr Real kFourDecimals = 1e-4L;
  const auto check = [&](const Shape& axes, const Values& mean, const Values& var,
                         const Values& first_word, const Values& running_mean,
                         const Values& running_var) {
    const Values x = {1, 2, 30, 0, 0, 0,  0, 0, 0,  //
                      1, 2, 30, 4, 5, 60, 0, 0, 0,  //
                      1, 2, 30, 4, 5, 60, 7, 8, 90};
    axn_op op = axn_norm_over(axes.data(), 3, kEps);
    op.momentum = 0.9;
    op.running_correction = 0;
    expect_answers(Case::plain(kMeanVar, op, {1, 3, 3, 3}).set(kX, x),
                   {{kMean, {mean, kFourDecimals}}, {kVar, {var, 2 * kFourDecimals}}});
    Case c = Case::plain(kForward, op, {1, 3, 3, 3}).set(kX, x);
    c.set(kGamma, {0.9}).set(kBeta, {0.1}).set(kRunningMean, {0}).set(kRunningVar, {1});
    expect_answers(c, {{kRunningMean, {running_mean, kFourDecimals}},
                       {kRunningVar, {running_var, 2 * kFourDecimals}}});
    const Trial trial(c);
    REQUIRE(trial.run() == AXN_OK);
    const Values y = trial.values(kY);
    expect_near({y.begin(), y.begin() + 3}, first_word, kFourDecimals);
  };
  check({0, 2, 3}, {3.6667, 11.3333, 23}, {87.1111, 376.6667, 888.6667}, {-0.1571, -0.0607, 2.6393},
        {3.3, 10.2, 20.7}, {78.5, 339.1, 799.9});
  check({0, 1, 3}, {11, 15.3333, 11.6667}, {180.6667, 574, 776.4444}, {-0.5696, -0.5026, 1.3722},
        {9.9, 13.8, 10.5}, {162.7, 516.7, 698.9});
}

}  // namespace
}  // namespace axn_test
