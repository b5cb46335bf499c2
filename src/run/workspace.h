// One thread's scratch, and the prologue of every pass: it turns the place that the thread is at
// into a Block for the loops.
#pragma once

#include <algorithm>
#include <optional>

#include "run/stage.h"

namespace axn {

// What becomes of a block that a step computes from the inputs: forward's sum, or the gated dy.
enum class Use : uint8_t {
  kHold,      // it stays in scratch
  kStore,     // it goes to its output, and may thereby replace an input
  kReadBack,  // it has been stored
  kReserve,   // a loop will put it in scratch
};

// A mask with one flag for each row.
struct RowMask : Rows {
  bool hides(int64_t r) const { return *row(r) == std::byte{}; }

  // A branch for each row would often be mispredicted.
  template <class Visit>
  void for_each_hidden(int64_t rows, const Visit& visit) const {
    constexpr int64_t kBits = 32;
    for (int64_t first = 0; first < rows; first += kBits) {
      uint32_t hidden = 0;
      for (int64_t r = std::min(first + kBits, rows); r-- > first;)
        hidden = 2 * hidden + uint32_t{hides(r)};
      for (; hidden != 0; hidden &= hidden - 1) visit(first + lowest_bit(hidden));
    }
  }
};

class Workspace {
 public:
  Workspace(const Job& shared, Arena& arena);

  const Job& job;
  const Problem& problem = job.problem;
  const Plan& plan = job.plan;
  const Kernels& kernels = job.kernels;
  Place place;
  Staging staging{job, place};
  Block block;

  // By set. The scales are those of block.scales unless a set has several slots.
  Sets sets;
  Table part;    // moments or sums on their way into the totals
  Table values;  // three rows for whatever is read or written per set
  // By slot.
  Table slot_sums, spare_sums;
  Rows chains;
  // By row or by column, for dgamma and dbeta of parameters that vary within a slot.
  Table parameter_sums;

  // Among the values, if backward has them. An rstd is 0 where they are too coarse.
  const double *saved_means = nullptr, *saved_rstds = nullptr;

  Rows rotated;                     // if the hints ask for rotation
  Seams* seams = nullptr;           // if the hints ask for them
  bool irregular = false;           // some set of the tile needs the guarded loops
  bool streams_activation = false;  // from the loop's output in scratch
  bool has_units = false;           // some set's moments may have a unit other than 1

  Stage& stage(Operand operand) { return stages_[operand]; }
  bool saved_will_do(int64_t set) const { return saved_rstds[set] != 0; }
  // Whether the loops take this block of it in 16 bits, beside f32.
  bool is_narrow(Operand data) const { return narrows_ && plan.narrow.has(data); }
  // Whether this block's set-up serves the rest of the tile.
  bool slides() const { return plan.slides && narrows_ == plan.narrow.any(); }
  // Whether the mask hides all of this block.
  bool counts_none() const { return counts_none_; }
  // And whether its outputs are then 0.
  bool zeroes_all() const { return counts_none_ && problem.mask_zeroes; }
  // Whether it hides some elements of this block, and not others.
  bool mask_varies() const { return mask_varies_; }
  // From the first row of the place on, if the plan masks or clears rows.
  RowMask row_mask() const;
  // If the plan lists rows: narrows the block to those that the mask keeps, for its sums.
  void list_kept_rows();

  void go_to_tile(int64_t tile);
  // As in Place.
  void keep_rows(int64_t first, int64_t count);
  // Goes to a block, and sets its size, x and `counted`. Its extras are the least that these need.
  // Unless it `applies_mask`, one that varies is left to the caller. If the plan trims, only
  // padding is: the block then ends before that.
  void load_input(int64_t index, Use sum_use, bool applies_mask = true);
  // After that: the parameters, `kept`, and the extras that normalizing needs.
  void load_parameters();
  // After that, if the block will not take the plain loops after all.
  void unmix();
  // After that, in backward: dy.
  void load_gradient(Use gate_use);

  // The block, for a step that prefetches the next one.
  Block step() const;
  Summands summands();
  // Goes to the first block as load_input() would, but leaves the sum for a loop to write into x.
  // Returns false, and does nothing, if that would not put it where it belongs.
  bool load_room_for_sum();

  // Passes some rows of the sets' scales on to their slots.
  void spread_scales(ScaleRow first, ScaleRow last);
  // Adds each slot's value to its set's.
  void add_by_set(const double* by_slot, double* by_set) const;

  // A mask of the elements that are not skipped as NaNs.
  Field numbers();

 private:
  void prepare_stages(Arena& arena);
  void take_tables(Arena& arena);
  Rows input(Use use);
  Rows rows_of(Operand data);
  Rows gated(Use use);
  Rows upcoming(Operand operand) const;
  void unzip_parameters();
  Rows mask_scratch(int index) const;
  bool mask_is_uniform() const;
  bool trim();

  std::array<Stage, kBeta + 1> stages_;
  // Of the gamma and beta that were last unzipped.
  std::optional<std::array<int64_t, 2>> unzipped_offsets_;
  Stage result_;  // of the step that adds or gates
  std::byte* masks_[2] = {};
  int32_t* listed_rows_ = nullptr;
  Field mask_;          // of the block
  bool hides_ = false;  // some element of the block may not count
  bool narrows_ = false;
  bool counts_none_ = false, mask_varies_ = false;
};

// Clears n entries of some rows, and the rest of their last vector.
inline void clear(Table table, int rows, int64_t n, int64_t lanes) {
  for (int row = 0; row < rows; ++row) std::fill_n(table[row], n + lanes - 1, 0.0);
}

}  // namespace axn
