// How validation says no. Every message names the argument, what came and what was expected.
#pragma once

#include <algorithm>
#include <cinttypes>
#include <cstdio>
#include <cstring>

#include "run/error.h"

#define AXN_REFUSE(...) ::axn::fail(AXN_INVALID_ARGUMENT, __VA_ARGS__)

// Returns from the caller if a check did not pass.
#define AXN_TRY(check)                                                         \
  do {                                                                         \
    if (const axn_status status_ = (check); status_ != AXN_OK) return status_; \
  } while (false)

namespace axn {

struct Shape {
  int rank = 0;
  int64_t extents[AXN_MAX_RANK + 1];

  void append(int64_t extent) { extents[rank++] = extent; }
  bool describes(const axn_tensor& tensor) const {
    bool same = tensor.rank == rank;
    for (int axis = 0; same && axis < rank; ++axis) same = extents[axis] == tensor.shape[axis];
    return same;
  }
};

// A shape as text, such as "(2, 3)".
class ShapeText {
 public:
  AXN_COLD ShapeText(const int64_t* extents, int rank) {
    char* end = text_;
    for (int i = 0; i < rank; ++i) {
      end += std::snprintf(end, kPerExtent + 1, "%s%" PRId64, i == 0 ? "(" : ", ", extents[i]);
    }
    std::snprintf(end, 3, "%s", rank == 0 ? "()" : ")");
  }
  explicit ShapeText(const axn_tensor& tensor) : ShapeText(tensor.shape, tensor.rank) {}
  explicit ShapeText(const Shape& shape) : ShapeText(shape.extents, shape.rank) {}

  const char* c_str() const { return text_; }

 private:
  static constexpr int kPerExtent = 22;  // a separator, a sign and 19 digits
  char text_[(AXN_MAX_RANK + 1) * kPerExtent + 3];
};

template <typename T, size_t kSize>
bool is_zero(const T (&values)[kSize]) {
  static constexpr T kZeros[kSize] = {};
  return std::memcmp(values, kZeros, sizeof(values)) == 0;
}

template <typename T, size_t kSize>
axn_status check_reserved(const char* name, const T (&reserved)[kSize], int32_t reserved0 = 0) {
  if (reserved0 == 0 && is_zero(reserved)) return AXN_OK;
  return AXN_REFUSE("%s.reserved is not zero, expected all zero: initialize the whole struct",
                    name);
}

}  // namespace axn
