// What a call takes from the process: memory and threads. This is a program of its own, because it
// replaces the one allocation function that the library uses, and needs a process without threads.
#include <atomic>
#include <filesystem>
#include <new>

#include "harness.h"
#include "pool.h"
#include "support/sets.h"

namespace {

std::atomic<size_t> blocks_requested = 0;
std::atomic<size_t> bytes_requested = 0;
std::atomic<bool> out_of_memory = false;

}  // namespace

void* operator new(size_t bytes, const std::nothrow_t&) noexcept {
  ++blocks_requested;
  bytes_requested += bytes;
  return out_of_memory ? nullptr : ::operator new(bytes);
}

namespace axn_test {
namespace {

struct Usage {
  axn_status status;
  size_t blocks;
  size_t bytes;
};

Usage usage_of(const Trial& trial, int32_t threads, bool failing = false) {
  Pool pool(run_in_order);
  blocks_requested = bytes_requested = 0;
  out_of_memory = failing;
  const axn_status status = trial.run(pool.exec(threads));
  out_of_memory = false;
  return {status, blocks_requested, bytes_requested};
}

std::vector<Case> small_cases() {
  std::vector<Case> cases;
  for (const axn_dtype dtype : {AXN_F32, AXN_BF16, AXN_F16}) {
    cases.push_back(
        Case::plain(kForward, axn_layer_norm(1, kEps), {1, 768}, dtype).add({kGamma, kBeta}));
    cases.push_back(Case::plain(kForward, axn_rms_norm(1, kEps), {1, 4096}, dtype).add({kGamma}));
  }
  for (const Function function : kFunctions) {
    cases.push_back(with_all_operands(Case::plain(function, axn_batch_norm(1, kEps), {4, 8, 5})));
  }
  return cases;
}

TEST_CASE("a small call allocates nothing", "[resources]") {
  for (const Case& c : small_cases()) {
    INFO(describe(c));
    const Usage usage = usage_of(Trial(c), 8);
    CHECK(usage.status == AXN_OK);
    CHECK(usage.blocks == 0);
  }
}

void check_scratch(const Case& c) {
  // The promise's "fixed multiple": sixteen doubles for each statistic and parameter.
  constexpr size_t kBytesPerValue = 128;
  constexpr size_t kBytesPerThread = 1 << 20;
  size_t values = Sets(c.op, c.shape()).count();
  for (const auto& [role, operand] : c.operands) {
    if (is_parameter(role)) values += elements_in(operand.layout.shape);
  }
  const Trial trial(c);
  for (const int32_t threads : {1, 3}) {
    INFO(threads << " threads in " << describe(c));
    const Usage usage = usage_of(trial, threads);
    CHECK(usage.status == AXN_OK);
    CHECK(usage.blocks <= 1);
    CHECK(usage.bytes <= threads * kBytesPerThread + values * kBytesPerValue);
  }
}

TEST_CASE("scratch does not grow with the batch", "[resources]") {
  for (const Function function : {kForward, kBackward}) {
    for (Case c : {Case::plain(function, axn_layer_norm(1, kEps), {1024, 1024}),
                   Case::plain(function, axn_batch_norm(1, kEps), {16'384, 64}),
                   Case::plain(function, axn_batch_norm(1, kEps), {32, 512, 8, 8})}) {
      c.add({kGamma, kBeta});
      if (function == kBackward) c.add({kDgamma, kDbeta});
      if (sampled()) check_scratch(c);
    }
    for_random_cases(function, kLarge, 8, check_scratch);
  }
}

TEST_CASE("a failed allocation gives a status, and nothing is written", "[resources]") {
  std::vector<Case> cases = {
      with_all_operands(Case::plain(kBackward, axn_batch_norm(1, kEps), {40, 9001}))};
  for (const Case& c : threaded_cases()) cases.push_back(c);
  int failures = 0;
  for (const Case& c : cases) {
    INFO(describe(c));
    const Trial trial(c);
    const Usage usage = usage_of(trial, 3, true);
    CHECK(usage.status == (usage.blocks > 0 ? AXN_OUT_OF_MEMORY : AXN_OK));
    if (usage.blocks == 0) continue;
    ++failures;
    expect_error_mentions({"bytes"});
    CHECK(trial.untouched());
    CHECK(usage_of(trial, 3).status == AXN_OK);
  }
  CHECK(failures > 0);
}

#ifdef __linux__

ptrdiff_t threads_in_process() {
  return std::distance(std::filesystem::directory_iterator("/proc/self/task"), {});
}

TEST_CASE("small calls and calls on a pool start no thread", "[resources]") {
  const ptrdiff_t at_first = threads_in_process();
  for (const Case& c : small_cases()) CHECK(Trial(c).run(exec_on(nullptr, 8)) == AXN_OK);
  CHECK(threads_in_process() == at_first);

  const std::vector<Case> large = threaded_cases();
  for (const Case& c : large) CHECK(usage_of(Trial(c), 8).status == AXN_OK);
  CHECK(threads_in_process() == at_first);

  // OpenMP keeps its workers, so the count would have shown them.
  CHECK(Trial(large[0]).run(exec_on(nullptr, 8)) == AXN_OK);
#ifdef _OPENMP
  CHECK(threads_in_process() > at_first);
#else
  CHECK(threads_in_process() == at_first);
#endif
}

#endif  // __linux__

}  // namespace
}  // namespace axn_test
