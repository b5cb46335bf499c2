// The two passes of backward over any block: the sums that the gradients need, and dx.
#include "kernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/loops/backward.cc"
#include <hwy/foreach_target.h>

#include "kernels/loops/map_columns-inl.h"
#include "kernels/loops/sum_columns-inl.h"

HWY_BEFORE_NAMESPACE();
namespace axn::HWY_NAMESPACE {
namespace {

template <typename S, By kSlots, By kParameters, Extras kExtras, typename Dy>
using Pivoted = Form<S, kSlots, kParameters, kExtras, Centring::kPivot, Dy>;

// Only the guarded loop asks whether to weigh. The others do if gamma varies within a slot.
constexpr bool usually_weighted(By by, By slots, By parameters) {
  return by == slots && parameters != slots;
}

template <class F, By kBy, int kVectors>
AXN_LOOP void sum_gradients_in(const Block& block, ColumnSums& totals) {
  const Tag<typename F::T> d;
  const auto factor = static_cast<typename F::T>(block.dy_factor);
  const bool weighted =
      F::kGuarded ? block.weighted : usually_weighted(kBy, F::kSlots, F::kParameters);
  sum_block<F, Pass::kBackward, kBy, kVectors>(
      block, totals, [&](const auto& row, int64_t c, auto& g, auto& xhat) AXN_ALWAYS {
        row.gradient_terms(c, g, xhat);
        if (weighted || F::kGuarded) g = hn::Mul(g, weighted ? row.gamma(c) : hn::Set(d, factor));
      });
}

template <class F, By kBy>
void sum_gradients_as(const Block& block, ColumnSums& totals) {
  if constexpr (kBy == By::kRow && F::kSlots == By::kRow) {
    with_vectors<F, Pass::kBackward, most_unrolled_in_passes<F, Pass::kBackward>()>(
        block, [&](auto vectors) HWY_ATTR { sum_gradients_in<F, kBy, vectors>(block, totals); });
  } else {
    sum_gradients_in<F, kBy, 0>(block, totals);
  }
}

}  // namespace

void sum_gradients(const Block& whole, By by, ColumnSums& totals) {
  Block block = whole;
  if (whole.extras == Extras::kFused && !whole.clamps) block.extras = Extras::kNone;
  if (whole.weighted != usually_weighted(by, whole.slots, whole.parameters) ||
      (whole.clamps && whole.slots == By::kColumn && !shares_parameters(whole))) {
    block.extras = Extras::kGuarded;
  }
  assert(!block.gates || block.extras == Extras::kFused);
  with_layout(block, [&](auto s, auto slots, auto parameters) HWY_ATTR {
    with_by(by, [&](auto direction) HWY_ATTR {
      using S = decltype(s);
      constexpr By kSlots = decltype(slots)::value, kParameters = decltype(parameters)::value;
      constexpr By kBy = decltype(direction)::value;
      // sum_both_ways() takes all but the rarest of these, which need no plain loop of their own.
      constexpr bool kCrosses = kCrossed<kSlots, kParameters> || kCrossed<kSlots, kBy>;
      if constexpr (kBy != kSlots && kBy != kParameters) {
        assert(false);
      } else if constexpr (kCrosses &&
                           (kSumsBothWays<S> || kVestigial || std::is_same_v<S, double>)) {
        sum_gradients_as<Form<S, kSlots, kParameters, Extras::kGuarded>, kBy>(block, totals);
      } else if constexpr (kBy == kSlots) {
        if constexpr (kCanList<S> && kSlots == By::kColumn && kParameters == kSlots) {
          using Plain = Form<S, kSlots, kParameters, Extras::kNone>;
          if (block.listed != nullptr) return sum_gradients_as<Listed<Plain>, kBy>(block, totals);
        }
        // Clamps usually follow batch, group and instance norm.
        with_extras<S, Pass::kBackward, kParameters == kSlots>(block, [&](auto extras) HWY_ATTR {
          with_y<S, extras == Extras::kNone && kParameters == kSlots>(block, [&](auto dy) HWY_ATTR {
            sum_gradients_as<Pivoted<S, kSlots, kParameters, decltype(extras)::value, decltype(dy)>,
                             kBy>(block, totals);
          });
        });
      } else if (block.extras == Extras::kNone) {  // which reads no parameter
        with_y<S, kSlots == By::kRow>(block, [&](auto dy) HWY_ATTR {
          sum_gradients_as<Pivoted<S, kSlots, kBy, Extras::kNone, decltype(dy)>, kBy>(block,
                                                                                      totals);
        });
      } else {
        sum_gradients_as<Form<S, kSlots, kParameters, Extras::kGuarded>, kBy>(block, totals);
      }
    });
  });
}

void write_gradient(const Block& block) {
  if (block.seams != nullptr) return stream_ragged(block, /*forward=*/false);
  with_layout(block, [&](auto s, auto slots, auto parameters) HWY_ATTR {
    using S = decltype(s);
    constexpr By kSlots = decltype(slots)::value, kParameters = decltype(parameters)::value;
    with_extras<S, Pass::kBackward, kParameters == kSlots, kCrossed<kSlots, kParameters>>(
        block, [&](auto extras) HWY_ATTR {
          with_y<S, extras == Extras::kNone && kParameters == kSlots>(block, [&](auto dy) HWY_ATTR {
            map_block<Pivoted<S, kSlots, kParameters, decltype(extras)::value, decltype(dy)>,
                      Pass::kBackward>(block);
          });
        });
  });
}

}  // namespace axn::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
