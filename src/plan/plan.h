// Decides how a Problem is walked. A plan depends on shapes, strides, types and the vector length
// alone, and fixes the order of every addition: that is why threads cannot change the bits.
//
//   tile   some sets that are worked on together
//   block  the part of a tile that one kernel call sees
//   cell   a box of tiles, and chunk, a box of blocks: the units that threads take
#pragma once

#include <algorithm>

#include "plan/problem.h"

namespace axn {

inline void advance(Offsets& at, const Dim& dim, int64_t count) {
  for (int operand = 0; operand < kOperands; ++operand) at[operand] += count * dim.stride[operand];
}

// A dimension walked `step` indices at a time, and cut into `cuts` ranges of steps.
struct Axis {
  const Dim* dim;
  int64_t step;
  int64_t steps;  // the last may be shorter, or absorb a remainder of less than a vector
  int64_t cuts;

  int64_t length(int64_t index) const {
    return index + 1 < steps ? step : dim->extent - index * step;
  }
  int64_t longest() const { return steps == 0 ? 0 : std::max(length(0), length(steps - 1)); }
  int64_t cut(int64_t index) const { return index == 0 ? 0 : steps * index / cuts; }
};

// The kept or the reduced dimensions, outermost first. Only the last has steps above 1.
struct Grid {
  int rank = 0;
  int64_t cells = 1;
  std::array<Axis, kMaxDims + 1> axes;

  const Axis& last() const { return axes[rank - 1]; }

  // Cells that touch the same element of `operand` get different copies of it.
  int64_t copies(Operand operand) const;
  int64_t copy_of(Operand operand, int64_t cell) const;

  // Calls visit(offsets, length of the last axis's step) for each step of a cell, in order.
  template <class Visit>
  void walk(int64_t cell, const Offsets& origin, const Visit& visit) const {
    const auto call = [](const void* erased, const Offsets& at, int64_t length) {
      (*static_cast<const Visit*>(erased))(at, length);
    };
    walk_from(0, cell, cells, origin, {call, &visit});
  }

 private:
  // As a template, the walk would add 100 KB to the library.
  struct Visitor {
    void (*call)(const void* visit, const Offsets& at, int64_t length);
    const void* visit;
  };
  void walk_from(int depth, int64_t cell, int64_t cells_here, const Offsets& origin,
                 Visitor visitor) const;
};

// A block is a panel of rows whose columns are themselves three nested dimensions:
//
//             rows      columns
//   runs      sets      (1, 1, run)
//   columns   reduced   (fold, sets, run)
//
// Folding several narrow rows into one, and taking a short run as columns, fills whole vectors.
enum BlockAxis { kRowAxis, kFoldAxis, kSetAxis, kRunAxis, kBlockAxes };
using BlockShape = std::array<int64_t, kBlockAxes>;

inline int64_t columns_of(const BlockShape& shape) {
  return shape[kFoldAxis] * shape[kSetAxis] * shape[kRunAxis];
}

// Whether the columns of a block with these strides are adjacent in memory.
inline bool contiguous(const BlockShape& shape, const BlockShape& strides) {
  int64_t expected = 1;
  for (int axis = kRunAxis; axis > kRowAxis; --axis) {
    if (shape[axis] > 1 && strides[axis] != expected) return false;
    expected *= shape[axis];
  }
  return true;
}

inline bool varies_by_column(const BlockShape& strides) {
  return (strides[kFoldAxis] | strides[kSetAxis] | strides[kRunAxis]) != 0;
}

struct Block {
  const Offsets& at;
  BlockShape shape;
  int64_t layers = 1;  // blocks of this shape, one after another along Plan::layer()
};

struct Plan {
  Type storage = Type::kF32;  // what the kernels load and store; other types are staged
  int64_t lanes = 1;
  Along slots = Along::kRuns;
  Grid tiles;
  Grid blocks;
  const Dim* run = nullptr;  // for columns: the short reduced dimension inside the sets
  int64_t fold = 1;
  BlockShape largest{};  // bounds every block
  // If not 0, each set is one run of this length to x, and only the parameters divide it.
  int64_t whole_run = 0;
  // Whether runs are so short that sums take several blocks at once.
  bool stacks = false;
  // Above 1, a tile with a whole_run is one block, whose rows are all the runs of all its sets.
  int64_t rows_per_set = 1;

