// Families of inputs, each member described by a few numbers.
#ifndef AXNORM_TESTS_SUPPORT_DATA_H
#define AXNORM_TESTS_SUPPORT_DATA_H

#include <cstdint>
#include <iosfwd>
#include <string>

#include "support/numbers.h"

namespace axn_test {

enum Pattern {
  kNormal,
  kUniform,      // in [0, 1)
  kConstant,     // 0
  kTwoValues,    // 1 with probability `share`, else 0
  kOutliers,     // normal, but `outlier` with probability `share`
  kOneOutlier,   // 0, but 1 at `share` of the way through each period
  kNoisySpike,   // normal, but `outlier` at that place
  kRamp,         // from 0 to 1 in each period
  kStep,         // 1 for the first `share` of each period, then 0
  kAlternating,  // 1, -1
  kPatternCount,
};

// Element i is centre + spread * pattern(i).
struct Data {
  Pattern pattern = kNormal;
  double centre = 0;
  double spread = 1;
  double share = 0.5;
  double outlier = 1000;
  int64_t period = 0;  // 0 is the whole length
  uint64_t seed = 1;
};

// Values beyond the type's range are clamped to it.
Values generate(const Data& data, int64_t count, axn_dtype dtype);

// The fewest digits that read back as this number.
std::string shortest_text(double number);

// Prints an initializer that reproduces it exactly.
std::ostream& operator<<(std::ostream& out, const Data& data);

}  // namespace axn_test

#endif  // AXNORM_TESTS_SUPPORT_DATA_H
