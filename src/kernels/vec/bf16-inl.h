// Widens and narrows bf16, which is the high half of an f32. That takes more of a loop than its
// arithmetic does, so each ISA has its own shuffles, and two other orders of lanes save some.
#if defined(AXN_BF16_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef AXN_BF16_INL_H
#undef AXN_BF16_INL_H
#else
#define AXN_BF16_INL_H
#endif

#include "kernels/vec/compat-inl.h"

HWY_BEFORE_NAMESPACE();
namespace axn::HWY_NAMESPACE {

enum class BF16 : uint16_t {};

template <class D>
HWY_INLINE hn::Vec<D> load_bf16(D d, const BF16* elements) {
  const auto* const from = reinterpret_cast<const uint16_t*>(elements);
#if HWY_TARGET == HWY_AVX2
  if constexpr (hn::MaxLanes(D()) == 8) {
    // The load does the broadcast, which leaves one shuffle in place of a shuffle and a shift.
    const hn::Repartition<uint16_t, D> d16;
    const hn::RebindToUnsigned<D> du;
    alignas(32) static constexpr uint32_t kOrder[] = {0x01008080, 0x03028080, 0x05048080,
                                                      0x07068080, 0x09088080, 0x0B0A8080,
                                                      0x0D0C8080, 0x0F0E8080};
    const auto both = hn::BitCast(du, hn::LoadDup128(d16, from));
    return hn::BitCast(d, hn::TableLookupBytesOr0(both, hn::Load(du, kOrder)));
  }
#elif HWY_TARGET == HWY_AVX3
  if constexpr (hn::MaxLanes(D()) == 16) {
    // One masked shuffle, which Highway has no name for.
    const __m512i order = hn::ShiftLeft<16>(hn::Iota(hn::RebindToUnsigned<D>(), 0)).raw;
    const __m512i all = _mm512_castsi256_si512(hn::LoadU(hn::Rebind<uint16_t, D>(), from).raw);
    return {_mm512_castsi512_ps(_mm512_maskz_permutexvar_epi16(0xAAAAAAAA, order, all))};
  }
#endif
  const auto bits =
      hn::PromoteTo(hn::RebindToSigned<D>(), hn::LoadU(hn::Rebind<uint16_t, D>(), from));
  return hn::BitCast(d, hn::ShiftLeft<16>(bits));
}

// In a *swapped* vector the second and third quarters have traded places. AVX-512 loads bf16 that
// way in one operation, where the right order takes Intel's CPUs two. On Zen 5 it is the reverse.
inline constexpr bool kSwapsBF16 = HWY_TARGET == HWY_AVX3;

// Swaps a vector, or puts a swapped one back in order.
template <bool kSwaps, class V>
HWY_INLINE V swap_if(V v) {
#if HWY_TARGET == HWY_AVX3
  if constexpr (kSwaps) return {_mm512_shuffle_f32x4(v.raw, v.raw, _MM_SHUFFLE(3, 1, 2, 0))};
#endif
  return v;
}

template <class D>
HWY_INLINE hn::Vec<D> load_swapped_bf16([[maybe_unused]] D d, const BF16* elements) {
#if HWY_TARGET == HWY_AVX3
  const auto* const from = reinterpret_cast<const uint16_t*>(elements);
  // The load does the broadcast. Then each quarter finds four elements within itself.
  alignas(64) static constexpr uint32_t kOrder[] = {0x01008080, 0x03028080, 0x05048080, 0x07068080,
                                                    0x01008080, 0x03028080, 0x05048080, 0x07068080,
                                                    0x09088080, 0x0B0A8080, 0x0D0C8080, 0x0F0E8080,
                                                    0x09088080, 0x0B0A8080, 0x0D0C8080, 0x0F0E8080};
  const __m512i twice = _mm512_broadcast_i64x4(hn::LoadU(hn::Rebind<uint16_t, D>(), from).raw);
  return {_mm512_castsi512_ps(_mm512_shuffle_epi8(twice, _mm512_load_si512(kOrder)))};
#else
  return load_bf16(d, elements);
#endif
}

// Leaves the nearest bf16 in the top half of each lane. Highway truncates before 1.2.0.
template <class D>
HWY_INLINE hn::Vec<hn::RebindToUnsigned<D>> round_to_bf16(D d, hn::Vec<D> v) {
  const hn::RebindToUnsigned<D> du;
  const auto bits = hn::BitCast(du, v);
  const auto odd = hn::And(hn::ShiftRight<16>(bits), hn::Set(du, 1));
  const auto rounded = hn::Add(hn::Add(bits, hn::Set(du, 0x7FFF)), odd);
  // Rounding could carry a NaN's payload into its sign. All ones is a NaN too.
  return hn::Or(rounded, hn::BitCast(du, hn::VecFromMask(d, hn::IsNaN(v))));
}

// The same in 16-bit lanes, from the low and the high halves of floats whose NaNs are quiet.
template <class D16, class V16>
HWY_INLINE V16 round_high_halves(D16 d16, V16 cut, V16 kept) {
  const hn::RebindToSigned<D16> i16;
  // -1 if what is cut is over half, or is half and the rest is odd.
  const auto up = hn::ShiftRight<15>(
      hn::BitCast(i16, hn::SaturatedSub(cut, hn::AndNot(kept, hn::Set(d16, 1)))));
  // Saturating, and then Max, keep the NaNs 0x7FFF and 0xFFFF from wrapping.
  return hn::Max(hn::BitCast(d16, hn::SaturatedSub(hn::BitCast(i16, kept), up)), kept);
}

// An *unzipped* pair of vectors has the even elements in the first, and the odd ones in the second.
// bf16 is widened and narrowed that way without a shuffle across lanes, which makes loops up to a
// fifth faster. Its other operands must then be unzipped too.
inline constexpr bool kUnzipsBF16 = HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3;

template <class D>
HWY_INLINE hn::Vec<D> load_unzipped(D d, const BF16* pair, bool odd) {
  const hn::RebindToUnsigned<D> du;
  const auto both = in_register(hn::BitCast(
      du, hn::LoadU(hn::Repartition<uint16_t, D>(), reinterpret_cast<const uint16_t*>(pair))));
  return hn::BitCast(d, odd ? hn::And(both, hn::Set(du, 0xFFFF0000U)) : hn::ShiftLeft<16>(both));
}

template <class D16, class V>
HWY_INLINE hn::Vec<D16> round_unzipped(D16 d16, V evens, V odds) {
#if HWY_TARGET == HWY_AVX3
  hn::Vec<D16> cut, kept;
  split_halves(d16, evens, odds, cut, kept);
  // A mask saves round_high_halves() an operation, on a port that only shuffles would crowd.
  const auto one = hn::Set(d16, 1);
  const auto up = hn::Gt(hn::OrAnd(cut, kept, one), hn::Set(d16, 0x8000));
  return hn::Max(hn::Vec<D16>{_mm512_mask_adds_epi16(kept.raw, up.raw, kept.raw, one.raw)}, kept);
#else
  const hn::RebindToUnsigned<hn::DFromV<V>> du;
  const auto even = hn::BitCast(du, evens), odd = hn::BitCast(du, odds);
  const auto cut = hn::OddEven(hn::BitCast(d16, hn::ShiftLeft<16>(odd)), hn::BitCast(d16, even));
  const auto kept = hn::OddEven(hn::BitCast(d16, odd), hn::BitCast(d16, hn::ShiftRight<16>(even)));
  return round_high_halves(d16, cut, kept);
#endif
}

// Unzips two vectors of f32.
template <class D>
HWY_INLINE void unzip_pair(D d, const float* from, float* to) {
  hn::Vec<D> evens, odds;
  hn::LoadInterleaved2(d, from, evens, odds);
  hn::StoreU(evens, d, to), hn::StoreU(odds, d, to + lanes_of(d));
}

// Adds two vectors' worth of bf16.
template <class D>
HWY_INLINE void add_bf16(D d, const BF16* some, const BF16* more, BF16* sum) {
  const hn::Repartition<uint16_t, D> d16;
  const auto evens = hn::Add(load_unzipped(d, some, false), load_unzipped(d, more, false));
  const auto odds = hn::Add(load_unzipped(d, some, true), load_unzipped(d, more, true));
  hn::StoreU(round_unzipped(d16, evens, odds), d16, reinterpret_cast<uint16_t*>(sum));
}

// Whether the CPU converts to bf16 itself, which makes whole calls up to a sixth faster. Unzipped
// vectors then need one more shuffle, which leaves Intel's a twentieth slower than without.
HWY_INLINE bool converts_to_bf16(bool unzipped) {
  return HWY_TARGET == HWY_AVX3 && cpu_converts_to_bf16(/*cheaply=*/unzipped);
}

// Converts two vectors that way.
template <class V, class V16>
HWY_INLINE void convert_to_bf16([[maybe_unused]] V first, [[maybe_unused]] V second,
                                [[maybe_unused]] V16& both) {
#if HWY_TARGET == HWY_AVX3 && AXN_GNU_BUILTINS
  // The intrinsic would need a whole target of its own.
  asm volatile("vcvtne2ps2bf16 %1, %2, %0" : "=v"(both.raw) : "v"(first.raw), "v"(second.raw));
#endif
}

// Puts its result in order, if the two vectors were unzipped.
template <class V16>
HWY_INLINE V16 zip_halves(V16 both) {
#if HWY_TARGET == HWY_AVX3
  alignas(64) static constexpr uint16_t kOrder[] = {0,  16, 1,  17, 2,  18, 3,  19, 4,  20, 5,
                                                    21, 6,  22, 7,  23, 8,  24, 9,  25, 10, 26,
                                                    11, 27, 12, 28, 13, 29, 14, 30, 15, 31};
  both = {_mm512_permutexvar_epi16(hn::Load(Tag<uint16_t>(), kOrder).raw, both.raw)};
#endif
  return both;
}

// That instruction flushes subnormals to zero, so its results stand only if this is true.
template <class V16>
HWY_INLINE bool have_no_zero([[maybe_unused]] V16 some, [[maybe_unused]] V16 more) {
#if HWY_TARGET == HWY_AVX3 && AXN_GNU_BUILTINS
  const __m512i size = in_register(hn::Set(Tag<uint16_t>(), 0x7FFF)).raw;
  const __mmask32 both =
      _mm512_mask_test_epi16_mask(_mm512_test_epi16_mask(some.raw, size), more.raw, size);
  return HWY_LIKELY(_kortestc_mask32_u8(both, both));
#else
  return false;
#endif
}

}  // namespace axn::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
