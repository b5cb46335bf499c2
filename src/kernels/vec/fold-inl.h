// Horizontal sums of many vectors at once. Adding the lanes of one vector takes a shuffle and an
// addition for each halving; a vector's worth of them together take about one of each.
#if defined(AXN_FOLD_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef AXN_FOLD_INL_H
#undef AXN_FOLD_INL_H
#else
#define AXN_FOLD_INL_H
#endif

#include "kernels/vec/compat-inl.h"

HWY_BEFORE_NAMESPACE();
namespace axn::HWY_NAMESPACE {

// Adds pairs of lanes, so that two vectors of partial sums of kCount / 2 rows each become one.
template <int64_t kCount, class D>
HWY_INLINE hn::Vec<D> add_pairs([[maybe_unused]] D d, hn::Vec<D> a, hn::Vec<D> b) {
#if HWY_TARGET == HWY_SCALAR
  return hn::Add(a, b);
#elif HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3
  // Shuffles that cross 128 bits are slow, so only the last steps have any.
  constexpr int64_t kBytes = kCount * sizeof(hn::TFromD<D>);
  if constexpr (kBytes >= 32) {
#if HWY_TARGET == HWY_AVX2
    return hn::Add(hn::ConcatLowerUpper(d, b, a), hn::ConcatUpperLower(d, b, a));
#else
    const Tag<float> df;
    const __m512 low = hn::BitCast(df, a).raw, high = hn::BitCast(df, b).raw;
    const hn::Vec<Tag<float> > even{_mm512_shuffle_f32x4(low, high, 0x88)},
        odd{_mm512_shuffle_f32x4(low, high, 0xDD)};
    return hn::Add(hn::BitCast(d, even), hn::BitCast(d, odd));
#endif
  } else {
    const hn::Repartition<std::conditional_t<kBytes == 16, double, float>, D> dw;
    const auto wide_a = hn::BitCast(dw, a), wide_b = hn::BitCast(dw, b);
    return hn::Add(hn::BitCast(d, hn::InterleaveLower(dw, wide_a, wide_b)),
                   hn::BitCast(d, hn::InterleaveUpper(dw, wide_a, wide_b)));
  }
#else
  return hn::Add(hn::ConcatEven(d, b, a), hn::ConcatOdd(d, b, a));
#endif
}

// Lane i of the result is the sum of the i-th of `count` vectors, added in the same order for any i
// and count. The lanes past them repeat earlier ones.
template <class D, int64_t kCount = hn::MaxLanes(D())>
HWY_INLINE hn::Vec<D> fold(D d, const hn::TFromD<D>* vectors, int64_t count) {
  if constexpr (kCount == 1) {
    return in_register(hn::LoadU(d, vectors));
  } else {
    const auto first = fold<D, kCount / 2>(d, vectors, count);
    if (kCount > lanes_of(d)) return first;  // SVE's length is known only now
    if (count <= kCount / 2) return add_pairs<kCount>(d, first, first);
    const auto* const rest = vectors + kCount / 2 * lanes_of(d);
    return add_pairs<kCount>(d, first, fold<D, kCount / 2>(d, rest, count - kCount / 2));
  }
}

// The same bits for two vectors in registers.
template <class D, int64_t kCount = hn::MaxLanes(D())>
HWY_INLINE hn::Vec<D> fold_pair(D d, hn::Vec<D> first, hn::Vec<D> second) {
  if constexpr (kCount <= 2) {
    return kCount == 1 ? first : add_pairs<2>(d, first, second);
  } else {
    const auto half = fold_pair<D, kCount / 2>(d, first, second);
    return kCount > lanes_of(d) ? half : add_pairs<kCount>(d, half, half);
  }
}

// Leaves the sums of `count` vectors at their start. Each fold reads before it writes.
template <typename T>
AXN_LOOP void fold_in_place(T* vectors, int64_t count) {
  const Tag<T> d;
  for (int64_t i = 0; i < count; i += lanes_of(d)) {
    const T* const some = vectors + i * lanes_of(d);
    // With a constant for the count, it has no branches.
    const auto sums =
        count - i >= lanes_of(d) ? fold(d, some, lanes_of(d)) : fold(d, some, count - i);
    hn::Store(sums, d, vectors + i);
  }
}

}  // namespace axn::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
