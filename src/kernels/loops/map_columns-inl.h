// The loops that write y or dx where each column has scales of its own, as in channels-last order.
// A few rows share each load of those. They may write in place of an input.
#if defined(AXN_MAP_COLUMNS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef AXN_MAP_COLUMNS_INL_H
#undef AXN_MAP_COLUMNS_INL_H
#else
#define AXN_MAP_COLUMNS_INL_H
#endif

#include "kernels/loops/map-inl.h"

HWY_BEFORE_NAMESPACE();
namespace axn::HWY_NAMESPACE {

// Goes down some rows, for each pair of vectors from column c on. The last vector may overlap the
// one before it. Of an odd number, the first makes a pair with itself.
template <class F, Pass kPass>
AXN_LOOP void map_pairs(const Block& block, int64_t first, int64_t count, int64_t c) {
  const Tag<typename F::T> d;
  const int64_t n = lanes_of(d), last = block.cols - n;
  const PairStores<Output<F, kPass>> stores(block.narrow);
  const Reach reach(block);
  for (int64_t left = (block.cols - c + n - 1) / n; left > 0; left = (left - 1) & -2) {
    const int64_t other = std::min(left % 2 == 0 ? c + n : c, last);
    Row<F, kPass, 1> one(block, first, c), two(block, first, other);
    for (int64_t k = count; k != 0; --k, one.next_row(), two.next_row()) {
      one.begin(), two.begin();
      if (reach.fetches) reach.prefetch<kPass, 2>(one);
      const auto some = values_of<kPass>(one)(0), more = values_of<kPass>(two)(0);
      if constexpr (PairStores<Output<F, kPass>>::kStreamsOne) {
        if (HWY_UNLIKELY(reach.streams) && last % n == 0) {
          stores.stream(d, some, one.out.get()), stores.stream(d, more, two.out.get());
          continue;
        }
      }
      stores.store_apart(d, some, more, one.out.get(), two.out.get());
    }
    c = other + n;
  }
}

// Writes the first `cols` columns of so many rows in each strand. Every load and store then follows
// one run of addresses, which the hardware prefetches better than a loop can. If `strand` is 1, it
// writes so many patches of adjacent rows instead.
template <class F, Pass kPass>
AXN_LOOP void map_patches(const Block& block, int64_t first, int64_t count, int64_t strand,
                          int64_t cols) {
  constexpr int kRows = kPatchRows<F>, kWide = kPatch / kRows;
  const Tag<typename F::T> d;
  const int64_t width = kWide * lanes_of(d);
  const PairStores<Output<F, kPass>, F::kUnzipped> stores(block.narrow,
                                                          is_often_zero<F, kPass>(block));
  const Reach reach(block);
  Row<F, kPass> row(block, first, 0, strand);
  const auto to = [&](int i) AXN_ALWAYS {
    const auto spot = row.template place<kPatch>(0, i);
    return row.out.get(spot.rows_down) + spot.c;
  };
  const int64_t step = strand == 1 ? kRows : 1;
  for (; count != 0; count = opaque(count) - 1, row.next_row(cols, step)) {
    for (int64_t left = cols; left != 0; left = opaque(left) - width, row.walk(width)) {
      if (HWY_UNLIKELY(reach.fetches)) reach.prefetch<kPass, kWide, kRows>(row);
      hn::Vec<decltype(d)> v0, v1, v2, v3, v4, v5, v6, v7;
      values_of<kPass>(row).find(0, v0, v1, v2, v3, v4, v5, v6, v7);
      if constexpr (kRows == 4) {
        stores.store_pairs(d, v0, v4, v1, v5, to(0), to(1), reach.streams);
        stores.store_pairs(d, v2, v6, v3, v7, to(2), to(3), reach.streams);
      } else {
        stores.store_pairs(d, v0, v2, v4, v6, to(0), to(4), reach.streams);
        stores.store_pairs(d, v1, v3, v5, v7, to(1), to(5), reach.streams);
      }
    }
  }
}

// Columns of one group keep all their scales and parameters in registers instead.
template <class F, Pass kPass>
AXN_LOOP void map_one_group(const Block& block) {
  const WriterFor<F, kPass> writer(block);
  const Reach reach(block);
  Row<F, kPass, kGroup> row(block, 0);
  for (int64_t k = block.rows; k != 0; --k, row.next_row()) {
    writer.write_group(row.out.get(), values_of<kPass>(row), reach.far, reach.streams,
                       [&]() AXN_ALWAYS { reach.prefetch<kPass>(row); });
  }
}

// Those loops for one form.
struct ColumnLoops {
  Pass pass;
  bool unzipped;  // are `patches` and `one_group`
  int64_t patch_rows;
  void (*patches)(const Block&, int64_t first, int64_t count, int64_t strand, int64_t cols);
  void (*pairs)(const Block&, int64_t first, int64_t count, int64_t c);
  void (*one_group)(const Block&) = nullptr;
  void (*rows)(const Block&, int64_t first, int64_t count, int64_t ahead,
               int64_t out_ahead) = nullptr;
};

template <class F, Pass kPass>
constexpr ColumnLoops column_loops() {
  using Grouped = std::conditional_t<F::kCanUnzip, Unzipped<F>, F>;
  ColumnLoops loops{kPass, F::kCanUnzip, kPatchRows<F>, map_patches<Grouped, kPass>,
                    map_pairs<F, kPass>};
  // It gains up to a sixth, which repays its size only in the usual forms.
  using S = typename F::S;
  if constexpr (F::kParameters == By::kColumn && std::is_same_v<S, typename F::Y> &&
                !std::is_same_v<S, double> && !kFrugal) {
    loops.one_group = map_one_group<Grouped, kPass>;
  }
  if constexpr (kWritesColumnsByRow<F>) loops.rows = map_rows<F, kPass>;
  return loops;
}

void map_columns(const Block& block, const ColumnLoops& loops);

template <class F, Pass kPass>
void map_block(const Block& block) {
  // A guarded loop has too many operands to gain by sharing some of them.
  if constexpr (F::kSlots == By::kRow || F::kGuarded) {
    with_vectors<F, kPass, most_unrolled_in_passes<F, kPass>()>(
        block, [&](auto vectors) AXN_ALWAYS { map_each_row<F, kPass, vectors>(block); });
  } else {
    map_columns(block, column_loops<F, kPass>());
  }
}

}  // namespace axn::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
