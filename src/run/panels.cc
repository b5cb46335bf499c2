#include "run/panels.h"

namespace axn {

void Panels::begin() {
  // A loop that widens its own chains also clears the first few of the next panel.
  if (sums_ != nullptr) work_.kernels.widen(*sums_, block_.cols, work_.plan.compute);
  const int64_t cols = work_.plan.layout.panel_cols();
  count_ = block_.cols / cols, block_.cols = cols;
}

bool Panels::advance() {
  if (++index_ < count_) {
    move(1);
    if (sums_ != nullptr) sums_->pending = 0;
    return true;
  }
  move(1 - count_);
  block_.cols *= count_;
  return false;
}

void Panels::move(int64_t panels) {
  const Plan& plan = work_.plan;
  const int64_t cols = panels * block_.cols, bytes = cols * size_of(plan.compute);
  const auto in_place = [&](Rows& rows, Operand data) {
    if (rows.data == nullptr) return;
    const int64_t stride = plan.layout.stride(work_.problem.views[data], plan.layout.row_rank);
    rows = rows.moved(panels * stride * size_of(plan.storage));
  };
  in_place(block_.x, kX), in_place(block_.dy, kDy), in_place(block_.out, kOut);
  in_place(block_.addend, work_.problem.forward() ? kPostAdd : kDsum);
  block_.scales.data += bytes;
  if (block_.parameters == By::kColumn)
    block_.gamma = block_.gamma.moved(bytes), block_.beta = block_.beta.moved(bytes);
  if (sums_ == nullptr) return;
  sums_->chains.data += bytes;
  if (sums_->sums != nullptr) sums_->sums += cols;
  if (sums_->dots != nullptr) sums_->dots += cols;
}

}  // namespace axn
