#include "run/statistics.h"

#include <cmath>
#include <limits>

#include "run/transfer.h"

namespace axn {
namespace {

constexpr double kNaN = std::numeric_limits<double>::quiet_NaN();

// The least magnitude that rounds to Inf.
double overflow_threshold(Type type) {
  switch (type) {
    case Type::kF32:
      return 0x1.ffffffp127;
    case Type::kF16:
      return 65520;
    case Type::kBF16:
      return 0x1.ffp127;
    default:
      return std::numeric_limits<double>::infinity();
  }
}

// Whether backward was given statistics as precise as its arithmetic. Those of L2 are not enough:
// they do not tell whether eps replaced the norm.
bool has_saved(const Job& job) {
  const auto precise = [&](Operand operand) {
    const Buffer& saved = job.problem.operands[operand];
    return saved.present && size_of(saved.type) >= size_of(job.plan.compute());
  };
  return job.backward() && precise(kSetSpread) &&
         (job.norm.kind == Kind::kRms || (job.norm.kind == Kind::kStandard && precise(kSetMean)));
}

}  // namespace

double mean_of(const axn_moments& moments) {
  return moments.count > 0 && std::isfinite(moments.m2) ? moments.mean + moments.mean_lo : kNaN;
}

double variance_of(const axn_moments& moments, double correction) {
  const double degrees = static_cast<double>(moments.count) - correction;
  return degrees > 0 && std::isfinite(moments.m2) ? moments.m2 / degrees : kNaN;
}

Statistics::Statistics(const Job& job, Arena& arena) : job_(job) {
  const int64_t n = job.plan.tiles.last().longest(), lanes = job.plan.lanes;
  moments_ = arena.take_table(kMomentRows, n, lanes);
  stats_ = arena.take_table(kStatRows, n, lanes);
  values_ = arena.take_table(kValueRows, n, lanes);
  scales_ = arena.take_rows(kScaleRows, n, lanes, size_of(job.plan.compute()));
  if (job.backward()) sums_ = arena.take_table(kSumRows, n, lanes);
  if (job.problem.stream != nullptr) stream_ = arena.take_table(kMomentRows, n, lanes);
}

void Statistics::read(Operand operand, const Tile& tile, double* values) const {
  const Buffer& buffer = job_.problem.operands[operand];
  const int64_t stride = job_.plan.sets().stride[operand];
  gather(job_.kernels, strided_line(buffer.at(tile.at[operand]), buffer.type, tile.count, stride),
         {reinterpret_cast<std::byte*>(values), 0}, Type::kF64, 0,
         reinterpret_cast<std::byte*>(values_[kSpare]));
}

void Statistics::write(Operand operand, const Tile& tile, double* values) const {
  const Buffer& buffer = job_.problem.operands[operand];
  if (!buffer.present) return;
  const int64_t stride = job_.plan.sets().stride[operand];
  scatter(job_.kernels, {reinterpret_cast<std::byte*>(values), 0}, Type::kF64,
          strided_line(buffer.at(tile.at[operand]), buffer.type, tile.count, stride),
          reinterpret_cast<std::byte*>(values_[kSpare]));
}

bool Statistics::read_saved(const Tile& tile) {
  if (!has_saved(job_)) return false;
  std::fill_n(values_[kFirst], tile.count, 0.0);
  if (job_.norm.kind == Kind::kStandard) read(kSetMean, tile, values_[kFirst]);
  read(kSetSpread, tile, values_[kSecond]);
  return true;
}

// Rounding the mean moved xhat by up to |mean| * rstd / 2 units, of which the gradient bounds can
// spare two. An rstd near the ends of f32 may have lost bits too.
bool Statistics::saved_is_exact(int64_t set) const {
  const double mean = values_[kFirst][set], rstd = values_[kSecond][set];
  return std::abs(mean) * rstd <= 4 && rstd > 0x1p-120 && rstd < 0x1p120;
}

bool Statistics::needs_moments(const Tile& tile) {
  if (job_.problem.frozen) return false;
  if (!read_saved(tile)) return true;
  for (int64_t set = 0; set < tile.count; ++set) {
    if (!saved_is_exact(set)) return true;
  }
  return false;
}

void Statistics::standardize(const Tile& tile, bool measured) {
  const Kernels& kernels = job_.kernels;
  const int64_t n = tile.count, lanes = job_.plan.lanes;
  if (job_.problem.frozen) {
    // A set of one element whose M2 is the variance.
    clear(moments_, kMomentRows, n, lanes);
    std::fill_n(moments_[kCount], n, 1.0);
    read(kRunningMean, tile, moments_[kMean]);
    read(kRunningVar, tile, moments_[kM2]);
  }
  if (measured || job_.problem.frozen) {
    kernels.standardize(job_.norm, moments_, n, stats_);
  } else {
    clear(stats_, kStatRows, n, lanes);
  }
  // Set by set, so that no row's bits depend on whether its neighbours were measured.
  if (!job_.problem.frozen && has_saved(job_)) {
    for (int64_t set = 0; set < n; ++set) {
      if (measured && !saved_is_exact(set)) continue;
      stats_[kCentre][set] = values_[kFirst][set];
      stats_[kCentreLo][set] = 0;
      stats_[kFactor][set] = values_[kSecond][set];
    }
  }
  irregular_ = kernels.forward_scales(stats_, n, job_.plan.compute(), scales_);
}

void Statistics::set_slopes(const Tile& tile) {
  job_.kernels.backward_scales(job_.norm, sums_, moments_, tile.count, job_.plan.compute(),
                               scales_);
}

void Statistics::publish(const Tile& tile) {
  const Problem& problem = job_.problem;
  if (problem.task == Task::kMeanVar) publish_mean_var(tile);
  if (problem.task == Task::kAccumulate) fold_into_stream(tile);
  if (problem.task != Task::kForward) return;
  write(kSetMean, tile, stats_[kCentre]);
  write(kSetSpread, tile, stats_[kFactor]);
  if (!problem.frozen && (problem.has(kRunningMean) || problem.has(kRunningVar))) {
    update_running(tile);
  }
}

void Statistics::update_running(const Tile& tile) {
  const Problem& problem = job_.problem;
  double* const means = values_[kFirst];
  double* const variances = values_[kSecond];
  // An absent one is kept as a double that nobody reads.
  const auto fetch = [&](Operand operand, double* values) {
    if (!problem.has(operand)) {
      std::fill_n(values, tile.count, 0.0);
      return overflow_threshold(Type::kF64);
    }
    read(operand, tile, values);
    return overflow_threshold(problem.operands[operand].type);
  };
  const double mean_limit = fetch(kRunningMean, means), var_limit = fetch(kRunningVar, variances);
  const double drop = 1 / (job_.norm.lift * job_.norm.lift);
  const auto blend = [&](double old, double batch) {
    return (1 - problem.momentum) * old + problem.momentum * batch;
  };
  for (int64_t set = 0; set < tile.count; ++set) {
    const axn_moments batch = stored_moments(moments_, set);
    const bool has_variance = static_cast<double>(batch.count) > problem.correction;
    const double mean = blend(means[set], stats_[kCentre][set]);
    const double variance = blend(variances[set], variance_of(batch, problem.correction) * drop);
    if (batch.count > 0 && std::abs(mean) < mean_limit &&
        (!has_variance || std::abs(variance) < var_limit)) {
      means[set] = mean;
      if (has_variance) variances[set] = variance;
    }
  }
  write(kRunningMean, tile, means);
  write(kRunningVar, tile, variances);
}

void Statistics::publish_mean_var(const Tile& tile) {
  for (int64_t set = 0; set < tile.count; ++set) {
    const axn_moments moments = stored_moments(moments_, set);
    values_[kFirst][set] = mean_of(moments);
    values_[kSecond][set] = variance_of(moments, job_.problem.correction);
  }
  write(kSetMean, tile, values_[kFirst]);
  write(kSetSpread, tile, values_[kSecond]);
}

void Statistics::fold_into_stream(const Tile& tile) {
  axn_moments* const stream = job_.problem.stream + tile.at[kSetIndex];
  const int64_t stride = job_.plan.sets().stride[kSetIndex];
  clear(stream_, kMomentRows, tile.count, job_.plan.lanes);
  for (int64_t set = 0; set < tile.count; ++set) load_moments(stream[set * stride], stream_, set);
  job_.kernels.merge(stream_, moments_, tile.count);
  for (int64_t set = 0; set < tile.count; ++set) {
    if (moments_[kCount][set] > 0) stream[set * stride] = stored_moments(stream_, set);
  }
}

}  // namespace axn
