/* Trains a linear layer followed by batch norm, then evaluates it from the running statistics. */
#include "example.h"

enum { kBatch = 256, kInputs = 4, kChannels = 3, kSteps = 80 };
static const float kLearningRate = 0.1F;

typedef struct Model {
  float weights[kInputs][kChannels], gamma[kChannels], beta[kChannels];
  float running_mean[kChannels], running_var[kChannels];
} Model;

typedef struct Batch {
  float input[kBatch][kInputs], target[kBatch][kChannels];
} Batch;

/* The function to learn: each target mixes two neighbouring inputs. */
static void draw_batch(Batch* batch, uint64_t* seed) {
  for (int n = 0; n < kBatch; ++n) {
    float* input = batch->input[n];
    for (int i = 0; i < kInputs; ++i) input[i] = next_random(seed);
    for (int c = 0; c < kChannels; ++c) batch->target[n][c] = 2 * input[c] - input[c + 1] + 3;
  }
}

/* Returns the batch's mean squared error. Under AXN_STATS_BATCH it also takes a step downhill. */
static double run_batch(Model* model, const Batch* batch, axn_stats stats) {
  float hidden[kBatch][kChannels] = {{0}}, output[kBatch][kChannels], gradient[kBatch][kChannels];
  float means[kChannels], rstds[kChannels], dgammas[kChannels], dbetas[kChannels];

  const int64_t shape[] = {kBatch, kChannels}, channels = kChannels;
  const axn_tensor x = axn_dense(hidden, AXN_F32, 2, shape);
  const axn_tensor y = axn_dense(output, AXN_F32, 2, shape);
  const axn_tensor gamma = axn_dense(model->gamma, AXN_F32, 1, &channels);
  const axn_tensor beta = axn_dense(model->beta, AXN_F32, 1, &channels);
  const axn_tensor running_mean = axn_dense(model->running_mean, AXN_F32, 1, &channels);
  const axn_tensor running_var = axn_dense(model->running_var, AXN_F32, 1, &channels);
  const axn_tensor mean = axn_dense(means, AXN_F32, 1, &channels);
  const axn_tensor rstd = axn_dense(rstds, AXN_F32, 1, &channels);
  axn_op op = axn_batch_norm(1, 1e-5);
  op.stats = stats;

  for (int n = 0; n < kBatch; ++n) {
    for (int i = 0; i < kInputs; ++i) {
      for (int c = 0; c < kChannels; ++c) hidden[n][c] += batch->input[n][i] * model->weights[i][c];
    }
  }
  const axn_forward_args forward = {.x = &x,
                                    .gamma = &gamma,
                                    .beta = &beta,
                                    .running_mean = &running_mean,
                                    .running_var = &running_var,
                                    .y = &y,
                                    .mean = &mean, /* saved to spare backward a pass over x */
                                    .rstd = &rstd};
  require_ok(axn_forward(&op, &forward, NULL));

  double loss = 0;
  for (int n = 0; n < kBatch; ++n) {
    for (int c = 0; c < kChannels; ++c) {
      const float error = output[n][c] - batch->target[n][c];
      loss += error * error / (kBatch * kChannels);
      gradient[n][c] = 2 * error / (kBatch * kChannels);
    }
  }
  if (stats == AXN_STATS_RUNNING) return loss;

  const axn_tensor dy = axn_dense(gradient, AXN_F32, 2, shape);
  const axn_tensor dgamma = axn_dense(dgammas, AXN_F32, 1, &channels);
  const axn_tensor dbeta = axn_dense(dbetas, AXN_F32, 1, &channels);
  const axn_backward_args backward = {.x = &x,
                                      .dy = &dy,
                                      .gamma = &gamma,
                                      .mean = &mean,
                                      .rstd = &rstd,
                                      .dx = &dy, /* in place */
                                      .dgamma = &dgamma,
                                      .dbeta = &dbeta};
  require_ok(axn_backward(&op, &backward, NULL));

  for (int c = 0; c < kChannels; ++c) {
    model->gamma[c] -= kLearningRate * dgammas[c];
    model->beta[c] -= kLearningRate * dbetas[c];
    for (int i = 0; i < kInputs; ++i) {
      for (int n = 0; n < kBatch; ++n) {
        model->weights[i][c] -= kLearningRate * batch->input[n][i] * gradient[n][c];
      }
    }
  }
  return loss;
}

int main(void) {
  uint64_t seed = 1;
  Model model = {.gamma = {1, 1, 1}, .running_var = {1, 1, 1}};
  for (int i = 0; i < kInputs; ++i) {
    for (int c = 0; c < kChannels; ++c) model.weights[i][c] = next_random(&seed);
  }

  Batch held_out, batch;
  draw_batch(&held_out, &seed);
  const double before = run_batch(&model, &held_out, AXN_STATS_RUNNING);
  double after = before;
  printf("held-out loss, from the running statistics\nstep   0: %8.4f\n", before);
  for (int step = 1; step <= kSteps; ++step) {
    draw_batch(&batch, &seed);
    run_batch(&model, &batch, AXN_STATS_BATCH);
    after = run_batch(&model, &held_out, AXN_STATS_RUNNING);
    if (step % 10 == 0) printf("step %3d: %8.4f\n", step, after);
  }

  /* gamma and beta alone could not get this far: it takes a right dx to train the weights. */
  require(after < before / 1000, "the loss did not fall a thousandfold");
  return EXIT_SUCCESS;
}
