// What the loops that reduce a panel share. They find sum(a) and sum(a * b), for the terms that a
// `Body` supplies: a Row with a terms() function.
#if defined(AXN_TERMS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef AXN_TERMS_INL_H
#undef AXN_TERMS_INL_H
#else
#define AXN_TERMS_INL_H
#endif

#include "kernels/row-inl.h"

HWY_BEFORE_NAMESPACE();
namespace axn::HWY_NAMESPACE {

// sum += a and dot += a * b, for the body's terms a and b at column c.
template <class D, class Body>
HWY_INLINE void add_terms(D d, const Body& body, int64_t c, hn::Vec<D>& sum, hn::Vec<D>& dot) {
  hn::Vec<D> a, b;
  body.terms(d, c, a, b);
  sum = hn::Add(sum, a);
  dot = hn::MulAdd(a, b, dot);
}

template <class D>
HWY_INLINE void add_widened(D d, hn::Vec<D> v, VecD& total) {
  auto wide = widen<0>(d, v);
  if constexpr (kTwoHalves<D>) wide = hn::Add(wide, widen<1>(d, v));
  total = hn::Add(total, wide);
}

// Adds v's lanes to totals[0], totals[1] and so on.
template <class D>
HWY_INLINE void add_lanes(D d, hn::Vec<D> v, double* totals) {
  const Doubles dd;
  hn::StoreU(hn::Add(hn::LoadU(dd, totals), widen<0>(d, v)), dd, totals);
  if constexpr (kTwoHalves<D>) {
    totals += lanes_of(dd);
    hn::StoreU(hn::Add(hn::LoadU(dd, totals), widen<1>(d, v)), dd, totals);
  }
}

}  // namespace axn::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
