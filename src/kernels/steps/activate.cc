// The activations and their derivatives. NaN passes through every one.
#include "kernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/steps/activate.cc"
#include <hwy/foreach_target.h>

#include <limits>

#include "kernels/steps/step-inl.h"
#include "kernels/vec/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace axn::HWY_NAMESPACE {
namespace {

// Each has value(d, z, slope), and gate(d, z, dy, slope), which is dy times the derivative.
// Clamps are not among them: the loops compute their values, and gate_clamp() their gates.

struct LeakyRelu {
  template <class D, class V>
  static HWY_INLINE V value(D d, V z, V slope) {
    return gate(d, z, z, slope);
  }
  template <class D, class V>
  static HWY_INLINE V gate(D d, V z, V dy, V slope) {
    return hn::IfThenElse(hn::Le(z, hn::Zero(d)), hn::Mul(dy, slope), dy);
  }
};

struct Silu {
  // For a z that is not below -exp_limit().
  template <class D, class V>
  static HWY_INLINE V value(D d, V z, V) {
    return hn::Div(z, quick_exp_minus(d, hn::Min(z, exp_limit(d)), hn::Set(d, 1)));
  }
  template <class D, class V>
  static HWY_INLINE V gate(D d, V z, V dy, V) {
    const V limit = exp_limit(d), one = hn::Set(d, 1);
    const V within = at_least(at_most(z, limit), hn::Neg(limit));
    const V power = quick_exp_minus(d, within, hn::Zero(d));
    const V sigmoid = hn::Div(one, hn::Add(one, power));
    // power * sigmoid is 1 - sigmoid, without the cancellation.
    return hn::Mul(dy, hn::Mul(sigmoid, hn::MulAdd(within, hn::Mul(power, sigmoid), one)));
  }
};

// For any z. Far below 0, where exp(-z) may overflow, the result is z * exp(z).
struct SiluWithTail {
  template <class D, class V>
  static HWY_INLINE V value(D d, V z, V slope) {
    const V limit = exp_limit(d), y = Silu::value(d, z, slope);
    const auto far = hn::Lt(z, hn::Neg(limit));
    if (HWY_LIKELY(hn::AllFalse(d, far))) return y;
    const V half = hn::Mul(z, hn::Set(d, -0.5)), root = exp_minus(d, half, hn::Zero(d));
    const V tail = hn::IfThenElseZero(hn::Lt(half, limit), hn::Mul(hn::Mul(z, root), root));
    return hn::IfThenElse(far, tail, y);
  }
};

// Asking once for a block leaves its loop without a branch, so that a group's chains interleave.
template <typename T>
AXN_LOOP bool reaches_tail(const Block& block) {
  const Tag<T> d;
  const int64_t n = lanes_of(d), cols = block.cols;
  auto least0 = hn::Zero(d), least1 = least0, least2 = least0, least3 = least0;
  for (int64_t r = 0; r < block.rows; ++r) {
    const auto take = [&, z = block.x.row<const T>(r)](auto& least, int64_t c)
                          HWY_ATTR { least = at_most(least, load(d, z + c)); };
    int64_t c = 0;
    for (; c + kGroup * n <= cols; c += kGroup * n)
      take(least0, c), take(least1, c + n), take(least2, c + 2 * n), take(least3, c + 3 * n);
    for (; c < cols; c += n) take(least0, std::min(c, cols - n));
  }
  const auto least = hn::Min(hn::Min(least0, least1), hn::Min(least2, least3));
  return !hn::AllFalse(d, hn::Lt(least, hn::Neg(exp_limit(d))));
}

struct Hardswish {
  template <class D, class V>
  static HWY_INLINE V value(D d, V z, V) {
    using T = hn::TFromD<D>;
    const V ramp = hn::Min(hn::Max(hn::Add(z, hn::Set(d, 3)), hn::Zero(d)), hn::Set(d, 6));
    return hn::Mul(z, hn::Mul(ramp, hn::Set(d, T{1} / 6)));
  }
  template <class D, class V>
  static HWY_INLINE V gate(D d, V z, V dy, V) {
    using T = hn::TFromD<D>;
    const V between = hn::Mul(dy, hn::MulAdd(z, hn::Set(d, T{1} / 3), hn::Set(d, 0.5)));
    return hn::IfThenZeroElse(hn::Le(z, hn::Set(d, -3)),
                              hn::IfThenElse(hn::Ge(z, hn::Set(d, 3)), dy, between));
  }
};

struct Gelu {
  template <class D, class V>
  static HWY_INLINE V value(D d, V z, V) {
    V bell;
    return hn::Mul(z, normal_cdf(d, z, bell));
  }
  template <class D, class V>
  static HWY_INLINE V gate(D d, V z, V dy, V) {
    constexpr auto kPeak = static_cast<hn::TFromD<D>>(0.3989422804014327);  // 1 / sqrt(2 pi)
    V bell;
    const V below = normal_cdf(d, z, bell);
    return hn::Mul(dy, hn::MulAdd(hn::Mul(z, hn::Set(d, kPeak)), bell, below));
  }
};

// Calls f(function, a value of the compute type).
template <class F>
void with_activation(const Block& block, Activation activation, const F& f) {
  with_compute(block.type, [&](auto t) HWY_ATTR {
    switch (activation) {
      case Activation::kLeakyRelu:
        return f(LeakyRelu(), t);
      case Activation::kSilu:
        return f(Silu(), t);
      case Activation::kHardswish:
        return f(Hardswish(), t);
      case Activation::kGelu:
        return f(Gelu(), t);
      case Activation::kNone:
      case Activation::kRelu:
      case Activation::kRelu6:
        assert(false);
    }
  });
}

template <class Function, typename T, bool kGate, typename Dy = T, typename Out = T>
AXN_LOOP void apply(const Block& block, T slope) {
  const Tag<T> d;
  transform<Out, true, !std::is_same_v<Function, SiluWithTail>>(
      block, block.out,
      [&](int64_t r) HWY_ATTR {
        return [d, slope, z = block.x.row<const T>(r), dy = block.dy.row<const Dy>(r)](int64_t c)
                   HWY_ATTR {
                     const auto at = in_register(load(d, z + c));
                     if constexpr (kGate) {
                       return Function::gate(d, at, load(d, dy + c), hn::Set(d, slope));
                     } else {
                       return Function::value(d, at, hn::Set(d, slope));
                     }
                   };
      },
      !kGate && block.streams);
}

// dy, or 0 where x + addend is beyond a clamp.
template <typename T>
AXN_LOOP void gate_clamp(const Block& block, Activation activation) {
  const Tag<T> d;
  constexpr T kNever = std::numeric_limits<T>::quiet_NaN();
  const T floor = activation == Activation::kNone ? kNever : 0;
  const T ceiling = activation == Activation::kRelu6 ? 6 : kNever;
  const bool adds = block.addend.data != nullptr;
  transform<T, true>(block, block.out, [&](int64_t r) HWY_ATTR {
    return [=, x = block.x.row<const T>(r), dy = block.dy.row<const T>(r),
            addend = block.addend.row<const T>(r)](int64_t c) HWY_ATTR {
      auto z = load(d, x + c);
      if (adds) z = hn::Add(z, load(d, addend + c));
      const auto closed = hn::Or(hn::Le(z, hn::Set(d, floor)), hn::Ge(z, hn::Set(d, ceiling)));
      return hn::IfThenZeroElse(closed, load(d, dy + c));
    };
  });
}

template <typename T>
AXN_LOOP void clear_masked(const Block& block) {
  const Field& kept = block.kept;
  if (kept.columns == 0 && kept.pitch == 0 && *kept.data != std::byte{}) return;
  transform<T>(block, block.out, [&](int64_t r) HWY_ATTR {
    return [out = block.out.row<const T>(r), mask = field_row(Tag<T>(), kept, r)](int64_t c)
               HWY_ATTR { return hn::And(mask(c), load(Tag<T>(), out + c)); };
  });
}

// Adjacent rows are taken as one. If the block is mixed, dy is narrow, or else all but x.
Block with_rows_joined(const Block& block, bool only_x_is_wide) {
  Block joined = block;
  const int64_t pitch = block.cols * size_of(block.type);
  const auto adjacent = [&](const Rows& rows, bool narrow = false) {
    return rows.data == nullptr || rows.pitch == (narrow ? pitch / 2 : pitch);
  };
  bool joins = adjacent(block.x) && adjacent(block.dy, block.mixed);
  for (const Rows& rows : {block.addend, block.out, block.upcoming[0], block.upcoming[1]})
    joins &= adjacent(rows, only_x_is_wide);
  if (joins) joined.cols *= std::exchange(joined.rows, 1);
  return joined;
}

// A step of its own to narrow y would be a twelfth of the call.
template <typename Out>
void silu_to_narrow(const Block& block) {
  Block joined = with_rows_joined(block, /*only_x_is_wide=*/true);
  if (!reaches_tail<float>(joined)) return apply<Silu, float, false, float, Out>(joined, 0);
  const Rows y = std::exchange(joined.out, joined.x);
  joined.streams = false;
  apply<SiluWithTail, float, false>(joined, 0);
  convert(joined.x, Type::kF32, y, block.narrow, joined.rows, joined.cols, 0);
}

template <bool kGate>
void apply_to_block(const Block& block, Activation activation, double slope) {
  const Block joined = with_rows_joined(block, false);
  if constexpr (kGate && kHasBF16Loops) {
    if (block.mixed) {
      assert(activation == Activation::kSilu);
      apply<Silu, float, true, BF16>(joined, 0);
      return clear_masked<float>(block);
    }
  }
  with_activation(block, activation, [&](auto function, auto t) HWY_ATTR {
    if constexpr (!kGate && std::is_same_v<decltype(function), Silu>) {
      using T = decltype(t);
      (reaches_tail<T>(joined) ? apply<SiluWithTail, T, false> : apply<Silu, T, false>)(joined, 0);
    } else {
      apply<decltype(function), decltype(t), kGate>(joined, static_cast<decltype(t)>(slope));
    }
    clear_masked<decltype(t)>(block);
  });
}

}  // namespace

void activate(const Block& block, Activation activation, double slope) {
  if constexpr (kHasBF16Loops) {
    if (block.mixed) return silu_to_narrow<Narrow>(block);
  }
  apply_to_block<false>(block, activation, slope);
}

void gate(const Block& block, Activation activation, double slope) {
  if (!clamps_at_most(activation)) return apply_to_block<true>(block, activation, slope);
  const Block joined = with_rows_joined(block, false);
  with_compute(block.type, [&](auto t) HWY_ATTR {
    gate_clamp<decltype(t)>(joined, activation);
    clear_masked<decltype(t)>(block);
  });
}

}  // namespace axn::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
