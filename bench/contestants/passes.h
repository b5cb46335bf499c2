// What a caller would write around the plain call: one vector loop for each pass over a tensor.
// The operands of a pass are dense, in one layout, and all f32 or all bf16 unless it says
// otherwise.
#pragma once

#include "contestants/contestant.h"

namespace bench {

// out = x + residual + bias. Either addend may be absent or broadcast, and bias is f32.
Action add_pass(const Buffer& out, const Buffer& x, const Buffer& residual, const Buffer& bias,
                int threads);

// y = activation(y + post_add). post_add may be absent.
Action activation_pass(const Buffer& y, const Buffer& post_add, axn_activation activation,
                       int threads);

// out = dy times the activation's derivative at `before`.
Action derivative_pass(const Buffer& out, const Buffer& dy, const Buffer& before,
                       axn_activation activation, int threads);

// Rounds to out's 8-bit type. With `scales`, which is f32, each row is first scaled to fill it.
Action quantize_pass(const Buffer& out, const Buffer& scales, const Buffer& values, int threads);

}  // namespace bench
