// Catch2, in version 2 or 3, and the few helpers that every test file uses.
#ifndef AXNORM_TESTS_HARNESS_H
#define AXNORM_TESTS_HARNESS_H

#if AXNORM_CATCH_VERSION == 2
#include <catch2/catch.hpp>
#else
#include <catch2/catch_test_macros.hpp>
#include <catch2/interfaces/catch_interfaces_capture.hpp>
#endif

#include <array>
#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "support/case.h"
#include "support/generator.h"

namespace axn_test {

inline constexpr std::array<Function, 3> kFunctions = {kForward, kBackward, kMeanVar};
inline constexpr double kEps = 1e-5;
inline const Shape kChannelsLast = {0, 2, 3, 1};

// `count` times AXNORM_TEST_SCALE, and at least 1.
int64_t scaled(int64_t count);

// Whether to run the next member of a sweep: all at scale 1, a seeded share of them below that.
bool sampled();

// Visits scaled(count) cases with consecutive seeds, starting at AXNORM_TEST_SEED.
void for_random_cases(Function function, Size size, int64_t count,
                      const std::function<void(const Case&)>& visit);

// Fails the test, and goes on, unless the report is empty.
void expect_no_fault(const std::string& report);

// Holds the case against the reference on every ISA.
void expect_right(const Case& c, int32_t threads = 0);

// `want` is repeated if it is shorter. NaN matches NaN.
void expect_near(const Values& got, const Values& want, Real tolerance);

// Checks that the latest error holds each of the words, as a whole word.
void expect_error_mentions(const std::vector<std::string>& words);

// Runs a call that must succeed.
Bits bits_after(const Trial& trial, const axn_exec& exec);

// Every remainder of an unrolled loop on vectors of up to 512 bits, and the edges of blocks.
Shape tail_lengths();

// The case with every operand that its function can take under batch statistics, but the mask.
Case with_all_operands(Case c);

// The same, and with bias, post_add and its gradient, GELU, accumulation and skipped NaNs.
Case with_all_fusions(Case c);

// Calls large enough for threads, one for each way of dividing the work, in every function.
std::vector<Case> threaded_cases();

}  // namespace axn_test

#endif  // AXNORM_TESTS_HARNESS_H
