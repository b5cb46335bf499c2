// Blocks that share one set-up, and the operands that rule it out.
#include "engine/planned.h"

namespace axn_test {
namespace {

Case batch(Function function, const Shape& shape, axn_dtype dtype = AXN_F32) {
  Case c = Case::plain(function, axn_batch_norm(1, kEps), shape, dtype);
  if (function != kMeanVar) c.add({kGamma, kBeta});
  if (function == kBackward) c.add({kDgamma, kDbeta});
  return c;
}

TEST_CASE("the images of a batch are right with one set-up", "[slide]") {
  Random random(1);
  for (const Shape& shape : {Shape{2, 70, 289}, {5, 37, 400}, {150, 13, 1000}, {3, 200, 100}}) {
    for (const Function function : kFunctions) {
      Case c = batch(function, shape);
      check_with_variations(c, "slides", random);
      check_with_variations(batch(function, shape, any_type(random)), "", random);
      if (function == kMeanVar) continue;
      c.add({kMean, kRstd, function == kForward ? kPostAdd : kDsum}).op.activation = AXN_RELU;
      check_with_variations(c, "slides", random);
    }
  }
}

TEST_CASE("each operand slides by its own stride and type", "[slide]") {
  for (const Function function : {kForward, kBackward}) {
    const Role addend = function == kForward ? kPostAdd : kDsum;
    const Role other = function == kForward ? kY : kDy;
    for (const Role role : {kX, other, addend}) {
      for (const int64_t stride : {41 * 400 + 3, -37 * 400}) {
        Case c = batch(function, {5, 37, 400}).add({addend});
        c.operands.at(role).layout.strides = {stride, 400, 1};
        expect_plan(c, "slides");
        expect_right(c, 1);
      }
    }
    // An outlier needs the guarded loops, for which the 16-bit operand is converted.
    for (const Real outlier : {0.0, 1e30}) {
      Case c = batch(function, {5, 37, 400}).retype(other, AXN_BF16);
      c.poison = {outlier};
      expect_right(c, 1);
    }
  }
}

TEST_CASE("blocks that differ in more than their place do not slide", "[slide]") {
  Random random(3);
  const Shape shape = {5, 37, 400};
  for (const Function function : {kForward, kBackward}) {
    check_with_variations(batch(function, shape).add({kMask}), "!slides", random);
    for (const auto& [role, gradient] : {std::pair{kGamma, kDgamma}, {kBeta, kDbeta}}) {
      Case c = batch(function, shape);
      c.operands.at(role).layout = dense({5, 37, 1});
      if (function == kBackward) c.operands.at(gradient).layout = dense({5, 37, 1});
      check_with_variations(c, "!slides", random);
    }
  }
  check_with_variations(batch(kForward, shape).add({kResidual}), "!slides", random);
  check_with_variations(batch(kBackward, shape).add({kDpostAdd}), "!slides", random);
  check_with_variations(batch(kForward, {3, 2, 40'000}), "!slides", random);
}

TEST_CASE("a small batch has more channels in a tile than a large one", "[slide]") {
  expect_plan(batch(kForward, {2, 64, 400}), "32x400");
  expect_plan(batch(kForward, {32, 60, 400}), "10x400");
}

}  // namespace
}  // namespace axn_test
