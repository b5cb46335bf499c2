// Plans a problem and runs it: the entry to everything below the API.
#pragma once

#include "plan/problem.h"

namespace axn {

// `distributed` says whether exec.all_gather is to be used.
axn_status execute(Problem& problem, const Kernels& kernels, const axn_exec& exec,
                   bool distributed);

}  // namespace axn
