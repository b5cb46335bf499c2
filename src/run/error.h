// The calling thread's last error.
#pragma once

#include "axnorm.h"

namespace axn {

const char* last_error();

// Records the message and returns the status.
[[gnu::cold, gnu::format(printf, 2, 3)]] axn_status fail(axn_status status, const char* format,
                                                         ...);

[[gnu::cold, gnu::format(printf, 1, 2)]] void append_to_error(const char* format, ...);

}  // namespace axn
