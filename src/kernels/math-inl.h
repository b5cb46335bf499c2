// Arithmetic that several kernels share: exact sums and the activations.
#if defined(AXN_MATH_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef AXN_MATH_INL_H
#undef AXN_MATH_INL_H
#else
#define AXN_MATH_INL_H
#endif

#include "kernels/compat-inl.h"

HWY_BEFORE_NAMESPACE();
namespace axn::HWY_NAMESPACE {

// Returns a + b, and in `error` what rounding took from it (Knuth).
HWY_INLINE VecD two_sum(VecD a, VecD b, VecD& error) {
  const auto sum = hn::Add(a, b);
  const auto b_part = hn::Sub(sum, a);
  error = hn::Add(hn::Sub(a, hn::Sub(sum, b_part)), hn::Sub(b, b_part));
  return sum;
}

// The coefficient of r^power in a polynomial for exp(-r), where |r| <= ln(2) / 2.
constexpr double exp_minus_coefficient(int power, int degree) {
  const auto taylor = [](int k) {
    double term = 1;
    for (; k > 0; --k) term /= -k;
    return term;
  };
  if (degree != 6) return taylor(power);
  // Chebyshev's T7 stands in for r^7 with lower powers, and leaves 1/64 of the error without it.
  constexpr double kH2 = 0.120113253479550;  // (ln(2) / 2)^2
  constexpr double kShare[] = {0, 7 * kH2 * kH2 * kH2, 0, -56 * kH2 * kH2, 0, 112 * kH2, 0};
  return taylor(power) + taylor(7) * kShare[power] / 64;
}

// Its terms from r^kPower on, divided by r^kPower.
template <int kDegree, int kPower = 0, class D>
HWY_INLINE hn::Vec<D> exp_minus_series(D d, hn::Vec<D> r) {
  constexpr auto kTerm = static_cast<hn::TFromD<D>>(exp_minus_coefficient(kPower, kDegree));
  if constexpr (kPower == kDegree) {
    return hn::Set(d, kTerm);
  } else {
    return hn::MulAdd(exp_minus_series<kDegree, kPower + 1>(d, r), r, hn::Set(d, kTerm));
  }
}

// 1 + exp(-v), which is Inf for very negative v. A NaN gives any value.
template <class D>
AXN_INLINE_UNLESS_PORTABLE hn::Vec<D> one_plus_exp_minus(D d, hn::Vec<D> v) {
  using T = hn::TFromD<D>;
  constexpr bool kSingle = sizeof(T) == 4;
  constexpr int kMantissa = std::numeric_limits<T>::digits - 1;
  constexpr T kBias = std::numeric_limits<T>::max_exponent - 1;
  // What is left out is below a tenth of an ulp.
  constexpr int kDegree = kSingle ? 6 : 13;
  // ln(2) in two parts, the first short enough that n times it is exact.
  constexpr T kLn2Hi = 0x1.62e4p-1, kLn2Lo = T(0x1.7f7d1cf79abcap-20), kLn2 = kLn2Hi + kLn2Lo;

  // v = r - n ln(2), with 2^n between the smallest normal number and Inf.
  v = hn::Min(hn::Max(v, hn::Set(d, -(kBias + 1) * kLn2)), hn::Set(d, (kBias - 1) * kLn2));
  // Adding this rounds to an integer, and leaves 2^n's exponent field in the low bits.
  const auto magic = hn::Set(d, static_cast<T>(uint64_t{1} << kMantissa) + kBias);
  const auto biased = hn::NegMulAdd(v, hn::Set(d, 1 / kLn2), magic);
  const auto n = hn::Sub(biased, magic);
  // An exact product needs no parts: rounding ln(2) moves r less than rounding v did.
  const auto r = HWY_NATIVE_FMA
                     ? hn::MulAdd(n, hn::Set(d, kLn2), v)
                     : hn::MulAdd(n, hn::Set(d, kLn2Lo), hn::MulAdd(n, hn::Set(d, kLn2Hi), v));
  const auto power = hn::ShiftLeft<kMantissa>(hn::BitCast(hn::RebindToUnsigned<D>(), biased));
  return hn::MulAdd(exp_minus_series<kDegree>(d, r), hn::BitCast(d, power), hn::Set(d, 1));
}

// NaN passes through both activations.
template <class D>
HWY_INLINE hn::Vec<D> activate(D d, Activation activation, hn::Vec<D> v) {
  if (activation == Activation::kRelu) return hn::IfThenZeroElse(hn::Le(v, hn::Zero(d)), v);
  if (activation == Activation::kSilu) return hn::Div(v, one_plus_exp_minus(d, v));
  return v;
}

// dy times the derivative at v of ReLU or SiLU.
template <class D>
HWY_INLINE hn::Vec<D> through_activation(D d, Activation activation, hn::Vec<D> v, hn::Vec<D> dy) {
  if (activation == Activation::kRelu) return hn::IfThenZeroElse(hn::Le(v, hn::Zero(d)), dy);
  const auto one = hn::Set(d, 1);
  const auto sigmoid = hn::Div(one, one_plus_exp_minus(d, v));
  return hn::Mul(dy, hn::Mul(sigmoid, hn::MulAdd(v, hn::Sub(one, sigmoid), one)));
}

}  // namespace axn::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
