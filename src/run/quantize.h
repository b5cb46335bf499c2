// From a set's largest |value|, which is Inf if any is NaN, to the scale of its quantized y.
#pragma once

#include <cmath>
#include <limits>

#include "kernels/types.h"

namespace axn {

constexpr double largest_of(Type y) { return y == Type::kI8 ? 127 : 448; }

inline double y_scale(double largest, Type y) {
  return std::isinf(largest) ? std::numeric_limits<double>::quiet_NaN() : largest / largest_of(y);
}

// The reciprocal of a tiny scale would overflow T, so such a set is first multiplied by this.
template <typename T>
double lift(double largest) {
  return largest > 0 && largest < 0x1p16 * std::numeric_limits<T>::min() ? 0x1p64 : 1;
}

// The reciprocal of the scale, or 0 for a set of zeros.
inline double quantizing_factor(double largest, Type y) {
  if (std::isinf(largest)) return std::numeric_limits<double>::quiet_NaN();
  return largest == 0 ? 0 : largest_of(y) / largest;
}

}  // namespace axn
