// The vector operations that differ between Highway's versions or targets.
#if defined(AXN_COMPAT_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef AXN_COMPAT_INL_H
#undef AXN_COMPAT_INL_H
#else
#define AXN_COMPAT_INL_H
#endif

#include <hwy/cache_control.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace axn::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

// Marks a function that holds a hot loop. Left to itself, GCC makes calls of the longer lambdas.
// On x86, loops for less than AVX2 serve only old CPUs. Compiling them for size costs those 4%.
#undef AXN_LOOP
#if HWY_ARCH_X86 && (HWY_TARGET == HWY_SCALAR || HWY_TARGET == HWY_EMU128 || HWY_TARGET == HWY_SSE4)
#define AXN_LOOP AXN_COLD HWY_NOINLINE HWY_FLATTEN
#else
#define AXN_LOOP HWY_NOINLINE HWY_FLATTEN
#endif
// Marks a lambda in such a loop, after its parameters. AXN_LOOP misses some, and inlines the rest
// too late to fold their constants.
#if AXN_GNU_BUILTINS
#define AXN_ALWAYS HWY_ATTR __attribute__((always_inline))
#else
#define AXN_ALWAYS
#endif

inline constexpr bool kPortable = HWY_TARGET == HWY_SCALAR || HWY_TARGET == HWY_EMU128;
// Targets that serve only old or unknown CPUs get fewer loops, to keep the library small.
inline constexpr bool kFrugal = kPortable || HWY_TARGET == HWY_SSE4;
// No x86 CPU since about 2012 needs this one, so it gets fewer still.
inline constexpr bool kVestigial = kPortable && HWY_ARCH_X86;
// Highway's own emulation of f16 loads Inf as 65536, and truncates stores before 1.1.0.
inline constexpr bool kNativeF16 =
    HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2 || (HWY_ARCH_ARM_A64 && !kPortable);

#if HWY_TARGET == HWY_RVV
// RVV allows vectors of 8 KB, and arrays of lanes are on the stack. This is SVE's limit.
template <typename T>
using Tag = hn::CappedTag<T, 256 / sizeof(T)>;
#else
template <typename T>
using Tag = hn::ScalableTag<T>;
#endif
using Doubles = Tag<double>;
using VecD = hn::Vec<Doubles>;

template <class D>
HWY_INLINE int64_t lanes_of(D d) {
  return static_cast<int64_t>(hn::Lanes(d));
}

template <class D>
HWY_INLINE hn::Mask<D> first_lanes(D d, int64_t count) {
  return hn::FirstN(d, static_cast<size_t>(std::min(count, lanes_of(d))));
}

// min(v, ceiling), but a NaN in v stays. x86 returns its second operand if either is NaN.
template <class V>
HWY_INLINE V at_most(V v, V ceiling) {
  if constexpr (HWY_ARCH_X86 && !kPortable) {
    return hn::Min(ceiling, v);
  } else {
    return hn::IfThenElse(hn::Gt(v, ceiling), ceiling, v);
  }
}

// The same for max(v, floor).
template <class V>
HWY_INLINE V at_least(V v, V floor) {
  if constexpr (HWY_ARCH_X86 && !kPortable) {
    return hn::Max(floor, v);
  } else {
    return hn::IfThenElse(hn::Lt(v, floor), floor, v);
  }
}

// v, or 0 where z <= low or z > high. AVX-512 can chain the comparisons, which saves two
// operations.
template <class V>
HWY_INLINE V zero_outside(V z, V low, V high, V v) {
#if HWY_TARGET == HWY_AVX3
  if constexpr (sizeof(V) == 64 && sizeof(hn::TFromV<V>) == 4) {
    const auto above = _mm512_cmp_ps_mask(z.raw, low.raw, _CMP_NLE_UQ);
    return V{
        _mm512_maskz_mov_ps(_mm512_mask_cmp_ps_mask(above, z.raw, high.raw, _CMP_NGT_UQ), v.raw)};
  }
#endif
  return hn::IfThenZeroElse(hn::Or(hn::Le(z, low), hn::Gt(z, high)), v);
}

#if HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3
// The lane of the table that the low bits of each index name. Highway wants the others cleared.
HWY_INLINE hn::Vec<Tag<int32_t>> look_up_wrapping(hn::Vec<Tag<int32_t>> table,
                                                  hn::Vec<Tag<int32_t>> indices) {
#if HWY_TARGET == HWY_AVX3
  return {_mm512_permutexvar_epi32(indices.raw, table.raw)};
#else
  return {_mm256_permutevar8x32_epi32(table.raw, indices.raw)};
#endif
}
#endif

// Makes GCC keep a loaded vector in a register. It would load it again for each use, and loads are
// what limits a loop with several values for each column.
template <class V>
HWY_INLINE V in_register(V v) {
#if (HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2) && HWY_COMPILER_GCC_ACTUAL
  asm("" : "+v"(v.raw));
#endif
  return v;
}

