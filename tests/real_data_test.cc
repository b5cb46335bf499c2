// Images, sound and tables with holes: integer x, and skip_nan.
#include "answers.h"

namespace axn_test {
namespace {

TEST_CASE("integers are normalized over their whole range", "[real_data]") {
  for (const axn_dtype dtype : kIntegerTypes) {
    const Format& format = format_of(dtype);
    ask_tiled({{{kX, {format.lowest, format.largest}}},
               {{kY, {{-1, 1}, kAtOne}}},
               0,
               AXN_STANDARD,
               dtype});
  }
}

// Long enough to overflow a 32-bit sum of squares of bytes, or of 16-bit values themselves.
TEST_CASE("the statistics of integers are as accurate as f64's", "[real_data]") {
  for (const axn_dtype dtype : kIntegerTypes) {
    const Format& format = format_of(dtype);
    for (const Real low : {format.lowest, format.largest - 1}) {
      for (const Shape& order : {Shape{0, 1}, {1, 0}}) {
        if (!sampled()) continue;
        Case c = Case::plain(kMeanVar, axn_layer_norm(1, 0), {3, 90'000}, dtype, order);
        c.set(kX, {low, format.largest, format.largest})
            .retype(kMean, AXN_F64)
            .retype(kVar, AXN_F64);
        const Real gap = format.largest - low;
        expect_answers(c, {{kMean, {{format.largest - gap / 3}, format.largest * kAtOneInF64}},
                           {kVar, {{2 * gap * gap / 9}, gap * gap * kAtOneInF64}}});
      }
    }
  }
}

TEST_CASE("integers work in every layout, alone and with every fusion", "[real_data]") {
  for (const axn_dtype dtype : kIntegerTypes) {
    for (const Function function : {kForward, kMeanVar}) {
      for_ops_and_layouts(function, dtype, [&](Case c) {
        const auto largest = static_cast<double>(format_of(dtype).largest);
        c.operands.at(kX).data = {kNormal, largest / 2, largest / 3};
        if (function == kMeanVar) c.retype(kMean, AXN_F64).retype(kVar, AXN_F64);
        expect_right(c);
        expect_right(with_all_fusions(c).add({kMask}));
        if (function == kForward) expect_right(c.retype(kY, AXN_F64));
      });
    }
  }
}

void ask_skipping(const std::map<Role, Values>& inputs, const Answers& answers) {
  ask_tiled({inputs, answers, 0, AXN_STANDARD, AXN_F32, [](Case& c) {
               c.op.skip_nan = 1;
               if (c.function == kBackward) c.add({kDgamma, kDbeta});
             }});
}

TEST_CASE("a skipped NaN stays NaN in y, unless it is masked too", "[real_data]") {
  ask_skipping({{kX, {kNan, 1, 3}}}, {{kY, {{kNan, -1, 1}, kAtOne}}});
  ask_skipping({{kX, {kNan, 1, kNan, 3}}, {kMask, {0, 1, 1, 1}}},
               {{kY, {{0, -1, kNan, 1}, kAtOne}}});
}

TEST_CASE("skip_nan looks at the input after its additions, and does not skip Inf", "[real_data]") {
  ask_skipping({{kX, {kInf, 1, 3, 9}}, {kResidual, {-kInf, 0, 0, kNan}}},
               {{kY, {{kNan, -1, 1, kNan}, kAtOne}}});
  ask_skipping({{kX, {kNan, 1, 3, kInf}}}, {{kY, {{kNan}}}});
}

TEST_CASE("a skipped NaN adds nothing to a gradient, whatever its dy", "[real_data]") {
  ask_skipping({{kX, {1, kNan, 3}}, {kDy, {2, kNan, 2}}, {kDsum, {5, 6, 7}}},
               {{kDx, {{5, 6, 7}, 10 * kAtOne}}});
}

TEST_CASE("each column of a table with holes has its own count", "[real_data]") {
  for (const axn_dtype dtype : kFloatTypes) {
    for (const int64_t copies : {1, 67, 5003}) {
      Case c = Case::plain(kMeanVar, axn_batch_norm(1, kEps), {3 * copies, 3}, dtype);
      c.set(kX, {kNan, 2, kNan, /**/ 1, 4, kNan, /**/ 3, 9, kNan}).op.skip_nan = 1;
      expect_answers(
          c, {{kMean, {{2, 5, kNan}, 4 * kAtOne}}, {kVar, {{1, 26.0L / 3, kNan}, 20 * kAtOne}}});
    }
  }
}

TEST_CASE("skip_nan works in every layout, with few holes or nothing else", "[real_data]") {
  for (const Function function : kFunctions) {
    for (const double holes : {0.002, 0.9, 1.0}) {
      for_ops_and_layouts(function, AXN_F32, [&](Case c) {
        c.op.skip_nan = 1;
        c.junk_under_mask = true;
        c.operands.at(kX).holes = holes;
        c.operands.at(kX).data.centre = 1e4;
        expect_right(c);
        expect_right(with_all_operands(c));
      });
    }
  }
}

}  // namespace
}  // namespace axn_test
