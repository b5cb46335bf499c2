// The arithmetic done once per set, in double and a vector of sets at a time. It uses no fused
// multiply-add, so that ranks on different CPUs agree on the statistics.
#include "kernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/sets.cc"
#include <hwy/foreach_target.h>

#include "kernels/entries-inl.h"
#include "kernels/sets-inl.h"

HWY_BEFORE_NAMESPACE();
namespace axn::HWY_NAMESPACE {
namespace {

// A power of two that brings x, the mean and rstd well inside the range of f32 or f64.
HWY_INLINE VecD prescale(VecD mean, VecD rstd, double huge) {
  const Doubles d;
  const auto size = hn::Abs(mean);
  // x - mean could overflow.
  auto scale = hn::IfThenElse(hn::Gt(size, hn::Set(d, huge)), hn::Set(d, 0.25), hn::Set(d, 1));
  // rstd could be subnormal.
  scale = hn::IfThenElse(hn::Lt(rstd, hn::Set(d, 1 / huge)), hn::Set(d, 0x1p-64), scale);
  // rstd could overflow. With a large mean as well the set is constant, and any rstd gives 0.
  const auto tiny = hn::And(hn::Gt(rstd, hn::Set(d, huge)), hn::Lt(size, hn::Set(d, 0x1p60)));
  return hn::IfThenElse(tiny, hn::Set(d, 0x1p64), scale);
}

template <typename T>
bool write_forward_scales(Table stats, int64_t n, Rows scales) {
  // Below 2^103, no f32 overflows by adding it.
  constexpr double kHuge = sizeof(T) == 4 ? 0x1p100 : 0x1p960;
  const Doubles d;
  bool irregular = false;
  for (int64_t i = 0; i < n; i += lanes_of(d)) {
    auto mean = load(d, stats[kCentre] + i), mean_lo = load(d, stats[kCentreLo] + i);
    auto rstd = load(d, stats[kFactor] + i);
    auto scale = hn::Set(d, 1), gain = scale;
    const auto extreme =
        hn::Or(hn::Or(hn::Gt(hn::Abs(mean), hn::Set(d, kHuge)), hn::Gt(rstd, hn::Set(d, kHuge))),
               hn::Lt(rstd, hn::Set(d, 1 / kHuge)));
    if (HWY_UNLIKELY(!hn::AllFalse(d, hn::And(extreme, first_lanes(d, n - i))))) {
      irregular = true;
      scale = prescale(mean, rstd, kHuge);
      mean = hn::Mul(mean, scale);
      mean_lo = hn::Mul(mean_lo, scale);
      const auto largest = hn::Set(d, std::numeric_limits<T>::max());
      const auto wanted = hn::Div(rstd, scale);
      const auto capped = hn::Gt(wanted, largest);
      gain = hn::IfThenElse(capped, hn::Min(hn::Div(rstd, largest), largest), scale);
      rstd = hn::IfThenElse(capped, largest, wanted);
    }
    store_scales<T>(mean, mean_lo, rstd, scales, i);
    store(d, scale, reinterpret_cast<T*>(scales.row(kPrescale)) + i);
    store(d, gain, reinterpret_cast<T*>(scales.row(kGain)) + i);
  }
  return irregular;
}

template <typename T>
void write_backward_scales(const Norm& norm, Table sums, Table moments, int64_t n, Rows scales) {
  const Doubles d;
  for (int64_t i = 0; i < n; i += lanes_of(d)) {
    auto mean_g = hn::Zero(d), mean_gx = load(d, sums[kDot] + i);
    if (norm.kind == Kind::kL2) {
      // A norm below eps is replaced by it, and no longer depends on x.
      const auto length = hn::Sqrt(load(d, moments[kM2] + i));
      mean_gx = hn::IfThenZeroElse(hn::Lt(length, hn::Set(d, norm.eps)), mean_gx);
    } else {
      const auto one = hn::Set(d, 1);
      const auto share = hn::Div(one, hn::Max(load(d, sums[kTerms] + i), one));
      mean_gx = hn::Mul(mean_gx, share);
      if (norm.kind == Kind::kStandard) mean_g = hn::Mul(load(d, sums[kSum] + i), share);
    }
    store(d, mean_g, reinterpret_cast<T*>(scales.row(kMeanG)) + i);
    store(d, mean_gx, reinterpret_cast<T*>(scales.row(kMeanGx)) + i);
  }
}

}  // namespace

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

void standardize(const Norm& norm, Table moments, int64_t n, Table stats) {
  const Doubles d;
  const auto zero = hn::Zero(d);
  const auto lift = hn::Set(d, norm.lift), drop = hn::Set(d, 1 / norm.lift);
  const auto eps = hn::Set(d, norm.eps * norm.lift * norm.lift);
  for (int64_t i = 0; i < n; i += lanes_of(d)) {
    const auto count = load(d, moments[kCount] + i);
    const auto m2 = hn::Add(load(d, moments[kM2] + i), load(d, moments[kM2Lo] + i));
    const auto poison = hn::Sub(m2, m2);  // NaN if the set held NaN or Inf, and otherwise 0
    const auto empty = hn::Eq(count, zero);

    VecD denominator, rstd;
    if (norm.kind == Kind::kL2) {
      denominator = hn::Max(hn::Sqrt(m2), eps);
      rstd = hn::Div(lift, denominator);
    } else {
      denominator = hn::Add(m2, hn::Mul(count, eps));
      rstd = hn::Mul(inverse_spread(count, m2, eps), lift);
    }
    rstd = hn::IfThenZeroElse(hn::Or(empty, hn::Eq(denominator, zero)), rstd);
    store(d, hn::Add(rstd, poison), stats[kFactor] + i);

    const auto no_mean = norm.kind == Kind::kStandard ? empty : hn::Eq(zero, zero);
    const auto mean = hn::Add(hn::Mul(load(d, moments[kMean] + i), drop), poison);
    const auto mean_lo = hn::Mul(load(d, moments[kMeanLo] + i), drop);
    store(d, hn::IfThenZeroElse(no_mean, mean), stats[kCentre] + i);
    store(d, hn::IfThenZeroElse(no_mean, mean_lo), stats[kCentreLo] + i);
  }
}

bool forward_scales(Table stats, int64_t n, Type compute, Rows scales) {
  return compute == Type::kF64 ? write_forward_scales<double>(stats, n, scales)
                               : write_forward_scales<float>(stats, n, scales);
}

void backward_scales(const Norm& norm, Table sums, Table moments, int64_t n, Type compute,
                     Rows scales) {
  compute == Type::kF64 ? write_backward_scales<double>(norm, sums, moments, n, scales)
                        : write_backward_scales<float>(norm, sums, moments, n, scales);
}

}  // namespace axn::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
