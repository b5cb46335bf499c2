// Chooses the shape of a block. It draws up the few layouts that could be good, estimates the
// cycles that each would spend on an element, and takes the cheapest. So no shape depends on being
// on a list: one that has no good layout gets the least bad.
#include "plan/layout.h"

#include <algorithm>
#include <cstdlib>
#include <limits>
#include <numeric>

namespace axn {
namespace {

// Sizes, in elements unless they say otherwise.

// A block that steps work on: two of these fit L1. It is also about the least beside which setting
// a block up costs under a tenth.
constexpr int64_t kNearBlock = 4096;
// A block whose every operand can be staged on the stack.
constexpr int64_t kStackBlock = 256;
// A block whose x, y, gamma and beta can all be widened on the stack.
constexpr int64_t kWidenedBlock = 2048;
// A block that is read again from L2, or that only adds to the sums of a few slots.
constexpr int64_t kFarBlock = 32768;
// Nothing is wider than f64 to add in, so a row stops at 8 rounds of 32 vectors, and a set at this
// many slots.
constexpr int64_t kLongestF64Vectors = 256, kMostF64Slots = 16;
// A cache line of f32.
constexpr int64_t kLine = kCacheLine / 4;
// A page of f32 in each row suits the hardware's prefetcher.
constexpr int64_t kWideColumns = 1024;
// Where blocks are copied or transposed, these widths leave room for 16 and 64 rows.
constexpr int64_t kNarrowColumns = 256, kSquareColumns = 64;
// The rows of a block of columns: merging its moments costs as much as summing about 30.
constexpr int64_t kColumnRows = 512;
// So many rows pay for a slot that folding adds.
constexpr int64_t kSlotRows = 32;
// Enough rows to spread the fixed cost of a tile, and few enough for its tables to fit the stack.
constexpr int64_t kMostRows = 128;
// So many rows share the cost of widening the sums of dgamma, and of staging and counting a mask.
constexpr int64_t kSharingRows = 8, kMaskSharingRows = 32;
// With fewer rows, more blocks of a padded batch have no padding, and take the plain loops.
constexpr int64_t kMaskedRows = 128;
// From this size on, threads may share a call, and its tiles should share out evenly.
constexpr int64_t kSharedTensor = 2 * kElementsPerThread;
constexpr int64_t kTileBytesInL2 = 512 << 10;
// In a tensor that outgrows L2, a stretch this short costs double. Nothing has fetched it ahead,
// and it often shares its cache sets with the others.
constexpr int64_t kBeyondL2 = 1 << 18, kScatteredBytes = 2 * kCacheLine;

// Costs, in cycles of one core with AVX2. They are rough, and only have to tell 2 from 1.
constexpr double kPerTile = 400, kPerBlock = 150;
constexpr double kPerSummedRow = 14, kPerUnrolledRow = 8, kPerOtherRow = 4;
// Loops with extras are not unrolled, and short of a group they test for each in every vector.
constexpr double kPerLoneVector = 4;
// For repeating its set's scales, and adding up its sums.
constexpr double kPerSpareSlot = 5, kPerSpareTile = 400;
constexpr double kPerLane = 0.5;            // used or not
constexpr double kPerColumnElement = 0.05;  // for loading its scales
constexpr double kPerColumnSum = 2;         // once for each column of a block
constexpr double kPerMaskColumn = 0.1;      // to widen it, in the blocks that it hides a part of
constexpr double kPerMaskPiece = 0.5;  // and to repeat and count it, in columns of several maps
constexpr double kPerStretch = 12;     // for each contiguous stretch of memory that a block touches
constexpr double kPerRestart = 8;      // of the hardware's prefetcher, at most once in a page
constexpr double kPerSegment = 1.5;    // to copy contiguous columns, beside kPerCopied
constexpr double kPerCopied = 0.12, kPerTransposed = 0.4, kPerGathered = 1.2;
constexpr double kPerCandidate = 1500;   // to draw up and weigh the layouts that are left
constexpr double kPerSecondRead = 0.1;   // where a tile outgrows L2
constexpr double kPerSecondGate = 0.75;  // where its gated dy outgrows the scratch
constexpr double kPerUnshared = 0.25;    // for idle cores, if one block is the whole tensor
constexpr double kPerUnstreamed = 0.25;  // for small maps that do not fill whole lines

class Chooser {
 public:
  Chooser(const Problem& problem, const Nest& nest, const Constraints& constraints)
      : problem_(problem), nest_(nest), limits_(constraints), lanes_(constraints.lanes) {
    for (; trailing_ < nest.rank && is_reduced(nest.rank - 1 - trailing_); ++trailing_) {
    }
    for (const Operand operand : problem.present& kData) {
      transposes_ |= nest.rank > 0 && std::abs(stride(operand, nest.rank - 1)) > 1;
      bool alike = problem.views[operand].type == problem.views[kX].type;
      for (int place = 0; place < nest.rank; ++place)
        alike &= stride(operand, place) == stride(kX, place);
      if (alike) others_.remove({operand}), ++like_x_;
    }
  }

