// Estimates the cycles that a layout would spend on each element.
#pragma once

#include <algorithm>
#include <limits>

#include "plan/layout.h"

namespace axn {

// Sizes that layouts are both drawn up and weighed by, in elements.

// A block that is read again from L2, or that only adds to the sums of a few slots.
inline constexpr int64_t kFarBlock = 32768;
// A cache line of f32.
inline constexpr int64_t kLine = kCacheLine / 4;
// A page of f32 in each row suits the hardware's prefetcher.
inline constexpr int64_t kWideColumns = 1024;
// Where blocks are copied or transposed, these widths leave room for 16 and 64 rows.
inline constexpr int64_t kNarrowColumns = 256, kSquareColumns = 64;
// From this size on, threads may share a call, and its tiles should share out evenly.
inline constexpr int64_t kSharedTensor = 2 * kElementsPerThread;
// Nothing is wider than f64 to add in, so a set stops at this many slots.
inline constexpr int64_t kMostF64Slots = 16;

class Costs {
 public:
  Costs(const Problem& problem, const Nest& nest, const Constraints& constraints)
      : problem_(problem), nest_(nest), limits_(constraints) {
    for (const Operand operand : problem.present& kData) {
      bool alike = problem.views[operand].type == problem.views[kX].type;
      for (int place = 0; place < nest.rank; ++place)
        alike &= stride(operand, place) == stride(kX, place);
      if (alike) others_.remove({operand}), ++like_x_;
    }
  }

  // It stops counting once it has reached `bound`.
  double of(const Layout& layout, double bound) const {
    const auto real = [](int64_t n) { return static_cast<double>(n); };
    const int64_t rows = layout.rows(), cols = layout.cols();
    const int64_t sets = layout.sets(problem_), slots = layout.slot_count();
    const bool by_row = layout.slots == By::kRow;
    if ((by_row && cols < lanes_) ||
        (limits_.storage == Type::kF64 && slots > kMostF64Slots * sets)) {
      return std::numeric_limits<double>::max();
    }
    const double tile = real(sets) * real(problem_.set_size);
    double cycles = tile_cost() / tile + kPerBlock / real(rows * cols) +
                    row_cost(layout) / real(cols) +
                    kPerLane * real(round_up(cols, lanes_)) / real(cols);
    if (!by_row) cycles += column_cost(layout);
    if (slots > sets) {
      cycles +=
          (kPerSpareTile + kPerSpareSlot * real(slots)) / std::min(tile, real(2 * kFarBlock * 8));
    }
    const double tile_bytes = tile * real(size_of(limits_.storage));
    if (tile_bytes * crowding(layout) > kTileBytesInL2) {
      const bool cuts_rows = !by_row && layout.stretch(problem_.views[kX]) <= kNarrowColumns;
      cycles += kPerSecondRead + (cuts_rows ? kPerCutRow : 0);
    }
    if (limits_.keeps_gates && tile_bytes > kKeptGateBytes) cycles += kPerSecondGate;
    if (streams_maps() && cols % kLine != 0) cycles += kPerUnstreamed;
    if (cycles >= bound) return cycles;
    cycles += data_cost(layout, problem_.views[kX]) * real(like_x_);
    for (const Operand operand : others_) {
      if (cycles >= bound) break;
      cycles += kData.has(operand) ? data_cost(layout, problem_.views[operand])
                                   : parameter_cost(layout, operand);
    }
    return cycles;
  }

  // Whether looking further would take longer than the best possible layout could save.
  bool is_good_enough(double cycles) const {
    const auto size = static_cast<double>(size_);
    return (cycles - kPerLane) * size < kPerTile + kPerBlock + kPerCandidate;
  }

  // How many operands need a copy as large as a block of this shape.
  int copies_for(const Layout& layout) const {
    Operands operands = others_;
    operands.add(kX);
    int copies = 0;
    for (const Operand operand : operands) {
      const View& view = problem_.views[operand];
      const Addressing lie = layout.addressing(problem_, view);
      const bool in_place =
          lie.is_rows() && (view.type == limits_.storage || limits_.narrow.has(operand));
      if (kData.has(operand) ? !in_place : lie.by_row && lie.by_column)
        copies += operand == kX ? like_x_ : 1;
    }
    return copies;
  }

 private:
  static constexpr int64_t kTileBytesInL2 = 512 << 10;
  // In a tensor that outgrows L2, a stretch this short costs double. Nothing has fetched it ahead,
  // and it often shares its cache sets with the others. Neither holds for rows that share pages.
  static constexpr int64_t kBeyondL2 = 1 << 18, kScatteredBytes = 2 * kCacheLine;

