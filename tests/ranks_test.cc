// exec.all_gather, with threads standing in for ranks.
#include <chrono>
#include <condition_variable>
#include <mutex>

#include "harness.h"
#include "pool.h"
#include "shards.h"
#include "support/compare.h"

namespace axn_test {
namespace {

struct Outcome {
  axn_status status = AXN_OK;
  std::string error;
  size_t collectives = 0;
};

// Runs one call on each rank, and watches that they keep to the rules of a collective.
class World {
 public:
  // From this collective on, the callback fails on every rank.
  size_t fail_from = SIZE_MAX;

  std::vector<Outcome> run(const std::vector<Call>& calls, const char* isa = nullptr) {
    ranks_ = calls.size();
    rounds_.clear();
    std::vector<Outcome> outcomes(ranks_);
    run_concurrently(static_cast<int32_t>(ranks_), [&](int32_t index) {
      Rank rank = {this, static_cast<size_t>(index), std::this_thread::get_id()};
      // The ranks need not agree on how many threads to use.
      Pool pool(run_concurrently);
      axn_exec exec = index % 2 == 0 ? pool.exec(3, isa) : exec_on(isa, 1);
      exec.all_gather = [](void* comm, const void* send, void* recv, size_t bytes) {
        Rank& caller = *static_cast<Rank*>(comm);
        return caller.world->gather(caller, static_cast<const char*>(send),
                                    static_cast<char*>(recv), bytes);
      };
      exec.comm = &rank;
      exec.ranks = static_cast<int32_t>(ranks_);
      const axn_status status = calls[index].run(&exec);
      outcomes[index] = {status, axn_last_error(), rank.collectives};
    });
    expect_no_fault(violations_);
    for (const Outcome& outcome : outcomes) CHECK(outcome.collectives == outcomes[0].collectives);
    return outcomes;
  }

 private:
  struct Rank {
    World* world;
    size_t index;
    std::thread::id thread;
    size_t collectives = 0;
  };

  int32_t gather(Rank& rank, const char* send, char* recv, size_t bytes) {
    std::unique_lock lock(mutex_);
    if (rank.thread != std::this_thread::get_id()) violations_ += "called on another thread\n";
    if (rank.collectives++ >= fail_from) return 7;
    std::map<size_t, std::string>& round = rounds_[rank.collectives];
    round[rank.index].assign(send, bytes);
    arrived_.notify_all();
    if (!arrived_.wait_for(lock, std::chrono::minutes(1), [&] { return round.size() == ranks_; })) {
      violations_ += "a rank never came\n";
      return 1;
    }
    for (const auto& [index, message] : round) {
      if (message.size() != bytes) violations_ += "the ranks sent different sizes\n";
      message.copy(recv + index * bytes, bytes);
    }
    return 0;
  }

  size_t ranks_ = 0;
  std::mutex mutex_;
  std::condition_variable arrived_;
  std::map<size_t, std::map<size_t, std::string>> rounds_;
  std::string violations_;
};

// Each rank has its own copy of the whole case, and works on its part of one axis.
struct Job {
  Job(const Case& c, int64_t sharded_axis, Indices boundaries)
      : axis(sharded_axis), cuts(std::move(boundaries)) {
    for (size_t rank = 0; rank + 1 < cuts.size(); ++rank) {
      calls.push_back(shard(trials.emplace_back(c).call, rank));
      // What the gradients held at first is to be counted once.
      for (const Role role : {kDgamma, kDbeta}) {
        if (c.op.accumulate == 1 && rank > 0 && c.has(role)) write(*calls[rank].find(role), {0});
      }
    }
  }

  Call shard(const Call& whole, size_t rank) const {
    return shard_of(whole, axis, cuts[rank], cuts[rank + 1]);
  }

  // Joins the ranks' outputs into those of `whole`.
  void collect(const Call& whole) const {
    for (const auto& [role, view] : whole.views) {
      if (!whole.writes(role)) continue;
      Values total = trials[0].values(role);
      for (size_t rank = 0; rank < calls.size(); ++rank) {
        const Values part = read(*calls[rank].find(role));
        if (has_shape_of_x(role)) {
          write(*shard(whole, rank).find(role), part);
        } else if (!is_parameter(role)) {
          expect_near(part, total, 0);  // every rank has the same statistics
        } else if (rank > 0) {
          for (size_t i = 0; i < part.size(); ++i) total[i] += part[i];
        }
      }
      if (!has_shape_of_x(role)) write(view, total);
    }
  }

