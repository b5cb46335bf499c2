#include "support/activations.h"

#include <algorithm>
#include <cmath>

namespace axn_test {
namespace {

using std::abs;

// What the header allows a smooth activation or a derivative, in epsilons.
constexpr Real kEpsilons = 4;

// The largest first and second derivatives, which carry z's error into the results.
constexpr Real kSiluSlope = 1.1L, kSiluCurvature = 0.5L;
constexpr Real kHardswishSlope = 1.5L, kHardswishCurvature = 1.0L / 3;
constexpr Real kGeluSlope = 1.13L, kGeluCurvature = 0.8L;

// The exponential is taken in halves, since WASI's has only the range of a double.
Real sigmoid(Real z) {
  const Real root = std::exp(-z / 2);
  return 1 / (1 + root * root);
}

Real normal_below(Real z) { return std::erfc(-z / std::sqrt(2.0L)) / 2; }
Real normal_density(Real z) { return std::exp(-z * z / 2) / std::sqrt(2 * std::acos(-1.0L)); }

Bounded clamped(Bounded z, Real top) {
  const bool flat = z.value + z.bound <= 0 || z.value - z.bound >= top;
  return {std::clamp<Real>(z.value, 0, top), flat ? 0 : z.bound};
}

Real reaches(Bounded z, Real kink) { return abs(z.value - kink) < z.bound ? 1 : 0; }

}  // namespace

const char* activation_name(axn_activation activation) {
  constexpr std::array kNames = {"ReLU", "SiLU", "ReLU6", "hard-swish", "GELU", "leaky ReLU"};
  return activation == AXN_NO_ACTIVATION ? "no activation" : kNames.at(activation - AXN_RELU);
}

Bounded activate(const axn_op& op, axn_dtype compute, Bounded z) {
  if (op.activation == AXN_NO_ACTIVATION || !std::isfinite(z.bound)) return z;
  const Format& format = format_of(compute);
  const auto smooth = [&](Real value, Real slope, Real scale) {
    const Real underflow = z.value == 0 ? 0 : format.smallest;
    return Bounded{value, slope * z.bound + kEpsilons * format.epsilon * abs(scale) + underflow};
  };
  if (op.activation == AXN_RELU) return clamped(z, kInf);
  if (op.activation == AXN_RELU6) return clamped(z, 6);
  if (op.activation == AXN_GELU)
    return smooth(z.value * normal_below(z.value), kGeluSlope, z.value);
  if (op.activation == AXN_SILU) {
    const Real value = z.value * sigmoid(z.value);
    return smooth(value, kSiluSlope, value);
  }
  if (op.activation == AXN_HARDSWISH) {
    if (z.value + z.bound <= -3) return {0, 0};
    const Real value = z.value * std::clamp<Real>(z.value + 3, 0, 6) / 6;
    return smooth(value, kHardswishSlope, value);
  }
  if (z.value - z.bound > 0) return z;
  const Real slope = round_to(compute, op.negative_slope);
  const Real steepest = std::max(abs(slope), reaches(z, 0));
  return {z.value > 0 ? z.value : z.value * slope,
          steepest * z.bound + rounding_error(compute, slope * (abs(z.value) + z.bound))};
}

Bounded derivative(const axn_op& op, axn_dtype compute, Bounded z) {
  if (op.activation == AXN_NO_ACTIVATION) return {1, 0};
  if (!std::isfinite(z.bound)) return kAnything;
  const Real at = z.value;
  const Real own = kEpsilons * format_of(compute).epsilon;
  if (op.activation == AXN_RELU) return {at > 0 ? 1.0L : 0, reaches(z, 0)};
  if (op.activation == AXN_RELU6) {
    return {at > 0 && at < 6 ? 1.0L : 0, std::max(reaches(z, 0), reaches(z, 6))};
  }
  if (op.activation == AXN_GELU) {
    return {normal_below(at) + at * normal_density(at), kGeluCurvature * z.bound + own};
  }
  if (op.activation == AXN_SILU) {
    return {sigmoid(at) * (1 + at * sigmoid(-at)), kSiluCurvature * z.bound + own};
  }
  if (op.activation == AXN_HARDSWISH) {
    const Real jumps = (reaches(z, -3) + reaches(z, 3)) / 2;
    const Real inside = at / 3 + 0.5L;
    return {at <= -3 ? 0 : at < 3 ? inside : 1, kHardswishCurvature * z.bound + jumps + own};
  }
  const Real slope = round_to(compute, op.negative_slope);
  return {at > 0 ? 1 : slope, reaches(z, 0) * abs(1 - slope) + own};
}

}  // namespace axn_test
