// Calls on small stacks, as fibers and some thread pools have.
#include <pthread.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstring>

#include "harness.h"
#include "pool.h"

namespace axn_test {
namespace {

constexpr size_t kKilobyte = 1024;
constexpr size_t kPromisedBytes = 52 * kKilobyte;  // by the header

using Work = std::function<void()>;

// From low addresses to high: someone else's memory, a guard page, and the stack. The pages are
// shared with forked children.
class Stack {
 public:
  explicit Stack(size_t bytes) : bytes_(bytes) {
    void* const mapping =
        mmap(nullptr, total(), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    REQUIRE(mapping != MAP_FAILED);
    neighbour_ = static_cast<unsigned char*>(mapping);
    std::memset(neighbour_, kPaint, total());
    REQUIRE(mprotect(guard(), page_, PROT_NONE) == 0);
  }
  ~Stack() { munmap(neighbour_, total()); }

  void run(const Work& work) const {
    static const Work* current;
    current = &work;
    ucontext_t caller, fiber;
    getcontext(&fiber);
    fiber.uc_stack.ss_sp = bottom();
    fiber.uc_stack.ss_size = bytes_;
    fiber.uc_link = &caller;
    makecontext(
        &fiber, [] { (*current)(); }, 0);
    swapcontext(&caller, &fiber);
  }

  size_t bytes_used() const { return bottom() + bytes_ - first_written(bottom(), bytes_); }
  bool neighbour_is_intact() const { return first_written(neighbour_, kNeighbourBytes) == guard(); }
  bool guards(const void* address) const { return address >= guard() && address < bottom(); }

 private:
  static constexpr size_t kNeighbourBytes = 128 * kKilobyte;
  static constexpr unsigned char kPaint = 0xA5;

  static const unsigned char* first_written(const unsigned char* from, size_t bytes) {
    return std::find_if(from, from + bytes, [](unsigned char byte) { return byte != kPaint; });
  }
  unsigned char* guard() const { return neighbour_ + kNeighbourBytes; }
  unsigned char* bottom() const { return guard() + page_; }
  size_t total() const { return kNeighbourBytes + page_ + bytes_; }

  size_t page_ = static_cast<size_t>(sysconf(_SC_PAGESIZE));
  size_t bytes_;
  unsigned char* neighbour_;
};

using Run = std::function<axn_status()>;

int32_t gather_from_clones(void* ranks, const void* send, void* recv, size_t bytes) {
  for (int32_t rank = 0; rank < *static_cast<int32_t*>(ranks); ++rank) {
    std::memcpy(static_cast<char*>(recv) + rank * bytes, send, bytes);
  }
  return 0;
}

// Visits every kind of call, with the status that it must return.
void for_every_kind_of_call(int64_t random_cases,
                            const std::function<void(const Run&, axn_status)>& visit) {
  const auto visit_case = [&](const Case& c) {
    INFO(describe(c));
    Trial trial(c);
    Pool pool(run_in_order);
    axn_exec among_ranks = pool.exec(3);
    among_ranks.all_gather = gather_from_clones;
    among_ranks.comm = &among_ranks.ranks;
    among_ranks.ranks = 3;
    const auto visit_on = [&](const axn_exec& exec, axn_status expected) {
      trial.reset();
      visit([&] { return trial.call.run(&exec); }, expected);
    };
    for (const char* isa : isa_names()) visit_on(exec_on(isa, 1), AXN_OK);
    visit_on(pool.exec(3), AXN_OK);
    if (c.op.sets == AXN_PER_CHANNEL && c.operands.size() <= 4) visit_on(among_ranks, AXN_OK);
    trial.call.op.eps = trial.call.correction = -1e300;
    visit_on(among_ranks, AXN_INVALID_ARGUMENT);
  };
  for (const Function function : kFunctions) {
    visit_case(Case::plain(function, axn_layer_norm(1, kEps), {16, 64}));
    visit_case(Case::plain(function, axn_rms_norm(1, kEps), {1, 768}, AXN_BF16));
    visit_case(Case::plain(function, axn_batch_norm(1, kEps), {3000, 100}));
    if (random_cases == 0) continue;
    for_random_cases(function, kSmall, random_cases, visit_case);
    for_random_cases(function, kMedium, random_cases / 4, visit_case);
  }
  if (random_cases > 0) {
    for (const Case& c : threaded_cases()) visit_case(c);
  }

  const Buffer x(dense({50, 3}), {1, 2}), var(dense({3}, AXN_F16));
  const axn_op columns = axn_batch_norm(1, kEps);
  axn_moments moments[3] = {}, merged[3] = {};
  visit([&] { return axn_accumulate(&columns, x.view(), nullptr, moments, 3, nullptr); }, AXN_OK);
  visit([&] { return axn_merge(merged, moments, 3); }, AXN_OK);
  visit([&] { return axn_finish(merged, 3, 0, nullptr, var.view()); }, AXN_OK);
}

TEST_CASE("no call takes more stack than the header says", "[stack_need]") {
  for_every_kind_of_call(100, [](const Run& run, axn_status expected) {
    const Stack stack(256 * kKilobyte);
    axn_status status = -1;
    stack.run([&] { status = run(); });
    CHECK(status == expected);
    CHECK(stack.bytes_used() <= kPromisedBytes);
  });
}

axn_status on_small_thread(Run run) {
  // Some systems allow no thread so small a stack.
  const size_t bytes = std::max<size_t>(64 * kKilobyte, PTHREAD_STACK_MIN);
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  REQUIRE(pthread_attr_setstacksize(&attributes, bytes) == 0);
  const auto entry = [](void* erased) {
    return reinterpret_cast<void*>(static_cast<intptr_t>((*static_cast<Run*>(erased))()));
  };
  pthread_t thread;
  REQUIRE(pthread_create(&thread, &attributes, entry, &run) == 0);
  void* status = nullptr;
  pthread_join(thread, &status);
  pthread_attr_destroy(&attributes);
  return static_cast<axn_status>(reinterpret_cast<intptr_t>(status));
}

TEST_CASE("every call works on a thread with a stack of 64 KB", "[stack_need]") {
  for_every_kind_of_call(
      20, [](const Run& run, axn_status expected) { CHECK(on_small_thread(run) == expected); });
  for (const Case& c : threaded_cases()) {
    const Trial trial(c);
    CHECK(on_small_thread([&] { return trial.run(exec_on(nullptr, 2)); }) == AXN_OK);
  }
}

// In a child process, which it ends: with 0 if the call returns as expected or faults at the guard.
[[noreturn]] void run_and_exit(const Stack& stack, const Run& run, axn_status expected) {
  static const Stack* watched;
  watched = &stack;
  std::vector<char> spare(256 * kKilobyte);
  stack_t for_signals{};
  for_signals.ss_sp = spare.data();
  for_signals.ss_size = spare.size();
  sigaltstack(&for_signals, nullptr);
  struct sigaction action {};
  action.sa_flags = SA_SIGINFO | SA_ONSTACK;
  action.sa_sigaction = [](int, siginfo_t* fault, void*) {
    _exit(watched->guards(fault->si_addr) ? 0 : 2);
  };
  sigaction(SIGSEGV, &action, nullptr);
  axn_status status = -1;
  stack.run([&] { status = run(); });
  _exit(status == expected ? 0 : 1);
}

TEST_CASE("on too small a stack, a call stops at the guard page", "[stack_guard]") {
  for_every_kind_of_call(0, [](const Run& run, axn_status expected) {
    for (const size_t kilobytes : {8, 16, 24, 32, 48}) {
      INFO(kilobytes << " KB");
      const Stack stack(kilobytes * kKilobyte);
      const pid_t child = fork();
      if (child == 0) run_and_exit(stack, run, expected);
      int status = -1;
      REQUIRE(waitpid(child, &status, 0) == child);
      CHECK(status == 0);
      CHECK(stack.neighbour_is_intact());
    }
  });
}

}  // namespace
}  // namespace axn_test
