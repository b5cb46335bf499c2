// The arithmetic done once per set, in double and a vector of sets at a time.
#include "kernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/sets/sets.cc"
#include <hwy/foreach_target.h>

#include "kernels/entries-inl.h"
#include "kernels/sets/sets-inl.h"

HWY_BEFORE_NAMESPACE();
namespace axn::HWY_NAMESPACE {
namespace {

// When the sums of a T have left its range, and the prescales that bring them back.
template <typename T>
struct Range;

// Squares below 2^-126 lose bits, which shows unless their mean is well above that. They arise only
// around a tiny pivot. The sums are widened, so only Inf is too large.
template <>
struct Range<float> {
  static constexpr double kLeastSquare = 0x1p-120, kTinyPivot = 0x1p-30, kLift = 0x1p90;
  static constexpr double kMostSquares = 0x1p1000, kHugePivot = 0x1p1000, kDrop = 0x1p-70;
};

// These leave room to merge the moments, which no wider type can do.
template <>
struct Range<double> {
  static constexpr double kLeastSquare = 0x1p-900, kTinyPivot = 0x1p-400, kLift = kLargeUnit;
  static constexpr double kMostSquares = 0x1p900, kHugePivot = 0x1p400, kDrop = 1 / kLargeUnit;
};

// What merging with the earlier moments from i on will add to M2, or 0 if the units differ.
HWY_INLINE VecD between(Table earlier, int64_t i, VecD count, VecD mean, VecD unit) {
  const Doubles d;
  const auto before = load(d, earlier[kCount] + i),
             gap = hn::Sub(mean, load(d, earlier[kMean] + i));
  const auto weight =
      hn::Div(hn::Mul(before, count), hn::Max(hn::Add(before, count), hn::Set(d, 1)));
  return hn::IfThenElseZero(hn::Eq(unit, load(d, earlier[kUnit] + i)),
                            hn::Mul(hn::Mul(gap, weight), gap));
}

template <typename T>
int review_as(const Norm& norm, const Sets& sets, int64_t n, Table earlier) {
  using R = Range<T>;
  const Doubles d;
  const auto zero = hn::Zero(d), one = hn::Set(d, 1), tolerance = hn::Set(d, norm.tolerance);
  const Table sums = sets.sums, moments = sets.moments;
  T *const pivots = sets.scales.row<T>(kPivot), *const prescales = sets.scales.row<T>(kPrescale);
  const bool centred = norm.kind == Kind::kStandard;
  int findings = 0;
  auto any_far = first_lanes(d, 0);
  for (int64_t i = 0; i < n; i += lanes_of(d)) {
    const auto count = load(d, sums[kTerms] + i), squares = load(d, sums[kDot] + i);
    const auto sum = centred ? load(d, sums[kSum] + i) : zero;
    const auto pivot = load(d, pivots + i), prescale = load(d, prescales + i);
    const auto offset = hn::Mul(sum, hn::Div(one, hn::Max(count, one)));
    const auto excess = hn::Mul(sum, offset), m2 = hn::Sub(squares, excess);
    VecD mean_lo;
    const auto mean = two_sum(pivot, offset, mean_lo);
    store(d, count, moments[kCount] + i);
    store(d, mean, moments[kMean] + i);
    store(d, mean_lo, moments[kMeanLo] + i);
    store(d, hn::IfThenZeroElse(hn::Lt(m2, zero), m2), moments[kM2] + i);
    store(d, prescale, moments[kUnit] + i);
    store(d, zero, moments[kM2Lo] + i);

    const auto size = hn::Abs(pivot);
    const auto huge = hn::Not(hn::And(hn::Lt(squares, hn::Set(d, R::kMostSquares)),
                                      hn::Lt(size, hn::Set(d, R::kHugePivot))));
    auto tiny = hn::And(hn::Lt(squares, hn::Mul(count, hn::Set(d, R::kLeastSquare))),
                        hn::Lt(size, hn::Set(d, R::kTinyPivot)));
    // Sums of exactly 0 are right enough beside a real eps.
    if (!norm.tiny_matters) tiny = hn::AndNot(hn::Eq(sum, zero), tiny);
    const auto valid = first_lanes(d, n - i);
    const auto wild = hn::And(hn::And(valid, hn::Eq(prescale, one)), hn::Or(huge, tiny));
    const auto better = rounded_to<T>(mean);
    // What comes back in the merge has not cancelled.
    const auto back = earlier.data == nullptr ? zero : between(earlier, i, count, mean, prescale);
    const auto cancels = hn::Gt(hn::Sub(excess, back), hn::Mul(hn::Add(m2, back), tolerance));
    const auto far = hn::AndNot(hn::Or(wild, hn::Eq(better, pivot)), hn::And(valid, cancels));
    // Among small sets, a branch would be mispredicted every other time.
    any_far = hn::Or(any_far, far);
    store(d, hn::IfThenElse(far, better, pivot), pivots + i);
    if (HWY_UNLIKELY(!hn::AllFalse(d, wild))) {
      findings |= kPrescaled;
      const auto by = hn::IfThenElse(
          wild, hn::IfThenElse(huge, hn::Set(d, R::kDrop), hn::Set(d, R::kLift)), one);
      store(d, hn::Mul(load(d, pivots + i), by), pivots + i);
      store(d, hn::Mul(prescale, by), prescales + i);
    }
  }
  return findings | (hn::AllFalse(d, any_far) ? 0 : kOffCentre);
}

template <typename T>
int set_scales_as(const Norm& norm, Table stats, int64_t n, Rows scales) {
  const Doubles d;
  const auto limit = hn::Set(d, extreme_limit(norm.compute)), one = hn::Set(d, 1);
  const auto least = hn::Set(d, 1 / extreme_limit(norm.compute));
  int findings = 0;
  for (int64_t i = 0; i < n; i += lanes_of(d)) {
    const auto mean = load(d, stats[kCentre] + i), rstd = load(d, stats[kFactor] + i);
    const auto pivot = rounded_to<T>(mean);
    store_scales<T>(pivot, hn::Add(hn::Sub(mean, pivot), load(d, stats[kCentreLo] + i)), rstd,
                    scales, i);
    store(d, one, scales.row<T>(kPrescale) + i);
    store(d, one, scales.row<T>(kGain) + i);
    const auto valid = first_lanes(d, n - i);
    const auto large = hn::Or(hn::Gt(hn::Abs(mean), limit), hn::Gt(rstd, limit));
    const auto odd = hn::And(valid, hn::Or(large, hn::Lt(rstd, least)));
    if (HWY_LIKELY(hn::AllFalse(d, odd))) continue;
    const auto flat = hn::AndNot(large, hn::Eq(rstd, hn::Zero(d)));
    findings |= hn::AllFalse(d, hn::AndNot(flat, odd)) ? kDegenerate : kExtreme;
  }
  return findings;
}

}  // namespace

int review(const Norm& norm, const Sets& sets, int64_t n, Table earlier) {
  return with_compute(norm.compute, [&](auto t) HWY_ATTR {
    return review_as<decltype(t)>(norm, sets, n, earlier);
  });
}

void merge(Table into, Table from, int64_t n) {
  const Doubles d;
  for (int64_t i = 0; i < n; i += lanes_of(d)) {
    // Lanes past the end merge with nothing, and so keep their values.
    const auto valid = first_lanes(d, n - i);
    const auto count_a = load(d, into[kCount] + i);
    const auto mean_a = load(d, into[kMean] + i), lo_a = load(d, into[kMeanLo] + i);
    const auto count_b = hn::IfThenElseZero(valid, load(d, from[kCount] + i));
    const auto mean_b = hn::IfThenElse(valid, load(d, from[kMean] + i), mean_a);
    const auto lo_b = hn::IfThenElse(valid, load(d, from[kMeanLo] + i), lo_a);
    const auto m2_b = hn::IfThenElseZero(valid, load(d, from[kM2] + i));
    const auto m2_lo_b = hn::IfThenElseZero(valid, load(d, from[kM2Lo] + i));

    // Step from the larger part's mean, so that the step, and its error, is below the spread.
    const auto total = hn::Add(count_a, count_b);
    const auto from_b = hn::Gt(count_b, count_a);
    const auto gap = hn::Add(hn::Sub(mean_b, mean_a), hn::Sub(lo_b, lo_a));
    const auto delta = hn::IfThenElse(from_b, hn::Neg(gap), gap);
    const auto weight = hn::Div(hn::Min(count_a, count_b), hn::Max(total, hn::Set(d, 1)));
    const auto step = hn::Mul(delta, weight);
    const auto between = hn::Mul(hn::Mul(step, delta), hn::Max(count_a, count_b));

    VecD mean_lo, m2_lo;
    const auto mean = two_sum(hn::IfThenElse(from_b, mean_b, mean_a),
                              hn::Add(hn::IfThenElse(from_b, lo_b, lo_a), step), mean_lo);
    const auto m2 = two_sum(load(d, into[kM2] + i), hn::Add(m2_b, between), m2_lo);
    m2_lo = hn::Add(m2_lo, hn::Add(load(d, into[kM2Lo] + i), m2_lo_b));
    store(d, total, into[kCount] + i);
    store(d, mean, into[kMean] + i);
    store(d, mean_lo, into[kMeanLo] + i);
    store(d, m2, into[kM2] + i);
    store(d, m2_lo, into[kM2Lo] + i);
  }
}

bool vet_saved(const double* means, double* rstds, int64_t n, Type compute) {
  // Rounding the mean to the compute type moved xhat by up to |mean| * rstd / 2 units, of which the
  // gradient bounds can spare two. Beside f32, a mean with the bits of an f64 goes much further.
  constexpr double kFarthest = 4, kFarthestWide = 0x1p27;
  // An rstd near the ends of f32 may have lost bits too, and one of 0 may have underflowed.
  constexpr double kLargest = 0x1p90;
  const Doubles d;
  const auto largest = hn::Set(d, kLargest);
  const auto farthest_wide = hn::Set(d, compute == Type::kF32 ? kFarthestWide : kFarthest);
  bool all = true;
  for (int64_t i = 0; i < n; i += lanes_of(d)) {
    const auto size = hn::Abs(load(d, means + i)), rstd = load(d, rstds + i);
    const auto distance = hn::Mul(size, rstd);
    const auto in_range = hn::And(hn::Gt(rstd, hn::Set(d, 1 / kLargest)), hn::Lt(rstd, largest));
    const auto near = hn::Le(distance, hn::Set(d, kFarthest));
    if (HWY_LIKELY(hn::AllTrue(d, hn::And(near, in_range)))) continue;
    // Its type does not tell, since a caller may have widened an f32.
    const auto wide = hn::AndNot(hn::Eq(size, rounded_to<float>(size)), hn::Lt(size, largest));
    const auto will_do =
        hn::And(hn::Or(near, hn::And(wide, hn::Le(distance, farthest_wide))), in_range);
    store(d, hn::IfThenElseZero(will_do, rstd), rstds + i);
    all &= hn::AllFalse(d, hn::AndNot(will_do, first_lanes(d, n - i)));
  }
  return all;
}

void standardize(const Norm& norm, Table moments, int64_t n, Table stats) {
  const Doubles d;
  const auto zero = hn::Zero(d), one = hn::Set(d, 1), eps = hn::Set(d, norm.eps);
  for (int64_t i = 0; i < n; i += lanes_of(d)) {
    const auto count = load(d, moments[kCount] + i);
    const auto m2 = hn::Add(load(d, moments[kM2] + i), load(d, moments[kM2Lo] + i));
    const auto poison = hn::Sub(m2, m2);  // NaN if the set held NaN or Inf, and otherwise 0
    const auto empty = hn::Eq(count, zero);
    const auto flat = hn::Or(empty, hn::Eq(hn::Add(m2, hn::Mul(count, eps)), zero));
    // A factor that only the range of double made 0 must still show as extreme.
    const auto found = factor_of(norm.kind, count, m2, eps);
    const auto factor = hn::IfThenElse(hn::Eq(found, zero), hn::Set(d, 0x1p-1022), found);
    store(d, hn::Add(hn::IfThenZeroElse(flat, factor), poison), stats[kFactor] + i);

    const auto no_mean = norm.kind == Kind::kStandard ? empty : hn::Eq(zero, zero);
    const auto mean = hn::Add(load(d, moments[kMean] + i), poison);
    store(d, hn::IfThenZeroElse(no_mean, mean), stats[kCentre] + i);
    store(d, hn::IfThenZeroElse(no_mean, load(d, moments[kMeanLo] + i)), stats[kCentreLo] + i);
    // An L2 norm below eps is replaced by it, and no longer depends on x.
    if (norm.kind == Kind::kL2) {
      store(d, hn::IfThenZeroElse(hn::Lt(hn::Sqrt(m2), eps), one), stats[kShare] + i);
    }
  }
}

int set_scales(const Norm& norm, Table stats, int64_t n, Rows scales) {
  return with_compute(norm.compute, [&](auto t) HWY_ATTR {
    return set_scales_as<decltype(t)>(norm, stats, n, scales);
  });
}

void set_slopes(const Norm& norm, const Sets& sets, int64_t n) {
  with_compute(norm.compute, [&](auto t) HWY_ATTR {
    const Doubles d;
    for (int64_t i = 0; i < n; i += lanes_of(d)) {
      const auto share = load(d, sets.stats[kShare] + i);
      const auto mean_g = hn::Mul(load(d, sets.sums[kSum] + i), share);
      store(d, norm.kind == Kind::kStandard ? mean_g : hn::Zero(d),
            sets.scales.row<decltype(t)>(kMeanG) + i);
      store(d, hn::Mul(load(d, sets.sums[kDot] + i), share),
            sets.scales.row<decltype(t)>(kMeanGx) + i);
    }
  });
}

}  // namespace axn::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
