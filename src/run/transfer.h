// Moves elements between strided memory and dense scratch, changing their type.
#pragma once

#include <utility>

#include "plan/layout.h"

namespace axn {

// A box of strided elements, whose row-major order is that of some dense rows.
struct Region {
  Region(std::byte* first, Type element) : data(first), type(element) {}

  std::byte* data;
  Type type;
  int rank = 0;
  int row_rank = 0;
  int64_t rows = 1, cols = 1;
  bool streams = false;  // it may be written past the caches
  int64_t ahead = 0;     // bytes from it to a region that is worth prefetching while this is moved
  // Outermost first, and in elements. One more than a layout has, for the rows of a Table.
  std::array<int64_t, kMaxSpans + 1> extents, strides;

  // The axes of the rows must come first.
  void add_row_axis(int64_t extent, int64_t stride) {
    add_axis(extent, stride, 0);
    rows *= extent;
    row_rank = rank;
  }
  void add_column_axis(int64_t extent, int64_t stride) {
    add_axis(extent, stride, row_rank);
    cols *= extent;
  }

  // One row with each element once, whatever axes repeat it.
  Region distinct() const {
    Region once(data, type);
    for (int axis = 0; axis < rank; ++axis) {
      if (strides[axis] != 0) once.add_column_axis(extents[axis], strides[axis]);
    }
    return once;
  }

  // Calls visit(offset, index, n, stride) for each line along the last axis, in order.
  template <class Visit>
  void for_each_line(const Visit& visit) const;

 private:
  void add_axis(int64_t extent, int64_t stride, int first) {
    if (extent == 1) return;
    const bool composes = rank > first && strides[rank - 1] == stride * extent;
    if (!composes) extents[rank++] = 1;
    extents[rank - 1] *= extent;
    strides[rank - 1] = stride;
  }
};

// Steps `at` through a box of `rank` axes, and moves each offset by its strides. Returns false
// after the last place.
template <class... Cursors>
bool advance(int64_t* at, const int64_t* extents, int rank, Cursors... cursors) {
  for (int axis = rank - 1; axis >= 0; --axis) {
    const bool wraps = ++at[axis] == extents[axis];
    ((*cursors.first += cursors.second[axis] * (wraps ? 1 - extents[axis] : 1)), ...);
    if (!wraps) return true;
    at[axis] = 0;
  }
  return false;
}

template <class Visit>
void Region::for_each_line(const Visit& visit) const {
  if (rank == 0) return visit(0, 0, 1, 0);
  int64_t at[kMaxSpans + 1] = {}, offset = 0, index = 0;
  do {
    visit(offset, index, extents[rank - 1], strides[rank - 1]);
    index += extents[rank - 1];
  } while (advance(at, extents.data(), rank - 1, std::pair{&offset, strides.data()}));
}

// `spare` has room for the region in its own type. It is used only if that has gaps, and changes
// type or value. Both it and `to` need room for a vector more.
void gather(const Kernels& kernels, const Region& from, Rows to, Type to_type, double offset = 0,
            std::byte* spare = nullptr);
// `from` may be an operand's own rows, at any pitch. Returns whether it bypassed the caches.
bool scatter(const Kernels& kernels, Rows from, Type from_type, const Region& to,
             std::byte* spare = nullptr);

// Adds dense values to a region of doubles, whose strides may be 0.
void add_to(const Kernels& kernels, Region to, const double* values);
// The same, but it may add the values to each other first.
void add_up_into(const Kernels& kernels, Region to, double* values);

inline Rows as_rows(const double* values, int64_t pitch = 0) {
  return {as_bytes(values), pitch * size_of(Type::kF64)};
}

// The most values that write_in_order takes at once.
inline constexpr int64_t kPiece = 256;

// Rounds n values into the elements of a tensor that start at row-major position `first`, after
// adding what is there if it `accumulates`.
void write_in_order(const Kernels& kernels, double* values, int64_t first, int64_t n,
                    const Destination& to, bool accumulates = false);

}  // namespace axn
