// PyTorch from C++: its native kernels, or where it has none, the calls that its users compose.
// Each call allocates its outputs, as PyTorch always does, and frees them at once, so that the next
// call gets the same warm memory.
#include <ATen/Parallel.h>
#include <ATen/Version.h>
#include <ATen/core/Tensor.h>
#include <ATen/ops/from_blob.h>
#include <ATen/ops/native_batch_norm.h>
#include <ATen/ops/native_batch_norm_backward.h>
#include <ATen/ops/native_group_norm.h>
#include <ATen/ops/native_group_norm_backward.h>
#include <ATen/ops/native_layer_norm.h>
#include <ATen/ops/native_layer_norm_backward.h>
#include <ATen/ops/rms_norm.h>
#include <ATen/ops/silu.h>
#include <ATen/ops/var_mean.h>
#include <c10/core/InferenceMode.h>
#include <torch/headeronly/version.h>

#include "contestants/contestant.h"

namespace bench {
namespace {

using at::Tensor;
// Starts with the Problem's results, in their order.
using Outputs = std::tuple<Tensor, Tensor, Tensor>;
using Kernel = std::function<Outputs()>;

constexpr std::array<bool, 3> kAllGradients = {true, true, true};

at::ScalarType torch_type(axn_dtype dtype) {
  if (dtype == AXN_BOOL) return at::kBool;
  if (dtype == AXN_BF16) return at::kBFloat16;
  if (dtype == AXN_F16) return at::kHalf;
  return dtype == AXN_F32 ? at::kFloat : at::kDouble;
}

Tensor wrap(const Buffer& buffer) {
  if (!buffer) return {};
  return at::from_blob(buffer.data(), buffer.shape(), buffer.strides(), torch_type(buffer.dtype()));
}

Tensor convert(const Buffer& buffer, axn_dtype dtype) {
  return buffer ? wrap(buffer).to(torch_type(dtype)) : Tensor();
}

struct Inputs {
  Inputs(const Problem& p, axn_dtype parameter_type)
      : c(p.spec),
        x(wrap(p.x)),
        dy(wrap(p.dy)),
        residual(wrap(p.residual)),
        mask(convert(p.mask, c.dtype)),
        gamma(convert(p.gamma, parameter_type)),
        beta(convert(p.beta, parameter_type)),
        running_mean(convert(p.running_mean, parameter_type)),
        running_var(convert(p.running_var, parameter_type)),
        positions(c.elements() / c.shape[0] / c.shape[1]) {}

