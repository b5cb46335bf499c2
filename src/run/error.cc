#include "run/error.h"

#include <cstdarg>
#include <cstdio>
#include <cstring>

namespace axn {
namespace {

// Holds the longest message, which lists four shapes of eight 19-digit extents.
thread_local char message[1024];

void write_from(size_t start, const char* format, va_list values) {
  std::vsnprintf(message + start, sizeof(message) - start, format, values);
}

}  // namespace

const char* last_error() { return message; }

axn_status fail(axn_status status, const char* format, ...) {
  va_list values;
  va_start(values, format);
  write_from(0, format, values);
  va_end(values);
  return status;
}

void append_to_error(const char* format, ...) {
  va_list values;
  va_start(values, format);
  write_from(std::strlen(message), format, values);
  va_end(values);
}

}  // namespace axn
