// axnorm's contestants. The Library must outlive them.
#pragma once

#include <string>

#include "contestants/contestant.h"
#include "contestants/library.h"

namespace bench {

axn_exec exec_with_threads(int threads);

// One whole call of the C API, validation and planning included.
Contestant axnorm_contestant(const std::string& name, const Library& library,
                             const Problem& problem, const axn_exec& exec);

// One for each build. Those after the first may be older, and lack a case that they refuse.
std::vector<Contestant> build_contestants(const std::vector<Library>& libraries,
                                          const Problem& problem, const axn_exec& exec);

// The case without its features.
Contestant plain_contestant(const Library& library, const Problem& problem, const axn_exec& exec);

// A fused case as the plain norm between the caller's own passes. It lacks types other than f32 and
// bf16, and changes of layout.
Contestant unfused_contestant(const Library& library, const Problem& problem, const axn_exec& exec);

// axnorm on a oneTBB arena in place of OpenMP.
Contestant tbb_contestant(const Library& library, const Problem& problem, int threads);
std::string tbb_version();

// The most heap memory that one call holds while its tasks run. Needs threads > 1.
size_t scratch_bytes(const Library& library, const Problem& problem, int threads);

}  // namespace bench
