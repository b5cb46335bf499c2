#include "run/worker.h"

namespace axn {

Worker::Worker(const Job& job, Arena& arena)
    : job_(job),
      statistics_(job, arena),
      panels_(job, statistics_, arena),
      measure_(job, panels_, arena),
      project_(job, panels_, arena) {
  if (job.plan.blocks.cells > 1 || job.distributed) {
    part_ = arena.take_table(kMomentRows, job.plan.tiles.last().longest(), job.plan.lanes);
  }
}

void Worker::reduce_chunk(Reduction reduction, const Tile& tile, int64_t chunk, Table into) {
  if (reduction == Reduction::kSums) return project_.run(tile, chunk, into);
  measure_.run(tile, chunk, into);
  if (part_.data == nullptr) return;
  // A Partial has no room for this, and both schedules must round alike.
  for (int64_t set = 0; set < tile.count; ++set) {
    into[kM2][set] += into[kM2Lo][set];
    into[kM2Lo][set] = 0;
  }
}

void Worker::add_part(Reduction reduction, const Tile& tile) {
  const Table into = total(reduction);
  if (reduction == Reduction::kMoments) return job_.kernels.merge(into, part_, tile.count);
  for (int row = 0; row < kSumRows; ++row) {
    for (int64_t set = 0; set < tile.count; ++set) into[row][set] += part_[row][set];
  }
}

void Worker::reduce(Reduction reduction, const Tile& tile) {
  reduce_chunk(reduction, tile, 0, total(reduction));
  for (int64_t chunk = 1; chunk < job_.plan.blocks.cells; ++chunk) {
    reduce_chunk(reduction, tile, chunk, part_);
    add_part(reduction, tile);
  }
}

void Worker::join(Reduction reduction, const Tile& tile, const Partials& partials) {
  const bool moments = reduction == Reduction::kMoments;
  const int64_t stride = job_.plan.sets().stride[kSetIndex];
  for (int64_t part = 0; part < partials.parts; ++part) {
    const Table into = part == 0 ? total(reduction) : part_;
    const Partial* const from = partials.data + part * job_.problem.sets + tile.at[kSetIndex];
    if (part < 2) clear(into, moments ? int{kMomentRows} : kSumRows, tile.count, job_.plan.lanes);
    for (int row = 0; row < (moments ? int{kM2Lo} : kSumRows); ++row) {
      for (int64_t set = 0; set < tile.count; ++set) into[row][set] = from[set * stride][row];
    }
    if (part > 0) add_part(reduction, tile);
  }
}

void Worker::save(Reduction reduction, const Tile& tile, Table from, Partial* part) const {
  const int64_t stride = job_.plan.sets().stride[kSetIndex];
  for (int64_t set = 0; set < tile.count; ++set) {
    const double last = reduction == Reduction::kMoments ? from[kM2][set] + from[kM2Lo][set] : 0;
    part[tile.at[kSetIndex] + set * stride] = {from[0][set], from[1][set], from[2][set], last};
  }
}

void Worker::save_chunk(Reduction reduction, const Tile& tile, int64_t chunk, Partial* part) {
  reduce_chunk(reduction, tile, chunk, part_);
  save(reduction, tile, part_, part);
}

void Worker::save_total(Reduction reduction, const Tile& tile, Partial* part) const {
  save(reduction, tile, total(reduction), part);
}

void Worker::standardize(const Tile& tile, bool measured) {
  if (job_.problem.task != Task::kForward && !job_.backward()) return;
  statistics_.standardize(tile, measured);
  panels_.scales_changed();
}

void Worker::normalize(const Tile& tile) {
  measure_.normalize(tile, statistics_.stats());
  statistics_.publish(tile);
}

void Worker::finish(const Tile& tile, int64_t first_chunk, int64_t end_chunk) {
  if (first_chunk == 0) statistics_.publish(tile);
  if (!job_.problem.has(kOut)) return;
  if (job_.projects()) {
    statistics_.set_slopes(tile);
    panels_.scales_changed();
  }
  // Backwards, to start with what the last pass left in cache.
  for (int64_t chunk = end_chunk - 1; chunk >= first_chunk; --chunk) {
    write_pass(job_, panels_, tile, chunk);
  }
}

}  // namespace axn
