// The calls that compute. Each checks everything, in the caller's terms, and then hands one Problem
// to the schedule.
#include "api/binder.h"
#include "api/settings.h"
#include "api/shortcut.h"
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
  const Kernels* kernels = nullptr;
  const axn_status status = [&]() -> axn_status {
    AXN_TRY(read_exec(exec, kernels));
    AXN_TRY(check_op(op));
    Binder binder(*op, problem);
    return describe(binder, problem);
  }();

  const bool running = op != nullptr && op->stats == AXN_STATS_RUNNING && task != Task::kMeanVar;
  const bool distributed =
      exec.all_gather != nullptr && exec.ranks > 0 && !running && task != Task::kAccumulate;
  if (status == AXN_OK) return execute(problem, *kernels, exec, distributed);
  Greeting greeting{status};
  return distributed ? agree(exec, greeting) : status;
}

axn_status require(const char* name, const void* argument) {
  return argument != nullptr ? AXN_OK : AXN_REFUSE("%s is NULL, expected it to be given", name);
}

// What forward and backward have in common.
template <class Args>
axn_status bind_inputs(const axn_op& op, const Args* args, Binder& binder, Problem& problem) {
  AXN_TRY(read_arithmetic(op, problem));
  AXN_TRY(require("args", args));
  AXN_TRY(check_reserved("args", args->reserved));
  AXN_TRY(binder.bind_x(args->x));
  AXN_TRY(binder.bind_mask(args->mask));
  AXN_TRY(binder.bind_parameter(kGamma, "gamma", args->gamma));
  AXN_TRY(binder.bind_parameter(kBeta, "beta", args->beta));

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
  const bool forward = problem.task == Task::kForward;
  const Access running = forward && !problem.frozen ? Access::kWrite : Access::kRead;
  const Access saved = forward ? Access::kWrite : Access::kRead;
  AXN_TRY(binder.bind_statistic(kRunningMean, "running_mean", args->running_mean, running));
  AXN_TRY(binder.bind_statistic(kRunningVar, "running_var", args->running_var, running));
  AXN_TRY(binder.bind_statistic(kSetMean, "mean", args->mean, saved));
  return binder.bind_statistic(kSetSpread, "rstd", args->rstd, saved);
}

// An array of moments as a tensor, so that its memory is checked like any other.
axn_status view_moments(const char* name, const axn_moments* moments, int64_t sets, Access access,
                        Views& views, axn_tensor& view) {
  if (sets < 0 || sets > kMaxSize / 4) {
    return AXN_REFUSE("sets is %" PRId64 ", expected 0 to 2^46", sets);
  }
  if (sets > 0) AXN_TRY(require(name, moments));
  const int64_t shape[] = {sets, sizeof(axn_moments) / sizeof(double)};
  view = axn_dense(moments, AXN_F64, 2, shape);
  Destination checked;
  AXN_TRY(views.add(name, view, access, checked));
  // A double counts exactly up to here.
  constexpr int64_t kMaxCount = int64_t{1} << 53;
  for (int64_t set = 0; set < sets; ++set) {
    if (moments[set].count >= 0 && moments[set].count <= kMaxCount) continue;
    return AXN_REFUSE("%s[%" PRId64 "].count is %" PRId64 ", expected 0 to 2^53: start from zeros",
                      name, set, moments[set].count);
  }
  return AXN_OK;
}

axn_status view_result(const char* name, const axn_tensor* tensor, int64_t sets, Views& views,
                       Destination& result) {
  if (tensor == nullptr) return AXN_OK;
  AXN_TRY(views.add(name, *tensor, Access::kWrite, result));
  if (result.size == sets) return AXN_OK;
  return AXN_REFUSE("%s has shape %s, expected as many elements as sets, %" PRId64, name,
                    ShapeText(*tensor).c_str(), sets);
}

}  // namespace
}  // namespace axn

using namespace axn;  // NOLINT(google-build-using-namespace): C linkage needs the global scope

