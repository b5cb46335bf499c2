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

// So many bundles are joined before they are widened. With those in a bundle, that is 9 additions.
constexpr int64_t bundles_per_widening(int64_t rows) { return 11 - rows; }

// Bundles of neighbouring rows.
class AdjacentBundles {
 public:
  HWY_INLINE explicit AdjacentBundles(const Block& block, int64_t height = kChain)
      : rows_(block.rows), height_(height) {}

  HWY_INLINE int64_t height() const { return height_; }
  HWY_INLINE bool has(int64_t bundle) const { return first_row(bundle) < rows_; }
  HWY_INLINE int64_t first_row(int64_t bundle) const { return bundle * height_; }
  // From the k-th row of a bundle to the next.
  static HWY_INLINE int64_t step(int64_t /*bundle*/, int64_t /*k*/) { return 1; }
  HWY_INLINE int64_t rows_in(int64_t bundle) const {
    return std::min(height_, rows_ - first_row(bundle));
  }

 private:
  const int64_t rows_, height_;
};

// The same with as many rows as the block asks for.
struct SizedBundles : AdjacentBundles {
  HWY_INLINE explicit SizedBundles(const Block& block) : AdjacentBundles(block, block.bundle) {}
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

  static HWY_INLINE int64_t height() { return kChain; }
  HWY_INLINE bool has(int64_t bundle) const { return bundle < count_; }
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

#if HWY_TARGET == HWY_AVX3
// Backward's sums of one group of columns, with the same bits. There are registers enough for all
// their scales and chains, and fewer instructions let the CPU ask for more lines at once. That
// gains a tenth where nothing is prefetched.
template <class F, class Terms>
HWY_INLINE void sum_one_group(const Block& block, ColumnSums& totals, const Terms& terms) {
  const Tag<float> d;
  const Doubles dd;
  const int64_t n = lanes_of(d);
  const auto for_each = [&](const auto& visit) AXN_ALWAYS {
    HWY_UNROLL(4)
    for (int k = 0; k < kGroup; ++k) visit(k, k * n);
  };
  const auto widen_into = [&](hn::Vec<Tag<float>>& chain, double* to) AXN_ALWAYS {
    store(dd, hn::Add(widen<0>(d, chain), load(dd, to)), to);
    store(dd, hn::Add(widen<1>(d, chain), load(dd, to + n / 2)), to + n / 2);
    chain = hn::Zero(d);
  };
  float *const sum_chains = totals.chains.row<float>(kSum), *const dot_chains =
                                                                totals.chains.row<float>(kDot);
  hn::Vec<Tag<float>> sums[kGroup], dots[kGroup], own_sums[kGroup], own_dots[kGroup], a, b;
  for_each([&](int k, int64_t c) AXN_ALWAYS {
    sums[k] = load(d, sum_chains + c), dots[k] = load(d, dot_chains + c);
  });
  Row<F, Pass::kBackward, kGroup> row(block, 0);
  int64_t pending = totals.pending;
  for (int64_t left = block.rows; left > 0; left -= kChain, ++pending) {
    if (pending >= bundles_per_widening(kChain)) {
      for_each([&](int k, int64_t c) AXN_ALWAYS {
        widen_into(sums[k], totals.sums + c), widen_into(dots[k], totals.dots + c);
      });
      pending = 0;
    }
    for_each([&](int k, int64_t /*c*/) AXN_ALWAYS { own_sums[k] = own_dots[k] = hn::Zero(d); });
    for (int64_t count = std::min(left, kChain); count != 0; --count, row.next_row()) {
      for_each([&](int k, int64_t c)
                   AXN_ALWAYS { terms(row, c, a, b), add_term(a, b, own_sums[k], own_dots[k]); });
    }
    for_each([&](int k, int64_t /*c*/) AXN_ALWAYS {
      sums[k] = hn::Add(sums[k], own_sums[k]), dots[k] = hn::Add(dots[k], own_dots[k]);
    });
  }
  totals.pending = pending;
  for_each([&](int k, int64_t c) AXN_ALWAYS {
    store(d, sums[k], sum_chains + c), store(d, dots[k], dot_chains + c);
  });
}
#endif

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
  constexpr bool kSized = F::kSlots == By::kColumn && F::kParameters == By::kColumn && !kFrugal &&
                          std::is_same_v<T, float>;
  using Adjacent = std::conditional_t<kSized, SizedBundles, AdjacentBundles>;
  using Unlisted = std::conditional_t<kInStrands, StrandedBundles, Adjacent>;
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
#if HWY_TARGET == HWY_AVX3
  if constexpr (kUnrolls && kSized && kPass == Pass::kBackward &&
                !std::is_same_v<typename F::S, F16>) {
    if (cols == kGroup * n && ahead == 0 && block.bundle == kChain && totals.sums != nullptr &&
        totals.dots != nullptr)
      return sum_one_group<F>(block, totals, terms);
  }
#endif
  for (; bundles.has(bundle); ++bundle) {
    const int64_t first = bundles.first_row(bundle), count = bundles.rows_in(bundle);
    if (totals.pending >= bundles_per_widening(bundles.height()))
      widen_chains(totals, cols, block.type);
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
