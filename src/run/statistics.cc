#include "run/statistics.h"

#include <cmath>
#include <limits>

#include "run/extremes.h"
#include "run/panels.h"
#include "run/passes.h"

namespace axn {
namespace {

// The rows of Workspace::values.
enum ValueRow { kMeans, kSpreads, kSpare };

double largest_finite(Type type) {
  if (type == Type::kF16) return 65504;
  if (type == Type::kBF16) return 0x1.fep127;
  return type == Type::kF32 ? std::numeric_limits<float>::max()
                            : std::numeric_limits<double>::max();
}

void read_sets(Workspace& work, Operand operand, double* values) {
  gather(work.kernels, work.place.sets_of(work.problem.views[operand]), as_rows(values), Type::kF64,
         0, as_bytes(work.values[kSpare]));
}

// Whether backward was given statistics as precise as its arithmetic. Those of L2 are not enough:
// they do not tell whether eps replaced the norm.
bool has_saved(const Workspace& work) {
  const Problem& problem = work.problem;
  const auto precise = [&](Operand operand) {
    return problem.has(operand) &&
           size_of(problem.views[operand].type) >= size_of(work.plan.compute);
  };
  return problem.backward() && !problem.frozen && !work.plan.short_sets && precise(kSetSpread) &&
         (problem.kind == Kind::kRms || (problem.kind == Kind::kStandard && precise(kSetMean)));
}

// Set by set, so that no row's bits depend on whether its neighbours were measured.
void adopt_saved(Workspace& work) {
  const Table stats = work.sets.stats, saved = work.values;
  for (int64_t set = 0; set < work.place.sets(); ++set) {
    if (!work.saved_will_do(set)) continue;
    stats[kCentre][set] = saved[kMeans][set];
    stats[kCentreLo][set] = 0;
    stats[kFactor][set] = saved[kSpreads][set];
    work.sets.moments[kCount][set] = 0;  // which keeps scale_extreme() away
  }
}

void describe(Workspace& work, double weight) {
  work.kernels.describe(work.sets.moments, work.place.sets(), work.problem.correction, weight,
                        work.values[kMeans], work.values[kSpreads]);
}

void update_running(Workspace& work) {
  const Problem& problem = work.problem;
  double* const running = work.sets.sums[kSum];  // which measuring has done with
  describe(work, problem.momentum);
  for (const Operand operand : problem.present& Operands{kRunningMean, kRunningVar}) {
    read_sets(work, operand, running);
    work.kernels.blend(running, work.values[operand == kRunningMean ? kMeans : kSpreads],
                       work.place.sets(), 1 - problem.momentum,
                       largest_finite(problem.views[operand].type));
    write_sets(work, operand, running);
  }
}

void publish_mean_var(Workspace& work) {
  describe(work, 1);
  write_sets(work, kSetMean, work.values[kMeans]);
  write_sets(work, kSetSpread, work.values[kSpreads]);
}

void fold_into_stream(Workspace& work) {
  const View& index = work.problem.views[kSetIndex];
  const auto for_each_set = [&](const auto& visit) {
    axn_moments* const first = work.problem.stream + work.place.offset(index);
    work.place.sets_of(index).for_each_line(
        [&](int64_t at, int64_t set, int64_t n, int64_t stride) {
          for (int64_t i = 0; i < n; ++i) visit(first[at + i * stride], set + i);
        });
  };
  const Table stream = work.part, moments = work.sets.moments;
  clear_moments(stream, work.place.sets(), work.plan.lanes);
  for_each_set([&](const axn_moments& stored, int64_t set) { load_moments(stored, stream, set); });
  work.has_units = true;
  merge_moments(work, stream, moments);
  for_each_set([&](axn_moments& stored, int64_t set) {
    if (moments[kCount][set] > 0) stored = stored_moments(stream, set);
  });
}

}  // namespace

void write_sets(Workspace& work, Operand operand, const double* values) {
  if (!work.problem.has(operand)) return;
  scatter(work.kernels, as_rows(values), Type::kF64,
          work.place.sets_of(work.problem.views[operand]), as_bytes(work.values[kSpare]));
}

bool needs_moments(Workspace& work) {
  if (work.problem.frozen) return false;
  if (!has_saved(work)) return true;
  const Table saved = work.values;
  const int64_t n = work.place.sets();
  clear(saved, 2, n, work.plan.lanes);
  if (work.problem.kind == Kind::kStandard) read_sets(work, kSetMean, saved[kMeans]);
  work.saved_means = saved[kMeans], work.saved_rstds = saved[kSpreads];
  read_sets(work, kSetSpread, saved[kSpreads]);
  if (work.plan.masks_rows) {
    // No result depends on the statistics of a hidden row, so any that pass the check will do.
    const RowMask mask = work.row_mask();
    for (int64_t r = 0; r < n; ++r) {
      if (mask.hides(r)) saved[kMeans][r] = 0, saved[kSpreads][r] = 1;
    }
  }
  return !work.kernels.vet_saved(saved[kMeans], saved[kSpreads], n, work.plan.compute);
}

void scale_sets(Workspace& work, bool measured) {
  const Sets& sets = work.sets;
  const Norm& norm = work.job.norm;
  const int64_t n = work.place.sets(), lanes = work.plan.lanes;
  if (work.problem.frozen) {
    // A set of one element whose M2 is the variance.
    clear_moments(sets.moments, n, lanes);
    fill_lines(sets.moments[kCount], n, 1.0);
    read_sets(work, kRunningMean, sets.moments[kMean]);
    read_sets(work, kRunningVar, sets.moments[kM2]);
  }
  if (measured || work.problem.frozen) {
    work.kernels.standardize(norm, sets.moments, n, sets.stats);
    if (has_saved(work)) adopt_saved(work);
  } else {
    std::copy_n(work.values[kMeans], n + lanes - 1, sets.stats[kCentre]);
    std::fill_n(sets.stats[kCentreLo], n + lanes - 1, 0.0);
    std::copy_n(work.values[kSpreads], n + lanes - 1, sets.stats[kFactor]);
  }

  const int findings = work.kernels.set_scales(norm, sets.stats, n, sets.scales);
  const bool has_units = measured && work.has_units;
  work.irregular = findings != 0 || has_units;
  const double limit = extreme_limit(norm.compute);
  for (int64_t set = 0; ((findings & kExtreme) != 0 || has_units) && set < n; ++set) {
    const double factor = sets.stats[kFactor][set];
    const bool extreme = std::abs(sets.stats[kCentre][set]) > limit || factor > limit ||
                         (factor > 0 && factor < 1 / limit);
    if (extreme || sets.moments[kUnit][set] != 1) scale_extreme(norm, sets, set);
  }
}

void scale_slots(Workspace& work) {
  // Any loop but the plain forward one in f32 may be guarded.
  const Problem& problem = work.problem;
  const bool guarded = work.irregular || problem.masked() || problem.backward() ||
                       problem.has(kPostAdd) || is_clamp(problem.activation) ||
                       work.plan.compute == Type::kF64;
  work.spread_scales(kPivot, guarded ? kGain : kShift);
}

bool scale_short_sets(Workspace& work) {
  const Sets& sets = work.sets;
  Block& block = work.block;
  const int64_t n = work.place.sets(), each = work.place.slots_per_set();
  // A block that is narrower than a vector gets its scales from those of the sets.
  const bool spreads = work.plan.layout.cols() < work.plan.lanes;
  const Rows& scales = spreads ? sets.scales : block.scales;
  const auto scale = [&](Use sum_use) {
    work.load_input(0, sum_use);
    bool ordinary = true;
    for_each_panel(work, block, nullptr, [&] {
      ordinary &= work.kernels.scale_short_sets(block, work.job.norm, n * each, each, scales);
    });
    return ordinary;
  };
  work.irregular = false;
  const bool measured = !scale(Use::kStore);
  if (measured) {
    // The other sets keep the bits that they have beside ordinary neighbours.
    measure(work, 0, sets.moments, /*sum_stored=*/true);
    set_scales(work, /*measured=*/true);
    scale(Use::kReadBack);
  }
  if (spreads) work.spread_scales(kPivot, kPrescale);
  const bool saves = work.problem.forward() && work.problem.has_any({kSetMean, kSetSpread});
  for (int64_t set = 0; saves && set < n; ++set) {
    const double offset = scales.row<float>(kMeanG)[set * each];
    if (std::isnan(offset)) continue;
    sets.stats[kCentre][set] = scales.row<float>(kPivot)[set * each] + offset;
    sets.stats[kFactor][set] = scales.row<float>(kRstd)[set * each];
  }
  return measured;
}

bool counts_differ(const Workspace& work) { return work.problem.masked() && !work.plan.masks_rows; }

void set_shares(Workspace& work) {
  if (work.problem.kind == Kind::kL2) return;  // whose shares come with its factors
  const double* const counts = work.sets.sums[kTerms];
  double* const shares = work.sets.stats[kShare];
  const int64_t n = work.place.sets();
  if (!counts_differ(work)) {
    fill_lines(shares, n + work.plan.lanes - 1, 1 / std::max(counts[0], 1.0));
    return;
  }
  for (int64_t set = 0; set < n; ++set) shares[set] = 1 / std::max(counts[set], 1.0);
}

void set_slopes(Workspace& work) {
  set_shares(work);
  work.kernels.set_slopes(work.job.norm, work.sets, work.place.sets());
  work.spread_scales(kMeanG, kMeanGx);
}

void publish(Workspace& work) {
  const Problem& problem = work.problem;
  if (problem.task == Task::kMeanVar) publish_mean_var(work);
  if (problem.task == Task::kAccumulate) fold_into_stream(work);
  if (!problem.forward()) return;
  write_sets(work, kSetMean, work.sets.stats[kCentre]);
  write_sets(work, kSetSpread, work.sets.stats[kFactor]);
  if (!problem.frozen && problem.has_any({kRunningMean, kRunningVar})) update_running(work);
}

}  // namespace axn
