// axnorm_hunt [SECONDS [SEED]]: climbs towards the f32 inputs with the largest errors, and prints
// them in the form that tests/worst_inputs_test.cc keeps. Fails if one is beyond its bound.
#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstdlib>
#include <iomanip>
#include <iostream>
#include <utility>
#include <vector>

#include "support/hard_data.h"
#include "support/probe.h"

namespace axn_test {
namespace {

using Clock = std::chrono::steady_clock;

// A few blocks of statistics. Longer sets add only merges, which are in double.
constexpr int64_t kLongest = 5000;
// The library sums a set around 0 while |mean| / stddev is under this, and is least accurate there.
const double kLastUnpivotedMean = std::sqrt(1.0 / 8);
// Steps without a gain, after which a climb starts again somewhere else.
constexpr int kPatience = 150;

struct Finding {
  Probe probe;
  Real units = -1;
};

class Climber {
 public:
  Climber(Role output, Arrangement arrangement, uint64_t seed) : random_(seed) {
    current_.probe.output = output;
    current_.probe.arrangement = arrangement;
  }

  const Finding& best() const { return best_; }

  void step() {
    if (++stalled_ > kPatience) current_.units = -1;
    const Probe next = current_.units < 0 ? fresh_start() : neighbour(current_.probe);
    const Real units = error_in_units(next);
    if (units > current_.units) stalled_ = 0;
    if (units >= current_.units) current_ = {next, units};
    if (units > best_.units) best_ = current_;
  }

 private:
  // Short, any, or next to 16 vectors of some ISA, where the library's chain of f32 sums is
  // longest.
  int64_t fresh_length() {
    if (current_.probe.arrangement == kGroups)
      return random_.pick({2, 4, 8, 16}) * random_.between(1, 21);
    if (random_.one_in(4)) return 16 * random_.pick({4, 8, 16}) + random_.between(-1, 1);
    const double power = random_.one_in(3) ? random_.uniform() : std::sqrt(random_.uniform());
    return static_cast<int64_t>(std::pow(kLongest, power)) + 1;
  }

  Probe fresh_start() {
    Probe probe = current_.probe;
    probe.kind = random_.one_in(4) ? AXN_RMS : AXN_STANDARD;
    probe.length = fresh_length();
    probe.sets = std::min(random_.pick<int64_t>({1, 1, 1, 2, 3, 16, 17, 64, 65}),
                          2 * kLongest / probe.length);
    probe.x = choose_hard_data(random_, {probe.length}, AXN_F32);
    const double beside_edge = 1 + random_.pick({-1e-5, -1e-2, 1e-5, 1e-2});
    probe.mean_in_deviations = random_.pick({0, 0, 1, -1}) * kLastUnpivotedMean * beside_edge;
    if (probe.output == kY) return probe;
    probe.saved_statistics = random_.one_in(2);
    probe.dy = choose_pattern(random_, {probe.length});
    probe.dy.centre = random_.pick({0.0, 0.7, 100.0});
    return probe;
  }

  // Errors hang on the last bits as much as on the magnitudes, so steps come in all sizes.
  double nudged(double value) {
    return value * std::exp2(random_.normal() * random_.pick({1.0, 0.1, 1e-3, 1e-6}));
  }

  Probe neighbour(Probe probe) {
    Data& data = probe.output != kY && random_.one_in(2) ? probe.dy : probe.x;
    switch (random_.below(9)) {
      case 0:
        probe.length = std::clamp<int64_t>(
            std::llround(nudged(probe.length)) + random_.between(-1, 1), 2, kLongest);
        break;
      case 1:
        data.pattern = static_cast<Pattern>(random_.below(kPatternCount));
        break;
      case 2:
        data.share = random_.one_in(3) ? random_.uniform() : std::min(nudged(data.share), 1.0);
        break;
      case 3:
        data.outlier = nudged(data.outlier);
        break;
      case 4:
        data.seed = random_.below(1 << 16);
        data.period = random_.one_in(2) ? 0 : random_.below(probe.length);
        break;
      case 5:
        data.centre = data.centre == 0 ? data.spread * random_.normal() : nudged(data.centre);
        break;
      case 6:
        probe.mean_in_deviations = nudged(probe.mean_in_deviations);
        break;
      default:
        data.spread = nudged(data.spread);
    }
    return probe;
  }

  Random random_;
  Finding current_;
  Finding best_;
  int stalled_ = 0;
};

bool hunt(std::chrono::duration<double> time, uint64_t seed) {
  std::vector<std::pair<Role, Arrangement>> targets;
  for (const Role output : {kY, kDx, kDgamma, kDbeta}) {
    for (const Arrangement arrangement : {kRows, kColumns})
      targets.emplace_back(output, arrangement);
  }
  targets.emplace_back(kY, kGroups);  // only forward has arithmetic of its own for them
  bool within_bounds = true;
  for (const auto& [output, arrangement] : targets) {
    Climber climber(output, arrangement, seed++);
    const auto end = Clock::now() + time / targets.size();
    do {
      climber.step();
    } while (Clock::now() < end);
    const Finding& worst = climber.best();
    std::cout << "// " << name_of(output) << ": " << std::setprecision(3) << worst.units << " of "
              << allowed_units(output) << " units\n"
              << worst.probe << "," << std::endl;
    within_bounds = within_bounds && worst.units <= allowed_units(output);
  }
  return within_bounds;
}

}  // namespace
}  // namespace axn_test

int main(int argc, char** argv) {
  const std::chrono::duration<double> time(argc > 1 ? std::atof(argv[1]) : 60);
  if (argc > 3 || !(time.count() > 0)) {
    std::cerr << "Usage: axnorm_hunt [SECONDS [SEED]]\n";
    return 2;
  }
  return axn_test::hunt(time, argc > 2 ? std::strtoull(argv[2], nullptr, 10) : 1) ? 0 : 1;
}
