#include "api/small.h"

#include <utility>

#include "api/refuse.h"
#include "api/settings.h"
#include "api/views.h"
#include "run/arena.h"
#include "run/float_mode.h"
#include "run/norm.h"

namespace axn {
namespace {

// Beyond these, the general route's set-up is under a tenth of a call, or threads may help.
constexpr int64_t kMostElements = 16384, kMostRows = 128;
// Up to this width, the general route can take over after the addition without allocating.
constexpr int64_t kWidestSum = 4096;

constexpr Operands kKnown = {kX, kOut, kResidual, kStoredSum, kGamma, kBeta, kSetMean, kSetSpread};

class SmallCall {
 public:
  // Whether every operand is dense, of a shape and a type that this can take, and apart from the
  // outputs or in place of one.
  bool read(const axn_forward_args& args) {
    return read_all(args, std::make_index_sequence<std::size(kForwardArguments)>()) &&
           (!present_.has(kStoredSum) || present_.has(kResidual)) && are_apart();
  }

  Small run(const Kernels& kernels, const Arithmetic& arithmetic) const;

 private:
  struct Dense {
    std::byte* data;
    uintptr_t bytes;
    int64_t rows, cols;  // each is 1 where it broadcasts
    Type type;
    Operands replaces;
  };

  // Unrolled, so that each row of the table costs what a check written for it would.
  template <size_t... kRows>
  bool read_all(const axn_forward_args& args, std::index_sequence<kRows...>) {
    return (read_row<kRows>(args.*kForwardArguments[kRows].field) && ...);
  }

  template <size_t kRow>
  bool read_row(const axn_tensor* tensor) {
    constexpr Rule kRule = kForwardArguments[kRow].rule;
    if (tensor == nullptr) return !kForwardArguments[kRow].required;
    if (!kKnown.has(kRule.operand) || tensor->rank < 0 || tensor->rank > AXN_MAX_RANK) return false;
    const int64_t size = dense_size(*tensor);
    if (size == 0 || size > kMostElements || !kFloats.has(tensor->dtype)) return false;
    Dense& dense = operands_[kRule.operand];
    dense = {
        static_cast<std::byte*>(tensor->data), 0, 1, 1, type_of(tensor->dtype), kRule.replaces};
    const auto element = static_cast<uintptr_t>(size_of(dense.type));
    const auto address = reinterpret_cast<uintptr_t>(tensor->data);
    dense.bytes = static_cast<uintptr_t>(size) * element;
    if (address == 0 || (address & (element - 1)) != 0 || dense.bytes > ~address) return false;
    present_.add(kRule.operand);
    if (kRule.access != Access::kRead) written_.add(kRule.operand);

    if constexpr (kRule.shaped == Shaped::kInput) {
      x_ = tensor, size_ = size;
      if (tensor->rank == 0) return false;
      cols_ = tensor->shape[tensor->rank - 1];
      for (int axis = 0; axis + 1 < tensor->rank; ++axis) rows_ *= tensor->shape[axis];
      return rows_ <= kMostRows && dense.type != Type::kF64;
    } else if constexpr (kRule.shaped == Shaped::kParameter) {
      return read_parameter(*tensor, size, dense);
    } else if constexpr (kRule.shaped == Shaped::kStatistic) {
      return size == rows_ &&
             (tensor->rank == 1 ||
              (tensor->rank >= x_->rank - 1 && tensor->rank <= x_->rank && leads_like_x(*tensor)));
    } else {
      return size == size_ && tensor->dtype == x_->dtype && tensor->rank == x_->rank &&
             leads_like_x(*tensor);
    }
  }

  // Whether it has x's extents on all of x's axes but the last.
  bool leads_like_x(const axn_tensor& tensor) const {
    bool same = true;
    for (int axis = 0; axis + 1 < x_->rank; ++axis) same &= tensor.shape[axis] == x_->shape[axis];
    return same;
  }

  bool read_parameter(const axn_tensor& tensor, int64_t size, Dense& dense) const {
    if (size == 1) return true;
    if (tensor.rank != 1 && tensor.rank != x_->rank) return false;
    dense.cols = tensor.shape[tensor.rank - 1];
    if (dense.cols != 1 && dense.cols != cols_) return false;
    if (size == dense.cols) return true;
    dense.rows = rows_;
    return leads_like_x(tensor);
  }

  bool are_apart() const {
    for (const Operand written : written_) {
      const Dense& output = operands_[written];
      for (const Operand operand : present_) {
        const Dense& other = operands_[operand];
        const auto gap =
            reinterpret_cast<uintptr_t>(other.data) - reinterpret_cast<uintptr_t>(output.data);
        const bool apart = gap >= output.bytes && 0 - gap >= other.bytes;
        if (!apart && operand != written && !(gap == 0 && output.replaces.has(operand)))
          return false;
      }
    }
    return true;
  }

  Rows rows_of(Operand operand) const {
    return {operands_[operand].data, cols_ * size_of(operands_[operand].type)};
  }

  bool varies_by_column(Operand operand) const {
    return present_.has(operand) && operands_[operand].cols > 1;
  }

