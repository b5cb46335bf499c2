// The two passes of forward over any block: its sums, and its output.
#include "kernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/loops/forward.cc"
#include <hwy/foreach_target.h>

#include "kernels/loops/map_columns-inl.h"
#include "kernels/loops/sum_columns-inl.h"

HWY_BEFORE_NAMESPACE();
namespace axn::HWY_NAMESPACE {
namespace {

template <class F>
AXN_LOOP void sum_deviations_as(const Block& block, ColumnSums& totals) {
  sum_block<F, Pass::kMeasure, F::kSlots>(block, totals,
                                          [](const auto& row, int64_t c, auto& a, auto& b)
                                              HWY_ATTR { a = b = row.deviation(c); });
}

template <typename S, By kSlots, By kParameters, Centring kCentring>
void write_plain(const Block& block) {
  if constexpr (std::is_same_v<S, F16> && kParameters == kSlots) {
    using Widening = Form<S, kSlots, kParameters, Extras::kNone, kCentring, float>;
    if (block.mixed) return map_block<Widening, Pass::kForward>(block);
  }
  with_y<S>(block, [&](auto y) HWY_ATTR {
    map_block<Form<S, kSlots, kParameters, Extras::kNone, kCentring, decltype(y)>, Pass::kForward>(
        block);
  });
}

template <typename T>
void widen_row(T* chains, double* totals, int64_t cols) {
  const Tag<T> d;
  const Doubles dd;
  const int64_t n = lanes_of(d);
  int64_t c = 0;
  // The totals may be the call's own, with another thread's right after them.
  for (; totals != nullptr && c + n <= cols; c += n) {
    const auto add_half = [&](int64_t at) HWY_ATTR {
      store(dd, hn::Add(load(dd, chains + at), load(dd, totals + at)), totals + at);
    };
    add_half(c);
    if (kTwoHalves<Tag<T>>) add_half(c + lanes_of(dd));
    store(d, hn::Zero(d), chains + c);
  }
  for (int64_t i = c; totals != nullptr && i < cols; ++i) totals[i] += chains[i];
  for (; c < cols; c += n) store(d, hn::Zero(d), chains + c);
}

}  // namespace

void sum_deviations(const Block& block, ColumnSums& totals) {
  with_storage(block.type, [&](auto s) HWY_ATTR {
    with_by(block.slots, [&](auto slots) HWY_ATTR {
      using S = decltype(s);
      constexpr By kSlots = decltype(slots)::value;
      using Plain = Form<S, kSlots, By::kColumn, Extras::kNone>;
      if (block.extras == Extras::kGuarded) {
        sum_deviations_as<Form<S, kSlots, By::kColumn, Extras::kGuarded>>(block, totals);
      } else if constexpr (kSlots == By::kColumn) {
        if constexpr (kCanList<S>) {
          if (block.listed != nullptr) return sum_deviations_as<Listed<Plain>>(block, totals);
        }
        sum_deviations_as<Plain>(block, totals);
      } else {
        const auto measure = measure_batch_for<Plain>(block);
        const auto* const pivots = block.scales.row<Compute<S>>(kPivot);
        sum_batches<Compute<S>>(block, totals,
                                [&](int64_t first, int64_t count, auto& batch) HWY_ATTR {
                                  measure(block, first, count, block.ahead, pivots + first, batch);
                                });
      }
    });
  });
}

HWY_NOINLINE void widen_chains(ColumnSums& totals, int64_t cols, Type compute) {
  if (totals.pending == 0) return;
  totals.pending = 0;
  with_compute(compute, [&](auto t) HWY_ATTR {
    widen_row(totals.chains.row<decltype(t)>(kSum), totals.sums, cols);
    widen_row(totals.chains.row<decltype(t)>(kDot), totals.dots, cols);
  });
}

void write_output(const Block& block) {
  if (block.seams != nullptr) return stream_ragged(block, /*forward=*/true);
  with_layout(block, [&](auto s, auto slots, auto parameters) HWY_ATTR {
    using S = decltype(s);
    constexpr By kSlots = decltype(slots)::value, kParameters = decltype(parameters)::value;
    if constexpr (kSlots == By::kRow && kParameters == By::kColumn) {
      if constexpr (!std::is_same_v<S, double>) {
        using Scaled = Form<S, kSlots, kParameters, Extras::kOffset, Centring::kNone>;
        using Pivoted = Form<S, kSlots, kParameters, Extras::kOffset>;
        if (block.extras == Extras::kOffset) {
          return (block.only_scales ? map_block<Scaled, Pass::kForward>
                                    : map_block<Pivoted, Pass::kForward>)(block);
        }
      }
      // There is no beta to read, even where a guarded loop would otherwise stand in.
      if (block.only_scales && block.extras == Extras::kNone)
        return write_plain<S, kSlots, kParameters, Centring::kNone>(block);
    }
    constexpr bool kIsRare = kCrossed<kSlots, kParameters>;
    with_extras<S, Pass::kForward, !kIsRare || sizeof(S) != 2, kIsRare>(
        block, [&](auto extras) HWY_ATTR {
          if constexpr (extras == Extras::kNone) {
            write_plain<S, kSlots, kParameters, Centring::kPivot>(block);
          } else {
            map_block<Form<S, kSlots, kParameters, decltype(extras)::value>, Pass::kForward>(block);
          }
        });
  });
}

}  // namespace axn::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
