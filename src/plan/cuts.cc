#include "plan/cuts.h"

#include <algorithm>

namespace axn {
namespace {

// Bounds on the cuts. More would feed more cores, and cost memory for partial results.
constexpr int64_t kMaxChunks = 64, kMaxCells = 4096;
// With this many pieces of work, tiles need no more chunks.
constexpr int64_t kEnoughPieces = 128;
// Chunks of this size cost wide tiles 2% on one thread and up to 8% on two, and feed many more.
constexpr int64_t kLargeChunkElements = 8 * kChunkElements;
// Partial results may take this much, or else kMinCopies doubles for each value: within the
// promise.
constexpr int64_t kPartialBytes = 256 << 10;
constexpr int64_t kMinCopies = 8;
// The chunks' shares are needed only by two threads or more. Where those copy no blocks, their
// scratch has this much room beside the tables of a thousand sets.
constexpr int64_t kRoomyPartialBytes = 768 << 10;

// Rounds a number of parts down, so that two or four threads get as many each.
int64_t sharing_evenly(int64_t parts) { return parts < 2 ? parts : parts & (parts < 4 ? -2 : -4); }

class Cutter {
 public:
  Cutter(const Problem& problem, const Nest& nest, Plan& plan)
      : problem_(problem), nest_(nest), plan_(plan) {}

  void run() {
    Grid &tiles = plan_.tiles, &blocks = plan_.blocks;
    tiles.parts = std::min(tiles.size, kMaxCells);
    // Whole rows' scales need their largest value before any of it is written.
    if (blocks.size > 1 + blocks.crumbs && !problem_.has(kYScale)) {
      blocks.parts = std::clamp<int64_t>(useful_chunks(), 1,
                                         std::min(blocks.size - blocks.crumbs, kMaxChunks));
      blocks.parts = sharing_evenly(blocks.parts);
      plan_.splittable = blocks.parts <= affordable_chunks();
    }
    const int64_t parameters = std::max(problem_.gradients[0].size, problem_.gradients[1].size);
    int64_t copies = parameters > 0 ? affordable_copies(parameters) : 1;
    const bool chunks_collide = blocks.parts > 1 && collides(blocks);
    if (chunks_collide && !nest_.rows_stand_alone) blocks.parts = std::min(blocks.parts, copies);
    if (chunks_collide && blocks.parts > copies) plan_.splittable = false;
    if (!plan_.splittable && problem_.distributed) blocks.parts = 1;
    if (chunks_collide && plan_.splittable) plan_.chunk_copies = blocks.parts;
    if (!collides(tiles)) return;
    // Each cell is another copy of the gradients to clear and to add up. That should cost a few
    // percent, or up to a quarter if cores would otherwise be idle.
    const int64_t uses = size_ / parameters;
    const int64_t for_cores = std::max<int64_t>(
        std::min({uses / 16, std::max<int64_t>(size_ / kChunkElements, 2), int64_t{4}}),
        uses >= 20 && size_ >= 3 * kElementsPerThread ? 2 : 1);
    // These come at half the usual rate, at which they cost two threads up to 7%.
    if (nest_.rows_stand_alone && plan_.chunk_copies == 1)
      copies = std::max(copies, std::min(copies_beside_rows(), uses / 256));
    copies = std::min({copies, std::max(uses / 128, for_cores), kMaxChunks});
    tiles.parts = sharing_evenly(std::clamp<int64_t>(copies / plan_.chunk_copies, 1, tiles.size));
    plan_.cell_copies = tiles.parts;
    // A few samples have a copy each, which all their tiles can add to at once.
    if (tiles.axes[0].steps > tiles.parts || tiles.size > kMaxCells || collides(tiles, /*first=*/1))
      return;
    plan_.cell_copies = tiles.axes[0].steps;
    tiles.parts = tiles.size;
  }

 private:
  // Whether it adds to the same element of a gradient along any axis from the first on.
  bool collides(const Grid& grid, int first = 0) const {
    for (const Operand operand : problem_.present& kGradients) {
      if (grid.has_axis(problem_.views[operand], /*moving=*/false, first)) return true;
    }
    return false;
  }

  static int64_t affordable_copies(int64_t parameters) {
    return std::max(kPartialBytes / (2 * size_of(Type::kF64) * parameters), kMinCopies);
  }

  // Rows have tables for one tile alone, and none by parameter. That leaves what the promise allows
  // for the other rows and for the gradients, which is what lets wide ones feed many threads.
  int64_t copies_beside_rows() const {
    constexpr int64_t kDoublesPerValue = 16;
    int64_t each = 0;
    for (const Operand operand : problem_.present& kGradients)
      each += problem_.gradients[operand - kDgamma].size;
    return kDoublesPerValue * (each + problem_.sets - plan_.sets) / each;
  }

  int64_t affordable_chunks() const {
    const int64_t reductions = (may_measure(problem_) ? 1 : 0) + (problem_.backward() ? 1 : 0);
    if (reductions == 0) return kMaxChunks;
    // Scratch would have no room for two copies of such a block. A rank may have one thread.
    const bool roomy = plan_.block_bytes() > kCopiedBytes / 2 && !problem_.distributed;
    return (roomy ? kRoomyPartialBytes : kPartialBytes) / (reductions * partial_bytes(problem_));
  }

  int64_t useful_chunks() const {
    if (nest_.rows_stand_alone) {
      int64_t parameters = 1;  // of one row
      for (const Operand operand : problem_.present& kGradients) {
        int64_t own = 1;
        for (int place = 0; place < nest_.rank; ++place) {
          const int dim = nest_.dims[place];
          const bool varies = problem_.is_reduced(dim) && problem_.views[operand].strides[dim] != 0;
          if (varies) own *= problem_.extents[dim];
        }
        parameters = std::max(parameters, own);
      }
      return std::min(problem_.set_size / kChunkElements, affordable_copies(parameters));
    }
    // Each chunk starts with a pilot, which should be a small part of it, unless cores would idle.
    const int64_t slot_length = problem_.set_size / (plan_.slots / plan_.sets);
    const int64_t sampled =
        std::max(slot_length / (2 * kRoundSetElements), ceil_div(4, plan_.tiles.size));
    const bool needs_no_pilot =
        problem_.frozen || (problem_.backward() && problem_.has(kSetSpread));
    const int64_t tile = plan_.sets * problem_.set_size;
    return std::min({tile / kChunkElements, affordable_chunks(), kEnoughPieces / plan_.tiles.size,
                     std::max(sampled, needs_no_pilot ? tile / kLargeChunkElements : 0)});
  }

  const Problem& problem_;
  const Nest& nest_;
  Plan& plan_;
  const int64_t size_ = problem_.sets * problem_.set_size;
};

}  // namespace

void cut_grids(const Problem& problem, const Nest& nest, Plan& plan) {
  Cutter(problem, nest, plan).run();
}

}  // namespace axn
