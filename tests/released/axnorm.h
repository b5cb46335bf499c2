/* axnorm: normalizes a tensor over any set of axes, on the CPU.
 *
 * This header is the reference manual. It is valid as C99 and as C++.
 *
 *   const int64_t shape[] = {rows, cols};
 *   axn_tensor x = axn_dense(xs, AXN_F32, 2, shape), y = axn_dense(ys, AXN_F32, 2, shape);
 *   axn_tensor gamma = axn_dense(weights, AXN_F32, 1, &cols);
 *   axn_op op = axn_layer_norm(1, 1e-5);
 *   axn_forward_args args = {.x = &x, .gamma = &gamma, .y = &y};
 *   if (axn_forward(&op, &args, NULL) != AXN_OK) fprintf(stderr, "%s\n", axn_last_error());
 *
 * A *set* is the elements that share one mean and variance.
 *
 * What every call promises:
 *
 * Accuracy   For every finite f32 input, xhat is within 4 units of the exact value, a unit being
 *            2^-23 * max(1, |xhat|). 16-bit outputs are that result, rounded once. f64 is within 16
 *            units of 2^-52, for magnitudes from 1e-140 to 1e140. A constant set has xhat = 0.
 * Same bits  On one ISA, equal shapes, strides and types give the same bits at any thread count and
 *            alignment, NaN payloads aside. A contiguous row of layer or RMS norm has the same bits
 *            alone as in any batch.
 * Refusal    A call that fails has written nothing, and axn_last_error() says why.
 * Threads    Any thread may call, also from inside a parallel region. There is no init call.
 *            A forked child runs on one thread, or on the caller's pool. If the library is first
 *            loaded in a child whose parent has used OpenMP, pass threads = 1.
 * State      The arithmetic rounds to nearest and keeps subnormals, whatever the caller's
 *            floating-point mode. That mode, OpenMP's settings and Highway's are left as found.
 * Memory     No tensor is copied. Scratch is at most 1 MB per thread plus a fixed multiple of the
 *            statistics and parameters (times ranks). A small call neither allocates nor starts
 *            threads.
 *
 * Fields named `reserved` must be zero, so that later versions can give them a meaning.
 */
#ifndef AXNORM_H
#define AXNORM_H

#include <stddef.h>
#include <stdint.h>

#if defined(__GNUC__)
#define AXN_API __attribute__((visibility("default")))
#else
#define AXN_API
#endif

