// One thread's scratch, and the steps of a call on one tile. Both schedules are made of these.
#pragma once

#include "run/passes.h"

namespace axn {

// The two things that are added up over a set. A chunk's or a rank's share is kept as a Partial.
enum class Reduction : uint8_t { kMoments, kSums };
using Partial = std::array<double, 4>;  // the first rows of the Table

// The shares of every set, in row-major order: [part][set].
struct Partials {
  Partial* data = nullptr;
  int64_t parts = 0;
};

class Worker {
 public:
  Worker(const Job& job, Arena& arena);

  bool needs_moments(const Tile& tile) { return statistics_.needs_moments(tile); }

  // Either of these sets the tile's total, with the same bits: the parts are joined in order.
  void reduce(Reduction reduction, const Tile& tile);
  void join(Reduction reduction, const Tile& tile, const Partials& partials);

  // Stores one chunk's share, or the total, in one part of a Partials.
  void save_chunk(Reduction reduction, const Tile& tile, int64_t chunk, Partial* part);
  void save_total(Reduction reduction, const Tile& tile, Partial* part) const;

  // Call after needs_moments(), and once the moments are totalled if `measured`.
  void standardize(const Tile& tile, bool measured);
  // Call once the sums are totalled too. Writes all outputs that belong to the given chunks.
  void finish(const Tile& tile, int64_t first_chunk, int64_t end_chunk);

  // If Job::in_strips(): all steps of forward at once, and all of backward after standardize().
  void normalize(const Tile& tile);
  void differentiate(const Tile& tile) {
    project_.differentiate(tile, statistics_.moments(), statistics_.sums());
  }

 private:
  Table total(Reduction reduction) const {
    return reduction == Reduction::kMoments ? statistics_.moments() : statistics_.sums();
  }
  void reduce_chunk(Reduction reduction, const Tile& tile, int64_t chunk, Table into);
  void add_part(Reduction reduction, const Tile& tile);
  void save(Reduction reduction, const Tile& tile, Table from, Partial* part) const;

  const Job& job_;
  Statistics statistics_;
  Panels panels_;
  MeasurePass measure_;
  ProjectPass project_;
  Table part_;
};

}  // namespace axn
