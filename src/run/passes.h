// The three passes over one chunk of one tile. Each walks the chunk's blocks in a fixed order and
// calls kernels; which thread runs it, and when, is the schedule's business.
#pragma once

#include "run/panels.h"

namespace axn {

// Moments of x.
class MeasurePass {
 public:
  MeasurePass(const Job& job, Panels& panels, Arena& arena);
  void run(const Tile& tile, int64_t chunk, Table moments);
  // Writes y too, a strip at a time. Needs Job::in_strips().
  void normalize(const Tile& tile, Table stats);

 private:
  void join_slots(const Tile& tile, Table moments);
  void join_halves(Table table, int64_t parts, int64_t width) const;

  const Job& job_;
  Panels& panels_;
  Centring centring_;
  Table block_;
  Table slots_;  // only where a set has several slots
};

// Each set's sum(g) and sum(g * xhat), and the sums that are dgamma and dbeta.
class ProjectPass {
 public:
  ProjectPass(const Job& job, Panels& panels, Arena& arena);
  void run(const Tile& tile, int64_t chunk, Table sums);
  // Writes dx too, a strip at a time. Needs Job::in_strips().
  void differentiate(const Tile& tile, Table moments, Table sums);

 private:
  // Where a block's parameter sums go: dgamma, then dbeta. Null if not wanted.
  using Targets = std::array<double*, 2>;

  Targets copies_of(const Tile& tile, int64_t chunk) const;
  void sum_slots(const Panel& panel, Along along) const;
  void add_set_sums(const Panel& panel, const Block& block, Table sums) const;
  void add_parameter_sums(const Panel& panel, const BlockShape& shape, Targets targets,
                          const BlockShape& strides) const;
  void spread(Along along, const BlockShape& shape, Targets targets,
              const BlockShape& strides) const;

  const Job& job_;
  Panels& panels_;
  Table block_;
  std::array<BlockShape, 2> strides_;  // of dgamma and dbeta
  // No parameter varies within a slot, as in batch and group norm, so one sum serves all.
  bool shared_ = true;
};

// y or dx.
void write_pass(const Job& job, Panels& panels, const Tile& tile, int64_t chunk);

}  // namespace axn
