// Storage: loads widen any element type to the lanes of a tag, and stores round once, to
// nearest even. No other kernel code knows how a type is encoded.
#if defined(AXN_STORAGE_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef AXN_STORAGE_INL_H
#undef AXN_STORAGE_INL_H
#else
#define AXN_STORAGE_INL_H
#endif

#include "kernels/compat-inl.h"

HWY_BEFORE_NAMESPACE();
namespace axn::HWY_NAMESPACE {

enum class F16 : uint16_t {};
enum class BF16 : uint16_t {};
enum class Bool : uint8_t {};

template <typename S>
using Compute = std::conditional_t<std::is_same_v<S, double>, double, float>;

// Calls f with a value of the float type that `type` names.
template <class F>
HWY_INLINE void with_storage(Type type, const F& f) {
  switch (type) {
    case Type::kF32:
      return f(float{});
    case Type::kF64:
      return f(double{});
    case Type::kF16:
      return f(F16{});
    default:
      return f(BF16{});
  }
}

// Zero-extends 8- or 16-bit elements to 32-bit lanes.
template <class D, typename S>
HWY_INLINE hn::Vec<hn::RebindToSigned<D>> load_bits(D /*tag*/, const S* from) {
  using Bits = std::underlying_type_t<S>;
  return hn::PromoteTo(hn::RebindToSigned<D>(),
                       hn::LoadU(hn::Rebind<Bits, D>(), reinterpret_cast<const Bits*>(from)));
}

template <class DI, typename S>
HWY_INLINE void store_bits(DI /*tag*/, hn::Vec<DI> bits, S* to) {
  const hn::Rebind<uint16_t, DI> d16;
  hn::StoreU(hn::DemoteTo(d16, bits), d16, reinterpret_cast<uint16_t*>(to));
}

template <class D>
AXN_INLINE_UNLESS_PORTABLE hn::Vec<D> load_f16(D d, const F16* from) {
  if constexpr (kNativeF16) {
    using Half = hwy::float16_t;
    return hn::PromoteTo(d, hn::LoadU(hn::Rebind<Half, D>(), reinterpret_cast<const Half*>(from)));
  } else {
    const hn::RebindToSigned<D> di;
    const auto bits = load_bits(d, from);
    const auto aligned = hn::BitCast(d, hn::ShiftLeft<13>(hn::And(bits, hn::Set(di, 0x7FFF))));
    // Multiplying rebiases the exponent, and normalizes subnormals too.
    const auto finite = hn::Mul(aligned, hn::Set(d, 0x1p112F));
    const auto special = hn::IfThenElseZero(hn::Ge(finite, hn::Set(d, 65536.F)),
                                            hn::BitCast(d, hn::Set(di, 0x7F800000)));
    return hn::CopySign(hn::Or(finite, special), hn::BitCast(d, hn::ShiftLeft<16>(bits)));
  }
}

template <class D>
AXN_INLINE_UNLESS_PORTABLE void store_f16(D d, hn::Vec<D> v, F16* to) {
  if constexpr (kNativeF16) {
    const hn::Rebind<hwy::float16_t, D> dh;
    hn::StoreU(hn::DemoteTo(dh, v), dh, reinterpret_cast<hwy::float16_t*>(to));
  } else {
    const hn::RebindToSigned<D> di;
    const auto size = hn::Min(hn::Abs(v), hn::Set(d, 65536.F));  // which encodes as Inf
    const auto binade =
        hn::Max(hn::And(size, hn::BitCast(d, hn::Set(di, 0x7F800000))), hn::Set(d, 0x1p-14F));
    // A float this large has the f16's spacing, so the addition does the rounding.
    const auto coarse = hn::Mul(binade, hn::Set(d, 0x1p13F));
    const auto steps = hn::Sub(hn::BitCast(di, hn::Add(size, coarse)), hn::BitCast(di, coarse));
    const auto base = hn::Sub(hn::ShiftRight<13>(hn::BitCast(di, binade)), hn::Set(di, 113 << 10));
    const auto bits =
        hn::IfThenElse(hn::RebindMask(di, hn::Eq(v, v)), hn::Add(base, steps), hn::Set(di, 0x7E00));
    const auto sign = hn::And(hn::ShiftRight<16>(hn::BitCast(di, v)), hn::Set(di, 0x8000));
    store_bits(di, hn::Or(bits, sign), to);
  }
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

// Cuts doubles to 13 bits, the last of which is set if anything was cut. Such a value passes
// through f32 unchanged and then rounds to 16 bits as the double would have.
HWY_INLINE VecD round_to_odd(VecD v) {
  const hn::RebindToUnsigned<Doubles> du;
  const auto cut = hn::Set(du, (uint64_t{1} << 40) - 1);
  const auto bits = hn::BitCast(du, v);
  return hn::BitCast(Doubles(), hn::AndNot(cut, hn::Or(bits, hn::Add(hn::And(bits, cut), cut))));
}

template <class D, typename S>
HWY_INLINE hn::Vec<D> load(D d, const S* from) {
  using T = hn::TFromD<D>;
  if constexpr (std::is_same_v<S, T>) {
    return hn::LoadU(d, from);
  } else if constexpr (std::is_same_v<T, double>) {
    return hn::PromoteTo(d, load(hn::Rebind<float, D>(), from));
  } else if constexpr (std::is_same_v<S, F16>) {
    return load_f16(d, from);
  } else if constexpr (std::is_same_v<S, BF16>) {
    return load_high_halves(d, reinterpret_cast<const uint16_t*>(from));
  } else {
    return hn::ConvertTo(d, hn::Min(load_bits(d, from), hn::Set(hn::RebindToSigned<D>(), 1)));
  }
}

template <class D, typename S>
HWY_INLINE void store(D d, hn::Vec<D> v, S* to) {
  using T = hn::TFromD<D>;
  if constexpr (std::is_same_v<S, T>) {
    hn::StoreU(v, d, to);
  } else if constexpr (std::is_same_v<T, double>) {
    const hn::Rebind<float, D> df;
    store(df, to_float(df, std::is_same_v<S, float> ? v : round_to_odd(v)), to);
  } else if constexpr (std::is_same_v<S, F16>) {
    store_f16(d, v, to);
  } else {
    const hn::RebindToSigned<D> di;
    store_bits(di, hn::BitCast(di, hn::ShiftRight<16>(round_to_bf16(d, v))), to);
  }
}

// Stores two vectors in a row. For bf16 it rounds both at once, in 16-bit lanes. A NaN must be
// quiet, as any result of arithmetic is. `native` is converts_to_bf16().
template <class D, typename S>
HWY_INLINE void store_pair(D d, hn::Vec<D> first, hn::Vec<D> second, S* to,
                           [[maybe_unused]] bool native) {
#if HWY_TARGET != HWY_SCALAR
  if constexpr (std::is_same_v<S, BF16>) {
    const hn::Repartition<uint16_t, D> d16;
    const hn::Repartition<int16_t, D> i16;
    if (HWY_LIKELY(native) && store_native_bf16(first, second, reinterpret_cast<uint16_t*>(to)))
      return;
    hn::Vec<decltype(d16)> cut, kept;
    split_halves(d16, first, second, cut, kept);
    const auto one = hn::Set(d16, 1);
    const auto over_half = hn::SaturatedSub(hn::Or(cut, hn::And(kept, one)), hn::Set(d16, 0x8000));
    // Saturating, and then Max, keep the NaNs 0x7FFF and 0xFFFF from wrapping.
    const auto rounded =
        hn::SaturatedAdd(hn::BitCast(i16, kept), hn::BitCast(i16, hn::Min(over_half, one)));
    return hn::StoreU(hn::Max(hn::BitCast(d16, rounded), kept), d16,
                      reinterpret_cast<uint16_t*>(to));
  }
#endif
  store(d, first, to);
  store(d, second, to + lanes_of(d));
}

// v as a T would hold it.
template <typename T>
HWY_INLINE VecD rounded_to(VecD v) {
  if constexpr (std::is_same_v<T, double>) {
    return v;
  } else {
    return hn::PromoteTo(Doubles(), to_float(hn::Rebind<float, Doubles>(), v));
  }
}

}  // namespace axn::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
