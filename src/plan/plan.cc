// Picks the steps, the types and the route, and lays the tiles and blocks over the problem.
#include "plan/plan.h"

#include <algorithm>

#include "plan/cuts.h"

namespace axn {
namespace {

// A round can be summed again from L2, unless its sets need more for kRoundSetElements.
constexpr int64_t kRoundElements = 65536;
// In f64 each block or chain adds to the error of a round.
constexpr int64_t kF64RoundBlocks = 8, kF64RoundRows = 256;
// For smaller sets, summing enough for a good pivot would be most of a second pass.
constexpr int64_t kLeastSummedPilot = 2 * kSampleSize;
// The images of a batch differ in their means. A sample from this many halves the effect.
constexpr int64_t kSampledBlocks = 4;
// With four chains, no square of a set this short goes through more than 7 additions.
constexpr int64_t kLongestShortSet = 24;
// The gated dy of a tensor with fewer elements could be what keeps the call off the stack.
constexpr int64_t kLeastKeptGates = 4096;
// What a slot's tables take beyond the 128 bytes that its set or its parameter is allowed.
constexpr int64_t kTableBytesPerSlot = 192;

// A sum without an output of its own can wait in y, if that neither rounds it nor holds an input.
// It is then added up once, and needs no scratch. But such a y cannot bypass the caches.
void keep_sum_in_y(Problem& problem) {
  if (!problem.has_any({kResidual, kBias}) || problem.has(kStoredSum) || problem.distributed ||
      problem.frozen)
    return;
  const View &x = problem.views[kX], &y = problem.views[kOut];
  const bool exact = y.type == (problem.wide ? Type::kF64 : Type::kF32);
  const bool free = !problem.has(kPostAdd) || problem.views[kPostAdd].data != y.data;
  if (!exact || !free ||
      (problem.sets * problem.set_size >= kLeastStreamed && problem.set_size <= kLongestRow) ||
      !std::equal(x.strides.begin(), x.strides.begin() + problem.rank, y.strides.begin()))
    return;
  problem.views[kStoredSum] = y;
  problem.present.add(kStoredSum);
}

class Planner {
 public:
  Planner(Problem& problem, const Kernels& kernels, Plan& plan)
      : problem_(problem), kernels_(kernels), plan_(plan), nest_(make_nest(problem)) {}

  void run() {
    choose_steps_and_types();
    if (size_ == 0) return plan_empty();
    const bool one_pass = problem_.forward() && !problem_.frozen && !problem_.distributed &&
                          (!problem_.masked() || masks_whole_rows()) &&
                          !problem_.has_any({kRunningMean, kRunningVar});
    // A sum that is stored needs no scratch, and the row kernel finds that of whole rows itself.
    const bool adds_in_rows =
        one_pass && nest_.rows_stand_alone && problem_.set_size <= kLongestRow;
    const bool holds_sum = plan_.adds && !problem_.has(kStoredSum);
    const bool adds_as_step =
        plan_.adds && (problem_.distributed || problem_.frozen || (holds_sum && !adds_in_rows));
    // In 16 bits the scratch would have no room for larger blocks of every operand.
    const bool spares_gate = sums_may_gate() && !plan_.narrow.any();
    const bool has_steps =
        adds_as_step || plan_.activates || (plan_.gates && !spares_gate) || problem_.skips_nan;
    const Type x = problem_.views[kX].type;
    const bool widens = (x == Type::kF16 || x == Type::kBF16) && !kernels_.has_loops(x);
    const bool keeps_gates = plan_.gates && reuses_gates() && !can_stash();
    layout_ = choose_layout(problem_, nest_,
                            {plan_.storage, plan_.lanes, has_steps, one_pass,
                             holds_sum || spares_gate, plan_.narrow, widens, keeps_gates});
    make_grids();
    choose_parameters();
    choose_route(one_pass);
    if (plan_.narrow.any() && !has_mixed_loops()) plan_.narrow = {};
    plan_.residual_is_bias = problem_.has(kResidual) && !problem_.has(kBias) &&
                             plan_.storage == plan_.compute && !addressing(kResidual).by_column;
    if (adds_narrow()) plan_.summands = x;
    plan_.activation_narrows = activation_can_narrow();
    plan_.unzips_parameters = unzipping_pays();
    if (plan_.route == Route::kPasses || problem_.backward()) choose_rounds();
    if (size_ >= kChunkElements) cut_grids(problem_, nest_, plan_);
  }

