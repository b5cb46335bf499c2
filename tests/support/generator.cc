#include "support/generator.h"

#include <algorithm>
#include <cfloat>
#include <cmath>
#include <numeric>

#include "support/activations.h"
#include "support/hard_data.h"
#include "support/sets.h"

namespace axn_test {
namespace {

Shape row_major_order(size_t rank) {
  Shape order(rank);
  std::iota(order.begin(), order.end(), 0);
  return order;
}

class Generator {
 public:
  Generator(Choices& choices, Function function, Size size) : choose_(choices), size_(size) {
    case_.function = function;
  }

  Case make() {
    if (size_.least > 0 && choose_.one_in(3)) {
      choose_.one_in(4) ? choose_small_images() : choose_feature_maps();
    } else {
      choose_any_shape();
      choose_any_op();
    }
    choose_op_fields();
    // The specialized kernels need operands that agree, so most cases keep to that.
    dtype_ = choose_.pick<axn_dtype>({AXN_F32, AXN_F32, AXN_F32, AXN_BF16, AXN_F16, AXN_F64});
    mixed_types_ = choose_.one_in(4);
    odd_strides_ = choose_.one_in(4);
    add_input();
    if (case_.function == kMeanVar) {
      case_.correction = choose_correction();
      if (!choose_.one_in(6)) add_statistic(kMean);
      if (!choose_.one_in(6)) add_statistic(kVar);
      return case_;
    }
    add_running_statistics();
    if (!choose_.one_in(3)) add_parameter(kGamma).data.centre = choose_.pick({0.0, 1.0});
    if (choose_.one_in(2)) add_parameter(kBeta);
    if (choose_.one_in(5)) add_like_x(kPostAdd).data.spread = choose_.pick({1.0, 4.0});
    if (case_.function == kForward) {
      add_forward_operands();
    } else {
      add_backward_operands();
    }
    return case_;
  }

 private:
  int64_t rank() const { return static_cast<int64_t>(shape_.size()); }

  Shape shuffled_axes(size_t count) {
    Shape axes = row_major_order(count);
    for (size_t i = 0; i < count; ++i) {
      std::swap(axes[i], axes[i + choose_.below(static_cast<int64_t>(count - i))]);
    }
    return axes;
  }

  // Short, or next to a multiple of a vector, an unrolled loop or a block.
  int64_t choose_extent(int64_t most) {
    const int64_t step = choose_.pick({0, 0, 0, 1, 1, 1, 8, 16, 64, 256, 1024, 4096});
    if (step == 0) return choose_.between(1, std::min<int64_t>(most, 4));
    if (step == 1 || step >= most) return choose_.between(1, std::min<int64_t>(most, 70));
    const int64_t multiple = step * choose_.between(1, std::min<int64_t>(most / step, 4));
    return multiple + choose_.pick({0, 0, 1, -1});
  }

  // Stretches one axis until the tensor is large enough.
  void fill_up(int64_t axis) {
    const int64_t others = elements_in(shape_) / shape_[axis];
    if (elements_in(shape_) >= size_.least) return;
    shape_[axis] = (choose_.between(size_.least, size_.most) + others - 1) / others;
  }

  void choose_any_shape() {
    const int64_t least_rank = size_.least > 0 ? 1 : 0;
    shape_.assign(
        choose_.one_in(3) ? choose_.between(least_rank, AXN_MAX_RANK) : choose_.pick({2, 2, 3, 4}),
        1);
    const Shape axes = shuffled_axes(shape_.size());
    for (const int64_t axis : axes) {
      const int64_t room = std::max<int64_t>(size_.most / elements_in(shape_), 1);
      // A high rank needs room left for all of its axes.
      shape_[axis] = choose_extent(rank() > 4 ? std::min<int64_t>(room, 5) : room);
    }
    if (rank() > 0) fill_up(axes.back());
    if (rank() > 0 && size_.least == 0 && choose_.one_in(30)) shape_[choose_.below(rank())] = 0;
    order_ = choose_.one_in(3) ? shuffled_axes(shape_.size()) : row_major_order(shape_.size());
  }

  // N x C x H x W, as in convolutional networks.
  void choose_feature_maps() {
    const int64_t channels = std::min<int64_t>(
        choose_.pick({3, 1, 2, 4, 6, 16, 32, 64, 96, 320, 1000, 2048, 5003}), size_.most);
    int64_t side = choose_.pick({7, 1, 2, 3, 7, 14, 28, 56, 224});
    while (channels * side * side > size_.most) side /= 2;
    shape_ = {1, channels, side, side};
    fill_up(0);
    order_ = choose_.one_in(2) ? Shape{0, 2, 3, 1} : row_major_order(shape_.size());
    const int64_t channel = 1;
    case_.op = choose_.one_in(5) ? axn_norm_over(&channel, 1, 0) : choose_channel_op(channel);
  }

