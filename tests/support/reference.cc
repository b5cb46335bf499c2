#include "support/reference.h"

#include <algorithm>
#include <cfloat>
#include <cmath>

#include "support/sets.h"

namespace axn_test {
namespace {

using Results = std::vector<Bounded>;
using std::abs;

constexpr Bounded kAnything = {kNan, kInf};
constexpr Bounded kMustBeNan = {kNan, 0};

// The header gives f64 16 units where it gives f32 4.
constexpr Real kF64Unit = 4 * Real{DBL_EPSILON};

// The largest first and second derivatives of SiLU, and what evaluating it or the first may add.
constexpr Real kSiluSlope = 1.1L;
constexpr Real kSiluCurvature = 0.5L;
constexpr Real kSiluUnits = 4;

// An xhat within this factor of overflow, which only running statistics and AXN_MASK_STATS_ONLY
// can give, may overflow in the compute type when it is scaled or summed.
constexpr Real kHeadroom = 0x1p24L;

// Kahan's sum: long double alone is too short to judge f64 sums of many terms.
struct Sum {
  Real total = 0;
  Real excess = 0;

  void add(Real term) {
    const Real next = total + (term - excess);
    excess = (next - total) - (term - excess);
    total = next;
  }
};

struct Set {
  Real count = 0;
  Real mean = 0;
  Real mean_lo = 0;
  Real m2 = 0;  // about the mean, or about 0 for RMS and L2
  Real rstd = 0;
  bool poisoned = false;  // by a counted NaN or Inf
};

Real sigmoid(Real z) { return 1 / (1 + std::exp(-z)); }
Real at_least_one(Real xhat) { return abs(xhat) < 1 ? 1 : abs(xhat); }

class Reference {
 public:
  explicit Reference(const Call& call)
      : call_(call),
        op_(call.op),
        compute_(call.compute_type()),
        format_(format_of(compute_)),
        unit_(compute_ == AXN_F64 ? kF64Unit : FLT_EPSILON),
        frozen_(call.function != kMeanVar && op_.stats == AXN_STATS_RUNNING),
        centred_(call.function == kMeanVar || op_.kind == AXN_STANDARD),
        geometry_(op_, shape_of(*call.find(kX))),
        set_of_(geometry_.set_indices()),
        x_(read_input()),
        sets_(geometry_.count()) {
    read_mask();
    read_parameters();
    if (frozen_) {
      read_running_statistics();
    } else {
      measure_sets();
    }
  }

  Expected forward() const {
    Expected out;
    Results& y = out[kY];
    y.reserve(x_.size());
    for (size_t i = 0; i < x_.size(); ++i) y.push_back(output(i));
    if (call_.find(kSum)) {
      for (const Real sum : x_) out[kSum].push_back({sum, 0});
    }
    for (const Set& set : sets_) {
      out[kMean].push_back(set.poisoned ? kAnything : mean_of(set, op_.eps));
      out[kRstd].push_back(set.poisoned ? kMustBeNan
                                        : Bounded{set.rstd, kXhatUnits * unit_ * set.rstd});
    }
    if (!frozen_) update_running_statistics(out[kRunningMean], out[kRunningVar]);
    return out;
  }

  Expected backward() const {
    Results dy;
    dy.reserve(x_.size());
    for (const Real value : read(*call_.find(kDy))) dy.push_back(gated(dy.size(), value));
    Expected out;
    if (call_.find(kDx)) out[kDx] = input_gradient(dy);
    for (const Role role : {kDgamma, kDbeta}) {
      if (call_.find(role)) out[role] = parameter_gradient(role, dy);
    }
    return out;
  }

  Expected mean_var() const {
    Expected out;
    for (const Set& set : sets_) {
      out[kMean].push_back(set.poisoned || set.count == 0 ? kMustBeNan : mean_of(set, 0));
      out[kVar].push_back(set.poisoned || set.count <= call_.correction
                              ? kMustBeNan
                              : variance_of(set, 0, call_.correction));
    }
    return out;
  }

 private:
  Values read_input() const {
    Values x = read(*call_.find(kX));
    if (!call_.find(kResidual)) return x;
    const Values residual = read(*call_.find(kResidual));
    const axn_tensor* sum = call_.find(kSum);
    for (size_t i = 0; i < x.size(); ++i) {
      x[i] = compute_ == AXN_F64 ? static_cast<double>(x[i]) + static_cast<double>(residual[i])
                                 : static_cast<float>(x[i]) + static_cast<float>(residual[i]);
      if (sum) x[i] = round_to(sum->dtype, x[i]);
    }
    return x;
  }

