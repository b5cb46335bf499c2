// oneDNN, with its primitives, their scratchpads and their argument lists all made beforehand.
// Its fast kernels each want one layout, so a route may reorder the data there and back.
#include <oneapi/dnnl/dnnl.hpp>

#include <map>
#include <optional>

#include "contestants/contestant.h"

namespace bench {
namespace {

using dnnl::algorithm;
using dnnl::memory;
using dnnl::prop_kind;
using Flags = dnnl::normalization_flags;
using Tag = memory::format_tag;
using Operands = std::map<int, Buffer>;

constexpr auto kEpsilon = static_cast<float>(kEps);
// An unsupported case then gives an empty descriptor instead of an exception.
constexpr bool kAllowEmpty = true;
// A blocked layout that pads the channels by more than this factor cannot win.
constexpr int64_t kMostPadding = 3;

const dnnl::engine& engine() {
  static const dnnl::engine kCpu(dnnl::engine::kind::cpu, 0);
  return kCpu;
}

memory::data_type type_of(axn_dtype dtype) {
  using Type = memory::data_type;
  static const std::map<axn_dtype, Type> kTypes = {
      {AXN_F32, Type::f32}, {AXN_BF16, Type::bf16}, {AXN_F16, Type::f16},
      {AXN_I8, Type::s8},   {AXN_U8, Type::u8},     {AXN_F8_E4M3, Type::f8_e4m3}};
  return kTypes.at(dtype);
}

dnnl::primitive_attr own_scratchpad() {
  dnnl::primitive_attr attributes;
  attributes.set_scratchpad_mode(dnnl::scratchpad_mode::user);
  return attributes;
}

// A primitive bound to those of the operands that it takes.
class Bound {
 public:
  Bound(const dnnl::primitive_desc_base& descriptor, const Operands& operands)
      : stream_(engine()), primitive_(descriptor.get()), operands_(operands) {
    bind(DNNL_ARG_SCRATCHPAD, memory(descriptor.scratchpad_desc(), engine()));
    for (const auto& [role, buffer] : operands) {
      const memory::desc layout = descriptor.query_md(dnnl::query::exec_arg_md, role);
      if (buffer && !layout.is_zero()) bind(role, memory(layout, engine(), buffer.data()));
    }
  }

  // Through the C API, because the C++ one rebuilds the argument list in every call.
  void operator()() {
    dnnl::error::wrap_c_api(
        dnnl_primitive_execute(primitive_.get(), stream_.get(), static_cast<int>(arguments_.size()),
                               arguments_.data()),
        "oneDNN could not run");
    stream_.wait();
  }

 private:
  void bind(int role, const memory& operand) {
    memories_.push_back(operand);
    arguments_.push_back({role, operand.get()});
  }

  dnnl::stream stream_;
  dnnl::primitive primitive_;
  Operands operands_;
  std::vector<memory> memories_;
  std::vector<dnnl_exec_arg_t> arguments_;
};

// Memory, and how x's axes lie in it.
struct Tensor {
  Buffer buffer;
  memory::desc layout;
};

Tensor tensor_of(const Buffer& buffer) {
  return {buffer, {buffer.shape(), type_of(buffer.dtype()), buffer.strides()}};
}

// `given` itself if it has the layout, and otherwise new memory that has.
Tensor staged(const Tensor& given, const memory::desc& layout) {
  if (given.layout == layout) return given;
  const Buffer bytes(AXN_U8, {static_cast<int64_t>(layout.get_size())});
  std::memset(bytes.data(), 0, bytes.bytes());  // a blocked layout's padding must be 0
  return {bytes, layout};
}

struct Eltwise {
  algorithm kind;
  float alpha = 0, beta = 0;
};

Eltwise eltwise_of(axn_activation activation) {
  static const std::map<axn_activation, Eltwise> kEltwises = {
      {AXN_RELU, {algorithm::eltwise_relu}},
      {AXN_RELU6, {algorithm::eltwise_clip_v2, 0, 6}},
      {AXN_LEAKY_RELU, {algorithm::eltwise_relu, kNegativeSlope}},
      {AXN_HARDSWISH, {algorithm::eltwise_hardswish, 1.0F / 6, 0.5F}},
      {AXN_SILU, {algorithm::eltwise_swish, 1}},
      {AXN_GELU, {algorithm::eltwise_gelu_erf}}};
  return kEltwises.at(activation);
}

// One way to run a case.
struct Route {
  std::string name;
  memory::desc in, out;  // the norm's own layouts and types
  prop_kind kind;
  bool post_op;  // the activation is a part of the norm, and not a primitive after it
};

struct Descriptors {
  dnnl::primitive_desc_base forward, backward;

