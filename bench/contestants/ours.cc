#include "contestants/ours.h"

#include <malloc.h>

#include <algorithm>
#include <future>
#include <memory>

namespace bench {
namespace {

axn_op sets_of(const Library& library, const Case& c) {
  switch (c.norm) {
    case Norm::kLayer:
      return library.layer_norm(1, kEps);
    case Norm::kRms:
      return library.rms_norm(1, kEps);
    case Norm::kBatch:
      return library.batch_norm(1, kEps);
    case Norm::kGroup:
      return library.group_norm(1, c.groups, kEps);
    case Norm::kInstance:
      return library.instance_norm(1, kEps);
    case Norm::kAxes:
      break;
  }
  return library.norm_over(c.axes.data(), static_cast<int64_t>(c.axes.size()), kEps);
}

// Holds what the argument structs point to, and so stays where it was made.
class Call {
 public:
  Call(const Library& library, const Problem& problem, const axn_exec& exec)
      : library_(library), p_(problem), exec_(exec), op_(sets_of(library, problem.spec)) {
    const Case& c = p_.spec;
    op_.activation = c.activation;
    if (c.l2) op_.kind = AXN_L2;
    if (c.eval) op_.stats = AXN_STATS_RUNNING;
    if (c.activation == AXN_LEAKY_RELU) op_.negative_slope = kNegativeSlope;
    op_.gamma_offset = c.offset ? 1 : 0;
    const bool trains =
        c.pass == Pass::kBackward || (c.pass == Pass::kForward && c.norm == Norm::kBatch);
    if (c.saved || (trains && !c.eval)) {
      saved_mean_ = Buffer(c.mean_dtype.value_or(p_.parameter_type), {c.sets()});
      saved_rstd_ = Buffer(p_.parameter_type, {c.sets()});
    }
    set_inputs(forward_);
    forward_.y = p_.y.view();
    if (c.pass != Pass::kBackward) {
      forward_.residual = p_.residual.view();
      forward_.bias = p_.bias.view();
      forward_.sum = p_.sum.view();
      forward_.y_scale = p_.y_scale.view();
      return;
    }
    library_.check(library_.forward(&op_, &forward_, &exec_));  // saves the statistics
    op_.accumulate = c.accumulate ? 1 : 0;
    set_inputs(backward_);
    backward_.dy = p_.dy.view();
    backward_.dsum = c.accumulate ? p_.y.view() : p_.residual.view();
    backward_.dx = p_.y.view();
    backward_.dgamma = p_.dgamma.view();
    backward_.dbeta = p_.dbeta.view();
    backward_.dpost_add = p_.dpost_add.view();
  }
  Call(const Call&) = delete;
  Call& operator=(const Call&) = delete;

  axn_status run() const {
    if (p_.spec.pass == Pass::kBackward) return library_.backward(&op_, &backward_, &exec_);
    if (p_.spec.pass != Pass::kStats) return library_.forward(&op_, &forward_, &exec_);
    return library_.mean_var(&op_, p_.x.view(), p_.mask.view(), 0, p_.mean.view(), p_.var.view(),
                             &exec_);
  }

 private:
  template <class Args>
  void set_inputs(Args& args) const {
    args.x = p_.x.view();
    args.mask = p_.mask.view();
    args.gamma = p_.gamma.view();
    args.beta = p_.beta.view();
    args.post_add = p_.post_add.view();
    args.running_mean = p_.running_mean.view();
    args.running_var = p_.running_var.view();
    args.mean = saved_mean_.view();
    args.rstd = saved_rstd_.view();
  }

  const Library& library_;
  const Problem p_;
  const axn_exec exec_;
  axn_op op_;
  Buffer saved_mean_, saved_rstd_;
  axn_forward_args forward_{};
  axn_backward_args backward_{};
};

size_t heap_in_use() {
  const struct mallinfo2 info = mallinfo2();
  return info.uordblks + info.hblkhd;
}

}  // namespace

axn_exec exec_with_threads(int threads) {
  axn_exec exec{};
  exec.threads = threads;
  return exec;
}

Contestant axnorm_contestant(const std::string& name, const Library& library,
                             const Problem& problem, const axn_exec& exec) {
  const Action call = [&library, prepared = std::make_shared<Call>(library, problem, exec)] {
    library.check(prepared->run());
  };
  return {name, call, call};
}

std::vector<Contestant> build_contestants(const std::vector<Library>& libraries,
                                          const Problem& problem, const axn_exec& exec) {
  std::vector<Contestant> builds;
  for (const Library& library : libraries) {
    const std::string name = library_name(builds.size());
    try {
      const Contestant build = axnorm_contestant(name, library, problem, exec);
      if (!builds.empty()) build.call();
      builds.push_back(build);
    } catch (const Refusal&) {
      if (builds.empty()) throw;
      builds.push_back({name});
    }
  }
  return builds;
}

Contestant plain_contestant(const Library& library, const Problem& problem, const axn_exec& exec) {
  const Problem plain = problem.plain();
  Contestant contestant{"plain", axnorm_contestant("", library, plain, exec).call};
  contestant.bytes_moved = plain.bytes_moved();
  return contestant;
}

// A thread pool of our own is called while the scratch is alive, and so can read the heap's size.
size_t scratch_bytes(const Library& library, const Problem& problem, int threads) {
  size_t peak = 0;
  axn_exec exec = exec_with_threads(threads);
  exec.pool = &peak;
  exec.parallel_for = [](void* pool, int32_t n, void (*task)(void*, int32_t), void* arg) {
    size_t& most = *static_cast<size_t*>(pool);
    for (int32_t i = 0; i < n; ++i) {
      task(arg, i);
      most = std::max(most, heap_in_use());
    }
  };
  const Contestant contestant = axnorm_contestant("", library, problem, exec);
  // On a new thread, so that memory kept per thread from earlier calls counts too.
  return std::async(std::launch::async,
                    [&] {
                      const size_t before = peak = heap_in_use();
                      contestant.call();
                      return peak - before;
                    })
      .get();
}

}  // namespace bench
