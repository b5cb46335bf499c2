// The steps that take 16-bit operands where they lie, and the blocks that they must leave to
// others.
#include "engine/planned.h"

namespace axn_test {
namespace {

// Whether the best ISA's plan has the word. Others may lack loops for 16 bits.
void expect_word(const Case& c, const char* word, axn::Type type, bool wanted = true) {
  const axn::Kernels& best = **axn::available_kernels();
  INFO(describe(c));
  const bool found = print_plan(Trial(c).call, best).find(word) != std::string::npos;
  CHECK(found == (wanted && best.has_loops(type)));
}

void guard_all(Case& c, Random& random) {
  const Guard guard = random.pick({Guard::kBefore, Guard::kAfter});
  for (auto& [role, operand] : c.operands) operand.placement.guard = guard;
}

TEST_CASE("a 16-bit x and residual are added without a copy, and not rounded", "[steps]") {
  Random random(1);
  for (const Shape& shape :
       {Shape{1, 768}, {3, 50}, {5, 300}, {200, 70}, {40, 1000}, {3, 20'000}}) {
    for (const axn_op& op :
         {axn_layer_norm(1, kEps), axn_rms_norm(1, kEps), axn_batch_norm(1, kEps)}) {
      for (const axn_dtype dtype : {AXN_BF16, AXN_F16}) {
        if (op.sets == AXN_PER_CHANNEL && shape[0] == 1) continue;
        Case c = Case::plain(kForward, op, shape, dtype).add({kGamma});
        if (random.one_in(2)) c.add({kBias});
        if (!c.has(kBias) || random.one_in(2)) c.add({kResidual});
        if (random.one_in(3)) c.add({kSum}).retype(kY, AXN_F32);
        if (random.one_in(2)) c.operands.at(c.has(kSum) ? kSum : kY).in_place_of = kX;
        c.operands.at(kX).data.centre = random.pick({0, 3, 1000});
        if (random.one_in(3)) c.poison = {dtype == AXN_BF16 ? Real{1e30} : kNan};
        guard_all(c, random);
        if (op.sets != AXN_PER_CHANNEL)
          expect_word(c, "adds-narrow", dtype == AXN_BF16 ? axn::Type::kBF16 : axn::Type::kF16);
        if (sampled()) expect_right(c, 1);
      }
    }
  }
}

TEST_CASE("a residual of another type is copied", "[steps]") {
  Case c = Case::plain(kForward, axn_layer_norm(1, kEps), {200, 70}, AXN_BF16).add({kResidual});
  c.retype(kResidual, AXN_F16);
  expect_word(c, "adds-narrow", axn::Type::kBF16, /*wanted=*/false);
  expect_right(c, 1);
}

TEST_CASE("a value for each channel is added to a 16-bit x without a copy", "[steps]") {
  Random random(7);
  for (const Shape& shape : {Shape{2, 8, 70}, {3, 32, 1024}, {2, 4, 5001}}) {
    for (const axn_dtype dtype : {AXN_BF16, AXN_F16}) {
      for (const Role role : {kResidual, kBias}) {
        Case c =
            Case::plain(kForward, axn_group_norm(1, 2, kEps), shape, dtype).add({kGamma, role});
        if (role == kResidual) c.operands.at(role).layout = dense({shape[0], shape[1], 1}, dtype);
        if (random.one_in(2)) c.op.activation = AXN_SILU;
        if (random.one_in(2)) c.operands.at(kY).in_place_of = kX;
        guard_all(c, random);
        expect_word(c, "adds-narrow", dtype == AXN_BF16 ? axn::Type::kBF16 : axn::Type::kF16);
        if (sampled()) expect_right(c, 1);
      }
    }
  }
}

TEST_CASE("SiLU writes a 16-bit y itself, also from its tail", "[steps]") {
  Random random(3);
  for (const Shape& shape : {Shape{2, 32, 5, 7}, {3, 64, 21, 21}, {2, 80, 40, 41}}) {
    for (const Shape& order : {Shape{}, kChannelsLast}) {
      for (const axn_dtype y : {AXN_BF16, AXN_F16}) {
        for (const axn_dtype x : {y, axn_dtype{AXN_F32}}) {
          Case c = Case::plain(kForward, axn_batch_norm(1, kEps), shape, x, order).retype(kY, y);
          c.op.activation = AXN_SILU;
          c.add({kGamma, kBeta}).operands.at(kBeta).data.spread = random.pick({1, 60});
          if (x == y && random.one_in(2)) c.operands.at(kY).in_place_of = kX;
          if (random.one_in(3)) c.poison = {kNan};
          guard_all(c, random);
          expect_word(c, "narrows", y == AXN_BF16 ? axn::Type::kBF16 : axn::Type::kF16);
          if (sampled()) expect_right(c, 1);
        }
      }
    }
  }
}

TEST_CASE("the loops of the norms with channels widen an f16 x themselves", "[steps]") {
  Random random(4);
  for (const axn_op& op :
       {axn_batch_norm(1, kEps), axn_group_norm(1, 4, kEps), axn_instance_norm(1, kEps)}) {
    for (const Shape& shape : {Shape{3, 72, 21, 21}, {2, 200, 40, 41}}) {
      for (const Shape& order : {Shape{}, kChannelsLast}) {
        for (const axn_activation activation : {0, int{AXN_SILU}, int{AXN_LEAKY_RELU}}) {
          Case c = Case::plain(kForward, op, shape, AXN_F16, order).add({kGamma, kBeta});
          c.op.activation = activation;
          if (activation == AXN_NO_ACTIVATION) c.retype(kY, AXN_F32);
          c.operands.at(kX).data.centre = random.pick({0, 3, 1000});
          if (random.one_in(3)) c.poison = {kNan};
          guard_all(c, random);
          expect_word(c, "mixed", axn::Type::kF16);
          if (sampled()) expect_right(c, 1);
        }
      }
    }
  }
}

TEST_CASE("the sums take dy through a clamp, into an output of its type", "[steps]") {
  Random random(2);
  for (const Shape& shape :
       {Shape{6, 32, 30, 30}, {4, 70, 21, 21}, {3, 300, 16, 16}, {2, 40, 6, 7}}) {
    for (const Shape& order : {Shape{}, kChannelsLast}) {
      for (int i = 0; i < 9; ++i) {
        const axn_dtype dtype = i == 0 ? AXN_F16 : (i < 6 ? AXN_BF16 : AXN_F32);
        Case c = Case::plain(kBackward, axn_batch_norm(1, kEps), shape, dtype, order);
        c.add({kGamma, kBeta, kDgamma, kDbeta});
        if (i != 1) c.add({kPostAdd}).operands.at(kPostAdd).data.spread = 4;
        if (i != 2 && i != 6) c.add({kDpostAdd});
        if (i == 7) c.add({kDsum});
        c.op.activation = random.pick<axn_activation>({AXN_RELU, AXN_RELU6});
        if (random.one_in(2)) c.add({kMean, kRstd});
        if (random.one_in(2)) c.operands.at(kDx).in_place_of = kDy;
        // A set that needs the guarded loops, and sums that are taken again.
        if (i % 5 == 3) c.poison = {1e38};
        if (i == 4) c.set(kGamma, {1e-10}).operands.at(kDy).data.spread = 1e37;
        guard_all(c, random);
        const axn::Type loops = dtype == AXN_F16 ? axn::Type::kF16 : axn::Type::kBF16;
        expect_word(c, "sums-gate", loops, i != 1);
        expect_word(c, "mixed", loops, i != 1 && dtype != AXN_F32);
        if (sampled()) expect_right(c, 1);
      }
    }
  }
}

TEST_CASE("with no activation or mask, dpost_add is a copy of dy", "[steps]") {
  Random random(3);
  for (const axn_dtype dtype : {AXN_F32, AXN_BF16, AXN_F16}) {
    for (const axn_op& op : {axn_layer_norm(1, kEps), axn_batch_norm(1, kEps)}) {
      Case c = Case::plain(kBackward, op, {300, 130}, dtype).add({kGamma, kPostAdd, kDpostAdd});
      c.operands.at(kDx).in_place_of = kDy;
      guard_all(c, random);
      expect_plan(c, "!gates");
      expect_right(c, 1);
    }
  }
}

TEST_CASE("that copy stays inside dpost_add, though dy repeats itself", "[steps]") {
  Random random(4);
  for (const Shape& shape : {Shape{1, 2}, {2, 1}, {3, 5}, {2, 40}, {37, 3}, {37, 40}, {300, 130}}) {
    for (const Shape& strides : {Shape{0, 0}, {0, 1}, {1, 0}, {1, 1}}) {
      for (const Shape& order : {Shape{0, 1}, {1, 0}}) {
        for (const axn_op& op : {axn_layer_norm(1, kEps), axn_batch_norm(1, kEps)}) {
          const auto dtype = random.pick<axn_dtype>({AXN_F32, AXN_BF16, AXN_F64});
          Case c = Case::plain(kBackward, op, shape, dtype).add({kDpostAdd});
          c.operands.at(kDy).layout.strides = strides;
          c.operands.at(kDpostAdd).layout = dense(shape, dtype, order);
          for (auto& [role, operand] : c.operands) operand.placement.guard = Guard::kAfter;
          if (sampled()) expect_right(c, 1);
        }
      }
    }
  }
}

}  // namespace
}  // namespace axn_test
