/* A tour: a tensor small enough to check by hand, then two of real size against the clock. */
#include <time.h>
#ifdef _OPENMP
#include <omp.h>
#endif

#include "example.h"

/* ---- Padded sentences ------------------------------------------------------------------------ */

enum { kSentences = 3, kWords = 3, kFeatures = 3, kSets = 3 };
/* In f64, since four decimals of a variance over 1000 are more than f32 holds. */
typedef double Sentences[kSentences][kWords][kFeatures];

/* Sentences of one, two and three words, padded with zeros. The mask marks the real words. */
static const Sentences kText = {{{1, 2, 30}, {0, 0, 0}, {0, 0, 0}},
                                {{1, 2, 30}, {4, 5, 60}, {0, 0, 0}},
                                {{1, 2, 30}, {4, 5, 60}, {7, 8, 90}}};
static const uint8_t kIsWord[kSentences][kWords] = {{1, 0, 0}, {1, 1, 0}, {1, 1, 1}};
static const double kGamma = 0.9, kBeta = 0.1, kEps = 1e-5, kMomentum = 0.9;

typedef struct Result {
  double mean[kSets], var[kSets], running_mean[kSets], running_var[kSets];
  Sentences training, evaluation;
} Result;

/* One training step over `axes`, then evaluation from the running statistics that it leaves. */
static Result normalize_text(const int64_t axes[3], int masked) {
  Result result = {.running_mean = {0, 0, 0}, .running_var = {1, 1, 1}};

  const int64_t shape[] = {1, kSentences, kWords, kFeatures};
  const int64_t mask_shape[] = {1, kSentences, kWords, 1}; /* broadcast over the features */
  const int64_t sets = kSets;
  const axn_tensor x = axn_dense(kText, AXN_F64, 4, shape);
  const axn_tensor is_word = axn_dense(kIsWord, AXN_BOOL, 4, mask_shape);
  const axn_tensor gamma = axn_dense(&kGamma, AXN_F64, 0, NULL);
  const axn_tensor beta = axn_dense(&kBeta, AXN_F64, 0, NULL);
  const axn_tensor mean = axn_dense(result.mean, AXN_F64, 1, &sets);
  const axn_tensor var = axn_dense(result.var, AXN_F64, 1, &sets);
  const axn_tensor running_mean = axn_dense(result.running_mean, AXN_F64, 1, &sets);
  const axn_tensor running_var = axn_dense(result.running_var, AXN_F64, 1, &sets);
  const axn_tensor training = axn_dense(result.training, AXN_F64, 4, shape);
  const axn_tensor evaluation = axn_dense(result.evaluation, AXN_F64, 4, shape);

  axn_op op = axn_norm_over(axes, 3, kEps);
  op.momentum = kMomentum;
  op.running_correction = 0;
  axn_forward_args args = {.x = &x,
                           .mask = masked ? &is_word : NULL,
                           .gamma = &gamma,
                           .beta = &beta,
                           .running_mean = &running_mean,
                           .running_var = &running_var,
                           .y = &training};
  require_ok(axn_mean_var(&op, &x, args.mask, 0, &mean, &var, NULL));
  require_ok(axn_forward(&op, &args, NULL));

  op.stats = AXN_STATS_RUNNING;
  args.y = &evaluation;
  require_ok(axn_forward(&op, &args, NULL));
  return result;
}

static void print_row(const char* label, const double plain[3], const double masked[3]) {
  printf("  %-22s%10.4f%10.4f%10.4f    %10.4f%10.4f%10.4f\n", label, plain[0], plain[1], plain[2],
         masked[0], masked[1], masked[2]);
}

static void print_outputs(const char* title, const Sentences plain, const Sentences masked) {
  printf("  %s\n", title);
  for (int sentence = 0; sentence < kSentences; ++sentence) {
    for (int word = 0; word < kWords; ++word) {
      char label[48];
      snprintf(label, sizeof label, "  sentence %d, word %d", sentence + 1, word + 1);
      print_row(label, plain[sentence][word], masked[sentence][word]);
    }
  }
}

static void print_side_by_side(const char* title, const Result* plain, const Result* masked) {
  printf("%s\n%54s%34s\n", title, "padding counted", "padding masked");
  print_row("mean", plain->mean, masked->mean);
  print_row("variance", plain->var, masked->var);
  print_row("new running mean", plain->running_mean, masked->running_mean);
  print_row("new running variance", plain->running_var, masked->running_var);
  print_outputs("y in training", plain->training, masked->training);
  print_outputs("y in evaluation", plain->evaluation, masked->evaluation);
  printf("\n");
}

static double textbook_y(double x, double mean, double var) {
  return (x - mean) / sqrt(var + kEps) * kGamma + kBeta;
}

