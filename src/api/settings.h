// Checks what a call is given besides tensors: the op's fields and axn_exec.
#pragma once

#include "plan/problem.h"

namespace axn {

// Checks that there is an op, and the fields that every call reads beside its sets.
axn_status check_op(const axn_op* op);
// Checks the fields that say what to compute, and copies them.
axn_status read_arithmetic(const axn_op& op, Arithmetic& arithmetic);

axn_status check_non_negative(const char* name, double value);

// Checks exec, and finds the kernels that it names.
axn_status read_exec(const axn_exec& exec, const Kernels*& kernels);

}  // namespace axn
