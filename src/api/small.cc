#include "api/small.h"

#include <algorithm>
#include <cstring>

#include "api/dense_call.h"
#include "api/refuse.h"
#include "api/settings.h"
#include "run/arena.h"
#include "run/float_mode.h"
#include "run/hints.h"
#include "run/norm.h"
#include "run/quantize.h"
#include "run/strips.h"

namespace axn {
namespace {

// Up to this width, the general route converts both parameters on the stack.
constexpr int64_t kWidestOnStack = 4096;
// Enough for most calls. Probing all the pages of a larger frame is a tenth of one.
constexpr int64_t kUsualScratch = 11 << 10;
// Up to this many elements, going over all of them again costs less than the general route's
// set-up.
constexpr int64_t kMostRevisited = 16384;
// So many rows repay a copy of gamma with its offset, which lets the row kernel write them.
constexpr int64_t kOffsetCopyRows = 8;
constexpr int64_t kFloatSize = sizeof(float);

class SmallCall {
 public:
  SmallCall(const DenseCall& call, const Kernels& kernels, const Arithmetic& arithmetic,
            Arena arena)
      : call_(call), kernels_(kernels), arithmetic_(arithmetic), arena_(arena) {}

  Small run() {
    if (!is_served()) return Small::kDeclined;
    const Table tables = arena_.take_table(kSumRows + kMomentRows + kStatRows, rows_, lanes_);
    Block block;
    block.scales = arena_.take_rows(kScaleRows, rows_, lanes_, kFloatSize);
    // Here and below, copying one member from another would wait for the stores to that.
    block.counted = all_lanes(), block.kept = all_lanes();
    block.saves = call_.has(kSetMean) || call_.has(kSetSpread);
    load_parameters(block);
    Summands summands;
    if (adds_) load_summands(summands);
    // What becomes y, in the loops' type.
    const Rows values = converts_
                            ? Rows{arena_.take(rows_ * cols_ * kFloatSize), cols_ * kFloatSize}
                            : rows_of(kOut);
    const Rows held{holds_sum_ ? arena_.take(call_[kX].bytes) : nullptr, rows_of(kX).pitch};
    if (!arena_.fits()) return Small::kOutOfRoom;
    const Sets sets{tables,
                    {tables[kSumRows], tables.pitch},
                    {tables[kSumRows + kMomentRows], tables.pitch},
                    block.scales};

    block.x = !adds_ ? rows_of(kX) : (call_.has(kStoredSum) ? rows_of(kStoredSum) : values);
    if (holds_sum_) {
      block.type = summands.type, block.x = held;
      kernels_.add(block, summands, 0, rows_);
      block.type = type_;
    }
    const bool adds_in_rows = adds_ && !holds_sum_;
    if (widens_ && !adds_in_rows) {
      kernels_.convert(block.x, call_[kX].type, values, type_, rows_, cols_, 0);
      block.x = values;
    }
    const int64_t bytes = (2 * rows_ * size_of(type_) + kFloatSize) * cols_;
    block.out_ahead = ahead_of_near_output(type_, lanes_, bytes);
    block.takes_turns = takes_turns_in_l2(block.out_ahead, cols_ * size_of(type_));
    if (rows_ > 1 && (is_large_ || cols_ > kWidestOnStack) && type_ == Type::kF32)
      block.takes_turns |= takes_turns_in_l1(cols_, block.only_scales);
    block.takes_turns |= takes_turns_in_l3(type_, cols_, bytes);
    const bool at_once = can_write_at_once(block, values);
    if (at_once) block.out = values;
    const Small handed_over = adds_ && !converts_ ? Small::kSummed : Small::kDeclined;
    const Norm norm = make_norm(arithmetic_, Type::kF32, cols_, By::kRow, lanes_, false);
    if (normalize_block(kernels_, block, norm, sets, adds_in_rows ? &summands : nullptr) < rows_)
      return handed_over;
    block.out = values;
    if (!at_once) write_values(block);
    block.x = values;
    if (activates_) kernels_.activate(block, arithmetic_.activation, arithmetic_.negative_slope);
    if (converts_ && !convert(block, sets.sums[kSum])) return handed_over;
    if (holds_sum_) std::memcpy(call_[kStoredSum].data, held.data, call_[kX].bytes);
    if (call_.has(kSetMean)) write_sets(kSetMean, sets.stats[kCentre]);
    if (call_.has(kSetSpread)) write_sets(kSetSpread, sets.stats[kFactor]);
    return Small::kDone;
  }

