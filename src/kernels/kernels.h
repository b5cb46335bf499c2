// The line below which vectors and instruction sets exist: everything above sees one table of
// function pointers. Kernels start no threads, allocate nothing and decide no route.
#pragma once

#include <array>

#include "kernels/seams.h"
#include "kernels/types.h"
#include "platform.h"

namespace axn {

// The rows of each kind of Table. A `Lo` is the rounding error of the row before it.
enum SumRow { kSum, kDot, kTerms, kSumRows };  // sum(a), sum(a * b) and n
// Moments are those of x * unit: 1, or kLargeUnit or its inverse if f64 would leave its range.
inline constexpr double kLargeUnit = 0x1p600;
enum MomentRow { kCount, kMean, kMeanLo, kM2, kUnit, kM2Lo, kMomentRows };
// xhat = (x - centre) * factor. The share is what backward multiplies a set's sums by.
enum StatRow { kCentre, kCentreLo, kFactor, kShare, kStatRows };

// The rows of Block::scales, which hold each slot's statistics in the compute type:
//   xhat = (x * prescale - pivot) * rstd + shift
//   dx   = (g - mean_g - xhat * mean_gx) * gain * rstd,  where g = dy * gamma
// The prescale and the gain are 1 unless the set is near the ends of the type's range.
enum ScaleRow { kPivot, kRstd, kShift, kPrescale, kGain, kMeanG, kMeanGx, kScaleRows };

// Whether there is one of something for each row of a block, or for each column.
enum class By : uint8_t { kRow, kColumn };

// How much a loop does beside the plain arithmetic. Each gives the bits of those before it.
enum class Extras : uint8_t {
  kNone,
  kOffset,   // only gamma_offset, for write_output with slots by row and parameters by column
  kAddend,   // only an addend; some loops choose this for themselves
  kFused,    // a clamp, an addend, and in backward running statistics
  kGuarded,  // also masks, prescales, gains and dy_factor
};

inline constexpr int64_t kPageBytes = 4096;

// Marks a distance at which inputs are prefetched into L1 rather than L2. Other distances are even,
// and the loops have no register to spare for a flag.
inline constexpr int64_t kIntoL1 = 1;

// Loops that go down columns take up to this many rows at a time to sum them, and up to the second
// number to write them. In a large block they come from as many strands of rows.
inline constexpr int64_t kStrands = 8, kPatchStrands = 4;

// A 2-D piece of a call's operands, at least one vector wide. A slot, which is one row or one
// column, belongs to one set.
struct Block {
  Type type = Type::kF32;  // of x, dy, addend and out; the rest is in the compute type
  By slots = By::kRow;
  By parameters = By::kRow;  // by column, they may differ from row to row as well
  Extras extras = Extras::kNone;
  bool only_scales = false;  // means are 0, and there is no beta or dbeta
  bool clamps = false;       // to [0, ceiling]
  bool gates = false;  // gradient sums add the addend before they clamp, and write that dy to out
  bool irregular = false;  // some slot has a gain, or an rstd of 0, which zeroes xhat and dx
  bool keeps_nan = false;  // a NaN in x outlives an rstd of 0
  bool weighted = false;   // gradient sums are of dy * gamma, not of dy
  bool streams = false;    // out, which is then no input, may bypass the caches
  bool mixed = false;      // y or dy is narrow beside f32, or the reverse; for plain loops or steps
  Type narrow = Type::kBF16;  // of such data
  bool off_centre = false;    // a guess that whole rows need pivots; images must have it
  bool saves = false;         // the row kernel must leave each row's centre and factor
  bool takes_turns = false;   // the row kernel writes a row before it sums the next, not meanwhile
  bool in_order = false;      // writes and prefetches follow the addresses, which changes no bit
  int8_t bundle = kStrands;   // the rows that gradient sums by column take together, unless listed
  int64_t rows = 0;
  int64_t cols = 0;
  Rows x, dy, addend, out;
  Rows gamma, beta, scales;
  // If the plan has them: what Kernels::unzip makes of the parameters' one row. Where slots are
  // columns, these three are room that the loops fill for themselves.
  std::byte *unzipped_gamma = nullptr, *unzipped_beta = nullptr;
  Rows unzipped_scales;
  Seams* seams = nullptr;  // in place of `streams`, if the rows of out share cache lines
  // Lanes of all ones or all zeros: what is part of the statistics, and what has an output.
  Field counted, kept;
  // If there are any, plain sums down columns take these rows alone. `rows` is then their number,
  // and one more entry can be read. It needs f32 arithmetic, and an ISA that has loops for bf16.
  const int32_t* listed = nullptr;
  double ceiling = 0;
  double dy_factor = 1;
  double gamma_offset = 0;
  // Bytes from each input, and from out, to what is worth prefetching. Both are 0 for none, so
  // 1 stands for the very line that is written.
  int64_t ahead = 0, out_ahead = 0;
  // What the next block will need from memory. Steps prefetch it as they go.
  std::array<Rows, 2> upcoming;

