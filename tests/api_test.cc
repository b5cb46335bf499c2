// Constructors, names and the corners of the contract that random cases do not reach.
#include <algorithm>
#include <cctype>
#include <cstdlib>
#include <set>

#include "harness.h"

namespace axn_test {
namespace {

TEST_CASE("the version is the project's", "[api]") {
  CHECK(std::string(axn_version()) == AXNORM_EXPECTED_VERSION);
  CHECK(std::to_string(AXN_VERSION_MAJOR) + "." + std::to_string(AXN_VERSION_MINOR) + "." +
            std::to_string(AXN_VERSION_PATCH) ==
        AXNORM_EXPECTED_VERSION);
}

TEST_CASE("constructors start from the documented values", "[api]") {
  const int64_t axis = 1;
  for (const axn_op& op :
       {axn_norm_over(&axis, 1, 0.25), axn_layer_norm(1, 0.25), axn_batch_norm(1, 0.25),
        axn_group_norm(1, 2, 0.25), axn_instance_norm(1, 0.25)}) {
    CHECK(op.eps == 0.25);
    CHECK(op.kind == AXN_STANDARD);
    CHECK(op.stats == AXN_STATS_BATCH);
    CHECK(op.momentum == 0.1);
    CHECK(op.running_correction == 1);
    CHECK(op.gamma_offset == 0);
    CHECK(op.activation == AXN_NO_ACTIVATION);
    CHECK(op.mask_mode == AXN_MASK_ZERO);
    CHECK(op.negative_slope == 0);
    CHECK(op.accumulate == 0);
    CHECK(op.skip_nan == 0);
  }
  CHECK(axn_rms_norm(1, 0.25).kind == AXN_RMS);
}

TEST_CASE("axn_dense is row-major", "[api]") {
  const Shape shape = {2, 3, 5};
  const axn_tensor view = axn_dense(&shape, AXN_F16, 3, shape.data());
  CHECK(view.data == &shape);
  CHECK(view.dtype == AXN_F16);
  CHECK(shape_of(view) == shape);
  CHECK(Shape(view.strides, view.strides + 3) == Shape{15, 5, 1});
  CHECK(axn_dense(&shape, AXN_F32, 0, nullptr).rank == 0);
}

TEST_CASE("zero channels divide into any number of groups, which take no memory", "[api]") {
  const Shape shape = {2, 0, 3};
  const axn_tensor empty = axn_dense(nullptr, AXN_F32, 3, shape.data());
  const axn_op op = axn_group_norm(1, int64_t{1} << 40, kEps);
  axn_forward_args forward{};
  forward.x = forward.y = &empty;
  CHECK(axn_forward(&op, &forward, nullptr) == AXN_OK);
  axn_backward_args backward{};
  backward.x = backward.dy = backward.dx = &empty;
  CHECK(axn_backward(&op, &backward, nullptr) == AXN_OK);
}

TEST_CASE("entries past the rank, and the strides of single elements, do not matter", "[api]") {
  Trial trial(with_all_operands(Case::plain(kForward, axn_layer_norm(1, kEps), {3, 1, 20})));
  for (auto& [role, view] : trial.call.views) {
    std::fill(view.shape + view.rank, std::end(view.shape), -1);
    std::fill(view.strides + view.rank, std::end(view.strides), INT64_MIN);
    if (view.rank == 3) view.strides[1] = 1'000'003 * role;
  }
  expect_no_fault(trial.fault());
}

TEST_CASE("ISA names are distinct, and accepted in either case", "[api]") {
  const std::vector<const char*> names = isa_names();
  REQUIRE_FALSE(names.empty());
  CHECK(std::set<std::string>(names.begin(), names.end()).size() == names.size());
  CHECK(axn_isa_name(-1) == nullptr);
  CHECK(axn_isa_name(INT32_MAX) == nullptr);
  Trial trial(Case::plain(kForward, axn_layer_norm(1, kEps), {3, 20}));
  for (std::string name : names) {
    for (char& letter : name) letter = static_cast<char>(std::tolower(letter));
    expect_no_fault(trial.fault(exec_on(name.c_str())));
    for (char& letter : name) letter = static_cast<char>(std::toupper(letter));
    expect_no_fault(trial.fault(exec_on(name.c_str())));
  }
}

TEST_CASE("a NULL exec runs on the ISA of the environment, or the best", "[api]") {
  const char* named = std::getenv("AXNORM_ISA");
  const Trial trial(Case::plain(kForward, axn_layer_norm(1, kEps), {30, 999}).add({kGamma, kBeta}));
  REQUIRE(trial.run(exec_on(named ? named : axn_isa_name(0))) == AXN_OK);
  const Bits expected = trial.bits();
  trial.reset();
  REQUIRE(trial.call.run(nullptr) == AXN_OK);
  expect_no_fault(differences(trial.bits(), expected));
}

// CTest runs this one with AXNORM_ISA=Z80.
TEST_CASE("an unknown AXNORM_ISA is refused, unless exec names another", "[.unknown_isa]") {
  Trial trial(Case::plain(kForward, axn_layer_norm(1, kEps), {3, 20}));
  CHECK(trial.run() == AXN_INVALID_ARGUMENT);
  expect_error_mentions({"AXNORM_ISA", "Z80"});
  CHECK(trial.untouched());
  expect_no_fault(trial.fault(exec_on(axn_isa_name(0))));
}

TEST_CASE("saved f32 statistics serve at a mean of a million", "[api]") {
  for (const axn_activation activation :
       {axn_activation{AXN_NO_ACTIVATION}, axn_activation{AXN_SILU}}) {
    for (const axn_op& op :
         {axn_layer_norm(3, kEps), axn_batch_norm(1, kEps), axn_group_norm(1, 4, kEps)}) {
      for (const Shape& order : {Shape{}, kChannelsLast}) {
        for (const double mean : {3.0, 100.0, 1e6}) {
          Case c = with_all_operands(Case::plain(kBackward, op, {3, 20, 9, 9}, AXN_F32, order));
          c.op.activation = activation;
          c.operands.at(kX).data.centre = mean;
          c.operands.at(kDy).data.centre = 2;
          if (sampled()) expect_right(c);
        }
      }
    }
  }
}

TEST_CASE("a huge constant set may have an rstd beyond f32", "[api]") {
  for (const Shape& order : {Shape{0, 1}, {1, 0}}) {
    Case c = Case::plain(kBackward, axn_layer_norm(1, 1e-80), {3, 2}, AXN_F32, order);
    expect_right(c.set(kX, {1e38}).set(kDy, {1e-3, 0}));
  }
}

TEST_CASE("a fully masked set is zero beside a NaN one", "[api]") {
  for (const Function function : kFunctions) {
    for (const Shape& order : {Shape{0, 1}, {1, 0}}) {
      Case c = with_all_operands(
          Case::plain(function, axn_layer_norm(1, kEps), {51, 3}, AXN_F32, order));
      c.set(kX, {kNan, kInf, 1, /**/ 1, kNan, 2, /**/ 1, kNan, 2});
      c.set(kMask, {0, 0, 0, /**/ 1, 1, 0, /**/ 1, 0, 1});
      expect_right(c);
    }
  }
}

}  // namespace
}  // namespace axn_test
