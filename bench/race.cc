// Races axnorm against a copy, oneDNN, PyTorch and variants of itself, in one process.
// This file decides who runs in each suite; harness/heat.cc times them.
#include <exception>
#include <iostream>

#include "contestants/ours.h"
#include "harness/accuracy.h"
#include "harness/heat.h"
#include "harness/options.h"
#include "harness/process.h"
#include "harness/table.h"

namespace bench {
namespace {

std::vector<Peer> built_peers() {
  return {
#if BENCH_ONEDNN
    onednn_peer(),
#endif
#if BENCH_PYTORCH
        pytorch_peer(),
#endif
  };
}

class Race {
 public:
  explicit Race(const Options& options)
      : options_(options),
        libraries_(load_libraries(options.libraries)),
        isas_(options.isas ? libraries_[0].isa_names() : std::vector<std::string>()),
        peers_(options.peers ? built_peers() : std::vector<Peer>()) {
    for (const Peer& peer : peers_) note(peer.name, peer.version);
  }

  void enter(const Suite& suite) const {
    if (suite.question == Question::kPool && !note_pool()) return;
    for (const std::string& text : suite.cases) {
      const Case c = parse_case(text);
      if (suite.question == Question::kAccuracy) {
        enter_accuracy(suite, c);
        continue;
      }
      for (const int threads : options_.threads) enter_heat(suite, c, threads);
    }
  }

 private:
  static bool note_pool() {
#if BENCH_TBB
    note("oneTBB", tbb_version());
    return true;
#else
    std::cerr << "The pool suite is left out: this build found no oneTBB.\n";
    return false;
#endif
  }

  void enter_heat(const Suite& suite, const Case& c, int threads) const {
    const Question question = suite.question;
    if (threads == 1 && (question == Question::kOneThread || question == Question::kPool)) return;
    const Pace pace = options_.pace(suite.pace);
    register_heat(suite.name, c.text, threads, pace.rounds, [=](benchmark::State& state) {
      if (question == Question::kScaling) release_freed_memory();
      const Problem problem(c);
      std::vector<Contestant> contestants = line_up(question, problem, threads);
      contestants.push_back(copy_contestant(problem, threads));
      if (question == Question::kPool) {
        for (Contestant& contestant : contestants) {
          if (!contestant.rest) contestant.rest = rest_openmp;
        }
      }
      run_heat(state, problem, contestants, pace);
      if (question == Question::kScaling && threads > 1) {
        state.counters["scratch_bytes"] =
            static_cast<double>(scratch_bytes(libraries_[0], problem, threads));
        state.counters["sets_and_parameters"] =
            static_cast<double>(c.sets() + problem.gamma.size() + problem.beta.size());
      }
    });
  }

  void enter_accuracy(const Suite& suite, const Case& c) const {
    const int threads = options_.threads.back();
    for (const HardInput& input : hard_inputs()) {
      register_heat(suite.name, c.text + ": " + input.name, threads, 1,
                    [=](benchmark::State& state) {
                      const Problem problem = hard_problem(c, input);
                      measure_errors(state, problem, line_up(Question::kPeers, problem, threads));
                    });
    }
  }

  // Everyone but the copy, axnorm first.
  std::vector<Contestant> line_up(Question question, const Problem& problem, int threads) const {
    const Library& ours = libraries_[0];
    const axn_exec exec = exec_with_threads(threads);
    std::vector<Contestant> line = build_contestants(libraries_, problem, exec);
    for (const std::string& isa : isas_) {
      axn_exec held = exec;
      held.isa = isa.c_str();
      line.push_back(axnorm_contestant(isa, ours, problem, held));
    }
    const bool everyone = question == Question::kPeers;
    if (question == Question::kPlain || (everyone && problem.spec.has_features())) {
      line.push_back(plain_contestant(ours, problem, exec));
    }
    if (question == Question::kUnfused || (everyone && problem.spec.fused())) {
      line.push_back(unfused_contestant(ours, problem, exec));
    }
    if (question == Question::kOneThread) {
      line.push_back(axnorm_contestant("one_thread", ours, problem, exec_with_threads(1)));
    }
#if BENCH_TBB
    if (question == Question::kPool) line.push_back(tbb_contestant(ours, problem, threads));
#endif
    if (everyone) add_peers(problem, threads, line);
    return line;
  }

  void add_peers(const Problem& problem, int threads, std::vector<Contestant>& line) const {
    for (const Peer& peer : peers_) {
      const std::vector<Contestant> routes = peer.variants(problem, threads);
      line.push_back(fastest(peer.name, routes));
      if (!options_.routes) continue;
      for (const Contestant& route : routes) {
        line.emplace_back(route).name += " (" + route.detail + ")";
      }
    }
  }

  Options options_;
  std::vector<Library> libraries_;
  std::vector<std::string> isas_;
  std::vector<Peer> peers_;
};

}  // namespace
}  // namespace bench

int main(int argc, char** argv) try {
  bench::keep_freed_memory();
  const bench::Options options = bench::parse_options(argc, argv);
  const bench::Race race(options);
  bench::note_machine();
  for (const bench::Suite& suite : options.suites) race.enter(suite);
  return bench::run_and_print_table();
} catch (const std::exception& error) {
  std::cerr << "race: " << error.what() << '\n';
  return 2;
}
