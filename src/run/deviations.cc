#include "run/deviations.h"

#include "run/panels.h"
#include "run/slide.h"

namespace axn {
namespace {

// Some neighbouring slots.
struct Slots {
  int64_t first, end;
};

class Summation {
 public:
  Summation(Workspace& work, const Reading& reading) : work_(work), reading_(reading) {
    if (joins_) return;
    work.spread_scales(kPivot, kPivot);
    if (masked_ || reading.prescaled) work.spread_scales(kPrescale, kPrescale);
  }

  void take_needed() {
    clear(sums_, sum_rows_, slots_, plan_.lanes);
    const int64_t elements = skips_saved_ ? add_sets(nullptr) : add_blocks({0, slots_});
    add_up_by_set();
    if (masked_) return;
    const int64_t each = elements / sets_;
    fill_lines(work_.sets.sums[kTerms], sets_ + plan_.lanes - 1, static_cast<double>(each));
  }

  // The other sets would only get the same sums again.
  void take_moved(const double* means) {
    if (!goes_apart_) return take_needed();
    add_sets(means);
    add_up_by_set();
  }

 private:
  // Sums the needed sets afresh: given means, only those whose pivots they are. Neighbours may come
  // along. Returns the blocks' number of elements, or 0 if it read none.
  int64_t add_sets(const double* means) {
    // Summing so many elements takes as long as setting a block up once more.
    constexpr int64_t kGapElements = 2048;
    const int64_t each = slots_ / sets_, unit = by_row_ ? 1 : plan_.lanes;
    const int64_t gap = kGapElements * slots_ / (plan_.layout.rows() * plan_.layout.cols());
    const float* const pivots = work_.sets.scales.row<float>(kPivot);
    Slots waiting{0, 0};
    for (int64_t set = 0; set < sets_; ++set) {
      if (means != nullptr && pivots[set] != static_cast<float>(means[set])) continue;
      if (skips_saved_ && work_.saved_will_do(set)) continue;
      const int64_t first = std::min(set * each & -unit, slots_ - unit);
      if (waiting.end == 0 || first > waiting.end + gap) add_afresh(waiting), waiting.first = first;
      waiting.end = std::min(((set + 1) * each + unit - 1) & -unit, slots_);
    }
    return add_afresh(waiting);
  }

  int64_t add_afresh(Slots slots) {
    for (const SumRow row : {kSum, kDot})
      std::fill(sums_[row] + slots.first, sums_[row] + slots.end, 0.0);
    return slots.end == 0 ? 0 : add_blocks(slots);
  }

  // Returns the number of elements.
  int64_t add_blocks(Slots slots) {
    ColumnSums totals{sums_[kSum] + slots.first, sums_[kDot] + slots.first, work_.chains, 0};
    int64_t elements = 0, cols = 0, counted_rows = 0, taken = 1;
    const auto widen = [&] {
      if (totals.pending > 0) work_.kernels.widen(totals, cols, plan_.compute);
    };
    for (int64_t index = reading_.first; index < reading_.end; index += taken * reading_.every) {
      work_.load_input(index, reading_.use, /*applies_mask=*/!lists_ && !plan_.trims);
      if (work_.counts_none()) continue;
      if (lists_) work_.list_kept_rows();
      Block block = work_.block;
      if (reading_.prescaled) block.extras = Extras::kGuarded;
      block.ahead = reading_.samples || reading_.again ? 0 : work_.job.hints.summing.inputs;
      if (reading_.samples) thin_out(block);
      const int64_t size = block.rows * std::min(block.cols, work_.place.cols());
      if (joins_) join_rows(work_, block);
      if (slots.end - slots.first < slots_) keep_slots(block, slots);
      // A block with fewer columns than the last must not widen its own alone.
      if (block.cols != cols) widen();
      cols = block.cols;
      taken = while_sliding(work_, block, reading_.end - index, reading_.every, [&] {
        for_each_panel(work_, block, &totals, [&] { work_.kernels.sum_deviations(block, totals); });
      });
      elements += taken * size;
      counted_rows += block.rows;
      if (masked_ && !lists_) work_.kernels.count(block, sums_[kTerms]);
    }
    widen();
    if (lists_) fill_lines(sums_[kTerms], slots_, static_cast<double>(counted_rows));
    return elements;
  }

