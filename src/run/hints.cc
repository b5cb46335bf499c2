#include "run/hints.h"

#include <hwy/cache_control.h>

#include <algorithm>
#include <cstdlib>
#include <utility>

#include "kernels/cpu.h"
#include "run/distances.h"

namespace axn {
namespace {

// Up to this much traffic, operands are likely in cache, where prefetching costs up to a quarter.
constexpr int64_t kFarBytes = 8 << 20;
// Zen 3's L3 needs no prefetching up to this much either, which saves 10 to 25%. The second is for
// threads, which may share their way to memory.
constexpr int64_t kFavouredBytes = 16 << 20, kFavouredByThreadsBytes = 28 << 20;
// Well short of a Zen core's 32 MB of L3, an output starts to evict the input, and not reading its
// lines first saves up to half. If L3 is otherwise idle, forward's passes and plain f32 rows would
// lose a fifth by it up to the second size, and rows that never need pivots up to the third.
constexpr int64_t kStreamBytes = 12 << 20, kForwardStreamBytes = 14 << 20;
constexpr int64_t kScaledStreamBytes = 18 << 20;
// Below this much, such an L3 still has most of the inputs.
constexpr int64_t kMostlyInL3Bytes = 20 << 20;
// Shorter rows would spend on their ends what streaming saves. The second is for where less is
// gained by it.
constexpr int64_t kSeamedRowBytes = 768, kLongSeamedRowBytes = 12 << 10;
// Beside loads from memory, rows this long stream at two thirds of their speed.
constexpr int64_t kStreamedTurnBytes = 8192;
// An output's lines wait in L1, where more of them would push out the inputs.
constexpr int64_t kOutAheadBytes = 2048;

// Between near and far, only two kinds of prefetching pay.
void hint_for_l3(const Problem& problem, const Plan& plan, int64_t tasks, Hints& hints) {
  if (!problem.forward()) return;
  // These are slow enough to hide the wait behind, which gains a third.
  if (problem.activation == Activation::kSilu || problem.activation == Activation::kGelu) {
    hints.far = true;
    if (!plan.adds) hints.activating = to_next_tile(problem, plan, tasks);
    return;
  }
  // Asking for the lines of late stores gains up to a tenth, unless conversions hide the wait.
  if (cpu_stores_late() && plan.storage == plan.compute && plan.layout.slots == By::kRow &&
      ahead_in(problem, plan, kOut, kOutAheadBytes) == kOutAheadBytes)
    hints.writing.out = kOutAheadBytes;
}

// As a slice has. The hardware's prefetcher stumbles at each.
bool has_holes(const Problem& problem, const View& view) {
  int64_t span = 1;
  for (int dim = 0; dim < problem.rank; ++dim)
    span += (problem.extents[dim] - 1) * std::abs(view.strides[dim]);
  return span > problem.sets * problem.set_size;
}

// Whether the middle row of an f32 x starts too far from 0 to do without a pivot.
bool looks_off_centre(const Problem& problem, const Plan& plan) {
  constexpr int64_t kSample = 64;  // as the row kernel takes
  const View& x = problem.views[kX];
  if (x.type != Type::kF32 || !plan.layout.addressing(problem, x).dense_columns) return false;
  const auto* row = reinterpret_cast<const float*>(x.data);
  for (int dim = 0; dim < problem.rank; ++dim)
    row += problem.is_reduced(dim) ? 0 : problem.extents[dim] / 2 * x.strides[dim];
  const int64_t n = std::min(plan.layout.cols(), kSample);
  double sum = 0, squares = 0;
  for (int64_t i = 0; i < n; ++i) sum += row[i], squares += double{row[i]} * row[i];
  // A mean of over half the root mean square, which noise around 0 hardly ever has.
  return 4 * sum * sum > static_cast<double>(n) * squares;
}

// On one of AMD's cores.
int64_t least_streamed(const Problem& problem, const Plan& plan) {
  if (!problem.forward()) return kStreamBytes;
  if (plan.route == Route::kPasses) return kForwardStreamBytes;
  const bool unfused =
      !plan.narrow.any() && !plan.adds && !plan.activates && !problem.has(kPostAdd);
  const bool plain = unfused && plan.storage == Type::kF32 && !cpu_favours_l3();
  // Parameters that outgrow L1 leave L2 too busy for the output's lines.
  if (!plain || !fits_l1(plan.layout.cols(), !problem.has(kBeta))) return kStreamBytes;
  if (problem.kind != Kind::kStandard) return kScaledStreamBytes;
  // Loops with pivots are slow enough to gain up to a sixth in between.
  return looks_off_centre(problem, plan) ? kStreamBytes : kForwardStreamBytes;
}

// On several of them, which may stream no faster than one. An idle L3 would save them up to a third
// of their time, but one that others use too would cost them three times as long.
int64_t least_streamed_by_threads(const Problem& problem, const Plan& plan) {
  if (plan.route != Route::kRows || plan.activates) return kMostlyInL3Bytes;
  // Rows that are written slowly anyway lose only about a fifth, and leave a busy L3 sooner.
  constexpr int64_t kShortRow = 128, kSlowStreamBytes = 14 << 20;
  const bool converts = plan.storage != plan.compute, adds = problem.has(kResidual);
  const bool slow = problem.kind == Kind::kStandard
                        ? converts || adds || plan.layout.cols() <= kShortRow
                        : converts && adds;
  return slow || problem.backward() ? kSlowStreamBytes : kMostlyInL3Bytes;
}

// For operands that are far. Intel's L3 serves one core little faster than memory does, so there
// streaming gains 5 to 35% from the start.
bool streaming_pays(const Problem& problem, const Plan& plan, int64_t bytes, int64_t tasks) {
  if (!cpu_shares_way_to_memory()) return bytes > kFarBytes && cpu_streams_well();
  if (tasks == 1) return bytes >= kStreamBytes && bytes >= least_streamed(problem, plan);
  return bytes >= least_streamed_by_threads(problem, plan);
}

bool is_far(const Problem& problem, const Plan& plan, int64_t bytes, int64_t tasks) {
  // Loops that convert ask for few lines at once, and Intel's L3 is slow to answer. Prefetching
  // gains forward 5 to 15%.
  if (bytes <= kFarBytes) {
    return plan.storage != plan.compute && problem.forward() && !plan.adds &&
           bytes > 2 * kNearBytes * tasks && cpu_stores_late() && cpu_fetches_cheaply();
  }
  if (!cpu_shares_way_to_memory() || has_holes(problem, problem.views[kX])) return true;
  if (cpu_favours_l3()) return bytes > (tasks > 1 ? kFavouredByThreadsBytes : kFavouredBytes);
  // Until they stream, Zen 5's loops along long stretches are up to a fifth faster without.
  // So are those that go down wide columns without strands.
  const bool by_row = plan.layout.slots == By::kRow;
  // Blocks that slide need no length while L3 has them.
  const bool any_length = plan.slides && bytes < kForwardStreamBytes;
  const int64_t long_stretch = by_row ? (any_length ? 1 : 4096) : 512;
  bool in_stretches = by_row || problem.backward();
  for (const Operand data : problem.present& kData) {
    in_stretches &= plan.layout.stretch(problem.views[data]) >= long_stretch &&
                    ahead_in(problem, plan, data, kAheadBytes) != 0;
  }
  return streaming_pays(problem, plan, bytes, tasks) || !in_stretches;
}

// Backward's plain sums are short enough for Zen 5 to run far ahead by itself, if they load whole
// lines and follow the addresses for half a page. Prefetching then costs 3 to 15%.
bool projects_unaided(const Problem& problem, const Plan& plan) {
  constexpr int64_t kLeastStretch = 512;
  const bool plain = plan.lanes * size_of(plan.storage) == kCacheLine && !plan.narrow.any() &&
                     !problem.masked() && problem.activation == Activation::kNone;
  const bool in_order = plan.layout.slots == By::kRow || plan.layout.cols() == 4 * plan.lanes;
  return cpu_fetches_into_l1() && plain && in_order && plan.shares_sums &&
         plan.layout.stretch(problem.views[kX]) >= kLeastStretch &&
         plan.layout.stretch(problem.views[kDy]) >= kLeastStretch;
}

// As map_columns() will choose, for the usual forms. With AVX2 it also streams row by row, but wide
// rows then gain a tenth by the short distances of strands.
Walk walk_of_writes(const Problem& problem, const Plan& plan) {
  if (!cpu_prefers_order() || plan.narrow.any() || plan.storage == Type::kF64)
    return Walk::kWriting;
  const int64_t cols = plan.layout.cols();
  const bool by_rows =
      plan.storage == Type::kF32 && (problem.backward() || cols % (2 * plan.lanes) != 0);
  return by_rows || cols == 4 * plan.lanes ? Walk::kInOrder : Walk::kWriting;
}

// Each load of the loops that go down columns follows one run of addresses, which Zen 5 fetches by
// itself. Prefetching costs them up to a sixth from L3, and a plain dx of one group 8% from memory.
bool columns_go_unaided(const Plan& plan, int64_t bytes) {
  return plan.layout.slots == By::kColumn && cpu_fetches_into_l1() && bytes < kMostlyInL3Bytes;
}

void leave_columns_unaided(const Problem& problem, const Plan& plan, int64_t bytes, Hints& hints) {
  if (columns_go_unaided(plan, bytes)) {
    hints.summing.inputs = hints.projecting = hints.writing.inputs = hints.writing.out = 0;
  } else if (plan.layout.slots == By::kColumn && problem.backward() && !problem.frozen &&
             projects_unaided(problem, plan)) {
    hints.writing.inputs = 0;
  }
}

bool replaces_an_input(const Problem& problem) {
  for (const Operand input : problem.present& kData) {
    if (input != kOut && problem.views[input].data == problem.views[kOut].data) return true;
  }
  return false;
}

bool can_stream(const Problem& problem, const Plan& plan) {
  if ((plan.activates && problem.masked()) || (plan.stashes && plan.stash == kOut)) return false;
  // The row kernel needs its blocks trimmed, and their ends are then cleared.
  return !replaces_an_input(problem) && !(plan.trims && plan.route == Route::kRows);
}

int64_t row_bytes(const Plan& plan) {
  return plan.layout.panel_cols() * size_of(plan.type_in_loops(kOut));
}

// The last block of a row may not. A transposition looks at the addresses for itself.
bool writes_whole_grains(const Problem& problem, const Plan& plan) {
  const View& out = problem.views[kOut];
  const Layout& layout = plan.layout;
  const Addressing lie = layout.addressing(problem, out, /*by_panel=*/true);
  const Rows rows{out.data, lie.pitch * size_of(out.type)};
  if (layout.has_panels &&
      layout.stride(out, layout.row_rank) * size_of(out.type) % kCacheLine != 0)
    return false;
  // 16-bit rows of one group are faster in their own loops, which do not stream.
  if (plan.layout.slots == By::kRow && plan.type_in_loops(kOut) != plan.compute &&
      plan.layout.cols() <= 4 * plan.lanes && lie.is_rows())
    return false;
  return row_bytes(plan) % streamed_grain(plan) == 0 &&
         (!lie.is_rows() || (rows.starts_lines() && steps_by_lines(plan.tiles, out) &&
                             steps_by_lines(plan.blocks, out)));
}

// For an output that would have whole grains, if it started at a cache line.
bool can_rotate(const Problem& problem, const Plan& plan) {
  const Layout& layout = plan.layout;
  if (layout.slots != By::kColumn || plan.parameters != By::kColumn || problem.masked() ||
      plan.activates || row_bytes(plan) % streamed_grain(plan) != 0)
    return false;
  for (const Operand operand : problem.present& Operands::up_to(kBeta)) {
    const Addressing lie = layout.addressing(problem, problem.views[operand]);
    const bool follows = lie.is_rows() && lie.pitch == layout.cols();
    if (kData.has(operand) ? !follows : lie.by_row) return false;
  }
  return true;
}

// For an output that has no whole grains. Streaming it all the same gains 1.1 to 2 times on Zen 5.
bool seams_pay(const Problem& problem, const Plan& plan, int64_t bytes, Streaming streaming) {
  // The backward row kernel leaves such rows to write_gradient, which is quick only for plain ones.
  const bool plain = !plan.narrow.any() && !problem.has(kDsum) && !is_clamp(problem.activation);
  if (plan.activates || (plan.route == Route::kRows && problem.backward() && !plain)) return false;
  // Odd rows of columns go one at a time, which in 16 bits costs half as much again.
  if (plan.layout.slots == By::kColumn && plan.type_in_loops(kOut) != plan.compute &&
      row_bytes(plan) % streamed_grain(plan) != 0 && streaming != Streaming::kAlways)
    return false;
  // A seam is a cache line wide, and no loop takes less than a vector.
  if (plan.lanes * size_of(plan.compute) > kCacheLine) return false;
  // While L3 holds most of the operands, all but wide columns lose up to a fifth by them.
  constexpr int64_t kNarrowBytes = 2048;
  const bool wide = plan.layout.slots == By::kColumn && row_bytes(plan) > kNarrowBytes;
  const bool in_l3 = bytes < kMostlyInL3Bytes && !wide;
  const bool gains_much = streaming == Streaming::kAlways || (cpu_shares_way_to_memory() && !in_l3);
  return row_bytes(plan) >= (gains_much ? kSeamedRowBytes : kLongSeamedRowBytes);
}

// The next tile loads while this one is written, and a y that is not streamed while it is summed.
// That keeps memory busy in both passes, and gains 15 to 30%.
void overlap_passes(const Problem& problem, const Plan& plan, int64_t next_tile, Hints& hints) {
  // Strands are many streams already. Where stores are late, more hold them up by a quarter.
  if (plan.layout.slots == By::kColumn && fills_strands(plan.layout.rows(), plan.layout.cols()) &&
      plan.storage == plan.compute && !hints.streams && cpu_stores_late()) {
    hints.summing.inputs = hints.writing.inputs = 0;
    if (hints.writing.out != 0) hints.writing.out = kOutAheadBytes / kPatchStrands;
    return;
  }
  hints.writing.inputs = next_tile;
  const View &x = problem.views[kX], &y = problem.views[kOut];
  if (plan.adds || y.type != x.type || !problem.lie_alike(kX, kOut)) return;
  hints.writing.out = 0;
  if (plan.activates) {
    // An activation fetches y for itself, or else has the time to fetch x.
    if (hints.streams) hints.activating = std::exchange(hints.writing.inputs, 0);
  } else if (!hints.streams) {
    hints.summing.inputs = distance(x.data, y.data);
  }
}

// Chooses the cache that far inputs are prefetched into. From L3, L1 gains short rows up to a
// tenth. Long rows and forward's next tile would only crowd it.
Hints marked(Hints hints, const Problem& problem, const Plan& plan, int64_t bytes) {
  const bool crowds =
      plan.layout.slots == By::kRow &&
      (plan.layout.cols() >= 2048 || (problem.forward() && plan.route == Route::kPasses));
  if ((crowds && bytes < kMostlyInL3Bytes) || !cpu_fetches_into_l1()) return hints;
  for (int64_t* const ahead : {&hints.summing.inputs, &hints.projecting, &hints.writing.inputs}) {
    if (*ahead != 0) *ahead |= kIntoL1;
  }
  return hints;
}

}  // namespace

Hints choose_hints(const Problem& problem, const Plan& plan, int64_t tasks, Streaming streaming) {
  Hints hints;
  // Sums cannot follow this, or bits would differ between CPUs.
  hints.in_order = cpu_prefers_order();
  // The passes must be able to start again after it.
  hints.batches_sets = plan.can_batch_sets && !replaces_an_input(problem);
  int64_t bytes = 0;
  for (const Operand operand : problem.present& kData)
    bytes += size_of(problem.views[operand].type);
  bytes *= problem.sets * problem.set_size;
  if (!is_far(problem, plan, bytes, tasks) && streaming == Streaming::kIfItPays) {
    hints.writing.out = ahead_of_near_output(plan.type_in_loops(kOut), plan.lanes, bytes);
    if (bytes > kNearBytes * tasks) {
      hint_for_l3(problem, plan, tasks, hints);
    } else {
      hints.takes_turns = takes_turns_in_l2(hints.writing.out,
                                            plan.layout.cols() * size_of(plan.type_in_loops(kX)));
    }
    hints.takes_turns |=
        takes_turns_in_l3(plan.type_in_loops(kX), plan.layout.cols(), bytes / tasks);
    if (plan.storage == Type::kF32 && !plan.narrow.any() && plan.parameters == By::kColumn) {
      const bool only_scales = problem.kind != Kind::kStandard && !problem.has(kBeta);
      hints.takes_turns |= takes_turns_in_l1(plan.layout.cols(), only_scales);
    }
    return hints;
  }

  hints.far = true;
  const int64_t ahead = hints.summing.inputs = ahead_in_inputs(problem, plan, Walk::kSumming);
  if (problem.backward() && !projects_unaided(problem, plan))
    hints.projecting = ahead_in_inputs(problem, plan, Walk::kInOrder);
  if (!problem.has(kOut)) {
    leave_columns_unaided(problem, plan, bytes, hints);
    return marked(hints, problem, plan, bytes);
  }
  const Walk writing = walk_of_writes(problem, plan);
  hints.writing = {ahead_in_inputs(problem, plan, writing),
                   ahead_in(problem, plan, kOut, kOutAheadBytes, writing)};

  // Steps prefetch for themselves, and a quantized y has far fewer lines than its copy.
  const auto is_one_stretch = [&](Operand operand) {
    return plan.layout.stretch(problem.views[operand]) == plan.layout.rows() * plan.layout.cols();
  };
  hints.fetches_for_x =
      problem.forward() && !plan.adds && !problem.has(kPostAdd) && ahead == 0 && is_one_stretch(kX);
  hints.fetches_for_out =
      size_of(problem.views[kOut].type) > 1 && !plan.activates && is_one_stretch(kOut);

  hints.streams =
      (streaming == Streaming::kAlways || streaming_pays(problem, plan, bytes, tasks)) &&
      can_stream(problem, plan);
  if (hints.streams && !writes_whole_grains(problem, plan)) {
    // Neither way knows panels.
    const bool in_place = hints.writing.out != 0 && !plan.layout.has_panels;
    hints.rotates = in_place && can_rotate(problem, plan);
    hints.has_seams = in_place && !hints.rotates && seams_pay(problem, plan, bytes, streaming);
    hints.streams = hints.rotates || hints.has_seams;
  }
  hints.takes_turns = hints.streams && row_bytes(plan) >= kStreamedTurnBytes && !plan.activates &&
                      hints.writing.out != 0;
  // Each turn then prefetches one of the summands.
  hints.takes_turns |=
      problem.has(kResidual) && bytes >= kMostlyInL3Bytes && !plan.activates && cpu_prefers_turns();
  // On AMD's CPUs, two such inputs come up to 5% sooner in the order in which they were summed.
  hints.writes_onwards =
      hints.in_order && hints.streams && problem.backward() && plan.layout.slots == By::kColumn;
  leave_columns_unaided(problem, plan, bytes, hints);
  // Asking for their next tile would cost up to 30%, unless y goes to memory.
  if (columns_go_unaided(plan, bytes) && !hints.streams) return hints;
  if (const int64_t next_tile = to_next_tile(problem, plan, tasks))
    overlap_passes(problem, plan, next_tile, hints);
  return marked(hints, problem, plan, bytes);
}

void finish_streaming() { hwy::FlushStream(); }

}  // namespace axn
