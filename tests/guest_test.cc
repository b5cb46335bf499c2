// The library inside someone else's process: their threads, forks and floating-point modes.
#ifndef _WIN32
#include <sys/wait.h>
#include <unistd.h>
#endif

#include <atomic>
#include <cfenv>
#include <cstring>
#include <thread>

#ifdef _OPENMP
#include <omp.h>
#endif
#ifdef __x86_64__
#include <cpuid.h>
#include <xmmintrin.h>
#endif

#include "harness.h"
#include "pool.h"

namespace axn_test {
namespace {

// A threaded call and the bits that it must give. Free of Catch, so any thread may repeat it.
class Repeatable {
 public:
  explicit Repeatable(const Case& c) : trial_(c), bits_(bits_after(trial_, exec_on(nullptr, 2))) {}

  bool repeats(const axn_exec& exec = exec_on(nullptr, 7)) const {
    return trial_.run(exec) == AXN_OK && trial_.bits() == bits_;
  }

 private:
  Trial trial_;
  Bits bits_;
};

// Every fourth is enough here, and still takes in each function.
std::vector<Case> some_threaded_cases() {
  const std::vector<Case> all = threaded_cases();
  std::vector<Case> some = {all.back()};
  for (size_t i = 0; i < all.size(); i += 4) some.push_back(all[i]);
  return some;
}

std::vector<Repeatable> repeatable_calls() {
  const std::vector<Case> cases = some_threaded_cases();
  return {cases.begin(), cases.end()};
}

TEST_CASE("many threads may call at once", "[guest]") {
  const std::vector<Repeatable> calls = repeatable_calls();
  std::atomic<int> failures = 0;
  run_concurrently(static_cast<int32_t>(calls.size()), [&](int32_t index) {
    for (const int32_t threads : {0, 3, 1})
      failures += !calls[index].repeats(exec_on(nullptr, threads));
  });
  CHECK(failures == 0);
}

#ifndef _WIN32

TEST_CASE("a forked child does not hang after its parent has run threads", "[guest]") {
  const std::vector<Repeatable> calls = repeatable_calls();
  const pid_t child = fork();
  REQUIRE(child >= 0);
  if (child == 0) {
    alarm(120);  // turns a hang into a failure, and leaves time for an emulator
    Pool pool(run_in_reverse);
    bool right = true;
    for (const Repeatable& call : calls)
      right = right && call.repeats() && call.repeats(pool.exec(3));
    _exit(right && pool.most_tasks() > 1 ? 0 : 1);
  }
  int status = -1;
  REQUIRE(waitpid(child, &status, 0) == child);
  CHECK(status == 0);
  CHECK(calls[0].repeats());
}

#endif  // _WIN32

#ifdef _OPENMP

TEST_CASE("a call may come from inside a parallel region", "[guest]") {
  const std::vector<Repeatable> calls = repeatable_calls();
  const int levels = omp_get_max_active_levels();
  for (const int nesting : {1, 2}) {
    omp_set_max_active_levels(nesting);
    std::atomic<int> failures = 0;
#pragma omp parallel for num_threads(3)
    for (size_t i = 0; i < calls.size(); ++i) failures += !calls[i].repeats();
    CHECK(failures == 0);
  }
  omp_set_max_active_levels(levels);
}

// CTest runs this again under OMP_THREAD_LIMIT.
TEST_CASE("OpenMP may grant fewer threads, and keeps its settings", "[guest][fewer_threads]") {
  const std::vector<Repeatable> calls = repeatable_calls();
  const auto settings = [] {
    return Shape{omp_get_max_threads(), omp_get_dynamic(), omp_get_max_active_levels()};
  };
  const auto apply = [](const Shape& wanted) {
    omp_set_num_threads(static_cast<int>(wanted[0]));
    omp_set_dynamic(static_cast<int>(wanted[1]));
    omp_set_max_active_levels(static_cast<int>(wanted[2]));
  };
  const Shape original = settings();
  for (const Shape& wanted : {Shape{5, 0, 1}, {5, 1, 1}, {5, 0, 0}}) {
    apply(wanted);
    for (const Repeatable& call : calls) CHECK(call.repeats());
    CHECK(settings() == wanted);
  }
  apply(original);
}

#endif  // _OPENMP

// Some compilers clear the registers only when they optimize for speed.
#if defined(__x86_64__) && AXNORM_RELEASE_BUILD

// Whether the CPU counts the upper halves of the first 16 vector registers as in use.
bool wide_registers_in_use() {
  uint32_t low = 0, high = 0;
  asm volatile("xgetbv" : "=a"(low), "=d"(high) : "c"(1));
  return (low & 0x44) != 0;
}

bool can_watch_wide_registers() {
  unsigned features = 0, unused = 0;
  if (!__builtin_cpu_supports("avx")) return false;
  __get_cpuid_count(0xD, 1, &features, &unused, &unused, &unused);
  if ((features & 4) == 0) return false;
  asm volatile("vzeroupper");
  return !wide_registers_in_use();  // an emulator may always say that they are
}

TEST_CASE("a call clears the wide registers, which would slow the host's SSE code", "[guest]") {
  if (!can_watch_wide_registers()) {
    WARN("this CPU does not tell which registers are in use");
    return;
  }
  for (const Function function : kFunctions) {
    for_random_cases(function, kSmall, 200, [](const Case& c) {
      INFO(describe(c));
      const Trial trial(c);
      for (const char* isa : isa_names()) {
        const axn_exec exec = exec_on(isa, 1);
        trial.run(exec);
        const bool in_use = wide_registers_in_use();
        CHECK_FALSE(in_use);
      }
    });
  }
}

#endif

#if defined(__x86_64__)
constexpr uint64_t kFlushToZero = 0x8040;                  // results and operands
uint64_t control_bits() { return _mm_getcsr() & ~0x3FU; }  // without the exception flags
void set_control_bits(uint64_t bits) { _mm_setcsr(static_cast<unsigned>(bits)); }
#elif defined(__aarch64__)
constexpr uint64_t kFlushToZero = 1 << 24;
uint64_t control_bits() {
  uint64_t bits = 0;
  asm volatile("mrs %0, fpcr" : "=r"(bits));
  return bits;
}
void set_control_bits(uint64_t bits) { asm volatile("msr fpcr, %0" : : "r"(bits)); }
#else
constexpr uint64_t kFlushToZero = 0;  // only the rounding mode is tested
uint64_t control_bits() { return 0; }
void set_control_bits(uint64_t) {}
#endif

// Runs `work` with flush-to-zero and the rounding mode, and says whether it left them so.
bool keeps_mode(int rounding, const std::function<void()>& work) {
  const uint64_t original = control_bits();
  std::fesetround(rounding);
  set_control_bits(control_bits() | kFlushToZero);
  const uint64_t before = control_bits();
  work();
  const bool kept = control_bits() == before && std::fegetround() == rounding;
  std::fesetround(FE_TONEAREST);
  set_control_bits(original);
  return kept;
}

TEST_CASE("the floating-point mode of callers and workers is ignored and kept", "[guest]") {
  Random random(1);
  for (Case c : some_threaded_cases()) {
    c.op.eps = 0;
    for (const Role role : {kX, kResidual, kDy}) {
      if (c.has(role) && c.operands.at(role).layout.dtype != AXN_F16) {
        c.operands.at(role).data.spread = 1e-38;  // many are subnormal
      }
    }
    INFO(describe(c));
    const Trial trial(c);
    const char* isa = random.pick_from(isa_names());
    const Bits expected = bits_after(trial, exec_on(isa, 3));
    std::atomic<int> changed_workers = 0;
    Pool pool([&](int32_t count, const Task& task) {
      run_concurrently(count, [&](int32_t index) {
        changed_workers += !keeps_mode(FE_DOWNWARD, [&] { task(index); });
      });
    });
    for (const axn_exec& exec : {exec_on(isa, 1), exec_on(isa, 3), pool.exec(3, isa)}) {
      CHECK(keeps_mode(random.pick({FE_UPWARD, FE_TOWARDZERO}), [&] { trial.run(exec); }));
      expect_no_fault(differences(trial.bits(), expected));
    }
    CHECK(changed_workers == 0);
  }
  CHECK(keeps_mode(FE_UPWARD, [] { axn_forward(nullptr, nullptr, nullptr); }));
}

#ifdef _OPENMP

TEST_CASE("OpenMP's workers inherit the host's mode, though a call starts them", "[guest]") {
  const Trial trial(threaded_cases()[0]);
  std::atomic<int> changed_workers = 0;
  axn_status status = -1;
  // A new thread has no workers yet.
  std::thread(keeps_mode, FE_UPWARD, [&] {
    uint64_t modes[2] = {control_bits()};
    // The same, but for Windows, which starts every thread in the default mode.
    std::thread([&] { modes[1] = control_bits(); }).join();
    status = trial.run(exec_on(nullptr, 2));
#pragma omp parallel num_threads(2)
    changed_workers += control_bits() != modes[omp_get_thread_num()];
  }).join();
  CHECK(status == AXN_OK);
  CHECK(changed_workers == 0);
}

#endif  // _OPENMP

TEST_CASE("hooks run in the host's mode", "[guest]") {
  struct Watch {
    uint64_t expected = 0;
    std::vector<bool> matches;
    void look() { matches.push_back(control_bits() == expected); }
  } watch;
  Pool pool([&](int32_t count, const Task& task) {
    watch.look();
    run_in_order(count, task);
    axn_forward(nullptr, nullptr, nullptr);
    watch.look();
  });
  axn_exec exec = pool.exec(3);
  exec.ranks = 1;
  exec.comm = &watch;
  exec.all_gather = [](void* comm, const void* send, void* recv, size_t bytes) {
    static_cast<Watch*>(comm)->look();
    std::memcpy(recv, send, bytes);
    return 0;
  };
  for (const Case& c : some_threaded_cases()) {
    INFO(describe(c));
    const Trial trial(c);
    const Bits expected = bits_after(trial, exec);
    watch.matches.clear();
    CHECK(keeps_mode(FE_UPWARD, [&] {
      watch.expected = control_bits();
      trial.run(exec);
    }));
    CHECK(watch.matches.size() > 2);
    CHECK(watch.matches == std::vector<bool>(watch.matches.size(), true));
    expect_no_fault(differences(trial.bits(), expected));
  }
}

constexpr int kAlarms = FE_INVALID | FE_DIVBYZERO | FE_OVERFLOW;

bool keeps_alarms(int raised, const std::function<void()>& work) {
  std::feclearexcept(FE_ALL_EXCEPT);
  std::feraiseexcept(raised);
  const int before = std::fetestexcept(kAlarms);
  work();
  return std::fetestexcept(kAlarms) == before;
}

TEST_CASE("the invalid, divide-by-zero and overflow flags are left as found", "[guest]") {
  const auto check = [](const Case& c) {
    INFO(describe(c));
    const Trial trial(c);
    Pool pool([](int32_t count, const Task& task) {
      run_in_order(count, [&](int32_t index) { CHECK(keeps_alarms(0, [&] { task(index); })); });
    });
    for (const char* isa : isa_names()) {
      for (const int raised : {0, FE_INVALID}) {
        CHECK(keeps_alarms(raised, [&] { CHECK(trial.run(exec_on(isa, 1)) == AXN_OK); }));
      }
      CHECK(trial.run(pool.exec(3, isa)) == AXN_OK);
    }
  };
  for (const Function function : kFunctions) {
    check(Case::plain(function, axn_batch_norm(1, kEps), {50, 3}));
    for_random_cases(function, kSmall, 100, check);
  }
  for (const Case& c : some_threaded_cases()) check(c);
}

TEST_CASE("merging and finishing ignore the floating-point mode too", "[guest]") {
  const auto variance_of_merged = [](const Buffer& var) {
    axn_moments into = {3, 1e-20, 0, 1e-40};
    const axn_moments from = {7, 3e-20, 0, 2e-40};
    axn_merge(&into, &from, 1);
    axn_finish(&into, 1, 1, nullptr, var.view());
  };
  const Buffer var(dense({1}));
  for (const int rounding : {FE_UPWARD, FE_DOWNWARD}) {
    CHECK(keeps_mode(rounding, [&] { variance_of_merged(var); }));
    expect_near(var.values(), {round_to(AXN_F32, (3e-40L + 2.1L * 4e-40L) / 9)}, 0);
  }
}

}  // namespace
}  // namespace axn_test
