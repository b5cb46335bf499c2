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
template <typename S, bool kPrefetches = false, class InRow>
HWY_INLINE void transform(const Block& shared, const Rows out, const InRow& in_row) {
  using T = Compute<S>;
  const int64_t rows = shared.rows, cols = shared.cols, group = kGroup * lanes_of(Tag<T>());
  const std::array<Rows, 2> upcoming = shared.upcoming;
  const RowWriter<S> writer(cols);
  for (int64_t r = 0; r < rows; ++r) {
    const auto value = in_row(r);
    const auto fetch = [&](int64_t c) HWY_ATTR {
      for (const Rows& next : upcoming) {
        if (kPrefetches && next.data != nullptr)
          prefetch<kGroup>(next.row<T>(0), r * next.pitch + c * int64_t{sizeof(T)});
      }
    };
    for (int64_t c = 0; c < writer.grouped(); c += group) {
      fetch(c);
      writer.write_group(out.row<S>(r), c, value);
    }
    if (!writer.has_rest()) continue;
    fetch(cols - group);
    writer.write_rest(out.row<S>(r), value);
  }
}

}  // namespace axn::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
