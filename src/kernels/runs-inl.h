// The loops that sum each row of a panel.
//
// A row's tail is one more whole vector that ends where the row ends, less the lanes already seen.
#if defined(AXN_RUNS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef AXN_RUNS_INL_H
#undef AXN_RUNS_INL_H
#else
#define AXN_RUNS_INL_H
#endif

#include "kernels/fold-inl.h"
#include "kernels/terms-inl.h"

HWY_BEFORE_NAMESPACE();
namespace axn::HWY_NAMESPACE {

// Up to this many vectors, a row's chains are so short that its lanes can be added before widening.
inline constexpr int64_t kShortRow = 8;

// Starts a chain with the row's last vector.
template <class D, class Body>
HWY_INLINE void tail_terms(D d, const Body& body, int64_t cols, hn::Vec<D>& sum, hn::Vec<D>& dot) {
  const auto seen = first_lanes(d, -cols & (lanes_of(d) - 1));
  hn::Vec<D> a, b;
  body.terms(d, cols - lanes_of(d), a, b);
  sum = hn::IfThenZeroElse(seen, a);
  dot = hn::IfThenZeroElse(seen, hn::Mul(a, b));
}

// Two chains. The row's last vector is the first that reaches past `before_tail`.
template <class D, class Body, typename T>
HWY_INLINE void sum_short_row(D d, const Body& body, int64_t before_tail, T* sums, T* dots) {
  const int64_t n = lanes_of(d), paired = before_tail & -(2 * n);
  hn::Vec<D> s0, d0;
  tail_terms(d, body, body.panel.cols, s0, d0);
  if (before_tail > 0) {
    auto s1 = hn::Zero(d), d1 = s1;
    if (paired < before_tail) add_terms(d, body, paired, s1, d1);
    for (int64_t c = 0; c < paired; c += 2 * n) {
      add_terms(d, body, c, s0, d0);
      add_terms(d, body, c + n, s1, d1);
      body.beside_pair(c);
    }
    s0 = hn::Add(s0, s1), d0 = hn::Add(d0, d1);
  }
  body.beside_tail(paired, paired < before_tail);
  if (Body::kNeedsSum) store(d, s0, sums);
  store(d, d0, dots);
}

template <class Body, typename T>
HWY_NOINLINE void sum_short_rows(const Panel& shared, int64_t first, int64_t count, T* sums,
                                 T* dots) {
  const Panel panel = shared;
  const int64_t n = lanes_of(Tag<T>()), before_tail = (panel.cols - 1) & -n;
  for (int64_t i = 0; i < count; ++i) {
    sum_short_row(Tag<T>(), Body(panel, first + i), before_tail, sums + i * n, dots + i * n);
  }
}

// Rounds of four chains, which hide the latency of an addition. Each round is widened to double.
template <class D, class Body>
HWY_INLINE void sum_long_row(D d, const Body& body, int64_t cols, double* sums, double* dots) {
  const Doubles dd;
  const int64_t n = lanes_of(d), rest = cols & -(4 * n);
  auto sum = hn::Zero(dd), dot = sum;
  for (int64_t c = 0; c < cols;) {
    const auto zero = hn::Zero(d);
    auto s0 = zero, s1 = zero, s2 = zero, s3 = zero, d0 = zero, d1 = zero, d2 = zero, d3 = zero;
    const int64_t end = c + kChain * 4 * n;
    for (const int64_t last = std::min(end, rest); c < last; c += 4 * n) {
      add_terms(d, body, c, s0, d0);
      add_terms(d, body, c + n, s1, d1);
      body.beside_pair(c);
      add_terms(d, body, c + 2 * n, s2, d2);
      add_terms(d, body, c + 3 * n, s3, d3);
      body.beside_pair(c + 2 * n);
    }
    s0 = hn::Add(hn::Add(s0, s1), hn::Add(s2, s3));
    d0 = hn::Add(hn::Add(d0, d1), hn::Add(d2, d3));
    if (c < end && c < cols) {  // the chains were short of full, so there is room for one more
      tail_terms(d, body, cols, s1, d1);
#pragma GCC unroll 1
      for (int64_t at = c; at + n < cols; at += n) add_terms(d, body, at, s1, d1);
      if (c + 2 * n < cols) body.beside_pair(c), c += 2 * n;
      body.beside_tail(c, c + n < cols);
      s0 = hn::Add(s0, s1), d0 = hn::Add(d0, d1);
      c = cols;
    }
    add_widened(d, s0, sum), add_widened(d, d0, dot);
  }
  if (Body::kNeedsSum) store(dd, sum, sums);
  store(dd, dot, dots);
}

template <class Body, typename T>
HWY_NOINLINE void sum_long_rows(const Panel& shared, int64_t first, int64_t count, double* sums,
                                double* dots) {
  const Panel panel = shared;
  for (int64_t i = 0; i < count; ++i) {
    const int64_t at = i * lanes_of(Doubles());
    sum_long_row(Tag<T>(), Body(panel, first + i), panel.cols, sums + at, dots + at);
  }
}

// Each vector of a row goes down the layers in two chains, and four of those make a round.
template <class Body, typename T>
HWY_NOINLINE void sum_layered_rows(const Panel& shared, int64_t first, int64_t count, double* sums,
                                   double* dots) {
  const Panel panel = shared;
  const Tag<T> d;
  const Doubles dd;
  const int64_t n = lanes_of(d), cols = panel.cols, stride = panel.layer_stride;
  for (int64_t i = 0; i < count; ++i) {
    const Body body(panel, first + i);
    auto sum = hn::Zero(dd), dot = sum;
    for (int64_t c = 0; c < cols;) {
      auto round_sum = hn::Zero(d), round_dot = round_sum;
      for (const int64_t end = std::min(c + 4 * n, cols); c < end; c += n) {
        int64_t at = std::min(c, cols - n);
        const auto seen = first_lanes(d, c - at);
        auto s0 = hn::Zero(d), d0 = s0, s1 = s0, d1 = s0;
        for (int64_t left = panel.layers; left > 0; left -= 2, at += 2 * stride) {
          // Each takes two vectors' worth, so the layers take turns.
          body.prefetch_ahead((c & n) == 0 ? at : at + stride - n);
          add_terms(d, body, at, s0, d0);
          if (left > 1) add_terms(d, body, at + stride, s1, d1);
        }
        round_sum = hn::Add(round_sum, hn::IfThenZeroElse(seen, hn::Add(s0, s1)));
        round_dot = hn::Add(round_dot, hn::IfThenZeroElse(seen, hn::Add(d0, d1)));
      }
      add_widened(d, round_sum, sum), add_widened(d, round_dot, dot);
    }
    store(dd, sum, sums + i * lanes_of(dd));
    store(dd, dot, dots + i * lanes_of(dd));
  }
}

// Has sum_lanes() leave a vector of T for each row of a batch, and folds them together.
template <typename T, class SumLanes>
HWY_NOINLINE void sum_and_fold(SumLanes sum_lanes, const Panel& panel, double* sums, double* dots) {
  const Tag<T> d;
  constexpr int64_t kBatch = kFoldBatch<T>;
  HWY_ALIGN T sum_lanes_of[kBatch * hn::MaxLanes(d)], dot_lanes_of[kBatch * hn::MaxLanes(d)];
  for (int64_t first = 0; first < panel.rows; first += kBatch) {
    const int64_t count = std::min(kBatch, panel.rows - first);
    const auto add_to = [&](double* totals, T* lanes) HWY_ATTR {
      fold_all(d, lanes, count, [&](int64_t i, hn::Vec<Tag<T>> folded) HWY_ATTR {
        add_lanes(d, folded, totals + first + i);
      });
    };
    sum_lanes(panel, first, count, sum_lanes_of, dot_lanes_of);
    if (sums != nullptr) add_to(sums, sum_lanes_of);
    add_to(dots, dot_lanes_of);
  }
}

// Adds each row's sums to sums[row] and dots[row].
template <class Body, typename T = typename Body::T>
HWY_INLINE void sum_runs(const Panel& panel, double* sums, double* dots) {
  if (!Body::kNeedsSum) sums = nullptr;
  if constexpr (Body::kMayLayer) {
    if (panel.layers > 1) return sum_and_fold<double>(sum_layered_rows<Body, T>, panel, sums, dots);
  }
  if (panel.cols <= kShortRow * lanes_of(Tag<T>())) {
    sum_and_fold<T>(sum_short_rows<Body, T>, panel, sums, dots);
  } else {
    sum_and_fold<double>(sum_long_rows<Body, T>, panel, sums, dots);
  }
}

}  // namespace axn::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
