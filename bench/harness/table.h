// The terminal's view of a run: one line per heat as it ends, then each suite's geometric means.
#pragma once

namespace bench {

// Runs the registered benchmarks. Returns the exit status: 1 if one failed, or if none ran.
int run_and_print_table();

}  // namespace bench
