// The row kernel's route for rows whose parameters alone fill L1. A few rows are summed, and then
// written a strip of columns at a time, so that they share each trip of the parameters from L2.
// That gains Zen 5 a tenth to a third.
#pragma once

#include "run/hints.h"

namespace axn {

// Only where summing and writing would take turns anyway, and in cache.
inline bool suits_strips(const Block& block) {
  return block.takes_turns && parameters_fill_l1(block.cols, block.only_scales) && block.rows > 1 &&
         block.type != Type::kF64 && block.out.data != nullptr && block.parameters == By::kColumn &&
         (block.gamma.pitch | block.beta.pitch) == 0 && block.unzipped_gamma == nullptr &&
         block.ahead == 0 && !block.streams && block.seams == nullptr;
}

int64_t normalize_in_strips(const Kernels& kernels, const Block& block, const Norm& norm,
                            const Sets& sets, const Summands* summands);

// As Kernels::normalize_rows, with the same bits.
inline int64_t normalize_block(const Kernels& kernels, const Block& block, const Norm& norm,
                               const Sets& sets, const Summands* summands) {
  return suits_strips(block) ? normalize_in_strips(kernels, block, norm, sets, summands)
                             : kernels.normalize_rows(block, norm, sets, summands);
}

}  // namespace axn
