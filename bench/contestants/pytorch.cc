// PyTorch from C++: its native kernels, in whichever layout suits them, and compositions of calls.
// Each call allocates its outputs, as PyTorch always does, and frees them at once, so that the next
// call gets the same warm memory.
#include <ATen/Parallel.h>
#include <ATen/Version.h>
#include <ATen/core/Tensor.h>
#include <ATen/ops/batch_norm_update_stats.h>
#include <ATen/ops/from_blob.h>
#include <ATen/ops/gelu.h>
#include <ATen/ops/hardswish.h>
#include <ATen/ops/hardtanh.h>
#include <ATen/ops/leaky_relu.h>
#include <ATen/ops/linalg_vector_norm.h>
#include <ATen/ops/native_batch_norm.h>
#include <ATen/ops/native_batch_norm_backward.h>
#include <ATen/ops/native_group_norm.h>
#include <ATen/ops/native_group_norm_backward.h>
#include <ATen/ops/native_layer_norm.h>
#include <ATen/ops/native_layer_norm_backward.h>
#include <ATen/ops/rms_norm.h>
#include <ATen/ops/silu.h>
#include <ATen/ops/var_mean.h>
#include <ATen/ops/zeros_like.h>
#include <c10/core/InferenceMode.h>
#include <torch/headeronly/version.h>

#include "contestants/contestant.h"

namespace bench {
namespace {

using at::Tensor;
// Starts with the Problem's results, in their order.
using Outputs = std::tuple<Tensor, Tensor, Tensor>;
using Kernel = std::function<Outputs()>;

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
        y(wrap(p.y)),
        residual(wrap(p.residual)),
        post_add(wrap(p.post_add)),
        mask(convert(p.mask, c.dtype)),
        gamma(convert(p.gamma, parameter_type)),
        beta(convert(p.beta, parameter_type)),
        running_mean(convert(p.running_mean, parameter_type)),
        running_var(convert(p.running_var, parameter_type)),
        positions(c.elements() / c.shape[0] / c.shape[1]) {}

  Case c;
  Tensor x, dy, y, residual, post_add, mask;
  std::optional<Tensor> gamma, beta, running_mean, running_var;
  int64_t positions;
};

// A route's own part of a case: a function of x, or of x and dy, that yields the Outputs.
using Core = std::function<Outputs(const Tensor& x, const Tensor& dy)>;

struct Route {
  std::string name;
  Core core;
};

// A dense copy with the axes in that order in memory, or the tensor itself if it is one.
Tensor arranged(const Tensor& tensor, const Shape& order) {
  if (!tensor.defined() || tensor.permute(order).is_contiguous()) return tensor;
  Shape back(order.size());
  for (size_t i = 0; i < order.size(); ++i) back[order[i]] = static_cast<int64_t>(i);
  return tensor.permute(order).contiguous().permute(back);
}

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
                               /*training=*/!c.eval, /*momentum=*/0.1, kEps);
}

Outputs native_backward(const Inputs& in, const Tensor& x, const Tensor& dy, const Outputs& saved) {
  const Case& c = in.c;
  const auto& [y, mean, rstd] = saved;
  const std::array<bool, 3> wanted = {true, !c.only_dx, !c.only_dx};
  if (c.norm == Norm::kLayer) {
    return at::native_layer_norm_backward(dy, x, c.shape.back(), mean, rstd, in.gamma, in.beta,
                                          wanted);
  }
  if (c.grouped()) {
    return at::native_group_norm_backward(dy, x, mean, rstd, in.gamma, c.shape[0], c.shape[1],
                                          in.positions, c.groups, wanted);
  }
  return at::native_batch_norm_backward(dy, x, in.gamma, in.running_mean, in.running_var, mean,
                                        rstd, /*train=*/!c.eval, kEps, wanted);
}

// The norm's own kernel, for x and dy as they come.
Core native(const Inputs& in, const Tensor& first_x) {
  if (in.c.pass == Pass::kStats) {
    return [](const Tensor& x, const Tensor&) -> Outputs {
      const auto [mean, var] = at::batch_norm_update_stats(x, {}, {}, /*momentum=*/0);
      return {mean, var, {}};
    };
  }
  if (!in.dy.defined())
    return [in](const Tensor& x, const Tensor&) { return native_forward(in, x); };
  Outputs saved = native_forward(in, first_x);
  std::get<0>(saved).reset();
  return
      [in, saved](const Tensor& x, const Tensor& dy) { return native_backward(in, x, dy, saved); };
}