 private:
  // Whether a mask zeroes whole rows, and leaves the others as they would be without it.
  bool masks_whole_rows() const {
    return problem_.has(kMask) && problem_.mask_zeroes && !problem_.skips_nan &&
           nest_.rows_stand_alone && !varies_in_sets({kMask});
  }

  bool varies_in_sets(Operands operands) const {
    for (const Operand operand : problem_.present& operands) {
      for (int place = 0; place < nest_.rank; ++place) {
        const int dim = nest_.dims[place];
        if (problem_.is_reduced(dim) && problem_.views[operand].strides[dim] != 0) return true;
      }
    }
    return false;
  }

  // As in batch, group and instance norm.
  bool by_channel() const { return problem_.grouped || !varies_in_sets({kGamma, kBeta}); }

  void choose_steps_and_types() {
    const bool in_loops = clamps_at_most(problem_.activation);
    plan_.adds = problem_.has_any({kResidual, kBias});
    plan_.activates = problem_.forward() && !in_loops;
    // Otherwise dpost_add is a copy of dy.
    const bool closes = is_clamp(problem_.activation) || problem_.masked();
    plan_.gates =
        problem_.backward() && (!in_loops || (closes && problem_.has_any({kPostAdd, kDpostAdd})));
    plan_.stash = problem_.has(kDpostAdd) ? kDpostAdd : kOut;

    const Type x = problem_.views[kX].type;
    const bool integers = x != Type::kF32 && x != Type::kF16 && x != Type::kBF16 && x != Type::kF64;
    // Statistics of integers are promised f64's accuracy.
    bool wide = problem_.wide || (integers && !problem_.forward());
    // A sum that is not stored must not be rounded, and nor must what an activation works on.
    bool uniform = plan_.adds == problem_.has(kStoredSum) && !plan_.activates && !plan_.gates;
    for (const Operand operand : problem_.present& kData) {
      uniform &= problem_.views[operand].type == x;
    }
    plan_.compute = wide ? Type::kF64 : Type::kF32;
    plan_.storage = uniform && !wide && kernels_.has_loops(x) ? x : plan_.compute;
    plan_.summands = plan_.storage;
    plan_.lanes = kernels_.lanes(plan_.compute);
    if (plan_.storage == Type::kF32 && kernels_.has_loops(Type::kBF16))
      plan_.narrow = narrow_data();
    if (plan_.narrow.any()) plan_.narrow_type = problem_.views[*plan_.narrow].type;
  }

  bool has_narrow_loops(Operand data) const {
    const Type type = problem_.views[data].type;
    return size_of(type) == 2 && kernels_.has_loops(type);
  }

  // Whether nothing but its type could keep it from being used in place.
  bool fills_rows(Operand data) const {
    return addressing(data).is_rows() && layout_.cols() >= plan_.lanes;
  }

  bool all_fill_rows(Operands operands) const {
    for (const Operand data : operands) {
      if (!fills_rows(data)) return false;
    }
    return true;
  }

  // Whether a clamp after post_add is all that dy goes through, and all the data has one type.
  bool gates_alike() const {
    if (!plan_.gates || !is_clamp(problem_.activation) || !problem_.has(kPostAdd) ||
        problem_.masked())
      return false;
    for (const Operand data : problem_.present& kData) {
      if (problem_.views[data].type != problem_.views[kX].type) return false;
    }
    return true;
  }

  // As far as that is known before the layout. The ISAs without loops for bf16 have none for it.
  bool sums_may_gate() const {
    return gates_alike() && by_channel() && reuses_gates() && can_stash() &&
           plan_.compute == Type::kF32 && kernels_.has_loops(Type::kBF16) &&
           problem_.views[kX].type == plan_.type_in_loops(kX);
  }

