// Estimates the cycles that a layout would spend on each element.
#pragma once

#include <algorithm>
#include <limits>

#include "plan/layout.h"

namespace axn {

// Sizes that layouts are both drawn up and weighed by, in elements.

// A block that steps work on: two of these fit L1. It is also about the least beside which setting
// a block up costs under a tenth.
inline constexpr int64_t kNearBlock = 4096;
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
      if (!are_alike(operand, kX)) continue;
      others_.remove({operand}), ++like_x_;
      read_twice_like_x_ += int{kReadTwice.has(operand)};
    }
    for (const auto& [first, second] : {std::pair{kGamma, kBeta}, {kDgamma, kDbeta}}) {
      if (others_.has(first) && others_.has(second) && are_alike(first, second))
        others_.remove({second}), doubled_.add(first);
    }
  }

  // It stops counting once it has reached `bound`.
  double of(const Layout& layout, double bound) const {
    const int64_t rows = layout.rows(), cols = layout.cols();
    const int64_t sets = layout.sets(problem_), slots = layout.slot_count();
    const bool by_row = layout.slots == By::kRow;
    if ((by_row && cols < lanes_) ||
        (limits_.storage == Type::kF64 && slots > kMostF64Slots * sets)) {
      return std::numeric_limits<double>::max();
    }
    const double tile = real(sets) * real(problem_.set_size);
    double cycles = tile_cost() / tile + kPerBlock / real(rows * cols) + loop_cost(layout);
    if (!by_row) cycles += column_cost(layout);
    const bool is_short = may_be_short_ && has_short_sets(problem_, layout, lanes_);
    if (slots > sets && is_short) cycles += kPerSharedColumn / real(rows);
    if (slots > sets && !is_short)
      cycles += spare_slots_cost(layout) / std::min(tile, real(2 * kFarBlock * 8));
    if (may_be_short_ && !is_short && problem_.set_size <= kLongestShortSet)
      cycles += (problem_.backward() ? kPerTabledSet : kPerMeasuredSet) / real(problem_.set_size);
    const double tile_bytes = tile * real(size_of(limits_.storage));
    if (reads_twice_ && tile_bytes * crowding(layout) > kTileBytesInL2) {
      const bool cuts_rows = !by_row && layout.stretch(problem_.views[kX]) <= kNarrowColumns;
      cycles += kPerSecondRead + (cuts_rows ? kPerCutRow : 0);
    }
    if (limits_.keeps_gates && tile_bytes > kKeptGateBytes) cycles += kPerSecondGate;
    if (streams_maps() && cols % kLine != 0) cycles += kPerUnstreamed;
    if (by_row && real(rows * cols) == tile && holds_scales(cols)) cycles -= kSavedOnSmallMaps;
    if (cycles >= bound) return cycles;

    // Unless a tile is one block, its inputs count as copied for each pass. Some such tiles keep
    // their copies, but allowing for that picks worse layouts as often as better ones.
    const bool again = real(rows * cols) < tile && !problem_.frozen && problem_.has(kOut);
    cycles += data_cost(layout, kX, like_x_, like_x_ + (again ? read_twice_like_x_ : 0));
    for (const Operand operand : others_) {
      if (cycles >= bound) break;
      const int copies = again && kReadTwice.has(operand) ? 2 : 1;
      cycles += kData.has(operand)
                    ? data_cost(layout, operand, 1, copies)
                    : parameter_cost(layout, operand) * (doubled_.has(operand) ? 2 : 1);
    }
    return cycles;
  }

  // Whether looking further would take longer than the best possible layout could save.
  bool is_good_enough(double cycles) const {
    return (cycles - kPerLane) * real(size_) < kPerTile + kPerBlock + kPerCandidate;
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
        copies += operand == kX ? like_x_ : (doubled_.has(operand) ? 2 : 1);
    }
    return copies;
  }

 private:
  static constexpr Operands kReadTwice{kX, kDy};
  static constexpr int64_t kTileBytesInL2 = 512 << 10;
  // In a tensor that outgrows L2, a stretch this short costs double. Nothing has fetched it ahead,
  // and it often shares its cache sets with the others. Neither holds for rows that share pages.
  static constexpr int64_t kBeyondL2 = 1 << 18, kScatteredBytes = 2 * kCacheLine;

  // In cycles of one core with AVX2. They are rough, and only have to tell 2 from 1.
  static constexpr double kPerTile = 400, kPerBlock = 150, kPerPanel = 100;
  // Beyond what a short set takes. Measuring one so small mostly takes two tries.
  static constexpr double kPerTabledSet = 8, kPerMeasuredSet = 26;
  static constexpr double kPerSharedColumn = 1;  // of a short set that has several
  // For the two half rows that a fold leaves over, and for each set of slots that it repeats.
  static constexpr double kPerRaggedFold = 1600, kPerFoldOfGroups = 100;
  static constexpr double kSavedInLines = 0.15;     // by a fold of many rows into whole cache lines
  static constexpr double kSavedOnSmallMaps = 0.3;  // by backward's loop that holds their scales
  // Where a gradient varies both ways, each row has its own call, and is added in dense pieces.
  static constexpr double kPerGradientRow = 120, kPerGradientPiece = 10;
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
  static constexpr double kPerPaddedRow = 48;        // whose copies are filled up to a vector
  // Where no two rows share a gamma or beta. In cache, rows that follow each other gain more.
  static constexpr double kPerOwnRow = 0.12;
  static constexpr double kPerCrowdingParameter = 0.05;  // whose repeated copy pushes x out of L1
  // To widen a mask in the blocks that it hides a part of, and also to repeat and count it in
  // columns of several maps.
  static constexpr double kPerMaskColumn = 0.1, kPerMaskPiece = 0.5;
  static constexpr double kPerOwnMask = 0.2;  // to count it, where each row has its own
  // For each contiguous stretch of memory that a block touches, and for restarting the hardware's
  // prefetcher, at most once in a page.
  static constexpr double kPerStretch = 12, kPerRestart = 8;
  static constexpr double kPerSegment = 1.5;  // to copy contiguous columns, beside kPerCopied
  static constexpr double kPerCopied = 0.12, kPerTransposed = 0.4, kPerGathered = 1.2;
  static constexpr double kPerTransposition = 60;  // for each call
  // Nothing overlaps with the copying of a block that outgrows L1.
  static constexpr int64_t kLargestInL1 = 8192;
  static constexpr double kPerCopiedToL2 = 0.12, kPerStretchToL2 = 20;
  static constexpr double kPerCandidate = 1500;   // to draw up and weigh the layouts that are left
  static constexpr double kPerSecondRead = 0.1;   // where a tile outgrows L2
  static constexpr double kPerCutRow = 0.25;      // and has only a short piece of each row
  static constexpr double kPerSecondGate = 0.75;  // where its gated dy outgrows the scratch
  static constexpr double kPerUnshared = 0.25;    // for idle cores, if one block is everything
  static constexpr double kPerUnstreamed = 0.25;  // for small maps that do not fill whole lines

  static double real(int64_t n) { return static_cast<double>(n); }

  double tile_cost() const {
    const bool in_tables = problem_.backward() && problem_.set_size > kLongestShortSet;
    return kPerTile + (in_tables ? kPerProjection * real(lanes_) : 0);
  }

  int64_t stride(Operand operand, int place) const {
    return problem_.views[operand].strides[nest_.dims[place]];
  }

  bool are_alike(Operand a, Operand b) const {
    bool alike = problem_.views[a].type == problem_.views[b].type;
    for (int place = 0; place < nest_.rank; ++place) alike &= stride(a, place) == stride(b, place);
    return alike;
  }

  // Whether the output may be streamed, if its small maps are taken so many as make whole lines.
  bool streams_maps() const {
    if (size_ < kLeastStreamed) return false;
    const int last = nest_.dims[nest_.rank - 1];
    return problem_.is_reduced(last) && problem_.extents[last] < kNarrowColumns &&
           !problem_.is_reduced(nest_.dims[nest_.rank - 2]);
  }

  // Whether whole sets of such rows take backward's loop for small maps. Where the output is
  // streamed, longer rows are better at that, unless these are several whole lines.
  bool holds_scales(int64_t cols) const {
    const bool plain = limits_.storage == Type::kF32 && !limits_.narrow.any() &&
                       !problem_.masked() && problem_.activation == Activation::kNone &&
                       !problem_.has(kDsum);
    return problem_.backward() && plain && cols <= kSmallMap &&
           problem_.set_size >= kLeastBatchedSet && (size_ < kLeastStreamed || cols == kSmallMap);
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

  // For so many operands that lie as this one does, and so many copies if they need any.
  double data_cost(const Layout& layout, Operand data, int operands, int copies) const {
    const View& view = problem_.views[data];
    const Addressing lie = layout.addressing(problem_, view, /*by_panel=*/true);
    if ((!lie.by_row && layout.rows() > 1) || (!lie.by_column && layout.cols() > 1)) return 0;
    const int64_t length = layout.stretch(view);
    const bool share_pages = nest_.rows_stand_alone && layout.slots == By::kRow && lie.is_rows() &&
                             std::abs(lie.pitch) * size_of(view.type) < kPageBytes;
    const bool scattered =
        size_ >= kBeyondL2 && length * size_of(view.type) <= kScatteredBytes && !share_pages;
    const double touching = (scattered ? 2 : 1) * kPerStretch / real(length) +
                            kPerRestart / real(std::max(length, kWideColumns));
    if (lie.is_rows() && layout.cols() >= lanes_) {
      // Short rows a whole number of pages apart evict each other before the next pass.
      const bool collide = size_ >= kBeyondL2 && layout.slots == By::kRow &&
                           length <= kNarrowColumns && lie.pitch % kWideColumns == 0;
      return (collide ? 2 : 1) * touching * operands;
    }
    const bool in_l2 = layout.slots == By::kColumn && layout.rows() * layout.cols() > kLargestInL1;
    const double waiting =
        in_l2 ? kPerCopiedToL2 + kPerStretchToL2 / real(std::max(length, 2 * kSquareColumns)) : 0;
    return touching * operands +
           ((length == 1 ? kPerGathered : copy_cost(layout, view)) + waiting) * copies;
  }

  double copy_cost(const Layout& layout, const View& view) const {
    const int64_t last = layout.spans[layout.rank - 1].extent;
    if (layout.stride(view, layout.rank - 1) == 1)
      return kPerCopied * (size_of(view.type) < 4 ? 0.5 : 1) + kPerSegment / real(last);
    const auto extent_at = [&](int64_t stride) {
      int64_t extent = 1;
      for (int i = 0; i + 1 < layout.rank; ++i) {
        if (layout.stride(view, i) == stride) extent = std::max(extent, layout.spans[i].extent);
      }
      return extent;
    };
    // A short or folded side takes in one more span. The last square may overlap the one before.
    int64_t side = extent_at(1);
    const auto overlap = [&](int64_t n) {
      return n < lanes_ ? 1 : real(round_up(n, lanes_)) / real(n);
    };
    const double squares = overlap(side) * overlap(last);
    // If that is the one before the last, the other side stays short, and leaves lanes idle.
    const bool takes_neighbour = side < kLine && layout.rank - layout.row_rank > 1 &&
                                 layout.stride(view, layout.rank - 2) == side;
    const double idle = takes_neighbour && last < lanes_ ? real(lanes_) / real(last) : 1;
    if (side < kLine || layout.fold > 1) side *= extent_at(side);
    return idle *
           (kPerTransposed * squares + kPerTransposition / real(side * std::max(last, lanes_)));
  }

  double parameter_cost(const Layout& layout, Operand operand) const {
    const Addressing lie = layout.addressing(problem_, problem_.views[operand]);
    if (!lie.by_column) return 0;
    const double share = lie.by_row ? 1 : 1 / real(layout.rows());
    const double last = real(layout.spans[layout.rank - 1].extent);
    if (kGradients.has(operand) && !lie.by_row) return kPerColumnSum * share;
    if (kGradients.has(operand)) {
      return kPerColumnSum + kPerGradientRow / real(layout.cols()) +
             (lie.dense_columns ? 0 : kPerGradientPiece / last);
    }
    if (operand == kMask) {
      const bool in_pieces = !lie.dense_columns && stride(kMask, nest_.rank - 1) != 0;
      const bool is_own = lie.by_row && layout.slots == By::kRow;
      return (in_pieces ? kPerMaskPiece : kPerMaskColumn) * share + (is_own ? kPerOwnMask : 0);
    }
    if (lie.is_rows()) return lie.by_row && size_ >= kBeyondL2 ? kPerOwnRow : 0;
    if (lie.dense_columns) return 2 * kPerCopied * share;
    const bool in_segments = layout.stride(problem_.views[operand], layout.rank - 1) == 1;
    const double segments = in_segments ? kPerSegment / last : 0;
    const double crowding = layout.cols() > kNearBlock / 2 ? kPerCrowdingParameter : 0;
    return std::max(kPerTransposed, segments) * share + crowding;
  }

  // What the loops spend on lanes, rows and panels.
  double loop_cost(const Layout& layout) const {
    const int64_t cols = layout.panel_cols();
    // In 16 bits, a lone vector costs as much as a pair.
    const int64_t unit = layout.has_panels && size_of(limits_.storage) == 2 ? 2 * lanes_ : lanes_;
    double cycles = (row_cost(layout) + kPerLane * real(round_up(cols, unit))) / real(cols);
    if (layout.has_panels) cycles += kPerPanel / real(layout.rows() * cols);
    if (layout.fold == 1) return cycles;
    const int64_t bytes = cols * size_of(limits_.storage);
    const bool aligns = bytes % kCacheLine == 0 && bytes / layout.fold % kCacheLine != 0;
    // A lone column could be a row instead, whose lines are whole too.
    if (aligns && cols > layout.fold && layout.rows() >= kSquareColumns) cycles -= kSavedInLines;
    const int64_t rows = problem_.extents[layout.spans[layout.row_rank].dim];
    return cycles +
           (rows % layout.fold == 0 ? 0 : kPerRaggedFold / real(rows * cols / layout.fold));
  }

  // For a tile whose sets have several slots.
  double spare_slots_cost(const Layout& layout) const {
    const bool interleaved = layout.fold > 1 && layout.sets(problem_) > 1 &&
                             problem_.is_reduced(layout.spans[layout.rank - 1].dim);
    return kPerSpareTile + kPerSpareSlot * real(layout.slot_count()) +
           (interleaved ? kPerFoldOfGroups * real(layout.fold) : 0);
  }

  // Padding usually spares half a row, which must fill a vector.
  bool trims(const Layout& layout) const {
    return problem_.has(kMask) && layout.cols() >= 2 * lanes_ && can_trim(problem_, nest_, layout);
  }

  // Beside that of its lanes.
  double row_cost(const Layout& layout) const {
    const int64_t vectors = ceil_div(layout.panel_cols(), lanes_);
    // Longer mixed rows are still faster than columns, by up to half.
    const bool mixes = limits_.narrow.any() && layout.slots == By::kRow && vectors <= 2;
    // A mask that hides whole rows of columns mostly leaves them to the plain loops.
    const bool hides_rows = layout.slots == By::kColumn && problem_.has(kMask) &&
                            !layout.addressing(problem_, problem_.views[kMask]).by_column;
    const bool guarded = problem_.masked() && !hides_rows && !trims(layout);
    if ((is_clamp(problem_.activation) || guarded || mixes) && layout.panel_cols() < 4 * lanes_) {
      const int64_t passes = guarded || problem_.backward() ? 2 : 1;
      return kPerUnrolledRow + kPerLoneVector * real(passes * vectors);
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
    double cycles = kPerColumnElement + kPerColumnSum / real(rows);
    if (layout.cols() < lanes_) cycles += kPerPaddedRow / real(layout.cols());
    // Threads share no block. Below this size, they would gain less than narrow rows lose.
    if (size_ >= 2 * kSharedTensor && size_ < 4 * block) {
      const int64_t unshared = splits_short_rows(layout) ? size_ : block;
      cycles += kPerUnshared * real(unshared) / real(size_);
    }
    // The next tile and the output should fit L2 beside it.
    if (reads_twice_ && rows == problem_.set_size &&
        2 * block * size_of(limits_.storage) > kTileBytesInL2)
      cycles += kPerSecondRead;
    return cycles;
  }

  const Problem& problem_;
  const Nest& nest_;
  const Constraints& limits_;
  const int64_t lanes_ = limits_.lanes, size_ = problem_.sets * problem_.set_size;
  const bool reads_twice_ = !problem_.frozen || !problem_.forward();
  const bool may_be_short_ = limits_.storage != Type::kF64 && !problem_.masked();
  // The data that lies as x does, x included, is weighed once. So are pairs of parameters.
  int like_x_ = 0, read_twice_like_x_ = 0;
  Operands others_ = problem_.present & Operands::up_to(kDbeta), doubled_;
};

}  // namespace axn
