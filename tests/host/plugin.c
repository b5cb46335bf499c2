#include "plugin.h"

#include <stdlib.h>

enum { kRows = 512, kColumns = 768, kCount = kRows * kColumns };
static float x[kCount], y[kCount];

static axn_status normalize_with(const axn_exec* exec) {
  for (int i = 0; i < kCount; ++i) x[i] = i % 2 ? 3.0F : 1.0F;
  y[0] = y[kCount - 1] = 0;
  const int64_t shape[] = {kRows, kColumns};
  const axn_tensor input = axn_dense(x, AXN_F32, 2, shape),
                   output = axn_dense(y, AXN_F32, 2, shape);
  const axn_op op = axn_layer_norm(1, 0);
  const axn_status status = axn_forward(&op, &(axn_forward_args){.x = &input, .y = &output}, exec);
  if (status == AXN_OK && !(y[0] < -0.999F && y[kCount - 1] > 0.999F)) abort();
  return status;
}

static axn_status normalize(int32_t threads) {
  return normalize_with(&(axn_exec){.threads = threads});
}

static int32_t never_gather(void* comm, const void* send, void* recv, size_t bytes) {
  (void)comm, (void)send, (void)recv, (void)bytes;
  return 1;
}

static axn_status allocate(void) {
  return normalize_with(&(axn_exec){.threads = 1, .all_gather = never_gather, .ranks = 100000});
}

const Plugin plugin = {normalize, allocate, axn_last_error};
