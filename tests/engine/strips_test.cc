// Only some CPUs write very long rows in strips. These tests ask for that on any.
#include "run/strips.h"

#include "engine/planned.h"
#include "run/schedule.h"

namespace axn_test {
namespace {

const axn::Kernels* real_kernels = nullptr;
axn::Kernels watched_kernels;
int strips = 0;

void count_strips(const axn::Block& block) {
  strips += block.x.pitch < 0 ? 1 : 0;
  real_kernels->write_output(block);
}

int64_t take_turns(const axn::Block& block, const axn::Norm& norm, const axn::Sets& sets,
                   const axn::Summands* summands) {
  axn::Block in_turns = block;
  in_turns.takes_turns = true, in_turns.unzipped_gamma = nullptr, in_turns.ahead = 0;
  return axn::suits_strips(in_turns)
             ? axn::normalize_in_strips(watched_kernels, in_turns, norm, sets, summands)
             : real_kernels->normalize_rows(block, norm, sets, summands);
}

void check_strips(const Case& c) {
  INFO(describe(c));
  const Trial trial(c);
  for (const axn::Kernels* const* isa = axn::available_kernels(); *isa != nullptr; ++isa) {
    if (!(*isa)->has_loops(axn::Type::kBF16)) continue;
    INFO((*isa)->name << ": " << print_plan(trial.call, **isa));
    watched_kernels = *(real_kernels = *isa);
    watched_kernels.write_output = count_strips, watched_kernels.normalize_rows = take_turns;
    const auto bits = [&](const axn::Kernels& kernels, axn::Streaming streaming) {
      trial.reset();
      axn::Problem problem = problem_of(trial.call);
      REQUIRE(axn::execute(problem, kernels, exec_on(kernels.name, 1), streaming) == AXN_OK);
      return trial.bits();
    };
    strips = 0;
    // The hints for far memory rule strips out.
    expect_no_fault(differences(bits(watched_kernels, axn::Streaming::kIfItPays),
                                bits(**isa, axn::Streaming::kAlways)));
    CHECK(strips > 0);
  }
  expect_right(c, 1);
}

TEST_CASE("strips are right, and have the bits of whole rows", "[stores]") {
  Random random(5);
  for (const int64_t rows : {2, 5, 8, 11}) {
    for (const int64_t width : {4096, 4099, 5000, 5632, 8192, 8200}) {
      if (!sampled()) continue;
      const bool rms = width >= 8192 && random.one_in(2);
      Case c = Case::plain(kForward, (rms ? axn_rms_norm : axn_layer_norm)(1, kEps), {rows, width},
                           random.pick<axn_dtype>({AXN_F32, AXN_F32, AXN_BF16}));
      c.add({kGamma});
      if (!rms) c.add({kBeta});
      if (random.one_in(2)) c.add({kMean, kRstd});
      if (random.one_in(3)) c.add({kResidual, kSum});
      if (random.one_in(4)) c.add({kPostAdd}).op.activation = AXN_RELU;
      if (random.one_in(4)) c.operands.at(kY).in_place_of = kX;
      c.operands.at(kX).data.centre = random.pick<Real>({0, 0, 30});
      for (auto& [role, operand] : c.operands) operand.placement.guard = Guard::kAfter;
      check_strips(c);
    }
  }
}

TEST_CASE("strips stop before a row that needs guarding, with all of x added up", "[stores]") {
  for (const Values& poison : {Values{1e30}, Values{kNan, 1e30, -1e30}}) {
    Case c = Case::plain(kForward, axn_layer_norm(1, kEps), {14, 4100});
    c.add({kGamma, kBeta, kRstd}).poison = poison;
    check_strips(c);
    check_strips(c.add({kResidual, kSum}));
  }
}

}  // namespace
}  // namespace axn_test