  int64_t slot_count() const { return slots == By::kRow ? rows : cols; }
  // Inlined, its many copies would be a percent of the library.
  AXN_NOINLINE Block row_slice(int64_t first, int64_t count) const {
    Block slice = *this;
    slice.rows = count;
    // Reading the copy back would wait for its stores.
    const auto skip = [&](auto... parts) {
      (((slice.*parts).data = (this->*parts).row(first)), ...);
    };
    skip(&Block::x, &Block::dy, &Block::addend, &Block::out, &Block::gamma, &Block::beta,
         &Block::counted, &Block::kept);
    if (slots == By::kRow) slice.scales.data = scales.data + first * size_of(compute_type(type));
    return slice;
  }
};

// Strands shorter than a page of f32 would only confuse the hardware's prefetcher, and rows that
// lie over a page apart are as many streams already.
constexpr bool fills_strands(int64_t rows, int64_t cols) { return rows * cols >= kStrands * 1024; }
// It does not depend on the columns, so that some of them alone are summed in the same order.
constexpr bool has_strands(int64_t rows, int64_t pitch, Type type) {
  const int64_t bytes = pitch < 0 ? -pitch : pitch;
  return bytes <= kPageBytes && fills_strands(rows, bytes / size_of(type));
}

// What forward's input is the sum of. Either of the last two may be absent.
struct Summands {
  // Of x and the residual. Beside an f32 sum it may have 16 bits, if both vary along the columns.
  Type type;
  Rows x;
  Field residual, bias;  // the bias is in the compute type
  // Bytes from the sum to what the row kernel prefetches of each: x while it sums, and the residual
  // while it writes in turns. With 0, adding prefetches it.
  int64_t x_ahead = 0, residual_ahead = 0;
};

// How moments are taken and turned into a factor.
struct Norm {
  Kind kind = Kind::kStandard;
  Type compute = Type::kF32;
  // Whether a variance too small for the compute type still matters beside eps.
  bool tiny_matters = true;
  double eps = 0;
  // How large (mean - pivot)^2 may be beside the variance. Cancellation multiplies the error of the
  // sums by 1 plus this.
  double tolerance = 0;
  // Whether rows are images. The row kernel then never tries 0 for a pivot, and samples all over.
  bool of_images = false;
};

// With the mean of this many elements for a pivot, about one set in a million needs a better one,
// if they are independent.
inline constexpr int64_t kSampleSize = 192;

// What is known of a tile's sets, from sums to scales.
struct Sets {
  Table sums, moments, stats;
  Rows scales;
};

// What a look at some sets found, as bits.
enum Finding {
  kOffCentre = 1,   // a pivot has moved, so the sums must be taken again
  kPrescaled = 2,   // likewise, with a prescale
  kDegenerate = 4,  // a factor is 0
  kExtreme = 8,     // a mean or a factor is near or past the ends of the compute type
};

// Each round of summing gains 20 bits on the mean or more, which crosses all of f64 in this many.
inline constexpr int kMostRounds = 64;

// Sums by column on their way to double. A few rows at a time are added in the compute type.
struct ColumnSums {
  double* sums = nullptr;  // either may be null, if it is not wanted
  double* dots = nullptr;
  Rows chains;          // two rows, all zero while nothing is pending
  int64_t pending = 0;  // additions to the chains
};

// Rows of up to so many elements gain 10 to 25% by a loop that holds their set's scales.
inline constexpr int64_t kSmallMap = 64;

// Whole sets of neighbouring rows, in backward.
struct RowSets {
  int64_t rows;  // in each
  bool centred;
  Rows scales;           // by set. Those of the block are room for them by row
  const double* shares;  // by set
  const double* gammas;  // by row, as are the sums of dy and of dy * xhat
  Table sums;
};

// One axis of a copy, with the bytes from place to place on each side.
struct Steps {
  int64_t n = 1, from = 0, to = 0;
};

// Bytes from each side of a move to the lines that it asks for as it goes, or 0. That is up to
// 1.7 times as fast on Zen 5 as asking for a whole block at once. The side in scratch has none.
struct Ahead {
  int64_t from = 0, to = 0;
};

// Where a transposition finds each of n lines, in bytes.
struct Lines {
  // Of lines that are evenly spaced, only so many are listed.
  static constexpr int64_t kListed = 16;

