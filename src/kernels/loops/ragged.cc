// Streams an output whose rows share cache lines, as they do if it is misaligned or their length is
// odd. Only whole lines can be streamed. So the usual loops stream the middle of each row, and
// write its two ends into a seam, where they meet those of the rows around it.
#include "kernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/loops/ragged.cc"
#include <hwy/foreach_target.h>

#include "kernels/entries-inl.h"

HWY_BEFORE_NAMESPACE();
namespace axn::HWY_NAMESPACE {
namespace {

// The bytes of an element of each kind of operand.
struct Sizes {
  int64_t x, y, compute, out;
};

Sizes sizes_of(const Block& block, bool forward) {
  const int64_t x = size_of(block.type);
  const int64_t y = block.mixed ? size_of(block.type == Type::kF32 ? Type::kBF16 : Type::kF32) : x;
  return {x, y, size_of(compute_type(block.type)), forward ? y : x};
}

// Makes `piece`, a copy of the block, the part of it that starts at a row and a column.
HWY_NOINLINE void aim(Block& piece, const Block& block, const Sizes& sizes, int64_t r, int64_t c) {
  const auto move = [&](auto operand, int64_t bytes) {
    if ((block.*operand).data != nullptr) (piece.*operand).data = (block.*operand).row(r) + bytes;
  };
  const int64_t along = c * sizes.compute, parameters = block.parameters == By::kColumn ? along : 0;
  move(&Block::x, c * sizes.x), move(&Block::addend, c * sizes.x);
  move(&Block::dy, c * sizes.y), move(&Block::out, c * sizes.out);
  move(&Block::gamma, parameters), move(&Block::beta, parameters);
  move(&Block::counted, along & block.counted.columns);
  move(&Block::kept, along & block.kept.columns);
  piece.scales.data = block.scales.data + (block.slots == By::kRow ? r : c) * sizes.compute;
}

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
  const Sizes sizes = sizes_of(block, forward);
  Seams& seams = *block.seams;
  const int64_t grain = seams.grain(), width = grain / sizes.out;
  const int shift = hwy::Num0BitsBelowLS1Bit_Nonzero32(static_cast<uint32_t>(sizes.out));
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
      aim(ends, block, sizes, first, starts ? 0 : block.cols - width);
      ends.out = starts ? seams.starts() : seams.ends();
      loop(ends);
    }
    seams.deliver({block.out.row(first), block.out.pitch}, ends.rows, block.cols * sizes.out,
                  stream_grain);
    middle.rows = block.out.pitch % grain == 0 ? ends.rows : 1;
    for (int64_t r = first; r < first + ends.rows; r += middle.rows) {
      const int64_t head = head_of(r) >> shift;
      aim(middle, block, sizes, r, head);
      middle.cols = (block.cols - head) & -width;
      loop(middle);
    }
  }
}

}  // namespace axn::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
