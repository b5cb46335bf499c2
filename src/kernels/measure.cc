// The moments of one block, which is one step of Welford's recurrence; `merge` is the other.
//
// Each slot's deviations from a guessed pivot are summed, with their squares. That is accurate only
// if the pivot is near the mean, which the sums themselves reveal. A slot whose pivot was off is
// summed again around its mean while it is still in cache, and one whose squares left the range of
// f32 is summed again in f64. The means are the next block's pivots, so most blocks are read once.
#include "kernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/measure.cc"
#include <hwy/foreach_target.h>

#include "kernels/columns-inl.h"
#include "kernels/entries-inl.h"
#include "kernels/forward-inl.h"
#include "kernels/runs-inl.h"
#include "kernels/sets-inl.h"

HWY_BEFORE_NAMESPACE();
namespace axn::HWY_NAMESPACE {
namespace {

void sum_deviations_in_f64(const Panel& panel, double* sums, double* squares) {
  with_storage(panel.type, [&](auto s) HWY_ATTR {
    using Body = Deviations<decltype(s), General>;
    panel.slots == Along::kRuns ? sum_runs<Body, double>(panel, sums, squares)
                                : sum_columns<Body, double>(panel, sums, squares);
  });
}

// A slot's state, kept in the kTerms row of its sums. Also a set of such states, as bits.
enum Verdict { kSettled = 0, kOffCentre = 1, kOutOfRange = 2 };

// Measures the slots of a panel whose compute type is T, adding in f64 if kWide.
template <typename T, bool kWide>
class Measurement {
 public:
  Measurement(const Panel& panel, const Norm& norm, Centring& centring, Table moments)
      : panel_(panel), norm_(norm), centring_(centring), sums_(centring.sums), moments_(moments) {
    panel_.scales = {centring.pivots, 0};
    panel_.lift = norm.lift;
  }

  void run() {
    fill(sums_[kSum], slots_, 0);
    fill(sums_[kDot], slots_, 0);
    // A stack spans so much that the last one says little about it.
    if (!kWide && (!centring_.guessed || panel_.layers > 1))
      guess_pivots(panel_, norm_.kind, centring_.pivots);
    centring_.guessed = true;
    panel_.centred = norm_.kind == Kind::kStandard;
    sum(panel_, 0);
    finish();
    if (panel_.centred) follow_means();
  }

  // The next block's mean is likely near this one's, if that had elements enough.
  void follow_means() const {
    const Doubles d;
    for (int64_t i = 0; i < slots_; i += lanes_of(d)) {
      const auto mean = hn::Mul(load(d, moments_[kMean] + i), hn::Set(d, 1 / norm_.lift));
      const auto finite = hn::Le(hn::Abs(mean), hn::Set(d, std::numeric_limits<T>::max()));
      const auto telling =
          hn::And(finite, hn::Ge(load(d, moments_[kCount] + i), hn::Set(d, kSample)));
      store(d, hn::IfThenElse(telling, mean, load(d, pivots() + i)), pivots() + i);
    }
  }

  // Goes on from the first sums.
  void finish() {
    count(panel_, moments_[kCount]);
    const int verdicts = review(/*all=*/true);
    if (verdicts != kSettled) settle(verdicts);
  }

 private:
  // Each round gains 20 bits on the mean or more, which crosses the range of f64 in this many.
  static constexpr int kMaxRounds = 64;
  static constexpr bool kNarrow = sizeof(T) == 4 && !kWide;

  bool runs() const { return panel_.slots == Along::kRuns; }
  T* pivots() const { return reinterpret_cast<T*>(centring_.pivots); }
  bool is(int64_t slot, Verdict verdict) const {
    return sums_[kTerms][slot] == double{1} * verdict;
  }

  // Whether the vector of slots that starts here is.
  bool all_settled(int64_t slot) const {
    const Doubles d;
    return hn::AllTrue(d, hn::Eq(load(d, sums_[kTerms] + slot), hn::Zero(d)));
  }

  // The first slot with this verdict from `slot` on, or the number of slots.
  int64_t find(Verdict verdict, int64_t slot) const {
    const int64_t n = lanes_of(Doubles());
    while (slot < slots_ && !is(slot, verdict))
      slot += (slot & (n - 1)) == 0 && all_settled(slot) ? n : 1;
    return std::min(slot, slots_);
  }

  Panel slice(int64_t first, int64_t n) const {
    return runs() ? panel_.row_slice(first, n) : panel_.column_slice(first, n);
  }

  void sum(const Panel& part, int64_t first) const {
    (kWide ? sum_deviations_in_f64 : sum_deviations)(part, sums_[kSum] + first,
                                                     sums_[kDot] + first);
  }

  // Squares below 2^-126 lose bits, which shows unless their mean is well above that. They arise
  // only around a tiny pivot, and sums of exactly 0 are right enough beside a real eps.
  HWY_INLINE hn::Mask<Doubles> out_of_range(VecD n, VecD pivot, VecD sum, VecD squares) const {
    const Doubles d;
    auto underflow = hn::And(hn::Lt(squares, hn::Mul(n, hn::Set(d, 0x1p-120))),
                             hn::Lt(hn::Abs(pivot), hn::Set(d, 0x1p-30)));
    if (!norm_.tiny_matters) underflow = hn::AndNot(hn::Eq(sum, hn::Zero(d)), underflow);
    return hn::Or(underflow, hn::Not(hn::Lt(squares, hn::Set(d, 0x1p1000))));
  }

