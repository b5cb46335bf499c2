// Turns a block into the Panel that a kernel takes, staging each operand as it needs.
#pragma once

#include "run/job.h"
#include "run/stage.h"
#include "run/statistics.h"

namespace axn {

// What stands in for an absent gamma or beta.
Field neutral_parameter(Type compute, bool is_gamma);

class Panels {
 public:
  Panels(const Job& job, const Statistics& statistics, Arena& arena);

  // x and the mask, for measuring.
  Panel input(const Block& block);
  // Everything that a kernel reads once the statistics are known.
  Panel normalized(const Block& block);
  // The same, for a block that no earlier pass has read.
  Panel fresh(const Block& block) { return with_parameters(block, SumUse::kStore); }

  // Adds y, or dx and dsum. Returns whether the output is a tile, which flush_output() delivers.
  bool attach_output(const Block& block, Panel& panel);
  void flush_output(const Block& block) { stages_[kOut].flush(block.at[kOut], block.shape); }

  // Call when the statistics' scales have changed.
  void scales_changed() { repeated_shape_ = {}; }

 private:
  enum class SumUse : uint8_t { kStore, kHold, kReadBack };

  Rows slot_scales(const BlockShape& block);
  Panel with_x(const Block& block, SumUse use);
  Panel with_parameters(const Block& block, SumUse use);
  Rows read(Operand operand, const Block& block) {
    return stages_[operand].read(block.at[operand], block.shape);
  }
  Field field(Operand operand, const Block& block, Field otherwise = {}) {
    Stage& stage = stages_[operand];
    return stage.present() ? stage.read_field(block.at[operand], block.shape) : otherwise;
  }

  const Job& job_;
  const Statistics& statistics_;
  std::array<Stage, kBeta + 1> stages_;
  // Each set's scales once for each of its slots, and the slots that it holds.
  Rows repeated_;
  BlockShape repeated_shape_{};
};

}  // namespace axn
