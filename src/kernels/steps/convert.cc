// The step between any element type and f32 or f64.
#include "kernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/steps/convert.cc"
#include <hwy/foreach_target.h>

#include "kernels/steps/step-inl.h"

HWY_BEFORE_NAMESPACE();
namespace axn::HWY_NAMESPACE {
namespace {

template <typename From, typename To>
AXN_LOOP void convert_as(Rows from, Rows to, int64_t rows, int64_t cols, double offset) {
  using T = std::conditional_t<sizeof(From) == 8 || sizeof(To) == 8, double, float>;
  constexpr bool kTakesOffset = std::is_floating_point_v<To> && !std::is_same_v<From, Bool>;
  // Between f64 and the small floats, or to bytes, is too rare for the size.
  constexpr bool kInGroups =
      !kFrugal && (sizeof(T) == 4 || (std::is_arithmetic_v<From> && std::is_floating_point_v<To>));
  const Tag<T> d;
  const int64_t n = lanes_of(d);
  // Adding -0 changes nothing, but makes a NaN quiet, as PairStores needs.
  const auto addend = hn::Set(d, offset == 0 ? T{-0.0} : static_cast<T>(offset));
  const auto value = [&](const From* at) HWY_ATTR {
    return kTakesOffset || std::is_same_v<To, BF16> ? hn::Add(load(d, at), addend) : load(d, at);
  };
  if (from.pitch == cols * int64_t{sizeof(From)} && to.pitch == cols * int64_t{sizeof(To)}) {
    cols *= std::exchange(rows, 1);
  }
  const PairStores<To> stores;
  for (int64_t r = 0; r < rows; ++r) {
    const From* source = from.row<const From>(r);
    To* target = to.row<To>(r);
    From few_in[hn::MaxLanes(d)];
    To few_out[hn::MaxLanes(d)];
    if (cols < n) {
      for (int64_t c = 0; c < n; ++c) few_in[c] = source[std::min(c, cols - 1)];
      source = few_in, target = few_out;
    }
    int64_t c = 0;
    for (; kInGroups && c + 4 * n <= cols; c += 4 * n) {
      stores.store_four(d, value(source + c), value(source + c + n), value(source + c + 2 * n),
                        value(source + c + 3 * n), target + c);
    }
    for (; c < cols; c += n) {
      const int64_t at = std::max<int64_t>(std::min(c, cols - n), 0);
      store(d, value(source + at), target + at);
    }
    if (cols < n) std::copy_n(few_out, cols, to.row<To>(r));
  }
}

// Calls f with a value of the type.
template <class F>
void with_type(Type type, const F& f) {
  switch (type) {
    case Type::kF32:
      return f(float{});
    case Type::kF64:
      return f(double{});
    case Type::kF16:
      return f(F16{});
    case Type::kBF16:
      return f(BF16{});
    case Type::kBool:
      return f(Bool{});
    case Type::kI8:
      return f(int8_t{});
    case Type::kU8:
      return f(uint8_t{});
    case Type::kF8:
      return f(F8{});
    case Type::kU16:
      return f(uint16_t{});
    case Type::kI16:
      return f(int16_t{});
  }
}

template <typename S>
constexpr bool kCanLoad = !std::is_same_v<S, F8>;
template <typename S>
constexpr bool kCanStore = !std::is_same_v<S, Bool> && !(std::is_integral_v<S> && sizeof(S) == 2);

}  // namespace

void convert(Rows from, Type from_type, Rows to, Type to_type, int64_t rows, int64_t cols,
             double offset) {
  with_type(from_type, [&](auto source) HWY_ATTR {
    with_type(to_type, [&](auto target) HWY_ATTR {
      using From = decltype(source);
      using To = decltype(target);
      if constexpr ((std::is_floating_point_v<To> && kCanLoad<From>) ||
                    (std::is_floating_point_v<From> && kCanStore<To>)) {
        convert_as<From, To>(from, to, rows, cols, offset);
      } else {
        assert(false);
      }
    });
  });
}

void unzip(const std::byte* from, std::byte* to, int64_t cols) {
  const Tag<float> d;
  const int64_t grouped = Cut<float>(cols).grouped;
  const auto* const source = reinterpret_cast<const float*>(from);
  auto* const target = reinterpret_cast<float*>(to);
  for (int64_t c = 0; c < grouped; c += 2 * lanes_of(d)) unzip_pair(d, source + c, target + c);
  std::copy(source + grouped, source + cols, target + grouped);
}

}  // namespace axn::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
