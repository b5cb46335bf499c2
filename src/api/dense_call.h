// Reads a forward call whose operands are all small and dense, without refusing anything: what it
// does not plainly know to be valid is left to the binder.
#pragma once

#include <utility>

#include "api/views.h"

namespace axn {

class DenseCall {
 public:
  struct Dense {
    std::byte* data;
    uintptr_t bytes;
    int64_t rows, cols;  // 1 where it broadcasts; a parameter's row may also serve several of x's
    Type type;
    const Operands* replaces;
  };

  // Whether every operand is dense, of a shape and a type that this can take, and apart from the
  // outputs or in place of one.
  bool read(const axn_forward_args& args) {
    return read_all(args, std::make_index_sequence<std::size(kForwardArguments)>()) && are_apart();
  }

  int64_t rows() const { return rows_; }
  int64_t cols() const { return cols_; }
  Operands present() const { return present_; }
  bool has(Operand operand) const { return present_.has(operand); }
  const Dense& operator[](Operand operand) const { return operands_[operand]; }

 private:
  // Beyond these, the general route's set-up is under a tenth of a call, or threads may help.
  static constexpr int64_t kMostElements = 16384, kMostRows = 128;
  static constexpr Operands kUnknown = {kMask, kRunningMean, kRunningVar};

  // Unrolled, so that each row of the table costs what a check written for it would.
  template <size_t... kRows>
  bool read_all(const axn_forward_args& args, std::index_sequence<kRows...>) {
    return (read_row<kRows>(args.*kForwardArguments[kRows].field) && ...);
  }

  template <size_t kRow>
  bool read_row(const axn_tensor* tensor) {
    constexpr Rule kRule = kForwardArguments[kRow].rule;
    if (tensor == nullptr) return !kForwardArguments[kRow].required;
    if (kUnknown.has(kRule.operand) || tensor->rank < 0 || tensor->rank > AXN_MAX_RANK)
      return false;
    const int64_t size = dense_size(*tensor);
    if (size == 0 || size > kMostElements || !kRule.types.has(tensor->dtype)) return false;
    Dense& dense = operands_[kRule.operand];
    dense = {static_cast<std::byte*>(tensor->data), 0, 1, 1, type_of(tensor->dtype),
             &kForwardArguments[kRow].rule.replaces};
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
    } else if constexpr (kRule.shaped == Shaped::kBroadcast) {
      return tensor->rank == x_->rank && tensor->dtype == x_->dtype &&
             read_parameter(*tensor, size, dense) && dense.cols == cols_;
    } else if constexpr (kRule.shaped == Shaped::kStatistic) {
      return size == rows_ &&
             (tensor->rank == 1 ||
              (tensor->rank >= x_->rank - 1 && tensor->rank <= x_->rank && leads_like_x(*tensor)));
    } else {
      return size == size_ && (tensor->dtype == x_->dtype || kRule.operand == kOut) &&
             tensor->rank == x_->rank && leads_like_x(*tensor);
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
    // It may broadcast along x's later axes, as adaLN's does along the tokens.
    int axis = 0;
    for (; axis + 1 < x_->rank && tensor.shape[axis] == x_->shape[axis]; ++axis)
      dense.rows *= tensor.shape[axis];
    return dense.rows * dense.cols == size;
  }

  bool are_apart() const {
    for (const Operand written : written_) {
      const Dense& output = operands_[written];
      for (const Operand operand : present_) {
        const Dense& other = operands_[operand];
        const auto gap =
            reinterpret_cast<uintptr_t>(other.data) - reinterpret_cast<uintptr_t>(output.data);
        const bool apart = gap >= output.bytes && 0 - gap >= other.bytes;
        if (!apart && operand != written &&
            !(gap == 0 && output.replaces->has(operand) && other.bytes == output.bytes &&
              other.type == output.type))
          return false;
      }
    }
    return true;
  }

  const axn_tensor* x_ = nullptr;
  int64_t size_ = 0, rows_ = 1, cols_ = 0;
  Operands present_, written_;
  std::array<Dense, kOperands> operands_;
};

}  // namespace axn
