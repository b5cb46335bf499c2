#include "run/passes.h"

#include <numeric>

#include "run/hints.h"

namespace axn {
namespace {

constexpr std::array<Operand, 2> kGradients = {kDgamma, kDbeta};

int64_t slots_in(Along along, const BlockShape& shape) {
  return along == Along::kRuns ? shape[kRowAxis] : columns_of(shape);
}

void add_line(double* to, int64_t stride, const double* values, int64_t n) {
  if (stride == 1) {
    for (int64_t i = 0; i < n; ++i) to[i] += values[i];
  } else if (stride == 0) {
    *to = std::accumulate(values, values + n, *to);
  } else {
    for (int64_t i = 0; i < n; ++i) to[i * stride] += values[i];
  }
}

// Adds one value per row, or per column, to the elements that `strides` map them to.
void add_slots(double* to, const BlockShape& strides, const double* values, Along along,
               const BlockShape& shape) {
  if (along == Along::kRuns) return add_line(to, strides[kRowAxis], values, shape[kRowAxis]);
  const int64_t sets = shape[kSetAxis], run = shape[kRunAxis];
  for (int64_t fold = 0; fold < shape[kFoldAxis]; ++fold, values += sets * run) {
    double* const first = to + fold * strides[kFoldAxis];
    if (run == 1) {
      add_line(first, strides[kSetAxis], values, sets);
      continue;
    }
    for (int64_t set = 0; set < sets; ++set) {
      add_line(first + set * strides[kSetAxis], strides[kRunAxis], values + set * run, run);
    }
  }
}

// Multiplies each slot's sums by its gamma.
template <typename T>
void weigh(const Panel& panel, Table sums) {
  const int64_t step = panel.slots == Along::kRuns ? panel.gamma.pitch
                                                   : (panel.gamma.varies ? int64_t{sizeof(T)} : 0);
  for (int64_t slot = 0; slot < panel.slot_count(); ++slot) {
    const double gamma = *reinterpret_cast<const T*>(panel.gamma.data + slot * step);
    sums[kSum][slot] *= gamma;
    sums[kDot][slot] *= gamma;
  }
}

// Calls kernel(panel) to write one block of y or dx.
template <class Kernel>
void write_block(const Job& job, Panels& panels, const Tile& tile, const Block& block, Panel panel,
                 const Kernel& kernel) {
  const bool staged = panels.attach_output(block, panel);
  hint_output(job, tile, staged, panel);
  kernel(panel);
  panels.flush_output(block);
}

}  // namespace

MeasurePass::MeasurePass(const Job& job, Panels& panels, Arena& arena)
    : job_(job), panels_(panels) {
  if (job.problem.frozen) return;
  const Plan& plan = job.plan;
  const int64_t slots = slots_in(plan.slots, plan.largest), lanes = plan.lanes;
  centring_.pivots = arena.take_rows(1, slots, lanes, size_of(plan.compute())).data;
  centring_.sums = arena.take_table(kSumRows, slots, lanes);
  block_ = arena.take_table(kMomentRows, slots, lanes);
  if (plan.fold * plan.run->extent > 1) slots_ = arena.take_table(kMomentRows, slots, lanes);
}

void MeasurePass::run(const Tile& tile, int64_t chunk, Table moments) {
  const Plan& plan = job_.plan;
  const int64_t slots = tile.count * plan.fold * plan.run->extent;
  centring_.guessed = false;

  const Table total = slots == tile.count ? moments : slots_;
  bool first = true;
  plan.for_each_input_block(tile.at, tile.count, chunk, [&](const Block& block) {
    const int64_t here = slots_in(plan.slots, block.shape);
    const bool whole = first && here == slots;
    if (first && !whole) clear(total, kMomentRows, slots, plan.lanes);
    Panel panel = panels_.input(block);
    hint_sums(job_, panel);
    job_.kernels.measure(panel, job_.norm, centring_, whole ? total : block_);
    if (!whole) job_.kernels.merge(total, block_, here);
    first = false;
  });
  if (first) clear(total, kMomentRows, slots, plan.lanes);
  if (slots != tile.count) join_slots(tile, moments);
}

void MeasurePass::normalize(const Tile& tile, Table stats) {
  job_.plan.for_each_block(tile.at, tile.count, 0, [&](const Block& block) {
    write_block(job_, panels_, tile, block, panels_.fresh(block), [&](const Panel& panel) {
      job_.kernels.normalize(panel, job_.norm, centring_, block_, stats);
    });
  });
}

// Merges `parts` consecutive groups of `width` entries into the first.
void MeasurePass::join_halves(Table table, int64_t parts, int64_t width) const {
  for (; parts > 1; parts -= parts / 2) {
    job_.kernels.merge(table, table.from((parts - parts / 2) * width), parts / 2 * width);
  }
}

void MeasurePass::join_slots(const Tile& tile, Table moments) {
  const int64_t run = job_.plan.run->extent, sets = tile.count;
  join_halves(slots_, job_.plan.fold, sets * run);
  Table joined = slots_;
  if (run > 1) {
    joined = block_;
    for (int row = 0; row < kMomentRows; ++row) {
      for (int64_t set = 0; set < sets; ++set) {
        for (int64_t i = 0; i < run; ++i) joined[row][i * sets + set] = slots_[row][set * run + i];
      }
    }
    join_halves(joined, run, sets);
  }
  clear(moments, kMomentRows, sets, job_.plan.lanes);
  for (int row = 0; row < kMomentRows; ++row) std::copy_n(joined[row], sets, moments[row]);
}

ProjectPass::ProjectPass(const Job& job, Panels& panels, Arena& arena)
    : job_(job), panels_(panels) {
  if (!job.backward()) return;
  const Plan& plan = job.plan;
  strides_ = {plan.strides(kDgamma), plan.strides(kDbeta)};
  for (const BlockShape& strides : {plan.strides(kGamma), strides_[0], strides_[1]}) {
    if (plan.slots == Along::kRuns ? varies_by_column(strides) : strides[kRowAxis] != 0) {
      shared_ = false;
    }
  }
  const int64_t slots = shared_ ? slots_in(plan.slots, plan.largest)
                                : std::max(plan.largest[kRowAxis], columns_of(plan.largest));
  block_ = arena.take_table(kSumRows, slots, plan.lanes);
}

ProjectPass::Targets ProjectPass::copies_of(const Tile& tile, int64_t chunk) const {
  const Plan& plan = job_.plan;
  Targets copies{};
  for (size_t i = 0; i < copies.size(); ++i) {
    const Operand operand = kGradients[i];
    if (!job_.problem.has(operand)) continue;
    const int64_t copy = plan.tiles.copy_of(operand, tile.cell) * plan.blocks.copies(operand) +
                         plan.blocks.copy_of(operand, chunk);
    copies[i] = job_.gradients[i].data + copy * job_.gradients[i].pitch;
  }
  return copies;
}

void ProjectPass::run(const Tile& tile, int64_t chunk, Table sums) {
  const Plan& plan = job_.plan;
  clear(sums, kSumRows, tile.count, plan.lanes);
  const Targets copies = copies_of(tile, chunk);
  plan.for_each_stack(tile.at, tile.count, chunk, [&](const Block& block) {
    Panel panel = panels_.normalized(block);
    hint_sums(job_, panel);
    panel.frozen = false;  // the sums are the same either way, and may take the hot loops
    const Targets dgamma{copies[0] != nullptr ? copies[0] + block.at[kDgamma] : nullptr, nullptr};
    const Targets dbeta{nullptr, copies[1] != nullptr ? copies[1] + block.at[kDbeta] : nullptr};
    if (shared_) {
      sum_slots(panel, plan.slots);
      spread(plan.slots, block.shape, dgamma, strides_[0]);
      spread(plan.slots, block.shape, dbeta, strides_[1]);
    }
    if (job_.projects()) add_set_sums(panel, block, sums);
    if (shared_) return;
    if (strides_[0] == strides_[1]) {
      add_parameter_sums(panel, block.shape, {dgamma[0], dbeta[1]}, strides_[0]);
    } else {
      add_parameter_sums(panel, block.shape, dgamma, strides_[0]);
      add_parameter_sums(panel, block.shape, dbeta, strides_[1]);
    }
  });
}

void ProjectPass::differentiate(const Tile& tile, Table moments, Table sums) {
  const Targets copies = copies_of(tile, 0);
  job_.plan.for_each_block(tile.at, tile.count, 0, [&](const Block& block) {
    const auto target = [&](size_t i) {
      return copies[i] != nullptr ? copies[i] + block.at[kGradients[i]] : nullptr;
    };
    write_block(job_, panels_, tile, block, panels_.normalized(block), [&](Panel& panel) {
      panel.weighted = true;
      job_.kernels.differentiate(panel, job_.norm, {target(0), target(1), moments, sums, block_});
    });
  });
}

void ProjectPass::sum_slots(const Panel& panel, Along along) const {
  const int64_t n = along == Along::kRuns ? panel.rows : panel.cols;
  std::fill_n(block_[kSum], n, 0.0);
  std::fill_n(block_[kDot], n, 0.0);
  job_.kernels.gradient_sums(panel, along, block_[kSum], block_[kDot]);
}

void ProjectPass::add_set_sums(const Panel& panel, const Block& block, Table sums) const {
  if (shared_) {
    panel.type == Type::kF64 ? weigh<double>(panel, block_) : weigh<float>(panel, block_);
  } else {
    Panel weighted = panel;
    weighted.weighted = true;
    sum_slots(weighted, panel.slots);
  }
  job_.kernels.count(panel, block_[kTerms]);
  const BlockShape slots = job_.plan.slots_as_columns(block.shape);
  for (int row = 0; row < kSumRows; ++row) {
    add_slots(sums[row], {0, 0, 1, 0}, block_[row], Along::kColumns, slots);
  }
}

void ProjectPass::spread(Along along, const BlockShape& shape, Targets targets,
                         const BlockShape& strides) const {
  if (targets[0] != nullptr) add_slots(targets[0], strides, block_[kDot], along, shape);
  if (targets[1] != nullptr) add_slots(targets[1], strides, block_[kSum], along, shape);
}

// Sums along whichever direction the parameter broadcasts in.
void ProjectPass::add_parameter_sums(const Panel& panel, const BlockShape& shape, Targets targets,
                                     const BlockShape& strides) const {
  if (targets == Targets{}) return;
  if (!varies_by_column(strides)) {
    sum_slots(panel, Along::kRuns);
    spread(Along::kRuns, shape, targets, strides);
  } else if (strides[kRowAxis] != 0 && panel.rows > 1) {
    for (int64_t r = 0; r < panel.rows; ++r) {
      Targets row = targets;
      for (double*& target : row)
        target = target != nullptr ? target + r * strides[kRowAxis] : target;
      add_parameter_sums(panel.row_slice(r, 1), shape, row, strides);
    }
  } else if (contiguous(shape, strides) && columns_of(shape) == panel.cols) {
    // The sums go straight to their place. Those that nobody wants need somewhere to go too.
    if (targets[0] == nullptr || targets[1] == nullptr) std::fill_n(block_[kSum], panel.cols, 0.0);
    for (double*& target : targets) target = target != nullptr ? target : block_[kSum];
    job_.kernels.gradient_sums(panel, Along::kColumns, targets[1], targets[0]);
  } else {
    sum_slots(panel, Along::kColumns);
    spread(Along::kColumns, shape, targets, strides);
  }
}

void write_pass(const Job& job, Panels& panels, const Tile& tile, int64_t chunk) {
  job.plan.for_each_block(tile.at, tile.count, chunk, [&](const Block& block) {
    write_block(job, panels, tile, block, panels.normalized(block),
                job.backward() ? job.kernels.gradient_apply : job.kernels.apply);
  });
}

}  // namespace axn
