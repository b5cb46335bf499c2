#include "run/output.h"

#include <cstring>

#include "run/distances.h"
#include "run/quantize.h"
#include "run/statistics.h"

namespace axn {
namespace {

// Of the elements in the block's `out`.
int64_t out_size(const Workspace& work) {
  return size_of(work.is_narrow(kOut) ? work.plan.narrow_type : work.plan.storage);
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

}  // namespace

void aim_at_output(Workspace& work) {
  Block& block = work.block;
  const Hints& hints = work.job.hints;
  Stage& out = work.stage(kOut);
  const bool in_place = out.in_place() || work.is_narrow(kOut);
  block.out = in_place ? out.own_rows(work.staging) : out.scratch(work.staging);
  block.streams = hints.streams && in_place && !hints.has_seams && block.out.starts_lines();
  block.seams = in_place ? work.seams : nullptr;
  // An activation reads what the loop wrote, and so does the streaming itself.
  work.streams_activation = work.plan.activates && block.streams;
  if (work.streams_activation) block.out = out.scratch(work.staging);
  block.streams &= !work.plan.activates;
  block.takes_turns = hints.takes_turns, block.in_order = hints.in_order;
  block.ahead = hints.writing.inputs;
  const bool writes_memory =
      in_place && !block.streams && !work.streams_activation && !hints.has_seams;
  block.out_ahead = writes_memory ? hints.writing.out : 0;
  const auto from_copy = [&](Operand operand, const Rows& copy) {
    return distance(copy.data, work.place.address(work.problem.views[operand]));
  };
  if (hints.fetches_for_x) {
    block.ahead = from_copy(kX, block.x) + to_next_block(work.job, work.problem.views[kX]);
    block.ahead &= ~kIntoL1;  // an x of bytes may lie anywhere
  }
  // Streaming to lines that have just been fetched is slower than either alone.
  if (hints.fetches_for_out && !in_place && !out.streamed())
    block.out_ahead = from_copy(kOut, block.out);
}

void clear_row(const Workspace& work, int64_t r) {
  std::memset(work.block.out.row(r), 0, static_cast<size_t>(work.block.cols * out_size(work)));
}

void clear_columns(const Workspace& work, int64_t first) {
  const int64_t size = out_size(work), cols = std::max(work.place.cols(), work.plan.lanes);
  const Rows out = work.block.out.moved(first * size);
  for (int64_t r = 0, rows = work.place.rows(); first < cols && r < rows; ++r)
    std::memset(out.row(r), 0, static_cast<size_t>((cols - first) * size));
}

void activate(Workspace& work) {
  if (!work.plan.activates) return;
  Block step = work.step();
  step.x = step.out;
  step.rows = work.place.rows();
  if (work.streams_activation) {
    step.out = work.stage(kOut).own_rows(work.staging);
    step.streams = true;
  }
  if (work.plan.activation_narrows) {
    step.out = work.stage(kOut).own_rows(work.staging);
    step.mixed = true, step.narrow = work.problem.views[kOut].type;
    step.streams = work.job.hints.streams && step.out.starts_lines();
  }
  if (step.streams) step.upcoming[1] = {};
  if (work.job.hints.activating != 0)
    step.upcoming[0] = work.block.x.moved(work.job.hints.activating);
  work.kernels.activate(step, work.problem.activation, work.problem.negative_slope);
}

void find_largest(Workspace& work) {
  Block step = work.step();
  step.counted = work.numbers();
  step.x = step.out;
  step.rows = work.place.rows();
  work.kernels.find_largest(step, work.slot_sums[kSum]);
}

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

void finish_output(Workspace& work) {
  if (work.seams != nullptr) work.seams->close();
  if (work.is_narrow(kOut) || work.plan.activation_narrows) return;
  if (!work.problem.has(kYScale)) return work.stage(kOut).flush(work.staging);
  work.plan.compute == Type::kF64 ? quantize<double>(work) : quantize<float>(work);
}

}  // namespace axn
