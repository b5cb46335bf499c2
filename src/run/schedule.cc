// The two schedules, for every task. They give the same bits, so the choice is free.
//
//   local  A thread owns whole sets, and takes each tile through all passes while it is in cache.
//   split  Threads share sets. Each pass ends with every chunk's share saved, and exchanged with
//          other ranks if there are any; the next pass starts by joining them.
#include "run/schedule.h"

#include <hwy/cache_control.h>

#include "run/memory.h"
#include "run/norm.h"
#include "run/ranks.h"
#include "run/reduction.h"
#include "run/runs.h"
#include "run/statistics.h"
#include "run/team.h"

namespace axn {
namespace {

template <class Object>
void prefetch_object(const Object& object) {
  const char* const bytes = reinterpret_cast<const char*>(&object);
  for (size_t at = 0; at < sizeof(object); at += kCacheLine) hwy::Prefetch(bytes + at);
}

// Task `index` of `tasks` gets the items from here to where the next one starts.
int64_t first_item(int64_t items, int64_t index, int64_t tasks) { return items * index / tasks; }

class Schedule {
 public:
  Schedule(Job& job, const axn_exec& exec, Streaming streaming)
      : job_(job), exec_(exec), team_(exec) {
    const int64_t chunks = plan_.splittable ? plan_.blocks.parts : 1;
    const int64_t cells = plan_.tiles.parts * (shares_rows() ? plan_.layout.rows() : 1);
    const bool light = problem_.forward() && problem_.kind != Kind::kStandard;
    const int64_t useful =
        problem_.sets * problem_.set_size / (light ? kScaledElementsPerThread : kElementsPerThread);
    if (useful > 1) tasks_ = std::min({useful, cells * chunks, int64_t{team_.size()}});
    // Splitting reads x from further away, so it is worth some idle time to stay local.
    const bool uneven = tasks_ > 1 && ceil_div(cells, tasks_) * tasks_ * 4 > cells * 5;
    split_ = problem_.distributed || (chunks > 1 && uneven);
    if (!split_) tasks_ = std::min(tasks_, cells);
    job.hints = choose_hints(problem_, plan_, tasks_, streaming);
    // Threads that wrote short pieces side by side would prefetch each other's lines, which costs
    // up to half where they share no cache.
    shares_cells_ = tasks_ > 1 && !job.hints.streams && cells_interleave() && cells <= 2 * tasks_ &&
                    chunks % tasks_ == 0;
    split_ |= shares_cells_;
  }

  axn_status run() { return tasks_ == 1 && !split_ && run_on_stack() ? AXN_OK : run_on_heap(); }

 private:
  // Neither is inlined, so that their frames are not on the stack together.
  AXN_NOINLINE axn_status run_on_heap() {
    // An arena without memory counts what is taken from it.
    Arena arena(nullptr, 0);
    take_shared(arena);
    const int64_t shared_bytes = arena.used();
    if (workspace_bytes_ == 0) {
      const Workspace sized(job_, arena);
      workspace_bytes_ = arena.used() - shared_bytes;
    }
    Allocation heap;
    if (const axn_status status = heap.reserve(shared_bytes + tasks_ * workspace_bytes_)) {
      Greeting greeting{status};
      return problem_.distributed ? agree(exec_, greeting) : status;
    }
    arena = Arena(heap.data(), shared_bytes);
    take_shared(arena);
    workspaces_ = heap.data() + shared_bytes;

    clear_gradients();
    if (split_) {
      if (const axn_status failure = run_split()) return failure;
    } else if (shares_rows() && tasks_ > 1) {
      in_parallel(
          tasks_, plan_.tiles.size * tasks_,
          [&](Workspace& work, int64_t first, int64_t end) { run_slices(work, first, end); });
    } else {
      in_parallel(tasks_, plan_.tiles.parts, [&](Workspace& work, int64_t first, int64_t end) {
        for (int64_t cell = first; cell < end; ++cell) run_cell(work, cell);
      });
    }
    write_gradients();
    return AXN_OK;
  }

  // Returns false, having only sized a workspace, if the scratch does not fit.
  AXN_NOINLINE bool run_on_stack() {
    alignas(kAlignment) std::byte stack[kStackScratch];
    Arena arena(stack, kStackScratch);
    take_shared(arena);
    const int64_t shared_bytes = arena.used();
    Workspace work(job_, arena);
    workspace_bytes_ = arena.used() - shared_bytes;
    if (!arena.fits()) return false;
    clear_gradients();
    for (int64_t cell = 0; cell < plan_.tiles.parts; ++cell) run_cell(work, cell);
    if (job_.hints.streams) finish_streaming();
    write_gradients();
    return true;
  }

