// Lays the tiles and blocks over the problem, and picks the route through them.
#include "plan/plan.h"

#include <algorithm>

#include "plan/chooser.h"
#include "plan/cuts.h"
#include "plan/steps.h"

namespace axn {
namespace {

// A round can be summed again from L2, unless its pivots need more.
constexpr int64_t kRoundElements = 65536;
// In f64 each block or chain adds to the error of a round.
constexpr int64_t kF64RoundBlocks = 8, kF64RoundRows = 256;
// For smaller sets, summing enough for a good pivot would be most of a second pass.
constexpr int64_t kLeastSummedPilot = 2 * kSampleSize;
// The images of a batch differ in their means. A sample from this many halves the effect.
constexpr int64_t kSampledBlocks = 4;
// Looking for the sets that need a second try would take smaller ones longer than trying all.
constexpr int64_t kLeastApartSet = 128;
// With such an x, backward's three tensors outgrow a core's L3 on most CPUs.
constexpr int64_t kBeyondL3Bytes = 10 << 20;

// A sum without an output of its own can wait in y, if that neither rounds it nor holds an input.
// It is then added up once, and needs no scratch. But such a y cannot bypass the caches.
void keep_sum_in_y(Problem& problem) {
  if (!problem.has_any({kResidual, kBias}) || problem.has(kStoredSum) || problem.distributed ||
      problem.frozen)
    return;
  const View& y = problem.views[kOut];
  const bool exact = y.type == (problem.wide ? Type::kF64 : Type::kF32);
  const bool free = !problem.has(kPostAdd) || problem.views[kPostAdd].data != y.data;
  if (!exact || !free ||
      (problem.sets * problem.set_size >= kLeastStreamed && problem.set_size <= kLongestRow) ||
      !problem.lie_alike(kX, kOut))
    return;
  problem.views[kStoredSum] = y;
  problem.present.add(kStoredSum);
}

class Planner {
 public:
  Planner(Problem& problem, const Kernels& kernels, Plan& plan)
      : problem_(problem), kernels_(kernels), plan_(plan), nest_(make_nest(problem)) {}

  void run() {
    const bool one_pass = needs_only_scales() && (!problem_.masked() || masks_whole_rows());
    Constraints constraints = choose_steps(problem_, nest_, kernels_, one_pass, plan_);
    if (size_ == 0) return plan_empty();
    layout_ = choose_layout(problem_, nest_, constraints);
    make_grids();
    choose_parameters();
    choose_route(one_pass);
    if (repeating_gamma_pays()) plan_.parameters = By::kColumn;
    settle_steps(problem_, nest_, kernels_, plan_);
    constraints.narrow = plan_.narrow;
    plan_.slides = plan_.blocks.size > 1 && can_slide(problem_, nest_, constraints, layout_);
    if (plan_.route == Route::kPasses || problem_.backward() || plan_.trims) choose_rounds();
    if (size_ >= kChunkElements) cut_grids(problem_, nest_, plan_);
  }

 private:
  // Whether forward has no use for moments once it has a set's scales.
  bool needs_only_scales() const {
    return problem_.forward() && !problem_.frozen && !problem_.distributed &&
           !problem_.has_any({kRunningMean, kRunningVar});
  }

  // Whether a mask zeroes whole rows, and leaves the others as they would be without it.
  bool masks_whole_rows() const {
    return problem_.has(kMask) && problem_.mask_zeroes && !problem_.skips_nan &&
           nest_.rows_stand_alone && !varies_in_sets(problem_, nest_, {kMask});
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
        plan_.blocks.crumbs = 2 * ragged;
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
    for (int i = layout_.first_slot_span(); i + 1 < layout_.end_slot_span(); ++i) {
      const bool next_is_kept = !problem_.is_reduced(layout_.spans[i + 1].dim);
      if (problem_.is_reduced(layout_.spans[i].dim) && next_is_kept) plan_.slots_adjoin = false;
    }
  }

  Addressing addressing(Operand operand) const {
    return layout_.addressing(problem_, problem_.views[operand]);
  }

  void choose_parameters() {
    plan_.shares_sums = shares_sums(problem_, layout_);
    plan_.parameters = layout_.slots;
    if (plan_.shares_sums) return;
    bool by_column = layout_.slots == By::kRow;
    for (const Operand operand : problem_.present& Operands{kGamma, kBeta})
      by_column |= addressing(operand).by_column;
    plan_.parameters = by_column ? By::kColumn : By::kRow;
  }

  // Whether some blocks of a tile may have fewer columns than others.
  bool blocks_cut_columns() const {
    const auto& axes = plan_.blocks.axes;
    return layout_.fold > 1 ||
           std::any_of(axes.begin(), axes.begin() + plan_.blocks.rank,
                       [&](const Axis& axis) { return axis.span >= layout_.row_rank; });
  }

  bool rows_are_sets() const {
    return layout_.slots == By::kRow && plan_.blocks.size == 1 && plan_.slots == plan_.sets;
  }

  // Lets the plain loops take masks of pixels or of positions in a sequence.
  void go_around_mask() {
    const Addressing mask = addressing(kMask);
    const bool by_row = layout_.slots == By::kColumn && mask.even_rows && !mask.by_column;
    plan_.lists_rows = by_row && !blocks_cut_columns() && plan_.compute == Type::kF32 &&
                       kernels_.has_loops(Type::kBF16);
    plan_.trims = can_trim(problem_, nest_, layout_);
    // These steps apply the mask themselves: a 0 times a scale that is not finite would be NaN.
    const bool steps_mask = plan_.activates || plan_.gates || problem_.has(kYScale);
    plan_.can_clear_hidden = (by_row || plan_.trims) && problem_.has(kOut) &&
                             problem_.mask_zeroes && !steps_mask && !problem_.has(kDsum);
  }

