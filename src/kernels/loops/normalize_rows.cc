// The row kernel: forward over rows that are whole sets, as in layer and RMS norm.
//
// One loop sums a row while it writes an earlier one. That keeps loads from memory and stores to it
// going at once, and the square root and the division of the rows in between hide behind both.
//
//   batch k + 2   is summed, around a pivot of 0
//   batch k + 1   has its scales on the way
//   batch k       is written
//
// A batch is one long row, or enough short ones to fill the vectors that find their scales. Rows
// that enter a layer norm nearly always have a mean well inside their spread, so that 0 is a good
// pivot. The sums show if it was not, and the batch then gets the general treatment while in L1.
#include "kernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/loops/normalize_rows.cc"
#include <hwy/foreach_target.h>

#include "kernels/loops/map-inl.h"
#include "kernels/sets/sets-inl.h"

HWY_BEFORE_NAMESPACE();
namespace axn::HWY_NAMESPACE {
namespace {

// Three batches of x and one of y fit L1 with room for the parameters.
constexpr int64_t kBatchBytes = 4096;

// The general kernels, from the sums of the batch around 0 to its scales. Returns false if a row
// needs guarded loops.
HWY_NOINLINE bool scale_with_care(Block batch, const Norm& norm, Sets sets) {
  const int64_t n = batch.rows;
  sets.scales = batch.scales;
  batch.extras = Extras::kNone;
  batch.ahead = 0;
  with_compute(norm.compute, [&](auto t) HWY_ATTR {
    fill(sets.scales.row<decltype(t)>(kPivot), n, 0);
    fill(sets.scales.row<decltype(t)>(kPrescale), n, 1);
  });
  fill(sets.sums[kTerms], n, static_cast<double>(batch.cols));
  for (int round = 1; const int findings = review(norm, sets, n); ++round) {
    if (findings != kOffCentre || round == kMostRounds) return false;
    ColumnSums totals{sets.sums[kSum], sets.sums[kDot], {}, 0};
    fill(totals.sums, n, 0);
    fill(totals.dots, n, 0);
    sum_deviations(batch, totals);
  }
  standardize(norm, sets.moments, n, sets.stats);
  return set_scales(norm, sets.stats, n, sets.scales) == 0;
}

// The loop itself. It sums `count` rows from `first` on, and writes as many from `written` on,
// unless that is negative.
template <class F, bool kShort>
HWY_NOINLINE void take_batch(const Block& shared, int64_t first, int64_t count, int64_t written,
                             RowSums<typename F::T>& sums) {
  const Block block = shared;
  using S = typename F::S;
  const Tag<typename F::T> d;
  const Stores stores{block.streams};
  const bool writes = written >= 0, far = block.ahead != 0 || block.streams;
  RowWriter<S> writer(block.cols);
  // The groups that take the shortest way.
  const int64_t near = writes && !far ? writer.grouped() : 0;

  Row<F> earlier(block, std::max<int64_t>(written, 0));
  const auto output = [&](int64_t c) HWY_ATTR { return earlier.output(c); };
  const std::byte* row = block.x.row(first);
  for (int64_t i = 0; i < count; ++i, row += block.x.pitch, earlier.advance()) {
    const S* const x = reinterpret_cast<const S*>(row);
    earlier.load_lines();
    if (!kShort && stores.stream) writer.align_to(earlier.out());
    sums.template take<!F::kOnlyScales, false, kShort>(
        i, block.cols, [&](int64_t c, auto& a, auto& b) HWY_ATTR { a = b = load(d, x + c); },
        [&](int64_t c) HWY_ATTR {
          if (HWY_LIKELY(c < near)) {
            writer.template write_group<false>(earlier.out(), c, stores, output);
          } else if (far) {
            prefetch<kGroup>(x + c, block.ahead);
            if (block.out_ahead != 0) prefetch<kGroup>(earlier.out() + c, block.out_ahead);
            if (writes && c < writer.grouped()) {
              writer.template write_group<true>(earlier.out(), c, stores, output);
            }
          }
        });
    if (writes && writer.has_rest()) writer.write_rest(earlier.out(), output);
  }
}

template <typename T>
using TakeBatch = void (*)(const Block&, int64_t, int64_t, int64_t, RowSums<T>&);

template <typename T, bool kCentred>
HWY_NOINLINE int64_t run_batches(const Block& block, const Norm& norm, const Sets& sets,
                                 RowSums<T>& sums, TakeBatch<T> take) {
  const OrdinarySets<T> ordinary(norm, block.cols);
  int64_t batch = RowSums<T>::kBatch;
  while (batch > 1 && batch * block.cols * size_of(block.type) > kBatchBytes) batch /= 2;
  const int64_t lag = block.out.data != nullptr ? 2 * batch : block.rows;

  int64_t scaled = 0, written = 0;
  while (scaled < block.rows) {
    const int64_t count = std::min(batch, block.rows - scaled);
    take(block, scaled, count, scaled - lag, sums);
    if (scaled >= lag) written += count;

    bool all_ordinary = true;
    sums.template finish<kCentred>(count, [&](int64_t i, VecD sum, VecD squares) HWY_ATTR {
      store(Doubles(), sum, sets.sums[kSum] + i);
      store(Doubles(), squares, sets.sums[kDot] + i);
      all_ordinary &=
          ordinary.template scale<kCentred>(sum, squares, sets.stats, block.scales, scaled + i);
    });
    if (HWY_UNLIKELY(!all_ordinary)) {
      const Sets own{sets.sums, sets.moments, sets.stats.from(scaled), {}};
      if (!scale_with_care(block.row_slice(scaled, count), norm, own)) break;
    }
    scaled += count;
  }
  if (block.out.data == nullptr || written == scaled) return scaled;
  // The last rows have no sums to be written beside. A guarded loop may stand in for a fused one.
  const Block last = block.row_slice(written, scaled - written);
  if (last.extras != Extras::kNone) fill(last.scales.row<T>(kPrescale), last.rows, 1);
  write_output(last);
  return scaled;
}

template <class F>
int64_t normalize_rows_as(const Block& block, const Norm& norm, const Sets& sets) {
  using T = typename F::T;
  RowSums<T> sums(block.cols);
  TakeBatch<T> take = take_batch<F, false>;
  if constexpr (sizeof(T) == 4 && !kFrugal && !F::kFused) {
    if (sums.is_short()) take = take_batch<F, true>;
  }
  return run_batches<T, !F::kOnlyScales>(block, norm, sets, sums, take);
}

}  // namespace

int64_t normalize_rows(const Block& block, const Norm& norm, const Sets& sets) {
  return with_storage(block.type, [&](auto s) HWY_ATTR {
    using S = decltype(s);
    constexpr By kRow = By::kRow, kColumn = By::kColumn;
    if (block.parameters == kRow) {
      return normalize_rows_as<Form<S, kRow, kRow, Extras::kFused>>(block, norm, sets);
    }
    if (block.extras == Extras::kFused) {
      return normalize_rows_as<Form<S, kRow, kColumn, Extras::kFused>>(block, norm, sets);
    }
    return block.only_scales
               ? normalize_rows_as<Form<S, kRow, kColumn, Extras::kNone, true>>(block, norm, sets)
               : normalize_rows_as<Form<S, kRow, kColumn, Extras::kNone>>(block, norm, sets);
  });
}

}  // namespace axn::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