  // In cycles of one core with AVX2. They are rough, and only have to tell 2 from 1.
  static constexpr double kPerTile = 400, kPerBlock = 150;
  // For a tile's saved statistics and its sums, times the lanes: wider vectors shorten all else.
  static constexpr double kPerProjection = 75;
  static constexpr double kPerSummedRow = 14, kPerUnrolledRow = 8, kPerOtherRow = 4;
  // Loops with extras or two types are not unrolled: short of a group, they test in every vector.
  static constexpr double kPerLoneVector = 4;
  // For repeating its set's scales, and adding up its sums.
  static constexpr double kPerSpareSlot = 5, kPerSpareTile = 400;
  static constexpr double kPerLane = 0.5;            // used or not
  static constexpr double kPerColumnElement = 0.05;  // for loading its scales
  static constexpr double kPerColumnSum = 2;         // once for each column of a block
  // Where no two rows share a gamma or beta. In cache, rows that follow each other gain more.
  static constexpr double kPerOwnRow = 0.12;
  // To widen a mask in the blocks that it hides a part of, and also to repeat and count it in
  // columns of several maps.
  static constexpr double kPerMaskColumn = 0.1, kPerMaskPiece = 0.5;
  // For each contiguous stretch of memory that a block touches, and for restarting the hardware's
  // prefetcher, at most once in a page.
  static constexpr double kPerStretch = 12, kPerRestart = 8;
  static constexpr double kPerSegment = 1.5;  // to copy contiguous columns, beside kPerCopied
  static constexpr double kPerCopied = 0.12, kPerTransposed = 0.4, kPerGathered = 1.2;
  static constexpr double kPerCandidate = 1500;   // to draw up and weigh the layouts that are left
  static constexpr double kPerSecondRead = 0.1;   // where a tile outgrows L2
  static constexpr double kPerCutRow = 0.25;      // and has only a short piece of each row
  static constexpr double kPerSecondGate = 0.75;  // where its gated dy outgrows the scratch
  static constexpr double kPerUnshared = 0.25;    // for idle cores, if one block is everything
  static constexpr double kPerUnstreamed = 0.25;  // for small maps that do not fill whole lines

  double tile_cost() const {
    const bool in_tables = problem_.backward() && problem_.set_size > kLongestShortSet;
    return kPerTile + (in_tables ? kPerProjection * static_cast<double>(lanes_) : 0);
  }

  int64_t stride(Operand operand, int place) const {
    return problem_.views[operand].strides[nest_.dims[place]];
  }

  // Whether the output may be streamed, if its small maps are taken so many as make whole lines.
  bool streams_maps() const {
    if (size_ < kLeastStreamed) return false;
    const int last = nest_.dims[nest_.rank - 1];
    return problem_.is_reduced(last) && problem_.extents[last] < kNarrowColumns &&
           !problem_.is_reduced(nest_.dims[nest_.rank - 2]);
  }

  // Narrow rows that lie whole pages apart can use only their share of L2. Steps gain up to 1.45
  // times by wider ones, unless those would have no room to keep the gated dy.
  double crowding(const Layout& layout) const {
    const bool narrow = layout.slots == By::kColumn && layout.cols() <= kSquareColumns;
    if (!narrow || !limits_.has_steps || limits_.keeps_gates || layout.row_rank == 0) return 1;
    const bool pages_apart =
        layout.stride(problem_.views[kX], layout.row_rank - 1) % kWideColumns == 0;
    return pages_apart ? kWideColumns / kSquareColumns : 1;
  }

