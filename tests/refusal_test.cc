// Every bad argument gives a status and a message that names it, and nothing is written.
#include <algorithm>
#include <cmath>
#include <cstring>
#include <thread>

#include "harness.h"
#include "support/compare.h"

namespace axn_test {
namespace {

using Words = std::vector<std::string>;

// A good call with every operand, on x of shape (2, 6, 4), for a test to spoil.
class Spoiled {
 public:
  explicit Spoiled(Function function, const axn_op& good = axn_batch_norm(1, kEps))
      : Spoiled(with_all_fusions(Case::plain(function, good, {2, 6, 4})).add({kMask})) {}

  explicit Spoiled(const Case& good) : trial_(good), call(trial_.call) {
    REQUIRE(trial_.run() == AXN_OK);
    trial_.reset();
  }

  // Checks the refusal, then makes the call good again.
  void refused(const Words& words) { refused(call.run(&exec), words); }

  void refused(axn_status status, const Words& words) {
    INFO(name_of(call.function) << " must complain about " << words.front() << " " << words.back());
    CHECK(status == AXN_INVALID_ARGUMENT);
    if (status != AXN_OK) expect_error_mentions(words);
    CHECK(trial_.untouched());
    trial_.reset();
    call = trial_.call;
    exec = {};
  }

  template <typename Field, typename Value>
  void refused_with(Field& field, Value value, const Words& words) {
    field = value;
    refused(words);
  }

  axn_tensor& operator[](Role role) { return call.views.at(role); }

  std::vector<Role> roles() const {
    std::vector<Role> present;
    for (const auto& [role, view] : call.views) present.push_back(role);
    return present;
  }

 private:
  Trial trial_;

