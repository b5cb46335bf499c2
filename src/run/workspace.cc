#include "run/workspace.h"

#include <cstring>
#include <new>
#include <utility>

#include "run/distances.h"
#include "run/hints.h"
#include "run/norm.h"
#include "run/rotation.h"

namespace axn {
namespace {

bool are_all_alike(const std::byte* bytes, int64_t n) {
  return std::memcmp(bytes, bytes + 1, static_cast<size_t>(n - 1)) == 0;
}

}  // namespace

Workspace::Workspace(const Job& shared, Arena& arena) : job(shared), place(problem, plan) {
  block.only_scales = problem.kind != Kind::kStandard && !problem.has_any({kBeta, kDbeta});
  take_tables(arena);
  if (plan.blocks.size > 0) prepare_stages(arena);
  block.slots = plan.layout.slots;
  block.parameters = plan.parameters;
  block.narrow = plan.narrow_type;
  block.bundle = static_cast<int8_t>(plan.bundle);
  block.keeps_nan = problem.skips_nan;
  block.ceiling = ceiling_of(problem.activation);
  block.counted = block.kept = all_lanes();
  // The loops may read a parameter that they have no use for.
  block.gamma = block.beta = no_lanes();
}

void Workspace::take_tables(Arena& arena) {
  const int64_t lanes = plan.lanes, size = size_of(plan.compute);
  constexpr int kValueRows = 3;
  const bool has_parts = plan.blocks.size > 1 || problem.distributed || problem.stream != nullptr;
  const Table tables = arena.take_table(
      kSumRows + kMomentRows + kStatRows + kValueRows + (has_parts ? 2 * kMomentRows : 0),
      plan.sets, lanes);
  sets.scales = block.scales = arena.take_rows(kScaleRows, plan.sets, lanes, size);
  if (arena.fits()) {
    sets.sums = slot_sums = tables;
    sets.moments = {sets.sums[kSumRows], tables.pitch};
    sets.stats = {sets.moments[kMomentRows], tables.pitch};
    values = {sets.stats[kStatRows], tables.pitch};
    part = {values[kValueRows], tables.pitch};
  }
  if (plan.route == Route::kRows && problem.forward()) return;

  const int64_t rows = plan.layout.rows(), cols = plan.layout.cols();
  if (plan.slots > plan.sets || cols < lanes) {
    block.scales = arena.take_rows(kScaleRows, plan.slots, lanes, size);
  }
  if (plan.slots > plan.sets || problem.backward()) {
    slot_sums = arena.take_table(kSumRows, plan.slots, lanes);
  }
  const bool by_parameter = problem.has_any(kGradients) && !plan.shares_sums;
  if (plan.layout.slots == By::kColumn || by_parameter) {
    chains = arena.take_rows(2, cols, lanes, size);
    if (arena.fits()) std::memset(chains.data, 0, static_cast<size_t>(2 * chains.pitch));
  }
  if (problem.backward() && plan.shares_sums)
    spare_sums = arena.take_table(kSumRows + 2, plan.slots, lanes);
  if (by_parameter) {
    int64_t entries = 0;
    for (const Operand operand : problem.present& kGradients) {
      const Addressing lie = plan.layout.addressing(problem, problem.views[operand]);
      entries = std::max(entries, plan.sums_by_column(lie) ? cols : rows);
    }
    parameter_sums = arena.take_table(2, entries, lanes);
  }
}

void Workspace::prepare_stages(Arena& arena) {
  for (const Operand operand : problem.present& Operands::up_to(kMask)) {
    if (operand == kStoredSum) continue;
    const bool is_field = operand == kResidual || !kData.has(operand);
    Room room = plan.keeps_copies.has(operand) ? Room::kTile : Room::kIfCopied;
    if (operand == kOut && plan.activates && job.hints.streams) room = Room::kBlock;
    stages_[operand].prepare(staging, arena, problem.views[operand],
                             kData.has(operand) ? plan.storage : plan.compute,
                             is_field ? Width::kField : Width::kPanels, 0, room);
  }
  // Skipping NaNs and adding may read x's copy once the output has been aimed at.
  if (problem.has(kOut) && !problem.skips_nan && !plan.adds)
    stages_[kOut].write_over(stages_[problem.forward() ? kX : kDy]);
  for (const Operand operand : {kGamma, kBeta}) {
    const bool wanted = problem.forward() || (problem.backward() && operand == kGamma) ||
                        problem.activation != Activation::kNone;
    if (!wanted) continue;
    stages_[operand].prepare(staging, arena, problem.views[operand], plan.compute,
                             plan.parameters == By::kRow ? Width::kScalar : Width::kColumns,
                             operand == kGamma && problem.has(kGamma) ? problem.gamma_offset : 0);
  }
  if (plan.adds || plan.gates) {
    const bool holds = !problem.has(kStoredSum) || problem.distributed || problem.frozen;
    const Room room = plan.keeps_gates ? Room::kTile : (holds ? Room::kBlock : Room::kIfCopied);
    result_.prepare(staging, arena, problem.views[plan.stashes ? plan.stash : kStoredSum],
                    plan.storage, Width::kColumns, 0, room);
  }
  if (plan.unzips_parameters) {
    const int64_t bytes = plan.layout.cols() * size_of(plan.compute);
    block.unzipped_gamma = block.unzipped_beta = arena.take(bytes);
    if (problem.forward() && !block.only_scales) block.unzipped_beta = arena.take(bytes);
  }
  if (plan.unzips_columns) {
    const int64_t size = size_of(plan.compute);
    block.unzipped_scales = arena.take_rows(kScaleRows, plan.slots, plan.lanes, size);
    block.unzipped_gamma = arena.take(plan.slots * size);
    block.unzipped_beta = arena.take(plan.slots * size);
  }
  for (int i = 0; problem.skips_nan && i < (problem.has(kMask) ? 2 : 1); ++i) {
    masks_[i] = arena.take(plan.block_bytes());
  }
  if (plan.lists_rows) {
    const int64_t bytes = (plan.layout.rows() + 1) * int64_t{sizeof(int32_t)};
    listed_rows_ = reinterpret_cast<int32_t*>(arena.take(bytes));
  }
  if (job.hints.has_seams) {
    std::byte* const room = arena.take(sizeof(Seams));
    if (arena.fits()) seams = new (room) Seams(streamed_grain(plan));
  }
  if (job.hints.rotates)
    rotated = arena.take_rows(kRotatedRows, plan.slots, plan.lanes, size_of(plan.compute));
  staging.spare = arena.take(staging.spare_bytes);
}

void Workspace::go_to_tile(int64_t tile) {
  place.go_to_tile(tile);
  has_units = false;
}

void Workspace::keep_rows(int64_t first, int64_t count) {
  place.keep_rows(first, count);
  has_units = false;
}

RowMask Workspace::row_mask() const { return {stages_[kMask].own_rows(staging)}; }

// A branch for each row would often be mispredicted.
void Workspace::list_kept_rows() {
  if (!mask_varies_) return;
  const RowMask mask = row_mask();
  int32_t* const listed = listed_rows_;
  int64_t count = 0;
  for (int64_t r = 0, rows = block.rows; r < rows; ++r) {
    listed[count] = static_cast<int32_t>(r);
    count += int64_t{!mask.hides(r)};
  }
  listed[count] = 0;
  block.listed = listed, block.rows = count;
}

Rows Workspace::mask_scratch(int index) const {
  return {masks_[index], block.cols * size_of(plan.compute)};
}

bool Workspace::mask_is_uniform() const {
  const Region distinct = place.block_of(problem.views[kMask]).distinct();
  const bool keeps = *distinct.data != std::byte{};
  bool uniform = true;
  distinct.for_each_line([&](int64_t offset, int64_t /*index*/, int64_t n, int64_t stride) {
    const std::byte* const flags = distinct.data + offset;
    // Of adjacent flags, the first and one library call say all.
    for (int64_t i = 0; uniform && i < (stride == 1 ? 1 : n); ++i)
      uniform = (flags[i * stride] != std::byte{}) == keeps;
    if (stride != 1 || !uniform) return;
    uniform =
        keeps ? std::memchr(flags, 0, static_cast<size_t>(n)) == nullptr : are_all_alike(flags, n);
  });
  return uniform;
}

// Returns false, and leaves the block, unless the mask keeps a vector or more and then nothing.
bool Workspace::trim() {
  const std::byte* const flags = place.address(problem.views[kMask]);
  const auto cols = static_cast<size_t>(place.cols());
  const auto* const hidden = static_cast<const std::byte*>(std::memchr(flags, 0, cols));
  const int64_t kept = hidden - flags;
  if (kept < plan.lanes || !are_all_alike(hidden, place.cols() - kept)) return false;
  block.cols = kept;
  return true;
}

Field Workspace::numbers() {
  if (!problem.skips_nan) return all_lanes();
  if (!problem.has(kMask)) return {mask_scratch(0), -1};
  kernels.find_numbers(block, all_lanes(), mask_scratch(1));
  return {mask_scratch(1), -1};
}

Rows Workspace::upcoming(Operand operand) const {
  const View& view = problem.views[operand];
  const int64_t distance = problem.has(operand) ? to_next_block(job, view) : 0;
  // Steps prefetch as many bytes as they work on, which is far too many for a quantized y.
  if (distance == 0 || !stages_[operand].lies_in_rows() || size_of(view.type) == 1) return {};
  return stages_[operand].own_rows(staging).moved(distance);
}

Block Workspace::step() const {
  Block step = block;
  step.type = plan.storage, step.mixed = false;
  step.upcoming = {upcoming(kX), upcoming(problem.backward() ? kDy : kOut)};
  return step;
}

Summands Workspace::summands() {
  const auto read = [&](Operand operand) -> Field {
    if (!problem.has(operand)) return {};
    if (operand == kBias || plan.summands == plan.storage) return stages_[operand].read(staging);
    return {stages_[operand].own_rows(staging), -1};
  };
  if (plan.residual_is_bias) return {plan.summands, read(kX), {}, stages_[kResidual].read(staging)};
  return {plan.summands, read(kX), read(kResidual), read(kBias)};
}

Rows Workspace::input(Use use) {
  if (!plan.adds) return stages_[kX].read(staging);
  if (use == Use::kReserve) return result_.scratch(staging);
  if (!problem.has(kStoredSum)) use = Use::kHold;
  if (use == Use::kReadBack) return result_.read(staging);
  if (const Rows held = result_.held(staging); use == Use::kHold && held.data != nullptr)
    return held;

  Block step = block;
  step.x = use == Use::kStore ? result_.target(staging) : result_.scratch(staging);
  // A sum of the summands' type goes straight to its place, even if the loops need it widened.
  const bool direct = use == Use::kStore && result_.lies_in_rows() &&
                      problem.views[kStoredSum].type == plan.summands;
  if (direct) step.type = plan.summands, step.x = result_.own_rows(staging);
  step.ahead = job.hints.summing.inputs;
  step.out_ahead = use == Use::kStore ? job.hints.writing.out : 0;
  kernels.add(step, summands(), 0, step.rows);
  if (use == Use::kStore) {
    if (!direct) result_.flush(staging);
    return result_.read(staging);  // as it was rounded
  }
  result_.round(staging);
  result_.hold(place);
  return step.x;
}

void Workspace::load_input(int64_t index, Use sum_use, bool applies_mask) {
  place.go_to_block(index);
  block.rows = place.rows(), block.listed = nullptr;
  block.cols = std::max(place.cols(), plan.lanes);
  narrows_ = plan.narrow.any();
  block.type = plan.type_in_loops(kX);
  block.mixed = narrows_ && !(plan.narrow.has(kX) && plan.narrow.has(kDy));
  block.x = plan.narrow.has(kX) ? stages_[kX].own_rows(staging) : input(sum_use);
  // Most blocks of a padded batch have no padding, or nothing else.
  const bool masks = problem.has(kMask);
  mask_varies_ = masks && !mask_is_uniform();
  const bool varies = mask_varies_ && (applies_mask || (plan.trims && !trim()));
  counts_none_ = masks && !mask_varies_ && *place.address(problem.views[kMask]) == std::byte{};
  hides_ = problem.skips_nan || varies || counts_none_;
  // Copying one member from the other would wait for all the stores of the last block.
  const Field mask =
      varies ? stages_[kMask].read(staging) : (counts_none_ ? no_lanes() : all_lanes());
  mask_ = mask, block.counted = mask;
  block.extras = hides_ ? Extras::kGuarded : Extras::kNone;
  if (problem.skips_nan) {
    kernels.find_numbers(block, block.counted, mask_scratch(0));
    block.counted = {mask_scratch(0), -1};
  }
}

bool Workspace::load_room_for_sum() {
  if (!plan.adds || (problem.has(kStoredSum) && !result_.in_place())) return false;
  load_input(0, problem.has(kStoredSum) ? Use::kReadBack : Use::kReserve);
  return true;
}

void Workspace::load_parameters() {
  const bool zeroes = hides_ && problem.has(kMask) && problem.mask_zeroes;
  if (problem.forward()) {
    block.kept = zeroes ? mask_ : all_lanes();
  } else {
    block.kept = zeroes ? block.counted : numbers();
    // Fixed statistics do not depend on any element.
    if (problem.frozen) block.counted = no_lanes();
  }
  const Operand addend = problem.forward() ? kPostAdd : kDsum;
  block.addend = problem.has(addend) ? stages_[addend].read(staging) : Rows{};
  block.clamps = is_clamp(problem.activation) && !plan.gates;
  block.irregular = irregular;

  // In forward, an activation's step clears what is masked, and whole rows need no loop for it.
  const bool clears = zeroes && !plan.activates && !plan.masks_rows && !counts_none_;
  const bool guards = irregular || (problem.forward() ? clears : hides_);
  const bool fuses = block.clamps || problem.has(addend) || (problem.backward() && problem.frozen);
  block.extras = guards ? Extras::kGuarded : (fuses ? Extras::kFused : Extras::kNone);
  if (guards) unmix();

  block.gamma = stages_[kGamma].read(staging);
  const bool plain_rms = block.only_scales && block.extras == Extras::kNone &&
                         block.slots == By::kRow && block.parameters == By::kColumn;
  if (problem.forward() ? !plain_rms : problem.activation != Activation::kNone) {
    block.beta = stages_[kBeta].read(staging);
  }
  if (plan.unzips_parameters) unzip_parameters();
}

void Workspace::unzip_parameters() {
  const auto offset = [&](Operand operand) {
    return problem.has(operand) ? place.offset(problem.views[operand]) : 0;
  };
  const std::array offsets{offset(kGamma), offset(kBeta)};
  if (std::exchange(unzipped_offsets_, offsets) == offsets) return;
  kernels.unzip(block.gamma.data, block.unzipped_gamma, block.cols);
  if (block.unzipped_beta != block.unzipped_gamma)
    kernels.unzip(block.beta.data, block.unzipped_beta, block.cols);
}

Rows Workspace::rows_of(Operand data) {
  if (!problem.has(data)) return {};
  return is_narrow(data) ? stages_[data].own_rows(staging) : stages_[data].read(staging);
}

Rows Workspace::gated(Use use) {
  if (use == Use::kReadBack)
    return is_narrow(kDy) ? result_.own_rows(staging) : result_.read(staging);
  if (const Rows held = result_.held(staging); use == Use::kHold && held.data != nullptr)
    return held;

  Block step = this->step();
  step.out = result_.scratch(staging);
  step.streams = false, step.seams = nullptr;
  step.out_ahead = 0;
  step.addend = {};
  if (problem.activation != Activation::kNone) {
    Block loop = step;
    loop.type = block.type, loop.mixed = is_narrow(kX);
    (is_clamp(problem.activation) ? step : loop).addend = rows_of(kPostAdd);
    loop.extras = irregular ? Extras::kGuarded
                            : (loop.addend.data != nullptr ? Extras::kFused : Extras::kNone);
    kernels.write_output(loop);
    step.x = step.out;
  }
  if (step.addend.data != nullptr) step.upcoming[0] = upcoming(kPostAdd);  // the loop fetches x
  // SiLU follows most group norms in bf16, and gains an eighth by widening dy itself.
  step.mixed = problem.activation == Activation::kSilu && plan.compute == Type::kF32 &&
               problem.views[kDy].type == Type::kBF16 && stages_[kDy].lies_in_rows() &&
               kernels.has_loops(Type::kBF16);
  step.dy = step.mixed ? stages_[kDy].own_rows(staging) : stages_[kDy].read(staging);
  if (use == Use::kStore) step.out = result_.target(staging);
  kernels.gate(step, problem.activation, problem.negative_slope);
  use == Use::kStore ? result_.flush(staging) : result_.hold(place);
  return step.out;
}

void Workspace::unmix() {
  if (is_narrow(kX)) block.x = stages_[kX].read(staging);
  block.type = plan.storage, block.mixed = narrows_ = false;
}

void Workspace::load_gradient(Use gate_use) {
  block.gates = plan.sums_gate && gate_use == Use::kStore && !irregular;
  if (block.gates) {
    block.dy = rows_of(kDy), block.addend = rows_of(kPostAdd);
    block.out = result_.own_rows(staging);
    block.clamps = true, block.extras = Extras::kFused;
    return;
  }
  block.dy = plan.gates ? gated(plan.stashes ? gate_use : Use::kHold) : rows_of(kDy);
}

void Workspace::spread_scales(ScaleRow first, ScaleRow last) {
  if (block.scales.data == sets.scales.data) return;
  const int64_t size = size_of(plan.compute), slots = place.slots(), each = place.slots_per_set();
  for (int row = first; row <= last; ++row) {
    std::byte *const from = sets.scales.row(row), *const to = block.scales.row(row);
    if (plan.slots_adjoin) {
      kernels.repeat({from, size}, {to, each * size}, place.sets(), each, size);
    } else {
      gather(kernels, place.sets_by_slot(from, plan.compute), {to, 0}, plan.compute);
    }
    // Zeros in the lanes past a narrow block make its xhat 0 there.
    if (slots < plan.lanes) std::fill(to + slots * size, to + plan.lanes * size, std::byte{});
  }
}

void Workspace::add_by_set(const double* by_slot, double* by_set) const {
  if (plan.slots_adjoin)
    return kernels.add_totals(as_rows(by_set, 1), by_slot, place.sets(), place.slots_per_set());
  add_to(kernels, place.sets_by_slot(as_bytes(by_set), Type::kF64), by_slot);
}

}  // namespace axn
