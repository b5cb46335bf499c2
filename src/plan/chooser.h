#pragma once

#include "plan/layout.h"

namespace axn {

// The largest block of the cheapest way to walk a problem that has elements.
Layout choose_layout(const Problem& problem, const Nest& nest, const Constraints& constraints);

}  // namespace axn
