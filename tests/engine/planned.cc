#include "engine/planned.h"

#include <sstream>

#include "api/binder.h"
#include "api/settings.h"

namespace axn_test {

axn::Problem problem_of(const Call& call) {
  axn::Problem problem;
  axn::Binder binder(call.op, problem);
  problem.skips_nan = call.op.skip_nan != 0;
  if (call.function == kMeanVar) {
    problem.task = axn::Task::kMeanVar;
    REQUIRE(binder.bind_all(axn::kStatisticsArguments,
                            {call.find(kX), call.find(kMask), call.find(kMean), call.find(kVar)}) ==
            AXN_OK);
    return problem;
  }
  problem.task = call.function == kForward ? axn::Task::kForward : axn::Task::kBackward;
  REQUIRE(axn::read_arithmetic(call.op, problem) == AXN_OK);
  REQUIRE((call.function == kForward
               ? binder.bind_all(axn::kForwardArguments, call.forward_args())
               : binder.bind_all(axn::kBackwardArguments, call.backward_args())) == AXN_OK);
  return problem;
}

std::string print_plan(const Call& call, const axn::Kernels& kernels) {
  axn::Problem problem = problem_of(call);
  axn::Plan plan;
  axn::make_plan(problem, kernels, plan);
  const axn::Layout& layout = plan.layout;

  std::ostringstream out;
  out << (plan.route == axn::Route::kRows ? "rows-kernel" : "passes")
      << (layout.slots == axn::By::kRow ? " by-row " : " by-column ") << layout.rows() << "x"
      << layout.cols() << " tiles=" << plan.tiles.size << " blocks=" << plan.blocks.size;
  const auto say = [&](bool on, const char* word) { out << (on ? " " : "") << (on ? word : ""); };
  say(layout.fold > 1, "folded");
  say(layout.has_panels, "panels");
  say(plan.slides, "slides");
  say(plan.slots > plan.sets, "spare-slots");
  say(plan.joined_rows > 1, "joined");
  say(plan.parameters == axn::By::kColumn, "parameters-by-column");
  say(plan.short_sets, "short-sets");
  say(plan.masks_rows, "masks-rows");
  say(plan.can_clear_hidden, "clears-hidden");
  say(plan.trims, "trims");
  say(plan.lists_rows, "lists-rows");
  say(plan.pilot != axn::Pilot::kNone, "pilots");
  say(plan.pilot == axn::Pilot::kSample, "samples");
  say(plan.tiles.parts > 1, "cells");
  say(plan.blocks.parts > 1, "chunks");
  say(plan.cell_copies * plan.chunk_copies > 1, "copies");
  say(problem.backward() && plan.shares_sums, "shared-sums");
  say(plan.bundle < axn::kStrands, "short-bundles");
  say(plan.narrow.any(), "mixed");
  say(plan.unzips_parameters, "unzips");
  say(plan.unzips_columns, "unzipped-columns");
  say(plan.keeps_gates, "keeps-gates");
  say(plan.keeps_copies.has(axn::kX), "keeps:x");
  say(plan.keeps_copies.has(axn::kDy), "keeps:dy");
  say(plan.adds, "adds");
  say(plan.summands != plan.storage, "adds-narrow");
  say(plan.activates, "activates");
  say(plan.activation_narrows, "narrows");
  say(plan.gates, "gates");
  say(plan.stashes, "stashes");
  say(plan.sums_gate, "sums-gate");
  for (const auto& [operand, word] : {std::pair{axn::kX, "staged:x"}, {axn::kOut, "staged:out"}}) {
    if (!problem.has(operand)) continue;
    const axn::View& view = problem.views[operand];
    say(view.type != plan.storage || !layout.addressing(problem, view, /*by_panel=*/true).is_rows(),
        word);
  }
  return out.str();
}

void expect_plan(const Case& c, const std::string& words) {
  const Trial trial(c);
  for (const axn::Kernels* const* isa = axn::available_kernels(); *isa != nullptr; ++isa) {
    const int64_t lanes = (*isa)->lanes(axn::Type::kF32);
    if (lanes < 4 || lanes > 16) continue;
    const std::string plan = " " + print_plan(trial.call, **isa) + " ";
    std::istringstream list(words);
    for (std::string word; list >> word;) {
      INFO("wanted " << word << " in" << plan << "on " << (*isa)->name << " for " << describe(c));
      const bool wanted = word[0] != '!';
      CHECK((plan.find(" " + word.substr(wanted ? 0 : 1) + " ") != std::string::npos) == wanted);
    }
  }
}

void check_with_variations(Case c, const char* plan, Random& random) {
  if (!sampled()) return;
  expect_plan(c, plan);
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

}  // namespace axn_test
