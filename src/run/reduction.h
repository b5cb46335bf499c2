// Adds up a tile's chunks, on one thread or through memory. Both ways give the same bits, since the
// parts are the same and are joined in order.
#pragma once

#include "plan/cuts.h"
#include "run/passes.h"

namespace axn {

// The two things that are added up over a set.
enum class Reduction : uint8_t { kMoments, kSums };

// The shares of every set, from each chunk or each rank: [part][row of the table][set].
struct Partials {
  double* data = nullptr;
  int64_t parts = 0;
};

// Either of these sets the total of the tile that the workspace is at.
void reduce(Workspace& work, Reduction reduction, int64_t cell);
void join(Workspace& work, Reduction reduction, const Partials& partials);

// Stores one chunk's share in its part.
void save_chunk(Workspace& work, Reduction reduction, int64_t cell, int64_t chunk,
                const Partials& partials);
// Joins the parts, and stores the total in the first.
void save_total(Workspace& work, Reduction reduction, const Partials& partials);

}  // namespace axn
