// The first guess at each slot's mean, around which its deviations are summed.
#include "kernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/pivots.cc"
#include <hwy/foreach_target.h>

#include "kernels/entries-inl.h"
#include "kernels/sample-inl.h"

HWY_BEFORE_NAMESPACE();
namespace axn::HWY_NAMESPACE {
namespace {

// One copy for all types and samples, as a fold is long.
template <typename T>
HWY_NOINLINE void fold_into_pivots(T* lanes, int64_t count, T share, T* pivots) {
  const Tag<T> d;
  fold_all(d, lanes, count, [&](int64_t i, hn::Vec<Tag<T>> sum) HWY_ATTR {
    store(d, pivot_of(d, sum, hn::Set(d, share)), pivots + i);
  });
}

// Sets each row's pivot from the `size` elements that sample(row) adds up.
template <typename S, class Sample>
HWY_INLINE void sample_each_row(const Panel& panel, int64_t size, Compute<S>* pivots,
                                const Sample& sample) {
  using T = Compute<S>;
  constexpr int64_t kBatch = kFoldBatch<T>;
  const Tag<T> d;
  const T share = 1 / static_cast<T>(size);
  const Rows x = panel.x;
  HWY_ALIGN T lanes[kBatch * hn::MaxLanes(d)];
  for (int64_t first = 0, rows = panel.rows; first < rows; first += kBatch) {
    const int64_t count = std::min(kBatch, rows - first);
    for (int64_t r = 0; r < count; ++r) {
      store(d, sample(reinterpret_cast<const S*>(x.row(first + r))), lanes + r * lanes_of(d));
    }
    fold_into_pivots(lanes, count, share, pivots + first);
  }
}

template <typename S>
HWY_NOINLINE void sample_runs(const Panel& panel, Compute<S>* pivots) {
  const RowSample<S> sample(panel.cols);
  sample_each_row<S>(panel, sample.size(), pivots,
                     [&](const S* row) HWY_ATTR { return sample.sum(row); });
}

// A diagonal of vectors, through the layers and along the row.
template <typename S>
HWY_NOINLINE void sample_layers(const Panel& panel, Compute<S>* pivots) {
  const Tag<Compute<S>> d;
  const int64_t n = lanes_of(d);
  int64_t places[kChain];
  for (int64_t i = 0; i < kChain; ++i) {
    places[i] = i * panel.layers / kChain * panel.layer_stride +
                std::min(i * panel.cols / kChain & -n, panel.cols - n);
  }
  sample_each_row<S>(panel, kChain * n, pivots, [&](const S* row) HWY_ATTR {
    auto sum = hn::Zero(d);
    for (const int64_t place : places) sum = hn::Add(sum, load(d, row + place));
    return sum;
  });
}

template <typename S>
HWY_NOINLINE void sample_columns(const Panel& panel, Compute<S>* pivots) {
  const Tag<Compute<S>> d;
  const int64_t n = lanes_of(d), cols = panel.cols, samples = std::min(panel.rows, kSample);
  const Rows x = panel.x;
  const auto share = hn::Set(d, 1 / static_cast<Compute<S>>(samples));
  int64_t c = 0;
  for (; c + 4 * n <= cols; c += 4 * n) {
    auto s0 = hn::Zero(d), s1 = s0, s2 = s0, s3 = s0;
    for (int64_t r = 0; r < samples; ++r) {
      const S* const row = reinterpret_cast<const S*>(x.row(r)) + c;
      s0 = hn::Add(s0, load(d, row)), s1 = hn::Add(s1, load(d, row + n));
      s2 = hn::Add(s2, load(d, row + 2 * n)), s3 = hn::Add(s3, load(d, row + 3 * n));
    }
    store(d, pivot_of(d, s0, share), pivots + c);
    store(d, pivot_of(d, s1, share), pivots + c + n);
    store(d, pivot_of(d, s2, share), pivots + c + 2 * n);
    store(d, pivot_of(d, s3, share), pivots + c + 3 * n);
  }
  for (; c < cols; c += n) {
    const int64_t at = std::min(c, cols - n);
    auto sum = hn::Zero(d);
    for (int64_t r = 0; r < samples; ++r) {
      sum = hn::Add(sum, load(d, reinterpret_cast<const S*>(x.row(r)) + at));
    }
    store(d, pivot_of(d, sum, share), pivots + at);
  }
}

}  // namespace

void guess_pivots(const Panel& panel, Kind kind, std::byte* pivots) {
  // What is masked must not touch the bits, so it cannot be sampled.
  const bool samples = kind == Kind::kStandard && panel.mask.data == nullptr;
  with_storage(panel.type, [&](auto s) HWY_ATTR {
    using S = decltype(s);
    const Tag<Compute<S>> d;
    auto* const typed = reinterpret_cast<Compute<S>*>(pivots);
    if (samples && panel.layers > 1) return sample_layers<S>(panel, typed);
    if (samples && panel.slots == Along::kRuns) return sample_runs<S>(panel, typed);
    // The padding too, so that no lane computes on stale bits.
    for (int64_t i = 0; i < panel.slot_count(); i += lanes_of(d)) store(d, hn::Zero(d), typed + i);
    if (samples) sample_columns<S>(panel, typed);
  });
}

}  // namespace axn::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
