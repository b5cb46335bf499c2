// bias, a broadcast residual, post_add and gradients that accumulate: one at a time, then together.
#include "answers.h"
#include "support/activations.h"

namespace axn_test {
namespace {

void ask_adjusted(const std::map<Role, Values>& inputs, const Answers& answers,
                  const std::function<void(Case&)>& adjust) {
  ask_tiled({inputs, answers, 0, AXN_STANDARD, AXN_F32, adjust});
}

TEST_CASE("bias is added before the statistics", "[fusion]") {
  ask_adjusted({{kX, {1, 3}}, {kBias, {10, 0}}}, {{kY, {{1, -1}, kAtOne}}, {kSum, {{11, 3}}}},
               [](Case& c) { c.add({kSum}); });
}

TEST_CASE("residual is added before bias, and each sum is rounded", "[fusion]") {
  ask_adjusted({{kX, {1, 0x1p24L}}, {kResidual, {0x1p24L, 1}}, {kBias, {-0x1p24L, 1}}},
               {{kSum, {{0, 0x1p24L}}}}, [](Case& c) { c.add({kSum}); });
}

TEST_CASE("a residual broadcasts along any axes", "[fusion]") {
  for_ops_and_layouts(kForward, AXN_F32, [](Case c) {
    const size_t rank = c.shape().size();
    for (size_t kept = 0; kept + 1 < size_t{1} << rank; ++kept) {
      Shape shape = c.shape();
      for (size_t axis = 0; axis < rank; ++axis) {
        if ((kept >> axis & 1) == 0) shape[axis] = 1;
      }
      c.add({kResidual}).operands.at(kResidual).layout = dense(shape);
      expect_right(kept % 2 == 0 ? c : Case(c).add({kSum}));
    }
  });
}

TEST_CASE("post_add is added before the activation", "[fusion]") {
  const std::map<Role, Values> inputs = {{kX, {1, 3}}, {kPostAdd, {5, -2}}};
  ask_adjusted(inputs, {{kY, {{4, 0}, 2 * kAtOne}}}, [](Case& c) {
    c.op.activation = AXN_RELU;
    c.operands.at(kY) = c.operands.at(kPostAdd);
    c.operands.at(kY).in_place_of = kPostAdd;
  });
  ask_adjusted({{kX, {1, 3}}, {kPostAdd, {5, -2}}, {kDy, {7, 9}}}, {{kDpostAdd, {{7, 0}}}},
               [](Case& c) { c.add({kDpostAdd}).op.activation = AXN_RELU; });
}

TEST_CASE("a masked y and dpost_add are 0, whatever post_add and dy hold", "[fusion]") {
  std::map<Role, Values> inputs = {{kX, {1, 3, 8}}, {kPostAdd, {5, 5, kNan}}, {kMask, {1, 1, 0}}};
  ask_tiled({inputs, {{kY, {{4, 6, 0}, 2 * kAtOne}}}, 0});
  inputs[kDy] = {7, 9, kNan};
  ask_adjusted(inputs, {{kDpostAdd, {{7, 9, 0}}}}, [](Case& c) { c.add({kDpostAdd}); });
}

TEST_CASE("x, post_add and y may be one view", "[fusion]") {
  for_ops_and_layouts(kForward, AXN_F32, [](Case c) {
    c.add({kPostAdd}).operands.at(kPostAdd).in_place_of = c.operands.at(kY).in_place_of = kX;
    expect_right(c);
  });
}

TEST_CASE("dx may accumulate in place of dsum", "[fusion]") {
  ask_tiled({{{kX, {1, 2, 2, 4}}, {kDy, {1, 0, -1, 2}}, {kDsum, {1}}},
             {{kDx, {{1.288, 0.776, 0.376, 1.352}, kSixDecimals}}},
             0,
             AXN_RMS,
             AXN_F32,
             [](Case& c) { c.operands.at(kDx).in_place_of = kDsum; }});
}

Case accumulating(const Shape& shape) {
  Case c = Case::plain(kBackward, axn_layer_norm(1, 0), shape).set(kX, {1, 3});
  c.op.accumulate = 1;
  return c;
}

TEST_CASE("parameter gradients accumulate, and an empty batch leaves them", "[fusion]") {
  for (const int64_t rows : {0, 1, 67, 50'001}) {
    const auto n = static_cast<Real>(rows);
    expect_answers(
        accumulating({rows, 2}).set(kDy, {1}).set(kDgamma, {10, 20}).set(kDbeta, {30, 40}),
        {{kDgamma, {{10 - n, 20 + n}, 2 * n * kAtOne}}, {kDbeta, {{30 + n, 40 + n}}}});
  }
}

// bf16 has no 257, so rounding the batch's sum first would give 256 + 1, and that 256.
TEST_CASE("an accumulated gradient is rounded once", "[fusion]") {
  Case c = accumulating({257, 2}).set(kDy, {1}).set(kDbeta, {1}).retype(kDbeta, AXN_BF16);
  expect_answers(c, {{kDbeta, {{258}}}});
}

TEST_CASE("a narrow dpost_add costs the other gradients nothing", "[fusion]") {
  for_ops_and_layouts(kBackward, AXN_F32, [](Case c) {
    c.add({kPostAdd, kDgamma, kDbeta}).retype(kDpostAdd, AXN_BF16).op.activation = AXN_SILU;
    expect_right(c);
  });
}

TEST_CASE("all fusions work together, in every type", "[fusion]") {
  for (const Function function : kFunctions) {
    for (const axn_dtype dtype : kFloatTypes) {
      for_ops_and_layouts(function, dtype, [](const Case& c) {
        expect_right(with_all_fusions(c));
        expect_right(with_all_fusions(c).add({kMask}));
      });
    }
  }
}

// Adds each of forward's fusions half of the time.
Case with_some_fusions(Case c, Random& random) {
  for (const Role role : {kGamma, kBeta, kBias, kResidual, kPostAdd, kRstd}) {
    if (random.one_in(2)) c.add({role});
  }
  if (c.has(kResidual) && random.one_in(3))
    c.operands.at(kResidual).layout = dense({1, c.shape()[1]});
  if ((c.has(kResidual) || c.has(kBias)) && random.one_in(3)) c.add({kSum});
  if (random.one_in(2)) c.op.activation = random.pick_from(kActivations);
  if (random.one_in(2)) {
    const auto type = random.pick<axn_dtype>({AXN_I8, AXN_F8_E4M3, AXN_U8, AXN_BF16});
    c.retype(kY, type);
    if ((type == AXN_I8 || type == AXN_F8_E4M3) && random.one_in(2)) c.add({kYScale});
  } else if (random.one_in(2)) {
    c.operands.at(kY).in_place_of = c.has(kPostAdd) && random.one_in(2) ? kPostAdd : kX;
  }
  return c;
}

TEST_CASE("a few dense rows take any mix of fusions, beside a row that needs care", "[fusion]") {
  Random random(1);
  for (int i = 0; i < 400; ++i) {
    const axn_op op = random.one_in(2) ? axn_layer_norm(1, kEps) : axn_rms_norm(1, kEps);
    const Shape shape = {random.pick({1, 2, 5}), random.pick({16, 100, 768, 1500})};
    Case c = with_some_fusions(Case::plain(kForward, op, shape), random);
    if (random.one_in(3)) c.poison = {random.pick<Real>({3e38, 1e6, kNan})};
    if (c.has(kYScale) && random.one_in(4)) c.set(kGamma, {1e-38L, -3e-38L});
    if (sampled()) expect_right(c);
  }
}

TEST_CASE("a sum without an output is right on a tensor beyond the caches", "[fusion]") {
  Case c = Case::plain(kForward, axn_layer_norm(1, kEps), {2100, 768}).add({kGamma, kBias});
  c.poison = {3e38};
  c.operands.at(kY).in_place_of = kX;
  if (sampled()) expect_right(c);
}

}  // namespace
}  // namespace axn_test
