// The arithmetic done once per slot, on its sums in double.
#include "kernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/sets/slots.cc"
#include <hwy/foreach_target.h>

#include "kernels/entries-inl.h"
#include "kernels/vec/storage-inl.h"

HWY_BEFORE_NAMESPACE();
namespace axn::HWY_NAMESPACE {

void add_values(Rows totals, const double* values, int64_t rows, int64_t cols) {
  const Doubles d;
  const int64_t n = lanes_of(d);
  for (int64_t r = 0; r < rows; ++r, values += cols) {
    double* const to = totals.row<double>(r);
    int64_t c = 0;
    for (; c + n <= cols; c += n) store(d, hn::Add(load(d, to + c), load(d, values + c)), to + c);
    for (; c < cols; ++c) to[c] += values[c];
  }
}

void add_totals(Rows totals, const double* values, int64_t rows, int64_t cols) {
  const Doubles d;
  const int64_t n = lanes_of(d), whole = cols & -n;
  for (int64_t r = 0; r < rows; ++r, values += cols) {
    auto sum = hn::Zero(d);
    for (int64_t c = 0; c < whole; c += n) sum = hn::Add(sum, load(d, values + c));
    double total = whole == 0 ? 0 : hn::GetLane(hn::SumOfLanes(d, sum));
    for (int64_t c = whole; c < cols; ++c) total += values[c];
    *totals.row<double>(r) += total;
  }
}

bool sums_are_in_range(Table sums, int64_t n, double least) {
  const Doubles d;
  const auto most = hn::Set(d, std::numeric_limits<double>::max());
  for (int64_t i = 0; i < n; i += lanes_of(d)) {
    const auto size = hn::Add(hn::Abs(load(d, sums[kSum] + i)), hn::Abs(load(d, sums[kDot] + i)));
    const auto in_range = hn::And(hn::Ge(size, hn::Set(d, least)), hn::Le(size, most));
    if (!hn::AllFalse(d, hn::AndNot(in_range, first_lanes(d, n - i)))) return false;
  }
  return true;
}

void weigh(Table sums, Rows gammas, Type compute, int64_t n) {
  with_compute(compute, [&](auto t) HWY_ATTR {
    using T = decltype(t);
    const Doubles d;
    int64_t i = 0;
    for (; gammas.pitch == sizeof(T) && i + lanes_of(d) <= n; i += lanes_of(d)) {
      const auto gamma = load(d, gammas.row<const T>(i));
      for (const SumRow row : {kSum, kDot})
        store(d, hn::Mul(load(d, sums[row] + i), gamma), sums[row] + i);
    }
    for (; i < n; ++i)
      sums[kSum][i] *= *gammas.row<const T>(i), sums[kDot][i] *= *gammas.row<const T>(i);
  });
}

}  // namespace axn::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
