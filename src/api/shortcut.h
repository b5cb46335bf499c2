// Recognizes the calls that run/few_rows.h can take. It never refuses: whatever is not plainly
// valid and plainly such a call is left to the full checks.
#pragma once

#include "axnorm.h"

namespace axn {

// Returns whether it did the call.
bool forward_few_rows(const axn_op* op, const axn_forward_args* args, const axn_exec& exec);

}  // namespace axn
