// Turns the Python description of an op into an axn_op.
#ifndef AXNORM_PYTHON_OP_H_
#define AXNORM_PYTHON_OP_H_

#include <nanobind/nanobind.h>

#include "axnorm.h"

namespace axnorm::python {

// `fields` is an axnorm._op.Op. Only names and types are checked here; values are the library's.
axn_op read_op(const nanobind::tuple& fields);

}  // namespace axnorm::python

#endif  // AXNORM_PYTHON_OP_H_
