// The loop that writes a panel. It knows nothing of normalization, which a `Body` supplies: a Row
// with a value() function.
//
// A row's tail is one more whole vector that ends where the row ends. So nothing outside an operand
// is touched, and no loop needs masked memory operations.
#if defined(AXN_MAP_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef AXN_MAP_INL_H
#undef AXN_MAP_INL_H
#else
#define AXN_MAP_INL_H
#endif

#include <hwy/cache_control.h>

#include "kernels/row-inl.h"

HWY_BEFORE_NAMESPACE();
namespace axn::HWY_NAMESPACE {

// Stores that miss hold up everything behind them, so their lines are requested this far ahead.
inline constexpr int64_t kOutputAhead = 1024;

template <class Body, typename S>
HWY_INLINE void prefetch_for_map(const Body& body, const S* out, int64_t c) {
  body.prefetch_ahead(c);
  prefetch_pair(out, c, kOutputAhead);
}

// Writes one row with stores that bypass the caches. Those must fill whole lines, so ordinary ones
// write the ends.
template <class D, class Body, typename S>
HWY_INLINE void stream_row(D d, const Body& body, int64_t cols, S* out) {
  constexpr int64_t kSize = sizeof(S), kPerLine = kCacheLine / kSize;
  const int64_t n = lanes_of(d), step = std::max(kPerLine, 2 * n);
  const int64_t head = static_cast<int64_t>(-reinterpret_cast<uintptr_t>(out) % kCacheLine) / kSize;
  const int64_t tail = head + (cols - head) / step * step;
  for (int64_t c = 0; c < head; c += n) {
    const int64_t at = std::max<int64_t>(std::min(c, head - n), 0);
    store(d, body.value(d, at), out + at);
  }
  for (int64_t c = head; c < tail; c += 2 * n) {
    body.prefetch_ahead(c);
    hn::Stream(body.value(d, c), d, out + c);
    hn::Stream(body.value(d, c + n), d, out + c + n);
  }
  for (int64_t c = tail; c < cols; c += n) {
    const int64_t at = std::min(c, cols - n);
    store(d, body.value(d, at), out + at);
  }
}

// Writes two rows at once, so that what varies by column is loaded once for both.
template <class D, class Body, typename S>
HWY_INLINE void map_two_rows(D d, const Body& upper, const Body& lower, int64_t cols, S* upper_out,
                             S* lower_out) {
  const int64_t n = lanes_of(d);
  for (int64_t c = 0; c < cols; c += 2 * n) {
    if (upper.panel.prefetches) {
      prefetch_for_map(upper, upper_out, c);
      prefetch_for_map(lower, lower_out, c);
    }
    const auto v0 = upper.value(d, c), v1 = lower.value(d, c);
    const auto v2 = upper.value(d, c + n), v3 = lower.value(d, c + n);
    store_pair(d, v0, v2, upper_out + c);
    store_pair(d, v1, v3, lower_out + c);
  }
}

template <class D, class Body, typename S>
HWY_INLINE void map_row(D d, const Body& body, int64_t cols, S* out) {
  const int64_t n = lanes_of(d), last = cols - n;
  // Read first: in place, the loop overwrites what the tail shares with it.
  const auto tail = body.value(d, last);
  int64_t c = 0;
  for (; c + n < last; c += 2 * n) {
    if (body.panel.prefetches) prefetch_for_map(body, out, c);
    const auto first = body.value(d, c);
    store_pair(d, first, body.value(d, c + n), out + c);
  }
  if (body.panel.prefetches) prefetch_for_map(body, out, c);
  if (c < last) store(d, body.value(d, c), out + c);
  store(d, tail, out + last);
}

// out = body.value(). Each loop copies its panel, so that no store can alias the pointers in it.
template <class Body>
HWY_NOINLINE void map_rows(const Panel& shared) {
  const Panel panel = shared;
  const Tag<typename Body::T> d;
  int64_t r = 0;
  if constexpr (HWY_ARCH_X86 && !Body::kGeneral &&
                std::is_floating_point_v<typename Body::Storage>) {
    for (; panel.streams && r < panel.rows; ++r) {
      const Body body(panel, r);
      stream_row(d, body, panel.cols, body.in(panel.out));
    }
    if (panel.streams) hwy::FlushStream();
  }
  if constexpr (Body::kSharesColumns) {
    // Alternating between rows under 2 KB costs a quarter, if it is memory that sets the pace.
    constexpr bool kComputeBound = sizeof(typename Body::Storage) == 2;
    const bool pays = kComputeBound || !panel.prefetches || panel.cols >= 512;
    for (; pays && panel.cols % (2 * lanes_of(d)) == 0 && r + 1 < panel.rows; r += 2) {
      const Body upper(panel, r), lower(panel, r + 1);
      map_two_rows(d, upper, lower, panel.cols, upper.in(panel.out), lower.in(panel.out));
    }
  }
  for (; r < panel.rows; ++r) {
    const Body body(panel, r);
    map_row(d, body, panel.cols, body.in(panel.out));
  }
}

}  // namespace axn::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
