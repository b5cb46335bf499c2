// Hands one operand to the kernels, a block at a time: in place if it lies as they need it, and
// otherwise through a copy in scratch. So every layout and type reaches the same loops.
#pragma once

#include "run/arena.h"
#include "run/job.h"
#include "run/place.h"

namespace axn {

// How much of each row the kernels need.
enum class Width : uint8_t {
  kColumns,
  kPanels,  // the columns, of which each panel's may lie apart
  kField,   // the columns, or one vector if they are all alike
  kScalar,  // the first column
};

// The scratch that an operand has.
enum class Room : uint8_t {
  kIfCopied,  // for a block, unless that is used in place
  kBlock,     // even then
  kTile,      // for each block of a tile, so that the second pass finds what the first made
};

// What the stages of one thread share.
struct Staging {
  const Job& job;
  const Place& place;
  std::byte* spare = nullptr;  // for an operand that changes both its layout and its type
  int64_t spare_bytes = 0;
  int64_t block_pitch = 0;  // in the scratch of those that keep a tile, which all have one type
};

// It has no constructor, so that those of absent operands cost nothing.
class Stage {
 public:
  void prepare(Staging& staging, Arena& arena, const View& view, Type type, Width width,
               double offset = 0, Room room = Room::kIfCopied);
  // After that, an output may be written over the copy of an input of its type, if both have one.
  void write_over(Stage& input);

  bool in_place() const { return in_place_; }
  // Whether nothing but its type could keep it from that, and if so where the block is.
  bool lies_in_rows() const { return lies_in_rows_; }
  Rows own_rows(const Staging& staging) const {
    return {staging.place.address(*view_), own_pitch_};
  }

  // A copy is made once, for as long as the block has the same elements of the operand.
  Field read(const Staging& staging) {
    return {in_place_ ? own_rows(staging) : fetch(staging), width_ == Width::kColumns ? -1 : 0};
  }

  // Where to write the block, which flush() then delivers.
  Rows target(const Staging& staging) { return in_place_ ? own_rows(staging) : scratch(staging); }
  void flush(const Staging& staging) {
    if (!in_place_) write(staging, scratch(staging));
  }

  // Room for the block, whose earlier contents are forgotten.
  Rows scratch(const Staging& staging);
  // Notes that the scratch now has this block.
  void hold(const Place& place);
  // The block, if it still has. Otherwise `data` is null.
  Rows held(const Staging& staging) const;
  // Delivers a block from anywhere.
  void write(const Staging& staging, Rows from);
  // Whether the latest delivery bypassed the caches.
  bool streamed() const { return streamed_; }
  // Rounds the scratch as the operand's own type would.
  void round(const Staging& staging);

 private:
  Rows fetch(const Staging& staging);
  Rows room(const Staging& staging) const;
  void forget();

  const View* view_;
  Type type_;
  Width width_;
  bool in_place_, lies_in_rows_, by_row_, keeps_tile_, streamed_;
  int64_t own_pitch_;
  double offset_;
  std::byte* scratch_;
  Stage* overwritten_;
  int64_t copied_offset_, copied_shape_;        // of the latest copy: rows << 32 | cols
  int64_t held_visit_, first_held_, end_held_;  // the blocks that the scratch has
};

}  // namespace axn
