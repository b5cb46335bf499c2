#include "support/model.h"

#include <algorithm>
#include <cfloat>
#include <cmath>

namespace axn_test {
namespace {

using std::abs;

// The header gives f64 16 units where it gives f32 4.
constexpr Real kF64Unit = 4 * Real{DBL_EPSILON};

// An xhat within this factor of overflow, which only running statistics and AXN_MASK_STATS_ONLY
// can give, may overflow in the compute type when it is scaled or summed.
constexpr Real kHeadroom = 0x1p24L;

}  // namespace

Model::Model(const Call& modelled)
    : call(modelled),
      op(call.op),
      compute(call.compute_type()),
      unit(compute == AXN_F64 ? kF64Unit : FLT_EPSILON),
      frozen(call.function != kMeanVar && op.stats == AXN_STATS_RUNNING),
      centred(call.function == kMeanVar || op.kind == AXN_STANDARD),
      geometry(op, shape_of(*call.find(kX))),
      set_of(geometry.set_indices()),
      input(read_input()),
      sets(geometry.count()) {
  read_mask();
  read_parameters();
  if (frozen) {
    read_running_statistics();
  } else {
    measure_sets();
  }
}

Values Model::read_input() const {
  Values x = read(*call.find(kX));
  for (const Role role : {kResidual, kBias}) {
    const axn_tensor* view = call.find(role);
    if (!view) continue;
    const Values addend = read(*view);
    const Indices addend_of = geometry.parameter_indices(shape_of(*view));
    for (size_t i = 0; i < x.size(); ++i) {
      const Real term = addend[addend_of[i]];
      x[i] = compute == AXN_F64 ? static_cast<double>(x[i]) + static_cast<double>(term)
                                : static_cast<float>(x[i]) + static_cast<float>(term);
    }
  }
  if (const axn_tensor* sum = call.find(kSum)) {
    for (Real& value : x) value = round_to(sum->dtype, value);
  }
  return x;
}

void Model::read_mask() {
  unmasked_.assign(input.size(), true);
  const axn_tensor* mask = call.find(kMask);
  if (!mask) return;
  const Values flags = read(*mask);
  const Indices flag_of = broadcast_indices(shape_of(*mask), shape_of(*call.find(kX)));
  for (size_t i = 0; i < input.size(); ++i) unmasked_[i] = flags[flag_of[i]] != 0;
}

// The bounds are what taking the parameters to the compute type costs.
void Model::read_parameters() {
  const auto narrowing = [&](Real value) { return abs(round_to(compute, value) - value); };
  if (const axn_tensor* gamma = call.find(kGamma)) {
    gamma_of_ = geometry.parameter_indices(shape_of(*gamma));
    const Real offset = op.gamma_offset;
    for (const Real value : read(*gamma)) {
      const Real adding =
          offset == 0 ? 0 : narrowing(offset) + rounding_error(compute, value + offset);
      gamma_.push_back({value + offset, narrowing(value) + adding});
    }
  }
  if (const axn_tensor* beta = call.find(kBeta)) {
    beta_of_ = geometry.parameter_indices(shape_of(*beta));
    for (const Real value : read(*beta)) beta_.push_back({value, narrowing(value)});
  }
  if (const axn_tensor* post_add = call.find(kPostAdd)) post_add_ = read(*post_add);
}

void Model::read_running_statistics() {
  const Values mean = read(*call.find(kRunningMean));
  const Values var = read(*call.find(kRunningVar));
  for (size_t s = 0; s < sets.size(); ++s) {
    sets[s].mean = mean[s];
    sets[s].rstd = var[s] + op.eps == 0 ? 0 : 1 / std::sqrt(var[s] + op.eps);
  }
}

// Adds up term(i) over the counted elements of each set.
template <typename Term>
void Model::sum_into(Real Set::*field, bool average, Term term) {
  std::vector<Sum> sums(sets.size());
  for (size_t i = 0; i < input.size(); ++i) {
    if (counted(i) && !set_at(i).poisoned) sums[set_of[i]].add(term(i));
  }
  for (size_t s = 0; s < sets.size(); ++s) {
    sets[s].*field = sums[s].total / (average ? std::max<Real>(sets[s].count, 1) : 1);
  }
}

void Model::measure_sets() {
  for (size_t i = 0; i < input.size(); ++i) {
    if (!counted(i)) continue;
    sets[set_of[i]].count += 1;
    if (!std::isfinite(input[i])) sets[set_of[i]].poisoned = true;
  }
  if (centred) {
    sum_into(&Set::mean, true, [&](size_t i) { return input[i]; });
    sum_into(&Set::mean_lo, true, [&](size_t i) { return input[i] - set_at(i).mean; });
  }
  sum_into(&Set::m2, false, [&](size_t i) { return deviation(i) * deviation(i); });
  for (Set& set : sets) {
    if (set.count == 0) continue;
    const Real denominator = op.kind == AXN_L2 ? std::max<Real>(std::sqrt(set.m2), op.eps)
                                               : std::sqrt(set.m2 / set.count + op.eps);
    set.rstd = denominator == 0 ? 0 : 1 / denominator;
  }
}

bool Model::skipped(size_t i) const { return op.skip_nan == 1 && std::isnan(input[i]); }

Bounded Model::xhat(size_t i) const {
  const Set& set = set_at(i);
  const Real value = deviation(i) * set.rstd;
  if (set.poisoned || !(abs(value) < format_of(compute).largest / kHeadroom)) return kAnything;
  const bool constant = !frozen && centred && counted(i) && set.m2 == 0;
  return {value, constant || set.rstd == 0 ? 0 : kXhatUnits * unit * at_least_one(value)};
}

Bounded Model::preactivation(size_t i) const {
  Bounded z = xhat(i);
  if (!gamma_.empty()) {
    const Bounded gamma = gamma_at(i);
    z.bound = z.bound * (abs(gamma.value) + gamma.bound) + abs(z.value) * gamma.bound;
    z.value *= gamma.value;
    z.bound += rounding_error(compute, z.value);
  }
  if (!beta_.empty()) {
    z.value += beta_[beta_of_[i]].value;
    z.bound += beta_[beta_of_[i]].bound + rounding_error(compute, z.value);
  }
  if (!post_add_.empty()) {
    const bool adds_to_zero = z.value == 0 && z.bound == 0;
    z.value += post_add_[i];
    if (!adds_to_zero) z.bound += rounding_error(compute, z.value);
  }
  return abs(z.value) + z.bound <= format_of(compute).largest ? z : kAnything;
}

}  // namespace axn_test
