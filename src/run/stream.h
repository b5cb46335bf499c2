// The calls on arrays of moments, which read no tensor and so need no plan.
#pragma once

#include "plan/problem.h"

namespace axn {

void merge_streams(const Kernels& kernels, axn_moments* into, const axn_moments* from,
                   int64_t sets);

// An absent destination has size 0.
void finish_stream(const Kernels& kernels, const axn_moments* moments, double correction,
                   const Destination& mean, const Destination& variance);

}  // namespace axn