  Case c;
  Tensor x, dy, residual, mask;
  std::optional<Tensor> gamma, beta, running_mean, running_var;
  int64_t positions;
};

// y, mean and rstd.
Outputs native_forward(const Inputs& in, const Tensor& x) {
  const Case& c = in.c;
  if (c.norm == Norm::kRms) return {at::rms_norm(x, c.shape.back(), in.gamma, kEps), {}, {}};
  if (c.norm == Norm::kLayer) {
    return at::native_layer_norm(x, c.shape.back(), in.gamma, in.beta, kEps);
  }
  if (c.grouped()) {
    return at::native_group_norm(x, in.gamma, in.beta, c.shape[0], c.shape[1], in.positions,
                                 c.groups, kEps);
  }
  return at::native_batch_norm(x, in.gamma, in.beta, in.running_mean, in.running_var,
                               /*training=*/c.pass != Pass::kEval, /*momentum=*/0.1, kEps);
}

Outputs native_backward(const Inputs& in, const Tensor& mean, const Tensor& rstd) {
  const Case& c = in.c;
  if (c.norm == Norm::kLayer) {
    return at::native_layer_norm_backward(in.dy, in.x, c.shape.back(), mean, rstd, in.gamma,
                                          in.beta, kAllGradients);
  }
  if (c.grouped()) {
    return at::native_group_norm_backward(in.dy, in.x, mean, rstd, in.gamma, c.shape[0], c.shape[1],
                                          in.positions, c.groups, kAllGradients);
  }
  return at::native_batch_norm_backward(in.dy, in.x, in.gamma, {}, {}, mean, rstd, /*train=*/true,
                                        kEps, kAllGradients);
}

Tensor composed_forward(const Inputs& in, const Tensor& x) {
  const Shape& axes = in.c.axes;
  const bool masked = in.mask.defined();
  const auto mean = [&](const Tensor& values) {
    if (!masked) return values.mean(axes, true);
    return values.mul(in.mask).sum(axes, true).div_(in.mask.sum(axes, true));
  };
  const Shape parameters = in.c.parameter_shape();
  Tensor y = x.sub(mean(x));
  y.mul_(mean(y.mul(y)).add_(kEps).rsqrt_());
  y.mul_(in.gamma->view(parameters)).add_(in.beta->view(parameters));
  return masked ? y.mul_(in.mask) : y;
}

bool needs_composing(const Case& c) { return c.masked || c.norm == Norm::kAxes; }

Outputs forward(const Inputs& in) {
  const Tensor sum = in.c.add ? in.x.add(in.residual) : Tensor();
  const Tensor& x = in.c.add ? sum : in.x;
  Tensor y = needs_composing(in.c) ? composed_forward(in, x) : std::get<0>(native_forward(in, x));
  if (in.c.activation == AXN_RELU) y.relu_();
  if (in.c.activation == AXN_SILU) at::silu_(y);
  return {y, sum, {}};
}

bool supports(const Case& c) {
  if (c.pass == Pass::kBackward) return !needs_composing(c) && !c.fused() && c.norm != Norm::kRms;
  if (c.pass == Pass::kStats) return !c.masked && !c.grouped();
  return !c.masked || (c.pass == Pass::kForward && !c.grouped() && !c.reduces(c.feature_axis()));
}

Kernel make_kernel(const Inputs& in) {
  if (in.c.pass == Pass::kStats) {
    return [in]() -> Outputs {
      const auto [var, mean] = at::var_mean(in.x, in.c.axes, /*unbiased=*/false);
      return {mean, var, {}};
    };
  }
  if (in.c.pass == Pass::kBackward) {
    return [in, saved = native_forward(in, in.x)]() mutable {
      std::get<0>(saved).reset();
      return native_backward(in, std::get<1>(saved), std::get<2>(saved));
    };
  }
  return [in] { return forward(in); };
}

Contestant make_variant(const Problem& problem, axn_dtype parameter_type) {
  const Kernel kernel = make_kernel(Inputs(problem, parameter_type));
  Contestant variant{"PyTorch", kernel};
  variant.solve = [kernel, results = problem.results()] {
    const auto [first, second, third] = kernel();
    const std::array<Tensor, 3> outputs = {first, second, third};
    for (size_t i = 0; i < results.size(); ++i) {
      const Tensor result = wrap(results[i].second);
      result.copy_(outputs.at(i).reshape(result.sizes()));
    }
  };
  variant.detail = std::string(needs_composing(problem.spec) ? "composed, " : "") +
                   c10::toString(torch_type(parameter_type)) + " parameters";
  // This kernel adds up the rows in x's type: in bf16, a sum of 1535 comes out as 1152.
  variant.rough_sums = problem.spec.norm == Norm::kLayer && element_bytes(problem.spec.dtype) == 2;
  return variant;
}

std::vector<Contestant> variants(const Problem& problem, int threads) {
  static const c10::InferenceMode kForTheWholeRun;
  const Case& c = problem.spec;
  if (!supports(c)) return {};
  at::set_num_threads(threads);
  std::vector<Contestant> found = {make_variant(problem, c.dtype)};
  if (problem.parameter_type != c.dtype && c.norm != Norm::kRms) {
    found.push_back(make_variant(problem, problem.parameter_type));
  }
  return found;
}

}  // namespace

Peer pytorch_peer() {
  return {"PyTorch", TORCH_VERSION " (" + at::get_cpu_capability() + ")", variants};
}

}  // namespace bench
