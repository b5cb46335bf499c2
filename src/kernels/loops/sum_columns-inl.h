// The loop that finds the sums of sum-inl.h down each column. It takes a *bundle* of up to kChain
// rows at a time.
#if defined(AXN_SUM_COLUMNS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef AXN_SUM_COLUMNS_INL_H
#undef AXN_SUM_COLUMNS_INL_H
#else
#define AXN_SUM_COLUMNS_INL_H
#endif

#include <utility>

#include "kernels/loops/sum-inl.h"

HWY_BEFORE_NAMESPACE();
namespace axn::HWY_NAMESPACE {

// With the 7 additions of a chain, the two that join this many make 9.
inline constexpr int64_t kChainsPerWidening = 3;

// Bundles of neighbouring rows.
class AdjacentBundles {
 public:
  HWY_INLINE explicit AdjacentBundles(const Block& block) : rows_(block.rows) {}

  HWY_INLINE int64_t count() const { return (rows_ + kChain - 1) / kChain; }
  static HWY_INLINE int64_t first_row(int64_t bundle) { return bundle * kChain; }
  // From the k-th row of a bundle to the next.
  static HWY_INLINE int64_t step(int64_t /*bundle*/, int64_t /*k*/) { return 1; }
  HWY_INLINE int64_t rows_in(int64_t bundle) const {
    return std::min(kChain, rows_ - first_row(bundle));
  }

 private:
  const int64_t rows_;
};

// The same for the rows that the block lists.
class ListedBundles : public AdjacentBundles {
 public:
  HWY_INLINE explicit ListedBundles(const Block& block)
      : AdjacentBundles(block), listed_(block.listed) {}

  HWY_INLINE int64_t first_row(int64_t bundle) const { return listed_[bundle * kChain]; }
  HWY_INLINE int64_t step(int64_t bundle, int64_t k) const {
    return listed_[bundle * kChain + k + 1] - listed_[bundle * kChain + k];
  }

 private:
  const int32_t* const listed_;
};

// In a large block, these have their rows from as many *strands*, each read in order. Intel's
// memory serves that a third faster than one.
class StrandedBundles {
 public:
  // Every such loop would otherwise have a copy.
  HWY_NOINLINE explicit StrandedBundles(const Block& block)
      : rows_(block.rows), count_((rows_ + kChain - 1) / kChain) {
    static_assert(kChain == kStrands);
    if (!has_strands(rows_, block.x.pitch, block.type)) return;
    // An odd length keeps long strands from sharing the same few sets of L1.
    if (rows_ > 8 * kChain) count_ |= 1;
    step_ = count_, spacing_ = 1;
  }

  HWY_INLINE int64_t count() const { return count_; }
  HWY_INLINE int64_t first_row(int64_t bundle) const { return bundle * spacing_; }
  HWY_INLINE int64_t step(int64_t /*bundle*/, int64_t /*k*/) const { return step_; }
  // It must be asked in order.
  HWY_INLINE int64_t rows_in(int64_t bundle) {
    while (first_row(bundle) + (taken_ - 1) * step_ >= rows_) --taken_;
    return taken_;
  }

 private:
  const int64_t rows_;
  int64_t count_, step_ = 1, spacing_ = kChain, taken_ = kChain;
};

// Going down adjacent rows jumps about in memory. If the CPU prefers order, the loop prefetches one
// address after another all the same, which gains Zen 5 up to a sixth.
template <class F, bool kAdjacent>
class Lead {
 public:
  HWY_INLINE explicit Lead(const Block& block)
      : ahead_(block.ahead),
        reorders_(kAdjacent && !F::kGuarded && !kFrugal && block.in_order &&
                  block.x.pitch == block.cols * kSize) {}

  HWY_INLINE void begin(const std::byte* bundle) {
    next_ = reinterpret_cast<intptr_t>(bundle) + ahead_;
  }

  // Bytes from the row's inputs to the kVectors that it should ask for now.
  template <int kVectors = kGroup, class AnyRow>
  HWY_INLINE int64_t from(const AnyRow& row) {
    if (!reorders_) return ahead_;
    const int64_t bytes = kVectors * lanes_of(Tag<typename F::T>()) * kSize;
    return std::exchange(next_, next_ + bytes) - reinterpret_cast<intptr_t>(row.x.get());
  }

