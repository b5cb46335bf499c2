// Turns the sums of whole rows into their scales, a batch at a time, and chooses their pivots.
//
// A row is summed around the first of these pivots that proves to be near its mean:
//
//   1. 0, which serves nearly every row that enters a layer norm. A narrow row, of at most 32
//      elements, skips this: its mean often strays, and its sample costs little. So does an image
//   2. the mean of a sample
//   3. the mean that those sums found
//
// So its bits depend on nothing but itself. A row may skip the first try, as a guess: a short one
// after a batch that was clearly off centre, and a long one by its sample. If its sums do not prove
// that 0 would have failed, it starts over.
#if defined(AXN_ROW_SCALER_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef AXN_ROW_SCALER_INL_H
#undef AXN_ROW_SCALER_INL_H
#else
#define AXN_ROW_SCALER_INL_H
#endif

#include "kernels/loops/sum-inl.h"
#include "kernels/sets/sets-inl.h"

HWY_BEFORE_NAMESPACE();
namespace axn::HWY_NAMESPACE {

// On rows of noise up to this wide, 0 fails for so many that trying it would not pay.
inline constexpr int64_t kNarrow = 32;

template <typename T>
class RowScaler {
 public:
  HWY_INLINE RowScaler(const Block& block, const Norm& norm, const Sets& sets)
      : block_(block), norm_(norm), sets_(sets) {}

  // What to sum a batch around. Rows before `known` may be read.
  HWY_INLINE const T* pivots(int64_t first, int64_t count, int64_t known) {
    return guesses_ ? samples(first, count, known) : kZeros;
  }

  // The same for one long row, whose own sample makes a better guess than the row before it.
  HWY_INLINE const T* pivot(int64_t r, int64_t known) {
    if (!centres_) return kZeros;
    const T* const sample = samples(r, 1, known);
    return std::abs(*sample) < farthest_zero_ ? kZeros : sample;
  }

  // From sums around those pivots, or around 0 if the loop has none. Returns how many rows it
  // scaled. The next one needs guarded loops, or else a loop with pivots.
  template <Centring kCentring>
  AXN_LOOP int64_t scale(RowSums<T>& sums, const T* pivots, int64_t first, int64_t count) {
    bool done = true;
    sums.template finish<kCentring != Centring::kNone>(
        count, block_.cols, [&](auto /*tag*/, int64_t i, auto sum, auto squares) AXN_ALWAYS {
          done &= try_to_scale<kCentring>(pivots, sum, squares, first + i, count - i);
        });
    if (HWY_LIKELY(done)) return count;
    return kCentring == Centring::kShift ? 0 : start_over(sums, pivots == kZeros, first, count);
  }

  // The same for one long row.
  template <Centring kCentring>
  HWY_INLINE bool scale_one(const T* pivots, LongSums row, int64_t r) {
    const hn::CappedTag<double, 1> d;
    const auto sum = hn::Set(d, row.sum), squares = hn::Set(d, row.dot);
    if (HWY_LIKELY(try_to_scale<kCentring>(pivots, sum, squares, r, 1))) return true;
    if (is_hidden(r)) return true;
    return kCentring != Centring::kShift &&
           start_one_over(row, kCentring == Centring::kPivot && pivots == kZeros, r);
  }

  // The first try alone on one row, in half the instructions. It stores no pivot, and knows no L2
  // norm, nor a beta without a mean.
  template <Centring kCentring>
  HWY_INLINE bool scale_lean(LongSums row, int64_t r) const {
    constexpr bool kCentres = kCentring != Centring::kNone;
    const double mean = row.sum * share_, excess = row.sum * mean;
    const double m2 = kCentres ? row.dot - excess : row.dot;
    const double rstd = hn::GetLane(
        hn::Sqrt(hn::Set(hn::CappedTag<double, 1>(), size_ / (m2 + size_ * norm_.eps))));
    rstds_[r] = static_cast<T>(rstd);
    if (kCentres) shifts_[r] = static_cast<T>(-(mean * rstd));
    if (HWY_UNLIKELY(saves_)) means_[r] = kCentres ? mean : 0, factors_[r] = rstd;
    return (HWY_LIKELY(row.dot > kLeast) || row.dot == flat_) && HWY_LIKELY(row.dot < most_) &&
           (!kCentres || HWY_LIKELY(excess <= m2 * norm_.tolerance));
  }

