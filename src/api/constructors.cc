// The functions that cannot fail. They record a bad argument for the call that uses their result.
#include <algorithm>

#include "axnorm.h"
#include "kernels/kernels.h"
#include "run/error.h"

namespace {

axn_op make_op(axn_sets sets, int64_t count, int64_t channel_axis, double eps) {
  axn_op op{};
  op.eps = eps;
  op.kind = AXN_STANDARD;
  op.stats = AXN_STATS_BATCH;
  op.momentum = 0.1;
  op.running_correction = 1;
  op.activation = AXN_NO_ACTIVATION;
  op.mask_mode = AXN_MASK_ZERO;
  op.sets = sets;
  op.count = count;
  op.axes[0] = channel_axis;
  return op;
}

}  // namespace

axn_tensor axn_dense(const void* data, axn_dtype dtype, int32_t rank, const int64_t* shape) {
  axn_tensor tensor{const_cast<void*>(data), dtype, rank, {}, {}};
  if (rank < 0 || rank > AXN_MAX_RANK) return tensor;
  uint64_t stride = 1;  // may wrap, for a shape that will be refused
  for (int axis = rank - 1; axis >= 0; --axis) {
    tensor.shape[axis] = shape != nullptr ? shape[axis] : -1;
    tensor.strides[axis] = static_cast<int64_t>(stride);
    stride *= static_cast<uint64_t>(tensor.shape[axis]);
  }
  return tensor;
}

axn_op axn_norm_over(const int64_t* axes, int64_t count, double eps) {
  axn_op op = make_op(AXN_OVER_AXES, axes == nullptr && count > 0 ? -1 : count, 0, eps);
  if (op.count > 0 && op.count <= AXN_MAX_RANK) std::copy_n(axes, op.count, op.axes);
  return op;
}

axn_op axn_layer_norm(int64_t trailing, double eps) {
  return make_op(AXN_OVER_TRAILING, trailing, 0, eps);
}

axn_op axn_rms_norm(int64_t trailing, double eps) {
  axn_op op = axn_layer_norm(trailing, eps);
  op.kind = AXN_RMS;
  return op;
}

axn_op axn_batch_norm(int64_t channel_axis, double eps) {
  return make_op(AXN_PER_CHANNEL, 0, channel_axis, eps);
}

axn_op axn_group_norm(int64_t channel_axis, int64_t groups, double eps) {
  return make_op(AXN_PER_GROUP, groups, channel_axis, eps);
}

axn_op axn_instance_norm(int64_t channel_axis, double eps) {
  return make_op(AXN_PER_INSTANCE, 0, channel_axis, eps);
}

const char* axn_isa_name(int32_t index) {
  const axn::Kernels* const* isa = axn::available_kernels();
  for (; index != 0 && *isa != nullptr; ++isa) index -= index > 0 ? 1 : 0;
  return *isa != nullptr ? (*isa)->name : nullptr;
}

const char* axn_last_error(void) { return axn::last_error(); }

const char* axn_version(void) { return AXNORM_VERSION; }
