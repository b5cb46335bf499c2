// Shapes that reach each of the loops that take several rows or blocks at once, at their edges.
#include "harness.h"

namespace axn_test {
namespace {

// Varies what the shorter paths must hand over to the general ones, and where the operands lie.
void check_with_variations(Case c, Random& random) {
  if (!sampled()) return;
  c.operands.at(kX).data.centre = random.pick({0, 3, 1000});
  if (c.operands.at(kX).layout.dtype != AXN_F16 && random.one_in(3)) {
    c.poison = {random.pick<Real>({1e30, 1e6, kNan})};
  }
  const Guard guard = random.pick({Guard::kBefore, Guard::kAfter});
  for (auto& [role, operand] : c.operands) operand.placement.guard = guard;
  if (random.one_in(2)) {
    if (c.function == kForward) c.operands.at(kY).in_place_of = kX;
    if (c.function == kBackward) c.operands.at(kDx).in_place_of = kDy;
  }
  expect_right(c, 1);
}

axn_dtype any_type(Random& random) {
  return random.pick<axn_dtype>({AXN_F32, AXN_F32, AXN_BF16, AXN_F16, AXN_F64});
}

TEST_CASE("rows are right across strips, pairs and ragged ends", "[loops]") {
  Random random(1);
  for (const int64_t width : {16, 31, 32, 64, 100, 255, 768, 1025, 4096, 5000}) {
    // More than a strip of any type, and more rows than a chain of pairs.
    const int64_t even = std::max<int64_t>(40'000 / width & -2, 18);
    for (const int64_t rows : {even, even + 1}) {
      for (const axn_op& op : {axn_layer_norm(1, kEps), axn_rms_norm(1, kEps)}) {
        Case forward = Case::plain(kForward, op, {rows, width}, any_type(random));
        check_with_variations(forward.add({kGamma, kBeta, kMean, kRstd}), random);

        Case backward = Case::plain(kBackward, op, {rows, width}, any_type(random));
        backward.add({kGamma, random.pick({kDgamma, kDbeta})});
        if (random.one_in(2)) backward.add({kDgamma, kDbeta, kMean, kRstd});
        if (random.one_in(3)) backward.add({kDsum});
        check_with_variations(backward, random);
      }
    }
  }
}

TEST_CASE("pipelined rows are right at every length in vectors", "[loops]") {
  Random random(5);
  for (int64_t width = 8; width <= 250; width += width < 128 ? random.pick({3, 5, 8}) : 29) {
    // Long rows are pipelined only beyond the size of L2.
    const Shape shape = {random.pick({64, 65, 79, 97}) + (width > 128 ? 140'000 / width : 0),
                         width};
    check_with_variations(
        Case::plain(kForward, axn_layer_norm(1, kEps), shape).add({kGamma, kBeta, kMean}), random);
    check_with_variations(Case::plain(kForward, axn_rms_norm(1, kEps), shape).add({kGamma, kRstd}),
                          random);
  }
}

TEST_CASE("each parameter follows its rows through batches and strips", "[loops]") {
  Random random(6);
  for (const auto& [rows, width] : {std::pair<int64_t, int64_t>{301, 64}, {70, 300}}) {
    const Shape shapes[] = {{1, 1}, {1, width}, {rows, 1}, {rows, width}};
    for (const Shape& gamma : shapes) {
      for (const Shape& beta : shapes) {
        for (const axn_op& op : {axn_layer_norm(1, kEps), axn_rms_norm(1, kEps)}) {
          Case c = Case::plain(kForward, op, {rows, width}).add({kGamma, kBeta});
          c.operands.at(kGamma).layout = dense(gamma);
          c.operands.at(kBeta).layout = dense(beta);
          check_with_variations(c, random);
        }
      }
    }
  }
}

TEST_CASE("small maps are right at every height of a stack", "[loops]") {
  Random random(2);
  const int64_t outer_axes[] = {0, 2, 4};
  for (const int64_t batch : {2, 3, 7, 8, 9, 19}) {
    for (const int64_t map : {16, 25, 49, 64, 121}) {
      for (const Function function : kFunctions) {
        // In the second, a stack ends wherever the layers stop being evenly spaced.
        for (Case c : {Case::plain(function, axn_batch_norm(1, kEps), {batch, 37, map}),
                       Case::plain(function, axn_norm_over(outer_axes, 3, kEps),
                                   {2, 2, batch, 3, map}, any_type(random))}) {
          if (function != kMeanVar) c.add({kGamma, kBeta});
          if (function == kBackward && random.one_in(2)) c.add({kDgamma, kDbeta});
          check_with_variations(c, random);
        }
      }
    }
  }
}

TEST_CASE("groups of small maps are right when their channels are rows", "[loops]") {
  Random random(4);
  for (const auto& [groups, channels] :
       {std::pair<int64_t, int64_t>{1, 5}, {3, 2}, {32, 10}, {2, 256}}) {
    for (const int64_t map : {16, 49, 196}) {
      for (const Function function : {kForward, kBackward}) {
        Case c = Case::plain(function, axn_group_norm(1, groups, kEps), {2, groups * channels, map},
                             any_type(random));
        c.add({kGamma, kBeta});
        if (random.one_in(2)) c.add({kMean, kRstd});
        if (function == kBackward) c.add({kDgamma, kDbeta});
        if (random.one_in(3)) c.operands.at(kGamma).layout.dtype = AXN_BF16;
        if (random.one_in(3)) c.op.activation = AXN_SILU;
        check_with_variations(c, random);
      }
    }
  }
}

TEST_CASE("transposed blocks are right at every remainder of a square", "[loops]") {
  Random random(3);
  for (int64_t width = 3; width < 16; ++width) {
    for (const int64_t rows : {4, 5, 263}) {
      for (const axn_dtype dtype : {AXN_F32, AXN_BF16}) {
        for (const Function function : {kForward, kBackward}) {
          check_with_variations(
              Case::plain(function, axn_layer_norm(1, kEps), {rows, width}, dtype).add({kGamma}),
              random);
        }
      }
    }
  }
}

}  // namespace
}  // namespace axn_test
