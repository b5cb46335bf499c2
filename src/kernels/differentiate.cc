// A whole backward pass of layer or RMS norm, a strip of rows at a time. A strip is summed, and
// then gives dx and its share of dgamma and dbeta in one pass, while it is still near.
#include "kernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/differentiate.cc"
#include <hwy/foreach_target.h>

#include "kernels/backward-inl.h"
#include "kernels/entries-inl.h"
#include "kernels/sets-inl.h"
#include "kernels/strips.h"
#include "kernels/terms-inl.h"

HWY_BEFORE_NAMESPACE();
namespace axn::HWY_NAMESPACE {
namespace {

// Sums over up to kChain pairs of rows, in the compute type, on their way to dgamma and dbeta.
template <typename T>
class Chains {
 public:
  Chains(const RowGradients& gradients, int64_t cols) : gradients_(gradients), cols_(cols) {
    std::fill_n(sums(), cols, T{0});
    std::fill_n(dots(), cols, T{0});
  }

  T* sums() const { return reinterpret_cast<T*>(gradients_.chains[0]); }
  T* dots() const { return reinterpret_cast<T*>(gradients_.chains[1]); }
  int64_t cols() const { return cols_; }

  void count_pair() {
    if (++pairs_ == kChain) widen();
  }

  HWY_NOINLINE void widen() {
    if (pairs_ == 0) return;
    pairs_ = 0;
    move(sums(), gradients_.dbeta);
    move(dots(), gradients_.dgamma);
  }

 private:
  HWY_INLINE void move(T* chains, double* totals) const {
    const Tag<T> d;
    if (totals == nullptr) return;
    for (int64_t c = 0, cols = cols_; c < cols; c += lanes_of(d)) {
      add_lanes(d, load(d, chains + c), totals + c);
      store(d, hn::Zero(d), chains + c);
    }
  }

  const RowGradients& gradients_;
  int64_t cols_;
  int64_t pairs_ = 0;
};

// Writes dx in the chains' columns, and adds to the chains.
template <typename S, class V, typename T = Compute<S>>
HWY_NOINLINE void write_pairs(const Panel& shared, Chains<T>& chains) {
  const Panel panel = shared;
  const Tag<T> d;
  const int64_t n = lanes_of(d), end = chains.cols();
  const bool native = converts_to_bf16();
  T* const sums = chains.sums();
  T* const dots = chains.dots();
  for (int64_t r = 0; r < panel.rows; r += 2) {
    const InputGradient<S, V> upper(panel, r), lower(panel, r + 1);
    S *const upper_out = upper.in(panel.out), *const lower_out = lower.in(panel.out);
    const auto step = [&](int64_t c, hn::Vec<Tag<T>>& upper_dx,
                          hn::Vec<Tag<T>>& lower_dx) HWY_ATTR {
      const auto upper_dy = load(d, upper.dy + c), lower_dy = load(d, lower.dy + c);
      const auto dot = hn::MulAdd(upper_dy, upper.xhat(d, c), hn::Mul(lower_dy, lower.xhat(d, c)));
      upper_dx = upper.value(d, c), lower_dx = lower.value(d, c);
      store(d, hn::Add(load(d, sums + c), hn::Add(upper_dy, lower_dy)), sums + c);
      store(d, hn::Add(load(d, dots + c), dot), dots + c);
    };
    for (int64_t c = 0; c < end; c += 2 * n) {
      // Both rows as if they were one, which they usually are.
      for (int64_t at = 2 * c; at < 2 * c + 4 * n && panel.prefetches; at += 2 * n) {
        upper.prefetch_ahead(at);
        prefetch_pair(upper_out, at, panel.ahead);
      }
      hn::Vec<Tag<T>> a0, a1, b0, b1;
      step(c, a0, b0);
      step(c + n, a1, b1);
      store_pair(d, a0, a1, upper_out + c, native);
      store_pair(d, b0, b1, lower_out + c, native);
    }
    chains.count_pair();
  }
}

// Sets the backward rows of the panel's scales.
void find_slopes(const Panel& panel, const Norm& norm, Table sums, Table moments) {
  fill(sums[kTerms], panel.rows, static_cast<double>(panel.cols));
  fill(sums[kSum], panel.rows, 0);
  fill(sums[kDot], panel.rows, 0);
  gradient_sums(panel, Along::kRuns, sums[kSum], sums[kDot]);
  backward_scales(norm, sums, moments, panel.rows, compute_type(panel.type), panel.scales);
}

// For what the pairs leave over: the general kernels, in two passes.
void finish_apart(Panel panel, const RowGradients& gradients, int64_t first_column) {
  // Sums that nobody wants need somewhere to go too.
  const auto target = [&](double* totals) {
    if (totals == nullptr) std::fill_n(gradients.chains[0], panel.cols, 0.0);
    return totals != nullptr ? totals + first_column : gradients.chains[0];
  };
  panel.weighted = panel.streams = false;
  gradient_sums(panel, Along::kColumns, target(gradients.dbeta), target(gradients.dgamma));
  gradient_apply(panel);
}

// Takes an even number of rows.
template <typename S, class V>
void in_strips(const Panel& panel, const Norm& norm, const RowGradients& gradients) {
  const int64_t n = lanes_of(Tag<Compute<S>>()), cols = panel.cols;
  // A ragged end is finished apart, and must be a vector or more for that.
  const int64_t even = (cols & (2 * n - 1)) == 0 ? cols : (cols - n) & -(2 * n);
  Chains<Compute<S>> chains(gradients, even);
  const int64_t rows = strip_rows(panel, n, 2);
  Panel strip = panel;
  strip.ahead = rows * panel.x.pitch;
  for (int64_t done = 0; done < panel.rows; done += rows) {
    strip.rows = std::min(rows, panel.rows - done);
    find_slopes(strip, norm, gradients.sums, gradients.moments.from(done));
    write_pairs<S, V>(strip, chains);
    strip.skip_rows(strip.rows);
    strip.scales.data += strip.rows * int64_t{sizeof(Compute<S>)};
  }
  chains.widen();
  if (even < cols) finish_apart(panel.column_slice(even, cols - even), gradients, even);
}

}  // namespace

void differentiate(const Panel& panel, const Norm& norm, const RowGradients& gradients) {
  using Layer = Variant<kPerRow, kPerColumn>;
  int64_t rows = 0;
  with_variant<WithoutAddend<Layer>, Layer>(panel, [&](auto s, auto v) HWY_ATTR {
    if constexpr (!decltype(v)::kGeneral) {
      rows = panel.rows & -2;
      if (rows > 0) in_strips<decltype(s), decltype(v)>(panel.row_slice(0, rows), norm, gradients);
    }
  });
  if (rows == panel.rows) return;
  const Panel rest = panel.row_slice(rows, panel.rows - rows);
  find_slopes(rest, norm, gradients.sums, gradients.moments.from(rows));
  finish_apart(rest, gradients, 0);
}

}  // namespace axn::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
