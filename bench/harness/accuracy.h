// Each contestant's worst error on inputs that are hard for f32 arithmetic.
#pragma once

#include <benchmark/benchmark.h>

#include <string>
#include <vector>

#include "contestants/contestant.h"

namespace bench {

// offset + scale * normal(0, 1)
struct HardInput {
  std::string name;
  double offset;
  double scale;
};

std::vector<HardInput> hard_inputs();

// The counter of a contestant's error is its name and this. The unit is 2^-23 * max(1, |xhat|).
// It is infinite if an output is not finite, and NaN if the contestant lacks the case.
constexpr const char* kErrorSuffix = "_error";

// A forward layer, batch or group norm whose y is xhat.
Problem hard_problem(const Case& c, const HardInput& input);

void measure_errors(benchmark::State& state, const Problem& problem,
                    const std::vector<Contestant>& contestants);

}  // namespace bench
