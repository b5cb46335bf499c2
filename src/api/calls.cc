// The calls that compute. Each checks everything, in the caller's terms, and then hands one Problem
// to the schedule.
#include "api/binder.h"
#include "api/settings.h"
#include "api/small.h"
#include "run/float_mode.h"
#include "run/ranks.h"
#include "run/schedule.h"
#include "run/stream.h"

namespace axn {
namespace {

const axn_exec& or_default(const axn_exec* exec) {
  static constexpr axn_exec kDefault{};
  return exec != nullptr ? *exec : kDefault;
}

// Runs the problem that describe(binder, problem) checks and fills in.
template <class Describe>
axn_status call(Task task, const axn_op* op, const axn_exec* given, const Describe& describe) {
  const axn_exec& exec = or_default(given);
  const DefaultFloatMode mode;
  Problem problem;
  problem.task = task;
  const bool running = op != nullptr && op->stats == AXN_STATS_RUNNING && task != Task::kMeanVar;
  problem.distributed =
      exec.all_gather != nullptr && exec.ranks > 0 && !running && task != Task::kAccumulate;
  const Kernels* kernels = nullptr;
  const axn_status status = [&]() -> axn_status {
    AXN_TRY(read_exec(exec, kernels));
    AXN_TRY(check_op(op));
    problem.skips_nan = op->skip_nan != 0;
    Binder binder(*op, problem);
    return describe(binder, problem);
  }();
  if (status == AXN_OK) return execute(problem, *kernels, exec);
  Greeting greeting{status};
  return problem.distributed ? agree(exec, greeting) : status;
}

axn_status require(const char* name, const void* argument) {
  return argument != nullptr ? AXN_OK : AXN_REFUSE("%s is NULL, expected it to be given", name);
}

// What forward and backward have in common.
template <class Args, size_t kRows>
axn_status bind_arguments(const axn_op& op, const Args* args, const Argument<Args> (&table)[kRows],
                          Binder& binder, Problem& problem) {
  AXN_TRY(read_arithmetic(op, problem));
  AXN_TRY(require("args", args));
  AXN_TRY(check_reserved("args", args->reserved));
  AXN_TRY(binder.bind_all(table, *args));

  const bool has_mean = args->running_mean != nullptr, has_var = args->running_var != nullptr;
  if (op.kind != AXN_STANDARD && (problem.frozen || has_mean || has_var)) {
    return AXN_REFUSE(
        "op.kind is %s, expected AXN_STANDARD with %s", op.kind == AXN_RMS ? "AXN_RMS" : "AXN_L2",
        problem.frozen ? "op.stats = AXN_STATS_RUNNING" : "running_mean or running_var");
  }
  if (problem.frozen && !(has_mean && has_var)) {
    return AXN_REFUSE("%s is NULL, expected running_mean and running_var under AXN_STATS_RUNNING",
                      has_mean ? "running_var" : "running_mean");
  }
  return binder.views().check_overlaps();
}

axn_status check_y_scale(const axn_op& op, const axn_exec& exec, const axn_tensor& y) {
  if (op.sets != AXN_OVER_TRAILING) {
    return AXN_REFUSE(
        "y_scale is given, expected an op from axn_layer_norm or axn_rms_norm with it");
  }
  if (y.dtype != AXN_I8 && y.dtype != AXN_F8_E4M3) {
    return AXN_REFUSE("y_scale is given and y.dtype is %" PRId32 ", expected AXN_I8 or AXN_F8_E4M3",
                      y.dtype);
  }
  if (exec.all_gather == nullptr) return AXN_OK;
  return AXN_REFUSE("y_scale is given, expected no exec.all_gather with it");
}

// The arrays of moments and the results of axn_finish are no operands of a Problem. They borrow
// places among those.
constexpr Rule kStream{kSetIndex, "moments", Shaped::kFree};
constexpr Rule kInto{kOut, "into", Shaped::kFree}, kFrom{kX, "from", Shaped::kFree};
constexpr Rule kFinalMean{kSetMean, "mean", Shaped::kFree},
    kFinalVar{kSetSpread, "var", Shaped::kFree};

axn_status check_moments(const char* name, int64_t set, const axn_moments& moments) {
  // A double counts exactly up to here.
  constexpr int64_t kMaxCount = int64_t{1} << 53;
  if (moments.count < 0 || moments.count > kMaxCount) {
    return AXN_REFUSE("%s[%" PRId64 "].count is %" PRId64 ", expected 0 to 2^53: start from zeros",
                      name, set, moments.count);
  }
  if (moments.m2 < 0) {
    return AXN_REFUSE("%s[%" PRId64 "].m2 is %g, expected no negative value", name, set,
                      moments.m2);
  }
  if (moments.count > 0 || (moments.mean == 0 && moments.mean_lo == 0 && moments.m2 == 0))
    return AXN_OK;
  return AXN_REFUSE("%s[%" PRId64 "] has count 0, mean %g, mean_lo %g and m2 %g, expected all zero",
                    name, set, moments.mean, moments.mean_lo, moments.m2);
}

// An array of moments as a tensor, so that its memory is checked like any other.
axn_status view_moments(const Rule& rule, const axn_moments* moments, int64_t sets, bool written,
                        Views& views, axn_tensor& view) {
  if (sets < 0 || sets > kMaxSize / 4) {
    return AXN_REFUSE("sets is %" PRId64 ", expected 0 to 2^46", sets);
  }
  if (sets > 0) AXN_TRY(require(rule.name, moments));
  const int64_t shape[] = {sets, sizeof(axn_moments) / sizeof(double)};
  view = axn_dense(moments, AXN_F64, 2, shape);
  Destination checked;
  AXN_TRY(views.add(rule, view, written, checked));
  for (int64_t set = 0; set < sets; ++set) AXN_TRY(check_moments(rule.name, set, moments[set]));
  return AXN_OK;
}

axn_status view_result(const Rule& rule, const axn_tensor* tensor, int64_t sets, Views& views,
                       Destination& result) {
  if (tensor == nullptr) return AXN_OK;
  AXN_TRY(views.add(rule, *tensor, /*written=*/true, result));
  if (result.size == sets) return AXN_OK;
  return AXN_REFUSE("%s has shape %s, expected as many elements as sets, %" PRId64, rule.name,
                    ShapeText(*tensor).c_str(), sets);
}

}  // namespace
}  // namespace axn

