// The line below which types and instruction sets exist: everything above sees one table of
// function pointers. Kernels work on 2-D panels with contiguous rows. They start no threads and
// allocate nothing.
#pragma once

#include <cstddef>
#include <cstdint>
#include <initializer_list>

namespace axn {

enum class Type : uint8_t { kF32, kF64, kF16, kBF16, kBool };
enum class Kind : uint8_t { kStandard, kRms, kL2 };
enum class Activation : uint8_t { kNone, kRelu, kSilu };

inline constexpr int64_t kCacheLine = 64;
// How far ahead to prefetch: 2 KB hides the latency of idle memory, but is 15% slower when it is
// busy.
inline constexpr int64_t kAheadBytes = 8192;

// The most terms that one lane adds in a row. Each addition can lose half an ulp in the same
// direction (a constant beside one outlier), and 16 of them would spend the whole error bound.
inline constexpr int64_t kChain = 8;
// Columns are summed a band of rows at a time. Two chains halve the work of widening the sums.
inline constexpr int64_t kBandRows = 2 * kChain;
// A stripe is the vectors of a band's columns that are summed at once.
inline constexpr int64_t kStripeVectors = 4;

constexpr int64_t size_of(Type type) {
  constexpr int64_t kSizes[] = {4, 8, 2, 2, 1};
  return kSizes[static_cast<int>(type)];
}

constexpr Type compute_type(Type storage) { return storage == Type::kF64 ? storage : Type::kF32; }

// Rows of contiguous elements, `pitch` bytes apart.
struct Rows {
  std::byte* data = nullptr;
  int64_t pitch = 0;

  std::byte* row(int64_t r) const { return data + r * pitch; }
};

// Values of the compute type that broadcast over a panel. A pitch of 0 repeats the first row.
struct Field : Rows {
  bool varies = false;  // along a row; if not, each row has one value
};

// Arrays of doubles, one entry per set or slot. Each is padded to whole vectors.
struct Table {
  double* data = nullptr;
  int64_t pitch = 0;

  double* operator[](int field) const { return data + field * pitch; }
  Table from(int64_t entry) const { return {data + entry, pitch}; }
};

// The rows of the three kinds of Table. A `Lo` is the rounding error of the row before it.
enum MomentRow { kCount, kMean, kMeanLo, kM2, kM2Lo, kMomentRows };
enum SumRow { kTerms, kSum, kDot, kSumRows };  // n, sum(a) and sum(a * b)
enum StatRow { kCentre, kCentreLo, kFactor, kStatRows };

// The rows of Panel::scales, which hold each set's statistics in the compute type:
//   xhat = (x * prescale - pivot) * rstd + shift
//   dx   = (g - mean_g - xhat * mean_gx) * rstd * gain,  where g = dy * gamma
// The prescale, a power of two, and the gain are 1 unless the set is near the ends of the type's
// range.
enum ScaleRow { kPivot, kRstd, kShift, kPrescale, kGain, kMeanG, kMeanGx, kScaleRows };

// A *slot* is the part of a set that one row or one column of a panel holds.
enum class Along : uint8_t { kRuns, kColumns };

// One block of a call's operands. `cols` is at least Kernels::lanes.
struct Panel {
  Type type = Type::kF32;  // of x, dy, addend and out
  Along slots = Along::kRuns;
  Activation activation = Activation::kNone;
  bool mask_zeroes = false;  // or the mask only keeps elements out of the statistics
  bool centred = true;       // or else every mean is 0
  bool frozen = false;       // the statistics do not depend on x
  bool weighted = false;     // gradient sums are of dy * gamma, not of dy
  bool irregular = false;    // some set has a prescale, or an rstd of 0
  int64_t rows = 0;
  int64_t cols = 0;
  Rows x, dy, addend, out;
  Rows scales;                      // one entry per slot in each ScaleRow
  Field mask, gamma, beta;          // the mask is absent, or holds 0 and 1
  double lift = 1;                  // see Norm::lift
  int64_t ahead = 0;                // bytes from each input to what is worth prefetching, or 0
  int64_t out_ahead = kAheadBytes;  // the same from out
  bool prefetches = false;          // while writing out, too, and not just in sums
  bool streams = false;             // out, which is then no input, may bypass the caches
  // A sum of unmasked runs may go on through a stack of panels that differ in x and dy alone.
  int64_t layers = 1;        // at most kChain
  int64_t layer_stride = 0;  // in elements

