// The loops that write a block, where `value(row, c)` is the vector at column c. They may write in
// place of an input.
#if defined(AXN_MAP_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef AXN_MAP_INL_H
#undef AXN_MAP_INL_H
#else
#define AXN_MAP_INL_H
#endif

#include "kernels/loops/sum-inl.h"

HWY_BEFORE_NAMESPACE();
namespace axn::HWY_NAMESPACE {

// Writes rows of one length: first their groups of vectors, which another loop may ask for, and
// then the rest.
template <typename S>
class RowWriter {
 public:
  using D = Tag<Compute<S>>;

  HWY_INLINE explicit RowWriter(int64_t cols) : cols_(cols), grouped_(grouped_of(cols)) {}

  // Makes the groups of a row start at its first cache line, as streaming needs.
  HWY_INLINE void align_to(const S* out) {
    head_ = (0 - reinterpret_cast<uintptr_t>(out)) % kCacheLine / sizeof(S);
    grouped_ = grouped_of(cols_ - head_);
  }

  int64_t head() const { return head_; }
  int64_t grouped() const { return grouped_; }
  bool has_rest() const { return grouped_ != cols_; }

  // For each multiple of a group's length below grouped(), plus head().
  template <class Value>
  HWY_INLINE void write_group(S* out, int64_t c, const Value& value, bool stream = false) const {
    const int64_t n = lanes_of(D());
    const auto first = value(c), second = value(c + n);
    stores_.store_both(D(), first, second, out + c, stream);
    const auto third = value(c + 2 * n), fourth = value(c + 3 * n);
    stores_.store_both(D(), third, fourth, out + c + 2 * n, stream);
  }

  // The last vector may overlap the one before it, and so is read first.
  template <class Value>
  HWY_INLINE void write_rest(S* out, const Value& value) const {
    const D d;
    const int64_t n = lanes_of(d), last = cols_ - n;
    const auto end = value(last);
    if constexpr (PairStores<S>::kJoint) {
      const int64_t before = std::max(last - n, grouped_);
      const auto before_end = value(before);
      for (int64_t c = grouped_; c < before; c += 2 * n) {
        stores_.store_both(d, value(c), value(c + n), out + c);
      }
      stores_.store_apart(d, before_end, end, out + before, out + last);
    } else {
      int64_t c = head_ > 0 ? 0 : grouped_;
      // Once for what follows the groups, and before that for the head if there is one.
      for (int64_t stop = head_ > 0 ? head_ : last;; c = head_ + grouped_, stop = last) {
        for (; c < stop; c += n) store(d, value(c), out + c);
        if (HWY_LIKELY(stop == last)) break;
      }
      store(d, end, out + last);
    }
  }

  // For a row of more than kVectors - 1 vectors. One that is streamed must be whole lines.
  template <int kVectors, class Value>
  HWY_INLINE void write_unrolled(S* out, const Value& value, bool stream) const {
    const D d;
    const int64_t n = lanes_of(d), last = cols_ - n, before = (kVectors - 2) * n;
    if (HWY_UNLIKELY(stream)) {
      for (int64_t c = 0; c < cols_; c += n) stores_.stream(d, value(c), out + c);
      return;
    }
    const auto end = value(last);
    HWY_UNROLL(4)
    for (int k = 0; k + 2 < kVectors; k += 2) {
      stores_.store_both(d, value(k * n), value(k * n + n), out + k * n);
    }
    if constexpr (kVectors % 2 == 0) {
      stores_.store_apart(d, value(before), end, out + before, out + last);
    } else {
      stores_.store_apart(d, end, end, out + last, out + last);
    }
  }

 private:
  // A ragged row keeps back a whole vector, which its last one overlaps and must read first.
  static HWY_INLINE int64_t grouped_of(int64_t length) {
    const int64_t n = lanes_of(D());
    return std::max<int64_t>((length & (n - 1)) == 0 ? length : length - n, 0) & -(kGroup * n);
  }

