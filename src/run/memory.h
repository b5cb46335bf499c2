// The library's only allocation.
#pragma once

#include <cinttypes>
#include <memory>
#include <new>

#include "run/arena.h"
#include "run/error.h"

namespace axn {

class Allocation {
 public:
  axn_status reserve(int64_t bytes) {
    size_t space = static_cast<size_t>(bytes) + kAlignment;
    owner_.reset(::operator new(space, std::nothrow));
    void* start = owner_.get();
    if (start == nullptr) {
      return fail(AXN_OUT_OF_MEMORY, "out of memory for %" PRId64 " bytes of scratch", bytes);
    }
    data_ = static_cast<std::byte*>(std::align(kAlignment, space - kAlignment, start, space));
    return AXN_OK;
  }

  std::byte* data() const { return data_; }

 private:
  struct Release {
    void operator()(void* memory) const { ::operator delete(memory); }
  };

  std::unique_ptr<void, Release> owner_;
  std::byte* data_ = nullptr;
};

}  // namespace axn
