/* Checks that end the program when they fail. */
#ifndef AXNORM_TESTS_RELEASED_EXPECT_H
#define AXNORM_TESTS_RELEASED_EXPECT_H

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "axnorm.h" /* in quotes, so it is the copy in this folder */

static inline void expect_at(int line, int holds, const char* what) {
  if (holds) return;
  fprintf(stderr, "line %d: expected %s; the last error is '%s'\n", line, what, axn_last_error());
  exit(EXIT_FAILURE);
}

static inline int all_near(const float* got, const double* want, size_t count) {
  for (size_t i = 0; i < count; ++i) {
    if (!(fabs(got[i] - want[i]) <= 2e-6 * fmax(1, fabs(want[i])))) return 0;
  }
  return 1;
}

#define EXPECT(condition) expect_at(__LINE__, condition, #condition)
#define EXPECT_OK(call) EXPECT((call) == AXN_OK)
#define EXPECT_VALUES(got, ...)                                                                 \
  expect_at(                                                                                    \
      __LINE__,                                                                                 \
      all_near(got, (double[]){__VA_ARGS__}, sizeof((double[]){__VA_ARGS__}) / sizeof(double)), \
      #got " to be " #__VA_ARGS__)

/* A pointer to a dense view that lasts until the end of the block. */
#define VIEW_AS(dtype, data, ...)                                                            \
  ((axn_tensor[]){axn_dense(data, dtype, sizeof((int64_t[]){__VA_ARGS__}) / sizeof(int64_t), \
                            (int64_t[]){__VA_ARGS__})})
#define VIEW(data, ...) VIEW_AS(AXN_F32, data, __VA_ARGS__)

#endif /* AXNORM_TESTS_RELEASED_EXPECT_H */
