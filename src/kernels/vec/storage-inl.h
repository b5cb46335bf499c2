// Storage: loads widen any element type to the lanes of a tag, and stores round once, to
// nearest even. No kernel code above this knows how a type is encoded.
#if defined(AXN_STORAGE_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef AXN_STORAGE_INL_H
#undef AXN_STORAGE_INL_H
#else
#define AXN_STORAGE_INL_H
#endif

#include "kernels/vec/bf16-inl.h"
#include "kernels/vec/bytes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace axn::HWY_NAMESPACE {

enum class F16 : uint16_t {};
enum class Narrow : uint16_t {};  // bf16 or f16, as a loop is told when it starts
enum class F8 : uint8_t {};
enum class Bool : uint8_t {};

template <typename S>
using Compute = std::conditional_t<std::is_same_v<S, double>, double, float>;

// Where a conversion takes many instructions, a step of its own is as fast, and far smaller.
inline constexpr bool kHasF16Loops = kNativeF16, kHasBF16Loops = !kFrugal;
// Whether the loops for a bf16 dy beside f32 ask if it is f16. That costs AVX2 up to a fifth.
inline constexpr bool kTakesF16Dy = HWY_TARGET == HWY_AVX3;

template <class F>
HWY_INLINE auto with_compute(Type type, const F& f) {
  return type == Type::kF64 ? f(double{}) : f(float{});
}

// Calls f with a value of the type that `type` names, which must have loops.
template <class F>
HWY_INLINE auto with_storage(Type type, const F& f) {
  if constexpr (kHasF16Loops) {
    if (type == Type::kF16) return f(F16{});
  }
  if constexpr (kHasBF16Loops) {
    if (type == Type::kBF16) return f(BF16{});
  }
  assert(type == compute_type(type));
  return with_compute(type, f);
}

// The integer type that holds an S.
template <typename S>
using Bits = std::conditional_t<std::is_integral_v<S>, S,
                                std::conditional_t<sizeof(S) == 1, uint8_t, uint16_t>>;

// Extends 8- or 16-bit elements to 32-bit lanes.
template <class D, typename S>
HWY_INLINE hn::Vec<hn::RebindToSigned<D>> load_bits(D /*tag*/, const S* from) {
  return hn::PromoteTo(hn::RebindToSigned<D>(),
                       hn::LoadU(hn::Rebind<Bits<S>, D>(), reinterpret_cast<const Bits<S>*>(from)));
}

template <class DI, typename S>
HWY_INLINE void store_bits(DI /*tag*/, hn::Vec<DI> bits, S* to) {
  const hn::Rebind<Bits<S>, DI> narrow;
  hn::StoreU(hn::DemoteTo(narrow, bits), narrow, reinterpret_cast<Bits<S>*>(to));
}

