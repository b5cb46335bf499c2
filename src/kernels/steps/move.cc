// The steps that move elements without looking at them: copies, repeats and transpositions.
#include "kernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/steps/move.cc"
#include <hwy/foreach_target.h>

#include "kernels/entries-inl.h"

HWY_BEFORE_NAMESPACE();
namespace axn::HWY_NAMESPACE {
namespace {

// Calls f with an unsigned integer of that size.
template <class F>
HWY_INLINE void with_size(int64_t size, const F& f) {
  if (size == 4) return f(uint32_t{});
  if (size == 2) return f(uint16_t{});
  return size == 8 ? f(uint64_t{}) : f(uint8_t{});
}

// Rows of kPiece to twice as many bytes, as two pieces that may overlap.
template <int64_t kPiece>
HWY_NOINLINE void copy_short(Rows from, Rows to, int64_t rows, int64_t bytes) {
  const int64_t rest = bytes - kPiece;
  const auto piece = [&](int64_t r, int64_t at) {
    std::memcpy(to.row(r) + at, from.row(r) + at, kPiece);
  };
  int64_t r = 0;
  for (; rest == 0 && r + 4 <= rows; r += 4)
    piece(r, 0), piece(r + 1, 0), piece(r + 2, 0), piece(r + 3, 0);
  for (; r < rows; ++r) piece(r, 0), piece(r, rest);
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

template <typename U>
HWY_INLINE U* line(const Lines& lines, int64_t i) {
  return reinterpret_cast<U*>(lines.data + lines.offsets[i]);
}

HWY_INLINE int64_t spacing(const Lines& lines) {
  return std::abs(lines.offsets[1] - lines.offsets[0]);
}

template <typename U>
HWY_NOINLINE void transpose_singly(Lines from, Lines to) {
  for (int64_t i = 0; i < from.n; ++i) {
    const U* const source = line<const U>(from, i);
    for (int64_t j = 0; j < to.n; ++j) std::memcpy(line<U>(to, j) + i, source + j, sizeof(U));
  }
}

#if HWY_TARGET != HWY_SCALAR
// Transposes kSquares squares of 4 by 4 at once, each in its own 128 bits of 32-bit lanes.
template <typename U, int kSquares>
HWY_NOINLINE void transpose_squares(Lines from, Lines to) {
  constexpr int kWidth = 4 * kSquares;
  const hn::CappedTag<int32_t, kWidth> d;
  const hn::Repartition<uint64_t, decltype(d)> d64;
  const auto load4 = [](const U* at) HWY_ATTR {
    const hn::CappedTag<int32_t, 4> d4;
    const auto elements = hn::LoadU(hn::Rebind<U, decltype(d4)>(), at);
    if constexpr (sizeof(U) == 4) {
      return hn::BitCast(d4, elements);
    } else {
      return hn::PromoteTo(d4, elements);
    }
  };
  for (int64_t next = 0; next < from.n; next += kWidth) {
    const int64_t i = std::min(next, from.n - kWidth);  // the last squares may overlap the others
    const U* lines[kWidth];
    for (int k = 0; k < kWidth; ++k) lines[k] = line<const U>(from, i + k);
    for (int64_t next_j = 0; next_j < to.n; next_j += 4) {
      const int64_t j = std::min(next_j, to.n - 4);
      const auto read = [&](int k) HWY_ATTR {
        if constexpr (kSquares == 1) {
          return load4(lines[k] + j);
        } else {
          return hn::Combine(d, load4(lines[k + 4] + j), load4(lines[k] + j));
        }
      };
      const auto write = [&](int k, hn::Vec<decltype(d64)> v) HWY_ATTR {
        const hn::Rebind<U, decltype(d)> du;
        if constexpr (sizeof(U) == 4) {
          hn::StoreU(hn::BitCast(du, v), du, line<U>(to, j + k) + i);
        } else {
          hn::StoreU(hn::DemoteTo(du, hn::BitCast(d, v)), du, line<U>(to, j + k) + i);
        }
      };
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

#if HWY_TARGET == HWY_AVX3
// A vector is a whole cache line, so that a square of them touches each line once. That matters
// where a power of two lies between the lines, and they evict each other.
AXN_LOOP void transpose_lines(Lines from, Lines to) {
  constexpr int kSide = 16;
  const Tag<uint32_t> d;
  // The lines that are further apart are finished first.
  const bool by_source = spacing(from) > spacing(to);
  for (int64_t outer = 0; outer < (by_source ? from.n : to.n); outer += kSide) {
    for (int64_t inner = 0; inner < (by_source ? to.n : from.n); inner += kSide) {
      const int64_t i = std::min(by_source ? outer : inner, from.n - kSide);
      const int64_t j = std::min(by_source ? inner : outer, to.n - kSide);
      hn::Vec<Tag<uint32_t>> square[kSide], dealt[kSide];
      HWY_UNROLL(16)
      for (int k = 0; k < kSide; ++k)
        square[k] = hn::LoadU(d, line<const uint32_t>(from, i + k) + j);
      // Each round moves one bit of an element's lane into the number of its vector.
      HWY_UNROLL(4)
      for (int round = 0; round < 4; ++round) {
        HWY_UNROLL(8)
        for (int k = 0; k < kSide; k += 2) {
          dealt[k / 2] = hn::ConcatEven(d, square[k + 1], square[k]);
          dealt[(k + kSide) / 2] = hn::ConcatOdd(d, square[k + 1], square[k]);
        }
        HWY_UNROLL(16)
        for (int k = 0; k < kSide; ++k) square[k] = dealt[k];
      }
      HWY_UNROLL(16)
      for (int k = 0; k < kSide; ++k) {
        uint32_t* const target = line<uint32_t>(to, j + k) + i;
        to.streams ? hn::Stream(square[k], d, target) : hn::StoreU(square[k], d, target);
      }
    }
  }
}
#endif

// Asks at once for lines that lie further apart than a block's rows in scratch. The hardware cannot
// guess them, and would wait for one after another.
void prefetch_lines(Lines lines, int64_t bytes) {
  constexpr int64_t kWidestScratch = 1024;
  for (int64_t i = 0; spacing(lines) > kWidestScratch && i < lines.n; ++i) {
    const auto start = reinterpret_cast<uintptr_t>(line<std::byte>(lines, i));
    for (int64_t at = 0; at < bytes; at += kCacheLine) prefetch_line<Cache::kL2>(start + at);
  }
}

template <typename U, int kWays, bool kToGroups>
HWY_NOINLINE void interleave_as(U* groups, Rows rows, int64_t count) {
  const Tag<U> d;
  const int64_t n = lanes_of(d);
  U *const first = rows.row<U>(0), *const second = rows.row<U>(1),
           *const third = rows.row<U>(kWays - 1);
  int64_t i = 0;
  for (; i + n <= count; i += n) {
    hn::Vec<Tag<U>> a, b, c;
    if constexpr (kToGroups) {
      a = hn::LoadU(d, first + i), b = hn::LoadU(d, second + i), c = hn::LoadU(d, third + i);
      kWays == 2 ? hn::StoreInterleaved2(a, b, d, groups + 2 * i)
                 : hn::StoreInterleaved3(a, b, c, d, groups + 3 * i);
    } else {
      kWays == 2 ? hn::LoadInterleaved2(d, groups + 2 * i, a, b)
                 : hn::LoadInterleaved3(d, groups + 3 * i, a, b, c);
      hn::StoreU(a, d, first + i), hn::StoreU(b, d, second + i);
      if constexpr (kWays == 3) hn::StoreU(c, d, third + i);
    }
  }
  for (; i < count; ++i) {
    for (int way = 0; way < kWays; ++way) {
      U *const grouped = groups + kWays * i + way, *const apart = rows.row<U>(way) + i;
      std::memcpy(kToGroups ? grouped : apart, kToGroups ? apart : grouped, sizeof(U));
    }
  }
}

}  // namespace

void copy(Rows from, Rows to, int64_t rows, int64_t bytes) {
  if (bytes < 2) return copy_short<1>(from, to, rows, bytes);
  if (bytes < 4) return copy_short<2>(from, to, rows, bytes);
  if (bytes < 8) return copy_short<4>(from, to, rows, bytes);
  if (bytes < 16) return copy_short<8>(from, to, rows, bytes);
  if (bytes <= 32) return copy_short<16>(from, to, rows, bytes);
  if (bytes <= 64) return copy_short<32>(from, to, rows, bytes);
  for (int64_t r = 0; r < rows; ++r)
    std::memcpy(to.row(r), from.row(r), static_cast<size_t>(bytes));
}

void repeat(Rows from, Rows to, int64_t rows, int64_t cols, int64_t size) {
  with_size(size, [&](auto u) HWY_ATTR { repeat_as<decltype(u)>(from, to, rows, cols); });
}

void transpose(Lines from, Lines to, int64_t size) {
  const bool in_lines = HWY_TARGET == HWY_AVX3 && size == 4 && std::min(from.n, to.n) >= 16;
  auto starts = reinterpret_cast<uintptr_t>(to.data) | static_cast<uintptr_t>(from.n * size);
  for (int64_t j = 0; to.streams && j < to.n; ++j) starts |= static_cast<uintptr_t>(to.offsets[j]);
  to.streams &= in_lines && starts % kCacheLine == 0;
  prefetch_lines(from, to.n * size);
  if (!to.streams) prefetch_lines(to, from.n * size);
#if HWY_TARGET == HWY_AVX3
  if (in_lines) return transpose_lines(from, to);
#endif
  with_size(size, [&](auto u) HWY_ATTR {
    using U = decltype(u);
#if HWY_TARGET != HWY_SCALAR
    if constexpr (sizeof(U) < 8) {
      constexpr int kSquares = HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3 ? 2 : 1;
      return from.n >= 4 * kSquares ? transpose_squares<U, kSquares>(from, to)
                                    : transpose_squares<U, 1>(from, to);
    }
#endif
    transpose_singly<U>(from, to);
  });
}

void interleave(std::byte* groups, Rows rows, int64_t ways, int64_t n, int64_t size,
                bool to_groups) {
  const auto run = [&](auto u) HWY_ATTR {
    using U = decltype(u);
    const auto loop = ways == 2
                          ? (to_groups ? interleave_as<U, 2, true> : interleave_as<U, 2, false>)
                          : (to_groups ? interleave_as<U, 3, true> : interleave_as<U, 3, false>);
    loop(reinterpret_cast<U*>(groups), rows, n);
  };
  size == 4 ? run(uint32_t{}) : run(uint16_t{});
}

}  // namespace axn::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
