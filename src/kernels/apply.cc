// The forward pass's last step: y from x and the statistics.
#include "kernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/apply.cc"
#include <hwy/foreach_target.h>

#include "kernels/entries-inl.h"
#include "kernels/forward-inl.h"
#include "kernels/map-inl.h"

HWY_BEFORE_NAMESPACE();
namespace axn::HWY_NAMESPACE {
namespace {

using AcrossChannels = Variant<kPerColumn, kPerRow, kPerRow>;
template <Activation kActivation = Activation::kNone>
using ChannelsFirst = Variant<kPerRow, kPerRow, kPerRow, kAbsent, kActivation>;
template <Activation kActivation = Activation::kNone, Form kMask = kAbsent>
using ChannelsLast = Variant<kPerColumn, kPerColumn, kPerColumn, kMask, kActivation>;

}  // namespace

void apply(const Panel& panel) {
  with_variant<Layer, Rms, LayerWithoutBeta, ChannelsFirst<>, ChannelsLast<>, AcrossChannels,
               ChannelsFirst<Activation::kRelu>, ChannelsLast<Activation::kRelu>,
               ChannelsFirst<Activation::kSilu>, ChannelsLast<Activation::kSilu>,
               ChannelsLast<Activation::kNone, kPerRow>>(
      panel, [&](auto s, auto v) HWY_ATTR { map_rows<Output<decltype(s), decltype(v)>>(panel); });
}

}  // namespace axn::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