  // Many of them, channels last, with sets of their own.
  void choose_small_images() {
    const int64_t groups = choose_.pick({2, 3, 8, 17, 32}), side = choose_.between(2, 5);
    shape_ = {1, groups * choose_.pick({1, 2, 2, 3, 4}), side, choose_.between(1, side)};
    fill_up(0);
    order_ = {0, 2, 3, 1};
    case_.op = axn_group_norm(1, groups, 0);
  }

  int64_t either_sign(int64_t axis) { return choose_.one_in(3) ? axis - rank() : axis; }

  axn_op choose_channel_op(int64_t channel) {
    if (channel == 0 || !choose_.one_in(2)) return axn_batch_norm(either_sign(channel), 0);
    if (choose_.one_in(3)) return axn_instance_norm(either_sign(channel), 0);
    Shape divisors = {1};
    for (int64_t groups = 2; groups <= shape_[channel]; ++groups) {
      if (shape_[channel] % groups == 0) divisors.push_back(groups);
    }
    const int64_t groups = choose_.pick_from(divisors);
    return axn_group_norm(either_sign(channel), groups, 0);
  }

  void choose_any_op() {
    const int64_t family = rank() == 0 ? 2 : choose_.below(3);
    if (family == 0) {
      const int64_t trailing = choose_.one_in(3) ? choose_.between(1, rank()) : 1;
      case_.op = choose_.one_in(3) ? axn_rms_norm(trailing, 0) : axn_layer_norm(trailing, 0);
    } else if (family == 1) {
      case_.op = choose_channel_op(choose_.below(rank()));
    } else {
      Shape axes = shuffled_axes(shape_.size());
      axes.resize(rank() == 0 || choose_.one_in(12) ? 0 : choose_.between(1, rank()));
      for (int64_t& axis : axes) axis = either_sign(axis);
      case_.op = axn_norm_over(axes.data(), static_cast<int64_t>(axes.size()), 0);
    }
  }

  double choose_correction() { return choose_.pick({1.0, 0.0, 1.0, 0.0, 1.5, 40.0}); }

  void choose_op_fields() {
    axn_op& op = case_.op;
    op.eps = choose_.pick({1e-5, 1e-5, 0.0, 0.0, 1e-12, 0.5, 1e-60, 1e-80, 1e45});
    if (choose_.one_in(30)) op.eps = choose_.pick({1e-320, 1e300});
    if (choose_.one_in(4)) op.kind = choose_.pick<axn_kind>({AXN_RMS, AXN_L2});
    if (op.kind == AXN_STANDARD && choose_.one_in(6)) op.stats = AXN_STATS_RUNNING;
    op.momentum = choose_.pick({0.1, 0.9, 1.0, 0.0});
    op.running_correction = choose_correction();
    if (choose_.one_in(4)) op.gamma_offset = choose_.pick({1.0, -0.3});
    if (choose_.one_in(3)) op.activation = choose_.pick_from(kActivations);
    if (op.activation == AXN_LEAKY_RELU)
      op.negative_slope = choose_.pick({0.01, 0.2, 0.0, -1.0, 2.5});
    if (choose_.one_in(5)) op.accumulate = 1;
    if (choose_.one_in(6)) op.skip_nan = 1;
    if (choose_.one_in(3)) op.mask_mode = AXN_MASK_STATS_ONLY;
  }

  Shape choose_strides(const Shape& shape, bool is_input) {
    const Shape usual_order =
        shape.size() == order_.size() ? order_ : row_major_order(shape.size());
    if (!odd_strides_ || choose_.one_in(3)) return dense_strides(shape, usual_order);
    const Shape order = choose_.one_in(2) ? shuffled_axes(shape.size()) : usual_order;
    Shape strides(shape.size());
    int64_t stride = choose_.pick({1, 1, 1, 2, 3});
    int gaps_left = 2;  // each can double the memory
    for (size_t i = order.size(); i-- > 0;) {
      const int64_t axis = order[i];
      if (is_input && choose_.one_in(10)) continue;
      strides[axis] = choose_.one_in(5) ? -stride : stride;
      stride *= std::max<int64_t>(shape[axis], 1);
      if (choose_.one_in(3) && gaps_left-- > 0)
        stride += choose_.between(1, std::min<int64_t>(stride, 9));
    }
    return strides;
  }

