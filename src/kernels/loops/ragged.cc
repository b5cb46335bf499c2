// Streams an output whose rows share cache lines, as they do if it is misaligned or their length is
// odd. Only whole lines can be streamed. So the usual loops stream the middle of each row, and
// write its two ends into a seam, where they meet those of the rows around it.
#include "kernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/loops/ragged.cc"
#include <hwy/foreach_target.h>

#include "kernels/entries-inl.h"
#include "kernels/pieces.h"

HWY_BEFORE_NAMESPACE();
namespace axn::HWY_NAMESPACE {
namespace {

void stream_grain(const std::byte* from, std::byte* to, int64_t grain) {
  const hn::CappedTag<uint32_t, kCacheLine / 4> d;
  for (int64_t at = 0; at < grain; at += 4 * lanes_of(d)) {
    hn::Stream(hn::LoadU(d, reinterpret_cast<const uint32_t*>(from + at)), d,
               reinterpret_cast<uint32_t*>(to + at));
  }
}

}  // namespace

void stream_ragged(const Block& block, bool forward) {
  const auto loop = forward ? write_output : write_gradient;
  const Pieces pieces(block, forward);
  Seams& seams = *block.seams;
  const int64_t grain = seams.grain(), width = grain / pieces.out_size();
  const int shift = hwy::Num0BitsBelowLS1Bit_Nonzero32(static_cast<uint32_t>(pieces.out_size()));
  const auto head_of = [&](int64_t r) { return seams.to_boundary(block.out.row(r)); };
  Block middle = block;
  middle.seams = nullptr;
  // A block at the edge of a tensor can be far narrower than the others.
  if (block.cols < 2 * width) return loop(middle);
  Block ends = middle;
  middle.streams = true, ends.cols = width;
  for (int64_t first = 0; first < block.rows; first += Seams::kRows) {
    ends.rows = std::min(Seams::kRows, block.rows - first);
    for (const bool starts : {true, false}) {
      pieces.aim(ends, first, starts ? 0 : block.cols - width);
      ends.out = starts ? seams.starts() : seams.ends();
      loop(ends);
    }
    seams.deliver({block.out.row(first), block.out.pitch}, ends.rows,
                  block.cols * pieces.out_size(), stream_grain);
    middle.rows = block.out.pitch % grain == 0 ? ends.rows : 1;
    for (int64_t r = first; r < first + ends.rows; r += middle.rows) {
      const int64_t head = head_of(r) >> shift;
      pieces.aim(middle, r, head);
      middle.cols = (block.cols - head) & -width;
      loop(middle);
    }
  }
}

}  // namespace axn::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
