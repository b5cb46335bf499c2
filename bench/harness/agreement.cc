#include "harness/agreement.h"

#include <algorithm>
#include <cmath>
#include <sstream>
#include <stdexcept>

namespace bench {
namespace {

// A share of the element's size plus its tensor's typical size. It admits the peers' f32 sums over
// millions of elements, and PyTorch's statistics saved in bf16. It is there to catch a
// different problem being solved; the tests hold axnorm to its bounds.
float tolerance(axn_dtype dtype) { return element_bytes(dtype) <= 2 ? 0.1F : 0.01F; }

// An output that is 0 but for rounding, as dx is in sets of one, has no size of its own to go by.
constexpr float kLeastTypical = 0.1F;

// Where a value is within rounding of an activation's kink, either derivative is right. This many
// elements of each gradient may differ for that reason.
constexpr int kStraysAtKinks = 8;

struct Expected {
  Buffer values;
  float typical;  // the mean magnitude
};

Expected remember(const Buffer& result) {
  double total = 0;
  for (int64_t i = 0; i < result.size(); ++i) total += std::abs(result.get(i));
  return {result.clone(), static_cast<float>(total / static_cast<double>(result.size()))};
}

void compare(const Case& c, const Buffer& result, const Expected& expected,
             const std::string& what) {
  const float share = std::max(tolerance(c.dtype), tolerance(c.y_dtype.value_or(c.dtype)));
  const float typical = std::max(expected.typical, kLeastTypical);
  int strays = c.pass == Pass::kBackward && c.activation != AXN_NO_ACTIVATION ? kStraysAtKinks : 0;
  for (int64_t i = 0; i < result.size(); ++i) {
    const float wanted = expected.values.get(i);
    if (std::abs(result.get(i) - wanted) <= share * (std::abs(wanted) + typical)) continue;
    if (std::isfinite(result.get(i)) && strays-- > 0) continue;
    std::ostringstream message;
    message << what << " at element " << i << ": " << result.get(i) << " against " << wanted;
    throw std::runtime_error(message.str());
  }
}

}  // namespace

void check_agreement(const Problem& problem, const std::vector<Contestant>& contestants) {
  const auto results = problem.results();
  std::vector<Expected> expected;
  const Contestant* first = nullptr;
  for (const Contestant& contestant : contestants) {
    if (!contestant.solve) continue;
    for (const auto& [name, result] : results) {
      problem.spec.accumulate&& name != "dpost_add" ? result.fill(1) : result.poison();
    }
    contestant.solve();
    if (contestant.rest) contestant.rest();
    if (first == nullptr) first = &contestant;

    for (size_t i = 0; i < results.size(); ++i) {
      const auto& [name, result] = results[i];
      if (contestant.rough_sums && (name == "dgamma" || name == "dbeta")) continue;
      const std::string what = contestant.name + "'s " + name;
      if (first != &contestant) {
        compare(problem.spec, result, expected[i], what + " differs from " + first->name + "'s");
      } else if (!std::isfinite(expected.emplace_back(remember(result)).typical)) {
        throw std::runtime_error(what + " is not finite, or not all written");
      }
    }
  }
}

}  // namespace bench