  Operands narrow_data() const {
    const auto is_bf16 = [&](Operand data) { return problem_.views[data].type == Type::kBF16; };
    // A clamp only zeroes some of dy, which 16 bits therefore hold exactly.
    if (gates_alike() && has_narrow_loops(kX) && !problem_.has(kDsum))
      return problem_.present & kData;
    if (is_clamp(problem_.activation) || problem_.has_any({kPostAdd, kDpostAdd, kDsum})) return {};
    if (problem_.forward() && !plan_.activates && has_narrow_loops(kOut)) return {kOut};
    if (problem_.masked() || plan_.adds) return {};
    // For an f16 x, only the norms with parameters by channel have mixed loops.
    const bool takes_x = has_narrow_loops(kX) && (is_bf16(kX) || by_channel());
    if (problem_.forward()) return takes_x ? Operands{kX} : Operands{};
    if (!problem_.backward() || problem_.frozen) return {};
    if (is_bf16(kDy) && !plan_.gates) return {kDy};
    const Operands x_and_dx = problem_.present & Operands{kX, kOut};
    return is_bf16(kX) && (!problem_.has(kOut) || is_bf16(kOut)) ? x_and_dx : Operands{};
  }

  // Whether the step that adds can widen a 16-bit x and residual itself, where they lie.
  bool adds_narrow() const {
    if (!plan_.adds || plan_.storage != Type::kF32 || !has_narrow_loops(kX)) return false;
    const Type x = problem_.views[kX].type;
    for (const Operand data : problem_.present& Operands{kX, kResidual}) {
      if (data == kResidual && plan_.residual_is_bias) continue;
      const Addressing lie = addressing(data);
      if (problem_.views[data].type != x || !lie.is_rows() || !lie.by_column) return false;
    }
    return layout_.cols() >= plan_.lanes;
  }

  // Of the activations that are steps, only SiLU is common enough for the size.
  bool activation_can_narrow() const {
    return plan_.activates && problem_.activation == Activation::kSilu && !problem_.masked() &&
           plan_.compute == Type::kF32 && has_narrow_loops(kOut) && fills_rows(kOut);
  }

  // Whether the narrow data lies in rows, and this route has plain loops for it.
  bool has_mixed_loops() const {
    if (!all_fill_rows(plan_.narrow)) return false;
    if (plan_.gates && plan_.narrow.has(kDy)) return plan_.sums_gate;
    if (plan_.narrow.has(kX) && plan_.narrow_type == Type::kF16)
      return plan_.route == Route::kPasses && plan_.parameters == layout_.slots;
    const bool by_column = plan_.parameters == By::kColumn;
    if (problem_.forward()) return plan_.route == Route::kPasses || by_column;
    if (plan_.route == Route::kPasses) return plan_.shares_sums;
    for (const Operand gradient : problem_.present& kGradients) {
      if (!addressing(gradient).by_column) return false;
    }
    return true;
  }

  // No blocks, but empty sets still have statistics.
  void plan_empty() {
    layout_.slots = By::kColumn;
    plan_.blocks.size = 0;
    plan_.tiles.size = problem_.sets == 0 ? 0 : 1;
    for (int place = nest_.rank - 1; place >= 0 && problem_.sets > 0; --place) {
      const int dim = nest_.dims[place];
      if (problem_.is_reduced(dim)) continue;
      if (layout_.rank == 0) {
        layout_.spans[layout_.rank++] = {dim, std::min(problem_.extents[dim], kSmallTile)};
      }
      add_axis(dim);
    }
    plan_.slots = plan_.sets = layout_.sets(problem_);  // the last tile may have grown
  }

  // Walks a dimension, unless a block holds all of it.
  void add_axis(int dim) {
    int span = 0;
    while (span < layout_.rank && layout_.spans[span].dim != dim) ++span;
    const int64_t extent = problem_.extents[dim];
    Axis axis{dim, -1, 1, extent};
    if (span < layout_.rank) {
      int64_t& length = layout_.spans[span].extent;
      if (length == extent) return;
      axis = {dim, span, length, 0};
      if (layout_.fold > 1 && span + 1 == layout_.row_rank) {
        // What folding leaves over goes with the last whole row, as two rows of half the width.
        const int64_t ragged = extent % layout_.fold == 0 ? 0 : 1;
        axis.step = length * layout_.fold;
        axis.steps = ceil_div(extent / layout_.fold - ragged, length) + 2 * ragged;
      } else {
        const int64_t others = layout_.cols() / length;
        const int64_t least = span < layout_.row_rank ? 1 : ceil_div(plan_.lanes, others);
        axis.steps = std::max<int64_t>(extent - least, 0) / length + 1;
        length = std::max(length, extent - (axis.steps - 1) * length);
      }
    }
    Grid& grid = problem_.is_reduced(dim) ? plan_.blocks : plan_.tiles;
    grid.axes[grid.rank++] = axis;
    grid.size *= axis.steps;
  }

