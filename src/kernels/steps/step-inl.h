// The loop under every elementwise step.
#if defined(AXN_STEP_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef AXN_STEP_INL_H
#undef AXN_STEP_INL_H
#else
#define AXN_STEP_INL_H
#endif

#include "kernels/entries-inl.h"
#include "kernels/loops/map-inl.h"

HWY_BEFORE_NAMESPACE();
namespace axn::HWY_NAMESPACE {

// Writes each row of `out`. `in_row(r)` returns that row's function from a column to its vector.
template <typename S, class InRow>
HWY_INLINE void transform(const Block& shared, const Rows out, const InRow& in_row) {
  const int64_t rows = shared.rows, cols = shared.cols;
  const int64_t group = kGroup * lanes_of(Tag<Compute<S>>());
  const Stores stores;
  const RowWriter<S> writer(cols);
  for (int64_t r = 0; r < rows; ++r) {
    const auto value = in_row(r);
    S* const row = out.row<S>(r);
    for (int64_t c = 0; c < writer.grouped(); c += group) {
      writer.template write_group<false>(row, c, stores, value);
    }
    if (writer.has_rest()) writer.write_rest(row, value);
  }
}

// A row of a Field, as a function from a column to its vector.
template <class D, typename S = hn::TFromD<D>>
HWY_INLINE auto field_row(D d, const Field& field, int64_t r) {
  return [d, row = field.row<const S>(r), columns = field.columns](int64_t c)
             HWY_ATTR { return load(d, row + (c & columns)); };
}

}  // namespace axn::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
