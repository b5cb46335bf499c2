// Shares a block out between the loops of map_columns-inl.h.
#include "kernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/loops/map_columns.cc"
#include <hwy/foreach_target.h>

#include "kernels/loops/map_columns-inl.h"

HWY_BEFORE_NAMESPACE();
namespace axn::HWY_NAMESPACE {
namespace {

// Elements that L1 has room for, in every operand.
constexpr int64_t kInL1 = 4096;
// So many rows repay setting up a pair.
constexpr int64_t kLeastPairRows = 8;

// Copies what the unzipped loops read of so many columns.
void unzip_columns(const Block& block, bool forward, int64_t cols) {
  const Tag<float> d;
  const auto copy = [&](const std::byte* from, std::byte* to) HWY_ATTR {
    for (int64_t c = 0; c < cols; c += 2 * lanes_of(d))
      unzip_pair(d, reinterpret_cast<const float*>(from) + c, reinterpret_cast<float*>(to) + c);
  };
  for (const ScaleRow row : {kPivot, kRstd, kShift, kMeanG, kMeanGx}) {
    if (row <= kShift || !forward) copy(block.scales.row(row), block.unzipped_scales.row(row));
  }
  if (block.parameters == By::kRow) return;
  copy(block.gamma.data, block.unzipped_gamma);
  if (forward || block.clamps) copy(block.beta.data, block.unzipped_beta);
}

// Whether going row by row gains a tenth or more over patches of the first `cols` columns.
bool prefers_rows(const Block& block, Pass pass, int64_t cols) {
  // AMD's memory is slow to serve the strands of two inputs, and to take lines out of order.
  // Pairs write them so, and so do patches of short vectors, which have one line in each row.
  if (block.in_order && block.streams && (cols != block.cols || kVectorBytes<float> < kCacheLine))
    return true;
  if (block.ahead != 0) return block.in_order && pass == Pass::kBackward;
  // Rows that lie whole pages apart share their sets of L1.
  return !block.streams && (block.x.pitch | block.out.pitch) % kPageBytes == 0;
}

// Writes the first `cols` columns in patches, and the others in pairs. Returns how many rows.
int64_t map_strands(const Block& block, const ColumnLoops& loops, int64_t cols) {
  int64_t strand = block.rows / loops.patch_rows;
  // Strands that lie whole pages apart share their sets of L1, and stream up to twice as slowly.
  // A long one gets an odd length. Short ones would leave too many rows over, and so are given up.
  const bool is_long = strand > 32;
  if (is_long) strand = (strand - 1) | 1;
  const bool adjacent = !is_long && strand * block.out.pitch % kPageBytes == 0;
  const int64_t rows = strand * loops.patch_rows;
  // The pairs follow while L1 still has the lines that they share with the patches.
  const int64_t most = std::max(kInL1 / loops.patch_rows / block.cols, kLeastPairRows);
  if (cols == block.cols || strand <= most || adjacent) {
    loops.patches(block, 0, strand, adjacent ? 1 : strand, cols);
    if (cols != block.cols) loops.pairs(block, 0, rows, cols);
    return rows;
  }
  for (int64_t r = 0; r < strand; r += most) {
    const int64_t count = std::min(most, strand - r);
    loops.patches(block, r, count, strand, cols);
    for (int64_t first = r; first < rows; first += strand) loops.pairs(block, first, count, cols);
  }
  return rows;
}

}  // namespace

void map_columns(const Block& block, const ColumnLoops& loops) {
  const int64_t n = block.type == Type::kF64 ? lanes_of(Doubles()) : lanes_of(Tag<float>());
  // A last vector that overlaps the one before it must be read together with that.
  const int64_t cols =
      (block.cols % n == 0 ? block.cols : block.cols - n) & -(kPatch / loops.patch_rows * n);
  const bool shares = shares_parameters(block);
  // Intel's L3 and memory serve strands up to a third faster.
  const bool one_group = loops.one_group != nullptr && block.cols == kGroup * n &&
                         (block.in_order || !Reach(block).far);
  if (loops.rows != nullptr && (!shares || block.rows < loops.patch_rows ||
                                (!one_group && prefers_rows(block, loops.pass, cols))))
    return loops.rows(block, 0, block.rows, block.ahead, block.out_ahead);

  int64_t done = 0;
  if (shares && cols != 0 && block.rows >= loops.patch_rows &&
      (!loops.unzipped || block.unzipped_scales.data != nullptr)) {
    if (kUnzipsBF16 && loops.unzipped) unzip_columns(block, loops.pass == Pass::kForward, cols);
    if (one_group) return loops.one_group(block);
    done = map_strands(block, loops, cols);
  }
  const int64_t height = shares ? std::max(kInL1 / block.cols, kLeastPairRows) : 1;
  for (int64_t r = done; r < block.rows; r += height)
    loops.pairs(block, r, std::min(height, block.rows - r), 0);
}

}  // namespace axn::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