  void make_grids() {
    for (int place = 0; place < nest_.rank; ++place) add_axis(nest_.dims[place]);
    plan_.sets = layout_.sets(problem_);
    plan_.slots = layout_.slot_count();
  }

  Addressing addressing(Operand operand) const {
    return layout_.addressing(problem_, problem_.views[operand]);
  }

  void choose_parameters() {
    bool by_row = false, by_column = false, read_by_column = false;
    for (const Operand operand : problem_.present& Operands{kGamma, kBeta, kDgamma, kDbeta}) {
      const Addressing lie = addressing(operand);
      by_row |= lie.by_row;
      by_column |= lie.by_column;
      read_by_column |= lie.by_column && !kGradients.has(operand);
    }
    if (layout_.slots == By::kRow) {
      plan_.parameters = by_column ? By::kColumn : By::kRow;
      plan_.shares_sums = !by_column;
    } else {
      plan_.parameters = by_row && !read_by_column ? By::kRow : By::kColumn;
      plan_.shares_sums = !by_row;
    }
  }

  bool rows_are_sets() const {
    return layout_.slots == By::kRow && plan_.blocks.size == 1 && plan_.slots == plan_.sets;
  }

  // Whether backward goes from a tile's sums straight on to its dx.
  bool reuses_gates() const {
    return problem_.has(kOut) && !problem_.frozen && !problem_.distributed;
  }

  // An output can keep them only if it holds them exactly, and nothing in it is still needed.
  bool can_stash() const {
    const View& stash = problem_.views[plan_.stash];
    return (stash.type == plan_.compute || plan_.narrow.has(kDy)) &&
           !(problem_.has(kDsum) && problem_.views[kDsum].data == stash.data);
  }

  void choose_route(bool one_pass) {
    const bool forward = one_pass && layout_.row_rank <= 1;
    const bool backward = problem_.backward() && problem_.has(kOut) && !plan_.shares_sums &&
                          !problem_.frozen && !problem_.distributed;
    if (rows_are_sets() && (forward || backward)) plan_.route = Route::kRows;
    plan_.masks_rows = plan_.route == Route::kRows && layout_.row_rank <= 1 && masks_whole_rows();
    if (layout_.slots == By::kColumn && problem_.has(kOut) && problem_.has(kMask)) {
      const Addressing mask = addressing(kMask);
      // These steps apply the mask themselves: a 0 times a scale that is not finite would be NaN.
      const bool steps_mask = plan_.activates || plan_.gates || problem_.has(kYScale);
      plan_.can_clear_rows = mask.even_rows && !mask.by_column && problem_.mask_zeroes &&
                             !problem_.skips_nan && !steps_mask && !problem_.has(kDsum);
    }

    plan_.short_sets =
        layout_.slots == By::kColumn && plan_.blocks.size == 1 && plan_.slots == plan_.sets &&
        problem_.set_size <= kLongestShortSet && plan_.compute == Type::kF32 &&
        problem_.kind != Kind::kL2 && !problem_.masked() &&
        (one_pass || (problem_.backward() && !problem_.frozen && !problem_.distributed));
    // Their sums never reach the doubles in which shared ones are weighed.
    if (plan_.short_sets) plan_.shares_sums = false;

    plan_.sums_gate = sums_may_gate() && plan_.shares_sums && plan_.parameters == layout_.slots &&
                      all_fill_rows(problem_.present & kData);
    plan_.stashes =
        plan_.sums_gate || (plan_.gates && plan_.blocks.size > 1 && reuses_gates() && can_stash());
    if (plan_.gates && !plan_.stashes && size_ > kLeastKeptGates && has_room_for_gates())
      plan_.kept_gates = plan_.blocks.size;
  }

