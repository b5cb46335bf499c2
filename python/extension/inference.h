// PyTorch's commonest call, a norm with no gradient and nothing to update, in one step. Checking it
// in Python takes longer than the stock layer needs for a small tensor.
#ifndef AXNORM_PYTHON_INFERENCE_H_
#define AXNORM_PYTHON_INFERENCE_H_

#include <nanobind/nanobind.h>

namespace axnorm::python {

// Adds `torch_inference` to the module. It returns y, or None for any call that is out of the
// ordinary, which axnorm.torch then sends down its general path.
void define_torch_inference(nanobind::module_& module);

}  // namespace axnorm::python

#endif  // AXNORM_PYTHON_INFERENCE_H_
