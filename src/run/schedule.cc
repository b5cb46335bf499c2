// The two schedules, for every task. They give the same bits, so the choice is free.
//
//   local  A thread owns whole sets, and takes each tile through all passes while it is in cache.
//   split  Threads share sets. Each pass ends with every chunk's share saved, and exchanged with
//          other ranks if there are any; the next pass starts by joining them.
#include "run/schedule.h"

#include <cstring>

#include "run/hints.h"
#include "run/memory.h"
#include "run/ranks.h"
#include "run/team.h"
#include "run/transfer.h"
#include "run/worker.h"

namespace axn {
namespace {

// The least of x that a thread takes: about 15 microseconds. Handing work to a core that shares no
// cache, and waiting for it, takes up to 8.
constexpr int64_t kElementsPerThread = 45056;
// Holds the scratch of a 4096-wide row with converted parameters, and suits a 128 KB thread stack.
constexpr int64_t kStackBytes = 48 << 10;
constexpr Offsets kOrigin{};

Norm norm_of(const Problem& problem, Type compute) {
  if (problem.task != Task::kForward && problem.task != Task::kBackward) return Norm{};
  Norm norm = make_norm(problem.kind, problem.eps);
  // Variances that are stored in f64 must be exact however small they are.
  norm.tiny_matters |= problem.operands[kRunningVar].type == Type::kF64;
  // At 1e-140, differences of one ulp have subnormal squares. This much cures that, and still
  // leaves room for 2^35 squares of 1e140.
  if (compute == Type::kF64 && problem.kind == Kind::kStandard && !problem.frozen &&
      problem.eps < 0x1p-900) {
    norm.lift = 0x1p28;
  }
  return norm;
}

template <class Object>
void prefetch_object(const Object& object) {
  const char* const bytes = reinterpret_cast<const char*>(&object);
  for (size_t at = 0; at < sizeof(object); at += kCacheLine) __builtin_prefetch(bytes + at);
}

// Task `index` of `tasks` gets the items from here to where the next one starts.
int64_t first_item(int64_t items, int64_t index, int64_t tasks) { return items * index / tasks; }

class Schedule {
 public:
  Schedule(Job& job, const axn_exec& exec) : job_(job), plan_(job.plan), exec_(exec), team_(exec) {
    const int64_t cells = plan_.tiles.cells, chunks = plan_.blocks.cells;
    const int64_t useful = job.problem.sets * job.problem.set_size / kElementsPerThread;
    if (useful > 1) tasks_ = std::min({useful, cells * chunks, int64_t{team_.size()}});
    // Splitting reads x from further away, so it is worth some idle time to stay local.
    const bool uneven = tasks_ > 1 && ((cells - 1) / tasks_ + 1) * tasks_ * 4 > cells * 5;
    job.split = job.distributed || (chunks > 1 && uneven);
    if (!job_.split) tasks_ = std::min(tasks_, cells);
    job.tasks = tasks_;
  }

  axn_status run() {
    alignas(kAlignment) std::byte stack[kStackBytes];
    Arena arena(stack, kStackBytes);
    take_shared(arena);
    const int64_t shared_bytes = arena.used();
    Worker worker(job_, arena);
    if (arena.fits() && tasks_ == 1 && !job_.split) {
      clear_gradients();
      run_cells(worker, 0, plan_.tiles.cells);
      finish_streaming();
      write_gradients();
      return AXN_OK;
    }

    worker_bytes_ = arena.used() - shared_bytes;
    Allocation heap;
    const axn_status status = heap.reserve(shared_bytes + tasks_ * worker_bytes_);
    if (status != AXN_OK) {
      Greeting greeting{status};
      return job_.distributed ? agree(exec_, greeting) : status;
    }
    arena = Arena(heap.data(), shared_bytes);
    take_shared(arena);
    workers_ = heap.data() + shared_bytes;

    clear_gradients();
    if (job_.split) {
      if (const axn_status failure = run_split()) return failure;
    } else {
      in_parallel(tasks_, plan_.tiles.cells,
                  [&](Worker& own, int64_t first, int64_t end) { run_cells(own, first, end); });
    }
    write_gradients();
    return AXN_OK;
  }

 private:
  bool has_sums() const {
    return job_.projects() || job_.problem.has(kDgamma) || job_.problem.has(kDbeta);
  }

