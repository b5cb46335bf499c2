// The command line, once Google Benchmark has taken its own flags.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "cases/suites.h"

namespace bench {

struct Options {
  std::vector<Suite> suites;           // the user's own cases are one named "custom"
  std::vector<std::string> libraries;  // at least one
  std::vector<int> threads;
  std::optional<int> rounds;
  std::optional<double> seconds;
  bool peers = true;
  bool routes = false;
  bool isas = false;

  // The usual pace, but for what the command line sets.
  Pace pace(const Pace& usual = {}) const {
    return {rounds.value_or(usual.rounds), seconds.value_or(usual.seconds)};
  }
};

// Initializes Google Benchmark too. Throws std::invalid_argument.
Options parse_options(int argc, char** argv);

}  // namespace bench