 private:
  bool is_served() const {
    if (cols_ < std::max<int64_t>(lanes_, 2) || !kernels_.has_loops(call_[kX].type)) return false;
    if (recurs(kResidual) || recurs(kBias)) return false;
    const bool sums_in_y = adds_ && !call_.has(kStoredSum);
    if (is_large_ && (sums_in_y || !takes_one_pass())) return false;
    if (widens_ && call_.has(kPostAdd)) return false;
    const Type y = call_[kOut].type;
    if (y == Type::kF64 || (call_.has(kYScale) && y != Type::kI8 && y != Type::kF8)) return false;
    if (sums_in_y && call_.has(kPostAdd) && call_[kPostAdd].data == call_[kOut].data) return false;
    if (call_.has(kStoredSum) && !adds_) return false;
    return !adds_ || cols_ <= kWidestOnStack || (!sums_in_y && takes_one_pass());
  }

  // Whether the row kernel will do everything at once.
  bool takes_one_pass() const {
    for (const Operand parameter : call_.present() & Operands{kGamma, kBeta}) {
      if (call_[parameter].rows > 1) return false;
    }
    // From here on, the general route repeats such a gamma for longer rows too.
    const bool by_row = !call_.has(kGamma) || call_[kGamma].cols == 1;
    if (by_row && arithmetic_.kind != Kind::kStandard && rows_ * cols_ >= 2 * kElementsPerThread)
      return false;
    // The general route would unzip the parameters, and so could not take over without allocating.
    if (type_ == Type::kBF16 && rows_ >= kLeastUnzippedRows && kernels_.gains_by_unzip())
      return false;
    const Operand summed = call_.has(kStoredSum) ? kStoredSum : kX;
    return !fuses_ && !activates_ && !converts_ && parameters_fit_stack() &&
           call_[summed].data != call_[kOut].data;
  }

  // On the general route, which would also cut longer rows.
  bool parameters_fit_stack() const {
    const auto copies = [&](Operand operand, double offset) {
      const bool in_place = call_.has(operand) && call_[operand].type == Type::kF32 &&
                            call_[operand].cols == cols_ && offset == 0;
      return in_place ? 0 : cols_;
    };
    return cols_ <= kLongestRow &&
           copies(kGamma, arithmetic_.gamma_offset) + copies(kBeta, 0) <= 2 * kWidestOnStack;
  }

  Rows rows_of(Operand operand) const {
    return {call_[operand].data, cols_ * size_of(call_[operand].type)};
  }

  // As the loops need it, if the arena has room for that.
  Rows parameter(Operand operand, double offset, By by) {
    const DenseCall::Dense absent{neutral_parameter(operand, Type::kF32), 0, 1, 1, 1, Type::kF32};
    const DenseCall::Dense& dense = call_.has(operand) ? call_[operand] : absent;
    Rows values{dense.data, dense.rows > 1 ? dense.cols * kFloatSize : 0};
    if (dense.type != Type::kF32 || offset != 0) {
      values.data = arena_.take(dense.rows * dense.cols * kFloatSize);
      if (!arena_.fits()) return {};
      kernels_.convert({dense.data, 0}, dense.type, values, Type::kF32, 1, dense.rows * dense.cols,
                       offset);
    }
    if (by == By::kRow || dense.cols > 1) return values;
    const Rows repeated{arena_.take((dense.rows * cols_ + lanes_) * kFloatSize),
                        dense.rows > 1 ? cols_ * kFloatSize : 0};
    if (arena_.fits()) kernels_.repeat(values, repeated, dense.rows, cols_, kFloatSize);
    return repeated;
  }

