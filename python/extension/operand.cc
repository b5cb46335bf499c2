#include "operand.h"

#include <algorithm>
#include <string>
#include <string_view>

namespace axnorm::python {
namespace {

// DLPack's table of C functions, which PyTorch offers. It lends a view with no Python call and no
// allocation, where __dlpack__ takes longer than normalizing a row.
struct ExchangeTable {
  uint32_t major_version;
  uint32_t minor_version;
  const void* older_table;
  void (*unused[3])();
  int (*lend_view)(void* array, nb::dlpack::dltensor* view);  // may be null
};

const ExchangeTable* exchange_table_of(nb::handle array) {
  static const nb::handle attribute = nb::str("__dlpack_c_exchange_api__").release();
  const nb::object capsule = nb::getattr(array.type(), attribute, nb::none());
  if (!nb::isinstance<nb::capsule>(capsule)) return nullptr;
  const auto* table = static_cast<const ExchangeTable*>(nb::borrow<nb::capsule>(capsule).data());
  return table->major_version == 1 && table->lend_view != nullptr ? table : nullptr;
}

// A swapped or misaligned array has a prefix in its format, and so matches none of these.
axn_dtype dtype_of(std::string_view format) {
  if (format == "f") return AXN_F32;
  if (format == "d") return AXN_F64;
  if (format == "e") return AXN_F16;
  if (format == "?") return AXN_BOOL;
  return 0;
}

axn_dtype dtype_of(nb::dlpack::dtype type) {
  const auto is = [type](nb::dlpack::dtype_code code, uint8_t bits) {
    return type == nb::dlpack::dtype{static_cast<uint8_t>(code), bits, 1};
  };
  if (is(nb::dlpack::dtype_code::Float, 32)) return AXN_F32;
  if (is(nb::dlpack::dtype_code::Float, 64)) return AXN_F64;
  if (is(nb::dlpack::dtype_code::Float, 16)) return AXN_F16;
  if (is(nb::dlpack::dtype_code::Bfloat, 16)) return AXN_BF16;
  if (is(nb::dlpack::dtype_code::Bool, 8)) return AXN_BOOL;
  return 0;
}

[[noreturn]] void refuse_read_only(const char* name) {
  throw nb::value_error((std::string(name) + " is read-only; expected a writable array").c_str());
}

}  // namespace

Operand::Operand(const char* name, nb::handle array, Use use)
    : name_(name), use_(use), present_(!array.is_none()) {
  if (!present_) return;
  if (!read_buffer(array) && !read_exchange_table(array) && !read_capsule(array)) {
    nb::raise_type_error("%s is a %s that cannot be viewed; expected an array or a DLPack tensor",
                         name, nb::inst_name(array).c_str());
  }
  if (use != kAnyType && (tensor_.dtype == 0 || tensor_.dtype == AXN_BOOL)) {
    nb::raise_type_error(
        "%s has dtype %s; expected float16, bfloat16, float32 or float64, aligned and in native "
        "byte order",
        name, nb::str(nb::getattr(array, "dtype", nb::none())).c_str());
  }
}

bool Operand::read_buffer(nb::handle array) {
  if (PyObject_CheckBuffer(array.ptr()) == 0) return false;
  if (PyObject_GetBuffer(array.ptr(), &buffer_, PyBUF_RECORDS_RO) != 0) {
    PyErr_Clear();  // DLPack may still describe it: buffers have no format for bfloat16
    return false;
  }
  if (use_ == kOutput && buffer_.readonly != 0) refuse_read_only(name_);
  set_rank(buffer_.ndim);
  tensor_.data = buffer_.buf;
  tensor_.dtype = dtype_of(buffer_.format);
  if (tensor_.dtype == 0) return true;
  for (int axis = 0; axis < buffer_.ndim; ++axis) {
    tensor_.shape[axis] = buffer_.shape[axis];
    tensor_.strides[axis] = buffer_.strides[axis] / buffer_.itemsize;
  }
  return true;
}

bool Operand::read_exchange_table(nb::handle array) {
  const ExchangeTable* table = exchange_table_of(array);
  if (table == nullptr) return false;
  nb::dlpack::dltensor view;
  if (table->lend_view(array.ptr(), &view) != 0) {
    nb::python_error cause;
    nb::raise_from(cause, PyExc_TypeError, "%s cannot be viewed; expected a dense CPU tensor",
                   name_);
  }
  read_dltensor(view);
  return true;
}

bool Operand::read_capsule(nb::handle array) {
  if (!nb::try_cast(array, capsule_, /*convert=*/false)) return false;
  nb::ndarray<> writable;
  if (use_ == kOutput && !nb::try_cast(array, writable, /*convert=*/false)) refuse_read_only(name_);
  nb::dlpack::dltensor view;
  view.data = const_cast<void*>(capsule_.data());
  view.device.device_type = capsule_.device_type();
  view.ndim = static_cast<int32_t>(capsule_.ndim());
  view.dtype = capsule_.dtype();
  view.shape = const_cast<int64_t*>(capsule_.shape_ptr());
  view.strides = const_cast<int64_t*>(capsule_.stride_ptr());
  read_dltensor(view);
  return true;
}

void Operand::read_dltensor(const nb::dlpack::dltensor& from) {
  if (from.device.device_type != nb::device::cpu::value) {
    nb::raise_type_error("%s is on DLPack device type %d; expected the CPU", name_,
                         from.device.device_type);
  }
  set_rank(from.ndim);
  tensor_.data = static_cast<char*>(from.data) + from.byte_offset;
  tensor_.dtype = dtype_of(from.dtype);
  std::copy_n(from.shape, from.ndim, tensor_.shape);
  std::copy_n(from.strides, from.ndim, tensor_.strides);
}

void Operand::set_rank(int32_t rank) {
  if (rank > AXN_MAX_RANK) {
    const nb::str message =
        nb::str("{} has {} axes; expected at most {}").format(name_, rank, AXN_MAX_RANK);
    throw nb::value_error(message.c_str());
  }
  tensor_.rank = rank;
}

}  // namespace axnorm::python
