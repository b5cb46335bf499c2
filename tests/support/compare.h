// Holds a call's outputs against the reference.
#ifndef AXNORM_TESTS_SUPPORT_COMPARE_H
#define AXNORM_TESTS_SUPPORT_COMPARE_H

#include <string>

#include "support/call.h"
#include "support/reference.h"

namespace axn_test {

// Whether `got` is some number within the bound, rounded once to `dtype`.
bool acceptable(Real got, Bounded want, axn_dtype dtype);

// Describes the outputs that are out of bounds; empty if there are none.
std::string compare(const Call& call, const Expected& expected);

// The largest error in one output, as a share of its bound.
Real worst_share(const Call& call, const Expected& expected, Role role);

}  // namespace axn_test

#endif  // AXNORM_TESTS_SUPPORT_COMPARE_H
