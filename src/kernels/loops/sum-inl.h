// The two loops that find sum(a) and sum(a * b): along each row of a block, or down each column.
// `terms(row, c, a, b)` supplies the vectors at column c.
//
// A lane makes few additions in a row before its sum is widened to double. Each can lose half an
// ulp in the same direction (a constant beside one outlier), and 16 would spend the whole error
// bound. In both loops, no term goes through more than 9.
#if defined(AXN_SUM_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef AXN_SUM_INL_H
#undef AXN_SUM_INL_H
#else
#define AXN_SUM_INL_H
#endif

#include "kernels/entries-inl.h"
#include "kernels/loops/row-inl.h"
#include "kernels/vec/fold-inl.h"

HWY_BEFORE_NAMESPACE();
namespace axn::HWY_NAMESPACE {

// Loops take a *group* of vectors at a time, which hides the latency of an FMA.
inline constexpr int kGroup = 4;
// The terms that one accumulator takes.
inline constexpr int64_t kChain = 8;

template <class V>
HWY_INLINE void add_term(V a, V b, V& sum, V& dot) {
  sum = hn::Add(sum, a);
  dot = hn::MulAdd(a, b, dot);
}

template <class D>
HWY_INLINE VecD add_widened(D d, hn::Vec<D> v, VecD total) {
  auto wide = widen<0>(d, v);
  if constexpr (kTwoHalves<D>) wide = hn::Add(wide, widen<1>(d, v));
  return hn::Add(total, wide);
}

// The sums of a batch of rows. Each row leaves a vector of partial sums, and their lanes are added
// for the whole batch at once. A row's sums do not depend on its place in the batch.
template <typename T>
class RowSums {
 public:
  // Enough that the work between batches costs little, even on rows of one vector.
  static constexpr int64_t kBatch = 16;

  HWY_INLINE explicit RowSums(int64_t cols) : cols_(cols) {}

  // Chains of 4 leave room to add the lanes in f32 too, which takes a third of the instructions.
  HWY_INLINE bool is_short() const {
    return kTwoHalves<Tag<T>> && cols_ <= 4 * kGroup * lanes_of(Tag<T>());
  }

  // Sums row i of the batch, and calls beside(c) after the group of vectors at each c.
  // With kShort the caller has found is_short(), which spares the set-up of the rounds.
  template <bool kWantsSum, bool kCompact, bool kShort, class Terms, class Beside>
  HWY_INLINE void take(int64_t i, int64_t cols, const Terms& terms, const Beside& beside) {
    const D d;
    const int64_t n = lanes_of(d);
    VecD total_sum = hn::Zero(Doubles()), total_dot = total_sum;
    for (int64_t c = 0;;) {
      V sum0 = hn::Zero(d), sum1 = sum0, sum2 = sum0, sum3 = sum0;
      V dot0 = sum0, dot1 = sum0, dot2 = sum0, dot3 = sum0, a, b;
      const int64_t end = kShort ? cols : std::min(c + kChain * kGroup * n, cols);
      for (const int64_t grouped = end & -(kGroup * n); c < grouped; c += kGroup * n) {
        terms(c, a, b), add_term(a, b, sum0, dot0);
        terms(c + n, a, b), add_term(a, b, sum1, dot1);
        terms(c + 2 * n, a, b), add_term(a, b, sum2, dot2);
        terms(c + 3 * n, a, b), add_term(a, b, sum3, dot3);
        beside(c);
      }
      // The last vector ends with the row, and may overlap the one before it.
      const auto add_fresh = [&](int64_t at, int64_t seen, V& sum, V& dot) HWY_ATTR {
        terms(at, a, b);
        const auto old = first_lanes(d, seen);
        add_term(hn::IfThenZeroElse(old, a), hn::IfThenZeroElse(old, b), sum, dot);
      };
      if (kCompact && c < end) {
        // The same additions with one copy of long terms. Four turns put the sums back in place.
        for (int turn = 0; turn < kGroup; ++turn, c += n) {
          if (turn == kGroup - 1 || c + n < end) {
            const bool last = turn == kGroup - 1;
            add_fresh(last ? end - n : c, last ? -end & (n - 1) : 0, sum0, dot0);
          }
          a = sum0, sum0 = sum1, sum1 = sum2, sum2 = sum3, sum3 = a;
          b = dot0, dot0 = dot1, dot1 = dot2, dot2 = dot3, dot3 = b;
        }
      } else if (c < end) {
        if (c + n < end) terms(c, a, b), add_term(a, b, sum0, dot0);
        if (c + 2 * n < end) terms(c + n, a, b), add_term(a, b, sum1, dot1);
        if (c + 3 * n < end) terms(c + 2 * n, a, b), add_term(a, b, sum2, dot2);
        add_fresh(end - n, -end & (n - 1), sum3, dot3);
      }
      const V sum = hn::Add(hn::Add(sum0, sum1), hn::Add(sum2, sum3));
      const V dot = hn::Add(hn::Add(dot0, dot1), hn::Add(dot2, dot3));
      if (kShort || is_short()) {
        if (kWantsSum) hn::Store(sum, d, as<T>(sums_) + i * n);
        return hn::Store(dot, d, as<T>(dots_) + i * n);
      }
      if (kWantsSum) total_sum = add_widened(d, sum, total_sum);
      total_dot = add_widened(d, dot, total_dot);
      if (end == cols) break;
    }
    if (kWantsSum) hn::Store(total_sum, Doubles(), sums_ + i * lanes_of(Doubles()));
    hn::Store(total_dot, Doubles(), dots_ + i * lanes_of(Doubles()));
  }

