/* A user's first program, compiled as C99 and as C++. */
#include <axnorm.h>
#include <stdio.h>
#include <string.h>

enum { kCount = 1 << 20 }; /* enough to start threads, so that their runtime must be linked */

int main(void) {
  static float values[kCount];
  for (int i = 0; i < kCount; ++i) values[i] = i % 2 ? 3.0F : 1.0F;

  const int64_t count = kCount;
  const axn_tensor x = axn_dense(values, AXN_F32, 1, &count);
  const axn_op op = axn_layer_norm(1, 0);
  axn_forward_args args;
  memset(&args, 0, sizeof args);
  args.x = args.y = &x;
  if (axn_forward(&op, &args, NULL) != AXN_OK) {
    fprintf(stderr, "%s\n", axn_last_error());
    return 1;
  }
  printf("%s: %.4f %.4f\n", axn_version(), values[0], values[kCount - 1]);
  return 0;
}
