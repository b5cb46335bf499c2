#include "op.h"

#include <nanobind/stl/string_view.h>

#include <algorithm>
#include <initializer_list>
#include <string>
#include <string_view>

namespace axnorm::python {
namespace {

namespace nb = nanobind;

// The order of axnorm._op.Op.
enum Field {
  kSets,
  kAxes,
  kEps,
  kKind,
  kGroups,
  kFrozen,
  kMomentum,
  kRunningCorrection,
  kGammaOffset,
  kActivation,
  kMaskMode,
  kNegativeSlope,
  kSkipNan,
  kFieldCount,
};

nb::handle get(const nb::tuple& fields, Field field) { return fields[static_cast<int>(field)]; }

struct Choice {
  std::string_view name;
  int32_t value;
};

int32_t choose(const char* name, nb::handle given, std::initializer_list<Choice> choices) {
  std::string_view text;
  if (nb::try_cast(given, text)) {
    for (const Choice& choice : choices) {
      if (choice.name == text) return choice.value;
    }
  }
  std::string message = std::string(name) + " is " + nb::repr(given).c_str() + "; expected one of";
  for (const Choice& choice : choices) message.append(" '").append(choice.name).append("',");
  message.pop_back();
  throw nb::value_error(message.c_str());
}

template <class Number>
Number number(const char* name, nb::handle given) {
  constexpr bool kWhole = std::is_integral_v<Number>;
  Number value{};
  // Without the test for __index__, the cast would take an axis of 1.5 as 1.
  if ((kWhole && PyIndex_Check(given.ptr()) == 0) || !nb::try_cast(given, value)) {
    nb::raise_type_error("%s is %s; expected %s", name, nb::repr(given).c_str(),
                         kWhole ? "a 64-bit integer" : "a number");
  }
  return value;
}

axn_op construct(const nb::tuple& fields) {
  const nb::handle listed = get(fields, kAxes);
  const size_t count = nb::len(listed);
  const size_t stored = std::min<size_t>(count, AXN_MAX_RANK);
  int64_t axes[AXN_MAX_RANK] = {};
  for (size_t i = 0; i < stored; ++i) {
    axes[i] = number<int64_t>("an axis", listed[i]);
  }
  const auto eps = number<double>("eps", get(fields, kEps));
  switch (choose("sets", get(fields, kSets),
                 {{"trailing", AXN_OVER_TRAILING},
                  {"axes", AXN_OVER_AXES},
                  {"channel", AXN_PER_CHANNEL},
                  {"group", AXN_PER_GROUP},
                  {"instance", AXN_PER_INSTANCE}})) {
    case AXN_OVER_TRAILING:
      return axn_layer_norm(axes[0], eps);
    case AXN_PER_CHANNEL:
      return axn_batch_norm(axes[0], eps);
    case AXN_PER_GROUP:
      return axn_group_norm(axes[0], number<int64_t>("groups", get(fields, kGroups)), eps);
    case AXN_PER_INSTANCE:
      return axn_instance_norm(axes[0], eps);
    default: {
      axn_op op = axn_norm_over(axes, static_cast<int64_t>(stored), eps);
      op.count = static_cast<int64_t>(count);  // too many axes are for the library to refuse
      return op;
    }
  }
}

}  // namespace

axn_op read_op(const nb::tuple& fields) {
  if (fields.size() != kFieldCount) throw nb::type_error("expected an axnorm._op.Op");
  axn_op op = construct(fields);
  op.kind = choose("kind", get(fields, kKind),
                   {{"standard", AXN_STANDARD}, {"rms", AXN_RMS}, {"l2", AXN_L2}});
  op.stats = nb::cast<bool>(get(fields, kFrozen)) ? AXN_STATS_RUNNING : AXN_STATS_BATCH;
  op.momentum = number<double>("momentum", get(fields, kMomentum));
  op.running_correction = number<double>("running_correction", get(fields, kRunningCorrection));
  op.gamma_offset = number<double>("gamma_offset", get(fields, kGammaOffset));
  if (const nb::handle activation = get(fields, kActivation); !activation.is_none()) {
    op.activation = choose("activation", activation,
                           {{"relu", AXN_RELU},
                            {"silu", AXN_SILU},
                            {"relu6", AXN_RELU6},
                            {"hardswish", AXN_HARDSWISH},
                            {"gelu", AXN_GELU},
                            {"leaky_relu", AXN_LEAKY_RELU}});
  }
  if (op.activation == AXN_LEAKY_RELU) {
    op.negative_slope = number<double>("negative_slope", get(fields, kNegativeSlope));
  }
  op.skip_nan = nb::bool_(get(fields, kSkipNan)) ? 1 : 0;
  op.mask_mode = choose("mask_mode", get(fields, kMaskMode),
                        {{"zero", AXN_MASK_ZERO}, {"stats_only", AXN_MASK_STATS_ONLY}});
  return op;
}

}  // namespace axnorm::python