using namespace axn;  // NOLINT(google-build-using-namespace): C linkage needs the global scope

axn_status axn_forward(const axn_op* op, const axn_forward_args* args, const axn_exec* exec) {
  const Small progress = forward_small(op, args, or_default(exec));
  if (progress == Small::kDone) return AXN_OK;
  axn_forward_args rest;
  if (progress == Small::kSummed) {
    rest = *args;
    rest.x = args->sum != nullptr ? args->sum : args->y;
    rest.residual = rest.bias = rest.sum = nullptr;
    args = &rest;
  }
  return call(Task::kForward, op, exec, [&](Binder& binder, Problem& problem) -> axn_status {
    AXN_TRY(bind_arguments(*op, args, kForwardArguments, binder, problem));
    if (args->sum != nullptr && args->residual == nullptr && args->bias == nullptr) {
      return AXN_REFUSE("sum is given and residual and bias are NULL, expected something to add");
    }
    return args->y_scale != nullptr ? check_y_scale(*op, or_default(exec), *args->y) : AXN_OK;
  });
}

axn_status axn_backward(const axn_op* op, const axn_backward_args* args, const axn_exec* exec) {
  return call(Task::kBackward, op, exec, [&](Binder& binder, Problem& problem) -> axn_status {
    return bind_arguments(*op, args, kBackwardArguments, binder, problem);
  });
}

axn_status axn_mean_var(const axn_op* op, const axn_tensor* x, const axn_tensor* mask,
                        double correction, const axn_tensor* mean, const axn_tensor* var,
                        const axn_exec* exec) {
  return call(Task::kMeanVar, op, exec, [&](Binder& binder, Problem& problem) -> axn_status {
    AXN_TRY(check_non_negative("correction", correction));
    problem.correction = correction;
    AXN_TRY(binder.bind_all(kStatisticsArguments, {x, mask, mean, var}));
    return binder.views().check_overlaps();
  });
}

axn_status axn_accumulate(const axn_op* op, const axn_tensor* x, const axn_tensor* mask,
                          axn_moments* moments, int64_t sets, const axn_exec* exec) {
  return call(Task::kAccumulate, op, exec, [&](Binder& binder, Problem& problem) -> axn_status {
    AXN_TRY(binder.bind_all(kStatisticsArguments, {x, mask, nullptr, nullptr}));
    if (sets != problem.sets) {
      return AXN_REFUSE("sets is %" PRId64 ", expected the %" PRId64 " that x has", sets,
                        problem.sets);
    }
    axn_tensor view;
    AXN_TRY(view_moments(kStream, moments, sets, /*written=*/true, binder.views(), view));
    problem.stream = moments;
    problem.views[kSetIndex].data = as_bytes(moments);  // never read, but offsets are added to it
    return binder.views().check_overlaps();
  });
}

axn_status axn_merge(axn_moments* into, const axn_moments* from, int64_t sets) {
  const DefaultFloatMode mode;
  Views views;
  axn_tensor into_view, from_view;
  AXN_TRY(view_moments(kInto, into, sets, /*written=*/true, views, into_view));
  AXN_TRY(view_moments(kFrom, from, sets, /*written=*/false, views, from_view));
  AXN_TRY(views.check_overlaps());
  merge_streams(*available_kernels()[0], into, from, sets);
  return AXN_OK;
}

axn_status axn_finish(const axn_moments* moments, int64_t sets, double correction,
                      const axn_tensor* mean, const axn_tensor* var) {
  const DefaultFloatMode mode;
  Views views;
  axn_tensor view;
  Destination to_mean, to_var;
  AXN_TRY(check_non_negative("correction", correction));
  AXN_TRY(view_result(kFinalMean, mean, sets, views, to_mean));
  AXN_TRY(view_result(kFinalVar, var, sets, views, to_var));
  AXN_TRY(view_moments(kStream, moments, sets, /*written=*/false, views, view));
  AXN_TRY(views.check_overlaps());
  finish_stream(*available_kernels()[0], moments, correction, to_mean, to_var);
  return AXN_OK;
}
