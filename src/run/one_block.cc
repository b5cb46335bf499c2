// The shorter ways through a tile that is one block: those of the row kernels, and of short sets.
#include "run/distances.h"
#include "run/output.h"
#include "run/panels.h"
#include "run/passes.h"
#include "run/statistics.h"
#include "run/strips.h"

namespace axn {
namespace {

// The row kernel writes hidden rows too. Taking a few back costs less than going around them.
void undo_hidden_rows(Workspace& work) {
  if (work.seams != nullptr) work.seams->close();
  work.row_mask().for_each_hidden(work.place.rows(), [&](int64_t r) {
    clear_row(work, r);
    work.sets.stats[kCentre][r] = work.sets.stats[kFactor][r] = 0;
  });
}

// What follows the row kernel.
void finish_rows(Workspace& work) {
  if (work.plan.masks_rows) undo_hidden_rows(work);
  if (work.plan.trims) clear_columns(work, work.block.cols);
  publish(work);
  activate(work);
  if (work.problem.has(kYScale)) {
    clear(work.slot_sums, 1, work.place.rows(), work.plan.lanes);
    find_largest(work);
    publish_y_scale(work);
  }
  finish_output(work);
}

// With all the prefetching left to adding, memory would idle while a row is summed and written,
// which costs up to a quarter.
Summands summands_for_rows(Workspace& work) {
  Summands of = work.summands();
  const Block& block = work.block;
  if (block.ahead == 0 || of.type != block.type) return of;
  // With the sum as a third stream, L1 has room for less of each.
  const bool in_place = block.x.data == of.x.data || block.x.data == of.residual.data;
  const int64_t rows = ceil_div(kAheadBytes / (in_place ? 1 : 2), block.cols * size_of(of.type));
  const auto ahead_in = [&](const Rows& summand) -> int64_t {
    if (summand.pitch == 0 || summand.pitch != block.x.pitch) return 0;
    return (distance(block.x.data, summand.data) + rows * summand.pitch) | (block.ahead & kIntoL1);
  };
  of.x_ahead = ahead_in(of.x);
  if (block.takes_turns) of.residual_ahead = ahead_in(of.residual);
  return of;
}

// The passes can guard and mask rows.
void normalize_in_passes(Workspace& work) {
  measure(work, 0, work.sets.moments, /*sum_stored=*/true);
  set_scales(work, /*measured=*/true);
  publish(work);
  write(work, 0, 1);
}

bool hides_all_rows(const Workspace& work) {
  if (!work.plan.masks_rows) return false;
  const RowMask mask = work.row_mask();
  int64_t r = 0;
  while (r < work.place.rows() && mask.hides(r)) ++r;
  return r == work.place.rows();
}

}  // namespace

void normalize_rows(Workspace& work) {
  if (hides_all_rows(work)) {
    work.load_input(0, Use::kStore);
    return normalize_in_passes(work);
  }
  int64_t first = work.place.first_row();
  const int64_t end = first + work.place.rows();
  for (Use sum_use = Use::kStore;; sum_use = Use::kReadBack) {
    work.irregular = false;
    const bool adds_itself = sum_use == Use::kStore && work.load_room_for_sum();
    if (!adds_itself) work.load_input(0, sum_use, /*applies_mask=*/!work.plan.trims);
    if (work.plan.trims && work.block.extras == Extras::kGuarded) return normalize_in_passes(work);
    work.load_parameters();
    aim_at_output(work);
    const Summands summands = adds_itself ? summands_for_rows(work) : Summands{};
    work.block.off_centre |= work.job.norm.of_images;
    work.block.saves = work.problem.has_any({kSetMean, kSetSpread});
    const int64_t done = normalize_block(work.kernels, work.block, work.job.norm, work.sets,
                                         adds_itself ? &summands : nullptr);
    if (done > 0) {
      work.block.off_centre =
          work.plan.compute == Type::kF32 && work.block.scales.row<float>(kPivot)[done - 1] != 0;
      if (first + done < end) work.keep_rows(first, done);
      finish_rows(work);
    }
    if ((first += done) == end) return;
    work.keep_rows(first, 1);
    normalize_in_passes(work);
    if (++first == end) return;
    work.keep_rows(first, end - first);
  }
}

void differentiate_rows(Workspace& work, ParameterSums& parameter_sums) {
  if (hides_all_rows(work)) return write(work, 0, 1);
  load_backward(work, 0);
  const Table sums = work.sets.sums;
  const bool counts = counts_differ(work);
  fill_lines(sums[kTerms], work.block.rows, counts ? 0 : static_cast<double>(work.block.cols));
  if (counts) work.kernels.count(work.block, sums[kTerms]);
  set_shares(work);

  ColumnSums* const columns = parameter_sums.for_columns();
  if (columns == nullptr) parameter_sums.add_block();
  aim_at_output(work);
  work.kernels.differentiate_rows(work.block, work.sets.stats[kShare],
                                  work.problem.kind == Kind::kStandard, columns);
  finish_output(work);
}

void differentiate_short_sets(Workspace& work, bool measured, ParameterSums& parameter_sums) {
  Block& block = work.block;
  load_backward(work, 0);
  block.ahead = 0;
  if (!work.problem.has(kOut)) return parameter_sums.add_block();
  ColumnSums totals{nullptr, nullptr, work.chains, 0};
  if (parameter_sums.crosses_slots()) {
    parameter_sums.add_block_and_slots(totals);
  } else {
    parameter_sums.add_block();
    block.weighted = true;
    for_each_panel(work, block, &totals,
                   [&] { work.kernels.sum_gradients(block, By::kColumn, totals); });
  }
  work.kernels.slope_short_sets(block, work.job.norm, work.chains);
  // An L2 norm that eps has replaced has no share.
  const bool has_shares = measured && work.problem.kind == Kind::kL2;
  for (int64_t set = 0; has_shares && set < work.place.sets(); ++set)
    block.scales.row<float>(kMeanGx)[set] *= static_cast<float>(work.sets.stats[kShare][set]);
  aim_at_output(work);
  for_each_panel(work, block, nullptr, [&] { work.kernels.write_gradient(block); });
  finish_output(work);
}

}  // namespace axn
