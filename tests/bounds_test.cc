// No access strays outside an operand, at any tail length on any ISA.
#include "harness.h"

namespace axn_test {
namespace {

// Visits three rows of each width, as sets and as channels, bare and with every operand.
void for_every_tail(const std::function<void(Case)>& visit) {
  for (const int64_t width : tail_lengths()) {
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

}  // namespace
}  // namespace axn_test
