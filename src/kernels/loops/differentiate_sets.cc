// Backward over whole sets that have a gamma for each of their rows, as in group and instance norm.
//
// The loops are those of the passes, and so are the bits. But they take turns on a few sets at a
// time, so that dx is written from L1.
#include "kernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/loops/differentiate_sets.cc"
#include <hwy/foreach_target.h>

#include "kernels/entries-inl.h"
#include "kernels/vec/fold-inl.h"
#include "kernels/vec/storage-inl.h"

HWY_BEFORE_NAMESPACE();
namespace axn::HWY_NAMESPACE {
namespace {

// Of x and dy. With their dx, they about fill the smaller L1 of 32 kB.
constexpr int64_t kBatchBytes = 20 << 10;

// What weigh(), add_totals() and set_slopes() make of the set that starts at row r, in their order
// of additions. Calling those would cost half of the gain.
HWY_INLINE void set_means(Rows scales, RowSets sets, int64_t r, double share) {
  const Doubles d;
  const int64_t n = lanes_of(d), last = (sets.rows - 1) & -n;
  const auto total = [&](SumRow row) AXN_ALWAYS {
    const auto weighed = [&](int64_t i) AXN_ALWAYS {
      return hn::Mul(load(d, sets.sums[row] + r + i), load(d, sets.gammas + r + i));
    };
    auto sum = hn::IfThenElseZero(first_lanes(d, sets.rows - last), weighed(last));
    for (int64_t i = 0; i < last; i += n) sum = hn::Add(sum, weighed(i));
    return sum;
  };
  const auto spread = [&](double mean, ScaleRow row) AXN_ALWAYS {
    const Tag<float> df;
    int64_t i = 0;
    do {
      hn::StoreU(hn::Set(df, static_cast<float>(mean)), df, scales.row<float>(row) + r + i);
    } while ((i += lanes_of(df)) < sets.rows);
  };
  // The passes add them to a 0, which takes the sign from a -0.
  const auto totals = hn::Add(fold_pair(d, total(kDot), total(kSum)), hn::Zero(d));
  const auto means = hn::Mul(totals, hn::Set(d, share));
  spread(hn::GetLane(means), kMeanGx);
  spread(sets.centred ? hn::GetLane(hn::Reverse2(d, means)) : 0, kMeanG);
}

}  // namespace

void differentiate_sets(const Block& block, RowSets sets) {
  if constexpr (kFrugal) return;
  const Rows scales = block.scales;
  const int64_t fitting = kBatchBytes / (2 * block.cols * size_of(block.type));
  const int64_t batch = std::max<int64_t>(fitting / sets.rows, 1) * sets.rows;
  const double* shares = sets.shares;
  for (int64_t first = 0; first < block.rows; first += batch) {
    const int64_t count = std::min(batch, block.rows - first);
    const Block rows = block.row_slice(first, count);
    ColumnSums totals{sets.sums[kSum] + first, sets.sums[kDot] + first, {}, 0};
    sum_gradients(rows, By::kRow, totals);
    for (int64_t r = first; r < first + count; r += sets.rows)
      set_means(scales, sets, r, *shares++);
    // Of a larger set, L1 still has the end. Starting there gains a twentieth.
    const int64_t evicted = fitting > 0 && count > 2 * fitting ? count - fitting : 0;
    if (evicted == 0) {
      write_gradient(rows);
    } else {
      write_gradient(rows.row_slice(evicted, fitting));
      write_gradient(rows.row_slice(0, evicted));
    }
  }
}

}  // namespace axn::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
