#include "cases/problem.h"

#include <random>

namespace bench {
namespace {

// Drawing every element would take longer than the race, so a table of draws repeats. Its length is
// prime, so that it never falls in step with a row.
constexpr size_t kDraws = 65521;

const std::vector<float>& normal_draws() {
  static const std::vector<float> draws = [] {
    std::mt19937 random(1);
    std::normal_distribution<float> normal;
    std::vector<float> values(kDraws);
    for (float& value : values) value = normal(random);
    return values;
  }();
  return draws;
}

// Noise on a slow ramp and a pattern along the contiguous axis. Sets then differ in mean, so that a
// contestant that reduces the wrong axes disagrees with the others.
Buffer make_activations(const Case& c, size_t first_draw) {
  Buffer buffer(c.dtype, c.shape, c.channels_last);
  const std::vector<float>& draws = normal_draws();
  const int64_t width = c.channels_last ? c.shape[1] : c.shape.back();
  size_t draw = first_draw;
  for (int64_t start = 0; start < buffer.size(); start += width) {
    const float ramp = 2 * static_cast<float>(start) / static_cast<float>(buffer.size());
    for (int64_t i = 0; i < width; ++i) {
      buffer.set(start + i, draws[draw] + ramp + 0.25F * static_cast<float>(i & 3));
      if (++draw == kDraws) draw = 0;
    }
  }
  return buffer;
}

// Multiples of 1/64 within 0.5 of `centre`, which every float type holds exactly.
Buffer make_parameter(axn_dtype dtype, const Shape& shape, float centre) {
  Buffer buffer(dtype, shape);
  for (int64_t i = 0; i < buffer.size(); ++i) {
    buffer.set(i, centre + static_cast<float>(i * 37 % 65 - 32) / 64);
  }
  return buffer;
}

// A padded batch: each sample counts its first 50 to 100% of positions.
Buffer make_mask(const Case& c) {
  Shape shape = c.shape;
  shape[c.feature_axis()] = 1;
  Buffer mask(AXN_BOOL, shape);
  const int64_t positions = mask.size() / shape[0];
  std::mt19937 random(2);
  std::uniform_int_distribution<int64_t> lengths((positions + 1) / 2, positions);
  for (int64_t start = 0; start < mask.size(); start += positions) {
    const int64_t length = lengths(random);
    for (int64_t i = 0; i < positions; ++i) mask.set(start + i, i < length ? 1 : 0);
  }
  return mask;
}

}  // namespace

Problem::Problem(const Case& c)
    : spec(c),
      parameter_type(c.dtype == AXN_F64 ? AXN_F64 : AXN_F32),
      x(make_activations(c, 0)),
      y(c.dtype, c.shape, c.channels_last) {
  if (c.masked) mask = make_mask(c);
  if (c.pass == Pass::kStats) {
    mean = Buffer(parameter_type, {c.sets()});
    var = Buffer(parameter_type, {c.sets()});
    return;
  }

  const Shape parameters =
      c.norm == Norm::kAxes ? c.parameter_shape() : Shape{product(c.parameter_shape())};
  gamma = make_parameter(parameter_type, parameters, 1);
  if (c.norm != Norm::kRms) beta = make_parameter(parameter_type, parameters, 0);
  if (c.add) {
    residual = make_activations(c, kDraws / 2);
    sum = Buffer(c.dtype, c.shape, c.channels_last);
  }
  if (c.pass == Pass::kEval) {
    running_mean = make_parameter(parameter_type, {c.sets()}, 0.5F);
    running_var = make_parameter(parameter_type, {c.sets()}, 1.5F);
  }
  if (c.pass == Pass::kBackward) {
    dy = make_activations(c, kDraws / 2);
    dgamma = Buffer(parameter_type, parameters);
    if (beta) dbeta = Buffer(parameter_type, parameters);
  }
}

std::vector<std::pair<std::string, Buffer>> Problem::results() const {
  if (spec.pass == Pass::kStats) return {{"mean", mean}, {"var", var}};
  std::vector<std::pair<std::string, Buffer>> outputs = {{dy ? "dx" : "y", y}};
  if (sum) outputs.emplace_back("sum", sum);
  if (dgamma) outputs.emplace_back("dgamma", dgamma);
  if (dbeta) outputs.emplace_back("dbeta", dbeta);
  return outputs;
}

}  // namespace bench
