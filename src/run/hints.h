// Tells the kernels what to prefetch, and when to write past the caches. Neither changes any bits,
// so this may depend on the machine and the schedule.
#pragma once

#include "run/job.h"

namespace axn {

// For a kernel that sums a panel.
void hint_sums(const Job& job, Panel& panel);
// For a kernel that writes a panel of y or dx. `staged` is whether `out` is scratch.
void hint_output(const Job& job, const Tile& tile, bool staged, Panel& panel);
// Call before a thread is done, so that others see what it wrote past the caches.
void finish_streaming();

}  // namespace axn
