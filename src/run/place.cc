#include "run/place.h"

#include <algorithm>

namespace axn {

void Place::go_to_tile(int64_t tile) {
  if (moving_ > plan_.tiles.rank + plan_.blocks.rank) layout_ = plan_.layout;  // after keep_rows()
  moving_ = plan_.tiles.rank + plan_.blocks.rank;
  move(plan_.tiles, tile, starts_.data());
  move(plan_.blocks, block_ = 0, starts_.data() + plan_.tiles.rank);
  first_row_ = 0, ++visit_;
  sets_ = layout_.sets(problem_);
  measure();
}

void Place::go_to_block(int64_t block) {
  if (block == block_) return;
  move(plan_.blocks, block_ = block, starts_.data() + plan_.tiles.rank);
  measure();
}

void Place::keep_rows(int64_t first, int64_t count) {
  ++visit_;
  if (layout_.row_rank == 0) return;
  moving_ = plan_.tiles.rank + plan_.blocks.rank;
  starts_[moving_++] = {layout_.spans[0].dim, first_row_ = first};
  sets_ = layout_.spans[0].extent = count;
  measure();
}

void Place::measure() {
  rows_ = layout_.rows();
  cols_ = layout_.cols();
}

void Place::move(const Grid& grid, int64_t index, Start* starts) {
  for (int i = grid.rank - 1; i >= 0; --i) {
    const Axis& axis = grid.axes[i];
    int64_t step = index;
    if (i > 0) step = index % axis.steps, index /= axis.steps;
    starts[i] = {axis.dim, step * axis.step};
    if (axis.span < 0) continue;
    if (layout_.fold > 1 && axis.span + 1 == layout_.row_rank) {
      size_folded(axis, step, starts[i].index);
    } else {
      const int64_t rest = problem_.extents[axis.dim] - starts[i].index;
      layout_.spans[axis.span].extent = step + 1 < axis.steps ? axis.step : rest;
    }
  }
}

// A ragged end goes with the last whole row, as two rows of half the width.
void Place::size_folded(const Axis& axis, int64_t step, int64_t& start) {
  const int64_t extent = problem_.extents[axis.dim], fold = layout_.fold;
  const int64_t end = extent % fold == 0 ? 0 : fold + extent % fold, body = extent - end;
  int64_t &rows = layout_.spans[axis.span].extent, &folded = layout_.spans[axis.span + 1].extent;
  if (end == 0 || step + 2 < axis.steps) {
    rows = std::min(axis.step, body - start) / fold;
    folded = fold;
  } else {
    const bool last = step + 1 == axis.steps;
    start = last ? body + end / 2 : body;
    rows = 1;
    folded = last ? end - end / 2 : end / 2;
  }
}

int64_t Place::slot_extent(int span) const {
  return (problem_.is_reduced(layout_.spans[span].dim) ? plan_.layout : layout_).spans[span].extent;
}

Region Place::block_of(const View& view, bool with_rows, bool with_columns) const {
  Region region(address(view), view.type);
  for (int i = 0; with_rows && i < layout_.row_rank; ++i) {
    region.add_row_axis(layout_.spans[i].extent, layout_.stride(view, i));
  }
  for (int i = layout_.row_rank; with_columns && i < layout_.rank; ++i) {
    region.add_column_axis(layout_.spans[i].extent, layout_.stride(view, i));
  }
  return region;
}

Region Place::slots_of(const View& view, bool here) const {
  Region region(address(view), view.type);
  for (int i = layout_.first_slot_span(); i < layout_.end_slot_span(); ++i) {
    region.add_column_axis(here ? layout_.spans[i].extent : slot_extent(i),
                           layout_.stride(view, i));
  }
  return region;
}

Region Place::sets_of(const View& view, int64_t rows, int64_t pitch) const {
  Region region(address(view), view.type);
  region.add_row_axis(rows, pitch);
  for (int i = layout_.first_slot_span(); i < layout_.end_slot_span(); ++i) {
    if (problem_.is_reduced(layout_.spans[i].dim)) continue;
    region.add_column_axis(layout_.spans[i].extent, layout_.stride(view, i));
  }
  return region;
}

Region Place::sets_by_slot(std::byte* values, Type type) const {
  Region region(values, type);
  int64_t stride = sets_;
  for (int i = layout_.first_slot_span(); i < layout_.end_slot_span(); ++i) {
    const bool kept = !problem_.is_reduced(layout_.spans[i].dim);
    if (kept) stride /= slot_extent(i);
    region.add_column_axis(slot_extent(i), kept ? stride : 0);
  }
  return region;
}

}  // namespace axn
