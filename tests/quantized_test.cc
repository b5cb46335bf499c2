// int8, uint8 and FP8 y, and y_scale. The ties of a plain store are in conversion_test.cc.
#include <cmath>

#include "answers.h"

namespace axn_test {
namespace {

constexpr std::array<axn_dtype, 2> kScaledTypes = {AXN_I8, AXN_F8_E4M3};

// Constant rows, whose values are therefore exactly post_add's.
Case rows_of(const Values& values, int64_t copies, axn_dtype dtype, axn_dtype compute = AXN_F32) {
  const Shape shape = {3, static_cast<int64_t>(values.size()) * copies};
  Case c = Case::plain(kForward, axn_layer_norm(1, kEps), shape, compute).set(kX, {0});
  return c.set(kPostAdd, values).retype(kY, dtype).retype(kYScale, compute);
}

TEST_CASE("a fixed scale and zero point go through gamma and beta", "[quantized]") {
  const auto ask_for = [](axn_dtype dtype, Real beta, const Values& y) {
    ask_tiled({{{kX, {1, 3, 1, 3}}, {kGamma, {100, 100, 500, 500}}, {kBeta, {beta}}},
               {{kY, {y}}},
               0,
               AXN_STANDARD,
               AXN_F32,
               [=](Case& c) { c.retype(kY, dtype); }});
  };
  ask_for(AXN_I8, 0, {-100, 100, -128, 127});
  ask_for(AXN_U8, 128, {28, 228, 0, 255});
  ask_for(AXN_F8_E4M3, 1, {-96, 104, -448, 448});
}

TEST_CASE("y_scale takes a row's largest value to the type's", "[quantized]") {
  for (const int64_t copies : {1, 67, 20'001}) {
    expect_answers(rows_of({-254, 100, 2.2}, copies, AXN_I8),
                   {{kYScale, {{2}}}, {kY, {{-127, 50, 1}}}});
    expect_answers(rows_of({112, -1, 0.26}, copies, AXN_F8_E4M3),
                   {{kYScale, {{0.25}}}, {kY, {{448, -4, 1}}}});
  }
}

TEST_CASE("ties round to even under a scale that is a power of two", "[quantized]") {
  for (const axn_dtype dtype : kScaledTypes) {
    Values values = {format_of(dtype).largest};
    for (Real code = 0; code < format_of(dtype).largest;) {
      const Real step = dtype == AXN_I8 ? 1 : spacing_at(dtype, code);
      values.insert(values.end(), {code + step / 2, -code - step / 2});
      code += step;
    }
    Values rounded;
    for (Real& value : values) {
      rounded.push_back(round_to(dtype, value));
      value /= 32;
    }
    for (const axn_dtype compute : {AXN_F32, AXN_F64}) {
      expect_answers(rows_of(values, 1, dtype, compute), {{kYScale, {{0x1p-5L}}}, {kY, {rounded}}});
    }
  }
}

TEST_CASE("a row of zeros has scale 0, and one with a NaN or Inf has NaN", "[quantized]") {
  for (const axn_dtype dtype : kScaledTypes) {
    for (const int64_t copies : {1, 67}) {
      expect_answers(rows_of({0, 0, 0}, copies, dtype), {{kYScale, {{0}}}, {kY, {{0}}}});
      for (const Real bad : {kNan, kInf, -kInf}) {
        expect_answers(rows_of({1, bad, 0}, copies, dtype),
                       {{kYScale, {{kNan}}}, {kY, {{round_to(dtype, kNan)}}}});
      }
    }
    expect_answers(rows_of({}, 1, dtype), {{kYScale, {{0}}}});
  }
}

TEST_CASE("y_scale leaves out what is masked or skipped", "[quantized]") {
  for (const int64_t copies : {1, 67}) {
    Case c = rows_of({448, 1e6, 2, 1e6}, copies, AXN_F8_E4M3).set(kMask, {1, 0, 1, 1});
    c.set(kX, {0, 0, 0, kNan}).op.skip_nan = 1;
    expect_answers(c, {{kYScale, {{1}}}, {kY, {{448, 0, 2, kNan}}}});
  }
}

TEST_CASE("a masked y is 0 even under a scale of NaN", "[quantized]") {
  for (const int64_t copies : {1, 67}) {
    expect_answers(rows_of({1, kNan, 2}, copies, AXN_F8_E4M3).set(kMask, {1, 1, 0}),
                   {{kYScale, {{kNan}}}, {kY, {{kNan, kNan, 0}}}});
  }
}

TEST_CASE("a scale may be too small to have a reciprocal, or huge", "[quantized]") {
  for (const auto& [compute, scale] : {std::pair<axn_dtype, Real>{AXN_F32, 0x1p-135L},
                                       {AXN_F32, 0x1p121L},
                                       {AXN_F64, 0x1p-1040L},
                                       {AXN_F64, 0x1p1017L}}) {
    expect_answers(rows_of({127 * scale, -50 * scale, 0}, 23, AXN_I8, compute),
                   {{kYScale, {{scale}}}, {kY, {{127, -50, 0}}}});
  }
}

TEST_CASE("quantized y works from every type, in every layout", "[quantized]") {
  for (const axn_dtype from : kFloatTypes) {
    for (const axn_dtype to : kQuantizedTypes) {
      for_ops_and_layouts(kForward, from, [&](Case c) {
        c.retype(kY, to).add({kGamma, kBeta}).operands.at(kGamma).data.spread = 50;
        expect_right(c);
        if (c.op.sets != AXN_OVER_TRAILING || to == AXN_U8) return;
        expect_right(c.add({kYScale}));
        expect_right(with_all_fusions(c).add({kMask}));
      });
    }
  }
}

}  // namespace
}  // namespace axn_test
