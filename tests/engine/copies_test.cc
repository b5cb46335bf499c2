// Shapes whose operands reach the loops as copies: gathered, transposed, repeated or kept.
#include "engine/planned.h"

namespace axn_test {
namespace {

TEST_CASE("sets that are gathered are right in one block, and in wide pieces", "[loops]") {
  Random random(33);
  const int64_t middle[] = {1}, ends[] = {0, 2}, odd[] = {1, 3};
  for (const Function function : {kForward, kBackward}) {
    const auto check = [&](const axn_op& op, const Shape& shape, const Shape& order,
                           const char* plan) {
      Case c = Case::plain(function, op, shape, AXN_F32, order).add({kGamma, kBeta});
      if (function == kBackward) c.add({kDgamma, kDbeta});
      check_with_variations(c, plan, random);
      check_with_variations(c.retype(function == kForward ? kX : kDy, AXN_F16)
                                .retype(function == kForward ? kY : kDx, AXN_F16),
                            "", random);
    };
    check(axn_norm_over(middle, 1, kEps), {70, 150, 3}, {}, "staged:x blocks=1");
    check(axn_norm_over(odd, 2, kEps), {70, 3, 9, 3}, {}, "short-sets");
    check(axn_norm_over(ends, 2, kEps), {40, 140, 3}, {}, "");
    check(axn_norm_over(ends, 2, kEps), {400, 270, 3}, {}, "");
    check(axn_group_norm(1, 2, kEps), {131, 4, 36}, {0, 2, 1}, "");
    check(axn_group_norm(1, 2, kEps), {75, 4, 64}, {0, 2, 1}, "");  // a kilobyte apart
    check(axn_group_norm(1, 3, kEps), {77, 6, 49}, {0, 2, 1}, "");
  }
}

TEST_CASE("a few channels of each pixel are moved without touching the others", "[loops]") {
  Random random(16);
  for (const auto& [channels, pitch] : {std::pair<int64_t, int64_t>{1, 2},
                                        {1, 15},
                                        {1, 16},
                                        {3, 4},
                                        {2, 7},
                                        {7, 9},
                                        {7, 10},
                                        {15, 17},
                                        {33, 34},
                                        {56, 57},
                                        {112, 115},
                                        {113, 115}}) {
    for (const int64_t pixels : {63, 64, 65, 1001}) {
      for (const axn_dtype dtype : {AXN_F32, AXN_BF16, AXN_F64}) {
        Case c = Case::plain(kForward, axn_batch_norm(1, kEps), {pixels, channels}, dtype);
        const Guard guard = random.pick({Guard::kBefore, Guard::kAfter});
        for (const Role role : {kX, kY}) {
          c.operands.at(role).layout.strides = {pitch, 1};
          c.operands.at(role).placement.guard = guard;
        }
        if (sampled()) expect_right(c, 1);
      }
    }
  }
}

TEST_CASE("transposed blocks are right at every remainder of a square", "[loops]") {
  Random random(3);
  for (int64_t width = 2; width < 16; ++width) {
    for (const int64_t rows : {4, 5, 263}) {
      for (const axn_dtype dtype : {AXN_F32, AXN_BF16}) {
        for (const Function function : {kForward, kBackward}) {
          check_with_variations(
              Case::plain(function, axn_layer_norm(1, kEps), {rows, width}, dtype).add({kGamma}),
              width < 4 ? "by-column staged:x short-sets" : "", random);
        }
      }
    }
  }
  for (const int64_t channels : {8, 11, 16, 17, 32, 47, 64, 79}) {
    for (const axn_dtype dtype : {AXN_F32, AXN_BF16, AXN_F64}) {
      for (const Role role : {kX, kY, kDy}) {
        Case c = Case::plain(role == kDy ? kBackward : kForward, axn_batch_norm(1, kEps),
                             {2, channels, 16 + channels * 3}, dtype);
        c.operands.at(role).layout = dense(c.shape(), dtype, {0, 2, 1});
        c.operands.at(role).placement.guard = random.pick({Guard::kBefore, Guard::kAfter});
        if (sampled()) expect_right(c);
      }
    }
  }
}

// Batch norm on every other element of its maps, so that a tile has many copied blocks.
Case strided(Function function, int64_t samples) {
  Case c = Case::plain(function, axn_batch_norm(1, kEps), {samples, 1, 780}).add({kGamma});
  c.operands.at(kX).layout.strides = {1600, 1560, 2};
  return c.add({function == kForward ? kBeta : kDgamma});
}

TEST_CASE("a tile keeps its copies for the second pass, if scratch has room", "[plan]") {
  expect_plan(strided(kForward, 50), "keeps:x");
  expect_plan(strided(kBackward, 50), "keeps:x !keeps:dy");
  expect_plan(strided(kForward, 300), "staged:x !keeps:x");
  expect_plan(strided(kForward, 50).retype(kY, AXN_I8).add({kYScale}), "staged:x !keeps:x");
}

TEST_CASE("kept copies are right, also where the output is written over them", "[loops]") {
  Random random(34);
  for (const Function function : {kForward, kBackward}) {
    for (const axn_activation activation : {AXN_NO_ACTIVATION, AXN_RELU, AXN_SILU}) {
      for (const bool all_strided : {false, true}) {
        Case c = strided(function, random.pick({43, 50}));
        c.op.activation = activation;
        if (random.one_in(3)) c.add({kMask});
        for (const Role role : {kY, kDy, kDx}) {
          if (all_strided && c.has(role)) c.operands.at(role).layout = c.operands.at(kX).layout;
        }
        // These make a pass start again.
        c.operands.at(kX).data.centre = random.pick({0, 1000});
        if (random.one_in(2)) c.poison = {1e30};
        if (function == kBackward && random.one_in(3)) c.operands.at(kDy).data.spread = 1e-40;
        expect_plan(c, "keeps:x");
        if (sampled()) expect_right(c, random.pick({1, 2, 3}));
      }
    }
  }
}

TEST_CASE("a parameter is right where it repeats along two short axes of a block", "[loops]") {
  Random random(35);
  const int64_t axes[] = {0, 2};
  for (const int64_t inner : {2, 3, 7, 16}) {
    for (const int64_t reduced : {2, 3, 4}) {
      for (const Role role : {kGamma, kMask}) {
        Case c = Case::plain(kForward, axn_norm_over(axes, 2, kEps), {37, 53, reduced, inner});
        const axn_dtype dtype = role == kMask ? AXN_BOOL : random.pick({AXN_F32, AXN_BF16});
        c.add({role}).operands.at(role).layout = dense({37, 1, reduced, 1}, dtype);
        check_with_variations(c, "", random);
      }
    }
  }
}

TEST_CASE("a transposition is right where three short axes make one of its sides", "[loops]") {
  Random random(37);
  const int64_t axes[] = {1, 3};
  for (const int64_t kept : {2, 3, 5}) {
    for (const int64_t reduced : {2, 3}) {
      for (const Function function : {kForward, kBackward}) {
        const Shape shape = {random.pick({37, 50}), random.pick({9, 47, 70}), kept, reduced};
        Case c = Case::plain(function, axn_norm_over(axes, 2, kEps), shape,
                             random.pick({AXN_F32, AXN_F32, AXN_BF16, AXN_F64}));
        c.add({kGamma}).operands.at(kGamma).layout = dense({1, shape[1], 1, reduced});
        if (function == kBackward) c.operands[kDgamma] = c.operands.at(kGamma);
        check_with_variations(c, "", random);
      }
    }
  }
}

TEST_CASE("the gradients of tiny groups are right where samples share a block", "[loops]") {
  Random random(36);
  for (const auto& [channels, map] : {std::pair<int64_t, int64_t>{2, 2}, {2, 3}, {3, 2}}) {
    Case c = Case::plain(kBackward, axn_group_norm(1, 16, kEps), {83, 16 * channels, map});
    check_with_variations(c.add({kGamma, kDgamma, kDbeta}), "by-column short-sets", random);
  }
}

}  // namespace
}  // namespace axn_test
