// A fused case as a caller would run it otherwise. Passes work in place wherever they can.
#include "contestants/ours.h"
#include "contestants/passes.h"

namespace bench {
namespace {

Buffer temporary(const Case& c) { return {c.dtype, c.shape, c.layout}; }

// The norm alone, on the same operands.
Problem without_fusions(Problem p) {
  p.spec.activation = AXN_NO_ACTIVATION;
  p.spec.accumulate = false;
  p.residual = p.bias = p.sum = p.post_add = p.dpost_add = p.y_scale = Buffer();
  return p;
}

Action call_of(const Library& library, const Problem& p, const axn_exec& exec) {
  return axnorm_contestant("", library, p, exec).call;
}

std::vector<Action> forward_passes(const Library& library, const Problem& p, const axn_exec& exec) {
  const Case& c = p.spec;
  Problem norm = without_fusions(p);
  std::vector<Action> passes;
  if (c.quantized()) norm.y = temporary(c);
  if (c.adds_to_input()) {
    norm.x = p.sum ? p.sum : norm.y;
    passes.push_back(add_pass(norm.x, p.x, p.residual, p.bias, exec.threads));
  }
  passes.push_back(call_of(library, norm, exec));
  if (p.post_add || c.activation != AXN_NO_ACTIVATION) {
    passes.push_back(activation_pass(norm.y, p.post_add, c.activation, exec.threads));
  }
  if (c.quantized()) passes.push_back(quantize_pass(p.y, p.y_scale, norm.y, exec.threads));
  return passes;
}

// The activation's input, which an unfused forward would have kept.
Buffer before_activation(const Library& library, const Problem& p, const axn_exec& exec) {
  Problem forward = without_fusions(p);
  forward.spec.pass = Pass::kForward;
  forward.y = temporary(p.spec);
  call_of(library, forward, exec)();
  activation_pass(forward.y, p.post_add, AXN_NO_ACTIVATION, exec.threads)();
  return forward.y;
}

std::vector<Action> backward_passes(const Library& library, const Problem& p,
                                    const axn_exec& exec) {
  const Case& c = p.spec;
  Problem norm = without_fusions(p);
  std::vector<Action> passes;
  if (c.accumulate) {
    norm.y = temporary(c);
    norm.dgamma = Buffer(p.parameter_type, p.dgamma.shape());
    if (p.dbeta) norm.dbeta = Buffer(p.parameter_type, p.dbeta.shape());
  }
  if (p.post_add || c.activation != AXN_NO_ACTIVATION) {
    norm.dy = p.dpost_add ? p.dpost_add : norm.y;
    passes.push_back(derivative_pass(norm.dy, p.dy, before_activation(library, p, exec),
                                     c.activation, exec.threads));
  }
  passes.push_back(call_of(library, norm, exec));
  const auto add_to = [&](const Buffer& total, const Buffer& addend) {
    if (addend) passes.push_back(activation_pass(total, addend, AXN_NO_ACTIVATION, exec.threads));
  };
  add_to(p.y, p.residual);
  if (c.accumulate) {
    add_to(p.y, norm.y);
    add_to(p.dgamma, norm.dgamma);
    add_to(p.dbeta, norm.dbeta);
  }
  return passes;
}

// The passes keep the activation's input in x's type, and rounding takes it across some kinks.
bool rounds_across_kinks(const Case& c) {
  const bool away_from_zero = c.activation == AXN_RELU6 || c.activation == AXN_HARDSWISH;
  const bool at_zero = c.activation == AXN_RELU || c.activation == AXN_LEAKY_RELU;
  return c.dtype == AXN_BF16 && c.pass == Pass::kBackward &&
         (away_from_zero || (at_zero && c.post_add));
}

bool has_passes(const Case& c) {
  if (rounds_across_kinks(c)) return false;
  // A mask would have to come after post_add, in one more pass.
  return (c.dtype == AXN_F32 || c.dtype == AXN_BF16) && (!c.y_dtype || c.quantized()) &&
         c.y_layout == c.layout && c.within.empty() && !(c.masked && c.post_add) &&
         !(c.scaled && c.layout != Layout::kRowMajor);
}

}  // namespace

Contestant unfused_contestant(const Library& library, const Problem& p, const axn_exec& exec) {
  if (!has_passes(p.spec)) return {"unfused"};
  const Action call =
      in_sequence(p.dy ? backward_passes(library, p, exec) : forward_passes(library, p, exec));
  return {"unfused", call, call};
}

}  // namespace bench
