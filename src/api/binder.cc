#include "api/binder.h"

namespace axn {

axn_status Binder::resolve_axis(const char* name, int64_t axis, int& resolved) const {
  if (axis < -x_->rank || axis >= x_->rank) {
    return AXN_REFUSE("op: %s is %" PRId64 ", expected one of x's %" PRId32 " axes, from %" PRId32
                      " to %" PRId32,
                      name, axis, x_->rank, -x_->rank, x_->rank - 1);
  }
  resolved = static_cast<int>(axis < 0 ? axis + x_->rank : axis);
  return AXN_OK;
}

axn_status Binder::resolve_channel() {
  int channel = 0;
  AXN_TRY(resolve_axis("channel_axis", op_.axes[0], channel));
  parameter_axes_ = 1U << channel;
  reduced_ = ~parameter_axes_;
  if (op_.sets == AXN_PER_CHANNEL) return AXN_OK;

  if (channel == 0) {
    return AXN_REFUSE("op: channel_axis is %" PRId64 ", which is the sample axis, expected another",
                      op_.axes[0]);
  }
  reduced_ &= ~1U;
  if (op_.sets == AXN_PER_INSTANCE) return AXN_OK;

  const int64_t channels = x_->shape[channel];
  // Any number divides no channels, but the sets must still be countable.
  if (op_.count < 1 || channels % op_.count != 0 ||
      op_.count > kMaxSize / std::max<int64_t>(x_->shape[0], 1)) {
    return AXN_REFUSE("op: groups is %" PRId64 ", expected a positive divisor of the %" PRId64
                      " channels",
                      op_.count, channels);
  }
  split_ = channel;
  return AXN_OK;
}

axn_status Binder::resolve_sets() {
  switch (op_.sets) {
    case AXN_OVER_AXES:
      if (op_.count < 0 || op_.count > x_->rank) {
        return AXN_REFUSE("op: the count of axes is %" PRId64
                          " (-1 if axes was NULL), expected 0 to "
                          "x's rank, %" PRId32,
                          op_.count, x_->rank);
      }
      for (int64_t i = 0; i < op_.count; ++i) {
        int axis = 0;
        AXN_TRY(resolve_axis("an axis in axes", op_.axes[i], axis));
        if (is_reduced(axis)) {
          return AXN_REFUSE("op: axis %d is repeated in axes, expected each at most once", axis);
        }
        reduced_ |= 1U << axis;
      }
      parameter_axes_ = op_.count == 1 ? reduced_ : 0;
      return AXN_OK;
    case AXN_OVER_TRAILING:
      if (op_.count < 1 || op_.count > x_->rank) {
        return AXN_REFUSE("op: trailing is %" PRId64 ", expected 1 to x's rank, %" PRId32
                          ", of axes",
                          op_.count, x_->rank);
      }
      parameter_axes_ = reduced_ = ~0U << (x_->rank - op_.count);
      return AXN_OK;
    case AXN_PER_CHANNEL:
    case AXN_PER_GROUP:
    case AXN_PER_INSTANCE:
      return resolve_channel();
    default:
      return AXN_REFUSE("op.sets is %" PRId32 ", expected an op from one of the constructors",
                        op_.sets);
  }
}

// The strides of empty tensors and of axes of extent 1 were not checked, and are not used.
void Binder::set_strides(Operand operand, const AxisMap& map, const int64_t* strides) {
  if (admitted_.size == 0) return;
  for (int axis = 0; axis < x_->rank; ++axis) {
    if (map[axis] == kBroadcast || x_->shape[axis] == 1) continue;
    int64_t* const stride = &problem_.views[operand].strides[dim_of(axis)];
    *stride = strides[map[axis]];
    if (axis == split_) {
      stride[1] = *stride;
      *stride *= problem_.extents[axis + 1];
    }
  }
}

axn_status Binder::bind(const Rule& rule, const axn_tensor& tensor) {
  const bool updates = problem_.forward() && !problem_.frozen;
  const bool written = rule.access == Access::kRunning ? updates : rule.access == Access::kWrite;
  AXN_TRY(views_.add(rule, tensor, written, admitted_));
  problem_.views[rule.operand] = {static_cast<std::byte*>(tensor.data), admitted_.type, {}};
  problem_.present.add(rule.operand);
  problem_.wide |= admitted_.type == Type::kF64 && kData.has(rule.operand);

  switch (rule.shaped) {
    case Shaped::kInput:
      return bind_x(tensor);
    case Shaped::kLikeX:
    case Shaped::kBroadcast:
      return bind_full_rank(rule, tensor);
    case Shaped::kParameter: {
      AxisMap map;
      AXN_TRY(map_parameter(rule.name, tensor, map));
      set_strides(rule.operand, map, tensor.strides);
      break;
    }
    case Shaped::kGradient:
      return bind_gradient(rule, tensor);
    case Shaped::kStatistic:
      return bind_statistic(rule, tensor);
    case Shaped::kFree:
      break;
  }
  return AXN_OK;
}

axn_status Binder::bind_x(const axn_tensor& x) {
  x_ = &x;
  AXN_TRY(resolve_sets());
  const auto append = [&](int64_t extent, bool reduced) {
    problem_.reduced |= (reduced ? 1U : 0U) << problem_.rank;
    problem_.extents[problem_.rank++] = extent;
  };
  AxisMap same;
  for (int axis = 0; axis < x.rank; ++axis) {
    same[axis] = axis;
    if (axis == split_) append(op_.count, false);
    append(axis == split_ ? x.shape[axis] / op_.count : x.shape[axis],
           axis == split_ || is_reduced(axis));
  }
  problem_.grouped = split_ >= 0;
  problem_.of_images = op_.sets != AXN_OVER_AXES && op_.sets != AXN_OVER_TRAILING;
  problem_.sets = problem_.set_size = 1;
  View& index = problem_.views[kSetIndex] = {nullptr, Type::kF64, {}};
  problem_.present.add(kSetIndex);
  for (int dim = problem_.rank - 1; dim >= 0; --dim) {
    if (!problem_.is_reduced(dim)) index.strides[dim] = problem_.sets;
    (problem_.is_reduced(dim) ? problem_.set_size : problem_.sets) *= problem_.extents[dim];
  }
  set_strides(kX, same, x.strides);
  return AXN_OK;
}

bool Binder::map_broadcast(const axn_tensor& tensor, AxisMap& map) const {
  if (tensor.rank != x_->rank) return false;
  for (int axis = 0; axis < tensor.rank; ++axis) {
    if (tensor.shape[axis] != 1 && tensor.shape[axis] != x_->shape[axis]) return false;
    map[axis] = tensor.shape[axis] == 1 ? kBroadcast : axis;
  }
  return true;
}

axn_status Binder::bind_full_rank(const Rule& rule, const axn_tensor& tensor) {
  const bool broadcasts = rule.shaped == Shaped::kBroadcast;
  AxisMap map;
  bool fits = map_broadcast(tensor, map);
  for (int axis = 0; fits && !broadcasts && axis < x_->rank; ++axis) {
    fits = tensor.shape[axis] == x_->shape[axis];
  }
  if (!fits) {
    return AXN_REFUSE("%s has shape %s, expected x's shape %s%s", rule.name,
                      ShapeText(tensor).c_str(), ShapeText(*x_).c_str(),
                      broadcasts ? " with 1 on the axes to broadcast" : "");
  }
  set_strides(rule.operand, map, tensor.strides);
  return AXN_OK;
}

axn_status Binder::map_parameter(const char* name, const axn_tensor& tensor, AxisMap& map) const {
  Shape own;
  for (int axis = 0; axis < x_->rank; ++axis) {
    const bool spanned = (parameter_axes_ >> axis & 1) != 0;
    map[axis] = spanned && x_->shape[axis] != 1 ? own.rank : kBroadcast;
    if (spanned) own.append(x_->shape[axis]);
  }
  if (own.describes(tensor) || map_broadcast(tensor, map)) return AXN_OK;
  if (std::all_of(tensor.shape, tensor.shape + tensor.rank, [](int64_t n) { return n == 1; })) {
    map.fill(kBroadcast);
    return AXN_OK;
  }
  return AXN_REFUSE(
      "%s has shape %s, expected %s%sone element, or x's shape %s with 1 on the axes "
      "to broadcast",
      name, ShapeText(tensor).c_str(), own.rank > 0 ? ShapeText(own).c_str() : "",
      own.rank > 0 ? ", " : "", ShapeText(*x_).c_str());
}

axn_status Binder::bind_gradient(const Rule& rule, const axn_tensor& tensor) {
  AxisMap map, parameter_map;
  AXN_TRY(map_parameter(rule.name, tensor, map));
  if (const axn_tensor* const parameter = views_.find(rule.operand == kDgamma ? kGamma : kBeta)) {
    const char* const parameter_name = rule.name + 1;  // without the "d"
    AXN_TRY(map_parameter(parameter_name, *parameter, parameter_map));
    for (int axis = 0; axis < x_->rank; ++axis) {
      if ((map[axis] == kBroadcast) == (parameter_map[axis] == kBroadcast)) continue;
      return AXN_REFUSE("%s has shape %s, expected %s's shape %s", rule.name,
                        ShapeText(tensor).c_str(), parameter_name, ShapeText(*parameter).c_str());
    }
  }
  problem_.gradients[rule.operand - kDgamma] = admitted_;
  set_strides(rule.operand, map, axn_dense(nullptr, AXN_F64, tensor.rank, tensor.shape).strides);
  return AXN_OK;
}

axn_status Binder::bind_statistic(const Rule& rule, const axn_tensor& tensor) {
  const bool flat = tensor.rank == 1 && tensor.shape[0] == problem_.sets;
  // The kept axes alone, and with 1s for the reduced ones: as x has them, or as the engine does.
  Shape kept, keepdims, split;
  for (int dim = 0; !flat && dim < problem_.rank; ++dim) {
    const int64_t extent = problem_.is_reduced(dim) ? 1 : problem_.extents[dim];
    if (!problem_.is_reduced(dim)) kept.append(extent);
    if (split_ < 0 || dim != split_ + 1) keepdims.append(extent);
    split.append(extent);
  }
  if (!flat && !kept.describes(tensor) && !keepdims.describes(tensor) && !split.describes(tensor)) {
    return AXN_REFUSE("%s has shape %s, expected one value per set: %s, %s or (%" PRId64 ")",
                      rule.name, ShapeText(tensor).c_str(), ShapeText(kept).c_str(),
                      ShapeText(keepdims).c_str(), problem_.sets);
  }
  // In every form, the extents above 1 are the kept ones, in order.
  for (int dim = 0, axis = 0; dim < problem_.rank && problem_.sets > 0; ++dim) {
    if (problem_.is_reduced(dim) || problem_.extents[dim] == 1) continue;
    while (!flat && tensor.shape[axis] == 1) ++axis;
    problem_.views[rule.operand].strides[dim] =
        flat ? tensor.strides[0] * problem_.views[kSetIndex].strides[dim] : tensor.strides[axis++];
  }
  return AXN_OK;
}

}  // namespace axn
