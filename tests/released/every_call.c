/* Uses every function, field and constant of the released header, on inputs with known answers. */
#include <string.h>

#include "expect.h"

/* As rows, its means are 2 and 8 and its deviations 1 and 3. As columns, 3 and 7, and 2 and 4. */
static const float kX[] = {1, 3, 5, 11};

static void constructors(void) {
  float y[4];
  const axn_forward_args args = {.x = VIEW(kX, 2, 2), .y = VIEW(y, 2, 2)};
  const axn_forward_args image = {.x = VIEW(kX, 1, 2, 2), .y = VIEW(y, 1, 2, 2)};
  axn_op op = axn_layer_norm(1, 0);
  EXPECT(op.sets == AXN_OVER_TRAILING && op.kind == AXN_STANDARD && op.stats == AXN_STATS_BATCH);
  EXPECT(op.activation == AXN_NO_ACTIVATION && op.mask_mode == AXN_MASK_ZERO && op.count == 1);
  EXPECT_OK(axn_forward(&op, &args, NULL));
  EXPECT_VALUES(y, -1, 1, -1, 1);

  op = axn_batch_norm(1, 0);
  EXPECT(op.sets == AXN_PER_CHANNEL && op.momentum == 0.1 && op.running_correction == 1);
  EXPECT_OK(axn_forward(&op, &args, NULL));
  EXPECT_VALUES(y, -1, -1, 1, 1);

  op = axn_rms_norm(2, 25);
  EXPECT(op.kind == AXN_RMS && op.eps == 25);
  EXPECT_OK(axn_forward(&op, &args, NULL));
  EXPECT_VALUES(y, 1 / 8.0, 3 / 8.0, 5 / 8.0, 11 / 8.0);

  op = axn_norm_over((int64_t[]){-2}, 1, 0);
  EXPECT(op.sets == AXN_OVER_AXES && op.axes[0] == -2);
  op.kind = AXN_L2;
  EXPECT_OK(axn_forward(&op, &args, NULL));
  EXPECT_VALUES(y, 1 / sqrt(26), 3 / sqrt(130), 5 / sqrt(26), 11 / sqrt(130));

  op = axn_group_norm(1, 1, 2);
  EXPECT(op.sets == AXN_PER_GROUP);
  EXPECT_OK(axn_forward(&op, &image, NULL));
  EXPECT_VALUES(y, -1, -0.5, 0, 1.5);

  op = axn_instance_norm(1, 0);
  EXPECT(op.sets == AXN_PER_INSTANCE);
  EXPECT_OK(axn_forward(&op, &image, NULL));
  EXPECT_VALUES(y, -1, 1, -1, 1);
}

static void types_and_strides(void) {
  const uint16_t f16[] = {0x3C00, 0, 0x4200}; /* 1, a gap and 3 */
  uint16_t bf16[2];
  const axn_tensor reversed = {(void*)(f16 + 2), AXN_F16, 1, {2}, {-2}};
  const axn_op op = axn_layer_norm(1, 0);
  const axn_forward_args args = {.x = &reversed, .y = VIEW_AS(AXN_BF16, bf16, 2)};
  EXPECT_OK(axn_forward(&op, &args, NULL));
  EXPECT(bf16[0] == 0x3F80 && bf16[1] == 0xBF80);
}

static void fused_training_step(void) {
  const float residual[] = {1, 1, 1, 1}, gamma[] = {1, 2}, beta[] = {1, -1};
  float running_mean[] = {0, 0}, running_var[] = {1, 1}, y[4], sum[4], mean[2], rstd[2];
  axn_op op = axn_batch_norm(1, 0);
  op.momentum = 0.5;
  op.gamma_offset = 1;
  op.activation = AXN_RELU;
  const axn_forward_args forward = {.x = VIEW(kX, 2, 2),
                                    .residual = VIEW(residual, 2, 2),
                                    .gamma = VIEW(gamma, 2),
                                    .beta = VIEW(beta, 2),
                                    .running_mean = VIEW(running_mean, 2),
                                    .running_var = VIEW(running_var, 2),
                                    .y = VIEW(y, 2, 2),
                                    .sum = VIEW(sum, 2, 2),
                                    .mean = VIEW(mean, 2),
                                    .rstd = VIEW(rstd, 2)};
  EXPECT_OK(axn_forward(&op, &forward, NULL));
  EXPECT_VALUES(y, 0, 0, 3, 2);
  EXPECT_VALUES(sum, 2, 4, 6, 12);
  EXPECT_VALUES(mean, 4, 8);
  EXPECT_VALUES(rstd, 0.5, 0.25);
  EXPECT_VALUES(running_mean, 2, 4);
  EXPECT_VALUES(running_var, 4.5, 16.5);

  /* Two elements standardize to -1 and 1 whatever they are, so dx is dsum alone. */
  float dx[4], dgamma[] = {9, 9}, dbeta[] = {9, 9};
  axn_backward_args backward = {.x = forward.sum,
                                .dy = VIEW(kX, 2, 2),
                                .dsum = forward.residual,
                                .gamma = forward.gamma,
                                .beta = forward.beta,
                                .running_mean = forward.running_mean,
                                .running_var = forward.running_var,
                                .mean = forward.mean,
                                .rstd = forward.rstd,
                                .dx = VIEW(dx, 2, 2),
                                .dgamma = VIEW(dgamma, 2),
                                .dbeta = VIEW(dbeta, 2)};
  EXPECT_OK(axn_backward(&op, &backward, NULL));
  EXPECT_VALUES(dx, 1, 1, 1, 1);
  EXPECT_VALUES(dgamma, 5, 11);
  EXPECT_VALUES(dbeta, 5, 11);

  op.stats = AXN_STATS_RUNNING;
  backward.mean = backward.rstd = NULL;
  EXPECT_OK(axn_backward(&op, &backward, NULL));
  EXPECT_VALUES(dx, 1 + 2 / sqrt(4.5), 1, 1 + 10 / sqrt(4.5), 1 + 33 / sqrt(16.5));
}

