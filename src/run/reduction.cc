#include "run/reduction.h"

namespace axn {
namespace {

// Four doubles travel for each set, as docs/hooks.md says. Moments fold their unit into the count,
// and leave out the low part of M2. Sums leave the fourth 0.
static_assert(kUnit == kSavedRows);

int saved_rows(Reduction reduction) {
  return reduction == Reduction::kMoments ? kSavedRows : kSumRows;
}

// A count is below 2^64 and a unit is 1 or 2^(+-600), so their product tells both.
void pack_units(Table moments, int64_t n) {
  for (int64_t set = 0; set < n; ++set) moments[kCount][set] *= moments[kUnit][set];
}

// Returns whether some unit is not 1.
bool unpack_units(Table moments, int64_t n) {
  bool any = false;
  for (int64_t set = 0; set < n; ++set) {
    double& count = moments[kCount][set];
    const double unit = count > 0x1p64 ? kLargeUnit : (count > 0 && count < 1 ? 1 / kLargeUnit : 1);
    moments[kUnit][set] = unit;
    if (unit != 1) count /= unit, any = true;
  }
  return any;
}

Table total_of(const Workspace& work, Reduction reduction) {
  return reduction == Reduction::kMoments ? work.sets.moments : work.sets.sums;
}

void drop_low_part(const Workspace& work, Table moments) {
  for (int64_t set = 0; set < work.place.sets(); ++set) {
    moments[kM2][set] += std::exchange(moments[kM2Lo][set], 0);
  }
}

void reduce_chunk(Workspace& work, Reduction reduction, int64_t cell, int64_t chunk, Table into) {
  if (reduction == Reduction::kSums) return project(work, cell, chunk, into);
  measure(work, chunk, into);
  if (work.plan.blocks.parts > 1 || work.problem.distributed) drop_low_part(work, into);
}

void add_part(Workspace& work, Reduction reduction) {
  const Table total = total_of(work, reduction);
  if (reduction == Reduction::kMoments) return merge_moments(work, total, work.part);
  for (int row = 0; row < kSumRows; ++row)
    work.kernels.add_values(as_rows(total[row]), work.part[row], 1, work.place.sets());
}

// The tile's sets in one part.
Region part_of(const Workspace& work, Reduction reduction, const Partials& partials, int64_t part) {
  View view = work.problem.views[kSetIndex];
  view.data = as_bytes(partials.data) + part * partial_bytes(work.problem);
  return work.place.sets_of(view, saved_rows(reduction), work.problem.sets);
}

void save(const Workspace& work, Reduction reduction, Table from, const Partials& partials,
          int64_t part) {
  if (reduction == Reduction::kMoments) pack_units(from, work.place.sets());
  const Region to = part_of(work, reduction, partials, part);
  scatter(work.kernels, as_rows(from.data, from.pitch), Type::kF64, to);
}

}  // namespace

void reduce(Workspace& work, Reduction reduction, int64_t cell) {
  reduce_chunk(work, reduction, cell, 0, total_of(work, reduction));
  for (int64_t chunk = 1; chunk < work.plan.blocks.parts; ++chunk) {
    reduce_chunk(work, reduction, cell, chunk, work.part);
    add_part(work, reduction);
  }
}

void join(Workspace& work, Reduction reduction, const Partials& partials) {
  const int64_t n = work.place.sets();
  for (int64_t part = 0; part < partials.parts; ++part) {
    const Table into = part == 0 ? total_of(work, reduction) : work.part;
    if (part < 2)
      clear(into, reduction == Reduction::kMoments ? int{kMomentRows} : kSumRows, n,
            work.plan.lanes);
    gather(work.kernels, part_of(work, reduction, partials, part), as_rows(into.data, into.pitch),
           Type::kF64);
    if (reduction == Reduction::kMoments) work.has_units |= unpack_units(into, n);
    if (part > 0) add_part(work, reduction);
  }
}

void save_chunk(Workspace& work, Reduction reduction, int64_t cell, int64_t chunk,
                const Partials& partials) {
  reduce_chunk(work, reduction, cell, chunk, work.part);
  save(work, reduction, work.part, partials, chunk);
}

void save_total(Workspace& work, Reduction reduction, const Partials& partials) {
  join(work, reduction, partials);
  if (reduction == Reduction::kMoments) drop_low_part(work, work.sets.moments);
  save(work, reduction, total_of(work, reduction), partials, 0);
}

}  // namespace axn
