// Where the end of one row of an output meets the start of the next, so that what they share can be
// streamed whole. An ordinary store would first read its line, and hold up the streamed ones.
#pragma once

#include <cstring>

#include "kernels/types.h"

namespace axn {

class Seams {
 public:
  // So many rows share the cost of the two calls that write their ends.
  static constexpr int64_t kRows = 32;

  // A *grain* is the bytes that the loops stream at once: a cache line, or two.
  explicit Seams(int64_t grain) : grain_(grain) {}

  int64_t grain() const { return grain_; }
  int64_t to_boundary(const std::byte* at) const { return -past_boundary(at) & (grain_ - 1); }

  // Room for a grain's worth of each row's first elements, and for as many of its last.
  Rows starts() { return {bytes_ + grain_, 2 * grain_}; }
  Rows ends() { return {bytes_ + 2 * grain_, 2 * grain_}; }

  // Takes those to some rows of the output, with stream(from, to, grain) wherever two rows meet.
  // The last row's end waits for the next call.
  template <class Stream>
  void deliver(Rows out, int64_t rows, int64_t row_bytes, const Stream& stream) {
    for (int64_t r = 0; r < rows; ++r) {
      std::byte *const from = starts().row(r), *const to = out.row(r);
      const int64_t before = past_boundary(to);
      if (to != waiting_) {
        store_end(from);
        std::memcpy(to, from, static_cast<size_t>(to_boundary(to)));
      } else if (before != 0) {
        stream(from - before, to - before, grain_);
      }
      waiting_ = to + row_bytes;
    }
    std::memcpy(bytes_, ends().row(rows - 1), kLargestGrain);
  }

  // Must come before anything else touches the output.
  void close() {
    store_end(starts().data);
    waiting_ = nullptr;
  }

 private:
  static constexpr int64_t kLargestGrain = 2 * kCacheLine;

  int64_t past_boundary(const std::byte* at) const {
    return static_cast<int64_t>(reinterpret_cast<uintptr_t>(at) & (grain_ - 1));
  }

  void store_end(const std::byte* seam) const {
    const int64_t n = past_boundary(waiting_);
    if (n != 0) std::memcpy(waiting_ - n, seam - n, static_cast<size_t>(n));
  }

  const int64_t grain_;
  std::byte* waiting_ = nullptr;  // where the latest row ended
  alignas(kCacheLine) std::byte bytes_[(kRows + 1) * 2 * kLargestGrain];
};

}  // namespace axn
