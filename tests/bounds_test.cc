// No access strays outside an operand, at any tail length on any ISA.
#include "harness.h"

namespace axn_test {
namespace {

// Three rows of one width with every fusion, with integers for x, and with a quantized y.
void visit_fusions(int64_t width, const std::function<void(Case)>& visit) {
  const axn_op layer = axn_layer_norm(1, kEps);
  for (const axn_op& op : {layer, axn_batch_norm(1, kEps)}) {
    for (const Function function : kFunctions) {
      visit(with_all_fusions(Case::plain(function, op, {3, width}, kFloatTypes.at(width % 3))));
    }
    for (const axn_dtype dtype : {AXN_U8, AXN_I16}) {
      visit(Case::plain(kMeanVar, op, {3, width}, dtype));
      visit(Case::plain(kForward, op, {3, width}, dtype).retype(kY, AXN_U8));
    }
  }
  for (const axn_dtype dtype : {AXN_I8, AXN_F8_E4M3}) {
    visit(Case::plain(kForward, layer, {3, width}).retype(kY, dtype).add({kYScale}));
  }
}

// Visits three rows of each width, as sets and as channels, bare and with every operand.
void for_every_tail(const std::function<void(Case)>& visit) {
  for (const int64_t width : tail_lengths()) {
    if (sampled()) visit_fusions(width, visit);
    for (const axn_dtype dtype : kFloatTypes) {
      for (const Function function : kFunctions) {
        for (const axn_op& op : {axn_layer_norm(1, kEps), axn_batch_norm(1, kEps)}) {
          if (!sampled()) continue;
          const Case bare = Case::plain(function, op, {3, width}, dtype);
          visit(function == kMeanVar ? bare : Case(bare).add({kGamma, kBeta}));
          Case full = with_all_operands(bare).add({kMask});
          for (auto& [role, operand] : full.operands) {
            if (role != kMask) operand.layout.dtype = dtype;
          }
          visit(full);
        }
      }
    }
  }
}

TEST_CASE("operands may touch an inaccessible page on either side", "[bounds]") {
  for_every_tail([](const Case& given) {
    Case c = given;
    for (const Guard guard : {Guard::kBefore, Guard::kAfter}) {
      for (auto& [role, operand] : c.operands) operand.placement.guard = guard;
      expect_right(c);
    }
  });
}

TEST_CASE("the gaps of strided operands are neither used nor written", "[bounds]") {
  for_every_tail([](const Case& given) {
    Case c = given;
    for (const int64_t step : {1, 2}) {
      for (auto& [role, operand] : c.operands) {
        Shape& strides = operand.layout.strides;
        strides.back() = step;
        if (strides.size() == 2) strides[0] = step * c.shape()[1] + 1;
      }
      expect_right(c);
    }
  });
}

// Three channels are walked four pixels to a row. With these strides no axes merge, so a line of
// five pixels leaves only parts of rows, of unequal widths.
TEST_CASE("gamma reaches every part of a line too short for a whole row", "[bounds]") {
  Case c = Case::plain(kBackward, axn_batch_norm(-1, kEps), {5, 2, 4, 5, 3}, AXN_F64).add({kGamma});
  c.operands.at(kDy).layout.strides = {-720, -360, 90, -18, -3};
  c.operands.at(kDx).layout.strides = {102, -15, 510, 3, 33};
  expect_right(c);
  expect_right(c.add({kDgamma, kDbeta}));
}

}  // namespace
}  // namespace axn_test
