// The loops that write y or dx row by row. They may write in place of an input.
#if defined(AXN_MAP_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef AXN_MAP_INL_H
#undef AXN_MAP_INL_H
#else
#define AXN_MAP_INL_H
#endif

#include "kernels/loops/sum-inl.h"

HWY_BEFORE_NAMESPACE();
namespace axn::HWY_NAMESPACE {

// The y or dx of a Row, as a function from a column to its vector.
template <Pass kPass, class AnyRow>
struct RowValues {
  template <class... Vs>
  HWY_INLINE void find(int64_t c, Vs&... vs) const {
    if constexpr (kPass == Pass::kForward) {
      row.output(c, vs...);
    } else {
      row.gradient(c, vs...);
    }
  }
  HWY_INLINE auto operator()(int64_t c) const {
    typename AnyRow::V v;
    find(c, v);
    return v;
  }

  const AnyRow& row;
};

template <Pass kPass, class AnyRow>
HWY_INLINE RowValues<kPass, AnyRow> values_of(const AnyRow& row) {
  return {row};
}

// Finds the first group of any such function.
template <class Value, class V>
HWY_INLINE void find_group(const Value& value, V& v0, V& v1, V& v2, V& v3) {
  const int64_t n = lanes_of(Tag<hn::TFromV<V>>());
  v0 = value(0), v1 = value(n), v2 = value(2 * n), v3 = value(3 * n);
}
template <Pass kPass, class AnyRow, class V>
HWY_INLINE void find_group(const RowValues<kPass, AnyRow>& values, V& v0, V& v1, V& v2, V& v3) {
  values.find(0, v0, v1, v2, v3);
}

// Writes the parts of a row, where `value(c)` counts its columns from the start of the part.
// Unless it is `kInGroups`, the rest is the whole row.
template <typename S, bool kUnzipped = false, bool kInGroups = true>
class RowWriter {
 public:
  using T = Compute<S>;
  using D = Tag<T>;
  using V = hn::Vec<D>;

  HWY_INLINE explicit RowWriter(const Block& block, bool often_zero = false)
      : stores_(block.narrow, often_zero) {}

  // Loops in cache pay for one test. If it is `far`, this calls fetch(), and may stream.
  template <class Value, class Fetch>
  HWY_INLINE void write_group(S* out, const Value& value, bool far, bool streams,
                              const Fetch& fetch) const {
    V v0, v1, v2, v3;
    find_group(value, v0, v1, v2, v3);
    if (far) fetch();
    stores_.store_four(D(), v0, v1, v2, v3, out, far && streams);
  }

  // The last vector of a rest may overlap what is written before it, so this comes first in a row.
  template <class Value>
  static HWY_INLINE V read_end(const Cut<T>& cut, const Value& value) {
    return cut.has_rest() ? value(cut.cols - lanes_of(D())) : hn::Zero(D());
  }

  template <class Value>
  HWY_INLINE void write_rest(S* out, const Cut<T>& cut, const Value& value, V end,
                             bool streams) const {
    const D d;
    const int64_t n = lanes_of(d), last = cut.last();
    if constexpr (PairStores<S>::kJoint && kInGroups) {
      const int64_t c = last > n ? 2 * n : 0;
      if (c > 0) stores_.store_both(d, value(0), value(n), out);
      stores_.store_apart(d, c < last ? value(c) : end, end, out + std::min(c, last), out + last);
    } else {
      const bool bypasses = PairStores<S>::kStreamsOne && HWY_UNLIKELY(streams) && last % n == 0;
      for (int64_t c = 0; c < last; c = opaque(c) + n) {
        const V v = value(c);
        bypasses ? stores_.stream(d, v, out + c) : store(d, v, out + c);
      }
      bypasses ? stores_.stream(d, end, out + last) : store(d, end, out + last);
    }
  }

