#include "run/reduction.h"

namespace axn {
namespace {

// The low part of M2 does not travel.
int saved_rows(Reduction reduction) {
  return reduction == Reduction::kMoments ? int{kM2Lo} : kSumRows;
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
  for (int row = 0; row < kSumRows; ++row) {
    for (int64_t set = 0; set < work.place.sets(); ++set) total[row][set] += work.part[row][set];
  }
}

// The tile's sets in one part.
Region part_of(const Workspace& work, Reduction reduction, const Partials& partials, int64_t part) {
  View view = work.problem.views[kSetIndex];
  view.data = as_bytes(partials.data) + part * partial_bytes(reduction, work.problem);
  return work.place.sets_of(view, saved_rows(reduction), work.problem.sets);
}

void save(const Workspace& work, Table from, const Region& to) {
  scatter(work.kernels, as_rows(from.data, from.pitch), Type::kF64, to);
}

}  // namespace

int64_t partial_bytes(Reduction reduction, const Problem& problem) {
  return saved_rows(reduction) * problem.sets * size_of(Type::kF64);
}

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
      fill(into, reduction == Reduction::kMoments ? int{kMomentRows} : kSumRows, n,
           work.plan.lanes);
    gather(work.kernels, part_of(work, reduction, partials, part), as_rows(into.data, into.pitch),
           Type::kF64);
    if (reduction == Reduction::kMoments) {
      work.has_units |=
          std::any_of(into[kUnit], into[kUnit] + n, [](double unit) { return unit != 1; });
    }
    if (part > 0) add_part(work, reduction);
  }
}

void save_chunk(Workspace& work, Reduction reduction, int64_t cell, int64_t chunk,
                const Partials& partials) {
  reduce_chunk(work, reduction, cell, chunk, work.part);
  save(work, work.part, part_of(work, reduction, partials, chunk));
}

void save_total(Workspace& work, Reduction reduction, const Partials& partials) {
  join(work, reduction, partials);
  if (reduction == Reduction::kMoments) drop_low_part(work, work.sets.moments);
  save(work, total_of(work, reduction), part_of(work, reduction, partials, 0));
}

}  // namespace axn
