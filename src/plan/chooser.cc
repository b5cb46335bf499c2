// Chooses the shape of a block. It draws up the few layouts that could be good, and takes the
// cheapest. So no shape depends on being on a list: one that has no good layout gets the least bad.
#include "plan/chooser.h"

#include <algorithm>
#include <cstdlib>
#include <limits>
#include <numeric>

#include "plan/costs.h"
#include "plan/fold.h"

namespace axn {
namespace {

// Sizes, in elements.

// A block whose every operand can be staged on the stack.
constexpr int64_t kStackBlock = 256;
// A block whose x, y, gamma and beta can all be widened on the stack.
constexpr int64_t kWidenedBlock = 2048;
// Nothing is wider than f64 to add in, so a row stops at 8 rounds of 32 vectors.
constexpr int64_t kLongestF64Vectors = 256;
// The rows of a block of columns: merging its moments costs as much as summing about 30.
constexpr int64_t kColumnRows = 512;
// Narrow columns have more, up to a block that L2 holds: the hardware takes a while to follow each
// strand. That gains up to a tenth, and leaves so many blocks for threads to share.
constexpr int64_t kTallBlock = 128 << 10, kLeastTallBlocks = 16;
// So many rows pay for adding their gradient sums to those of another thread.
constexpr int64_t kGradientChunkRows = 96;
// Enough rows to spread the fixed cost of a tile, and few enough for its tables to fit the stack.
constexpr int64_t kMostRows = 128;
// So many rows share the cost of widening the sums of dgamma, and of staging and counting a mask.
constexpr int64_t kSharingRows = 8, kMaskSharingRows = 32;
// From this size on, a block is up to twice as fast if all its rows have the same mask.
constexpr int64_t kMaskSharingBlock = 1024;
// Of so many tiles, an odd one out costs two threads at most a ninth.
constexpr int64_t kManyTiles = 8;
// A tile whose blocks slide. Its x, dy and dx fit L2 together.
constexpr int64_t kSlidingTile = 65536;
// With fewer rows, more blocks of a padded batch have no padding, and take the plain loops.
constexpr int64_t kMaskedRows = 128;

class Chooser {
 public:
  Chooser(const Problem& problem, const Nest& nest, const Constraints& constraints)
      : problem_(problem), nest_(nest), limits_(constraints), lanes_(constraints.lanes) {
    for (; trailing_ < nest.rank && is_reduced(nest.rank - 1 - trailing_); ++trailing_) {
    }
    for (const Operand operand : problem.present& kData)
      transposes_ |= nest.rank > 0 && std::abs(stride(operand, nest.rank - 1)) > 1;
  }

