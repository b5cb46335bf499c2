// The element types, converted by plain arithmetic that shares nothing with the library.
#ifndef AXNORM_TESTS_SUPPORT_NUMBERS_H
#define AXNORM_TESTS_SUPPORT_NUMBERS_H

#include <algorithm>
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
inline constexpr std::array<axn_dtype, 4> kIntegerTypes = {AXN_U8, AXN_I8, AXN_U16, AXN_I16};
inline constexpr std::array<axn_dtype, 3> kQuantizedTypes = {AXN_I8, AXN_U8, AXN_F8_E4M3};

template <size_t kCount>
bool is_among(axn_dtype dtype, const std::array<axn_dtype, kCount>& types) {
  return std::find(types.begin(), types.end(), dtype) != types.end();
}

struct Format {
  const char* name;
  size_t bytes;
  int fraction_bits;
  int min_exponent;  // of a normal number
  Real epsilon;      // the spacing just above 1
  Real smallest;     // the least subnormal
  Real largest;
  Real lowest = -largest;
};

const Format& format_of(axn_dtype dtype);

// The distance between neighbouring numbers of the type around `value`.
Real spacing_at(axn_dtype dtype, Real value);

// One rounding, to nearest even. Types without Inf saturate, and integers make 0 of NaN.
Real round_to(axn_dtype dtype, Real value);

// The most that rounding this result to a float type can cost.
Real rounding_error(axn_dtype dtype, Real result);

Real load(axn_dtype dtype, const void* from);
void store(axn_dtype dtype, void* to, Real value);

}  // namespace axn_test

#endif  // AXNORM_TESTS_SUPPORT_NUMBERS_H
