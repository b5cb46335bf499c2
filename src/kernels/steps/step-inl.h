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
// If it `streams`, the rows must start at cache lines.
template <typename S, bool kPrefetches = false, bool kInGroups = true, class InRow>
HWY_INLINE void transform(const Block& shared, const Rows out, const InRow& in_row,
                          bool streams = false) {
  using T = Compute<S>;
  using Fetched = std::conditional_t<sizeof(S) == 1, T, S>;  // bytes are made from wide inputs
  // Steps in f64 are too rare for the size of groups, which gain them a sixth at most.
  const Cut<T> cut(shared.cols, kInGroups && !kFrugal && sizeof(T) == 4);
  const int64_t rows = shared.rows;
  const std::array<Rows, 2> upcoming = shared.upcoming;
  const bool far =
      streams || (kPrefetches && (upcoming[0].data != nullptr || upcoming[1].data != nullptr));
  const RowWriter<S> writer(shared);
  for (int64_t r = 0; r < rows; ++r) {
    const auto in_whole_row = in_row(r);
    S* const to = out.row<S>(r);
    int64_t c = 0;
    const auto value = [&](int64_t more) AXN_ALWAYS { return in_whole_row(c + more); };
    const Cursor<const Fetched> one(upcoming[0], r), other(upcoming[1], r);
    const auto fetch = [&]() AXN_ALWAYS {
      if (upcoming[0].data != nullptr) one.prefetch(c * int64_t{sizeof(Fetched)});
      if (upcoming[1].data != nullptr) other.prefetch(c * int64_t{sizeof(Fetched)});
    };
    const auto end = writer.read_end(cut, value);
    for (; c < cut.grouped; c += cut.group())
      writer.write_group(to + c, value, far, streams, fetch);
    if (!cut.has_rest()) continue;
    if (far) fetch();
    writer.write_rest(to + c, cut, value, end, streams);
  }
}

}  // namespace axn::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