  // Calls use(i, sums, dots) for the first `count` rows, a vector of doubles at a time. Lanes past
  // them hold copies.
  template <bool kWantsSum = true, class Use>
  HWY_INLINE void finish(int64_t count, const Use& use) {
    const Doubles dd;
    const int64_t n = lanes_of(D()), half = lanes_of(dd);
    if (is_short()) {
      // In place: a fold has read its vectors before their totals are stored.
      for (int64_t i = 0; i < count; i += n) {
        if (kWantsSum) hn::Store(fold(D(), as<T>(sums_) + i * n, count - i), D(), as<T>(sums_) + i);
        hn::Store(fold(D(), as<T>(dots_) + i * n, count - i), D(), as<T>(dots_) + i);
      }
    }
    for (int64_t i = 0; i < count; i += half) {
      const auto totals = [&](double* partials) HWY_ATTR {
        return is_short() ? load(dd, as<T>(partials) + i)
                          : fold(dd, partials + i * half, count - i);
      };
      use(i, kWantsSum ? totals(sums_) : hn::Zero(dd), totals(dots_));
    }
  }

 private:
  using D = Tag<T>;
  using V = hn::Vec<D>;

  template <typename U>
  static HWY_INLINE U* as(double* partials) {
    return reinterpret_cast<U*>(partials);
  }

