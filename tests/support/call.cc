#include "support/call.h"

#include <array>

namespace axn_test {

const char* name_of(Function function) {
  constexpr std::array kNames = {"axn_forward", "axn_backward", "axn_mean_var"};
  return kNames.at(function);
}

const char* name_of(Role role) {
  constexpr std::array kNames = {"x",    "residual",     "dy",          "dsum",   "mask", "gamma",
                                 "beta", "running_mean", "running_var", "y",      "sum",  "mean",
                                 "rstd", "var",          "dx",          "dgamma", "dbeta"};
  return kNames.at(role);
}

std::vector<Role> roles_of(Function function) {
  if (function == kMeanVar) return {kX, kMask, kMean, kVar};
  std::vector<Role> roles = {kX, kMask, kGamma, kBeta, kRunningMean, kRunningVar, kMean, kRstd};
  if (function == kForward) roles.insert(roles.end(), {kResidual, kY, kSum});
  if (function == kBackward) roles.insert(roles.end(), {kDy, kDsum, kDx, kDgamma, kDbeta});
  return roles;
}

bool has_shape_of_x(Role role) {
  return role <= kDsum || role == kY || role == kSum || role == kDx;
}

bool is_parameter(Role role) {
  return role == kGamma || role == kBeta || role == kDgamma || role == kDbeta;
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
  for (const auto& [role, view] : views) {
    if (has_shape_of_x(role) && view.dtype == AXN_F64) return AXN_F64;
  }
  return AXN_F32;
}

axn_forward_args Call::forward_args() const {
  return {find(kX),           find(kResidual),   find(kMask), find(kGamma), find(kBeta),
          find(kRunningMean), find(kRunningVar), find(kY),    find(kSum),   find(kMean),
          find(kRstd),        nullptr,           nullptr,     nullptr,      {}};
}

axn_backward_args Call::backward_args() const {
  return {find(kX),    find(kDy),          find(kDsum),       find(kMask), find(kGamma),
          find(kBeta), find(kRunningMean), find(kRunningVar), find(kMean), find(kRstd),
          find(kDx),   find(kDgamma),      find(kDbeta),      nullptr,     nullptr,
          {}};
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
