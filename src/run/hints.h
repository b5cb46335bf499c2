// Chooses what the loops prefetch, and when they write past the caches.
#pragma once

#include "run/job.h"

namespace axn {

// Whether a large output is written past the caches. Tests ask for it on any CPU.
enum class Streaming : uint8_t { kIfItPays, kAlways };

Hints choose_hints(const Problem& problem, const Plan& plan, int64_t tasks, Streaming streaming);

// Bytes from a block of an operand to the next, or 0 if that is not worth prefetching.
int64_t to_next_block(const Job& job, const View& view);

// Must follow a thread's streamed stores, before anyone else may read them.
void finish_streaming();

}  // namespace axn