  // The first try alone, for a loop without pivots. Returns whether it served all these rows.
  template <Centring kCentring>
  HWY_INLINE bool scale_folded(const FoldedSums& rows, int64_t first) const {
    const Doubles d;
    bool done = true;
    HWY_UNROLL(4)
    for (int64_t i = 0; i < FoldedSums::kRows; i += lanes_of(d)) {
      done &= scale_around_zero<kCentring, /*kSparing=*/true>(
          hn::Load(d, rows.sums + i), hn::Load(d, rows.dots + i), first + i);
    }
    return done;
  }

 private:
  // Far more than the rounding errors by which sums around two pivots can disagree.
  static constexpr double kMargin = 1.01;
  static constexpr double kLeast = sizeof(T) == 4 ? 0x1p-90 : 0x1p-700;  // sum of squares
  static constexpr T kZeros[RowSums<T>::kBatch] = {};

  // Such a row may hold anything, and any scales will do for it.
  HWY_INLINE bool is_hidden(int64_t r) const { return *block_.kept.row(r) == std::byte{}; }

  // Squares within these limits, and an eps that is, leave nothing near the ends of T. Those of
  // padding are 0, and then is_near() holds only if the sum is too.
  template <class V>
  HWY_INLINE auto in_range(V squares) const {
    const hn::DFromV<V> d;
    const auto not_tiny =
        hn::Or(hn::Gt(squares, hn::Set(d, kLeast)), hn::Eq(squares, hn::Set(d, flat_)));
    return hn::And(not_tiny, hn::Lt(squares, hn::Set(d, most_)));
  }

  // `excess` is what the distance from the pivot to the mean adds to the sum of squares.
  template <class V>
  HWY_INLINE auto is_near(V excess, V m2) const {
    return hn::Le(excess, hn::Mul(m2, hn::Set(hn::DFromV<V>(), norm_.tolerance)));
  }

  template <class V>
  HWY_INLINE void store_all(V pivot, V offset, V m2, int64_t i) const {
    const hn::DFromV<V> d;
    const V rstd = factor_of(norm_.kind, hn::Set(d, size_), m2, hn::Set(d, norm_.eps));
    store(d, hn::Add(pivot, offset), sets_.stats[kCentre] + i);
    store(d, rstd, sets_.stats[kFactor] + i);
    store_scales<T>(pivot, offset, rstd, block_.scales, i);
  }

  // Stores the scales of rows that were summed around `pivots`, whatever becomes of them. Returns
  // which are right, and clears `off_centre` unless 0 would clearly have failed for all.
  template <class V>
  HWY_INLINE auto scale_around(const T* pivots, V sum, V squares, int64_t i, int64_t count,
                               bool& off_centre) const {
    const hn::DFromV<V> d;
    const auto valid = first_lanes(d, count);
    const V pivot = hn::IfThenElseZero(valid, load(d, pivots));
    const V zero = hn::Zero(d), offset = hn::Add(hn::Mul(sum, hn::Set(d, share_)), zero);
    const V excess = hn::Mul(sum, offset), m2 = hn::Sub(squares, excess),
            mean = hn::Add(pivot, offset);
    // Subtracting a pivot rounds, and least so if it is the mean.
    const V nearest = hn::IfThenZeroElse(hn::Eq(pivot, zero), rounded_to<T>(mean));
    store_all(nearest, hn::Add(hn::Sub(pivot, nearest), offset), m2, i);
    const auto right = hn::And(in_range(squares), is_near(excess, m2));
    if (skips_zero_) return right;

    const V from_zero = hn::Mul(hn::Mul(mean, mean), hn::Set(d, size_ * (1 / kMargin)));
    const V most_squares = hn::Mul(hn::Add(from_zero, m2), hn::Set(d, 2));
    const auto clearly = hn::AndNot(is_near(from_zero, m2), in_range(most_squares));
    off_centre &= hn::AllFalse(d, hn::AndNot(clearly, valid));
    return right;
  }

  // Stores the scales of the rows from i on, and returns whether they will do.
  template <Centring kCentring, class V>
  HWY_INLINE bool try_to_scale(const T* pivots, V sum, V squares, int64_t i, int64_t count) const {
    const hn::DFromV<V> d;
    if (kCentring == Centring::kPivot && pivots != kZeros) {
      bool off_centre = true;
      return hn::AllTrue(d, scale_around(sampled() + i, sum, squares, i, count, off_centre)) &&
             off_centre;
    }
    return scale_around_zero<kCentring>(sum, squares, i);
  }

