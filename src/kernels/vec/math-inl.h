// Arithmetic that several kernels share: exact sums, and the functions behind the activations.
#if defined(AXN_MATH_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef AXN_MATH_INL_H
#undef AXN_MATH_INL_H
#else
#define AXN_MATH_INL_H
#endif

#include "kernels/vec/compat-inl.h"

HWY_BEFORE_NAMESPACE();
namespace axn::HWY_NAMESPACE {

// Returns a + b, and in `error` what rounding took from it (Knuth).
HWY_INLINE VecD two_sum(VecD a, VecD b, VecD& error) {
  const auto sum = hn::Add(a, b);
  const auto b_part = hn::Sub(sum, a);
  error = hn::Add(hn::Sub(a, hn::Sub(sum, b_part)), hn::Sub(b, b_part));
  return sum;
}

inline constexpr double kLn2 = 0.6931471805599453;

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

// Within this of 0, exp() is a normal number.
template <class D>
HWY_INLINE hn::Vec<D> exp_limit(D d) {
  return hn::Set(d, sizeof(hn::TFromD<D>) == 4 ? 80 : 700);
}

// exp(-v) + addend, for v within exp_limit(). Anything else gives any value.
template <class D>
HWY_INLINE hn::Vec<D> exp_minus(D d, hn::Vec<D> v, hn::Vec<D> addend) {
  using T = hn::TFromD<D>;
  constexpr bool kSingle = sizeof(T) == 4;
  constexpr int kMantissa = std::numeric_limits<T>::digits - 1;
  constexpr T kBias = std::numeric_limits<T>::max_exponent - 1;
  // What is left out is below a tenth of an ulp.
  constexpr int kDegree = kSingle ? 6 : 13;
  // ln(2) in two parts, the first short enough that n times it is exact.
  constexpr T kLn2Hi = 0x1.62e4p-1, kLn2Lo = T(0x1.7f7d1cf79abcap-20);

  // v = r - n ln(2).
  // Adding this rounds to an integer, and leaves 2^n's exponent field in the low bits.
  const auto magic = hn::Set(d, static_cast<T>(uint64_t{1} << kMantissa) + kBias);
  const auto biased = hn::NegMulAdd(v, hn::Set(d, static_cast<T>(1 / kLn2)), magic);
  const auto n = hn::Sub(biased, magic);
  const auto r = hn::MulAdd(n, hn::Set(d, kLn2Lo), hn::MulAdd(n, hn::Set(d, kLn2Hi), v));
  const auto power = hn::ShiftLeft<kMantissa>(hn::BitCast(hn::RebindToUnsigned<D>(), biased));
  return hn::MulAdd(exp_minus_series<kDegree>(d, r), hn::BitCast(d, power), addend);
}

// The same, but it may be off by half an ulp more.
template <class D>
HWY_INLINE hn::Vec<D> quick_exp_minus(D d, hn::Vec<D> v, hn::Vec<D> addend) {
  return exp_minus(d, v, addend);
}

#if HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3
// The mantissa of 2^(j / kSteps), less that of 1 + j / kSteps.
template <int kSteps>
constexpr std::array<int32_t, kSteps> exp2_corrections() {
  std::array<int32_t, kSteps> table{};
  for (int j = 0; j < kSteps; ++j) {
    double power = 0;
    for (int k = 20; k >= 0; --k)
      power = power * (-kLn2 * j / kSteps) + exp_minus_coefficient(k, 20);
    table[j] = -static_cast<int32_t>((1 + static_cast<double>(j) / kSteps - power) * 0x1p23 + 0.5);
  }
  return table;
}

// It goes in steps of ln(2) over the number of lanes. One shuffle looks a step's power up, which
// halves the polynomial and gains Zen 5 a quarter.
HWY_INLINE hn::Vec<Tag<float>> quick_exp_minus(Tag<float> d, hn::Vec<Tag<float>> v,
                                               hn::Vec<Tag<float>> addend) {
  constexpr int kSteps = hn::MaxLanes(Tag<float>());
  constexpr double kStep = kLn2 / kSteps;
  constexpr auto kStepHi = static_cast<float>(kStep), kStepLo = static_cast<float>(kStep - kStepHi);
  // Raising the term of r^2 stands in for r^4, and leaves a fifth of an ulp at most.
  constexpr auto kSquared = static_cast<float>(0.5 + 0.828 * kStep * kStep / 4 / 24);
  static constexpr auto kCorrections = exp2_corrections<kSteps>();
  const hn::RebindToSigned<Tag<float>> di;

  const auto magic = hn::Set(d, 0x1p23F + 127 * kSteps);
  const auto biased = hn::NegMulAdd(v, hn::Set(d, 1 / kStepHi), magic);
  const auto n = hn::Sub(biased, magic);
  const auto r = hn::MulAdd(n, hn::Set(d, kStepLo), hn::MulAdd(n, hn::Set(d, kStepHi), v));
  const auto steps = hn::BitCast(di, biased);
  const auto power = hn::Add(hn::ShiftLeft<23 - hwy::CeilLog2(kSteps)>(steps),
                             look_up_wrapping(hn::LoadU(di, kCorrections.data()), steps));
  auto series = hn::MulAdd(r, hn::Set(d, -1.F / 6), hn::Set(d, kSquared));
  series = hn::MulAdd(hn::MulSub(series, r, hn::Set(d, 1)), r, hn::Set(d, 1));
  return hn::MulAdd(series, hn::BitCast(d, power), addend);
}
#endif

// Chebyshev fits of P in Q(a) = exp(-a^2 / 2) * t * P(t - 1/2), where t = k / (k + a) and Q is the
// tail of the normal distribution. Highest power first. Q is within half an epsilon of the truth.
inline constexpr float kTailF32[] = {-0.00933947089F, -0.0289435409F, 0.0587327721F,
                                     0.0202389125F,   -0.104382247F,  -0.0295581305F,
                                     0.211165826F,    0.346953747F,   0.282662722F};
inline constexpr double kTailF64[] = {
    0.0019941201943238945, -0.0017046506096440206, -0.004021386129837574,  0.004874916794405868,
    0.004013822233291183,  -0.008291707675131547,  -0.002503542552046844,  0.01211017029461485,
    0.0007254737225591464, -0.017992523352336077,  -0.0004879119263621793, 0.029580050413000297,
    0.008534008713080774,  -0.052186186786780143,  -0.05567507714558472,   0.0603215116547684,
    0.24158629955346325,   0.37304371592004404,    0.387137400742272,      0.3039483209859441,
    0.18882128260393782};

template <size_t kFirst = 0, class D, size_t kLength>
HWY_INLINE hn::Vec<D> horner(D d, hn::Vec<D> total, hn::Vec<D> s,
                             const hn::TFromD<D> (&terms)[kLength]) {
  if constexpr (kFirst + 1 == kLength) {
    return total;
  } else {
    return horner<kFirst + 1>(d, hn::MulAdd(total, s, hn::Set(d, terms[kFirst + 1])), s, terms);
  }
}

// The normal distribution's share below v. `bell` becomes exp(-v^2 / 2).
template <class D>
HWY_INLINE hn::Vec<D> normal_cdf(D d, hn::Vec<D> v, hn::Vec<D>& bell) {
  constexpr bool kSingle = sizeof(hn::TFromD<D>) == 4;
  const auto half = hn::Set(d, 0.5), k = hn::Set(d, kSingle ? 2.5 : 4), a = hn::Abs(v);
  // Beyond this the tail would be subnormal, and slow.
  const auto near = hn::Lt(a, hn::Set(d, kSingle ? 12 : 37));
  bell = hn::IfThenElseZero(near, quick_exp_minus(d, hn::Mul(hn::Mul(a, half), a), hn::Zero(d)));
  const auto t = hn::Div(k, hn::Add(k, a)), s = hn::Sub(t, half);
  auto tail = hn::Mul(bell, t);
  if constexpr (kSingle) {
    tail = hn::Mul(tail, horner(d, hn::Set(d, kTailF32[0]), s, kTailF32));
  } else {
    tail = hn::Mul(tail, horner(d, hn::Set(d, kTailF64[0]), s, kTailF64));
  }
  return hn::IfThenElse(hn::Lt(v, hn::Zero(d)), tail, hn::Sub(hn::Set(d, 1), tail));
}

}  // namespace axn::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
