// Compiled for the building machine, like the copy.
#include "contestants/passes.h"

#define HWY_COMPILE_ONLY_STATIC
#include <hwy/highway.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <stdexcept>
#include <type_traits>

#include "contestants/spread.h"

namespace bench {
namespace {

namespace hn = hwy::HWY_NAMESPACE;
using Bf16 = uint16_t;
template <int32_t kValue>
using Constant = std::integral_constant<int32_t, kValue>;

template <class T>
T* data_of(const Buffer& buffer) {
  return static_cast<T*>(buffer.data());
}

template <class D>
HWY_INLINE auto load(D d, const float* from) {
  return hn::LoadU(d, from);
}

template <class D>
HWY_INLINE auto load(D d, const Bf16* from) {
  const auto halves = hn::LoadU(hn::Rebind<Bf16, D>(), from);
  return hn::BitCast(d, hn::ShiftLeft<16>(hn::PromoteTo(hn::Rebind<int32_t, D>(), halves)));
}

// The bits of v without the lowest kDropped, rounded to nearest even.
template <int kDropped, class D>
HWY_INLINE auto round_off(D /*d*/, hn::Vec<D> v) {
  const hn::RebindToUnsigned<D> du;
  const auto bits = hn::BitCast(du, v);
  const auto odd = hn::And(hn::ShiftRight<kDropped>(bits), hn::Set(du, 1));
  const auto rounded = hn::Add(hn::Add(bits, odd), hn::Set(du, (1U << (kDropped - 1)) - 1));
  return hn::BitCast(hn::RebindToSigned<D>(), hn::ShiftRight<kDropped>(rounded));
}

template <class T, class V>
HWY_INLINE void store_saturated(V integers, T* to) {
  const hn::Rebind<T, hn::DFromV<V>> narrow;
  hn::StoreU(hn::DemoteTo(narrow, integers), narrow, to);
}

template <class D>
HWY_INLINE void store(D d, hn::Vec<D> v, float* to) {
  hn::StoreU(v, d, to);
}

template <class D>
HWY_INLINE void store(D d, hn::Vec<D> v, Bf16* to) {
  store_saturated(round_off<16>(d, v), to);
}

template <axn_dtype kType, class D>
HWY_INLINE void store_quantized(D d, hn::Vec<D> v, uint8_t* to) {
  if constexpr (kType == AXN_I8) {
    store_saturated(hn::NearestInt(v), reinterpret_cast<int8_t*>(to));
  } else if constexpr (kType == AXN_U8) {
    store_saturated(hn::NearestInt(v), to);
  } else {
    const hn::RebindToSigned<D> di;
    const auto size = hn::Min(hn::Abs(v), hn::Set(d, 448));
    const auto normal = hn::Sub(round_off<20>(d, size), hn::Set(di, (127 - 7) << 3));
    const auto subnormal = hn::NearestInt(hn::Mul(size, hn::Set(d, 0x1p9F)));
    const auto tiny = hn::RebindMask(di, hn::Lt(size, hn::Set(d, 0x1p-6F)));
    const auto sign = hn::And(hn::ShiftRight<24>(hn::BitCast(di, v)), hn::Set(di, 0x80));
    store_saturated(hn::Or(hn::IfThenElse(tiny, subnormal, normal), sign), to);
  }
}

// Calls step(d, i) on whole vectors, and then on the single elements that are left.
template <class Step>
HWY_INLINE void for_each_vector(int64_t begin, int64_t end, Step step) {
  const hn::ScalableTag<float> d;
  const auto lanes = static_cast<int64_t>(hn::Lanes(d));
  int64_t i = begin;
#pragma GCC unroll 4
  for (; i <= end - lanes; i += lanes) step(d, i);
  for (; i < end; ++i) step(hn::CappedTag<float, 1>(), i);
}

// `operands` keeps alive the memory that `step` points to.
template <class Step>
Action elementwise(const std::vector<Buffer>& operands, int threads, Step step) {
  return spread(operands[0].size(), element_bytes(operands[0].dtype()), threads,
                [step, operands](int64_t begin, int64_t end)
                    HWY_FLATTEN { for_each_vector(begin, end, step); });
}

// These turn a value into a type, so that each loop is compiled without tests in it.

template <class Make>
Action with_storage(const Buffer& buffer, Make make) {
  return buffer.dtype() == AXN_F32 ? make(float{}) : make(Bf16{});
}

template <int32_t... kChoices, class Make>
Action with_constant(int32_t value, Make make) {
  Action action;
  ((value == kChoices ? void(action = make(Constant<kChoices>())) : void()), ...);
  if (!action) throw std::logic_error("no pass for the constant " + std::to_string(value));
  return action;
}

template <class Make>
Action with_activation(axn_activation activation, Make make) {
  return with_constant<AXN_NO_ACTIVATION, AXN_RELU, AXN_RELU6, AXN_LEAKY_RELU, AXN_HARDSWISH,
                       AXN_SILU, AXN_GELU>(activation, make);
}

// Good to six digits, and without the special cases that slow Highway's own.
template <class D>
HWY_INLINE auto exp_of(D d, hn::Vec<D> z) {
  const hn::RebindToSigned<D> di;
  const auto held = hn::Clamp(z, hn::Set(d, -80), hn::Set(d, 80));
  const auto power = hn::NearestInt(hn::Mul(held, hn::Set(d, 1.44269504F)));
  const auto rest = hn::NegMulAdd(hn::ConvertTo(d, power), hn::Set(d, 0.693147181F), held);
  auto series = hn::Set(d, 1.0F / 720);
#pragma GCC unroll 6
  for (const float term : {1.0F / 120, 1.0F / 24, 1.0F / 6, 0.5F, 1.0F, 1.0F}) {
    series = hn::MulAdd(series, rest, hn::Set(d, term));
  }
  return hn::BitCast(d, hn::Add(hn::BitCast(di, series), hn::ShiftLeft<23>(power)));
}

template <class V>
struct Activated {
  V value, derivative;
};

// The compiler drops whichever of the two results goes unused.
template <axn_activation kActivation, class D>
HWY_INLINE Activated<hn::Vec<D>> activate(D d, hn::Vec<D> z) {
  const auto zero = hn::Zero(d);
  const auto one = hn::Set(d, 1);
  const auto half = hn::Set(d, 0.5F);
  if constexpr (kActivation == AXN_RELU) {
    return {hn::Max(z, zero), hn::IfThenElseZero(hn::Gt(z, zero), one)};
  } else if constexpr (kActivation == AXN_RELU6) {
    const auto six = hn::Set(d, 6);
    return {hn::Clamp(z, zero, six),
            hn::IfThenElseZero(hn::And(hn::Gt(z, zero), hn::Lt(z, six)), one)};
  } else if constexpr (kActivation == AXN_LEAKY_RELU) {
    const auto slope = hn::IfThenElse(hn::Gt(z, zero), one, hn::Set(d, kNegativeSlope));
    return {hn::Mul(z, slope), slope};
  } else if constexpr (kActivation == AXN_HARDSWISH) {
    const auto sixth = hn::Set(d, 1.0F / 6);
    const auto gate = hn::Clamp(hn::MulAdd(z, sixth, half), zero, one);
    const auto rising = hn::IfThenElseZero(hn::Lt(hn::Abs(z), hn::Set(d, 3)), sixth);
    return {hn::Mul(z, gate), hn::MulAdd(z, rising, gate)};
  } else if constexpr (kActivation == AXN_SILU) {
    const auto gate = hn::Div(one, hn::Add(one, exp_of(d, hn::Neg(z))));
    const auto value = hn::Mul(z, gate);
    return {value, hn::MulAdd(value, hn::Sub(one, gate), gate)};
  } else if constexpr (kActivation == AXN_GELU) {
    // The normal distribution's tail, by formula 26.2.17 of Abramowitz and Stegun.
    const auto density =
        hn::Mul(exp_of(d, hn::Mul(hn::Mul(z, z), hn::Neg(half))), hn::Set(d, 0.39894228F));
    const auto t = hn::Div(one, hn::MulAdd(hn::Abs(z), hn::Set(d, 0.2316419F), one));
    auto series = hn::Set(d, 1.330274429F);
#pragma GCC unroll 4
    for (const float term : {-1.821255978F, 1.781477937F, -0.356563782F, 0.319381530F}) {
      series = hn::MulAdd(series, t, hn::Set(d, term));
    }
    const auto tail = hn::Mul(hn::Mul(series, t), density);
    const auto gate = hn::IfThenElse(hn::Gt(z, zero), hn::Sub(one, tail), tail);
    return {hn::Mul(z, gate), hn::MulAdd(z, density, gate)};
  } else {
    return {z, one};
  }
}

// How an addend behaves along a run of x's memory.
enum Along : int32_t { kAbsent, kConstant, kContiguous };

// x as equal runs, with where each starts in the residual and in the bias.
struct Runs {
  int64_t length = 1;
  std::array<Along, 2> along = {kAbsent, kAbsent};
  std::vector<std::array<int64_t, 2>> starts = {{0, 0}};

