#include "support/system.h"

#ifdef _WIN32
#include <windows.h>
#elif !defined(__wasi__)
#include <sys/mman.h>
#include <unistd.h>
#endif

#include <cstdio>
#include <cstdlib>
#include <stdexcept>

namespace axn_test {
namespace {

#ifdef _WIN32
size_t page_size() { return 4096; }
void* reserve(size_t bytes) { return VirtualAlloc(nullptr, bytes, MEM_RESERVE, PAGE_NOACCESS); }
bool allow(void* pages, size_t bytes) {
  return VirtualAlloc(pages, bytes, MEM_COMMIT, PAGE_READWRITE) != nullptr;
}
void release(void* pages, size_t /*bytes*/) { VirtualFree(pages, 0, MEM_RELEASE); }
#elif defined(__wasi__)
size_t page_size() { return 64; }
void* reserve(size_t bytes) { return std::calloc(bytes, 1); }
bool allow(void* /*pages*/, size_t /*bytes*/) { return true; }
void release(void* pages, size_t /*bytes*/) { std::free(pages); }
#else
size_t page_size() { return static_cast<size_t>(sysconf(_SC_PAGESIZE)); }
void* reserve(size_t bytes) {
  void* const pages =
      mmap(nullptr, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANON | MAP_NORESERVE, -1, 0);
  return pages != MAP_FAILED ? pages : nullptr;
}
bool allow(void* pages, size_t bytes) {
  return mprotect(pages, bytes, PROT_READ | PROT_WRITE) == 0;
}
void release(void* pages, size_t bytes) { munmap(pages, bytes); }
#endif

}  // namespace

void give_up(const char* why) {
#ifdef __cpp_exceptions
  throw std::runtime_error(why);
#else
  std::fprintf(stderr, "%s\n", why);
  std::abort();
#endif
}

size_t whole_pages(size_t bytes) { return (bytes / page_size() + 1) * page_size(); }

std::shared_ptr<unsigned char> map_guarded(size_t bytes) {
  const size_t total = whole_pages(bytes) + 2 * page_size();
  void* const mapping = reserve(total);
  if (mapping == nullptr) give_up("out of address space");
  std::shared_ptr<unsigned char> pages(static_cast<unsigned char*>(mapping) + page_size(),
                                       [=](unsigned char*) { release(mapping, total); });
  if (!allow(pages.get(), whole_pages(bytes))) give_up("out of memory");
  return pages;
}

}  // namespace axn_test
