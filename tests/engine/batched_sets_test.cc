// Backward takes group and instance norm a few sets at a time, unless dx replaces an input.
#include "engine/planned.h"

namespace axn_test {
namespace {

Case groups_of(int64_t channels, int64_t map, int64_t groups = 7) {
  return Case::plain(kBackward, axn_group_norm(1, groups, kEps), {2, groups * channels, map});
}

// dx in place of dy takes the passes.
void check_beside_passes(const Case& c) {
  INFO(describe(c));
  Case in_place = c;
  in_place.operands.at(kDx).in_place_of = kDy;
  const Trial batched(c), passes(in_place);
  for (const axn::Kernels* const* isa = axn::available_kernels(); *isa != nullptr; ++isa) {
    INFO((*isa)->name << ": " << print_plan(batched.call, **isa));
    axn::Problem problem = problem_of(batched.call);
    axn::Plan plan;
    axn::make_plan(problem, **isa, plan);
    CHECK(plan.can_batch_sets == ((*isa)->differentiate_sets != nullptr));
    const axn_exec exec = exec_on((*isa)->name, 1);
    expect_no_fault(differences(bits_after(batched, exec), bits_after(passes, exec)));
  }
  expect_right(c, 1);
}

TEST_CASE("batches of sets are right, and have the bits of the passes", "[loops]") {
  Random random(1);
  for (const int64_t channels : {1, 2, 3, 4, 8, 10, 17, 40}) {
    for (const int64_t map : {128, 196, 300, 784}) {
      if (!sampled()) continue;
      Case c = groups_of(channels, map);
      c.op.kind = random.pick({AXN_STANDARD, AXN_STANDARD, AXN_RMS, AXN_L2});
      if (!random.one_in(4)) c.add({kGamma, kDgamma, kDbeta});
      if (random.one_in(2) && c.op.kind == AXN_STANDARD) c.add({kMean, kRstd});
      if (random.one_in(4)) c.add({kDsum});
      if (random.one_in(4)) c.add({kBeta}).op.activation = AXN_RELU;
      if (random.one_in(4)) c.poison = {random.pick<Real>({1e30, kNan})};
      for (auto& [role, operand] : c.operands) operand.placement.guard = Guard::kAfter;
      check_beside_passes(c);
    }
  }
}

TEST_CASE("batches of sets on small maps are right, with any number of vectors", "[loops]") {
  Random random(2);
  for (const int64_t channels : {3, 8, 10, 17, 40, 90}) {
    for (const int64_t map : {16, 20, 25, 32, 36, 48, 49, 64, 65}) {
      if (channels * map < 128 || !sampled()) continue;
      Case c = groups_of(channels, map).add({kGamma, kDgamma, kDbeta});
      c.op.kind = random.pick({AXN_STANDARD, AXN_STANDARD, AXN_RMS, AXN_L2});
      if (random.one_in(2) && c.op.kind == AXN_STANDARD) c.add({kMean, kRstd});
      if (random.one_in(6)) c.poison = {random.pick<Real>({1e30, kNan})};
      for (auto& [role, operand] : c.operands) operand.placement.guard = Guard::kAfter;
      check_beside_passes(c);
    }
  }
}

TEST_CASE("batches of sets give a gradient of 0 the sign that the passes do", "[loops]") {
  for (const int64_t channels : {1, 8, 16})
    check_beside_passes(groups_of(channels, 196).set(kGamma, {-1}).set(kDy, {0}));
  check_beside_passes(groups_of(8, 64).set(kGamma, {-1}).set(kDy, {-0.0}).add({kDgamma, kDbeta}));
}

TEST_CASE("the passes take over from batches whose sums leave the range of f32", "[loops]") {
  for (const auto& [dy, gamma] : {std::pair{3e37, 1e-5}, {1e-42, 1e10}}) {
    for (const int64_t map : {64, 196}) {
      Case c = groups_of(8, map).add({kGamma, kDgamma, kDbeta});
      c.operands.at(kGamma).data = {kNormal, gamma, gamma / 4};
      c.operands.at(kDy).data = {kNormal, dy, dy / 4};
      check_beside_passes(c);
    }
  }
}

}  // namespace
}  // namespace axn_test