  void read_mask() {
    counted_.assign(x_.size(), true);
    const axn_tensor* mask = call_.find(kMask);
    if (!mask) return;
    const Values flags = read(*mask);
    const Indices flag_of = broadcast_indices(shape_of(*mask), shape_of(*call_.find(kX)));
    for (size_t i = 0; i < x_.size(); ++i) counted_[i] = flags[flag_of[i]] != 0;
  }

  // The bounds are what taking the parameters to the compute type costs.
  void read_parameters() {
    const auto narrowing = [&](Real value) { return abs(round_to(compute_, value) - value); };
    if (const axn_tensor* gamma = call_.find(kGamma)) {
      gamma_of_ = geometry_.parameter_indices(shape_of(*gamma));
      const Real offset = op_.gamma_offset;
      for (const Real value : read(*gamma)) {
        const Real adding = offset == 0 ? 0 : narrowing(offset) + rounding(value + offset);
        gamma_.push_back({value + offset, narrowing(value) + adding});
      }
    }
    if (const axn_tensor* beta = call_.find(kBeta)) {
      beta_of_ = geometry_.parameter_indices(shape_of(*beta));
      for (const Real value : read(*beta)) beta_.push_back({value, narrowing(value)});
    }
  }

  void read_running_statistics() {
    const Values mean = read(*call_.find(kRunningMean));
    const Values var = read(*call_.find(kRunningVar));
    for (size_t s = 0; s < sets_.size(); ++s) {
      sets_[s].mean = mean[s];
      sets_[s].rstd = var[s] + op_.eps == 0 ? 0 : 1 / std::sqrt(var[s] + op_.eps);
    }
  }

  // Adds up term(i) over the counted elements of each set.
  template <typename Term>
  void sum_into(Real Set::*field, bool average, Term term) {
    std::vector<Sum> sums(sets_.size());
    for (size_t i = 0; i < x_.size(); ++i) {
      if (counted_[i] && !set_at(i).poisoned) sums[set_of_[i]].add(term(i));
    }
    for (size_t s = 0; s < sets_.size(); ++s) {
      sets_[s].*field = sums[s].total / (average ? std::max<Real>(sets_[s].count, 1) : 1);
    }
  }

  void measure_sets() {
    for (size_t i = 0; i < x_.size(); ++i) {
      if (!counted_[i]) continue;
      sets_[set_of_[i]].count += 1;
      if (!std::isfinite(x_[i])) sets_[set_of_[i]].poisoned = true;
    }
    if (centred_) {
      sum_into(&Set::mean, true, [&](size_t i) { return x_[i]; });
      sum_into(&Set::mean_lo, true, [&](size_t i) { return x_[i] - set_at(i).mean; });
    }
    sum_into(&Set::m2, false, [&](size_t i) { return deviation(i) * deviation(i); });
    for (Set& set : sets_) {
      if (set.count == 0) continue;
      const Real denominator = op_.kind == AXN_L2 ? std::max<Real>(std::sqrt(set.m2), op_.eps)
                                                  : std::sqrt(set.m2 / set.count + op_.eps);
      set.rstd = denominator == 0 ? 0 : 1 / denominator;
    }
  }

  const Set& set_at(size_t i) const { return sets_[set_of_[i]]; }
  Real deviation(size_t i) const { return (x_[i] - set_at(i).mean) - set_at(i).mean_lo; }
  bool dropped(size_t i) const { return !counted_[i] && op_.mask_mode == AXN_MASK_ZERO; }
  Bounded gamma_at(size_t i) const { return gamma_.empty() ? Bounded{1, 0} : gamma_[gamma_of_[i]]; }
  // The error of one operation in the compute type.
  Real rounding(Real result) const {
    return result == 0 ? 0 : format_.epsilon / 2 * abs(result) + format_.smallest;
  }

  // The statistics may be off by as much as would move xhat by its bound.
  Bounded mean_of(const Set& set, Real eps) const {
    const Real mean = set.mean + set.mean_lo;
    const Real spread = centred_ && set.m2 > 0 ? std::sqrt(set.m2 / set.count + eps) : 0;
    return {mean, kXhatUnits * unit_ * spread + (spread > 0 ? DBL_EPSILON * abs(mean) : 0)};
  }

  Bounded variance_of(const Set& set, Real eps, Real correction) const {
    const Real divisor = set.count - correction;
    return {set.m2 / divisor, 2 * kXhatUnits * unit_ * (set.m2 + set.count * eps) / divisor};
  }

