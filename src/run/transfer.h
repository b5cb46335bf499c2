// Moves elements between the caller's strided tensors and dense scratch, changing their type.
#pragma once

#include "plan/plan.h"

namespace axn {

// A block of the caller's memory.
struct Strided {
  std::byte* data;
  Type type;
  BlockShape shape;
  BlockShape strides;  // in elements
};

inline Strided strided_line(std::byte* data, Type type, int64_t n, int64_t stride) {
  return {data, type, {1, 1, 1, n}, {0, 0, 0, stride}};
}

// `spare` holds the block densely in its own type. It is used only if the block both has gaps
// between its columns and changes type or value.
void gather(const Kernels& kernels, const Strided& from, Rows to, Type to_type, double offset,
            std::byte* spare);
void scatter(const Kernels& kernels, Rows from, Type from_type, const Strided& to,
             std::byte* spare);

// The most values that write_in_order takes at once.
inline constexpr int64_t kPiece = 512;

// Rounds n values into the elements of a tensor that start at row-major position `first`.
void write_in_order(const Kernels& kernels, const double* values, int64_t first, int64_t n,
                    const Destination& to);

}  // namespace axn
