// Checks what a tensor says about memory: that it can be addressed, and that no output overlaps
// itself or another operand.
#pragma once

#include <array>

#include "plan/problem.h"

namespace axn {

// No address space is larger. It leaves the engine room to multiply any count or offset by the size
// of what it keeps per element or set, and by its number of cuts.
inline constexpr int64_t kMaxSize = int64_t{1} << 48;

// The two enums have one order.
inline Type type_of(axn_dtype dtype) { return static_cast<Type>(dtype - AXN_F32); }

enum class Access : uint8_t { kRead, kWrite };

// The tensors of one call.
class Views {
 public:
  // Checks one tensor, which must outlive this, and describes it in `checked`.
  axn_status add(const char* name, const axn_tensor& tensor, Access access, Destination& checked,
                 bool is_mask = false);

  axn_status check_overlaps() const;

 private:
  struct View {
    const char* name;
    const axn_tensor* tensor;
    int64_t element_size;
    uintptr_t begin, end;
    Access access;
  };

  bool is_in_place(const View& output, const View& input) const;
  static bool interleave_apart(const View& a, const View& b);

  std::array<View, 13> views_;  // as many as backward has
  size_t count_ = 0;
};

}  // namespace axn
