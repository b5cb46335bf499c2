#include "support/call.h"

#include <array>

namespace axn_test {

const char* name_of(Function function) {
  constexpr std::array kNames = {"axn_forward", "axn_backward", "axn_mean_var"};
  return kNames.at(function);
}

const char* name_of(Role role) {
  constexpr std::array kNames = {
      "x",    "residual", "dy",           "dsum",        "post_add",  "mask",   "gamma",
      "beta", "bias",     "running_mean", "running_var", "y",         "sum",    "mean",
      "rstd", "y_scale",  "var",          "dx",          "dpost_add", "dgamma", "dbeta"};
  return kNames.at(role);
}

std::vector<Role> roles_of(Function function) {
  if (function == kMeanVar) return {kX, kMask, kMean, kVar};
  std::vector<Role> roles = {kX, kMask, kGamma, kBeta, kRunningMean, kRunningVar, kMean, kRstd};
  if (function == kForward)
    roles.insert(roles.end(), {kResidual, kBias, kPostAdd, kY, kSum, kYScale});
  if (function == kBackward)
    roles.insert(roles.end(), {kDy, kDsum, kPostAdd, kDx, kDpostAdd, kDgamma, kDbeta});
  return roles;
}

bool has_shape_of_x(Role role) {
  return role <= kPostAdd || role == kY || role == kSum || role == kDx || role == kDpostAdd;
}

bool is_parameter(Role role) {
  return role == kGamma || role == kBeta || role == kBias || role == kDgamma || role == kDbeta;
}

bool may_have_type(Function function, Role role, axn_dtype dtype) {
  if (role == kMask) return dtype == AXN_BOOL;
  if (role == kYScale) return dtype == AXN_F32 || dtype == AXN_F64;
  return is_among(dtype, kFloatTypes) || (role == kY && is_among(dtype, kQuantizedTypes)) ||
         (role == kX && function != kBackward && is_among(dtype, kIntegerTypes));
}

const axn_tensor* Call::find(Role role) const {
  const auto found = views.find(role);
  return found == views.end() ? nullptr : &found->second;
}

bool Call::writes(Role role) const {
  if (function == kBackward) return role >= kDx;
  return role >= (op.stats == AXN_STATS_BATCH ? kRunningMean : kY);
}

axn_dtype Call::compute_type() const {
  if (function == kMeanVar && is_among(find(kX)->dtype, kIntegerTypes)) return AXN_F64;
  for (const auto& [role, view] : views) {
    if (has_shape_of_x(role) && view.dtype == AXN_F64) return AXN_F64;
  }
  return AXN_F32;
}

axn_forward_args Call::forward_args() const {
  return {find(kX),           find(kResidual),   find(kMask),    find(kGamma),  find(kBeta),
          find(kRunningMean), find(kRunningVar), find(kY),       find(kSum),    find(kMean),
          find(kRstd),        find(kBias),       find(kPostAdd), find(kYScale), {}};
}

axn_backward_args Call::backward_args() const {
  return {find(kX),     find(kDy),      find(kDsum),        find(kMask),
          find(kGamma), find(kBeta),    find(kRunningMean), find(kRunningVar),
          find(kMean),  find(kRstd),    find(kDx),          find(kDgamma),
          find(kDbeta), find(kPostAdd), find(kDpostAdd),    {}};
}

axn_status Call::run(const axn_exec* exec) const {
  if (function == kForward) {
    const axn_forward_args args = forward_args();
    return axn_forward(&op, &args, exec);
  }
  if (function == kBackward) {
    const axn_backward_args args = backward_args();
    return axn_backward(&op, &args, exec);
  }
  return axn_mean_var(&op, find(kX), find(kMask), correction, find(kMean), find(kVar), exec);
}

std::vector<const char*> isa_names() {
  std::vector<const char*> names;
  while (const char* name = axn_isa_name(static_cast<int32_t>(names.size()))) names.push_back(name);
  return names;
}

axn_exec exec_on(const char* isa, int32_t threads) {
  axn_exec exec{};
  exec.isa = isa;
  exec.threads = threads;
  return exec;
}

}  // namespace axn_test
