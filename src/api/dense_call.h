// Reads a forward call whose operands are all small and dense, without refusing anything: what it
// does not plainly know to be valid is left to the binder.
#pragma once

#include <utility>

#include "api/views.h"
#include "plan/layout.h"

namespace axn {

class DenseCall {
 public:
  struct Dense {
    std::byte* data;
    uintptr_t bytes;
    int64_t rows, cols;  // 1 where it broadcasts
    // Each row of a parameter serves so many of x's in turn. After the last, they start again.
    int64_t served;
    Type type;
  };

  explicit DenseCall(int64_t most_elements) : most_elements_(most_elements) {}

  // Whether every operand is dense, of a shape and a type that this can take, and apart from the
  // outputs or in place of one.
  bool read(const axn_forward_args& args) {
    return read_all(args, std::make_index_sequence<std::size(kForwardArguments)>());
  }

  int64_t rows() const { return rows_; }
  int64_t cols() const { return cols_; }
  Operands present() const { return present_; }
  bool has(Operand operand) const { return present_.has(operand); }
  const Dense& operator[](Operand operand) const { return operands_[operand]; }

 private:
  static constexpr Operands kUnknown = {kMask, kRunningMean, kRunningVar};

  // Unrolled, so that each row of the table costs what a check written for it would.
  template <size_t... kRows>
  bool read_all(const axn_forward_args& args, std::index_sequence<kRows...>) {
    return ((args.*kForwardArguments[kRows].field != nullptr
                 ? read_row<kRows>(args.*kForwardArguments[kRows].field)
                 : !kForwardArguments[kRows].required) &&
            ...);
  }

  template <size_t kRow>
  AXN_INLINE bool read_row(const axn_tensor* tensor) {
    constexpr Rule kRule = kForwardArguments[kRow].rule;
    if (kUnknown.has(kRule.operand) || tensor->rank < 0 || tensor->rank > AXN_MAX_RANK)
      return false;
    constexpr bool kFullSized =
        kRule.shaped == Shaped::kLikeX || kRule.shaped == Shaped::kBroadcast;
    const bool like_x = kFullSized && lies_like_x(*tensor);
    const int64_t size = like_x ? size_ : dense_size(*tensor);
    if (size == 0 || size > most_elements_ || !kRule.types.has(tensor->dtype)) return false;
    Dense& dense = operands_[kRule.operand];
    dense = {static_cast<std::byte*>(tensor->data), 0, 1, 1, 1, type_of(tensor->dtype)};
    const auto element = static_cast<uintptr_t>(size_of(dense.type));
    const auto address = reinterpret_cast<uintptr_t>(tensor->data);
    dense.bytes = static_cast<uintptr_t>(size) * element;
    if (address == 0 || (address & (element - 1)) != 0 || dense.bytes > ~address) return false;
    if (!is_apart(dense, kRule)) return false;
    present_.add(kRule.operand);
    if (kRule.access != Access::kRead) written_.add(kRule.operand);

    if constexpr (kRule.shaped == Shaped::kInput) {
      x_ = tensor, size_ = size;
      if (tensor->rank == 0) return false;
      cols_ = tensor->shape[tensor->rank - 1];
      for (int axis = 0; axis + 1 < tensor->rank; ++axis) rows_ *= tensor->shape[axis];
      return rows_ <= kMostSmallCallRows && dense.type != Type::kF64;
    } else if constexpr (kRule.shaped == Shaped::kParameter) {
      return read_parameter(*tensor, size, dense);
    } else if constexpr (kRule.shaped == Shaped::kBroadcast) {
      if (like_x) dense.rows = rows_, dense.cols = cols_;
      return tensor->rank == x_->rank && tensor->dtype == x_->dtype &&
             (like_x || (read_parameter(*tensor, size, dense) && dense.cols == cols_));
    } else if constexpr (kRule.shaped == Shaped::kStatistic) {
      return size == rows_ &&
             (tensor->rank == 1 ||
              (tensor->rank >= x_->rank - 1 && tensor->rank <= x_->rank && leads_like_x(*tensor)));
    } else {
      return like_x && (tensor->dtype == x_->dtype || kRule.operand == kOut);
    }
  }

  AXN_INLINE bool lies_like_x(const axn_tensor& tensor) const {
    if (tensor.rank != x_->rank) return false;
    for (int axis = 0; axis < tensor.rank; ++axis) {
      const int64_t extent = x_->shape[axis];
      if (tensor.shape[axis] != extent) return false;
      if (tensor.strides[axis] != x_->strides[axis] && extent != 1) return false;
    }
    return true;
  }

  // Whether it has x's extents on all of x's axes but the last.
  bool leads_like_x(const axn_tensor& tensor) const {
    bool same = true;
    for (int axis = 0; axis + 1 < x_->rank; ++axis) same &= tensor.shape[axis] == x_->shape[axis];
    return same;
  }

  AXN_INLINE bool read_parameter(const axn_tensor& tensor, int64_t size, Dense& dense) const {
    if (size == 1) return true;
    if (tensor.rank != 1 && tensor.rank != x_->rank) return false;
    dense.cols = tensor.shape[tensor.rank - 1];
    if (dense.cols != 1 && dense.cols != cols_) return false;
    if (size == dense.cols) return true;
    // It may broadcast along the tokens: after the samples as in adaLN, or before the heads.
    int axis = x_->rank - 2;
    for (dense.served = 1; axis >= 0 && tensor.shape[axis] == 1; --axis)
      dense.served *= x_->shape[axis];
    for (; axis >= 0 && tensor.shape[axis] == x_->shape[axis]; --axis)
      dense.rows *= tensor.shape[axis];
    return dense.rows * dense.cols == size;
  }

  // From the operands before it. The table lists an output after those that it may replace.
  AXN_INLINE bool is_apart(const Dense& dense, const Rule& rule) const {
    for (const Operand operand : rule.access == Access::kRead ? written_ : present_) {
      const Dense& other = operands_[operand];
      const auto gap =
          reinterpret_cast<uintptr_t>(other.data) - reinterpret_cast<uintptr_t>(dense.data);
      if (gap >= dense.bytes && 0 - gap >= other.bytes) continue;
      if (gap != 0 || !rule.replaces.has(operand) || other.bytes != dense.bytes ||
          other.type != dense.type)
        return false;
    }
    return true;
  }

  const int64_t most_elements_;
  const axn_tensor* x_ = nullptr;
  int64_t size_ = 0, rows_ = 1, cols_ = 0;
  Operands present_, written_;
  std::array<Dense, kOperands> operands_;
};

}  // namespace axn
