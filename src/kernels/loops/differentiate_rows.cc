// Backward over rows that are whole sets, as in layer and RMS norm.
//
// Rows go in pairs, so that gamma and the chains of dgamma and dbeta are loaded once for both. One
// loop takes a pair's sums from memory, and the next writes its dx from L1.
#include "kernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/loops/differentiate_rows.cc"
#include <hwy/foreach_target.h>

#include "kernels/loops/map-inl.h"

HWY_BEFORE_NAMESPACE();
namespace axn::HWY_NAMESPACE {
namespace {

// The gradients' bounds are wider than that of xhat, and allow chains of twice the length.
constexpr int64_t kGradientChain = 2 * kChain;

// Sets the mean_g and mean_gx of rows r and s, which may be the same, and adds them to the chains.
template <class F>
HWY_INLINE void sum_pair(const Block& block, int64_t r, int64_t s, const double* shares,
                         bool centred, Rows chains) {
  using T = typename F::T;
  using V = hn::Vec<Tag<T>>;
  constexpr bool kWantsSum = !F::kOnlyScales;
  const Tag<T> d;
  const Doubles dd;
  const int64_t n = lanes_of(d), cols = block.cols;
  const Row<F> upper(block, r), lower(block, s);
  T *const dbeta = chains.row<T>(kSum), *const dgamma = chains.row<T>(kDot);

  VecD sum_r = hn::Zero(dd), dot_r = sum_r, sum_s = sum_r, dot_s = sum_r;
  for (int64_t c = 0; c < cols;) {
    V sum0 = hn::Zero(d), dot0 = sum0, sum1 = sum0, dot1 = sum0;
    const auto add_vector = [&](int64_t at, const auto& fresh) HWY_ATTR {
      V dy0, xhat0, dy1, xhat1;
      upper.gradient_terms(at, dy0, xhat0);
      lower.gradient_terms(at, dy1, xhat1);
      dy0 = fresh(dy0), xhat0 = fresh(xhat0), dy1 = fresh(dy1), xhat1 = fresh(xhat1);
      add_term(hn::Mul(dy0, upper.gamma(at)), xhat0, sum0, dot0);
      add_term(hn::Mul(dy1, lower.gamma(at)), xhat1, sum1, dot1);
      if (HWY_UNLIKELY(dgamma == nullptr)) return;
      if (kWantsSum) add_to_chain(d, hn::Add(dy0, dy1), dbeta + at);
      add_to_chain(d, hn::MulAdd(dy0, xhat0, hn::Mul(dy1, xhat1)), dgamma + at);
    };
    const auto all = [](V v) HWY_ATTR { return v; };
    const int64_t end = std::min(c + kGradientChain * n, cols);
    for (; c + 2 * n <= end; c += 2 * n) {
      if (block.out_ahead != 0) {
        prefetch<2>(upper.out() + c, 0);
        prefetch<2>(lower.out() + c, 0);
      }
      add_vector(c, all);
      add_vector(c + n, all);
    }
    for (; c < end; c += n) {
      // The last vector ends with the row, and may overlap the one before it.
      const int64_t at = std::min(c, cols - n);
      const auto seen = first_lanes(d, c - at);
      add_vector(at, [&](V v) HWY_ATTR { return hn::IfThenZeroElse(seen, v); });
    }
    if (kWantsSum) sum_r = add_widened(d, sum0, sum_r), sum_s = add_widened(d, sum1, sum_s);
    dot_r = add_widened(d, dot0, dot_r), dot_s = add_widened(d, dot1, dot_s);
  }

  const auto set = [&](ScaleRow row, int64_t slot, VecD lanes, bool wanted) HWY_ATTR {
    const double mean = wanted ? hn::GetLane(hn::SumOfLanes(dd, lanes)) * shares[slot] : 0;
    block.scales.row<T>(row)[slot] = static_cast<T>(mean);
  };
  set(kMeanG, r, sum_r, kWantsSum && centred), set(kMeanGx, r, dot_r, true);
  set(kMeanG, s, sum_s, kWantsSum && centred), set(kMeanGx, s, dot_s, true);
}

// Takes the rows that make pairs, and an odd one as a pair with itself unless there are chains.
template <class F>
AXN_LOOP void differentiate_pairs(const Block& shared, const double* shares, bool centred,
                                  ColumnSums* parameter_sums) {
  const Block block = shared;
  const PairStores<typename F::S> stores;
  const bool has_chains = parameter_sums != nullptr;
  const Rows chains = has_chains ? parameter_sums->chains : Rows{};
  for (int64_t r = 0; r + (has_chains ? 1 : 0) < block.rows; r += 2) {
    const int64_t s = std::min(r + 1, block.rows - 1);
    sum_pair<F>(block, r, s, shares, centred, chains);
    const Row<F> upper(block, r), lower(block, s);
    map_pair(
        block, upper, lower, stores,
        [](const Row<F>& row, int64_t c) HWY_ATTR { return row.gradient(c); },
        [&](int64_t c) HWY_ATTR {
          if (block.ahead == 0) return;
          prefetch<2>(upper.x() + c, block.ahead), prefetch<2>(upper.dy() + c, block.ahead);
          prefetch<2>(lower.x() + c, block.ahead), prefetch<2>(lower.dy() + c, block.ahead);
        });
    if (has_chains && ++parameter_sums->pending >= kChain) {
      widen_chains(*parameter_sums, block.cols, block.type);
    }
  }
}

void differentiate_with(const Block& block, const double* shares, bool centred,
                        ColumnSums* parameter_sums) {
  with_storage(block.type, [&](auto s) HWY_ATTR {
    const auto run = [&](auto extras, auto centring) HWY_ATTR {
      using F = Form<decltype(s), By::kRow, By::kColumn, decltype(extras)::value,
                     decltype(centring)::value>;
      differentiate_pairs<F>(block, shares, centred, parameter_sums);
    };
    if (block.only_scales && block.extras == Extras::kNone) {
      return run(Constant<Extras::kNone>(), Constant<Centring::kNone>());
    }
    with_extras<decltype(s)>(
        block, [&](auto extras) HWY_ATTR { run(extras, Constant<Centring::kPivot>()); });
  });
}

}  // namespace

void differentiate_rows(const Block& block, const double* shares, bool centred,
                        ColumnSums* parameter_sums) {
  differentiate_with(block, shares, centred, parameter_sums);
  if (parameter_sums == nullptr || block.rows % 2 == 0) return;
  // An odd row cannot join the chains as a pair with itself.
  Block odd = block.row_slice(block.rows - 1, 1);
  odd.weighted = false;
  sum_gradients(odd, By::kColumn, *parameter_sums);
  differentiate_with(odd, shares + block.rows - 1, centred, nullptr);
}

}  // namespace axn::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
