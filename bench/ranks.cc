// Synchronized batch norm on N MPI ranks of one thread, against one process with N threads.
// Rank 0 runs the race. The others do their shard when told, and sleep through the threads' turns.
#include <chrono>
#include <exception>
#include <iostream>
#include <optional>
#include <thread>

#include "axnorm_mpi.h"
#include "contestants/ours.h"
#include "harness/heat.h"
#include "harness/options.h"
#include "harness/process.h"
#include "harness/table.h"

namespace bench {
namespace {

// From a few kilobytes, where the collectives are the whole cost, to where they vanish.
constexpr const char* kCases[] = {
    "batch f32 32x64x2x2",
    "batch f32 32x64x14x14",
    "batch f32 4096x256",
    "batch f32 32x2048x7x7",
    "batch f32 32x64x56x56",
    "batch f32 32x64x56x56 nhwc",
    "batch backward f32 32x64x56x56",
    "batch backward f32 32x64x56x56 nhwc",
};

// Rank 0's orders. One that is not negative starts that case.
enum Order : int { kCall = -1, kSolve = -2, kSleep = -3, kQuit = -4 };

// Seldom enough not to disturb the threads, and soon enough to be within a turn's warm-up.
constexpr std::chrono::milliseconds kPollInterval{1};

struct World {
  MPI_Comm comm = MPI_COMM_WORLD;
  int rank = 0;
  int size = 0;

  void give(int order) const {
    for (int other = 1; other < size; ++other) MPI_Send(&order, 1, MPI_INT, other, 0, comm);
  }

  int take(bool asleep) const {
    for (int arrived = 0; asleep && arrived == 0;) {
      std::this_thread::sleep_for(kPollInterval);
      MPI_Iprobe(0, 0, comm, &arrived, MPI_STATUS_IGNORE);
    }
    int order = kQuit;
    MPI_Recv(&order, 1, MPI_INT, 0, 0, comm, MPI_STATUS_IGNORE);
    return order;
  }
};

// This rank's part of the batch. Every rank makes the whole one, from the same seed.
class Shard {
 public:
  Shard(World& world, const Library& library, const Problem& whole) : world_(world), part_(whole) {
    for (Buffer* buffer : {&part_.x, &part_.dy, &part_.y}) {
      if (*buffer) *buffer = buffer->shard(world.rank, world.size);
    }
    axn_exec exec = exec_with_threads(1);
    axn_exec_use_mpi(&exec, &world.comm);
    call_ = axnorm_contestant("", library, part_, exec).call;
  }

  void call() const { call_(); }

  // Leaves the whole batch's results on rank 0, whose shard is the start of its whole y.
  void solve() const {
    call_();
    const auto source = [&](const Buffer& b) { return world_.rank == 0 ? MPI_IN_PLACE : b.data(); };
    const auto count = [](const Buffer& b) { return static_cast<int>(b.size()); };
    MPI_Gather(source(part_.y), count(part_.y), MPI_FLOAT, part_.y.data(), count(part_.y),
               MPI_FLOAT, 0, world_.comm);
    for (const Buffer& b : {part_.dgamma, part_.dbeta}) {
      if (b) MPI_Reduce(source(b), b.data(), count(b), MPI_FLOAT, MPI_SUM, 0, world_.comm);
    }
  }

 private:
  const World& world_;
  Problem part_;
  Action call_;
};

void follow(World& world, const Library& library) {
  std::optional<Shard> shard;
  for (int order = world.take(true); order != kQuit; order = world.take(order == kSleep)) {
    if (order >= 0) shard.emplace(world, library, Problem(parse_case(kCases[order])));
    if (order == kCall) shard->call();
    if (order == kSolve) shard->solve();
  }
}

void race_case(benchmark::State& state, World& world, const std::vector<Library>& libraries,
               int index, const Pace& pace) {
  world.give(index);
  const Problem problem(parse_case(kCases[index]));
  const Shard shard(world, libraries[0], problem);
  world.give(kSleep);

  Contestant ranks{"ranks"};
  ranks.call = [&] {
    world.give(kCall);
    shard.call();
  };
  ranks.solve = [&] {
    world.give(kSolve);
    shard.solve();
  };
  ranks.rest = [&] { world.give(kSleep); };
  std::vector<Contestant> line =
      build_contestants(libraries, problem, exec_with_threads(world.size));
  line.push_back(copy_contestant(problem, world.size));
  for (Contestant& on_threads : line) on_threads.rest = rest_openmp;
  line.push_back(ranks);
  run_heat(state, problem, line, pace);
}

int lead(World& world, const Options& options) {
  const std::vector<Library> libraries = load_libraries(options.libraries);
  note_machine();
  for (int index = 0; index < static_cast<int>(std::size(kCases)); ++index) {
    register_heat("ranks", kCases[index], world.size, options.pace().rounds,
                  [&, index](benchmark::State& state) {
                    race_case(state, world, libraries, index, options.pace());
                  });
  }
  const int status = run_and_print_table();
  world.give(kQuit);
  return status;
}

int run(int argc, char** argv) {
  World world;
  MPI_Comm_rank(world.comm, &world.rank);
  MPI_Comm_size(world.comm, &world.size);
  if (world.size < 2 || 32 % world.size != 0) {
    throw std::runtime_error("start it with mpirun, on 2, 4, 8, 16 or 32 ranks");
  }
  keep_freed_memory();
  const Options options = parse_options(argc, argv);
  if (world.rank == 0) return lead(world, options);
  follow(world, Library(options.libraries[0]));
  return 0;
}

}  // namespace
}  // namespace bench

int main(int argc, char** argv) {
  int provided = 0;
  MPI_Init_thread(&argc, &argv, MPI_THREAD_FUNNELED, &provided);
  try {
    const int status = bench::run(argc, argv);
    MPI_Finalize();
    return status;
  } catch (const std::exception& error) {
    std::cerr << "ranks: " << error.what() << '\n';
    return MPI_Abort(MPI_COMM_WORLD, 2);
  }
}