  // Whether each task would have a short piece of every row, or of every sample.
  bool cells_interleave() const {
    constexpr int64_t kShortBytes = 32 << 10;
    const Layout& layout = plan_.layout;
    if (plan_.tiles.rank != 1 || plan_.tiles.axes[0].span < 0) return false;
    if (layout.slots == By::kColumn) return plan_.tiles.axes[0].span >= layout.row_rank;
    // Joining moments costs rows about what it saves.
    if (!problem_.has(kOut) || (problem_.forward() && !problem_.frozen)) return false;
    const View& out = problem_.views[kOut];
    return layout.stretch(out) * size_of(out.type) * plan_.tiles.size <= kShortBytes * tasks_;
  }

  int64_t copies() const { return plan_.cell_copies * plan_.chunk_copies; }

  void take_shared(Arena& arena) {
    for (const Operand operand : problem_.present& kGradients) {
      job_.gradients[operand - kDgamma] =
          arena.take_table(copies(), problem_.gradients[operand - kDgamma].size, 0);
    }
    for (int i = may_measure(problem_) ? 0 : 1; split_ && i < (problem_.backward() ? 2 : 1); ++i) {
      const auto take = [&](int64_t parts) {
        std::byte* const data = arena.take(parts * partial_bytes(problem_));
        return Partials{reinterpret_cast<double*>(data), parts};
      };
      of_chunks_[i] = take(plan_.blocks.parts);
      shares_[i] = problem_.distributed ? take(exec_.ranks) : of_chunks_[i];
    }
  }

  // Calls work(workspace, first, end) for consecutive ranges of items, one per task.
  template <class Work>
  void in_parallel(int64_t tasks, int64_t items, const Work& work) const {
    team_.run(static_cast<int32_t>(tasks), [&, &job = job_, &plan = plan_](int32_t index) {
      // Another core has just written these, and one miss after another would take microseconds.
      prefetch_object(*this), prefetch_object(job), prefetch_object(plan);
      prefetch_object(problem_);
      Arena arena(workspaces_ + index * workspace_bytes_, workspace_bytes_);
      Workspace own(job, arena);
      work(own, first_item(items, index, tasks), first_item(items, index + 1, tasks));
      if (job.hints.streams) finish_streaming();
    });
  }

  template <class Visit>
  void for_each_tile(Workspace& work, int64_t cell, const Visit& visit) const {
    const int64_t end = plan_.tiles.first_of(cell + 1);
    for (int64_t tile = plan_.tiles.first_of(cell); tile < end; ++tile) {
      work.go_to_tile(tile);
      for_each_run(work, visit);
    }
  }

  // Forward's whole rows owe no bit to their tile, so threads may share one.
  bool shares_rows() const {
    return plan_.route == Route::kRows && problem_.forward() && !plan_.trims;
  }

  // The local schedule for those. Each tile has as many slices as there are tasks.
  void run_slices(Workspace& work, int64_t first, int64_t end) const {
    for (int64_t tile = first / tasks_; tile * tasks_ < end; ++tile) {
      work.go_to_tile(tile);
      const int64_t rows = work.place.rows();
      // Transposed operands then have whole cache lines.
      constexpr int64_t kLine = kCacheLine / 4;
      const int64_t unit = rows * plan_.tiles.size >= 16 * kLine * tasks_ ? kLine : 1;
      const auto row_of = [&](int64_t slice) {
        const int64_t own = slice - tile * tasks_;
        return own >= tasks_ ? rows : first_item(rows, std::max<int64_t>(own, 0), tasks_) & -unit;
      };
      const int64_t from = row_of(first), count = row_of(end) - from;
      if (count == 0) continue;
      if (count < rows) work.keep_rows(from, count);
      for_each_run(work, [&] { normalize_rows(work); });
    }
  }

  // The local schedule.
  void run_cell(Workspace& work, int64_t cell) const {
    if (plan_.route == Route::kRows && problem_.forward()) {
      return for_each_tile(work, cell, [&] { normalize_rows(work); });
    }
    ParameterSums parameter_sums(work, cell, 0);
    for_each_tile(work, cell, [&] {
      if (plan_.short_sets) {
        const bool measured = scale_short_sets(work);
        if (problem_.backward()) return differentiate_short_sets(work, measured, parameter_sums);
      } else {
        const bool measured = needs_moments(work);
        if (measured) reduce(work, Reduction::kMoments, cell);
        if (normalizes()) scale_sets(work, measured);
        if (job_.hints.batches_sets && !work.irregular && project_and_write(work, cell)) return;
        if (normalizes()) scale_slots(work);
      }
      if (plan_.route == Route::kRows) return differentiate_rows(work, parameter_sums);
      if (writes_as_it_sums()) return sum_and_write(work, cell, 0, plan_.blocks.parts);
      if (job_.has_gradient_sums()) reduce(work, Reduction::kSums, cell);
      finish(work, 0, plan_.blocks.parts);
    });
  }

