#include "answers.h"

namespace axn_test {
namespace {

void ask(const Question& question, axn_op op, const Shape& shape, const Shape& strides) {
  op.eps = question.eps;
  op.kind = question.kind;
  Case c =
      Case::plain(question.inputs.count(kDy) ? kBackward : kForward, op, shape, question.dtype);
  for (auto& [role, operand] : c.operands) operand.layout.strides = strides;
  for (const auto& [role, values] : question.inputs) {
    c.set(role, values);
    if (is_parameter(role)) c.operands.at(role).layout = dense({1, 1, shape.back()});
  }
  question.adjust(c);
  expect_answers(c, question.answers);
}

}  // namespace

void expect_answers(const Case& c, const Answers& answers) {
  Trial trial(c);
  for (const char* isa : isa_names()) {
    INFO("on " << isa << " in " << describe(c));
    expect_no_fault(trial.fault(exec_on(isa, 3)));
    for (const auto& [role, answer] : answers) {
      expect_near(trial.values(role), answer.values, answer.tolerance);
    }
  }
}

void ask_tiled(const Question& question) {
  const auto length = static_cast<int64_t>(question.inputs.at(kX).size());
  const axn_op layer = axn_layer_norm(1, 0);
  const axn_op batch = axn_batch_norm(1, 0);
  ask(question, layer, {1, 1, length}, {length, length, 1});
  for (const int64_t about : {1, 70, 1100}) {
    const int64_t width = (about / length | 1) * length;
    const Shape shape = {2, 6, width};
    const Shape nan_after_each_row = {6 * (width + 1), width + 1, 1};
    for (const axn_op& op : {layer, batch, axn_group_norm(1, 2, 0), axn_instance_norm(1, 0)}) {
      for (const Shape& strides :
           {dense_strides(shape), dense_strides(shape, {0, 2, 1}), nan_after_each_row}) {
        if (sampled()) ask(question, op, shape, strides);
      }
    }
  }
  const int64_t width = (kLarge.least / 3 / length | 1) * length;
  if (sampled()) ask(question, layer, {1, 1, 3 * width}, {1, 1, 1});
  if (sampled()) ask(question, batch, {1, 3, width}, {1, 1, 3});
}

Values stretched(const Values& values, int64_t times) {
  Values out;
  for (const Real value : values) out.insert(out.end(), times, value);
  return out;
}

void for_tilings(const std::function<void(int64_t, int64_t, const Shape&)>& visit) {
  for (const auto& [samples, width] : {std::pair{1, 1}, {3, 67}, {1031, 1}, {9, 5003}}) {
    for (const Shape& order : {Shape{0, 1, 2}, {0, 2, 1}}) {
      if (sampled()) visit(samples, width, order);
    }
  }
}

void for_ops_and_layouts(Function function, axn_dtype dtype,
                         const std::function<void(Case)>& visit) {
  const int64_t channel = 1;
  for (const axn_op& op : {axn_batch_norm(channel, kEps), axn_group_norm(channel, 3, kEps),
                           axn_instance_norm(channel, kEps), axn_norm_over(&channel, 1, kEps)}) {
    for (const Shape& order : {Shape{}, kChannelsLast}) {
      if (sampled()) visit(Case::plain(function, op, {2, 21, 5, 7}, dtype, order));
    }
  }
  for (const Shape& shape : {Shape{256, 1}, {256, 19}}) {
    if (sampled()) visit(Case::plain(function, axn_batch_norm(channel, kEps), shape, dtype));
  }
  for (const axn_op& op : {axn_layer_norm(1, kEps), axn_rms_norm(1, kEps)}) {
    for (const Shape& shape : {Shape{1, 256}, {41, 5}, {7, 203}, {2, 4500}}) {
      if (sampled()) visit(Case::plain(function, op, shape, dtype));
    }
  }
}

}  // namespace axn_test
