#include "support/hard_data.h"

#include <cmath>

namespace axn_test {
namespace {

double choose_magnitude(Choices& choices, axn_dtype dtype) {
  if (dtype == AXN_F16) return choices.pick({600.0, 2e4, 1e-4, 3e-7});
  // Around the places where squares, sums and differences leave the normal range.
  if (dtype == AXN_F64) {
    return choices.pick({1e20, 1e-20, 1e60, 1e-60, 1e139, 1e-139, 1e152, 2e154, 1e-154, 1e-160,
                         1e200, 1e-200, 1e305, 1.7e308, 1e-300, 1e-308, 1e-315, 1e-322});
  }
  return choices.pick(
      {1e10, 1e-10, 1e17, 2e19, 1e-19, 1e-22, 1e30, 1e-30, 1e38, 3e38, 1e-38, 1e-42});
}

}  // namespace

Data choose_pattern(Choices& choices, const Shape& shape) {
  Data data;
  data.pattern = choices.one_in(2) ? static_cast<Pattern>(choices.below(kPatternCount)) : kNormal;
  data.share = choices.pick({0.5, 0.0, 0.001, 0.03, 0.3, 0.97, 1.0});
  data.outlier = choices.pick({30.0, -1e3, 1e4});
  data.period = choices.pick<int64_t>({0, shape.empty() ? 0 : shape.back(), 7, 1024, 4099});
  data.seed = choices.below(1 << 16);
  return data;
}

Data choose_hard_data(Choices& choices, const Shape& shape, axn_dtype dtype) {
  Data data = choose_pattern(choices, shape);
  if (is_among(dtype, kIntegerTypes)) {
    const auto lowest = static_cast<double>(format_of(dtype).lowest);
    const double range = static_cast<double>(format_of(dtype).largest) - lowest;
    data.centre = lowest + range * choices.pick({0.5, 0.5, 0.0, 0.9, 1.0});
    data.spread = choices.pick({range / 6, 1.0, 5.0, range});
    return data;
  }
  const auto epsilon = static_cast<double>(format_of(dtype).epsilon);
  // The mean, in spreads: the last leaves a spread of one unit in the last place.
  const double mean =
      choices.pick({0.0, 0.0, 0.0, -0.7, 3.3, 0.002 / epsilon, -0.12 / epsilon, 1 / epsilon});
  if (choices.one_in(3)) {
    const bool spiked = data.pattern == kOutliers || data.pattern == kNoisySpike;
    const double magnitude = choose_magnitude(choices, dtype);
    // The largest element of large data, and the spread of small data, get that magnitude.
    const double reach = 1 + std::abs(mean) + (spiked ? std::abs(data.outlier) : 0);
    data.spread = magnitude > 1 ? magnitude / reach : magnitude;
  } else {
    data.spread = choices.pick({1.0, 0.1, 7.7, 0.003});
  }
  data.centre = mean * data.spread;
  return data;
}

Data choose_mask_data(Choices& choices, const Shape& shape) {
  Data data = choose_pattern(choices, shape);
  data.pattern = choices.pick({kTwoValues, kStep});
  data.spread = choices.pick({1.0, 1.0, 2.0, 128.0, 255.0});
  data.share = choices.pick({0.5, 0.8, 0.8, 0.99, 0.1, 1.0, 0.0});
  return data;
}

}  // namespace axn_test