  Bounded xhat(size_t i) const {
    const Set& set = set_at(i);
    const Real value = deviation(i) * set.rstd;
    if (set.poisoned || !(abs(value) < format_.largest / kHeadroom)) return kAnything;
    const bool constant = !frozen_ && centred_ && counted_[i] && set.m2 == 0;
    return {value, constant || set.rstd == 0 ? 0 : kXhatUnits * unit_ * at_least_one(value)};
  }

  Bounded preactivation(size_t i) const {
    Bounded z = xhat(i);
    if (!gamma_.empty()) {
      const Bounded gamma = gamma_at(i);
      z.bound = z.bound * (abs(gamma.value) + gamma.bound) + abs(z.value) * gamma.bound;
      z.value *= gamma.value;
      z.bound += rounding(z.value);
    }
    if (!beta_.empty()) {
      z.value += beta_[beta_of_[i]].value;
      z.bound += beta_[beta_of_[i]].bound + rounding(z.value);
    }
    return z;
  }

  Bounded output(size_t i) const {
    if (dropped(i)) return {0, 0};
    if (set_at(i).poisoned || (std::isnan(x_[i]) && set_at(i).rstd > 0)) return kMustBeNan;
    const Bounded z = preactivation(i);
    if (op_.activation == AXN_RELU) {
      return z.value + z.bound <= 0 ? Bounded{0, 0} : Bounded{std::max<Real>(z.value, 0), z.bound};
    }
    if (op_.activation == AXN_SILU) {
      const Real y = z.value * sigmoid(z.value);
      return {y, kSiluSlope * z.bound + kSiluUnits * format_.epsilon * abs(y)};
    }
    return z;
  }

  void update_running_statistics(Results& means, Results& vars) const {
    const auto old_values = [&](Role role) {
      return call_.find(role) ? read(*call_.find(role)) : Values(sets_.size());
    };
    const auto blend = [&](Real old, Bounded batch) {
      const Real kept = (1 - Real{op_.momentum}) * old;
      const Real added = op_.momentum * batch.value;
      const Real blending = 2 * DBL_EPSILON * (abs(kept) + abs(added));
      return Bounded{kept + added, op_.momentum * batch.bound + blending};
    };
    // side = -1 asks whether it must overflow, and side = 1 whether it may.
    const auto overflows = [&](Role role, Bounded next, Real side) {
      const axn_tensor* view = call_.find(role);
      return view && !std::isfinite(round_to(
                         view->dtype, std::max<Real>(abs(next.value) + side * next.bound, 0)));
    };
    const Values old_mean = old_values(kRunningMean);
    const Values old_var = old_values(kRunningVar);
    for (size_t s = 0; s < sets_.size(); ++s) {
      const Set& set = sets_[s];
      Bounded mean = blend(old_mean[s], mean_of(set, op_.eps));
      Bounded var = set.count > op_.running_correction
                        ? blend(old_var[s], variance_of(set, op_.eps, op_.running_correction))
                        : Bounded{old_var[s], 0};
      if (set.count == 0 || set.poisoned || overflows(kRunningMean, mean, -1) ||
          overflows(kRunningVar, var, -1)) {
        mean = {old_mean[s], 0};
        var = {old_var[s], 0};
      } else if (overflows(kRunningMean, mean, 1) || overflows(kRunningVar, var, 1)) {
        mean = var = kAnything;
      }
      means.push_back(mean);
      vars.push_back(var);
    }
  }

  // dy after the activation's derivative, which inherits the error of its argument. Where that
  // error reaches across 0, either state of a ReLU's gate is right.
  Bounded gated(size_t i, Real dy) const {
    if (dropped(i)) return {0, 0};
    if (op_.activation == AXN_NO_ACTIVATION) return {dy, 0};
    const Bounded z = preactivation(i);
    if (!std::isfinite(z.bound)) return kAnything;
    if (op_.activation == AXN_RELU) {
      return {z.value > 0 ? dy : 0, abs(z.value) < z.bound ? abs(dy) : 0};
    }
    const Real s = sigmoid(z.value);
    return {dy * s * (1 + z.value * (1 - s)),
            abs(dy) * (kSiluCurvature * z.bound + kSiluUnits * format_.epsilon)};
  }

  // Of one set, with g = gamma * dy.
  struct GradientSums {
    Sum g;
    Sum g_xhat;
    Real g_bound = 0;
    Real g_xhat_bound = 0;
    Real largest = 0;
    Real weight = 0;  // of |g| * max(1, |xhat|)
  };

