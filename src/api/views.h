// Checks what a tensor says about memory: that it can be addressed, and that no output overlaps
// itself or another operand.
#pragma once

#include <array>

#include "api/operands.h"

namespace axn {

// No address space is larger. It leaves the engine room to multiply any count or offset by the size
// of what it keeps per element or set, and by its number of cuts.
inline constexpr int64_t kMaxSize = int64_t{1} << 48;

// The two enums have one order.
inline Type type_of(axn_dtype dtype) { return static_cast<Type>(dtype - AXN_F32); }

// The elements of a row-major tensor that has any, or else 0. Nearly every tensor is one.
AXN_INLINE int64_t dense_size(const axn_tensor& tensor) {
  int64_t size = 1;
  for (int axis = tensor.rank - 1; axis >= 0; --axis) {
    const int64_t extent = tensor.shape[axis];
    if (extent == 1) continue;
    // Both factors are then small enough not to overflow.
    if (extent < 1 || (extent | size) >> 24 != 0 || tensor.strides[axis] != size) return 0;
    size *= extent;
  }
  return size;
}

// The tensors of one call.
class Views {
 public:
  // Checks one tensor, and describes it in `checked`. It and the rule must outlive this.
  axn_status add(const Rule& rule, const axn_tensor& tensor, bool written, Destination& checked);

  const axn_tensor* find(Operand operand) const {
    return present_.has(operand) ? entries_[operand].tensor : nullptr;
  }

  axn_status check_overlaps() const;

 private:
  struct Entry {
    const Rule* rule;
    const axn_tensor* tensor;
    uintptr_t begin, end;
  };

  axn_status add_strided(Entry& entry, bool written, Destination& checked);
  bool is_in_place(const Entry& output, const Entry& input) const;
  static bool interleave_apart(const Entry& a, const Entry& b);

  std::array<Entry, kOperands> entries_;
  Operands present_, written_;
};

}  // namespace axn
