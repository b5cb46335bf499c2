#include "run/panels.h"

#include "run/hints.h"

namespace axn {
namespace {

template <typename T>
Field constant(bool one) {
  static constexpr T kValues[] = {0, 1};
  return {{reinterpret_cast<std::byte*>(const_cast<T*>(&kValues[one ? 1 : 0])), 0}, false};
}

}  // namespace

Field neutral_parameter(Type compute, bool is_gamma) {
  return compute == Type::kF64 ? constant<double>(is_gamma) : constant<float>(is_gamma);
}

Panels::Panels(const Job& job, const Statistics& statistics, Arena& arena)
    : job_(job), statistics_(statistics) {
  const Problem& problem = job.problem;
  const Plan& plan = job.plan;
  int64_t spare = 0;
  for (int index = 0; index <= kBeta; ++index) {
    const auto operand = static_cast<Operand>(index);
    Buffer buffer = problem.operands[operand];
    // A residual sum that is not stored, or not yet, needs a tile to live in.
    const bool is_sum = operand == kStoredSum && !job.backward() && problem.has(kAddend);
    if (!buffer.present && !is_sum) continue;
    const bool tiled =
        is_sum && (!buffer.present || buffer.type != plan.storage || job.distributed);
    if (!buffer.present) buffer.type = plan.storage;
    stages_[operand].prepare(plan, buffer, plan.strides(operand), operand < kFullOperands,
                             operand == kGamma ? problem.gamma_offset : 0, arena, tiled);
    spare = std::max(spare, stages_[operand].spare_needed());
  }
  std::byte* const shared_spare = arena.take(spare);
  for (Stage& stage : stages_) stage.attach(job.kernels, shared_spare);

  if (plan.slots == Along::kColumns || plan.rows_per_set > 1) {
    const int64_t slots = columns_of(plan.slots_as_columns(plan.largest));
    repeated_ = arena.take_rows(kScaleRows, slots, plan.lanes, size_of(plan.compute()));
  }
}

Rows Panels::slot_scales(const BlockShape& block) {
  const Rows scales = statistics_.scales();
  if (repeated_.data == nullptr) return scales;
  const BlockShape slots = job_.plan.slots_as_columns(block);
  const int64_t count = columns_of(slots), lanes = job_.plan.lanes;
  if (count == slots[kSetAxis] && count >= lanes) return scales;
  if (slots == repeated_shape_) return repeated_;
  repeated_shape_ = slots;
  const Type type = job_.plan.compute();
  const int64_t width = slots[kSetAxis] * slots[kRunAxis] * size_of(type);
  for (int row = 0; row < (job_.backward() ? kScaleRows : kPrescale + 1); ++row) {
    std::byte* const to = repeated_.row(row);
    job_.kernels.repeat(scales.row(row), to, slots[kSetAxis], slots[kRunAxis], type);
    for (int64_t done = 1; done < slots[kFoldAxis]; done *= 2) {
      std::copy_n(to, std::min(done, slots[kFoldAxis] - done) * width, to + done * width);
    }
    // Zeros in the lanes past the end add nothing to any sum.
    if (count < lanes)
      std::fill(to + count * size_of(type), to + lanes * size_of(type), std::byte{});
  }
  return repeated_;
}

Panel Panels::with_x(const Block& block, SumUse use) {
  Panel panel;
  panel.type = job_.plan.storage;
  panel.slots = job_.plan.slots;
  panel.rows = block.shape[kRowAxis];
  panel.cols = std::max(columns_of(block.shape), job_.plan.lanes);
  panel.layers = block.layers;
  if (block.layers > 1) panel.layer_stride = job_.plan.layer()->stride[kX];
  if (job_.backward() || !job_.problem.has(kAddend)) {
    panel.x = read(kX, block);
    return panel;
  }

  Stage& sum = stages_[kStoredSum];
  if (!sum.present()) use = SumUse::kHold;
  if (use == SumUse::kReadBack) {
    panel.x = read(kStoredSum, block);
    return panel;
  }
  panel.x = read(kX, block);
  panel.addend = read(kAddend, block);
  const int64_t at = block.at[kStoredSum];
  panel.out = use == SumUse::kStore ? sum.target(at, block.shape) : sum.tile(block.shape);
  hint_sums(job_, panel);
  panel.prefetches = true;
  job_.kernels.add(panel);
  sum.round_tile(block.shape);
  if (use == SumUse::kStore) sum.flush(at, block.shape);
  panel.x = panel.out;
  panel.addend = panel.out = {};
  return panel;
}

Panel Panels::input(const Block& block) {
  Panel panel = with_x(block, job_.distributed ? SumUse::kHold : SumUse::kStore);
  panel.x.pitch *= job_.plan.rows_per_set;  // here each row is a whole set
  panel.mask = field(kMask, block);
  return panel;
}

Panel Panels::normalized(const Block& block) {
  const bool stored = !job_.problem.frozen && !job_.distributed;
  return with_parameters(block, stored ? SumUse::kReadBack : SumUse::kStore);
}

Panel Panels::with_parameters(const Block& block, SumUse use) {
  const Problem& problem = job_.problem;
  Panel panel = with_x(block, use);
  panel.activation = problem.activation;
  panel.centred = problem.kind == Kind::kStandard;
  panel.mask_zeroes = problem.mask_zeroes;
  panel.irregular = statistics_.irregular();
  panel.gamma = field(kGamma, block, neutral_parameter(job_.plan.compute(), true));
  panel.beta = field(kBeta, block, neutral_parameter(job_.plan.compute(), false));
  if (problem.mask_zeroes || job_.backward()) panel.mask = field(kMask, block);
  if (job_.backward()) {
    panel.frozen = problem.frozen;
    panel.dy = read(kDy, block);
  }
  panel.scales = slot_scales(block.shape);
  return panel;
}

bool Panels::attach_output(const Block& block, Panel& panel) {
  if (job_.backward() && job_.problem.has(kAddend)) panel.addend = read(kAddend, block);
  panel.out = stages_[kOut].target(block.at[kOut], block.shape);
  return !stages_[kOut].in_place(block.shape);
}

}  // namespace axn
