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

Usage usage_of(const Trial& trial, int32_t threads, bool failing = false,
               const char* isa = nullptr) {
  Pool pool(run_in_order);
  blocks_requested = bytes_requested = 0;
  out_of_memory = failing;
  const axn_status status = trial.run(pool.exec(threads, isa));
  out_of_memory = false;
  return {status, blocks_requested, bytes_requested};
}

int64_t size_of(const Case& c) { return elements_in(c.shape()); }

void expect_no_allocation(const Case& c) {
  const Trial trial(c);
  for (const char* isa : isa_names()) {
    INFO("on " << isa << " in " << describe(c));
    const Usage usage = usage_of(trial, 8, false, isa);
    CHECK(usage.status == AXN_OK);
    CHECK(usage.blocks == 0);
  }
}

TEST_CASE("a call on up to 256 elements allocates nothing", "[resources]") {
  for (const Function function : kFunctions) {
    for_random_cases(function, {0, 256}, 1000, [](const Case& c) {
      if (size_of(c) <= 256) expect_no_allocation(c);
    });
    for (const axn_op& op : {axn_layer_norm(1, kEps), axn_batch_norm(1, kEps)}) {
      for (const Shape& shape : {Shape{1, 256}, {256, 1}, {2, 128}, {128, 2}}) {
        const Case c = Case::plain(function, op, shape, AXN_F64, {1, 0});
        expect_no_allocation(with_all_fusions(c).add({kMask}));
      }
    }
  }
}

TEST_CASE("forward layer and RMS norm of up to 4096 elements allocate nothing", "[resources]") {
  for (const axn_dtype dtype : {AXN_F32, AXN_BF16, AXN_F16}) {
    for (const axn_op& op : {axn_layer_norm(1, kEps), axn_rms_norm(1, kEps)}) {
      for (const int64_t width : {1, 3, 17, 32, 64, 200, 768, 1365, 2047, 2048, 2049, 4096}) {
        Case c = Case::plain(kForward, op, {4096 / width, width}, dtype);
        expect_no_allocation(c);
        expect_no_allocation(c.add({kGamma, kBeta}));
        expect_no_allocation(c.retype(kGamma, dtype).retype(kBeta, dtype));
        expect_no_allocation(c.add({kMean, kRstd}));
        c.operands.at(kX).data = {kNormal, 1e30, 1e28};  // which needs a pivot and a rescaling
        expect_no_allocation(c);
      }
    }
  }
}

