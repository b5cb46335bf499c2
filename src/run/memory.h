// The library's only allocation.
#pragma once

#include <cinttypes>
#include <cstdlib>
#include <memory>
#include <new>

#include "run/arena.h"
#include "run/error.h"

namespace axn {

class Allocation {
 public:
  axn_status reserve(int64_t bytes) {
    size_t space = static_cast<size_t>(bytes) + kAlignment;
    owner_.reset(has_room(bytes + kAlignment) ? ::operator new(space, std::nothrow) : nullptr);
    void* start = owner_.get();
    if (start == nullptr) {
      return fail(AXN_OUT_OF_MEMORY, "out of memory for %" PRId64 " bytes of scratch", bytes);
    }
    data_ = static_cast<std::byte*>(std::align(kAlignment, space - kAlignment, start, space));
    return AXN_OK;
  }

  std::byte* data() const { return data_; }

 private:
  // Even nothrow new fails by throwing, inside the C++ runtime. If dlopen brought that runtime, a
  // thread's first throw allocates, and ends the process on a full heap. So malloc is asked first.
  static bool has_room(int64_t bytes) {
    if (static_cast<int64_t>(static_cast<size_t>(bytes)) != bytes) return false;
    void* volatile trial = std::malloc(static_cast<size_t>(bytes));  // or it is optimized away
    const bool found = trial != nullptr;
    std::free(trial);
    return found;
  }

  struct Release {
    void operator()(void* memory) const { ::operator delete(memory); }
  };

  std::unique_ptr<void, Release> owner_;
  std::byte* data_ = nullptr;
};

}  // namespace axn
