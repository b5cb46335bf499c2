// Backward over rows that are whole sets, as in layer and RMS norm.
//
// Rows go in pairs, so that gamma and the chains of dgamma and dbeta are loaded once for both. One
// loop takes the sums of a batch of pairs from memory, and the next writes their dx from L1.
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
// dgamma has 8 units to spend, and each addition can take half of one.
constexpr int64_t kPairsPerWidening = kChain;

// Sums two rows, which may be the same, into places i and i + 1 of a batch, and adds them to the
// chains.
template <class F>
HWY_INLINE void sum_pair(const Block& block, const Row<F>& upper, const Row<F>& lower, Rows chains,
                         RowSums<typename F::T>& batch, int64_t i) {
  using T = typename F::T;
  using V = hn::Vec<Tag<T>>;
  constexpr bool kWantsSum = !F::kOnlyScales;
  const Tag<T> d;
  const Doubles dd;
  const int64_t n = lanes_of(d), cols = block.cols;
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
    if (RowSums<T>::is_short(cols)) {
      batch.template keep_short<kWantsSum>(i, sum0, dot0);
      return batch.template keep_short<kWantsSum>(i + 1, sum1, dot1);
    }
    if (kWantsSum) sum_r = add_widened(d, sum0, sum_r), sum_s = add_widened(d, sum1, sum_s);
    dot_r = add_widened(d, dot0, dot_r), dot_s = add_widened(d, dot1, dot_s);
  }

  batch.template keep_long<kWantsSum>(i, sum_r, dot_r);
  batch.template keep_long<kWantsSum>(i + 1, sum_s, dot_s);
}

// Sets mean_g and mean_gx. It may spoil those of later rows.
template <typename T, bool kWantsSum>
AXN_LOOP void set_means(RowSums<T>& batch, const Block& block, int64_t first, int64_t count,
                        const double* shares, bool centred) {
  batch.template finish<kWantsSum>(
      count, block.cols, [&](auto dd, int64_t i, auto sum, auto dot) HWY_ATTR {
        const auto share =
            hn::IfThenElseZero(first_lanes(dd, count - i), load(dd, shares + first + i));
        store(dd, kWantsSum && centred ? hn::Mul(sum, share) : hn::Zero(dd),
              block.scales.row<T>(kMeanG) + first + i);
        store(dd, hn::Mul(dot, share), block.scales.row<T>(kMeanGx) + first + i);
      });
}

template <class F>
HWY_INLINE void write_pair(const Block& block, const Row<F>& upper, const Row<F>& lower,
                           const PairStores<typename F::S>& stores) {
  const auto fetch = [&](const Row<F>& row, int64_t c) HWY_ATTR {
    prefetch<2>(row.x() + c, block.ahead), prefetch<2>(row.dy() + c, block.ahead);
    if (F::kAlwaysAdds) prefetch<2>(row.addend() + c, block.ahead);
  };
  map_pair(
      block, upper, lower, stores,
      [](const Row<F>& row, int64_t c) HWY_ATTR { return row.gradient(c); },
      [&](int64_t c) HWY_ATTR {
        if (block.ahead != 0) fetch(upper, c), fetch(lower, c);
      });
}

// Takes the rows that make pairs, and an odd one as a pair with itself unless there are chains.
template <class F>
AXN_LOOP void differentiate_pairs(const Block& shared, const double* shares, bool centred,
                                  ColumnSums* parameter_sums) {
  using T = typename F::T;
  const Block block = shared;
  const PairStores<typename F::S> stores;
  const bool has_chains = parameter_sums != nullptr;
  const Rows chains = has_chains ? parameter_sums->chains : Rows{};
  const int64_t rows = has_chains ? block.rows & -2 : block.rows;
  const int64_t batch =
      std::max<int64_t>(RowSums<T>::batch_for(block.cols, sizeof(typename F::S)), 2);
  RowSums<T> sums;
  for (int64_t first = 0; first < rows + batch; first += batch) {
    for (int64_t r = first; r < first + batch; r += 2) {
      // Taking turns with the last batch keeps loads and stores going at once.
      if (const int64_t earlier = r - batch; earlier >= 0 && earlier < rows) {
        write_pair(block, Row<F>(block, earlier), Row<F>(block, std::min(earlier + 1, rows - 1)),
                   stores);
      }
      if (r >= rows) continue;
      sum_pair(block, Row<F>(block, r), Row<F>(block, std::min(r + 1, rows - 1)), chains, sums,
               r - first);
      if (has_chains && ++parameter_sums->pending >= kPairsPerWidening) {
        widen_chains(*parameter_sums, block.cols, block.type);
      }
    }
    if (first >= rows) break;
    set_means<T, !F::kOnlyScales>(sums, shared, first, std::min(batch, rows - first), shares,
                                  centred);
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
    if constexpr (!kFrugal && !std::is_same_v<decltype(s), double>) {
      // The gradient of a transformer's residual stream.
      if (block.extras == Extras::kFused && !block.clamps)
        return run(Constant<Extras::kAddend>(), Constant<Centring::kPivot>());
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
