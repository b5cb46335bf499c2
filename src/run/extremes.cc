#include "run/extremes.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "run/arena.h"

namespace axn {
namespace {

// Less than any double has, for 0.
int exponent_of(double value) { return value == 0 ? -100'000 : std::ilogb(value); }

void set_unit(Table moments, int64_t set, double unit) {
  if (moments[kUnit][set] == unit) return;
  const int shift = std::ilogb(unit) - std::ilogb(moments[kUnit][set]);
  for (const MomentRow row : {kMean, kMeanLo, kM2, kM2Lo}) {
    moments[row][set] = std::ldexp(moments[row][set], row >= kM2 ? 2 * shift : shift);
  }
  moments[kUnit][set] = unit;
}

// An M2 of Inf has no meaningful low part.
double m2_of(Table moments, int64_t set) {
  const double m2 = moments[kM2][set];
  return std::isinf(m2) ? m2 : m2 + moments[kM2Lo][set];
}

// value * 2^exponent, which need not be a double.
struct Wide {
  double value;
  int exponent;

  double times_power(int power) const { return std::ldexp(value, exponent + power); }
};

// The factor of a set that is neither empty nor poisoned. `m2` is in units of 2^(-2 * unit).
Wide factor_of(const Norm& norm, double count, double m2, int unit, double& share) {
  if (norm.kind == Kind::kL2) {
    const int size = std::max(exponent_of(std::sqrt(m2)) - unit, exponent_of(norm.eps));
    const double length = std::ldexp(std::sqrt(m2), -unit - size),
                 eps = std::ldexp(norm.eps, -size);
    share = length < eps ? 0 : 1;
    return {std::max(length, eps) == 0 ? 0 : 1 / std::max(length, eps), -size};
  }
  const int half = std::max(exponent_of(m2) - 2 * unit, exponent_of(norm.eps)) / 2;
  const double variance =
      std::ldexp(m2, -2 * (unit + half)) / count + std::ldexp(norm.eps, -2 * half);
  return {variance == 0 ? 0 : 1 / std::sqrt(variance), -half};
}

template <typename T>
void write_scales(Wide mean, Wide mean_lo, Wide rstd, int limit, Rows scales, int64_t set) {
  constexpr double kLargest = std::numeric_limits<T>::max();
  constexpr int kTop = std::numeric_limits<T>::max_exponent - 3;
  // The prescale leaves an extreme rstd this far from 1, so that g * rstd stays nearer to dx.
  constexpr int kLeft = 32;
  const int mean_size = exponent_of(mean.value) + mean.exponent;
  const int rstd_size = rstd.value == 0 ? 0 : std::ilogb(rstd.value) + rstd.exponent;

  int power = 0;
  // As the gain, it should stay a normal number for as long as rstd can.
  if (rstd_size < -limit) power = std::max(rstd_size + kLeft, std::min(-kTop, rstd_size + kTop));
  if (rstd_size >= limit) power = std::min(rstd_size - kLeft, kTop);
  // x - mean could overflow.
  if (mean_size + power >= limit) power = std::min(std::min(power, 0) - 2, kTop - mean_size);

  double factor = rstd.times_power(-power), gain = std::ldexp(1.0, power);
  // Only a constant set has both a large mean and a large rstd, and any rstd makes its xhat 0.
  if (factor > kLargest) {
    const Wide rest{rstd.value, rstd.exponent - kTop};
    factor = std::ldexp(1.0, kTop), gain = std::min(rest.times_power(0), kLargest);
  }
  const double centre = mean.times_power(power);
  const auto pivot = static_cast<T>(centre);
  scales.row<T>(kPivot)[set] = pivot;
  scales.row<T>(kRstd)[set] = static_cast<T>(factor);
  scales.row<T>(kShift)[set] =
      static_cast<T>(-((centre - pivot + mean_lo.times_power(power)) * factor));
  scales.row<T>(kPrescale)[set] = static_cast<T>(std::ldexp(1.0, power));
  scales.row<T>(kGain)[set] = static_cast<T>(gain);
}

}  // namespace

void clear_moments(Table moments, int64_t n, int64_t lanes) {
  for (int row = 0; row < kMomentRows; ++row) {
    if (row != kUnit) std::fill_n(moments[row], n + lanes - 1, 0.0);
  }
  fill_lines(moments[kUnit], n + lanes - 1, 1.0);
}

void drop_units(Table moments, int64_t n) {
  for (int64_t set = 0; set < n; ++set) set_unit(moments, set, 1);
}

void align_units(Table a, Table b, int64_t n) {
  for (int64_t set = 0; set < n; ++set) {
    // Zeros are the same in any unit.
    const auto blank = [set](Table moments) {
      return moments[kMean][set] == 0 && moments[kM2][set] == 0;
    };
    double unit = std::min(a[kUnit][set], b[kUnit][set]);
    if (blank(a) != blank(b)) unit = (blank(a) ? b : a)[kUnit][set];
    set_unit(a, set, unit);
    set_unit(b, set, unit);
  }
}

void scale_extreme(const Norm& norm, const Sets& sets, int64_t set) {
  const Table moments = sets.moments, stats = sets.stats;
  const double count = moments[kCount][set], m2 = m2_of(moments, set);
  // The vector kernels' NaN or 0 is right for these.
  if (count == 0 || !std::isfinite(m2) || !std::isfinite(moments[kMean][set])) return;
  const int unit = std::ilogb(moments[kUnit][set]);
  const bool centred = norm.kind == Kind::kStandard;
  const Wide mean{centred ? moments[kMean][set] : 0, -unit};
  const Wide mean_lo{centred ? moments[kMeanLo][set] : 0, -unit};
  const Wide rstd = factor_of(norm, count, m2, unit, stats[kShare][set]);
  if (std::isnan(rstd.value)) return;
  stats[kCentre][set] = mean.times_power(0);
  stats[kFactor][set] = rstd.times_power(0);
  const int limit = std::ilogb(extreme_limit(norm.compute));
  (norm.compute == Type::kF64 ? write_scales<double>
                              : write_scales<float>)(mean, mean_lo, rstd, limit, sets.scales, set);
}

void load_moments(const axn_moments& from, Table to, int64_t set) {
  to[kCount][set] = static_cast<double>(from.count);
  to[kMean][set] = from.mean;
  to[kMeanLo][set] = from.mean_lo;
  to[kM2][set] = from.m2;
  to[kM2Lo][set] = 0;
  to[kUnit][set] = 1;
  // The limits at which measuring does the same.
  if (std::abs(from.mean) > 0x1p400 || from.m2 > 0x1p900) set_unit(to, set, 1 / kLargeUnit);
}

axn_moments stored_moments(Table from, int64_t set) {
  const double unit = from[kUnit][set];
  return {static_cast<int64_t>(from[kCount][set]), from[kMean][set] / unit,
          from[kMeanLo][set] / unit, m2_of(from, set) / unit / unit};
}

}  // namespace axn
