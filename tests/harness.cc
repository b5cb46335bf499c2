#include "harness.h"

#include <algorithm>
#include <cctype>
#include <cmath>
#include <cstdlib>
#include <numeric>
#include <utility>

namespace axn_test {
namespace {

std::string setting(const char* name) {
  const char* value = std::getenv(name);
  return value ? value : "1";
}

uint64_t first_seed() { return std::stoull(setting("AXNORM_TEST_SEED")); }
double scale() { return std::stod(setting("AXNORM_TEST_SCALE")); }

}  // namespace

int64_t scaled(int64_t count) {
  return std::max<int64_t>(std::llround(static_cast<double>(count) * scale()), 1);
}

bool sampled() {
  static Random random(first_seed());
  // The first member always runs, so that no test is left without a check.
  static std::string latest_test;
  const std::string test = Catch::getResultCapture().getCurrentTestName();
  return std::exchange(latest_test, test) != test || random.uniform() < scale();
}

void for_random_cases(Function function, Size size, int64_t count,
                      const std::function<void(const Case&)>& visit) {
  for (int64_t i = 0; i < scaled(count); ++i) {
    const uint64_t seed = first_seed() + i;
    INFO("to run this case first: AXNORM_TEST_SEED=" << seed);
    Random random(Random(seed).bits() + size.most * 3 + function);
    visit(generate_case(random, function, size));
  }
}

void expect_no_fault(const std::string& report) {
  INFO(report);
  CHECK(report.empty());
}

void expect_right(const Case& c, int32_t threads) { expect_no_fault(fault_on_any_isa(c, threads)); }

void expect_near(const Values& got, const Values& want, Real tolerance) {
  REQUIRE(got.size() >= want.size());
  for (size_t i = 0; i < got.size(); ++i) {
    const Real wanted = want[i % want.size()];
    if (got[i] == wanted || std::abs(got[i] - wanted) <= tolerance) continue;
    if (std::isnan(got[i]) && std::isnan(wanted)) continue;
    FAIL_CHECK("element " << i << " is " << got[i] << ", expected " << wanted << ", off by "
                          << got[i] - wanted);
    return;
  }
}

void expect_error_mentions(const std::vector<std::string>& words) {
  const std::string message = std::string(" ") + axn_last_error() + " ";
  const auto within_word = [&](size_t at) {
    return std::isalnum(message[at]) || message[at] == '_';
  };
  for (const std::string& word : words) {
    size_t at = message.find(word);
    while (at != std::string::npos && (within_word(at - 1) || within_word(at + word.size()))) {
      at = message.find(word, at + 1);
    }
    INFO("looking for \"" << word << "\" in:" << message);
    CHECK(at != std::string::npos);
  }
}

Bits bits_after(const Trial& trial, const axn_exec& exec) {
  if (trial.run(exec) != AXN_OK) FAIL(axn_last_error());
  return trial.bits();
}

Shape tail_lengths() {
  Shape lengths(70);
  std::iota(lengths.begin(), lengths.end(), 1);
  lengths.insert(lengths.end(), {127, 128, 129, 255, 256, 257, 1023, 1024, 1025});
  return lengths;
}

Case with_all_operands(Case c) {
  if (c.function == kMeanVar) return c;
  c.add({kGamma, kBeta, kMean, kRstd});
  if (c.function == kBackward) return c.add({kDsum, kDgamma, kDbeta});
  if (c.op.kind == AXN_STANDARD) c.add({kRunningMean, kRunningVar});
  return c.add({kResidual, kSum});
}

Case with_all_fusions(Case c) {
  c = with_all_operands(c);
  c.op.activation = AXN_GELU;
  c.op.accumulate = c.op.skip_nan = 1;
  c.operands.at(kX).holes = 0.1;
  if (c.function == kMeanVar) return c;
  return c.add({kPostAdd, c.function == kForward ? kBias : kDpostAdd});
}

std::vector<Case> threaded_cases() {
  std::vector<Case> cases;
  for (const Function function : kFunctions) {
    for (const Case& c : {
             Case::plain(function, axn_layer_norm(1, kEps), {301, 770}),
             Case::plain(function, axn_rms_norm(1, kEps), {1, 250'007}, AXN_BF16),
             Case::plain(function, axn_batch_norm(1, kEps), {9, 3, 95, 95}),
             Case::plain(function, axn_batch_norm(1, kEps), {9, 3, 95, 95}, AXN_F32, kChannelsLast),
             Case::plain(function, axn_batch_norm(1, kEps), {5, 1000, 7, 7}, AXN_F16),
             Case::plain(function, axn_group_norm(1, 8, kEps), {2, 80, 40, 40}, AXN_F64,
                         kChannelsLast),
         }) {
      if (sampled()) cases.push_back(with_all_operands(c));
    }
  }
  return cases;
}

}  // namespace axn_test
