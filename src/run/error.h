// The calling thread's last error.
#pragma once

#include "axnorm.h"
#include "platform.h"

namespace axn {

const char* last_error();

// Records the message and returns the status.
AXN_COLD AXN_PRINTF(2, 3) axn_status fail(axn_status status, const char* format, ...);

AXN_COLD AXN_PRINTF(1, 2) void append_to_error(const char* format, ...);

}  // namespace axn
