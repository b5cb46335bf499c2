// Sorts and merges dimensions, picks the inner loop, sizes tiles and blocks, and cuts the grids.
//
// A contiguous row must get the same bits alone as in a batch. So when every set is such a row,
// whatever orders a set's additions (loop, block length, chunks) may depend on the row alone.
#include "plan/plan.h"

#include <cstdlib>
#include <limits>
#include <numeric>

namespace axn {
namespace {

// A tile of runs is read again from L2. One that fits L1 loses as much to set-up as it gains.
constexpr int64_t kTileBytes = 64 << 10;
// A tile that the kernels take a strip at a time need not fit any cache.
constexpr int64_t kStripTileBytes = 1 << 20;
// Enough short runs to spread a tile's fixed cost, and to read memory in long stretches.
constexpr int64_t kMaxRunsPerTile = 256;
// Four times as many for a tile in strips, which gains 5 to 10% on rows of 16 to 128.
constexpr int64_t kMaxRunsPerStripTile = 1024;
// Parameter gradients are widened to double once per tile, which this many rows make cheap.
constexpr int64_t kGradientRows = kBandRows;
// The elements of a block beside which setting it up costs under a tenth.
constexpr int64_t kLeastBlock = 4096;
// The longest run measured at once. A multiple of every vector length, and under 100 KB.
constexpr int64_t kRunBlock = 16384;
// The elements of a block that is copied: a few such tiles fit L1 or nearly so.
constexpr int64_t kStagedBlock = 4096;
// The rows of a block of columns. Merging its moments costs about as much as 16 of them.
constexpr int64_t kColumnBlock = 256;
constexpr int64_t kStagedColumnBlock = 16;
// A page of f32 per row suits the hardware prefetcher, and a quarter of that still does.
constexpr int64_t kWideTile = 1024;
constexpr int64_t kNarrowTile = 256;
// Below this many elements, a tile costs more to set up than to compute.
constexpr int64_t kTinyTile = 256;
// Tensors up to this size get tiles of at most so many slots, whose arrays fit on the stack.
constexpr int64_t kSmallTensor = 16384;
constexpr int64_t kSmallTile = 128;
// Up to this many vectors, a run costs less to sum than to fold and merge, so blocks are stacked.
constexpr int64_t kStackedRun = 8;
// A block of a few runs shorter than this spends much on set-up. Making rows of the channels is 1.5
// times as fast on group norm of 7x7 or 8x8 maps, level at 16x16, and slower at 32x32.
constexpr int64_t kChannelRun = 512;
// Below this many vectors, and from this many rows on, runs are cheaper still as columns.
constexpr int64_t kTinyRun = 3;
constexpr int64_t kManyRows = 64;
// The least work of a chunk: about 5 microseconds, beside which saving its moments is free.
constexpr int64_t kChunkElements = 32768;
// Bounds on the cuts. More would feed more cores, and cost memory for partial results.
constexpr int64_t kMaxChunks = 64;
constexpr int64_t kMaxCells = 512;
// Partial results may take this much, or else kMinCopies copies: within the memory promise.
constexpr int64_t kPartialBytes = 256 << 10;
constexpr int64_t kMinCopies = 8;

constexpr Dim kUnit{{}, 1, false};
constexpr Dim kEmpty{{}, 0, false};

int64_t ceil_div(int64_t a, int64_t b) { return (a - 1) / b + 1; }
int64_t round_up(int64_t a, int64_t multiple) { return ceil_div(a, multiple) * multiple; }
int64_t floor_pow2(int64_t a) { return int64_t{1} << (63 - __builtin_clzll(a | 1)); }

// Dimensions in x's memory order, outermost first.
class Nest {
 public:
  explicit Nest(Problem& problem) {
    for (int i = 0; i < problem.rank; ++i) {
      Dim* const dim = &problem.dims[i];
      if (dim->extent == 1) continue;
      int at = rank_++;
      for (; at > 0 && is_outside(*dim, *dims_[at - 1]); --at) dims_[at] = dims_[at - 1];
      dims_[at] = dim;
    }
    int merged = 0;
    for (int i = 0; i < rank_; ++i) {
      if (merged > 0 && composes(*dims_[merged - 1], *dims_[i])) {
        dims_[i]->extent *= dims_[--merged]->extent;
      }
      dims_[merged++] = dims_[i];
    }
    rank_ = merged;
  }

