#include "run/stream.h"

#include "run/statistics.h"
#include "run/transfer.h"

namespace axn {

void merge_streams(const Kernels& kernels, axn_moments* into, const axn_moments* from,
                   int64_t sets) {
  // A multiple of every vector length.
  constexpr int64_t kBatch = 64;
  double ours[kMomentRows * kBatch] = {}, theirs[kMomentRows * kBatch] = {};
  for (int64_t first = 0; first < sets; first += kBatch) {
    const int64_t n = std::min(kBatch, sets - first);
    for (int64_t i = 0; i < n; ++i) {
      load_moments(into[first + i], {ours, kBatch}, i);
      load_moments(from[first + i], {theirs, kBatch}, i);
    }
    kernels.merge({ours, kBatch}, {theirs, kBatch}, n);
    for (int64_t i = 0; i < n; ++i) into[first + i] = stored_moments({ours, kBatch}, i);
  }
}

void finish_stream(const Kernels& kernels, const axn_moments* moments, double correction,
                   const Destination& mean, const Destination& variance) {
  double values[kPiece];
  for (const Destination* to : {&mean, &variance}) {
    for (int64_t first = 0; first < to->size; first += kPiece) {
      const int64_t n = std::min(kPiece, to->size - first);
      for (int64_t i = 0; i < n; ++i) {
        const axn_moments& set = moments[first + i];
        values[i] = to == &mean ? mean_of(set) : variance_of(set, correction);
      }
      write_in_order(kernels, values, first, n, *to);
    }
  }
}

}  // namespace axn
