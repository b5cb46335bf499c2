// The loop that sums each column of a panel, a band of rows at a time.
#if defined(AXN_COLUMNS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef AXN_COLUMNS_INL_H
#undef AXN_COLUMNS_INL_H
#else
#define AXN_COLUMNS_INL_H
#endif

#include "kernels/terms-inl.h"

HWY_BEFORE_NAMESPACE();
namespace axn::HWY_NAMESPACE {

// Two chains of rows.
struct Band {
  int64_t first, middle, end;
};

// One vector of a band's columns, from column c. The first `seen` of them were already summed.
template <class Body, class D>
HWY_INLINE void sum_narrow_stripe(D d, const Panel& panel, Band band, int64_t c, int64_t seen,
                                  double* sums, double* dots) {
  auto s0 = hn::Zero(d), d0 = s0, s1 = s0, d1 = s0;
  for (int64_t r = band.first; r < band.middle; ++r) {
    add_terms(d, Body(panel, r), c, s0, d0);
    if (r + kChain < band.end) add_terms(d, Body(panel, r + kChain), c, s1, d1);
  }
  add_lanes(d, hn::IfThenZeroElse(first_lanes(d, seen), hn::Add(s0, s1)), sums + c);
  add_lanes(d, hn::IfThenZeroElse(first_lanes(d, seen), hn::Add(d0, d1)), dots + c);
}

// Four vectors of them. Each row also prefetches as much, from element `ahead` of the band on.
template <class Body, class D>
HWY_INLINE void sum_wide_stripe(D d, const Panel& panel, Band band, int64_t c, int64_t ahead,
                                int64_t step, double* sums, double* dots) {
  static_assert(kStripeVectors == 4);
  const int64_t n = lanes_of(d);
  const Body top(panel, band.first);
  const auto zero = hn::Zero(d);
  auto sum0 = zero, sum1 = zero, sum2 = zero, sum3 = zero, dot0 = zero, dot1 = zero, dot2 = zero,
       dot3 = zero;
  for (int64_t r = band.first; r < band.end;) {
    auto s0 = zero, s1 = zero, s2 = zero, s3 = zero, d0 = zero, d1 = zero, d2 = zero, d3 = zero;
    for (const int64_t end = r < band.middle ? band.middle : band.end; r < end;
         ++r, ahead += step) {
      const Body body(panel, r);
      if (Body::kScalesPerColumn && panel.ahead != 0) {
        top.prefetch_ahead(ahead);
        top.prefetch_ahead(ahead + 2 * n);
      }
      add_terms(d, body, c, s0, d0);
      add_terms(d, body, c + n, s1, d1);
      add_terms(d, body, c + 2 * n, s2, d2);
      add_terms(d, body, c + 3 * n, s3, d3);
    }
    sum0 = hn::Add(sum0, s0), sum1 = hn::Add(sum1, s1), sum2 = hn::Add(sum2, s2),
    sum3 = hn::Add(sum3, s3);
    dot0 = hn::Add(dot0, d0), dot1 = hn::Add(dot1, d1), dot2 = hn::Add(dot2, d2),
    dot3 = hn::Add(dot3, d3);
  }
  add_lanes(d, sum0, sums + c), add_lanes(d, dot0, dots + c);
  add_lanes(d, sum1, sums + c + n), add_lanes(d, dot1, dots + c + n);
  add_lanes(d, sum2, sums + c + 2 * n), add_lanes(d, dot2, dots + c + 2 * n);
  add_lanes(d, sum3, sums + c + 3 * n), add_lanes(d, dot3, dots + c + 3 * n);
}

// Adds each column's sums to sums[column] and dots[column]. A column's bits do not depend on its
// neighbours, its lane or its stripe.
template <class Body, typename T = typename Body::T>
HWY_NOINLINE void sum_columns(const Panel& shared, double* sums, double* dots) {
  const Panel panel = shared;
  const Tag<T> d;
  const int64_t n = lanes_of(d), stripe = kStripeVectors * n, cols = panel.cols;
  const int64_t pitch = panel.x.pitch / int64_t{sizeof(typename Body::Storage)};
  // Stripes go down a band, but prefetching along its rows is a quarter faster. A stripe's share of
  // that is this long, so it can be done if rows are longer still, or adjacent.
  const int64_t share = kBandRows * stripe;
  const bool along_rows = pitch == cols || cols >= share;
  for (int64_t r = 0; r < panel.rows; r += kBandRows) {
    const Band band{r, std::min(r + kChain, panel.rows), std::min(r + kBandRows, panel.rows)};
    int64_t c = 0;
    for (int64_t row = 0, column = 0; !Body::kGeneral && c + stripe <= cols; c += stripe) {
      sum_wide_stripe<Body>(d, panel, band, c, along_rows ? row * pitch + column : c,
                            along_rows ? stripe : pitch, sums, dots);
      column += share;
      if (pitch != cols && column >= cols) column -= cols, ++row;
    }
    for (; c < cols; c += n) {
      const int64_t at = std::min(c, cols - n);
      if (Body::kScalesPerColumn && pitch == cols) {
        for (int64_t i = 0; i < kBandRows; i += 2)
          Body(panel, r).prefetch_ahead(at * kBandRows + i * n);
      }
      sum_narrow_stripe<Body>(d, panel, band, at, c - at, sums, dots);
    }
  }
}

}  // namespace axn::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
