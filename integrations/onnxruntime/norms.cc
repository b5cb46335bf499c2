#include "norms.h"

#include <algorithm>

namespace axnorm_ort {
namespace {

// x's shape with 1 from `axis` on.
Shape statistics_shape(Shape shape, size_t axis) {
  std::fill(shape.data() + axis, shape.data() + shape.size(), 1);
  return shape;
}

// A parameter's shape at x's rank. ONNX broadcasts it from the right. Older runtimes also take one
// value for each element of a row, in any shape.
Shape aligned(const Tensor& parameter, const Shape& x, size_t axis) {
  Shape shape = parameter.shape;
  if (parameter && shape.size() <= x.size()) {
    shape.insert(shape.begin(), x.size() - shape.size(), 1);
    const auto broadcasts = [](int64_t extent, int64_t to) { return extent == 1 || extent == to; };
    if (std::equal(shape.begin(), shape.end(), x.begin(), broadcasts)) return shape;
  }
  require(!parameter || parameter.size() == product(x, axis, x.size()),
          "the scale or the bias does not broadcast to the input");
  shape = x;
  std::fill_n(shape.begin(), axis, 1);
  return shape;
}

// The shapes of a norm over the axes from `axis` on. Neighbouring axes that every operand treats
// alike are merged, since ONNX has no limit on the rank.
struct Rows {
  Shape x, gamma, beta;
  int64_t trailing = 0;

  Rows(const Shape& shape, size_t axis, const Shape& scale, const Shape& bias) {
    const auto alike = [&](const Shape& parameter, size_t i) {
      return (parameter[i] == 1) == (parameter[i - 1] == 1);
    };
    for (size_t i = 0; i < shape.size(); ++i) {
      if (i == 0 || i == axis || !alike(scale, i) || !alike(bias, i)) {
        for (Shape* merged : {&x, &gamma, &beta}) merged->push_back(1);
        trailing += i >= axis ? 1 : 0;
      }
      x.back() *= shape[i];
      gamma.back() *= scale[i];
      beta.back() *= bias[i];
    }
  }
};

void norm_from_axis(const Node& node, const Attributes& attributes, axn_kind kind) {
  const Tensor input = node.input(0);
  const Tensor scale = node.input(1);
  const Tensor bias = node.input(2);
  const auto rank = static_cast<int64_t>(input.shape.size());
  require(attributes.axis >= -rank && attributes.axis < rank, "axis is out of range");
  const size_t axis = (attributes.axis + rank) % rank;
  const Rows rows(input.shape, axis, aligned(scale, input.shape, axis),
                  aligned(bias, input.shape, axis));

  const Shape kept = statistics_shape(input.shape, axis);
  const Shape sets = {product(input.shape, 0, axis)};
  const bool centred = kind == AXN_STANDARD;
  const View x("the input", input, rows.x);
  const View gamma("the scale", scale, rows.gamma);
  const View beta("the bias", bias, rows.beta);
  const View y("the output", node.output(0, input.shape), rows.x);
  const View mean("the mean", centred ? node.output(1, kept) : Tensor(), sets);
  const View rstd("the inverse deviation", node.output(centred ? 2 : 1, kept), sets);

  axn_op op = axn_layer_norm(rows.trailing, attributes.epsilon);
  op.kind = kind;
  axn_forward_args args{};
  args.x = x;
  args.gamma = gamma;
  args.beta = beta;
  args.y = y;
  args.mean = mean;
  args.rstd = rstd;
  node.forward(op, args);
}

// `groups` sets in each sample, and `parameters` values of the scale and of the bias.
void norm_of_groups(const Node& node, const Tensor& input, int64_t groups, int64_t parameters,
                    double epsilon) {
  require(input.size() == 0 || (groups > 0 && input.shape[1] % groups == 0),
          "num_groups must divide the channels");
  const Tensor output = node.output(0, input.shape);
  if (input.size() == 0) return;
  const Shape shape = {input.shape[0], parameters, input.size() / input.shape[0] / parameters};
  const View x("the input", input, shape);
  // The runtime's own group norm also broadcasts a single value.
  const auto parameter = [&](const char* name, const Tensor& tensor) {
    return View(name, tensor, {tensor.size() == 1 ? 1 : parameters});
  };
  const View gamma = parameter("the scale", node.input(1));
  const View beta = parameter("the bias", node.input(2));
  const View y("the output", output, shape);

  axn_forward_args args{};
  args.x = x;
  args.gamma = gamma;
  args.beta = beta;
  args.y = y;
  node.forward(axn_group_norm(1, groups, epsilon), args);
}

Tensor input_with_channels(const Node& node) {
  Tensor input = node.input(0);
  require(input.shape.size() >= 2, "the input needs a batch axis and a channel axis");
  return input;
}

// The skip input has the input's shape, or that of one sample.
void skip_norm(const Node& node, const Attributes& attributes, axn_kind kind) {
  const Tensor input = node.input(0);
  const Tensor skip = node.input(1);
  const size_t rank = input.shape.size();
  require((rank == 2 || rank == 3) && (skip.shape.size() == 2 || skip.shape.size() == 3),
          "the input and the skip need 2 or 3 axes");
  const auto with_batch = [](Shape shape) {
    shape.insert(shape.begin(), 3 - shape.size(), 1);
    return shape;
  };
  const Shape shape = with_batch(input.shape);
  const Shape kept = statistics_shape(input.shape, rank - 1);
  const Shape sets = {shape[0] * shape[1]};
  const Shape row = {shape[2]};
  const bool centred = kind == AXN_STANDARD;
  const View x("the input", input, shape);
  const View residual("the skip", skip, with_batch(skip.shape));
  const View gamma("gamma", node.input(2), row);
  const View beta("beta", centred ? node.input(3) : Tensor(), row);
  const View bias("the bias", node.input(centred ? 4 : 3), row);
  const View y("the output", node.output(0, input.shape), shape);
  const View mean("the mean", node.output(1, kept), sets);
  const View rstd("the inverse deviation", node.output(2, kept), sets);
  const View sum("the sum", node.output(3, input.shape), shape);

  axn_op op = axn_layer_norm(1, attributes.epsilon);
  op.kind = kind;
  axn_forward_args args{};
  args.x = x;
  args.residual = residual;
  args.bias = bias;
  args.gamma = gamma;
  args.beta = beta;
  args.y = y;
  args.sum = sum;
  args.mean = mean;
  args.rstd = rstd;
  node.forward(op, args);
}

}  // namespace

void layer_norm(const Node& node, const Attributes& attributes) {
  norm_from_axis(node, attributes, AXN_STANDARD);
}

void rms_norm(const Node& node, const Attributes& attributes) {
  norm_from_axis(node, attributes, AXN_RMS);
}

void instance_norm(const Node& node, const Attributes& attributes) {
  const Tensor input = input_with_channels(node);
  norm_of_groups(node, input, input.shape[1], input.shape[1], attributes.epsilon);
}

void group_norm(const Node& node, const Attributes& attributes) {
  const Tensor input = input_with_channels(node);
  norm_of_groups(node, input, attributes.num_groups, input.shape[1], attributes.epsilon);
}

void group_norm_18(const Node& node, const Attributes& attributes) {
  norm_of_groups(node, input_with_channels(node), attributes.num_groups, attributes.num_groups,
                 attributes.epsilon);
}

void skip_layer_norm(const Node& node, const Attributes& attributes) {
  skip_norm(node, attributes, AXN_STANDARD);
}

void skip_rms_norm(const Node& node, const Attributes& attributes) {
  skip_norm(node, attributes, AXN_RMS);
}

}  // namespace axnorm_ort
