// The row kernel: forward over rows that are whole sets, as in layer and RMS norm.
//
// One loop sums a row while it writes an earlier one. That keeps loads from memory and stores to it
// going at once, and the square root and the division of the rows in between hide behind both.
//
// Long rows go one at a time, and are written up to three rows after they are summed. Shorter ones
// go in batches that fill the vectors that find their scales, and an earlier batch is written.
// Rows that are off centre go in batches too, unless they are f32 and very long. In cache, the
// plainest f32 rows go one at a time from 192 elements on, in a leaner loop.
// Either way a row has its residual and bias added just before it is summed, unless the block is
// small and is added up whole. Where the block says so, and for instance norm of small maps,
// summing and writing take turns instead. row_scaler-inl.h leads from the sums to the scales.
#include "kernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/loops/normalize_rows.cc"
#include <hwy/foreach_target.h>

#include "kernels/loops/map-inl.h"
#include "kernels/loops/row_scaler-inl.h"

HWY_BEFORE_NAMESPACE();
namespace axn::HWY_NAMESPACE {
namespace {

template <typename S, Centring kCentring, typename Y = S>
using Plain = Form<S, By::kRow, By::kColumn, Extras::kNone, kCentring, Y>;

// The least number of rows from the one that is written to the one that is summed. Each more hides
// part of the way to the scales, which gains rows of up to 2 kB a quarter. Longer ones need that
// less, and one more of them would push others out of L1.
constexpr int64_t lag_for(int64_t row_bytes) {
  return row_bytes <= 2048 ? 3 : (row_bytes < 6144 ? 2 : 1);
}

// What a row prefetches while it is written counts from the one that is summed, so many rows on.
HWY_INLINE int64_t past_rows(const Block& block, int64_t ahead, int64_t rows) {
  return ahead == 0 ? 0 : ahead + rows * block.x.pitch;
}

// What a loop prefetches while it sums so many rows at a time.
HWY_INLINE int64_t ahead_of_summing(const Block& block, const Summands* summands, int64_t batch) {
  return summands == nullptr ? block.ahead : past_rows(block, summands->x_ahead, batch - 1);
}

// The same while it writes them, and sums nothing.
HWY_INLINE int64_t ahead_of_writing(const Block& block, const Summands* summands, int64_t batch) {
  return summands == nullptr ? past_rows(block, block.ahead, 1)
                             : past_rows(block, summands->residual_ahead, batch - 1);
}

template <typename T>
HWY_NOINLINE void write_rows(const Block& block, int64_t first, int64_t end, int64_t ahead) {
  if (block.out.data == nullptr || first >= end) return;
  Block rows = block.row_slice(first, end - first);
  rows.ahead = ahead;
  // A guarded loop may stand in for another, and reads the prescales.
  fill(rows.scales.row<T>(kPrescale), rows.rows, 1);
  write_output(rows);
}

// A loop that stops early must still leave all of x added up.
HWY_INLINE void add_later_rows(const Block& block, const Summands* summands, int64_t first) {
  if (summands != nullptr && first < block.rows) add(block, *summands, first, block.rows - first);
}

// In cache, a residual alone is added a tenth faster by the loop that sums. That needs a sum that
// is not rounded or sampled first, and a last vector that overlaps nothing.
template <class F>
HWY_INLINE bool adds_while_summing(const Block& block, const Summands* of) {
  return std::is_same_v<typename F::S, float> && !F::kPivots && of != nullptr && block.ahead == 0 &&
         of->type == Type::kF32 && of->bias.data == nullptr && of->residual.columns != 0 &&
         block.cols % lanes_of(Tag<float>()) == 0;
}

[[maybe_unused]] HWY_INLINE void add_and_sum(const Block& block, const Summands& of, int64_t r,
                                             VecD& sums, VecD& dots) {
  const Tag<float> d;
  const Cut<float> cut(block.cols);
  Cursor<const float> x(of.x, r), residual(of.residual, r);
  Cursor<float> sum(block.x, r);
  const bool fetches = block.out_ahead != 0;
  RowSums<float>::take_long(
      cut,
      [&](int64_t c, auto& a, auto& b) AXN_ALWAYS {
        a = b = hn::Add(load(d, x.get() + c), load(d, residual.get() + c));
        store(d, a, sum.get() + c);
      },
      [&]() AXN_ALWAYS {
        if (fetches) sum.prefetch(cut.group() * int64_t{sizeof(float)});  // the next group
        x.walk(cut.group()), residual.walk(cut.group()), sum.walk(cut.group());
      },
      sums, dots);
}

// Long rows go faster one at a time.
template <class F>
AXN_LOOP int64_t normalize_singly(const Block& block, const Norm& norm, const Sets& sets,
                                  const Summands* summands) {
  using S = typename F::S;
  using T = typename F::T;
  const Cut<T> cut(block.cols);
  const Reach reach(ahead_of_summing(block, summands, 1), block.out_ahead, block.streams);
  const Reach alone(ahead_of_writing(block, summands, 1), reach.out_ahead, reach.streams);
  const bool writes = block.out.data != nullptr, adds = adds_while_summing<F>(block, summands),
             apart = block.takes_turns || adds;
  const int64_t rows = block.rows,
                lag = apart || !writes ? rows : lag_for(block.cols * int64_t{sizeof(S)});
  // Whether a row's sums wait for the next row's, so that adding up lanes delays no square root.
  const bool staggers = !apart && lag > 1 && rows > 1;
  RowScaler<T> scaler(block, norm, sets);
  const WriterFor<F, Pass::kForward> writer(block);
  Cursor<const S> x(block.x, 0);
  Row<F, Pass::kForward> earlier(block, 0);
  const auto output = values_of<Pass::kForward>(earlier);
  const auto fetch_x = [&]() AXN_ALWAYS {
    if (reach.ahead != 0) prefetch_input(x, reach.ahead);
  };
  const auto fetch = [&]() AXN_ALWAYS {
    fetch_x();
    if (reach.out_ahead != 0) earlier.out.prefetch(reach.out_ahead);
  };

  struct Summed {
    LongSums sums;
    const T* pivot = nullptr;
  };
  int64_t written = 0;
  // Sums row r, and meanwhile writes the earliest that waits, if that is far enough behind.
  const auto take = [&](int64_t r) AXN_ALWAYS {
    if (HWY_UNLIKELY(summands != nullptr && !adds)) add(block, *summands, r, 1);
    const T* const pivot =
        F::kPivots ? scaler.pivot(r, summands != nullptr ? r + 1 : rows) : nullptr;
    const auto minus_pivot = hn::Set(Tag<T>(), F::kPivots ? -*pivot : 0);
    VecD sums, dots;
    const auto sum = [&](const auto& beside) AXN_ALWAYS {
      RowSums<T>::template take_long<F::kSwapped>(
          cut,
          [&](int64_t c, auto& a, auto& b)
              AXN_ALWAYS { a = b = deviation<F::kCentring, F::kSwapped>(x, c, minus_pivot); },
          [&]() AXN_ALWAYS { beside(), x.walk(cut.group()); }, sums, dots);
      x.next_row(cut.grouped);
    };
    if (adds) {
      add_and_sum(block, *summands, r, sums, dots);
    } else if (r < lag) {
      sum(fetch_x);
    } else {
      earlier.begin();
      const auto end = writer.read_end(cut, output);
      sum([&]() AXN_ALWAYS {
        writer.write_group(earlier.out.get(), output, reach.far, reach.streams, fetch);
        earlier.walk(cut.group());
      });
      if (HWY_UNLIKELY(cut.has_rest())) {
        if (reach.far) fetch();
        writer.write_rest(earlier.out.get(), cut, output, end, reach.streams);
      }
      earlier.next_row(cut.grouped), ++written;
    }
    return Summed{{F::kOnlyScales ? 0 : across(sums), across(dots)}, pivot};
  };

  Summed waiting;
  for (int64_t next = 0;; next = opaque(next) + 1) {
    Summed row = HWY_LIKELY(next < rows) ? take(next) : Summed{};
    if (staggers) std::swap(row, waiting);
    const int64_t r = staggers ? next - 1 : next;
    if (r < 0) continue;
    const bool served = scaler.template scale_one<F::kCentring>(row.pivot, row.sums, r);
    const bool goes_on = served && r + 1 < rows;
    if (HWY_LIKELY(goes_on && !apart)) continue;

    const int64_t scaled = served ? r + 1 : r, count = writes ? scaled - written : 0;
    // A call for each row costs f32 up to 7%. Conversions hide it.
    if constexpr (F::kConvertsNothing) {
      map_onwards(earlier, count, cut, alone, writer);
    } else {
      map_rows<F, Pass::kForward>(block, written, count, alone.ahead, alone.out_ahead);
    }
    written = scaled;
    if (goes_on) continue;
    add_later_rows(block, summands, next + 1);
    return scaled;
  }
}

// The same for plain f32 rows of whole groups, in cache. Their time follows the number of
// instructions, so leaving out the other cases gains up to a tenth.
// It stops before a row for which 0 will not do as a pivot.
template <class F, bool kFetchesOut>
AXN_LOOP int64_t normalize_lean(const Block& block, const Norm& norm, const Sets& sets) {
  const Cut<float> cut(block.cols);
  const int64_t rows = block.rows, out_ahead = block.out_ahead;
  const int64_t lag = std::min(rows, lag_for(block.cols * int64_t{sizeof(float)}));
  const RowScaler<float> scaler(block, norm, sets);
  const WriterFor<F, Pass::kForward> writer(block);
  Cursor<const float> x(block.x, 0);
  Row<F, Pass::kForward> earlier(block, 0);
  const auto sum = [&](const auto& beside) AXN_ALWAYS {
    const LongSums sums = RowSums<float>::take_groups<!F::kOnlyScales>(
        cut,
        [&](int64_t c, auto& a, auto& b)
            AXN_ALWAYS { a = b = in_register(load(Tag<float>(), x.get() + c)); },
        [&]() AXN_ALWAYS { beside(), x.walk(cut.group()); });
    x.next_row(cut.cols);
    return sums;
  };
  const auto scale = [&](LongSums row, int64_t r)
                         AXN_ALWAYS { return scaler.scale_lean<F::kCentring>(row, r); };
  const auto write_group = [&]() AXN_ALWAYS {
    writer.write_group(earlier.out.get(), values_of<Pass::kForward>(earlier), kFetchesOut,
                       /*streams=*/false, [&]() AXN_ALWAYS { earlier.out.prefetch(out_ahead); });
    earlier.walk(cut.group());
  };

  // With a lag over 1, the sums of the latest row wait, so that adding up lanes delays no square
  // root.
  const int64_t waits = lag > 1 ? 1 : 0;
  LongSums waiting;
  int64_t scaled = 0, written = 0;
  bool served = true;
  for (int64_t r = 0; served && r < lag; ++r) {
    waiting = sum([] {});
    if (r + waits < lag) served = scale(waiting, r), scaled += served;
  }
  if (served) {
    for (const int64_t last = rows - waits; scaled < last; scaled = opaque(scaled + 1)) {
      earlier.begin();
      const LongSums next = sum(write_group);
      earlier.next_row(cut.cols);
      if (waits == 0) waiting = next;
      if (HWY_UNLIKELY(!scale(waiting, scaled))) {
        written = 1;
        break;
      }
      waiting = next;
    }
    written += scaled + waits - lag;
    if (waits != 0) scaled += scale(waiting, scaled);
  }
  for (; written < scaled; ++written, earlier.next_row(cut.cols)) {
    earlier.begin();
    for (int64_t k = cut.groups; k != 0; --k) write_group();
  }
  return scaled;
}

// Sums the batch from row r on, and writes as many rows from `earlier` on. They have kVectors
// vectors, or any length if that is 0.
template <class F, int kVectors>
AXN_LOOP void sum_and_write(const Block& block, int64_t r, int64_t earlier, int64_t count,
                            int64_t ahead, const typename F::T* pivots,
                            RowSums<typename F::T>& sums) {
  const Cut<typename F::T> cut(block.cols);
  Cursor<const typename F::S> x(block.x, r);
  const Reach reach(past_rows(block, ahead, r - earlier), block.out_ahead, block.streams);
  const WriterFor<F, Pass::kForward> writer(block);
  WholeRow<F, Pass::kForward, kVectors> row(block, earlier);
  for (int64_t i = 0; i < count; i = opaque(i) + 1) {
    if constexpr (kVectors == 0) {
      const auto output = values_of<Pass::kForward>(row);
      const auto fetch = [&]() AXN_ALWAYS { reach.prefetch<Pass::kForward>(row); };
      row.begin();
      const auto end = writer.read_end(cut, output);
      measure_row<F::kCentring, 0, F::kSwapped>(x, cut, pivots, sums, i, [&]() AXN_ALWAYS {
        writer.write_group(row.out.get(), output, reach.far, reach.streams, fetch);
        row.walk(cut.group());
      });
      if (cut.has_rest()) {
        if (reach.far) fetch();
        writer.write_rest(row.out.get(), cut, output, end, reach.streams);
      }
      row.next_row(cut.grouped);
    } else {
      measure_row<F::kCentring, kVectors>(x, cut, pivots, sums, i, [] {});
      map_unrolled_row<kVectors>(row, cut.cols, reach, writer);
    }
  }
}

// Short rows that 0 serves for a pivot. One loop also finds their scales, since stores run dry
// during a call for each batch. It stops before a batch that needs more.
template <class F, int kVectors>
AXN_LOOP int64_t sum_scale_and_write(const Block& block, const Norm& norm, const Sets& sets) {
  constexpr int64_t kBatch = FoldedSums::kRows;
  // Unrolled rows are too quick to hide both a fold and a square root, so a batch lies between.
  constexpr bool kStaggered = kVectors != 0;
  constexpr int64_t kLag = kStaggered ? 2 * kBatch : kBatch;
  const Cut<float> cut(block.cols);
  const int64_t rows = block.rows;
  const Reach reach(past_rows(block, block.ahead, kLag), block.out_ahead, block.streams);
  const RowScaler<float> scaler(block, norm, sets);
  const WriterFor<F, Pass::kForward> writer(block);
  Cursor<const typename F::S> x(block.x, 0);
  WholeRow<F, Pass::kForward, kVectors> earlier(block, 0);
  // Past the last row, these keep what the batch before left there.
  RowSums<float> sums;
  FoldedSums folded{};
  for (int64_t r = 0; r < rows + kLag; r += kBatch) {
    const int64_t to_sum = rows - r, to_write = r < kLag ? 0 : to_sum + kLag;
    for (int64_t i = 0; i < kBatch; i = opaque(i) + 1) {
      if (HWY_LIKELY(i < to_sum))
        measure_row<F::kCentring, kVectors>(x, cut, static_cast<const float*>(nullptr), sums, i,
                                            [] {});
      if (HWY_UNLIKELY(i >= to_write)) continue;
      if constexpr (kVectors == 0) {
        map_onwards(earlier, 1, cut, reach, writer);
      } else {
        map_unrolled_row<kVectors>(earlier, cut.cols, reach, writer);
      }
    }
    const int64_t next = r + kBatch - kLag;  // to be written
    if (!kStaggered) sums.fold_into<!F::kOnlyScales>(folded.sums, folded.dots);
    if (0 <= next && next < rows && HWY_UNLIKELY(!scaler.scale_folded<F::kCentring>(folded, next)))
      return next;
    if (kStaggered) sums.fold_into<!F::kOnlyScales>(folded.sums, folded.dots);
  }
  return rows;
}

// Takes all rows through a measure_batch() and a sum_and_write(). Forms share this for its size.
template <typename T, Centring kCentring, class SumAlone, class Both>
AXN_LOOP int64_t run_batches(const Block& block, const Norm& norm, const Sets& sets,
                             const Summands* summands, SumAlone sum_alone, Both both, bool apart) {
  const int64_t rows = block.rows, row_bytes = block.cols * size_of(block.type);
  // Turns that each prefetch another summand keep memory a fifth busier at a quarter of the length.
  const bool hurries = summands != nullptr && summands->residual_ahead != 0;
  const int64_t batch = RowSums<T>::batch_for(hurries ? 4 * row_bytes : row_bytes),
                ahead = ahead_of_summing(block, summands, batch);
  const int64_t lag =
      block.out.data == nullptr || apart ? rows : std::max(batch, lag_for(row_bytes));
  RowScaler<T> scaler(block, norm, sets);
  RowSums<T> sums;
  int64_t scaled = 0, r = 0;
  while (scaled == r && r < rows) {
    const int64_t count = std::min(batch, rows - r);
    if (summands != nullptr) add(block, *summands, r, count);
    const int64_t readable = summands != nullptr || ahead != 0 ? r + count : rows;
    const T* const pivots =
        kCentring == Centring::kPivot ? scaler.pivots(r, count, readable) : nullptr;
    r < lag ? sum_alone(block, r, count, ahead, pivots, sums)
            : both(block, r, r - lag, count, ahead, pivots, sums);
    scaled += scaler.template scale<kCentring>(sums, pivots, r, count);
    if (apart) write_rows<T>(block, r, scaled, ahead_of_writing(block, summands, batch));
    r += count;
  }
  add_later_rows(block, summands, r);
  if (!apart) write_rows<T>(block, std::max<int64_t>(r - lag, 0), scaled, block.ahead);
  return scaled;
}

// Serves any rows.
template <class F>
int64_t normalize_batches(const Block& block, const Norm& norm, const Sets& sets,
                          const Summands* summands) {
  using T = typename F::T;
  // Instance norm has unrolled loops only for each pass alone. They gain small maps up to a third.
  using Summed = Plain<typename F::S, F::kCentring>;
  const bool unrolls_apart =
      F::kParameters == By::kRow &&
      block.cols <= most_unrolled<Summed, Pass::kMeasure>() * lanes_of(Tag<T>());
  // Only write_output knows seams, and two types beside parameters by row.
  const bool apart = block.takes_turns || block.seams != nullptr || unrolls_apart ||
                     (F::kParameters == By::kRow && block.mixed);
  const auto both = with_vectors<F, Pass::kForward>(block, [&](auto vectors) AXN_ALWAYS {
    if constexpr (F::kCanUnzip && F::kPlain && vectors == 0) {
      if (block.unzipped_gamma != nullptr) return sum_and_write<Unzipped<F>, 0>;
    }
    return sum_and_write<F, vectors>;
  });
  return run_batches<T, F::kCentring>(block, norm, sets, summands, measure_batch_for<Summed>(block),
                                      both, apart);
}

template <class F>
int64_t normalize_long(const Block& block, const Norm& norm, const Sets& sets,
                       const Summands* summands) {
  if constexpr (F::kCanUnzip && !F::kUnzipped) {
    if (block.unzipped_gamma != nullptr)
      return normalize_singly<Unzipped<F>>(block, norm, sets, summands);
  }
  return normalize_singly<F>(block, norm, sets, summands);
}

template <class F>
HWY_INLINE auto lean_loop_for(const Block& block) {
  // Only such stores gain by prefetching in cache.
  constexpr bool kStoresLines = kVectorBytes<float> == kCacheLine;
  return block.out_ahead != 0 ? normalize_lean<F, kStoresLines> : normalize_lean<F, false>;
}

[[maybe_unused]] HWY_INLINE bool suits_lean(const Block& block, const Norm& norm) {
  // Shorter rows are faster in batches.
  constexpr int64_t kLeastCols = 192;
  const bool plain = block.ahead == 0 && !block.streams && !block.takes_turns &&
                     block.out.data != nullptr &&
                     norm.kind == (block.only_scales ? Kind::kRms : Kind::kStandard);
  return plain && block.cols >= kLeastCols && block.cols % Cut<float>::group() == 0;
}

// Scales around a pivot take twice as long to find, so batches still gain up to a fifth at twice
// the length of short rows. A few rows would only wait for their batch. Loops that convert are
// about as fast in batches at any length.
template <class F>
int64_t normalize_off_centre(const Block& block, const Norm& norm, const Sets& sets,
                             const Summands* summands) {
  if constexpr (F::kConvertsNothing) {
    // A batch of such rows has no more.
    constexpr int64_t kLeastRows = 16;
    if (!RowSums<float>::is_short(block.cols / 2) || block.rows < kLeastRows)
      return normalize_long<F>(block, norm, sets, summands);
  }
  return normalize_batches<F>(block, norm, sets, summands);
}

// Gives rest() the rows that a loop without pivots has left, after it added them all up.
template <class Rest>
HWY_INLINE int64_t carry_on(const Block& block, const Norm& norm, const Sets& sets, int64_t done,
                            bool off_centre, Rest rest) {
  if (done > 0) block.scales.row<float>(kPivot)[done - 1] = 0;
  if (done == block.rows) return done;
  Block rows = block.row_slice(done, block.rows - done);
  rows.off_centre = off_centre;
  return done + rest(rows, norm, {sets.sums, sets.moments, sets.stats.from(done), {}}, nullptr);
}

// `Lean` is the form without pivots.
template <class Lean, class F>
int64_t normalize_short(const Block& block, const Norm& norm, const Sets& sets,
                        const Summands* summands) {
  // Conversions hide all that the loop saves, unless that includes a pivot.
  if constexpr (!HWY_HAVE_SCALABLE && std::is_same_v<typename F::S, typename F::Y> &&
                (F::kConvertsNothing || F::kPivots)) {
    // Fewer rows would gain less than a failed try costs.
    constexpr int64_t kLeastRows = 8 * FoldedSums::kRows;
    if (block.rows >= kLeastRows && block.cols > kNarrow && !block.off_centre &&
        summands == nullptr && block.out.data != nullptr) {
      const auto loop = with_vectors<F, Pass::kForward>(block, [](auto vectors) AXN_ALWAYS {
        constexpr bool kIsNarrow = vectors * hn::MaxLanes(Tag<float>()) <= kNarrow;
        return sum_scale_and_write < Lean, kIsNarrow ? 0 : int{vectors} > ;
      });
      return carry_on(block, norm, sets, loop(block, norm, sets), /*off_centre=*/false,
                      normalize_batches<F>);
    }
  }
  return normalize_batches<F>(block, norm, sets, summands);
}

template <typename S, typename Y>
int64_t normalize_plain(const Block& block, const Norm& norm, const Sets& sets,
                        const Summands* summands) {
  using Scaled = Plain<S, Centring::kNone, Y>;
  // A pivot is a third of the arithmetic, and most rows need none.
  using Shifted = Plain<S, Centring::kShift, Y>;
  using Pivoted = Plain<S, Centring::kPivot, Y>;
  // A y that is wider than x is too rare for the size of the other loops.
  if (sizeof(Y) > sizeof(S) || block.seams != nullptr) {
    return (block.only_scales ? normalize_batches<Scaled>
                              : normalize_batches<Pivoted>)(block, norm, sets, summands);
  }
  // Conversions would hide what the lean loop saves.
  if constexpr (Scaled::kConvertsNothing) {
    if (summands == nullptr && !block.off_centre && suits_lean(block, norm)) {
      const auto loop =
          block.only_scales ? lean_loop_for<Scaled>(block) : lean_loop_for<Shifted>(block);
      return carry_on(block, norm, sets, loop(block, norm, sets), /*off_centre=*/true,
                      normalize_plain<S, Y>);
    }
  }
  if (RowSums<float>::is_short(block.cols)) {
    return (block.only_scales ? normalize_short<Scaled, Scaled>
                              : normalize_short<Shifted, Pivoted>)(block, norm, sets, summands);
  }
  if (block.only_scales) return normalize_long<Scaled>(block, norm, sets, summands);
  if (block.off_centre) return normalize_off_centre<Pivoted>(block, norm, sets, summands);
  const int64_t done = normalize_long<Shifted>(block, norm, sets, summands);
  return carry_on(block, norm, sets, done, /*off_centre=*/true, normalize_off_centre<Pivoted>);
}

template <typename S>
int64_t normalize(const Block& block, const Norm& norm, const Sets& sets,
                  const Summands* summands) {
  if (block.parameters == By::kRow && block.out.data != nullptr) {
    return normalize_batches<Form<S, By::kRow, By::kRow, Extras::kFused>>(block, norm, sets,
                                                                          summands);
  }
  if (block.extras == Extras::kNone) {
    // The others serve for f64 and the frugal targets, which gain too little for the size.
    if constexpr (!kFrugal && !std::is_same_v<S, double>) {
      return with_y<S>(block, [&](auto y) AXN_ALWAYS {
        return normalize_plain<S, decltype(y)>(block, norm, sets, summands);
      });
    } else if (block.only_scales) {
      return normalize_batches<Plain<S, Centring::kNone>>(block, norm, sets, summands);
    }
  }
  return normalize_batches<Form<S, By::kRow, By::kColumn, Extras::kFused>>(block, norm, sets,
                                                                           summands);
}

// While L1 holds everything, adding first gains up to a fifth, since the rows can then overlap.
// From L2, so do loops that convert, and short rows that can then try to do without pivots.
bool adds_first(const Block& block) {
  constexpr int64_t kInL1 = 4096, kInL2 = 131072;
  const bool gains_more =
      size_of(block.type) == 2 || (!block.only_scales && RowSums<float>::is_short(block.cols));
  const int64_t most = gains_more && block.ahead == 0 ? kInL2 : kInL1;
  return block.rows > 1 && block.rows * block.cols <= most;
}

}  // namespace

int64_t normalize_rows(const Block& block, const Norm& norm, const Sets& sets,
                       const Summands* summands) {
  if (summands != nullptr && adds_first(block))
    add(block, *std::exchange(summands, nullptr), 0, block.rows);
  return with_storage(block.type, [&](auto s) AXN_ALWAYS {
    return normalize<decltype(s)>(block, norm, sets, summands);
  });
}

}  // namespace axn::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