Core native_in(const Inputs& in, Layout layout) {
  const Shape order = order_of(layout, in.c.shape.size());
  const Core core = native(in, arranged(in.x, order));
  // Even a view costs a microsecond, which a small call would feel.
  if (in.c.layout == layout && in.c.y_layout == layout && in.c.within.empty()) return core;
  return [=](const Tensor& x, const Tensor& dy) {
    return core(arranged(x, order), arranged(dy, order));
  };
}

// Any axes as a layer norm with the reduced ones last, and any sets' statistics as a batch norm's.
Core as_rows(Inputs in) {
  const Shape order = in.c.reduced_last();
  const int64_t sets = in.c.sets();
  const Shape rows = in.c.pass == Pass::kStats ? Shape{1, sets, -1} : Shape{sets, -1};
  const auto to_rows = [=](const Tensor& t) {
    return t.defined() ? t.permute(order).reshape(rows).contiguous() : t;
  };
  const Tensor like = arranged(in.x, order);
  in.c.shape = {sets, in.c.elements() / sets};
  in.c.norm = Norm::kLayer;
  if (in.c.pass != Pass::kStats) {
    in.gamma = in.gamma->flatten();
    in.beta = in.beta->flatten();
  }
  return [to_rows, core = native(in, to_rows(in.x)), stats = in.c.pass == Pass::kStats,
          sizes = like.sizes().vec(),
          strides = like.strides().vec()](const Tensor& x, const Tensor& dy) {
    Outputs outputs = core(to_rows(x), to_rows(dy));
    if (!stats) std::get<0>(outputs) = std::get<0>(outputs).as_strided(sizes, strides);
    return outputs;
  };
}

Core var_mean(const Inputs& in) {
  return [axes = in.c.axes](const Tensor& x, const Tensor&) -> Outputs {
    const auto [var, mean] = at::var_mean(x, axes, /*unbiased=*/false);
    return {mean, var, {}};
  };
}

Tensor rms_rstd(const Tensor& x) {
  return at::linalg_vector_norm(x, 2, -1, true).square_().div_(x.size(-1)).add_(kEps).rsqrt_();
}

// at::rms_norm is itself a composition, with more passes than this one.
Core composed_rms(const Inputs& in) {
  const Tensor gamma = *in.gamma;
  if (!in.dy.defined()) {
    return [gamma](const Tensor& x, const Tensor&) -> Outputs {
      return {x.mul(rms_rstd(x)).mul_(gamma), {}, {}};
    };
  }
  return [gamma, rstd = rms_rstd(in.x)](const Tensor& x, const Tensor& dy) -> Outputs {
    const Tensor xhat = x.mul(rstd);
    const Tensor products = dy.mul(xhat);
    const Tensor slope = products.matmul(gamma).unsqueeze_(-1).div_(-x.size(-1));
    return {xhat.mul_(slope).addcmul_(dy, gamma).mul_(rstd), products.flatten(0, -2).sum(0), {}};
  };
}

Core composed_forward(const Inputs& in) {
  return [in](const Tensor& x, const Tensor&) -> Outputs {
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
    return {masked ? y.mul_(in.mask) : y, {}, {}};
  };
}

// Masked batch norm on the positions that count, gathered and then scattered.
Core gathered(const Inputs& in) {
  return [in](const Tensor& x, const Tensor&) -> Outputs {
    const Tensor last = x.movedim(1, -1);
    const Tensor rows = last.reshape({-1, x.size(1)});
    const Tensor counted = in.mask.flatten().nonzero().flatten();
    const Tensor y = std::get<0>(native_forward(in, rows.index_select(0, counted)));
    return {at::zeros_like(rows).index_copy_(0, counted, y).reshape(last.sizes()).movedim(-1, 1),
            {},
            {}};
  };
}

std::vector<Route> routes_of(const Inputs& in) {
  const Case& c = in.c;
  const bool mixed_types = in.gamma->defined() && in.gamma->dtype() != in.x.dtype();
  const bool usual = c.has_usual_parameters();
  const bool stats = c.pass == Pass::kStats;
  std::vector<Route> routes;
  if (c.masked) {
    if (c.norm == Norm::kBatch && usual) routes.push_back({"gathered", gathered(in)});
  } else if (c.norm == Norm::kAxes || (stats && c.norm != Norm::kBatch)) {
    if (usual) routes.push_back({"as rows", as_rows(in)});
  } else if (c.norm == Norm::kRms) {
    if (usual && !mixed_types) routes.push_back({"composed", composed_rms(in)});
    if (usual && !mixed_types && !in.dy.defined()) routes.push_back({"native", native(in, in.x)});
  } else if (usual) {
    routes.push_back({"native", native_in(in, Layout::kRowMajor)});
    if (!c.over_rows() && c.shape.size() >= 4) {
      routes.push_back({"native in nhwc", native_in(in, Layout::kChannelsLast)});
    }
  }
  if (stats && !c.grouped()) routes.push_back({"var_mean", var_mean(in)});
  if (c.pass == Pass::kForward && !c.eval && !c.grouped() && c.norm != Norm::kRms && !mixed_types) {
    routes.push_back({"composed", composed_forward(in)});
  }
  return routes;
}