  const Dim* const* begin() const { return dims_.data(); }
  const Dim* const* end() const { return dims_.data() + rank_; }

  const Dim* innermost() const { return rank_ > 0 ? dims_[rank_ - 1] : &kUnit; }

  const Dim* innermost(bool reduced) const {
    const Dim* found = &kUnit;
    for (const Dim* dim : *this) found = dim->reduced == reduced ? dim : found;
    return found;
  }

  const Dim* longest(bool reduced, const Dim* except = nullptr) const {
    const Dim* found = &kUnit;
    for (const Dim* dim : *this) {
      if (dim->reduced == reduced && dim != except && dim->extent >= found->extent) found = dim;
    }
    return found;
  }

  // Whether each set is one contiguous row of x.
  bool sets_are_rows() const {
    int64_t expected = 1;
    int i = rank_ - 1;
    for (; i >= 0 && dims_[i]->reduced && dims_[i]->stride[kX] == expected; --i) {
      expected *= dims_[i]->extent;
    }
    return std::none_of(begin(), begin() + i + 1, [](const Dim* dim) { return dim->reduced; });
  }

  // An axis that x broadcasts along is outermost, and a tie keeps a reduced axis inside.
  static bool is_outside(const Dim& a, const Dim& b) {
    const auto reach = [](const Dim& dim) {
      return dim.stride[kX] == 0 ? std::numeric_limits<int64_t>::max() : std::abs(dim.stride[kX]);
    };
    return reach(a) != reach(b) ? reach(a) > reach(b) : !a.reduced && b.reduced;
  }

 private:
  static bool composes(const Dim& outer, const Dim& inner) {
    if (outer.reduced != inner.reduced) return false;
    for (int operand = 0; operand < kOperands; ++operand) {
      if (outer.stride[operand] != inner.stride[operand] * inner.extent) return false;
    }
    return true;
  }

  std::array<Dim*, kMaxDims> dims_{};
  int rank_ = 0;
};

class Planner {
 public:
  Planner(Problem& problem, Plan& plan) : problem_(problem), plan_(plan), nest_(problem) {}

  void run() {
    if (size_ == 0) return plan_empty();
    const Dim* const inner = nest_.innermost();
    const int64_t set_size = problem_.set_size;
    sets_ = nest_.innermost(false);
    const bool tiny = sets_->extent * set_size < kTinyTile;
    if (!inner->reduced) {
      line_ = nest_.innermost(true);
      if (line_->extent < kStagedColumnBlock) line_ = nest_.longest(true);
      if (tiny) sets_ = nest_.longest(false);
      plan_columns(/*may_fold=*/sets_ == inner);
    } else if (inner->extent < plan_.lanes &&
               set_size <= (in_rows_ ? kTinyTile : 2 * plan_.lanes)) {
      // Sets too small to fill a vector are transposed, to put one in each lane.
      sets_ = nest_.longest(false);
      line_ = nest_.longest(true);
      staged_ = true;
      plan_columns(/*may_fold=*/false);
    } else if (inner->extent < plan_.lanes || has_many_short_runs(*inner)) {
      plan_.run = inner;
      line_ = nest_.longest(true, inner);
      plan_columns(/*may_fold=*/true);
    } else {
      if (tiny) sets_ = nest_.longest(false);
      line_ = inner;
      plan_runs();
    }
    cut_grids();
  }

 private:
  bool has_many_short_runs(const Dim& inner) const {
    return !in_rows_ && inner.extent < kTinyRun * plan_.lanes &&
           nest_.longest(true, &inner)->extent >= kManyRows;
  }

  // Whether an operand that differs in every element of a block must be copied for the kernels.
  bool copies_blocks(const BlockShape& shape, const Dim& rows, int operands) const {
    for (int operand = 0; operand < operands; ++operand) {
      const Buffer& buffer = problem_.operands[operand];
      if (!buffer.present) continue;
      const BlockShape strides =
          plan_.slots == Along::kRuns
              ? BlockShape{0, 0, 0, line_->stride[operand]}
              : BlockShape{0, shape[kFoldAxis] > 1 ? line_->stride[operand] : 0,
                           sets_->stride[operand], plan_.run->stride[operand]};
      const bool full = operand < kFullOperands;
      if (!full && (rows.stride[operand] == 0 || !varies_by_column(strides))) continue;
      if (!full || buffer.type != plan_.storage || !contiguous(shape, strides)) return true;
    }
    return false;
  }

