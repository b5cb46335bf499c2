// Cuts a plan's tiles into cells and its blocks into chunks, which are what threads take.
#pragma once

#include "plan/plan.h"

namespace axn {

// The least work of a chunk: about 5 microseconds, beside which saving its moments is free.
inline constexpr int64_t kChunkElements = 32768;
// The least that a round gives each set. Fewer would make its mean a poor pivot for the next, and
// merging it a visible cost.
inline constexpr int64_t kRoundSetElements = 512;

// A chunk's share of one reduction is so many doubles for each set.
inline constexpr int kSavedRows = 4;
inline int64_t partial_bytes(const Problem& problem) {
  return kSavedRows * problem.sets * size_of(Type::kF64);
}

// A rank with running statistics still takes part, if another one measures.
inline bool may_measure(const Problem& problem) { return !problem.frozen || problem.distributed; }

// Also sets how many copies of the gradients that takes.
void cut_grids(const Problem& problem, const Nest& nest, Plan& plan);

}  // namespace axn
