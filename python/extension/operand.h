// Turns a Python array into an axn_tensor over the same memory.
#ifndef AXNORM_PYTHON_OPERAND_H_
#define AXNORM_PYTHON_OPERAND_H_

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>

#include "axnorm.h"
#include "element.h"

namespace axnorm::python {

namespace nb = nanobind;

// Describes an array of `type` with no Python call, or returns nonzero with an exception set.
using LendView = int (*)(void* array, nb::dlpack::dltensor* view);
LendView lender_of(nb::handle type);  // null if the type has none

// One argument of a call. It keeps the memory exported while it lives, and needs the GIL to be made
// and destroyed.
class Operand {
 public:
  enum Use { kInput, kOutput };
  enum Types { kFloats, kFloatsOrIntegers, kFloatsOrQuantized, kAnyType };

  // `array` is None, a buffer or a DLPack tensor. `name` is for error messages. Under kAnyType, the
  // tensor's dtype is 0 if the library lacks it.
  Operand(const char* name, nb::handle array, Use use = kInput, Types types = kFloats);

  // NULL for None, as the C API wants.
  const axn_tensor* get() const { return array_.is_none() ? nullptr : &tensor_; }
  Element element() const { return element_; }
  [[noreturn]] void refuse_type(Types expected) const;

 private:
  struct Buffer : Py_buffer {
    Buffer() : Py_buffer{} {}
    Buffer(const Buffer&) = delete;
    Buffer& operator=(const Buffer&) = delete;
    ~Buffer() { PyBuffer_Release(this); }
  };

  // The three protocols, cheapest first. Each returns false if the array does not offer it.
  bool read_buffer();
  bool read_exchange_table();
  bool read_capsule();

  void read_dlpack();
  void read_dltensor(const nb::dlpack::dltensor& from);
  void set_rank(int32_t rank);
  bool is_empty() const;
  void resolve_lazy_tensor();
  [[noreturn]] void refuse_output(const char* fault) const;

  const char* name_;
  Use use_;
  nb::object array_;
  Element element_;
  axn_tensor tensor_{};
  Buffer buffer_;
  nb::ndarray<nb::ro> capsule_;
};

}  // namespace axnorm::python

#endif  // AXNORM_PYTHON_OPERAND_H_
