// The vector operations that differ between Highway's versions or targets.
#if defined(AXN_COMPAT_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef AXN_COMPAT_INL_H
#undef AXN_COMPAT_INL_H
#else
#define AXN_COMPAT_INL_H
#endif

#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace axn::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

inline constexpr bool kPortable = HWY_TARGET == HWY_SCALAR || HWY_TARGET == HWY_EMU128;
// Highway's own emulation of f16 loads Inf as 65536, and truncates stores before 1.1.0.
inline constexpr bool kNativeF16 = !kPortable && HWY_TARGET != HWY_SSE4 && !HWY_ARCH_ARM_V7;

template <typename T>
using Tag = hn::ScalableTag<T>;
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

HWY_INLINE double sum_of_lanes(VecD v) { return hn::GetLane(hn::SumOfLanes(Doubles(), v)); }

// The portable targets' DemoteTo clamps Inf to the largest float.
template <class DF>
HWY_INLINE hn::Vec<DF> to_float(DF df, VecD v) {
  if constexpr (kPortable) {
    double wide[hn::MaxLanes(Doubles())];
    float narrow[hn::MaxLanes(Doubles())];
    hn::StoreU(v, Doubles(), wide);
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

// Stores the top 16 bits of each lane of `first`, then of `second`.
template <class DU>
HWY_INLINE void store_top_halves(DU /*tag*/, hn::Vec<DU> first, hn::Vec<DU> second, uint16_t* to) {
#if HWY_TARGET == HWY_SCALAR
  to[0] = static_cast<uint16_t>(hn::GetLane(first) >> 16);
  to[1] = static_cast<uint16_t>(hn::GetLane(second) >> 16);
#else
  const hn::Repartition<uint16_t, DU> d16;
  hn::StoreU(hn::ConcatOdd(d16, hn::BitCast(d16, second), hn::BitCast(d16, first)), d16, to);
#endif
}

}  // namespace axn::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
