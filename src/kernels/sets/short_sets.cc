// The scales of sets that are a few elements down a column, or down a few. For those, the general
// arithmetic in double would take several times as long as the loops, and their few roundings leave
// room for f32.
#include "kernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/sets/short_sets.cc"
#include <hwy/foreach_target.h>

#include "kernels/entries-inl.h"
#include "kernels/vec/storage-inl.h"

HWY_BEFORE_NAMESPACE();
namespace axn::HWY_NAMESPACE {
namespace {

// rstd = sqrt(count / (m2 + eps)), if a set's squares lie between `least` and `most`, or
// are `blank`. Nothing then comes near the ends of f32.
struct Formula {
  double count, eps, least, most, blank;
};

Formula formula_for(const Norm& norm, double size) {
  constexpr double kLeast = 0x1p-90, kMost = 0x1p120, kLargestEps = 0x1p90;
  if (norm.kind != Kind::kL2) {
    // Beside a real eps, 0 is as good.
    return {size, std::min(norm.eps, kLargestEps) * size, kLeast,
            norm.eps > kLargestEps ? 0 : kMost, norm.tiny_matters ? -1.0 : 0.0};
  }
  // L2 takes the larger of the two. That is their sum if m2 is 0, or is so much larger.
  constexpr double kDwarfs = 0x1p26;
  const double eps = std::min(norm.eps * norm.eps, kLargestEps);
  return {1, eps, std::max(kDwarfs * eps, kLeast), eps == kLargestEps ? 0 : kMost,
          eps < kLeast ? -1.0 : 0.0};
}

template <typename S>
HWY_NOINLINE bool scale_short_sets_as(const Block& block, const Norm& norm, int64_t slots,
                                      int64_t each, Rows scales) {
  // The hardware misses the stride of a load that goes down the rows. This gains up to a fifth.
  constexpr uintptr_t kAheadBytes = 512;
  const Tag<float> d;
  const Rows x = block.x;
  const int64_t n = lanes_of(d), rows = block.rows, cols = block.cols;
  const auto size = static_cast<double>(rows * each);
  const bool centred = norm.kind == Kind::kStandard;
  const Formula formula = formula_for(norm, size);
  const auto all = [d](double value) AXN_ALWAYS { return hn::Set(d, static_cast<float>(value)); };
  const auto zero = hn::Zero(d), share = all(1 / size);
  const auto count = all(formula.count), eps = all(formula.eps);
  const auto least = all(formula.least), most = all(formula.most), blank = all(formula.blank);

  // Leaves in each lane the total of its set's.
  const auto of_set = [&](hn::Vec<Tag<float>> v) AXN_ALWAYS {
    const Tag<int32_t> di;
    for (int32_t apart = 1; HWY_UNLIKELY(apart < each); apart *= 2) {
      const auto partners = hn::Xor(hn::Iota(di, 0), hn::Set(di, apart));
      v = hn::Add(v, hn::TableLookupLanes(v, hn::IndicesFromVec(d, partners)));
    }
    return v;
  };

  auto odd = first_lanes(d, 0);
  const auto valid = first_lanes(d, slots);  // only a block of one vector has lanes past its slots
  for (int64_t next = 0; next < cols; next += n) {
    const int64_t c = std::min(next, cols - n);
    auto pivot = zero;
    for (int64_t r = 0; centred && r < rows; ++r)
      pivot = hn::Add(pivot, load(d, x.row<const S>(r) + c));
    pivot = hn::Mul(of_set(pivot), share);

    // The squares take turns among four chains.
    auto sum = zero, squares0 = zero, squares1 = zero, squares2 = zero, squares3 = zero;
    for (int64_t r = 0; r < rows; ++r) {
      prefetch_line<Cache::kL1>(reinterpret_cast<uintptr_t>(x.row<const S>(r) + c) + kAheadBytes);
      const auto deviation = hn::Sub(load(d, x.row<const S>(r) + c), pivot);
      const auto longer = hn::MulAdd(deviation, deviation, squares0);
      sum = hn::Add(sum, deviation);
      squares0 = squares1, squares1 = squares2, squares2 = squares3, squares3 = longer;
    }
    const auto squares = of_set(hn::Add(hn::Add(squares0, squares1), hn::Add(squares2, squares3)));
    sum = of_set(sum);
    const auto offset = centred ? hn::Mul(sum, share) : zero;
    const auto m2 = hn::NegMulAdd(sum, offset, squares);
    const auto rstd = hn::Sqrt(hn::Div(count, hn::Add(m2, eps)));

    // The pivot is off only if the spread is a few ulps of the mean.
    const auto near = hn::Ge(m2, hn::Mul(squares, hn::Set(d, 0.99F)));
    const auto clear =
        hn::Or(hn::Gt(squares, least), hn::Eq(hn::Add(squares, hn::Abs(sum)), blank));
    const auto ordinary =
        hn::And(hn::And(near, clear),
                hn::Lt(hn::Add(squares, hn::Mul(hn::Abs(pivot), hn::Set(d, 0x1p30F))), most));
    odd = hn::Or(odd, hn::AndNot(ordinary, valid));
    const auto set = [&](ScaleRow row, hn::Vec<Tag<float>> value) HWY_ATTR {
      float* const at = scales.row<float>(row) + c;
      store(d, hn::IfThenElse(ordinary, value, load(d, at)), at);
    };
    set(kPivot, pivot), set(kRstd, rstd), set(kShift, hn::Neg(hn::Mul(offset, rstd)));
    set(kPrescale, hn::Set(d, 1));
    store(d, hn::IfThenElse(ordinary, offset, hn::Set(d, std::numeric_limits<float>::quiet_NaN())),
          scales.row<float>(kMeanG) + c);
  }
  return hn::AllFalse(d, odd);
}

}  // namespace

bool scale_short_sets(const Block& block, const Norm& norm, int64_t slots, int64_t each,
                      Rows scales) {
  return with_storage(block.type, [&](auto s) HWY_ATTR {
    if constexpr (std::is_same_v<decltype(s), double>) {
      return false;
    } else {
      return scale_short_sets_as<decltype(s)>(block, norm, slots, each, scales);
    }
  });
}

void slope_short_sets(const Block& block, const Norm& norm, Rows chains) {
  const Tag<float> d;
  const auto zero = hn::Zero(d),
             share = hn::Set(d, norm.kind == Kind::kL2 ? 1 : 1 / static_cast<float>(block.rows));
  const bool centred = norm.kind == Kind::kStandard;
  float *const sums = chains.row<float>(kSum), *const dots = chains.row<float>(kDot);
  float *const mean_g = block.scales.row<float>(kMeanG), *const mean_gx =
                                                             block.scales.row<float>(kMeanGx);
  for (int64_t c = 0, cols = block.cols; c < cols; c += lanes_of(d)) {
    store(d, centred ? hn::Mul(load(d, sums + c), share) : zero, mean_g + c);
    store(d, hn::Mul(load(d, dots + c), share), mean_gx + c);
    store(d, zero, sums + c), store(d, zero, dots + c);
  }
}

}  // namespace axn::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
