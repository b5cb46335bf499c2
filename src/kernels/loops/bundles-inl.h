// The order in which the loops that go down columns take a block's rows, and prefetch them.
#if defined(AXN_BUNDLES_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef AXN_BUNDLES_INL_H
#undef AXN_BUNDLES_INL_H
#else
#define AXN_BUNDLES_INL_H
#endif

#include <utility>

#include "kernels/loops/row-inl.h"

HWY_BEFORE_NAMESPACE();
namespace axn::HWY_NAMESPACE {

// The rows that one accumulator of a column takes.
inline constexpr int64_t kChain = 8;
static_assert(kChain == kStrands);

// Loops that go down columns take up to kChain rows in each *bundle*. In a large block they come
// from as many *strands*, each read in order, which Intel's memory serves a third faster than one.
// Without strands, a loop that adds nothing up may ask for another height.
class Bundles {
 public:
  // Every such loop would otherwise have a copy.
  HWY_NOINLINE explicit Bundles(const Block& block, bool in_strands = true, int64_t height = kChain)
      : rows_(block.rows), count_((rows_ + kChain - 1) / kChain) {
    if (!in_strands || !has_strands(rows_, block.x.pitch, block.type)) {
      spacing_ = taken_ = height, count_ = (rows_ + height - 1) / height;
      return;
    }
    // An odd length keeps long strands from sharing the same few sets of L1.
    if (rows_ > 8 * kChain) count_ |= 1;
    step_ = count_, spacing_ = 1;
  }

  HWY_INLINE int64_t count() const { return count_; }
  HWY_INLINE int64_t first_row(int64_t bundle) const { return bundle * spacing_; }
  // From one row of a bundle to the next.
  HWY_INLINE int64_t step() const { return step_; }
  // It must be asked in order.
  HWY_INLINE int64_t rows_in(int64_t bundle) {
    while (first_row(bundle) + (taken_ - 1) * step_ >= rows_) --taken_;
    return taken_;
  }

 private:
  const int64_t rows_;
  int64_t count_, step_ = 1, spacing_ = kChain, taken_ = kChain;
};

// Rows that lie whole pages apart share their sets of L1, which have too few ways for a bundle of
// every operand. With backward's three, half a page does it. Fewer rows at a time then gain up to a
// quarter, unless they are the streams that keep memory busy.
HWY_INLINE bool rows_collide(const Block& block, Pass pass) {
  const int64_t period = pass == Pass::kBackward ? 2048 : 4096;
  return ((block.x.pitch | block.out.pitch) & (period - 1)) == 0 &&
         (block.in_order || (block.ahead == 0 && !block.streams));
}

// For a loop that writes. Each bundle loads its columns' scales anew, so it takes all rows at once
// where the order cannot matter: in rows of one group, and in a block that L1 holds.
template <typename S, bool kUnzipped>
HWY_NOINLINE Bundles bundles_to_write(const Block& block, Pass pass, bool far) {
  constexpr int64_t kInL1 = 4096;
  // Twice the rows halve the cost of unzipping. More gain nothing where they lie a page apart.
  int64_t height = kUnzipped ? 2 * kChain : kChain;
  // In 16 bits the scales cost as much as the collisions.
  if (sizeof(S) > 2 && rows_collide(block, pass)) {
    height = kChain / 2;
  } else if (!far && block.rows * block.cols <= kInL1) {
    height = block.rows;
  }
  if (block.cols == Cut<Compute<S>>::group()) height = block.rows;
  // In cache, 16-bit rows are written a twentieth faster in order.
  return Bundles(block, /*in_strands=*/!block.in_order && (sizeof(S) > 2 || far), height);
}

// Bundles from less code, for a loop that never takes strands.
class AdjacentBundles {
 public:
  HWY_INLINE explicit AdjacentBundles(const Block& block) : rows_(block.rows) {}

  HWY_INLINE int64_t count() const { return (rows_ + kChain - 1) / kChain; }
  static HWY_INLINE int64_t first_row(int64_t bundle) { return bundle * kChain; }
  static HWY_INLINE int64_t step() { return 1; }
  HWY_INLINE int64_t rows_in(int64_t bundle) const {
    return std::min(kChain, rows_ - first_row(bundle));
  }

 private:
  const int64_t rows_;
};

// A loop that goes down a bundle of wide rows jumps about in memory. If the CPU prefers order, it
// prefetches one address after another all the same, which gains Zen 5 up to a sixth.
template <class F, bool kMayReorder = true>
class Lead {
 public:
  HWY_INLINE Lead(const Block& block, int64_t step)
      : ahead_(block.ahead),
        reorders_(kMayReorder && !F::kGuarded && !kFrugal && block.in_order && step == 1 &&
                  block.x.pitch == block.cols * kSize) {}

  HWY_INLINE void begin(const std::byte* bundle) {
    next_ = reinterpret_cast<intptr_t>(bundle) + ahead_;
  }

  // Bytes from the row's inputs to the kVectors that it should ask for now.
  template <int kVectors = kGroup, class AnyRow>
  HWY_INLINE int64_t from(const AnyRow& row) {
    if (!reorders_) return ahead_;
    const int64_t bytes = kVectors * lanes_of(Tag<typename F::T>()) * kSize;
    return std::exchange(next_, next_ + bytes) - reinterpret_cast<intptr_t>(row.x.get());
  }

 private:
  static constexpr int64_t kSize = sizeof(typename F::S);
  const int64_t ahead_;
  const bool reorders_;
  intptr_t next_ = 0;
};

}  // namespace axn::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
