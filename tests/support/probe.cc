#include "support/probe.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <cmath>
#include <numeric>
#include <ostream>

#include "support/case.h"
#include "support/compare.h"

namespace axn_test {
namespace {

// As columns the sets are repeated until there are enough to fill a 256-bit vector.
constexpr int64_t kCopiesInColumns = 8;

Values input_of(const Probe& probe) {
  Values x = generate(probe.x, probe.sets * probe.length, AXN_F32);
  if (probe.mean_in_deviations == 0) return x;
  for (auto set = x.begin(); set != x.end(); set += probe.length) {
    const auto end = set + probe.length;
    const Real mean = std::accumulate(set, end, Real{0}) / probe.length;
    std::for_each(set, end, [&](Real& value) { value -= mean; });
    const Real deviation = std::sqrt(std::inner_product(set, end, set, Real{0}) / probe.length);
    std::for_each(set, end, [&](Real& value) { value += probe.mean_in_deviations * deviation; });
  }
  return x;
}

Case arranged(const Probe& probe) {
  const Function function = probe.output == kY ? kForward : kBackward;
  const bool rows = probe.arrangement == kRows;
  const int64_t sets = std::max(probe.sets, rows ? 1 : kCopiesInColumns);
  if (probe.arrangement != kGroups) {
    return Case::plain(function, axn_layer_norm(1, 0), {sets, probe.length}, AXN_F32,
                       rows ? Shape{0, 1} : Shape{1, 0});
  }
  const int64_t channels = std::gcd(probe.length, 16);
  return Case::plain(function, axn_group_norm(1, sets, 0),
                     {1, sets * channels, probe.length / channels}, AXN_F32, {0, 2, 1});
}

Case case_of(const Probe& probe) {
  Case c = arranged(probe);
  c.op.kind = probe.kind;
  c.set(kX, input_of(probe));
  if (probe.output == kY) return c;
  c.set(kDy, generate(probe.dy, probe.sets * probe.length, AXN_F32)).add({probe.output});
  // A batch sums across its sets. For one set, one parameter makes the sums as long as the set.
  if (is_parameter(probe.output) && probe.sets == 1)
    c.operands.at(probe.output).layout = dense({c.shape()[0], 1});
  if (probe.saved_statistics) c.add({kMean, kRstd});
  return c;
}

}  // namespace

Real allowed_units(Role output) {
  return output == kY ? kXhatUnits : output == kDx ? kDxUnits : kParameterGradientUnits;
}

Real error_in_units(const Probe& probe) {
  const Trial trial(case_of(probe));
  const Expected expected = reference(trial.call);
  Real share = 0;
  for (const char* isa : isa_names()) {
    if (trial.run(exec_on(isa, 1)) != AXN_OK) return kInf;
    share = std::max(share, worst_share(trial.call, expected, probe.output));
  }
  return share * allowed_units(probe.output);
}

std::ostream& operator<<(std::ostream& out, const Probe& probe) {
  const char* output = name_of(probe.output);
  return out << "{k" << static_cast<char>(std::toupper(*output)) << output + 1
             << std::array{", kRows", ", kColumns", ", kGroups"}.at(probe.arrangement)
             << (probe.kind == AXN_STANDARD ? ", AXN_STANDARD" : ", AXN_RMS")
             << (probe.saved_statistics ? ", true, " : ", false, ") << probe.length << ", "
             << probe.x << ", " << probe.dy << ", " << probe.sets << ", "
             << shortest_text(probe.mean_in_deviations) << "}";
}

}  // namespace axn_test