  const dnnl::primitive_desc_base& timed(const Case& c) const {
    return c.pass == Pass::kBackward ? backward : forward;
  }
};

// `groups` is one argument for group norm, and none for the others.
template <class Forward, class Backward, class... Groups>
Descriptors describe_as(const Case& c, const Route& route, Groups... groups) {
  Flags flags = c.norm == Norm::kRms ? Flags::rms_norm : Flags::none;
  if (c.pass != Pass::kStats) flags |= Flags::use_scale;
  if (c.pass != Pass::kStats && c.norm != Norm::kRms) flags |= Flags::use_shift;
  if (c.eval) flags |= Flags::use_global_stats;
  dnnl::primitive_attr attributes = own_scratchpad();
  if (route.post_op) {
    const Eltwise eltwise = eltwise_of(c.activation);
    dnnl::post_ops after;
    after.append_eltwise(eltwise.kind, eltwise.alpha, eltwise.beta);
    attributes.set_post_ops(after);
  }
  const typename Forward::primitive_desc forward(engine(), route.kind, route.in, route.out,
                                                 groups..., kEpsilon, flags, attributes,
                                                 kAllowEmpty);
  if (!forward || c.pass != Pass::kBackward) return {forward, {}};
  const prop_kind kind = c.only_dx ? prop_kind::backward_data : prop_kind::backward;
  return {forward,
          typename Backward::primitive_desc(engine(), kind, route.in, route.in, route.in, groups...,
                                            kEpsilon, flags, forward, attributes, kAllowEmpty)};
}

// Any axes are a layer norm, once the reduced ones are last in memory.
bool runs_as_rows(const Case& c) { return c.over_rows() || c.norm == Norm::kAxes; }

Descriptors describe(const Case& c, Route route) {
  if (runs_as_rows(c)) {
    for (memory::desc* layout : {&route.in, &route.out}) {
      *layout = {{c.sets(), c.elements() / c.sets()}, layout->get_data_type(), Tag::ab};
    }
    return describe_as<dnnl::layer_normalization_forward, dnnl::layer_normalization_backward>(
        c, route);
  }
  if (c.grouped()) {
    return describe_as<dnnl::group_normalization_forward, dnnl::group_normalization_backward>(
        c, route, c.groups);
  }
  return describe_as<dnnl::batch_normalization_forward, dnnl::batch_normalization_backward>(c,
                                                                                            route);
}

using Layouts = std::vector<std::pair<std::string, memory::desc>>;

Layouts layouts_of(const Case& c, axn_dtype dtype) {
  const size_t rank = c.shape.size();
  const auto dense = [&](const Shape& order) {
    return memory::desc(c.shape, type_of(dtype), dense_strides(c.shape, order));
  };
  if (runs_as_rows(c)) return {{"rows", dense(c.reduced_last())}};
  Layouts layouts = {{"nchw", dense(order_of(Layout::kRowMajor, rank))}};
  if (rank == 2) return layouts;
  layouts.emplace_back("nhwc", dense(order_of(Layout::kChannelsLast, rank)));
  const std::map<int64_t, std::vector<Tag>> blocked = {
      {8, {Tag::aBc8b, Tag::aBcd8b, Tag::aBcde8b}},
      {16, {Tag::aBc16b, Tag::aBcd16b, Tag::aBcde16b}}};
  for (const auto& [block, by_rank] : blocked) {
    if (block > kMostPadding * c.shape[1]) continue;
    layouts.emplace_back("blocks of " + std::to_string(block),
                         memory::desc(c.shape, type_of(dtype), by_rank.at(rank - 3)));
  }
  return layouts;
}

// Training may have a faster kernel than inference, so it is offered wherever it is right.
std::vector<prop_kind> kinds_of(const Case& c) {
  if (c.eval && c.pass == Pass::kForward) return {prop_kind::forward_inference};
  if (c.pass != Pass::kForward || c.norm == Norm::kBatch || c.saved) {
    return {prop_kind::forward_training};
  }
  return {prop_kind::forward_inference, prop_kind::forward_training};
}

// Where a CPU lacks the 16-bit kernels, the reorder to f32 is scalar too, so that is no route.
std::vector<Route> routes_of(const Case& c) {
  std::vector<Route> routes;
  const auto add = [&](axn_dtype in_type, axn_dtype out_type, const std::string& types) {
    const Layouts in = layouts_of(c, in_type);
    const Layouts out = layouts_of(c, out_type);
    for (size_t i = 0; i < in.size(); ++i) {
      for (const prop_kind kind : kinds_of(c)) {
        const std::string name =
            in[i].first + types + (kind == prop_kind::forward_training ? ", training" : "");
        const bool activates = c.activation != AXN_NO_ACTIVATION;
        if (activates)
          routes.push_back({name + ", post-op", in[i].second, out[i].second, kind, true});
        if (activates && out_type != in_type) continue;  // it must come before the conversion
        routes.push_back({name, in[i].second, out[i].second, kind, false});
      }
    }
  };
  add(c.dtype, c.dtype, "");
  if (c.y_dtype && c.pass != Pass::kBackward) add(c.dtype, *c.y_dtype, " to y's type");
  return routes;
}

// The primitives of one route, in order.
class Chain {
 public:
  Chain(const Problem& p, const Route& route, const Descriptors& norm) {
    const Tensor x = staged(tensor_of(p.x), route.in);
    const Tensor y = staged(tensor_of(p.y), route.out);
    const Tensor dy = p.dy ? staged(tensor_of(p.dy), route.in) : Tensor();
    const auto statistic = [&](const Buffer& running, const Buffer& wanted) {
      return running ? running : wanted ? wanted : Buffer(AXN_F32, {p.spec.sets()});
    };
    // Its batch norm asks for these even when it is told to find only dx.
    const auto gradient = [&](const Buffer& wanted) {
      return p.spec.only_dx ? p.gamma.clone() : wanted;
    };
    Operands operands = {{DNNL_ARG_SRC, x.buffer},
                         {DNNL_ARG_DST, y.buffer},
                         {DNNL_ARG_SCALE, p.gamma},
                         {DNNL_ARG_SHIFT, p.beta},
                         {DNNL_ARG_MEAN, statistic(p.running_mean, p.mean)},
                         {DNNL_ARG_VARIANCE, statistic(p.running_var, p.var)},
                         {DNNL_ARG_DIFF_DST, dy.buffer},
                         {DNNL_ARG_DIFF_SRC, y.buffer},
                         {DNNL_ARG_DIFF_SCALE, gradient(p.dgamma)},
                         {DNNL_ARG_DIFF_SHIFT, gradient(p.dbeta)}};
    if (p.sum) {
      add(tensor_of(p.sum), tensor_of(p.x), tensor_of(p.residual));
      const Tensor sum = staged(tensor_of(p.sum), route.in);
      operands[DNNL_ARG_SRC] = sum.buffer;
      reorder(sum, tensor_of(p.sum));
    } else {
      reorder(x, tensor_of(p.x));
    }
    if (p.dy) {
      in_sequence(steps_)();
      Bound(norm.forward, operands)();  // saves the statistics
      reorder(dy, tensor_of(p.dy));
    }
    append(norm.timed(p.spec), operands);
    if (p.spec.activation != AXN_NO_ACTIVATION && !route.post_op) activate(y, p.spec.activation);
    if (p.spec.pass != Pass::kStats) reorder(tensor_of(p.y), y);
  }

