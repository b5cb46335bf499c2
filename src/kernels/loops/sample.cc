// Finds pivots as the means of samples. A pivot only has to be near, so nothing here is widened.
#include "kernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/loops/sample.cc"
#include <hwy/foreach_target.h>

#include "kernels/loops/sum-inl.h"

HWY_BEFORE_NAMESPACE();
namespace axn::HWY_NAMESPACE {
namespace {

// With the mean of this many elements for a pivot, one long row in 200 needs a better one.
constexpr int64_t kRowSample = 64;
// Neighbouring pixels are alike, so an image gives up to kSampleSize, if that is at most this
// share.
constexpr int64_t kImageShare = 8;
// The row kernel samples at the deep end of the stack, where only half a batch has room.
constexpr int64_t kBatchParts = 2;

template <typename S, typename T>
AXN_LOOP void sample_rows_as(Rows x, int64_t count, int64_t vectors, int64_t spacing, T* means) {
  const Tag<T> d;
  const int64_t n = lanes_of(d);
  HWY_ALIGN T partials[RowSums<T>::kBytes / kBatchParts / sizeof(T)];
  const auto add_up = [&](int64_t end) AXN_ALWAYS {
    for (int64_t i = 0; i < count; ++i) {
      auto sum = load(d, x.row<const S>(i));
      HWY_UNROLL(4)
      for (int64_t k = 1; k < end; ++k)
        sum = hn::Add(sum, load(d, x.row<const S>(i) + k * spacing));
      hn::Store(sum, d, partials + i * n);
    }
  };
  // The row kernel's samples are short enough for a loop's own cost to show, by a tenth of a call.
  const auto is = [&](int64_t constant) AXN_ALWAYS {
    if (vectors == constant) add_up(constant);
    return vectors == constant;
  };
  constexpr bool kIsRare = kFrugal || sizeof(S) == 8;
  if (!is(kRowSample / n) && (kIsRare || (!is(2) && !is(3) && !is(4)))) add_up(vectors);
  fold_in_place(partials, count);
  const auto share = hn::Set(d, 1 / static_cast<T>(vectors * n));
  for (int64_t i = 0; i < count; i += n) {
    store(d, hn::Mul(hn::Load(d, partials + i), share), means + i);
  }
}

// Takes evenly spaced rows, a group of them at a time. It adds to `means`.
template <typename S, typename T>
AXN_LOOP void sample_columns(const Block& block, int64_t size, T weight, T* means) {
  const Tag<T> d;
  const int64_t n = lanes_of(d), cols = block.cols,
                count = std::min(block.rows, (size + kGroup - 1) & -kGroup);
  const Rows x = block.x;
  const double spacing = static_cast<double>(block.rows) / static_cast<double>(count);
  const auto share = hn::Set(d, weight / static_cast<T>((count + kGroup - 1) & -kGroup));
  for (int64_t r = 0; r < count; r += kGroup) {
    const auto row = [&](int k) HWY_ATTR {
      // Starting at 0, many would often lie on one edge of an image.
      const auto index = static_cast<double>(r + k < count ? r + k : r) + 0.5;
      return x.row<const S>(static_cast<int64_t>(index * spacing));
    };
    const S *const row0 = row(0), *const row1 = row(1), *const row2 = row(2), *const row3 = row(3);
    const auto with_group = [&](int64_t c) HWY_ATTR {
      const auto sum = hn::Add(hn::Add(load(d, row0 + c), load(d, row1 + c)),
                               hn::Add(load(d, row2 + c), load(d, row3 + c)));
      return hn::MulAdd(sum, share, load(d, means + c));
    };
    const auto end = with_group(cols - n);  // which may overlap the vector before it
    for (int64_t c = 0; c < cols - n; c += n) store(d, with_group(c), means + c);
    store(d, end, means + cols - n);
  }
}

// The means of so many vectors, `spacing` elements apart, in each of some rows.
HWY_NOINLINE void sample_vectors(const Block& block, int64_t first, int64_t count, int64_t vectors,
                                 int64_t spacing, void* means) {
  with_storage(block.type, [&](auto s) HWY_ATTR {
    using T = Compute<decltype(s)>;
    const int64_t batch = RowSums<T>::batch() / kBatchParts;
    for (int64_t r = 0; r < count; r += batch) {
      sample_rows_as<decltype(s)>({block.x.row(first + r), block.x.pitch},
                                  std::min(batch, count - r), vectors, spacing,
                                  static_cast<T*>(means) + r);
    }
  });
}

}  // namespace

void sample_rows(const Block& block, int64_t first, int64_t count, bool of_images, void* means) {
  const int64_t size =
      of_images ? std::clamp(block.cols / kImageShare, kRowSample, kSampleSize) : kRowSample;
  with_compute(compute_type(block.type), [&](auto t) HWY_ATTR {
    const int64_t n = lanes_of(Tag<decltype(t)>()), all = block.cols / n;
    const int64_t vectors = std::clamp<int64_t>(size / n, 1, all);
    // From the first to the last. A power of two between them would follow one edge of an image.
    const int64_t step = of_images && vectors > 1 ? (all - 1) / (vectors - 1) : 1;
    sample_vectors(block, first, count, vectors, step * n, means);
  });
}

void sample_pivots(const Block& block, int64_t size, double weight) {
  with_storage(block.type, [&](auto s) HWY_ATTR {
    using T = Compute<decltype(s)>;
    const Tag<T> d;
    const int64_t n = lanes_of(d), batch = RowSums<T>::batch();
    T* const pivots = block.scales.row<T>(kPivot);
    if (block.slots == By::kColumn) {
      sample_columns<decltype(s)>(block, size, static_cast<T>(weight), pivots);
    } else {
      const int64_t vectors = std::min(size + n - 1, block.cols) / n,
                    spacing = block.cols / vectors;
      for (int64_t r = 0; r < block.rows; r += batch) {
        const int64_t count = std::min(batch, block.rows - r);
        T means[RowSums<T>::kBatch + hn::MaxLanes(d)];
        sample_vectors(block, r, count, vectors, spacing, means);
        for (int64_t i = 0; i < count; i += n) {
          const auto mean = hn::IfThenElseZero(first_lanes(d, count - i), load(d, means + i));
          store(d, hn::MulAdd(mean, hn::Set(d, static_cast<T>(weight)), load(d, pivots + r + i)),
                pivots + r + i);
        }
      }
    }
    for (int64_t i = 0, slots = block.slot_count(); i < slots; i += n) {
      const auto mean = load(d, pivots + i);
      store(d, hn::IfThenElseZero(hn::IsFinite(mean), mean), pivots + i);
    }
  });
}

}  // namespace axn::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
