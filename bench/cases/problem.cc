#include "cases/problem.h"

#include <algorithm>
#include <random>

namespace bench {
namespace {

// Drawing every element would take longer than the race, so a table of draws repeats. Its length is
// prime, so that it never falls in step with a row.
constexpr size_t kDraws = 65521;

// With a fixed scale, eight bits then span four standard deviations each way.
constexpr float kLevelsPerUnit = 32;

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

// Of a channel's variance in ResNet-50 on photographs, about a fifth lies between the images, and
// as much between the sixteen patches of each. Pivots from samples are then harder to find.
Buffer make_images(Buffer buffer, size_t first_draw) {
  constexpr float kImageSpread = 0.45F, kPatchSpread = 0.45F, kPixelSpread = 0.77F;
  constexpr int64_t kPatches = 4;  // along each side
  const std::vector<float>& draws = normal_draws();
  size_t next = first_draw;
  const auto draw = [&] { return draws[next++ % kDraws]; };
  const Shape shape = buffer.shape(), strides = buffer.strides();
  for (int64_t channel = 0; channel < shape[1]; ++channel) {
    // One channel in sixty is over four standard deviations from 0, too far for a saved mean.
    const float usual = draw(), of_channel = usual * (1 + usual * usual / 8);
    for (int64_t image = 0; image < shape[0]; ++image) {
      const float of_image = of_channel + kImageSpread * draw();
      float of_patch[kPatches * kPatches];
      for (float& level : of_patch) level = of_image + kPatchSpread * draw();
      for (int64_t h = 0; h < shape[2]; ++h) {
        for (int64_t w = 0; w < shape[3]; ++w) {
          const int64_t patch = h * kPatches / shape[2] * kPatches + w * kPatches / shape[3];
          buffer.set(image * strides[0] + channel * strides[1] + h * strides[2] + w * strides[3],
                     of_patch[patch] + kPixelSpread * draw());
        }
      }
    }
  }
  return buffer;
}

// Noise around the case's mean, or else on a slow ramp and a pattern along the contiguous axis.
// Sets then differ in mean, so that a contestant that reduces the wrong axes disagrees with the
// others.
Buffer make_activations(const Case& c, Buffer buffer, size_t first_draw) {
  if (c.images) return make_images(std::move(buffer), first_draw);
  const std::vector<float>& draws = normal_draws();
  const int64_t width = buffer.shape()[order_of(c.layout, c.shape.size()).back()];
  const float pattern = c.mean ? 0 : 0.25F;
  size_t draw = first_draw;
  for (int64_t start = 0; start < buffer.size(); start += width) {
    const float share = c.padded && 4 * start >= 3 * buffer.size() ? 0 : 1;
    const float level =
        c.mean.value_or(2 * static_cast<float>(start) / static_cast<float>(buffer.size()));
    for (int64_t i = 0; i < width; ++i) {
      buffer.set(start + i, share * (draws[draw] + level + pattern * static_cast<float>(i & 3)));
      if (++draw == kDraws) draw = 0;
    }
  }
  return buffer;
}

Buffer like_x(const Case& c, const Shape& shape) {
  return {c.dtype, shape, c.layout, c.misaligned};
}
Buffer like_y(const Case& c, axn_dtype dtype) { return {dtype, c.shape, c.y_layout, c.misaligned}; }

// Multiples of `scale` / 64 within `scale` / 2 of `centre`, which every float type holds exactly.
Buffer make_parameter(axn_dtype dtype, const Shape& shape, float centre, float scale = 1) {
  Buffer buffer(dtype, shape);
  for (int64_t i = 0; i < buffer.size(); ++i) {
    buffer.set(i, centre + scale * static_cast<float>(i * 37 % 65 - 32) / 64);
  }
  return buffer;
}

Shape bias_shape(Case c) {
  c.gamma.clear();
  return c.parameter_shape();
}

// A padded batch, in which each sample counts its first 50 to 100% of positions. A speckled mask
// keeps as many, anywhere.
Buffer make_mask(const Case& c) {
  Shape shape = c.shape;
  shape[c.feature_axis()] = 1;
  Buffer mask(AXN_BOOL, shape);
  const int64_t positions = mask.size() / shape[0];
  std::mt19937 random(2);
  std::uniform_int_distribution<int64_t> lengths((positions + 1) / 2, positions);
  for (int64_t start = 0; start < mask.size(); start += positions) {
    const int64_t length = lengths(random);
    std::vector<float> flags(static_cast<size_t>(positions));
    std::fill_n(flags.begin(), length, 1.F);
    if (c.speckled) std::shuffle(flags.begin(), flags.end(), random);
    for (int64_t i = 0; i < positions; ++i) mask.set(start + i, flags[static_cast<size_t>(i)]);
  }
  return mask;
}

}  // namespace

Problem::Problem(const Case& c)
    : spec(c),
      parameter_type(c.dtype == AXN_F64 ? AXN_F64 : AXN_F32),
      x(make_activations(c, like_x(c, c.within.empty() ? c.shape : c.within), 0).corner(c.shape)),
      y(c.pass == Pass::kBackward ? like_x(c, c.shape) : like_y(c, c.y_dtype.value_or(c.dtype))) {
  if (c.masked) mask = make_mask(c);
  if (c.pass == Pass::kStats) {
    mean = Buffer(parameter_type, {c.sets()});
    var = Buffer(parameter_type, {c.sets()});
    return;
  }

  const bool flat = c.norm != Norm::kAxes && c.gamma.empty();
  const Shape parameters = flat ? Shape{product(c.parameter_shape())} : c.parameter_shape();
  // A fixed scale and zero point are folded into gamma and beta.
  const float scale = c.quantized() && !c.scaled ? kLevelsPerUnit : 1;
  const float zero_point = c.y_dtype == AXN_U8 ? 128 : 0;
  gamma = make_parameter(parameter_type, parameters, c.offset ? scale - 1 : scale, scale);
  if (c.norm != Norm::kRms) beta = make_parameter(parameter_type, parameters, zero_point, scale);

  if (c.add || !c.residual.empty()) {
    residual = make_activations(c, like_x(c, c.add ? c.shape : c.residual), kDraws / 2);
  }
  if (c.bias) bias = make_parameter(parameter_type, bias_shape(c), 0);
  if (c.post_add) post_add = make_activations(c, like_y(c, c.dtype), kDraws / 3);
  if (c.scaled) y_scale = Buffer(parameter_type, {c.sets()});
  if (c.eval) {
    running_mean = make_parameter(parameter_type, {c.sets()}, 0.5F);
    running_var = make_parameter(parameter_type, {c.sets()}, 1.5F);
  }
  if (c.pass == Pass::kBackward) {
    dy = make_activations(c, like_y(c, c.y_dtype.value_or(c.dtype)), kDraws / 2);
    if (!c.only_dx) dgamma = Buffer(parameter_type, parameters);
    if (dgamma && beta) dbeta = Buffer(parameter_type, parameters);
    if (post_add) dpost_add = like_y(c, c.dtype);
  } else if (c.add) {
    sum = like_x(c, c.shape);
  }
}

std::vector<std::pair<std::string, Buffer>> Problem::results() const {
  if (spec.pass == Pass::kStats) return {{"mean", mean}, {"var", var}};
  std::vector<std::pair<std::string, Buffer>> outputs = {{dy ? "dx" : "y", y}};
  if (sum) outputs.emplace_back("sum", sum);
  if (y_scale) outputs.emplace_back("y_scale", y_scale);
  if (dgamma) outputs.emplace_back("dgamma", dgamma);
  if (dbeta) outputs.emplace_back("dbeta", dbeta);
  if (dpost_add) outputs.emplace_back("dpost_add", dpost_add);
  return outputs;
}

Problem Problem::plain() const {
  Problem problem(spec.plain());
  problem.x.move_into(x);
  problem.dy.move_into(dy);
  problem.y.move_into(y);
  return problem;
}

size_t Problem::bytes_moved() const {
  size_t bytes = spec.accumulate ? y.bytes() : 0;
  for (const Buffer* operand : {&x, &dy, &residual, &post_add, &y, &sum, &dpost_add}) {
    if (operand->size() == x.size()) bytes += operand->bytes();
  }
  return bytes;
}

}  // namespace bench