void check_scratch(const Case& c) {
  constexpr size_t kBytesPerValue = 128;
  constexpr size_t kBytesPerThread = 1 << 20;
  size_t values = Sets(c.op, c.shape()).count();
  for (const auto& [role, operand] : c.operands) {
    if (is_parameter(role)) values += elements_in(operand.layout.shape);
  }
  const Trial trial(c);
  for (const int32_t threads : {1, 2, 3}) {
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

TEST_CASE("scratch stays in bounds where many chunks have a thousand sets each", "[resources]") {
  const axn_op op = axn_batch_norm(1, kEps);
  if (sampled()) check_scratch(Case::plain(kMeanVar, op, {24 * 1024, 1024}, AXN_BF16));
  Case c = Case::plain(kBackward, op, {12 * 1024, 1024}, AXN_BF16).add({kDgamma});
  if (sampled()) check_scratch(c);
}

TEST_CASE("scratch stays in bounds where many cells have a copy of wide gradients", "[resources]") {
  Case c = Case::plain(kBackward, axn_layer_norm(1, kEps), {3072, 4096}, AXN_BF16);
  if (sampled()) check_scratch(c.add({kDgamma, kDbeta}));
}

TEST_CASE("scratch stays in bounds for staged inputs and for wide parameters", "[resources]") {
  check_scratch(Case::plain(kForward, axn_batch_norm(1, kEps), {65'536, 31}).add({kResidual}));
  Case c = Case::plain(kBackward, axn_layer_norm(2, kEps), {1, 64, 65'536}).add({kGamma, kDgamma});
  c.operands.at(kGamma).layout = c.operands.at(kDgamma).layout = dense({1, 1, 65'536});
  if (sampled()) check_scratch(c);
}

TEST_CASE("scratch stays in bounds where blocks are larger than L1", "[resources]") {
  Case narrowed = Case::plain(kForward, axn_batch_norm(1, kEps), {2, 40, 16'000}).add({kMask});
  narrowed.operands.at(kMask).layout = dense({2, 1, 16'000}, AXN_BOOL);
  check_scratch(narrowed.retype(kY, AXN_BF16));
  for (const Function function : {kForward, kBackward}) {
    Case cropped = Case::plain(function, axn_batch_norm(1, kEps), {128, 20, 7, 7});
    cropped.operands.at(kX).layout.strides = {1620, 81, 9, 1};
    const int64_t axis = 1;
    const Case short_sets = Case::plain(function, axn_norm_over(&axis, 1, kEps), {100, 8, 101});
    for (const Case& c : {cropped, short_sets}) {
      check_scratch(c);
      check_scratch(with_all_fusions(c));
    }
  }
}

TEST_CASE("scratch stays in bounds where whole sets are gathered", "[resources]") {
  const int64_t axes[] = {1, 3};
  for (const Shape& shape :
       {Shape{200, 120, 2, 1}, {100, 36, 3, 3}, {23, 600, 2, 1}, {40, 21, 15, 3}}) {
    for (const Function function : {kForward, kBackward}) {
      const Case c = Case::plain(function, axn_norm_over(axes, 2, kEps), shape, AXN_BF16);
      for (const auto fill : {with_all_operands, with_all_fusions}) {
        Case full = fill(c);
        for (auto& [role, operand] : full.operands) {
          if (is_parameter(role)) operand.layout = dense({1, shape[1], shape[2], 1}, AXN_BF16);
        }
        if (sampled()) check_scratch(full);
      }
    }
  }
}

TEST_CASE("scratch stays in bounds where a tile keeps its copies", "[resources]") {
  const int64_t ends[] = {0, 2};
  for (int64_t samples = 60; samples < 400; samples += samples / 8) {
    for (const Function function : {kForward, kBackward}) {
      Case c = Case::plain(function, axn_norm_over(ends, 2, kEps), {samples, 256, 3});
      c.add({kGamma}).operands.at(kGamma).layout = dense({samples, 1, 3});
      if (function == kBackward) c.add({kDgamma}).operands.at(kDgamma) = c.operands.at(kGamma);
      if (sampled()) check_scratch(c);
    }
  }
}

TEST_CASE("scratch stays in bounds with every fusion, and no input is converted whole",
          "[resources]") {
  for (const Case& c : threaded_cases()) check_scratch(with_all_fusions(c));
  for (const Shape& order : {Shape{}, kChannelsLast}) {
    check_scratch(Case::plain(kMeanVar, axn_batch_norm(1, kEps), {2, 3, 300, 300}, AXN_U8, order));
  }
  Case c = Case::plain(kForward, axn_rms_norm(1, kEps), {1, 500'000});
  check_scratch(c.retype(kY, AXN_I8).add({kYScale}));
}

TEST_CASE("scratch stays in bounds where a gated dy or a second type waits in it", "[resources]") {
  for (const Shape& shape :
       {Shape{60'000, 1}, {30'000, 2}, {64, 1024}, {600, 1024}, {4, 8, 16000}}) {
    for (const axn_dtype dtype : {AXN_BF16, AXN_F64}) {
      Case c = Case::plain(kBackward, axn_batch_norm(1, kEps), shape, dtype).add({kGamma, kDgamma});
      check_scratch(Case(c).retype(kDy, AXN_F32));
      c.retype(kDx, AXN_BF16).op.activation = AXN_SILU;
      check_scratch(c);
    }
  }
  Case c = Case::plain(kBackward, axn_layer_norm(2, kEps), {1, 3, 20'000}, AXN_BF16, {0, 2, 1});
  c.add({kGamma}).op.activation = AXN_SILU;
  check_scratch(c);
}

TEST_CASE("scratch stays in bounds where long rows have many operands and few parameters",
          "[resources]") {
  for (const Shape& shape : {Shape{3, 256, 64}, {4, 4096, 2}, {3, 2500, 3}, {2, 5, 16'384}}) {
    for (const Function function : {kForward, kBackward}) {
      Case c = with_all_fusions(Case::plain(function, axn_layer_norm(2, kEps), shape, AXN_BF16));
      c.add({kMask});
      for (auto& [role, operand] : c.operands) {
        if (is_parameter(role)) operand.layout = dense({shape[0], 1, shape[2] > 64 ? 1 : shape[2]});
      }
      if (sampled()) check_scratch(c);
      c.op.skip_nan = 0;
      c.operands.erase(kMask), c.operands.erase(kDsum), c.operands.erase(kDpostAdd);
      if (sampled()) check_scratch(c);
    }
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

// Its last element needs the general route, which gets no memory.
void expect_done_or_untouched(Case c) {
  Values x(elements_in(c.shape()), 1);
  for (size_t i = 0; i < x.size(); i += 2) x[i] = -1;
  x.back() = 3e38;
  const Trial trial(c.set(kX, x));
  for (const char* isa : isa_names()) {
    INFO("on " << isa << " in " << describe(c));
    trial.reset();
    CHECK((usage_of(trial, 1, true, isa).status == AXN_OK || trial.untouched()));
  }
}

TEST_CASE("a small call that meets an extreme row does not fail half done", "[resources]") {
  for (const int64_t size : {16'384, 57'343, 196'608}) {
    for (const int64_t width : {64, 128, 224, 447, 768, 1000, 2048, 3072, 4095, 4096, 8192}) {
      for (const axn_dtype dtype : {AXN_F32, AXN_BF16, AXN_F16}) {
        for (const axn_dtype parameters : {AXN_F32, AXN_BF16, AXN_F64}) {
          for (const Role more : {kMean, kResidual, kBias}) {
            Case c = Case::plain(kForward, axn_layer_norm(1, kEps), {size / width, width}, dtype);
            c.add({kGamma, kBeta, kRstd, more})
                .retype(kGamma, parameters)
                .retype(kBeta, parameters);
            if (more != kMean) c.add({kSum});
            if (sampled()) expect_done_or_untouched(c);
          }
        }
      }
    }
  }
}

TEST_CASE("a few wide rows do not fail half done, whichever parameters they have", "[resources]") {
  for (const int64_t width : {4097, 8191, 8192, 8193, 16'384}) {
    for (const axn_dtype dtype : {AXN_F32, AXN_BF16, AXN_F16}) {
      for (const axn_op& op : {axn_layer_norm(1, kEps), axn_rms_norm(1, kEps)}) {
        for (const axn_dtype gamma : {AXN_F32, AXN_BF16}) {
          for (const int64_t rows : {int64_t{1}, int64_t{2}, 57'343 / width}) {
            Case c = Case::plain(kForward, op, {rows, width}, dtype);
            c.add({kRstd}).retype(kGamma, gamma);
            if (sampled()) expect_done_or_untouched(c);
            if (sampled()) expect_done_or_untouched(Case(c).add({kResidual, kSum}));
            if (sampled()) expect_done_or_untouched(c.add({kBeta}));
          }
        }
      }
    }
  }
}

#ifdef __linux__

ptrdiff_t threads_in_process() {
  return std::distance(std::filesystem::directory_iterator("/proc/self/task"), {});
}

TEST_CASE("small calls and calls on a pool start no thread", "[resources]") {
  const ptrdiff_t at_first = threads_in_process();
  constexpr int64_t kMostAlone = 32'767;
  const auto run_small = [](const Case& c) {
    if (size_of(c) <= kMostAlone) CHECK(Trial(c).run(exec_on(nullptr, 8)) == AXN_OK);
  };
  for (const Function function : kFunctions) {
    for_random_cases(function, {25'000, kMostAlone}, 10, run_small);
    for (const axn_op& op : {axn_layer_norm(1, kEps), axn_batch_norm(1, kEps)}) {
      run_small(with_all_fusions(Case::plain(function, op, {217, kMostAlone / 217}, AXN_F64)));
    }
  }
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