static void masks(void) {
  const uint8_t first_two[] = {1, 1, 0, 0};
  float y[4], dx[4], mean[1], var[1];
  axn_op op = axn_layer_norm(1, 0);
  const axn_forward_args args = {
      .x = VIEW(kX, 4), .mask = VIEW_AS(AXN_BOOL, first_two, 4), .y = VIEW(y, 4)};
  EXPECT_OK(axn_mean_var(&op, args.x, args.mask, 1, VIEW(mean, 1), VIEW(var, 1), NULL));
  EXPECT(mean[0] == 2 && var[0] == 2);

  const axn_backward_args backward = {
      .x = args.x, .dy = args.x, .mask = args.mask, .dx = VIEW(dx, 4)};
  EXPECT_OK(axn_backward(&op, &backward, NULL));
  EXPECT_VALUES(dx, 0, 0, 0, 0);

  op.activation = AXN_SILU;
  EXPECT_OK(axn_forward(&op, &args, NULL));
  EXPECT_VALUES(y, -1 / (1 + exp(1)), 1 / (1 + exp(-1)), 0, 0);

  op.activation = AXN_NO_ACTIVATION;
  op.mask_mode = AXN_MASK_STATS_ONLY;
  EXPECT_OK(axn_forward(&op, &args, NULL));
  EXPECT_VALUES(y, -1, 1, 3, 9);
}

static void run_in_order(void* uses, int32_t n, void (*task)(void*, int32_t), void* arg) {
  ++*(int*)uses;
  for (int32_t i = 0; i < n; ++i) task(arg, i);
}

/* The other rank holds the same data. */
static int32_t gather_from_twin(void* result, const void* send, void* recv, size_t bytes) {
  memcpy(recv, send, bytes);
  memcpy((char*)recv + bytes, send, bytes);
  return *(int32_t*)result;
}

static void hooks(void) {
  enum { kCount = 1 << 20 };
  static float x[kCount];
  for (int i = 0; i < kCount; ++i) x[i] = kX[i % 2];
  int pool_uses = 0;
  int32_t gather_result = 0;
  const axn_exec exec = {.threads = 2,
                         .isa = axn_isa_name(0),
                         .parallel_for = run_in_order,
                         .pool = &pool_uses,
                         .all_gather = gather_from_twin,
                         .comm = &gather_result,
                         .ranks = 2};
  const axn_op op = axn_layer_norm(1, 0);
  float var[1];
  EXPECT_OK(axn_mean_var(&op, VIEW(x, kCount), NULL, kCount, NULL, VIEW(var, 1), &exec));
  EXPECT_VALUES(var, 2);
  EXPECT(pool_uses > 0);
  gather_result = 1;
  EXPECT(axn_mean_var(&op, VIEW(x, 2), NULL, 0, NULL, VIEW(var, 1), &exec) == AXN_COMM_FAILED);
}

static void refusal(void) {
  const axn_op op = axn_layer_norm(1, -1);
  float y[4] = {7};
  const axn_forward_args args = {.x = VIEW(kX, 4), .y = VIEW(y, 4)};
  EXPECT(axn_forward(&op, &args, NULL) == AXN_INVALID_ARGUMENT);
  EXPECT(strstr(axn_last_error(), "eps") != NULL && y[0] == 7);
}

int main(void) {
  EXPECT(strchr(axn_version(), '.') != NULL && axn_last_error()[0] == '\0');
  constructors();
  types_and_strides();
  fused_training_step();
  masks();
  hooks();
  refusal();
  return 0;
}
