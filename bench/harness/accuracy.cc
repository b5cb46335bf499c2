#include "harness/accuracy.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <random>

namespace bench {
namespace {

// `i` counts in memory order.
size_t set_of(const Problem& p, int64_t i) {
  const Case& c = p.spec;
  if (c.over_rows()) return i / c.shape.back();
  const int64_t channel = i / p.x.stride(1) % c.shape[1];
  if (!c.grouped()) return channel;
  return i / p.x.stride(0) * c.groups + channel / (c.shape[1] / c.groups);
}

// In two passes of long double.
std::vector<double> exact_xhat(const Problem& p) {
  const int64_t size = p.x.size();
  const int64_t count = size / p.spec.sets();
  std::vector<long double> mean(p.spec.sets());
  std::vector<long double> squares(p.spec.sets());
  const auto centred = [&](int64_t i) { return p.x.get(i) - mean[set_of(p, i)]; };

  for (int64_t i = 0; i < size; ++i) mean[set_of(p, i)] += p.x.get(i);
  for (long double& sum : mean) sum /= count;
  for (int64_t i = 0; i < size; ++i) squares[set_of(p, i)] += centred(i) * centred(i);
  std::vector<double> xhat(size);
  for (int64_t i = 0; i < size; ++i) {
    xhat[i] = static_cast<double>(centred(i) / std::sqrt(squares[set_of(p, i)] / count + kEps));
  }
  return xhat;
}

double worst_error(const Buffer& y, const std::vector<double>& exact) {
  double worst = 0;
  for (int64_t i = 0; i < y.size(); ++i) {
    if (!std::isfinite(y.get(i))) return std::numeric_limits<double>::infinity();
    worst = std::max(worst, std::abs(y.get(i) - exact[i]) / std::max(1.0, std::abs(exact[i])));
  }
  return worst / 0x1p-23;
}

}  // namespace

std::vector<HardInput> hard_inputs() {
  return {{"normal", 0, 1},
          {"100 + normal", 100, 1},
          {"1e4 + normal", 1e4, 1},
          {"constant 1234.567", 1234.567, 0},
          {"1e20 * normal", 0, 1e20}};
}

Problem hard_problem(const Case& c, const HardInput& input) {
  Problem problem(c);
  problem.gamma.fill(1);
  problem.beta.fill(0);
  std::mt19937 random(1);
  std::normal_distribution<double> normal;
  for (int64_t i = 0; i < problem.x.size(); ++i) {
    problem.x.set(i, static_cast<float>(input.offset + input.scale * normal(random)));
  }
  return problem;
}

void measure_errors(benchmark::State& state, const Problem& problem,
                    const std::vector<Contestant>& contestants) {
  const std::vector<double> exact = exact_xhat(problem);
  while (state.KeepRunning()) {
    for (const Contestant& contestant : contestants) {
      double error = std::numeric_limits<double>::quiet_NaN();
      if (contestant.solve) {
        problem.y.poison();
        contestant.solve();
        error = worst_error(problem.y, exact);
      }
      state.counters[contestant.name + kErrorSuffix] = error;
    }
  }
}

}  // namespace bench
