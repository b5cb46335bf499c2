// Decides how a Problem is walked. A plan depends on shapes, strides, types and the vector length
// alone, and fixes the order of every addition: that is why threads cannot change the bits.
//
//   set    the elements that share a mean and a variance
//   tile   some sets that are worked on together, from their sums to their output
//   block  the part of a tile that one kernel call sees, as rows and columns
//   slot   a row or a column of a block, whichever belongs to one set
//   panel  the columns of a block that lie together in memory, if it is several small images
//   round  consecutive blocks whose sums are added up before anything is made of them
//   chunk  consecutive blocks of a tile that one thread takes; a cell is the same for tiles
//   step   a short function over a block in cache, before or after the loops
#pragma once

#include <algorithm>

#include "plan/layout.h"

namespace axn {

// A dimension that is walked `step` indices at a time.
struct Axis {
  int dim;
  int span;  // the one that it sizes, or -1 if the step is 1
  int64_t step;
  int64_t steps;  // the last may be shorter, or take in a remainder of less than a vector
};

// The tiles of a problem or the blocks of a tile, numbered in x's memory order.
struct Grid {
  int rank = 0;
  int64_t size = 1;
  int64_t parts = 1;   // cells or chunks
  int64_t crumbs = 0;  // so many of the last are too small to count in sharing out
  std::array<Axis, kMaxDims> axes;

  int64_t first_of(int64_t part) const {
    return part == 0 ? 0 : (part == parts ? size : (size - crumbs) * part / parts);
  }
  // Whether a view moves, or else stays, along some axis from the first on.
  bool has_axis(const View& view, bool moving, int first = 0) const {
    return std::any_of(axes.begin() + first, axes.begin() + rank, [&](const Axis& axis) {
      return axis.steps > 1 && (view.strides[axis.dim] != 0) == moving;
    });
  }
};

enum class Route : uint8_t {
  kPasses,  // a pass for each kind of sum, and one to write
  kRows,    // a tile is one block of whole rows, which one kernel takes through all that
};

// Where the first pivots of a chunk come from.
enum class Pilot : uint8_t {
  kNone,    // they are 0
  kSample,  // a kernel samples a few blocks, which have a slot for each set and no mask
  kSums,    // parts of some blocks are summed like a round
};

// Unzipping the parameters costs about a row, and their copies may take a call off the stack.
inline constexpr int64_t kLeastUnzippedRows = 8, kLeastUnzippedElements = 16384;

// The row kernel's loops for rows that are only scaled take gamma by column. RMS and L2 norm
// without one gain up to a half by a row of ones. Longer rows would crowd L1, which loops that
// convert notice later.
inline constexpr int64_t kMostRepeated = 2048, kMostRepeatedIn16Bits = 8192;

struct Plan {
  Type compute = Type::kF32;
  Type storage = Type::kF32;  // what the loops load and store; other types are converted
  int64_t lanes = 1;
  Route route = Route::kPasses;
  Layout layout;  // of the largest block
  Grid tiles, blocks;
  int64_t sets = 1, slots = 1;  // the most in a tile
  bool slots_adjoin = true;     // each set's are side by side
  int64_t round = 1;            // blocks, in measuring
  // In measuring, so many neighbouring rows are one set's, and are summed as one.
  int64_t joined_rows = 1;
  Pilot pilot = Pilot::kNone;
  int64_t sampled_blocks = 1;
  bool sums_sets_apart = false;  // a second try at a round takes only the sets that need it
  bool short_sets = false;       // as has_short_sets() says, so that scales are found in f32
  bool masks_rows = false;       // on Route::kRows, the mask zeroes whole rows or keeps them
  bool lists_rows = false;       // plain sums down columns can skip the rows that a mask hides
  bool trims = false;            // as can_trim() says
  // Blocks are trimmed, or go down columns under a mask of whole rows. No step applies the mask, so
  // what it hides of the output can be set to 0 afterwards.
  bool can_clear_hidden = false;
  bool slides = false;  // as can_slide() says
  By parameters = By::kRow;
  bool unzips_parameters = false;  // on Route::kRows, for the loops that write bf16
  bool unzips_columns = false;     // likewise where slots are columns, and their scales too

  // Beside f32 storage, the plain loops take these in 16 bits, where they lie: y or dy, or else x
  // and dx, or all where the sums gate. A block that needs guarding has them converted by steps.
  Operands narrow;
  Type narrow_type = Type::kBF16;  // backward's x alone is never f16
  // x or dy, whose copies of a tile's blocks wait in scratch for the second pass.
  Operands keeps_copies;

  // The steps.
  bool adds = false;                // forward: a residual or a bias
  Type summands = Type::kF32;       // the type in which it takes x and the residual
  bool residual_is_bias = false;    // it is the same along a row, and is added as a bias would be
  bool activates = false;           // forward: an activation that is no clamp
  bool activation_narrows = false;  // and it writes a 16-bit y itself, where that lies
  bool gates = false;        // backward: dy goes through the activation and the mask beforehand
  bool stashes = false;      // and waits between the passes, in
  Operand stash = kOut;      // dpost_add, or else dx
  bool keeps_gates = false;  // failing that, a tile's wait in scratch
  // For a clamp after post_add, the loop that sums stands in for that step, and fills the stash.
  bool sums_gate = false;

  // No parameter varies within a slot, as in batch and group norm, so one sum serves all gradients.
  // Short sets never share theirs.
  bool shares_sums = false;
  bool can_batch_sets = false;  // Kernels::differentiate_sets can stand in for backward's passes
  int64_t gradient_round = 1;
  int64_t bundle = kStrands;  // as in Block
  // Cells or chunks that would add to the same element of dgamma or dbeta each have a copy. If
  // there are fewer copies than cells, as many consecutive cells share each.
  int64_t cell_copies = 1, chunk_copies = 1;
  bool splittable = true;  // threads may share a tile's chunks

  // Of a block in scratch, in the compute type.
  int64_t block_bytes() const {
    return round_up(layout.rows() * std::max(layout.cols(), lanes) * size_of(compute), kCacheLine);
  }
  // Whether a gradient that lies so is summed by column. No loop sums by row unless the slots or
  // the parameters go so.
  bool sums_by_column(const Addressing& gradient) const {
    return gradient.by_column || (layout.slots == By::kColumn && parameters == By::kColumn);
  }
  Type type_in_loops(Operand data) const { return narrow.has(data) ? narrow_type : storage; }
};

// Merges the problem's dimensions in place.
void make_plan(Problem& problem, const Kernels& kernels, Plan& plan);

}  // namespace axn
