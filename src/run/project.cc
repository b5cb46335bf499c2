// The sums of backward: for each set what flows back through its statistics, and dgamma and dbeta.
#include <cmath>
#include <limits>

#include "run/output.h"
#include "run/panels.h"
#include "run/passes.h"
#include "run/slide.h"
#include "run/statistics.h"

namespace axn {
namespace {

class Projection {
 public:
  Projection(Workspace& work, int64_t cell, int64_t chunk)
      : work_(work), parameter_sums_(work, cell, chunk) {}

  void run(int64_t first, int64_t end, Table totals) {
    clear(totals, kSumRows, work_.place.sets(), plan_.lanes);
    double elements = 0;
    for (int64_t begin = first; begin < end; begin += plan_.gradient_round) {
      const int64_t stop = std::min(begin + plan_.gradient_round, end);
      elements += static_cast<double>(sum_blocks(begin, stop, sums_, 1, /*again=*/false));
      if (plan_.shares_sums) {
        mend_range(begin, stop);
        parameter_sums_.add_slots(sums_, stop == begin + 1);
        if (!projects_) continue;
        weigh();
      }
      for (int row = 0; projects_ && row < (masked_ ? kSumRows : kTerms); ++row) {
        work_.add_by_set(sums_[row], totals[row]);
      }
    }
    const int64_t sets = work_.place.sets();
    if (!masked_) fill_lines(totals[kTerms], sets, elements / static_cast<double>(sets));
  }

  // It writes dx before it knows that the sums will do, since they nearly always will.
  bool run_and_write() {
    load_backward(work_, 0);
    aim_at_output(work_);
    work_.block.weighted = false, widest_slots_ = slots_;
    work_.sets.sums[kTerms][0] = static_cast<double>(work_.problem.set_size);
    set_shares(work_);
    // In a table, the kernel can read whole vectors of them.
    double* const gammas = work_.spare_sums[0];
    Region by_row(work_.block.gamma.data, Type::kF32);
    by_row.add_column_axis(slots_, work_.block.gamma.pitch / size_of(Type::kF32));
    gather(work_.kernels, by_row, as_rows(gammas), Type::kF64, 0, as_bytes(work_.spare_sums[1]));
    work_.kernels.differentiate_sets(
        work_.block, {work_.place.slots_per_set(), work_.problem.kind == Kind::kStandard,
                      work_.sets.scales, work_.sets.stats[kShare], gammas, sums_});
    finish_output(work_);
    if (needs_mending()) return false;
    parameter_sums_.add_slots(sums_, /*one_block=*/true);
    return true;
  }

 private:
  // Leaves each slot's sums in a table, and returns the number of elements.
  int64_t sum_blocks(int64_t first, int64_t end, Table sums, double dy_factor, bool again) {
    const bool counts = masked_ && projects_ && !again;
    const bool both_ways = projects_ && parameter_sums_.crosses_slots();
    const bool lists = lists_rows_ && !again;
    clear(sums, counts ? kSumRows : kTerms, slots_, plan_.lanes);
    ColumnSums totals{sums[kSum], sums[kDot], work_.chains, 0};
    Block& block = work_.block;
    int64_t elements = 0, cols = 0, counted_rows = 0;
    for (int64_t index = first, taken = 1; index < end; index += taken) {
      work_.load_input(index, Use::kHold, /*applies_mask=*/!lists && !trims_);
      work_.load_parameters();
      if (again) work_.unmix();
      block.ahead = work_.job.hints.projecting, block.in_order = work_.job.hints.in_order;
      work_.load_gradient(again ? Use::kReadBack : Use::kStore);
      const int64_t size = work_.place.rows() * work_.place.cols();
      elements += size;
      if (index == first || block.slot_count() > widest_slots_) {
        widest_ = index, widest_slots_ = block.slot_count();
      }
      if (again) block.extras = Extras::kGuarded;
      if (!masked_ && !work_.irregular && !again)
        block.extras = std::min(block.extras, Extras::kFused);

      if (block.cols != cols) work_.kernels.widen(totals, cols, plan_.compute);
      cols = block.cols;
      if (work_.zeroes_all()) continue;
      if (lists) work_.list_kept_rows();
      counted_rows += block.rows;
      block.weighted = !plan_.shares_sums;
      block.dy_factor = dy_factor;
      if (both_ways) {
        parameter_sums_.add_block_and_slots(totals);
      } else if (plan_.shares_sums || projects_) {
        taken = while_sliding(work_, block, end - index, 1, [&] {
          for_each_panel(work_, block, &totals,
                         [&] { work_.kernels.sum_gradients(block, block.slots, totals); });
        });
        elements += (taken - 1) * size;
      }
      block.dy_factor = 1;
      if (counts && !lists) work_.kernels.count(block, sums[kTerms]);
      if (plan_.shares_sums) continue;
      work_.kernels.widen(totals, cols, plan_.compute);  // the parameters' sums need the chains
      if (!both_ways) parameter_sums_.add_block();
    }
    work_.kernels.widen(totals, cols, plan_.compute);
    if (counts && lists) fill_lines(sums[kTerms], slots_, static_cast<double>(counted_rows));
    if (plan_.shares_sums && block.slot_count() < widest_slots_) {
      work_.load_input(widest_, Use::kHold);
      work_.load_parameters();
    }
    return elements;
  }