  // Turns sums into moments, and moves the pivots that were off. Returns the verdicts.
  int review(bool all) const {
    const Doubles d;
    const auto zero = hn::Zero(d);
    const auto limit = hn::Set(d, tolerance(panel_));
    int verdicts = kSettled;
    for (int64_t i = 0; i < slots_; i += lanes_of(d)) {
      if (!all && all_settled(i)) continue;
      const auto n = load(d, moments_[kCount] + i);
      const auto one = hn::Set(d, 1), squares = load(d, sums_[kDot] + i);
      const auto sum = norm_.kind == Kind::kStandard ? load(d, sums_[kSum] + i) : zero;
      const auto pivot = load(d, pivots() + i);
      VecD mean, mean_lo, m2;
      const auto excess = centre(hn::Mul(pivot, hn::Set(d, norm_.lift)),
                                 hn::Div(one, hn::Max(n, one)), sum, squares, mean, mean_lo, m2);
      store(d, mean, moments_[kMean] + i);
      store(d, mean_lo, moments_[kMeanLo] + i);
      store(d, hn::IfThenZeroElse(hn::Lt(m2, zero), m2), moments_[kM2] + i);
      store(d, zero, moments_[kM2Lo] + i);
      store(d, zero, sums_[kTerms] + i);

      const auto wild = kNarrow ? out_of_range(n, pivot, sum, squares) : first_lanes(d, 0);
      const auto far = hn::Gt(excess, hn::Mul(m2, limit));
      const auto valid = first_lanes(d, slots_ - i);
      if (hn::AllFalse(d, hn::And(valid, hn::Or(wild, far)))) continue;

      const auto better = rounded_to<T>(hn::Mul(mean, hn::Set(d, 1 / norm_.lift)));
      const auto move = hn::AndNot(hn::Or(wild, hn::Eq(better, pivot)), hn::And(valid, far));
      store(d, hn::IfThenElse(move, better, pivot), pivots() + i);
      const auto otherwise = hn::IfThenElseZero(wild, hn::Set(d, kOutOfRange));
      store(d, hn::IfThenElse(move, hn::Set(d, kOffCentre), otherwise), sums_[kTerms] + i);
      if (!hn::AllFalse(d, move)) verdicts |= kOffCentre;
      if (!hn::AllFalse(d, hn::And(valid, wild))) verdicts |= kOutOfRange;
    }
    return verdicts;
  }

  HWY_NOINLINE void settle(int verdicts) {
    for (int round = 1; (verdicts & kOffCentre) != 0 && round < kMaxRounds; ++round) {
      sum_off_centre();
      verdicts = review(/*all=*/false);
    }
    if constexpr (kNarrow) {
      if ((verdicts & kOutOfRange) != 0) measure_out_of_range();
    }
  }

  // A settled slot gives the same sums again, so stretches may include some.
  void sum_off_centre() const {
    const int64_t least = runs() ? 1 : lanes_;
    for (int64_t next = find(kOffCentre, 0); next < slots_;) {
      const int64_t first = std::min(next, slots_ - least);
      int64_t end = first + least;
      for (; next < std::min(end + least, slots_); next = find(kOffCentre, end)) {
        end = std::min(next + least, slots_);
      }
      std::fill(sums_[kSum] + first, sums_[kSum] + end, 0.0);
      std::fill(sums_[kDot] + first, sums_[kDot] + end, 0.0);
      sum(slice(first, end - first), first);
    }
  }

  // Here only the slots in need take the new result, or their neighbours' bits would change.
  void measure_out_of_range() const {
    constexpr int64_t kPitch = hn::MaxLanes(Tag<float>());
    const int64_t width = runs() ? 1 : lanes_;
    for (int64_t next = find(kOutOfRange, 0); next < slots_; next = find(kOutOfRange, next)) {
      const int64_t first = std::min(next, slots_ - width);
      T own_pivots[kPitch] = {};
      double own_sums[kSumRows * kPitch], own_moments[kMomentRows * kPitch];
      const Table moments{own_moments, kPitch};
      std::copy_n(pivots() + first, width, own_pivots);
      Centring own{reinterpret_cast<std::byte*>(own_pivots), true, {own_sums, kPitch}};
      Measurement<T, true>(slice(first, width), norm_, own, moments).run();
      for (; next < first + width; ++next) {
        if (!is(next, kOutOfRange)) continue;
        pivots()[next] = own_pivots[next - first];
        for (int row = 0; row < kMomentRows; ++row)
          moments_[row][next] = moments[row][next - first];
      }
    }
  }

  Panel panel_;
  const Norm& norm_;
  Centring& centring_;
  Table sums_;
  Table moments_;
  int64_t slots_ = panel_.slot_count();
  int64_t lanes_ = lanes_of(Tag<T>());
};

}  // namespace

void sum_deviations(const Panel& panel, double* sums, double* squares) {
  if (panel.slots == Along::kRuns) {
    with_variant<Uncentred<Variant<kPerRow>>, Variant<kPerRow>>(
        panel, [&](auto s, auto v) HWY_ATTR {
          sum_runs<Deviations<decltype(s), decltype(v)>>(panel, sums, squares);
        });
  } else {
    with_variant<Variant<kPerColumn>, Variant<kPerColumn, kAny, kAny, kPerRow>>(
        panel, [&](auto s, auto v) HWY_ATTR {
          sum_columns<Deviations<decltype(s), decltype(v)>>(panel, sums, squares);
        });
  }
}

void measure(const Panel& panel, const Norm& norm, Centring& centring, Table moments) {
  if (panel.type == Type::kF64) {
    Measurement<double, false>(panel, norm, centring, moments).run();
  } else {
    Measurement<float, false>(panel, norm, centring, moments).run();
  }
}

void measure_from_sums(const Panel& panel, const Norm& norm, Centring& centring, Table moments) {
  if (panel.type == Type::kF64) {
    Measurement<double, false>(panel, norm, centring, moments).finish();
  } else {
    Measurement<float, false>(panel, norm, centring, moments).finish();
  }
}

}  // namespace axn::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