  Layout choose() {
    if (!nest_.rows_stand_alone) {
      consider_all();
    } else if (problem_.set_size < std::max<int64_t>(lanes_, 2)) {
      best_ = gathered();
    } else {
      consider_whole_rows();
    }
    return best_;
  }

 private:
  // Dimensions are named here by their places in the nest.
  bool is_reduced(int place) const { return problem_.is_reduced(nest_.dims[place]); }
  int64_t extent(int place) const { return problem_.extents[nest_.dims[place]]; }
  int64_t stride(Operand operand, int place) const {
    return problem_.views[operand].strides[nest_.dims[place]];
  }
  bool f64() const { return limits_.storage == Type::kF64; }
  int64_t longest_row() const {
    if (f64()) return kLongestF64Vectors * lanes_;
    // A row that could be a small call is cut as it would be there, so as to have the same bits.
    if (limits_.widens && problem_.set_size <= kNearBlock) return kWidenedBlock;
    return can_copy(kLongestRow) ? kLongestRow : kLongestRow / 2;
  }
  // Whether the scratch has room for every operand of a block of so many elements.
  bool can_copy(int64_t elements) const {
    const int64_t bytes = elements * size_of(compute_type(limits_.storage));
    return most_copies(problem_, /*shares_sums=*/false) * bytes <= kCopiedBytes;
  }
  int64_t most_slots(int64_t usual) const { return size_ <= kNearBlock ? kSmallTile : usual; }

  // Whether the output may be streamed, if its small maps are taken so many as make whole lines.
  bool streams_maps() const {
    return size_ >= kLeastStreamed && trailing_ == 1 && extent(nest_.rank - 1) < kNarrowColumns;
  }

  // The columns are fixed by the row alone. Only the dimension of the rows is a choice.
  void consider_whole_rows() {
    int dims = 1;
    for (int64_t length = extent(nest_.rank - 1); length < kNarrowColumns && dims < trailing_;) {
      length *= extent(nest_.rank - ++dims);
    }
    const int64_t width = transposes_ ? kNarrowColumns : longest_row();
    const int kept = nest_.rank - trailing_;
    if (kept <= 1 && problem_.set_size <= width && dims == trailing_) {
      best_ = by_rows(dims, width, kept - 1, 1);
      return;
    }
    for (int place = kept - 1; place >= std::min(kept - 1, 0); --place) {
      for (const int64_t least : {int64_t{1}, kSharingRows})
        consider(by_rows(dims, width, place, least));
    }
  }

