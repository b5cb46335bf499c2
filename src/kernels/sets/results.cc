// The statistics that callers get: means and variances, and the running ones.
#include "kernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/sets/results.cc"
#include <hwy/foreach_target.h>

#include "kernels/entries-inl.h"
#include "kernels/vec/storage-inl.h"

HWY_BEFORE_NAMESPACE();
namespace axn::HWY_NAMESPACE {

void describe(Table moments, int64_t n, double correction, double weight, double* means,
              double* variances) {
  const Doubles d;
  const auto zero = hn::Zero(d), one = hn::Set(d, 1), weights = hn::Set(d, weight);
  const auto unknown = hn::Set(d, std::numeric_limits<double>::quiet_NaN());
  for (int64_t i = 0; i < n; i += lanes_of(d)) {
    const auto count = load(d, moments[kCount] + i), high = load(d, moments[kM2] + i);
    const auto mean = hn::Add(load(d, moments[kMean] + i), load(d, moments[kMeanLo] + i));
    // An M2 of Inf has no meaningful low part.
    const auto m2 =
        hn::Add(high, hn::IfThenElseZero(hn::IsFinite(high), load(d, moments[kM2Lo] + i)));
    const auto known =
        hn::And(hn::And(hn::Gt(count, zero), hn::IsFinite(mean)), hn::Eq(high, high));
    const auto degrees = hn::Sub(count, hn::Set(d, correction));
    // A power of two, whose square need not be a double.
    const auto size = hn::Div(one, load(d, moments[kUnit] + i));
    const auto variance = hn::Mul(hn::Mul(hn::Mul(weights, hn::Div(m2, degrees)), size), size);
    store(d, hn::IfThenElse(known, hn::Mul(weights, hn::Mul(mean, size)), unknown), means + i);
    store(d, hn::IfThenElse(hn::And(known, hn::Gt(degrees, zero)), variance, unknown),
          variances + i);
  }
}

void blend(double* running, const double* added, int64_t n, double share, double largest) {
  const Doubles d;
  const auto most = hn::Set(d, largest);
  for (int64_t i = 0; i < n; i += lanes_of(d)) {
    const auto old = load(d, running + i), more = load(d, added + i);
    const auto sum = hn::Add(hn::Mul(hn::Set(d, share), old), more);
    const auto changes = hn::And(hn::IsFinite(old), hn::Eq(more, more));
    store(d, hn::IfThenElse(changes, hn::Min(hn::Max(sum, hn::Neg(most)), most), old), running + i);
  }
}

}  // namespace axn::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
