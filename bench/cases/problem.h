// A case's operands. All contestants read and write the same ones, so none gets luckier memory.
#pragma once

#include <string>
#include <utility>
#include <vector>

#include "cases/buffer.h"
#include "cases/case.h"

namespace bench {

struct Problem {
  // Allocates the operands that the case has, and fills the inputs with seeded data.
  explicit Problem(const Case& c);

  // The outputs that every contestant must produce, by name.
  std::vector<std::pair<std::string, Buffer>> results() const;

  // The same without its features, in the same memory where that fits.
  Problem plain() const;
  // What a call must read and write of the operands that have x's shape.
  size_t bytes_moved() const;

  Case spec;
  axn_dtype parameter_type;  // also of the statistics: f32, or f64 for f64 data
  Buffer x, dy, mask, gamma, beta, bias, post_add, running_mean, running_var;
  Buffer residual;  // holds dsum in backward
  Buffer y;         // holds dx in backward
  Buffer sum, y_scale, dpost_add, dgamma, dbeta, mean, var;
};

}  // namespace bench
