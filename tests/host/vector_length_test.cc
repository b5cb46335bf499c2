// Arrays of one entry per lane must hold the longest vectors. ./dev cross runs this on 2048 bits.
#include "harness.h"

namespace axn_test {
namespace {

TEST_CASE("a few short sets are right at any vector length", "[vector_length]") {
  for (const Function function : kFunctions) {
    for (const axn_dtype dtype : {AXN_F32, AXN_BF16, AXN_F64}) {
      for (const Shape& shape : {Shape{1, 5}, {3, 64}, {33, 3}, {65, 9}, {2, 129}}) {
        for (const axn_op& op :
             {axn_layer_norm(1, kEps), axn_rms_norm(1, kEps), axn_batch_norm(1, kEps)}) {
          Case c = Case::plain(function, op, shape, dtype);
          expect_right(c, 1);
          // Far from 0, a set needs a pivot.
          expect_right(with_all_operands(c.set(kX, {1000, 1008, 1016, 992, 1024, 984, 1032})), 1);
        }
      }
    }
  }
}

}  // namespace
}  // namespace axn_test
