// The backward pass: the sums that the gradients need, and then dx.
#include "kernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/gradient.cc"
#include <hwy/foreach_target.h>

#include "kernels/backward-inl.h"
#include "kernels/columns-inl.h"
#include "kernels/entries-inl.h"
#include "kernels/map-inl.h"
#include "kernels/runs-inl.h"

HWY_BEFORE_NAMESPACE();
namespace axn::HWY_NAMESPACE {
namespace {

template <Along kAlong, bool kWeighted, class... Hot>
void sum_gradients(const Panel& panel, double* sums, double* dots) {
  with_variant<Hot...>(panel, [&](auto s, auto v) HWY_ATTR {
    using Body = GradientTerms<decltype(s), decltype(v), kWeighted && !decltype(v)::kGeneral>;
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

void gradient_sums(const Panel& panel, Along along, double* sums, double* dots) {
  using SetsInRows = Variant<kPerRow>;
  using SetsInColumns = Variant<kPerColumn>;
  if (along == Along::kRuns) {
    panel.weighted
        ? sum_gradients<Along::kRuns, true, Layer>(panel, sums, dots)
        : sum_gradients<Along::kRuns, false, SetsInRows, SetsInColumns>(panel, sums, dots);
  } else {
    panel.weighted
        ? sum_gradients<Along::kColumns, true, AcrossChannels>(panel, sums, dots)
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