  int64_t axis;
  Indices cuts;
  std::vector<Trial> trials;
  std::vector<Call> calls;
};

void check_against_one_process(Case c, int64_t axis, const Indices& cuts, const char* isa) {
  for (const Role role : {kDgamma, kDbeta}) {
    if (c.has(role)) c.operands.at(role).layout.dtype = AXN_F64;  // to be added up without loss
  }
  c.operands.erase(kYScale);  // which ranks refuse
  std::string boundaries;
  for (const int64_t cut : cuts) boundaries += " " + std::to_string(cut);
  INFO("axis " << axis << " cut at" << boundaries << " on " << isa << " in " << describe(c));
  const Trial whole(c);
  const Expected expected = reference(whole.call);
  const Job job(c, axis, cuts);
  for (const Outcome& outcome : World().run(job.calls, isa)) {
    INFO(outcome.error);
    REQUIRE(outcome.status == AXN_OK);
    if (c.function != kMeanVar)
      CHECK((outcome.collectives == 0) == (c.op.stats == AXN_STATS_RUNNING));
  }
  job.collect(whole.call);
  expect_no_fault(compare(whole.call, expected));
}

void check_random_shards(const Case& c) {
  const std::optional<int64_t> axis = axis_to_shard(c);
  if (!axis) return;
  Random random(c.operands.at(kX).data.seed);
  const Indices cuts = choose_cuts(random, c.shape()[*axis], random.pick({1, 2, 3, 5}));
  check_against_one_process(c, *axis, cuts, random.pick_from(isa_names()));
}

TEST_CASE("ranks agree with one process on random cases", "[ranks]") {
  for (const Function function : kFunctions) {
    for_random_cases(function, kSmall, 400, check_random_shards);
    for_random_cases(function, kMedium, 25, check_random_shards);
    for_random_cases(function, kLarge, 2, check_random_shards);
  }
}

Case batch_norm(Function function) {
  return with_all_operands(Case::plain(function, axn_batch_norm(1, kEps), {9, 5, 33})).add({kMask});
}

TEST_CASE("ranks with empty shards agree at a mean of a million", "[ranks]") {
  for (const Function function : kFunctions) {
    Case c = batch_norm(function);
    c.operands.at(kX).data.centre = 1e6;
    for (const char* isa : isa_names()) check_against_one_process(c, 0, {0, 0, 1, 1, 9, 9}, isa);
  }
}

TEST_CASE("ranks agree with every fusion", "[ranks]") {
  for (const Function function : kFunctions) {
    const Case c = with_all_fusions(batch_norm(function));
    for (const char* isa : isa_names()) check_against_one_process(c, 0, {0, 0, 1, 4, 9}, isa);
  }
}

TEST_CASE("ranks agree where only one of them has f64 data that needs rescaling", "[ranks]") {
  for (const Function function : kFunctions) {
    for (const Values& x :
         {Values{1, 2, 3, 1e300}, {0, 0, 1e-300, 3e-300}, {1.7e308, 1.7e308, -1.7e308, -1.7e308}}) {
      const Case c = Case::plain(function, axn_batch_norm(1, 0), {4, 1}, AXN_F64).set(kX, x);
      for (const char* isa : isa_names()) check_against_one_process(c, 0, {0, 2, 2, 4}, isa);
    }
  }
}

TEST_CASE("ranks agree where only one of them has a dy at the end of its range", "[ranks]") {
  for (const auto& [dy, gamma] : {std::pair<Real, Real>{3e37, 1e-5}, {1e-42, 1e10}}) {
    Case c = Case::plain(kBackward, axn_batch_norm(1, kEps), {2, 1, 256}).add({kDgamma, kDbeta});
    Values halves(256, 0);
    halves.insert(halves.end(), 256, dy);
    c.set(kDy, halves).set(kGamma, {gamma});
    for (const char* isa : isa_names()) check_against_one_process(c, 0, {0, 1, 2}, isa);
  }
}

void expect_untouched(const Job& job) {
  for (const Trial& trial : job.trials) CHECK(trial.untouched());
}

TEST_CASE("one rank's bad argument fails them all", "[ranks]") {
  for (const Function function : kFunctions) {
    for (size_t culprit = 0; culprit < 3; ++culprit) {
      Job job(batch_norm(function), 0, {0, 2, 6, 9});
      if (culprit == 0) job.calls[culprit].views.erase(kX);
      if (culprit == 1) job.calls[culprit].op = {};
      if (culprit == 2) job.calls[culprit].views.at(kMask).dtype = AXN_F32;
      const std::vector<Outcome> outcomes = World().run(job.calls);
      for (size_t rank = 0; rank < outcomes.size(); ++rank) {
        INFO(outcomes[rank].error);
        CHECK(outcomes[rank].status == (rank == culprit ? AXN_INVALID_ARGUMENT : AXN_RANK_FAILED));
        if (rank == culprit) continue;
        CHECK(outcomes[rank].error.find("rank " + std::to_string(culprit)) != std::string::npos);
      }
      expect_untouched(job);
    }
  }
}

TEST_CASE("ranks with different numbers of sets all fail", "[ranks]") {
  for (const Function function : kFunctions) {
    Job job(batch_norm(function), 0, {0, 4, 9});
    job.trials.emplace_back(Case::plain(function, axn_batch_norm(1, kEps), {2, 6, 33}));
    job.calls.push_back(job.trials.back().call);
    for (const Outcome& outcome : World().run(job.calls)) {
      INFO(outcome.error);
      CHECK(outcome.status != AXN_OK);
      CHECK(outcome.error.find("sets") != std::string::npos);
    }
    expect_untouched(job);
  }
}

TEST_CASE("a failing callback leaves the outputs untouched, at any collective", "[ranks]") {
  for (const Function function : kFunctions) {
    for (const double spread : {1.0, 1e30}) {  // the second needs rescaling
      Case c = batch_norm(function);
      c.operands.at(kX).data.spread = spread;
      if (function == kBackward && spread > 1) c.operands.erase(kRstd);
      const size_t collectives = World().run(Job(c, 0, {0, 4, 4, 9}).calls)[0].collectives;
      REQUIRE(collectives > 0);
      for (size_t failing = 0; failing < collectives; ++failing) {
        INFO("collective " << failing << " in " << describe(c));
        const Job job(c, 0, {0, 4, 4, 9});
        World world;
        world.fail_from = failing;
        for (const Outcome& outcome : world.run(job.calls)) {
          CHECK(outcome.status == AXN_COMM_FAILED);
          CHECK(outcome.collectives == failing + 1);
          CHECK(outcome.error.find("all_gather") != std::string::npos);
        }
        expect_untouched(job);
      }
    }
  }
}

}  // namespace
}  // namespace axn_test