  Runs(const Buffer& x, const std::array<Buffer, 2>& addends) {
    const Shape shape = x.shape();
    Shape inside_out = order_of(Layout::kRowMajor, shape.size());
    std::sort(inside_out.begin(), inside_out.end(),
              [&](int a, int b) { return x.stride(a) < x.stride(b); });
    for (const int64_t axis : inside_out) {
      if (shape[axis] == 1) continue;
      std::array<int64_t, 2> steps = {0, 0};
      bool extends = starts.size() == 1;
      for (size_t k = 0; k < 2; ++k) {
        if (!addends[k]) continue;
        if (addends[k].shape()[axis] > 1) steps[k] = addends[k].strides()[axis];
        if (length == 1 && starts.size() == 1) along[k] = steps[k] == 1 ? kContiguous : kConstant;
        extends = extends && steps[k] == (along[k] == kContiguous ? length : 0);
      }
      extends ? void(length *= shape[axis]) : repeat(shape[axis], steps);
    }
  }

  void repeat(int64_t times, const std::array<int64_t, 2>& steps) {
    const size_t inner = starts.size();
    for (size_t i = 0; i < (times - 1) * inner; ++i) {
      starts.push_back({starts[i][0] + steps[0], starts[i][1] + steps[1]});
    }
  }
};

// One addend within one run.
template <int32_t kAlong, class T>
struct Addend {
  const T* data;
  float constant = 0;

