#include "harness/process.h"

#include <benchmark/benchmark.h>
#include <malloc.h>

#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <regex>
#include <set>
#include <stdexcept>
#include <thread>

namespace bench {
namespace {

// What the first group of `pattern` matches, in every line of a file.
std::set<std::string> matches_in(const char* path, const char* pattern) {
  const std::regex expression(pattern);
  std::set<std::string> found;
  std::ifstream file(path);
  std::smatch match;
  for (std::string line; std::getline(file, line);) {
    if (std::regex_match(line, match, expression)) found.insert(match[1]);
  }
  return found;
}

std::string join(const std::set<std::string>& parts) {
  std::string text;
  for (const std::string& part : parts) text += (text.empty() ? "" : ", ") + part;
  return text;
}

int running_threads() {
  int running = 0;
  for (const auto& task : std::filesystem::directory_iterator("/proc/self/task")) {
    std::string status;
    std::getline(std::ifstream(task.path() / "stat"), status);
    running += status.find(") R ") != std::string::npos ? 1 : 0;
  }
  return running;
}

}  // namespace

void note(const std::string& key, const std::string& value) {
  benchmark::AddCustomContext(key, value);
  std::printf("%s: %s\n", key.c_str(), value.c_str());
}

void keep_freed_memory() {
  mallopt(M_MMAP_MAX, 0);
  mallopt(M_TRIM_THRESHOLD, -1);
}

void release_freed_memory() { malloc_trim(0); }

void note_machine() {
  note("CPU", join(matches_in("/proc/cpuinfo", R"((?:model name|CPU part)\s*: (.*))")));
  const std::set<std::string> runtimes =
      matches_in("/proc/self/maps", R"([^/]*(/.*/lib[gi]?omp5?(?:-\w+)?\.so[.\d]*))");
  if (runtimes.size() != 1) {
    throw std::runtime_error("the race needs one OpenMP runtime, but has loaded: " +
                             join(runtimes) + ". Build axnorm and the race with GCC.");
  }
  const std::string& runtime = *runtimes.begin();
  note("OpenMP", runtime.substr(runtime.rfind('/') + 1));
  for (const char* variable : {"OMP_WAIT_POLICY", "OMP_PROC_BIND", "KMP_BLOCKTIME"}) {
    if (const char* value = std::getenv(variable)) note(variable, value);
  }
}

void wait_until_workers_sleep() {
  for (int waited = 0; running_threads() > 1; ++waited) {
    if (waited == 2000)
      throw std::runtime_error("idle workers keep spinning: unset OMP_WAIT_POLICY");
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
}

std::vector<Library> load_libraries(const std::vector<std::string>& paths) {
  std::vector<Library> libraries;
  for (const std::string& path : paths) {
    const std::string name = library_name(libraries.size());
    const Library& library = libraries.emplace_back(path);
    note(name, library.version() + (paths.size() > 1 ? " at " + path : ""));
  }
  const char* held = std::getenv("AXNORM_ISA");
  note("ISA", held != nullptr && *held != '\0' ? held : libraries[0].isa_name(0));
  return libraries;
}

}  // namespace bench