  const int64_t cols_;
  HWY_ALIGN double sums_[kBatch * hn::MaxLanes(Doubles())];
  HWY_ALIGN double dots_[kBatch * hn::MaxLanes(Doubles())];
};

// `fetch(row, c)` prefetches for a group of vectors.
template <class F, class Terms, class Fetch>
HWY_INLINE void sum_rows(const Block& block, const ColumnSums& totals, const Terms& terms,
                         const Fetch& fetch) {
  using Sums = RowSums<typename F::T>;
  const Doubles dd;
  Sums batch(block.cols);
  for (int64_t first = 0; first < block.rows; first += Sums::kBatch) {
    const int64_t count = std::min(Sums::kBatch, block.rows - first);
    for (int64_t i = 0; i < count; ++i) {
      const Row<F> row(block, first + i);
      if (block.ahead != 0) fetch(row, block.cols - kGroup * lanes_of(Tag<typename F::T>()));
      batch.template take<true, F::kGuarded, false>(
          i, block.cols, [&](int64_t c, auto& a, auto& b) HWY_ATTR { terms(row, c, a, b); },
          [&](int64_t c) HWY_ATTR {
            if (block.ahead != 0) fetch(row, c);
          });
    }
    batch.finish(count, [&](int64_t i, VecD sums, VecD dots) HWY_ATTR {
      const auto add_to = [&](double* to, VecD values) HWY_ATTR {
        store(dd, hn::Add(load(dd, to), hn::IfThenElseZero(first_lanes(dd, count - i), values)),
              to);
      };
      add_to(totals.sums + first + i, sums);
      add_to(totals.dots + first + i, dots);
    });
  }
}

template <class D>
HWY_INLINE void add_to_chain(D d, hn::Vec<D> v, hn::TFromD<D>* chain) {
  hn::StoreU(hn::Add(hn::LoadU(d, chain), v), d, chain);
}

// Takes kChain rows at a time, which the hardware's prefetcher can still follow.
template <class F, class Terms, class Fetch>
HWY_INLINE void sum_columns(const Block& block, ColumnSums& totals, const Terms& terms,
                            const Fetch& fetch) {
  using T = typename F::T;
  // With the 7 additions of a chain, the two that join this many make 9.
  constexpr int64_t kChainsPerWidening = 3;
  const Tag<T> d;
  const int64_t n = lanes_of(d), cols = block.cols;
  T *const sums = totals.chains.row<T>(kSum), *const dots = totals.chains.row<T>(kDot);
  for (int64_t first = 0; first < block.rows; first += kChain) {
    const int64_t end = std::min(first + kChain, block.rows);
    hn::Vec<Tag<T>> a, b;
    int64_t c = 0;
    for (; c + kGroup * n <= cols; c += kGroup * n) {
      auto sum0 = hn::Zero(d), sum1 = sum0, sum2 = sum0, sum3 = sum0;
      auto dot0 = sum0, dot1 = sum0, dot2 = sum0, dot3 = sum0;
      for (int64_t r = first; r < end; ++r) {
        const Row<F> row(block, r);
        terms(row, c, a, b), add_term(a, b, sum0, dot0);
        terms(row, c + n, a, b), add_term(a, b, sum1, dot1);
        terms(row, c + 2 * n, a, b), add_term(a, b, sum2, dot2);
        terms(row, c + 3 * n, a, b), add_term(a, b, sum3, dot3);
        if (block.ahead != 0) fetch(row, c);
      }
      add_to_chain(d, sum0, sums + c), add_to_chain(d, dot0, dots + c);
      add_to_chain(d, sum1, sums + c + n), add_to_chain(d, dot1, dots + c + n);
      add_to_chain(d, sum2, sums + c + 2 * n), add_to_chain(d, dot2, dots + c + 2 * n);
      add_to_chain(d, sum3, sums + c + 3 * n), add_to_chain(d, dot3, dots + c + 3 * n);
    }
    for (; c < cols; c += n) {
      const int64_t at = std::min(c, cols - n);  // the last vector may overlap the one before it
      auto sum = hn::Zero(d), dot = sum;
      for (int64_t r = first; r < end; ++r) {
        const Row<F> row(block, r);
        terms(row, at, a, b), add_term(a, b, sum, dot);
        if (block.ahead != 0 && at == cols - n) fetch(row, cols - kGroup * n);
      }
      const auto seen = first_lanes(d, c - at);
      add_to_chain(d, hn::IfThenZeroElse(seen, sum), sums + at);
      add_to_chain(d, hn::IfThenZeroElse(seen, dot), dots + at);
    }
    if (++totals.pending >= kChainsPerWidening) widen_chains(totals, cols, block.type);
  }
}

template <class F, By kBy, class Terms, class Fetch>
HWY_INLINE void sum_block(const Block& block, ColumnSums& totals, const Terms& terms,
                          const Fetch& fetch) {
  if constexpr (kBy == By::kRow) {
    sum_rows<F>(block, totals, terms, fetch);
  } else {
    sum_columns<F>(block, totals, terms, fetch);
  }
}

}  // namespace axn::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
