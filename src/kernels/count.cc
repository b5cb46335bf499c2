// How many elements of each slot count towards the statistics.
#include "kernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/count.cc"
#include <hwy/foreach_target.h>

#include "kernels/entries-inl.h"
#include "kernels/sets-inl.h"
#include "kernels/terms-inl.h"

HWY_BEFORE_NAMESPACE();
namespace axn::HWY_NAMESPACE {
namespace {

template <typename T>
double sum_line(const std::byte* line, int64_t n) {
  const Tag<T> d;
  const T* const values = reinterpret_cast<const T*>(line);
  auto sum = hn::Zero(Doubles());
  int64_t i = 0;
  for (; i + lanes_of(d) <= n; i += lanes_of(d)) add_widened(d, load(d, values + i), sum);
  double total = sum_of_lanes(sum);
  for (; i < n; ++i) total += values[i];
  return total;
}

// The work is in proportion to the mask, however far it broadcasts.
template <typename T>
void count_mask(const Panel& panel, double* counts) {
  const Field& mask = panel.mask;
  const Doubles d;
  if (panel.slots == Along::kRuns) {
    for (int64_t r = 0; r < panel.rows; ++r) {
      if (r > 0 && mask.pitch == 0) {
        counts[r] = counts[0];
      } else {
        counts[r] = mask.varies ? sum_line<T>(mask.row(r), panel.cols)
                                : sum_line<T>(mask.row(r), 1) * static_cast<double>(panel.cols);
      }
    }
    return;
  }
  // A staged mask with one value per row is itself contiguous.
  const int64_t rows = mask.pitch == 0 ? 1 : panel.rows;
  const double repeats = mask.pitch == 0 ? static_cast<double>(panel.rows) : 1;
  if (!mask.varies) return fill(counts, panel.cols, sum_line<T>(mask.data, rows) * repeats);
  for (int64_t c = 0; c < panel.cols; c += lanes_of(d)) {
    const int64_t at = std::min(c, panel.cols - lanes_of(d));
    auto sum = hn::Zero(d);
    for (int64_t r = 0; r < rows; ++r) {
      sum = hn::Add(sum, load(d, reinterpret_cast<const T*>(mask.row(r)) + at));
    }
    store(d, hn::Mul(sum, hn::Set(d, repeats)), counts + at);
  }
}

}  // namespace

void count(const Panel& panel, double* counts) {
  fill(counts, panel.slot_count(), static_cast<double>(panel.slot_length()));
  if (panel.mask.data == nullptr) return;
  panel.type == Type::kF64 ? count_mask<double>(panel, counts) : count_mask<float>(panel, counts);
}

}  // namespace axn::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