  // No blocks, but empty sets still have statistics.
  void plan_empty() {
    plan_.blocks.axes[plan_.blocks.rank++] = {&kEmpty, 1, 0, 1};
    if (problem_.sets == 0) {
      plan_.tiles = plan_.blocks;
    } else {
      set_grid(plan_.tiles, false, nest_.longest(false), kSmallTile, 1);
    }
    plan_.largest = {plan_.tiles.last().longest(), 1, 1, 0};
  }

  void plan_runs() {
    plan_.slots = Along::kRuns;
    const bool f64 = plan_.storage == Type::kF64, masked = problem_.has(kMask);
    staged_ = copies_blocks({1, 1, 1, line_->extent}, *sets_, kFullOperands);
    // In f64 nothing is wider to add in, so a block is at most 8 rounds of 32 vectors.
    const int64_t longest = f64 ? 256 * plan_.lanes : kRunBlock;
    const bool fits = problem_.set_size <= longest && !staged_ && !masked;
    // Such sets go through all passes in one kernel, a strip at a time.
    const bool in_strips = fits && problem_.set_size == line_->extent;
    const bool short_blocks = staged_ || (problem_.task == Task::kBackward && !in_strips);
    set_grid(plan_.blocks, true, line_, short_blocks && !f64 ? kStagedBlock : longest, plan_.lanes);

    const int64_t length = plan_.blocks.last().longest();
    if (in_rows_ && fits && !problem_.has(kAddend)) {
      // Group norm's gamma changes with every channel, but its moments need not stop there.
      plan_.whole_run = problem_.set_size;
      if (length < kChannelRun && runs_are_rows()) plan_.rows_per_set = plan_.layer()->extent;
    } else {
      plan_.stacks = !staged_ && length <= kStackedRun * plan_.lanes && layers_match();
    }

    const int64_t runs = in_strips ? kMaxRunsPerStripTile : kMaxRunsPerTile;
    const int64_t most = (size_ <= kSmallTensor ? kSmallTile : runs) / plan_.rows_per_set;
    const int64_t count = std::min(sets_per_tile(length * plan_.rows_per_set, in_strips), most);
    set_grid(plan_.tiles, false, sets_, std::max<int64_t>(count, 1), 1);
    plan_.largest = {plan_.tiles.last().longest() * plan_.rows_per_set, 1, 1, length};
  }

  // For a tile of runs, each of whose sets has `length` elements in a block.
  int64_t sets_per_tile(int64_t length, bool in_strips) const {
    if (sets_->extent == 1) return 1;
    const bool by_column = line_->stride[kDgamma] + line_->stride[kDbeta] != 0;
    int64_t bytes = kTileBytes;
    if (in_strips && problem_.task != Task::kBackward && !problem_.has(kAddend))
      bytes = kStripTileBytes;
    if (in_strips && by_column) bytes = kStripTileBytes / 4;  // it may be measured first
    int64_t count = bytes / (length * size_of(plan_.storage));
    if (by_column) count = std::max(count, std::min(kGradientRows, kTileBytes / problem_.set_size));
    if (copies_blocks({1, 1, 1, line_->extent}, *sets_, kBeta + 1)) {
      count = std::min(count, kStagedBlock / length);
    }
    const int64_t tiles = ceil_div(sets_->extent, std::max<int64_t>(count, 1));
    if (tiles == 1 && size_ < 2 * kChunkElements) return count;
    // A few large tiles should be equal, and share out evenly.
    count = ceil_div(sets_->extent, round_up(tiles, 4));
    if (!in_rows_) return std::max(count, kLeastBlock / length);  // chunks feed the threads
    return in_strips && count > 2 ? round_up(count, 2) : count;   // strips take rows in pairs
  }

  // Whether the runs of neighbouring sets are evenly spaced, and have one value of each parameter,
  // as the channels of group norm do.
  bool runs_are_rows() const {
    const Dim* const layer = plan_.layer();
    if (layer == nullptr || plan_.blocks.rank != 2 || layer->extent > kMaxRunsPerTile) return false;
    for (const Operand operand : {kX, kDy, kOut, kGamma, kBeta, kDgamma, kDbeta}) {
      const bool parameter = operand >= kFullOperands;
      if (parameter && line_->stride[operand] != 0) return false;
      const bool even = sets_->stride[operand] == layer->extent * layer->stride[operand];
      if (sets_->extent > 1 && !even) return false;
    }
    return true;
  }

