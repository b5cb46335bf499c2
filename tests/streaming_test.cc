// axn_accumulate, axn_merge and axn_finish.
#include <algorithm>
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

Moments moments_of(const Values& x) {
  Moments moments(1);
  const Shape shape = {static_cast<int64_t>(x.size())};
  accumulate(Trial(Case::plain(kMeanVar, axn_layer_norm(1, kEps), shape).set(kX, x)).call, moments);
  return moments;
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
    expect_no_fault(compare(trial.call, expected));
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
