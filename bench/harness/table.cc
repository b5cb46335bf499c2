#include "harness/table.h"

#include <benchmark/benchmark.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdio>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "cases/case.h"
#include "harness/accuracy.h"
#include "harness/heat.h"

namespace bench {
namespace {

using Values = std::map<std::string, double>;

constexpr std::array<const char*, 4> kColumns = {"copy", "axnorm", "oneDNN", "PyTorch"};
constexpr int kCaseWidth = 60;
// A case that takes longer than this many copies has fallen off a cliff.
constexpr double kCliff = 6;

// The counters that end in `suffix`, by the rest of their names.
Values values_with(const benchmark::UserCounters& counters, const std::string& suffix) {
  Values values;
  for (const auto& [name, counter] : counters) {
    const size_t at = name.rfind(suffix);
    if (at != std::string::npos) values[name.substr(0, at)] = counter.value;
  }
  return values;
}

double value_or_nan(const Values& values, const std::string& name) {
  const auto found = values.find(name);
  return found == values.end() ? NAN : found->second;
}

void print_cell(double value) {
  if (std::isnan(value)) {
    std::printf(" %9s", "none");
  } else if (value >= 1e6) {
    std::printf(" %9.2g", value);
  } else {
    std::printf(" %9.*f", value < 1 ? 3 : value < 10 ? 2 : value < 100 ? 1 : 0, value);
  }
}

// One ratio over the cases of a suite.
struct Series {
  std::vector<std::pair<double, std::string>> ratios;

  void print(const std::string& title) const {
    double logs = 0;
    for (const auto& ratio : ratios) logs += std::log(ratio.first);
    const auto [low, high] = std::minmax_element(ratios.begin(), ratios.end());
    std::printf("%-44s geomean %5.2f, from %.2f (%s) to %.2f (%s)", title.c_str(),
                std::exp(logs / static_cast<double>(ratios.size())), low->first,
                low->second.c_str(), high->first, high->second.c_str());
    if (title.find("axn/copy") != std::string::npos) {
      const auto over = std::count_if(ratios.begin(), ratios.end(),
                                      [](const auto& ratio) { return ratio.first > kCliff; });
      std::printf("; %td of %zu over %g", over, ratios.size(), kCliff);
    }
    std::printf("\n");
  }
};

class Table : public benchmark::BenchmarkReporter {
 public:
  bool failed() const { return failed_; }

  bool ReportContext(const Context& /*context*/) override { return true; }

  void ReportRuns(const std::vector<Run>& runs) override {
    for (const Run& run : runs) {
      if (run.run_type == Run::RT_Iteration) print_row(run);
    }
    std::fflush(stdout);
  }

  void Finalize() override {
    std::printf("\n");
    for (const auto& [title, series] : series_) series.print(title);
  }

 private:
  void print_header(const std::string& suite, bool errors) {
    if (suite == suite_) return;
    suite_ = suite;
    std::printf("\n%-*s thr", kCaseWidth, (suite + (errors ? " (error)" : " (us)")).c_str());
    for (const char* column : kColumns) std::printf(" %9s", column);
    std::printf("%s\n", errors ? "" : "  axn/copy  peer/axn spread");
  }

  void print_row(const Run& run) {
    const std::vector<std::string> name = split(run.run_name.function_name, '/');
    const Values errors = values_with(run.counters, kErrorSuffix);
    const Values times = values_with(run.counters, kTimeSuffix);
    const Values& values = errors.empty() ? times : errors;
    print_header(name[0], !errors.empty());
    std::printf("%-*s %3s", kCaseWidth, name[1].c_str(), name[2].substr(1).c_str());
    if (values.empty()) {
      failed_ = true;
      std::printf("    FAILED\n");
      return;
    }
    for (const char* column : kColumns) {
      if (values.count(column) > 0) {
        print_cell(values.at(column));
      } else {
        std::printf(" %9s", "-");
      }
    }
    if (errors.empty()) print_ratios(name, times, run.counters);
    std::printf("\n");
  }

  void print_ratios(const std::vector<std::string>& name, Values times,
                    const benchmark::UserCounters& counters) {
    const auto record = [&](const std::string& title, double ratio) {
      if (std::isnan(ratio)) return ratio;
      const std::string prefix = name[2] + " " + title + " ";
      // A class such as "rows:f32" also counts towards its whole suite.
      for (const std::string& part : std::set<std::string>{name[0], split(name[0], ':')[0]}) {
        series_[prefix + part].ratios.emplace_back(ratio, name[1]);
      }
      return ratio;
    };
    const double ours = times.at("axnorm");
    const double peer = std::fmin(value_or_nan(times, "oneDNN"), value_or_nan(times, "PyTorch"));
    for (const double ratio :
         {record("axn/copy", ours / times.at("copy")), record("peer/axn", peer / ours)}) {
      std::isnan(ratio) ? std::printf(" %9s", "-") : std::printf(" %9.2f", ratio);
    }
    std::printf(" %5.0f%%", 100 * counters.at("spread").value);

    const auto print = [&](const std::string& title, double ratio) {
      std::isnan(ratio) ? std::printf("  %s none", title.c_str())
                        : std::printf("  %s %.2f", title.c_str(), record(title, ratio));
    };
    if (name[0].rfind("rows", 0) == 0 && times.count("oneDNN") > 0) {
      print("oneDNN/axn", times.at("oneDNN") / ours);
    }
    if (times.count("plain") > 0) {
      print("axn/plain", ours / times.at("plain"));
      print("per-byte", counters.at("over_plain_per_byte").value);
      times.erase("plain");
    }
    for (const char* column : kColumns) times.erase(column);
    for (const auto& [other, time] : times) print(other + "/axn", time / ours);
    if (counters.count("scratch_bytes") > 0) {
      std::printf("  %.1f us/MB, scratch %.0f kB", ours / counters.at("x_bytes").value * 0x1p20,
                  counters.at("scratch_bytes").value / 1024);
    }
  }

  std::string suite_;
  std::map<std::string, Series> series_;
  bool failed_ = false;
};

}  // namespace

int run_and_print_table() {
  Table table;
  const size_t heats = benchmark::RunSpecifiedBenchmarks(&table);
  benchmark::Shutdown();
  return table.failed() || heats == 0 ? 1 : 0;
}

}  // namespace bench