/* Checks a result against the textbook formulas. A set is one index of `kept_axis`, 1 or 2. */
static void check_text(const Result* result, int kept_axis, int masked) {
  const double tolerance = 1e-12;
  double count[kSets] = {0}, sum[kSets] = {0}, squares[kSets] = {0};
  for (int i = 0; i < kSentences * kWords * kFeatures; ++i) {
    const int s = i / (kWords * kFeatures), w = i / kFeatures % kWords, f = i % kFeatures;
    const int set = kept_axis == 1 ? s : w;
    const double x = kText[s][w][f];
    const int counts = !masked || kIsWord[s][w];
    count[set] += counts;
    sum[set] += counts * x;
    squares[set] += counts * x * x;

    const double training = textbook_y(x, result->mean[set], result->var[set]);
    const double evaluation = textbook_y(x, result->running_mean[set], result->running_var[set]);
    require_near("y in training", result->training[s][w][f], counts * training, tolerance);
    require_near("y in evaluation", result->evaluation[s][w][f], counts * evaluation, tolerance);
  }
  for (int set = 0; set < kSets; ++set) {
    const double mean = sum[set] / count[set], var = squares[set] / count[set] - mean * mean;
    require_near("a mean", result->mean[set], mean, tolerance);
    require_near("a variance", result->var[set], var, tolerance);
    require_near("a running mean", result->running_mean[set], kMomentum * mean, tolerance);
    require_near("a running variance", result->running_var[set], 1 - kMomentum + kMomentum * var,
                 tolerance);
  }
}

static void show_text(const char* title, int kept_axis) {
  const int64_t axes[] = {0, kept_axis == 1 ? 2 : 1, 3};
  const Result plain = normalize_text(axes, 0), masked = normalize_text(axes, 1);
  print_side_by_side(title, &plain, &masked);
  check_text(&plain, kept_axis, 0);
  check_text(&masked, kept_axis, 1);
}

/* ---- Real sizes ------------------------------------------------------------------------------ */

/* What a NULL axn_exec would choose, spelled out so that it can be printed. */
static axn_exec default_exec(void) {
  const char* named = getenv("AXNORM_ISA");
  axn_exec exec = {.threads = 1, .isa = named && *named ? named : axn_isa_name(0)};
#ifdef _OPENMP
  exec.threads = omp_get_max_threads();
#endif
  return exec;
}

static double seconds_now(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

static double best_seconds(const axn_op* op, const axn_forward_args* args, const axn_exec* exec) {
  const double deadline = seconds_now() + 0.5; /* long enough for a steady best time */
  double best = INFINITY;
  do {
    const double start = seconds_now();
    require_ok(axn_forward(op, args, exec));
    best = fmin(best, seconds_now() - start);
  } while (seconds_now() < deadline);
  return best;
}

static void show_speed(const char* title, axn_op op, int32_t rank, const int64_t* shape) {
  size_t count = 1;
  for (int32_t axis = 0; axis < rank; ++axis) count *= (size_t)shape[axis];
  float* xs = malloc(count * sizeof(float));
  float* ys = malloc(count * sizeof(float));
  require(xs && ys, "out of memory");
  uint64_t seed = 1;
  for (size_t i = 0; i < count; ++i) xs[i] = 100 + 10 * next_random(&seed);

  const axn_tensor x = axn_dense(xs, AXN_F32, rank, shape), y = axn_dense(ys, AXN_F32, rank, shape);
  const axn_forward_args args = {.x = &x, .y = &y};
  const axn_exec exec = default_exec();
  const double seconds = best_seconds(&op, &args, &exec);
  const double bytes = 2.0 * (double)(count * sizeof(float));
  printf("  %-28s %s, %d thread%s: %7.3f ms, %5.1f GB/s\n", title, exec.isa, exec.threads,
         exec.threads == 1 ? "" : "s", 1e3 * seconds, 1e-9 * bytes / seconds);

  double sum = 0, squares = 0;
  for (size_t i = 0; i < count; ++i) {
    sum += ys[i];
    squares += ys[i] * ys[i];
  }
  require_near("the mean of y", sum / (double)count, 0, 1e-5);
  require_near("the variance of y", squares / (double)count, 1, 1e-5);
  free(xs);
  free(ys);
}

int main(void) {
  printf("axnorm %s\n\n", axn_version());
  printf("Three sentences of up to three words with three features, as x of shape (1, 3, 3, 3).\n");
  printf("gamma %g, beta %g, momentum %g; the running mean starts at 0 and the variance at 1.\n\n",
         kGamma, kBeta, kMomentum);
  show_text("Over axes (0, 2, 3): one mean and variance per sentence", 1);
  show_text("Over axes (0, 1, 3): one mean and variance per word position", 2);

  printf("Real sizes in f32 (the best call; GB/s counts x and y once each)\n");
  const int64_t tokens[] = {512, 4096}, images[] = {32, 64, 56, 56};
  show_speed("layer norm, 512x4096", axn_layer_norm(1, kEps), 2, tokens);
  show_speed("batch norm, 32x64x56x56", axn_batch_norm(1, kEps), 4, images);
  return EXIT_SUCCESS;
}
