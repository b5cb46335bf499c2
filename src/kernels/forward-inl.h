// The two bodies of the forward pass: what it sums, and what it writes.
#if defined(AXN_FORWARD_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef AXN_FORWARD_INL_H
#undef AXN_FORWARD_INL_H
#else
#define AXN_FORWARD_INL_H
#endif

#include "kernels/row-inl.h"

HWY_BEFORE_NAMESPACE();
namespace axn::HWY_NAMESPACE {

template <typename S, class V>
struct Deviations : Row<S, V> {
  HWY_INLINE Deviations(const Panel& of, int64_t index) : Row<S, V>(of, index) {}

  template <class D>
  HWY_INLINE void terms(D d, int64_t c, hn::Vec<D>& a, hn::Vec<D>& b) const {
    a = load(d, this->x + c);
    if constexpr (V::kCentred) a = hn::Sub(a, this->pivot(d, c));
    if constexpr (std::is_same_v<S, double>) a = hn::Mul(a, hn::Set(d, this->panel.lift));
    b = a = this->if_counted(d, c, a);
  }
};

template <typename S, class V>
struct Output : NormalizedRow<S, V> {
  HWY_INLINE Output(const Panel& of, int64_t index) : NormalizedRow<S, V>(of, index) {}

  template <class D>
  HWY_INLINE hn::Vec<D> value(D d, int64_t c) const {
    const auto y = activate(d, this->activation(), this->affine(d, c, this->xhat(d, c)));
    return this->if_counted(d, c, y);
  }
};

using Layer = Variant<kPerRow, kPerColumn, kPerColumn>;
using LayerWithoutBeta = Variant<kPerRow, kPerColumn, kPerRow>;
using Rms = Uncentred<LayerWithoutBeta>;

}  // namespace axn::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