  Rows parameter(const Kernels& kernels, Operand operand, double offset, By by, Arena& arena) const;

  const axn_tensor* x_ = nullptr;
  int64_t size_ = 0, rows_ = 1, cols_ = 0;
  Operands present_, written_;
  std::array<Dense, kOperands> operands_;
};

// As the loops need it, or null if there is no room for that.
Rows SmallCall::parameter(const Kernels& kernels, Operand operand, double offset, By by,
                          Arena& arena) const {
  constexpr int64_t kSize = sizeof(float);
  const Dense absent{neutral_parameter(operand, Type::kF32), 0, 1, 1, Type::kF32, {}};
  const Dense& dense = present_.has(operand) ? operands_[operand] : absent;
  Rows values{dense.data, dense.rows > 1 ? dense.cols * kSize : 0};
  if (dense.type != Type::kF32 || offset != 0) {
    values.data = arena.take(dense.rows * dense.cols * kSize);
    if (!arena.fits()) return {};
    kernels.convert({dense.data, 0}, dense.type, values, Type::kF32, 1, dense.rows * dense.cols,
                    offset);
  }
  if (by == By::kRow || dense.cols > 1) return values;
  const Rows repeated{arena.take((dense.rows * cols_ + kernels.lanes(Type::kF32)) * kSize),
                      dense.rows > 1 ? cols_ * kSize : 0};
  if (arena.fits()) kernels.repeat(values, repeated, dense.rows, cols_, kSize);
  return repeated;
}

Small SmallCall::run(const Kernels& kernels, const Arithmetic& arithmetic) const {
  Block block;
  block.type = operands_[kX].type;
  const int64_t lanes = kernels.lanes(Type::kF32);
  const bool adds = present_.has(kResidual), stores_sum = present_.has(kStoredSum);
  if (cols_ < std::max<int64_t>(lanes, 2) || !kernels.has_loops(block.type))
    return Small::kDeclined;
  // Without an output of its own the sum waits in y, which must not round it.
  if (adds && !stores_sum && block.type != Type::kF32) return Small::kDeclined;
  if (adds && cols_ > kWidestSum) return Small::kDeclined;

  alignas(kAlignment) std::byte stack[kStackScratch];
  Arena arena(stack, kStackScratch);
  const Table tables = arena.take_table(kSumRows + kMomentRows + kStatRows, rows_, lanes);
  block.scales = arena.take_rows(kScaleRows, rows_, lanes, sizeof(float));

  block.rows = rows_, block.cols = cols_;
  block.parameters = varies_by_column(kGamma) || varies_by_column(kBeta) ? By::kColumn : By::kRow;
  block.only_scales = arithmetic.kind != Kind::kStandard && !present_.has(kBeta);
  const double offset = present_.has(kGamma) ? arithmetic.gamma_offset : 0;
  block.beta = block.gamma = parameter(kernels, kGamma, offset, block.parameters, arena);
  if (!block.only_scales || block.parameters == By::kRow) {
    block.beta = parameter(kernels, kBeta, 0, block.parameters, arena);
  }
  if (!arena.fits()) return Small::kDeclined;
  const Sets sets{tables,
                  {tables[kSumRows], tables.pitch},
                  {tables[kSumRows + kMomentRows], tables.pitch},
                  block.scales};

  block.x = rows_of(kX);
  const Summands summands{block.x, {adds ? rows_of(kResidual) : Rows{}, -1}, {}};
  if (adds) block.x = rows_of(stores_sum ? kStoredSum : kOut);
  // All scales come first, so that the general route still has x if a row needs guarding.
  const Norm norm = make_norm(arithmetic, Type::kF32, cols_, By::kRow, lanes, false);
  if (kernels.normalize_rows(block, norm, sets, adds ? &summands : nullptr) < rows_)
    return adds ? Small::kSummed : Small::kDeclined;
  block.out = rows_of(kOut);
  kernels.write_output(block);
  for (const Operand operand : present_& Operands{kSetMean, kSetSpread}) {
    kernels.convert({as_bytes(sets.stats[operand == kSetMean ? kCentre : kFactor]), 0}, Type::kF64,
                    {operands_[operand].data, 0}, operands_[operand].type, 1, rows_, 0);
  }
  return Small::kDone;
}

}  // namespace

Small forward_small(const axn_op* op, const axn_forward_args* args, const axn_exec& exec) {
  if (op == nullptr || args == nullptr || exec.all_gather != nullptr ||
      op->sets != AXN_OVER_TRAILING || op->count != 1 || op->stats != AXN_STATS_BATCH ||
      op->activation != AXN_NO_ACTIVATION || op->skip_nan != 0 || !is_zero(args->reserved)) {
    return Small::kDeclined;
  }
  SmallCall call;
  if (!call.read(*args)) return Small::kDeclined;
  const DefaultFloatMode mode;
  const Kernels* kernels = nullptr;
  Arithmetic arithmetic;
  const bool valid = read_exec(exec, kernels) == AXN_OK && check_op(op) == AXN_OK &&
                     read_arithmetic(*op, arithmetic) == AXN_OK;
  return valid ? call.run(*kernels, arithmetic) : Small::kDeclined;
}

}  // namespace axn
