// Runs tasks on OpenMP's threads or the caller's pool. team.cc is the only file with OpenMP.
#pragma once

#include <cstdint>

#include "axnorm.h"
#include "run/float_mode.h"

namespace axn {

class Team {
 public:
  explicit Team(const axn_exec& exec) : exec_(exec) {}

  // The most tasks that may run at once.
  int32_t size() const;

  // Calls task(i) once for each i in [0, n), with n <= size(). Tasks must not wait for each other.
  template <class Task>
  void run(int32_t n, const Task& task) const {
    if (n == 1) return task(0);
    const auto entry = [](void* erased, int32_t index) {
      const DefaultFloatMode mode;
      (*static_cast<const Task*>(erased))(index);
    };
    launch(n, entry, const_cast<Task*>(&task));
  }

 private:
  void launch(int32_t n, void (*task)(void*, int32_t), void* arg) const;

  const axn_exec& exec_;
};

}  // namespace axn
