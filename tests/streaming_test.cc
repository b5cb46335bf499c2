// axn_accumulate, axn_merge and axn_finish.
#include <algorithm>
#include <cfloat>
#include <cmath>
#include <cstring>

#include "harness.h"
#include "shards.h"
#include "support/compare.h"

namespace axn_test {
namespace {

using Moments = std::vector<axn_moments>;

int64_t size_of(const Moments& moments) { return static_cast<int64_t>(moments.size()); }

void accumulate(const Call& chunk, Moments& moments, const axn_exec& exec = {}) {
  REQUIRE(axn_accumulate(&chunk.op, chunk.find(kX), chunk.find(kMask), moments.data(),
                         size_of(moments), &exec) == AXN_OK);
}

Moments moments_of(const Values& x, axn_dtype dtype = AXN_F32) {
  Moments moments(1);
  const Shape shape = {static_cast<int64_t>(x.size())};
  accumulate(Trial(Case::plain(kMeanVar, axn_layer_norm(1, kEps), shape, dtype).set(kX, x)).call,
             moments);
  return moments;
}

// A stream keeps m2 in f64, which a variance in range may overflow or underflow.
Expected within_reach_of(const Moments& stream, double correction, Expected expected) {
  constexpr Real kLostSteps = 16;  // a few roundings in each of up to six merges
  for (size_t set = 0; set < stream.size(); ++set) {
    Bounded& var = expected.at(kVar)[set];
    const Real divisor = static_cast<Real>(stream[set].count) - correction;
    expected.at(kMean)[set].bound +=
        expected.at(kMean)[set].bound > 0 ? kLostSteps * DBL_TRUE_MIN : 0;
    if (!(var.value > 0)) continue;
    var.bound += kLostSteps * DBL_TRUE_MIN * static_cast<Real>(stream[set].count) / divisor;
    if ((var.value + var.bound) * divisor <= DBL_MAX) continue;
    var = (var.value - var.bound) * divisor > DBL_MAX ? Bounded{kInf, 0} : kAnything;
  }
  return expected;
}

// Feeds the chunks to two streams in turn, and joins those.
void check_stream(const Case& c) {
  const std::optional<int64_t> axis = axis_to_shard(c);
  if (!axis) return;
  const Trial trial(c);
  const Expected expected = reference(trial.call);
  Random random(c.operands.at(kX).data.seed);
  const Indices cuts = choose_cuts(random, c.shape()[*axis], random.between(1, 6));
  for (const char* isa : isa_names()) {
    INFO("on " << isa << " in " << describe(c));
    std::vector<Moments> streams(2, Moments(Sets(c.op, c.shape()).count()));
    for (size_t i = 0; i + 1 < cuts.size(); ++i) {
      accumulate(shard_of(trial.call, *axis, cuts[i], cuts[i + 1]), streams[i % 2],
                 exec_on(isa, 3));
    }
    trial.reset();
    REQUIRE(axn_merge(streams[0].data(), streams[1].data(), size_of(streams[0])) == AXN_OK);
    REQUIRE(axn_finish(streams[0].data(), size_of(streams[0]), c.correction, trial.call.find(kMean),
                       trial.call.find(kVar)) == AXN_OK);
    expect_no_fault(compare(trial.call, within_reach_of(streams[0], c.correction, expected)));
  }
}

TEST_CASE("a stream of uneven chunks gives the statistics of the whole", "[streaming]") {
  for_random_cases(kMeanVar, kSmall, 1000, check_stream);
  for_random_cases(kMeanVar, kMedium, 100, check_stream);
  for_random_cases(kMeanVar, kLarge, 6, check_stream);
}

TEST_CASE("unequal and empty parts merge in any order", "[streaming]") {
  const std::vector<Moments> parts = {Moments(1), moments_of({}), moments_of({1, 3}),
                                      moments_of({10})};
  const Buffer mean(dense({}));
  const Buffer var(dense({1, 1}));
  Indices order = {0, 1, 2, 3};
  do {
    axn_moments total = parts[order[0]][0];
    for (size_t i = 1; i < order.size(); ++i) {
      REQUIRE(axn_merge(&total, parts[order[i]].data(), 1) == AXN_OK);
    }
    CHECK(total.count == 3);
    REQUIRE(axn_finish(&total, 1, 0, mean.view(), var.view()) == AXN_OK);
    expect_near(mean.values(), {14.0L / 3}, 1e-6L);
    expect_near(var.values(), {134.0L / 9}, 2e-6L);
  } while (std::next_permutation(order.begin(), order.end()));
}

TEST_CASE("thousands of chunks keep a spread of one ulp", "[streaming]") {
  Case c = Case::plain(kMeanVar, axn_layer_norm(1, kEps), {20'000}, AXN_F64);
  c.operands.at(kX).data = {kTwoValues, 1e15, 0.125, 0.01};
  c.operands.at(kMean).layout.dtype = c.operands.at(kVar).layout.dtype = AXN_F64;
  const Trial trial(c);
  Moments moments(1);
  for (int64_t i = 0; i < 20'000; i += 10) accumulate(shard_of(trial.call, 0, i, i + 10), moments);
  const Values x = trial.values(kX);
  const Real share = static_cast<Real>(std::count(x.begin(), x.end(), 1e15L + 0.125L)) / 20'000;
  CHECK(moments[0].count == 20'000);
  expect_near({moments[0].mean - 1e15L + moments[0].mean_lo}, {0.125L * share}, 1e-15L);
  expect_near({moments[0].m2 / 20'000}, {0.125L * 0.125L * share * (1 - share)}, 1e-15L);
}

TEST_CASE("axn_finish gives NaN where there are too few elements", "[streaming]") {
  const Moments moments = {axn_moments{}, moments_of({7})[0], moments_of({1, 3})[0],
                           moments_of({1, kInf})[0]};
  const Buffer mean(dense({2, 2}, AXN_F16, {1, 0}));
  const Buffer var(dense({4}, AXN_F64));
  REQUIRE(axn_finish(moments.data(), 4, 1, mean.view(), var.view()) == AXN_OK);
  expect_near(mean.values(), {kNan, 7, 2, kNan}, 0);
  expect_near(var.values(), {kNan, kNan, 2, kNan}, 0);
}

// The mean and the biased variance.
Values finished(const axn_moments& moments) {
  const Buffer mean(dense({}, AXN_F64));
  const Buffer var(dense({}, AXN_F64));
  REQUIRE(axn_finish(&moments, 1, 0, mean.view(), var.view()) == AXN_OK);
  return {mean.values()[0], var.values()[0]};
}

// The stream of these f64 values: in one chunk, in chunks of one, and merged from streams of one.
Moments every_way(const Values& x) {
  Moments added(1);
  Moments merged(1);
  for (const Real value : x) {
    const Case c = Case::plain(kMeanVar, axn_layer_norm(1, kEps), {1}, AXN_F64).set(kX, {value});
    accumulate(Trial(c).call, added);
    REQUIRE(axn_merge(merged.data(), moments_of({value}, AXN_F64).data(), 1) == AXN_OK);
  }
  return {moments_of(x, AXN_F64)[0], added[0], merged[0]};
}

TEST_CASE("a stream of a huge or tiny constant has that mean and no variance", "[streaming]") {
  for (const double constant : {1e305, DBL_MAX, -DBL_MAX, DBL_TRUE_MIN}) {
    for (const axn_moments& moments : every_way(Values(67, constant))) {
      expect_near(finished(moments), {constant, 0}, 0);
    }
  }
}

TEST_CASE("a stream whose m2 overflows keeps its mean", "[streaming]") {
  for (const auto& [x, mean] : {std::pair<Values, Real>{{1e200, 3e200, 2e200}, 2e200},
                                {{1.7e308, -1.7e308, 1.7e308, 1.7e308}, 0.85e308},
                                {{1.2e154, -1.2e154, 3e153}, 1e153}}) {
    for (const axn_moments& moments : every_way(x)) {
      CHECK(moments.m2 == kInf);
      CHECK(finished(moments)[1] == kInf);
      expect_near({finished(moments)[0] / mean}, {1}, 1e-13L);
    }
  }
}

TEST_CASE("a stream that saw NaN or Inf has neither mean nor variance", "[streaming]") {
  for (const Real bad : {kNan, kInf, -kInf}) {
    for (const Values& x : {Values{bad}, {bad, 1, 2}, {1, 2, bad}, {1e200, -1e200, bad, 1e200}}) {
      for (const axn_moments& moments : every_way(x)) expect_near(finished(moments), {kNan}, 0);
    }
  }
}

TEST_CASE("moments that version 0.1.0 stored after NaN, Inf or overflow stay valid",
          "[streaming]") {
  const Trial chunk(Case::plain(kMeanVar, axn_layer_norm(1, kEps), {5}));
  for (const axn_moments& stored :
       Moments{{2, NAN, NAN, NAN}, {2, 2e200, 0, NAN}, {2, -INFINITY, NAN, NAN}}) {
    Moments added = {stored};
    accumulate(chunk.call, added);
    Moments merged = moments_of({1, 3});
    REQUIRE(axn_merge(merged.data(), &stored, 1) == AXN_OK);
    for (const axn_moments& moments : {stored, added[0], merged[0]}) {
      expect_near(finished(moments), {kNan}, 0);
    }
  }
}

TEST_CASE("moments that no stream can hold are refused", "[streaming]") {
  const Trial trial(Case::plain(kMeanVar, axn_batch_norm(1, kEps), {50, 2}));
  const Call& call = trial.call;
  for (const auto& [bad, field] : {std::pair<axn_moments, std::string>{{10, 1, 0, -5}, "m2"},
                                   {{10, 1, 0, -INFINITY}, "m2"},
                                   {{0, 0, 0, 77}, "count"},
                                   {{0, 3, 0, 0}, "count"},
                                   {{0, 0, 1e-20, 0}, "count"},
                                   {{0, NAN, 0, 0}, "count"},
                                   {{(int64_t{1} << 53) + 1, 0, 0, 0}, "count"}}) {
    INFO("count " << bad.count << ", mean " << bad.mean << " + " << bad.mean_lo << ", m2 "
                  << bad.m2);
    const Moments before = {{2, 1, 0, 8}, bad, {2, 1, 0, 8}, {3, 1, 0, 8}};
    Moments moments = before;
    const auto refused = [&, word = field](axn_status status, const std::string& name) {
      CHECK(status == AXN_INVALID_ARGUMENT);
      if (status != AXN_OK) expect_error_mentions({name, "1", word});
      CHECK(std::memcmp(moments.data(), before.data(), before.size() * sizeof(axn_moments)) == 0);
      CHECK(trial.untouched());
    };
    refused(axn_merge(&moments[0], &moments[2], 2), "into");
    refused(axn_merge(&moments[2], &moments[0], 2), "from");
    refused(axn_finish(&moments[0], 2, 0, call.find(kMean), call.find(kVar)), "moments");
    refused(axn_accumulate(&call.op, call.find(kX), nullptr, &moments[0], 2, nullptr), "moments");
  }
}

TEST_CASE("axn_accumulate does not call all_gather", "[streaming]") {
  int calls = 0;
  axn_exec exec{};
  exec.all_gather = [](void* comm, const void*, void*, size_t) {
    return ++*static_cast<int*>(comm);
  };
  exec.comm = &calls;
  exec.ranks = 2;
  Moments moments(3);
  accumulate(Trial(Case::plain(kMeanVar, axn_batch_norm(1, kEps), {5, 3})).call, moments, exec);
  CHECK(calls == 0);
  CHECK(moments[2].count == 5);
}

TEST_CASE("the streaming calls refuse bad arguments and write nothing", "[streaming]") {
  const Trial trial(Case::plain(kMeanVar, axn_batch_norm(1, kEps), {50, 3}));
  const axn_op* op = &trial.call.op;
  const axn_tensor* x = trial.call.find(kX);
  const axn_tensor* mean = trial.call.find(kMean);
  const axn_tensor* var = trial.call.find(kVar);
  Moments moments(6, {2, 1.0, 0.0, 8.0});
  moments[5].count = -1;
  const Moments before = moments;
  axn_moments* good = moments.data();
  axn_moments* last_is_negative = good + 3;
  const auto refused = [&](axn_status status, const std::vector<std::string>& words) {
    INFO("expecting a complaint about " << words[0]);
    CHECK(status == AXN_INVALID_ARGUMENT);
    expect_error_mentions(words);
    CHECK(std::memcmp(good, before.data(), before.size() * sizeof *good) == 0);
    CHECK(trial.untouched());
  };
  refused(axn_accumulate(nullptr, x, nullptr, good, 3, nullptr), {"op"});
  refused(axn_accumulate(op, nullptr, nullptr, good, 3, nullptr), {"x"});
  refused(axn_accumulate(op, x, x, good, 3, nullptr), {"mask"});
  refused(axn_accumulate(op, x, nullptr, nullptr, 3, nullptr), {"moments"});
  refused(axn_accumulate(op, x, nullptr, good, 2, nullptr), {"sets", "2", "3"});
  refused(axn_accumulate(op, x, nullptr, last_is_negative, 3, nullptr), {"moments"});
  refused(axn_accumulate(op, x, nullptr, static_cast<axn_moments*>(x->data), 3, nullptr),
          {"moments"});

  refused(axn_merge(nullptr, good, 3), {"into"});
  refused(axn_merge(good, nullptr, 3), {"from"});
  refused(axn_merge(good, good + 2, -1), {"sets", "-1"});
  refused(axn_merge(good, good + 2, INT64_MAX), {"sets"});
  refused(axn_merge(good, good + 1, 2), {"into", "from"});
  refused(axn_merge(good, last_is_negative, 3), {"from"});

  const axn_tensor over_moments = axn_dense(good, AXN_F32, 1, mean->shape);
  refused(axn_finish(nullptr, 3, 0, mean, var), {"moments"});
  refused(axn_finish(good, -3, 0, mean, var), {"sets", "-3"});
  refused(axn_finish(good, 2, 0, mean, nullptr), {"mean", "2"});
  refused(axn_finish(good, 3, 0, mean, x), {"var", "3"});
  refused(axn_finish(good, 3, -1, mean, var), {"correction", "-1"});
  refused(axn_finish(good, 3, 0, mean, mean), {"mean", "var"});
  refused(axn_finish(good, 3, 0, &over_moments, var), {"mean", "moments"});
  refused(axn_finish(last_is_negative, 3, 0, mean, var), {"moments"});
}

}  // namespace
}  // namespace axn_test
