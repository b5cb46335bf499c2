/* What the examples share: they check their own results, and make up their own data. */
#ifndef AXNORM_EXAMPLE_H
#define AXNORM_EXAMPLE_H

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "axnorm.h"

/* Ends the program with `complaint` unless the condition holds. */
static inline void require(int condition, const char* complaint) {
  if (condition) return;
  fprintf(stderr, "error: %s\n", complaint);
  exit(EXIT_FAILURE);
}

static inline void require_ok(axn_status status) { require(status == AXN_OK, axn_last_error()); }

/* The tolerance is relative to `want`, or absolute where that is below 1. NaN is never near. */
static inline void require_near(const char* what, double got, double want, double tolerance) {
  if (fabs(got - want) <= tolerance * fmax(1, fabs(want))) return;
  fprintf(stderr, "error: %s is %.9g, not %.9g\n", what, got, want);
  exit(EXIT_FAILURE);
}

/* The next of a repeatable sequence in [-1, 1): the top 24 bits of Knuth's MMIX generator. */
static inline float next_random(uint64_t* state) {
  *state = *state * 6364136223846793005U + 1442695040888963407U;
  return (float)(*state >> 40) / (1 << 23) - 1;
}

#endif /* AXNORM_EXAMPLE_H */
