// oneDNN, with the primitive, its scratchpad and its argument list all made beforehand.
#include <oneapi/dnnl/dnnl.hpp>

#include <map>

#include "contestants/contestant.h"

namespace bench {
namespace {

using dnnl::memory;
using dnnl::prop_kind;
using Flags = dnnl::normalization_flags;

constexpr auto kEpsilon = static_cast<float>(kEps);
// An unsupported case then gives an empty descriptor instead of an exception.
constexpr bool kAllowEmpty = true;

memory::desc describe_data(const Problem& p) {
  const Case& c = p.spec;
  const memory::data_type type = c.dtype == AXN_F32    ? memory::data_type::f32
                                 : c.dtype == AXN_BF16 ? memory::data_type::bf16
                                                       : memory::data_type::f16;
  if (c.over_rows()) return {{c.sets(), c.shape.back()}, type, memory::format_tag::ab};
  return {c.shape, type, p.x.strides()};
}

Flags flags_of(const Case& c) {
  const Flags flags =
      Flags::use_scale | (c.norm == Norm::kRms ? Flags::rms_norm : Flags::use_shift);
  return c.pass == Pass::kEval ? flags | Flags::use_global_stats : flags;
}

dnnl::primitive_attr attributes_of(const Case& c) {
  dnnl::primitive_attr attributes;
  attributes.set_scratchpad_mode(dnnl::scratchpad_mode::user);
  dnnl::post_ops activation;
  if (c.activation == AXN_RELU) activation.append_eltwise(dnnl::algorithm::eltwise_relu, 0, 0);
  if (c.activation == AXN_SILU) activation.append_eltwise(dnnl::algorithm::eltwise_swish, 1, 0);
  attributes.set_post_ops(activation);
  return attributes;
}

struct Descriptors {
  dnnl::primitive_desc_base forward, backward;
};

// `groups` is one argument for group norm, and none for the others.
template <class Forward, class Backward, class... Groups>
Descriptors describe_as(const dnnl::engine& engine, const Problem& p, prop_kind kind,
                        Groups... groups) {
  const memory::desc data = describe_data(p);
  const Flags flags = flags_of(p.spec);
  const dnnl::primitive_attr attributes = attributes_of(p.spec);
  const typename Forward::primitive_desc forward(engine, kind, data, data, groups..., kEpsilon,
                                                 flags, attributes, kAllowEmpty);
  if (!forward || !p.dy) return {forward, {}};
  return {forward, typename Backward::primitive_desc(engine, prop_kind::backward, data, data, data,
                                                     groups..., kEpsilon, flags, forward,
                                                     attributes, kAllowEmpty)};
}

Descriptors describe(const dnnl::engine& engine, const Problem& p, prop_kind kind) {
  if (p.spec.over_rows()) {
    return describe_as<dnnl::layer_normalization_forward, dnnl::layer_normalization_backward>(
        engine, p, kind);
  }
  if (p.spec.grouped()) {
    return describe_as<dnnl::group_normalization_forward, dnnl::group_normalization_backward>(
        engine, p, kind, p.spec.groups);
  }
  return describe_as<dnnl::batch_normalization_forward, dnnl::batch_normalization_backward>(
      engine, p, kind);
}

using Operands = std::map<int, Buffer>;

// A primitive bound to those of the operands that it takes.
class Bound {
 public:
  Bound(const dnnl::engine& engine, const dnnl::primitive_desc_base& descriptor,
        const Operands& operands)
      : stream_(engine), primitive_(descriptor.get()), operands_(operands) {
    bind(DNNL_ARG_SCRATCHPAD, memory(descriptor.scratchpad_desc(), engine));
    for (const auto& [role, buffer] : operands) {
      const memory::desc layout = descriptor.query_md(dnnl::query::exec_arg_md, role);
      if (buffer && !layout.is_zero()) bind(role, memory(layout, engine, buffer.data()));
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

Operands operands_of(const Problem& p) {
  const auto statistic = [&](const Buffer& running) {
    return running ? running : Buffer(AXN_F32, {p.spec.sets()});
  };
  return {{DNNL_ARG_SRC, p.x},
          {DNNL_ARG_DST, p.y},
          {DNNL_ARG_SCALE, p.gamma},
          {DNNL_ARG_SHIFT, p.beta},
          {DNNL_ARG_MEAN, statistic(p.running_mean)},
          {DNNL_ARG_VARIANCE, statistic(p.running_var)},
          {DNNL_ARG_DIFF_DST, p.dy},
          {DNNL_ARG_DIFF_SRC, p.y},
          {DNNL_ARG_DIFF_SCALE, p.dgamma},
          {DNNL_ARG_DIFF_SHIFT, p.dbeta}};
}

bool supports(const Case& c) {
  // 3.13 accepts RMS backward, but its dx keeps layer norm's term for the mean, and so is wrong.
  if (c.pass == Pass::kBackward && (c.fused() || c.norm == Norm::kRms)) return false;
  return c.norm != Norm::kAxes && c.dtype != AXN_F64 && c.pass != Pass::kStats && !c.masked &&
         !c.add;
}

// Training may have a faster kernel than inference, so it is offered wherever it is right.
std::vector<prop_kind> kinds_of(const Case& c) {
  if (c.pass == Pass::kEval) return {prop_kind::forward_inference};
  if (c.pass == Pass::kBackward || c.norm == Norm::kBatch) return {prop_kind::forward_training};
  return {prop_kind::forward_inference, prop_kind::forward_training};
}

// The thread count comes from OpenMP's setting, which the race has made.
std::vector<Contestant> variants(const Problem& problem, int /*threads*/) {
  if (!supports(problem.spec)) return {};
  const dnnl::engine engine(dnnl::engine::kind::cpu, 0);
  const Operands operands = operands_of(problem);
  std::vector<Contestant> found;
  for (const prop_kind kind : kinds_of(problem.spec)) {
    const auto [forward, backward] = describe(engine, problem, kind);
    const dnnl::primitive_desc_base& timed = problem.dy ? backward : forward;
    if (!timed) continue;
    if (problem.dy) Bound(engine, forward, operands)();  // saves the statistics
    const Action call = Bound(engine, timed, operands);
    found.push_back({"oneDNN", call, call, {}, timed.impl_info_str()});
  }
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