  Type compute() const { return compute_type(storage); }
  const Dim& sets() const { return *tiles.last().dim; }
  const Dim& line() const { return *blocks.last().dim; }

  // The dimension along which one block of whole runs follows another, if there is one.
  const Dim* layer() const {
    const bool whole =
        slots == Along::kRuns && blocks.rank > 1 && blocks.last().steps == 1 && rows_per_set == 1;
    return whole ? blocks.axes[blocks.rank - 2].dim : nullptr;
  }

  // Whether each tile is a single block, with a slot for each set.
  bool one_block() const {
    return blocks.rank == 1 && blocks.last().steps == 1 && fold * run->extent == 1;
  }

  // A block's slots, in their order, as the columns of a block.
  BlockShape slots_as_columns(const BlockShape& shape) const {
    if (slots == Along::kColumns) return shape;
    if (rows_per_set == 1) return {1, 1, shape[kRowAxis], 1};
    return {1, 1, shape[kRowAxis] / rows_per_set, rows_per_set};
  }

  // An operand's strides within a block, with 0 on the axes that no block extends along.
  BlockShape strides(Operand operand) const {
    const Dim& across = rows_per_set > 1 ? *blocks.axes[0].dim : sets();
    const int64_t set = across.stride[operand], along = line().stride[operand];
    BlockShape result = slots == Along::kRuns
                            ? BlockShape{set, 0, 0, along}
                            : BlockShape{along * fold, along, set, run->stride[operand]};
    for (int axis = 0; axis < kBlockAxes; ++axis) {
      if (largest[axis] <= 1) result[axis] = 0;
    }
    return result;
  }

  // Calls visit(block) for each block of one chunk of the tile of `count` sets at `origin`.
  template <class Visit>
  void for_each_block(const Offsets& origin, int64_t count, int64_t chunk,
                      const Visit& visit) const {
    if (rows_per_set > 1) return visit(Block{origin, {count * rows_per_set, 1, 1, line().extent}});
    blocks.walk(chunk, origin, [&](const Offsets& at, int64_t length) {
      if (slots == Along::kRuns) return visit(Block{at, {count, 1, 1, length}});
      const int64_t rows = length / fold, rest = length % fold;
      if (rows > 0) visit(Block{at, {rows, fold, count, run->extent}});
      if (rest == 0) return;
      Offsets after = at;
      advance(after, line(), rows * fold);
      visit(Block{after, {1, rest, count, run->extent}});
    });
  }

  // The same for a pass that only sums, and so may take several layers at once.
  template <class Visit>
  void for_each_stack(const Offsets& origin, int64_t count, int64_t chunk,
                      const Visit& visit) const {
    if (!stacks) return for_each_block(origin, count, chunk, visit);
    Offsets top{};
    Block stack{top, {count, 1, 1, line().extent}, 0};
    blocks.walk(chunk, origin, [&](const Offsets& at, int64_t) {
      Offsets next = top;
      advance(next, *layer(), stack.layers);
      if (stack.layers == kChain || (stack.layers > 0 && at != next)) {
        visit(stack);
        stack.layers = 0;
      }
      if (stack.layers++ == 0) top = at;
    });
    if (stack.layers > 0) visit(stack);
  }

  // The same for a pass that reads no parameter, and so may take longer runs.
  template <class Visit>
  void for_each_input_block(const Offsets& origin, int64_t count, int64_t chunk,
                            const Visit& visit) const {
    if (whole_run == 0) return for_each_stack(origin, count, chunk, visit);
    visit(Block{origin, {count, 1, 1, whole_run}});
  }
};

// The type in which the kernels see the full-size operands.
Type storage_type(const Problem& problem);

// Merges the problem's dimensions in place. The plan points into them.
void make_plan(Problem& problem, int64_t lanes, Plan& plan);

}  // namespace axn
