// A batch shared out over the ranks must give what one process gives on all of it. That process
// works in f64, whose error is far below an f32 unit, so the header's bounds apply as they stand.
#include <algorithm>
#include <cmath>
#include <cstring>
#include <sstream>
#include <string>
#include <vector>

#include "layer.h"
#include "world.h"

namespace {

constexpr double kUnit = 0x1p-23;
constexpr double kRounding = kUnit / 2;  // Relative error of one rounding to f32.

enum class Shards { kEven, kUneven, kEveryOtherEmpty, kAllOnLast };
enum class Saved { kNowhere, kEverywhere, kOnEvenRanks };

// The first row of `rank`, which is also the end of the rank before it.
int64_t first_row(Shards shards, int64_t rows, int64_t rank, int64_t ranks) {
  if (rank == ranks) return rows;
  switch (shards) {
    case Shards::kEven:
      return rows * rank / ranks;
    case Shards::kUneven:
      return rank;
    case Shards::kEveryOtherEmpty:
      return rows * ((rank + 1) / 2) / ((ranks + 1) / 2);
    case Shards::kAllOnLast:
      break;
  }
  return 0;
}

// One process's results, with the sums that the bounds are stated in.
struct Reference {
  explicit Reference(World& world, const Batch& batch) : layer(batch, 0, batch.rows) {
    axn_exec alone{};
    alone.threads = 1;
    world.expect_status(layer.forward(&alone), AXN_OK);
    world.expect_status(layer.backward(false, &alone), AXN_OK);
    world.expect_status(layer.mean_var(&alone), AXN_OK);
    for (int64_t i = 0; i < batch.rows * layer.row_size(); ++i) {
      if (layer.is_dropped(i)) continue;
      const int64_t c = layer.channel_of(i);
      const double dy = std::abs(layer.dy[i]);
      largest_dy[c] = std::max(largest_dy[c], dy);
      sum_dy[c] += dy;
      sum_dy_m[c] += dy * m(i);
    }
  }

  // max(1, |xhat|); 0 where the mask drops the element, which must then be exact.
  double m(int64_t i) const {
    if (layer.is_dropped(i)) return 0;
    const int64_t c = layer.channel_of(i);
    return std::max(1.0, std::abs((layer.x[i] - layer.mean[c]) * layer.rstd[c]));
  }

