// The shape of a block: which dimensions make up its rows and its columns, and how much of each.
//
//                              rows               columns            a slot is
//   layer norm                 tokens             features           a row
//   batch norm, NCHW           channels           H x W              a row
//   group norm, NCHW           groups x channels  H x W              a row
//   batch norm, NHWC           N x H x W          channels           a column
//   batch norm, 3 channels     N x H x W / fold   fold x channels    a column
//   group norm, small NHWC     H x W              panels x channels  a column
//
// Slots may span kept and reduced dimensions alike. The other direction is always reduced.
#pragma once

#include <cstdlib>

#include "plan/nest.h"

namespace axn {

// A block of columns with so many rows spans enough images to be a round by itself.
inline constexpr int64_t kMostColumnRows = 2048;

// A folded dimension appears twice.
inline constexpr int kMaxSpans = kMaxDims + 1;

// So much of one dimension.
struct Span {
  int dim;
  int64_t extent;
};

// How an operand lies in a block.
struct Addressing {
  bool by_row = false;     // it differs from row to row
  bool by_column = false;  // or from column to column
  bool even_rows = true;   // its rows are `pitch` elements apart
  bool dense_columns = true;
  int64_t pitch = 0;

  bool is_rows() const { return even_rows && dense_columns; }
};

struct Layout {
  By slots = By::kRow;
  int rank = 0;
  int row_rank = 0;  // the spans of the rows come first; each list is outermost first
  // Above 1, so many neighbours along the last span of the rows are the first span of the columns.
  int64_t fold = 1;
  // The first span of the columns counts panels. The loops take those one at a time, in place.
  bool has_panels = false;
  std::array<Span, kMaxSpans> spans;

  int first_slot_span() const { return slots == By::kRow ? 0 : row_rank; }
  int end_slot_span() const { return slots == By::kRow ? row_rank : rank; }

  int64_t product(int first, int end) const {
    int64_t elements = 1;
    for (int i = first; i < end; ++i) elements *= spans[i].extent;
    return elements;
  }
  int64_t rows() const { return product(0, row_rank); }
  int64_t cols() const { return product(row_rank, rank); }
  // Those of the block, if it has no panels.
  int64_t panel_cols() const { return product(row_rank + int{has_panels}, rank); }
  int64_t slot_count() const { return product(first_slot_span(), end_slot_span()); }

  int64_t sets(const Problem& problem) const {
    int64_t count = 1;
    for (int i = 0; i < rank; ++i) count *= problem.is_reduced(spans[i].dim) ? 1 : spans[i].extent;
    return count;
  }

  int64_t stride(const View& view, int span) const {
    return view.strides[spans[span].dim] * (span + 1 == row_rank ? fold : 1);
  }

  // The length of the contiguous stretches of an operand that a block touches.
  int64_t stretch(const View& view) const {
    int64_t length = 1;
    for (bool grew = true; grew;) {
      grew = false;
      for (int i = 0; i < rank; ++i) {
        if (spans[i].extent == 1 || std::abs(stride(view, i)) != length) continue;
        length *= spans[i].extent;
        grew = true;
      }
    }
    return length;
  }

  // What it says holds for every block, if this is the largest, or else for each of their panels.
  Addressing addressing(const Problem& problem, const View& view, bool by_panel = false) const {
    Addressing found;
    int64_t step = 1;
    found.dense_columns = is_line(problem, view, row_rank + int{by_panel && has_panels}, rank, step,
                                  found.by_column) &&
                          step == 1;
    found.even_rows = is_line(problem, view, 0, row_rank, found.pitch, found.by_row);
    return found;
  }

 private:
  // Whether some spans are one evenly strided line. Sets `step` to that, if they have two elements.
  bool is_line(const Problem& problem, const View& view, int first, int end, int64_t& step,
               bool& moves) const {
    bool even = true, whole = true;
    int64_t length = 1;
    for (int i = end - 1; i >= first; --i) {
      if (spans[i].extent == 1) continue;
      const int64_t along = stride(view, i);
      moves |= along != 0;
      if (length == 1) step = along;
      even &= whole && along == step * length;
      whole = spans[i].extent == problem.extents[spans[i].dim];
      length *= spans[i].extent;
    }
    return even;
  }
};

// What the choice of a layout depends on, beside the problem.
struct Constraints {
  Type storage;
  int64_t lanes;
  bool has_steps;     // so that blocks usually stay near L1 even if no operand is copied
  bool one_pass;      // whole rows take the row kernel, which needs them in one span
  bool holds_result;  // of a step in scratch, so that even blocks without one must stay small
  Operands narrow;    // are used in place, but keep their scratch for guarded blocks
  bool widens;        // x is a 16-bit float type for which this ISA has no loops
  bool keeps_gates;   // in scratch, if a tile's fit; otherwise they are computed in both passes
};

// The longest row in one piece: the widest transformers' rows, and still a fraction of L2.
inline constexpr int64_t kLongestRow = 16384;

// With four chains, no square of a set this short goes through more than 7 additions.
inline constexpr int64_t kLongestShortSet = 24;

// The means of smaller sets are found sooner for a whole tile, a vector of sets at a time.
inline constexpr int64_t kLeastBatchedSet = 128;

// The least of x that a thread takes: about 5 microseconds. Handing work to another core, and
// waiting for it, takes 2 or 3.
inline constexpr int64_t kElementsPerThread = 28672;
// Without a mean, forward has a third less to do for each element.
inline constexpr int64_t kScaledElementsPerThread = kElementsPerThread * 3 / 2;

// From this many elements of f32 on, an output bypasses the caches on most CPUs that gain by it.
inline constexpr int64_t kLeastStreamed = 3 << 19;

// Of the scratch that is promised, what copies of blocks may take, those that a tile keeps
// included, and among them its gated dy. The rest is for tables.
inline constexpr int64_t kCopiedBytes = 896 << 10, kKeptGateBytes = 512 << 10;

// Whether each slot has one gamma, so that the same sums serve dx and the parameters' gradients.
bool shares_sums(const Problem& problem, const Layout& layout);

// Whether the rows of a block share one mask, so that the loops can stop where its padding starts.
bool can_trim(const Problem& problem, const Nest& nest, const Layout& layout);

// Whether a tile's blocks are rows in place that differ only in where they lie, as the images of a
// batch do, so that one set-up serves them all.
bool can_slide(const Problem& problem, const Nest& nest, const Constraints& limits,
               const Layout& layout);

// Whether a tile is one block of columns, whose sets are short enough to find their scales in f32.
bool has_short_sets(const Problem& problem, const Layout& layout, int64_t lanes);

// How many times a block's size the scratch may have to hold, whatever the strides.
int64_t most_copies(const Problem& problem, bool shares_sums);

// The most rows of a call that skips the planner. The tables of more would outgrow the stack.
inline constexpr int64_t kMostSmallCallRows = 256;

// The most whole rows in a tile whose tables are on the heap. Parts of sets may have twice as many.
inline constexpr int64_t kMostShortRows = 512;

// The most sets in a tile of a small tensor, whose tables must fit on the stack.
inline constexpr int64_t kSmallTile = 64;

inline int64_t ceil_div(int64_t a, int64_t b) { return (a + b - 1) / b; }
inline int64_t round_up(int64_t a, int64_t multiple) { return ceil_div(a, multiple) * multiple; }

}  // namespace axn
