#include "element.h"

#include <nanobind/stl/string_view.h>

namespace axnorm::python {
namespace {

namespace nb = nanobind;
using Code = nb::dlpack::dtype_code;

constexpr Element make(Code code, Py_ssize_t bytes) {
  return {static_cast<uint8_t>(code), static_cast<uint8_t>(8 * bytes), 1};
}

struct LibraryType {
  Element element;
  axn_dtype dtype;
  const char* foreign_name = nullptr;
};

constexpr LibraryType kLibraryTypes[] = {
    {make(Code::Float, 4), AXN_F32},
    {make(Code::Float, 8), AXN_F64},
    {make(Code::Float, 2), AXN_F16},
    {make(Code::Bfloat, 2), AXN_BF16, "bfloat16"},
    {make(Code::Float8_E4M3FN, 1), AXN_F8_E4M3, "float8_e4m3fn"},
    {make(Code::Bool, 1), AXN_BOOL},
    {make(Code::Int, 1), AXN_I8},
    {make(Code::UInt, 1), AXN_U8},
    {make(Code::Int, 2), AXN_I16},
    {make(Code::UInt, 2), AXN_U16},
};

LibraryType find(Element element) {
  for (const LibraryType& type : kLibraryTypes) {
    if (type.element == element) return type;
  }
  return {};
}

Element named(std::string_view name) {
  for (const LibraryType& type : kLibraryTypes) {
    if (type.foreign_name != nullptr && name == type.foreign_name) return type.element;
  }
  return {};
}

bool among(std::string_view letters, char letter) {
  return letters.find(letter) != std::string_view::npos;
}

}  // namespace

Element element_of_format(std::string_view format, Py_ssize_t bytes) {
  // axnorm._tensors gives a foreign type to NumPy as a record of one field, "T{H:bfloat16:}".
  if (const size_t first = format.find(':'); first != std::string_view::npos) {
    const Element element = named(format.substr(first + 1, format.rfind(':') - first - 1));
    return element.bits == 8 * bytes ? element : Element{};
  }
  constexpr std::string_view kNativeOrder = PY_LITTLE_ENDIAN ? "@=<" : "@=>!";
  if (format.size() == 2 && among(kNativeOrder, format[0])) format.remove_prefix(1);
  if (format.size() != 1) return {};
  if (among("fde", format[0])) return make(Code::Float, bytes);
  if (among("?", format[0])) return make(Code::Bool, bytes);
  if (among("bhilq", format[0])) return make(Code::Int, bytes);
  if (among("BHILQ", format[0])) return make(Code::UInt, bytes);
  return {};
}

Element element_of_dtype(nb::handle dtype) {
  if (!nb::bool_(nb::getattr(dtype, "isnative", nb::none()))) return {};
  const nb::object name = dtype.attr("type").attr("__name__");
  return named(nb::cast<std::string_view>(name));
}

axn_dtype library_type(Element element) { return find(element).dtype; }

const char* foreign_name(Element element) { return find(element).foreign_name; }

bool numpy_has(Element element) {
  const auto code = static_cast<Code>(element.code);
  const bool real =
      code == Code::Float || code == Code::Int || code == Code::UInt || code == Code::Bool;
  return real && element.lanes == 1 && element.bits >= 8 && element.bits <= 64;
}

}  // namespace axnorm::python