  Layout choose() {
    if (!nest_.rows_stand_alone) {
      consider_all();
    } else if (problem_.set_size < std::max<int64_t>(lanes_, 2)) {
      best_ = gathered(near_width());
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
  bool can_copy(int64_t elements) const { return elements <= most_copied(/*shares_sums=*/false); }
  int64_t most_copied(bool shares_sums) const {
    return kCopiedBytes /
           (most_copies(problem_, shares_sums) * size_of(compute_type(limits_.storage)));
  }
  bool in_scratch() const { return limits_.holds_result || limits_.narrow.any(); }
  int64_t most_slots(int64_t usual) const { return size_ <= kNearBlock ? kSmallTile : usual; }

  // Square blocks have longer stretches on the other side, which gains up to a half, and far more
  // in 16 bits. Only short rows are better left whole for the row kernels.
  int64_t transposed_width() const {
    const int64_t whole = problem_.backward() ? kNarrowColumns : 2 * kSquareColumns;
    return problem_.set_size <= whole ? whole : kSquareColumns;
  }

  // The columns are fixed by the row alone. Only the dimension of the rows is a choice.
  void consider_whole_rows() {
    int dims = 1;
    for (int64_t length = extent(nest_.rank - 1); length < kNarrowColumns && dims < trailing_;) {
      length *= extent(nest_.rank - ++dims);
    }
    const int64_t width = transposes_ ? transposed_width() : longest_row();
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
      if (line > 0 && length >= lanes_ && !is_reduced(line - 1)) consider_panels(line, length);
      // Folding makes a parameter that varies along the rows vary along the columns too.
      if (wide.fold > 1 && length >= lanes_)
        consider(by_columns(line, kWideColumns, /*folds=*/false));
      if (length > kNarrowColumns) consider(by_columns(line, kNarrowColumns));
      if (transposes_) consider(by_columns(line, kSquareColumns));
    }
    if (!is_settled()) consider_gathered();
  }

  bool is_settled() const { return costs_.is_good_enough(least_cost_); }

  AXN_NOINLINE void consider(const Layout& layout) {
    const double cycles = costs_.of(layout, least_cost_);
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
  AXN_NOINLINE void take(Draft& draft, int place, int64_t most, int64_t unit = 1) const {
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

  bool has_steps(const Layout& layout) const { return limits_.has_steps || layout.cols() < lanes_; }
  bool needs_near_blocks(const Layout& layout) const {
    return has_steps(layout) || costs_.copies_for(layout) > 0;
  }

  // A tile that is one block is copied once for all the passes, and has its steps once. Beside
  // smaller tiles in L1, that gains group norm on small maps up to a half.
  bool suits_one_block(const Layout& layout) const {
    const int64_t elements = layout.rows() * layout.cols();
    if (elements != layout.sets(problem_) * problem_.set_size || elements > kFarBlock ||
        size_ <= kNearBlock || f64() || layout.cols() < lanes_)
      return false;
    // Without steps, scratch has room for two copies.
    if (!limits_.has_steps && !limits_.holds_result) return costs_.copies_for(layout) <= 2;
    // Steps leave L1 for it. That does not pay for one set alone, or for scattered columns.
    if (layout.slots == By::kColumn && layout.stretch(problem_.views[kX]) < elements) return false;
    return elements > problem_.set_size && elements <= most_copied(shares_sums(problem_, layout));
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
    if (size_ <= kNearBlock) return far;
    if (!needs_near_blocks(far)) return with_more_channels(far);
    // Whole rows make tiles of one block anyway, and many of them fit L1.
    if (cols.elements < problem_.set_size && suits_one_block(far)) return far;
    return finish(By::kRow, rows_for(cols, first, 1, true), cols);
  }

  // In a small batch, a few channels are too little to spread the fixed cost of a tile. More gain
  // up to a third. From memory they would lose a fifth, as the next block is then too large to
  // prefetch.
  Layout with_more_channels(Layout layout) const {
    if (layout.row_rank != 1 || size_ >= kLeastStreamed || in_scratch() ||
        problem_.is_reduced(layout.spans[0].dim) || !can_slide(problem_, nest_, limits_, layout))
      return layout;
    Span& rows = layout.spans[0];
    const int64_t channels = problem_.extents[rows.dim], cols = layout.cols();
    const int64_t most = std::min({std::min(kSlidingTile, size_ / 2) / problem_.set_size,
                                   kLongestRow / cols, most_rows(cols)});
    int64_t tiles = ceil_div(channels, std::max<int64_t>(most, 1));
    if (size_ >= kSharedTensor) tiles = round_up(tiles, shares_of(channels));
    rows.extent = std::max(rows.extent, ceil_div(channels, tiles));
    return layout;
  }

  // Whether the rows so far share a mask that varies along them, and those at this place do not.
  bool starts_new_mask(int place) const {
    return problem_.has(kMask) && stride(kMask, nest_.rank - 1) != 0 &&
           stride(kMask, place + 1) == 0 && stride(kMask, place) != 0;
  }

  // Before caches and scratch have their say. Tall tiles spread their fixed cost, but need the
  // heap, which the route that takes over from a small call cannot count on.
  int64_t most_rows(int64_t cols) const {
    const bool whole_sets = cols == problem_.set_size;
    if (whole_sets && limits_.one_pass) {
      const bool tall = size_ >= kSharedTensor && problem_.sets > kMostSmallCallRows;
      return tall ? kMostShortRows : most_slots(kMostRows);
    }
    if (size_ <= kNearBlock) return kSmallTile;
    return std::clamp(kFarBlock / cols, kMostRows, kMostShortRows * (whole_sets ? 1 : 2));
  }

  Draft rows_for(const Draft& cols, int first, int64_t least, bool near) const {
    Draft rows;
    const bool whole_sets = cols.elements == problem_.set_size;
    for (int place = first; place >= 0 && !rows.cut; --place) {
      if (place < first && stride(kX, place) != stride(kX, place + 1) * extent(place + 1)) break;
      if (place < first && rows.elements * cols.elements >= kMaskSharingBlock &&
          starts_new_mask(place))
        break;
      int64_t most = most_rows(cols.elements);
      if (is_reduced(place) && nest_.rows_stand_alone) break;
      if (is_reduced(place) && f64()) most = kMostF64Slots;
      if (size_ > kNearBlock && (near || !whole_sets || !limits_.one_pass || in_scratch())) {
        const bool has_sets =
            whole_sets || (is_reduced(first) && rows.elements * cols.elements >= problem_.set_size);
        const bool far = !near && (has_sets || is_reduced(place));
        most = std::min(most, std::max((far ? far_block_ : kNearBlock) / cols.elements,
                                       in_scratch() ? 1 : least));
      }
      if (size_ <= kNearBlock && limits_.widens)
        most = std::clamp<int64_t>(kWidenedBlock / cols.elements, 1, most);
      // Threads can share a tile of the row kernel in forward, and no other.
      if (whole_sets && !limits_.one_pass && place == first && size_ >= kSharedTensor)
        most = ceil_div(extent(place),
                        round_up(ceil_div(extent(place), most), shares_of(extent(place))));
      // Backward takes whole rows in pairs.
      const bool pairs = whole_sets && problem_.backward() && rows.elements == 1 &&
                         (!near || can_copy(2 * cols.elements));
      take(rows, place, most,
           transposes_ && rows.elements == 1 && most >= kLine ? kLine : (pairs ? 2 : 1));
      if (whole_sets && limits_.one_pass) break;
    }
    return rows;
  }

  // A kept dimension is cut into a multiple of this, so that two or four threads get as many tiles
  // each. The other kept dimensions may see to that already.
  int64_t shares_of(int64_t extent) const {
    const int64_t shares = size_ < 2 * kSharedTensor ? 2 : 4;
    const int64_t others = problem_.sets / extent;
    return others >= kManyTiles ? 1 : shares / std::gcd(shares, others);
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
    const int64_t fold = cols.cut || !folds
                             ? 1
                             : choose_fold(problem_, limits_, {cols.elements, extent(line), width});
    if (fold > 1) {
      cols.spans[cols.rank++] = {nest_.dims[line], fold};
      cols.elements *= fold;
    }
    const auto with_rows = [&](int64_t most) {
      Draft rows;
      const int64_t length = extent(line) / fold;
      int64_t blocks = ceil_div(length, most);
      // Folding must not cost a tile the second thread.
      if (fold > 1 && blocks == 1 && extent(line) > kColumnRows &&
          length * cols.elements >= 2 * kSharedTensor)
        ++blocks;
      if (size_ >= kSharedTensor) blocks = shared_blocks(blocks, length, cols);
      // On the other side, each column then has whole cache lines.
      const int64_t unit = transposes_ && most * fold >= kLine ? kLine / std::gcd(fold, kLine) : 1;
      rows.spans[rows.rank++] = {nest_.dims[line],
                                 std::min(round_up(ceil_div(length, blocks), unit), length)};
      return finish(By::kColumn, rows, cols, fold);
    };
    int64_t height = far_height(cols.elements);
    if (in_scratch()) height = std::min(height, kFarBlock / cols.elements);
    const Layout far = with_rows(height);
    if (!needs_near_blocks(far) || suits_one_block(far)) return far;
    const int64_t bound = size_ <= kStackBlock ? kStackBlock : kNearBlock;
    // Wide columns get a whole bundle, though that may outgrow L1.
    const int64_t least = size_ > kNearBlock && can_copy(kStrands * cols.elements) ? kStrands : 1;
    return with_rows(
        std::clamp<int64_t>(bound / std::max(cols.elements, lanes_), least, kColumnRows / 2));
  }

  int64_t far_height(int64_t cols) const {
    if (problem_.has(kMask)) return kMaskedRows;
    if (f64()) return kColumnRows / 2;
    return std::clamp(std::min(size_ / kLeastTallBlocks, kTallBlock) / cols, kColumnRows,
                      kMostColumnRows);
  }

  // As many blocks or more, so that two or four threads get as many each. Threads that split the
  // columns instead would prefetch each other's lines, and be slower than one.
  int64_t shared_blocks(int64_t blocks, int64_t rows, const Draft& cols) const {
    if (blocks > 2) return round_up(blocks, 4);
    // Measuring starts each part with a pilot, and backward's sums have to be added up.
    const bool measures = !problem_.frozen && !problem_.backward();
    if (measures || cols.elements * rows < kSharedTensor) return blocks;
    const int64_t least = problem_.backward() ? kGradientChunkRows : kSharingRows;
    return rows >= 4 * least ? 4 : (rows >= 2 * least ? 2 : blocks);
  }

  // A small tile spends most of its time waiting for one table after another. Several share that
  // wait as panels, which have the dimensions inside `line`, of so many elements, for columns.
  void consider_panels(int line, int64_t length) {
    // Steps and masks know no panels.
    if (limits_.has_steps || in_scratch() || problem_.masked() ||
        problem_.has_any({kResidual, kBias, kDpostAdd}) ||
        (problem_.backward() && problem_.has(kPostAdd)))
      return;
    // Wider tables would leave L1, and threads need some tiles to share.
    const int64_t slots_per_set = trailing_ > 0 ? extent(nest_.rank - 1) : 1;
    const int64_t block = std::clamp(size_ / kManyTiles, kNearBlock, kFarBlock);
    const int64_t most =
        std::min({block / extent(line), kNarrowColumns * slots_per_set, kWideColumns});
    if (2 * length > most || extent(line) > far_height(length)) return;
    Draft cols, rows;
    for (int place = nest_.rank - 1; place > line; --place) take(cols, place, length);
    take(cols, line - 1, most);
    take(rows, line, extent(line));
    Layout layout = finish(By::kColumn, rows, cols);
    layout.has_panels = true;
    for (const Operand data : problem_.present& kData) {
      const View& view = problem_.views[data];
      if (view.type != limits_.storage ||
          !layout.addressing(problem_, view, /*by_panel=*/true).is_rows())
        return;
    }
    consider(layout);
  }

  // The width at which gathered sets about fill L1.
  int64_t near_width() const {
    return most_slots(
        std::clamp(kNearBlock / problem_.set_size, kSquareColumns, 2 * kNarrowColumns));
  }

  void consider_gathered() {
    consider(gathered(near_width()));
    // With two dimensions, by_columns() has drawn up the rest.
    if (size_ <= kNearBlock || f64() || nest_.rank <= 2) return;
    // Sets that are cut anyway gain up to a half by longer stretches.
    if (problem_.set_size * kSquareColumns > kNearBlock && trailing_ > 0)
      consider(gathered(kNarrowColumns));
    // Those that a larger block holds are copied only once, and gain up to three times.
    if (problem_.set_size > kLongestShortSet) consider_one_block(0);
    // Small channels-last images then share a tile, and their groups need no transposition.
    if (trailing_ == 1 && !is_reduced(0) && nest_.rank > 3) consider_one_block(1);
  }

  // The last `inner` dimensions are columns, though they are reduced.
  void consider_one_block(int inner) {
    const int64_t slots = inner == 0 ? 1 : extent(nest_.rank - 1);
    const int64_t block = std::min(kFarBlock, most_copied(/*shares_sums=*/true));
    // The last tile may grow by a vector.
    const int64_t width = std::min(block / (problem_.set_size / slots) - lanes_, kNarrowColumns);
    // Wider rows than these are faster where they lie.
    const bool narrow =
        (inner == 0 && trailing_ > 0) || slots * extent(nest_.rank - 1 - inner) <= kSquareColumns;
    if (narrow && width >= 2 * std::max(lanes_, slots))
      consider(gathered(width, /*whole=*/true, inner));
  }

  // Fewer columns are gathered faster as the short side of a transposition: than by copying each
  // stretch, or if sets are innermost, than as its long side.
  int64_t few_columns() const { return trailing_ > 0 ? kLine : kLine / 2; }

  // Adds a dimension to gathered columns. Unless `width` is a bound, they may be rounded up.
  void take_gathered(Draft& cols, int place, int64_t width, bool is_bound) const {
    int64_t room = std::max<int64_t>(width / cols.elements, 1);
    // So few will be transposed, which takes a whole vector of this dimension.
    if (cols.elements < few_columns() && !is_bound && size_ > kNearBlock)
      room = std::max(room, std::min(lanes_, kLine));
    const bool in_vectors = cols.elements == 1 || (is_bound ? room >= lanes_ : room == lanes_);
    const int64_t unit = in_vectors ? lanes_ : 4;
    if (is_bound && room >= unit && extent(place) > room) room -= room % unit;
    take(cols, place, room * cols.elements, unit);
  }

  // Slots are columns, from any kept dimensions and the last `inner` ones. It suits every problem,
  // by copying. If it is `whole`, a tile is one block.
  Layout gathered(int64_t width, bool whole = false, int inner = 0) const {
    Draft cols, rows;
    for (int place = nest_.rank - 1; place >= 0 && !cols.cut; --place) {
      if (!is_reduced(place) || place >= nest_.rank - inner)
        take_gathered(cols, place, width, whole);
    }
    // A transposition needs a long side.
    if (cols.rank > 1 && inner == 0) {
      Span& last = cols.spans[0];
      Span& longest = *std::max_element(cols.spans.begin() + 1, cols.spans.begin() + cols.rank,
                                        [](Span a, Span b) { return a.extent < b.extent; });
      const bool wastes_lanes =
          trailing_ > 0 && last.extent % lanes_ != 0 && longest.extent % lanes_ == 0;
      // With two short sides it would take up to twice as long as copying the stretches.
      const bool stays_small =
          trailing_ == 0 && std::max(longest.extent, last.extent * extent(nest_.rank - 2)) < kLine;
      if ((last.extent < std::min(longest.extent, few_columns()) && !stays_small) || wastes_lanes)
        std::swap(last, longest);
    }
    // Rounding the columns up must not cut short sets in two.
    whole |= nest_.rows_stand_alone ||
             (size_ > kNearBlock && !f64() && problem_.set_size * width <= kNearBlock &&
              can_copy(problem_.set_size * (cols.elements + lanes_)));
    const int64_t bound = size_ <= kNearBlock ? kStackBlock : kNearBlock;
    const int64_t height = whole
                               ? problem_.set_size
                               : std::min(bound / std::max(cols.elements, lanes_), kColumnRows / 2);
    for (int place = nest_.rank - 1 - inner; place >= 0 && !rows.cut; --place) {
      if (is_reduced(place)) take(rows, place, height);
    }
    return finish(By::kColumn, rows, cols);
  }

  const Problem& problem_;
  const Nest& nest_;
  const Constraints& limits_;
  const int64_t lanes_;
  const int64_t size_ = problem_.sets * problem_.set_size;
  const int64_t far_block_ =
      limits_.has_steps ? std::min(kFarBlock, most_copied(/*shares_sums=*/true)) : kFarBlock;
  int trailing_ = 0;         // the reduced dimensions that are innermost
  bool transposes_ = false;  // some data is not contiguous along x's innermost dimension
  const Costs costs_{problem_, nest_, limits_};
  Layout best_;
  double least_cost_ = std::numeric_limits<double>::infinity();
};

}  // namespace

Layout choose_layout(const Problem& problem, const Nest& nest, const Constraints& constraints) {
  return Chooser(problem, nest, constraints).choose();
}

}  // namespace axn
