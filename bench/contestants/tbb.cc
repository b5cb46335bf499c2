// axnorm on oneTBB, through exec.parallel_for.
#include <oneapi/tbb/parallel_for.h>
#include <oneapi/tbb/task_arena.h>
#include <oneapi/tbb/version.h>

#include <memory>

#include "contestants/ours.h"

namespace bench {

Contestant tbb_contestant(const Library& library, const Problem& problem, int threads) {
  const auto arena = std::make_shared<tbb::task_arena>(threads);
  axn_exec exec = exec_with_threads(threads);
  exec.pool = arena.get();
  exec.parallel_for = [](void* pool, int32_t n, void (*task)(void*, int32_t), void* arg) {
    // The static partitioner sends an index to the same thread each time, whose cache has its data.
    static_cast<tbb::task_arena*>(pool)->execute([=] {
      tbb::parallel_for(
          0, n, [=](int32_t index) { task(arg, index); }, tbb::static_partitioner());
    });
  };
  Contestant contestant = axnorm_contestant("oneTBB", library, problem, exec);
  // The workers soon sleep of their own accord; this only keeps the arena alive.
  contestant.rest = [arena] {};
  return contestant;
}

std::string tbb_version() { return TBB_runtime_version(); }

}  // namespace bench
