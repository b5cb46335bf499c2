// The pass that writes y or dx.
#include "run/output.h"
#include "run/panels.h"
#include "run/passes.h"
#include "run/rotation.h"
#include "run/slide.h"

namespace axn {
namespace {

// A block that is masked whole reads no input, unless that is dsum.
void write_block(Workspace& work) {
  const bool forward = work.problem.forward();
  if (work.zeroes_all() && (forward || !work.problem.has(kDsum))) return clear_columns(work, 0);
  const auto loop = forward ? work.kernels.write_output : work.kernels.write_gradient;
  if (!write_rotated(work, loop))
    for_each_panel(work, work.block, nullptr, [&] { loop(work.block); });
  if (!clears_hidden(work) || !work.mask_varies()) return;
  if (work.plan.trims) return clear_columns(work, work.block.cols);
  work.row_mask().for_each_hidden(work.place.rows(), [&](int64_t r) { clear_row(work, r); });
}

// Writes the block that has been set up, and as many of those `left` as it can. Returns how many.
int64_t write_blocks(Workspace& work, int64_t left) {
  aim_at_output(work);
  return while_sliding(work, work.block, left, 1, [&] { write_block(work); });
}

// Leaves a block's values where the output's stage has them. Otherwise as write_blocks().
int64_t compute_output(Workspace& work, int64_t index, int64_t left, Use sum_use) {
  work.load_input(index, sum_use, /*applies_mask=*/!clears_hidden(work));
  work.load_parameters();
  const int64_t written = write_blocks(work, left);
  activate(work);
  return written;
}

void write_forward(Workspace& work, int64_t first, int64_t end) {
  const Problem& problem = work.problem;
  // Measuring has stored the sum, unless it did not run or could write nothing yet.
  Use sum_use = problem.frozen || problem.distributed ? Use::kStore : Use::kReadBack;
  if (problem.has(kYScale)) {
    clear(work.slot_sums, 1, work.place.slots(), work.plan.lanes);
    for (int64_t index = first; index < end; ++index) {
      compute_output(work, index, 1, sum_use);
      find_largest(work);
    }
    publish_y_scale(work);
    if (end == first + 1) return finish_output(work);
    sum_use = Use::kReadBack;
  }
  for (int64_t index = first; index < end;) {
    index += compute_output(work, index, end - index, sum_use);
    finish_output(work);
  }
}

void write_backward(Workspace& work, int64_t first, int64_t end) {
  for (int64_t index = first, written = 1; index < end; index += written) {
    load_backward(work, index);
    if (!work.problem.has(kOut)) continue;
    if (work.problem.dx_can_ignore_x()) work.block.x = work.block.dy;
    written = write_blocks(work, end - index);
    finish_output(work);
  }
}

}  // namespace

void load_backward(Workspace& work, int64_t index) {
  work.load_input(index, Use::kHold, /*applies_mask=*/!clears_hidden(work));
  work.load_parameters();
  work.load_gradient(Use::kReadBack);
  if (work.problem.has(kDpostAdd) && !work.plan.stashes)
    work.stage(kDpostAdd).write(work.staging, work.block.dy);
}

void write(Workspace& work, int64_t first, int64_t end) {
  // Usually backwards, to start with what the last pass left in cache.
  for (int64_t i = first; i < end; ++i) {
    const int64_t chunk = work.job.hints.writes_onwards ? i : first + end - 1 - i;
    (work.problem.forward() ? write_forward : write_backward)(
        work, work.plan.blocks.first_of(chunk), work.plan.blocks.first_of(chunk + 1));
  }
}

}  // namespace axn
