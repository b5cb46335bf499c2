#include "harness/options.h"

#include <benchmark/benchmark.h>

#include <cstdio>
#include <cstdlib>
#include <stdexcept>

#include "cases/case.h"

namespace bench {
namespace {

void print_help() {
  std::puts(
      "--suite=A,B    main (the default), extra, widths, channels, maps, rows, features, small,\n"
      "               residual, fusions, cliffs, random, scaling, threads, pool, accuracy;\n"
      "               or one class of a suite, such as rows:f32\n"
      "--case=TEXT    a case of your own, such as 'group backward f32 2x320x64x64 nhwc'; repeats\n"
      "--lib=PATH     the libaxnorm.so to race; later ones race it as build2, build3, ...\n"
      "--threads=A,B  the thread counts (1 and 2)\n"
      "--seconds=S    the time for one case at one thread count (0.2 in most suites)\n"
      "--rounds=N     the turns that each contestant takes in that time (9 in most suites)\n"
      "--isas         also race every instruction set that this CPU can run\n"
      "--routes       race each route of a peer, and not only its fastest\n"
      "--no-peers     leave out oneDNN and PyTorch\n"
      "--benchmark_filter=REGEX  keep the heats whose 'suite/case/t<threads>' matches\n"
      "--benchmark_out=FILE      also write JSON");
}

std::vector<int> parse_counts(const std::string& text) {
  constexpr int64_t kMost = 100000;
  std::vector<int> counts;
  for (const int64_t count : parse_integers(text, ',')) {
    if (count < 1 || count > kMost) {
      throw std::invalid_argument("'" + text + "': counts go from 1 to " + std::to_string(kMost));
    }
    counts.push_back(static_cast<int>(count));
  }
  return counts;
}

double parse_seconds(const std::string& text) {
  char* end = nullptr;
  const double seconds = std::strtod(text.c_str(), &end);
  if (*end == '\0' && seconds > 0 && seconds <= 3600) return seconds;
  throw std::invalid_argument("--seconds=" + text + ": expected a positive number up to 3600");
}

}  // namespace

Options parse_options(int argc, char** argv) {
  benchmark::Initialize(&argc, argv, print_help);
  Options options;
  options.threads = {1, 2};
  Suite custom{"custom", Question::kPeers, {}};
  for (int i = 1; i < argc; ++i) {
    const std::string argument = argv[i];
    const size_t equals = argument.find('=');
    const std::string flag = argument.substr(0, equals == std::string::npos ? equals : equals + 1);
    const std::string value = argument.substr(flag.size());
    if (flag == "--suite=") {
      for (const std::string& name : split(value, ',')) {
        for (const Suite& suite : find_suites(name)) options.suites.push_back(suite);
      }
    } else if (flag == "--case=") {
      custom.cases.push_back(parse_case(value).text);
    } else if (flag == "--lib=") {
      options.libraries.push_back(value);
    } else if (flag == "--threads=") {
      options.threads = parse_counts(value);
    } else if (flag == "--seconds=") {
      options.seconds = parse_seconds(value);
    } else if (flag == "--rounds=") {
      options.rounds = parse_counts(value)[0];
    } else if (flag == "--isas") {
      options.isas = true;
    } else if (flag == "--routes") {
      options.routes = true;
    } else if (flag == "--no-peers") {
      options.peers = false;
    } else {
      throw std::invalid_argument("unknown option '" + argument + "'; --help lists them");
    }
  }
  if (!custom.cases.empty()) options.suites.push_back(custom);
  if (options.suites.empty()) options.suites = find_suites("main");
  if (options.libraries.empty()) options.libraries.emplace_back(BENCH_DEFAULT_LIBRARY);
  return options;
}

}  // namespace bench