  void load_parameters(Block& block) {
    const auto varies = [&](Operand operand) {
      return call_.has(operand) && call_[operand].cols > 1;
    };
    const int64_t gamma_rows = call_.has(kGamma) ? call_[kGamma].rows : 1;
    block.type = type_;
    block.rows = rows_, block.cols = cols_;
    block.only_scales = arithmetic_.kind != Kind::kStandard && !call_.has(kBeta);
    const bool repeats =
        block.only_scales && !fuses_ && gamma_rows == 1 && rows_ > 1 && cols_ <= kMostRepeated;
    block.parameters = varies(kGamma) || varies(kBeta) || repeats ? By::kColumn : By::kRow;
    const double offset = call_.has(kGamma) ? arithmetic_.gamma_offset : 0;
    // A gamma that needs no copy for another reason takes its offset in the loop.
    if (varies(kGamma) && call_[kGamma].type == Type::kF32 && !fuses_ && !is_large_ &&
        rows_ < kOffsetCopyRows * gamma_rows)
      block.gamma_offset = offset;
    const Rows gamma = parameter(kGamma, offset - block.gamma_offset, block.parameters);
    block.gamma = gamma, block.beta = gamma;
    if (!block.only_scales || block.parameters == By::kRow || fuses_) {
      block.beta = parameter(kBeta, 0, block.parameters);
    }
  }

  void load_summands(Summands& summands) {
    summands.type = call_[kX].type, summands.x = rows_of(kX);
    if (call_.has(kResidual)) {
      summands.residual = {rows_of(kResidual), -1};
      if (call_[kResidual].rows == 1) summands.residual.pitch = 0;
    }
    if (call_.has(kBias)) summands.bias = {parameter(kBias, 0, By::kColumn), -1};
  }

  void write_values(Block& block) const {
    if (fuses_) {
      block.extras = Extras::kFused;
      block.clamps = is_clamp(arithmetic_.activation);
      block.ceiling = ceiling_of(arithmetic_.activation);
      if (call_.has(kPostAdd)) block.addend = rows_of(kPostAdd);
      // A guarded loop may stand in for a fused one.
      std::fill_n(block.scales.row<float>(kPrescale), rows_, 1.F);
    }
    if (block.gamma_offset != 0) block.extras = Extras::kOffset;
    recurs(kGamma) || recurs(kBeta) ? write_in_slices(block) : kernels_.write_output(block);
  }

  // Otherwise all scales come first. If a row needs guarding, the general route starts again: it
  // must still have x, and must not run out of memory once some of y is written.
  bool can_write_at_once(const Block& block, Rows values) const {
    if (fuses_ || block.gamma_offset != 0) return false;
    // The row kernel has no plain loop for parameters by row, and one row gains nothing from it.
    if (rows_ == 1 && block.parameters == By::kRow) return false;
    return rows_ == 1 ||
           (values.data != block.x.data && (cols_ <= kWidestOnStack || takes_one_pass()) &&
            (block.gamma.pitch | block.beta.pitch) == 0);
  }

  // Whether each of its rows serves several of x's, though not all.
  bool recurs(Operand operand) const {
    return call_.has(operand) && call_[operand].rows > 1 && call_[operand].rows < rows_;
  }

  // How many of x's rows find theirs of a parameter evenly spaced.
  int64_t even_rows(Operand operand) const {
    if (!recurs(operand)) return rows_;
    return call_[operand].served == 1 ? call_[operand].rows : call_[operand].served;
  }

  // Those from row `first` of x on.
  Rows rows_from(int64_t first, Operand operand, Rows all) const {
    if (!call_.has(operand)) return {all.data, 0};
    if (!recurs(operand)) return {all.row(first), all.pitch};
    const DenseCall::Dense& dense = call_[operand];
    return {all.row(first / dense.served % dense.rows), dense.served == 1 ? all.pitch : 0};
  }

  void write_in_slices(const Block& block) const {
    // Each is a product of x's last leading extents, so the smaller divides the larger.
    const int64_t each = std::min(even_rows(kGamma), even_rows(kBeta));
    Block slice = block.row_slice(0, each);
    for (int64_t first = 0; first < rows_; first += each) {
      slice.x.data = block.x.row(first), slice.out.data = block.out.row(first);
      slice.addend.data = block.addend.row(first);
      slice.scales.data = block.scales.data + first * kFloatSize;
      slice.gamma = rows_from(first, kGamma, block.gamma);
      slice.beta = rows_from(first, kBeta, block.beta);
      kernels_.write_output(slice);
    }
  }

