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

  Case spec;
  axn_dtype parameter_type;  // also of the statistics: f32, or f64 for f64 data
  Buffer x, dy, residual, mask, gamma, beta, running_mean, running_var;
  Buffer y;  // holds dx in backward
  Buffer sum, dgamma, dbeta, mean, var;
};

}  // namespace bench