  bool normalizes() const { return problem_.forward() || problem_.backward(); }
  bool writes_blocks() const { return problem_.has_any({kOut, kDpostAdd}); }

  // With running statistics, dx does not wait for the sums. Other ranks would still expect them.
  bool writes_as_it_sums() const {
    return problem_.frozen && problem_.has_any(kGradients) && writes_blocks() &&
           !problem_.distributed;
  }
  static void sum_and_write(Workspace& work, int64_t cell, int64_t first_chunk, int64_t end_chunk) {
    for (int64_t chunk = first_chunk; chunk < end_chunk; ++chunk) {
      project(work, cell, chunk, work.sets.sums);
      write(work, chunk, chunk + 1);
    }
  }

  // Writes all outputs that belong to some chunks, once the tile's sums are totalled.
  void finish(Workspace& work, int64_t first_chunk, int64_t end_chunk) const {
    if (first_chunk == 0) publish(work);
    if (!writes_blocks()) return;
    if (job_.projects()) set_slopes(work);
    write(work, first_chunk, end_chunk);
  }

  // Calls visit(workspace, cell, first chunk, end chunk) so as to cover every chunk of every tile.
  template <class Visit>
  void split_pass(int64_t tasks, const Visit& visit) const {
    const int64_t cells = plan_.tiles.parts, chunks = plan_.blocks.parts;
    // From a cell's first item to the next one's. Cells that are shared have the same items.
    const int64_t step = shares_cells_ ? 0 : chunks, items = (cells - 1) * step + chunks;
    in_parallel(tasks, items, [&](Workspace& work, int64_t first, int64_t end) {
      for (int64_t cell = first / chunks; cell < cells && cell * step < end; ++cell) {
        for_each_tile(work, cell, [&] {
          visit(work, cell, std::max<int64_t>(first - cell * step, 0),
                std::min(end - cell * step, chunks));
        });
      }
    });
  }

  // Fills shares_ for one reduction. prepare(workspace) comes before a tile's chunks.
  template <class Prepare>
  axn_status reduce_split(Reduction reduction, const Prepare& prepare) const {
    const Partials& chunks = of_chunks_[static_cast<int>(reduction)];
    // No stale memory must leave the process.
    if (problem_.distributed)
      std::fill_n(as_bytes(chunks.data), partial_bytes(problem_), std::byte{});
    split_pass(tasks_, [&](Workspace& work, int64_t cell, int64_t first, int64_t end) {
      prepare(work);
      for (int64_t chunk = first; chunk < end; ++chunk)
        save_chunk(work, reduction, cell, chunk, chunks);
    });
    if (!problem_.distributed || problem_.sets == 0) return AXN_OK;
    split_pass(1, [&](Workspace& work, int64_t, int64_t, int64_t) {
      save_total(work, reduction, chunks);
    });
    return gather_from_ranks(exec_, chunks.data, shares_[static_cast<int>(reduction)].data,
                             static_cast<size_t>(partial_bytes(problem_)));
  }

  // The split schedule.
  axn_status run_split() const {
    const int64_t signature =
        static_cast<int>(problem_.task) * 16 + static_cast<int>(problem_.kind);
    Greeting greeting{AXN_OK, problem_.sets, signature};
    split_pass(1, [&](Workspace& work, int64_t, int64_t, int64_t) {
      greeting.needs_moments |= needs_moments(work) ? 1 : 0;
    });
    if (problem_.distributed) {
      if (const axn_status status = agree(exec_, greeting)) return status;
    }
    const bool measured = greeting.needs_moments != 0;
    const auto standardize = [&](Workspace& work) {
      needs_moments(work);
      if (measured) join(work, Reduction::kMoments, shares_[0]);
      if (normalizes()) set_scales(work, measured);
    };

    if (writes_as_it_sums()) {
      split_pass(tasks_, [&](Workspace& work, int64_t cell, int64_t first, int64_t end) {
        standardize(work);
        sum_and_write(work, cell, first, end);
      });
      return AXN_OK;
    }

    axn_status status = AXN_OK;
    if (measured) status = reduce_split(Reduction::kMoments, needs_moments);
    if (status == AXN_OK && job_.has_gradient_sums())
      status = reduce_split(Reduction::kSums, standardize);
    if (status != AXN_OK) return status;
    split_pass(writes_blocks() ? tasks_ : 1,
               [&](Workspace& work, int64_t, int64_t first, int64_t end) {
                 standardize(work);
                 if (job_.projects()) join(work, Reduction::kSums, shares_[1]);
                 finish(work, first, end);
               });
    return AXN_OK;
  }