  double data_cost(const Layout& layout, const View& view) const {
    const Addressing lie = layout.addressing(problem_, view);
    if ((!lie.by_row && layout.rows() > 1) || (!lie.by_column && layout.cols() > 1)) return 0;
    const int64_t length = layout.stretch(view);
    const bool share_pages = nest_.rows_stand_alone && layout.slots == By::kRow && lie.is_rows() &&
                             std::abs(lie.pitch) * size_of(view.type) < kPageBytes;
    const bool scattered =
        size_ >= kBeyondL2 && length * size_of(view.type) <= kScatteredBytes && !share_pages;
    const double touching = (scattered ? 2 : 1) * kPerStretch / static_cast<double>(length) +
                            kPerRestart / static_cast<double>(std::max(length, kWideColumns));
    if (lie.is_rows() && layout.cols() >= lanes_) {
      // Short rows a whole number of pages apart evict each other before the next pass.
      const bool collide = size_ >= kBeyondL2 && layout.slots == By::kRow &&
                           length <= kNarrowColumns && lie.pitch % kWideColumns == 0;
      return collide ? 2 * touching : touching;
    }
    if (layout.rank > 0 && layout.stride(view, layout.rank - 1) == 1) {
      const auto segment = static_cast<double>(layout.spans[layout.rank - 1].extent);
      return touching + kPerCopied + kPerSegment / segment;
    }
    if (length == 1) return touching + kPerGathered;
    // Its last square may overlap the one before.
    int64_t side = lanes_;
    for (int i = 0; i < layout.rank; ++i) {
      if (layout.stride(view, i) == 1) side = std::max(side, layout.spans[i].extent);
    }
    return touching +
           kPerTransposed * static_cast<double>(round_up(side, lanes_)) / static_cast<double>(side);
  }

  double parameter_cost(const Layout& layout, Operand operand) const {
    const Addressing lie = layout.addressing(problem_, problem_.views[operand]);
    if (!lie.by_column) return 0;
    const double share = lie.by_row ? 1 : 1 / static_cast<double>(layout.rows());
    if (kGradients.has(operand)) return kPerColumnSum * share;
    if (operand == kMask) {
      const bool in_pieces = !lie.dense_columns && stride(kMask, nest_.rank - 1) != 0;
      return (in_pieces ? kPerMaskPiece : kPerMaskColumn) * share;
    }
    if (lie.is_rows()) return lie.by_row && size_ >= kBeyondL2 ? kPerOwnRow : 0;
    return (lie.dense_columns ? 2 * kPerCopied : kPerTransposed) * share;
  }

  // Beside that of its lanes.
  double row_cost(const Layout& layout) const {
    const int64_t vectors = ceil_div(layout.cols(), lanes_);
    // Longer mixed rows are still faster than columns, by up to half.
    const bool mixes = limits_.narrow.any() && layout.slots == By::kRow && vectors <= 2;
    // A mask that hides whole rows of columns mostly leaves them to the plain loops.
    const bool guarded =
        problem_.masked() && !(layout.slots == By::kColumn && problem_.has(kMask) &&
                               !layout.addressing(problem_, problem_.views[kMask]).by_column);
    if ((is_clamp(problem_.activation) || guarded || mixes) && layout.cols() < 4 * lanes_) {
      const int64_t passes = guarded || problem_.backward() ? 2 : 1;
      return kPerUnrolledRow + kPerLoneVector * static_cast<double>(passes * vectors);
    }
    if (layout.slots == By::kColumn) return kPerOtherRow;
    return vectors <= 8 ? kPerUnrolledRow : kPerSummedRow;
  }

  // Threads that took such tiles would prefetch each other's lines. Two that share no cache then
  // take up to three times as long as one.
  bool splits_short_rows(const Layout& layout) const {
    constexpr int64_t kShortBytes = 1536;
    if (layout.row_rank != 1 || layout.rows() != problem_.set_size) return false;
    const View& x = problem_.views[kX];
    const int64_t pitch = std::abs(layout.stride(x, 0));
    return layout.cols() < pitch && pitch * size_of(x.type) <= kShortBytes;
  }

  // For each element of a block whose slots are columns.
  double column_cost(const Layout& layout) const {
    const int64_t rows = layout.rows(), block = rows * layout.cols();
    double cycles = kPerColumnElement + kPerColumnSum / static_cast<double>(rows);
    // Threads share no block. Below this size, they would gain less than narrow rows lose.
    if (size_ >= 2 * kSharedTensor && size_ < 4 * block) {
      const int64_t unshared = splits_short_rows(layout) ? size_ : block;
      cycles += kPerUnshared * static_cast<double>(unshared) / static_cast<double>(size_);
    }
    // The next tile and the output should fit L2 beside it.
    if (rows == problem_.set_size && 2 * block * size_of(limits_.storage) > kTileBytesInL2)
      cycles += kPerSecondRead;
    return cycles;
  }

  const Problem& problem_;
  const Nest& nest_;
  const Constraints& limits_;
  const int64_t lanes_ = limits_.lanes, size_ = problem_.sets * problem_.set_size;
  // The data that lies as x does, x included, is weighed once.
  int like_x_ = 0;
  Operands others_ = problem_.present & Operands::up_to(kDbeta);
};

}  // namespace axn
