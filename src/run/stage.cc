#include "run/stage.h"

#include <algorithm>
#include <cstring>

#include "run/distances.h"

namespace axn {

void Stage::prepare(Staging& staging, Arena& arena, const View& view, Type type, Width width,
                    double offset, Room room) {
  const bool holds = room != Room::kIfCopied;
  const Plan& plan = staging.job.plan;
  const Addressing lie = plan.layout.addressing(staging.job.problem, view, width == Width::kPanels);
  const int64_t cols = plan.layout.cols();
  view_ = &view;
  type_ = type;
  width_ = width == Width::kPanels || (width == Width::kField && lie.by_column) ? Width::kColumns
                                                                                : width;
  by_row_ = lie.by_row || holds;
  own_pitch_ = lie.pitch * size_of(view.type);
  offset_ = offset;
  streamed_ = false, overwritten_ = nullptr;
  keeps_tile_ = room == Room::kTile;
  copied_shape_ = held_visit_ = 0;

  const bool converts = view.type != type || offset != 0;
  const bool wide_enough = width_ == Width::kColumns && lie.dense_columns && cols >= plan.lanes;
  lies_in_rows_ = lie.even_rows && (wide_enough || width_ == Width::kScalar);
  in_place_ = lies_in_rows_ && !converts;
  if (in_place_ && !holds) return;

  int64_t elements = by_row_ ? plan.layout.rows() : 1;
  if (width_ != Width::kScalar)
    elements *= width_ == Width::kColumns ? std::max(cols, plan.lanes) : plan.lanes;
  const int64_t vector = plan.lanes * size_of(plan.compute);
  const int64_t bytes = round_up(elements * size_of(type) + vector, kAlignment);
  if (keeps_tile_) staging.block_pitch = bytes;
  scratch_ = arena.take(keeps_tile_ ? bytes * plan.blocks.size : bytes);
  if (converts && (holds || !lie.is_rows() || width_ != Width::kColumns)) {
    staging.spare_bytes = std::max(staging.spare_bytes, elements * size_of(view.type) + vector);
  }
}

// One block less in L1 gains up to a tenth.
void Stage::write_over(Stage& input) {
  if (in_place_ || input.in_place_ || !input.by_row_) return;
  scratch_ = input.scratch_, keeps_tile_ = input.keeps_tile_, overwritten_ = &input;
}

Rows Stage::room(const Staging& staging) const {
  return {scratch_ + (keeps_tile_ ? staging.place.block() * staging.block_pitch : 0),
          std::max(staging.place.cols(), staging.job.plan.lanes) * size_of(type_)};
}

// No pass goes back to a block of a kept tile once it has written that.
void Stage::forget() {
  copied_shape_ = 0;
  if (!keeps_tile_) held_visit_ = 0;
}

Rows Stage::scratch(const Staging& staging) {
  forget();
  if (overwritten_ != nullptr) overwritten_->forget();
  return room(staging);
}

void Stage::hold(const Place& place) {
  if (held_visit_ != place.visit() || end_held_ != place.block()) first_held_ = place.block();
  held_visit_ = place.visit(), end_held_ = place.block() + 1;
}

Rows Stage::held(const Staging& staging) const {
  const Place& place = staging.place;
  const bool holds =
      held_visit_ == place.visit() && first_held_ <= place.block() && place.block() < end_held_;
  return holds ? room(staging) : Rows{};
}

Rows Stage::fetch(const Staging& staging) {
  const Place& place = staging.place;
  const int64_t lanes = staging.job.plan.lanes, size = size_of(type_);
  const int64_t rows = by_row_ ? place.rows() : 1, offset = place.offset(*view_);
  const int64_t cols =
      width_ == Width::kScalar ? 1 : (width_ == Width::kColumns ? place.cols() : lanes);
  const int64_t pitch = (width_ == Width::kScalar ? 1 : std::max(cols, lanes)) * size;
  const Rows copy{room(staging).data, by_row_ ? pitch : 0};
  const int64_t shape = rows << 32 | cols;
  if (keeps_tile_) {
    if (held(staging).data != nullptr) return copy;
    hold(place);
  } else if (shape == copied_shape_ && offset == copied_offset_) {
    return copy;
  }
  copied_shape_ = shape, copied_offset_ = offset;

  Region region =
      place.block_of(*view_, by_row_ && width_ != Width::kScalar, width_ == Width::kColumns);
  if (width_ == Width::kField) region.add_column_axis(lanes, 0);
  if (width_ == Width::kScalar && by_row_) {  // one value for each row, as one dense row
    region = place.block_of(*view_, true, false);
    region.row_rank = 0, region.cols = std::exchange(region.rows, 1);
  }
  region.ahead = to_next_block(staging.job, *view_);
  gather(staging.job.kernels, region, {copy.data, pitch}, type_, offset_, staging.spare);
  // Zeros in the lanes past a narrow block add nothing to any sum.
  for (int64_t r = 0; cols * size < pitch && r < rows; ++r) {
    std::memset(copy.data + r * pitch + cols * size, 0, static_cast<size_t>(pitch - cols * size));
  }
  return copy;
}

void Stage::write(const Staging& staging, Rows from) {
  const Job& job = staging.job;
  Region region = staging.place.block_of(*view_);
  region.streams = job.hints.streams && view_ == &job.problem.views[kOut];
  region.ahead = to_next_block(job, *view_);
  streamed_ = scatter(job.kernels, from, type_, region, staging.spare);
}

void Stage::round(const Staging& staging) {
  if (view_->type == type_) return;
  const int64_t rows = staging.place.rows(), cols = staging.place.cols();
  const Rows narrow{staging.spare, cols * size_of(view_->type)}, wide = scratch(staging);
  staging.job.kernels.convert(wide, type_, narrow, view_->type, rows, cols, 0);
  staging.job.kernels.convert(narrow, view_->type, wide, type_, rows, cols, 0);
}

}  // namespace axn
