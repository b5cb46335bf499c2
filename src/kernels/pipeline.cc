// f32 layer and RMS norm on many rows of up to a few KB. One loop sums a batch of rows and writes
// the batch before it. Apart, the sums wait for loads and the output for stores; together, each
// fills the other's waits. The steps are those of normalize.cc, and so are the bits. Conversions
// keep the 16-bit types too busy to gain.
#include "kernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/pipeline.cc"
#include <hwy/foreach_target.h>

#include "kernels/entries-inl.h"
#include "kernels/forward-inl.h"
#include "kernels/sample-inl.h"

HWY_BEFORE_NAMESPACE();
namespace axn::HWY_NAMESPACE {
namespace {

using Floats = Tag<float>;

// Two batches of x and one of y fit 32 KB of L1 beside gamma and beta, or nearly so.
constexpr int64_t kBatchElements = 2048;
// Wider rows of layer norm are a fifth faster in strips, if those can write them in pairs.
constexpr int64_t kWidestLayer = 1024;
// A batch is at most a vector of rows. This bounds the stack where vectors are longer.
constexpr int64_t kBatchRows = 16;
// Fewer do not pay for starting and ending.
constexpr int64_t kLeastBatches = 4, kLeastRows = 12;
// Sampling reads a batch ahead of the sums, and memory needs three times as much notice again.
constexpr int64_t kPipelineAheadBytes = 4 * kBatchElements * sizeof(float);

// How the rows travel: they are in L2 already, or are prefetched, or y also bypasses the caches.
enum Traffic { kNear, kPrefetched, kStreamed };

// The terms of one batch's row, and beside them the output of the last batch's.
template <class V, Traffic kTraffic>
struct DeviationsBesideOutput : Deviations<float, V> {
  HWY_INLINE DeviationsBesideOutput(const Panel& summed, const Panel& written, int64_t index)
      : Deviations<float, V>(summed, index), output(written, index) {}

  HWY_INLINE void beside_pair(int64_t c) const {
    prefetch_both(c);
    write(c);
    write(c + lanes_of(Floats()));
  }

  HWY_INLINE void beside_tail(int64_t c, bool two) const {
    prefetch_both(c);
    if (two) write(c);
    write(this->panel.cols - lanes_of(Floats()));
  }

  HWY_INLINE void prefetch_both(int64_t c) const {
    if (kTraffic != kNear) this->prefetch_ahead(c);
    if (kTraffic == kPrefetched) prefetch_pair(out, c, kAheadBytes);
  }

  HWY_INLINE void write(int64_t c) const {
    const Floats d;
    const auto y = output.value(d, c);
    kTraffic == kStreamed ? hn::Stream(y, d, out + c) : hn::StoreU(y, d, out + c);
  }

