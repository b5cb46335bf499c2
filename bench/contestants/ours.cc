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
    if (c.pass == Pass::kEval) op_.stats = AXN_STATS_RUNNING;
    if (c.pass == Pass::kBackward || (c.pass == Pass::kForward && c.norm == Norm::kBatch)) {
      saved_mean_ = Buffer(p_.parameter_type, {c.sets()});
      saved_rstd_ = Buffer(p_.parameter_type, {c.sets()});
    }
    set_inputs(forward_);
    forward_.residual = p_.residual.view();
    forward_.y = p_.y.view();
    forward_.sum = p_.sum.view();
    set_inputs(backward_);
    backward_.dy = p_.dy.view();
    backward_.dx = p_.y.view();
    backward_.dgamma = p_.dgamma.view();
    backward_.dbeta = p_.dbeta.view();
    if (c.pass == Pass::kBackward) library_.check(library_.forward(&op_, &forward_, &exec_));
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

// y = activation(x + residual) in one vector pass: a norm with a fixed mean 0 and variance 1.
Action elementwise_pass(const Library& library, const Buffer& x, const Buffer& residual,
                        axn_activation activation, const Buffer& y, const axn_exec& exec) {
  axn_op op = library.layer_norm(x.view()->rank, 0);
  op.stats = AXN_STATS_RUNNING;
  op.activation = activation;
  const Buffer zero(AXN_F32, {1});
  const Buffer one(AXN_F32, {1});
  zero.fill(0);
  one.fill(1);
  return [=, &library] {
    axn_forward_args args{};
    args.x = x.view();
    args.residual = residual.view();
    args.running_mean = zero.view();
    args.running_var = one.view();
    args.y = y.view();
    library.check(library.forward(&op, &args, &exec));
  };
}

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

Contestant unfused_contestant(const Library& library, const Problem& p, const axn_exec& exec) {
  Problem plain = p;
  plain.spec.activation = AXN_NO_ACTIVATION;
  plain.residual = plain.sum = Buffer();
  if (p.sum) plain.x = p.sum;

  std::vector<Action> passes;
  if (p.sum) {
    passes.push_back(elementwise_pass(library, p.x, p.residual, AXN_NO_ACTIVATION, p.sum, exec));
  }
  passes.push_back(axnorm_contestant("", library, plain, exec).call);
  if (p.spec.activation != AXN_NO_ACTIVATION) {
    passes.push_back(elementwise_pass(library, p.y, Buffer(), p.spec.activation, p.y, exec));
  }
  const Action call = [passes] {
    for (const Action& pass : passes) pass();
  };
  return {"unfused", call, call};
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