  void keep_slots(Block& block, Slots slots) const {
    (by_row_ ? block.rows : block.cols) = slots.end - slots.first;
    block.x.data += slots.first * (by_row_ ? block.x.pitch : size_of(block.type));
    block.scales.data += slots.first * size_of(plan_.compute);
  }

  // Leaves this block's share of the sample.
  void thin_out(Block& block) const {
    const int64_t blocks = ceil_div(reading_.end - reading_.first, reading_.every);
    const int64_t each = ceil_div(kSampleSize * sets_, slots_ * blocks);
    if (by_row_) return keep_diagonal(block, std::min(block.cols, round_up(each, plan_.lanes)));
    // Where a set has many columns, a row is often a whole image, and images differ in their means.
    // More rows than these would cost what they save.
    constexpr int64_t kLeastRows = 8, kRowsForEach = 4;
    const int64_t least = std::min(ceil_div(kLeastRows, blocks), block.rows / kRowsForEach);
    keep_spaced_rows(block, std::max(each, least));
  }

  // The starts of a set's rows would all be the same corner of their images. A set that is one row
  // must not depend on its place.
  void keep_diagonal(Block& block, int64_t cols) const {
    const int64_t step = by_set_ ? 0 : (block.cols - cols) / block.rows & -plan_.lanes;
    const auto slant = [&](Rows& rows, int64_t size) {
      rows = {rows.data + (step / 2 & -plan_.lanes) * size, rows.pitch + step * size};
    };
    block.cols = cols;
    slant(block.x, size_of(block.type));
    slant(block.counted, size_of(plan_.compute) & block.counted.columns);
  }

  static void keep_spaced_rows(Block& block, int64_t count) {
    if (block.rows < 2 * count) return;
    const int64_t every = block.rows / count, first = (block.rows - (count - 1) * every) / 2;
    const auto space = [&](Rows& rows) { rows = {rows.row(first), rows.pitch * every}; };
    block.rows = count;
    space(block.x), space(block.counted);
  }

  void add_up_by_set() const {
    const Table totals = work_.sets.sums;
    if (!by_set_) {
      clear(totals, sum_rows_, sets_, plan_.lanes);
      for (int row = 0; row < sum_rows_; ++row) work_.add_by_set(sums_[row], totals[row]);
    }
    // Those that only came along must not ask for another try.
    for (int64_t set = 0; skips_saved_ && set < sets_; ++set) {
      if (work_.saved_will_do(set)) totals[kSum][set] = totals[kDot][set] = 0;
    }
  }

  Workspace& work_;
  const Reading& reading_;
  const Plan& plan_ = work_.plan;
  const bool by_row_ = plan_.layout.slots == By::kRow, masked_ = work_.problem.masked();
  const bool joins_ = plan_.joined_rows > 1 && !reading_.samples;
  const bool lists_ = plan_.lists_rows && !reading_.samples && !reading_.prescaled;
  const bool by_set_ = joins_ || plan_.slots == plan_.sets;
  const bool goes_apart_ =
      plan_.sums_sets_apart && !reading_.prescaled && work_.place.cols() >= plan_.lanes;
  // Another rank may have none. If neither end's will do, looking at each set is unlikely to pay.
  const bool skips_saved_ = goes_apart_ && work_.saved_means != nullptr &&
                            !work_.problem.distributed &&
                            (work_.saved_will_do(0) || work_.saved_will_do(work_.place.sets() - 1));
  const int sum_rows_ = masked_ ? kSumRows : kTerms;
  const int64_t sets_ = work_.place.sets(), slots_ = by_set_ ? sets_ : work_.place.slots();
  const Table sums_ = by_set_ ? work_.sets.sums : work_.slot_sums;
};

}  // namespace

void sum_deviations(Workspace& work, const Reading& reading) {
  Summation(work, reading).take_needed();
}

void sum_around_means(Workspace& work, const Reading& reading, const double* means) {
  Summation(work, reading).take_moved(means);
}

void join_rows(const Workspace& work, Block& block) {
  const int64_t joined = work.plan.joined_rows;
  block.rows /= joined, block.cols *= joined, block.x.pitch *= joined;
  block.scales = work.sets.scales;
}

}  // namespace axn
