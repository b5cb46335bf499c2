// Welford's recurrence, a round of blocks at a time.
//
// Each set's deviations from a pivot are summed, with their squares. That is accurate only if the
// pivot is near the mean, which the sums themselves reveal. A set for which it was not is summed
// again around the mean, and a round whose squares left their type's range with a prescale. The
// means so far are the next round's pivots. A round's distance from them is then mostly part of the
// variance, so that even data that drifts is read once.
#include <cmath>
#include <limits>

#include "run/deviations.h"
#include "run/extremes.h"
#include "run/panels.h"
#include "run/passes.h"

namespace axn {
namespace {

template <typename T>
class Measurement {
 public:
  Measurement(Workspace& work, bool sum_stored)
      : work_(work),
        stores_sum_(work.problem.has(kStoredSum) && !work.problem.distributed && !sum_stored),
        use_(work.problem.distributed ? Use::kHold : Use::kReadBack) {}

  void run(int64_t first, int64_t end, Table total) {
    std::fill_n(pivots(), padded_, T{0});
    for (int64_t begin = first; begin < end; begin += plan_.round) {
      const int64_t stop = std::min(begin + plan_.round, end);
      for (int64_t block = begin; stores_sum_ && block < stop; ++block) {
        work_.load_input(block, Use::kStore);
      }
      const Table moments = begin == first ? total : Table{work_.part[kMomentRows], total.pitch};
      fill_lines(prescales(), padded_, T{1});
      if (begin == first) start_pivots(begin, stop);
      measure_round(begin, stop, moments, begin == first ? Table{} : total);
      if (begin != first) merge_moments(work_, total, moments);
      if (stop < end && work_.problem.kind == Kind::kStandard) follow_means(total);
    }
  }

 private:
  T* pivots() const { return work_.sets.scales.row<T>(kPivot); }
  T* prescales() const { return work_.sets.scales.row<T>(kPrescale); }

  void measure_round(int64_t first, int64_t end, Table moments, Table earlier) {
    const Sets sets{work_.sets.sums, moments, {}, work_.sets.scales};
    Reading reading{use_, first, end};
    sum_deviations(work_, reading);
    reading.again = true;
    for (int round = 1;; ++round) {
      const int findings = work_.kernels.review(work_.job.norm, sets, sets_, earlier);
      if (findings == 0 || round == kMostRounds) break;
      reading.prescaled |= (findings & kPrescaled) != 0;
      sum_around_means(work_, reading, moments[kMean]);
    }
    if (!reading.prescaled) return;
    // Double has room for the moments of any f32.
    if (sizeof(T) == 4) {
      drop_units(moments, sets_);
    } else {
      work_.has_units = true;
    }
  }

  // A saved mean that is too coarse to normalize with is still a good pivot.
  void start_pivots(int64_t first, int64_t end) {
    if (work_.saved_means != nullptr) {
      for (int64_t set = 0; set < sets_; ++set) set_pivot(set, work_.saved_means[set]);
    } else if (plan_.pilot == Pilot::kSample) {
      pilot_by_sample(first, end);
    } else if (plan_.pilot == Pilot::kSums) {
      pilot_by_sums(first, end);
    }
  }

  void pilot_by_sample(int64_t first, int64_t end) {
    // A sample that is much of its round is as good with fewer elements.
    const int64_t summed = work_.problem.set_size / plan_.blocks.size * (end - first);
    const int64_t size = kSampleSize - kSampleSize * kSampleSize / (kSampleSize + summed + 1);
    const int64_t blocks = std::min(plan_.sampled_blocks, end - first);
    for (int64_t i = 0; i < blocks; ++i) {
      // A lone block is the first, whose copy the sums then use too.
      const int64_t middle = (2 * i + 1) * (end - first) / (2 * blocks);
      work_.load_input(first + (blocks == 1 ? 0 : middle), use_);
      Block block = work_.block;
      join_rows(work_, block);
      for_each_panel(work_, block, nullptr, [&] {
        work_.kernels.sample_pivots(block, ceil_div(size, blocks), 1 / static_cast<double>(blocks));
      });
    }
  }

  // Sets the pivots from a few elements of some blocks, spread over the round.
  void pilot_by_sums(int64_t first, int64_t end) {
    const int64_t each = plan_.layout.rows() * plan_.layout.cols() / plan_.sets;
    const int64_t blocks = std::max(ceil_div(kSampleSize, each), plan_.sampled_blocks);
    const int64_t every = std::max<int64_t>((end - first) / blocks, 1);
    const int64_t skipped = plan_.sampled_blocks > 1 ? every / 2 : 0;
    sum_deviations(work_, {use_, first + skipped, end, every, /*samples=*/true});
    const Table sums = work_.sets.sums;
    for (int64_t set = 0; set < sets_; ++set) {
      set_pivot(set, sums[kSum][set] / std::max(sums[kTerms][set], 1.0));
    }
  }

  void follow_means(Table moments) {
    for (int64_t set = 0; set < sets_; ++set) {
      const bool telling = moments[kCount][set] > 0 && moments[kUnit][set] == 1;
      set_pivot(set, telling ? moments[kMean][set] : 0);
    }
  }

  void set_pivot(int64_t set, double mean) const {
    pivots()[set] = std::abs(mean) <= std::numeric_limits<T>::max() ? static_cast<T>(mean) : 0;
  }

  Workspace& work_;
  const Plan& plan_ = work_.plan;
  const bool stores_sum_;
  const Use use_;
  const int64_t sets_ = work_.place.sets(), padded_ = sets_ + plan_.lanes - 1;
};

}  // namespace

void measure(Workspace& work, int64_t chunk, Table moments, bool sum_stored) {
  const Grid& blocks = work.plan.blocks;
  const int64_t first = blocks.first_of(chunk), end = blocks.first_of(chunk + 1);
  if (first == end) return clear_moments(moments, work.place.sets(), work.plan.lanes);
  if (work.plan.compute == Type::kF64) {
    Measurement<double>(work, sum_stored).run(first, end, moments);
  } else {
    Measurement<float>(work, sum_stored).run(first, end, moments);
  }
}

void merge_moments(Workspace& work, Table into, Table from) {
  if (work.has_units) align_units(into, from, work.place.sets());
  work.kernels.merge(into, from, work.place.sets());
}

}  // namespace axn
