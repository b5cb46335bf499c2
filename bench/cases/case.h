// What to compute, as parsed from a line such as "group backward f32 2x320x64x64 nhwc".
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "axnorm.h"

namespace bench {

using Shape = std::vector<int64_t>;

constexpr double kEps = 1e-5;

enum class Norm { kLayer, kRms, kBatch, kGroup, kInstance, kAxes };
enum class Pass { kForward, kBackward, kEval, kStats };

struct Case {
  std::string text;
  Norm norm = Norm::kLayer;
  Pass pass = Pass::kForward;
  axn_dtype dtype = AXN_F32;
  Shape shape;  // N x C x ..., whatever the order in memory
  bool channels_last = false;
  Shape axes;  // the reduced ones; group norm also reduces a part of axis 1
  int64_t groups = 32;
  bool masked = false;
  bool add = false;
  axn_activation activation = AXN_NO_ACTIVATION;

  bool over_rows() const { return norm == Norm::kLayer || norm == Norm::kRms; }
  bool grouped() const { return norm == Norm::kGroup || norm == Norm::kInstance; }
  bool fused() const { return add || activation != AXN_NO_ACTIVATION; }
  bool reduces(size_t axis) const;
  // The axis that a mask broadcasts over: the channels, or else the last.
  size_t feature_axis() const { return norm == Norm::kBatch || grouped() ? 1 : shape.size() - 1; }

  int64_t elements() const;
  int64_t sets() const;
  // Of x's rank, with 1 on the axes that gamma and beta broadcast over.
  Shape parameter_shape() const;
};

// Throws std::invalid_argument, with the grammar in its message.
Case parse_case(const std::string& text);

int64_t product(const Shape& shape);
std::vector<std::string> split(const std::string& text, char separator);
Shape parse_integers(const std::string& text, char separator);

}  // namespace bench
