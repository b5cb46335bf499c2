// What the general route and the small one must agree on to give the same bits.
#pragma once

#include <algorithm>
#include <limits>

#include "plan/problem.h"

namespace axn {

// `shows_tiny` says that a variance is stored in a type that can hold one below f32's range.
inline Norm make_norm(const Arithmetic& op, Type compute, int64_t set_size, By slots, int64_t lanes,
                      bool shows_tiny) {
  // Squares that underflow f32 are below 2^-126, and invisible beside any usual eps.
  const bool tiny_matters = shows_tiny || op.eps < (op.kind == Kind::kL2 ? 0x1p-30 : 0x1p-90);
  Norm norm{op.kind, compute, tiny_matters,
            op.eps,  0.125,   op.of_images && op.kind == Kind::kStandard};
  // A small set's mean is often further from 0, and its short chains can afford the cancellation.
  if (set_size < 128) {
    const auto size = static_cast<double>(std::max<int64_t>(set_size, 1));
    const bool in_lanes = slots == By::kRow && lanes >= 8;
    norm.tolerance = std::max(norm.tolerance, in_lanes ? std::min(16 / size, 0.375) : 2 / size);
  }
  return norm;
}

// What an absent gamma or beta stands for. Adding -0 leaves every value as it was.
inline std::byte* neutral_parameter(Operand parameter, Type compute) {
  static constexpr float kSingles[] = {1, -0.F};
  static constexpr double kDoubles[] = {1, -0.};
  const int index = parameter == kGamma ? 0 : 1;
  return as_bytes(compute == Type::kF64 ? static_cast<const void*>(kDoubles + index)
                                        : kSingles + index);
}

// What a clamp stops at.
inline double ceiling_of(Activation activation) {
  return activation == Activation::kRelu6 ? 6 : std::numeric_limits<double>::infinity();
}

// A mask that is the same everywhere.
template <int64_t kWord>
Field uniform_mask() {
  constexpr int kWords = 32;  // as wide as any vector
  alignas(kCacheLine) static constexpr auto kLanes = [] {
    std::array<int64_t, kWords> words{};
    for (int64_t& word : words) word = kWord;
    return words;
  }();
  return {{as_bytes(kLanes.data()), 0}, 0};
}
inline Field all_lanes() { return uniform_mask<-1>(); }
inline Field no_lanes() { return uniform_mask<0>(); }

}  // namespace axn
