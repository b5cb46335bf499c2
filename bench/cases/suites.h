// The named lists of cases, and what each list is raced against.
#pragma once

#include <string>
#include <vector>

namespace bench {

// What a suite asks about axnorm. The copy runs in all but the last.
enum class Question {
  kPeers,      // its time beside oneDNN's and PyTorch's
  kScaling,    // its time and scratch memory on very large tensors
  kOneThread,  // its time beside its own on one thread
  kPool,       // its time beside its own on oneTBB
  kAccuracy,   // its error beside the peers'
};

struct Suite {
  std::string name;
  Question question;
  std::vector<std::string> cases;
};

// Throws std::invalid_argument, which lists the names, if there is no such suite.
Suite find_suite(const std::string& name);

}  // namespace bench
