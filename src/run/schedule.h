// Plans a problem and runs it: the entry to everything below the API.
#pragma once

#include "plan/problem.h"
#include "run/hints.h"

namespace axn {

axn_status execute(Problem& problem, const Kernels& kernels, const axn_exec& exec,
                   Streaming streaming = Streaming::kIfItPays);

}  // namespace axn
