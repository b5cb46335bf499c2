// The sums of backward where sets run down the columns and gamma goes by row, as in a layer norm
// over channels that come first. dx needs sums by column and dgamma by row, and one loop finds
// both.
#include "kernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/loops/both_ways.cc"
#include <hwy/foreach_target.h>

#include "kernels/loops/sum_columns-inl.h"

HWY_BEFORE_NAMESPACE();
namespace axn::HWY_NAMESPACE {
namespace {

// Takes a bundle down kVectors vectors of columns, of which the first `seen` have been summed
// already. Its rows are in `by_row` from place i on.
template <class F, int kVectors>
HWY_INLINE void sum_bundle(const Block& block, int64_t first, int64_t count, int64_t c,
                           int64_t seen, Rows chains, RowSums<float>& by_row, int64_t i) {
  const Tag<float> d;
  const int64_t n = lanes_of(d), ahead = block.ahead;
  const auto stale = first_lanes(d, seen);
  const auto fresh = [&](hn::Vec<Tag<float>> v)
                         AXN_ALWAYS { return kVectors == 1 ? hn::IfThenZeroElse(stale, v) : v; };
  Row<F, Pass::kBackward, kVectors> row(block, first, c);
  HWY_ALIGN float sums[kVectors * hn::MaxLanes(d)] = {}, dots[kVectors * hn::MaxLanes(d)] = {};
  for (const int64_t end = i + count; i != end; i = opaque(i) + 1, row.next_row()) {
    row.begin();
    auto row_sum = hn::Zero(d), row_dot = row_sum;
    HWY_UNROLL(4)
    for (int k = 0; k < kVectors; ++k) {
      hn::Vec<Tag<float>> dy, xhat;
      row.gradient_terms(k * n, dy, xhat);
      row_sum = k == 0 ? dy : hn::Add(row_sum, dy);
      row_dot = k == 0 ? hn::Mul(dy, xhat) : hn::MulAdd(dy, xhat, row_dot);
      auto sum = hn::Load(d, sums + k * n), dot = hn::Load(d, dots + k * n);
      add_term(hn::Mul(dy, row.gamma(k * n)), xhat, sum, dot);
      hn::Store(sum, d, sums + k * n), hn::Store(dot, d, dots + k * n);
    }
    by_row.add_short(i, fresh(row_sum), fresh(row_dot));
    if (HWY_UNLIKELY(ahead != 0)) prefetch_inputs<Pass::kBackward, kVectors>(row, ahead);
  }
  HWY_UNROLL(4)
  for (int k = 0; k < kVectors; ++k) {
    add_to_chain(d, fresh(hn::Load(d, sums + k * n)), chains.row<float>(kSum) + c + k * n);
    add_to_chain(d, fresh(hn::Load(d, dots + k * n)), chains.row<float>(kDot) + c + k * n);
  }
}

// The columns' sums have the bits of sum_columns(). Rows are summed in pieces that count as short.
template <class F>
AXN_LOOP void sum_both_ways_in(const Block& block, ColumnSums& by_column,
                               const ColumnSums& by_row) {
  constexpr int64_t kRows = bundles_per_widening(kChain) * kChain;
  const Cut<float> cut(block.cols);
  const int64_t n = lanes_of(Tag<float>()), piece = kGroup * cut.group();
  const Rows chains = by_column.chains;
  RowSums<float> batch;
  for (int64_t first = 0; first < block.rows; first += kRows) {
    const int64_t count = std::min(kRows, block.rows - first);
    widen_chains(by_column, cut.cols, block.type);
    by_column.pending = (count + kChain - 1) / kChain;
    for (int64_t start = 0; start < cut.cols; start += piece) {
      const int64_t end = std::min(start + piece, cut.cols);
      for (int64_t i = 0; i < count; i = opaque(i) + 1) batch.clear_short(i);
      for (int64_t i = 0; i < count; i += kChain) {
        const int64_t rows = std::min(kChain, count - i);
        // The rest comes first, or its additions would lengthen the chains of the groups.
        for (int64_t c = cut.grouped; c < end; c = opaque(c) + n) {
          const int64_t at = std::min(c, end - n);
          sum_bundle<F, 1>(block, first + i, rows, at, c - at, chains, batch, i);
        }
        for (int64_t c = start; c < std::min(end, cut.grouped); c = opaque(c) + cut.group())
          sum_bundle<F, kGroup>(block, first + i, rows, c, 0, chains, batch, i);
      }
      if (by_row.sums != nullptr)
        add_batch(batch, count, piece, by_row.sums + first, by_row.dots + first);
    }
  }
}

}  // namespace

void sum_both_ways(const Block& whole, ColumnSums& by_column, ColumnSums& by_row) {
  with_storage(whole.type, [&](auto s) HWY_ATTR {
    using S = decltype(s);
    if constexpr (kSumsBothWays<S>) {
      using Plain = Form<S, By::kColumn, By::kRow, Extras::kNone>;
      if (whole.extras != Extras::kGuarded && !whole.clamps)
        return sum_both_ways_in<Plain>(whole, by_column, by_row);
    }
    Block block = whole;
    block.weighted = true;
    sum_gradients(block, By::kColumn, by_column);
    block.weighted = false, block.ahead = 0;
    if (by_row.sums != nullptr) sum_gradients(block, By::kRow, by_row);
  });
}

}  // namespace axn::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
