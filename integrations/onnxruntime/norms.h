// What each of the runtime's operators means, as one call of axnorm.
#pragma once

#include "node.h"

namespace axnorm_ort {

// Those that the operator has. stash_type only gives the statistics' type, which their tensors
// carry.
struct Attributes {
  double epsilon = 0;
  int64_t axis = -1;
  int64_t num_groups = 0;
};

using Norm = void (*)(const Node& node, const Attributes& attributes);

void layer_norm(const Node& node, const Attributes& attributes);
// Also SimplifiedLayerNormalization, which may have rstd as a second output.
void rms_norm(const Node& node, const Attributes& attributes);
void instance_norm(const Node& node, const Attributes& attributes);
void group_norm(const Node& node, const Attributes& attributes);
// Before opset 21, with one scale and bias for each group.
void group_norm_18(const Node& node, const Attributes& attributes);
void skip_layer_norm(const Node& node, const Attributes& attributes);
void skip_rms_norm(const Node& node, const Attributes& attributes);

}  // namespace axnorm_ort