  // For a Row that holds its kVectors. The last piece of a streamed row may have fewer columns.
  template <int kVectors, class Value>
  HWY_INLINE void write_unrolled(S* out, int64_t cols, const Value& value, bool streams) const {
    const D d;
    const int64_t n = lanes_of(d), last = cols - n, before = (kVectors - 2) * n;
    const auto end = value((kVectors - 1) * n);
    if (PairStores<S>::kStreamsOne && HWY_UNLIKELY(streams) && cols == kVectors * n) {
      HWY_UNROLL(8)
      for (int k = 0; k + 1 < kVectors; ++k) stores_.stream(d, value(k * n), out + k * n);
      return stores_.stream(d, end, out + last);
    }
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
  const PairStores<S, kUnzipped> stores_;
};

// Guarded loops mostly serve masks.
template <class F, Pass kPass>
HWY_INLINE bool is_often_zero(const Block& block) {
  return F::kGuarded || (F::kFused && kPass == Pass::kForward && block.clamps);
}

template <class F, Pass kPass>
struct WriterFor : RowWriter<Output<F, kPass>, F::kUnzipped, F::kInGroups> {
  HWY_INLINE explicit WriterFor(const Block& block)
      : RowWriter<Output<F, kPass>, F::kUnzipped, F::kInGroups>(block,
                                                                is_often_zero<F, kPass>(block)) {}
};

// What a loop that writes does about memory beyond the caches.
struct Reach {
  HWY_INLINE Reach(int64_t inputs, int64_t out, bool bypasses)
      : ahead(inputs), out_ahead(out), streams(bypasses) {}
  HWY_INLINE explicit Reach(const Block& block)
      : Reach(block.ahead, block.out_ahead, block.streams) {}

  template <Pass kPass, int kVectors = kGroup, int kRows = 1, class AnyRow>
  HWY_INLINE void prefetch(const AnyRow& row) const {
    const auto apart = [&](const auto& cursor)
                           AXN_ALWAYS { return kRows > 1 ? row.to_next_strand(cursor) : 0; };
    if (ahead != 0) prefetch_inputs<kPass, kVectors, kRows>(row, ahead, apart(row.x));
    if (row.adds()) row.addend.template prefetch<kVectors, kRows>(ahead, apart(row.addend));
    if (out_ahead != 0) row.out.template prefetch<kVectors, kRows>(out_ahead, apart(row.out));
  }

  const int64_t ahead, out_ahead;
  const bool streams;
  const bool fetches = opaque(ahead | out_ahead) != 0;
  const bool far = opaque(ahead | out_ahead | int64_t{streams}) != 0;
};

// Writes some rows, and leaves `row` at the next.
template <class F, Pass kPass>
HWY_INLINE void map_onwards(Row<F, kPass>& row, int64_t count, const Cut<typename F::T>& cut,
                            const Reach& reach, const WriterFor<F, kPass>& writer) {
  const auto value = values_of<kPass>(row);
  const auto fetch = [&]() AXN_ALWAYS { reach.prefetch<kPass>(row); };
  for (; count != 0; --count, row.next_row(cut.grouped)) {
    row.begin();
    const auto end = writer.read_end(cut, value);
    for (int64_t k = cut.groups; k != 0; --k, row.walk(cut.group())) {
      writer.write_group(row.out.get(), value, reach.far, reach.streams, fetch);
    }
    if (!cut.has_rest()) continue;
    if (reach.far) fetch();
    writer.write_rest(row.out.get(), cut, value, end, reach.streams);
  }
}

// The same as a call, whose code the passes and the row kernels share.
template <class F, Pass kPass>
AXN_LOOP void map_rows(const Block& block, int64_t first, int64_t count, int64_t ahead,
                       int64_t out_ahead) {
  Row<F, kPass> row(block, first);
  map_onwards(row, count, Cut<typename F::T>(block.cols, F::kInGroups),
              Reach(ahead, out_ahead, block.streams), WriterFor<F, kPass>(block));
}

// Writes a row that holds its kVectors, and goes to the next.
template <int kVectors, class F, Pass kPass, class Writer>
HWY_INLINE void map_unrolled_row(Row<F, kPass, kVectors, true>& row, int64_t cols,
                                 const Reach& reach, const Writer& writer) {
  row.begin();
  if (HWY_UNLIKELY(reach.far)) reach.prefetch<kPass, kVectors>(row);
  writer.template write_unrolled<kVectors>(row.out.get(), cols, values_of<kPass>(row),
                                           reach.streams);
  row.next_row();
}

template <class F, Pass kPass, int kVectors>
AXN_LOOP void map_unrolled_rows(const Block& block) {
  const Reach reach(block);
  const RowWriter<Output<F, kPass>> writer(block);
  const int64_t cols = block.cols;
  WholeRow<F, kPass, kVectors> row(block, 0);
  for (int64_t k = block.rows; k != 0; --k) map_unrolled_row<kVectors>(row, cols, reach, writer);
}

// Writes all rows, which have kVectors vectors, or any length if that is 0.
template <class F, Pass kPass, int kVectors>
HWY_INLINE void map_each_row(const Block& block) {
  if constexpr (kVectors == 0) {
    map_rows<F, kPass>(block, 0, block.rows, block.ahead, block.out_ahead);
  } else {
    map_unrolled_rows<F, kPass, kVectors>(block);
  }
}

}  // namespace axn::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
