// Each activation and its derivative, on exact arguments.
#include <cmath>

#include "answers.h"
#include "support/activations.h"
#include "support/compare.h"

namespace axn_test {
namespace {

// Dense where the functions bend, then through both tails to the ends of the type.
Values sweep(axn_dtype dtype) {
  const Format& format = format_of(dtype);
  Random random(1);
  Values z = {kNan, format.largest, -format.largest};
  for (const Real kink : {-3, 0, 3, 6}) {
    for (int steps = -4; steps <= 4; ++steps) z.push_back(kink + steps * spacing_at(dtype, kink));
  }
  const auto add_uniform = [&](int64_t count, double reach) {
    for (int64_t i = 0; i < scaled(count); ++i) z.push_back(reach * (2 * random.uniform() - 1));
  };
  add_uniform(30'000, 7);
  add_uniform(6000, 40);
  add_uniform(3000, 1.1 * static_cast<double>(-std::log(format.smallest)));
  for (Real size = format.smallest; size < format.largest; size *= 2 + random.uniform()) {
    z.insert(z.end(), {size, -size});
  }
  for (Real& value : z) value = round_to(dtype, value);
  return z;
}

// A constant row has xhat = 0, so the activation's argument is exactly beta or post_add, and with
// dy = 1 that operand's gradient is the derivative.
Case carrying(const Values& z, Role carrier, Role output, const axn_op& op, axn_dtype dtype) {
  const Shape shape = {static_cast<int64_t>(z.size())};
  Case c = Case::plain(output == kY ? kForward : kBackward, op, shape, dtype).set(kX, {0});
  if (output != kY) c.set(kDy, {1}).operands.erase(kDx);
  return c.set(carrier, z).retype(carrier, dtype).retype(output, dtype);
}

axn_op activated(axn_activation activation) {
  axn_op op = axn_layer_norm(1, kEps);
  op.activation = activation;
  op.negative_slope = 0.1;
  return op;
}

void check_sweep(axn_activation activation, axn_dtype dtype) {
  const axn_op op = activated(activation);
  const Values z = sweep(dtype);
  std::vector<Bounded> values;
  std::vector<Bounded> derivatives;
  for (const Real at : z) {
    values.push_back(std::isnan(at) ? kMustBeNan : activate(op, dtype, {at, 0}));
    derivatives.push_back(std::isnan(at) ? kAnything : derivative(op, dtype, {at, 0}));
  }
  for (const auto& [carrier, output] :
       {std::pair{kBeta, kY}, {kBeta, kDbeta}, {kPostAdd, kY}, {kPostAdd, kDpostAdd}}) {
    const Case c = carrying(z, carrier, output, op, dtype);
    const Trial trial(c);
    for (const char* isa : isa_names()) {
      INFO("on " << isa << " in " << describe(c));
      REQUIRE(trial.run(exec_on(isa)) == AXN_OK);
      expect_no_fault(compare(trial.call, {{output, output == kY ? values : derivatives}}));
    }
  }
}

TEST_CASE("activations and derivatives are within their bounds everywhere", "[activation]") {
  for (const axn_activation activation : kActivations) {
    for (const axn_dtype dtype : {AXN_F32, AXN_F64}) check_sweep(activation, dtype);
  }
}

TEST_CASE("one value in SiLU's tail is seen anywhere, and beside NaNs", "[activation]") {
  const axn_op op = activated(AXN_SILU);
  for (const auto& [dtype, far] : {std::pair{AXN_F32, -90}, {AXN_F64, -712}}) {
    for (size_t at = 0; at < 150; at += 7) {
      Values z(150, kNan);
      std::vector<Bounded> values(z.size(), kMustBeNan);
      z[at] = far, values[at] = activate(op, dtype, {z[at], 0});
      const Trial trial(carrying(z, kBeta, kY, op, dtype));
      for (const char* isa : isa_names()) {
        INFO("at " << at << " on " << isa);
        REQUIRE(trial.run(exec_on(isa)) == AXN_OK);
        expect_no_fault(compare(trial.call, {{kY, values}}));
      }
    }
  }
}

TEST_CASE("activations have their known values, and PyTorch's derivatives at kinks",
          "[activation]") {
  struct Row {
    axn_activation activation;
    Values values;
    Values derivatives;
  };
  const Values z = {-3, -1, 0, 1, 3, 6};
  for (const Row& row : {
           Row{AXN_RELU, {0, 0, 0, 1, 3, 6}, {0, 0, 0, 1, 1, 1}},
           {AXN_RELU6, {0, 0, 0, 1, 3, 6}, {0, 0, 0, 1, 1, 0}},
           {AXN_LEAKY_RELU, {-0.3, -0.1, 0, 1, 3, 6}, {0.1, 0.1, 0.1, 1, 1, 1}},
           {AXN_HARDSWISH, {0, -1.0 / 3, 0, 2.0 / 3, 3, 6}, {0, 1.0 / 6, 0.5, 5.0 / 6, 1, 1}},
           {AXN_GELU,
            {-0.004050, -0.158655, 0, 0.841345, 2.995950, 6},
            {-0.011946, -0.083315, 0.5, 1.083315, 1.011946, 1}},
       }) {
    const axn_op op = activated(row.activation);
    expect_answers(carrying(z, kPostAdd, kY, op, AXN_F32), {{kY, {row.values, 2 * kSixDecimals}}});
    expect_answers(carrying(z, kPostAdd, kDpostAdd, op, AXN_F32),
                   {{kDpostAdd, {row.derivatives, kSixDecimals}}});
  }
}

TEST_CASE("every activation works in every layout, and passes a NaN set on", "[activation]") {
  for (const axn_activation activation : kActivations) {
    for (const Function function : {kForward, kBackward}) {
      for_ops_and_layouts(function, activation % 2 == 0 ? AXN_F32 : AXN_BF16, [&](Case c) {
        c.op.activation = activation;
        c.op.negative_slope = 0.1;
        c.add({kGamma, kBeta}).operands.at(kGamma).data.spread = 4;  // to reach every kink
        if (function == kBackward) c.add({kDgamma, kDbeta});
        expect_right(c);
        c.poison = {kNan};
        expect_right(c);
      });
    }
  }
}

}  // namespace
}  // namespace axn_test
