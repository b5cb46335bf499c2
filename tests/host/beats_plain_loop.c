/* Fails unless an f32 layer norm is three times as fast as the loop that a user would write. It is
 * for WebAssembly, where the benchmark and its peers do not run. */
#include <math.h>
#include <stdio.h>
#include <time.h>

#include "axnorm.h"

enum { kRows = 128, kColumns = 768, kCount = kRows * kColumns };
static float x[kCount], gamma[kColumns], beta[kColumns], ours[kCount], plain[kCount];
static const float kEps = 1e-5F;

static void with_plain_loop(void) {
  for (int start = 0; start < kCount; start += kColumns) {
    const float* const row = x + start;
    float sum = 0, squares = 0;
    for (int i = 0; i < kColumns; ++i) sum += row[i];
    const float mean = sum / kColumns;
    for (int i = 0; i < kColumns; ++i) squares += (row[i] - mean) * (row[i] - mean);
    const float rstd = 1 / sqrtf(squares / kColumns + kEps);
    for (int i = 0; i < kColumns; ++i)
      plain[start + i] = (row[i] - mean) * rstd * gamma[i] + beta[i];
  }
}

static void with_axnorm(void) {
  const int64_t shape[] = {kRows, kColumns};
  const axn_tensor input = axn_dense(x, AXN_F32, 2, shape), y = axn_dense(ours, AXN_F32, 2, shape);
  const axn_tensor weights = axn_dense(gamma, AXN_F32, 1, shape + 1);
  const axn_tensor biases = axn_dense(beta, AXN_F32, 1, shape + 1);
  const axn_op op = axn_layer_norm(1, kEps);
  axn_forward(&op, &(axn_forward_args){.x = &input, .gamma = &weights, .beta = &biases, .y = &y},
              NULL);
}

/* Volatile, so that the work is a function of its own, which the runtime optimizes once it is hot.
 */
static double microseconds_for(void (*volatile work)(void)) {
  struct timespec start, end;
  clock_gettime(CLOCK_MONOTONIC, &start);
  work();
  clock_gettime(CLOCK_MONOTONIC, &end);
  return (double)(end.tv_sec - start.tv_sec) * 1e6 + (double)(end.tv_nsec - start.tv_nsec) / 1e3;
}

int main(void) {
  for (int i = 0; i < kCount; ++i) x[i] = sinf((float)i);
  for (int i = 0; i < kColumns; ++i) gamma[i] = beta[i] = cosf((float)i);
  double best_plain = INFINITY, best_ours = INFINITY;
  for (int round = 0; round < 3000; ++round) {
    best_plain = fmin(best_plain, microseconds_for(with_plain_loop));
    best_ours = fmin(best_ours, microseconds_for(with_axnorm));
  }
  int agree = 1;
  for (int i = 0; i < kCount; ++i) agree &= fabsf(ours[i] - plain[i]) < 1e-4F;
  printf("plain loop %.1f us, %s %.1f us: %.2f times as fast, with %s results\n", best_plain,
         axn_isa_name(0), best_ours, best_plain / best_ours, agree ? "the same" : "other");
  return agree && best_plain >= 3 * best_ours ? 0 : 1;
}