  // Empty if oneDNN lacks one of the primitives.
  Action call() const { return complete_ ? in_sequence(steps_) : Action(); }

 private:
  void append(const dnnl::primitive_desc_base& descriptor, const Operands& operands) {
    complete_ = complete_ && descriptor;
    if (complete_) steps_.emplace_back(Bound(descriptor, operands));
  }

  void reorder(const Tensor& to, const Tensor& from) {
    if (to.buffer.data() == from.buffer.data()) return;
    append(dnnl::reorder::primitive_desc(engine(), from.layout, engine(), to.layout,
                                         own_scratchpad(), kAllowEmpty),
           {{DNNL_ARG_SRC, from.buffer}, {DNNL_ARG_DST, to.buffer}});
  }

  void add(const Tensor& sum, const Tensor& a, const Tensor& b) {
    append(dnnl::binary::primitive_desc(engine(), algorithm::binary_add, a.layout, b.layout,
                                        sum.layout, own_scratchpad(), kAllowEmpty),
           {{DNNL_ARG_SRC_0, a.buffer}, {DNNL_ARG_SRC_1, b.buffer}, {DNNL_ARG_DST, sum.buffer}});
  }

  void activate(const Tensor& y, axn_activation activation) {
    const Eltwise eltwise = eltwise_of(activation);
    append(dnnl::eltwise_forward::primitive_desc(engine(), prop_kind::forward_inference,
                                                 eltwise.kind, y.layout, y.layout, eltwise.alpha,
                                                 eltwise.beta, own_scratchpad(), kAllowEmpty),
           {{DNNL_ARG_SRC, y.buffer}, {DNNL_ARG_DST, y.buffer}});
  }

