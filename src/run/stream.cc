#include "run/stream.h"

#include <algorithm>

#include "run/extremes.h"
#include "run/transfer.h"

namespace axn {
namespace {

// A multiple of every vector length.
constexpr int64_t kBatch = 64;

}  // namespace

void merge_streams(const Kernels& kernels, axn_moments* into, const axn_moments* from,
                   int64_t sets) {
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
  static_assert(kBatch <= kPiece);
  double rows[kMomentRows * kBatch] = {}, means[kBatch], variances[kBatch];
  const Table table{rows, kBatch};
  const int64_t sets = std::max(mean.size, variance.size);
  for (int64_t first = 0; first < sets; first += kBatch) {
    const int64_t n = std::min(kBatch, sets - first);
    for (int64_t i = 0; i < n; ++i) load_moments(moments[first + i], table, i);
    kernels.describe(table, n, correction, 1, means, variances);
    if (mean.size > 0) write_in_order(kernels, means, first, n, mean);
    if (variance.size > 0) write_in_order(kernels, variances, first, n, variance);
  }
}

}  // namespace axn