  void consider_all() {
    int64_t length = 1;
    for (int dims = 1; dims <= trailing_ && length < kNarrowColumns; ++dims) {
      length *= extent(nest_.rank - dims);
      if (length < lanes_) continue;
      for (int place = nest_.rank - dims - 1; place >= std::min(nest_.rank - dims - 1, 0);
           --place) {
        consider(by_rows(dims, longest_row(), place, 1));
        if (size_ <= kNearBlock) break;
        if (length * kSharingRows > kNearBlock)
          consider(by_rows(dims, longest_row(), place, kSharingRows));
        if (problem_.has(kMask)) consider(by_rows(dims, longest_row(), place, kMaskSharingRows));
        if (length > kSquareColumns && transposes_)
          consider(by_rows(dims, kSquareColumns, place, 1));
      }
    }
    length = 1;
    for (int line = nest_.rank - 1; line >= 0; length *= extent(line--)) {
      if (!is_reduced(line) || is_settled()) continue;
      const Layout wide = by_columns(line, kWideColumns);
      consider(wide);
      if (size_ <= kNearBlock) continue;
      // Folding makes a parameter that varies along the rows vary along the columns too.
      if (wide.fold > 1 && length >= lanes_)
        consider(by_columns(line, kWideColumns, /*folds=*/false));
      if (length > kNarrowColumns) consider(by_columns(line, kNarrowColumns));
      if (transposes_) consider(by_columns(line, kSquareColumns));
    }
    if (!is_settled()) consider(gathered());
  }

  // Whether looking further would take longer than the best possible layout could save.
  bool is_settled() const {
    const auto size = static_cast<double>(size_);
    return (least_cost_ - kPerLane) * size < kPerTile + kPerBlock + kPerCandidate;
  }

  void consider(const Layout& layout) {
    const double cycles = cost(layout);
    if (cycles >= least_cost_) return;
    least_cost_ = cycles;
    best_ = layout;
  }

  // Spans are gathered innermost first, and put in order by finish().
  struct Draft {
    int rank = 0;
    int64_t elements = 1;
    bool cut = false;  // the last span is part of its dimension, so that no other can follow
    std::array<Span, kMaxSpans> spans;
  };

  // Adds a dimension, or else an even share of it in multiples of `unit`, to stay near `most`.
  void take(Draft& draft, int place, int64_t most, int64_t unit = 1) const {
    const int64_t whole = extent(place);
    int64_t length = whole;
    if (draft.elements * whole > most) {
      const int64_t room = std::max<int64_t>(most / draft.elements, 1);
      length = ceil_div(whole, ceil_div(whole, room));
      if (room >= unit || room == most) length = std::min(round_up(length, unit), whole);
    }
    draft.cut = length < whole;
    if (length == 1) return;
    draft.spans[draft.rank++] = {nest_.dims[place], length};
    draft.elements *= length;
  }

  // The unit in which to cut columns so that they fill whole groups of vectors.
  int64_t column_unit(const Draft& cols) const { return cols.elements == 1 ? 4 * lanes_ : 1; }