axn_status axn_forward(const axn_op* op, const axn_forward_args* args, const axn_exec* exec) {
  if (forward_few_rows(op, args, or_default(exec))) return AXN_OK;
  return call(Task::kForward, op, exec, [&](Binder& binder, Problem& problem) -> axn_status {
    AXN_TRY(bind_inputs(*op, args, binder, problem));
    AXN_TRY(require("y", args->y));
    if (args->sum != nullptr && args->residual == nullptr) {
      return AXN_REFUSE("sum is given and residual is NULL, expected a residual to add");
    }
    AXN_TRY(binder.bind_like_x(kAddend, "residual", args->residual, Access::kRead));
    AXN_TRY(binder.bind_like_x(kOut, "y", args->y, Access::kWrite));
    AXN_TRY(binder.bind_like_x(kStoredSum, "sum", args->sum, Access::kWrite));
    return binder.views().check_overlaps();
  });
}

axn_status axn_backward(const axn_op* op, const axn_backward_args* args, const axn_exec* exec) {
  return call(Task::kBackward, op, exec, [&](Binder& binder, Problem& problem) -> axn_status {
    AXN_TRY(bind_inputs(*op, args, binder, problem));
    AXN_TRY(require("dy", args->dy));
    AXN_TRY(binder.bind_like_x(kDy, "dy", args->dy, Access::kRead));
    AXN_TRY(binder.bind_like_x(kAddend, "dsum", args->dsum, Access::kRead));
    AXN_TRY(binder.bind_like_x(kOut, "dx", args->dx, Access::kWrite));
    AXN_TRY(binder.bind_gradient(kDgamma, "dgamma", args->dgamma, args->gamma));
    AXN_TRY(binder.bind_gradient(kDbeta, "dbeta", args->dbeta, args->beta));
    return binder.views().check_overlaps();
  });
}

axn_status axn_mean_var(const axn_op* op, const axn_tensor* x, const axn_tensor* mask,
                        double correction, const axn_tensor* mean, const axn_tensor* var,
                        const axn_exec* exec) {
  return call(Task::kMeanVar, op, exec, [&](Binder& binder, Problem& problem) -> axn_status {
    AXN_TRY(check_non_negative("correction", correction));
    problem.correction = correction;
    AXN_TRY(binder.bind_x(x));
    AXN_TRY(binder.bind_mask(mask));
    AXN_TRY(binder.bind_statistic(kSetMean, "mean", mean, Access::kWrite));
    AXN_TRY(binder.bind_statistic(kSetSpread, "var", var, Access::kWrite));
    return binder.views().check_overlaps();
  });
}

axn_status axn_accumulate(const axn_op* op, const axn_tensor* x, const axn_tensor* mask,
                          axn_moments* moments, int64_t sets, const axn_exec* exec) {
  return call(Task::kAccumulate, op, exec, [&](Binder& binder, Problem& problem) -> axn_status {
    AXN_TRY(binder.bind_x(x));
    AXN_TRY(binder.bind_mask(mask));
    if (sets != problem.sets) {
      return AXN_REFUSE("sets is %" PRId64 ", expected the %" PRId64 " that x has", sets,
                        problem.sets);
    }
    axn_tensor view;
    AXN_TRY(view_moments("moments", moments, sets, Access::kWrite, binder.views(), view));
    problem.stream = moments;
    return binder.views().check_overlaps();
  });
}

axn_status axn_merge(axn_moments* into, const axn_moments* from, int64_t sets) {
  const DefaultFloatMode mode;
  Views views;
  axn_tensor into_view, from_view;
  AXN_TRY(view_moments("into", into, sets, Access::kWrite, views, into_view));
  AXN_TRY(view_moments("from", from, sets, Access::kRead, views, from_view));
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
  AXN_TRY(view_result("mean", mean, sets, views, to_mean));
  AXN_TRY(view_result("var", var, sets, views, to_var));
  AXN_TRY(view_moments("moments", moments, sets, Access::kRead, views, view));
  AXN_TRY(views.check_overlaps());
  finish_stream(*available_kernels()[0], moments, correction, to_mean, to_var);
  return AXN_OK;
}
