// Hands the loops parts of a block's rows, as blocks of their own.
#pragma once

#include "kernels/kernels.h"

namespace axn {

class Pieces {
 public:
  Pieces(const Block& block, bool forward)
      : block_(block),
        x_size_(size_of(block.type)),
        y_size_(block.mixed ? size_of(block.type == Type::kF32 ? Type::kBF16 : Type::kF32)
                            : x_size_),
        out_size_(forward ? y_size_ : x_size_),
        compute_size_(size_of(compute_type(block.type))) {}

  int64_t out_size() const { return out_size_; }

  // Makes `piece`, a copy of the block, the part of it that starts at a row and a column.
  AXN_NOINLINE void aim(Block& piece, int64_t r, int64_t c) const {
    const Block& block = block_;
    const auto move = [&](auto operand, int64_t bytes) {
      if ((block.*operand).data != nullptr) (piece.*operand).data = (block.*operand).row(r) + bytes;
    };
    const int64_t along = c * compute_size_,
                  parameters = block.parameters == By::kColumn ? along : 0;
    move(&Block::x, c * x_size_), move(&Block::addend, c * x_size_);
    move(&Block::dy, c * y_size_), move(&Block::out, c * out_size_);
    move(&Block::gamma, parameters), move(&Block::beta, parameters);
    move(&Block::counted, along & block.counted.columns);
    move(&Block::kept, along & block.kept.columns);
    piece.scales.data = block.scales.data + (block.slots == By::kRow ? r : c) * compute_size_;
  }

 private:
  const Block& block_;
  const int64_t x_size_, y_size_, out_size_, compute_size_;  // of an element
};

}  // namespace axn
