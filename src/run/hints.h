// Chooses how the loops approach memory: what they prefetch, and when they write past the caches.
#pragma once

#include "kernels/cpu.h"
#include "run/job.h"

namespace axn {

// Whether a large output is written past the caches. Tests ask for it on any CPU.
enum class Streaming : uint8_t { kIfItPays, kAlways };

Hints choose_hints(const Problem& problem, const Plan& plan, int64_t tasks, Streaming streaming);

// Up to this much traffic for each thread, operands are mostly in L2, where prefetching inputs
// costs a tenth.
inline constexpr int64_t kNearBytes = 3 << 19;

// For a call that moves so many bytes, all in cache. A late store of a whole line gains 5 to 15% by
// prefetching that line, unless it is in L1 already. Narrower stores lose as much, and so does
// Skylake within its L2.
inline int64_t ahead_of_near_output(Type out, int64_t lanes, int64_t bytes) {
  constexpr int64_t kL1Bytes = 40 << 10;  // between the two usual sizes
  constexpr int64_t kSkylakeL2Bytes = 1 << 20;
  if (bytes <= kL1Bytes || lanes * size_of(out) != kCacheLine || !cpu_stores_late()) return 0;
  return bytes > kSkylakeL2Bytes || cpu_fetches_cheaply() ? 1 : 0;
}

// Such loops then wait for L2 alone. With a second row this long, L1 would lose the first before it
// is written, which costs an eighth.
inline bool takes_turns_in_l2(int64_t out_ahead, int64_t row_bytes) {
  constexpr int64_t kCrowdingBytes = 12 << 10;
  return out_ahead != 0 && row_bytes >= kCrowdingBytes;
}

// Whether 32 kB hold an f32 row and its parameters.
constexpr bool fits_l1(int64_t cols, bool only_scales) {
  return cols * (only_scales ? 2 : 3) <= 8192;
}

constexpr bool parameters_fill_l1(int64_t cols, bool only_scales) {
  return cols * (only_scales ? 1 : 2) >= 8192;
}

// An f32 row and its parameters that fit L1, but not beside the next row, gain up to a fifth on
// Zen 3. Zen 5 gains a tenth on rows of which two nearly fill its L1, and more by strips.
inline bool takes_turns_in_l1(int64_t cols, bool only_scales) {
  constexpr int64_t kCrowdingFloats = 1536, kFillingFloats = 5120;
  if (cols >= kFillingFloats || parameters_fill_l1(cols, only_scales)) return cpu_prefers_turns();
  return cols >= kCrowdingFloats && fits_l1(cols, only_scales) && cpu_crowds_l1();
}

// Two long rows, gamma and y push each other out of a 48 kB L1. Turns then gain Zen 5 up to a
// quarter, once some lines come from L3. Loops that convert notice that later.
inline bool takes_turns_in_l3(Type x, int64_t cols, int64_t bytes_per_thread) {
  constexpr int64_t kCrowdingBytes = 10 << 10;
  return bytes_per_thread > (x == compute_type(x) ? kNearBytes / 2 : kNearBytes) &&
         cols * size_of(x) >= kCrowdingBytes && cpu_prefers_turns();
}

// The bytes that the loops stream at once: a cache line, or for 16-bit types a group of vectors.
inline int64_t streamed_grain(const Plan& plan) {
  const int64_t size = size_of(plan.type_in_loops(kOut));
  return std::max(kCacheLine, size == 2 ? 4 * plan.lanes * size : 0);
}

// Must follow a thread's streamed stores, before anyone else may read them.
void finish_streaming();

}  // namespace axn
