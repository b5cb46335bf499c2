#include "operand.h"

#include <algorithm>

namespace axnorm::python {
namespace {

// DLPack's table of C functions, which PyTorch offers. It lends a view with no Python call and no
// allocation, where __dlpack__ takes longer than normalizing a row. nanobind has no type for
// it, and dlpack.h has one only from version 1.2, which a build cannot count on finding.
struct ExchangeTable {
  uint32_t major_version;
  uint32_t minor_version;
  const void* older_table;
  void (*unused[3])();
  LendView lend_view;  // may be null
};

// Python caches a type's attributes only under interned names. These are never freed.
nb::handle interned(const char* name) { return PyUnicode_InternFromString(name); }

bool accepts(Operand::Types types, axn_dtype dtype) {
  if (dtype == AXN_F32 || dtype == AXN_F64 || dtype == AXN_F16 || dtype == AXN_BF16) return true;
  const bool byte = dtype == AXN_I8 || dtype == AXN_U8;
  switch (types) {
    case Operand::kFloats:
      return false;
    case Operand::kFloatsOrIntegers:
      return byte || dtype == AXN_I16 || dtype == AXN_U16;
    case Operand::kFloatsOrQuantized:
      return byte || dtype == AXN_F8_E4M3;
    case Operand::kAnyType:
      break;
  }
  return true;
}

}  // namespace

LendView lender_of(nb::handle type) {
  static const nb::handle attribute = interned("__dlpack_c_exchange_api__");
  const nb::object capsule = nb::getattr(type, attribute, nb::none());
  if (!nb::isinstance<nb::capsule>(capsule)) return nullptr;
  const auto* table = static_cast<const ExchangeTable*>(nb::borrow<nb::capsule>(capsule).data());
  return table->major_version == 1 ? table->lend_view : nullptr;
}

Operand::Operand(const char* name, nb::handle array, Use use, Types types)
    : name_(name), use_(use), array_(nb::borrow(array)) {
  if (array.is_none()) return;
  if (!read_buffer()) {
    read_dlpack();
    resolve_lazy_tensor();
  }
  tensor_.dtype = library_type(element_);
  if (!accepts(types, tensor_.dtype)) refuse_type(types);
}

void Operand::refuse_type(Types expected) const {
  const char* others = "";
  if (expected == kFloatsOrIntegers) others = "an 8- or 16-bit integer, ";
  if (expected == kFloatsOrQuantized) others = "int8, uint8, float8_e4m3fn, ";
  if (expected == kAnyType) others = "a boolean, an integer, ";
  nb::raise_type_error(
      "%s has dtype %s; expected %sfloat16, bfloat16, float32 or float64, aligned and in native "
      "byte order",
      name_, nb::str(nb::getattr(array_, "dtype", nb::none())).c_str(), others);
}

void Operand::refuse_output(const char* fault) const {
  const nb::str message = nb::str("{} is {}; expected a writable array").format(name_, fault);
  throw nb::value_error(message.c_str());
}

bool Operand::read_buffer() {
  if (PyObject_CheckBuffer(array_.ptr()) == 0) return false;
  if (PyObject_GetBuffer(array_.ptr(), &buffer_, PyBUF_RECORDS_RO) == 0) {
    element_ =
        element_of_format(buffer_.format != nullptr ? buffer_.format : "B", buffer_.itemsize);
  } else {
    PyErr_Clear();  // The type may have no format, so ask for the memory alone.
    if (PyObject_GetBuffer(array_.ptr(), &buffer_, PyBUF_STRIDES) != 0) {
      PyErr_Clear();  // DLPack may still describe it.
      return false;
    }
    element_ = element_of_dtype(nb::getattr(array_, "dtype", nb::none()));
  }
  if (use_ == kOutput && buffer_.readonly != 0) refuse_output("read-only");
  set_rank(buffer_.ndim);
  tensor_.data = buffer_.buf;
  if (element_.bits == 0) return true;

  bool aligned = reinterpret_cast<intptr_t>(buffer_.buf) % buffer_.itemsize == 0;
  Py_ssize_t dense_stride = buffer_.itemsize;
  for (int axis = buffer_.ndim - 1; axis >= 0; --axis) {
    // ctypes gives no strides, even when asked.
    const Py_ssize_t stride = buffer_.strides != nullptr ? buffer_.strides[axis] : dense_stride;
    dense_stride *= buffer_.shape[axis];
    tensor_.shape[axis] = buffer_.shape[axis];
    tensor_.strides[axis] = stride / buffer_.itemsize;
    aligned = aligned && (stride % buffer_.itemsize == 0 || buffer_.shape[axis] == 1);
  }
  if (!aligned && !is_empty()) element_ = {};
  return true;
}

void Operand::read_dlpack() {
  if (read_exchange_table() || read_capsule()) return;
  nb::raise_type_error("%s is a %s that cannot be viewed; expected an array or a DLPack tensor",
                       name_, nb::inst_name(array_).c_str());
}

bool Operand::read_exchange_table() {
  const LendView lend_view = lender_of(array_.type());
  if (lend_view == nullptr) return false;
  nb::dlpack::dltensor view;
  if (lend_view(array_.ptr(), &view) != 0) {
    nb::python_error cause;
    nb::raise_from(cause, PyExc_TypeError, "%s cannot be viewed; expected a dense CPU tensor",
                   name_);
  }
  read_dltensor(view);
  return true;
}

bool Operand::read_capsule() {
  if (!nb::try_cast(array_, capsule_, /*convert=*/false)) return false;
  nb::ndarray<> writable;
  if (use_ == kOutput && !nb::try_cast(array_, writable, /*convert=*/false)) {
    refuse_output("read-only");
  }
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

// PyTorch has tensors whose values are not those in their memory, and DLPack does not say so.
void Operand::resolve_lazy_tensor() {
  static const nb::handle is_neg = interned("is_neg");
  static const nb::handle storage_offset = interned("storage_offset");
  if (!nb::hasattr(array_.type(), is_neg) || is_empty()) return;

  // Without storage, a slice's address is its offset from null.
  const auto offset = nb::cast<intptr_t>(array_.attr(storage_offset)());
  if (reinterpret_cast<intptr_t>(tensor_.data) == offset * (element_.bits / 8)) {
    if (!nb::cast<bool>(array_.attr("_is_zerotensor")())) {
      nb::raise_type_error("%s has no storage; expected a dense CPU tensor", name_);
    }
    if (use_ == kOutput) refuse_output("a zero tensor without storage");
    static const double zero = 0;  // as wide as any element, and 0 in every type
    tensor_.data = const_cast<double*>(&zero);
    std::fill_n(tensor_.strides, tensor_.rank, 0);
  } else if (nb::cast<bool>(array_.attr(is_neg)())) {
    if (use_ == kOutput) refuse_output("a lazily negated view");
    array_ = array_.attr("resolve_neg")();
    read_dlpack();
  }
}

bool Operand::is_empty() const {
  return std::count(tensor_.shape, tensor_.shape + tensor_.rank, 0) != 0;
}

void Operand::read_dltensor(const nb::dlpack::dltensor& from) {
  if (from.device.device_type != nb::device::cpu::value) {
    nb::raise_type_error("%s is on DLPack device type %d; expected the CPU", name_,
                         from.device.device_type);
  }
  set_rank(from.ndim);
  tensor_.data = static_cast<char*>(from.data) + from.byte_offset;
  element_ = from.dtype;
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
