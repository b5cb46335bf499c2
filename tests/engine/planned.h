// A call as the engine sees it, for the tests that look below the C API.
#ifndef AXNORM_TESTS_ENGINE_PLANNED_H
#define AXNORM_TESTS_ENGINE_PLANNED_H

#include <string>

#include "harness.h"
#include "plan/plan.h"

namespace axn_test {

inline axn_dtype any_type(Random& random) {
  return random.pick<axn_dtype>({AXN_F32, AXN_F32, AXN_BF16, AXN_F16, AXN_F64});
}

// Binds a valid forward, backward or statistics call.
axn::Problem problem_of(const Call& call);

// The plan as words, such as "rows-kernel by-row 128x768 tiles=4 blocks=1 staged:y". Every word
// but the first five stands for something that is switched on.
std::string print_plan(const Call& call, const axn::Kernels& kernels);

// Checks that the plan has each of the words, or lacks it after a "!", on every ISA with vectors of
// 128 to 512 bits.
void expect_plan(const Case& c, const std::string& words);

// Checks the plan so, and then the results. It varies what the shorter paths must hand over to the
// general ones, and where the operands lie.
void check_with_variations(Case c, const char* plan, Random& random);

}  // namespace axn_test

#endif  // AXNORM_TESTS_ENGINE_PLANNED_H
