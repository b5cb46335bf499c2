// What compilers spell differently: builtins and attributes, in GCC's form and in MSVC's.
#pragma once

#include <cstdint>

#if defined(__BYTE_ORDER__) && __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "axnorm needs a little-endian target: its kernels reach 16-bit values as halves of lanes"
#endif

#if defined(__GNUC__) || defined(__clang__)
#define AXN_GNU_BUILTINS 1
#define AXN_COLD [[gnu::cold]]
#define AXN_NOINLINE [[gnu::noinline]]
#define AXN_INLINE [[gnu::always_inline]] inline
#else
#define AXN_GNU_BUILTINS 0
#define AXN_COLD
#define AXN_NOINLINE __declspec(noinline)
#define AXN_INLINE __forceinline
#endif

// Checks a call's format, which is parameter `f`, against the arguments from `a` on.
#if defined(__MINGW32__) && !defined(__clang__)
#define AXN_PRINTF(f, a) [[gnu::format(gnu_printf, f, a)]]  // plain printf means msvcrt's there
#elif AXN_GNU_BUILTINS
#define AXN_PRINTF(f, a) [[gnu::format(printf, f, a)]]
#else
#define AXN_PRINTF(f, a)
#endif

namespace axn {

// Sets `product` to a * b, wrapped around if that overflows.
inline bool multiply_overflows(int64_t a, int64_t b, int64_t& product) {
#if AXN_GNU_BUILTINS
  return __builtin_mul_overflow(a, b, &product);
#else
  product = static_cast<int64_t>(static_cast<uint64_t>(a) * static_cast<uint64_t>(b));
  return a == -1 ? b == INT64_MIN : a != 0 && product / a != b;
#endif
}

// The index of the lowest bit that is set. There must be one.
inline int lowest_bit(uint32_t bits) {
#if AXN_GNU_BUILTINS
  return __builtin_ctz(bits);
#else
  int index = 0;
  while ((bits >> index & 1) == 0) ++index;
  return index;
#endif
}

enum class Cache : uint8_t { kL1, kL2 };

template <Cache kInto>
inline void prefetch_line([[maybe_unused]] uintptr_t address) {
#if AXN_GNU_BUILTINS
  __builtin_prefetch(reinterpret_cast<const void*>(address), /*write=*/0,
                     /*locality=*/kInto == Cache::kL1 ? 3 : 2);
  __asm__ volatile("");  // or GCC 12 finds that this function has no effect, and drops the calls
#endif
}

// For ASCII, whatever the host's locale: in a Turkish one, strcasecmp tells I from i.
inline bool equal_ignoring_case(const char* a, const char* b) {
  const auto lower = [](char c) { return c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : c; };
  for (; lower(*a) == lower(*b); ++a, ++b) {
    if (*a == '\0') return true;
  }
  return false;
}

}  // namespace axn
