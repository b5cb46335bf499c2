// Where a thread is in the plan: at which tile, and which block of it.
#pragma once

#include "plan/plan.h"
#include "run/transfer.h"

namespace axn {

class Place {
 public:
  Place(const Problem& problem, const Plan& plan)
      : problem_(problem), plan_(plan), layout_(plan.layout) {}

  // Also goes to its first block.
  void go_to_tile(int64_t tile);
  void go_to_block(int64_t block);
  // Narrows a tile that is one block, with one span of rows at most, to some of its rows.
  void keep_rows(int64_t first, int64_t count);

  int64_t block() const { return block_; }
  int64_t first_row() const { return first_row_; }  // of those that are kept
  int64_t rows() const { return rows_; }
  int64_t cols() const { return cols_; }
  int64_t sets() const { return sets_; }
  int64_t slots_per_set() const { return slots_per_set_; }
  // The most that any block of the tile has. Those of the others are a prefix of them.
  int64_t slots() const { return sets_ * slots_per_set_; }
  // Changes whenever the tile does, or the rows that are kept.
  int64_t visit() const { return visit_; }

  // In elements.
  int64_t offset(const View& view) const {
    int64_t sum = 0;
    for (int i = 0; i < moving_; ++i) sum += starts_[i].index * view.strides[starts_[i].dim];
    return sum;
  }
  std::byte* address(const View& view) const {
    return view.data + offset(view) * size_of(view.type);
  }

  // The block's elements of an operand. Without rows or columns, the first of them alone.
  Region block_of(const View& view, bool with_rows = true, bool with_columns = true) const;
  // One row with an element for each slot: the tile's, or with `here` those of this block.
  Region slots_of(const View& view, bool here = false) const;
  // An element for each of the tile's sets, in `rows` rows that are `pitch` elements apart.
  Region sets_of(const View& view, int64_t rows = 1, int64_t pitch = 0) const;
  // Dense values for the tile's sets, as seen from each of its slots.
  Region sets_by_slot(std::byte* values, Type type) const;

 private:
  struct Start {
    int dim;
    int64_t index;
  };

  void move(const Grid& grid, int64_t index, Start* starts);
  void size_folded(const Axis& axis, int64_t step, int64_t& start);
  void measure();
  int64_t slot_extent(int span) const;

  const Problem& problem_;
  const Plan& plan_;
  Layout layout_;
  const int64_t slots_per_set_ = plan_.slots == plan_.sets ? 1 : plan_.slots / plan_.sets;
  int moving_ = 0;
  std::array<Start, kMaxDims + 1> starts_;  // the tile's axes, then the block's
  int64_t block_ = 0, first_row_ = 0, visit_ = 0;
  int64_t rows_ = 0, cols_ = 0, sets_ = 0;
};

}  // namespace axn