  const Output<float, V> output;
  float* const out = output.in(output.panel.out);
};

// A vector of partial sums for each row of a batch. Short rows leave floats, and long ones doubles.
template <typename Lane>
struct Partials {
  HWY_ALIGN float samples[kBatchRows * hn::MaxLanes(Floats())];
  HWY_ALIGN Lane sums[kBatchRows * hn::MaxLanes(Tag<Lane>())];
  HWY_ALIGN Lane squares[kBatchRows * hn::MaxLanes(Tag<Lane>())];
};

// Three neighbouring batches.
struct Batches {
  Panel written, summed;
  Rows sampled;
};

// The one loop, for rows of kVectors vectors, or for long rows if that is 0.
template <class V, Traffic kTraffic, int64_t kVectors, typename Lane>
HWY_NOINLINE void advance(const Batches& batches, RowSample<float> sample,
                          Partials<Lane>& partials) {
  const Floats d;
  const Panel written = batches.written, summed = batches.summed;
  const Rows sampled = batches.sampled;
  for (int64_t r = 0; r < summed.rows; ++r) {
    if constexpr (V::kCentred) {
      const auto* const row = reinterpret_cast<const float*>(sampled.row(r));
      store(d, sample.template sum<kVectors>(row), partials.samples + r * lanes_of(d));
    }
    const DeviationsBesideOutput<V, kTraffic> body(summed, written, r);
    Lane* const sums = partials.sums + r * lanes_of(Tag<Lane>());
    Lane* const squares = partials.squares + r * lanes_of(Tag<Lane>());
    if constexpr (kVectors > 0) {
      sum_short_row(d, body, (kVectors - 1) * lanes_of(d), sums, squares);
    } else {
      sum_long_row(d, body, summed.cols, sums, squares);
    }
  }
}

// Sets the scales of a batch that was summed around `pivots`. Returns false if a row needs care.
template <typename Lane>
HWY_INLINE bool scale(const OrdinarySets& sets, const Partials<Lane>& partials, const float* pivots,
                      const Panel& batch, int64_t rows, Table stats) {
  const Tag<Lane> d;
  const Doubles dd;
  const auto sum = batch.centred ? fold(d, partials.sums, rows) : hn::Zero(d);
  const auto squares = fold(d, partials.squares, rows);
  const auto half = [&](int64_t i, VecD wide_sum, VecD wide_squares) HWY_ATTR {
    return sets.scale(load(dd, pivots + i), wide_sum, wide_squares, i, rows - i, stats,
                      batch.scales);
  };
  return half(0, widen<0>(d, sum), widen<0>(d, squares)) &&
         (rows <= lanes_of(dd) || half(lanes_of(dd), widen<1>(d, sum), widen<1>(d, squares)));
}

template <typename Lane>
using Loop = void (*)(const Batches&, RowSample<float>, Partials<Lane>&);

// Each turn finds a batch's pivots, sums it, and replaces the last batch's scales with its own.
template <typename Lane>
HWY_NOINLINE int64_t run(Loop<Lane> loop, const Panel& panel, const Norm& norm, Table stats) {
  const Floats d;
  const int64_t batch = pipeline_rows(panel);
  const RowSample<float> sample(panel.cols);
  const auto share = hn::Set(d, 1 / static_cast<float>(sample.size()));
  const OrdinarySets sets(panel, norm);
  Partials<Lane> partials;
  HWY_ALIGN float pivots[hn::MaxLanes(Floats())];
  Batches batches{panel, panel, {}};
  Panel &written = batches.written, &summed = batches.summed;
  summed.scales = {reinterpret_cast<std::byte*>(pivots), 0};
  summed.ahead = kPipelineAheadBytes;

  int64_t done = 0;
  for (; done + batch < panel.rows; done += batch) {
    const int64_t left = panel.rows - done - batch;
    summed.rows = std::min(batch, left);
    summed.x.data = written.x.row(batch);
    if (done == 0 || (left < batch && panel.centred)) {
      guess_pivots(summed, norm.kind, summed.scales.data);
    } else if (panel.centred) {
      store(d, pivot_of(d, fold(d, partials.samples, batch), share), pivots);
    }
    // A short last batch is sampled on its own, and until then any rows will do.
    batches.sampled = left >= 2 * batch ? Rows{summed.x.row(batch), panel.x.pitch} : summed.x;
    loop(batches, sample, partials);
    if (summed.rows < batch) apply(written.row_slice(summed.rows, batch - summed.rows));
    if (!scale(sets, partials, pivots, written, summed.rows, stats.from(done + batch))) {
      return done + batch;
    }
    written.skip_rows(batch);
  }
  written.rows = panel.rows - done;
  apply(written);
  return panel.rows;
}

// A short row gets a loop for its own number of vectors, which is 15% faster.
template <class V, Traffic kTraffic, int64_t... kFewer>
int64_t run_for_width(const Panel& panel, const Norm& norm, Table stats,
                      std::integer_sequence<int64_t, kFewer...> /*short rows*/) {
  static constexpr Loop<float> kShortLoops[] = {advance<V, kTraffic, kFewer + 1, float>...};
  const int64_t fewer = (panel.cols - 1) / lanes_of(Floats());
  if (fewer < kShortRow) return run<float>(kShortLoops[fewer], panel, norm, stats);
  return run<double>(advance<V, std::max(kTraffic, kPrefetched), 0, double>, panel, norm, stats);
}

template <class V>
int64_t run_for_traffic(const Panel& panel, const Norm& norm, Table stats) {
  const std::make_integer_sequence<int64_t, kShortRow> widths;
  if constexpr (HWY_ARCH_X86) {
    if (panel.streams && panel.writes_whole_lines()) {
      return run_for_width<V, kStreamed>(panel, norm, stats, widths);
    }
  }
  return panel.prefetches ? run_for_width<V, kPrefetched>(panel, norm, stats, widths)
                          : run_for_width<V, kNear>(panel, norm, stats, widths);
}

// The old targets do without, to keep the library under 2 MB.
constexpr bool kBuilt = !kPortable && HWY_TARGET != HWY_SSE4;

}  // namespace

int64_t pipeline_rows(const Panel& panel) {
  const int64_t n = lanes_of(Floats());
  const int64_t folded = panel.cols <= kShortRow * n ? n : lanes_of(Doubles());
  return std::min({kBatchElements / panel.cols, folded, kBatchRows});
}

bool can_pipeline(const Panel& panel, const Norm& norm) {
  const int64_t n = lanes_of(Floats());
  if (!kBuilt || panel.type != Type::kF32 || panel.rows < kLeastRows) return false;
  // In place, a ragged row's last vector would read what was just written.
  if (panel.out.data == panel.x.data && (panel.cols & (n - 1)) != 0) return false;
  // Long rows that are in L2 already have too few waits to fill, and lose 5 to 10%.
  if (panel.cols > kShortRow * n && !panel.prefetches) return false;
  const bool in_pairs = panel.cols > kWidestLayer && (panel.cols & (2 * n - 1)) == 0;
  return (Rms::fits(panel) || (Layer::fits(panel) && !in_pairs)) && panel.cols <= kBatchElements &&
         panel.rows >= kLeastBatches * pipeline_rows(panel) && OrdinarySets::possible(panel, norm);
}

int64_t pipeline(const Panel& panel, const Norm& norm, Table stats) {
  if constexpr (kBuilt) {
    return (Rms::fits(panel) ? run_for_traffic<Rms> : run_for_traffic<Layer>)(panel, norm, stats);
  }
  return 0;
}

}  // namespace axn::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
