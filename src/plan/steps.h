// Picks a plan's types, and the steps that surround its loops.
#pragma once

#include "plan/plan.h"

namespace axn {

// What the problem asks for, whatever its layout. Returns what that in turn asks of the layout.
Constraints choose_steps(const Problem& problem, const Nest& nest, const Kernels& kernels,
                         bool one_pass, Plan& plan);

// Once the layout and the route are known: which steps the loops can spare, what is used where it
// lies, and where a gated dy waits.
void settle_steps(const Problem& problem, const Nest& nest, const Kernels& kernels, Plan& plan);

}  // namespace axn
