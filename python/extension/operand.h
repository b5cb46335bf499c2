// Turns a Python array into an axn_tensor over the same memory.
#ifndef AXNORM_PYTHON_OPERAND_H_
#define AXNORM_PYTHON_OPERAND_H_

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>

#include "axnorm.h"

namespace axnorm::python {

namespace nb = nanobind;

// One argument of a call. It keeps the memory exported while it lives, and needs the GIL to be made
// and destroyed.
class Operand {
 public:
  enum Use {
    kInput,
    kOutput,
    kAnyType,  // an input that need not hold floats; its dtype is 0 if the library lacks it
  };

  // `array` is None, a buffer or a DLPack tensor. `name` is for error messages.
  Operand(const char* name, nb::handle array, Use use = kInput);

  // NULL for None, as the C API wants.
  const axn_tensor* get() const { return present_ ? &tensor_ : nullptr; }

 private:
  struct Buffer : Py_buffer {
    Buffer() : Py_buffer{} {}
    Buffer(const Buffer&) = delete;
    Buffer& operator=(const Buffer&) = delete;
    ~Buffer() { PyBuffer_Release(this); }
  };

  // The three protocols, cheapest first. Each returns false if the array does not offer it.
  bool read_buffer(nb::handle array);
  bool read_exchange_table(nb::handle array);
  bool read_capsule(nb::handle array);

  void read_dltensor(const nb::dlpack::dltensor& from);
  void set_rank(int32_t rank);

  const char* name_;
  Use use_;
  bool present_;
  axn_tensor tensor_{};
  Buffer buffer_;
  nb::ndarray<nb::ro> capsule_;
};

}  // namespace axnorm::python

#endif  // AXNORM_PYTHON_OPERAND_H_
