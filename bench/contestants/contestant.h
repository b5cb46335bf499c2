// One way to solve a Problem, with everything prepared that can be prepared.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "cases/problem.h"

namespace bench {

using Action = std::function<void()>;

struct Contestant {
  std::string name;
  Action call{};  // what is timed; empty if the contestant lacks the case
  // Leaves the results in the Problem's outputs; empty for the copy and the plain call.
  Action solve{};
  // Stops its idle workers from spinning, where the next contestant has other workers.
  Action rest{};
  std::string detail{};     // which kernel or variant it is
  bool rough_sums = false;  // its dgamma and dbeta are too far off to compare
  size_t bytes_moved = 0;   // of the plain call, which moves other bytes than the case
};

inline Action in_sequence(std::vector<Action> steps) {
  if (steps.size() == 1) return steps[0];
  return [steps = std::move(steps)] {
    for (const Action& step : steps) step();
  };
}

// A peer lists every way that it has to run the case, and the fastest one races.
struct Peer {
  std::string name;
  std::string version;
  std::vector<Contestant> (*variants)(const Problem& problem, int threads);
};

Peer onednn_peer();
Peer pytorch_peer();

// Streams the Problem's full-sized inputs to its full-sized outputs.
Contestant copy_contestant(const Problem& problem, int threads);

}  // namespace bench
