// The activations and their derivatives in long double, with the header's bounds.
#ifndef AXNORM_TESTS_SUPPORT_ACTIVATIONS_H
#define AXNORM_TESTS_SUPPORT_ACTIVATIONS_H

#include <array>

#include "support/reference.h"

namespace axn_test {

inline constexpr std::array<axn_activation, 6> kActivations = {
    AXN_RELU, AXN_SILU, AXN_RELU6, AXN_HARDSWISH, AXN_GELU, AXN_LEAKY_RELU};

const char* activation_name(axn_activation activation);

// Both include the effect of z's error. Where that reaches across a kink, either side is right.
Bounded activate(const axn_op& op, axn_dtype compute, Bounded z);
Bounded derivative(const axn_op& op, axn_dtype compute, Bounded z);

}  // namespace axn_test

#endif  // AXNORM_TESTS_SUPPORT_ACTIVATIONS_H
