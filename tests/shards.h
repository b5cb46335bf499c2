// Cuts a call into parts that share its sets, as the chunks of a stream and the ranks of a job do.
#ifndef AXNORM_TESTS_SHARDS_H
#define AXNORM_TESTS_SHARDS_H

#include <algorithm>
#include <optional>

#include "support/case.h"
#include "support/choices.h"
#include "support/sets.h"

namespace axn_test {

// A reduced axis along which no parameter varies.
inline std::optional<int64_t> axis_to_shard(const Case& c) {
  const Sets sets(c.op, c.shape());
  for (int64_t axis = 0; axis < static_cast<int64_t>(c.shape().size()); ++axis) {
    bool usable = c.shape()[axis] > 1 && sets.keepdims_shape()[axis] == 1;
    if (c.op.sets == AXN_PER_GROUP && axis == sets.parameter_axes()[0]) usable = false;
    for (const auto& [role, operand] : c.operands) {
      if (is_parameter(role) && sets.expand_parameter(operand.layout.shape)[axis] != 1)
        usable = false;
    }
    if (usable) return axis;
  }
  return std::nullopt;
}

// The boundaries of uneven parts, some of which may be empty.
inline Indices choose_cuts(Choices& choices, int64_t extent, int64_t parts) {
  Indices cuts = {0, extent};
  for (int64_t i = 1; i < parts; ++i) cuts.push_back(choices.between(0, extent));
  std::sort(cuts.begin(), cuts.end());
  return cuts;
}

inline Call shard_of(Call call, int64_t axis, int64_t begin, int64_t end) {
  for (auto& [role, view] : call.views) {
    const bool broadcasts = (role == kMask || role == kResidual) && view.shape[axis] == 1;
    if ((has_shape_of_x(role) || role == kMask) && !broadcasts) {
      view = slice(view, axis, begin, end);
    }
  }
  return call;
}

}  // namespace axn_test

#endif  // AXNORM_TESTS_SHARDS_H