  std::byte* data;
  const int64_t* offsets;
  int64_t n;
  int64_t pitch;  // if they are evenly spaced, or else 0
  bool in_scratch = false;
  int64_t ahead = 0;  // as in Ahead

  // At least kListed of the lines from i on.
  Lines from(int64_t i) const {
    return {data + i * pitch, offsets + (pitch == 0 ? i : 0), n - i, pitch, in_scratch, ahead};
  }
  template <typename T>
  T* line(int64_t i) const {
    return reinterpret_cast<T*>(data + offsets[i]);
  }
};

struct Kernels {
  const char* name;
  int64_t (*lanes)(Type compute);
  // Whether the loops can load and store this type. Others are converted by a step.
  bool (*has_loops)(Type);
  bool takes_f16_dy;  // beside f32, as any that has loops for bf16 takes that

  // Loops. Those that sum add to their totals; by column, Kernels::widen must follow.

  // Adds to each slot's pivot a weight of the mean of about `size` elements from all over it. One
  // that is then not finite becomes 0. It knows no masks.
  void (*sample_pivots)(const Block&, int64_t size, double weight);
  // sum(d) and sum(d * d) of each slot, where d = x * prescale - pivot.
  void (*sum_deviations)(const Block&, ColumnSums& totals);
  // sum(g) and sum(g * xhat) of each row or each column, where g is dy, or dy * gamma.
  void (*sum_gradients)(const Block&, By, ColumnSums& totals);
  // With slots by column and parameters by row: those of dy * gamma in each column, and of dy in
  // each row, unless by_row.sums is null.
  void (*sum_both_ways)(const Block&, ColumnSums& by_column, ColumnSums& by_row);
  void (*widen)(ColumnSums&, int64_t cols, Type compute);
  // out = clamp(xhat * gamma + beta + addend)
  void (*write_output)(const Block&);
  // out = dx + addend
  void (*write_gradient)(const Block&);
  // For rows that are whole sets: everything from their sums to write_output. It stops before a
  // row that needs guarding, and returns how many it did. A mask must keep or hide each row whole,
  // and a hidden one gets any results. Without an `out` it only finds their scales. Given summands,
  // it also writes all of x. With an `out`, the only scale that it is sure to leave is the last
  // pivot.
  int64_t (*normalize_rows)(const Block&, const Norm&, const Sets&, const Summands*);
  // For rows that are whole sets, with parameters by column: from their sums to write_gradient.
  void (*differentiate_rows)(const Block&, const double* shares, bool centred,
                             ColumnSums* parameter_sums);
  // The same with parameters by row, in f32 arithmetic. It leaves each row's sums, and has no
  // guarded loops. Null on the targets that are too slow to gain by it.
  void (*differentiate_sets)(const Block&, RowSets);

  // Steps. Each reads x and writes out, in the block's type, which is the compute type unless it
  // says otherwise.

