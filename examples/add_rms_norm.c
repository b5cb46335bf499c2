/* The step between a transformer's sublayers, in bf16 and in one pass over memory:
 *
 *   stream += update;  normalized = rms_norm(stream) * gamma
 */
#include <string.h>

#include "example.h"

enum { kTokens = 16, kWidth = 4096 };
static const double kEps = 1e-6;

/* C has no bf16 type. A bf16 is the upper half of a float. */
typedef uint16_t Bf16;

static Bf16 truncate_to_bf16(float value) {
  uint32_t bits;
  memcpy(&bits, &value, sizeof bits);
  return (Bf16)(bits >> 16);
}

static double widen(Bf16 half) {
  const uint32_t bits = (uint32_t)half << 16;
  float value;
  memcpy(&value, &bits, sizeof value);
  return value;
}

int main(void) {
  static Bf16 stream[kTokens][kWidth], update[kTokens][kWidth], normalized[kTokens][kWidth];
  static double exact_sum[kTokens][kWidth];
  static float weights[kWidth]; /* every operand may have its own type */
  uint64_t seed = 1;
  for (int i = 0; i < kWidth; ++i) {
    weights[i] = 1 + next_random(&seed) / 2;
    for (int token = 0; token < kTokens; ++token) {
      stream[token][i] = truncate_to_bf16(8 * next_random(&seed));
      update[token][i] = truncate_to_bf16(next_random(&seed));
      exact_sum[token][i] = widen(stream[token][i]) + widen(update[token][i]);
    }
  }

  const int64_t shape[] = {kTokens, kWidth}, width = kWidth;
  const axn_tensor x = axn_dense(update, AXN_BF16, 2, shape);
  const axn_tensor residual = axn_dense(stream, AXN_BF16, 2, shape);
  const axn_tensor y = axn_dense(normalized, AXN_BF16, 2, shape);
  const axn_tensor gamma = axn_dense(weights, AXN_F32, 1, &width);
  const axn_op op = axn_rms_norm(1, kEps);
  /* sum = residual updates the stream in place. */
  const axn_forward_args args = {
      .x = &x, .residual = &residual, .gamma = &gamma, .y = &y, .sum = &residual};
  require_ok(axn_forward(&op, &args, NULL));

  const double rounding = 1.0 / 256; /* bf16 has 8 significant bits */
  for (int token = 0; token < kTokens; ++token) {
    double squares = 0;
    for (int i = 0; i < kWidth; ++i) squares += pow(widen(stream[token][i]), 2);
    const double rms = sqrt(squares / kWidth + kEps);
    for (int i = 0; i < kWidth; ++i) {
      const double sum = widen(stream[token][i]);
      require_near("the sum", sum, exact_sum[token][i], rounding);
      require_near("y", widen(normalized[token][i]), sum / rms * weights[i], rounding);
    }
  }
  for (int i = 0; i < 4; ++i) {
    printf("stream %8.4f -> normalized %7.4f\n", widen(stream[0][i]), widen(normalized[0][i]));
  }
  printf("all %d x %d values are within one bf16 rounding of the formula\n", kTokens, kWidth);
  return EXIT_SUCCESS;
}