template <class D>
HWY_INLINE hn::Vec<D> load_f16(D d, const F16* from) {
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

// The bits of the nearest small float S, with so many of mantissa and that least normal exponent.
template <typename S, int kMantissa, int kLeast, class D>
HWY_INLINE auto small_float_bits(D d, hn::Vec<D> v, float largest, int32_t nan) {
  constexpr int kCut = 23 - kMantissa, kSignBit = 8 * sizeof(S) - 1;
  const hn::RebindToSigned<D> di;
  const auto size = hn::Min(hn::Abs(v), hn::Set(d, largest));
  const auto binade = hn::Max(hn::And(size, hn::BitCast(d, hn::Set(di, 0x7F800000))),
                              hn::Set(d, 1.F / (1 << -kLeast)));
  // A float this large has the small one's spacing, so the addition does the rounding.
  const auto coarse = hn::Mul(binade, hn::Set(d, 1 << kCut));
  const auto steps = hn::Sub(hn::BitCast(di, hn::Add(size, coarse)), hn::BitCast(di, coarse));
  const auto base = hn::Sub(hn::ShiftRight<kCut>(hn::BitCast(di, binade)),
                            hn::Set(di, (127 + kLeast) << kMantissa));
  const auto bits =
      hn::IfThenElse(hn::RebindMask(di, hn::Eq(v, v)), hn::Add(base, steps), hn::Set(di, nan));
  const auto sign =
      hn::And(hn::ShiftRight<31 - kSignBit>(hn::BitCast(di, v)), hn::Set(di, 1 << kSignBit));
  return hn::Or(bits, sign);
}

template <class D>
HWY_INLINE void store_f16(D d, hn::Vec<D> v, F16* to) {
  if constexpr (kNativeF16) {
    const hn::Rebind<hwy::float16_t, D> dh;
    hn::StoreU(hn::DemoteTo(dh, v), dh, reinterpret_cast<hwy::float16_t*>(to));
  } else {
    // The largest encodes Inf.
    const auto bits = small_float_bits<F16, 10, -14>(d, v, /*largest=*/65536, /*nan=*/0x7E00);
    store_bits(hn::RebindToSigned<D>(), bits, to);
  }
}

// Adding this rounds to an integer, and leaves that in the low bits.
inline constexpr float kIntegerMagic = 0x1.8p23F;

// Adds that to v, after making a NaN 0 and the rest no larger than a byte needs to saturate.
template <class D>
HWY_INLINE hn::Vec<D> round_for_byte(D d, hn::Vec<D> v) {
  const auto within = hn::Min(hn::Max(v, hn::Set(d, -256)), hn::Set(d, 256));
  return hn::Add(hn::IfThenElseZero(hn::Eq(v, v), within), hn::Set(d, kIntegerMagic));
}

// Integers that saturate to the bytes of an S.
template <typename S, class D>
HWY_INLINE auto byte_values(D d, hn::Vec<D> v) {
  const hn::RebindToSigned<D> di;
  if constexpr (std::is_same_v<S, F8>) {
    return small_float_bits<F8, 3, -6>(d, v, /*largest=*/448, /*nan=*/0x7F);
  } else if constexpr (packs_bytes<D>()) {
    return nearest_or_least(hn::IfThenElseZero(hn::Eq(v, v), hn::Min(v, hn::Set(d, 256))));
  } else {
    const auto magic = hn::BitCast(di, hn::Set(d, kIntegerMagic));
    return hn::Sub(hn::BitCast(di, round_for_byte(d, v)), magic);
  }
}

// Cuts doubles to 13 bits, the last of which is set if anything was cut. Such a value passes
// through f32 unchanged and then rounds to a smaller type as the double would have.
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
  } else if constexpr (std::is_same_v<S, Bool>) {
    const hn::Rebind<float, D> df;
    const auto flags = hn::ConvertTo(df, load_bits(df, from));
    if constexpr (std::is_same_v<T, double>) {
      return hn::VecFromMask(d, hn::Gt(hn::PromoteTo(d, flags), hn::Zero(d)));
    } else {
      return hn::VecFromMask(d, hn::Gt(flags, hn::Zero(d)));
    }
  } else if constexpr (std::is_same_v<T, double>) {
    return hn::PromoteTo(d, load(hn::Rebind<float, D>(), from));
  } else if constexpr (std::is_same_v<S, F16>) {
    return load_f16(d, from);
  } else if constexpr (std::is_same_v<S, BF16>) {
    return load_bf16(d, from);
  } else {
    static_assert(std::is_integral_v<S>);
    return hn::ConvertTo(d, load_bits(d, from));
  }
}

template <class D, typename S>
HWY_INLINE void store(D d, hn::Vec<D> v, S* to) {
  using T = hn::TFromD<D>;
  if constexpr (std::is_same_v<S, T>) {
    hn::StoreU(v, d, to);
  } else if constexpr (std::is_same_v<T, double>) {
    const hn::Rebind<float, D> df;
    if constexpr (!std::is_same_v<S, float>) v = round_to_odd(v);
    store(df, to_float(df, v), to);
  } else if constexpr (std::is_same_v<S, F16>) {
    store_f16(d, v, to);
  } else if constexpr (sizeof(S) == 1) {
    store_bits(hn::RebindToSigned<D>(), byte_values<S>(d, v), to);
  } else {
    static_assert(std::is_same_v<S, BF16>);
    const hn::RebindToSigned<D> di;
    store_bits(di, hn::BitCast(di, hn::ShiftRight<16>(round_to_bf16(d, v))), to);
  }
}

// For values that an S holds as they are.
template <class D, typename S>
HWY_INLINE void store_exact(D d, hn::Vec<D> v, S* to) {
  if constexpr (std::is_same_v<S, BF16>) {
    const hn::Rebind<uint16_t, D> d16;
    const auto bits = hn::ShiftRight<16>(hn::BitCast(hn::RebindToUnsigned<D>(), v));
    hn::StoreU(hn::TruncateTo(d16, bits), d16, reinterpret_cast<uint16_t*>(to));
  } else {
    store(d, v, to);
  }
}

