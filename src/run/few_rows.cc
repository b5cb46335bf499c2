#include "run/few_rows.h"

#include "run/arena.h"
#include "run/panels.h"

namespace axn {

void normalize_few_rows(const Kernels& kernels, const Norm& norm, const FewRows& call) {
  constexpr int64_t kPitch = 32;  // whole vectors of doubles on any ISA
  alignas(kAlignment) float converted[2][FewRows::kMaxConverted];
  alignas(kAlignment) float scales[kScaleRows * kPitch], pivots[kPitch];
  alignas(kAlignment) double tables[(kSumRows + kMomentRows + kStatRows) * kPitch];
  const Table sums{tables, kPitch}, moments{sums[kSumRows], kPitch};
  const Table stats{moments[kMomentRows], kPitch};
  const auto field = [&](const Buffer& parameter, bool is_gamma) -> Field {
    if (!parameter.present) return neutral_parameter(Type::kF32, is_gamma);
    if (parameter.type == Type::kF32) return {{parameter.data, 0}, true};
    const Rows wide{reinterpret_cast<std::byte*>(converted[is_gamma ? 0 : 1]), 0};
    kernels.convert({parameter.data, 0}, parameter.type, wide, Type::kF32, 1, call.cols, 0);
    return {wide, true};
  };

  Panel panel;
  panel.type = call.type;
  panel.centred = norm.kind == Kind::kStandard;
  panel.rows = call.rows;
  panel.cols = call.cols;
  panel.x = {call.x, call.cols * size_of(call.type)};
  panel.out = {call.y, panel.x.pitch};
  panel.gamma = field(call.gamma, true);
  panel.beta = field(call.beta, false);
  panel.scales = {reinterpret_cast<std::byte*>(scales), kPitch * sizeof(float)};

  Centring centring{reinterpret_cast<std::byte*>(pivots), false, sums};
  kernels.normalize(panel, norm, centring, moments, stats);
}

}  // namespace axn
