#include "run/parameter_sums.h"

#include "run/panels.h"

namespace axn {
namespace {

SumRow row_of(Operand gradient) { return gradient == kDgamma ? kDot : kSum; }

}  // namespace

ParameterSums::ParameterSums(Workspace& work, int64_t cell, int64_t chunk) : work_(work) {
  const Problem& problem = work.problem;
  const Plan& plan = work.plan;
  const int64_t copy =
      (plan.cell_copies > 1 ? cell * plan.cell_copies / plan.tiles.parts : 0) * plan.chunk_copies +
      (plan.chunk_copies > 1 ? chunk : 0);
  for (const Operand operand : problem.present& kGradients) {
    View& view = copies_[operand - kDgamma] = problem.views[operand];
    view.data = as_bytes(work.job.gradients[operand - kDgamma][static_cast<int>(copy)]);
    view.type = Type::kF64;
  }
  const auto& strides = copies_[0].strides;
  alike_ = !problem.has(kDgamma) || !problem.has(kDbeta) ||
           std::equal(strides.begin(), strides.begin() + problem.rank, copies_[1].strides.begin());
  crosses_slots_ = plan.layout.slots == By::kColumn && plan.parameters == By::kRow;
  for (const Operand operand : crosses_slots_ ? problem.present& kGradients : Operands{})
    crosses_slots_ &= !plan.layout.addressing(problem, problem.views[operand]).by_column;
}

void ParameterSums::add_slots(Table sums, bool one_block) {
  for (const Operand operand : work_.problem.present& kGradients) {
    add_to(work_.kernels, work_.place.slots_of(copies_[operand - kDgamma], one_block),
           sums[row_of(operand)]);
  }
}

ColumnSums* ParameterSums::for_columns() {
  const Operands wanted = work_.problem.present & kGradients;
  if (!wanted.any() || !alike_) return nullptr;
  const Addressing lie = work_.plan.layout.addressing(work_.problem, copies_[*wanted - kDgamma]);
  return lie.by_column && !lie.by_row ? &open(wanted) : nullptr;
}

void ParameterSums::add_block() {
  const Operands wanted = work_.problem.present & kGradients;
  if (alike_ && wanted.any()) return add_block(wanted);
  for (const Operand operand : wanted) add_block({operand});
}

// Sums along whichever direction the gradients broadcast in.
void ParameterSums::add_block(Operands gradients) {
  const Kernels& kernels = work_.kernels;
  const View& view = copies_[*gradients - kDgamma];
  const Addressing lie = work_.plan.layout.addressing(work_.problem, view);
  const auto sum = [&](int64_t first, int64_t count, By by, ColumnSums& totals) {
    Block block = work_.block.row_slice(first, count);
    block.weighted = false, block.ahead = 0;
    for_each_panel(work_, block, by == By::kColumn ? &totals : nullptr,
                   [&] { kernels.sum_gradients(block, by, totals); });
  };
  const Block& whole = work_.block;
  if (!work_.plan.sums_by_column(lie)) {
    flush();
    ColumnSums totals = by_row();
    sum(0, whole.rows, By::kRow, totals);
    return deliver(gradients);
  }
  work_.place.block_of(view, lie.by_row, /*with_columns=*/false)
      .for_each_line([&](int64_t offset, int64_t first, int64_t n, int64_t stride) {
        const int64_t together = !lie.by_row ? whole.rows : (stride == 0 ? n : 1);
        for (int64_t i = 0; i < n; i += together)
          sum(first + i, together, By::kColumn, open(gradients, offset + i * stride));
      });
  // The slots' own sums use the same chains.
  if (whole.slots == By::kColumn) kernels.widen(columns_, whole.cols, work_.plan.compute);
}

void ParameterSums::add_block_and_slots(ColumnSums& slot_sums) {
  ColumnSums totals = work_.problem.has_any(kGradients) ? by_row() : ColumnSums{};
  for_each_panel(work_, work_.block, &slot_sums,
                 [&] { work_.kernels.sum_both_ways(work_.block, slot_sums, totals); });
  deliver(work_.problem.present & kGradients);
}

ColumnSums ParameterSums::by_row() const {
  const Table sums = work_.parameter_sums;
  clear(sums, 2, work_.block.rows, work_.plan.lanes);
  return {sums[kSum], sums[kDot], {}, 0};
}

// Adds those sums to the copies.
void ParameterSums::deliver(Operands gradients) {
  for (const Operand operand : gradients) {
    add_to(work_.kernels, work_.place.block_of(copies_[operand - kDgamma], true, false),
           work_.parameter_sums[row_of(operand)]);
  }
}

ColumnSums& ParameterSums::open(Operands gradients, int64_t row_offset) {
  const View& view = copies_[*gradients - kDgamma];
  const int64_t offset = work_.place.offset(view) + row_offset, cols = work_.place.cols();
  if (open_ != gradients || offset != offset_ || cols != target_.cols) {
    flush();
    open_ = gradients, offset_ = offset;
    target_ = work_.place.block_of(view, false, true);
    // Dense gradients take the sums directly.
    direct_ = target_.rank == 1 && target_.strides[0] == 1 && cols >= work_.plan.lanes;
    if (!direct_) clear(work_.parameter_sums, 2, cols, work_.plan.lanes);
    const auto sums = [&](Operand operand) -> double* {
      if (!gradients.has(operand)) return nullptr;
      return direct_ ? reinterpret_cast<double*>(copies_[operand - kDgamma].data) + offset
                     : work_.parameter_sums[row_of(operand)];
    };
    columns_ = {sums(kDbeta), sums(kDgamma), work_.chains, 0};
  }
  return columns_;
}

void ParameterSums::flush() {
  if (!open_.any()) return;
  work_.kernels.widen(columns_, std::max(target_.cols, work_.plan.lanes), work_.plan.compute);
  for (const Operand operand : direct_ ? Operands{} : open_) {
    target_.data = copies_[operand - kDgamma].data + offset_ * size_of(Type::kF64);
    add_up_into(work_.kernels, target_, work_.parameter_sums[row_of(operand)]);
  }
  open_ = {};
}

}  // namespace axn
