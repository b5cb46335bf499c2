// The three loops over a panel: a map, and sums along runs and along columns. They know nothing of
// normalization, which a `Body` supplies: a Row with one more function.
//
// A row's tail is one more whole vector that ends where the row ends. So nothing outside an operand
// is touched, and no loop needs masked memory operations or cares about alignment.
#if defined(AXN_LOOPS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef AXN_LOOPS_INL_H
#undef AXN_LOOPS_INL_H
#else
#define AXN_LOOPS_INL_H
#endif

#include "kernels/row-inl.h"

HWY_BEFORE_NAMESPACE();
namespace axn::HWY_NAMESPACE {

// The most terms that one lane adds in a row. Each addition can lose half an ulp in the same
// direction (a constant beside one outlier), and 16 of them would spend the whole error bound.
inline constexpr int64_t kChain = 8;

// Takes an offset because the address need not lie in any object.
HWY_INLINE void prefetch(const void* near, int64_t bytes) {
  const uintptr_t address = reinterpret_cast<uintptr_t>(near) + static_cast<uintptr_t>(bytes);
  __builtin_prefetch(reinterpret_cast<const void*>(address));  // NOLINT(performance-no-int-to-ptr)
}

// out = body.value(). Each loop copies its panel, so that no store can alias the pointers in it.
template <class Body>
HWY_NOINLINE void map_rows(const Panel& shared) {
  const Panel panel = shared;
  const Tag<typename Body::T> d;
  const int64_t n = lanes_of(d);
  const int64_t last = panel.cols - n;
  for (int64_t r = 0; r < panel.rows; ++r) {
    const Body body(panel, r);
    auto* const out = body.in(panel.out);
    // Read first: in place, the loop overwrites what the tail shares with it.
    const auto tail = body.value(d, last);
    int64_t c = 0;
    for (; c + n < last; c += 2 * n) {
      body.prefetch_ahead(c);
      const auto first = body.value(d, c);
      store_pair(d, first, body.value(d, c + n), out + c);
    }
    body.prefetch_ahead(c);
    if (c < last) store(d, body.value(d, c), out + c);
    store(d, tail, out + last);
  }
}

// sum += a and dot += a * b, for the body's terms a and b at column c.
template <class D, class Body>
HWY_INLINE void add_terms(D d, const Body& body, int64_t c, hn::Vec<D>& sum, hn::Vec<D>& dot) {
  hn::Vec<D> a, b;
  body.terms(d, c, a, b);
  sum = hn::Add(sum, a);
  dot = hn::MulAdd(a, b, dot);
}

template <class D>
HWY_INLINE void add_widened(D d, hn::Vec<D> v, VecD& total) {
  auto wide = widen<0>(d, v);
  if constexpr (kTwoHalves<D>) wide = hn::Add(wide, widen<1>(d, v));
  total = hn::Add(total, wide);
}

// Adds each row's sums to sums[row] and dots[row], in lanes of type T and then in double.
template <class Body, typename T = typename Body::T>
HWY_NOINLINE void sum_runs(const Panel& shared, double* sums, double* dots) {
  const Panel panel = shared;
  const Tag<T> d;
  const int64_t n = lanes_of(d);
  const auto zero = hn::Zero(d);
  for (int64_t r = 0; r < panel.rows; ++r) {
    const Body body(panel, r);
    auto sum = hn::Zero(Doubles()), dot = sum;
    int64_t c = 0;
    // Four chains at once hide the latency of an addition.
    while (panel.cols - c > kChain * n) {
      auto s0 = zero, s1 = zero, s2 = zero, s3 = zero, d0 = zero, d1 = zero, d2 = zero, d3 = zero;
      const int64_t last = std::min(c + (kChain - 1) * 4 * n, panel.cols - 4 * n);
      for (; c <= last; c += 4 * n) {
        add_terms(d, body, c, s0, d0);
        add_terms(d, body, c + n, s1, d1);
        add_terms(d, body, c + 2 * n, s2, d2);
        add_terms(d, body, c + 3 * n, s3, d3);
      }
      add_widened(d, hn::Add(hn::Add(s0, s1), hn::Add(s2, s3)), sum);
      add_widened(d, hn::Add(hn::Add(d0, d1), hn::Add(d2, d3)), dot);
    }
    if (c < panel.cols) {
      auto s0 = zero, d0 = zero;
      if (const int64_t seen = (c - panel.cols) & (n - 1); seen != 0) {
        add_terms(d, body, panel.cols - n, s0, d0);
        s0 = hn::IfThenZeroElse(first_lanes(d, seen), s0);
        d0 = hn::IfThenZeroElse(first_lanes(d, seen), d0);
      }
      for (; c + n <= panel.cols; c += n) add_terms(d, body, c, s0, d0);
      add_widened(d, s0, sum);
      add_widened(d, d0, dot);
    }
    sums[r] += sum_of_lanes(sum);
    dots[r] += sum_of_lanes(dot);
  }
}

// Adds v's lanes, but for the first `seen`, to totals[0], totals[1] and so on.
template <class D>
HWY_INLINE void add_lanes(D d, hn::Vec<D> v, int64_t seen, double* totals) {
  const Doubles dd;
  if (seen != 0) v = hn::IfThenZeroElse(first_lanes(d, seen), v);
  hn::StoreU(hn::Add(hn::LoadU(dd, totals), widen<0>(d, v)), dd, totals);
  if constexpr (kTwoHalves<D>) {
    totals += lanes_of(dd);
    hn::StoreU(hn::Add(hn::LoadU(dd, totals), widen<1>(d, v)), dd, totals);
  }
}

// Adds each column's sums to sums[column] and dots[column]. A column's bits do not depend on its
// neighbours or on its lane.
template <class Body, typename T = typename Body::T>
HWY_NOINLINE void sum_columns(const Panel& shared, double* sums, double* dots) {
  const Panel panel = shared;
  const Tag<T> d;
  const int64_t n = lanes_of(d);
  const auto zero = hn::Zero(d);
  // Two chains per band halve the work of widening. Two vectors across use a whole cache line.
  for (int64_t band = 0; band < panel.rows; band += 2 * kChain) {
    const int64_t end = std::min(band + 2 * kChain, panel.rows);
    for (int64_t c = 0; c < panel.cols; c += 2 * n) {
      const int64_t left = std::min(c, panel.cols - n), right = std::min(c + n, panel.cols - n);
      auto left_sum = zero, left_dot = zero, right_sum = zero, right_dot = zero;
      for (int64_t r = band; r < end;) {
        auto s0 = zero, d0 = zero, s1 = zero, d1 = zero;
        for (const int64_t stop = std::min(r + kChain, end); r < stop; ++r) {
          const Body body(panel, r);
          add_terms(d, body, left, s0, d0);
          add_terms(d, body, right, s1, d1);
        }
        left_sum = hn::Add(left_sum, s0), left_dot = hn::Add(left_dot, d0);
        right_sum = hn::Add(right_sum, s1), right_dot = hn::Add(right_dot, d1);
      }
      add_lanes(d, left_sum, c - left, sums + left);
      add_lanes(d, left_dot, c - left, dots + left);
      add_lanes(d, right_sum, c + n - right, sums + right);
      add_lanes(d, right_dot, c + n - right, dots + right);
    }
  }
}

}  // namespace axn::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