  // Calls visit(sums, destination, first, n) for each piece of dgamma and dbeta.
  template <class Visit>
  void for_each_gradient_piece(const Visit& visit) const {
    for (const Operand operand : problem_.present& kGradients) {
      const Destination& to = problem_.gradients[operand - kDgamma];
      const int64_t pieces = ceil_div(to.size, kPiece);
      // Each of these is less work than an element of x.
      const int64_t useful = std::min(to.size * copies() / (2 * kElementsPerThread), pieces);
      const int64_t tasks = std::clamp<int64_t>(useful, 1, tasks_);
      team_.run(static_cast<int32_t>(tasks), [&](int32_t index) {
        const int64_t end = first_item(pieces, index + 1, tasks);
        for (int64_t piece = first_item(pieces, index, tasks); piece < end; ++piece) {
          const int64_t first = piece * kPiece;
          visit(job_.gradients[operand - kDgamma].from(first), to, first,
                std::min(kPiece, to.size - first));
        }
      });
    }
  }

  void clear_gradients() const {
    for_each_gradient_piece([&](Table sums, const Destination&, int64_t, int64_t n) {
      for (int copy = 0; copy < copies(); ++copy) std::fill_n(sums[copy], n, 0.0);
    });
  }

  void write_gradients() const {
    for_each_gradient_piece([&](Table sums, const Destination& to, int64_t first, int64_t n) {
      for (int copy = 1; copy < copies(); ++copy)
        job_.kernels.add_values(as_rows(sums[0]), sums[copy], 1, n);
      write_in_order(job_.kernels, sums[0], first, n, to, problem_.accumulates);
    });
  }

  Job& job_;
  const Problem& problem_ = job_.problem;
  const Plan& plan_ = job_.plan;
  const axn_exec& exec_;
  Team team_;
  bool split_ = false;
  bool shares_cells_ = false;  // each task has some chunks of every cell
  int64_t tasks_ = 1;
  std::byte* workspaces_ = nullptr;
  int64_t workspace_bytes_ = 0;
  // By Reduction: this rank's chunks, and what is joined, which is those or the ranks' totals.
  std::array<Partials, 2> of_chunks_, shares_;
};

// Takes out what no result depends on.
void drop_unused(Problem& problem) {
  if (problem.backward() && problem.activation == Activation::kNone)
    problem.present.remove({kBeta, kPostAdd});
  if (problem.backward() && !problem.has(kOut)) problem.present.remove({kDsum});
  if (problem.sets * problem.set_size == 0 && problem.accumulates)
    problem.present.remove(kGradients);
  // That spares memory a third.
  if (problem.dx_can_ignore_x() && !problem.has_any(kGradients))
    problem.views[kX] = problem.views[kDy];
  if (problem.distributed) return;
  // Any number of sets need no visit unless something is written for them.
  const bool per_set = !problem.backward() && problem.has_any({kSetMean, kSetSpread, kYScale});
  const bool per_element =
      problem.stream != nullptr || problem.has_any({kOut, kDpostAdd, kDgamma, kDbeta});
  if (!per_set && (problem.set_size == 0 || !per_element)) problem.sets = 0;
}

// Gives views to the absent operands that have stages all the same. A step's result without an
// output has only its scratch.
void add_stand_ins(Problem& problem, const Plan& plan) {
  for (const Operand parameter : {kGamma, kBeta}) {
    if (!problem.has(parameter))
      problem.views[parameter] = {neutral_parameter(parameter, plan.compute), plan.compute, {}};
  }
  if (!problem.has(kStoredSum)) problem.views[kStoredSum] = {nullptr, plan.storage, {}};
}

}  // namespace

axn_status execute(Problem& problem, const Kernels& kernels, const axn_exec& exec,
                   Streaming streaming) {
  drop_unused(problem);
  Plan plan;
  make_plan(problem, kernels, plan);
  add_stand_ins(problem, plan);
  const bool shows_tiny = problem.has(kRunningVar) && problem.views[kRunningVar].type == Type::kF64;
  const Norm norm =
      make_norm(problem, plan.compute, problem.set_size, plan.layout.slots, plan.lanes, shows_tiny);
  Job job{problem, kernels, plan, norm, {}, {}};
  return Schedule(job, exec, streaming).run();
}

}  // namespace axn
