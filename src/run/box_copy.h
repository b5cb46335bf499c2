// Copies between a region and its dense rows, with whichever kernel suits their strides.
#pragma once

#include "run/transfer.h"

namespace axn {

// `to` needs room for a vector more.
void copy_in(const Kernels& kernels, const Region& from, Rows to);
// Returns whether it bypassed the caches.
bool copy_out(const Kernels& kernels, Rows from, const Region& to);

}  // namespace axn
