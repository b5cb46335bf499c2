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
 *            units of 2^-52, again for every finite input. A constant set has xhat = 0.
 * Same bits  In one version and on one ISA, equal shapes, strides and types give the same bits at
 *            any thread count and alignment, NaN payloads aside. A contiguous row of layer or RMS
 *            norm has the same bits alone as in any batch.
 * Refusal    A call that fails has written nothing, and axn_last_error() says why.
 * Threads    Any thread may call, also from inside a parallel region. There is no init call.
 *            OpenMP's runtime ends the process if it cannot start a thread or allocate a team: a
 *            host that must survive that passes threads = 1, or its own pool.
 * Forks      A forked child runs on one thread, or on the caller's pool, if this library or
 *            OpenMP's runtime was loaded before the fork. Only Linux, with /proc, can tell the
 *            latter; elsewhere pass threads = 1 in such a child.
 * Unloading  The library may be unloaded when no call is running. OpenMP's runtime stays loaded,
 *            since its threads outlive the calls.
 * State      The arithmetic rounds to nearest and keeps subnormals, whatever the caller's
 *            floating-point mode. Hooks run in that mode, and threads that a call starts inherit
 *            it, where any thread would. The mode, the flags for invalid operations, division by
 *            zero and overflow, and OpenMP's and Highway's settings are left as found. The flags
 *            for inexact and underflow may be raised.
 * Memory     No tensor is copied. Scratch is at most 1 MB per thread, plus 128 bytes for each set
 *            and each element of a parameter or its gradient (times ranks). A full heap gives
 *            AXN_OUT_OF_MEMORY, and axn_last_error() may then be a short fixed text.
 * Stack      A call needs at most 52 KB in an optimized build. On a smaller stack it stops at the
 *            guard page, if the compiler has -fstack-clash-protection.
 * Small      A call on under 32768 elements starts no thread. One on up to 256 allocates nothing,
 *            nor does forward layer or RMS norm of up to 4096 contiguous f32, f16 or bf16 elements
 *            with no activation or skip_nan, whose only other operands are y of x's type, gamma and
 *            beta of the row's shape, mean and rstd.
 *
 * Fields named `reserved` must be zero, so that later versions can give them a meaning.
 */
#ifndef AXNORM_H
#define AXNORM_H

#include <stddef.h>
#include <stdint.h>

/* This header's version. axn_version() gives the library's. */
#define AXN_VERSION_MAJOR 0
#define AXN_VERSION_MINOR 1
#define AXN_VERSION_PATCH 0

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
  AXN_BOOL = 105, /* one byte; masks only */
  /* An integer x is for forward and the statistics calls. A quantized y is rounded to nearest even
   * and saturated, Inf included; NaN becomes 0 in an integer type. Fold a fixed scale or zero point
   * into gamma and beta. */
  AXN_I8 = 106,      /* x or y */
  AXN_U8 = 107,      /* x or y */
  AXN_F8_E4M3 = 108, /* y only; the form without Inf, whose largest value is 448 */
  AXN_U16 = 109,     /* x only */
  AXN_I16 = 110      /* x only */
};

/* A view of the caller's memory. Every float operand of a call may have its own type. The
 * arithmetic is in f64 if x, residual, post_add, y, sum, dy, dsum, dx or dpost_add is f64, and
 * otherwise in f32. That is the *compute type*, and its *epsilon* is 2^-52 or 2^-23. */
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

/* Functions of z. The errors are those beyond the effect of z's own, and every derivative is within
 * 4 epsilon, absolute. At a kink the derivative is that of the flat side, or negative_slope, as in
 * PyTorch; hard-swish has 0 at -3 and 1 at 3. NaN passes through all of them. */
typedef int32_t axn_activation;
enum {
  AXN_NO_ACTIVATION = 0,
  AXN_RELU = 401,      /* max(z, 0); exact */
  AXN_SILU = 402,      /* z / (1 + exp(-z)); within 4 epsilon * |result| */
  AXN_RELU6 = 403,     /* min(max(z, 0), 6); exact */
  AXN_HARDSWISH = 404, /* z * relu6(z + 3) / 6; within 4 epsilon * |result| */
  /* z * (1 + erf(z / sqrt(2))) / 2; within 4 epsilon * |z|, which in the negative tail is far more
   * than the result. */
  AXN_GELU = 405,
  /* z if z > 0, or else z * negative_slope: the slope is rounded to the compute type, and so is the
   * product. */
  AXN_LEAKY_RELU = 406
};

