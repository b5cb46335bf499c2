// Which set and which parameter each element of x belongs to, straight from the header's words.
#ifndef AXNORM_TESTS_SUPPORT_SETS_H
#define AXNORM_TESTS_SUPPORT_SETS_H

#include <vector>

#include "axnorm.h"
#include "support/buffer.h"

namespace axn_test {

class Sets {
 public:
  // `op` must be valid for a tensor of this shape.
  Sets(const axn_op& op, const Shape& shape);

  int64_t count() const { return elements_in(kept_); }
  // The shape of the statistics with the reduced axes as 1s, and without them.
  const Shape& keepdims_shape() const { return kept_; }
  Shape squeezed_shape() const;

  // The axes that a parameter of the op's own short shape runs along; none if it has no such shape.
  const Shape& parameter_axes() const { return parameter_axes_; }
  Shape parameter_shape() const;
  // An accepted parameter shape, written with x's rank.
  Shape expand_parameter(const Shape& parameter) const;

  // One index for each element of x, in row-major order.
  Indices set_indices() const;
  Indices parameter_indices(const Shape& parameter) const;

 private:
  Shape shape_;
  Shape kept_;
  std::vector<bool> reduced_;
  Shape parameter_axes_;
};

}  // namespace axn_test

#endif  // AXNORM_TESTS_SUPPORT_SETS_H
