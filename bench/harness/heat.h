// One heat: the contestants of one case, at one thread count, take turns against the clock.
#pragma once

#include <benchmark/benchmark.h>

#include <functional>
#include <string>
#include <vector>

#include "cases/suites.h"
#include "contestants/contestant.h"

namespace bench {

// The counter of a contestant's median is its name and this. It is NaN if it lacks the case.
constexpr const char* kTimeSuffix = "_us";

// Checks that the contestants agree, then makes each of the benchmark's iterations a round.
// One of them is named "axnorm", and its time is the benchmark's own.
void run_heat(benchmark::State& state, const Problem& problem,
              const std::vector<Contestant>& contestants, const Pace& pace);

// One that lacks the case, if there are no variants.
Contestant fastest(const std::string& name, const std::vector<Contestant>& variants);

// Registers "suite/case/t<threads>". If `body` throws, that benchmark fails and the rest go on.
void register_heat(const std::string& suite, const std::string& text, int threads, int rounds,
                   const std::function<void(benchmark::State&)>& body);

// A Contestant::rest for one on OpenMP, whose idle workers spin for long.
void rest_openmp();

}  // namespace bench
