// The step that trades rows for columns without looking at the elements.
#include "kernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/steps/transpose.cc"
#include <hwy/foreach_target.h>

#include "kernels/steps/move-inl.h"

HWY_BEFORE_NAMESPACE();
namespace axn::HWY_NAMESPACE {
namespace {

// The loops take Lines by reference, and copy them into registers. Passing them by value would read
// the caller's stores with wider loads, which waits for all of the last transposition's.

HWY_INLINE int64_t spacing(const Lines& lines) {
  return std::abs(lines.offsets[1] - lines.offsets[0]);
}

template <typename U>
HWY_NOINLINE void transpose_singly(const Lines& from, const Lines& to) {
  for (int64_t i = 0; i < from.n; ++i) {
    const U* const source = from.from(i).line<const U>(0);
    for (int64_t j = 0; j < to.n; ++j)
      std::memcpy(to.from(j).line<U>(0) + i, source + j, sizeof(U));
  }
}

#if HWY_TARGET != HWY_SCALAR
// Asks for what lies ahead of the first few lines, from one of their elements on.
template <typename U>
HWY_INLINE void prefetch_each(const Lines& lines, int64_t count, int64_t element) {
  if (lines.ahead == 0) return;
  for (int64_t k = 0; k < count; ++k) prefetch(lines.line<U>(k) + element, lines.ahead);
}

// Short lines that lie close together usually go on in the next block. Asking for those of so many
// costs a little in cache, and saves up to half beyond it.
HWY_INLINE void prefetch_packed(const Lines& lines, int64_t count) {
  constexpr int64_t kAheadBytes = 8192;
  const int64_t ahead = lines.ahead != 0 ? lines.ahead : kAheadBytes;
  for (int64_t at = 0; at < count * lines.pitch; at += kCacheLine) prefetch(lines.data, ahead + at);
}

HWY_INLINE bool are_packed(const Lines& lines) {
  return lines.pitch > 0 && lines.pitch <= kCacheLine;
}

// Transposes kSquares squares of 4 by 4 at once, each in its own 128 bits of 32-bit lanes. Each
// comes from its own 4 of the `many` lines, and they go side by side into 4 of the `few`.
template <typename U, int kSquares>
HWY_NOINLINE void transpose_squares(const Lines& from, const Lines& to) {
  const Lines many = from, few = to;
  constexpr int kWidth = 4 * kSquares, kLine = kCacheLine / sizeof(U);
  const hn::CappedTag<int32_t, kWidth> d;
  const hn::CappedTag<int32_t, 4> d4;
  const hn::Repartition<uint64_t, decltype(d)> d64;
  const auto get = [](auto tag, const U* at) HWY_ATTR {
    const auto elements = hn::LoadU(hn::Rebind<U, decltype(tag)>(), at);
    if constexpr (sizeof(U) == 4) {
      return hn::BitCast(tag, elements);
    } else {
      return hn::PromoteTo(tag, elements);
    }
  };
  const auto put = [](auto tag, auto v, U* at) HWY_ATTR {
    const hn::Rebind<U, decltype(tag)> du;
    if constexpr (sizeof(U) == 4) {
      hn::StoreU(hn::BitCast(du, v), du, at);
    } else {
      hn::StoreU(hn::DemoteTo(du, v), du, at);
    }
  };
  for (int64_t next = 0; next < many.n; next += kWidth) {
    const int64_t i = std::min(next, many.n - kWidth);  // the last squares may overlap the others
    U* lines[kWidth];
    HWY_UNROLL(8)
    for (int k = 0; k < kWidth; ++k) lines[k] = many.from(i).line<U>(k);
    if (are_packed(many)) prefetch_packed(many.from(i), kWidth);
    for (int64_t j = 0; many.ahead != 0 && !are_packed(many) && j < few.n; j += kLine)
      prefetch_each<U>(many.from(i), kWidth, j);
    for (int64_t j = 0; few.ahead != 0 && next % kLine == 0 && j < few.n; ++j)
      prefetch(few.from(j).line<U>(0) + i, few.ahead);
    for (int64_t next_j = 0; next_j < few.n; next_j += 4) {
      const int64_t j = std::min(next_j, few.n - 4);
      const Lines four = few.from(j);
      const auto read = [&](int k) HWY_ATTR {
        if constexpr (kSquares == 1) {
          return get(d, lines[k] + j);
        } else {
          return hn::Combine(d, get(d4, lines[k + 4] + j), get(d4, lines[k] + j));
        }
      };
      const auto write = [&](int k, hn::Vec<decltype(d64)> pairs)
                             HWY_ATTR { put(d, hn::BitCast(d, pairs), four.line<U>(k) + i); };
      const auto a = read(0), b = read(1), c = read(2), e = read(3);
      const auto ab_low = hn::BitCast(d64, hn::InterleaveLower(d, a, b));
      const auto ab_high = hn::BitCast(d64, hn::InterleaveUpper(d, a, b));
      const auto ce_low = hn::BitCast(d64, hn::InterleaveLower(d, c, e));
      const auto ce_high = hn::BitCast(d64, hn::InterleaveUpper(d, c, e));
      write(0, hn::InterleaveLower(d64, ab_low, ce_low));
      write(1, hn::InterleaveUpper(d64, ab_low, ce_low));
      write(2, hn::InterleaveLower(d64, ab_high, ce_high));
      write(3, hn::InterleaveUpper(d64, ab_high, ce_high));
    }
  }
}
#endif

#if HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3
// The elements in 128 bits.
template <typename U>
constexpr int kQuad = 16 / sizeof(U);

// 128 bits of line k, and of each that lies a square further on, side by side.
template <class D, typename U = hn::TFromD<D>>
HWY_INLINE hn::Vec<D> load_pieces(D d, const Lines& lines, int k, int64_t element) {
  if constexpr (hn::MaxLanes(D()) == kQuad<U>) {
    return hn::LoadU(d, lines.line<const U>(k) + element);
  } else {
    const hn::Half<D> half;
    return hn::Combine(d, load_pieces(half, lines.from(hn::MaxLanes(half)), k, element),
                       load_pieces(half, lines, k, element));
  }
}

template <class D, typename U = hn::TFromD<D>>
HWY_INLINE void store_pieces(D d, hn::Vec<D> v, const Lines& lines, int k, int64_t element) {
  if constexpr (hn::MaxLanes(D()) == kQuad<U>) {
    hn::StoreU(v, d, lines.line<U>(k) + element);
  } else {
    const hn::Half<D> half;
    store_pieces(half, hn::LowerHalf(half, v), lines, k, element);
    store_pieces(half, hn::UpperHalf(half, v), lines.from(hn::MaxLanes(half)), k, element);
  }
}

// Transposes a square in each 128 bits of a vector. A few `wide` lines at a time are read or
// written from end to end in whole vectors, and the `narrow` ones in pieces.
template <typename U, bool kToWide>
AXN_LOOP void transpose_side_by_side(const Lines& one, const Lines& other, bool streams) {
  const Lines wide = one, narrow = other;
  constexpr int kFew = kQuad<U>, kMany = hn::MaxLanes(Tag<U>());
  constexpr int kListed = std::min<int>(kMany, Lines::kListed), kLine = kCacheLine / sizeof(U);
  const Tag<U> d;
  for (int64_t outer = 0; outer < wide.n; outer += kFew) {
    const int64_t j = std::min(outer, wide.n - kFew);  // the last squares may overlap the others
    const Lines few = wide.from(j);
    for (int64_t inner = 0; inner < narrow.n; inner += kMany) {
      const int64_t i = std::min(inner, narrow.n - kMany);
      const Lines many = narrow.from(i);
      for (int64_t k = 0; outer == 0 && !narrow.in_scratch && k < kMany; k += kListed) {
        are_packed(many) ? prefetch_packed(many.from(k), kListed)
                         : prefetch_each<U>(many.from(k), kListed, 0);
      }
      if (!streams && inner % kLine == 0) prefetch_each<U>(few, kFew, i);
      hn::Vec<Tag<U>> v[kFew], dealt[kFew];
      HWY_UNROLL(8)
      for (int k = 0; k < kFew; ++k)
        v[k] = kToWide ? load_pieces(d, many, k, j) : hn::LoadU(d, few.line<U>(k) + i);
      HWY_UNROLL(3)
      for (int done = 1; done < kFew; done *= 2) {
        HWY_UNROLL(4)
        for (int k = 0; k < kFew; k += 2) {
          dealt[k] = hn::InterleaveLower(d, v[k / 2], v[(k + kFew) / 2]);
          dealt[k + 1] = hn::InterleaveUpper(d, v[k / 2], v[(k + kFew) / 2]);
        }
        HWY_UNROLL(8)
        for (int k = 0; k < kFew; ++k) v[k] = dealt[k];
      }
      if (kToWide && streams) {
        HWY_UNROLL(8)
        for (int k = 0; k < kFew; ++k) hn::Stream(v[k], d, few.line<U>(k) + i);
        continue;
      }
      HWY_UNROLL(8)
      for (int k = 0; k < kFew; ++k)
        kToWide ? hn::StoreU(v[k], d, few.line<U>(k) + i) : store_pieces(d, v[k], many, k, j);
    }
  }
}

// The caller's lines should be the wide ones, since they may evict each other between two visits.
// Returns false if the lines are too few or too short.
template <typename U>
HWY_INLINE bool transpose_if_wide(const Lines& from, const Lines& to, bool streams) {
  const int64_t n = lanes_of(Tag<U>());
  if (std::min(from.n, to.n) < kQuad<U> || std::max(from.n, to.n) < n) return false;
  from.n >= n && (from.in_scratch || to.n < n) ? transpose_side_by_side<U, true>(to, from, streams)
                                               : transpose_side_by_side<U, false>(from, to, false);
  return true;
}
#endif

#if HWY_TARGET == HWY_AVX3
constexpr int kSide = 16;
using Words = Tag<uint32_t>;

// Each round moves one bit of an element's lane into the number of its vector, and one back.
template <int kRounds, int kCount>
HWY_INLINE void deal(hn::Vec<Words> (&vectors)[kCount]) {
  hn::Vec<Words> dealt[kCount];
  HWY_UNROLL(8)
  for (int k = 0; k < kCount; k += 2) {
    dealt[k / 2] = hn::ConcatEven(Words(), vectors[k + 1], vectors[k]);
    dealt[(k + kCount) / 2] = hn::ConcatOdd(Words(), vectors[k + 1], vectors[k]);
  }
  HWY_UNROLL(16)
  for (int k = 0; k < kCount; ++k) vectors[k] = dealt[k];
  if constexpr (kRounds > 1) deal<kRounds - 1>(vectors);
}

// A vector is a whole cache line, so that a square of them touches each line once. That matters
// where a power of two lies between the lines, and they evict each other.
AXN_LOOP void transpose_lines(const Lines& sources, const Lines& targets, bool streams) {
  const Lines from = sources, to = targets;
  const Words d;
  // The lines that are further apart are finished first, or else those that are streamed, which
  // memory then takes up to twice as fast.
  const bool by_source = !streams && spacing(from) > spacing(to);
  for (int64_t outer = 0; outer < (by_source ? from.n : to.n); outer += kSide) {
    for (int64_t inner = 0; inner < (by_source ? to.n : from.n); inner += kSide) {
      const int64_t i = std::min(by_source ? outer : inner, from.n - kSide);
      const int64_t j = std::min(by_source ? inner : outer, to.n - kSide);
      hn::Vec<Words> square[kSide];
      HWY_UNROLL(16)
      for (int k = 0; k < kSide; ++k)
        square[k] = hn::LoadU(d, from.from(i).line<const uint32_t>(k) + j);
      prefetch_each<uint32_t>(from.from(i), kSide, j);
      if (!streams) prefetch_each<uint32_t>(to.from(j), kSide, i);
      deal<4>(square);
      HWY_UNROLL(16)
      for (int k = 0; k < kSide; ++k) {
        uint32_t* const target = to.from(j).line<uint32_t>(k) + i;
        streams ? hn::Stream(square[k], d, target) : hn::StoreU(square[k], d, target);
      }
    }
  }
}

// Between many short lines that lie end to end, and up to kWays long ones. A vector takes as many
// short lines as it has room for if each were kWays long.
template <int kWays, bool kToShort>
AXN_LOOP void transpose_packed(const Lines& one, const Lines& other) {
  const Lines shorts = one, longs = other;
  constexpr int kEach = kSide / kWays;
  const Words d;
  const int64_t width = longs.n, step = kEach * shorts.pitch;
  const auto held = first_lanes(d, kEach * width);
  // Spreads the lines of a vector to multiples of kWays, or closes them up.
  const auto lane = hn::Iota(d, 0), gap = hn::Set(d, static_cast<uint32_t>(kWays - width));
  auto order = lane;
  for (int k = 1; k < kEach; ++k) {
    const auto before = first_lanes(d, k * (kToShort ? width : kWays));
    order = hn::IfThenElse(before, order, kToShort ? hn::Add(order, gap) : hn::Sub(order, gap));
  }
  const auto indices = hn::IndicesFromVec(d, hn::And(order, hn::Set(d, kSide - 1)));
  const auto arranged = [&](hn::Vec<Words> v)
                            HWY_ATTR { return kEach > 1 ? hn::TableLookupLanes(v, indices) : v; };
  for (int64_t next = 0; next < shorts.n; next += kSide) {
    const int64_t i = std::min(next, shorts.n - kSide);
    const Rows packed{shorts.data + i * shorts.pitch, step};
    hn::Vec<Words> v[kWays];
    HWY_UNROLL(16)
    for (int k = 0; k < kWays; ++k) {
      if constexpr (kToShort) {
        v[k] = k < kWays / 2 || k < width ? hn::LoadU(d, longs.line<uint32_t>(k) + i) : hn::Zero(d);
      } else {
        v[k] = arranged(hn::MaskedLoad(held, d, packed.row<uint32_t>(k)));
      }
    }
    are_packed(shorts) ? prefetch_packed(shorts.from(i), kSide)
                       : prefetch_each<uint32_t>(shorts.from(i), kSide, 0);
    prefetch_each<uint32_t>(longs, width, i);
    deal<kToShort ? 4 : hwy::CeilLog2(kWays)>(v);
    HWY_UNROLL(16)
    for (int k = 0; k < kWays; ++k) {
      if constexpr (kToShort) {
        hn::BlendedStore(arranged(v[k]), held, d, packed.row<uint32_t>(k));
      } else if (k < kWays / 2 || k < width) {
        hn::StoreU(v[k], d, longs.line<uint32_t>(k) + i);
      }
    }
  }
}

// Returns false if the lines do not lie so.
template <bool kToShort>
HWY_INLINE bool transpose_if_packed(const Lines& shorts, const Lines& longs) {
  // Above 8 each has a vector of its own, and so may lie anywhere.
  const bool suits = longs.n > 8 ? shorts.pitch != 0 : shorts.pitch == longs.n * 4;
  if (shorts.n < kSide || !suits) return false;
  const auto loop =
      longs.n > 8 ? transpose_packed<16, kToShort>
                  : (longs.n > 4 ? transpose_packed<8, kToShort> : transpose_packed<4, kToShort>);
  loop(shorts, longs);
  return true;
}
#endif

// Asks at once for lines that lie far apart. The hardware cannot guess them, and would wait for one
// after another.
HWY_INLINE void prefetch_lines(const Lines& lines, int64_t bytes) {
  constexpr int64_t kGuessedBytes = 1024;
  for (int64_t i = 0; !lines.in_scratch && spacing(lines) > kGuessedBytes && i < lines.n; ++i) {
    const auto* const start = lines.from(i).line<std::byte>(0);
    for (int64_t at = 0; at < bytes; at += kCacheLine) prefetch(start, at);
  }
}

}  // namespace

bool transpose(const Lines& from, const Lines& to, int64_t size, bool streams) {
  constexpr bool kIsWide = HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3;
  auto starts = reinterpret_cast<uintptr_t>(to.data) | static_cast<uintptr_t>(from.n * size);
  for (int64_t j = 0; streams && j < (to.pitch == 0 ? to.n : 2); ++j)
    starts |= static_cast<uintptr_t>(to.offsets[j]);
  streams &= kIsWide && size > 1 && to.n >= 16 && starts % kCacheLine == 0;
  prefetch_lines(from, to.n * size);
  if (!streams) prefetch_lines(to, from.n * size);
#if HWY_TARGET == HWY_AVX3
  if (size == 4 && std::min(from.n, to.n) >= kSide) {
    transpose_lines(from, to, streams);
    return streams;
  }
  if (size == 4 && (transpose_if_packed<false>(from, to) || transpose_if_packed<true>(to, from)))
    return false;
#endif
#if HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3
  if ((size == 2 && transpose_if_wide<uint16_t>(from, to, streams)) ||
      (size == 8 && transpose_if_wide<uint64_t>(from, to, streams)))
    return streams;
#endif
#if HWY_TARGET == HWY_AVX2
  // Squares are up to a fifth faster at reading 32 bits, and at writing less than a cache line.
  if (size == 4 && from.in_scratch && from.n * size >= kCacheLine) {
    transpose_side_by_side<uint32_t, true>(to, from, streams);
    return streams;
  }
#endif
  with_size(size, [&](auto u) HWY_ATTR {
    using U = decltype(u);
#if HWY_TARGET != HWY_SCALAR
    if constexpr (sizeof(U) < 8) {
      constexpr int kSquares = kIsWide && sizeof(U) > 1 ? 2 : 1;
      return from.n >= 4 * kSquares ? transpose_squares<U, kSquares>(from, to)
                                    : transpose_squares<U, 1>(from, to);
    }
#endif
    transpose_singly<U>(from, to);
  });
  return false;
}

}  // namespace axn::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
