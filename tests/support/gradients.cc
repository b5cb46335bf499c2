// The reference of axn_backward.
#include <algorithm>
#include <cfloat>
#include <cmath>

#include "support/activations.h"
#include "support/model.h"

namespace axn_test {
namespace {

using std::abs;

// The header's range for a product of gradients: beyond it nothing is promised, and below it bits
// are lost.
struct Range {
  Real least;
  Real most;

  Real raised(Real magnitude) const { return magnitude > 0 ? std::max(magnitude, least) : 0; }
};

// Of one set, with g = gamma * dy.
struct GradientSums {
  Sum g;
  Sum g_xhat;
  Real g_bound = 0;
  Real g_xhat_bound = 0;
  Real largest = 0;
  Real weight = 0;     // of |g| * max(1, |xhat|)
  Real l2_weight = 0;  // of |g * xhat|
  bool in_range = true;
};

class Gradients {
 public:
  explicit Gradients(const Model& model)
      : model_(model),
        op_(model.op),
        smallest_(format_of(model.compute).smallest),
        range_(model.compute == AXN_F64 ? Range{1e-307L, 1e305L} : Range{1e-37L, 1e36L}) {
    dy_.reserve(model.input.size());
    for (const Real value : read(*model.call.find(kDy))) dy_.push_back(gated(dy_.size(), value));
  }

  const Results& of_post_add() const { return dy_; }

  Results of_input() const {
    const std::vector<GradientSums> sums = sum_sets();
    Results dx(dy_.size());
    for (size_t i = 0; i < dx.size(); ++i) {
      if (dropped(i)) continue;
      dx[i] = model_.set_at(i).poisoned ? kMustBeNan : project(i, sums[model_.set_of[i]]);
    }
    if (const axn_tensor* view = model_.call.find(kDsum)) {
      const Values dsum = read(*view);
      for (size_t i = 0; i < dx.size(); ++i) {
        dx[i].value += dsum[i];
        if (dx[i].bound > 0) dx[i].bound += rounding_error(model_.compute, dx[i].value);
      }
    }
    return dx;
  }

  Results of_parameter(Role role) const {
    const axn_tensor& view = *model_.call.find(role);
    const Indices parameter_of = model_.geometry.parameter_indices(shape_of(view));
    std::vector<Sum> sums(elements_in(shape_of(view)));
    Results out(sums.size());
    Values weights(sums.size());
    // The header promises f64 gradients only f32's bounds. They are held to more: f64's units, and
    // the roundings of a plain sum in double.
    const Real terms = static_cast<Real>(dy_.size()) / std::max<size_t>(sums.size(), 1);
    const Real error = kParameterGradientUnits * model_.unit +
                       (model_.compute == AXN_F64 ? terms * DBL_EPSILON / 2 : 0);
    for (size_t i = 0; i < dy_.size(); ++i) {
      if (dropped(i)) continue;
      const Real factor = role == kDgamma ? model_.xhat(i).value : 1;
      const Real m = at_least_one(factor);
      const Real size = abs(dy_[i].value);
      sums[parameter_of[i]].add(dy_[i].value * factor);
      Real& bound = out[parameter_of[i]].bound;
      bound += (error * range_.raised(size) + dy_[i].bound) * m;
      const Real weight = weights[parameter_of[i]] += size * m;
      if ((model_.compute == AXN_F64 ? weight : size * m) >= range_.most) bound = kInf;
    }
    const Values old = op_.accumulate == 1 ? read(view) : Values(out.size());
    for (size_t p = 0; p < out.size(); ++p) {
      out[p].value = old[p] + sums[p].total;
      // The one rounding may start from a sum in double.
      if (old[p] != 0 && out[p].bound > 0) out[p].bound += DBL_EPSILON * abs(out[p].value);
    }
    return out;
  }

 private:
  bool dropped(size_t i) const { return model_.zeroed(i) || model_.skipped(i); }

  // dy after the mask and the activation's derivative.
  Bounded gated(size_t i, Real dy) const {
    if (dropped(i)) return {0, 0};
    if (op_.activation == AXN_NO_ACTIVATION) return {dy, 0};
    const Bounded slope = derivative(op_, model_.compute, model_.preactivation(i));
    if (!std::isfinite(slope.bound)) return kAnything;
    const Real bound = abs(dy) * slope.bound;
    return {dy * slope.value, bound + (bound > 0 ? smallest_ : 0)};
  }

  Bounded scaled(size_t i) const {
    const Bounded gamma = model_.gamma_at(i);
    return {dy_[i].value * gamma.value,
            dy_[i].bound * abs(gamma.value) + abs(dy_[i].value) * gamma.bound};
  }

  std::vector<GradientSums> sum_sets() const {
    std::vector<GradientSums> sums(model_.sets.size());
    for (size_t i = 0; i < dy_.size(); ++i) {
      if (dropped(i)) continue;
      const Bounded g = scaled(i);
      const Real x = model_.xhat(i).value;
      GradientSums& sum = sums[model_.set_of[i]];
      sum.g.add(g.value);
      sum.g_xhat.add(g.value * x);
      sum.g_bound += g.bound;
      sum.g_xhat_bound += g.bound * abs(x);
      sum.largest = std::max(sum.largest, abs(g.value) + g.bound);
      sum.weight += abs(g.value) * at_least_one(x);
      sum.l2_weight += abs(g.value * x);
      if (abs(g.value) * at_least_one(x) >= range_.most) sum.in_range = false;
    }
    return sums;
  }

  // Takes from g what flows back through the statistics, and scales the rest.
  Bounded project(size_t i, const GradientSums& sum) const {
    if (!sum.in_range) return kAnything;
    const Set& set = model_.set_at(i);
    const Real x = model_.xhat(i).value;
    Bounded g = scaled(i);
    Real scale = range_.raised(sum.largest);
    if (!model_.frozen && model_.counted(i)) {
      const Real norm = std::sqrt(set.m2);
      const bool l2 = op_.kind == AXN_L2;
      if (l2 && abs(norm - op_.eps) < kXhatUnits * model_.unit * norm) return kAnything;  // a kink
      const Real share = l2 ? (norm > op_.eps ? 1 : 0) : 1 / set.count;
      g.value -= share * ((model_.centred ? sum.g.total : 0) + x * sum.g_xhat.total);
      g.bound += share * ((model_.centred ? sum.g_bound : 0) + abs(x) * sum.g_xhat_bound);
      // In these two cases the sums' share, and with it dx and its error, can exceed the largest g.
      if (l2) {
        scale = std::max(scale, share * abs(x) * sum.l2_weight);
      } else if (model_.call.find(kMask) && op_.mask_mode == AXN_MASK_STATS_ONLY) {
        scale = std::max(scale, share * sum.weight);
      }
    }
    const Real bound = set.rstd * (kDxUnits * model_.unit * at_least_one(x) * scale + g.bound);
    return {set.rstd * g.value, bound + (bound > 0 ? smallest_ : 0)};
  }

  const Model& model_;
  const axn_op& op_;
  const Real smallest_;
  const Range range_;
  Results dy_;
};

}  // namespace

Expected expect_backward(const Model& model) {
  const Gradients gradients(model);
  Expected out;
  if (model.call.find(kDx)) out[kDx] = gradients.of_input();
  if (model.call.find(kDpostAdd)) out[kDpostAdd] = gradients.of_post_add();
  for (const Role role : {kDgamma, kDbeta}) {
    if (model.call.find(role)) out[role] = gradients.of_parameter(role);
  }
  return out;
}

}  // namespace axn_test
