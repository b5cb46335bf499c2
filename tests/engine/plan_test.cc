// The planner on its own: which way each class of shapes goes, and what must hold of any plan.
#include <algorithm>

#include "engine/planned.h"
#include "run/place.h"

namespace axn_test {
namespace {

Case forward(const axn_op& op, const Shape& shape, const Shape& order = {}) {
  return Case::plain(kForward, op, shape, AXN_F32, order);
}

Case backward(const axn_op& op, const Shape& shape, const Shape& order = {}) {
  return Case::plain(kBackward, op, shape, AXN_F32, order).add({kGamma, kDgamma, kDbeta});
}

template <class Check>
void on_each_isa(const Case& c, const Check& check) {
  const Trial trial(c);
  for (const axn::Kernels* const* isa = axn::available_kernels(); *isa != nullptr; ++isa) {
    INFO((*isa)->name << ": " << print_plan(trial.call, **isa));
    axn::Problem problem = problem_of(trial.call);
    axn::Plan plan;
    axn::make_plan(problem, **isa, plan);
    check(problem, plan.layout);
  }
}

TEST_CASE("transformer rows take the row kernels, in place", "[plan]") {
  const axn_op layer = axn_layer_norm(1, kEps);
  expect_plan(forward(layer, {4, 32, 768}).add({kGamma, kBeta}),
              "rows-kernel !staged:x !staged:out");
  expect_plan(backward(layer, {256, 768}), "rows-kernel !shared-sums cells copies");
  expect_plan(forward(layer, {64, 768}).add({kResidual, kSum}), "rows-kernel adds !staged:x");
  Case masked = forward(layer, {64, 768}).add({kMask});
  expect_plan(masked, "passes by-row !pilots");
  masked.operands.at(kMask).layout = dense({64, 1}, AXN_BOOL);
  expect_plan(masked, "rows-kernel masks-rows");
  masked.op.mask_mode = AXN_MASK_STATS_ONLY;
  expect_plan(masked, "passes !masks-rows");
  expect_plan(forward(layer, {1, 200'000}), "passes by-row tiles=1 chunks pilots");
  expect_plan(forward(layer, {1000, 3}), "passes by-column staged:x !spare-slots");
}

TEST_CASE("wide channels-last batch norm has work for many threads", "[plan]") {
  const auto pieces = [](const Case& c) {
    const Trial trial(c);
    axn::Problem problem = problem_of(trial.call);
    axn::Plan plan;
    axn::make_plan(problem, **axn::available_kernels(), plan);
    return plan.tiles.parts * (plan.splittable ? plan.blocks.parts : 1);
  };
  const axn_op op = axn_batch_norm(1, kEps);
  Case frozen = forward(op, {4096, 1024}).add({kRunningMean, kRunningVar});
  frozen.op.stats = AXN_STATS_RUNNING;
  CHECK(pieces(forward(op, {8192, 512})) >= 8);
  CHECK(pieces(backward(op, {4096, 1024}).add({kMean, kRstd})) >= 8);
  CHECK(pieces(frozen) >= 8);
}

TEST_CASE("a few wide rows, or a few samples, have work for many threads", "[plan]") {
  const auto most_tasks = [](const Case& c) {
    int32_t most = 0;
    axn_exec exec = exec_on(nullptr, 12);
    exec.pool = &most;
    exec.parallel_for = [](void* pool, int32_t n, void (*task)(void*, int32_t), void* arg) {
      *static_cast<int32_t*>(pool) = std::max(*static_cast<int32_t*>(pool), n);
      for (int32_t index = n; index-- > 0;) task(arg, index);
    };
    const Trial trial(c);
    expect_no_fault(differences(bits_after(trial, exec), bits_after(trial, exec_on(nullptr, 1))));
    return most;
  };
  CHECK(most_tasks(forward(axn_layer_norm(1, kEps), {4, 32, 768})) == 3);
  CHECK(most_tasks(forward(axn_layer_norm(1, kEps), {100, 4096}).add({kGamma, kRstd})) == 12);
  CHECK(most_tasks(forward(axn_layer_norm(1, kEps), {1301, 300}).add({kGamma, kMean})) == 12);
  Case padded = forward(axn_layer_norm(1, kEps), {700, 512}).add({kGamma, kMask});
  padded.operands.at(kMask).layout = dense({700, 1}, AXN_BOOL);
  padded.operands.at(kMask).data = {kStep, 0, 1, 0.6, 0, 100};
  CHECK(most_tasks(padded) == 12);
  const Case groups = backward(axn_group_norm(1, 32, kEps), {2, 768, 256});
  CHECK(most_tasks(Case(groups).add({kGamma, kDgamma, kDbeta})) == 12);
}

TEST_CASE("heads sliced from a wider block are rows too", "[plan]") {
  Case c = forward(axn_rms_norm(1, kEps), {256, 4, 64}).add({kGamma});
  c.operands.at(kX).layout.strides = {768, 64, 1};
  expect_plan(c, "rows-kernel !staged:x");
  c.operands.at(kGamma).layout = dense({1, 4, 64});
  expect_plan(c, "rows-kernel !staged:x");
}

TEST_CASE("feature maps go by row or by column as they lie", "[plan]") {
  const axn_op batch = axn_batch_norm(1, kEps), group = axn_group_norm(1, 8, kEps);
  expect_plan(forward(batch, {4, 16, 56, 56}), "passes by-row !staged:x pilots");
  expect_plan(backward(batch, {4, 256, 14, 14}, kChannelsLast),
              "by-column !staged:x !folded shared-sums");
  expect_plan(forward(batch, {4, 3, 112, 112}, kChannelsLast), "by-column folded !staged:x chunks");
  expect_plan(forward(group, {2, 80, 32, 32}).add({kGamma}), "by-row joined !staged:x");
  expect_plan(forward(group, {2, 80, 32, 32}, kChannelsLast).add({kGamma}),
              "by-column spare-slots !staged:x");
  expect_plan(forward(group, {256, 128, 2, 2}).add({kGamma}), "rows-kernel !staged:x");
}

TEST_CASE("an activation can change the best layout", "[plan]") {
  Case small_maps = backward(axn_batch_norm(1, kEps), {32, 512, 3, 5});
  small_maps.op.activation = AXN_RELU;
  expect_plan(small_maps, "by-column !staged:x");

  // With a row of each of many groups in a block, the gated dy of a tile would not fit the scratch.
  Case narrow = Case::plain(kBackward, axn_group_norm(1, 32, kEps), {2, 5120, 16, 16}, AXN_BF16);
  narrow.add({kGamma}).op.activation = AXN_SILU;
  expect_plan(narrow, "keeps-gates");
}

TEST_CASE("many rows that are only scaled get a gamma by column", "[plan]") {
  const axn_op rms = axn_rms_norm(1, kEps);
  expect_plan(Case::plain(kForward, rms, {100, 768}), "rows-kernel parameters-by-column");
  expect_plan(Case::plain(kForward, rms, {100, 4096}), "rows-kernel !parameters-by-column");
  expect_plan(Case::plain(kForward, rms, {10, 768}), "rows-kernel !parameters-by-column");
}

TEST_CASE("a kernel samples the pivots wherever a slot is a set and nothing is masked", "[plan]") {
  const axn_op batch = axn_batch_norm(1, kEps), group = axn_group_norm(1, 8, kEps);
  expect_plan(forward(batch, {40, 128}), "by-column samples");
  expect_plan(forward(batch, {4, 16, 56, 56}), "by-row samples");
  expect_plan(forward(group, {2, 160, 16, 16}).add({kGamma}), "joined samples");
  expect_plan(forward(batch, {4, 16, 56, 56}).add({kMask}), "pilots !samples");
  expect_plan(forward(batch, {4, 3, 112, 112}, kChannelsLast), "folded pilots !samples");
}

TEST_CASE("chunks share out evenly between two threads", "[plan]") {
  for (const int64_t channels : {512, 900, 1001}) {
    const Trial trial(forward(axn_batch_norm(1, kEps), {1536, channels}));
    axn::Problem problem = problem_of(trial.call);
    axn::Plan plan;
    axn::make_plan(problem, **axn::available_kernels(), plan);
    CHECK(plan.tiles.parts * plan.blocks.parts % 2 == 0);
  }
}

TEST_CASE("a batch that one block of columns could hold is cut for threads", "[plan]") {
  const axn_op batch = axn_batch_norm(1, kEps);
  for (const Shape& shape : {Shape{128, 1024}, {512, 512}, {256, 16, 8, 8}, {400, 100, 3, 3}}) {
    for (const Case& c : {forward(batch, shape), backward(batch, shape)}) {
      INFO(describe(c));
      const Trial trial(c);
      axn::Problem problem = problem_of(trial.call);
      axn::Plan plan;
      axn::make_plan(problem, **axn::available_kernels(), plan);
      CHECK(plan.tiles.parts * plan.blocks.parts >= 2);
    }
  }
  expect_plan(forward(batch, {64, 1024}), "tiles=1");
}

TEST_CASE("small groups share one block, even if it is copied or has steps", "[plan]") {
  const axn_op group = axn_group_norm(1, 32, kEps);
  for (Case c : {forward(group, {2, 1280, 8, 8}), backward(group, {2, 640, 16, 16})}) {
    c.add({kGamma}).op.activation = AXN_SILU;
    expect_plan(c, "blocks=1");
    const Trial trial(c);
    axn::Problem problem = problem_of(trial.call);
    axn::Plan plan;
    axn::make_plan(problem, **axn::available_kernels(), plan);
    CHECK(plan.sets >= 4);
    expect_right(c);
  }
}

TEST_CASE("a tile does not take a short piece of each of many samples that lie pages apart",
          "[plan]") {
  expect_plan(backward(axn_group_norm(1, 32, kEps), {128, 1024, 2, 2}, kChannelsLast), "by-column");

  on_each_isa(forward(axn_instance_norm(1, kEps), {256, 64, 8, 8}).add({kGamma}),
              [](const axn::Problem& problem, const axn::Layout& tile) {
                CHECK(tile.stretch(problem.views[axn::kX]) == tile.rows() * tile.cols());
              });
}

TEST_CASE("a sample's maps are cut for threads only if the samples are too few", "[plan]") {
  const axn_op instance = axn_instance_norm(1, kEps);
  on_each_isa(backward(instance, {32, 64, 8, 8}),
              [](const axn::Problem&, const axn::Layout& tile) { CHECK(tile.rows() % 64 == 0); });
  expect_plan(backward(instance, {3, 64, 32, 32}), "tiles=12");
}

TEST_CASE("a tile is one head of many tokens, or in cache the heads of one token", "[plan]") {
  for (const int64_t tokens : {16, 2000}) {
    Case c = forward(axn_rms_norm(1, kEps), {tokens, 12, 256}).add({kGamma});
    c.operands.at(kGamma).layout = dense({1, 12, 256}, AXN_F32);
    on_each_isa(c, [&](const axn::Problem& problem, const axn::Layout& tile) {
      CHECK(tile.addressing(problem, problem.views[axn::kGamma]).by_row == (tokens == 16));
    });
  }
}

TEST_CASE("a mask on a few channels does not make a tile gather several images", "[plan]") {
  for (const int64_t channels : {16, 24, 32, 48}) {
    Case c = forward(axn_instance_norm(1, kEps), {8, channels, 56, 56}, kChannelsLast).add({kMask});
    c.operands.at(kMask).layout = dense({8, 1, 56, 56}, AXN_BOOL);
    expect_plan(c, "by-column !staged:x");
  }
}

TEST_CASE("the groups of tiny images are not transposed, and share their tiles", "[plan]") {
  const Case c = backward(axn_group_norm(1, 2, kEps), {400, 4, 6, 6}, kChannelsLast);
  on_each_isa(c, [](const axn::Problem& problem, const axn::Layout& layout) {
    CHECK(layout.rows() == 36);
    CHECK(layout.sets(problem) >= 32);
  });
}

TEST_CASE("dimensions that merge leave no extent behind", "[plan]") {
  const Trial trial(forward(axn_layer_norm(1, kEps), {4, 5, 6, 70}));
  axn::Problem problem = problem_of(trial.call);
  axn::Plan plan;
  axn::make_plan(problem, **axn::available_kernels(), plan);
  CHECK(std::vector(problem.extents.begin(), problem.extents.begin() + problem.rank) ==
        std::vector<int64_t>{1, 1, 120, 70});
}

TEST_CASE("steps take wide channels-last rows whole, if L2 would not keep narrower ones",
          "[plan]") {
  for (Case c : {backward(axn_group_norm(1, 32, kEps), {1, 320, 64, 64}, kChannelsLast),
                 backward(axn_batch_norm(1, kEps), {16, 1024, 7, 7}, kChannelsLast)}) {
    c.add({kGamma}).op.activation = AXN_SILU;
    expect_plan(c, "by-column tiles=1");
  }
}

TEST_CASE("threads get no narrow pieces of rows, and no odd tile out of three", "[plan]") {
  for (const Shape& shape : {Shape{2, 384, 14, 14}, {8, 320, 8, 8}})
    expect_plan(forward(axn_batch_norm(1, kEps), shape, kChannelsLast), "by-column tiles=1");
  expect_plan(forward(axn_group_norm(1, 32, kEps), {3, 256, 32, 32}, kChannelsLast),
              "by-column tiles=3 chunks");
}

TEST_CASE("the tables of an empty call have room for its widest tile", "[plan]") {
  for (int64_t channels = 60; channels < 150; ++channels) {
    const Trial trial(forward(axn_batch_norm(1, kEps), {0, channels}).add({kMean}));
    axn::Problem problem = problem_of(trial.call);
    axn::Plan plan;
    axn::make_plan(problem, **axn::available_kernels(), plan);
    const axn::Axis& tiles = plan.tiles.axes[0];
    const int64_t earlier = plan.tiles.rank == 0 ? 0 : (tiles.steps - 1) * tiles.step;
    CHECK(plan.sets >= channels - earlier);
  }
}

TEST_CASE("large tensors are cut into whole cache lines, which can be streamed", "[plan]") {
  const axn_op batch = axn_batch_norm(1, kEps);
  for (const Case& c : {forward(batch, {32, 1024, 7, 7}), forward(batch, {32, 256, 14, 14}),
                        forward(batch, {4, 7, 250, 250}, kChannelsLast),
                        forward(batch, {4, 100, 64, 64}, kChannelsLast)}) {
    const Trial trial(c);
    axn::Problem problem = problem_of(trial.call);
    axn::Plan plan;
    axn::make_plan(problem, **axn::available_kernels(), plan);
    INFO(print_plan(trial.call, **axn::available_kernels()));
    CHECK(plan.layout.cols() % 16 == 0);
  }
}

int64_t columns_of(const Case& c) {
  const Trial trial(c);
  axn::Problem problem = problem_of(trial.call);
  axn::Plan plan;
  axn::make_plan(problem, **axn::available_kernels(), plan);
  return plan.layout.cols();
}

TEST_CASE("a long row's pieces fit L1 only if that helps, alone as in a batch", "[plan]") {
  const axn_op layer = axn_layer_norm(1, kEps);
  for (const int64_t rows : {1, 3}) {
    const Shape shape{rows, 65'536};
    CHECK(columns_of(forward(layer, shape).add({kGamma, kBeta})) == axn::kLongestRow);
    for (const Case& c :
         {forward(layer, shape).add({kResidual}), backward(layer, shape),
          forward(layer, shape).add({kMask}), forward(layer, shape).retype(kY, AXN_F16)}) {
      INFO(describe(c));
      CHECK(columns_of(c) == 4096);
    }
  }
}

TEST_CASE("a small tensor is folded only if its rows are narrower than a vector", "[plan]") {
  const axn_op batch = axn_batch_norm(1, kEps);
  expect_plan(Case::plain(kForward, batch, {64, 16}), "by-column !folded");
  expect_plan(Case::plain(kForward, batch, {1024, 3}), "by-column folded");
}

TEST_CASE("what a fold leaves over does not count as a thread's share", "[plan]") {
  const Trial trial(Case::plain(kBackward, axn_batch_norm(1, kEps), {3039, 100}).add({kDgamma}));
  axn::Problem problem = problem_of(trial.call);
  axn::Plan plan;
  axn::make_plan(problem, **axn::available_kernels(), plan);
  const axn::Grid& blocks = plan.blocks;
  REQUIRE(plan.layout.fold > 1);
  REQUIRE(blocks.parts % 2 == 0);
  CHECK(blocks.first_of(blocks.parts / 2) == (blocks.size - 2) / 2);
  CHECK(blocks.first_of(blocks.parts) == blocks.size);
}

TEST_CASE("rows are not folded across a parameter that varies along them", "[plan]") {
  const int64_t axis = 1;
  Case c = forward(axn_norm_over(&axis, 1, kEps), {400, 70, 28}).add({kGamma, kBeta});
  for (const Role role : {kGamma, kBeta}) c.operands.at(role).layout = dense({1, 70, 1});
  expect_plan(c, "by-column !staged:x !spare-slots");
}

TEST_CASE("a change of layout is made in blocks of many rows and columns", "[plan]") {
  Case c = forward(axn_batch_norm(1, kEps), {10, 64, 56, 56});
  c.operands.at(kY).layout = forward(c.op, c.shape(), kChannelsLast).operands.at(kY).layout;
  const Trial trial(c);
  for (const axn::Kernels* const* isa = axn::available_kernels(); *isa != nullptr; ++isa) {
    axn::Problem problem = problem_of(trial.call);
    axn::Plan plan;
    axn::make_plan(problem, **isa, plan);
    CHECK(std::min(plan.layout.rows(), plan.layout.cols()) >= 16);
  }
}

TEST_CASE("a clamp is part of the loops, and other activations are steps", "[plan]") {
  for (const auto& [activation, step] :
       {std::pair{AXN_RELU, false}, {AXN_RELU6, false}, {AXN_GELU, true}}) {
    Case there = forward(axn_batch_norm(1, kEps), {16, 4, 56, 56});
    Case back = backward(axn_batch_norm(1, kEps), {16, 4, 56, 56});
    there.op.activation = back.op.activation = activation;
    expect_plan(there, step ? "activates" : "!activates");
    expect_plan(back, step ? "gates stashes" : "!gates");
  }
}

// Walks the plan with an operand whose offsets number the elements.
void check_cover(const Case& c) {
  const Trial trial(c);
  for (const axn::Kernels* const* isa = axn::available_kernels(); *isa != nullptr; ++isa) {
    INFO(print_plan(trial.call, **isa) << " on " << (*isa)->name << " for " << describe(c));
    axn::Problem problem = problem_of(trial.call);
    std::vector<int> visits(problem.sets * problem.set_size);
    if (visits.empty()) return;
    axn::Plan plan;
    axn::make_plan(problem, **isa, plan);
    axn::View numbering{nullptr, axn::Type::kU8, {}};
    int64_t step = 1;
    const auto number = [&](int dim) {
      if (numbering.strides[dim] == 0)
        numbering.strides[dim] = std::exchange(step, step * problem.extents[dim]);
    };
    for (int i = 0; i < plan.layout.rank; ++i) number(plan.layout.spans[i].dim);
    for (const axn::Grid* grid : {&plan.tiles, &plan.blocks}) {
      for (int i = 0; i < grid->rank; ++i) number(grid->axes[i].dim);
    }
    REQUIRE(step == static_cast<int64_t>(visits.size()));

    axn::Place place(problem, plan);
    numbering.data = axn::as_bytes(visits.data());
    bool within_bounds = true;
    for (int64_t i = 0; i < plan.tiles.size * plan.blocks.size; ++i) {
      if (i % plan.blocks.size == 0) place.go_to_tile(i / plan.blocks.size);
      place.go_to_block(i % plan.blocks.size);
      within_bounds &= place.rows() <= plan.layout.rows() && place.cols() <= plan.layout.cols();
      // A block is narrower than a vector only if all are, since scratch is set aside for that.
      within_bounds &= place.cols() >= std::min(plan.lanes, plan.layout.cols()) ||
                       plan.layout.cols() < plan.lanes;
      place.block_of(numbering).for_each_line([&](int64_t at, int64_t, int64_t n, int64_t stride) {
        for (int64_t k = 0; k < n; ++k) ++visits.at(place.offset(numbering) + at + k * stride);
      });
    }
    CHECK(within_bounds);
    CHECK(std::count(visits.begin(), visits.end(), 1) == step);
  }
}

TEST_CASE("the blocks of any plan cover each element once", "[plan]") {
  for (const Function function : kFunctions) {
    for_random_cases(function, kSmall, 500, check_cover);
    for_random_cases(function, kMedium, 40, check_cover);
  }
}

}  // namespace
}  // namespace axn_test
