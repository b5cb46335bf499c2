// Builds a Problem from the caller's tensors, checking each one's shape against x and the op.
#pragma once

#include "api/refuse.h"
#include "api/views.h"

namespace axn {

class Binder {
 public:
  Binder(const axn_op& op, Problem& problem) : op_(op), problem_(problem) {}

  // In the table, x comes first, and a gradient after its parameter.
  template <class Args, size_t kRows>
  axn_status bind_all(const Argument<Args> (&table)[kRows], const Args& args) {
    for (const Argument<Args>& argument : table) {
      const axn_tensor* const tensor = args.*argument.field;
      if (tensor != nullptr) {
        AXN_TRY(bind(argument.rule, *tensor));
      } else if (argument.required) {
        return AXN_REFUSE("%s is NULL, expected a tensor", argument.rule.name);
      }
    }
    return AXN_OK;
  }

  Views& views() { return views_; }

 private:
  // For each of x's axes, the axis of a tensor that follows it, or kBroadcast.
  using AxisMap = std::array<int, AXN_MAX_RANK>;
  static constexpr int kBroadcast = -1;

  axn_status bind(const Rule& rule, const axn_tensor& tensor);
  axn_status bind_x(const axn_tensor& x);
  axn_status bind_full_rank(const Rule& rule, const axn_tensor& tensor);
  axn_status bind_gradient(const Rule& rule, const axn_tensor& tensor);
  axn_status bind_statistic(const Rule& rule, const axn_tensor& tensor);

  axn_status resolve_sets();
  axn_status resolve_axis(const char* name, int64_t axis, int& resolved) const;
  axn_status resolve_channel();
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
