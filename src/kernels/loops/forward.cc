// The two passes of forward over any block: its sums, and its output.
#include "kernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/loops/forward.cc"
#include <hwy/foreach_target.h>

#include "kernels/loops/map-inl.h"

HWY_BEFORE_NAMESPACE();
namespace axn::HWY_NAMESPACE {
namespace {

template <class F>
AXN_LOOP void sum_deviations_as(const Block& shared, ColumnSums& totals) {
  const Block block = shared;
  sum_block<F, F::kSlots>(
      block, totals,
      [](const Row<F>& row, int64_t c, auto& a, auto& b) HWY_ATTR { a = b = row.deviation(c); },
      [&](const Row<F>& row, int64_t c) HWY_ATTR { prefetch<kGroup>(row.x() + c, block.ahead); });
}

template <class F>
AXN_LOOP void write_output_as(const Block& shared) {
  const Block block = shared;
  map_block<F, false>(block, [](const Row<F>& row, int64_t c) HWY_ATTR { return row.output(c); });
}

template <typename T>
void widen_row(T* chains, double* totals, int64_t cols) {
  const Doubles dd;
  const hn::Rebind<T, Doubles> d;
  const int64_t n = lanes_of(dd);
  int64_t c = 0;
  // The totals may be the call's own, with another thread's right after them.
  for (; totals != nullptr && c + n <= cols; c += n) {
    store(dd, hn::Add(load(dd, totals + c), load(dd, chains + c)), totals + c);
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
      block.extras == Extras::kGuarded
          ? sum_deviations_as<Form<S, kSlots, By::kColumn, Extras::kGuarded>>(block, totals)
          : sum_deviations_as<Form<S, kSlots, By::kColumn, Extras::kNone>>(block, totals);
    });
  });
}

void widen_chains(ColumnSums& totals, int64_t cols, Type compute) {
  if (totals.pending == 0) return;
  totals.pending = 0;
  with_compute(compute, [&](auto t) HWY_ATTR {
    widen_row(totals.chains.row<decltype(t)>(kSum), totals.sums, cols);
    widen_row(totals.chains.row<decltype(t)>(kDot), totals.dots, cols);
  });
}

void write_output(const Block& whole) {
  with_shared_parameters(whole, [](const Block& block) HWY_ATTR {
    with_layout(block, [&](auto s, auto slots, auto parameters) HWY_ATTR {
      using S = decltype(s);
      constexpr By kSlots = decltype(slots)::value, kParameters = decltype(parameters)::value;
      if constexpr (kSlots == By::kRow && kParameters == By::kColumn) {
        if (block.only_scales && block.extras == Extras::kNone) {
          return write_output_as<Form<S, kSlots, kParameters, Extras::kNone, Centring::kNone>>(
              block);
        }
      }
      with_extras<S>(block, [&](auto extras) HWY_ATTR {
        write_output_as<Form<S, kSlots, kParameters, decltype(extras)::value>>(block);
      });
    });
  });
}

}  // namespace axn::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
