// The yardstick: moves a case's bytes with ordinary vector loads and stores, and nothing else.
// This file is compiled for the building machine, to get its widest vectors.
// Highway 1.0.3 otherwise refuses to compile for Ice Lake, Zen 4 and later.
#define HWY_COMPILE_ONLY_STATIC
#include <hwy/highway.h>

#include <array>

#include "contestants/contestant.h"
#include "contestants/spread.h"

namespace bench {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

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

// Between the case's own buffers if all are of one size, and otherwise between two new ones.
std::array<Buffer, 4> buffers_of(const Problem& p) {
  std::array<Buffer, 4> own = {p.x, p.dy ? p.dy : p.sum ? p.residual : Buffer(), p.y, p.sum};
  const size_t streams = p.sum ? 4 : p.dy ? 3 : 2;
  if (!p.spec.y_dtype && p.bytes_moved() == streams * p.x.bytes()) return own;
  const Shape half = {static_cast<int64_t>(p.bytes_moved() / 2)};
  return {Buffer(AXN_U8, half), Buffer(), Buffer(AXN_U8, half), Buffer()};
}

}  // namespace

Contestant copy_contestant(const Problem& problem, int threads) {
  const std::array<Buffer, 4> buffers = buffers_of(problem);
  const auto& [in, second_in, out, second_out] = buffers;
  const Stream stream = {bytes_of(in), bytes_of(second_in), bytes_of(out), bytes_of(second_out)};
  const auto range = second_out  ? stream_range<true, true>
                     : second_in ? stream_range<true, false>
                                 : stream_range<false, false>;
  const auto lines = static_cast<int64_t>((in.bytes() + kLineBytes - 1) / kLineBytes);
  return {"copy",
          spread(lines, kLineBytes, threads, [stream, range, buffers](int64_t begin, int64_t end) {
            range(stream, begin * kLineBytes, end * kLineBytes);
          })};
}

}  // namespace bench