  void take_shared(Arena& arena) {
    for (size_t i = 0; i < job_.gradients.size(); ++i) {
      const Operand operand = i == 0 ? kDgamma : kDbeta;
      if (!job_.problem.has(operand)) continue;
      const int64_t copies = plan_.tiles.copies(operand) * plan_.blocks.copies(operand);
      const Table table = arena.take_table(copies, job_.problem.gradients[i].size, 0);
      job_.gradients[i] = {table.data, copies, table.pitch};
    }
    if (!job_.split) return;
    const auto take = [&](int64_t parts) {
      std::byte* const data = arena.take(parts * job_.problem.sets * int64_t{sizeof(Partial)});
      return Partials{reinterpret_cast<Partial*>(data), parts};
    };
    for (int i = 0; i < (job_.backward() ? 2 : 1); ++i) {
      of_chunks_[i] = take(plan_.blocks.cells);
      shares_[i] = job_.distributed ? take(exec_.ranks) : of_chunks_[i];
    }
  }

  // Calls work(worker, first, end) for consecutive ranges of items, one per task.
  template <class Work>
  void in_parallel(int64_t tasks, int64_t items, const Work& work) const {
    team_.run(static_cast<int32_t>(tasks),
              [&, &job = job_, &problem = job_.problem, &plan = plan_](int32_t index) {
                // Another core has just written these, and one miss after another would take
                // microseconds.
                prefetch_object(*this);
                prefetch_object(job);
                prefetch_object(problem);
                prefetch_object(plan);
                Arena arena(workers_ + index * worker_bytes_, worker_bytes_);
                Worker worker(job_, arena);
                work(worker, first_item(items, index, tasks), first_item(items, index + 1, tasks));
                finish_streaming();
              });
  }

  template <class Visit>
  void for_each_tile(int64_t first_cell, int64_t end_cell, const Visit& visit) const {
    for (int64_t cell = first_cell; cell < end_cell; ++cell) {
      plan_.tiles.walk(cell, kOrigin, [&](const Offsets& at, int64_t count) {
        visit(Tile{at, count, cell});
      });
    }
  }

  // The local schedule.
  void run_cells(Worker& worker, int64_t first, int64_t end) const {
    const bool in_strips = job_.in_strips();
    for_each_tile(first, end, [&](const Tile& tile) {
      if (in_strips && !job_.backward()) return worker.normalize(tile);
      const bool measured = worker.needs_moments(tile);
      if (measured) worker.reduce(Reduction::kMoments, tile);
      worker.standardize(tile, measured);
      if (in_strips) return worker.differentiate(tile);
      if (has_sums()) worker.reduce(Reduction::kSums, tile);
      worker.finish(tile, 0, plan_.blocks.cells);
    });
  }

  // Calls visit(worker, tile, first chunk, end chunk) so as to cover every chunk of every tile.
  template <class Visit>
  void split_pass(const Visit& visit) const {
    const int64_t chunks = plan_.blocks.cells;
    in_parallel(tasks_, plan_.tiles.cells * chunks,
                [&](Worker& worker, int64_t first, int64_t end) {
                  for (int64_t cell = first / chunks; cell * chunks < end; ++cell) {
                    for_each_tile(cell, cell + 1, [&](const Tile& tile) {
                      visit(worker, tile, std::max<int64_t>(first - cell * chunks, 0),
                            std::min(end - cell * chunks, chunks));
                    });
                  }
                });
  }

  // Calls visit(worker, tile) for every tile, on this thread.
  template <class Visit>
  void serial_pass(const Visit& visit) const {
    in_parallel(1, plan_.tiles.cells, [&](Worker& worker, int64_t first, int64_t end) {
      for_each_tile(first, end, [&](const Tile& tile) { visit(worker, tile); });
    });
  }

  // Fills shares_ for one reduction. prepare(worker, tile) comes before a tile's chunks.
  template <class Prepare>
  axn_status reduce_split(Reduction reduction, const Prepare& prepare) const {
    const Partials& chunks = of_chunks_[static_cast<int>(reduction)];
    const int64_t sets = job_.problem.sets;
    split_pass([&](Worker& worker, const Tile& tile, int64_t first, int64_t end) {
      prepare(worker, tile);
      for (int64_t chunk = first; chunk < end; ++chunk) {
        worker.save_chunk(reduction, tile, chunk, chunks.data + chunk * sets);
      }
    });
    if (!job_.distributed || sets == 0) return AXN_OK;
    serial_pass([&](Worker& worker, const Tile& tile) {
      worker.join(reduction, tile, chunks);
      worker.save_total(reduction, tile, chunks.data);
    });
    return gather_from_ranks(exec_, chunks.data, shares_[static_cast<int>(reduction)].data,
                             static_cast<size_t>(sets) * sizeof(Partial));
  }

