#include "runner.h"

#include <cstring>
#include <stdexcept>

namespace axnorm::python {

namespace nb = nanobind;

Runner::Runner(int32_t threads, nb::handle ranks) : ranks_(ranks) {
  exec_.threads = threads;
  if (ranks.is_none()) return;
  exec_.all_gather = all_gather;
  exec_.comm = this;
  exec_.ranks = nb::cast<int32_t>(ranks.attr("count"));
}

int32_t Runner::all_gather(void* runner, const void* send, void* recv, size_t bytes) noexcept {
  auto& self = *static_cast<Runner*>(runner);
  const nb::gil_scoped_acquire acquired;
  try {
    const auto all = nb::cast<nb::bytes>(self.ranks_.attr("all_gather")(nb::bytes(send, bytes)));
    if (all.size() != bytes * static_cast<size_t>(self.exec_.ranks)) {
      throw std::runtime_error("all_gather returned the wrong number of bytes");
    }
    std::memcpy(recv, all.data(), all.size());
    return 0;
  } catch (...) {
    self.gather_error_ = std::current_exception();
    return 1;
  }
}

void Runner::raise(axn_status status) const {
  if (gather_error_) std::rethrow_exception(gather_error_);
  PyObject* type = PyExc_RuntimeError;
  if (status == AXN_INVALID_ARGUMENT) type = PyExc_ValueError;
  if (status == AXN_OUT_OF_MEMORY) type = PyExc_MemoryError;
  PyErr_SetString(type, axn_last_error());
  throw nb::python_error();
}

}  // namespace axnorm::python