  std::vector<Action> steps_;
  bool complete_ = true;
};

bool supports(const Case& c) {
  // 3.13 accepts RMS backward, but its dx keeps layer norm's term for the mean, and so is wrong.
  if (c.pass == Pass::kBackward && (c.fused() || c.norm == Norm::kRms)) return false;
  if (c.pass == Pass::kStats && c.norm == Norm::kRms) return false;
  return !c.l2 && c.dtype != AXN_F64 && c.y_dtype != AXN_F64 && c.has_usual_parameters() &&
         !c.masked && !c.bias && c.residual.empty() && !c.post_add && !c.scaled;
}

// The thread count comes from OpenMP's setting, which the race has made.
std::vector<Contestant> variants(const Problem& problem, int /*threads*/) {
  const Case& c = problem.spec;
  if (!supports(c)) return {};
  std::vector<Contestant> found;
  const auto offer = [&](const Route& route, const Descriptors& norm) {
    const Action call = Chain(problem, route, norm).call();
    const std::string detail = route.name + ", " + norm.timed(c).impl_info_str();
    if (call) found.push_back({"oneDNN", call, call, {}, detail});
  };
  // The reference kernels are scalar, and tens of times slower: they race only for want of another.
  std::optional<Route> reference;
  for (const Route& route : routes_of(c)) {
    const Descriptors norm = describe(c, route);
    if (!norm.timed(c)) continue;
    if (std::string(norm.timed(c).impl_info_str()).find("ref") == std::string::npos) {
      offer(route, norm);
    } else if (!reference || route.in == tensor_of(problem.x).layout) {
      reference = route;
    }
  }
  if (found.empty() && reference) offer(*reference, describe(c, *reference));
  return found;
}

std::string isa_name() {
  const dnnl::cpu_isa isa = dnnl::get_effective_cpu_isa();
  const auto includes = [isa](dnnl::cpu_isa level) {
    return (static_cast<int>(isa) & static_cast<int>(level)) == static_cast<int>(level);
  };
  if (includes(dnnl::cpu_isa::avx512_core)) return "AVX512";
  return includes(dnnl::cpu_isa::avx2) ? "AVX2" : "other";
}

}  // namespace

Peer onednn_peer() {
  const dnnl::version_t& version = *dnnl::version();
  return {"oneDNN",
          std::to_string(version.major) + "." + std::to_string(version.minor) + "." +
              std::to_string(version.patch) + " (" + isa_name() + ")",
          variants};
}

}  // namespace bench
