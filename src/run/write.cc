// The pass that writes y or dx, and the epilogue of steps that follows its loop.
#include <cstring>

#include "run/hints.h"
#include "run/passes.h"
#include "run/quantize.h"
#include "run/statistics.h"

namespace axn {
namespace {

void aim_at_output(Workspace& work) {
  Block& block = work.block;
  const Hints& hints = work.job.hints;
  Stage& out = work.stage(kOut);
  const bool in_place = out.in_place() || work.is_narrow(kOut);
  block.out = in_place ? out.own_rows(work.staging) : out.scratch(work.staging);
  block.streams = hints.streams && in_place && (block.out.starts_lines() || hints.streams_ragged);
  // An activation reads what the loop wrote, and so does the streaming itself.
  work.streams_activation = work.plan.activates && block.streams;
  if (work.streams_activation) block.out = out.scratch(work.staging);
  block.streams &= !work.plan.activates;
  block.takes_turns = hints.takes_turns;
  block.ahead = hints.writing.inputs;
  const bool writes_memory = in_place && !block.streams && !work.streams_activation;
  block.out_ahead = writes_memory ? hints.writing.out : 0;
  const auto from_copy = [&](Operand operand, const Rows& copy) {
    return reinterpret_cast<intptr_t>(work.place.address(work.problem.views[operand])) -
           reinterpret_cast<intptr_t>(copy.data);
  };
  if (hints.fetches_for_x)
    block.ahead = from_copy(kX, block.x) + to_next_block(work.job, work.problem.views[kX]);
  // Streaming to lines that have just been fetched is slower than either alone.
  if (hints.fetches_for_out && !in_place && !out.streamed())
    block.out_ahead = from_copy(kOut, block.out);
}

void clear_row(const Workspace& work, int64_t r) {
  const Type type = work.is_narrow(kOut) ? Type::kBF16 : work.plan.storage;
  std::memset(work.block.out.row(r), 0, static_cast<size_t>(work.block.cols * size_of(type)));
}

// A block that is masked whole reads no input, unless that is dsum.
void write_block(Workspace& work) {
  aim_at_output(work);
  const bool forward = work.problem.forward();
  if (work.zeroes_all() && (forward || !work.problem.has(kDsum))) {
    for (int64_t r = 0; r < work.block.rows; ++r) clear_row(work, r);
    return;
  }
  (forward ? work.kernels.write_output : work.kernels.write_gradient)(work.block);
}

void activate(Workspace& work) {
  if (!work.plan.activates) return;
  Block step = work.step();
  step.x = step.out;
  step.rows = work.place.rows();
  if (work.streams_activation) {
    step.out = work.stage(kOut).own_rows(work.staging);
    step.streams = true, step.upcoming[1] = {};
  }
  if (work.job.hints.activating != 0)
    step.upcoming[0] = work.block.x.moved(work.job.hints.activating);
  work.kernels.activate(step, work.problem.activation, work.problem.negative_slope);
}

// Raises each slot's largest |value| by those of the block in `out`.
void find_largest(Workspace& work) {
  Block step = work.step();
  step.counted = work.numbers();
  step.x = step.out;
  step.rows = work.place.rows();
  work.kernels.find_largest(step, work.slot_sums[kSum]);
}

// Writes y_scale, and leaves each set's largest |value| in the first row of the values.
void publish_y_scale(Workspace& work) {
  const int64_t n = work.place.sets();
  double *const largest = work.values[0], *const scales = work.values[1];
  std::fill_n(largest, n, 0.0);
  work.place.sets_by_slot(nullptr, Type::kF64)
      .for_each_line([&](int64_t set, int64_t slot, int64_t count, int64_t stride) {
        for (int64_t i = 0; i < count; ++i) {
          double& most = largest[set + i * stride];
          most = std::max(most, work.slot_sums[kSum][slot + i]);
        }
      });
  for (int64_t set = 0; set < n; ++set)
    scales[set] = y_scale(largest[set], work.problem.views[kOut].type);
  write_sets(work, kYScale, scales);
}

// Divides the block in `out` by its sets' scales, and delivers it.
template <typename T>
void quantize(Workspace& work) {
  Block step = work.step();
  step.x = step.out;
  step.rows = work.place.rows();
  const View& y = work.problem.views[kOut];
  const int64_t n = work.place.sets();
  const double* const largest = work.values[0];
  const auto scale = [&](Type to, const auto& factor) {
    // Forward has no other use for this row of the scales.
    T* const factors = work.sets.scales.row<T>(kMeanG);
    for (int64_t set = 0; set < n; ++set) factors[set] = static_cast<T>(factor(largest[set]));
    work.spread_scales(kMeanG, kMeanG);
    work.kernels.scale(step, step.scales.row(kMeanG), to);
  };
  if (std::any_of(largest, largest + n, [](double size) { return lift<T>(size) != 1; })) {
    scale(work.plan.compute, lift<T>);
  }
  Stage& out = work.stage(kOut);
  const bool direct = sizeof(T) == 4 && step.slots == By::kRow && out.lies_in_rows();
  if (direct) step.out = out.own_rows(work.staging);
  scale(direct ? y.type : work.plan.compute,
        [&](double size) { return quantizing_factor(size * lift<T>(size), y.type); });
  if (!direct) out.flush(work.staging);
}

void finish_output(Workspace& work) {
  if (work.is_narrow(kOut)) return;
  if (!work.problem.has(kYScale)) return work.stage(kOut).flush(work.staging);
  work.plan.compute == Type::kF64 ? quantize<double>(work) : quantize<float>(work);
}

// Leaves a block's values where the output's stage has them.
void compute_output(Workspace& work, int64_t index, Use sum_use) {
  work.load_input(index, sum_use);
  work.load_parameters();
  write_block(work);
  activate(work);
}

void write_forward(Workspace& work, int64_t first, int64_t end) {
  const Problem& problem = work.problem;
  // Measuring has stored the sum, unless it did not run or could write nothing yet.
  Use sum_use = problem.frozen || problem.distributed ? Use::kStore : Use::kReadBack;
  if (problem.has(kYScale)) {
    fill(work.slot_sums, 1, work.place.slots(), work.plan.lanes);
    for (int64_t index = first; index < end; ++index) {
      compute_output(work, index, sum_use);
      find_largest(work);
    }
    publish_y_scale(work);
    if (end == first + 1) return finish_output(work);
    sum_use = Use::kReadBack;
  }
  for (int64_t index = first; index < end; ++index) {
    compute_output(work, index, sum_use);
    finish_output(work);
  }
}

// The row kernel knows no masks. Taking a few rows back costs less than going around them.
void undo_hidden_rows(Workspace& work) {
  const RowMask mask = work.row_mask();
  for (int64_t r = 0; r < work.place.rows(); ++r) {
    if (!mask.hides(r)) continue;
    clear_row(work, r);
    work.sets.stats[kCentre][r] = work.sets.stats[kFactor][r] = 0;
  }
}

// What follows the row kernel.
void finish_rows(Workspace& work) {
  if (work.plan.masks_rows) undo_hidden_rows(work);
  publish(work);
  activate(work);
  if (work.problem.has(kYScale)) {
    fill(work.slot_sums, 1, work.place.rows(), work.plan.lanes);
    find_largest(work);
    publish_y_scale(work);
  }
  finish_output(work);
}

// The passes can guard and mask rows.
void normalize_in_passes(Workspace& work) {
  measure(work, 0, work.sets.moments, /*sum_stored=*/true);
  set_scales(work, /*measured=*/true);
  publish(work);
  write(work, 0, 1);
}

// How many of the rows that the place has kept are hidden, from the first on.
int64_t leading_hidden(const Workspace& work) {
  if (!work.plan.masks_rows) return 0;
  const RowMask mask = work.row_mask();
  int64_t count = 0;
  while (count < work.place.rows() && mask.hides(count)) ++count;
  return count;
}

void load_backward(Workspace& work, int64_t index) {
  work.load_input(index, Use::kHold);
  work.load_parameters();
  work.load_gradient(Use::kReadBack);
  if (work.problem.has(kDpostAdd) && !work.plan.stashes)
    work.stage(kDpostAdd).write(work.staging, work.block.dy);
}

void write_backward(Workspace& work, int64_t first, int64_t end) {
  for (int64_t index = first; index < end; ++index) {
    load_backward(work, index);
    if (!work.problem.has(kOut)) continue;
    write_block(work);
    finish_output(work);
  }
}

}  // namespace

void write(Workspace& work, int64_t first, int64_t end) {
  // Backwards, to start with what the last pass left in cache.
  for (int64_t chunk = end - 1; chunk >= first; --chunk) {
    (work.problem.forward() ? write_forward : write_backward)(
        work, work.plan.blocks.first_of(chunk), work.plan.blocks.first_of(chunk + 1));
  }
}

void normalize_rows(Workspace& work) {
  if (leading_hidden(work) == work.place.rows()) {
    work.load_input(0, Use::kStore);
    return normalize_in_passes(work);
  }
  int64_t first = work.place.first_row();
  const int64_t end = first + work.place.rows();
  for (Use sum_use = Use::kStore;; sum_use = Use::kReadBack) {
    work.irregular = false;
    const bool adds_itself = sum_use == Use::kStore && work.load_room_for_sum();
    if (!adds_itself) work.load_input(0, sum_use);
    work.load_parameters();
    aim_at_output(work);
    const Summands summands = adds_itself ? work.summands() : Summands{};
    const int64_t done = work.kernels.normalize_rows(work.block, work.job.norm, work.sets,
                                                     adds_itself ? &summands : nullptr);
    if (done > 0) {
      work.block.off_centre =
          work.plan.compute == Type::kF32 && work.block.scales.row<float>(kPivot)[done - 1] != 0;
      if (first + done < end) work.keep_rows(first, done);
      finish_rows(work);
    }
    if ((first += done) == end) return;
    work.keep_rows(first, end - first);
    // If hidden rubbish has stopped the kernel, the next hidden rows are likely to hold more.
    const int64_t count = std::max<int64_t>(leading_hidden(work), 1);
    work.keep_rows(first, count);
    normalize_in_passes(work);
    if ((first += count) == end) return;
    work.keep_rows(first, end - first);
  }
}

void differentiate_rows(Workspace& work, ParameterSums& parameter_sums) {
  load_backward(work, 0);
  if (work.zeroes_all()) {
    write_block(work);
    return finish_output(work);
  }
  const Table sums = work.sets.sums;
  const bool counts = counts_differ(work);
  std::fill_n(sums[kTerms], work.block.rows, counts ? 0 : static_cast<double>(work.block.cols));
  if (counts) work.kernels.count(work.block, sums[kTerms]);
  set_shares(work);

  ColumnSums* const columns = parameter_sums.for_columns();
  if (columns == nullptr) parameter_sums.add_block();
  aim_at_output(work);
  work.kernels.differentiate_rows(work.block, work.sets.stats[kShare],
                                  work.problem.kind == Kind::kStandard, columns);
  finish_output(work);
}

void differentiate_short_sets(Workspace& work, ParameterSums& parameter_sums) {
  Block& block = work.block;
  load_backward(work, 0);
  block.ahead = 0;
  parameter_sums.add_block();
  if (!work.problem.has(kOut)) return;
  ColumnSums totals{nullptr, nullptr, work.chains, 0};
  block.weighted = true;
  work.kernels.sum_gradients(block, By::kColumn, totals);
  work.kernels.slope_short_sets(block, work.job.norm, work.chains);
  aim_at_output(work);
  work.kernels.write_gradient(block);
  finish_output(work);
}

}  // namespace axn
