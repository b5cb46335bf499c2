#include "run/error.h"

#include <cstdarg>
#include <cstdio>

namespace axn {
namespace {

// Holds the longest message, which lists four shapes of eight 19-digit extents.
thread_local char message[1024];

}  // namespace

const char* last_error() { return message; }

axn_status fail(axn_status status, const char* format, ...) {
  va_list values;
  va_start(values, format);
  std::vsnprintf(message, sizeof(message), format, values);  // NOLINT(clang-analyzer-valist.*)
  va_end(values);
  return status;
}

}  // namespace axn