  Layer<double> layer;
  std::vector<double> largest_dy = std::vector<double>(layer.batch.channels);
  std::vector<double> sum_dy = largest_dy, sum_dy_m = largest_dy;
};

// Returns false, with a complaint, if `got` is further off than the bound and one rounding.
bool expect_near(World& world, const char* name, double got, double want, double bound) {
  if (std::abs(got - want) <= bound + kRounding * std::abs(want)) return true;
  std::ostringstream complaint;
  complaint.precision(10);
  complaint << name << " is " << got << ", not within " << bound << " of " << want;
  world.expect(false, complaint.str());
  return false;
}

void check_elements(World& world, const Layer<float>& shard, int64_t first, const Reference& ref) {
  const Layer<double>& whole = ref.layer;
  for (size_t i = 0; i < shard.y.values.size(); ++i) {
    const int64_t at = first * whole.row_size() + static_cast<int64_t>(i);
    const int64_t c = whole.channel_of(at);
    const double unit = kUnit * ref.m(at) * std::abs(whole.gamma[c]);
    const double dx_bound = 16 * unit * whole.rstd[c] * ref.largest_dy[c];
    if (!expect_near(world, "y", shard.y[i], whole.y[at], 4 * unit)) return;
    if (!expect_near(world, "dx", shard.dx[i], whole.dx[at], dx_bound)) return;
  }
}

// The bounds are those under which xhat stays within its 4 units.
void check_statistics(World& world, const Layer<float>& shard, const Layer<double>& whole) {
  for (int64_t c = 0; c < whole.batch.channels; ++c) {
    const double mean_bound = 4 * kUnit / whole.rstd[c];
    const double var_bound = 8 * kUnit * whole.var_alone[c];
    const double momentum = whole.op.momentum;
    expect_near(world, "mean", shard.mean[c], whole.mean[c], mean_bound);
    expect_near(world, "rstd", shard.rstd[c], whole.rstd[c], 4 * kUnit * whole.rstd[c]);
    expect_near(world, "the mean alone", shard.mean_alone[c], whole.mean_alone[c], mean_bound);
    expect_near(world, "the variance alone", shard.var_alone[c], whole.var_alone[c], var_bound);
    expect_near(world, "running_mean", shard.running_mean[c], whole.running_mean[c],
                momentum * mean_bound);
    expect_near(world, "running_var", shard.running_var[c], whole.running_var[c],
                momentum * var_bound);
  }
}

void check_summed(World& world, const char* name, const Operand<float>& local,
                  const Operand<double>& want, const std::vector<double>& scale) {
  const int channels = static_cast<int>(scale.size());
  std::vector<double> sum(local.values.begin(), local.values.end()), rounded(channels);
  for (int c = 0; c < channels; ++c) rounded[c] = kRounding * std::abs(sum[c]);
  MPI_Allreduce(MPI_IN_PLACE, sum.data(), channels, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
  MPI_Allreduce(MPI_IN_PLACE, rounded.data(), channels, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
  for (int c = 0; c < channels; ++c) {
    expect_near(world, name, sum[c], want[c], 8 * kUnit * scale[c] + rounded[c]);
  }
}

void check_same_bits_everywhere(World& world, const Layer<float>& shard) {
  for (const Operand<float>* mine : {&shard.mean, &shard.rstd, &shard.running_mean,
                                     &shard.running_var, &shard.mean_alone, &shard.var_alone}) {
    std::vector<float> theirs = mine->values;
    MPI_Bcast(theirs.data(), static_cast<int>(theirs.size()), MPI_FLOAT, 0, MPI_COMM_WORLD);
    world.expect(
        std::memcmp(theirs.data(), mine->values.data(), theirs.size() * sizeof(float)) == 0,
        "a statistic's bits differ from rank 0's");
  }
}

void run_case(World& world, const Reference& ref, Shards shards, Saved saved) {
  const Batch& batch = ref.layer.batch;
  std::ostringstream name;
  name << batch.rows << 'x' << batch.channels << 'x' << batch.length
       << (batch.channels_last ? " channels last" : "") << ", mean " << batch.mean << ", mask mode "
       << batch.mask_mode << ", shards " << static_cast<int>(shards) << ", saved "
       << static_cast<int>(saved);
  world.begin_case(name.str());

  const int64_t first = first_row(shards, batch.rows, world.rank(), world.ranks());
  const int64_t end = first_row(shards, batch.rows, world.rank() + 1, world.ranks());
  const bool use_saved =
      saved == Saved::kEverywhere || (saved == Saved::kOnEvenRanks && world.rank() % 2 == 0);
  Layer<float> shard(batch, first, end - first);
  const axn_exec exec = world.exec();
  world.expect_status(shard.forward(&exec), AXN_OK);
  world.expect_status(shard.backward(use_saved, &exec), AXN_OK);
  world.expect_status(shard.mean_var(&exec), AXN_OK);

  check_elements(world, shard, first, ref);
  check_statistics(world, shard, ref.layer);
  check_summed(world, "the summed dgamma", shard.dgamma, ref.layer.dgamma, ref.sum_dy_m);
  check_summed(world, "the summed dbeta", shard.dbeta, ref.layer.dbeta, ref.sum_dy);
  check_same_bits_everywhere(world, shard);
}

void run_batch(World& world, const Batch& batch) {
  const Reference ref(world, batch);
  for (const Shards shards :
       {Shards::kEven, Shards::kUneven, Shards::kEveryOtherEmpty, Shards::kAllOnLast}) {
    for (const Saved saved : {Saved::kNowhere, Saved::kEverywhere, Saved::kOnEvenRanks}) {
      run_case(world, ref, shards, saved);
    }
  }
}

}  // namespace

int main() {
  World world;
  // Short rows, many channels, and rows long enough for several blocks.
  for (Batch batch : {Batch{7, 5, 13}, Batch{40, 70, 1}, Batch{9, 3, 2051}}) {
    for (const bool channels_last : {false, true}) {
      for (const double mean : {0.0, 1e6}) {
        for (const int mask_mode : {0, +AXN_MASK_ZERO, +AXN_MASK_STATS_ONLY}) {
          batch.channels_last = channels_last;
          batch.mean = mean;
          batch.mask_mode = mask_mode;
          run_batch(world, batch);
        }
      }
    }
  }
  run_batch(world, Batch{10, 6, 10007, false, 1e6});  // Large enough for threads within a rank.
  return world.finish();
}