  // With a row for each slot.
  Rows gammas() const {
    const Block& block = work_.block;
    return block.slots == By::kRow ? block.gamma : Rows{block.gamma.data, size_of(plan_.compute)};
  }

  double gamma(int64_t slot) const {
    return plan_.compute == Type::kF64 ? *gammas().row<double>(slot) : *gammas().row<float>(slot);
  }

  double size_of_sums(int64_t slot) const {
    return std::abs(sums_[kSum][slot]) + std::abs(sums_[kDot][slot]);
  }

  // What brings a slot's sums into range: 1 unless they have overflowed or lost bits.
  double factor_for(int64_t slot) const {
    const double size = size_of_sums(slot);
    if (size >= least_sum_) return std::isfinite(size) ? 1 : 1 / kLift;
    // Terms that rounded away or cancelled can matter only if gamma makes far more of them.
    constexpr double kLargeGamma = 128;
    if (size == 0) return slot < widest_slots_ && std::abs(gamma(slot)) > kLargeGamma ? kLift : 1;
    return size > 0 ? kLift : 1 / kLift;
  }

  bool needs_mending() const {
    int64_t slot = work_.kernels.sums_are_in_range(sums_, slots_, least_sum_) ? slots_ : 0;
    while (slot < slots_ && factor_for(slot) == 1) ++slot;
    return slot < slots_;
  }

  // Shared sums are of dy alone, which may be near the ends of the type though gamma * dy is not.
  // Such slots take the sums of a second pass over a scaled dy. Those are kept as they are until
  // they are weighed, since f64 has no wider type to hold them.
  void mend_range(int64_t first, int64_t end) {
    mended_ = needs_mending();
    if (!mended_) return;

    const Table spare = work_.spare_sums;
    double* const factors = spare[kTerms];
    for (int64_t slot = 0; slot < slots_; ++slot) factors[slot] = factor_for(slot);
    for (const double factor : {kLift, 1 / kLift}) {
      if (std::find(factors, factors + slots_, factor) == factors + slots_) continue;
      sum_blocks(first, end, spare, factor, /*again=*/true);
      for (int64_t slot = 0; slot < slots_; ++slot) {
        if (factors[slot] != factor) continue;
        // Sums that were tiny only because their terms cancelled may overflow when lifted.
        if (factor > 1 && !std::isfinite(spare[kSum][slot] + spare[kDot][slot])) factors[slot] = 1;
        for (const SumRow row : {kSum, kDot}) {
          scaled_[row][slot] = spare[row][slot];
          const bool better = factors[slot] > 1 || !std::isfinite(sums_[row][slot]);
          if (better) sums_[row][slot] = spare[row][slot] / factor;
        }
      }
    }
  }

  // Multiplies each slot's sums by its gamma.
  void weigh() {
    const double* const factors = work_.spare_sums[kTerms];
    const int64_t n = std::min(slots_, widest_slots_);
    work_.kernels.weigh(sums_, gammas(), plan_.compute, n);
    for (int64_t slot = 0; mended_ && slot < n; ++slot) {
      if (factors[slot] == 1) continue;
      for (const SumRow row : {kSum, kDot})
        sums_[row][slot] = scaled_[row][slot] * gamma(slot) / factors[slot];
    }
  }

  // Brings the least subnormal, or the sum of many of the largest numbers, well into range.
  static constexpr double kLift = 0x1p64;

  Workspace& work_;
  const Plan& plan_ = work_.plan;
  const bool projects_ = work_.job.projects(), masked_ = work_.problem.masked();
  // Otherwise hidden elements have a share in the sums, or a step writes them.
  const bool skips_hidden_ = plan_.shares_sums && work_.problem.mask_zeroes && !plan_.gates;
  const bool trims_ = skips_hidden_ && plan_.trims;
  // Only plain sums take lists.
  const bool lists_rows_ = skips_hidden_ && plan_.lists_rows &&
                           work_.problem.activation == Activation::kNone && !work_.irregular;
  const int64_t slots_ = work_.place.slots();
  const double least_sum_ = plan_.compute == Type::kF64 ? 0x1p-960 : 0x1p-100;
  const Table sums_ = work_.slot_sums;
  const Table scaled_{plan_.shares_sums ? work_.spare_sums[kSumRows] : nullptr,
                      work_.spare_sums.pitch};
  bool mended_ = false;
  // The block of the round that has the most slots, and so all their gammas.
  int64_t widest_ = 0, widest_slots_ = 0;
  ParameterSums parameter_sums_;
};

}  // namespace

void project(Workspace& work, int64_t cell, int64_t chunk, Table sums) {
  const Grid& blocks = work.plan.blocks;
  Projection(work, cell, chunk).run(blocks.first_of(chunk), blocks.first_of(chunk + 1), sums);
}

bool project_and_write(Workspace& work, int64_t cell) {
  return Projection(work, cell, 0).run_and_write();
}

}  // namespace axn
