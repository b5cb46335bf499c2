#include "support/compare.h"

#include <algorithm>
#include <cmath>
#include <sstream>

namespace axn_test {
namespace {

// The bound on y in the compute type already covers its rounding.
bool rounds_beyond_bound(const Call& call, Role role) {
  return role != kY || call.find(kY)->dtype != call.compute_type();
}

}  // namespace

bool acceptable(Real got, Bounded want, axn_dtype dtype) {
  if (!std::isfinite(want.bound)) return true;
  if (std::isnan(want.value)) return is_among(dtype, kIntegerTypes) ? got == 0 : std::isnan(got);
  return round_to(dtype, want.value - want.bound) <= got &&
         got <= round_to(dtype, want.value + want.bound);
}

std::string compare(const Call& call, const Expected& expected) {
  std::ostringstream report;
  report.precision(17);
  for (const auto& [role, wants] : expected) {
    const axn_tensor* view = call.find(role);
    if (!view) continue;
    const bool rounds = rounds_beyond_bound(call, role);
    const std::vector<unsigned char*> addresses = addresses_of(*view);
    size_t wrong = 0;
    for (size_t i = 0; i < addresses.size(); ++i) {
      const Real got = load(view->dtype, addresses[i]);
      const Bounded want = wants.at(i);
      if (std::abs(got - want.value) <= want.bound) continue;
      if ((rounds || !std::isfinite(want.value)) && acceptable(got, want, view->dtype)) continue;
      if (wrong++ > 0) continue;
      report << name_of(role) << "[" << i << "] is " << got << ", expected " << want.value
             << " within " << static_cast<float>(want.bound) << " (off by "
             << static_cast<float>(std::abs(got - want.value) / want.bound) << " bounds)";
    }
    if (wrong > 0) report << "; " << wrong << " of " << addresses.size() << " are wrong\n";
  }
  return report.str();
}

Real worst_share(const Call& call, const Expected& expected, Role role) {
  const axn_tensor& view = *call.find(role);
  const Values gots = read(view);
  const std::vector<Bounded>& wants = expected.at(role);
  const bool rounds = rounds_beyond_bound(call, role);
  Real worst = 0;
  for (size_t i = 0; i < gots.size(); ++i) {
    const Bounded want = wants[i];
    if (!std::isfinite(gots[i])) {
      if (!acceptable(gots[i], want, view.dtype)) return kInf;
      continue;
    }
    const Real rounding = rounds ? spacing_at(view.dtype, gots[i]) / 2 : 0;
    const Real error = std::abs(gots[i] - want.value) - rounding;
    if (error > worst * want.bound) worst = error / want.bound;
  }
  return worst;
}

}  // namespace axn_test
