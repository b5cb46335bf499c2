#include "run/hints.h"

#include <hwy/cache_control.h>

#include "kernels/cpu.h"

namespace axn {
namespace {

// A thread's operands up to this size are likely in L2 already, where prefetching costs 15%.
constexpr int64_t kNearBytes = 1 << 20;
// Well short of a Zen core's 32 MB of L3, an output starts to evict the input, and not reading its
// lines first saves up to half. Near these sizes it can also lose a quarter, if L3 is otherwise
// idle. Several threads share the way to memory, and gain later. Intel's server cores gain nothing.
constexpr int64_t kStreamBytes = 12 << 20;
constexpr int64_t kThreadedStreamBytes = 20 << 20;
// The ends of a row that share their lines with other rows take ordinary stores, and changing
// between the two kinds takes 400 ns on Zen 4. A row this long pays for that.
constexpr int64_t kStreamRowBytes = 12 << 10;

bool streaming_pays() { return cpu_is_amd(); }

bool can_stream(const Panel& panel) {
  const std::byte* const out = panel.out.data;
  if (out == panel.x.data || out == panel.dy.data || out == panel.addend.data) return false;
  return panel.cols * size_of(panel.type) >= kStreamRowBytes || panel.writes_whole_lines();
}

// Whether the sums of columns, and their streamed output, go through memory in order. The CPU's
// own prefetcher follows that up to a fifth faster if ours do not disturb it.
bool hardware_follows(const Job& job, const Panel& panel) {
  return panel.slots == Along::kColumns && panel.type == Type::kF32 &&
         panel.cols == kStripeVectors * job.plan.lanes &&
         panel.x.pitch == panel.cols * size_of(panel.type);
}

int64_t near_ahead(const Job& job, const Panel& panel) {
  if (job.plan.slots == Along::kRuns) {
    // The next block is somewhere that the hardware cannot guess.
    const Dim* const layer = job.plan.layer();
    return layer != nullptr ? panel.layers * layer->stride[kX] * size_of(panel.type) : kAheadBytes;
  }
  // Columns are taken up to a band at a time, so the next band is the nearest thing worth fetching.
  return std::max(kBandRows * panel.x.pitch, kAheadBytes);
}

}  // namespace

void hint_sums(const Job& job, Panel& panel) {
  panel.ahead = hardware_follows(job, panel) ? 0 : near_ahead(job, panel);
}

void hint_output(const Job& job, const Tile& tile, bool staged, Panel& panel) {
  const int64_t size = size_of(panel.type);
  const int64_t bytes = job.problem.sets * job.problem.set_size * size * (job.backward() ? 3 : 2);
  if (bytes <= kNearBytes * job.tasks) return;

  panel.prefetches = true;
  panel.streams = bytes >= (job.tasks > 1 ? kThreadedStreamBytes : kStreamBytes) && !staged &&
                  streaming_pays() && can_stream(panel);
  if (const Dim* const layer = job.plan.layer(); layer != nullptr && !staged) {
    panel.out_ahead = layer->stride[kOut] * size;
  }
  // A tile that was just measured is in cache, so the next one can load meanwhile: 15 to 25%
  // faster, unless it is likely another thread's. Backward has twice the data in cache already.
  const bool next_tile = !job.split && !job.backward() && !job.problem.frozen &&
                         job.plan.slots == Along::kRuns &&
                         job.problem.sets >= 4 * job.tasks * tile.count;
  panel.ahead = next_tile ? tile.count * job.plan.sets().stride[kX] * size : near_ahead(job, panel);
  if (panel.streams && hardware_follows(job, panel)) panel.ahead = 0;
}

void finish_streaming() { hwy::FlushStream(); }

}  // namespace axn