  // Whether the kernels can reach every layer of a block by adding to the column.
  bool layers_match() const {
    const Dim* const layer = plan_.layer();
    if (layer == nullptr || problem_.has(kMask) || problem_.has(kAddend)) return false;
    if (problem_.task != Task::kBackward) return true;
    for (const Operand operand : {kGamma, kBeta, kDgamma, kDbeta}) {
      if (layer->stride[operand] != 0 || line_->stride[operand] != 0) return false;
    }
    return layer->stride[kDy] == layer->stride[kX];
  }

  void plan_columns(bool may_fold) {
    plan_.slots = Along::kColumns;
    const int64_t run = plan_.run->extent;
    // With a run inside them, sets share a row only if they lie within the rows.
    const bool one_set = run > 1 && Nest::is_outside(*sets_, *line_);
    const int64_t all = one_set ? 1 : sets_->extent;
    if (may_fold) plan_.fold = choose_fold(all * run);
    staged_ = staged_ || copies_blocks({1, plan_.fold, all, run}, *line_, kBeta + 1);
    if (staged_) plan_.fold = std::min(plan_.fold, std::max<int64_t>(kNarrowTile / (all * run), 1));

    int64_t width = staged_ ? kNarrowTile : kWideTile;
    // One block has no chunks for threads to share, so it needs more tiles.
    const bool one_block = problem_.set_size <= kColumnBlock && problem_.sets * run <= width;
    if (one_block && size_ >= 4 * kChunkElements) width = kNarrowTile;
    if (size_ <= kSmallTensor) width = kSmallTile;
    int64_t count = all;
    if (plan_.fold == 1 && all * run > width) {
      count = ceil_div(all, ceil_div(all, std::max<int64_t>(width / run, 1)));
      if (run == 1) count = round_up(count, stripe());
    }
    set_grid(plan_.tiles, false, sets_, count, one_set ? 1 : ceil_div(plan_.lanes, run));
    int64_t rows = staged_ ? kStagedColumnBlock : kColumnBlock;
    if (!staged_ && plan_.fold * all * run == stripe() && fills_stripe(all * run)) {
      rows *= std::max<int64_t>(kNarrowTile / 2 / stripe(), 1);  // as large as other folded blocks
    }
    set_grid(plan_.blocks, true, line_, rows * plan_.fold, 1);
    plan_.largest = {plan_.blocks.last().longest() / plan_.fold, plan_.fold,
                     plan_.tiles.last().longest(), run};
  }

  int64_t stripe() const { return kStripeVectors * plan_.lanes; }

  // Whether rows can fold into a single stripe, which is summed in the order of memory. That makes
  // f32 about a tenth faster. The other types lose more to short rows and blocks than they gain.
  bool fills_stripe(int64_t width) const {
    return plan_.storage == Type::kF32 && stripe() % width == 0;
  }

  // How many rows of `width` elements to take as one.
  int64_t choose_fold(int64_t width) const {
    if (width >= kNarrowTile / 2) return 1;
    if (width >= plan_.lanes) {
      // Such rows run well enough that folding is not worth a copy of anything.
      for (const Operand operand : {kMask, kGamma, kBeta}) {
        if (line_->stride[operand] != 0) return 1;
      }
      if (line_->stride[kX] != width) return 1;
    }
    int64_t fold = stripe() / std::gcd(width, stripe());  // no tail at all
    if (fold * width > kWideTile) fold = 1;
    if (!fills_stripe(width)) fold *= ceil_div(kNarrowTile / 2, fold * width);
    // Folded columns are joined one by one at the end, which needs rows enough to pay for it.
    fold = std::min(fold, std::max(line_->extent / kColumnBlock, ceil_div(plan_.lanes, width)));
    return std::clamp<int64_t>(line_->extent, 1, fold);
  }

