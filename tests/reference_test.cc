// Checks on the checker: the reference's gradients, and that wrong outputs are noticed.
#include <cmath>

#include "harness.h"
#include "support/compare.h"

namespace axn_test {
namespace {

// The case in dense f64, on smooth data, with every gradient asked for.
Case differentiable(Case c) {
  for (const Role role : {kMean, kRstd, kDsum, kDgamma, kDbeta}) c.operands.erase(role);
  c.add({kDx, kGamma, kBeta, kPostAdd, kDpostAdd});
  c.operands[kDgamma] = c.operands.at(kGamma);
  c.operands[kDbeta] = c.operands.at(kBeta);
  for (auto& [role, operand] : c.operands) {
    if (role == kMask) continue;
    operand.layout = dense(operand.layout.shape, AXN_F64);
    operand.in_place_of.reset();
    operand.holes = 0;
    operand.data = role == kRunningVar ? Data{kUniform, 0.5} : Data{};
    operand.data.seed = role;
  }
  c.op.accumulate = 0;
  c.poison.clear();
  c.junk_under_mask = false;
  c.op.eps = 0.5;  // keeps the curvature low, and puts L2 on both sides of its max()
  return c;
}

// The sum of dy * y, whose gradients backward computes.
Real loss(Call call) {
  const Values dy = read(*call.find(kDy));
  call.function = kForward;
  const std::vector<Bounded> y = reference(call).at(kY);
  Real sum = 0;
  for (size_t i = 0; i < dy.size(); ++i) sum += dy[i] * y[i].value;
  return sum;
}

Values central_differences(const Call& call, Role role) {
  constexpr Real kNudge = 0x1p-26L;  // too small to step over a ReLU's kink in these cases
  Values slopes;
  for (unsigned char* at : addresses_of(*call.find(role))) {
    const Real value = load(AXN_F64, at);
    store(AXN_F64, at, value + kNudge);
    const Real above = loss(call);
    store(AXN_F64, at, value - kNudge);
    slopes.push_back((above - loss(call)) / (2 * kNudge));
    store(AXN_F64, at, value);
  }
  return slopes;
}

TEST_CASE("the reference's gradients agree with finite differences", "[reference]") {
  for_random_cases(kBackward, {0, 24}, 400, [](const Case& random) {
    const Case c = differentiable(random);
    INFO(describe(c));
    const Trial trial(c);
    const Expected expected = reference(trial.call);
    for (const auto& [input, gradient] :
         {std::pair{kX, kDx}, {kGamma, kDgamma}, {kBeta, kDbeta}, {kPostAdd, kDpostAdd}}) {
      Values exact;
      for (const Bounded& element : expected.at(gradient)) exact.push_back(element.value);
      expect_near(exact, central_differences(trial.call, input), 1e-6L);
    }
  });
}

TEST_CASE("the checker takes 3 units of error in y, but not 5", "[reference]") {
  const Trial trial(Case::plain(kForward, axn_layer_norm(1, 0), {2}).set(kX, {1, 3}));
  const Expected expected = reference(trial.call);
  const auto passes = [&](Real second) {
    write(*trial.call.find(kY), {-1, second});
    return compare(trial.call, expected).empty();
  };
  CHECK(passes(1 + 3 * 0x1p-23L));
  CHECK_FALSE(passes(1 + 5 * 0x1p-23L));
  CHECK_FALSE(passes(kNan));
  CHECK_FALSE(passes(kInf));
}

TEST_CASE("the checker notices a truncated 16-bit output", "[reference]") {
  const Bounded want = {1 + 0.75L * 0x1p-7L, 0x1p-21L};
  CHECK(acceptable(1 + 0x1p-7L, want, AXN_BF16));
  CHECK_FALSE(acceptable(1, want, AXN_BF16));
}

TEST_CASE("the reference bounds nearly every output of the random cases", "[reference]") {
  double outputs = 0;
  double unbounded = 0;
  for (uint64_t seed = 0; seed < 200; ++seed) {
    Random random(seed);
    const Trial trial(generate_case(random, random.pick({kForward, kBackward}), kSmall));
    for (const auto& [role, elements] : reference(trial.call)) {
      for (const Bounded& element : elements) unbounded += std::isfinite(element.bound) ? 0 : 1;
      outputs += static_cast<double>(elements.size());
    }
  }
  CHECK(unbounded < 0.05 * outputs);
}

TEST_CASE("the tests' own 16-bit conversions match the formats", "[reference]") {
  const auto value_of = [](axn_dtype dtype, uint16_t bits) { return load(dtype, &bits); };
  expect_near({value_of(AXN_F16, 0x3C00), value_of(AXN_F16, 0xFBFF), value_of(AXN_F16, 1),
               value_of(AXN_F16, 0x7C00), value_of(AXN_F16, 0x7C01), round_to(AXN_F16, 65520),
               round_to(AXN_F16, 2049), round_to(AXN_F16, 2051)},
              {1, -65504, 0x1p-24L, kInf, kNan, kInf, 2048, 2052}, 0);
  Values bf16;
  Values top_of_f32;
  for (uint32_t bits = 0; bits <= 0xFFFF; ++bits) {
    const uint32_t wide = bits << 16;
    top_of_f32.push_back(load(AXN_F32, &wide));
    bf16.push_back(value_of(AXN_BF16, static_cast<uint16_t>(bits)));
  }
  expect_near(bf16, top_of_f32, 0);
  expect_near(Buffer(dense({1 << 16}, AXN_BF16), bf16).values(), bf16, 0);
}

TEST_CASE("the tests' own one-byte conversions match the formats", "[reference]") {
  const auto fp8 = [](uint8_t bits) { return load(AXN_F8_E4M3, &bits); };
  expect_near(
      {fp8(0x38), fp8(0x7E), fp8(0xFE), fp8(0x01), fp8(0x08), fp8(0x78), fp8(0x7F), fp8(0xFF)},
      {1, 448, -448, 0x1p-9L, 0x1p-6L, 256, kNan, kNan}, 0);
  const auto stored = [](axn_dtype dtype, const Values& values) {
    return Buffer(dense({static_cast<int64_t>(values.size())}, dtype), values).values();
  };
  expect_near(stored(AXN_F8_E4M3, {17, 19, 0x1p-10L, 0x3p-10L, 470, -kInf, kNan}),
              {16, 20, 0, 0x1p-8L, 448, -448, kNan}, 0);
  expect_near(stored(AXN_I8, {0.5, 1.5, -2.5, 127.5, -kInf, kNan}), {0, 2, -2, 127, -128, 0}, 0);
  expect_near(stored(AXN_U8, {-0.6, 254.5, 300}), {0, 254, 255}, 0);
}

}  // namespace
}  // namespace axn_test
