// One thread's way to its copies of dgamma and dbeta.
#pragma once

#include "run/workspace.h"

namespace axn {

// Sums for dgamma and dbeta where those vary within a slot. Sums by column go on through all the
// blocks that have the same elements of them.
class ParameterSums {
 public:
  ParameterSums(Workspace& work, int64_t cell, int64_t chunk);
  ParameterSums(const ParameterSums&) = delete;
  ParameterSums& operator=(const ParameterSums&) = delete;
  ~ParameterSums() { flush(); }

  // Takes the workspace's block.
  void add_block();
  // Whether the parameters go by row, across slots that are columns. One loop can then find the
  // sums of both.
  bool crosses_slots() const { return crosses_slots_; }
  void add_block_and_slots(ColumnSums& slot_sums);
  // Where a loop can add the block's sums itself. If that is null, add_block() must do it.
  ColumnSums* for_columns();
  // Adds a round's shared sums, by slot.
  void add_slots(Table sums, bool one_block);

 private:
  void add_block(Operands gradients);
  ColumnSums by_row() const;
  void deliver(Operands gradients);
  ColumnSums& open(Operands gradients, int64_t row_offset = 0);
  void flush();

  Workspace& work_;
  std::array<View, 2> copies_;  // of dgamma and dbeta, for this cell and chunk
  bool alike_;                  // they have the same strides, or only one is wanted
  bool crosses_slots_ = false;
  Operands open_;
  bool direct_ = false;
  ColumnSums columns_;
  Region target_{nullptr, Type::kF64};  // of the first that is open
  int64_t offset_ = 0;
};

}  // namespace axn