  // The split schedule.
  axn_status run_split() const {
    const int64_t signature = static_cast<int>(job_.problem.task) * 16 +
                              static_cast<int>(job_.norm.kind) * 2 + (job_.norm.lift != 1 ? 1 : 0);
    Greeting greeting{AXN_OK, job_.problem.sets, signature};
    serial_pass([&](Worker& worker, const Tile& tile) {
      greeting.needs_moments |= worker.needs_moments(tile) ? 1 : 0;
    });
    if (job_.distributed) {
      if (const axn_status status = agree(exec_, greeting)) return status;
    }
    const bool measured = greeting.needs_moments != 0;
    const auto standardize = [&](Worker& worker, const Tile& tile) {
      worker.needs_moments(tile);
      if (measured) worker.join(Reduction::kMoments, tile, shares_[0]);
      worker.standardize(tile, measured);
    };

    axn_status status = AXN_OK;
    if (measured) status = reduce_split(Reduction::kMoments, [](Worker&, const Tile&) {});
    if (status == AXN_OK && has_sums()) status = reduce_split(Reduction::kSums, standardize);
    if (status != AXN_OK) return status;
    const auto finish = [&](Worker& worker, const Tile& tile, int64_t first, int64_t end) {
      standardize(worker, tile);
      if (job_.projects()) worker.join(Reduction::kSums, tile, shares_[1]);
      worker.finish(tile, first, end);
    };
    if (job_.problem.has(kOut)) {
      split_pass(finish);
    } else {
      serial_pass([&](Worker& worker, const Tile& tile) { finish(worker, tile, 0, 0); });
    }
    return AXN_OK;
  }

  // Calls visit(sums, destination, first, n) for each piece of dgamma and dbeta.
  template <class Visit>
  void for_each_gradient_piece(const Visit& visit) const {
    for (size_t i = 0; i < job_.gradients.size(); ++i) {
      const GradientCopies& sums = job_.gradients[i];
      const Destination& to = job_.problem.gradients[i];
      if (to.size == 0) continue;
      const int64_t pieces = (to.size - 1) / kPiece + 1;
      const int64_t useful = std::min(to.size * sums.copies / kElementsPerThread, pieces);
      const int64_t tasks = std::clamp<int64_t>(useful, 1, tasks_);
      team_.run(static_cast<int32_t>(tasks), [&](int32_t index) {
        const int64_t end = first_item(pieces, index + 1, tasks);
        for (int64_t piece = first_item(pieces, index, tasks); piece < end; ++piece) {
          visit(sums, to, piece * kPiece, std::min(kPiece, to.size - piece * kPiece));
        }
      });
    }
  }

  void clear_gradients() const {
    for_each_gradient_piece(
        [](const GradientCopies& sums, const Destination&, int64_t first, int64_t n) {
          for (int64_t copy = 0; copy < sums.copies; ++copy) {
            std::fill_n(sums.data + copy * sums.pitch + first, n, 0.0);
          }
        });
  }

  void write_gradients() const {
    for_each_gradient_piece(
        [&](const GradientCopies& sums, const Destination& to, int64_t first, int64_t n) {
          double* const total = sums.data + first;
          for (int64_t copy = 1; copy < sums.copies; ++copy) {
            for (int64_t i = 0; i < n; ++i) total[i] += total[copy * sums.pitch + i];
          }
          write_in_order(job_.kernels, total, first, n, to);
        });
  }

  Job& job_;
  const Plan& plan_;
  const axn_exec& exec_;
  Team team_;
  int64_t tasks_ = 1;
  std::byte* workers_ = nullptr;
  int64_t worker_bytes_ = 0;
  // By Reduction: this rank's chunks, and what is joined, which is those or the ranks' totals.
  std::array<Partials, 2> of_chunks_, shares_;
};

}  // namespace

axn_status execute(Problem& problem, const Kernels& kernels, const axn_exec& exec,
                   bool distributed) {
  // An empty tensor may have any number of sets, which need no visit unless they have outputs.
  const bool per_set = problem.has(kSetMean) || problem.has(kSetSpread) || distributed;
  if (problem.set_size == 0 && !per_set) problem.sets = 0;
  Plan plan;
  make_plan(problem, kernels.lanes(compute_type(storage_type(problem))), plan);
  Job job{problem, kernels, plan, norm_of(problem, plan.compute()), distributed, {}};
  return Schedule(job, exec).run();
}

}  // namespace axn