  // Every dimension of one kind, with `last` walked in steps whose last is at least `least` long.
  void set_grid(Grid& grid, bool reduced, const Dim* last, int64_t step, int64_t least) const {
    for (const Dim* dim : nest_) {
      if (dim->reduced == reduced && dim != last && dim != plan_.run) {
        grid.axes[grid.rank++] = {dim, 1, dim->extent, 1};
      }
    }
    const int64_t spare = last->extent - least;
    const int64_t steps = spare < step ? 1 : spare / step + 1;
    grid.axes[grid.rank++] = {last, step, steps, 1};
  }

  bool collides(const Axis& axis) const {
    return (problem_.has(kDgamma) && axis.dim->stride[kDgamma] == 0) ||
           (problem_.has(kDbeta) && axis.dim->stride[kDbeta] == 0);
  }

  // Cuts the chosen axes, outermost first, until the grid has up to `cells` cells.
  template <class Chosen>
  static void cut(Grid& grid, int64_t cells, const Chosen& chosen) {
    for (int i = 0; i < grid.rank && 2 * grid.cells <= cells; ++i) {
      Axis& axis = grid.axes[i];
      if (!chosen(axis)) continue;
      axis.cuts = std::clamp<int64_t>(axis.steps, 1, floor_pow2(cells / grid.cells));
      grid.cells *= axis.cuts;
    }
  }

  void cut_grids() {
    if (size_ < kChunkElements) return;
    const int64_t parameters = std::max(problem_.gradients[0].size, problem_.gradients[1].size);
    const auto affordable = [](int64_t bytes) {
      return std::max(kPartialBytes / bytes, kMinCopies);
    };

    int64_t chunks = problem_.set_size / kChunkElements;
    if (!in_rows_) {
      chunks = std::min(plan_.tiles.last().longest() * problem_.set_size / kChunkElements,
                        affordable(std::max(32 * problem_.sets, 16 * parameters)));
      // A chunk of columns reads part of its first block twice, to guess its pivots.
      if (plan_.slots == Along::kColumns) {
        const int64_t blocks =
            problem_.set_size / (plan_.largest[kRowAxis] * plan_.fold * plan_.run->extent);
        chunks = std::min(chunks, std::max(blocks / 8, kMinCopies));
      }
    }
    cut(plan_.blocks, std::min(chunks, kMaxChunks), [](const Axis&) { return true; });

    cut(plan_.tiles, kMaxCells, [&](const Axis& axis) { return !collides(axis); });
    if (parameters == 0) return;
    // Each further cut is another copy of the parameter gradients to clear and to add up. That
    // should cost a few percent, or up to a quarter if cores would otherwise be idle.
    const int64_t uses = size_ / parameters;
    int64_t copies = std::max(uses / 64, std::min(uses / 16, kMinCopies));
    copies = std::min({copies, affordable(16 * parameters), kMaxChunks});
    copies /= std::max(plan_.blocks.copies(problem_.has(kDgamma) ? kDgamma : kDbeta),
                       plan_.blocks.copies(problem_.has(kDbeta) ? kDbeta : kDgamma));
    cut(plan_.tiles, std::min(plan_.tiles.cells * copies, kMaxCells),
        [&](const Axis& axis) { return collides(axis); });
  }

  const Problem& problem_;
  Plan& plan_;
  const int64_t size_ = problem_.sets * problem_.set_size;
  const Nest nest_;
  const bool in_rows_ = nest_.sets_are_rows();
  const Dim* sets_ = &kUnit;
  const Dim* line_ = &kUnit;
  bool staged_ = false;
};

}  // namespace

Type storage_type(const Problem& problem) {
  const Type x = problem.operands[kX].type;
  // A residual sum that is not stored must not be rounded either.
  bool uniform = problem.task != Task::kForward || problem.has(kAddend) == problem.has(kStoredSum);
  bool wide = false;
  for (int operand = 0; operand < kFullOperands; ++operand) {
    const Buffer& buffer = problem.operands[operand];
    uniform = uniform && (!buffer.present || buffer.type == x);
    wide = wide || (buffer.present && buffer.type == Type::kF64);
  }
  if (wide) return Type::kF64;
  return uniform ? x : Type::kF32;
}

void make_plan(Problem& problem, int64_t lanes, Plan& plan) {
  plan.storage = storage_type(problem);
  plan.lanes = lanes;
  plan.run = &kUnit;
  Planner(problem, plan).run();
}

}  // namespace axn