  static Layout finish(By slots, const Draft& rows, const Draft& cols, int64_t fold = 1) {
    Layout layout;
    layout.slots = slots;
    layout.fold = fold;
    for (int i = rows.rank; i-- > 0;) layout.spans[layout.rank++] = rows.spans[i];
    layout.row_rank = layout.rank;
    for (int i = cols.rank; i-- > 0;) layout.spans[layout.rank++] = cols.spans[i];
    return layout;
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

  bool has_steps(const Layout& layout) const { return limits_.has_steps || layout.cols() < lanes_; }
  bool needs_near_blocks(const Layout& layout) const {
    return has_steps(layout) || copies_for(layout) > 0;
  }

  // Whether a row that must be cut has no use for L1. Longer pieces then gain a tenth. This asks
  // only what is as true of a row alone as in a batch.
  bool has_long_pieces() const {
    bool plain = !limits_.has_steps && !problem_.masked() && !problem_.has_any({kResidual, kBias});
    for (const Operand data : problem_.present& kData)
      plain &= problem_.views[data].type == limits_.storage;
    for (const Operand gradient : problem_.present& kGradients)
      plain &= stride(gradient, nest_.rank - 1) == 0;
    return plain;
  }

  // Slots are rows. The columns are the last `dims` dimensions, and the rows start at `first`.
  Layout by_rows(int dims, int64_t width, int first, int64_t least_rows) const {
    Draft cols;
    for (int i = 1; i <= dims && !cols.cut; ++i) {
      const bool fits = cols.elements * extent(nest_.rank - i) <= width;
      const bool wide = fits || (i == 1 && has_long_pieces());
      take(cols, nest_.rank - i, wide ? width : std::min(width, kNearBlock), column_unit(cols));
    }
    const Layout far = finish(By::kRow, rows_for(cols, first, least_rows, false), cols);
    if (size_ <= kNearBlock || !needs_near_blocks(far)) return far;
    return finish(By::kRow, rows_for(cols, first, 1, true), cols);
  }

  Draft rows_for(const Draft& cols, int first, int64_t least, bool near) const {
    Draft rows;
    const bool whole_sets = cols.elements == problem_.set_size;
    const bool in_scratch = limits_.holds_sum || limits_.narrow.any();
    for (int place = first; place >= 0 && !rows.cut; --place) {
      if (place < first && stride(kX, place) != stride(kX, place + 1) * extent(place + 1)) break;
      int64_t most = most_slots(kMostRows);
      if (size_ >= kSharedTensor)
        most = std::clamp(kFarBlock / cols.elements, kMostRows, kMostShortRows);
      if (is_reduced(place) && nest_.rows_stand_alone) break;
      if (is_reduced(place) && f64()) most = kMostF64Slots;
      if (size_ > kNearBlock && (near || !whole_sets || !limits_.one_pass || in_scratch)) {
        const bool has_sets =
            whole_sets || (is_reduced(first) && rows.elements * cols.elements >= problem_.set_size);
        const bool far = !near && (has_sets || is_reduced(place));
        most = std::min(
            most, std::max((far ? kFarBlock : kNearBlock) / cols.elements, in_scratch ? 1 : least));
      }
      if (size_ <= kNearBlock && limits_.widens)
        most = std::clamp<int64_t>(kWidenedBlock / cols.elements, 1, most);
      if (whole_sets && place == first && size_ >= kSharedTensor) {
        const int64_t shares = size_ < 2 * kSharedTensor ? 2 : 4;
        most = ceil_div(extent(place), round_up(ceil_div(extent(place), most), shares));
      }
      // Backward takes whole rows in pairs.
      const bool pairs = whole_sets && problem_.backward() && rows.elements == 1 &&
                         (!near || can_copy(2 * cols.elements));
      take(rows, place, most, pairs ? 2 : 1);
      if (whole_sets && limits_.one_pass) break;
    }
    return rows;
  }

  // Slots are columns, which are the dimensions inside `line`. The rows run along that.
  Layout by_columns(int line, int64_t width, bool folds = true) const {
    Draft cols;
    width = most_slots(width);
    for (int place = nest_.rank - 1; place > line && !cols.cut; --place) {
      // So many small maps make whole cache lines.
      const int64_t maps = kLine / std::gcd(cols.elements, kLine), lines = maps * cols.elements;
      const bool in_lines =
          cols.elements > 1 && lines <= width && cols.elements * extent(place) > width;
      take(cols, place, in_lines ? width / lines * lines : width,
           in_lines ? maps : column_unit(cols));
    }
    const int64_t fold = cols.cut || !folds ? 1 : fold_for(cols.elements, extent(line), width);
    if (fold > 1) {
      cols.spans[cols.rank++] = {nest_.dims[line], fold};
      cols.elements *= fold;
    }
    const auto with_rows = [&](int64_t most) {
      Draft rows;
      const int64_t length = extent(line) / fold;
      rows.spans[rows.rank++] = {nest_.dims[line], ceil_div(length, ceil_div(length, most))};
      return finish(By::kColumn, rows, cols, fold);
    };
    int64_t height = problem_.has(kMask) ? kMaskedRows : kColumnRows / (f64() ? 2 : 1);
    if (limits_.narrow.any()) height = std::min(height, kFarBlock / cols.elements);
    const Layout far = with_rows(height);
    if (!needs_near_blocks(far)) return far;
    // A tile that is one block is copied once for all the passes. Scratch has room for two copies.
    const int64_t elements = far.rows() * far.cols();
    const bool whole = elements == far.sets(problem_) * problem_.set_size && elements <= kFarBlock;
    if (whole && size_ > kNearBlock && !f64() && !has_steps(far) && copies_for(far) <= 2 &&
        !limits_.holds_sum)
      return far;
    const int64_t bound = size_ <= kStackBlock ? kStackBlock : kNearBlock;
    return with_rows(
        std::clamp<int64_t>(bound / std::max(cols.elements, lanes_), 1, kColumnRows / 2));
  }

  // How many rows of `width` to take as one: whole groups of vectors, if that is not too wide.
  int64_t fold_for(int64_t width, int64_t rows, int64_t most) const {
    const int64_t group = 4 * lanes_;
    // Beyond the caches it pays to go wider for whole lines, which can be streamed.
    const int64_t in_lines = kLine / std::gcd(width, kLine);
    const bool streams = size_ >= kLeastStreamed && in_lines > 1 && in_lines * width <= most &&
                         in_lines * kSlotRows <= rows;
    // A folded mask has to be spread over the columns, which three whole vectors do not repay.
    const bool spares_mask = problem_.has(kMask) && width >= 3 * lanes_ && width % lanes_ == 0;
    if ((width >= 2 * group && !streams) || spares_mask) return 1;
    // Setting a fold up takes as long as it could save on a small tensor.
    if (width >= lanes_ && size_ <= kNearBlock) return 1;
    int64_t fold = group / std::gcd(width, group);
    if (fold * width > kNarrowColumns) fold = streams ? in_lines : 1;
    fold *= ceil_div(group, fold * width);
    fold = std::min(
        {fold, most / width, std::max(rows / kSlotRows, ceil_div(2 * lanes_, width) + 1), rows});
    if (f64()) fold = std::min(fold, kMostF64Slots);
    // What folding leaves over goes as two half rows, which must each fill a vector.
    return fold > 1 && (rows % fold == 0 || fold / 2 * width >= lanes_) ? fold : 1;
  }

  // Slots are columns and whole sets, from any kept dimensions. It suits every problem, by copying.
  Layout gathered() const {
    Draft cols, rows;
    const int64_t bound = size_ <= kNearBlock ? kStackBlock : kNearBlock;
    const int64_t width =
        most_slots(std::clamp(kNearBlock / problem_.set_size, kSquareColumns, 2 * kNarrowColumns));
    for (int place = nest_.rank - 1; place >= 0 && !cols.cut; --place) {
      if (!is_reduced(place)) take(cols, place, width, cols.elements == 1 ? lanes_ : 4);
    }
    // A transposition is faster than copying a few elements at a time, and needs a long side.
    if (cols.rank > 1) {
      Span& inner = cols.spans[0];
      Span& longest = *std::max_element(cols.spans.begin() + 1, cols.spans.begin() + cols.rank,
                                        [](Span a, Span b) { return a.extent < b.extent; });
      const bool wastes_lanes =
          trailing_ > 0 && inner.extent % lanes_ != 0 && longest.extent % lanes_ == 0;
      if (inner.extent < std::min<int64_t>(longest.extent, 8) || wastes_lanes)
        std::swap(inner, longest);
    }
    // Rounding the columns up must not cut short sets in two.
    const bool whole = nest_.rows_stand_alone ||
                       (size_ > kNearBlock && !f64() && problem_.set_size * width <= kNearBlock);
    const int64_t height = whole
                               ? problem_.set_size
                               : std::min(bound / std::max(cols.elements, lanes_), kColumnRows / 2);
    for (int place = nest_.rank - 1; place >= 0 && !rows.cut; --place) {
      if (is_reduced(place)) take(rows, place, height);
    }
    return finish(By::kColumn, rows, cols);
  }

  double data_cost(const Layout& layout, const View& view) const {
    const Addressing lie = layout.addressing(problem_, view);
    if ((!lie.by_row && layout.rows() > 1) || (!lie.by_column && layout.cols() > 1)) return 0;
    const int64_t length = layout.stretch(view);
    const bool scattered = size_ >= kBeyondL2 && length * size_of(view.type) <= kScatteredBytes;
    const double touching = (scattered ? 2 : 1) * kPerStretch / static_cast<double>(length) +
                            kPerRestart / static_cast<double>(std::max(length, kWideColumns));
    if (lie.is_rows() && layout.cols() >= lanes_) return touching;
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
    if (lie.is_rows()) return 0;
    return (lie.dense_columns ? 2 * kPerCopied : kPerTransposed) * share;
  }

  // Beside that of its lanes.
  double row_cost(const Layout& layout) const {
    const int64_t vectors = ceil_div(layout.cols(), lanes_);
    if ((is_clamp(problem_.activation) || problem_.masked()) && layout.cols() < 4 * lanes_) {
      const int64_t passes = problem_.masked() || problem_.backward() ? 2 : 1;
      return kPerUnrolledRow + kPerLoneVector * static_cast<double>(passes * vectors);
    }
    if (layout.slots == By::kColumn) return kPerOtherRow;
    return vectors <= 8 ? kPerUnrolledRow : kPerSummedRow;
  }

  // For each element of a block whose slots are columns.
  double column_cost(int64_t rows, int64_t cols) const {
    const int64_t block = rows * cols;
    double cycles = kPerColumnElement + kPerColumnSum / static_cast<double>(rows);
    // Threads share no block. Below this size, they would gain less than narrow rows lose.
    if (size_ >= 2 * kSharedTensor && size_ < 4 * block)
      cycles += kPerUnshared * static_cast<double>(block) / static_cast<double>(size_);
    // The next tile and the output should fit L2 beside it.
    if (rows == problem_.set_size && 2 * block * size_of(limits_.storage) > kTileBytesInL2)
      cycles += kPerSecondRead;
    return cycles;
  }

  double cost(const Layout& layout) const {
    const auto real = [](int64_t n) { return static_cast<double>(n); };
    const int64_t rows = layout.rows(), cols = layout.cols();
    const int64_t sets = layout.sets(problem_), slots = layout.slot_count();
    const bool by_row = layout.slots == By::kRow;
    if ((by_row && cols < lanes_) || (f64() && slots > kMostF64Slots * sets)) {
      return std::numeric_limits<double>::max();
    }
    const double tile = real(sets) * real(problem_.set_size);
    double cycles = kPerTile / tile + kPerBlock / real(rows * cols) +
                    row_cost(layout) / real(cols) +
                    kPerLane * real(round_up(cols, lanes_)) / real(cols);
    if (!by_row) cycles += column_cost(rows, cols);
    if (slots > sets) {
      cycles +=
          (kPerSpareTile + kPerSpareSlot * real(slots)) / std::min(tile, real(2 * kFarBlock * 8));
    }
    const double tile_bytes = tile * real(size_of(limits_.storage));
    if (tile_bytes > kTileBytesInL2) cycles += kPerSecondRead;
    if (limits_.keeps_gates && tile_bytes > kKeptGateBytes) cycles += kPerSecondGate;
    if (streams_maps() && cols % kLine != 0) cycles += kPerUnstreamed;
    if (cycles >= least_cost_) return cycles;
    cycles += data_cost(layout, problem_.views[kX]) * real(like_x_);
    for (const Operand operand : others_) {
      if (cycles >= least_cost_) break;
      cycles += kData.has(operand) ? data_cost(layout, problem_.views[operand])
                                   : parameter_cost(layout, operand);
    }
    return cycles;
  }

  const Problem& problem_;
  const Nest& nest_;
  const Constraints& limits_;
  const int64_t lanes_;
  const int64_t size_ = problem_.sets * problem_.set_size;
  int trailing_ = 0;         // the reduced dimensions that are innermost
  bool transposes_ = false;  // some data is not contiguous along x's innermost dimension
  // The data that lies as x does, x included, is weighed once.
  int like_x_ = 0;
  Operands others_ = problem_.present & Operands::up_to(kDbeta);
  Layout best_;
  double least_cost_ = std::numeric_limits<double>::infinity();
};

}  // namespace

int64_t most_copies(const Problem& problem, bool shares_sums) {
  int64_t copies = 4;  // gamma and beta, even if they are absent, a step's result and a spare
  for ([[maybe_unused]] const Operand operand : problem.present& Operands::up_to(kMask)) ++copies;
  if (problem.skips_nan) copies += 2;
  if (problem.has_any(kGradients) && !shares_sums) copies += 6;  // two chains, and their doubles
  return copies;
}

Layout choose_layout(const Problem& problem, const Nest& nest, const Constraints& constraints) {
  return Chooser(problem, nest, constraints).choose();
}

}  // namespace axn
