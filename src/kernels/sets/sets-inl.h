// What the general kernels and the row kernel share of the way from sums to scales. Nothing here is
// a fused multiply-add, so that ranks on different CPUs agree.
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
template <class V>
HWY_INLINE V factor_of(Kind kind, V count, V m2, V eps) {
  if (kind == Kind::kL2) return hn::Div(hn::Set(hn::DFromV<V>(), 1), hn::Max(hn::Sqrt(m2), eps));
  return hn::Sqrt(hn::Div(count, hn::Add(m2, hn::Mul(count, eps))));
}

// Writes the rows of scales that forward needs, for the sets from i on. A T must hold the pivots.
template <typename T, class V>
HWY_INLINE void store_scales(V pivot, V mean_past_pivot, V rstd, Rows scales, int64_t i) {
  const hn::DFromV<V> d;
  store(d, pivot, scales.row<T>(kPivot) + i);
  store(d, rstd, scales.row<T>(kRstd) + i);
  // Without a mean this is -0, which adding leaves any product as it was.
  store(d, hn::Neg(hn::Mul(mean_past_pivot, rstd)), scales.row<T>(kShift) + i);
}

}  // namespace axn::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