  Addend(const T* base, int64_t start) : data(kAlong == kAbsent ? nullptr : base + start) {
    if constexpr (kAlong == kConstant)
      constant = hn::GetLane(load(hn::CappedTag<float, 1>(), data));
  }

  template <class D>
  hn::Vec<D> added_to(D d, hn::Vec<D> v, int64_t i) const {
    if constexpr (kAlong == kContiguous) return hn::Add(v, load(d, data + i));
    return kAlong == kConstant ? hn::Add(v, hn::Set(d, constant)) : v;
  }
};

template <class T, int32_t kResidual, int32_t kBias>
Action add_runs(const Buffer& out, const Buffer& x, const Buffer& residual, const Buffer& bias,
                const Runs& runs, int threads) {
  return spread(x.size(), sizeof(T), threads, [=](int64_t begin, int64_t end) HWY_FLATTEN {
    for (int64_t run = begin / runs.length; run * runs.length < end; ++run) {
      const int64_t first = run * runs.length;
      const Addend<kResidual, T> r(data_of<T>(residual), runs.starts[run][0]);
      const Addend<kBias, float> b(data_of<float>(bias), runs.starts[run][1]);
      const T* from = data_of<T>(x) + first;
      T* to = data_of<T>(out) + first;
      for_each_vector(std::max<int64_t>(begin - first, 0), std::min(end - first, runs.length),
                      [=](auto d, int64_t i) {
                        store(d, b.added_to(d, r.added_to(d, load(d, from + i), i), i), to + i);
                      });
    }
  });
}

template <class T>
HWY_INLINE float largest_magnitude(const T* row, int64_t width) {
  const hn::ScalableTag<float> d;
  const auto lanes = static_cast<int64_t>(hn::Lanes(d));
  const auto size_at = [&](int64_t i) { return hn::Abs(load(d, row + i)); };
  auto most = hn::Zero(d);
  int64_t i = 0;
  for (; i + 4 * lanes <= width; i += 4 * lanes) {
    most = hn::Max(most, hn::Max(hn::Max(size_at(i), size_at(i + lanes)),
                                 hn::Max(size_at(i + 2 * lanes), size_at(i + 3 * lanes))));
  }
  float largest = hn::GetLane(hn::MaxOfLanes(d, most));
  for (; i < width; ++i) {
    largest = std::max(largest, std::abs(hn::GetLane(load(hn::CappedTag<float, 1>(), row + i))));
  }
  return largest;
}

template <class T, axn_dtype kType>
Action quantize_rows(const Buffer& out, const Buffer& scales, const Buffer& values, int threads) {
  const int64_t width = values.size() / scales.size();
  const auto rows = [=](int64_t begin, int64_t end) HWY_FLATTEN {
    for (int64_t row = begin; row < end; ++row) {
      const T* from = data_of<T>(values) + row * width;
      uint8_t* to = data_of<uint8_t>(out) + row * width;
      const float scale = largest_magnitude(from, width) / (kType == AXN_I8 ? 127 : 448);
      const float factor = scale > 0 ? 1 / scale : 0;
      data_of<float>(scales)[row] = scale;
      for_each_vector(0, width, [=](auto d, int64_t i) {
        store_quantized<kType>(d, hn::Mul(load(d, from + i), hn::Set(d, factor)), to + i);
      });
    }
  };
  return spread(scales.size(), width * sizeof(T), threads, rows);
}

}  // namespace

Action add_pass(const Buffer& out, const Buffer& x, const Buffer& residual, const Buffer& bias,
                int threads) {
  const Runs runs(x, {residual, bias});
  return with_storage(x, [&](auto type) {
    return with_constant<kAbsent, kConstant, kContiguous>(runs.along[0], [&](auto first) {
      return with_constant<kAbsent, kConstant, kContiguous>(runs.along[1], [&](auto second) {
        return add_runs<decltype(type), decltype(first)::value, decltype(second)::value>(
            out, x, residual, bias, runs, threads);
      });
    });
  });
}

Action activation_pass(const Buffer& y, const Buffer& post_add, axn_activation activation,
                       int threads) {
  return with_storage(y, [&](auto type) {
    auto* values = data_of<decltype(type)>(y);
    const auto* addend = data_of<decltype(type)>(post_add);
    return with_activation(activation, [&](auto kind) {
      return with_constant<0, 1>(post_add ? 1 : 0, [&](auto adds) {
        return elementwise({y, post_add}, threads, [values, addend](auto d, int64_t i) {
          auto z = load(d, values + i);
          if (decltype(adds)::value == 1) z = hn::Add(z, load(d, addend + i));
          store(d, activate<decltype(kind)::value>(d, z).value, values + i);
        });
      });
    });
  });
}

Action derivative_pass(const Buffer& out, const Buffer& dy, const Buffer& before,
                       axn_activation activation, int threads) {
  return with_storage(out, [&](auto type) {
    auto* to = data_of<decltype(type)>(out);
    const auto* from = data_of<decltype(type)>(dy);
    const auto* z = data_of<decltype(type)>(before);
    return with_activation(activation, [&](auto kind) {
      return elementwise({out, dy, before}, threads, [to, from, z](auto d, int64_t i) {
        const auto slope = activate<decltype(kind)::value>(d, load(d, z + i)).derivative;
        store(d, hn::Mul(load(d, from + i), slope), to + i);
      });
    });
  });
}

Action quantize_pass(const Buffer& out, const Buffer& scales, const Buffer& values, int threads) {
  return with_storage(values, [&](auto type) {
    using T = decltype(type);
    auto* to = data_of<uint8_t>(out);
    const T* from = data_of<T>(values);
    return with_constant<AXN_I8, AXN_U8, AXN_F8_E4M3>(out.dtype(), [&](auto target) {
      if (scales) return quantize_rows<T, decltype(target)::value>(out, scales, values, threads);
      return elementwise({values, out}, threads, [to, from](auto d, int64_t i) {
        store_quantized<decltype(target)::value>(d, load(d, from + i), to + i);
      });
    });
  });
}

}  // namespace bench
