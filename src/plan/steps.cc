#include "plan/steps.h"

#include <algorithm>

namespace axn {
namespace {

// The tiles of a tensor with fewer elements could be what keeps the call off the stack.
constexpr int64_t kLeastKept = 4096;
// What a slot's tables take beyond the 128 bytes that its set or its parameter is allowed.
constexpr int64_t kTableBytesPerSlot = 192;

class StepPlanner {
 public:
  StepPlanner(const Problem& problem, const Nest& nest, const Kernels& kernels, Plan& plan)
      : problem_(problem), nest_(nest), kernels_(kernels), plan_(plan) {}

  Constraints choose(bool one_pass) {
    choose_steps_and_types();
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
    const bool keeps_gates = plan_.gates && has_second_pass() && !can_stash();
    return {plan_.storage, plan_.lanes, has_steps,  one_pass, holds_sum || spares_gate,
            plan_.narrow,  widens,      keeps_gates};
  }

  void settle() {
    plan_.sums_gate = sums_may_gate() && plan_.shares_sums && plan_.parameters == layout_.slots &&
                      all_fill_rows(problem_.present & kData);
    plan_.stashes = plan_.sums_gate ||
                    (plan_.gates && plan_.blocks.size > 1 && has_second_pass() && can_stash());
    if (plan_.blocks.size > 1 && size_ > kLeastKept) keep_tiles();
    if (plan_.narrow.any() && !has_mixed_loops()) plan_.narrow = {};
    plan_.residual_is_bias = problem_.has(kResidual) && !problem_.has(kBias) &&
                             plan_.storage == plan_.compute && !addressing(kResidual).by_column;
    if (adds_narrow()) plan_.summands = problem_.views[kX].type;
    plan_.activation_narrows = activation_can_narrow();
    plan_.unzips_parameters = unzipping_pays();
    plan_.unzips_columns = unzipping_columns_pays();
  }

 private:
  Addressing addressing(Operand operand) const {
    return layout_.addressing(problem_, problem_.views[operand]);
  }

  // As in batch, group and instance norm.
  bool by_channel() const {
    return problem_.grouped || !varies_in_sets(problem_, nest_, {kGamma, kBeta});
  }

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
    return gates_alike() && by_channel() && has_second_pass() && can_stash() &&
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
    const bool takes_dy = is_bf16(kDy) || (has_narrow_loops(kDy) && kernels_.takes_f16_dy);
    if (takes_dy && !plan_.gates) return {kDy};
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
      return plan_.parameters == layout_.slots;
    if (problem_.forward()) return true;
    if (plan_.route == Route::kPasses) return plan_.shares_sums;
    for (const Operand gradient : problem_.present& kGradients) {
      if (!addressing(gradient).by_column) return false;
    }
    return true;
  }

  // Whether a tile goes from its sums straight on to its output.
  bool has_second_pass() const {
    return problem_.has(kOut) && !problem_.frozen && !problem_.distributed;
  }

  // An output can keep them only if it holds them exactly, and nothing in it is still needed.
  bool can_stash() const {
    const View& stash = problem_.views[plan_.stash];
    return (stash.type == plan_.compute || plan_.narrow.has(kDy)) &&
           !(problem_.has(kDsum) && problem_.views[kDsum].data == stash.data);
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

  // Patches of bf16 need the copies. A tiny tensor has no room for them on the stack.
  bool unzipping_columns_pays() const {
    constexpr int64_t kTiny = 256;
    return layout_.slots == By::kColumn && plan_.type_in_loops(kX) == Type::kBF16 &&
           kernels_.unzip != nullptr && problem_.has(kOut) && size_ > kTiny;
  }

  // What the second pass would compute or gather again waits in scratch, as far as that has room.
  void keep_tiles() {
    const int64_t block = plan_.block_bytes(),
                  taken = most_copies(problem_, plan_.shares_sums) * block +
                          plan_.slots * kTableBytesPerSlot;
    // Each block has room for a vector more.
    const int64_t padded = round_up(block + plan_.lanes * size_of(plan_.compute), kCacheLine);
    int64_t tiles = (kCopiedBytes - taken) / padded / plan_.blocks.size;
    plan_.keeps_gates =
        plan_.gates && !plan_.stashes && plan_.blocks.size * block <= kKeptGateBytes && tiles-- > 0;
    for (const Operand input : read_twice()) {
      const Addressing lie = layout_.addressing(problem_, problem_.views[input], /*by_panel=*/true);
      if (!lie.is_rows() && lie.by_row && tiles-- > 0) plan_.keeps_copies.add(input);
    }
  }

  // A y_scale has a pass after the one that writes over x's copy.
  Operands read_twice() const {
    if (!has_second_pass() || plan_.adds || problem_.has(kYScale)) return {};
    return problem_.backward() && !plan_.gates ? Operands{kX, kDy} : Operands{kX};
  }

  const Problem& problem_;
  const Nest& nest_;
  const Kernels& kernels_;
  Plan& plan_;
  const Layout& layout_ = plan_.layout;
  const int64_t size_ = problem_.sets * problem_.set_size;
};

}  // namespace

Constraints choose_steps(const Problem& problem, const Nest& nest, const Kernels& kernels,
                         bool one_pass, Plan& plan) {
  return StepPlanner(problem, nest, kernels, plan).choose(one_pass);
}

void settle_steps(const Problem& problem, const Nest& nest, const Kernels& kernels, Plan& plan) {
  StepPlanner(problem, nest, kernels, plan).settle();
}

}  // namespace axn