  Results input_gradient(const Results& dy) const {
    const auto scaled = [&](size_t i) {
      const Bounded gamma = gamma_at(i);
      return Bounded{dy[i].value * gamma.value,
                     dy[i].bound * abs(gamma.value) + abs(dy[i].value) * gamma.bound};
    };
    std::vector<GradientSums> sums(sets_.size());
    for (size_t i = 0; i < x_.size(); ++i) {
      if (dropped(i)) continue;
      const Bounded g = scaled(i);
      const Real x = xhat(i).value;
      GradientSums& sum = sums[set_of_[i]];
      sum.g.add(g.value);
      sum.g_xhat.add(g.value * x);
      sum.g_bound += g.bound;
      sum.g_xhat_bound += g.bound * abs(x);
      sum.largest = std::max(sum.largest, abs(g.value) + g.bound);
      sum.weight += abs(g.value) * at_least_one(x);
    }
    Results dx(x_.size());
    for (size_t i = 0; i < x_.size(); ++i) {
      if (dropped(i)) continue;
      dx[i] = set_at(i).poisoned ? kMustBeNan : project(i, scaled(i), sums[set_of_[i]]);
    }
    if (const axn_tensor* view = call_.find(kDsum)) {
      const Values dsum = read(*view);
      for (size_t i = 0; i < x_.size(); ++i) {
        dx[i].value += dsum[i];
        if (dx[i].bound > 0) dx[i].bound += rounding(dx[i].value);
      }
    }
    return dx;
  }

  // Takes from g what flows back through the statistics, and scales the rest.
  Bounded project(size_t i, Bounded g, const GradientSums& sum) const {
    const Set& set = set_at(i);
    const Real x = xhat(i).value;
    Real scale = sum.largest;
    if (!frozen_ && counted_[i]) {
      const Real norm = std::sqrt(set.m2);
      const bool l2 = op_.kind == AXN_L2;
      if (l2 && abs(norm - op_.eps) < kXhatUnits * unit_ * norm) return kAnything;  // at the kink
      const Real share = l2 ? (norm > op_.eps ? 1 : 0) : 1 / set.count;
      g.value -= share * ((centred_ ? sum.g.total : 0) + x * sum.g_xhat.total);
      g.bound += share * ((centred_ ? sum.g_bound : 0) + abs(x) * sum.g_xhat_bound);
      // Elements outside the statistics add to the sums but not to the count, so the sums' share,
      // and with it dx and its error, can exceed the largest g by any factor.
      if (call_.find(kMask) && op_.mask_mode == AXN_MASK_STATS_ONLY) {
        scale = std::max(scale, share * sum.weight);
      }
    }
    const Real bound = set.rstd * (kDxUnits * unit_ * at_least_one(x) * scale + g.bound);
    return {set.rstd * g.value, bound + (bound > 0 ? format_.smallest : 0)};
  }

  Results parameter_gradient(Role role, const Results& dy) const {
    const Shape shape = shape_of(*call_.find(role));
    const Indices parameter_of = geometry_.parameter_indices(shape);
    std::vector<Sum> sums(elements_in(shape));
    Results out(sums.size());
    // The header promises f64 gradients only f32's bounds. They are held to more: f64's units, and
    // the roundings of a plain sum in double.
    const Real terms = static_cast<Real>(x_.size()) / std::max<size_t>(sums.size(), 1);
    const Real error =
        kParameterGradientUnits * unit_ + (compute_ == AXN_F64 ? terms * DBL_EPSILON / 2 : 0);
    for (size_t i = 0; i < x_.size(); ++i) {
      if (dropped(i)) continue;
      const Real factor = role == kDgamma ? xhat(i).value : 1;
      sums[parameter_of[i]].add(dy[i].value * factor);
      out[parameter_of[i]].bound += (error * abs(dy[i].value) + dy[i].bound) * at_least_one(factor);
    }
    for (size_t p = 0; p < out.size(); ++p) out[p].value = sums[p].total;
    return out;
  }

  const Call& call_;
  const axn_op& op_;
  const axn_dtype compute_;
  const Format& format_;
  const Real unit_;
  const bool frozen_;
  const bool centred_;
  const Sets geometry_;
  const Indices set_of_;
  const Values x_;
  std::vector<Set> sets_;
  std::vector<bool> counted_;
  Results gamma_;
  Results beta_;
  Indices gamma_of_;
  Indices beta_of_;
};

}  // namespace

Expected reference(const Call& call) {
  const Reference model(call);
  if (call.function == kForward) return model.forward();
  return call.function == kBackward ? model.backward() : model.mean_var();
}

}  // namespace axn_test
