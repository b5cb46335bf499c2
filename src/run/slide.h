// Lets one set-up serve many blocks, where they differ only in where they lie.
#pragma once

#include "run/workspace.h"

namespace axn {

// Moves the data of a block on by so many blocks.
void slide(const Workspace& work, Block& block, int64_t blocks);

// Calls loop() for a block that has been set up. If it slides, it does so for every `every`th of
// the `left` blocks from there on. Returns the number of calls.
template <class Loop>
int64_t while_sliding(const Workspace& work, Block& block, int64_t left, int64_t every,
                      const Loop& loop) {
  for (int64_t calls = 1;; ++calls) {
    loop();
    if (calls * every >= left || !work.slides()) return calls;
    slide(work, block, every);
  }
}

}  // namespace axn
