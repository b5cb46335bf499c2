/* An engine that calls every op from each of its own workers, as ggml does with `ith` and `nth`.
 * Each worker normalizes its share of the rows, on its own thread alone.
 */
#include <pthread.h>
#include <string.h>

#include "example.h"

enum { kWorkers = 3, kRows = 100, kWidth = 1024 };

typedef struct {
  axn_tensor x, gamma, y;
} Node;

/* Share `ith` of `nth` along axis 0. It may be empty. */
static axn_tensor share_of(axn_tensor rows, int ith, int nth) {
  const int64_t first = rows.shape[0] * ith / nth, end = rows.shape[0] * (ith + 1) / nth;
  rows.data = (float*)rows.data + first * rows.strides[0];
  rows.shape[0] = end - first;
  return rows;
}

static void rms_norm_op(const Node* node, int ith, int nth) {
  const axn_tensor x = share_of(node->x, ith, nth), y = share_of(node->y, ith, nth);
  const axn_op op = axn_rms_norm(1, 1e-6);
  const axn_forward_args args = {.x = &x, .gamma = &node->gamma, .y = &y};
  /* With a NULL exec, each worker would start a team of threads of its own. */
  const axn_exec this_thread = {.threads = 1};
  require_ok(axn_forward(&op, &args, &this_thread));
}

typedef struct {
  pthread_t thread;
  const Node* node;
  int ith;
} Worker;

static void* work(void* argument) {
  const Worker* worker = argument;
  rms_norm_op(worker->node, worker->ith, kWorkers);
  return NULL;
}

int main(void) {
  static float input[kRows][kWidth], weights[kWidth], shared[kRows][kWidth], whole[kRows][kWidth];
  uint64_t seed = 1;
  for (int i = 0; i < kWidth; ++i) {
    weights[i] = 1 + next_random(&seed) / 2;
    for (int row = 0; row < kRows; ++row) input[row][i] = next_random(&seed);
  }
  const int64_t shape[] = {kRows, kWidth};
  Node node = {axn_dense(input, AXN_F32, 2, shape), axn_dense(weights, AXN_F32, 1, &shape[1]),
               axn_dense(shared, AXN_F32, 2, shape)};

  Worker workers[kWorkers];
  for (int i = 0; i < kWorkers; ++i) {
    workers[i] = (Worker){.node = &node, .ith = i};
    require(pthread_create(&workers[i].thread, NULL, work, &workers[i]) == 0, "no thread");
  }
  for (int i = 0; i < kWorkers; ++i) pthread_join(workers[i].thread, NULL);

  /* A row has the same bits in any batch, so the number of workers does not show in the result. */
  node.y.data = whole;
  rms_norm_op(&node, 0, 1);
  require(memcmp(shared, whole, sizeof whole) == 0, "the shares differ from one call on all rows");
  printf("%d workers gave the same bits as one call on all %d rows\n", kWorkers, kRows);
  return EXIT_SUCCESS;
}
