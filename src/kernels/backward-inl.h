// The two bodies of the backward pass: what it sums, and what it writes.
#if defined(AXN_BACKWARD_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef AXN_BACKWARD_INL_H
#undef AXN_BACKWARD_INL_H
#else
#define AXN_BACKWARD_INL_H
#endif

#include "kernels/row-inl.h"

HWY_BEFORE_NAMESPACE();
namespace axn::HWY_NAMESPACE {

template <typename S, class V, bool kWeighted>
struct GradientTerms : NormalizedRow<S, V> {
  HWY_INLINE GradientTerms(const Panel& of, int64_t index) : NormalizedRow<S, V>(of, index) {}

  template <class D>
  HWY_INLINE void terms(D d, int64_t c, hn::Vec<D>& g, hn::Vec<D>& xhat) const {
    xhat = this->xhat(d, c);
    g = this->upstream(d, c, xhat);
    if (V::kGeneral ? this->panel.weighted : kWeighted) g = hn::Mul(g, this->gamma(d, c));
    if (this->mask.present() && this->panel.mask_zeroes) {
      g = this->if_counted(d, c, g);
      xhat = this->if_counted(d, c, xhat);
    }
  }

  HWY_INLINE void prefetch_ahead(int64_t c) const { this->prefetch_with_dy(c); }
  HWY_INLINE void beside_pair(int64_t c) const { prefetch_ahead(c); }
  HWY_INLINE void beside_tail(int64_t c, bool /*two*/) const { prefetch_ahead(c); }
};

template <typename S, class V>
struct InputGradient : NormalizedRow<S, V> {
  using NormalizedRow<S, V>::panel;

  HWY_INLINE InputGradient(const Panel& of, int64_t index) : NormalizedRow<S, V>(of, index) {}

  template <class D>
  HWY_INLINE hn::Vec<D> value(D d, int64_t c) const {
    const auto xhat = this->xhat(d, c);
    // What the element changed through the statistics, if it counted towards them.
    auto indirect = hn::Zero(d);
    if (!V::kGeneral || !panel.frozen) {
      indirect = this->if_counted(d, c, hn::MulAdd(xhat, mean_gx(d, c), mean_g(d, c)));
    }
    auto dx = hn::MulSub(this->upstream(d, c, xhat), this->gamma(d, c), indirect);
    dx = hn::Mul(dx, this->rstd(d, c));
    if (this->irregular()) {
      dx = this->unless_degenerate(d, c, hn::Mul(dx, this->scale(kGain)(d, c)));
    }
    if (this->mask.present() && panel.mask_zeroes) dx = this->if_counted(d, c, dx);
    return !V::kMayAdd || panel.addend.data == nullptr ? dx : hn::Add(dx, load(d, dsum + c));
  }

  HWY_INLINE void prefetch_ahead(int64_t c) const { this->prefetch_with_dy(c); }

  const S* dsum = this->in(panel.addend);
  Line<Compute<S>, V::kScales> mean_g = this->scale(kMeanG);
  Line<Compute<S>, V::kScales> mean_gx = this->scale(kMeanGx);
};

}  // namespace axn::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
