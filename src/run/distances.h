// How far it is in memory from where the loops are to where they will be next.
#pragma once

#include "run/job.h"

namespace axn {

// How far ahead to prefetch in contiguous memory. Half of this is 10% slower when memory is busy.
inline constexpr int64_t kAheadBytes = 8192;

// Bytes between two places, which need not be in one array.
inline int64_t distance(const std::byte* from, const std::byte* to) {
  return reinterpret_cast<intptr_t>(to) - reinterpret_cast<intptr_t>(from);
}

// Whether every step along the grid is a whole number of cache lines.
bool steps_by_lines(const Grid& grid, const View& view);

// How a loop that goes down columns takes a block's rows: as they lie, or from the strands of
// forward's sums, or from those of patches.
enum class Walk : uint8_t { kInOrder, kSumming, kWriting };

// Bytes from a place in an operand to one that the loops will reach soon, or 0 if it is staged.
int64_t ahead_in(const Problem& problem, const Plan& plan, Operand data, int64_t bytes,
                 Walk walk = Walk::kSumming);
// The same for x, or else for dy.
int64_t ahead_in_inputs(const Problem& problem, const Plan& plan, Walk walk);

// Bytes from x to the next tile's, if that can load while this one is written from the cache. It
// must be unlikely to be another thread's. Backward has twice the data in cache already.
int64_t to_next_tile(const Problem& problem, const Plan& plan, int64_t tasks);

// Bytes from a block of an operand to the next, or 0 if that is not worth prefetching.
int64_t to_next_block(const Job& job, const View& view);

}  // namespace axn
