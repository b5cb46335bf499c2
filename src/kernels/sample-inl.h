// The elements whose mean is a pivot.
#if defined(AXN_SAMPLE_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef AXN_SAMPLE_INL_H
#undef AXN_SAMPLE_INL_H
#else
#define AXN_SAMPLE_INL_H
#endif

#include "kernels/runs-inl.h"
#include "kernels/sets-inl.h"

HWY_BEFORE_NAMESPACE();
namespace axn::HWY_NAMESPACE {

// A sample's mean, or 0 if that is not finite.
template <class D>
HWY_INLINE hn::Vec<D> pivot_of(D d, hn::Vec<D> sum, hn::Vec<D> share) {
  const auto finite = hn::Le(hn::Abs(sum), hn::Set(d, std::numeric_limits<hn::TFromD<D>>::max()));
  return hn::IfThenElseZero(finite, hn::Mul(sum, share));
}

// All of a short row, or vectors spread evenly over a long one.
template <typename S>
class RowSample {
 public:
  HWY_INLINE explicit RowSample(int64_t cols) : cols_(cols) {}

  HWY_INLINE int64_t size() const { return std::min(cols_, vectors() * lanes()); }

  // kVectors is 0, or else the row's length in vectors, which spares a loop.
  template <int64_t kVectors = 0>
  HWY_INLINE hn::Vec<Tag<Compute<S>>> sum(const S* row) const {
    const Tag<Compute<S>> d;
    auto total = hn::IfThenZeroElse(first_lanes(d, seen_), load(d, row + last_));
    if constexpr (kVectors > 0) {
      for (int64_t i = 0; i < kVectors - 1; ++i) total = hn::Add(total, load(d, row + i * lanes()));
    } else if (cols_ > (vectors() - 1) * lanes()) {  // a loop of constant length
      for (int64_t i = 0; i < vectors() - 1; ++i) total = hn::Add(total, load(d, row + i * step_));
    } else {
      for (int64_t c = 0; c < last_; c += lanes()) total = hn::Add(total, load(d, row + c));
    }
    return total;
  }

 private:
  static HWY_INLINE int64_t lanes() { return lanes_of(Tag<Compute<S>>()); }
  static HWY_INLINE int64_t vectors() { return std::max<int64_t>(kSample / lanes(), kShortRow); }

  int64_t cols_;
  bool whole_ = cols_ <= vectors() * lanes();
  int64_t step_ = whole_ ? lanes() : cols_ / (vectors() * lanes()) * lanes();
  int64_t last_ = whole_ ? cols_ - lanes() : (vectors() - 1) * step_;
  int64_t seen_ = whole_ ? -cols_ & (lanes() - 1) : 0;  // lanes of the last vector
};

}  // namespace axn::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
