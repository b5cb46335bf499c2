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

// Writes one row: first its groups of vectors, which another loop may ask for, and then the rest.
template <class F>
class RowWriter {
 public:
  using S = typename F::S;
  using D = Tag<typename F::T>;

  HWY_INLINE RowWriter(S* out, int64_t cols, Stores stores)
      : out_(out), cols_(cols), stores_(stores) {
    const int64_t n = lanes_of(D());
    if (stores.stream) head_ = (-reinterpret_cast<uintptr_t>(out) & (kCacheLine - 1)) / sizeof(S);
    // A ragged row keeps back a whole vector, which its last one overlaps and must read first.
    const int64_t body = cols - head_;
    grouped_ = std::max<int64_t>((body & (n - 1)) == 0 ? body : body - n, 0) & -(kGroup * n);
  }

  int64_t grouped() const { return grouped_; }

  // For each multiple of a group's length below grouped().
  template <class Value>
  HWY_INLINE void write_group(int64_t c, const Value& value) const {
    const int64_t n = lanes_of(D());
    c += head_;
    store_pair(D(), value(c), value(c + n), out_ + c, stores_);
    store_pair(D(), value(c + 2 * n), value(c + 3 * n), out_ + c + 2 * n, stores_);
  }

  template <class Value>
  HWY_INLINE void write_rest(const Value& value) const {
    if (grouped_ == cols_) return;
    const D d;
    const int64_t n = lanes_of(d), last = cols_ - n;
    const auto end = value(last);
    for (int64_t c = head_ > 0 ? 0 : grouped_; c < last;) {
      store(d, value(c), out_ + c);
      c = c < head_ && c + n >= head_ ? head_ + grouped_ : c + n;
    }
    store(d, end, out_ + last);
  }

 private:
  S* const out_;
  const int64_t cols_;
  const Stores stores_;
  int64_t head_ = 0;  // the elements before the first cache line, if the stores stream
  int64_t grouped_;
};

// Prefetches for kVectors vectors. Lines that are streamed are not read first.
template <int kVectors, bool kBackward, class F>
HWY_INLINE void prefetch_for_map(const Block& block, const Row<F>& row, int64_t c) {
  if (block.ahead == 0) return;
  prefetch<kVectors>(row.x() + c, block.ahead);
  if (kBackward) prefetch<kVectors>(row.dy() + c, block.ahead);
  if (block.out_ahead != 0) prefetch<kVectors>(row.out() + c, block.out_ahead);
}

template <class F, bool kBackward, class Value>
HWY_INLINE void write_row(const Block& block, const Row<F>& row, Stores stores,
                          const Value& value) {
  const int64_t group = kGroup * lanes_of(Tag<typename F::T>());
  const RowWriter<F> writer(row.out(), block.cols, stores);
  for (int64_t c = 0; c < writer.grouped(); c += group) {
    prefetch_for_map<kGroup, kBackward>(block, row, c);
    writer.write_group(c, value);
  }
  if (writer.grouped() == block.cols) return;
  prefetch_for_map<kGroup, kBackward>(block, row, block.cols - group);
  writer.write_rest(value);
}

// Writes two rows side by side, which may be the same one, so that what they share is loaded once.
// `fetch(c)` prefetches for a pair of vectors of each.
template <class F, class Value, class Fetch>
HWY_INLINE void map_pair(const Row<F>& upper, const Row<F>& lower, int64_t cols, Stores stores,
                         const Value& value, const Fetch& fetch) {
  const Tag<typename F::T> d;
  const int64_t n = lanes_of(d), last = cols - n;
  const int64_t paired = ((cols & (n - 1)) == 0 ? cols : last) & -(2 * n);
  int64_t c = 0;
  for (; c < paired; c += 2 * n) {
    fetch(c);
    const auto upper0 = value(upper, c), lower0 = value(lower, c);
    const auto upper1 = value(upper, c + n), lower1 = value(lower, c + n);
    store_pair(d, upper0, upper1, upper.out() + c, stores);
    store_pair(d, lower0, lower1, lower.out() + c, stores);
  }
  if (c == cols) return;
  fetch(last);
  // The last vector may overlap the one before it, and so is read first.
  const auto upper_end = value(upper, last), lower_end = value(lower, last);
  for (; c < last; c += n) {
    const auto above = value(upper, c), below = value(lower, c);
    store(d, above, upper.out() + c);
    store(d, below, lower.out() + c);
  }
  store(d, upper_end, upper.out() + last);
  store(d, lower_end, lower.out() + last);
}

template <class F, bool kBackward, class Value>
HWY_INLINE void map_block(const Block& block, const Value& value) {
  const Stores stores{block.streams};
  if constexpr (F::kSlots == By::kRow) {
    for (int64_t r = 0; r < block.rows; ++r) {
      const Row<F> row(block, r);
      write_row<F, kBackward>(block, row, stores,
                              [&](int64_t c) HWY_ATTR { return value(row, c); });
    }
  } else {
    for (int64_t r = 0; r < block.rows; r += 2) {
      const Row<F> upper(block, r), lower(block, std::min(r + 1, block.rows - 1));
      map_pair(upper, lower, block.cols, stores, value, [&](int64_t c) HWY_ATTR {
        prefetch_for_map<2, kBackward>(block, upper, c);
        prefetch_for_map<2, kBackward>(block, lower, c);
      });
    }
  }
}

}  // namespace axn::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
