// Backward over rows that are whole sets, as in layer and RMS norm.
//
// Rows go in pairs, so that gamma and the chains of dgamma and dbeta are loaded once for both. One
// loop takes the sums of a batch of pairs from memory, and the next writes their dx from L1.
// Rows of a few vectors keep gamma and the chains in registers instead, and have one loop for both.
#include "kernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/loops/differentiate_rows.cc"
#include <hwy/foreach_target.h>

#include "kernels/loops/map-inl.h"
#include "kernels/pieces.h"

HWY_BEFORE_NAMESPACE();
namespace axn::HWY_NAMESPACE {
namespace {

// The gradients' bounds are wider than that of xhat, and allow chains of twice the length.
constexpr int64_t kGroupsPerWidening = 2 * kChain / kGroup;
// dgamma has 8 units to spend, and each addition can take half of one.
constexpr int64_t kPairsPerWidening = kChain;
// The means of shorter rows take as long as their sums, so the next batch is summed meanwhile.
constexpr int64_t kHurriedBytes = 1024;

// The chains are widened between batches, so none may hold more pairs than they can take.
template <typename T>
HWY_INLINE int64_t largest_batch() {
  return std::min(2 * kPairsPerWidening, RowSums<T>::batch());
}

// Sums two rows, which may be the same, into places i and i + 1 of a batch, and adds them to the
// chains. It leaves the rows at the end of their groups. `ahead` is for prefetching into L1.
template <class F>
HWY_INLINE void sum_pair(int64_t ahead, bool fetches_out, const Cut<typename F::T>& cut,
                         Row<F, Pass::kBackward>& upper, Row<F, Pass::kBackward>& lower,
                         Rows chains, RowSums<typename F::T>& batch, int64_t i) {
  using T = typename F::T;
  using V = hn::Vec<Tag<T>>;
  constexpr bool kWantsSum = !F::kOnlyScales;
  const Tag<T> d;
  const int64_t n = lanes_of(d);
  const bool has_chains = chains.data != nullptr;
  Cursor<T> dbeta(chains, kSum), dgamma(chains, kDot);

  V sum0, dot0, sum1, dot1;
  const auto add_vector = [&](int64_t c, const auto& fresh) AXN_ALWAYS {
    V dy0, xhat0, dy1, xhat1;
    upper.gradient_terms(c, dy0, xhat0);
    lower.gradient_terms(c, dy1, xhat1);
    dy0 = fresh(dy0), xhat0 = fresh(xhat0), dy1 = fresh(dy1), xhat1 = fresh(xhat1);
    add_term(hn::Mul(dy0, upper.gamma(c)), xhat0, sum0, dot0);
    add_term(hn::Mul(dy1, lower.gamma(c)), xhat1, sum1, dot1);
    if (HWY_UNLIKELY(!has_chains)) return;
    if (kWantsSum) add_to_chain(d, hn::Add(dy0, dy1), dbeta.get() + c);
    add_to_chain(d, hn::MulAdd(dy0, xhat0, hn::Mul(dy1, xhat1)), dgamma.get() + c);
  };
  const auto all = [](V v) AXN_ALWAYS { return v; };

  VecD total_sum0 = hn::Zero(Doubles()), total_dot0 = total_sum0;
  VecD total_sum1 = total_sum0, total_dot1 = total_sum0;
  for (int64_t left = cut.groups;;) {
    sum0 = dot0 = sum1 = dot1 = hn::Zero(d);
    for (int64_t k = std::min(left, kGroupsPerWidening); k != 0; --k) {
      if constexpr (F::kGuarded) {
        for (int64_t c = 0; c < kGroup * n; c = opaque(c) + n) add_vector(c, all);
      } else {
        add_vector(0, all), add_vector(n, all), add_vector(2 * n, all), add_vector(3 * n, all);
      }
      if (HWY_UNLIKELY(fetches_out)) upper.out.prefetch(0), lower.out.prefetch(0);
      if (kFetchesIntoL1<!F::kGuarded> && HWY_UNLIKELY(ahead != 0)) {
        prefetch_inputs<Pass::kBackward>(upper, ahead | kIntoL1);
        prefetch_inputs<Pass::kBackward>(lower, ahead | kIntoL1);
      }
      upper.walk(cut.group()), lower.walk(cut.group());
      dbeta.walk(cut.group()), dgamma.walk(cut.group());
    }
    left = opaque(left) - kGroupsPerWidening;
    if (left < (cut.has_rest() ? 0 : 1)) break;
    if (kWantsSum)
      total_sum0 = add_widened(d, sum0, total_sum0), total_sum1 = add_widened(d, sum1, total_sum1);
    total_dot0 = add_widened(d, dot0, total_dot0), total_dot1 = add_widened(d, dot1, total_dot1);
  }
  if (cut.has_rest()) {
    for (int64_t c = 0; c < cut.last(); c = opaque(c) + n) add_vector(c, all);
    add_vector(cut.last(), [&](V v) AXN_ALWAYS { return hn::IfThenZeroElse(cut.overlap(), v); });
  }
  if (RowSums<T>::is_short(cut.cols)) {
    batch.template keep_short<kWantsSum>(i, sum0, dot0);
    return batch.template keep_short<kWantsSum>(i + 1, sum1, dot1);
  }
  batch.template keep_long<kWantsSum>(i, add_widened(d, sum0, total_sum0),
                                      add_widened(d, dot0, total_dot0));
  batch.template keep_long<kWantsSum>(i + 1, add_widened(d, sum1, total_sum1),
                                      add_widened(d, dot1, total_dot1));
}

// Sets mean_g and mean_gx. It may spoil those of later rows.
template <typename T, bool kWantsSum>
AXN_LOOP void set_means(RowSums<T>& batch, const Block& block, int64_t first, int64_t count,
                        const double* shares, bool centred) {
  batch.template finish<kWantsSum>(
      count, block.cols, [&](auto dd, int64_t i, auto sum, auto dot) AXN_ALWAYS {
        const auto share =
            hn::IfThenElseZero(first_lanes(dd, count - i), load(dd, shares + first + i));
        // Adding -0 gives the bits of the loops that leave it out.
        store(dd, kWantsSum && centred ? hn::Mul(sum, share) : hn::Set(dd, -0.0),
              block.scales.row<T>(kMeanG) + first + i);
        store(dd, hn::Mul(dot, share), block.scales.row<T>(kMeanGx) + first + i);
      });
}

// A pair of f32 rows this long has pushed its own start out of L1. In cache it gains up to a tenth
// if it is written in strips, from the end.
constexpr int64_t kLeastColsInStrips = 3072, kStrip = 2048;

template <class F>
HWY_NOINLINE void write_strips(const Block& block, int64_t first, int64_t count) {
  const Pieces pieces(block, /*forward=*/false);
  Block strip = block;
  for (int64_t end = block.cols; end > 0; end -= strip.cols) {
    const int64_t start = end < kStrip * 5 / 4 ? 0 : (end - kStrip * 3 / 4) & -(kStrip / 4);
    strip.cols = end - start;
    pieces.aim(strip, 0, start);
    map_rows<F, Pass::kBackward>(strip, first, count, 0, block.out_ahead);
  }
}

// Takes the rows that make pairs, or else one row as a pair with itself.
template <class F>
AXN_LOOP void differentiate_pairs(const Block& block, const double* shares, bool centred,
                                  ColumnSums* parameter_sums) {
  using T = typename F::T;
  const Rows chains = parameter_sums != nullptr ? parameter_sums->chains : Rows{};
  const int64_t rows = std::max<int64_t>(block.rows & -2, 1);
  const int64_t row_bytes = block.cols * int64_t{sizeof(typename F::S)};
  const int64_t fitting = RowSums<T>::batch_for(2 * row_bytes);  // x and dy
  const int64_t batch = std::max<int64_t>(std::min(fitting, largest_batch<T>()), 2);
  constexpr bool kHasSeams = F::kPlain && std::is_same_v<typename F::S, typename F::Y>;
  constexpr bool kHasStrips =
      !F::kGuarded && std::is_same_v<typename F::S, float> && F::kConvertsNothing && !kFrugal;
  const bool lags = row_bytes < kHurriedBytes;
  // From memory, dx needs the whole time of the sums to arrive.
  const bool fetches_out = block.out_ahead != 0 && block.ahead != 0;
  const Cut<T> cut(block.cols);
  const int64_t out_ahead = fetches_out ? 0 : block.out_ahead;
  // Zen 5 gains up to a quarter if writing asks for the whole next batch, and summing once more.
  const bool twice = (block.ahead & kIntoL1) != 0 && block.x.pitch == row_bytes;
  const int64_t summing_ahead = twice ? block.ahead / 2 : 0;
  const int64_t ahead = twice ? std::max(block.ahead, (batch * row_bytes) | kIntoL1) : block.ahead;
  auto write_rows = map_rows<F, Pass::kBackward>;
  if constexpr (F::kCanUnzip && !F::kFused) {
    if (block.unzipped_gamma != nullptr) write_rows = map_rows<Unzipped<F>, Pass::kBackward>;
  }
  Row<F, Pass::kBackward> upper(block, 0), lower(block, rows > 1 ? 1 : 0);
  RowSums<T> sums;
  for (int64_t first = 0, written = 0; written < rows;) {
    const int64_t count = std::min(batch, rows - first);
    if (parameter_sums != nullptr && (parameter_sums->pending += count / 2) > kPairsPerWidening) {
      widen_chains(*parameter_sums, block.cols, block.type);
      parameter_sums->pending = count / 2;
    }
    for (int64_t i = 0; i < count; i = opaque(i) + 2) {
      upper.begin(), lower.begin();
      sum_pair(summing_ahead, fetches_out, cut, upper, lower, chains, sums, i);
      upper.next_row(cut.grouped, 2), lower.next_row(cut.grouped, 2);
    }
    set_means<T, !F::kOnlyScales>(sums, block, first, count, shares, centred);
    const int64_t ready = lags && first + count < rows ? first : first + count;
    // Only write_gradient knows seams. It also has guarded loops for every layout already.
    if (F::kGuarded || (kHasSeams && HWY_UNLIKELY(block.seams != nullptr))) {
      Block batch_rows = block.row_slice(written, ready - written);
      batch_rows.out_ahead = out_ahead;
      write_gradient(batch_rows);
    } else if (kHasStrips && cut.cols >= kLeastColsInStrips && ahead == 0 && !block.streams) {
      if constexpr (kHasStrips) write_strips<F>(block, written, ready - written);
    } else {
      write_rows(block, written, ready - written, ahead, out_ahead);
    }
    written = ready, first += count;
  }
}

// Sums a batch of short rows, and writes as many of the batch before it, if there is one. Each
// row's sums are added in the order of sum_pair().
template <class F, int kVectors>
AXN_LOOP void sum_and_write(const Block& block, int64_t first, int64_t count,
                            RowSums<typename F::T>& batch, Rows chains) {
  using T = typename F::T;
  using V = hn::Vec<Tag<T>>;
  constexpr bool kWantsSum = !F::kOnlyScales;
  const Tag<T> d;
  const int64_t n = lanes_of(d);
  const Cut<T> cut(block.cols);
  const auto seen = cut.overlap();
  const Reach reach(block);
  const RowWriter<typename F::S> writer(block);
  WholeRow<F, Pass::kBackward, kVectors> later(block, first),
      earlier(block, first - largest_batch<T>());
  for (int64_t i = 0; i < count;) {
    // The compiler keeps these in registers, as far as there are any.
    HWY_ALIGN T dbeta[kVectors * hn::MaxLanes(d)], dgamma[kVectors * hn::MaxLanes(d)];
    HWY_UNROLL(8)
    for (int k = 0; k < kVectors; ++k)
      hn::Store(hn::Zero(d), d, dbeta + k * n), hn::Store(hn::Zero(d), d, dgamma + k * n);
    for (const int64_t end = std::min(i + kChain, count); i < end; i = opaque(i) + 1) {
      later.begin();
      V sum = hn::Zero(d), dot = sum;
      HWY_UNROLL(8)
      for (int k = 0; k < kVectors; ++k) {
        V dy, xhat;
        later.gradient_terms(k * n, dy, xhat);
        if (k + 1 == kVectors)
          dy = hn::IfThenZeroElse(seen, dy), xhat = hn::IfThenZeroElse(seen, xhat);
        add_term(hn::Mul(dy, earlier.gamma(k * n)), xhat, sum, dot);
        if (kWantsSum) hn::Store(hn::Add(dy, hn::Load(d, dbeta + k * n)), d, dbeta + k * n);
        hn::Store(hn::MulAdd(dy, xhat, hn::Load(d, dgamma + k * n)), d, dgamma + k * n);
      }
      batch.template keep_short<kWantsSum>(i, sum, dot);
      if (HWY_UNLIKELY(reach.ahead != 0))
        prefetch_inputs<Pass::kBackward, kVectors>(later, reach.ahead);
      later.next_row();
      if (HWY_UNLIKELY(first == 0)) continue;
      if (reach.out_ahead != 0) earlier.out.template prefetch<kVectors>(reach.out_ahead);
      earlier.begin();
      writer.template write_unrolled<kVectors>(earlier.out.get(), cut.cols,
                                               values_of<Pass::kBackward>(earlier), reach.streams);
      earlier.next_row();
    }
    if (chains.data == nullptr) continue;
    HWY_UNROLL(8)
    for (int k = 0; k < kVectors; ++k) {
      const int64_t c = k + 1 == kVectors ? cut.cols - n : k * n;
      if (kWantsSum) add_to_chain(d, hn::Load(d, dbeta + k * n), chains.row<T>(kSum) + c);
      add_to_chain(d, hn::Load(d, dgamma + k * n), chains.row<T>(kDot) + c);
    }
  }
}

// `both` is the sum_and_write() for these rows.
template <class F, class Both>
AXN_LOOP void differentiate_short(const Block& block, const double* shares, bool centred,
                                  ColumnSums* parameter_sums, Both both) {
  using T = typename F::T;
  const auto widen = [&]() AXN_ALWAYS {
    if (parameter_sums != nullptr) widen_chains(*parameter_sums, block.cols, block.type);
  };
  RowSums<T> sums;
  widen();  // what pairs have left in the chains has been through too many additions
  for (int64_t first = 0; first < block.rows; first += largest_batch<T>()) {
    const int64_t count = std::min(largest_batch<T>(), block.rows - first);
    both(block, first, count, sums, parameter_sums != nullptr ? parameter_sums->chains : Rows{});
    set_means<T, !F::kOnlyScales>(sums, block, first, count, shares, centred);
    if (parameter_sums != nullptr) ++parameter_sums->pending;
    widen();
  }
  const int64_t left = std::min(largest_batch<T>(), block.rows);
  const Block rest = block.row_slice(block.rows - left, left);
  // No other caller would share unrolled loops that only scale.
  F::kOnlyScales ? map_each_row<F, Pass::kBackward, 0>(rest) : write_gradient(rest);
}

template <class F>
void differentiate(const Block& block, const double* shares, bool centred,
                   ColumnSums* parameter_sums) {
  const bool is_short = with_vectors<F, Pass::kBackward>(block, [&](auto vectors) AXN_ALWAYS {
    if constexpr (vectors != 0)
      differentiate_short<F>(block, shares, centred, parameter_sums, sum_and_write<F, vectors>);
    return vectors != 0;
  });
  if (is_short) return;
  if (block.rows > 1) differentiate_pairs<F>(block, shares, centred, parameter_sums);
  if (block.rows % 2 == 0) return;
  // An odd row cannot join the chains as a pair with itself.
  Block odd = block.row_slice(block.rows - 1, 1);
  odd.weighted = false;
  if (parameter_sums != nullptr) sum_gradients(odd, By::kColumn, *parameter_sums);
  differentiate_pairs<F>(odd, shares + block.rows - 1, centred, nullptr);
}

}  // namespace

void differentiate_rows(const Block& block, const double* shares, bool centred,
                        ColumnSums* parameter_sums) {
  with_storage(block.type, [&](auto s) AXN_ALWAYS {
    const auto run = [&](auto extras, auto centring) AXN_ALWAYS {
      with_y<decltype(s), extras == Extras::kNone>(block, [&](auto dy) AXN_ALWAYS {
        // A dy that is wider than x is too rare for a loop that only scales.
        constexpr Centring kCentring =
            sizeof(dy) > sizeof(s) ? Centring::kPivot : decltype(centring)::value;
        using F = Form<decltype(s), By::kRow, By::kColumn, decltype(extras)::value, kCentring,
                       decltype(dy)>;
        differentiate<F>(block, shares, centred, parameter_sums);
      });
    };
    // f64 would gain under a tenth by this loop. That does not repay its size, nor does the
    // portable target.
    if constexpr (!kPortable && !std::is_same_v<decltype(s), double>) {
      if (block.only_scales && block.extras == Extras::kNone)
        return run(Constant<Extras::kNone>(), Constant<Centring::kNone>());
    }
    if constexpr (!kFrugal && !std::is_same_v<decltype(s), double>) {
      // The gradient of a transformer's residual stream.
      if (block.extras == Extras::kFused && !block.clamps)
        return run(Constant<Extras::kAddend>(), Constant<Centring::kPivot>());
    }
    with_extras<decltype(s), Pass::kBackward, /*kWorthFusing=*/!std::is_same_v<decltype(s), F16>>(
        block, [&](auto extras) AXN_ALWAYS { run(extras, Constant<Centring::kPivot>()); });
  });
}

}  // namespace axn::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
