// Hands out scratch memory. An arena that is too small keeps counting, so constructing what uses it
// is also how its size is found.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "kernels/kernels.h"

namespace axn {

// A cache line: no vector straddles two, and no two threads share one.
inline constexpr int64_t kAlignment = kCacheLine;

// Holds the scratch of a 4096-wide row with both parameters converted, and suits a 64 KB stack.
inline constexpr int64_t kStackScratch = 37 << 10;

class Arena {
 public:
  Arena(std::byte* memory, int64_t capacity) : memory_(memory), capacity_(capacity) {}

  std::byte* take(int64_t bytes) {
    const int64_t start = used_;
    used_ += (bytes + kAlignment - 1) & -kAlignment;
    return fits() ? memory_ + start : nullptr;
  }

  // Room for n entries per row, and for a whole vector to be read or written from the last.
  Rows take_rows(int64_t rows, int64_t n, int64_t lanes, int64_t entry_size) {
    const int64_t pitch = ((n + lanes) * entry_size + kAlignment - 1) & -kAlignment;
    return {take(rows * pitch), pitch};
  }

  Table take_table(int64_t rows, int64_t n, int64_t lanes) {
    const Rows table = take_rows(rows, n, lanes, sizeof(double));
    return {reinterpret_cast<double*>(table.data), table.pitch / int64_t{sizeof(double)}};
  }

  bool fits() const { return used_ <= capacity_; }
  int64_t used() const { return used_; }

 private:
  std::byte* memory_;
  int64_t capacity_;
  int64_t used_ = 0;
};

// Sets n entries from the start of an arena's row, and the rest of their last cache line. At -O2,
// GCC vectorizes only loops whose length it knows.
template <typename T>
void fill_lines(T* row, int64_t n, T value) {
  constexpr int64_t kPerLine = kCacheLine / sizeof(T);
  for (int64_t i = 0; i < n; i += kPerLine) std::fill_n(row + i, kPerLine, value);
}

}  // namespace axn