  // If it is `kSparing`, it stores only what this loop and the caller will read. The other stores
  // would cost short rows 5%.
  template <Centring kCentring, bool kSparing = false, class V>
  HWY_INLINE bool scale_around_zero(V sum, V squares, int64_t i) const {
    constexpr bool kCentres = kCentring != Centring::kNone;
    const hn::DFromV<V> d;
    const V zero = hn::Zero(d), mean = hn::Mul(sum, hn::Set(d, share_)),
            excess = hn::Mul(sum, mean);
    const V offset = kCentres ? hn::Add(mean, zero) : zero,
            m2 = kCentres ? hn::Sub(squares, excess) : squares;
    if constexpr (kSparing) {
      const V rstd = factor_of(norm_.kind, hn::Set(d, size_), m2, hn::Set(d, norm_.eps));
      store(d, rstd, rstds_ + i);
      if (kCentres) store(d, hn::Neg(hn::Mul(offset, rstd)), shifts_ + i);
      if (HWY_UNLIKELY(saves_)) store(d, offset, means_ + i), store(d, rstd, factors_ + i);
    } else {
      store_all(zero, offset, m2, i);
    }
    return hn::AllTrue(
        d, kCentres ? hn::And(in_range(squares), is_near(excess, m2)) : in_range(squares));
  }

  // Forward has no other use for this row of the scales.
  T* sampled() const { return block_.scales.row<T>(kMeanG); }

  HWY_INLINE const T* samples(int64_t first, int64_t count, int64_t known) {
    if (first + count > sampled_) {
      const int64_t rows = std::min(RowSums<T>::batch(), known - first);
      take_samples(first, rows, sampled() + first);
      sampled_ = first + rows;
    }
    return sampled() + first;
  }

  HWY_INLINE void take_samples(int64_t first, int64_t count, T* means) const {
    sample_rows(block_, first, count, norm_.of_images, means);
  }

  HWY_NOINLINE void sum_around(const T* pivots, RowSums<T>& sums, int64_t first,
                               int64_t count) const {
    // Asking for the type here lets this class compile once for all that T serves.
    with_storage(block_.type, [&](auto s) AXN_ALWAYS {
      using Plain = Form<decltype(s), By::kRow, By::kColumn, Extras::kNone>;
      if constexpr (std::is_same_v<typename Plain::T, T>)
        measure_batch_for<Plain>(block_)(block_, first, count, 0, pivots, sums);
    });
    sums.template close<true>(count, block_.cols);
  }

  // From sums around 0: the rows for which that is too far get their samples for pivots. Returns
  // whether there are any.
  HWY_INLINE bool leave_zero(RowSums<T>& sums, int64_t first, int64_t count, T* pivots) const {
    take_samples(first, count, pivots);
    bool moved = false;
    sums.template visit<true>(
        count, block_.cols, [&](auto d, int64_t i, auto sum, auto squares) AXN_ALWAYS {
          const auto excess = hn::Mul(sum, hn::Mul(sum, hn::Set(d, share_)));
          const auto far = hn::AndNot(is_near(excess, hn::Sub(squares, excess)), in_range(squares));
          store(d, hn::IfThenElseZero(far, load(d, pivots + i)), pivots + i);
          moved |= !hn::AllFalse(d, far);
        });
    return moved;
  }