  // From the values to y. Returns false, having written nothing, if a row's scale is tiny.
  bool convert(Block& block, double* largest) const {
    const Type y = call_[kOut].type;
    block.out = rows_of(kOut);
    if (!call_.has(kYScale)) {
      kernels_.convert(block.x, Type::kF32, block.out, y, rows_, cols_, 0);
      return true;
    }
    std::fill_n(largest, rows_, 0.0);
    kernels_.find_largest(block, largest);
    float* const factors = block.scales.row<float>(kMeanG);
    for (int64_t r = 0; r < rows_; ++r) {
      if (lift<float>(largest[r]) != 1) return false;
      factors[r] = static_cast<float>(quantizing_factor(largest[r], y));
      largest[r] = y_scale(largest[r], y);
    }
    kernels_.scale(block, as_bytes(factors), y);
    write_sets(kYScale, largest);
    return true;
  }

  void write_sets(Operand operand, const double* values) const {
    if (call_[operand].type == Type::kF32) {
      std::copy_n(values, rows_, reinterpret_cast<float*>(call_[operand].data));
      return;
    }
    kernels_.convert({as_bytes(values), 0}, Type::kF64, {call_[operand].data, 0},
                     call_[operand].type, 1, rows_, 0);
  }

  const DenseCall& call_;
  const Kernels& kernels_;
  const Arithmetic& arithmetic_;
  Arena arena_;
  const int64_t rows_ = call_.rows(), cols_ = call_.cols(), lanes_ = kernels_.lanes(Type::kF32);
  const bool is_large_ = rows_ * cols_ > kMostRevisited;
  const bool adds_ = call_.has(kResidual) || call_.has(kBias);
  const bool fuses_ = call_.has(kPostAdd) || is_clamp(arithmetic_.activation);
  const bool activates_ =
      arithmetic_.activation != Activation::kNone && !is_clamp(arithmetic_.activation);
  // Steps work on f32, and a sum without an output of its own must not be rounded.
  const bool widens_ =
      call_[kX].type != Type::kF32 &&
      (activates_ || call_[kOut].type != call_[kX].type || (adds_ && !call_.has(kStoredSum)));
  const Type type_ = widens_ ? Type::kF32 : call_[kX].type;  // of the loops
  const bool converts_ = widens_ || call_[kOut].type != type_;
  // Once the sum is written, the general route must be able to take over without allocating. With a
  // conversion it cannot, so the sum waits in scratch until nothing can fail.
  const bool holds_sum_ = converts_ && call_.has(kStoredSum);
};

// Beyond this, threads may help, or the general route's set-up is a small part of a call.
int64_t most_elements(const axn_op& op, const axn_exec& exec) {
  if (exec.threads == 1) return kNearBytes / (2 * kFloatSize);
  return 2 * (op.kind == AXN_STANDARD ? kElementsPerThread : kScaledElementsPerThread) - 1;
}

template <int64_t kBytes>
AXN_NOINLINE Small run_in(const DenseCall& call, const Kernels& kernels,
                          const Arithmetic& arithmetic) {
  alignas(kAlignment) std::byte scratch[kBytes];
  return SmallCall(call, kernels, arithmetic, Arena(scratch, kBytes)).run();
}

}  // namespace

Small forward_small(const axn_op* op, const axn_forward_args* args, const axn_exec& exec) {
  if (op == nullptr || args == nullptr || exec.all_gather != nullptr ||
      op->sets != AXN_OVER_TRAILING || op->count != 1 || op->stats != AXN_STATS_BATCH ||
      op->skip_nan != 0 || !is_zero(args->reserved)) {
    return Small::kDeclined;
  }
  DenseCall call(most_elements(*op, exec));
  if (!call.read(*args)) return Small::kDeclined;
  const DefaultFloatMode mode;
  const Kernels* kernels = nullptr;
  Arithmetic arithmetic;
  const bool valid = read_exec(exec, kernels) == AXN_OK && check_op(op) == AXN_OK &&
                     read_arithmetic(*op, arithmetic) == AXN_OK;
  if (!valid) return Small::kDeclined;
  Small progress = run_in<kUsualScratch>(call, *kernels, arithmetic);
  if (progress == Small::kOutOfRoom) progress = run_in<kStackScratch>(call, *kernels, arithmetic);
  return progress;
}

}  // namespace axn
