// Stores that bypass the caches. The library uses them only on CPUs where they pay, so this asks
// for them, and watches the kernels' table to see that the loops were told to.
#include "engine/planned.h"
#include "run/schedule.h"

namespace axn_test {
namespace {

const axn::Kernels* real_kernels;
int64_t streamed_blocks, ordinary_blocks, blocks_in_turns;
bool transposition_streamed;
bool in_order;  // and prefetched into L1, both of which the library also leaves to the CPU

template <auto kEntry, class... Rest>
auto watched(const axn::Block& block, Rest... rest) {
  ++(block.streams || block.seams != nullptr ? streamed_blocks : ordinary_blocks);
  // Fetching lines that will be streamed is slower than either alone.
  if (transposition_streamed) CHECK(block.out_ahead == 0);
  axn::Block ordered = block;
  ordered.in_order = in_order;
  ordered.ahead = in_order ? block.ahead | axn::kIntoL1 : block.ahead & ~axn::kIntoL1;
  return (real_kernels->*kEntry)(ordered, rest...);
}

// The library takes turns for a residual only on some CPUs, and on far larger tensors.
int64_t watched_rows(const axn::Block& block, const axn::Norm& norm, const axn::Sets& sets,
                     const axn::Summands* summands) {
  if (summands == nullptr || !in_order)
    return watched<&axn::Kernels::normalize_rows>(block, norm, sets, summands);
  axn::Block in_turns = block;
  axn::Summands prefetched = *summands;
  in_turns.takes_turns = true, prefetched.residual_ahead = axn::kCacheLine;
  ++blocks_in_turns;
  return watched<&axn::Kernels::normalize_rows>(in_turns, norm, sets, &prefetched);
}

bool watched_transpose(const axn::Lines& from, const axn::Lines& to, int64_t size, bool streams) {
  streamed_blocks += streams ? 1 : 0;
  return transposition_streamed = real_kernels->transpose(from, to, size, streams);
}

void check_streamed(Case c, int64_t misalignment, bool every_block = false) {
  c.operands.at(c.function == kForward ? kY : kDx).placement.misalignment = misalignment;
  const Trial trial(c);
  for (const axn::Kernels* const* isa = axn::available_kernels(); *isa != nullptr; ++isa) {
    const axn::Problem bound = problem_of(trial.call);
    if (!(*isa)->has_loops(bound.views[axn::kX].type) ||
        !(*isa)->has_loops(bound.views[axn::kOut].type))
      continue;
    // Seams are for vectors of up to a cache line.
    if ((*isa)->lanes(axn::Type::kF32) * 4 > axn::kCacheLine) continue;
    INFO(print_plan(trial.call, **isa) << " on " << (*isa)->name << " for " << describe(c));
    const axn_exec exec = exec_on((*isa)->name, 1);
    const Bits ordinary = bits_after(trial, exec);

    using axn::Kernels;
    Kernels kernels = *(real_kernels = *isa);
    kernels.write_output = watched<&Kernels::write_output>;
    kernels.write_gradient = watched<&Kernels::write_gradient>;
    kernels.normalize_rows = watched_rows;
    kernels.differentiate_rows = watched<&Kernels::differentiate_rows>;
    if (kernels.differentiate_sets != nullptr)
      kernels.differentiate_sets = watched<&Kernels::differentiate_sets>;
    kernels.activate = watched<&Kernels::activate>;
    kernels.transpose = watched_transpose;
    for (const bool order : {false, true}) {
      in_order = order;
      streamed_blocks = ordinary_blocks = 0, transposition_streamed = false;
      trial.reset();
      axn::Problem problem = problem_of(trial.call);
      REQUIRE(axn::execute(problem, kernels, exec, axn::Streaming::kAlways) == AXN_OK);
      CHECK(streamed_blocks > 0);
      if (every_block) CHECK(ordinary_blocks == 0);
      expect_no_fault(differences(trial.bits(), ordinary));
    }
  }
}

TEST_CASE("streamed stores give the bits of ordinary ones", "[stores]") {
  for (const axn_dtype dtype : {AXN_F32, AXN_F64}) {
    for (const Function function : {kForward, kBackward}) {
      for (const axn_op& op :
           {axn_layer_norm(1, kEps), axn_rms_norm(1, kEps), axn_batch_norm(1, kEps)}) {
        for (const int64_t width : {32, 64, 112, 768, 2048}) {
          check_streamed(Case::plain(function, op, {71, width}, dtype).add({kGamma}), 0);
        }
      }
    }
  }
}

TEST_CASE("batches of sets are streamed, also where the passes must start again", "[stores]") {
  for (const int64_t channels : {1, 4, 40}) {
    for (const int64_t map : {64, 196, 256}) {
      for (const double dy : {1.0, 1e-42}) {
        Case c = Case::plain(kBackward, axn_group_norm(1, 5, kEps), {2, 5 * channels, map});
        c.set(kGamma, {1e10}).add({kDgamma}).operands.at(kDy).data.spread = dy;
        check_streamed(c, 0);
        if (map > 64) check_streamed(c, 5);  // shorter rows have no seams
      }
    }
  }
}

TEST_CASE("rows with a residual have the same bits in turns", "[stores]") {
  for (const axn_dtype dtype : {AXN_F32, AXN_BF16}) {
    for (const axn_op& op : {axn_layer_norm(1, kEps), axn_rms_norm(1, kEps)}) {
      for (const int64_t width : {128, 256, 768}) {
        for (const int centre : {0, 3}) {
          Case c = Case::plain(kForward, op, {171, width}, dtype).add({kGamma, kResidual, kSum});
          c.operands.at(kX).data.centre = centre;
          blocks_in_turns = 0;
          check_streamed(c, 0);
          // Only the kernels that have loops for the type are checked.
          if (dtype == AXN_F32 && (*axn::available_kernels())->lanes(axn::Type::kF32) <= 16)
            CHECK(blocks_in_turns > 0);
        }
      }
    }
  }
}

TEST_CASE("the short last piece of a long row may end anywhere in a line", "[stores]") {
  for (const Function function : {kForward, kBackward}) {
    for (const int64_t rest : {20, 40}) {
      check_streamed(Case::plain(function, axn_layer_norm(1, kEps), {1, 70 * 4096 + rest}), 0);
    }
  }
}

// The library leaves most of these unstreamed, but they all take the hints for far memory.
TEST_CASE("no call's bits depend on how it approaches memory", "[stores]") {
  const auto check = [](const Case& c) {
    const Trial trial(c);
    for (const axn::Kernels* const* isa = axn::available_kernels(); *isa != nullptr; ++isa) {
      INFO(print_plan(trial.call, **isa) << " on " << (*isa)->name << " for " << describe(c));
      const axn_exec exec = exec_on((*isa)->name, 2);
      const Bits ordinary = bits_after(trial, exec);
      trial.reset();
      axn::Problem problem = problem_of(trial.call);
      REQUIRE(axn::execute(problem, **isa, exec, axn::Streaming::kAlways) == AXN_OK);
      expect_no_fault(differences(trial.bits(), ordinary));
    }
  };
  for (const Function function : {kForward, kBackward}) {
    for_random_cases(function, kMedium, 300, check);
    for_random_cases(function, kLarge, 20, check);
  }
}

TEST_CASE("columns are streamed with parameters that vary in any way", "[stores]") {
  const int64_t axis = 0;
  for (const Function function : {kForward, kBackward}) {
    for (const Shape& parameters : {Shape{71, 1}, {1, 208}, {71, 208}}) {
      Case c = Case::plain(function, axn_norm_over(&axis, 1, kEps), {71, 208}).add({kGamma});
      c.operands.at(kGamma).layout = dense(parameters);
      check_streamed(c, 0);
    }
  }
}

TEST_CASE("panels are streamed", "[stores]") {
  for (const Function function : {kForward, kBackward}) {
    const Case c =
        Case::plain(function, axn_group_norm(1, 16, kEps), {40, 32, 25}, AXN_F32, {0, 2, 1});
    expect_plan(c, "panels");
    check_streamed(c, 0, /*every_block=*/true);
  }
}

TEST_CASE("blocks that slide are streamed, with seams or without", "[stores]") {
  for (const Function function : {kForward, kBackward}) {
    for (const int64_t positions : {400, 441}) {
      const Case c = Case::plain(function, axn_batch_norm(1, kEps), {4, 70, positions});
      expect_plan(c, "slides");
      check_streamed(c, 0, /*every_block=*/true);
    }
  }
}

TEST_CASE("an activation streams what the loop left in scratch", "[stores]") {
  for (const axn_dtype dtype : {AXN_F32, AXN_F64}) {
    for (const axn_op& op : {axn_layer_norm(1, kEps), axn_batch_norm(1, kEps),
                             axn_batch_norm(2, kEps), axn_group_norm(1, 2, kEps)}) {
      for (const int64_t width : {48, 384}) {
        Case c = Case::plain(kForward, op, {6, 20, width}, dtype).add({kGamma, kBeta});
        c.op.activation = AXN_SILU;
        check_streamed(c, 0);
        c.poison = {1e38};
        check_streamed(c.add({kResidual, kSum, kPostAdd}), 0);
      }
    }
  }
}

TEST_CASE("SiLU streams a 16-bit y, except from its tail", "[stores]") {
  for (const axn_dtype dtype : {AXN_BF16, AXN_F16}) {
    for (const axn_op& op : {axn_batch_norm(2, kEps), axn_group_norm(1, 2, kEps)}) {
      for (const int64_t width : {96, 384}) {
        Case c = Case::plain(kForward, op, {6, 20, width}, dtype).add({kGamma, kBeta});
        c.op.activation = AXN_SILU;
        check_streamed(c, 0);
        c.operands.at(kGamma).data.spread = 60;
        check_streamed(c, 0);
      }
    }
  }
}

TEST_CASE("16-bit types are streamed in whole groups of vectors", "[stores]") {
  for (const axn_dtype dtype : {AXN_BF16, AXN_F16}) {
    for (const Function function : {kForward, kBackward}) {
      for (const axn_op& op :
           {axn_layer_norm(1, kEps), axn_rms_norm(1, kEps), axn_batch_norm(1, kEps)}) {
        for (const int64_t width : {128, 768})
          check_streamed(Case::plain(function, op, {71, width}, dtype).add({kGamma}), 0);
      }
      check_streamed(Case::plain(function, axn_batch_norm(1, kEps), {71, 64}, dtype), 0);
    }
  }
}

TEST_CASE("a transposed output is streamed where it has whole lines", "[stores]") {
  for (const int64_t rows : {64, 80, 71}) {
    for (const int64_t misalignment : {0, 3}) {
      for (const axn_dtype dtype : {AXN_F32, AXN_BF16, AXN_F64}) {
        Case c = Case::plain(kForward, axn_layer_norm(1, kEps), {rows, 512}, dtype);
        c.operands.at(kY).layout = dense(c.shape(), dtype, {1, 0});
        check_streamed(c, misalignment);
      }
    }
  }
  // Here each block of y is one stretch.
  Case c = Case::plain(kForward, axn_batch_norm(1, kEps), {2, 64, 16, 16});
  c.operands.at(kY).layout = dense(c.shape(), AXN_F32, {0, 2, 3, 1});
  check_streamed(c, 0);
}

TEST_CASE("one subnormal among a group of bf16 vectors is not flushed", "[stores]") {
  Values gamma(67, 1);
  gamma[0] = 3e-39;
  for (const axn_dtype dtype : {AXN_BF16, AXN_F32}) {
    Case c = Case::plain(kForward, axn_rms_norm(1, 0), {20, 1024}, dtype);
    expect_right(c.set(kX, {1}).set(kGamma, gamma).retype(kY, AXN_BF16));
  }
}

TEST_CASE("an output is streamed beside an input of the other type", "[stores]") {
  for (const auto& [x, y] :
       {std::pair{AXN_F32, AXN_BF16}, {AXN_BF16, AXN_F32}, {AXN_F32, AXN_F16}}) {
    for (const Function function : {kForward, kBackward}) {
      const Role other = function == kForward ? kY : kDy;
      for (const int64_t misalignment : {0, 5}) {
        const Case c = Case::plain(function, axn_batch_norm(1, kEps), {2, 3, 6400}, x);
        check_streamed(Case(c).retype(other, y), misalignment);
      }
      Case rows = Case::plain(function, axn_layer_norm(1, kEps), {71, 768}, x).add({kGamma});
      check_streamed(rows.retype(other, y), 0);
    }
  }
}

TEST_CASE("rows and columns that share cache lines are streamed through seams", "[stores]") {
  for (const axn_dtype dtype : {AXN_F32, AXN_F64, AXN_BF16, AXN_F16}) {
    for (const Function function : {kForward, kBackward}) {
      for (const axn_op& op :
           {axn_layer_norm(1, kEps), axn_rms_norm(1, kEps), axn_batch_norm(1, kEps)}) {
        const auto plain = [&](const Shape& shape) {
          return Case::plain(function, op, shape, dtype).add({kGamma, kBeta});
        };
        check_streamed(plain({35, 512}), 4);
        check_streamed(plain({35, 417}), 0);
        check_streamed(plain({3, 4099}), 63);
      }
    }
  }
}

// These rows are too short for seams.
TEST_CASE("misaligned columns are streamed with their tables rotated", "[stores]") {
  Random random(1);
  for (const axn_dtype dtype : {AXN_F32, AXN_F64, AXN_BF16, AXN_F16}) {
    for (const Function function : {kForward, kBackward}) {
      for (const axn_op& op : {axn_batch_norm(1, kEps), axn_group_norm(1, 4, kEps)}) {
        Case c = Case::plain(function, op, {2, 64, 45, 25}, dtype, kChannelsLast);
        c.add({kGamma, kBeta});
        const auto check = [&] {
          for (auto& [role, operand] : c.operands) operand.placement.guard = Guard::kAfter;
          c.operands.at(function == kForward ? kY : kDx).placement.guard = Guard::kNone;
          if (sampled()) check_streamed(c, random.pick({1, 3, 4, 7, 31}));
        };
        check();
        c.add({function == kForward ? kPostAdd : kDsum}).op.activation = AXN_RELU;
        check();
        c.poison = {kNan};
        check();
      }
    }
  }
}

TEST_CASE("every piece of long rows is streamed, though only the first starts a line", "[stores]") {
  const Case c = Case::plain(kForward, axn_layer_norm(1, kEps), {16, 16385}).add({kGamma});
  expect_plan(c, "tiles=16");
  check_streamed(c, 0, /*every_block=*/true);
}

TEST_CASE("seams leave the gaps between rows alone", "[stores]") {
  for (const Function function : {kForward, kBackward}) {
    for (const int64_t pitch : {301, 320, -320}) {
      Case c = Case::plain(function, axn_layer_norm(1, kEps), {37, 300}).add({kGamma});
      c.operands.at(function == kForward ? kY : kDx).layout.strides[0] = pitch;
      check_streamed(c, 5);
    }
  }
}

TEST_CASE("seams serve masks, clamps, addends and rows that need guarding", "[stores]") {
  for (const axn_op& op : {axn_layer_norm(1, kEps), axn_batch_norm(1, kEps),
                           axn_batch_norm(2, kEps), axn_group_norm(1, 2, kEps)}) {
    for (const Function function : {kForward, kBackward}) {
      Case c = Case::plain(function, op, {5, 8, 259}).add({kGamma, kBeta});
      for (const Shape& shape : {Shape{5, 8, 1}, {5, 1, 259}}) {
        Case masked = Case(c).add({kMask}).set(kMask, {1, 1, 0, 1, 0, 0, 1});
        masked.operands.at(kMask).layout = dense(shape, AXN_BOOL);
        check_streamed(masked, 3);
      }
      if (function == kForward) c.add({kResidual, kSum, kPostAdd}).op.activation = AXN_RELU;
      check_streamed(c, 3);
      c.poison = {1e38};
      check_streamed(c, 3);
    }
  }
}

}  // namespace
}  // namespace axn_test