#ifdef __cplusplus
extern "C" {
#endif

/* ---- Status ---------------------------------------------------------------------------------- */

typedef int32_t axn_status;
enum {
  AXN_OK = 0,
  AXN_INVALID_ARGUMENT = 1,
  AXN_OUT_OF_MEMORY = 2,
  AXN_COMM_FAILED = 3, /* exec.all_gather returned nonzero */
  AXN_RANK_FAILED = 4  /* this rank's arguments are good, but another rank cannot go on */
};

/* Why this thread's latest failed call failed: the argument, what came and what was expected.
 * Empty before the first failure, and valid until the thread's next one. */
AXN_API const char* axn_last_error(void);

/* "major.minor.patch" */
AXN_API const char* axn_version(void);

/* ---- Tensors --------------------------------------------------------------------------------- */

#define AXN_MAX_RANK 8

typedef int32_t axn_dtype;
enum {
  AXN_F32 = 101,
  AXN_F64 = 102,
  AXN_F16 = 103,
  AXN_BF16 = 104,
  AXN_BOOL = 105 /* one byte; masks only */
};

/* A view of the caller's memory. Every float operand of a call may have its own type. The
 * arithmetic is in f64 if x, or another float operand that must have x's shape, is f64, and
 * otherwise in f32. */
typedef struct axn_tensor {
  void* data; /* element (0, ..., 0), aligned to its type; may be NULL if there are no elements */
  axn_dtype dtype;
  int32_t rank; /* 0 to AXN_MAX_RANK; entries past it are not read */
  int64_t shape[AXN_MAX_RANK];
  int64_t strides[AXN_MAX_RANK]; /* in elements; may be negative, or zero on an input */
} axn_tensor;

/* A row-major view. Like every constructor it cannot fail: a bad argument is refused by the call
 * that uses the result. */
AXN_API axn_tensor axn_dense(const void* data, axn_dtype dtype, int32_t rank, const int64_t* shape);

/* ---- Ops ------------------------------------------------------------------------------------- */

typedef int32_t axn_kind;
enum {
  AXN_STANDARD = 201, /* xhat = (x - mean) / sqrt(var + eps), with the biased variance */
  AXN_RMS = 202,      /* xhat = x / sqrt(mean(x^2) + eps) */
  AXN_L2 = 203        /* xhat = x / max(sqrt(sum(x^2)), eps) */
};

typedef int32_t axn_stats;
enum {
  AXN_STATS_BATCH = 301,  /* computed from x; forward updates the running ones that are given */
  AXN_STATS_RUNNING = 302 /* read from running_mean and running_var; constants to backward */
};

typedef int32_t axn_activation;
enum {
  AXN_NO_ACTIVATION = 0,
  AXN_RELU = 401, /* its derivative at 0 is 0 */
  AXN_SILU = 402
};

typedef int32_t axn_mask_mode;
enum {
  /* A masked element of x or dy may hold anything, NaN included. y is 0 there, and dx is 0 plus
   * dsum, even if the rest of the set is NaN. */
  AXN_MASK_ZERO = 501,
  /* A masked element is left out of the statistics, and normalized like the rest (Keras, Flax). */
  AXN_MASK_STATS_ONLY = 502
};

/* Which constructor made an op. */
typedef int32_t axn_sets;
enum {
  AXN_OVER_AXES = 601,
  AXN_OVER_TRAILING = 602,
  AXN_PER_CHANNEL = 603,
  AXN_PER_GROUP = 604,
  AXN_PER_INSTANCE = 605
};

/* What to compute: y = activation(xhat * (gamma + gamma_offset) + beta), rounded once, to nearest
 * even. Get one from a constructor, then set fields. They are literal: a zeroed op is refused. */
typedef struct axn_op {
  double eps;      /* finite and >= 0; never narrowed */
  axn_kind kind;   /* starts as AXN_STANDARD, or AXN_RMS from axn_rms_norm */
  axn_stats stats; /* starts as AXN_STATS_BATCH; running statistics need AXN_STANDARD */
  /* In [0, 1]: running = (1 - momentum) * running + momentum * batch. Starts at 0.1, which is
   * ONNX's and Keras's 0.9. */
  double momentum;
  /* Finite and >= 0: the running variance divides by n - this. Starts at 1 (PyTorch); ONNX and
   * Keras use 0. */
  double running_correction;
  double gamma_offset;       /* finite; added to gamma, if there is one: 1 for Gemma and adaLN */
  axn_activation activation; /* starts as AXN_NO_ACTIVATION */
  axn_mask_mode mask_mode;   /* starts as AXN_MASK_ZERO */

  /* The sets, as the constructor recorded them. */
  axn_sets sets;
  int32_t reserved0;
  int64_t count;              /* of listed or trailing axes, or of groups */
  int64_t axes[AXN_MAX_RANK]; /* the listed axes, or the channel axis in axes[0] */

  int64_t reserved[4];
} axn_op;

/* Negative axes count from the end. */

/* A set is the listed axes: any subset, the empty one included, in any order. */
AXN_API axn_op axn_norm_over(const int64_t* axes, int64_t count, double eps);
/* A set is the last `trailing` axes, at least one. */
AXN_API axn_op axn_layer_norm(int64_t trailing, double eps);
AXN_API axn_op axn_rms_norm(int64_t trailing, double eps);
/* A set is all axes but the channel. */
AXN_API axn_op axn_batch_norm(int64_t channel_axis, double eps);
/* A set is one sample (axis 0) and one group of adjacent channels. */
AXN_API axn_op axn_group_norm(int64_t channel_axis, int64_t groups, double eps);
/* A set is one sample (axis 0) and one channel. */
AXN_API axn_op axn_instance_norm(int64_t channel_axis, double eps);

/* ---- Execution ------------------------------------------------------------------------------- */

/* The instruction sets that this CPU can run, best first, then NULL. */
AXN_API const char* axn_isa_name(int32_t index);

/* How to run a call. Zero means the default in every field, and so does a NULL axn_exec. */
typedef struct axn_exec {
  int32_t threads; /* the most to use; 0 is OpenMP's setting, or 1 in a build without OpenMP */
  int32_t reserved0;
  /* A name from axn_isa_name, in either case. NULL is what the environment variable AXNORM_ISA
   * named at the first call, or else the best. An unknown name is refused. */
  const char* isa;

  /* The caller's thread pool, in place of OpenMP; needs threads > 0. It must run task(arg, i) once
   * for each i in [0, n), in any order, and return when all are done. n <= threads, and tasks never
   * wait for each other. */
  void (*parallel_for)(void* pool, int32_t n, void (*task)(void* arg, int32_t index), void* arg);
  void* pool;

  /* Makes the sets span `ranks` processes (synchronized batch norm) in axn_forward, axn_backward
   * and axn_mean_var. It must put every rank's `bytes` from `send` into `recv`, in rank order, and
   * return 0. It runs on the calling thread, and never under AXN_STATS_RUNNING.
   *
   * All ranks make the same call with the same op and number of sets; a shard may be empty. One
   * rank's bad argument fails them all. Every rank gets the same statistics, with global counts.
   * dgamma and dbeta stay local. */
  int32_t (*all_gather)(void* comm, const void* send, void* recv, size_t bytes);
  void* comm;
  int32_t ranks; /* at least 1 with all_gather; 0 or 1 without */

  int32_t reserved[9];
} axn_exec;

/* ---- Forward and backward --------------------------------------------------------------------
 *
 * Parameters (gamma, beta, dgamma, dbeta) take only these shapes, so that none can land on the
 * wrong axis silently:
 *   - one element;
 *   - x's rank, with 1 on the axes to broadcast;
 *   - the reduced axes' shape, for layer norm, RMS norm and axn_norm_over of one axis;
 *   - the channel count, for batch, group and instance norm.
 *
 * Statistics (mean, rstd, var, running_mean, running_var) hold one value per set, in row-major
 * order of the kept axes, which are (N, G) for group norm. Their shape is that of the kept axes,
 * with or without the reduced axes as 1s, or flat.
 *
 * A mask is AXN_BOOL, has x's rank, and broadcasts where its extent is 1. Nonzero means "counts".
 *
 * In place is allowed where two views are identical: y = x, sum = x or residual, dx = dy. Disjoint
 * slices of one dense buffer are accepted. Otherwise an output that overlaps itself, or cannot be
 * shown to be disjoint from another operand, is refused.
 *
 * An empty tensor succeeds, and parameter gradients become 0. In a set with no counted element, or
 * whose denominator is 0, xhat, rstd and dx are 0; an empty set's mean is 0.
 *
 * With batch statistics, a counted NaN or Inf makes its set's y, dx and rstd NaN, through ReLU too,
 * and touches no other set. With running statistics it affects its own element alone.
 */

/* NULL means absent. Only x and y are required. */
typedef struct axn_forward_args {
  const axn_tensor* x;
  const axn_tensor* residual; /* x's shape; the input is then x + residual */
  const axn_tensor* mask;
  const axn_tensor* gamma;
  const axn_tensor* beta;
  /* AXN_STATS_RUNNING reads both. AXN_STATS_BATCH updates each that is given, but leaves both as
   * they were if the set is empty or either new value would not be finite as stored, and leaves
   * the variance if n <= running_correction. */
  const axn_tensor* running_mean;
  const axn_tensor* running_var;
  const axn_tensor* y; /* output, x's shape */
  /* Output, x's shape; needs residual. Receives x + residual at every position, masked or not, and
   * what is normalized is then this stored, rounded value. */
  const axn_tensor* sum;
  const axn_tensor* mean; /* output; 0 for AXN_RMS and AXN_L2 */
  const axn_tensor* rstd; /* output; the factor applied: xhat = (x - mean) * rstd */
  const void* reserved[5];
} axn_forward_args;

AXN_API axn_status axn_forward(const axn_op* op, const axn_forward_args* args,
                               const axn_exec* exec);

/* NULL means absent. Only x and dy are required. Pass forward's op, mask, gamma and beta; beta
 * matters only under an activation. */
typedef struct axn_backward_args {
  const axn_tensor* x;    /* forward's input: its `sum`, if it had a residual */
  const axn_tensor* dy;   /* x's shape */
  const axn_tensor* dsum; /* x's shape; added to dx */
  const axn_tensor* mask;
  const axn_tensor* gamma;
  const axn_tensor* beta;
  const axn_tensor* running_mean; /* read under AXN_STATS_RUNNING alone, and never written */
  const axn_tensor* running_var;
  /* As forward stored them. They save a pass over x. They are recomputed where they are absent or
   * too coarse for the bounds below, as 16-bit ones are, and an f32 mean of 1e6 with a spread of 1.
   */
  const axn_tensor* mean;
  const axn_tensor* rstd;
  const axn_tensor* dx; /* output, x's shape */
  /* Outputs, overwritten. Each broadcasts like its parameter, or has any parameter shape if that
   * is absent. */
  const axn_tensor* dgamma;
  const axn_tensor* dbeta;
  const void* reserved[5];
} axn_backward_args;

/* Beyond one rounding to the output type, with u = 2^-23, m = max(1, |xhat|) and dy taken after the
 * activation's derivative:
 *   dx      is within 16 u * rstd * m * (the set's largest |gamma * dy|),
 *   dgamma  is within 8 u * sum(|dy| * m),
 *   dbeta   is within 8 u * sum(|dy|).
 * Under AXN_MASK_STATS_ONLY, masked elements add to a set's sums but not to its n, so dx's bound
 * has sum(|gamma * dy| * m) / n for its last factor if that is larger. In f32, gamma * dy * xhat
 * must stay below 1e36, and a gamma * dy below 1e-37 loses bits as any subnormal does. */
AXN_API axn_status axn_backward(const axn_op* op, const axn_backward_args* args,
                                const axn_exec* exec);

/* ---- Statistics alone -------------------------------------------------------------------------
 *
 * Only the op's sets matter to these calls. `mask` may be NULL. `correction` is finite and >= 0.
 */

/* Each set's mean, and its squared deviations divided by n - correction, in one pass over memory.
 * Either output may be NULL. An empty set's mean is NaN, and var is NaN if n <= correction. Both
 * are NaN if a counted element is NaN or Inf. */
AXN_API axn_status axn_mean_var(const axn_op* op, const axn_tensor* x, const axn_tensor* mask,
                                double correction, const axn_tensor* mean, const axn_tensor* var,
                                const axn_exec* exec);

/* One set's share of a stream. All zero is empty. The layout is stable, so arrays may be stored. */
typedef struct axn_moments {
  int64_t count;
  double mean;
  double mean_lo; /* the exact mean is mean + mean_lo */
  double m2;      /* the sum of squared deviations from it */
} axn_moments;

/* Folds the chunk x into moments[0 .. sets), where `sets` is x's number of sets. Local to this
 * rank: exec.all_gather is not called. */
AXN_API axn_status axn_accumulate(const axn_op* op, const axn_tensor* x, const axn_tensor* mask,
                                  axn_moments* moments, int64_t sets, const axn_exec* exec);

/* Folds from[i] into into[i]. The arrays must not overlap. */
AXN_API axn_status axn_merge(axn_moments* into, const axn_moments* from, int64_t sets);

/* Writes what axn_mean_var would, in row-major order, to tensors of any shape with `sets` elements.
 * Either may be NULL. */
AXN_API axn_status axn_finish(const axn_moments* moments, int64_t sets, double correction,
                              const axn_tensor* mean, const axn_tensor* var);

#ifdef __cplusplus
}
#endif

#endif /* AXNORM_H */