 private:
  static constexpr int64_t kSize = sizeof(typename F::S);
  const int64_t ahead_;
  const bool reorders_;
  intptr_t next_ = 0;
};

template <class F, Pass kPass, class Terms>
HWY_INLINE void sum_columns(const Block& block, ColumnSums& totals, const Terms& terms) {
  using T = typename F::T;
  using V = hn::Vec<Tag<T>>;
  const Tag<T> d;
  const int64_t n = lanes_of(d), cols = block.cols, ahead = ahead_of_sums<F, By::kColumn>(block);
  T *const sums = totals.chains.row<T>(kSum), *const dots = totals.chains.row<T>(kDot);
  // x and dy are two streams already, and as sixteen they take Zen 5 up to a fifth longer. The
  // order decides the bits, so it cannot follow the CPU.
  constexpr bool kInStrands = kPass != Pass::kBackward && !F::kListed;
  using Unlisted = std::conditional_t<kInStrands, StrandedBundles, AdjacentBundles>;
  std::conditional_t<F::kListed, ListedBundles, Unlisted> bundles(block);
  Lead<F, !kInStrands && !F::kListed> lead(block);
  int64_t bundle = 0;
  const auto step = [&](int64_t k) AXN_ALWAYS { return bundles.step(bundle, k); };
  const auto keep = [&](int64_t c, V sum, V dot) AXN_ALWAYS {
    add_to_chain(d, sum, sums + c), add_to_chain(d, dot, dots + c);
  };

  // Each of these takes a bundle as far as it can, and returns the column after that.
  // With its rows unrolled, each load follows one of them, which the hardware prefetches.
  const auto in_pairs = [&](int64_t first, int64_t count) AXN_ALWAYS {
    Row<F, kPass, 2> top(block, first);
    int64_t c = 0;
    for (; c + 2 * n <= cols; c = opaque(c) + 2 * n, top.walk(2 * n)) {
      if (kInStrands && HWY_UNLIKELY(ahead != 0))
        prefetch_inputs<kPass, 2, kChain>(top, ahead, step(0) * block.x.pitch);
      auto row = top;
      row.hold(), row.begin();
      V a, b, sum0, sum1, dot0, dot1;
      terms(row, 0, sum0, b), dot0 = hn::Mul(sum0, b);
      terms(row, n, sum1, b), dot1 = hn::Mul(sum1, b);
      HWY_UNROLL(8)
      for (int k = 1; k < kChain; ++k) {
        if (HWY_UNLIKELY(k == count)) break;
        row.next_row(0, step(k - 1)), row.begin();
        terms(row, 0, a, b), add_term(a, b, sum0, dot0);
        terms(row, n, a, b), add_term(a, b, sum1, dot1);
      }
      keep(c, sum0, dot0), keep(c + n, sum1, dot1);
    }
    return c;
  };
  const auto in_groups = [&](int64_t first, int64_t count) AXN_ALWAYS {
    const Cut<T> cut(cols, F::kInGroups);
    for (int64_t c = 0; c < cut.grouped; c = opaque(c) + kGroup * n) {
      V a, b, sum0 = hn::Zero(d), sum1 = sum0, sum2 = sum0, sum3 = sum0;
      V dot0 = sum0, dot1 = sum0, dot2 = sum0, dot3 = sum0;
      Row<F, kPass, kGroup> row(block, first, c);
      for (int64_t k = count; k != 0; row.next_row(0, step(count - k)), --k) {
        row.begin();
        terms(row, 0, a, b), add_term(a, b, sum0, dot0);
        terms(row, n, a, b), add_term(a, b, sum1, dot1);
        terms(row, 2 * n, a, b), add_term(a, b, sum2, dot2);
        terms(row, 3 * n, a, b), add_term(a, b, sum3, dot3);
        if (ahead != 0) prefetch_terms<kPass>(row, lead.from(row));
      }
      keep(c, sum0, dot0), keep(c + n, sum1, dot1);
      keep(c + 2 * n, sum2, dot2), keep(c + 3 * n, sum3, dot3);
    }
    return cut.grouped;
  };

  // Only the usual forms repay the size of unrolling.
  constexpr bool kUnrolls = F::kPlain && F::kSlots == By::kColumn && !kFrugal &&
                            std::is_same_v<typename F::S, typename F::Y> && !F::kListed;
  for (; bundle < bundles.count(); ++bundle) {
    const int64_t first = bundles.first_row(bundle), count = bundles.rows_in(bundle);
    if (totals.pending >= kChainsPerWidening) widen_chains(totals, cols, block.type);
    ++totals.pending;
    lead.begin(block.x.row(first));
    int64_t c = 0;
    if constexpr (kUnrolls) {
      // Groups stay nearer to the order of adjacent rows, which memory serves a tenth faster.
      const bool keeps_order = !kInStrands && (ahead != 0 || cols == kGroup * n);
      c = keeps_order ? in_groups(first, count) : in_pairs(first, count);
    } else {
      c = in_groups(first, count);
    }
    for (; c < cols; c = opaque(c) + n) {
      const int64_t at = std::min(c, cols - n);  // the last vector may overlap the one before it
      V a, b, sum = hn::Zero(d), dot = sum;
      Row<F, kPass, 1> row(block, first, at);
      for (int64_t k = count; k != 0; row.next_row(0, step(count - k)), --k) {
        row.begin();
        terms(row, 0, a, b), add_term(a, b, sum, dot);
        if (ahead != 0) prefetch_inputs<kPass, 1>(row, lead.template from<1>(row));
      }
      const auto seen = first_lanes(d, c - at);
      keep(at, hn::IfThenZeroElse(seen, sum), hn::IfThenZeroElse(seen, dot));
    }
  }
}

template <class F, Pass kPass, By kBy, int kVectors = 0, class Terms>
HWY_INLINE void sum_block(const Block& block, ColumnSums& totals, const Terms& terms) {
  if constexpr (kBy == By::kRow) {
    sum_rows<F, kPass, kVectors>(block, totals, terms);
  } else {
    sum_columns<F, kPass>(block, totals, terms);
  }
}

}  // namespace axn::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
