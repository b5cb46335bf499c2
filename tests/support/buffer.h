// Strided views, and buffers that own the memory behind one.
#ifndef AXNORM_TESTS_SUPPORT_BUFFER_H
#define AXNORM_TESTS_SUPPORT_BUFFER_H

#include <cstdint>
#include <memory>
#include <vector>

#include "axnorm.h"
#include "support/numbers.h"
#include "support/system.h"

namespace axn_test {

using Shape = std::vector<int64_t>;
using Indices = std::vector<int64_t>;
using Bytes = std::vector<unsigned char>;

int64_t elements_in(const Shape& shape);
Shape shape_of(const axn_tensor& view);

// Dense strides. `order` lists the axes from outermost to innermost; empty is row-major.
Shape dense_strides(const Shape& shape, const Shape& order = {});

// The offset of each element, in row-major order.
Indices offsets_of(const Shape& shape, const Shape& strides);

// For each element of `full`, the row-major index of the element of `small` that broadcasts to it.
Indices broadcast_indices(const Shape& small, const Shape& full);

// The address of each element, in row-major order.
std::vector<unsigned char*> addresses_of(const axn_tensor& view);

Values read(const axn_tensor& view);

// Writes in row-major order, repeating `values` if they are too few.
void write(const axn_tensor& view, const Values& values);

// The part of a view from `begin` to `end` along one axis.
axn_tensor slice(axn_tensor view, int64_t axis, int64_t begin, int64_t end);

struct Layout {
  axn_dtype dtype = AXN_F32;
  Shape shape;
  Shape strides;
};

Layout dense(const Shape& shape, axn_dtype dtype = AXN_F32, const Shape& order = {});

enum class Guard { kNone, kBefore, kAfter };

struct Placement {
  Guard guard = Guard::kNone;  // the side on which the elements touch an inaccessible page
  int64_t misalignment = 0;    // without a guard: elements past a 64-byte boundary
};

// NaN in every float type and true in a mask, so that reading a gap spoils the result.
inline constexpr unsigned char kInputFiller = 0xFF;
// A huge finite number in every float type, so that an unwritten output is never right.
inline constexpr unsigned char kOutputFiller = 0x7B;

// Copies share the memory.
class Buffer {
 public:
  explicit Buffer(const Layout& layout, Placement placement = {},
                  unsigned char filler = kOutputFiller);
  Buffer(const Layout& layout, const Values& values);

  const axn_tensor* view() const { return &view_; }
  Values values() const { return read(view_); }

  // Everything from the lowest element to the highest, gaps included.
  Bytes bytes() const { return {begin_, begin_ + size_}; }
  void restore(const Bytes& bytes) const;
  bool equals(const Bytes& bytes) const;
  bool gaps_equal(const Bytes& bytes) const;

 private:
  std::shared_ptr<unsigned char> memory_;
  unsigned char* begin_ = nullptr;
  size_t size_ = 0;
  axn_tensor view_{};
};

}  // namespace axn_test

#endif  // AXNORM_TESTS_SUPPORT_BUFFER_H
