// The backward pass: the sums that the gradients need, and then dx.
#include "kernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/gradient.cc"
#include <hwy/foreach_target.h>

#include "kernels/entries-inl.h"
#include "kernels/map-inl.h"
#include "kernels/sum-inl.h"

HWY_BEFORE_NAMESPACE();
namespace axn::HWY_NAMESPACE {
namespace {

template <typename S, class V, bool kWeighted>
struct GradientTerms : NormalizedRow<S, V> {
  HWY_INLINE GradientTerms(const Panel& of, int64_t index) : NormalizedRow<S, V>(of, index) {}

  template <class D>
  HWY_INLINE void terms(D d, int64_t c, hn::Vec<D>& g, hn::Vec<D>& xhat) const {
    xhat = this->xhat(d, c);
    g = this->upstream(d, c, xhat);
    if constexpr (kWeighted) g = hn::Mul(g, this->gamma(d, c));
    if (this->mask.present() && this->panel.mask_zeroes) {
      g = this->if_counted(d, c, g);
      xhat = this->if_counted(d, c, xhat);
    }
  }

  HWY_INLINE void prefetch_ahead(int64_t c) const { this->prefetch_with_dy(c); }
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

template <Along kAlong, bool kWeighted, class... Hot>
void sum_gradients(const Panel& panel, double* sums, double* dots) {
  with_variant<Hot...>(panel, [&](auto s, auto v) HWY_ATTR {
    using Body = GradientTerms<decltype(s), decltype(v), kWeighted>;
    if constexpr (kAlong == Along::kRuns) {
      sum_runs<Body>(panel, sums, dots);
    } else {
      sum_columns<Body>(panel, sums, dots);
    }
  });
}

// Beta is read only under an activation.
using Layer = Variant<kPerRow, kPerColumn>;
using ChannelsFirst = Variant<kPerRow, kPerRow>;
using ChannelsLast = Variant<kPerColumn, kPerColumn>;
using AcrossChannels = Variant<kPerColumn, kPerRow>;

}  // namespace

void gradient_sums(const Panel& panel, Along along, bool weighted, double* sums, double* dots) {
  using SetsInRows = Variant<kPerRow>;
  using SetsInColumns = Variant<kPerColumn>;
  if (along == Along::kRuns) {
    weighted ? sum_gradients<Along::kRuns, true, Layer>(panel, sums, dots)
             : sum_gradients<Along::kRuns, false, SetsInRows, SetsInColumns>(panel, sums, dots);
  } else {
    weighted ? sum_gradients<Along::kColumns, true, AcrossChannels>(panel, sums, dots)
             : sum_gradients<Along::kColumns, false, SetsInRows, SetsInColumns>(panel, sums, dots);
  }
}

void gradient_apply(const Panel& panel) {
  with_variant<WithoutAddend<Layer>, Layer, ChannelsFirst, ChannelsLast, AcrossChannels>(
      panel,
      [&](auto s, auto v) HWY_ATTR { map_rows<InputGradient<decltype(s), decltype(v)>>(panel); });
}

}  // namespace axn::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
