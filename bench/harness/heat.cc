#include "harness/heat.h"

#include <omp.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <iostream>
#include <limits>
#include <random>

#include "harness/agreement.h"
#include "harness/process.h"

namespace bench {
namespace {

// Short calls are batched up to this long, which makes reading the clock under 0.5% of a sample.
constexpr double kSampleSeconds = 20e-6;
// The share of a turn that goes untimed, to fill the caches and wake the threads.
constexpr double kWarmShare = 0.25;
// A call this long is not warmed up: it would gain under 1%, and cost as much again.
constexpr double kLongCallSeconds = 0.25;
// A contestant takes fewer turns once a call outlasts this many turns, and as many of axnorm's
// calls. It is then too far behind for a few percent to matter.
constexpr double kPatience = 5;

double seconds_of(const Action& call, int64_t calls) {
  const auto start = std::chrono::steady_clock::now();
  for (int64_t i = 0; i < calls; ++i) call();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

double quantile(std::vector<double> values, double q) {
  std::sort(values.begin(), values.end());
  const double place = q * static_cast<double>(values.size() - 1);
  const double below = values[static_cast<size_t>(place)];
  const double above = values[static_cast<size_t>(std::ceil(place))];
  return below + (above - below) * (place - std::floor(place));
}

double median(const std::vector<double>& values) { return quantile(values, 0.5); }

// A rough time per call: the best of those that fit in 2 ms.
double estimate(const Contestant& contestant) {
  double best = std::numeric_limits<double>::infinity();
  for (double spent = 0; spent < 2e-3;) {
    const double seconds = seconds_of(contestant.call, 1);
    best = std::min(best, seconds);
    spent += seconds;
  }
  return best;
}

void rest(const Contestant& contestant) {
  if (!contestant.rest) return;
  contestant.rest();
  wait_until_workers_sleep();
}

struct Lane {
  const Contestant* contestant;
  double estimate;
  int64_t rounds_per_turn = 1;
  std::vector<double> turns{};  // each turn's median time per call

  // Warms up first, so that the caches hold what this contestant leaves there, whoever ran before.
  void take_turn(double seconds) {
    const auto batch = static_cast<int64_t>(std::ceil(kSampleSeconds / std::max(estimate, 1e-8)));
    for (double spent = 0; estimate < kLongCallSeconds && spent < kWarmShare * seconds;) {
      spent += seconds_of(contestant->call, batch);
    }
    std::vector<double> samples;
    for (double spent = 0; spent < (1 - kWarmShare) * seconds;) {
      const double sample = seconds_of(contestant->call, batch);
      samples.push_back(sample / static_cast<double>(batch));
      spent += sample;
    }
    turns.push_back(median(samples));
    rest(*contestant);
  }
};

void report(benchmark::State& state, const std::vector<Contestant>& contestants,
            const std::vector<Lane>& lanes) {
  std::string details;
  for (const Contestant& contestant : contestants) {
    state.counters[contestant.name + kTimeSuffix] = std::numeric_limits<double>::quiet_NaN();
    if (contestant.detail.empty()) continue;
    details += (details.empty() ? "" : "; ") + contestant.name + ": " + contestant.detail;
  }
  state.SetLabel(details);
  for (const Lane& lane : lanes) {
    state.counters[lane.contestant->name + kTimeSuffix] = 1e6 * median(lane.turns);
  }
}

}  // namespace

void run_heat(benchmark::State& state, const Problem& problem,
              const std::vector<Contestant>& contestants, const Pace& pace) {
  check_agreement(problem, contestants);

  std::vector<Lane> lanes;
  for (const Contestant& contestant : contestants) {
    if (!contestant.call) continue;
    lanes.push_back({&contestant, estimate(contestant)});
    rest(contestant);
  }
  const Lane& ours = *std::find_if(lanes.begin(), lanes.end(), [](const Lane& lane) {
    return lane.contestant->name == "axnorm";
  });
  const double turn = pace.seconds / pace.rounds / static_cast<double>(lanes.size());
  std::vector<Lane*> order;
  for (Lane& lane : lanes) {
    lane.rounds_per_turn =
        static_cast<int64_t>(std::ceil(lane.estimate / kPatience / std::max(turn, ours.estimate)));
    lane.rounds_per_turn = std::max<int64_t>(lane.rounds_per_turn, 1);
    order.push_back(&lane);
  }

  std::mt19937 random(1);
  for (int64_t round = 0; state.KeepRunning(); ++round) {
    std::shuffle(order.begin(), order.end(), random);
    for (Lane* lane : order) {
      if (round % lane->rounds_per_turn == 0) lane->take_turn(turn);
    }
    state.SetIterationTime(ours.turns.back());
  }

  report(state, contestants, lanes);
  state.counters["x_bytes"] = static_cast<double>(problem.x.bytes());
  for (const Lane& lane : lanes) {
    if (lane.contestant->bytes_moved == 0) continue;
    state.counters["over_plain_per_byte"] =
        median(ours.turns) / static_cast<double>(problem.bytes_moved()) /
        (median(lane.turns) / static_cast<double>(lane.contestant->bytes_moved));
  }
  state.counters["spread"] =
      (quantile(ours.turns, 0.75) - quantile(ours.turns, 0.25)) / median(ours.turns);
}

Contestant fastest(const std::string& name, const std::vector<Contestant>& variants) {
  if (variants.empty()) return {name};
  if (variants.size() == 1) return variants[0];
  // After each try, those that are behind the best by more than this drop out. The first is
  // lenient, since a first call also pays for page faults and code generation.
  constexpr double kCuts[] = {6, 1.5, 1.2, 1};
  // A first call as short as this may be nothing but such costs, so it does not count.
  constexpr double kSetUpSeconds = 0.01;
  std::vector<Lane> lanes;
  lanes.reserve(variants.size());
  for (const Contestant& variant : variants) {
    const double first = estimate(variant);
    lanes.push_back({&variant, first < kSetUpSeconds ? estimate(variant) : first});
  }
  for (const double cut : kCuts) {
    std::sort(lanes.begin(), lanes.end(),
              [](const Lane& a, const Lane& b) { return a.estimate < b.estimate; });
    while (lanes.back().estimate > cut * lanes[0].estimate) lanes.pop_back();
    if (lanes.size() == 1) break;
    for (Lane& lane : lanes) lane.estimate = std::min(lane.estimate, estimate(*lane.contestant));
  }
  return *lanes[0].contestant;
}

void register_heat(const std::string& suite, const std::string& text, int threads, int rounds,
                   const std::function<void(benchmark::State&)>& body) {
  const std::string name = suite + "/" + text + "/t" + std::to_string(threads);
  const auto guarded = [=](benchmark::State& state) {
    try {
      omp_set_num_threads(threads);
      body(state);
    } catch (const std::exception& error) {
      std::cerr << name << ": " << error.what() << '\n';
      state.counters.clear();
      state.SkipWithError(error.what());
    }
  };
  // NOLINTNEXTLINE(clang-analyzer-cplusplus.NewDeleteLeaks): the registry owns the benchmark
  benchmark::RegisterBenchmark(name.c_str(), guarded)
      ->Iterations(rounds)
      ->UseManualTime()
      ->Unit(benchmark::kMicrosecond);
}

void rest_openmp() { omp_pause_resource_all(omp_pause_soft); }

}  // namespace bench
