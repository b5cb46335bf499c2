/* Data-parallel training with synchronized batch norm:  mpirun -n 3 sync_batch_norm
 *
 * gamma and beta learn the map x -> 2x + 1. Each rank's shard has its own size and its own mean, so
 * no one gamma and beta could fit them all if each rank normalized by its own statistics.
 */
#include "axnorm_mpi.h"
#include "example.h"

enum { kMostRows = 48, kChannels = 4, kSteps = 60 };
static const float kLearningRate = 0.1F;

typedef struct Parameters {
  float gamma[kChannels], beta[kChannels];
} Parameters;

typedef struct Shard {
  float x[kMostRows][kChannels];
  int rows, rows_of_all_ranks;
} Shard;

static Shard load_shard(int rank, MPI_Comm comm) {
  Shard shard = {.rows = kMostRows / (1 + rank % 3)};
  uint64_t seed = (uint64_t)rank;
  for (int n = 0; n < shard.rows; ++n) {
    for (int c = 0; c < kChannels; ++c) shard.x[n][c] = (float)(rank + c) + next_random(&seed);
  }
  MPI_Allreduce(&shard.rows, &shard.rows_of_all_ranks, 1, MPI_INT, MPI_SUM, comm);
  return shard;
}

/* One step of gradient descent. Returns the squared error per row, over all ranks. */
static double train_step(Parameters* parameters, const Shard* shard, MPI_Comm comm) {
  axn_exec exec = {.threads = 1}; /* the ranks already fill the cores */
  axn_exec_use_mpi(&exec, &comm);

  float values[kMostRows][kChannels] = {{0}}; /* y, then dy */
  Parameters gradients;
  const int64_t shape[] = {shard->rows, kChannels}, channels = kChannels;
  const axn_tensor x = axn_dense(shard->x, AXN_F32, 2, shape);
  const axn_tensor y = axn_dense(values, AXN_F32, 2, shape);
  const axn_tensor gamma = axn_dense(parameters->gamma, AXN_F32, 1, &channels);
  const axn_tensor beta = axn_dense(parameters->beta, AXN_F32, 1, &channels);
  const axn_tensor dgamma = axn_dense(gradients.gamma, AXN_F32, 1, &channels);
  const axn_tensor dbeta = axn_dense(gradients.beta, AXN_F32, 1, &channels);
  const axn_op op = axn_batch_norm(1, 1e-5);

  const axn_forward_args forward = {.x = &x, .gamma = &gamma, .beta = &beta, .y = &y};
  require_ok(axn_forward(&op, &forward, &exec));

  double loss = 0;
  for (int n = 0; n < shard->rows; ++n) {
    for (int c = 0; c < kChannels; ++c) {
      const float error = values[n][c] - (2 * shard->x[n][c] + 1);
      loss += error * error / (float)shard->rows_of_all_ranks;
      values[n][c] = 2 * error / (float)shard->rows_of_all_ranks;
    }
  }
  MPI_Allreduce(MPI_IN_PLACE, &loss, 1, MPI_DOUBLE, MPI_SUM, comm);

  const axn_backward_args backward = {
      .x = &x, .dy = &y, .gamma = &gamma, .dgamma = &dgamma, .dbeta = &dbeta};
  require_ok(axn_backward(&op, &backward, &exec));

  /* dgamma and dbeta are this rank's share: sum them like any other parameter's gradient. */
  MPI_Allreduce(MPI_IN_PLACE, &gradients, 2 * kChannels, MPI_FLOAT, MPI_SUM, comm);
  for (int c = 0; c < kChannels; ++c) {
    parameters->gamma[c] -= kLearningRate * gradients.gamma[c];
    parameters->beta[c] -= kLearningRate * gradients.beta[c];
  }
  return loss;
}

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  int rank = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);

  const Shard shard = load_shard(rank, MPI_COMM_WORLD);
  Parameters parameters = {.gamma = {1, 1, 1, 1}};
  double loss = INFINITY;
  for (int step = 0; step <= kSteps; ++step) {
    loss = train_step(&parameters, &shard, MPI_COMM_WORLD);
    if (rank == 0 && step % 10 == 0) printf("step %2d: loss %.3g\n", step, loss);
  }
  require(loss < 1e-6, "the ranks did not find one map that fits every shard");

  MPI_Finalize();
  return EXIT_SUCCESS;
}
