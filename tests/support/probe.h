// A few f32 sets, described by a few numbers, for measuring errors in the header's units.
#ifndef AXNORM_TESTS_SUPPORT_PROBE_H
#define AXNORM_TESTS_SUPPORT_PROBE_H

#include <iosfwd>

#include "support/call.h"
#include "support/data.h"

namespace axn_test {

// Groups are channels last, with the most channels up to 16 that divide their length.
enum Arrangement { kRows, kColumns, kGroups };

struct Probe {
  Role output = kY;  // or kDx, kDgamma, kDbeta
  Arrangement arrangement = kRows;
  axn_kind kind = AXN_STANDARD;
  bool saved_statistics = false;
  int64_t length = 1;  // of a set
  Data x;
  Data dy;
  int64_t sets = 1;
  double mean_in_deviations = 0;  // unless this is 0, each set of x is shifted to have it
};

// The header's bound on that output.
Real allowed_units(Role output);

// The largest error on any ISA.
Real error_in_units(const Probe& probe);

// Prints an initializer that reproduces it exactly.
std::ostream& operator<<(std::ostream& out, const Probe& probe);

}  // namespace axn_test

#endif  // AXNORM_TESTS_SUPPORT_PROBE_H
