// Forward layer and RMS norm of up to 256 dense rows, as in decoding, where binding and planning in
// full would be a large part of the call. It calls the same kernels, and so gives the same bits.
//
// It never refuses: whatever is not plainly valid, or has an operand that it does not know, is left
// to the full checks.
#pragma once

#include "axnorm.h"

namespace axn {

enum class Small {
  kDeclined,   // no input has changed
  kOutOfRoom,  // likewise, for want of scratch
  kSummed,  // only the residual and the bias are added: into `sum` if there is one, and otherwise
            // into y
  kDone,
};

Small forward_small(const axn_op* op, const axn_forward_args* args, const axn_exec& exec);

}  // namespace axn
