// Narrows four vectors to one of bytes on x86, in half the operations that Highway's would take.
#if defined(AXN_BYTES_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef AXN_BYTES_INL_H
#undef AXN_BYTES_INL_H
#else
#define AXN_BYTES_INL_H
#endif

#include "kernels/vec/compat-inl.h"

HWY_BEFORE_NAMESPACE();
namespace axn::HWY_NAMESPACE {

// Whether the functions below exist for the vectors of a tag.
template <class D>
constexpr bool packs_bytes() {
  return (HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3) && std::is_same_v<D, Tag<float>>;
}

#if HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3
using Integers = hn::Vec<Tag<int32_t>>;

// The nearest integer, or the least for any value beyond their range.
HWY_INLINE Integers nearest_or_least(hn::Vec<Tag<float>> v) {
#if HWY_TARGET == HWY_AVX3
  return {_mm512_cvtps_epi32(v.raw)};
#else
  return {_mm256_cvtps_epi32(v.raw)};
#endif
}

// They saturate. The packs work within 128 bits, and one shuffle then puts all in order.
template <typename Byte>
HWY_INLINE void pack_bytes(Integers a, Integers b, Integers c, Integers e, Byte* to) {
#if HWY_TARGET == HWY_AVX3
  const __m512i low = _mm512_packs_epi32(a.raw, b.raw), high = _mm512_packs_epi32(c.raw, e.raw);
  const __m512i bytes =
      std::is_signed_v<Byte> ? _mm512_packs_epi16(low, high) : _mm512_packus_epi16(low, high);
  const __m512i order = _mm512_setr_epi32(0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15);
#else
  const __m256i low = _mm256_packs_epi32(a.raw, b.raw), high = _mm256_packs_epi32(c.raw, e.raw);
  const __m256i bytes =
      std::is_signed_v<Byte> ? _mm256_packs_epi16(low, high) : _mm256_packus_epi16(low, high);
  const __m256i order = _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7);
#endif
  hn::StoreU(hn::BitCast(Tag<Byte>(), look_up_wrapping({bytes}, {order})), Tag<Byte>(), to);
}
#endif

}  // namespace axn::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
