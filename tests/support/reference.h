// What a call must write, computed element by element in long double, with the header's error
// bounds beside each value. It shares no code with the library.
#ifndef AXNORM_TESTS_SUPPORT_REFERENCE_H
#define AXNORM_TESTS_SUPPORT_REFERENCE_H

#include <map>
#include <vector>

#include "support/call.h"
#include "support/numbers.h"

namespace axn_test {

// The header's bounds, in its units.
inline constexpr Real kXhatUnits = 4;
inline constexpr Real kDxUnits = 16;
inline constexpr Real kParameterGradientUnits = 8;

// An exact value, and how far from it a result may be before it is rounded to the output type.
// A bound that is not finite means that the header promises nothing.
struct Bounded {
  Real value = 0;
  Real bound = 0;
};

inline constexpr Bounded kAnything = {kNan, kInf};
inline constexpr Bounded kMustBeNan = {kNan, 0};

// Each output of the call, in row-major order.
using Expected = std::map<Role, std::vector<Bounded>>;

// Reads the inputs, so it must come before a run that overwrites any. The call must be valid.
Expected reference(const Call& call);

}  // namespace axn_test

#endif  // AXNORM_TESTS_SUPPORT_REFERENCE_H
