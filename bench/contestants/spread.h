// Runs one of the benchmark's own loops on OpenMP's threads, where that pays.
#pragma once

#include "contestants/contestant.h"

namespace bench {

// Below this, starting a parallel region takes longer than a pass over the bytes.
constexpr size_t kThreadedBytes = 64 << 10;

// Calls body(begin, end) on equal shares of `count` items.
template <class Body>
Action spread(int64_t count, size_t item_bytes, int threads, Body body) {
  if (threads == 1 || count * item_bytes < kThreadedBytes) return [=] { body(0, count); };
  return [=] {
#pragma omp parallel for num_threads(threads) schedule(static)
    for (int part = 0; part < threads; ++part) {
      body(count * part / threads, count * (part + 1) / threads);
    }
  };
}

}  // namespace bench
