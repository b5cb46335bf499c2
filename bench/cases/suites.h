// The named lists of cases, and what each list is raced against.
#pragma once

#include <string>
#include <vector>

namespace bench {

// What a suite asks about axnorm. The copy runs in all but the last.
enum class Question {
  kPeers,      // its time beside oneDNN's and PyTorch's, and the next two where they apply
  kPlain,      // its time beside that of the same call without features
  kUnfused,    // its time beside the plain call's and the caller's own passes
  kCopy,       // its time beside the copy's alone
  kScaling,    // its time and scratch memory on very large tensors
  kOneThread,  // its time beside its own on one thread
  kPool,       // its time beside its own on oneTBB
  kAccuracy,   // its error beside the peers'
};

struct Pace {
  // Enough for a steady median, and few enough that the main suite takes half a minute.
  int rounds = 9;
  double seconds = 0.2;  // for the whole heat, if the calls are short
};

using Cases = std::vector<std::string>;

struct Suite {
  std::string name;  // "rows:f32" is the class "f32" of the suite "rows"
  Question question;
  Cases cases;
  Pace pace{};
};

// A whole suite's classes, or one class. Throws std::invalid_argument, which lists the names, if
// there is no such suite.
std::vector<Suite> find_suites(const std::string& name);

// Transformer rows, features, small calls, fusions, cliffs and random shapes.
std::vector<Suite> class_suites();

// `family` is a case in which # stands for an extent: the least at which x has `bytes`.
std::string with_bytes(const std::string& family, int64_t bytes);

}  // namespace bench
