// One call of the C API as a value, so that the same code can run, predict and check any of them.
#ifndef AXNORM_TESTS_SUPPORT_CALL_H
#define AXNORM_TESTS_SUPPORT_CALL_H

#include <map>
#include <vector>

#include "axnorm.h"
#include "support/buffer.h"

namespace axn_test {

enum Function { kForward, kBackward, kMeanVar };

// Inputs come first, and backward's outputs last.
enum Role {
  kX,
  kResidual,
  kDy,
  kDsum,
  kPostAdd,
  kMask,
  kGamma,
  kBeta,
  kBias,
  kRunningMean,
  kRunningVar,
  kY,
  kSum,
  kMean,
  kRstd,
  kYScale,
  kVar,
  kDx,
  kDpostAdd,
  kDgamma,
  kDbeta,
};

// As the header spells them.
const char* name_of(Function function);
const char* name_of(Role role);

// Every tensor that the function takes.
std::vector<Role> roles_of(Function function);

// True of a residual too, though that may broadcast.
bool has_shape_of_x(Role role);
bool is_parameter(Role role);

// Whether the header lets the operand have this type.
bool may_have_type(Function function, Role role, axn_dtype dtype);

struct Call {
  Function function = kForward;
  axn_op op{};
  double correction = 0;  // of axn_mean_var
  std::map<Role, axn_tensor> views;

  // NULL if the operand is absent.
  const axn_tensor* find(Role role) const;
  bool writes(Role role) const;
  axn_dtype compute_type() const;

  axn_forward_args forward_args() const;
  axn_backward_args backward_args() const;
  axn_status run(const axn_exec* exec = nullptr) const;
};

// What axn_isa_name lists.
std::vector<const char*> isa_names();

axn_exec exec_on(const char* isa, int32_t threads = 0);

}  // namespace axn_test

#endif  // AXNORM_TESTS_SUPPORT_CALL_H
