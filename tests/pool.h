// Stand-ins for a caller's thread pool.
#ifndef AXNORM_TESTS_POOL_H
#define AXNORM_TESTS_POOL_H

#include <algorithm>
#include <cstdint>
#include <functional>
#include <thread>
#include <utility>
#include <vector>

#include "support/call.h"

namespace axn_test {

using Task = std::function<void(int32_t index)>;
using Schedule = std::function<void(int32_t count, const Task& task)>;

inline void run_in_order(int32_t count, const Task& task) {
  for (int32_t i = 0; i < count; ++i) task(i);
}

inline void run_in_reverse(int32_t count, const Task& task) {
  for (int32_t i = count; i-- > 0;) task(i);
}

inline void run_concurrently(int32_t count, const Task& task) {
#if AXNORM_TEST_THREADS
  std::vector<std::thread> threads(count);
  for (int32_t i = 0; i < count; ++i) threads[i] = std::thread(task, i);
  for (std::thread& thread : threads) thread.join();
#else
  run_in_reverse(count, task);
#endif
}

class Pool {
 public:
  explicit Pool(Schedule schedule) : schedule_(std::move(schedule)) {}

  axn_exec exec(int32_t threads, const char* isa = nullptr) {
    axn_exec on_pool = exec_on(isa, threads);
    on_pool.pool = this;
    on_pool.parallel_for = [](void* self, int32_t count, void (*task)(void*, int32_t), void* arg) {
      Pool& pool = *static_cast<Pool*>(self);
      pool.most_tasks_ = std::max(pool.most_tasks_, count);
      pool.schedule_(count, [=](int32_t index) { task(arg, index); });
    };
    return on_pool;
  }

  // The most that any one parallel_for asked for.
  int32_t most_tasks() const { return most_tasks_; }

 private:
  Schedule schedule_;
  int32_t most_tasks_ = 0;
};

}  // namespace axn_test

#endif  // AXNORM_TESTS_POOL_H
