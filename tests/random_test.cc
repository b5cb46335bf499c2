// Random combinations of every feature, against the reference, on every ISA.
#include "harness.h"

namespace axn_test {
namespace {

void check_random(Function function, Size size, int64_t count) {
  for_random_cases(function, size, count, [](const Case& c) {
    expect_right(c, 1 + static_cast<int32_t>(c.operands.at(kX).data.seed % 4));
  });
}

TEST_CASE("random forward small", "[random]") { check_random(kForward, kSmall, 6000); }
TEST_CASE("random forward medium", "[random]") { check_random(kForward, kMedium, 250); }
TEST_CASE("random forward large", "[random]") { check_random(kForward, kLarge, 14); }
TEST_CASE("random backward small", "[random]") { check_random(kBackward, kSmall, 6000); }
TEST_CASE("random backward medium", "[random]") { check_random(kBackward, kMedium, 250); }
TEST_CASE("random backward large", "[random]") { check_random(kBackward, kLarge, 14); }
TEST_CASE("random mean_var small", "[random]") { check_random(kMeanVar, kSmall, 2000); }
TEST_CASE("random mean_var medium", "[random]") { check_random(kMeanVar, kMedium, 200); }
TEST_CASE("random mean_var large", "[random]") { check_random(kMeanVar, kLarge, 10); }

}  // namespace
}  // namespace axn_test
