// The arithmetic done once per slot, on its sums in double.
#include "kernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/sets/slots.cc"
#include <hwy/foreach_target.h>

#include "kernels/loops/sum-inl.h"

HWY_BEFORE_NAMESPACE();
namespace axn::HWY_NAMESPACE {

void add_values(Rows totals, const double* values, int64_t rows, int64_t cols) {
  const Doubles d;
  const int64_t n = lanes_of(d);
  // Adding each short row to the same totals would wait for the stores of the one before.
  if (totals.pitch == 0 && cols <= n && rows > 1) {
    auto sums = hn::Zero(d);
    for (int64_t r = 0; r < rows; ++r) sums = hn::Add(sums, load(d, values + r * cols));
    HWY_ALIGN double row[hn::MaxLanes(d)];
    hn::Store(sums, d, row);
    for (int64_t c = 0; c < cols; ++c) totals.row<double>(0)[c] += row[c];
    return;
  }
  for (int64_t r = 0; r < rows; ++r, values += cols) {
    double* const to = totals.row<double>(r);
    int64_t c = 0;
    for (; c + n <= cols; c += n) store(d, hn::Add(load(d, to + c), load(d, values + c)), to + c);
    for (; c < cols; ++c) to[c] += values[c];
  }
}

void add_totals(Rows totals, const double* values, int64_t rows, int64_t cols) {
  const Doubles d;
  const int64_t n = lanes_of(d), batch = RowSums<double>::batch(), last = (cols - 1) & -n;
  int64_t r = 0;
#if HWY_TARGET != HWY_SCALAR
  // Rows of 2 or 4, as small groups of channels are, share their vectors. The bits are the same.
  const auto halved = [d](VecD low, VecD high) AXN_ALWAYS {
    return hn::Add(hn::ConcatEven(d, high, low), hn::ConcatOdd(d, high, low));
  };
  const bool narrow = (cols == 2 || cols == 4) && cols <= n && totals.pitch == sizeof(double);
  for (; narrow && r + n <= rows; r += n) {
    const double* const from = values + r * cols;
    auto sums = halved(load(d, from), load(d, from + n));
    if (cols == 4) sums = halved(sums, halved(load(d, from + 2 * n), load(d, from + 3 * n)));
    store(d, hn::Add(load(d, totals.row<double>(r)), sums), totals.row<double>(r));
  }
#endif
  const auto in_last = first_lanes(d, cols - last);
  HWY_ALIGN double partials[RowSums<double>::kBytes / sizeof(double)];
  for (; r < rows; r += batch) {
    const int64_t count = std::min(batch, rows - r);
    const double* sums = values + r;
    if (cols > 1) {
      for (int64_t i = 0; i < count; ++i) {
        const double* const row = values + (r + i) * cols;
        auto sum = hn::IfThenElseZero(in_last, load(d, row + last));
        for (int64_t c = 0; c < last; c += n) sum = hn::Add(sum, load(d, row + c));
        hn::Store(sum, d, partials + i * n);
      }
      fold_in_place(partials, count);
      sums = partials;
    }
    if (totals.pitch == sizeof(double)) {
      add_values({totals.row(r), 0}, sums, 1, count);
    } else {
      for (int64_t i = 0; i < count; ++i) *totals.row<double>(r + i) += sums[i];
    }
  }
}

bool sums_are_in_range(Table sums, int64_t n, double least) {
  const Doubles d;
  const auto most = hn::Set(d, std::numeric_limits<double>::max());
  const auto in_range = [&](int64_t i) AXN_ALWAYS {
    const auto size = hn::Add(hn::Abs(load(d, sums[kSum] + i)), hn::Abs(load(d, sums[kDot] + i)));
    return hn::And(hn::Ge(size, hn::Set(d, least)), hn::Le(size, most));
  };
  const int64_t last = (n - 1) & -lanes_of(d);
  auto all = hn::Not(hn::AndNot(in_range(last), first_lanes(d, n - last)));
  for (int64_t i = 0; i < last; i += lanes_of(d)) all = hn::And(all, in_range(i));
  return hn::AllTrue(d, all);
}

void weigh(Table sums, Rows gammas, Type compute, int64_t n) {
  with_compute(compute, [&](auto t) HWY_ATTR {
    using T = decltype(t);
    const Doubles d;
    double *const plain = sums[kSum], *const dots = sums[kDot];
    const T* const dense = gammas.row<const T>(0);
    const int64_t whole = gammas.pitch == sizeof(T) ? n & -lanes_of(d) : 0;
    for (int64_t i = 0; i < whole; i += lanes_of(d)) {
      const auto gamma = load(d, dense + i);
      store(d, hn::Mul(load(d, plain + i), gamma), plain + i);
      store(d, hn::Mul(load(d, dots + i), gamma), dots + i);
    }
    for (int64_t i = whole; i < n; ++i)
      plain[i] *= *gammas.row<const T>(i), dots[i] *= *gammas.row<const T>(i);
  });
}

}  // namespace axn::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
