#include "run/team.h"

#ifdef _OPENMP
#include <omp.h>

#include <algorithm>
#include <atomic>

#include "run/process.h"
#endif

namespace axn {

#ifdef _OPENMP
namespace {

// GNU OpenMP waits forever in a child for the threads that its parent had.
std::atomic<bool> forked{false};

[[maybe_unused]] const bool kPreparedAtLoad = [] {
  const void* const runtime = reinterpret_cast<const void*>(&omp_get_max_threads);
  // Its workers outlive every call, and would crash if unloading this library took their code away.
  keep_loaded(runtime);
  if (inherited_through_fork(runtime)) forked = true;
  call_in_forked_children([] { forked = true; });
  return true;
}();

int32_t openmp_threads(int32_t requested) {
  if (forked || omp_get_active_level() >= omp_get_max_active_levels()) return 1;
  return requested > 0 ? requested : omp_get_max_threads();
}

void run_on_openmp(int32_t requested, int32_t n, void (*task)(void*, int32_t), void* arg) {
  // Asking for the usual team even for fewer tasks keeps GNU OpenMP from ending the spare threads,
  // only to start them again for the next region.
  const int team = std::max(n, std::min(openmp_threads(requested), omp_get_max_threads()));
#pragma omp parallel for num_threads(team) schedule(static, 1)
  for (int32_t index = 0; index < n; ++index) task(arg, index);
}

}  // namespace
#endif

int32_t Team::size() const {
  if (exec_.parallel_for != nullptr) return exec_.threads;
#ifdef _OPENMP
  return openmp_threads(exec_.threads);
#else
  return 1;
#endif
}

void Team::launch(int32_t n, void (*task)(void*, int32_t), void* arg) const {
  const HostFloatMode mode;
#ifdef _OPENMP
  if (exec_.parallel_for == nullptr) return run_on_openmp(exec_.threads, n, task, arg);
#endif
  exec_.parallel_for(exec_.pool, n, task, arg);
}

}  // namespace axn
