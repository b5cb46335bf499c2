// The row kernel: forward over rows that are whole sets, as in layer and RMS norm.
//
// One loop sums a row while it writes an earlier one. That keeps loads from memory and stores to it
// going at once, and the square root and the division of the rows in between hide behind both.
//
//   batch k + 1   has its residual and bias added, if there are any
//   batch k       is summed
//   batch k - 1   has its scales on the way
//   batch k - 2   is written
//
// A batch is one long row, or enough short ones to fill the vectors that find their scales.
// row_scaler-inl.h leads from the sums to the scales.
#include "kernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/loops/normalize_rows.cc"
#include <hwy/foreach_target.h>

#include "kernels/loops/map-inl.h"
#include "kernels/loops/row_scaler-inl.h"

HWY_BEFORE_NAMESPACE();
namespace axn::HWY_NAMESPACE {
namespace {

// Beside a row this long its scales take no time, and one more row in L1 would push others out.
constexpr int64_t kUnhurriedBytes = 8192;

HWY_NOINLINE void add_rows(const Block& block, Summands summands, int64_t first, int64_t count) {
  Block step = block.row_slice(first, count);
  step.out = step.x;
  summands.x.data = summands.x.row(first);
  for (Field* term : {&summands.residual, &summands.bias}) term->data = term->row(first);
  add(step, summands);
}

// Prefetches `lead` bytes further on than the block says.
template <typename T>
HWY_NOINLINE void write_rows(const Block& block, int64_t first, int64_t end, int64_t lead = 0) {
  if (block.out.data == nullptr || first >= end) return;
  Block rows = block.row_slice(first, end - first);
  rows.ahead += lead;
  // A guarded loop may stand in for another, and reads the prescales.
  fill(rows.scales.row<T>(kPrescale), rows.rows, 1);
  write_output(rows);
}

// Returns how many rows of the batch are scaled. Without pivots in its form, that may be none.
template <class F>
HWY_INLINE int64_t scale_batch(RowScaler<typename F::S>& scaler, int64_t first, int64_t count) {
  if constexpr (F::kPivots) return scaler.scale(first, count);
  if constexpr (F::kOnlyScales) return scaler.scale_squares(first, count);
  return scaler.template scale_around_zero<true>(first, count) ? count : 0;
}

// Returns how many rows it did. Rows of kVectors vectors, if that is not 0, need no inner loop.
template <class F, bool kMayAdd, int kVectors = 0>
AXN_LOOP int64_t normalize_as(const Block& shared, const Norm& norm, const Sets& sets,
                              const Summands* summands, bool off_centre = false) {
  using S = typename F::S;
  using T = typename F::T;
  const Tag<T> d;
  const Block block = shared;
  const int64_t row_bytes = block.cols * int64_t{sizeof(S)};
  RowScaler<S> scaler(shared, norm, sets, off_centre);
  const int64_t batch = RowSums<T>::batch_for(block.cols, sizeof(S));
  // Beside loads from memory, long rows stream at two thirds of their speed. So they take turns.
  const bool apart = streams<F>(block) && row_bytes >= kUnhurriedBytes;
  const int64_t lag = block.out.data == nullptr || apart
                          ? block.rows
                          : (row_bytes < kUnhurriedBytes ? 2 * batch : 1);

  const Summands terms = kMayAdd && summands != nullptr ? *summands : Summands{};
  const RowWriter<S> adder(block.cols);
  int64_t added = block.rows;
  if (kMayAdd && summands != nullptr)
    add_rows(shared, *summands, 0, added = std::min(batch, block.rows));

  RowWriter<S> writer(block.cols);
  Row<F> earlier(block, 0);
  const auto output = [&](int64_t c) HWY_ATTR { return earlier.output(c); };
  int64_t scaled = 0, r = 0;
  while (scaled == r && r < block.rows) {
    const int64_t count = std::min(batch, block.rows - r);
    const T* const pivots = F::kPivots ? scaler.pivots(r, count, added) : nullptr;
    const bool writes = r >= lag;
    const S* x = block.x.row<const S>(r);
    for (int64_t i = 0; i < count; ++i, x = next_row(x, block.x)) {
      const auto pivot = F::kPivots ? hn::Set(d, pivots[i]) : hn::Zero(d);
      const auto deviations = [&](int64_t c, auto& a, auto& b) HWY_ATTR {
        a = b = F::kPivots ? hn::Sub(load(d, x + c), pivot) : in_register(load(d, x + c));
      };
      if (writes) earlier.load_lines();

      if constexpr (kVectors != 0) {
        scaler.sums.template take_unrolled<!F::kOnlyScales, kVectors>(
            i, block.cols, first_lanes(d, -block.cols & (lanes_of(d) - 1)), deviations);
        if (block.ahead != 0) {
          prefetch<kVectors>(x, block.ahead);
          if (block.out_ahead != 0) prefetch<kVectors>(earlier.out(), block.out_ahead);
        }
        if (writes)
          writer.template write_unrolled<kVectors>(earlier.out(), output, streams<F>(block));
      } else {
        if (HWY_UNLIKELY(streams<F>(block))) writer.align_to(earlier.out());
        const bool adds = kMayAdd && added < block.rows;
        const int64_t to_write = writes ? writer.grouped() : 0, to_add = adds ? adder.grouped() : 0;
        S* const later = block.x.row<S>(adds ? added : 0);
        const auto input = sum_row<S>(terms, adds ? added : 0);
        const auto fetch = [&](int64_t c) HWY_ATTR {
          prefetch<kGroup>((adds ? terms.x.row<const S>(added) : x) + c, block.ahead);
          if (adds && terms.residual.pitch != 0)
            prefetch<kGroup>(terms.residual.row<const S>(added) + c, block.ahead);
          if (block.out_ahead != 0) prefetch<kGroup>(earlier.out() + c, block.out_ahead);
        };
        scaler.sums.template take<!F::kOnlyScales, false>(
            i, block.cols, deviations, [&](int64_t c) HWY_ATTR {
              if (block.ahead != 0) fetch(c);
              if (c < to_add) adder.write_group(later, c, input);
              if (c < to_write)
                writer.write_group(earlier.out(), writer.head() + c, output, streams<F>(block));
            });
        if (block.ahead != 0 && writer.has_rest()) fetch(block.cols - kGroup * lanes_of(d));
        if (adds && adder.has_rest()) adder.write_rest(later, input);
        if (adds) ++added;
        if (writes && writer.has_rest()) writer.write_rest(earlier.out(), output);
      }
      if (writes) earlier.advance();
    }
    scaled += scale_batch<F>(scaler, r, count);
    if (apart) write_rows<T>(shared, r, scaled, /*lead=*/block.x.pitch);
    r += count;
  }
  if (kMayAdd && added < block.rows) add_rows(shared, *summands, added, block.rows - added);
  if (!apart)
    write_rows<T>(shared, std::max<int64_t>(r - lag, 0), scaled);  // with no sums left to go beside
  return scaled;
}

template <typename S, Centring kCentring>
using Plain = Form<S, By::kRow, By::kColumn, Extras::kNone, kCentring>;

// Short rows get a loop for their own number of vectors, which is up to a third faster.
template <class F, int kVectors = 1>
int64_t normalize_width(const Block& block, const Norm& norm, const Sets& sets,
                        bool off_centre = false) {
  // In 16-bit types the conversions hide more of what a row costs.
  constexpr int kMostVectors = std::is_same_v<typename F::S, float> ? 2 * kGroup : kGroup;
  if constexpr (kVectors > kMostVectors) {
    return normalize_as<F, false>(block, norm, sets, nullptr, off_centre);
  } else if (block.cols > kVectors * lanes_of(Tag<typename F::T>())) {
    return normalize_width<F, kVectors + 1>(block, norm, sets, off_centre);
  } else {
    return normalize_as<F, false, kVectors>(block, norm, sets, nullptr, off_centre);
  }
}

// Most rows need no pivot, and are spared its subtractions until one does.
template <typename S>
int64_t normalize_plain(const Block& block, const Norm& norm, const Sets& sets,
                        const Summands* summands) {
  using Scaled = Plain<S, Centring::kNone>;
  using Shifted = Plain<S, Centring::kShift>;
  using Pivoted = Plain<S, Centring::kPivot>;
  if (block.only_scales) return normalize_width<Scaled>(block, norm, sets);
  if (RowScaler<S>::is_narrow(block.cols)) return normalize_width<Pivoted>(block, norm, sets);
  const int64_t done = summands != nullptr
                           ? normalize_as<Shifted, true>(block, norm, sets, summands)
                           : normalize_width<Shifted, kGroup + 1>(block, norm, sets);
  if (done == block.rows) return done;
  const Sets rest{sets.sums, sets.moments, sets.stats.from(done), {}};
  return done + normalize_width<Pivoted>(block.row_slice(done, block.rows - done), norm, rest,
                                         /*off_centre=*/true);
}

template <typename S>
int64_t normalize(const Block& block, const Norm& norm, const Sets& sets,
                  const Summands* summands) {
  if (block.parameters == By::kRow) {
    return normalize_as<Form<S, By::kRow, By::kRow, Extras::kFused>, true>(block, norm, sets,
                                                                           summands);
  }
  if (block.extras == Extras::kNone) {
    // The others serve for f64 and the frugal targets, which gain too little for the size.
    if constexpr (!kFrugal && !std::is_same_v<S, double>) {
      const bool can_add = !block.only_scales && !RowScaler<S>::is_narrow(block.cols);
      if (summands == nullptr || can_add) return normalize_plain<S>(block, norm, sets, summands);
    }
    if (block.only_scales)
      return normalize_as<Plain<S, Centring::kNone>, true>(block, norm, sets, summands);
  }
  return normalize_as<Form<S, By::kRow, By::kColumn, Extras::kFused>, true>(block, norm, sets,
                                                                            summands);
}

}  // namespace

int64_t normalize_rows(const Block& block, const Norm& norm, const Sets& sets,
                       const Summands* summands) {
  return with_storage(block.type, [&](auto s) HWY_ATTR {
    return normalize<decltype(s)>(block, norm, sets, summands);
  });
}

}  // namespace axn::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
