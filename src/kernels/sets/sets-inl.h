// The steps from a set's sums to its scales, on a vector of sets. The general kernels and the row
// kernel both use these, and so agree to the bit. Nothing here is a fused multiply-add, so that
// ranks on different CPUs agree too.
#if defined(AXN_SETS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef AXN_SETS_INL_H
#undef AXN_SETS_INL_H
#else
#define AXN_SETS_INL_H
#endif

#include "kernels/vec/math-inl.h"
#include "kernels/vec/storage-inl.h"

HWY_BEFORE_NAMESPACE();
namespace axn::HWY_NAMESPACE {

// Also fills the rest of the last vector of doubles, so that no lane computes on stale bits.
template <typename T>
HWY_INLINE void fill(T* values, int64_t n, double value) {
  const hn::Rebind<T, Doubles> d;
  const auto all = hn::Set(d, static_cast<T>(value));
  for (int64_t i = 0; i < n; i += lanes_of(d)) store(d, all, values + i);
}

// 1 / sqrt(m2 / count + eps), or L2's 1 / max(sqrt(m2), eps).
HWY_INLINE VecD factor_of(Kind kind, VecD count, VecD m2, VecD eps) {
  if (kind == Kind::kL2) return hn::Div(hn::Set(Doubles(), 1), hn::Max(hn::Sqrt(m2), eps));
  return hn::Sqrt(hn::Div(count, hn::Add(m2, hn::Mul(count, eps))));
}

// Writes the pivot, rstd and shift of the sets from i on.
template <typename T>
HWY_INLINE void store_scales(VecD mean, VecD mean_lo, VecD rstd, Rows scales, int64_t i) {
  const Doubles d;
  const auto pivot = rounded_to<T>(mean);
  // Without a mean this is -0, which adding leaves any product as it was.
  const auto shift = hn::Neg(hn::Mul(hn::Add(hn::Sub(mean, pivot), mean_lo), rstd));
  store(d, mean, scales.row<T>(kPivot) + i);
  store(d, rstd, scales.row<T>(kRstd) + i);
  store(d, shift, scales.row<T>(kShift) + i);
}

// What review, standardize and set_scales come to for sets that need no care, around a pivot of 0.
template <typename T>
class OrdinarySets {
 public:
  HWY_INLINE OrdinarySets(const Norm& norm, int64_t size)
      : norm_(norm),
        size_(static_cast<double>(size)),
        share_(norm.kind == Kind::kStandard ? 1 / size_ : 0),
        // Squares within these limits, and an eps that is, leave nothing near the ends of T.
        least_(sizeof(T) == 4 ? 0x1p-90 : 0x1p-700),
        most_(norm.eps > 0x1p90 ? 0 : (sizeof(T) == 4 ? 0x1p120 : 0x1p700)) {}

  // For a vector of sets from i on. Returns false if one needs care.
  template <bool kCentred>
  HWY_INLINE bool scale(VecD sum, VecD squares, Table stats, Rows scales, int64_t i) const {
    const Doubles d;
    const auto mean = kCentred ? hn::Add(hn::Mul(sum, hn::Set(d, share_)), hn::Zero(d)) : sum;
    const auto excess = hn::Mul(sum, mean);
    const auto m2 = kCentred ? hn::Sub(squares, excess) : squares;
    const auto rstd = factor_of(norm_.kind, hn::Set(d, size_), m2, hn::Set(d, norm_.eps));
    store(d, mean, stats[kCentre] + i);
    store(d, rstd, stats[kFactor] + i);
    auto ordinary =
        hn::And(hn::Gt(squares, hn::Set(d, least_)), hn::Lt(squares, hn::Set(d, most_)));
    if constexpr (kCentred) {
      store_scales<T>(mean, hn::Zero(d), rstd, scales, i);
      ordinary = hn::And(ordinary, hn::Le(excess, hn::Mul(m2, hn::Set(d, norm_.tolerance))));
    } else {
      store(d, rstd, scales.row<T>(kRstd) + i);
    }
    return hn::AllTrue(d, ordinary);
  }

 private:
  const Norm norm_;
  const double size_, share_, least_, most_;
};

}  // namespace axn::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
