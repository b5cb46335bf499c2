// Backward over whole sets that have a gamma for each of their rows, as in group and instance norm.
//
// The bits are those of the passes. But summing and writing take turns on a few sets at a time, so
// that dx is written from L1. Long rows take the very loops of the passes, and small maps have a
// loop that holds a set's scales through all its rows.
#include "kernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/loops/differentiate_sets.cc"
#include <hwy/foreach_target.h>

#include "kernels/loops/map-inl.h"

HWY_BEFORE_NAMESPACE();
namespace axn::HWY_NAMESPACE {
namespace {

// Those whose x and dy, with their dx, about fill the smaller L1 of 32 kB.
HWY_INLINE int64_t fitting_rows(const Block& block) {
  constexpr int64_t kBatchBytes = 20 << 10;
  return kBatchBytes / (2 * block.cols * int64_t{sizeof(float)});
}

HWY_INLINE int64_t sets_in_batch(const Block& block, const RowSets& sets) {
  return std::max<int64_t>(fitting_rows(block) / sets.rows, 1);
}

// What weigh(), add_totals() and set_slopes() make of some sets, in their order of additions.
// Calling those would cost half of the gain.
AXN_LOOP void set_means(const RowSets& of, int64_t first, int64_t end) {
  const RowSets sets = of;
  const Doubles d;
  const int64_t n = lanes_of(d), last = (sets.rows - 1) & -n;
  for (int64_t set = first, r = first * sets.rows; set < end; ++set, r += sets.rows) {
    const auto total = [&](SumRow row) AXN_ALWAYS {
      const auto weighed = [&](int64_t i) AXN_ALWAYS {
        return hn::Mul(load(d, sets.sums[row] + r + i), load(d, sets.gammas + r + i));
      };
      auto sum = hn::IfThenElseZero(first_lanes(d, sets.rows - last), weighed(last));
      for (int64_t i = 0; i < last; i += n) sum = hn::Add(sum, weighed(i));
      return sum;
    };
    // The passes add them to a 0, which takes the sign from a -0.
    const auto totals = hn::Add(fold_pair(d, total(kDot), total(kSum)), hn::Zero(d));
    const auto means = hn::Mul(totals, hn::Set(d, sets.shares[set]));
    sets.scales.row<float>(kMeanGx)[set] = static_cast<float>(hn::GetLane(means));
    sets.scales.row<float>(kMeanG)[set] =
        sets.centred ? static_cast<float>(hn::GetLane(hn::Reverse2(d, means))) : 0;
  }
}

// Repeats one of the scales of some sets for their rows.
HWY_NOINLINE void spread(const Block& block, const RowSets& sets, ScaleRow which, int64_t first,
                         int64_t end) {
  const Tag<float> d;
  const float* const from = sets.scales.row<float>(which);
  float* const to = block.scales.row<float>(which);
  for (int64_t set = first, rows = sets.rows; from != to && set < end; ++set) {
    const auto scale = hn::Set(d, from[set]);
    for (int64_t i = 0; i < rows; i += lanes_of(d)) store(d, scale, to + set * rows + i);
  }
}

void differentiate_any(const Block& block, const RowSets& sets) {
  const int64_t all = block.rows / sets.rows, batch = sets_in_batch(block, sets);
  const int64_t fitting = fitting_rows(block);
  for (const ScaleRow which : {kPivot, kRstd, kShift}) spread(block, sets, which, 0, all);
  for (const SumRow row : {kSum, kDot})
    std::fill_n(sets.sums[row], block.rows + lanes_of(Doubles()), 0.0);
  for (int64_t first = 0; first < all; first += batch) {
    const int64_t end = std::min(first + batch, all), r = first * sets.rows;
    const Block rows = block.row_slice(r, end * sets.rows - r);
    ColumnSums totals{sets.sums[kSum] + r, sets.sums[kDot] + r, {}, 0};
    sum_gradients(rows, By::kRow, totals);
    set_means(sets, first, end);
    for (const ScaleRow which : {kMeanG, kMeanGx}) spread(block, sets, which, first, end);
    // Of a larger set, L1 still has the end. Starting there gains a twentieth.
    const int64_t evicted = fitting > 0 && rows.rows > 2 * fitting ? rows.rows - fitting : 0;
    if (evicted == 0) {
      write_gradient(rows);
    } else {
      write_gradient(rows.row_slice(evicted, fitting));
      write_gradient(rows.row_slice(0, evicted));
    }
  }
}

using Plain = BySet<Form<float, By::kRow, By::kRow, Extras::kNone>>;

// A vector of rows is folded at a time.
constexpr int64_t kFolded = hn::MaxLanes(Tag<float>());

[[maybe_unused]] AXN_LOOP void fold_rows(RowSums<float>& batch, double* sums, double* dots) {
  batch.fold_into<true, kFolded>(sums, dots);
}

template <int kVectors>
AXN_LOOP void differentiate_small_maps(const Block& block, const RowSets& sets) {
  using SmallMap = WholeRow<Plain, Pass::kBackward, kVectors>;
  const Cut<float> cut(block.cols);
  const Reach reach(block);
  const WriterFor<Plain, Pass::kBackward> writer(block);
  const int64_t rows = sets.rows, all = block.rows / rows, batch = sets_in_batch(block, sets);
  RowSums<float> sums;
  for (int64_t i = 0; i < kFolded; ++i) sums.clear_short(i);
  for (int64_t first = 0; first < all; first += batch) {
    const int64_t end = std::min(first + batch, all);
    SmallMap summed(block, first * rows);
    for (int64_t r = first * rows, set = first, left = rows; set < end; r += kFolded) {
      summed.begin_set(sets.scales, set);
      for (int64_t i = 0; i < kFolded; i = opaque(i) + 1) {
        sums.take_unrolled<true, kVectors>(i, cut, [&](int64_t c, auto& a, auto& b) AXN_ALWAYS {
          summed.gradient_terms(c, a, b);
        });
        if (HWY_UNLIKELY(reach.ahead != 0))
          prefetch_inputs<Pass::kBackward, kVectors>(summed, reach.ahead);
        summed.next_row();
        if (HWY_LIKELY(--left != 0)) continue;
        if (++set == end) break;
        left = rows, summed.begin_set(sets.scales, set);
      }
      fold_rows(sums, sets.sums[kSum] + r, sets.sums[kDot] + r);
    }
    set_means(sets, first, end);
    SmallMap written(block, first * rows);
    for (int64_t set = first; set < end; ++set) {
      written.begin_set(sets.scales, set);
      for (int64_t k = rows; k != 0; --k)
        map_unrolled_row<kVectors>(written, cut.cols, reach, writer);
    }
  }
}

}  // namespace

void differentiate_sets(const Block& block, RowSets sets) {
  if constexpr (!kFrugal) {
    constexpr int kMost =
        HWY_HAVE_SCALABLE
            ? 0
            : std::min<int>(kSmallMap / kFolded, most_unrolled<Plain, Pass::kBackward>());
    const bool plain = block.extras == Extras::kNone && !block.mixed && block.seams == nullptr;
    with_vectors<Plain, Pass::kBackward, kMost>(block, [&](auto vectors) AXN_ALWAYS {
      if constexpr (vectors != 0) {
        if (plain) return differentiate_small_maps<vectors>(block, sets);
      }
      differentiate_any(block, sets);
    });
  }
}

}  // namespace axn::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