  // The copies need no room of their own, as most_copies() counts bf16 data at the size of f32.
  bool unzipping_pays() const {
    if (plan_.storage != Type::kBF16 || !kernels_.gains_by_unzip() || plan_.route != Route::kRows ||
        plan_.parameters != By::kColumn || layout_.cols() % plan_.lanes != 0 ||
        is_clamp(problem_.activation) || problem_.has(kPostAdd) || !problem_.has(kOut))
      return false;
    for (const Operand parameter : problem_.present& Operands{kGamma, kBeta}) {
      if (addressing(parameter).by_row) return false;
    }
    return layout_.rows() * plan_.tiles.size >= kLeastUnzippedRows &&
           size_ >= kLeastUnzippedElements;
  }

  bool has_room_for_gates() const {
    const int64_t block = plan_.block_bytes(),
                  taken = most_copies(problem_, plan_.shares_sums) * block +
                          plan_.slots * kTableBytesPerSlot;
    return plan_.blocks.size <= std::min(kKeptGateBytes, kCopiedBytes - taken) / block;
  }

  // Group norm's gamma changes with every channel, but its moments need not stop there.
  int64_t joinable_rows() const {
    if (layout_.slots != By::kRow || plan_.slots == plan_.sets || problem_.masked()) return 1;
    const Span inner = layout_.spans[layout_.row_rank - 1];
    const bool whole =
        problem_.is_reduced(inner.dim) && inner.extent == problem_.extents[inner.dim];
    if (!whole || inner.extent * plan_.sets != plan_.slots || plan_.compute == Type::kF64) return 1;
    for (int i = layout_.row_rank; i < layout_.rank; ++i) {
      if (layout_.spans[i].extent != problem_.extents[layout_.spans[i].dim]) return 1;
    }
    for (const Operand operand : problem_.present& Operands{kX, kStoredSum}) {
      const Addressing lie = addressing(operand);
      if (!lie.by_row || (lie.is_rows() && lie.pitch != layout_.cols())) return 1;
    }
    return inner.extent;
  }

  Pilot choose_pilot() const {
    // 0 serves nearly every row of a layer norm, and few sets of the other norms.
    if (problem_.kind != Kind::kStandard || rows_are_sets()) return Pilot::kNone;
    const bool by_set = plan_.slots == plan_.sets || plan_.joined_rows > 1;
    const bool enough =
        plan_.blocks.size == 1 || 2 * layout_.rows() * layout_.cols() >= kSampleSize * plan_.sets;
    if (by_set && enough && !problem_.masked()) return Pilot::kSample;
    return problem_.set_size >= kLeastSummedPilot ? Pilot::kSums : Pilot::kNone;
  }

  void choose_rounds() {
    plan_.joined_rows = joinable_rows();
    plan_.pilot = choose_pilot();
    if (plan_.blocks.size == 1) return;
    // A block that is copied or computed would be so whole, for the sake of its sample.
    const bool in_place = problem_.views[kX].type == plan_.type_in_loops(kX) &&
                          addressing(kX).is_rows() &&
                          (!plan_.adds || (problem_.has(kStoredSum) && !problem_.distributed));
    if (in_place && !nest_.rows_stand_alone) plan_.sampled_blocks = kSampledBlocks;
    const int64_t block = layout_.rows() * layout_.cols();
    plan_.round = std::max(kRoundElements, kRoundSetElements * plan_.sets) / block;
    if (nest_.rows_stand_alone) plan_.round = kRoundElements / layout_.cols();
    if (plan_.compute == Type::kF64) {
      const bool by_row = layout_.slots == By::kRow;
      plan_.round =
          std::min(plan_.round, by_row ? kF64RoundBlocks : kF64RoundRows / layout_.rows());
    }
    plan_.round = std::max<int64_t>(plan_.round, 1);

    // Shared sums are weighed by gamma and added to its gradient when their round ends.
    plan_.gradient_round = plan_.blocks.size;
    for (const Operand operand : problem_.present& Operands{kGamma, kDgamma, kDbeta}) {
      if (plan_.shares_sums && plan_.blocks.has_axis(problem_.views[operand], /*moving=*/true))
        plan_.gradient_round = 1;
    }
  }

  const Problem& problem_;
  const Kernels& kernels_;
  Plan& plan_;
  const Nest nest_;
  Layout& layout_ = plan_.layout;
  const int64_t size_ = problem_.sets * problem_.set_size;
};

}  // namespace

void make_plan(Problem& problem, const Kernels& kernels, Plan& plan) {
  keep_sum_in_y(problem);
  Planner(problem, kernels, plan).run();
}

}  // namespace axn