typedef int32_t axn_mask_mode;
enum {
  /* A masked element of x, post_add or dy may hold anything, NaN included. y and dpost_add are 0
   * there, and dx is 0 plus dsum, even if the rest of the set is NaN. */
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

/* What to compute, leaving out the operands that are absent:
 *
 *   input = (x + residual) + bias    its terms and sums rounded to the compute type
 *   xhat  = the input, normalized
 *   value = activation(xhat * (gamma + gamma_offset) + beta + post_add)
 *   y     = value / y_scale          rounded once, to nearest even
 *
 * Get one from a constructor, then set fields. They are literal: a zeroed op is refused. */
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

  /* These start as 0. */
  double negative_slope; /* finite; for AXN_LEAKY_RELU */
  int32_t accumulate;    /* 0 overwrites dgamma and dbeta; 1 adds to them, with one rounding */
  /* 1 leaves the input's NaNs out of the statistics, as a mask would; Inf is not skipped. y stays
   * NaN there, unless AXN_MASK_ZERO masks it too. Backward finds them in x: such an element adds
   * nothing to any sum, its dpost_add is 0, and its dx is 0 plus dsum. */
  int32_t skip_nan;

  int64_t reserved[2];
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
 * Parameters (gamma, beta, bias, dgamma, dbeta) take only these shapes, so that none can land on
 * the wrong axis silently:
 *   - one element;
 *   - x's rank, with 1 on the axes to broadcast;
 *   - the reduced axes' shape, for layer norm, RMS norm and axn_norm_over of one axis;
 *   - the channel count, for batch, group and instance norm.
 *
 * Statistics (mean, rstd, var, running_mean, running_var, y_scale) hold one value per set, in
 * row-major order of the kept axes, which are (N, G) for group norm. Their shape is that of the
 * kept axes, with or without the reduced axes as 1s, or flat.
 *
 * A mask is AXN_BOOL, has x's rank, and broadcasts where its extent is 1. Nonzero means "counts".
 *
 * In place is allowed where two views are identical: y = x or post_add, sum = x or residual, and
 * dx = dy or dsum. Disjoint slices of one dense buffer are accepted. Otherwise an output that
 * overlaps itself, or cannot be shown to be disjoint from another operand, is refused.
 *
 * An empty tensor succeeds, and parameter gradients become 0, or stay as they were if they
 * accumulate. In a set with no counted element, or whose denominator is 0, xhat, rstd and dx are 0;
 * an empty set's mean is 0.
 *
 * With batch statistics, a counted NaN or Inf makes its set's y, dx and rstd NaN, and touches no
 * other set. With running statistics it affects its own element alone.
 */

/* NULL means absent. Only x and y are required. */
typedef struct axn_forward_args {
  const axn_tensor* x;
  const axn_tensor* residual; /* x's rank, with 1 on any axes to broadcast */
  const axn_tensor* mask;
  const axn_tensor* gamma;
  const axn_tensor* beta;
  /* AXN_STATS_RUNNING reads both. AXN_STATS_BATCH updates each that is given, but leaves both as
   * they were if the set is empty or has a counted NaN or Inf, and leaves the variance if
   * n <= running_correction. Each stops at the largest finite value of its type. */
  const axn_tensor* running_mean;
  const axn_tensor* running_var;
  const axn_tensor* y; /* output, x's shape */
  /* Output, x's shape; a float type, and needs residual or bias. Receives the input at every
   * position, masked or not, and what is normalized is then this stored, rounded value. */
  const axn_tensor* sum;
  const axn_tensor* mean; /* output; 0 for AXN_RMS and AXN_L2 */
  const axn_tensor* rstd; /* output; the factor applied: xhat = (x - mean) * rstd */

  const axn_tensor* bias;     /* a parameter; it has no gradient output */
  const axn_tensor* post_add; /* x's shape */
  /* Output, f32 or f64; for layer and RMS norm with an AXN_I8 or AXN_F8_E4M3 y, and not with
   * all_gather. It is the set's largest |value|, after the mask and without skipped NaNs, over 127
   * or 448. The division by it may be a multiplication by its reciprocal. A set of zeros gets 0,
   * and y is 0. A set with a NaN or Inf value gets NaN, and so does y. */
  const axn_tensor* y_scale;
  const void* reserved[2];
} axn_forward_args;

AXN_API axn_status axn_forward(const axn_op* op, const axn_forward_args* args,
                               const axn_exec* exec);

/* NULL means absent. Only x and dy are required. Pass forward's op, mask, gamma, beta and post_add;
 * the last two matter only under an activation. */
typedef struct axn_backward_args {
  const axn_tensor* x;    /* forward's input: its `sum`, if it had a residual or a bias */
  const axn_tensor* dy;   /* x's shape */
  const axn_tensor* dsum; /* x's shape; added to dx */
  const axn_tensor* mask;
  const axn_tensor* gamma;
  const axn_tensor* beta;
  const axn_tensor* running_mean; /* read under AXN_STATS_RUNNING alone, and never written */
  const axn_tensor* running_var;
  /* As forward stored them. They save a pass over x. They are recomputed where they are absent or
   * too coarse for the bounds below, as 16-bit ones are, and an f32 mean of 1e6 with a spread of 1.
   * A network's feature maps often have such a channel, so save the mean in f64 for those. */
  const axn_tensor* mean;
  const axn_tensor* rstd;
  const axn_tensor* dx; /* output, x's shape */
  /* Outputs. Each broadcasts like its parameter, or has any parameter shape if that is absent. */
  const axn_tensor* dgamma;
  const axn_tensor* dbeta;

  const axn_tensor* post_add;  /* x's shape; as it was before a forward call with y = post_add */
  const axn_tensor* dpost_add; /* output, x's shape: dy, back through the activation and the mask */
  const void* reserved[3];
} axn_backward_args;

/* Beyond one rounding to the output type, with u = 2^-23, m = max(1, |xhat|), dy taken after the
 * activation's derivative, in the compute type, and g = gamma * dy:
 *   dx      is within 16 u * rstd * m * (the set's largest |g|),
 *   dgamma  is within 8 u * sum(|dy| * m),
 *   dbeta   is within 8 u * sum(|dy|).
 *
 * Where the set's sums can outgrow its largest g, dx's last factor is the larger of that and:
 *   |xhat| * sum(|g * xhat|)  for AXN_L2, whose dx = rstd * (g - xhat * sum(g * xhat)) has no n;
 *   sum(|g| * m) / n          for the others under AXN_MASK_STATS_ONLY, where masked elements add
 *                             to the sums but not to n.
 *
 * g * xhat must stay below 1e36 in f32 and 1e305 in f64, and a g below 1e-37 or 1e-307 loses bits
 * as any subnormal does. For dx, dy alone may be any finite value. dgamma and dbeta need dy * xhat
 * itself in that range, and in f64, where no wider type holds the totals, sum(|dy| * m) too. */
AXN_API axn_status axn_backward(const axn_op* op, const axn_backward_args* args,
                                const axn_exec* exec);

/* ---- Statistics alone -------------------------------------------------------------------------
 *
 * Only the op's sets and skip_nan matter to these calls. `mask` may be NULL. `correction` is finite
 * and >= 0. The statistics of integers are as accurate as those of f64 data.
 */

/* Each set's mean, and its squared deviations divided by n - correction, in one pass over memory.
 * Either output may be NULL. An empty set's mean is NaN, and var is NaN if n <= correction. Both
 * are NaN if a counted element is NaN or Inf. A variance that its type cannot hold is Inf. */
AXN_API axn_status axn_mean_var(const axn_op* op, const axn_tensor* x, const axn_tensor* mask,
                                double correction, const axn_tensor* mean, const axn_tensor* var,
                                const axn_exec* exec);

/* One set's share of a stream. All zero is empty. The layout is stable, so arrays may be stored.
 *
 * Once m2 overflows it is +Inf, and so is the variance, while the mean stays right. Once it
 * underflows the variance loses bits. After a counted NaN or Inf both are NaN.
 *
 * The three calls below refuse what no stream can hold: a count outside 0 to 2^53, a negative m2,
 * or a count of 0 with another field that is not 0. */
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