// Hides how a value came about. GCC would otherwise derive a counter for each use of it in nested
// loops, and setting those up and spilling them costs more than a short row's arithmetic.
template <typename Integer>
HWY_INLINE Integer opaque(Integer value) {
#if AXN_GNU_BUILTINS && (HWY_ARCH_X86 || HWY_ARCH_ARM)
  asm("" : "+r"(value));
#endif
  return value;
}

// The portable targets' DemoteTo clamps Inf to the largest float.
template <class DF, class V>
HWY_INLINE hn::Vec<DF> to_float(DF df, V v) {
  if constexpr (kPortable) {
    double wide[hn::MaxLanes(DF())];
    float narrow[hn::MaxLanes(DF())];
    hn::StoreU(v, hn::DFromV<V>(), wide);
    std::copy(std::begin(wide), std::end(wide), narrow);
    return hn::LoadU(df, narrow);
  } else {
    return hn::DemoteTo(df, v);
  }
}

// A vector's lanes as doubles: the first vector's worth, then the rest if `kTwoHalves`.
template <class D>
inline constexpr bool kTwoHalves = sizeof(hn::TFromD<D>) == 4 && HWY_TARGET != HWY_SCALAR;

template <int kHalf, class D>
HWY_INLINE VecD widen(D /*tag*/, hn::Vec<D> v) {
  if constexpr (sizeof(hn::TFromD<D>) == 8) {
    return v;
  } else {
#if HWY_TARGET == HWY_SCALAR
    return hn::PromoteTo(Doubles(), v);
#else
    const hn::Half<D> half;
    return hn::PromoteTo(Doubles(), kHalf == 0 ? hn::LowerHalf(half, v) : hn::UpperHalf(half, v));
#endif
  }
}

#if HWY_TARGET != HWY_SCALAR
// Gathers the low and the high 16 bits of each lane of two vectors. in_order() must follow.
template <class D16, class V>
HWY_INLINE void split_halves(D16 d16, V first, V second, hn::Vec<D16>& low, hn::Vec<D16>& high) {
#if HWY_TARGET == HWY_AVX2
  // Four shuffles within the halves of the vectors, where the general form takes eight operations.
  const hn::Repartition<uint8_t, D16> d8;
  const hn::Repartition<uint64_t, D16> d64;
  alignas(16) static constexpr uint8_t kOrder[] = {0, 1, 4, 5, 8,  9,  12, 13,
                                                   2, 3, 6, 7, 10, 11, 14, 15};
  const auto a =
      hn::BitCast(d64, hn::TableLookupBytes(hn::BitCast(d8, first), hn::LoadDup128(d8, kOrder)));
  const auto b =
      hn::BitCast(d64, hn::TableLookupBytes(hn::BitCast(d8, second), hn::LoadDup128(d8, kOrder)));
  low = hn::BitCast(d16, hn::InterleaveLower(d64, a, b));
  high = hn::BitCast(d16, hn::InterleaveUpper(d64, a, b));
#elif HWY_TARGET == HWY_AVX3
  // Each lane takes a half of the other vector's. On Intel the general form is six operations.
  const __m512i swap = _mm512_set4_epi32(0x0D0C0F0E, 0x09080B0A, 0x05040706, 0x01000302);
  const __m512i a = hn::BitCast(d16, first).raw, b = hn::BitCast(d16, second).raw;
  low = {_mm512_mask_shuffle_epi8(a, 0xCCCCCCCCCCCCCCCC, b, swap)};
  high = {_mm512_mask_shuffle_epi8(b, 0x3333333333333333, a, swap)};
#else
  low = hn::ConcatEven(d16, hn::BitCast(d16, second), hn::BitCast(d16, first));
  high = hn::ConcatOdd(d16, hn::BitCast(d16, second), hn::BitCast(d16, first));
#endif
}

// Puts lanes from split_halves() in the order of `first` and then `second`.
template <class V16>
HWY_INLINE V16 in_order(V16 halves) {
#if HWY_TARGET == HWY_AVX2
  return {_mm256_permute4x64_epi64(halves.raw, 0xD8)};
#elif HWY_TARGET == HWY_AVX3
  alignas(64) static constexpr uint16_t kOrder[] = {0,  2,  4,  6,  8,  10, 12, 14, 16, 18, 20,
                                                    22, 24, 26, 28, 30, 1,  3,  5,  7,  9,  11,
                                                    13, 15, 17, 19, 21, 23, 25, 27, 29, 31};
  return {_mm512_permutexvar_epi16(hn::Load(Tag<uint16_t>(), kOrder).raw, halves.raw)};
#else
  return halves;
#endif
}
#endif

}  // namespace axn::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