// Stores pairs of vectors. It asks the CPU once, as the compiler would ask again at each store.
template <typename S, bool kUnzipped = false>
class PairStores {
 public:
  // Two vectors of bf16 are rounded for the price of one, in 16-bit lanes.
  static constexpr bool kJoint = std::is_same_v<S, BF16> && HWY_TARGET != HWY_SCALAR;

  // Whether store_four() can bypass the caches, and whether a single vector is worth that.
  static constexpr bool kStreamsFour =
      HWY_ARCH_X86 && !kPortable &&
      (kJoint || std::is_same_v<S, Compute<S>> || (std::is_same_v<S, F16> && kNativeF16));
  static constexpr bool kStreamsOne = kStreamsFour && std::is_same_v<S, Compute<S>>;

  // The CPU's own conversion would be tried in vain on values that are `often_zero`.
  HWY_INLINE explicit PairStores(Type /*type*/ = {}, bool often_zero = false)
      : native_bf16_(kJoint && converts_to_bf16(kUnzipped) && !often_zero) {}

  // Stores past the caches, where it can. `to` must be aligned.
  template <class D>
  static HWY_INLINE void stream(D d, hn::Vec<D> v, S* to) {
    if constexpr (kStreamsOne && std::is_same_v<S, hn::TFromD<D>>) {
      hn::Stream(v, d, to);
    } else if constexpr (kStreamsFour && std::is_same_v<S, F16> && sizeof(hn::TFromD<D>) == 4) {
      const hn::Rebind<uint16_t, D> d16;
      const auto halves = hn::DemoteTo(hn::Rebind<hwy::float16_t, D>(), v);
      hn::Stream(hn::BitCast(d16, halves), d16, reinterpret_cast<uint16_t*>(to));
    } else {
      store(d, v, to);
    }
  }

  // A NaN must be quiet, as any result of arithmetic is.
  template <class D>
  HWY_INLINE void store_both(D d, hn::Vec<D> first, hn::Vec<D> second, S* to) const {
    if constexpr (kJoint && sizeof(hn::TFromD<D>) == 4) {
      const hn::Repartition<uint16_t, D> d16;
      return hn::StoreU(narrow(d16, first, second), d16, reinterpret_cast<uint16_t*>(to));
    }
#if HWY_TARGET != HWY_SCALAR
    if constexpr (std::is_integral_v<S> && sizeof(hn::TFromD<D>) == 4) {
      const hn::Repartition<int16_t, D> d16;
      const hn::Rebind<S, decltype(d16)> bytes;
      hn::Vec<decltype(d16)> low, high;
      split_halves(d16, round_for_byte(d, first), round_for_byte(d, second), low, high);
      return hn::StoreU(hn::DemoteTo(bytes, in_order(low)), bytes, to);
    }
#endif
    store(d, first, to);
    store(d, second, to + lanes_of(d));
  }

  // Two pairs, which share the tests of bf16. Only these can be `kUnzipped`. To `bypass`
  // the caches, `to` must be aligned.
  template <class D, class V>
  HWY_INLINE void store_pairs(D d, V v0, V v1, V v2, V v3, S* to, S* second_to, bool bypass) const {
    const int64_t n = lanes_of(d);
#if HWY_TARGET != HWY_SCALAR
    if constexpr (kJoint && sizeof(hn::TFromD<D>) == 4) {
      const hn::Repartition<uint16_t, D> d16;
      auto low = hn::Zero(d16), high = low;
      const bool native = kUnzipped ? native_bf16_ : HWY_LIKELY(native_bf16_);
      if (native) convert_to_bf16(v0, v1, low), convert_to_bf16(v2, v3, high);
      if (native && have_no_zero(low, high)) {
        if constexpr (kUnzipped) low = zip_halves(low), high = zip_halves(high);
      } else if constexpr (kUnzipped) {
        low = round_unzipped(d16, v0, v1), high = round_unzipped(d16, v2, v3);
      } else {
        low = round_in_halves(d16, v0, v1), high = round_in_halves(d16, v2, v3);
      }
      auto *const bits = reinterpret_cast<uint16_t*>(to), *const more = reinterpret_cast<uint16_t*>(
                                                              second_to);
      if (kStreamsFour && bypass) return hn::Stream(low, d16, bits), hn::Stream(high, d16, more);
      return hn::StoreU(low, d16, bits), hn::StoreU(high, d16, more);
    }
#endif
    if (kStreamsFour && bypass) {
      stream(d, v0, to), stream(d, v1, to + n);
      stream(d, v2, second_to), stream(d, v3, second_to + n);
    } else {
      store_both(d, v0, v1, to), store_both(d, v2, v3, second_to);
    }
  }

