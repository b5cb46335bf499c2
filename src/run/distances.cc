#include "run/distances.h"

#include <algorithm>

namespace axn {
namespace {

// Two such tiles of x and one of y about fit L2.
constexpr int64_t kCachedTileBytes = 512 << 10;

const Grid& fastest_grid(const Plan& plan) {
  return plan.blocks.rank > 0 ? plan.blocks : plan.tiles;
}

int64_t step_of(const Axis& axis, const View& view) {
  return axis.step * view.strides[axis.dim] * size_of(view.type);
}
int64_t step_of(const Grid& grid, const View& view) {
  return step_of(grid.axes[grid.rank - 1], view);
}

// How many runs of a block's rows a loop follows at once, if its slots are columns.
int64_t strands_of(const Plan& plan, Walk walk, int64_t pitch, Type type) {
  const int64_t rows = plan.layout.rows(), cols = plan.layout.cols();
  if (walk == Walk::kWriting) return fills_strands(rows, cols) ? kPatchStrands : 1;
  return walk == Walk::kSumming && has_strands(rows, pitch, type) ? kStrands : 1;
}

}  // namespace

bool steps_by_lines(const Grid& grid, const View& view) {
  return std::all_of(grid.axes.begin(), grid.axes.begin() + grid.rank,
                     [&](const Axis& axis) { return step_of(axis, view) % kCacheLine == 0; });
}

int64_t ahead_in(const Problem& problem, const Plan& plan, Operand data, int64_t bytes, Walk walk) {
  const View& view = problem.views[data];
  const Addressing lie = plan.layout.addressing(problem, view, /*by_panel=*/true);
  const Type in_place = plan.adds && data == kX ? plan.summands : plan.type_in_loops(data);
  if (!lie.is_rows() || view.type != in_place) return 0;
  const int64_t size = size_of(view.type), rows = plan.layout.rows();
  const int64_t row = plan.layout.panel_cols() * size, pitch = lie.pitch * size;
  if (plan.layout.has_panels)
    return ceil_div(bytes, rows * row) * plan.layout.stride(view, plan.layout.row_rank) * size;
  int64_t lead = ceil_div(bytes, row);
  if (plan.layout.slots == By::kColumn) {
    const int64_t strands = strands_of(plan, walk, pitch, view.type);
    // Whole rows of so many strands would be more than L1 holds.
    if (strands > 1 && pitch == row && row * strands > 2 * bytes) return bytes / strands;
    lead = strands > 1 ? ceil_div(bytes / strands, row) : round_up(lead, plan.bundle);
  }
  const Grid& next = fastest_grid(plan);
  // After a small block comes one that the hardware cannot guess. A block of columns has nothing
  // below its last rows to ask for, and so counts as small while L2 has room for the next.
  const int64_t small = plan.layout.slots == By::kRow ? 4 * kAheadBytes : kCachedTileBytes / 4;
  if (next.rank > 0 && rows * row <= small &&
      step_of(next, view) != rows * std::max(pitch, rows == 1 ? row : 0)) {
    return step_of(next, view);
  }
  // Along so long a row, the next would be asked for too soon, which costs a tenth.
  const bool goes_on = rows == 1 || pitch == row || row >= 4 * kAheadBytes;
  return goes_on && plan.layout.slots == By::kRow ? bytes : lead * pitch;
}

int64_t ahead_in_inputs(const Problem& problem, const Plan& plan, Walk walk) {
  const int64_t ahead = ahead_in(problem, plan, kX, kAheadBytes, walk);
  return ahead == 0 && problem.backward() ? ahead_in(problem, plan, kDy, kAheadBytes, walk) : ahead;
}

int64_t to_next_tile(const Problem& problem, const Plan& plan, int64_t tasks) {
  const View& x = problem.views[kX];
  const bool loads = plan.route == Route::kPasses && problem.forward() && !problem.frozen &&
                     plan.tiles.size >= 4 * tasks &&
                     plan.sets * problem.set_size * size_of(x.type) <= kCachedTileBytes &&
                     ahead_in(problem, plan, kX, kAheadBytes) != 0;
  return loads ? step_of(plan.tiles, x) : 0;
}

int64_t to_next_block(const Job& job, const View& view) {
  const Grid& next = fastest_grid(job.plan);
  return job.hints.far && next.rank > 0 ? step_of(next, view) : 0;
}

}  // namespace axn
