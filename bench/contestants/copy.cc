// The yardstick: moves a case's bytes with ordinary vector loads and stores, and nothing else.
// This file alone is compiled for the building machine, to get its widest vectors.
// Highway 1.0.3 otherwise refuses to compile for Ice Lake, Zen 4 and later.
#define HWY_COMPILE_ONLY_STATIC
#include <hwy/highway.h>

#include "contestants/contestant.h"

namespace bench {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

// Below this, starting a parallel region takes longer than the copy.
constexpr size_t kThreadedBytes = 64 << 10;
// Threads meet at a cache line's edge.
constexpr size_t kLineBytes = 64;

struct Stream {
  const uint8_t* in;
  const uint8_t* second_in;  // dy or the residual; may be null
  uint8_t* out;
  uint8_t* second_out;  // the sum; may be null
};

// Buffers are padded to whole pages, so the last vector may run past `end`.
template <bool kTwoInputs, bool kTwoOutputs>
HWY_ATTR void stream_range(Stream s, size_t begin, size_t end) {
  const hn::ScalableTag<uint8_t> d;
#pragma GCC unroll 4
  for (size_t i = begin; i < end; i += hn::Lanes(d)) {
    auto bytes = hn::LoadU(d, s.in + i);
    if constexpr (kTwoInputs) bytes = hn::Xor(bytes, hn::LoadU(d, s.second_in + i));
    hn::StoreU(bytes, d, s.out + i);
    if constexpr (kTwoOutputs) hn::StoreU(bytes, d, s.second_out + i);
  }
}

uint8_t* bytes_of(const Buffer& buffer) { return static_cast<uint8_t*>(buffer.data()); }

}  // namespace

Contestant copy_contestant(const Problem& p, int threads) {
  const Stream stream = {bytes_of(p.x), bytes_of(p.dy ? p.dy : p.residual), bytes_of(p.y),
                         bytes_of(p.sum)};
  const auto range = p.sum  ? stream_range<true, true>
                     : p.dy ? stream_range<true, false>
                            : stream_range<false, false>;
  const size_t bytes = p.x.bytes();
  if (threads == 1 || bytes < kThreadedBytes) return {"copy", [=] { range(stream, 0, bytes); }};

  const size_t lines = (bytes + kLineBytes - 1) / kLineBytes;
  const auto edge = [=](int part) { return lines * part / threads * kLineBytes; };
  return {"copy", [=] {
#pragma omp parallel for num_threads(threads) schedule(static)
            for (int part = 0; part < threads; ++part) range(stream, edge(part), edge(part + 1));
          }};
}

}  // namespace bench
