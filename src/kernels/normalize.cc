// A whole forward pass over a panel of whole sets, a strip of them at a time. A strip is written
// while it is still near, and each step prefetches for the other: summing asks for the lines of y,
// and writing for the next strip's x. That keeps memory busy throughout.
#include "kernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/normalize.cc"
#include <hwy/foreach_target.h>

#include "kernels/entries-inl.h"
#include "kernels/sets-inl.h"
#include "kernels/strips.h"

HWY_BEFORE_NAMESPACE();
namespace axn::HWY_NAMESPACE {
namespace {

bool scale_ordinary(const Panel& input, const Norm& norm, Table sums, Table stats, Rows scales) {
  if (!OrdinarySets::possible(input, norm)) return false;
  const Doubles d;
  const OrdinarySets sets(input, norm);
  const float* const pivots = reinterpret_cast<const float*>(input.scales.data);
  for (int64_t i = 0, slots = input.slot_count(); i < slots; i += lanes_of(d)) {
    if (!sets.scale(load(d, pivots + i), load(d, sums[kSum] + i), load(d, sums[kDot] + i), i,
                    slots - i, stats, scales)) {
      return false;
    }
  }
  return true;
}

// Returns Panel::irregular.
bool find_scales(const Panel& input, const Norm& norm, Centring& centring, Table moments,
                 Table stats, Rows scales) {
  const Table sums = centring.sums;
  const int64_t slots = input.slot_count();
  guess_pivots(input, norm.kind, centring.pivots);
  fill(sums[kSum], slots, 0);
  fill(sums[kDot], slots, 0);
  sum_deviations(input, sums[kSum], sums[kDot]);
  if (scale_ordinary(input, norm, sums, stats, scales)) return false;
  measure_from_sums(input, norm, centring, moments);
  standardize(norm, moments, slots, stats);
  return forward_scales(stats, slots, compute_type(input.type), scales);
}

// What the sums prefetch: the output, or else the next strip.
int64_t ahead_of_sums(const Panel& output) {
  if (!output.prefetches) return 0;
  // Stores that bypass the caches crowd out the prefetches beside them. Asking twice gains a fifth.
  if (output.streams) return output.ahead;
  return static_cast<int64_t>(reinterpret_cast<uintptr_t>(output.out.data) -
                              reinterpret_cast<uintptr_t>(output.x.data));
}

}  // namespace

void normalize(const Panel& panel, const Norm& norm, Centring& centring, Table moments,
               Table stats) {
  const bool runs = panel.slots == Along::kRuns;
  const int64_t n = lanes_of(Tag<float>()), slots = panel.slot_count();
  const bool pipelined = can_pipeline(panel, norm);
  const int64_t strip = pipelined ? pipeline_rows(panel)
                        : runs    ? strip_rows(panel, n, 1)
                                  : strip_columns(panel, n);
  Panel output = panel;
  output.ahead = strip * (runs ? panel.x.pitch : size_of(panel.type));

  Panel input = panel;
  input.activation = Activation::kNone;
  input.irregular = false;
  input.scales = {centring.pivots, 0};
  input.lift = norm.lift;
  input.ahead = ahead_of_sums(output);

  // The last strip takes in what would be too narrow for one of its own.
  const int64_t longest = strip + (runs ? 0 : n - 1);
  for (int64_t done = 0;;) {
    const int64_t left = slots - done;
    int64_t count = left <= longest ? left : strip;
    input.slot_count() = output.slot_count() = count;
    output.irregular = find_scales(input, norm, centring, moments, stats.from(done), panel.scales);
    if (pipelined && !output.irregular) {
      output.rows = left;
      count = pipeline(output, norm, stats.from(done));
    } else {
      apply(output);
    }
    done += count;
    if (done == slots) return;
    for (Panel* part : {&input, &output}) runs ? part->skip_rows(count) : part->skip_columns(count);
  }
}

}  // namespace axn::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