  const PairStores<S> stores_;
  const int64_t cols_;
  int64_t grouped_;
  int64_t head_ = 0;
};

// Only the compute types are streamed, which spares the other loops the code.
template <class F>
HWY_INLINE bool streams(const Block& block) {
  return std::is_same_v<typename F::S, typename F::T> && block.streams;
}

// Prefetches for kVectors vectors. Lines that are streamed are not read first.
template <int kVectors, bool kBackward, class F>
HWY_INLINE void prefetch_for_map(const Block& block, const Row<F>& row, int64_t c) {
  if (block.ahead == 0) return;
  prefetch<kVectors>(row.x() + c, block.ahead);
  if (kBackward) prefetch<kVectors>(row.dy() + c, block.ahead);
  if (F::kFused && block.addend.data != nullptr) prefetch<kVectors>(row.addend() + c, block.ahead);
  if (block.out_ahead != 0) prefetch<kVectors>(row.out() + c, block.out_ahead);
}

template <class F, bool kBackward, class Value>
HWY_INLINE void map_rows(const Block& block, const Value& value) {
  const int64_t group = kGroup * lanes_of(Tag<typename F::T>());
  RowWriter<typename F::S> writer(block.cols);
  Row<F> row(block, 0);
  const auto at = [&](int64_t c) HWY_ATTR { return value(row, c); };
  for (int64_t r = 0; r < block.rows; ++r, row.advance()) {
    row.load_lines();
    if (HWY_UNLIKELY(streams<F>(block))) writer.align_to(row.out());
    for (int64_t c = 0; c < writer.grouped(); c += group) {
      prefetch_for_map<kGroup, kBackward>(block, row, c);
      writer.write_group(row.out(), writer.head() + c, at, streams<F>(block));
    }
    if (!writer.has_rest()) continue;
    prefetch_for_map<kGroup, kBackward>(block, row, block.cols - group);
    writer.write_rest(row.out(), at);
  }
}

// Writes two rows side by side, which may be the same one, so that what they share is loaded once.
// `fetch(c)` prefetches for a pair of vectors of each.
template <class F, class Value, class Fetch>
HWY_INLINE void map_pair(const Block& block, const Row<F>& upper, const Row<F>& lower,
                         const PairStores<typename F::S>& stores, const Value& value,
                         const Fetch& fetch) {
  const Tag<typename F::T> d;
  const int64_t n = lanes_of(d), cols = block.cols, last = cols - n;
  const int64_t paired = ((cols & (n - 1)) == 0 ? cols : last) & -(2 * n);
  int64_t c = 0;
  for (; c < paired; c += 2 * n) {
    fetch(c);
    const auto upper0 = value(upper, c), lower0 = value(lower, c);
    const auto upper1 = value(upper, c + n), lower1 = value(lower, c + n);
    stores.store_both(d, upper0, upper1, upper.out() + c, streams<F>(block));
    stores.store_both(d, lower0, lower1, lower.out() + c, streams<F>(block));
  }
  if (c == cols) return;
  fetch(last);
  // The last vector may overlap the one before it, and so is read first.
  const auto upper_end = value(upper, last), lower_end = value(lower, last);
  for (; c < last; c += n) {
    stores.store_apart(d, value(upper, c), value(lower, c), upper.out() + c, lower.out() + c);
  }
  stores.store_apart(d, upper_end, lower_end, upper.out() + last, lower.out() + last);
}

template <class F, bool kBackward, class Value>
HWY_INLINE void map_block(const Block& block, const Value& value) {
  if constexpr (F::kSlots == By::kRow) {
    map_rows<F, kBackward>(block, value);
  } else {
    const PairStores<typename F::S> stores;

    for (int64_t r = 0; r < block.rows; r += 2) {
      const Row<F> upper(block, r), lower(block, std::min(r + 1, block.rows - 1));
      map_pair(block, upper, lower, stores, value, [&](int64_t c) HWY_ATTR {
        prefetch_for_map<2, kBackward>(block, upper, c);
        prefetch_for_map<2, kBackward>(block, lower, c);
      });
    }
  }
}

}  // namespace axn::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
