// The command line, once Google Benchmark has taken its own flags.
#pragma once

#include <string>
#include <vector>

#include "cases/suites.h"
#include "harness/heat.h"

namespace bench {

struct Options {
  std::vector<Suite> suites;           // the user's own cases are one named "custom"
  std::vector<std::string> libraries;  // at least one
  std::vector<int> threads;
  Pace pace;
  bool peers = true;
  bool isas = false;
};

// Initializes Google Benchmark too. Throws std::invalid_argument.
Options parse_options(int argc, char** argv);

}  // namespace bench
