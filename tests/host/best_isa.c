/* Makes an f16 call, and fails unless the best ISA is the one named. It is run on emulated CPUs. */
#include <stdio.h>
#include <string.h>

#include "axnorm.h"

int main(int argc, char** argv) {
  enum { kOne = 0x3C00, kThree = 0x4200, kMinusOne = 0xBC00, kCount = 256 };
  uint16_t values[kCount];
  for (int i = 0; i < kCount; ++i) values[i] = i % 2 ? kThree : kOne;
  const axn_tensor x = axn_dense(values, AXN_F16, 1, &(int64_t){kCount});
  const axn_op op = axn_layer_norm(1, 0);
  const int right = axn_forward(&op, &(axn_forward_args){.x = &x, .y = &x}, NULL) == AXN_OK &&
                    values[0] == kMinusOne && values[kCount - 1] == kOne;
  printf("%s, with a %s result\n", axn_isa_name(0), right ? "right" : "wrong");
  return right && argc == 2 && strcmp(argv[1], axn_isa_name(0)) == 0 ? 0 : 1;
}
