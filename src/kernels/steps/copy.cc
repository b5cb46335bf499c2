// The steps that copy and repeat elements without looking at them.
#include "kernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/steps/copy.cc"
#include <hwy/foreach_target.h>

#include "kernels/steps/move-inl.h"

HWY_BEFORE_NAMESPACE();
namespace axn::HWY_NAMESPACE {
namespace {

// Segments of kPiece to twice as many bytes, as two pieces that may overlap, or any if that is 0.
template <int64_t kPiece>
HWY_NOINLINE void copy_as(const std::byte* from, std::byte* to, const Steps& planes,
                          const Steps& segments, int64_t bytes, Ahead ahead) {
  const Steps outer = planes, inner = segments;
  const auto piece = static_cast<size_t>(kPiece == 0 ? bytes : kPiece);
  const int64_t rest = kPiece == 0 ? 0 : bytes - kPiece;
  const auto loop = [&](const auto& after) HWY_ATTR {
    for (int64_t i = 0; i < outer.n; ++i) {
      for (int64_t k = 0; k < inner.n; ++k) {
        const std::byte* const source = from + i * outer.from + k * inner.from;
        std::byte* const target = to + i * outer.to + k * inner.to;
        std::memcpy(target, source, piece);
        after(source, target);
      }
    }
  };
  const auto copy_rest = [&](const std::byte* source, std::byte* target)
                             HWY_ATTR { std::memcpy(target + rest, source + rest, kPiece); };
  const auto fetch = [&](const std::byte* segment, int64_t distance) HWY_ATTR {
    for (int64_t at = 0; at < (kPiece == 0 ? bytes : 1); at += kCacheLine)
      prefetch(segment + at, distance);
  };
  // Shorter targets only lose by it.
  constexpr bool kFetchesTargets = !kFrugal && (kPiece == 0 || kPiece >= 16);
  if (!kPortable && ahead.from != 0) {
    loop([&](const std::byte* source, std::byte* target)
             HWY_ATTR { fetch(source, ahead.from), copy_rest(source, target); });
  } else if (kFetchesTargets && ahead.to != 0) {
    loop([&](const std::byte* source, std::byte* target)
             HWY_ATTR { fetch(target, ahead.to), copy_rest(source, target); });
  } else {
    rest == 0 ? loop([](const std::byte*, std::byte*) {}) : loop(copy_rest);
  }
}

// Segments of at least a vector, but so short that a call for each would cost as much as they do.
[[maybe_unused]] HWY_NOINLINE void copy_vectors(const std::byte* from, std::byte* to,
                                                const Steps& planes, const Steps& segments,
                                                int64_t bytes, Ahead ahead) {
  const Tag<uint8_t> d;
  const Steps outer = planes, inner = segments;
  const int64_t n = lanes_of(d), last = bytes - n;
  for (int64_t i = 0; i < outer.n; ++i) {
    const auto* source = reinterpret_cast<const uint8_t*>(from + i * outer.from);
    auto* target = reinterpret_cast<uint8_t*>(to + i * outer.to);
    for (int64_t k = inner.n; k != 0; --k, source += inner.from, target += inner.to) {
      const auto move = [&](int64_t at) AXN_ALWAYS {
        if (ahead.from != 0) prefetch(source + at, ahead.from);
        if (ahead.to != 0) prefetch(target + at, ahead.to);
        hn::StoreU(hn::LoadU(d, source + at), d, target + at);
      };
      for (int64_t at = 0; at < last; at += n) move(at);
      move(last);
    }
  }
}

template <typename U>
HWY_NOINLINE void repeat_as(Rows from, Rows to, int64_t rows, int64_t cols) {
  const Tag<U> d;
  const int64_t n = lanes_of(d);
  for (int64_t r = 0; r < rows; ++r) {
    U element;
    std::memcpy(&element, from.row(r), sizeof(U));
    const auto all = hn::Set(d, element);
    hn::StoreU(all, d, to.row<U>(r));
    for (int64_t c = n; c < cols; c += n) hn::StoreU(all, d, to.row<U>(r) + c);
  }
}

// The same for dense rows of 32-bit elements that are so short that one shuffle fills several.
// There must be a vector of them.
[[maybe_unused]] HWY_NOINLINE void repeat_close(const int32_t* from, int32_t* to, int64_t rows,
                                                int64_t cols) {
  const Tag<int32_t> d;
  const int64_t n = lanes_of(d), each = n / cols;
  // Lane / cols in fixed point, which is exact up to 256 lanes. qemu 7 cannot run RVV's truncation
  // of floats.
  const auto inverse = hn::Set(d, 0xFFFF / static_cast<int32_t>(cols) + 1);
  const auto order = hn::ShiftRight<16>(hn::Mul(hn::Iota(d, 0), inverse));
  const auto fill = [&](int64_t r, int64_t at, hn::Vec<Tag<int32_t>> lanes) AXN_ALWAYS {
    const auto indices = hn::IndicesFromVec(d, hn::Min(lanes, hn::Set(d, int32_t(n - 1))));
    hn::StoreU(hn::TableLookupLanes(hn::LoadU(d, from + at), indices), d, to + r * cols);
  };
  int64_t r = 0;
  for (; r + n <= rows; r += each) fill(r, r, order);
  // The last loads stay inside the elements.
  for (; r < rows; r += each)
    fill(r, rows - n, hn::Add(order, hn::Set(d, static_cast<int32_t>(r - (rows - n)))));
}

#if HWY_TARGET == HWY_AVX3
// Copies as many segments as a vector spans with one shuffle, as for three channels of four, or a
// few values that repeat. The masks keep it off the bytes between them. Returns false if they do
// not lie so.
HWY_NOINLINE bool copy_close(const std::byte* from, std::byte* to, const Steps& planes,
                             const Steps& segments, int64_t bytes, Ahead ahead) {
  const Steps outer = planes, inner = segments;
  const int64_t widest = std::max(inner.from, inner.to);
  if (((bytes | inner.from | inner.to) & 1) != 0 || inner.from < 0 || inner.to < bytes ||
      widest + bytes > kCacheLine)
    return false;
  const int64_t each = (kCacheLine - bytes) / widest + 1, whole = (inner.n - 1) / each;
  HWY_ALIGN uint16_t order[kCacheLine / 2] = {};
  __mmask32 read = 0, written = 0, last_read = 0, last_written = 0;
  for (int64_t k = 0; k < each; ++k) {
    const int64_t source = k * inner.from / 2, target = k * inner.to / 2;
    std::iota(order + target, order + target + bytes / 2, static_cast<uint16_t>(source));
    const __mmask32 segment = (1U << bytes / 2) - 1;
    read |= segment << source, written |= segment << target;
    if (whole * each + k < inner.n) last_read = read, last_written = written;
  }
  const __m512i indices = _mm512_load_si512(order);
  for (int64_t i = 0; i < outer.n; ++i) {
    const std::byte* source = from + i * outer.from;
    std::byte* target = to + i * outer.to;
    const auto move = [&](__mmask32 from_lanes, __mmask32 to_lanes) AXN_ALWAYS {
      // A step may skip a line. Waiting for those few behind the prefetches can double the time.
      if (ahead.from != 0)
        prefetch(source, ahead.from), prefetch(source + kCacheLine - 1, ahead.from);
      if (ahead.to != 0) prefetch(target, ahead.to);
      const __m512i lanes = _mm512_maskz_loadu_epi16(from_lanes, source);
      _mm512_mask_storeu_epi16(target, to_lanes, _mm512_permutexvar_epi16(indices, lanes));
    };
    for (int64_t k = whole; k != 0; --k, source += each * inner.from, target += each * inner.to)
      move(read, written);
    move(last_read, last_written);
  }
  return true;
}
#endif

}  // namespace

void copy(const std::byte* from, std::byte* to, const Steps& outer, const Steps& inner,
          int64_t bytes, Ahead ahead) {
#if HWY_TARGET == HWY_AVX3
  // With fewer, setting the shuffle up takes longer than it saves.
  constexpr int64_t kLeastSegments = 64;
  if (outer.n * inner.n >= kLeastSegments && copy_close(from, to, outer, inner, bytes, ahead))
    return;
#endif
  const auto run = [&](auto loop) HWY_ATTR { loop(from, to, outer, inner, bytes, ahead); };
  if (bytes < 2) return run(copy_as<1>);
  if (bytes < 4) return run(copy_as<2>);
  if (bytes < 8) return run(copy_as<4>);
  if (bytes < 16) return run(copy_as<8>);
  if (bytes <= 32) return run(copy_as<16>);
  if (bytes <= 64) return run(copy_as<32>);
  // Beyond this, the library's aligned stores are up to a tenth faster.
  constexpr int64_t kMostBytes = 7 * kCacheLine;
  if (!kFrugal && lanes_of(Tag<uint8_t>()) <= bytes && bytes <= kMostBytes)
    return run(copy_vectors);
  run(copy_as<0>);
}

void repeat(Rows from, Rows to, int64_t rows, int64_t cols, int64_t size) {
  const int64_t n = lanes_of(Tag<int32_t>());
  if (!kFrugal && size == 4 && 2 * cols <= n && rows >= n && from.pitch == 4 &&
      to.pitch == 4 * cols)
    return repeat_close(from.row<int32_t>(0), to.row<int32_t>(0), rows, cols);
  with_size(size, [&](auto u) HWY_ATTR { repeat_as<decltype(u)>(from, to, rows, cols); });
}

}  // namespace axn::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
