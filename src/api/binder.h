// Builds a Problem from the caller's tensors, checking each one's shape against x and the op.
#pragma once

#include "api/refuse.h"
#include "api/views.h"

namespace axn {

// Every function but bind_x() takes null for an absent tensor.
class Binder {
 public:
  Binder(const axn_op& op, Problem& problem) : op_(op), problem_(problem) {}

  // Comes first: it gives the problem its dimensions.
  axn_status bind_x(const axn_tensor* x);

  axn_status bind_like_x(Operand operand, const char* name, const axn_tensor* tensor,
                         Access access);
  axn_status bind_mask(const axn_tensor* mask);
  axn_status bind_parameter(Operand operand, const char* name, const axn_tensor* tensor);
  // Comes after its parameter, which may be null.
  axn_status bind_gradient(Operand operand, const char* name, const axn_tensor* tensor,
                           const axn_tensor* parameter);
  axn_status bind_statistic(Operand operand, const char* name, const axn_tensor* tensor,
                            Access access);

  Views& views() { return views_; }

 private:
  // For each of x's axes, the axis of a tensor that follows it, or kBroadcast.
  using AxisMap = std::array<int, AXN_MAX_RANK>;
  static constexpr int kBroadcast = -1;

  axn_status resolve_sets();
  axn_status resolve_axis(const char* name, int64_t axis, int& resolved) const;
  axn_status resolve_channel();
  axn_status admit(Operand operand, const char* name, const axn_tensor& tensor, Access access);
  bool map_broadcast(const axn_tensor& tensor, AxisMap& map) const;
  axn_status map_parameter(const char* name, const axn_tensor& tensor, AxisMap& map) const;
  void set_strides(Operand operand, const AxisMap& map, const int64_t* strides);
  bool is_reduced(int axis) const { return (reduced_ >> axis & 1) != 0; }
  int dim_of(int axis) const { return axis + (split_ >= 0 && axis > split_ ? 1 : 0); }

  const axn_op& op_;
  Problem& problem_;
  Views views_;
  Destination admitted_;
  const axn_tensor* x_ = nullptr;
  unsigned reduced_ = 0;         // a bit for each axis of x
  unsigned parameter_axes_ = 0;  // the axes that a parameter's short shape spans, if it has one
  int split_ = -1;               // the axis that becomes (group, channel in group)
};

}  // namespace axn
