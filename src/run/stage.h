// Presents an operand's blocks as the kernels want them: contiguous rows, of one type, at least a
// vector wide. A block that already is so is passed as it lies. Any other goes through a small
// tile, so that odd strides and mixed types reach the same vector loops.
#pragma once

#include "run/arena.h"
#include "run/transfer.h"

namespace axn {

class Stage {
 public:
  // A `full` operand becomes Rows of the plan's storage type, any other a Field. `offset` is added.
  void prepare(const Plan& plan, const Buffer& buffer, BlockShape strides, bool full, double offset,
               Arena& arena, bool always_tile = false);

  bool present() const { return buffer_.present; }
  // The bytes that `spare` must have for this operand.
  int64_t spare_needed() const { return spare_needed_; }
  void attach(const Kernels& kernels, std::byte* spare) { kernels_ = &kernels, spare_ = spare; }

  Rows read(int64_t at, const BlockShape& shape) {
    return in_place(shape) ? lying_at(at) : fetch(at, shape);
  }

  Field read_field(int64_t at, BlockShape shape) {
    if (strides_[kRowAxis] == 0) shape[kRowAxis] = 1;
    if (varies_) return {read(at, shape), true};
    return {direct_ ? lying_at(at) : fetch(at, shape), false};
  }

  // Where a kernel writes a block, after which flush() delivers it.
  Rows target(int64_t at, const BlockShape& shape) {
    return in_place(shape) ? lying_at(at) : tile(shape);
  }
  void flush(int64_t at, const BlockShape& shape) {
    if (!in_place(shape)) deliver(at, shape);
  }

  // The tile as a target, and its rounding to the operand's own type, for what is not delivered.
  Rows tile(const BlockShape& shape);
  void round_tile(const BlockShape& shape);

  // Call when the operand's memory has changed.
  void forget() { held_shape_ = {}; }

  bool in_place(const BlockShape& shape) const { return direct_ && columns_of(shape) >= lanes_; }

 private:
  Rows lying_at(int64_t at) const {
    return {buffer_.at(at), strides_[kRowAxis] * size_of(buffer_.type)};
  }
  Rows fetch(int64_t at, const BlockShape& shape);
  void deliver(int64_t at, const BlockShape& shape);

  // Only `buffer_` is set for an absent operand: a small call cannot afford more.
  Buffer buffer_;
  const Kernels* kernels_;
  BlockShape strides_;
  Type type_;
  bool direct_;  // blocks of a vector's width need no copy
  bool varies_;
  bool broadcasts_;
  int64_t lanes_;
  double offset_;
  std::byte* tile_;
  std::byte* spare_;
  int64_t spare_needed_;
  // What the tile holds. Parameters are staged once for many blocks, and x once for all passes.
  int64_t held_at_;
  BlockShape held_shape_;
};

}  // namespace axn