 public:
  Call call;
  axn_exec exec{};
};

void reshape(axn_tensor& view, const Shape& shape) {
  view = axn_dense(view.data, view.dtype, static_cast<int32_t>(shape.size()), shape.data());
}

TEST_CASE("missing arguments are refused", "[refusal]") {
  for (const auto& [function, role] : {std::pair{kForward, kX},
                                       {kForward, kY},
                                       {kBackward, kX},
                                       {kBackward, kDy},
                                       {kMeanVar, kX}}) {
    Spoiled s(function);
    s.call.views.erase(role);
    s.refused({name_of(role)});
  }
  Spoiled s(kForward);
  s.call.views.erase(kResidual);
  s.call.views.erase(kBias);
  s.refused({"sum", "residual", "bias"});
  const axn_forward_args forward = s.call.forward_args();
  s.refused(axn_forward(nullptr, &forward, nullptr), {"op"});
  s.refused(axn_forward(&s.call.op, nullptr, nullptr), {"args"});
  s.refused(axn_backward(&s.call.op, nullptr, nullptr), {"args"});
  s.refused(axn_mean_var(nullptr, &s[kX], nullptr, 0, &s[kMean], nullptr, nullptr), {"op"});
}

TEST_CASE("a malformed tensor is refused in every role", "[refusal]") {
  for (const Function function : kFunctions) {
    Spoiled s(function);
    for (const Role role : s.roles()) {
      const std::string name = name_of(role);
      s.refused_with(s[role].dtype, 0, {name, "0"});
      s.refused_with(s[role].dtype, AXN_RMS, {name, "202"});
      s.refused_with(s[role].dtype, AXN_I16 + 1, {name, "111"});
      for (axn_dtype dtype = AXN_F32; dtype <= AXN_I16; ++dtype) {
        if (!may_have_type(function, role, dtype)) s.refused_with(s[role].dtype, dtype, {name});
      }
      s.refused_with(s[role].rank, -1, {name, "-1"});
      s.refused_with(s[role].rank, AXN_MAX_RANK + 1, {name, "9"});
      s.refused_with(s[role].shape[0], -2, {name, "-2"});
      s.refused_with(s[role].data, nullptr, {name, "NULL"});
      if (role != kMask) s.refused_with(s[role].data, static_cast<char*>(s[role].data) + 2, {name});
      if (role != kX) s.refused_with(s[role].shape[s[role].rank - 1], 3, {name, "3"});
      if (s.call.writes(role)) s.refused_with(s[role].strides[0], 0, {name});
    }
  }
}

TEST_CASE("sizes that overflow are refused", "[refusal]") {
  for (const Function function : kFunctions) {
    Spoiled s(function);
    for (const Role role : s.roles()) {
      for (const int64_t stride : {INT64_MAX, INT64_MIN, INT64_MIN + 1}) {
        s.refused_with(s[role].strides[s[role].rank - 1], stride, {name_of(role)});
      }
    }
    s.refused_with(s[kX].strides[0], int64_t{1} << 62, {"x"});     // only as bytes
    s.refused_with(s[kX].strides[0], -(int64_t{1} << 60), {"x"});  // below address 0
    for (const Shape& shape :
         {Shape{int64_t{1} << 32, 6, int64_t{1} << 32}, {INT64_MAX, 6, 2}, Shape(8, 256)}) {
      reshape(s[kX], shape);
      s.refused({"x"});
      reshape(s[kX], shape);
      std::fill_n(s[kX].strides, AXN_MAX_RANK, 0);
      s.refused({"x"});
    }
  }
}

TEST_CASE("a constructor's bad argument is refused by the call", "[refusal]") {
  const auto over = [](const Shape& axes) {
    return axn_norm_over(axes.data(), static_cast<int64_t>(axes.size()), kEps);
  };
  for (const Function function : kFunctions) {
    Spoiled s(function);
    axn_op& op = s.call.op;
    s.refused_with(op, axn_op{}, {"op"});
    s.refused_with(op, axn_group_norm(1, 0, kEps), {"groups", "0"});
    s.refused_with(op, axn_group_norm(1, -2, kEps), {"groups", "-2"});
    s.refused_with(op, axn_group_norm(1, 4, kEps), {"groups", "4", "6"});
    s.refused_with(op, axn_group_norm(0, 2, kEps), {"channel_axis", "0"});
    s.refused_with(op, axn_instance_norm(-3, kEps), {"channel_axis"});
    s.refused_with(op, axn_batch_norm(3, kEps), {"channel_axis", "3"});
    s.refused_with(op, axn_batch_norm(INT64_MIN, kEps), {"channel_axis"});
    s.refused_with(op, axn_layer_norm(0, kEps), {"trailing", "0"});
    s.refused_with(op, axn_rms_norm(4, kEps), {"trailing", "4"});
    s.refused_with(op, over({2, 2}), {"axes", "2"});
    s.refused_with(op, over({0, -3}), {"axes"});
    s.refused_with(op, over({0, 3}), {"axes", "3"});
    s.refused_with(op, over({-4}), {"axes", "-4"});
    s.refused_with(op, over(Shape(9, 0)), {"axes", "9"});
    s.refused_with(op, axn_norm_over(nullptr, 2, kEps), {"axes"});
    s.refused_with(op, axn_norm_over(s[kX].shape, -1, kEps), {"axes", "-1"});
    s.refused_with(s[kX], axn_dense(s[kX].data, AXN_F32, 9, Shape(9, 1).data()), {"x"});
    s.refused_with(s[kX], axn_dense(s[kX].data, AXN_F32, -1, nullptr), {"x"});
    s.refused_with(s[kX], axn_dense(s[kX].data, AXN_F32, 3, nullptr), {"x"});
  }
}

TEST_CASE("an op's bad field is refused", "[refusal]") {
  for (const Function function : {kForward, kBackward}) {
    Spoiled s(function);
    axn_op& op = s.call.op;
    for (const double bad : {-1.0, double{NAN}, double{INFINITY}}) {
      s.refused_with(op.eps, bad, {"eps"});
      s.refused_with(op.momentum, bad, {"momentum"});
      s.refused_with(op.running_correction, bad, {"running_correction"});
      if (bad != -1) s.refused_with(op.gamma_offset, bad, {"gamma_offset"});
      op.activation = AXN_LEAKY_RELU;
      if (bad != -1) s.refused_with(op.negative_slope, bad, {"negative_slope"});
    }
    s.refused_with(op.momentum, 1.5, {"momentum", "1.5"});
    s.refused_with(op.kind, AXN_F32, {"kind", "101"});
    s.refused_with(op.stats, AXN_STANDARD, {"stats", "201"});
    s.refused_with(op.activation, AXN_MASK_ZERO, {"activation", "501"});
    s.refused_with(op.activation, AXN_LEAKY_RELU + 1, {"activation", "407"});
    for (const int32_t bad : {-1, 2}) {
      s.refused_with(op.accumulate, bad, {"accumulate", std::to_string(bad)});
      s.refused_with(op.skip_nan, bad, {"skip_nan", std::to_string(bad)});
    }
    s.refused_with(op.mask_mode, AXN_RELU, {"mask_mode", "401"});
    s.refused_with(op.sets, AXN_STATS_BATCH, {"sets", "301"});
  }
  Spoiled s(kMeanVar);
  for (const double bad : {-1.0, double{NAN}, double{INFINITY}}) {
    s.refused_with(s.call.correction, bad, {"correction"});
  }
  s.refused_with(s.call.op.skip_nan, 2, {"skip_nan", "2"});
}

TEST_CASE("y_scale needs a row norm, a signed quantized y and one process", "[refusal]") {
  Spoiled s(Case::plain(kForward, axn_rms_norm(1, kEps), {6, 6, 4})
                .retype(kY, AXN_I8)
                .add({kYScale, kRstd}));
  s.refused_with(s[kY].dtype, AXN_U8, {"y_scale"});
  const Buffer floats(dense({6, 6, 4}));
  s.refused_with(s[kY], *floats.view(), {"y_scale"});
  s.refused_with(s.call.op, axn_instance_norm(1, kEps), {"y_scale"});
  for (axn_dtype dtype = AXN_F16; dtype <= AXN_I16; ++dtype) {
    s.refused_with(s[kYScale].dtype, dtype, {"y_scale"});
  }
  s.refused_with(s[kYScale].shape[0], 6, {"y_scale", "36"});
  s.refused_with(s[kYScale].strides[0], 0, {"y_scale"});
  s.refused_with(s[kYScale].data, nullptr, {"y_scale", "NULL"});
  s.refused_with(s[kYScale], s[kRstd], {"y_scale", "rstd"});
  s.refused_with(s[kYScale].data, s[kY].data, {"y_scale", "y"});
  s.exec.ranks = 1;
  s.exec.all_gather = [](void*, const void* send, void* recv, size_t bytes) {
    std::memcpy(recv, send, bytes);
    return 0;
  };
  s.refused({"y_scale", "all_gather"});
}

TEST_CASE("running statistics need both tensors and the standard kind", "[refusal]") {
  Spoiled s(kForward);
  for (const Role role : {kRunningMean, kRunningVar}) {
    s.call.views.erase(role);
    s.refused_with(s.call.op.stats, AXN_STATS_RUNNING, {name_of(role)});
  }
  for (const axn_stats stats : {AXN_STATS_BATCH, AXN_STATS_RUNNING}) {
    s.call.op.stats = stats;
    s.refused_with(s.call.op.kind, AXN_RMS, {"AXN_STANDARD"});
  }
  Spoiled backward(kBackward);
  backward.refused_with(backward.call.op.stats, AXN_STATS_RUNNING, {"running_mean"});
}

TEST_CASE("reserved fields must be zero", "[refusal]") {
  for (const Function function : kFunctions) {
    Spoiled s(function);
    s.refused_with(s.call.op.reserved0, 1, {"op"});
    s.refused_with(s.exec.reserved0, 1, {"exec"});
    for (int64_t& field : s.call.op.reserved) s.refused_with(field, 1, {"op", "reserved"});
    for (int32_t& field : s.exec.reserved) s.refused_with(field, 1, {"exec", "reserved"});
  }
  Spoiled forward(kForward);
  Spoiled backward(kBackward);
  for (size_t i = 0; i < std::size(axn_forward_args{}.reserved); ++i) {
    axn_forward_args args = forward.call.forward_args();
    args.reserved[i] = &i;
    forward.refused(axn_forward(&forward.call.op, &args, nullptr), {"args", "reserved"});
  }
  for (size_t i = 0; i < std::size(axn_backward_args{}.reserved); ++i) {
    axn_backward_args args = backward.call.backward_args();
    args.reserved[i] = &i;
    backward.refused(axn_backward(&backward.call.op, &args, nullptr), {"args", "reserved"});
  }
}

TEST_CASE("a bad exec is refused", "[refusal]") {
  for (const Function function : kFunctions) {
    Spoiled s(function);
    s.refused_with(s.exec.threads, -1, {"threads", "-1"});
    s.refused_with(s.exec.isa, "Z80", {"isa", "Z80", axn_isa_name(0)});
    s.refused_with(s.exec.isa, std::string(5000, 'A').c_str(), {"isa"});
    s.refused_with(s.exec.parallel_for, [](void*, int32_t, void (*)(void*, int32_t), void*) {},
                   {"threads"});
    s.refused_with(s.exec.all_gather, [](void*, const void*, void*, size_t) { return 1; },
                   {"ranks"});
    s.refused_with(s.exec.ranks, 2, {"ranks", "2"});
    s.refused_with(s.exec.ranks, -1, {"ranks", "-1"});
  }
}

TEST_CASE("no operand can land on the wrong axis", "[refusal]") {
  const auto refuses = [](const axn_op& op, Role role, const Shape& shape, const Words& would_do) {
    Spoiled s(role >= kDx || role == kDy ? kBackward : kForward, op);
    const Buffer other(dense(shape, s[role].dtype));
    Words words = would_do;
    words.emplace_back(name_of(role));
    s.refused_with(s[role], *other.view(), words);
  };
  const Shape axes = {1, 2};
  for (const Role role : {kGamma, kBeta, kBias, kDgamma, kDbeta}) {
    refuses(axn_batch_norm(1, kEps), role, {4}, {"6"});
    refuses(axn_batch_norm(1, kEps), role, {6, 1}, {});
    refuses(axn_batch_norm(1, kEps), role, {1, 3, 1}, {"6"});
    refuses(axn_group_norm(1, 3, kEps), role, {3}, {"6"});
    refuses(axn_layer_norm(1, kEps), role, {6}, {"4"});
    refuses(axn_layer_norm(2, kEps), role, {24}, {"6", "4"});
    refuses(axn_layer_norm(2, kEps), role, {4}, {"6"});
    refuses(axn_norm_over(axes.data(), 2, kEps), role, {6, 4}, {});
  }
  refuses(axn_batch_norm(1, kEps), kDgamma, {1, 1, 4}, {});  // a good shape, but not gamma's
  refuses(axn_batch_norm(1, kEps), kDbeta, {1}, {});
  for (const Role role : {kMean, kRstd, kRunningMean, kRunningVar}) {
    refuses(axn_layer_norm(1, kEps), role, {6, 2}, {});
    refuses(axn_layer_norm(1, kEps), role, {1}, {"12"});
    refuses(axn_group_norm(1, 3, kEps), role, {2, 6}, {"3"});
  }
  refuses(axn_batch_norm(1, kEps), kMask, {6, 4}, {});
  for (const Shape& shape : {Shape{48}, {6, 4}, {4}, {2, 3, 4}}) {
    refuses(axn_batch_norm(1, kEps), kResidual, shape, {"6"});
  }
  for (const Role role : {kY, kPostAdd, kSum, kDy, kDx, kDpostAdd}) {
    refuses(axn_batch_norm(1, kEps), role, {1, 6, 4}, {"2"});
    refuses(axn_batch_norm(1, kEps), role, {48}, {"6"});
  }
}

TEST_CASE("an output may overlap no other operand", "[refusal]") {
  const auto bytes_of = [](const axn_tensor& view) {
    return elements_in(shape_of(view)) * format_of(view.dtype).bytes;
  };
  for (const Function function : kFunctions) {
    Spoiled s(function);
    for (const Role output : s.roles()) {
      for (const Role other : s.roles()) {
        if (!s.call.writes(output) || other == output) continue;
        const bool output_is_smaller = bytes_of(s[output]) < bytes_of(s[other]);
        axn_tensor& guest = s[output_is_smaller ? output : other];
        guest.data = s[output_is_smaller ? other : output].data;
        // Mirrored, so that the two views are never identical.
        guest.data = slice(guest, 0, guest.shape[0] - 1, guest.shape[0]).data;
        guest.strides[0] *= -1;
        s.refused({name_of(output), name_of(other)});
      }
    }
  }
}

TEST_CASE("in place needs identical views and one of the listed pairs", "[refusal]") {
  Spoiled forward(kForward);
  forward.refused_with(forward[kY], forward[kResidual], {"y", "residual"});
  forward.refused_with(forward[kY], forward[kSum], {"y", "sum"});
  forward.refused_with(forward[kSum], forward[kPostAdd], {"sum", "post_add"});
  forward[kSum] = forward[kResidual];
  forward.refused_with(forward[kResidual].shape[0], 1, {"sum", "residual"});  // it now broadcasts
  forward[kY] = forward[kX];
  forward.refused_with(forward[kY].dtype, AXN_BF16, {"y", "x"});
  forward.refused_with(forward[kY].strides[1], 3, {"y"});  // its rows overlap each other
  forward[kX].strides[0] = 0;
  forward.refused_with(forward[kY], forward[kX], {"y"});

  Spoiled backward(kBackward);
  backward.refused_with(backward[kDx], backward[kX], {"dx", "x"});
  backward.refused_with(backward[kDx], backward[kPostAdd], {"dx", "post_add"});
  for (const Role other : {kDy, kPostAdd, kDx}) {
    backward.refused_with(backward[kDpostAdd], backward[other], {"dpost_add", name_of(other)});
  }
  backward.refused_with(backward[kDgamma], backward[kGamma], {"dgamma", "gamma"});
}

TEST_CASE("slices of one buffer are accepted exactly when they are disjoint", "[refusal]") {
  constexpr int64_t kHead = 20;
  Case c = Case::plain(kForward, axn_rms_norm(1, kEps), {5, 3, 3 * kHead});
  c.operands.at(kY).in_place_of = kX;
  for (int64_t y_begin = 0; y_begin <= 2 * kHead; ++y_begin) {
    INFO("K to columns " << y_begin << " onwards of a QKV block");
    Trial trial(c);
    const axn_tensor block = *trial.call.find(kX);
    trial.call.views = {{kX, slice(block, 2, kHead, 2 * kHead)},
                        {kY, slice(block, 2, y_begin, y_begin + kHead)}};
    if (y_begin % kHead == 0) {
      const Values before = read(block);
      const Expected expected = reference(trial.call);
      REQUIRE(trial.run() == AXN_OK);
      expect_no_fault(compare(trial.call, expected));
      Values after = read(block);
      for (size_t row = 0; row < after.size(); row += 3 * kHead) {
        std::copy_n(&before[row + y_begin], kHead, &after[row + y_begin]);
      }
      expect_near(after, before, 0);  // only y's columns changed
    } else {
      CHECK(trial.run() == AXN_INVALID_ARGUMENT);
      CHECK(trial.untouched());
    }
  }
}

#if AXNORM_TEST_THREADS
TEST_CASE("the latest error belongs to its thread and outlives a success", "[refusal]") {
  Spoiled s(kForward);
  s.refused_with(s.call.op.eps, -1, {"eps"});
  std::string at_first;
  std::thread([&] {
    at_first = axn_last_error();
    axn_forward(nullptr, nullptr, nullptr);
  }).join();
  CHECK(at_first.empty());
  CHECK(s.call.run() == AXN_OK);
  expect_error_mentions({"eps"});
}
#endif

TEST_CASE("an output that shares one element with an input is refused", "[refusal]") {
  const int64_t n = 64;
  const axn_op op = axn_layer_norm(1, kEps);
  std::vector<float> memory(3 * n, 1);
  const axn_tensor x = axn_dense(&memory[n], AXN_F32, 1, &n);
  for (const int64_t distance : {1 - n, n - 1, -n, n}) {
    const axn_tensor y = axn_dense(&memory[n + distance], AXN_F32, 1, &n);
    axn_forward_args args{};
    args.x = &x;
    args.y = &y;
    const bool apart = distance == n || distance == -n;
    CHECK(axn_forward(&op, &args, nullptr) == (apart ? AXN_OK : AXN_INVALID_ARGUMENT));
    CHECK((memory[n + distance] == 1) != apart);
  }
}

}  // namespace
}  // namespace axn_test
