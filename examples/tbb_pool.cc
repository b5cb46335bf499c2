// Runs axnorm on a oneTBB arena in place of OpenMP. Any pool with a parallel loop plugs in so.
#include <oneapi/tbb/parallel_for.h>
#include <oneapi/tbb/task_arena.h>

#include <cstring>
#include <vector>

#include "example.h"

namespace {

struct Pool {
  tbb::task_arena arena;
  int loops = 0;  // Only so that the example can show that the pool was used.
};

void run_on_pool(void* context, int32_t n, void (*task)(void* arg, int32_t index), void* arg) {
  Pool& pool = *static_cast<Pool*>(context);
  ++pool.loops;
  pool.arena.execute([&] { tbb::parallel_for(0, n, [&](int32_t index) { task(arg, index); }); });
}

constexpr int64_t kShape[] = {512, 4096};

std::vector<float> layer_norm(const std::vector<float>& xs, const axn_exec* exec) {
  std::vector<float> ys(xs.size());
  const axn_tensor x = axn_dense(xs.data(), AXN_F32, 2, kShape);
  const axn_tensor y = axn_dense(ys.data(), AXN_F32, 2, kShape);
  const axn_op op = axn_layer_norm(1, 1e-5);
  axn_forward_args args{};
  args.x = &x;
  args.y = &y;
  require_ok(axn_forward(&op, &args, exec));
  return ys;
}

}  // namespace

int main() {
  std::vector<float> xs(kShape[0] * kShape[1]);
  uint64_t seed = 1;
  for (float& x : xs) x = next_random(&seed);

  Pool pool;
  axn_exec exec{};
  exec.threads = pool.arena.max_concurrency();
  exec.parallel_for = run_on_pool;
  exec.pool = &pool;

  const std::vector<float> pooled = layer_norm(xs, &exec);
  const std::vector<float> plain = layer_norm(xs, nullptr);
  require(pool.loops > 0 || exec.threads == 1, "the pool was not used");
  require(std::memcmp(pooled.data(), plain.data(), xs.size() * sizeof(float)) == 0,
          "the pool changed the result");
  std::printf("oneTBB ran %d loop(s) on up to %d threads, with the same bits as without it\n",
              pool.loops, exec.threads);
  return EXIT_SUCCESS;
}
