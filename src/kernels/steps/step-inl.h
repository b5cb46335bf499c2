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
  const RowWriter<S> writer(cols);
  for (int64_t r = 0; r < rows; ++r) writer.write_row(out.row<S>(r), in_row(r));
}

}  // namespace axn::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
