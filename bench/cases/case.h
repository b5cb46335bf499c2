// What to compute, as parsed from a line such as "group backward f32 2x320x64x64 nhwc".
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "axnorm.h"

namespace bench {

using Shape = std::vector<int64_t>;

constexpr double kEps = 1e-5;
constexpr double kNegativeSlope = 0.2;  // of leaky ReLU, as in most GANs

enum class Norm { kLayer, kRms, kBatch, kGroup, kInstance, kAxes };
enum class Pass { kForward, kBackward, kStats };
enum class Layout { kRowMajor, kChannelsLast, kTransposed };

size_t element_bytes(axn_dtype dtype);

// What a case has beyond the plain call.
struct Features {
  std::optional<axn_dtype> y_dtype;  // of y and dy, where it is not x's
  bool scaled = false;               // y has a scale for each row
  int64_t heads = 1;                 // the last axis has been cut into this many
  Shape gamma;                       // the shape of gamma and beta; empty for the usual one
  bool offset = false;               // gamma_offset is 1
  bool saved = false;                // forward stores its statistics
  bool masked = false;
  bool speckled = false;  // the mask hides positions at random, not the end of each sample
  bool add = false;       // a residual and the sum; in backward, dsum
  Shape residual;         // a residual of this shape, and no sum
  bool bias = false;
  bool post_add = false;
  bool accumulate = false;  // backward adds to dx, dgamma and dbeta
  axn_activation activation = AXN_NO_ACTIVATION;
};

struct Case : Features {
  std::string text;
  Norm norm = Norm::kLayer;
  Pass pass = Pass::kForward;
  bool l2 = false;       // RMS norm divides by the L2 norm instead
  bool eval = false;     // the statistics are the running ones
  bool only_dx = false;  // backward has no dgamma or dbeta, as for frozen weights
  axn_dtype dtype = AXN_F32;
  Shape shape;                          // N x C x ..., whatever the order in memory
  Shape within;                         // x is a corner of a tensor of this shape; may be empty
  Layout layout = Layout::kRowMajor;    // of x, and all that is added to it
  Layout y_layout = layout;             // of y, dy and post_add
  bool padded = false;                  // the last quarter of the data is zeros
  bool images = false;                  // the data looks like a network's feature maps
  bool misaligned = false;              // the data starts 16 bytes into a cache line
  std::optional<axn_dtype> mean_dtype;  // of the saved mean, where it is not the parameters'
  std::optional<float> mean;            // of the data, which otherwise lies on a ramp
  Shape axes;  // the reduced ones; group norm also reduces a part of axis 1
  int64_t groups = 32;

  bool over_rows() const { return norm == Norm::kLayer || norm == Norm::kRms; }
  bool grouped() const { return norm == Norm::kGroup || norm == Norm::kInstance; }
  bool quantized() const { return y_dtype && element_bytes(*y_dtype) == 1; }
  bool adds_to_input() const { return add || bias || !residual.empty(); }
  // Whether it does something that a caller could do in a pass of its own.
  bool fused() const;
  bool has_features() const;
  bool has_usual_parameters() const { return gamma.empty() && !offset; }
  Case plain() const;

  bool reduces(size_t axis) const;
  // The axis that a mask broadcasts over: the channels, or else the last.
  size_t feature_axis() const { return norm == Norm::kBatch || grouped() ? 1 : shape.size() - 1; }

  int64_t elements() const;
  int64_t sets() const;
  // Of x's rank, with 1 on the axes that gamma and beta broadcast over.
  Shape parameter_shape() const;
  // The kept axes and then the reduced ones.
  Shape reduced_last() const;
};

// Throws std::invalid_argument, with the grammar in its message.
Case parse_case(const std::string& text);

int64_t product(const Shape& shape);
// The axes from the outermost in memory to the innermost.
Shape order_of(Layout layout, size_t rank);
Shape dense_strides(const Shape& shape, const Shape& order);
std::string join(const Shape& values, char separator);
std::vector<std::string> split(const std::string& text, char separator);
Shape parse_integers(const std::string& text, char separator);

}  // namespace bench