  // Goes through the pivots in order. A row that is right keeps its own, and so its bits. Which
  // rows those are is unpredictable, so nothing here branches on a single one.
  AXN_LOOP int64_t start_over(RowSums<T>& sums, bool are_around_zero, int64_t first,
                              int64_t count) {
    constexpr int64_t kRoom = RowSums<T>::kBatch + hn::MaxLanes(Tag<T>());
    T pivots[kRoom] = {}, rights[kRoom];
    if (skips_zero_) {
      std::copy_n(sampled() + first, count, pivots);
    } else {
      if (!are_around_zero) sum_around(kZeros, sums, first, count);
      if (leave_zero(sums, first, count, pivots)) sum_around(pivots, sums, first, count);
    }
    for (const bool last : {false, true}) {
      bool all_right = true, moved = false, off_centre = true;
      sums.template visit<true>(
          count, block_.cols, [&](auto d, int64_t i, auto sum, auto squares) AXN_ALWAYS {
            const auto right =
                scale_around(pivots + i, sum, squares, first + i, count - i, off_centre);
            store(d, hn::IfThenElseZero(right, hn::Set(d, 1)), rights + i);
            if (hn::AllTrue(d, right)) return;
            const auto far = hn::AndNot(right, in_range(squares));
            const auto mean = load(d, sets_.stats[kCentre] + first + i);
            store(d, hn::IfThenElse(far, mean, load(d, pivots + i)), pivots + i);
            all_right = false, moved |= !hn::AllFalse(d, far);
          });
      guesses_ = skips_zero_ || (off_centre && all_right && !last);
      if (all_right) return count;
      if (last || !moved) break;
      sum_around(pivots, sums, first, count);
    }
    int64_t done = 0;
    while (done < count &&
           (rights[done] != 0 || is_hidden(first + done) || scale_with_care(sums, first + done)))
      ++done;
    return done;
  }

  HWY_NOINLINE bool start_one_over(LongSums row, bool is_around_zero, int64_t r) {
    RowSums<T> sums;
    sums.template keep_long<true>(0, row);
    if (start_over(sums, is_around_zero, r, 1) == 0) return false;
    if (!skips_zero_)
      farthest_zero_ = static_cast<T>(std::sqrt(norm_.tolerance) / sets_.stats[kFactor][r]);
    return true;
  }

  // The general kernels, for a row that is constant or near the ends of T. They write whole
  // vectors, so they work in the room past the last row. Returns false if it needs guarded loops.
  // It overwrites `sums`, since the stack has no room for a second batch.
  HWY_NOINLINE bool scale_with_care(RowSums<T>& sums, int64_t r) {
    const Sets own{sets_.sums, sets_.moments, sets_.stats.from(block_.rows),
                   block_.row_slice(block_.rows, 0).scales};
    fill(own.scales.row<T>(kPivot), 1, 0);
    fill(own.scales.row<T>(kPrescale), 1, 1);
    fill(own.sums[kTerms], 1, size_);
    for (int round = 1, findings = kOffCentre; findings != 0; ++round) {
      if (findings != kOffCentre || round > kMostRounds) return false;
      sum_around(own.scales.row<T>(kPivot), sums, r, 1);
      fill(own.sums[kSum], 1, 0);
      fill(own.sums[kDot], 1, 0);
      sums.template visit<true>(
          1, block_.cols, [&](auto /*tag*/, int64_t /*i*/, auto sum, auto dot) AXN_ALWAYS {
            *own.sums[kSum] = hn::GetLane(sum), *own.sums[kDot] = hn::GetLane(dot);
          });
      findings = review(norm_, own, 1, {});
    }
    standardize(norm_, own.moments, 1, own.stats);
    if (set_scales(norm_, own.stats, 1, own.scales) != 0) return false;
    for (const int part : {kPivot, kRstd, kShift})
      block_.scales.row<T>(part)[r] = *own.scales.row<T>(part);
    for (const int part : {kCentre, kFactor}) sets_.stats[part][r] = *own.stats[part];
    return true;
  }

  const Block& block_;
  const Norm norm_;
  const Sets sets_;
  T* const rstds_ = block_.scales.row<T>(kRstd);
  T* const shifts_ = block_.scales.row<T>(kShift);
  double *const means_ = sets_.stats[kCentre], *const factors_ = sets_.stats[kFactor];
  const bool saves_ = block_.saves;
  // The other kinds subtract nothing, so their pivots must be 0.
  const bool centres_ = norm_.kind == Kind::kStandard;
  const bool skips_zero_ = centres_ && (block_.cols <= kNarrow || norm_.of_images);
  bool guesses_ = skips_zero_ || (centres_ && block_.off_centre);
  const double size_ = static_cast<double>(block_.cols);
  const double share_ = centres_ ? 1 / size_ : 0;
  const double most_ = norm_.eps > 0x1p90 ? 0 : (sizeof(T) == 4 ? 0x1p120 : 0x1p700);
  // The sum of squares of a row that is flat, if that is all there is to know of it.
  const double flat_ = sizeof(T) == 4 && !norm_.tiny_matters ? 0 : -1;

  // The largest mean that 0 would serve, in a row like the last that started over.
  T farthest_zero_ = 0;
  int64_t sampled_ = 0;  // where the samples end
};

}  // namespace axn::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
