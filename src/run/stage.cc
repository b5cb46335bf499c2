#include "run/stage.h"

#include <cstring>

namespace axn {

void Stage::prepare(const Plan& plan, const Buffer& buffer, BlockShape strides, bool full,
                    double offset, Arena& arena, bool always_tile) {
  buffer_ = buffer;
  strides_ = strides;
  type_ = full ? plan.storage : plan.compute();
  varies_ = full || varies_by_column(strides);
  broadcasts_ = !full && strides[kRowAxis] == 0;
  lanes_ = plan.lanes;
  offset_ = offset;
  held_at_ = 0;
  forget();

  const bool converts = buffer.type != type_ || offset != 0;
  const bool gaps = varies_ && !contiguous(plan.largest, strides);
  direct_ = !converts && !gaps;

  const int64_t rows = broadcasts_ ? 1 : plan.largest[kRowAxis];
  const int64_t cols = columns_of(plan.largest);
  int64_t elements = varies_ ? rows * std::max(cols, lanes_) : rows;
  // Otherwise the only narrow block is the single row that folding leaves over.
  if (direct_ && !always_tile && cols >= lanes_) elements = plan.fold > 1 ? lanes_ : 0;
  tile_ = arena.take(elements * size_of(type_));
  spare_needed_ =
      converts && (gaps || !varies_ || always_tile) ? elements * size_of(buffer.type) : 0;
}

Rows Stage::tile(const BlockShape& shape) {
  forget();
  return {tile_, std::max(columns_of(shape), lanes_) * size_of(type_)};
}

Rows Stage::fetch(int64_t at, const BlockShape& shape) {
  const int64_t size = size_of(type_), cols = varies_ ? columns_of(shape) : 1;
  const Rows rows{tile_, broadcasts_ ? 0 : (varies_ ? std::max(cols, lanes_) : 1) * size};
  if (at == held_at_ && shape == held_shape_) return rows;
  held_at_ = at;
  held_shape_ = shape;

  Strided block{buffer_.at(at), buffer_.type, shape, strides_};
  if (!varies_) {
    block = strided_line(block.data, block.type, shape[kRowAxis], strides_[kRowAxis]);
  } else if (cols < lanes_) {
    // Zeros in the lanes past the end add nothing to any sum.
    std::memset(tile_, 0, static_cast<size_t>(shape[kRowAxis] * lanes_ * size));
  }
  gather(*kernels_, block, rows, type_, offset_, spare_);
  return rows;
}

void Stage::deliver(int64_t at, const BlockShape& shape) {
  scatter(*kernels_, tile(shape), type_, {buffer_.at(at), buffer_.type, shape, strides_}, spare_);
}

void Stage::round_tile(const BlockShape& shape) {
  if (buffer_.type == type_) return;
  const int64_t rows = shape[kRowAxis], cols = columns_of(shape);
  const Rows narrow{spare_, cols * size_of(buffer_.type)};
  kernels_->convert(tile(shape), type_, narrow, buffer_.type, rows, cols, 0);
  kernels_->convert(narrow, buffer_.type, tile(shape), type_, rows, cols, 0);
}

}  // namespace axn