  Operand& add(Role role, const Shape& shape, axn_dtype usual_type) {
    Operand& operand = case_.operands[role];
    const axn_dtype dtype =
        mixed_types_ && role != kMask ? choose_.pick_from(kFloatTypes) : usual_type;
    operand.layout = {dtype, shape, choose_strides(shape, role < kRunningMean)};
    operand.data.seed = role + choose_.below(256) * 32;
    if (choose_.one_in(8)) {
      operand.placement.guard = choose_.pick({Guard::kAfter, Guard::kBefore});
    } else if (choose_.one_in(2)) {
      operand.placement.misalignment = choose_.below(32);
    }
    return operand;
  }

  Operand& add_like_x(Role role) { return add(role, shape_, dtype_); }

  axn_dtype small_operand_type() {
    return dtype_ == AXN_F64 || choose_.one_in(3) ? dtype_ : AXN_F32;
  }

  Shape choose_broadcast_shape() {
    Shape shape = shape_;
    for (int64_t& extent : shape) {
      if (choose_.one_in(2)) extent = 1;
    }
    return shape;
  }

  Operand& add_parameter(Role role) {
    const Sets sets(case_.op, shape_);
    Shape shape = sets.parameter_shape();
    if (choose_.one_in(8)) {
      shape = Shape(choose_.pick<int64_t>({0, 1, rank()}), 1);
    } else if (shape.empty() || choose_.one_in(4)) {
      shape = choose_broadcast_shape();
    } else if (choose_.one_in(8)) {
      shape = sets.expand_parameter(shape);
    }
    return add(role, shape, small_operand_type());
  }

  Operand& add_statistic(Role role) {
    const Sets sets(case_.op, shape_);
    return add(role,
               choose_.pick({Shape{sets.count()}, sets.squeezed_shape(), sets.keepdims_shape()}),
               small_operand_type());
  }

  // Makes `output` share the view of `input`, if there is one that an output can have.
  bool try_in_place(Role output, Role input) {
    if (!case_.has(input)) return false;
    const Layout& layout = case_.operands.at(input).layout;
    if (layout.shape != shape_ || !may_have_type(case_.function, output, layout.dtype))
      return false;
    if (std::count(layout.strides.begin(), layout.strides.end(), 0) > 0) return false;
    case_.operands[output].layout = layout;
    case_.operands[output].in_place_of = input;
    return true;
  }

  void add_input() {
    Operand& x = add_like_x(kX);
    if (case_.function != kBackward && choose_.one_in(7))
      x.layout.dtype = choose_.pick_from(kIntegerTypes);
    x.data = choose_hard_data(choose_, shape_, x.layout.dtype);
    if (case_.op.skip_nan == 1) {
      x.holes = choose_.pick({0.1, 0.1, 0.001, 0.7, 1.0, 0.0});
      case_.junk_under_mask = choose_.one_in(2);
    }
    if (choose_.one_in(12)) case_.poison = {choose_.pick({kNan, kInf, -kInf})};
    if (!choose_.one_in(3)) return;
    Operand& mask = add(kMask, choose_.one_in(4) ? shape_ : choose_broadcast_shape(), AXN_BOOL);
    mask.data = choose_mask_data(choose_, mask.layout.shape);
    case_.junk_under_mask = choose_.one_in(case_.op.mask_mode == AXN_MASK_ZERO ? 2 : 8);
  }

  void add_running_statistics() {
    const bool frozen = case_.op.stats == AXN_STATS_RUNNING;
    if (!frozen && (case_.op.kind != AXN_STANDARD || !choose_.one_in(3))) return;
    Data like = case_.operands.at(kX).data;
    // f64 statistics may lie far outside the range of x's type.
    const bool extreme = choose_.one_in(8);
    if (extreme) like = {kNormal, 0, choose_.pick({1e60, 1e39, 1e150, 1e-39, 1e-60})};
    const double variance = choose_.one_in(12) ? 0 : std::min(like.spread * like.spread, DBL_MAX);
    for (const Role role : {kRunningMean, kRunningVar}) {
      if (!frozen && choose_.one_in(6)) continue;
      add_statistic(role).data = role == kRunningMean ? Data{kNormal, like.centre, like.spread}
                                                      : Data{kUniform, variance / 2, variance};
      if (extreme) case_.retype(role, AXN_F64);
    }
  }

