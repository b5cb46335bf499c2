// The type of an array's elements. Every protocol's name for it is first turned into DLPack's.
#ifndef AXNORM_PYTHON_ELEMENT_H_
#define AXNORM_PYTHON_ELEMENT_H_

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>

#include <string_view>

#include "axnorm.h"

namespace axnorm::python {

// It has no bits if it is unknown, or not in native byte order.
using Element = nanobind::dlpack::dtype;

// `format` and `bytes` are a buffer's.
Element element_of_format(std::string_view format, Py_ssize_t bytes);

// For the NumPy types of ml_dtypes, which have no buffer format.
Element element_of_dtype(nanobind::handle dtype);

// 0 if the library lacks the type.
axn_dtype library_type(Element element);

// The name of a type that the library has and NumPy has not, or else null.
const char* foreign_name(Element element);

// Whether NumPy has it, as a boolean or a real number.
bool numpy_has(Element element);

}  // namespace axnorm::python

#endif  // AXNORM_PYTHON_ELEMENT_H_
