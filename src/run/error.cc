#include "run/error.h"

#include <cstdarg>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "run/thread_slot.h"

namespace axn {
namespace {

// Holds the longest message, which lists four shapes of eight 19-digit extents.
constexpr size_t kMessageBytes = 1024;

// A thread gets its buffer when it first fails. If the heap is full then, it gets a fixed text.
ThreadSlot buffer(ThreadSlot::kFreed);
ThreadSlot fixed_text(ThreadSlot::kBorrowed);

void make_buffer(axn_status status) {
  void* const memory = std::calloc(kMessageBytes, 1);
  if (memory != nullptr && buffer.set(memory)) return;
  std::free(memory);
  fixed_text.set(status == AXN_OUT_OF_MEMORY ? "out of memory"
                                             : "the call failed, with no memory left to say why");
}

void write_from(size_t start, const char* format, va_list values) {
  char* const message = static_cast<char*>(buffer.get());
  if (message != nullptr) std::vsnprintf(message + start, kMessageBytes - start, format, values);
}

}  // namespace

const char* last_error() {
  const void* text = buffer.get();
  if (text == nullptr) text = fixed_text.get();
  return text != nullptr ? static_cast<const char*>(text) : "";
}

axn_status fail(axn_status status, const char* format, ...) {
  if (buffer.get() == nullptr) make_buffer(status);
  va_list values;
  va_start(values, format);
  write_from(0, format, values);
  va_end(values);
  return status;
}

void append_to_error(const char* format, ...) {
  va_list values;
  va_start(values, format);
  write_from(std::strlen(last_error()), format, values);
  va_end(values);
}

}  // namespace axn