void activate(Tensor& y, axn_activation activation) {
  if (activation == AXN_RELU) y.relu_();
  if (activation == AXN_RELU6) at::hardtanh_(y, 0, 6);
  if (activation == AXN_LEAKY_RELU) at::leaky_relu_(y, kNegativeSlope);
  if (activation == AXN_HARDSWISH) at::hardswish_(y);
  if (activation == AXN_SILU) at::silu_(y);
  if (activation == AXN_GELU) at::gelu_(y);
}

// The result, or the Problem's own y with a copy of it if the layout or the type is another.
Tensor delivered(const Tensor& result, const Tensor& y) {
  bool same = result.dtype() == y.dtype();
  for (int64_t axis = 0; axis < y.dim(); ++axis) {
    same = same && (y.size(axis) == 1 || result.stride(axis) == y.stride(axis));
  }
  return same ? result : y.copy_(result);
}

Kernel make_kernel(const Inputs& in, const Core& core) {
  return [in, core] {
    const Tensor x = in.residual.defined() ? in.x.add(in.residual) : in.x;
    Outputs outputs = core(x, in.dy);
    if (in.c.pass == Pass::kStats) return outputs;
    Tensor& y = std::get<0>(outputs);
    if (in.post_add.defined()) y.add_(in.post_add);
    activate(y, in.c.activation);
    y = delivered(y, in.y);
    if (in.c.add) std::get<1>(outputs) = x;
    return outputs;
  };
}

// Whether dgamma and dbeta are too far off to compare. Layer norm's kernel adds up the rows in x's
// type: in bf16, a sum of 1535 comes out as 1152. Group norm's saves its statistics in gamma's.
bool has_rough_sums(const Case& c, axn_dtype parameter_type) {
  if (c.grouped()) return element_bytes(parameter_type) == 2;
  return (c.norm == Norm::kLayer || c.norm == Norm::kAxes) && element_bytes(c.dtype) == 2;
}

Contestant make_variant(const Problem& problem, axn_dtype parameter_type, const Kernel& kernel,
                        const std::string& route) {
  const Action solve = [kernel, results = problem.results()] {
    const auto [first, second, third] = kernel();
    const std::array<Tensor, 3> outputs = {first, second, third};
    for (size_t i = 0; i < results.size(); ++i) {
      const Tensor result = wrap(results[i].second);
      result.copy_(outputs.at(i).reshape(result.sizes()));
    }
  };
  const std::string detail =
      route + ", " + c10::toString(torch_type(parameter_type)) + " parameters";
  return {"PyTorch", kernel, solve, {}, detail, has_rough_sums(problem.spec, parameter_type)};
}

bool supports(const Case& c) {
  if (c.l2 || c.quantized() || c.offset || c.bias) return false;
  if (c.only_dx && (c.norm == Norm::kRms || c.norm == Norm::kAxes || !c.has_usual_parameters()))
    return false;
  if (c.pass == Pass::kBackward) return !c.masked && !c.fused() && !c.y_dtype;
  return !c.masked || (c.pass == Pass::kForward && !c.eval && !c.post_add && !c.grouped() &&
                       !c.reduces(c.feature_axis()));
}

std::vector<Contestant> variants(const Problem& problem, int threads) {
  static const c10::InferenceMode kForTheWholeRun;
  const Case& c = problem.spec;
  if (!supports(c)) return {};
  at::set_num_threads(threads);
  std::vector<axn_dtype> parameter_types = {c.dtype};
  if (problem.gamma && problem.parameter_type != c.dtype) parameter_types.push_back(AXN_F32);
  std::vector<Contestant> found;
  for (const axn_dtype type : parameter_types) {
    const Inputs in(problem, type);
    for (const Route& route : routes_of(in)) {
      found.push_back(make_variant(problem, type, make_kernel(in, route.core), route.name));
    }
  }
  return found;
}

}  // namespace

Peer pytorch_peer() {
  return {"PyTorch", TORCH_VERSION " (" + at::get_cpu_capability() + ")", variants};
}

}  // namespace bench