  void add_quantized_y() {
    const axn_dtype dtype = add_like_x(kY).layout.dtype = choose_.pick_from(kQuantizedTypes);
    if (case_.op.sets == AXN_OVER_TRAILING && dtype != AXN_U8 && !choose_.one_in(3)) {
      add_statistic(kYScale).layout.dtype = choose_.pick<axn_dtype>({AXN_F32, AXN_F32, AXN_F64});
      return;
    }
    // The caller's own scale and zero point, which fill the type's range and sometimes leave it.
    if (case_.has(kGamma)) case_.operands.at(kGamma).data.spread = choose_.pick({40.0, 300.0});
    if (case_.has(kBeta) && dtype == AXN_U8) case_.operands.at(kBeta).data.centre = 128;
  }

  void add_addends() {
    const double spread = case_.operands.at(kX).data.spread;
    if (choose_.one_in(4)) {
      Operand& residual =
          add(kResidual, choose_.one_in(3) ? choose_broadcast_shape() : shape_, dtype_);
      residual.data.spread = spread;
      if (case_.op.skip_nan == 1 && choose_.one_in(2)) residual.holes = 0.1;
    }
    if (choose_.one_in(6)) add_parameter(kBias).data.spread = spread;
  }

  void add_forward_operands() {
    const bool y_is_x = choose_.one_in(5) && try_in_place(kY, kX);
    if (!y_is_x && !(choose_.one_in(3) && try_in_place(kY, kPostAdd))) {
      if (choose_.one_in(case_.op.sets == AXN_OVER_TRAILING ? 3 : 8)) {
        add_quantized_y();
      } else {
        add_like_x(kY);
      }
    }
    add_addends();
    if ((case_.has(kResidual) || case_.has(kBias)) && !choose_.one_in(3)) {
      const Role input = y_is_x || choose_.one_in(2) ? kResidual : kX;
      if (!(choose_.one_in(2) && try_in_place(kSum, input))) add_like_x(kSum);
    }
    if (choose_.one_in(2)) add_statistic(kMean);
    if (choose_.one_in(2)) add_statistic(kRstd);
  }

  void add_parameter_gradient(Role gradient, Role parameter) {
    if (case_.has(parameter)) {
      add(gradient, case_.operands.at(parameter).layout.shape, small_operand_type());
    } else {
      add_parameter(gradient);
    }
  }

  // A dy at either end of its type's range, and a gamma that brings their product back.
  void stretch_dy() {
    Operand& dy = case_.operands.at(kDy);
    Data& gamma = case_.operands.at(kGamma).data;
    const bool wide = dy.layout.dtype == AXN_F64;
    const bool huge = choose_.one_in(2);
    dy.data.pattern = choose_.pick({kNormal, kUniform, kAlternating});
    dy.data.spread = huge ? (wide ? 1e307 : 1e37) : (wide ? 1e-318 : 1e-42);
    dy.data.centre = dy.data.spread * choose_.pick({0.0, 3.0});
    gamma.spread = huge ? 1e-6 : wide ? 1e20 : 1e10;
    gamma.centre *= gamma.spread;
    case_.op.gamma_offset = 0;
  }

  void add_backward_operands() {
    Data& dy = add_like_x(kDy).data = choose_pattern(choose_, shape_);
    dy.seed += 1 << 16;  // apart from x's, unless they are to be correlated
    if (choose_.one_in(8)) dy.seed = case_.operands.at(kX).data.seed;
    dy.spread = choose_.pick({1.0, 1.0, 1e-3, 3.0});
    dy.centre = dy.spread * choose_.pick({0.0, 0.0, 0.1, 100.0});
    if (case_.has(kGamma) && choose_.one_in(10)) stretch_dy();
    if (!choose_.one_in(8)) {
      if (choose_.one_in(5)) add_like_x(kDsum);
      const Role input = case_.has(kDsum) && !choose_.one_in(3) ? kDsum : kDy;
      if (!(choose_.one_in(input == kDy ? 5 : 2) && try_in_place(kDx, input))) add_like_x(kDx);
    }
    if (case_.has(kPostAdd) ? !choose_.one_in(4) : choose_.one_in(12)) add_like_x(kDpostAdd);
    if (!choose_.one_in(3)) add_parameter_gradient(kDgamma, kGamma);
    if (!choose_.one_in(3)) add_parameter_gradient(kDbeta, kBeta);
    if (choose_.one_in(2)) {
      if (!choose_.one_in(8)) add_statistic(kMean);
      if (!choose_.one_in(8)) add_statistic(kRstd);
    }
  }

  Choices& choose_;
  const Size size_;
  Case case_;
  Shape shape_;
  Shape order_;  // of the axes in memory, outermost first
  axn_dtype dtype_ = AXN_F32;
  bool mixed_types_ = false;
  bool odd_strides_ = false;
};

}  // namespace

Case generate_case(Choices& choices, Function function, Size size) {
  return Generator(choices, function, size).make();
}

}  // namespace axn_test
