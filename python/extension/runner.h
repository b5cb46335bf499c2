// Runs one call of the C API without the GIL, and turns its status into an exception.
#ifndef AXNORM_PYTHON_RUNNER_H_
#define AXNORM_PYTHON_RUNNER_H_

#include <nanobind/nanobind.h>

#include <exception>

#include "axnorm.h"

namespace axnorm::python {

class Runner {
 public:
  // `ranks` is None, or has a `count` and an `all_gather` from this rank's bytes to all ranks'.
  explicit Runner(int32_t threads, nanobind::handle ranks = nanobind::none());
  Runner(const Runner&) = delete;
  Runner& operator=(const Runner&) = delete;

  // `call` takes the axn_exec and returns the status.
  template <class Call>
  void run(const Call& call) {
    const axn_status status = without_gil(call);
    if (status != AXN_OK) raise(status);
  }

  // Runs axn_forward or axn_backward. `read_arguments` hands the op and the arguments to the
  // function that it is given, or throws.
  template <class Args, class ReadArguments>
  void run_with(axn_status (*entry)(const axn_op*, const Args*, const axn_exec*),
                const ReadArguments& read_arguments) {
    axn_status status = AXN_OK;
    const auto call = [&](const axn_op& op, const Args& args) {
      status = without_gil([&](const axn_exec* exec) { return entry(&op, &args, exec); });
    };
    try {
      read_arguments(call);
    } catch (...) {
      // The other ranks are waiting for this one. An empty call fails them too.
      if (!ranks_.is_none()) call({}, {});
      throw;
    }
    if (status != AXN_OK) raise(status);
  }

 private:
  template <class Call>
  axn_status without_gil(const Call& call) {
    const nanobind::gil_scoped_release released;
    return call(&exec_);
  }

  static int32_t all_gather(void* runner, const void* send, void* recv, size_t bytes) noexcept;
  [[noreturn]] void raise(axn_status status) const;

  axn_exec exec_{};
  nanobind::handle ranks_;
  std::exception_ptr gather_error_;  // carried around the library, which exceptions must not cross
};

}  // namespace axnorm::python

#endif  // AXNORM_PYTHON_RUNNER_H_
