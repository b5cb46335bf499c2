// What the ranks send each other, and how a call ends when something goes wrong on one of them.
// A rank left waiting would hang the run, which the test's time limit turns into a failure.
#include <functional>
#include <string>
#include <utility>
#include <vector>

#include "layer.h"
#include "world.h"

namespace {

using Shard = Layer<float>;
using Sizes = std::vector<size_t>;

constexpr int64_t kRows = 3;
constexpr size_t kHeaderBytes = 32;
constexpr size_t kSetsBytes = 32 * Batch{}.channels;

struct Call {
  std::string name;
  std::function<axn_status(Shard&, const axn_exec*)> run;
  Sizes collectives;  // The bytes that each rank sends, as docs/hooks.md gives them.
};

std::vector<Call> calls() {
  const auto backward = [](bool use_saved) {
    return [=](Shard& shard, const axn_exec* exec) { return shard.backward(use_saved, exec); };
  };
  return {{"forward", &Shard::forward, {kHeaderBytes, kSetsBytes}},
          {"mean_var", &Shard::mean_var, {kHeaderBytes, kSetsBytes}},
          {"backward", backward(false), {kHeaderBytes, kSetsBytes, kSetsBytes}},
          {"backward with saved statistics", backward(true), {kHeaderBytes, kSetsBytes}}};
}

// A shard whose statistics are saved, and whose y is unwritten again.
struct PreparedShard : Shard {
  PreparedShard(World& world, const Batch& whole) : Shard(whole, world.rank() * kRows, kRows) {
    // Centred data, for which f32 statistics are fine enough to be used.
    for (size_t i = 0; i < x.values.size(); ++i) x[i] = dy[i] - 0.5F;
    world.expect_status(forward(nullptr), AXN_OK);
    y.values.assign(y.values.size(), kUnwritten);
  }
};

// Stands between the library and MPI. It records each collective, and can report one as failed.
struct Tap {
  explicit Tap(World& world) : real(world.exec()), exec(real) {
    exec.comm = this;
    exec.all_gather = [](void* self, const void* send, void* recv, size_t bytes) -> int32_t {
      Tap& tap = *static_cast<Tap*>(self);
      tap.seen.push_back(bytes);
      const int32_t error = tap.real.all_gather(tap.real.comm, send, recv, bytes);
      return tap.seen.size() == tap.failing ? -1 : error;
    };
  }

  axn_exec real, exec;
  Sizes seen;
  size_t failing = 0;  // Counts from 1; 0 is none.
};

void expect_refusal(World& world, const Call& call, Shard& shard, const axn_exec& exec,
                    axn_status status) {
  const auto before = shard.outputs();
  world.expect_status(call.run(shard, &exec), status);
  world.expect(shard.outputs() == before, "an output was written");
}

void test_collectives(World& world, const Call& call) {
  world.begin_case(call.name + ": collectives");
  PreparedShard shard(world, {});
  Tap tap(world);
  world.expect_status(call.run(shard, &tap.exec), AXN_OK);
  world.expect(tap.seen == call.collectives, "they are not the documented ones");
}

void test_bad_argument(World& world, const Call& call, int culprit) {
  const std::pair<const char*, void (*)(Shard&, axn_exec&)> faults[] = {
      {"x without data", [](Shard& shard, axn_exec&) { shard.x.view.data = nullptr; }},
      {"x of no type", [](Shard& shard, axn_exec&) { shard.x.view.dtype = 0; }},
      {"a bad channel axis", [](Shard& shard, axn_exec&) { shard.op = axn_batch_norm(3, 1e-5); }},
      {"a zeroed op", [](Shard& shard, axn_exec&) { shard.op = {}; }},
      {"an unknown ISA", [](Shard&, axn_exec& exec) { exec.isa = "none"; }},
      {"short statistics or parameters", [](Shard& shard, axn_exec&) {
         shard.gamma.view.shape[0] = shard.var_alone.view.shape[0] = 2;
       }}};
  const std::string culprit_name = "rank " + std::to_string(culprit);
  for (const auto& [fault, spoil] : faults) {
    world.begin_case(call.name + ": " + fault + " on " += culprit_name);
    PreparedShard shard(world, {});
    axn_exec exec = world.exec();
    if (world.rank() == culprit) {
      spoil(shard, exec);
      expect_refusal(world, call, shard, exec, AXN_INVALID_ARGUMENT);
    } else {
      expect_refusal(world, call, shard, exec, AXN_RANK_FAILED);
      const std::string message = axn_last_error();
      world.expect(message.find(culprit_name) != std::string::npos, "the message is: " + message);
    }
  }
}

void test_differing_sets(World& world, const Call& call, int culprit) {
  world.begin_case(call.name + ": another number of sets on rank " + std::to_string(culprit));
  Batch batch;
  if (world.rank() == culprit) ++batch.channels;
  PreparedShard shard(world, batch);
  expect_refusal(world, call, shard, world.exec(), AXN_INVALID_ARGUMENT);
}

void test_failing_callback(World& world, const Call& call) {
  for (size_t failing = 1; failing <= call.collectives.size(); ++failing) {
    world.begin_case(call.name + ": collective " + std::to_string(failing) + " fails");
    PreparedShard shard(world, {});
    Tap tap(world);
    tap.failing = failing;
    expect_refusal(world, call, shard, tap.exec, AXN_COMM_FAILED);
    world.expect(tap.seen.size() == failing, "the call went on gathering");
  }
}

void test_null_communicator(World& world, const Call& call) {
  world.begin_case(call.name + ": a null communicator");
  PreparedShard shard(world, {});
  MPI_Comm comm = MPI_COMM_NULL;
  axn_exec exec{};
  // MPI 3 reports an error that has no communicator to the world's handler, and MPI 4 to self's.
  MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
  MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
  world.expect(axn_exec_use_mpi(&exec, &comm) != MPI_SUCCESS, "the adapter accepted it");
  MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_ARE_FATAL);
  MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_ARE_FATAL);
  expect_refusal(world, call, shard, exec, AXN_INVALID_ARGUMENT);
}

void test_oversized_gather(World& world) {
  world.begin_case("more bytes than MPI can count");
  const axn_exec exec = world.exec();
  const size_t bytes = size_t{1} << 32;  // 0 as an int, which MPI would accept.
  world.expect(exec.all_gather(exec.comm, nullptr, nullptr, bytes) != 0, "the adapter accepted it");
}

// Only rank 0 calls, as in a validation pass.
void test_evaluation_is_local(World& world) {
  world.begin_case("evaluation on one rank");
  if (world.rank() != 0) return;
  PreparedShard shard(world, {});
  shard.op.stats = AXN_STATS_RUNNING;
  Tap tap(world);
  world.expect_status(shard.forward(&tap.exec), AXN_OK);
  world.expect_status(shard.backward(false, &tap.exec), AXN_OK);
  world.expect(tap.seen.empty(), "it gathered");
}

}  // namespace

int main() {
  World world;
  for (const Call& call : calls()) {
    for (int culprit = 0; culprit < world.ranks(); ++culprit) {
      test_bad_argument(world, call, culprit);
      if (world.ranks() > 1) test_differing_sets(world, call, culprit);
    }
    test_failing_callback(world, call);
    test_null_communicator(world, call);
    test_collectives(world, call);  // Last, to show that the failures left the ranks in step.
  }
  test_oversized_gather(world);
  test_evaluation_is_local(world);
  return world.finish();
}
