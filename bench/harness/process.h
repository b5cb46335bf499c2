// Makes the process a fair place to race, and records what it runs on.
#pragma once

#include <string>
#include <vector>

#include "contestants/library.h"

namespace bench {

// Prints a fact, and adds it to the JSON's context.
void note(const std::string& key, const std::string& value);

// Call it first. PyTorch allocates its outputs in every call, and would otherwise pay page faults.
void keep_freed_memory();

// Gives that memory back. The holes that one very large case leaves are of no use to the next.
void release_freed_memory();

// Notes the CPU and the OpenMP runtime. Throws std::runtime_error if two runtimes are loaded, since
// one's idle workers would spin on the other's cores.
void note_machine();

// Returns once no other thread of this process is running. Throws std::runtime_error after 2 s.
void wait_until_workers_sleep();

// Loads the builds and notes their versions.
std::vector<Library> load_libraries(const std::vector<std::string>& paths);

}  // namespace bench
