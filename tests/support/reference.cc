// The references of axn_forward and axn_mean_var.
#include "support/reference.h"

#include <algorithm>
#include <cfloat>
#include <cmath>

#include "support/activations.h"
#include "support/model.h"

namespace axn_test {
namespace {

using std::abs;

Bounded between(Real low, Real high) { return {(low + high) / 2, (high - low) / 2}; }

// The statistics may be off by as much as would move xhat by its bound.
Bounded mean_of(const Model& model, const Set& set, Real eps) {
  const Real mean = set.mean + set.mean_lo;
  if (!model.centred || set.m2 == 0) return {mean, 0};
  const Real spread = std::sqrt(set.m2 / set.count + eps);
  return {mean, kXhatUnits * model.unit * spread + DBL_EPSILON * abs(mean) + DBL_TRUE_MIN};
}

Bounded variance_of(const Model& model, const Set& set, Real eps, Real correction) {
  const Real divisor = set.count - correction;
  const Real bound = 2 * kXhatUnits * model.unit * (set.m2 + set.count * eps) / divisor;
  return {set.m2 / divisor, bound};
}

// The header's `value`.
Bounded value_at(const Model& model, size_t i) {
  if (model.zeroed(i)) return {0, 0};
  const Set& set = model.set_at(i);
  const bool passes_nan = model.skipped(i) || (std::isnan(model.input[i]) && set.rstd > 0);
  if (set.poisoned || passes_nan) return kMustBeNan;
  return activate(model.op, model.compute, model.preactivation(i));
}

// What is known of a set's largest |value|.
struct Peak {
  Real least = 0;
  Real most = 0;
  bool nan = false;
  bool unknown = false;
};

std::vector<Peak> peaks_of(const Model& model, const Results& values) {
  std::vector<Peak> peaks(model.sets.size());
  for (size_t i = 0; i < values.size(); ++i) {
    if (model.skipped(i)) continue;
    const auto [value, bound] = values[i];
    Peak& peak = peaks[model.set_of[i]];
    peak.unknown = peak.unknown || !std::isfinite(bound);
    peak.nan = peak.nan || (std::isfinite(bound) && std::isnan(value));
    peak.least = std::max(peak.least, abs(value) - bound);
    peak.most = std::max(peak.most, abs(value) + bound);
  }
  return peaks;
}

Bounded scale_of(const Model& model, const Peak& peak) {
  if (peak.nan || peak.unknown) return peak.nan ? kMustBeNan : kAnything;
  const Real limit = format_of(model.call.find(kY)->dtype).largest;
  Bounded scale = between(peak.least / limit, peak.most / limit);
  scale.bound += 2 * rounding_error(model.compute, peak.most / limit);
  return scale;
}

// The divisor may be the scale as computed or as stored, and its reciprocal may be rounded.
Bounded divided(const Model& model, Bounded value, Bounded scale) {
  if (std::isnan(scale.value)) return scale;
  if (value.value == 0 && value.bound == 0) return value;
  const Real slack = scale.bound + rounding_error(model.call.find(kYScale)->dtype, scale.value);
  const Real most = format_of(model.call.find(kYScale)->dtype).largest;
  if (scale.value <= slack || scale.value + slack > most) return kAnything;
  const Real quotient = value.value / scale.value;
  const Real worst = (abs(value.value) + value.bound) / (scale.value - slack);
  return {quotient, worst - abs(quotient) + 2 * rounding_error(model.compute, worst)};
}

// Turns the values into y, and returns y_scale.
Results apply_scales(const Model& model, Results& values) {
  Results scales;
  for (const Peak& peak : peaks_of(model, values)) scales.push_back(scale_of(model, peak));
  for (size_t i = 0; i < values.size(); ++i) {
    if (model.zeroed(i) || model.skipped(i)) continue;
    values[i] = divided(model, values[i], scales[model.set_of[i]]);
  }
  return scales;
}

Bounded blended(Real old, Bounded batch, Real momentum, axn_dtype dtype) {
  if (!std::isfinite(old)) return kAnything;
  const Real kept = (1 - momentum) * old;
  const Real added = momentum * batch.value;
  const Real bound = momentum * batch.bound + 4 * rounding_error(AXN_F64, abs(kept) + abs(added));
  const Real largest = format_of(dtype).largest;
  // A batch's variance that f64 cannot hold may count as Inf.
  const bool overflows = momentum > 0 && batch.value + batch.bound > DBL_MAX;
  return between(std::clamp(kept + added - bound, -largest, largest),
                 overflows ? largest : std::clamp(kept + added + bound, -largest, largest));
}

Results updated_running(const Model& model, Role role) {
  const axn_op& op = model.op;
  const axn_tensor& view = *model.call.find(role);
  Results results;
  for (const Real old : read(view)) {
    const Set& set = model.sets[results.size()];
    if (set.poisoned || set.count <= (role == kRunningVar ? op.running_correction : 0)) {
      results.push_back({old, 0});
      continue;
    }
    const Bounded batch = role == kRunningVar
                              ? variance_of(model, set, op.eps, op.running_correction)
                              : mean_of(model, set, op.eps);
    results.push_back(blended(old, batch, op.momentum, view.dtype));
  }
  return results;
}

Expected expect_forward(const Model& model) {
  Expected out;
  Results& y = out[kY];
  y.reserve(model.input.size());
  for (size_t i = 0; i < model.input.size(); ++i) y.push_back(value_at(model, i));
  if (model.call.find(kYScale)) out[kYScale] = apply_scales(model, y);
  if (model.call.find(kSum)) {
    for (const Real sum : model.input) out[kSum].push_back({sum, 0});
  }
  for (const Set& set : model.sets) {
    const Bounded rstd = {set.rstd, kXhatUnits * model.unit * set.rstd};
    out[kMean].push_back(set.poisoned ? kAnything : mean_of(model, set, model.op.eps));
    out[kRstd].push_back(set.poisoned ? kMustBeNan : rstd);
  }
  for (const Role role : {kRunningMean, kRunningVar}) {
    if (!model.frozen && model.call.find(role)) out[role] = updated_running(model, role);
  }
  return out;
}

Expected expect_mean_var(const Model& model) {
  const Real correction = model.call.correction;
  Expected out;
  for (const Set& set : model.sets) {
    out[kMean].push_back(set.poisoned || set.count == 0 ? kMustBeNan : mean_of(model, set, 0));
    out[kVar].push_back(set.poisoned || set.count <= correction
                            ? kMustBeNan
                            : variance_of(model, set, 0, correction));
  }
  return out;
}

}  // namespace

Expected reference(const Call& call) {
  const Model model(call);
  if (call.function == kForward) return expect_forward(model);
  return call.function == kBackward ? expect_backward(model) : expect_mean_var(model);
}

}  // namespace axn_test
