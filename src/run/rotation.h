// Streams a misaligned output whose slots are columns, and whose rows follow each other. Rows that
// start a few columns later start at cache lines, and end with the first columns of the next. So
// the usual loops serve, if their tables are rotated by as much.
#pragma once

#include "run/workspace.h"

namespace axn {

// The rows of Workspace::rotated: the scales, gamma and beta.
inline constexpr int kRotatedRows = kScaleRows + 2;

// Writes the block with a loop. Returns false, and does nothing, if it does not lie so.
bool write_rotated(const Workspace& work, void (*loop)(const Block&));

}  // namespace axn
