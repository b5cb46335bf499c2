// Small questions with known answers, asked under every op and in every layout.
#ifndef AXNORM_TESTS_ANSWERS_H
#define AXNORM_TESTS_ANSWERS_H

#include <map>

#include "harness.h"

namespace axn_test {

// The header's bound on an xhat of 1, and that plus the rounding of a six-decimal answer.
inline constexpr Real kAtOne = 4 * 0x1p-23L;
inline constexpr Real kSixDecimals = 1.5e-6L;
inline constexpr Real kAtOneInF64 = 16 * 0x1p-52L;

struct Answer {
  Values values;  // repeated over the output
  Real tolerance = 0;
};
using Answers = std::map<Role, Answer>;

// Holds the case against the answers and against the reference, on every ISA.
void expect_answers(const Case& c, const Answers& answers);

// A question about one short set. Its answers also hold for any number of copies of the set.
struct Question {
  std::map<Role, Values> inputs;  // one value for each element, parameters too
  Answers answers;
  double eps = kEps;
  axn_kind kind = AXN_STANDARD;
  axn_dtype dtype = AXN_F32;
  std::function<void(Case&)> adjust = [](Case&) {};
};

// Asks as it stands, then tiled along the last of three axes, under every op and in every layout.
void ask_tiled(const Question& question);

// Each value `times` times in a row.
Values stretched(const Values& values, int64_t times);

// Visits N x C x W, as given and with N and W multiplied, with the channels first and last.
void for_tilings(const std::function<void(int64_t, int64_t, const Shape&)>& visit);

// Visits every op on feature maps with the channels first and last, then short, long and many rows.
void for_ops_and_layouts(Function function, axn_dtype dtype,
                         const std::function<void(Case)>& visit);

}  // namespace axn_test

#endif  // AXNORM_TESTS_ANSWERS_H
