// The loops that write a panel. They know nothing of normalization, which a `Body` supplies: a Row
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

#include "kernels/row-inl.h"

HWY_BEFORE_NAMESPACE();
namespace axn::HWY_NAMESPACE {

// Writes whole lines of a row with stores that bypass the caches.
template <class D, class Body, typename S>
HWY_INLINE void stream_lines(D d, const Body& body, int64_t first, int64_t end, S* out) {
  const int64_t n = lanes_of(d);
  const bool pairs = n * int64_t{sizeof(S)} < kCacheLine;  // fill a line or less
  for (int64_t c = first; c < end; c += 2 * n) {
    if (body.panel.ahead != 0) body.prefetch_ahead(c);
    hn::Stream(body.value(d, c), d, out + c);
    if (pairs || c + n < end) hn::Stream(body.value(d, c + n), d, out + c + n);
  }
}

// The same for any row. Ordinary stores write its ends.
template <class D, class Body, typename S>
HWY_INLINE void stream_row(D d, const Body& body, int64_t cols, S* out) {
  constexpr int64_t kSize = sizeof(S), kPerLine = kCacheLine / kSize;
  const int64_t n = lanes_of(d);
  const auto to_line = static_cast<int64_t>(-reinterpret_cast<uintptr_t>(out) % kCacheLine);
  const int64_t head = std::min(to_line / kSize, cols);
  const int64_t tail = head + ((cols - head) & -kPerLine);
  for (int64_t c = 0; c < head; c += n) {
    const int64_t at = std::max<int64_t>(std::min(c, head - n), 0);
    store(d, body.value(d, at), out + at);
  }
  stream_lines(d, body, head, tail, out);
  for (int64_t c = tail; c < cols; c += n) {
    const int64_t at = std::min(c, cols - n);
    store(d, body.value(d, at), out + at);
  }
}

// Each of the loops below is a function of its own, to keep its pointers in registers, and copies
// its panel, so that no store can alias them.
template <class Body>
HWY_NOINLINE void stream_rows(const Panel& shared) {
  const Panel panel = shared;
  const Tag<typename Body::T> d;
  const bool whole_lines = panel.writes_whole_lines();
  for (int64_t r = 0; r < panel.rows; ++r) {
    const Body body(panel, r);
    auto* const out = body.in(panel.out);
    whole_lines ? stream_lines(d, body, 0, panel.cols, out) : stream_row(d, body, panel.cols, out);
  }
}

template <class D, class Body>
HWY_INLINE void map_row(D d, const Body& body, bool native) {
  const int64_t n = lanes_of(d), last = body.panel.cols - n;
  auto* const out = body.in(body.panel.out);
  const auto prefetch_both = [&](int64_t c) HWY_ATTR {
    if (!body.panel.prefetches) return;
    body.prefetch_ahead(c);
    prefetch_pair(out, c, body.panel.out_ahead);  // a store that misses holds up all behind it
  };
  // Read first: in place, the loop overwrites what the tail shares with it.
  const auto tail = body.value(d, last);
  int64_t c = 0;
  for (; c + n < last; c += 2 * n) {
    prefetch_both(c);
    const auto v = body.value(d, c);
    store_pair(d, v, body.value(d, c + n), out + c, native);
  }
  prefetch_both(c);
  if (c < last) store(d, body.value(d, c), out + c);
  store(d, tail, out + last);
}

template <class Body>
HWY_NOINLINE void map_single_rows(const Panel& shared, int64_t first_row) {
  const Panel panel = shared;
  const bool native = converts_to_bf16();
  for (int64_t r = first_row; r < panel.rows; ++r) {
    map_row(Tag<typename Body::T>(), Body(panel, r), native);
  }
}

// Two or four rows at once, so that what varies by column is loaded once for all. A row is an even
// number of vectors.
template <class Body, int kRows = Body::kRowsAtOnce>
HWY_NOINLINE void map_row_groups(const Panel& shared) {
  const Panel panel = shared;
  const Tag<typename Body::T> d;
  const int64_t n = lanes_of(d), pitch = panel.x.pitch / int64_t{sizeof(typename Body::Storage)};
  const bool native = converts_to_bf16();
  // Memory delivers a quarter faster in the order of its addresses, so adjacent rows are
  // prefetched as if they were one.
  const bool adjacent = pitch == panel.cols;
  const int64_t across = adjacent ? kRows : 1, down = adjacent ? 2 * n : pitch;
  const int64_t out_ahead = std::max(kRows * panel.out.pitch, panel.out_ahead);
  for (int64_t r = 0; r + kRows <= panel.rows; r += kRows) {
    const Body first(panel, r), second(panel, r + 1);
    const Body third(panel, r + kRows - 2), fourth(panel, r + kRows - 1);  // or the same again
    int64_t c = 0;
    do {
      for (int64_t i = 0; i < kRows && panel.prefetches; ++i) {
        first.prefetch_ahead(c * across + i * down);
        prefetch_pair(first.in(panel.out), c * across + i * down, out_ahead);
      }
      const auto a0 = first.value(d, c), b0 = second.value(d, c);
      const auto c0 = third.value(d, c), d0 = fourth.value(d, c);
      const auto a1 = first.value(d, c + n), b1 = second.value(d, c + n);
      const auto c1 = third.value(d, c + n), d1 = fourth.value(d, c + n);
      store_pair(d, a0, a1, first.in(panel.out) + c, native);
      store_pair(d, b0, b1, second.in(panel.out) + c, native);
      if constexpr (kRows == 4) {
        store_pair(d, c0, c1, third.in(panel.out) + c, native);
        store_pair(d, d0, d1, fourth.in(panel.out) + c, native);
      }
    } while ((c += 2 * n) < panel.cols);
  }
}

// Rows of less than two vectors.
template <class Body>
HWY_NOINLINE void map_narrow_rows(const Panel& shared) {
  const Panel panel = shared;
  const Tag<typename Body::T> d;
  const int64_t last = panel.cols - lanes_of(d);
  for (int64_t r = 0; r < panel.rows; ++r) {
    const Body body(panel, r);
    auto* const out = body.in(panel.out);
    body.prefetch_ahead(0);
    const auto head = body.value(d, 0);
    if (last > 0) store(d, body.value(d, last), out + last);
    store(d, head, out);
  }
}

// out = body.value()
template <class Body>
HWY_INLINE void map_rows(const Panel& panel) {
  using S = typename Body::Storage;
  const int64_t n = lanes_of(Tag<typename Body::T>()), cols = panel.cols;
  int64_t done = 0;
  if constexpr (HWY_ARCH_X86 && !Body::kGeneral && std::is_floating_point_v<S>) {
    if (panel.streams && cols >= 2 * n) return stream_rows<Body>(panel);
  }
  if constexpr (Body::kRowsAtOnce > 1) {
    if (cols < 2 * n) return map_narrow_rows<Body>(panel);
    if (panel.rows >= Body::kRowsAtOnce && (cols & (2 * n - 1)) == 0) {
      map_row_groups<Body>(panel);
      done = panel.rows & -Body::kRowsAtOnce;
    }
  }
  if (done < panel.rows) map_single_rows<Body>(panel, done);
}

}  // namespace axn::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