  int64_t slot_count() const { return slots == Along::kRuns ? rows : cols; }
  int64_t& slot_count() { return slots == Along::kRuns ? rows : cols; }
  int64_t slot_length() const { return slots == Along::kRuns ? cols * layers : rows; }
  bool writes_whole_lines() const;  // of the cache, in each row of out
  // Moves every operand but the scales on by some rows or columns.
  void skip_rows(int64_t count);
  void skip_columns(int64_t count);
  Panel row_slice(int64_t first, int64_t count) const;
  Panel column_slice(int64_t first, int64_t count) const;
};

// How moments are taken and turned into a scale.
struct Norm {
  Kind kind = Kind::kStandard;
  double eps = 0;
  // Whether a variance too small for the compute type still matters beside eps.
  bool tiny_matters = true;
  // A power of two by which f64 moments are scaled, so that their squares do not underflow.
  double lift = 1;
};

// Squares that underflow f32 are below 2^-126, and invisible beside any usual eps.
inline Norm make_norm(Kind kind, double eps) {
  return {kind, eps, eps < (kind == Kind::kL2 ? 0x1p-30 : 0x1p-90)};
}

// What Kernels::measure carries from one block to the next, and its working space.
struct Centring {
  std::byte* pivots = nullptr;  // of the compute type
  bool guessed = false;         // or else `pivots` holds nothing yet
  Table sums;                   // SumRow
};

// What Kernels::differentiate needs beside its panel.
struct RowGradients {
  double* dgamma;  // both are added to
  double* dbeta;
  Table moments;  // as for backward_scales
  Table sums;     // working space: SumRow, for each row
  Table chains;   // working space: two rows, for each column
};

struct Kernels {
  const char* name;
  int64_t (*lanes)(Type compute);

  // Writes each slot's moments.
  void (*measure)(const Panel&, const Norm&, Centring&, Table moments);
  // For unmasked slots that are whole sets: all steps from measure to apply, with the same bits.
  // Writes each set's kCentre and kFactor. `moments` and the panel's scales are working space.
  void (*normalize)(const Panel&, const Norm&, Centring&, Table moments, Table stats);
  // Writes each slot's number of counted elements.
  void (*count)(const Panel&, double* counts);
  // out = activation(xhat * gamma + beta)
  void (*apply)(const Panel&);
  // Adds sum(g) and sum(g * xhat) over each row or column; g is dy, or dy * gamma.
  void (*gradient_sums)(const Panel&, Along, double* sum, double* dot);
  // out = dx + addend
  void (*gradient_apply)(const Panel&);
  // For unmasked, weighted rows that are whole sets, with parameters by column: all steps from the
  // rows' gradient_sums to gradient_apply, with the same bits, and the columns' gradient_sums too.
  void (*differentiate)(const Panel&, const Norm&, const RowGradients&);

  // out = x + addend
  void (*add)(const Panel&);
  // to = from + offset, rounded once. One of the types is f32 or f64.
  void (*convert)(Rows from, Type, Rows to, Type, int64_t rows, int64_t cols, double offset);
  // Row i of `to` = column i of `from`. Elements have 2 or 4 bytes, and each side at least 4.
  void (*transpose)(Rows from, Rows to, int64_t rows, int64_t cols, int64_t size);
  // Repeats each of `count` values, `times` over. Writes up to a vector past them.
  void (*repeat)(const std::byte* from, std::byte* to, int64_t count, int64_t times, Type compute);

  // The rest work on n sets at a time. This is Chan's formula, with the same bits on every ISA.
  void (*merge)(Table into, Table from, int64_t n);
  // moments -> stats
  void (*standardize)(const Norm&, Table moments, int64_t n, Table stats);
  // stats -> the forward rows of scales. Returns Panel::irregular.
  bool (*forward_scales)(Table stats, int64_t n, Type compute, Rows scales);
  // Gradient sums -> the backward rows of scales. L2 also reads the moments.
  void (*backward_scales)(const Norm&, Table sums, Table moments, int64_t n, Type compute,
                          Rows scales);
};

// The tables that this CPU can run, best first, then null.
const Kernels* const* available_kernels();

inline bool Panel::writes_whole_lines() const {
  const auto steps = static_cast<uintptr_t>(out.pitch | cols * size_of(type));
  return (reinterpret_cast<uintptr_t>(out.data) | steps) % kCacheLine == 0;
}

inline void Panel::skip_rows(int64_t count) {
  const auto skip = [&](auto&... parts) { ((parts.data = parts.row(count)), ...); };
  skip(x, dy, addend, out, mask, gamma, beta);
}

inline void Panel::skip_columns(int64_t count) {
  for (Rows* part : {&x, &dy, &addend, &out}) {
    if (part->data != nullptr) part->data += count * size_of(type);
  }
  for (Field* part : {&mask, &gamma, &beta}) {
    if (part->varies) part->data += count * size_of(compute_type(type));
  }
}

inline Panel Panel::row_slice(int64_t first, int64_t count) const {
  Panel slice = *this;
  slice.rows = count;
  slice.skip_rows(first);
  if (slots == Along::kRuns) slice.scales.data += first * size_of(compute_type(type));
  return slice;
}

inline Panel Panel::column_slice(int64_t first, int64_t count) const {
  Panel slice = *this;
  slice.cols = count;
  slice.skip_columns(first);
  if (slots == Along::kColumns) slice.scales.data += first * size_of(compute_type(type));
  return slice;
}

}  // namespace axn