  // The same, side by side.
  template <class D, class V>
  HWY_INLINE void store_four(D d, V v0, V v1, V v2, V v3, S* to, bool bypass = false) const {
    if constexpr (sizeof(S) == 1 && packs_bytes<D>()) {
      return pack_bytes(byte_values<S>(d, v0), byte_values<S>(d, v1), byte_values<S>(d, v2),
                        byte_values<S>(d, v3), reinterpret_cast<Bits<S>*>(to));
    }
    store_pairs(d, v0, v1, v2, v3, to, to + 2 * lanes_of(d), bypass);
  }

  template <class D>
  HWY_INLINE void store_apart(D d, hn::Vec<D> first, hn::Vec<D> second, S* first_to,
                              S* second_to) const {
#if HWY_TARGET != HWY_SCALAR
    if constexpr (kJoint) {
      const hn::Repartition<uint16_t, D> d16;
      const hn::Half<decltype(d16)> half;
      const auto both = narrow(d16, first, second);
      hn::StoreU(hn::LowerHalf(half, both), half, reinterpret_cast<uint16_t*>(first_to));
      return hn::StoreU(hn::UpperHalf(half, both), half, reinterpret_cast<uint16_t*>(second_to));
    }
#endif
    store(d, first, first_to);
    store(d, second, second_to);
  }

 private:
  template <class D16, class V>
  HWY_INLINE hn::Vec<D16> narrow(D16 d16, V first, V second) const {
    if (HWY_LIKELY(native_bf16_)) {
      auto both = hn::Zero(d16);
      convert_to_bf16(first, second, both);
      if (have_no_zero(both, both)) return both;
    }
    return round_in_halves(d16, first, second);
  }

  template <class D16, class V>
  static HWY_INLINE hn::Vec<D16> round_in_halves(D16 d16, V first, V second) {
    hn::Vec<D16> cut, kept;
    split_halves(d16, first, second, cut, kept);
    return in_order(round_high_halves(d16, cut, kept));
  }

  const bool native_bf16_;
};

// One test for each group costs far less than a second copy of every loop with such an output.
template <>
class PairStores<Narrow> {
 public:
  static constexpr bool kJoint = PairStores<BF16>::kJoint, kStreamsOne = false;

  HWY_INLINE explicit PairStores(Type type, bool /*often_zero*/ = false)
      : is_f16_(kHasF16Loops && type == Type::kF16) {}

  template <class D, class V>
  HWY_INLINE void store_both(D d, V first, V second, Narrow* to) const {
    store_apart(d, first, second, to, to + lanes_of(d));
  }
  template <class D, class V>
  HWY_INLINE void store_pairs(D d, V v0, V v1, V v2, V v3, Narrow* to, Narrow* second_to,
                              bool bypass) const {
    const auto with = [&](const auto& stores, auto s) AXN_ALWAYS {
      stores.store_pairs(d, v0, v1, v2, v3, reinterpret_cast<decltype(s)*>(to),
                         reinterpret_cast<decltype(s)*>(second_to), bypass);
    };
    is_f16_ ? with(f16_, F16{}) : with(bf16_, BF16{});
  }
  template <class D, class V>
  HWY_INLINE void store_four(D d, V v0, V v1, V v2, V v3, Narrow* to, bool bypass) const {
    store_pairs(d, v0, v1, v2, v3, to, to + 2 * lanes_of(d), bypass);
  }
  template <class D, class V>
  HWY_INLINE void store_apart(D d, V first, V second, Narrow* first_to, Narrow* second_to) const {
    const auto with = [&](const auto& stores, auto s) AXN_ALWAYS {
      stores.store_apart(d, first, second, reinterpret_cast<decltype(s)*>(first_to),
                         reinterpret_cast<decltype(s)*>(second_to));
    };
    is_f16_ ? with(f16_, F16{}) : with(bf16_, BF16{});
  }

 private:
  const bool is_f16_;
  const PairStores<F16> f16_;
  const PairStores<BF16> bf16_;
};

// v as a T would hold it.
template <typename T, class V>
HWY_INLINE V rounded_to(V v) {
  if constexpr (std::is_same_v<T, double>) {
    return v;
  } else {
    const hn::DFromV<V> d;
    return hn::PromoteTo(d, to_float(hn::Rebind<float, decltype(d)>(), v));
  }
}

}  // namespace axn::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
