#include "support/sets.h"

#include <algorithm>

namespace axn_test {

Sets::Sets(const axn_op& op, const Shape& shape)
    : shape_(shape), kept_(shape), reduced_(shape.size(), false) {
  const auto rank = static_cast<int64_t>(shape.size());
  const auto listed = [&](int64_t i) { return op.axes[i] < 0 ? op.axes[i] + rank : op.axes[i]; };
  if (op.sets == AXN_OVER_AXES) {
    for (int64_t i = 0; i < op.count; ++i) reduced_[listed(i)] = true;
    if (op.count == 1) parameter_axes_ = {listed(0)};
  } else if (op.sets == AXN_OVER_TRAILING) {
    for (int64_t axis = rank - op.count; axis < rank; ++axis) {
      reduced_[axis] = true;
      parameter_axes_.push_back(axis);
    }
  } else {
    reduced_.flip();
    reduced_[listed(0)] = false;
    if (op.sets != AXN_PER_CHANNEL) reduced_[0] = false;
    if (op.sets == AXN_PER_GROUP) kept_[listed(0)] = op.count;
    parameter_axes_ = {listed(0)};
  }
  for (int64_t axis = 0; axis < rank; ++axis) {
    if (reduced_[axis]) kept_[axis] = 1;
  }
}

Shape Sets::squeezed_shape() const {
  Shape shape;
  for (size_t axis = 0; axis < kept_.size(); ++axis) {
    if (!reduced_[axis]) shape.push_back(kept_[axis]);
  }
  return shape;
}

Shape Sets::parameter_shape() const {
  Shape shape;
  for (const int64_t axis : parameter_axes_) shape.push_back(shape_[axis]);
  return shape;
}

Shape Sets::expand_parameter(const Shape& parameter) const {
  if (parameter.size() == shape_.size()) return parameter;
  Shape expanded(shape_.size(), 1);
  if (elements_in(parameter) == 1) return expanded;
  for (const int64_t axis : parameter_axes_) expanded[axis] = shape_[axis];
  return expanded;
}

Indices Sets::set_indices() const {
  if (elements_in(shape_) == 0) return {};
  // Each axis is an outer part that picks the set and an inner part that stays within it.
  Shape small;
  Shape full;
  for (size_t axis = 0; axis < shape_.size(); ++axis) {
    small.insert(small.end(), {kept_[axis], 1});
    full.insert(full.end(), {kept_[axis], shape_[axis] / kept_[axis]});
  }
  return broadcast_indices(small, full);
}

Indices Sets::parameter_indices(const Shape& parameter) const {
  return broadcast_indices(expand_parameter(parameter), shape_);
}

}  // namespace axn_test