  void choose_route(bool one_pass) {
    if (problem_.has(kMask) && !problem_.skips_nan) go_around_mask();
    // The row kernel would not add up the padding, nor stream its zeros.
    const bool trimmed = plan_.trims && plan_.can_clear_hidden && needs_only_scales() &&
                         !plan_.adds && size_ < kLeastStreamed;
    const bool forward = (one_pass || trimmed) && layout_.row_rank <= 1;
    const bool backward = problem_.backward() && problem_.has(kOut) && !plan_.shares_sums &&
                          !problem_.frozen && !problem_.distributed;
    if (rows_are_sets() && (forward || backward)) plan_.route = Route::kRows;
    plan_.masks_rows = plan_.route == Route::kRows && layout_.row_rank <= 1 && masks_whole_rows();

    plan_.short_sets =
        has_short_sets(problem_, layout_, plan_.lanes) && plan_.compute == Type::kF32 &&
        !problem_.masked() &&
        (one_pass || (problem_.backward() && !problem_.frozen && !problem_.distributed));
    // Their sums never reach the doubles in which shared ones are weighed.
    if (plan_.short_sets) plan_.shares_sums = false;
  }

  bool repeating_gamma_pays() const {
    // An unzipped gamma serves only rows of one length.
    if (plan_.trims) return false;
    if (plan_.route != Route::kRows || !problem_.forward() || problem_.kind == Kind::kStandard ||
        problem_.has_any({kBeta, kPostAdd}) || is_clamp(problem_.activation) ||
        plan_.compute == Type::kF64 || size_ < 2 * kElementsPerThread)
      return false;
    if (problem_.has(kGamma) && (addressing(kGamma).by_row ||
                                 plan_.tiles.has_axis(problem_.views[kGamma], /*moving=*/true)))
      return false;
    return layout_.cols() <= (plan_.storage == Type::kF32 ? kMostRepeated : kMostRepeatedIn16Bits);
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
    if (problem_.kind != Kind::kStandard || (rows_are_sets() && !problem_.of_images))
      return Pilot::kNone;
    const bool by_set = plan_.slots == plan_.sets || plan_.joined_rows > 1;
    const bool enough =
        plan_.blocks.size == 1 || 2 * layout_.rows() * layout_.cols() >= kSampleSize * plan_.sets;
    if (by_set && enough && !problem_.masked()) return Pilot::kSample;
    return problem_.set_size >= kLeastSummedPilot ? Pilot::kSums : Pilot::kNone;
  }

  bool can_sum_sets_apart() const {
    if (problem_.masked() || plan_.compute == Type::kF64 || plan_.sets == 1 || layout_.has_panels ||
        problem_.set_size < kLeastApartSet || !plan_.slots_adjoin)
      return false;
    // A first try around 0 mostly fails for all sets or for none.
    return plan_.pilot != Pilot::kNone || problem_.backward();
  }

  bool can_batch_sets() const {
    return problem_.backward() && problem_.has(kOut) && !problem_.frozen && !problem_.masked() &&
           !plan_.gates && plan_.storage == Type::kF32 && plan_.shares_sums &&
           layout_.slots == By::kRow && plan_.blocks.size == 1 && plan_.slots_adjoin &&
           problem_.set_size >= kLeastBatchedSet && kernels_.differentiate_sets != nullptr;
  }

  // Eight wide rows of x and of dy, and as many that are prefetched, push each other out of L1. A
  // page of each gains up to a third. Slow loops would lose a sixth by loading their scales
  // oftener.
  int64_t choose_bundle() const {
    if (!problem_.backward() || layout_.slots != By::kColumn || !plan_.shares_sums) return kStrands;
    // Listed rows go eight at a time, and share their chains with the other blocks.
    if (problem_.masked()) return kStrands;
    const int64_t size = size_of(plan_.type_in_loops(kX));
    const bool plain = size == 4 && problem_.activation == Activation::kNone;
    const bool far = size_ * size >= kBeyondL3Bytes;
    if (!plain && !(far && plan_.lanes * size_of(plan_.compute) >= kCacheLine)) return kStrands;
    return std::clamp<int64_t>(ceil_div(kPageBytes, layout_.panel_cols() * size), far ? 2 : 4,
                               kStrands);
  }

  void choose_rounds() {
    plan_.bundle = choose_bundle();
    plan_.joined_rows = joinable_rows();
    plan_.pilot = choose_pilot();
    plan_.sums_sets_apart = can_sum_sets_apart();
    plan_.can_batch_sets = can_batch_sets();
    if (plan_.blocks.size == 1) return;
    // A block that is copied or computed would be so whole, for the sake of its sample.
    const bool in_place = problem_.views[kX].type == plan_.type_in_loops(kX) &&
                          addressing(kX).is_rows() &&
                          (!plan_.adds || (problem_.has(kStoredSum) && !problem_.distributed));
    plan_.sums_sets_apart &= in_place;
    if (in_place && !nest_.rows_stand_alone) plan_.sampled_blocks = kSampledBlocks;
    const int64_t block = layout_.rows() * layout_.cols();
    plan_.round = std::max(kRoundElements, kRoundSetElements * plan_.sets) / block;
    if (nest_.rows_stand_alone) plan_.round = kRoundElements / layout_.cols();
    // One block of pixels is a poor guide to the next, and among many channels some always stray.
    // A stored sum would have left L2 by the end of such a round.
    if (layout_.slots == By::kColumn && !plan_.adds)
      plan_.round =
          std::max(plan_.round, std::min(plan_.sampled_blocks, kMostColumnRows / layout_.rows()));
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
