#include "run/process.h"

#ifdef _WIN32
#include <windows.h>
#else
#include <dlfcn.h>
#include <pthread.h>
#endif

#ifdef __linux__
#include <link.h>

#include <cstdint>
#include <cstdio>
#include <cstring>
#endif

namespace axn {

#ifdef _WIN32

void keep_loaded(const void* code) {
  HMODULE module;
  GetModuleHandleExA(GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS | GET_MODULE_HANDLE_EX_FLAG_PIN,
                     static_cast<const char*>(code), &module);
}

void call_in_forked_children(void (* /*handler*/)()) {}

#else

void keep_loaded(const void* code) {
  Dl_info library;
  if (dladdr(code, &library) == 0) return;
  // This fails for the program itself, which stays anyway. The host must not find the error.
  if (dlopen(library.dli_fname, RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE) == nullptr) dlerror();
}

void call_in_forked_children(void (*handler)()) { pthread_atfork(nullptr, nullptr, handler); }

#endif

#ifdef __linux__
namespace {

bool forked_without_exec() {
  std::FILE* const file = std::fopen("/proc/self/stat", "re");
  if (file == nullptr) return false;
  char line[256] = {};  // reaches past the flags, the ninth field
  const size_t length = std::fread(line, 1, sizeof(line) - 1, file);
  std::fclose(file);

  // The second field is the program's name, in parentheses, which may hold any character.
  const char* const after_name = length > 0 ? std::strrchr(line, ')') : nullptr;
  constexpr unsigned kForkNoExec = 0x40;  // the kernel's PF_FORKNOEXEC
  unsigned flags = 0;
  return after_name != nullptr &&
         std::sscanf(after_name, ") %*c %*d %*d %*d %*d %*d %u", &flags) == 1 &&
         (flags & kForkNoExec) != 0;
}

bool holds(const dl_phdr_info& library, const void* code) {
  const uintptr_t address = reinterpret_cast<uintptr_t>(code) - library.dlpi_addr;
  for (int i = 0; i < library.dlpi_phnum; ++i) {
    const auto& segment = library.dlpi_phdr[i];
    if (segment.p_type == PT_LOAD && address - segment.p_vaddr < segment.p_memsz) return true;
  }
  return false;
}

// Libraries are listed in the order of loading, and a dependency that came with this one follows
// it.
bool loaded_before_this_library(const void* code) {
  enum { kGoOn, kThisLibrary, kTheOther };
  const auto visit = [](dl_phdr_info* library, size_t /*size*/, void* other) -> int {
    if (holds(*library, reinterpret_cast<const void*>(&holds))) return kThisLibrary;
    return holds(*library, other) ? kTheOther : kGoOn;
  };
  return dl_iterate_phdr(visit, const_cast<void*>(code)) == kTheOther;
}

}  // namespace

bool inherited_through_fork(const void* code) {
  return loaded_before_this_library(code) && forked_without_exec();
}

#else

bool inherited_through_fork(const void* /*code*/) { return false; }

#endif

}  // namespace axn
