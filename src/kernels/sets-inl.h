// The steps from a set's sums to its scales, on a vector of sets. The general kernels and the
// shorter path for ordinary sets both use these, and so agree to the bit. Nothing here is a fused
// multiply-add, so that ranks on different CPUs agree too.
#if defined(AXN_SETS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef AXN_SETS_INL_H
#undef AXN_SETS_INL_H
#else
#define AXN_SETS_INL_H
#endif

#include "kernels/math-inl.h"
#include "kernels/storage-inl.h"

HWY_BEFORE_NAMESPACE();
namespace axn::HWY_NAMESPACE {

// Also clears the padding, so that no lane computes on stale bits, which can be slow.
HWY_INLINE void fill(double* values, int64_t n, double value) {
  const Doubles d;
  for (int64_t i = 0; i < n; i += lanes_of(d)) hn::StoreU(hn::Set(d, value), d, values + i);
}

// With the mean of this many elements for a pivot, one slot in 200 or fewer needs a better one.
inline constexpr int64_t kSample = 64;

// How large (mean - pivot)^2 may be beside the variance. Cancellation multiplies the sums' error
// by 1 plus this, which the short chains of a few rows can afford and others cannot.
inline double tolerance(const Panel& panel) {
  return panel.slots == Along::kRuns || panel.rows >= 16 ? 0.125
                                                         : 2 / static_cast<double>(panel.rows);
}

// The mean and M2 of deviations from a pivot. Returns what centring took from their squares.
HWY_INLINE VecD centre(VecD pivot, VecD share, VecD sum, VecD squares, VecD& mean, VecD& mean_lo,
                       VecD& m2) {
  const auto offset = hn::Mul(sum, share);
  const auto excess = hn::Mul(sum, offset);
  mean = two_sum(pivot, offset, mean_lo);
  m2 = hn::Sub(squares, excess);
  return excess;
}

// 1 / sqrt(m2 / count + eps)
HWY_INLINE VecD inverse_spread(VecD count, VecD m2, VecD eps) {
  return hn::Sqrt(hn::Div(count, hn::Add(m2, hn::Mul(count, eps))));
}

// Writes the pivot, rstd and shift of the sets from i on.
template <typename T>
HWY_INLINE void store_scales(VecD mean, VecD mean_lo, VecD rstd, Rows scales, int64_t i) {
  const Doubles d;
  const auto pivot = rounded_to<T>(mean);
  // Without a mean this is -0, which adding leaves any product as it was.
  const auto shift = hn::Neg(hn::Mul(hn::Add(hn::Sub(mean, pivot), mean_lo), rstd));
  store(d, mean, reinterpret_cast<T*>(scales.row(kPivot)) + i);
  store(d, rstd, reinterpret_cast<T*>(scales.row(kRstd)) + i);
  store(d, shift, reinterpret_cast<T*>(scales.row(kShift)) + i);
}

// What the steps from sums to scales come to for sets that need no care. Squares within these
// limits keep the mean below 2^90, and rstd between 2^-70 and 2^70.
class OrdinarySets {
 public:
  static bool possible(const Panel& panel, const Norm& norm) {
    return panel.type != Type::kF64 && norm.kind != Kind::kL2 && norm.eps <= 0x1p100;
  }

  HWY_INLINE OrdinarySets(const Panel& panel, const Norm& norm)
      : length_(static_cast<double>(panel.slot_length())),
        share_(panel.centred ? 1 / length_ : 0),
        limit_(tolerance(panel)),
        eps_(norm.eps) {}

  // For a vector of sets from i on, of which `count` are real. Returns false if one needs care.
  HWY_INLINE bool scale(VecD pivot, VecD sum, VecD squares, int64_t i, int64_t count, Table stats,
                        Rows scales) const {
    const Doubles d;
    VecD mean, mean_lo, m2;
    const auto excess = centre(pivot, hn::Set(d, share_), sum, squares, mean, mean_lo, m2);
    const auto in_range =
        hn::And(hn::Gt(squares, hn::Set(d, 0x1p-90)), hn::Lt(squares, hn::Set(d, 0x1p120)));
    const auto ordinary = hn::And(in_range, hn::Le(excess, hn::Mul(m2, hn::Set(d, limit_))));
    if (!hn::AllFalse(d, hn::AndNot(ordinary, first_lanes(d, count)))) return false;
    const auto rstd = inverse_spread(hn::Set(d, length_), m2, hn::Set(d, eps_));
    store(d, mean, stats[kCentre] + i);
    store(d, rstd, stats[kFactor] + i);
    store_scales<float>(mean, mean_lo, rstd, scales, i);
    return true;
  }

 private:
  double length_, share_, limit_, eps_;
};

}  // namespace axn::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
