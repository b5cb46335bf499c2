// Walks a block's panels, for a loop that takes one at a time.
#pragma once

#include "run/workspace.h"

namespace axn {

class Panels {
 public:
  // Narrows the block to its first panel, if it has any, and likewise its sums by column.
  Panels(const Workspace& work, Block& block, ColumnSums* sums)
      : work_(work), block_(block), sums_(sums) {
    if (work.plan.layout.has_panels) begin();
  }

  // Goes to the next. After the last it leaves both whole again, and returns false.
  bool next() { return count_ != 0 && advance(); }

 private:
  void begin();
  bool advance();
  void move(int64_t panels);

  const Workspace& work_;
  Block& block_;
  ColumnSums* const sums_;
  int64_t count_ = 0, index_ = 0;
};

// Calls loop() while the block is each of its panels, or once if it has none.
template <class Loop>
void for_each_panel(const Workspace& work, Block& block, ColumnSums* sums, const Loop& loop) {
  Panels panels(work, block, sums);
  do {
    loop();
  } while (panels.next());
}

}  // namespace axn
