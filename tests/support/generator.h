// Makes valid calls that combine every feature of the API.
#ifndef AXNORM_TESTS_SUPPORT_GENERATOR_H
#define AXNORM_TESTS_SUPPORT_GENERATOR_H

#include <cstdint>

#include "support/case.h"
#include "support/choices.h"

namespace axn_test {

// About how many elements x has. With `least` = 0 it may also be empty or of rank 0.
struct Size {
  int64_t least;
  int64_t most;
};

inline constexpr Size kSmall = {0, 600};
inline constexpr Size kMedium = {2'000, 20'000};
// Enough for several threads, and for a reduction to be cut into chunks.
inline constexpr Size kLarge = {200'000, 330'000};

Case generate_case(Choices& choices, Function function, Size size);

}  // namespace axn_test

#endif  // AXNORM_TESTS_SUPPORT_GENERATOR_H