  // x = the sum, in some rows and in any type that has loops
  void (*add)(const Block&, const Summands&, int64_t first, int64_t count);
  // out = activation(x), or 0 where not kept. Clamps are left to the loops.
  // In a mixed block it is SiLU, out is narrow, all is kept, and x may be overwritten.
  void (*activate)(const Block&, Activation, double slope);
  // out = dy * activation'(x), or 0 where not kept. A clamp takes x + addend, if there is one.
  // In a mixed block it is SiLU, and dy is bf16.
  void (*gate)(const Block&, Activation, double slope);
  // out = x * its slot's factor, or 0 where not kept. From f32 rows, `out` may be kI8 or kF8.
  void (*scale)(const Block&, const std::byte* factors, Type out);
  // A mask of what is counted and is not NaN in x, which has any type that has loops.
  void (*find_numbers)(const Block&, Field counted, Rows mask);
  // Adds each slot's number of counted elements.
  void (*count)(const Block&, double* counts);
  // Raises each slot's value to the largest counted |x|. A NaN counts as Inf.
  void (*find_largest)(const Block&, double* largest);
  // to = from + offset, rounded once. One of the types is f32 or f64. A bool becomes a mask's lane.
  void (*convert)(Rows from, Type, Rows to, Type, int64_t rows, int64_t cols, double offset);
  // Copies outer.n x inner.n segments.
  void (*copy)(const std::byte* from, std::byte* to, const Steps& outer, const Steps& inner,
               int64_t bytes, Ahead);
  // Fills each row of `to` with its one element of `from`. It writes up to a vector past each.
  void (*repeat)(Rows from, Rows to, int64_t rows, int64_t cols, int64_t size);
  // Element j of line i goes to element i of line j. There are at least 4 of each. If it `streams`,
  // the stores may bypass the caches. Returns whether they did.
  bool (*transpose)(const Lines& from, const Lines& to, int64_t size, bool streams);
  // Between n groups of 2 or 3 adjacent elements, and as many rows of n. Elements have 2 or 4
  // bytes.
  void (*interleave)(std::byte* groups, Rows rows, int64_t ways, int64_t n, int64_t size,
                     bool to_groups, Ahead);
  // Copies a row of whole vectors of f32, and unzips its groups. Null unless loops can read that.
  void (*unzip)(const std::byte* from, std::byte* to, int64_t cols);
  // Whether they are faster for it on this CPU.
  bool (*gains_by_unzip)();

  // The arithmetic done once for each of n sets. Those that return an int return Findings.

  // sums -> moments, if the pivots and prescales were good; otherwise it mends them.
  // `earlier` has the moments that these will be merged into, if there are any.
  int (*review)(const Norm&, const Sets&, int64_t n, Table earlier);
  // Chan's formula, with the same bits on every ISA. The units must be equal.
  void (*merge)(Table into, Table from, int64_t n);
  // moments -> weight * mean and weight * M2 / (n - correction), which may be finite though M2 is
  // not. Both are NaN for a set that is empty or has held NaN or Inf, and the second unless n is
  // larger.
  void (*describe)(Table moments, int64_t n, double correction, double weight, double* means,
                   double* variances);
  // running = share * running + added, up to the largest size. It stays if it is not finite, or if
  // what is added is NaN.
  void (*blend)(double* running, const double* added, int64_t n, double share, double largest);
  // Clears the rstd of each set whose saved statistics are too coarse. Returns whether none is.
  bool (*vet_saved)(const double* means, double* rstds, int64_t n, Type compute);
  // moments -> stats
  void (*standardize)(const Norm&, Table moments, int64_t n, Table stats);
  // stats -> the forward rows of scales
  int (*set_scales)(const Norm&, Table stats, int64_t n, Rows scales);
  // x -> the forward rows of scales, for a few unmasked rows. Of their n columns, `each`
  // neighbours are a whole set, and so many divide a vector.
  // It skips the sets that need care, and then returns false. The row of kMeanG gets each
  // mean's distance from its pivot, or NaN for those.
  bool (*scale_short_sets)(const Block&, const Norm&, int64_t n, int64_t each, Rows scales);
  // For the same sets, if each is one column: chains of gradient sums -> the backward rows of
  // scales. It clears the chains.
  void (*slope_short_sets)(const Block&, const Norm&, Rows chains);
  // Gradient sums and shares -> the backward rows of scales.
  void (*set_slopes)(const Norm&, const Sets&, int64_t n);

  // The arithmetic done once for each slot.

  // These add dense rows of values to rows of doubles: each to its own, or a whole row's to one.
  void (*add_values)(Rows totals, const double* values, int64_t rows, int64_t cols);
  void (*add_totals)(Rows totals, const double* values, int64_t rows, int64_t cols);
  // Whether |sum| + |dot| is finite and at least so much, for all n.
  bool (*sums_are_in_range)(Table sums, int64_t n, double least);
  // Multiplies both by the first element of each row of the gammas.
  void (*weigh)(Table sums, Rows gammas, Type compute, int64_t n);
};

// A mean or a factor beyond this, or a factor below its inverse, is kExtreme. Below 2^103, no f32
// overflows by having the mean added to it.
constexpr double extreme_limit(Type compute) { return compute == Type::kF64 ? 0x1p960 : 0x1p100; }

// The tables that this CPU can run, best first, then null.
const Kernels* const* available_kernels();

}  // namespace axn
