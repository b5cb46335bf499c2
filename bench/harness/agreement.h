// Makes sure that the contestants solve the same problem before their times are compared.
#pragma once

#include <vector>

#include "contestants/contestant.h"

namespace bench {

// Throws std::runtime_error if a contestant leaves an output unwritten, or differs from the first.
void check_agreement(const Problem& problem, const std::vector<Contestant>& contestants);

}  // namespace bench
