#include "run/rotation.h"

#include <algorithm>

namespace axn {

bool write_rotated(const Workspace& work, void (*loop)(const Block&)) {
  const Block& block = work.block;
  // The first and the last row go through the caches.
  constexpr int64_t kLeastRows = 8;
  const bool in_place = block.out.data == work.place.address(work.problem.views[kOut]);
  if (!work.job.hints.rotates || !in_place || block.rows < kLeastRows) return false;

  const int64_t cols = block.cols, size = size_of(work.plan.compute);
  const auto to_line =
      static_cast<int64_t>(-reinterpret_cast<uintptr_t>(block.out.data) % kCacheLine);
  const int64_t shift = to_line / (block.out.pitch / cols);
  const auto rotate = [&](const std::byte* from, int row) {
    std::rotate_copy(from, from + shift * size, from + cols * size, work.rotated.row(row));
    return Rows{work.rotated.row(row), 0};
  };

  Block inner = block.row_slice(0, block.rows - 1);
  inner.streams = true, inner.out_ahead = 0;
  for (Rows* const data : {&inner.x, &inner.dy, &inner.addend, &inner.out}) {
    if (data->data != nullptr) data->data += shift * (data->pitch / cols);
  }
  for (int row = 0; row < kScaleRows; ++row) rotate(block.scales.row(row), row);
  inner.scales = work.rotated;
  inner.gamma = rotate(block.gamma.data, kScaleRows);
  if (work.problem.forward() || block.clamps) inner.beta = rotate(block.beta.data, kScaleRows + 1);

  loop(block.row_slice(0, 1));
  loop(inner);
  loop(block.row_slice(block.rows - 1, 1));
  return true;
}

}  // namespace axn
