#include "run/stream.h"

#include <algorithm>

#include "run/extremes.h"
#include "run/transfer.h"

namespace axn {

void merge_streams(const Kernels& kernels, axn_moments* into, const axn_moments* from,
                   int64_t sets) {
  // A multiple of every vector length.
  constexpr int64_t kBatch = 64;
  double our_rows[kMomentRows * kBatch] = {}, their_rows[kMomentRows * kBatch] = {};
  const Table ours{our_rows, kBatch}, theirs{their_rows, kBatch};
  for (int64_t first = 0; first < sets; first += kBatch) {
    const int64_t n = std::min(kBatch, sets - first);
    for (int64_t i = 0; i < n; ++i) {
      load_moments(into[first + i], ours, i);
      load_moments(from[first + i], theirs, i);
    }
    align_units(ours, theirs, n);
    kernels.merge(ours, theirs, n);
    for (int64_t i = 0; i < n; ++i) into[first + i] = stored_moments(ours, i);
  }
}

void finish_stream(const Kernels& kernels, const axn_moments* moments, double correction,
                   const Destination& mean, const Destination& variance) {
  double values[kPiece], rows[kMomentRows];
  const Table set{rows, 1};
  for (const Destination* to : {&mean, &variance}) {
    for (int64_t first = 0; first < to->size; first += kPiece) {
      const int64_t n = std::min(kPiece, to->size - first);
      for (int64_t i = 0; i < n; ++i) {
        load_moments(moments[first + i], set, 0);
        values[i] = to == &mean ? mean_of(set, 0) : variance_of(set, 0, correction);
      }
      write_in_order(kernels, values, first, n, *to);
    }
  }
}

}  // namespace axn
