#include "run/strips.h"

#include <algorithm>

#include "kernels/pieces.h"

namespace axn {
namespace {

// More rows save little, and leave L2 sooner. A strip is a page of each parameter.
constexpr int64_t kRows = 4, kStrip = 1024;

// It starts with the last row, part of which L1 still has. The other order takes a quarter longer.
AXN_NOINLINE void write_strips(const Kernels& kernels, const Block& block, int64_t first,
                               int64_t count) {
  const int64_t last = first + count - 1;
  Block upwards = block.row_slice(last, count);
  for (Rows* const data : {&upwards.x, &upwards.addend, &upwards.out}) data->pitch = -data->pitch;
  float scales[kScaleRows][kRows] = {};
  for (int64_t i = 0; i < count; ++i) {
    for (const ScaleRow row : {kPivot, kRstd, kShift})
      scales[row][i] = block.scales.row<float>(row)[last - i];
    scales[kPrescale][i] = 1;  // for a guarded loop that stands in for another
  }
  upwards.scales = {as_bytes(scales[0]), sizeof(scales[0])};

  const Pieces pieces(upwards, /*forward=*/true);
  Block strip = upwards;
  for (int64_t c = 0; c < block.cols; c += strip.cols) {
    strip.cols = block.cols - c < kStrip * 3 / 2 ? block.cols - c : kStrip;
    pieces.aim(strip, 0, c);
    kernels.write_output(strip);
  }
}

Summands summands_from(Summands of, int64_t first) {
  for (Rows* const summand : std::initializer_list<Rows*>{&of.x, &of.residual, &of.bias}) {
    if (summand->data != nullptr) summand->data = summand->row(first);
  }
  return of;
}

}  // namespace

int64_t normalize_in_strips(const Kernels& kernels, const Block& block, const Norm& norm,
                            const Sets& sets, const Summands* summands) {
  bool off_centre = block.off_centre;
  for (int64_t first = 0; first < block.rows; first += kRows) {
    const int64_t count = std::min(kRows, block.rows - first), end = first + count;
    Block summed = block.row_slice(first, count);
    summed.out = {}, summed.off_centre = off_centre;
    const Summands own = summands != nullptr ? summands_from(*summands, first) : Summands{};
    const int64_t done =
        kernels.normalize_rows(summed, norm, {sets.sums, sets.moments, sets.stats.from(first), {}},
                               summands != nullptr ? &own : nullptr);
    if (done > 0) write_strips(kernels, block, first, done);
    if (done < count) {
      if (summands != nullptr && end < block.rows)
        kernels.add(block, *summands, end, block.rows - end);
      return first + done;
    }
    off_centre = norm.of_images || block.scales.row<float>(kPivot)[end - 1] != 0;
  }
  return block.rows;
}

}  // namespace axn
