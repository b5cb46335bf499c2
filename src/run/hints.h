// Chooses what the loops prefetch, and when they write past the caches.
#pragma once

#include "kernels/cpu.h"
#include "run/job.h"

namespace axn {

// Whether a large output is written past the caches. Tests ask for it on any CPU.
enum class Streaming : uint8_t { kIfItPays, kAlways };

Hints choose_hints(const Problem& problem, const Plan& plan, int64_t tasks, Streaming streaming);

// For a call that moves so many bytes, all in cache. A late store gains 5 to 15% by prefetching its
// own line, unless that is in L1 already.
inline int64_t ahead_of_near_output(int64_t bytes) {
  constexpr int64_t kL1Bytes = 40 << 10;  // between the two usual sizes
  return bytes > kL1Bytes && cpu_stores_late() ? 1 : 0;
}

// With a second row this long, L1 loses the first before it is written. In 16 bits, the arithmetic
// hides that.
inline bool takes_turns_when_near(Type storage, int64_t cols) {
  constexpr int64_t kCrowdingBytes = 12 << 10;
  return storage == compute_type(storage) && cols * size_of(storage) >= kCrowdingBytes;
}

// Bytes from a block of an operand to the next, or 0 if that is not worth prefetching.
int64_t to_next_block(const Job& job, const View& view);

// Must follow a thread's streamed stores, before anyone else may read them.
void finish_streaming();

}  // namespace axn
