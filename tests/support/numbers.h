// The element types, converted by plain arithmetic that shares nothing with the library.
#ifndef AXNORM_TESTS_SUPPORT_NUMBERS_H
#define AXNORM_TESTS_SUPPORT_NUMBERS_H

#include <array>
#include <cstddef>
#include <limits>
#include <vector>

#include "axnorm.h"

namespace axn_test {

using Real = long double;
using Values = std::vector<Real>;

inline constexpr Real kNan = std::numeric_limits<Real>::quiet_NaN();
inline constexpr Real kInf = std::numeric_limits<Real>::infinity();
inline constexpr std::array<axn_dtype, 4> kFloatTypes = {AXN_F32, AXN_BF16, AXN_F16, AXN_F64};

struct Format {
  const char* name;
  size_t bytes;
  int fraction_bits;
  int min_exponent;  // of a normal number
  Real epsilon;      // the spacing just above 1
  Real smallest;     // the least subnormal
  Real largest;
};

const Format& format_of(axn_dtype dtype);

// The distance between neighbouring numbers of the type around `value`.
Real spacing_at(axn_dtype dtype, Real value);

// One rounding, to nearest even.
Real round_to(axn_dtype dtype, Real value);

Real load(axn_dtype dtype, const void* from);
void store(axn_dtype dtype, void* to, Real value);

}  // namespace axn_test

#endif  // AXNORM_TESTS_SUPPORT_NUMBERS_H
