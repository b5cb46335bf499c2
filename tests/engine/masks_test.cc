// Masks that the plain loops go around: of whole rows, of pixels, and of a sequence's padding.
#include "engine/planned.h"

namespace axn_test {
namespace {

// Runs of flags that are each one row long, a few rows, or about as long as makes a gap.
Values runs_of_rows(int64_t rows, int64_t width, Random& random) {
  const int64_t gap = (4096 + width - 1) / width;
  Values flags;
  for (bool keeps = random.one_in(2); static_cast<int64_t>(flags.size()) < rows; keeps = !keeps) {
    const auto length = random.pick<int64_t>({1, 1, 3, gap - 1, gap, gap + 1, 3 * gap});
    flags.insert(flags.end(), static_cast<size_t>(length), keeps ? 1 : 0);
  }
  return flags;
}

TEST_CASE("rows are right among hidden ones, and between gaps", "[masks]") {
  Random random(8);
  for (const int64_t width : {16, 50, 128, 400, 777, 4096}) {
    for (int i = 0; i < 14; ++i) {
      const Function function = i % 2 == 0 ? kForward : kBackward;
      const int64_t rows = 15'000 / width + 2;
      const axn_op op = random.one_in(2) ? axn_layer_norm(1, kEps) : axn_rms_norm(1, kEps);
      Case c =
          Case::plain(function, op, {2, rows, width}, random.pick({AXN_F32, AXN_BF16, AXN_F16}));
      c.add({kGamma, kMask}).set(kMask, i < 2 ? Values{0} : runs_of_rows(2 * rows, width, random));
      const int64_t samples = random.pick({1, 2, 2});  // with masks of their own
      c.operands.at(kMask).layout = dense({samples, rows, 1}, AXN_BOOL);
      c.junk_under_mask = random.one_in(2);
      c.op.activation = random.pick<axn_activation>({AXN_NO_ACTIVATION, AXN_RELU, AXN_SILU});
      const auto maybe = [&](std::initializer_list<Role> roles) {
        if (random.one_in(3)) c.add(roles);
      };
      maybe({kBeta}), maybe({kPostAdd});
      if (i % 3 != 0) c.add({kMean, kRstd});
      if (function == kForward) {
        maybe({kResidual}), maybe({kResidual, kSum});
      } else {
        c.add({kDgamma}), maybe({kDbeta}), maybe({kDsum}), maybe({kDpostAdd});
      }
      if (function == kForward && random.one_in(4)) {
        if (random.one_in(2)) c.retype(kY, AXN_I8).add({kYScale});
        if (!c.has(kYScale)) c.retype(kY, AXN_BF16);
        if (sampled()) expect_right(c);
      } else {
        // Where an ISA must widen them, the longest rows are summed in pieces. A tile of backward
        // may span the samples that share a mask, and then has no runs.
        const bool in_runs = width < 4096 && (function == kForward || samples == 2);
        check_with_variations(c, in_runs ? "masks-rows" : "", random);
      }
    }
  }
}

TEST_CASE("blocks that a mask keeps, hides or cuts are right together", "[masks]") {
  Random random(11);
  for (const int64_t channels : {3, 16, 40, 64}) {
    const int64_t length = 20'000 / channels;
    Values mask(3 * length, 0);  // the second sample is all padding
    std::fill_n(mask.begin(), length * 2 / 5, 1);
    std::fill_n(mask.end() - length / 2, length / 2, 1);
    for (const Shape& order : {Shape{}, Shape{0, 2, 1}}) {
      for (const axn_op& op : {axn_batch_norm(1, kEps), axn_group_norm(1, 1, kEps)}) {
        for (const Function function : {kForward, kBackward}) {
          Case c = Case::plain(function, op, {3, channels, length}, any_type(random), order);
          c.add({kGamma, kBeta}).set(kMask, mask);
          c.operands.at(kMask).layout = dense({3, 1, length}, AXN_BOOL);
          if (function == kBackward) c.add({kDgamma, kDbeta});
          c.op.mask_mode = random.pick<axn_mask_mode>({AXN_MASK_ZERO, AXN_MASK_STATS_ONLY});
          c.op.activation = random.pick<axn_activation>({AXN_NO_ACTIVATION, AXN_RELU, AXN_SILU});
          check_with_variations(c, "", random);
        }
      }
    }
  }
}

Case speckled_pixels(Function function, int64_t channels, Random& random) {
  const int64_t length = 12'000 / channels + 33;
  const axn_dtype dtype = random.pick({AXN_F32, AXN_F32, AXN_BF16, AXN_F16});
  Case c = Case::plain(function, axn_batch_norm(1, kEps), {2, channels, length}, dtype, {0, 2, 1});
  Values mask(2 * length);
  for (Real& flag : mask) flag = random.one_in(4) ? 0 : 1;
  c.add({kGamma, kBeta}).set(kMask, mask);
  c.operands.at(kMask).layout = dense({2, 1, length}, AXN_BOOL);
  c.junk_under_mask = random.one_in(2);
  c.op.activation = random.pick<axn_activation>({AXN_NO_ACTIVATION, AXN_RELU});
  return c;
}

TEST_CASE("channels-last pixels that a mask hides anywhere are cleared", "[masks]") {
  Random random(12);
  for (const int64_t channels : {48, 64, 130, 1100}) {
    for (int i = 0; i < 8; ++i) {
      Case c = speckled_pixels(kForward, channels, random);
      if (random.one_in(3)) c.add({kPostAdd});
      if (random.one_in(3)) c.add({kResidual});
      if (i < 6) {
        check_with_variations(c, "by-column !folded clears-hidden", random);
      } else if (sampled()) {
        expect_right(c.retype(kY, i == 6 ? AXN_BF16 : AXN_I8));
      }
    }
  }
}

TEST_CASE("the dx of such pixels is cleared too, unless something else belongs there", "[masks]") {
  Random random(13);
  for (const int64_t channels : {48, 64, 130, 1100}) {
    for (int i = 0; i < 8; ++i) {
      Case c = speckled_pixels(kBackward, channels, random).add({kDgamma, kDbeta});
      if (random.one_in(3)) c.poison = {1e38};
      if (i == 5) c.add({kDsum});
      if (i == 6) c.add({kDpostAdd});
      if (i == 7) c.op.mask_mode = AXN_MASK_STATS_ONLY;
      check_with_variations(c, i < 5 ? "by-column !folded clears-hidden" : "!clears-hidden",
                            random);
    }
  }
}

TEST_CASE("sums skip hidden pixels, however few are left", "[masks]") {
  Random random(26);
  const axn::Kernels& best = **axn::available_kernels();
  for (const Function function : kFunctions) {
    for (const int64_t channels : {32, 64, 150}) {
      for (const int one_kept_in : {2, 9, 150}) {
        for (const axn_op& op : {axn_batch_norm(1, kEps), axn_group_norm(1, 2, kEps)}) {
          const axn_dtype dtype = random.pick({AXN_F32, AXN_BF16, AXN_F16});
          Case c = Case::plain(function, op, {2, channels, 400}, dtype, {0, 2, 1});
          Values mask(800);
          for (Real& flag : mask) flag = random.one_in(one_kept_in) ? 1 : 0;
          c.set(kMask, mask).operands.at(kMask).layout = dense({2, 1, 400}, AXN_BOOL);
          if (function == kBackward) c.add({kGamma, kDgamma, kDbeta});
          if (function != kMeanVar && random.one_in(4)) c.op.mask_mode = AXN_MASK_STATS_ONLY;
          c.junk_under_mask = c.op.mask_mode != AXN_MASK_STATS_ONLY;
          check_with_variations(c, "", random);
          const std::string plan = print_plan(Trial(c).call, best);
          INFO(plan << " for " << describe(c));
          // A type without loops is staged anyway, and so may be staged into another layout.
          const bool in_place =
              best.has_loops(dtype == AXN_F16 ? axn::Type::kF16 : axn::Type::kBF16);
          if (in_place && best.lanes(axn::Type::kF32) <= 16)
            CHECK(plan.find("lists-rows") != std::string::npos);
        }
      }
    }
  }
}

TEST_CASE("hidden rows of columns stay 0 beside a y_scale that is not finite", "[masks]") {
  for (const axn_dtype dtype : {AXN_F32, AXN_F64}) {
    Case c = Case::plain(kForward, axn_rms_norm(1, kEps), {9, 17}, dtype, {1, 0});
    Values mask(17, 1);
    mask[15] = 0;
    c.set(kMask, mask).retype(kY, AXN_F8_E4M3).add({kYScale});
    c.operands.at(kMask).layout = dense({1, 17}, AXN_BOOL);
    c.poison = {-kInf};
    expect_right(c);
  }
}

// Each sample keeps its first positions: none, all, or a number near the end of a vector. A few
// keep one more after their padding, or are padded in front.
Case padded(Function function, const axn_op& op, const Shape& shape, Random& random) {
  const int64_t samples = shape[0], length = shape[2];
  Case c = Case::plain(function, op, shape, any_type(random));
  Values mask;
  for (int64_t sample = 0; sample < samples; ++sample) {
    const auto kept =
        random.pick<int64_t>({0, 3, 15, 16, 17, 33, length / 2, length - 17, length - 1, length});
    for (int64_t i = 0; i < length; ++i) mask.push_back(i < kept ? 1 : 0);
    if (random.one_in(8)) mask.back() = 1;
    if (random.one_in(8)) std::reverse(mask.end() - length, mask.end());
  }
  c.set(kMask, mask).operands.at(kMask).layout = dense({samples, 1, length}, AXN_BOOL);
  c.junk_under_mask = true;
  return c;
}

const std::array kChannelNorms = {axn_batch_norm(1, kEps), axn_group_norm(1, 4, kEps),
                                  axn_instance_norm(1, kEps)};

TEST_CASE("the loops stop where the padding of a sequence starts", "[masks]") {
  Random random(41);
  for (const Function function : kFunctions) {
    for (const axn_op& op : kChannelNorms) {
      for (const Shape& shape : {Shape{7, 96, 64}, {5, 60, 100}, {4, 32, 333}, {2, 8, 5000}}) {
        Case c = padded(function, op, shape, random);
        if (function != kMeanVar) c.add({kGamma, kBeta, kMean, kRstd});
        if (function == kBackward) c.add({kDgamma, kDbeta});
        const bool whole_rows =
            function == kForward && op.sets == AXN_PER_INSTANCE && shape[2] < 1000;
        // A group of short channels may be one row instead.
        const bool apart = op.sets != AXN_PER_GROUP || shape[2] > 100;
        check_with_variations(c, whole_rows ? "trims rows-kernel" : (apart ? "trims" : ""), random);
      }
    }
  }
}

TEST_CASE("padding is right beside every other feature", "[masks]") {
  using Change = std::function<void(Case&)>;
  const auto adding = [](Role role) -> Change { return [role](Case& c) { c.add({role}); }; };
  const auto with = [](axn_activation activation) -> Change {
    return [activation](Case& c) { c.op.activation = activation; };
  };
  const Change counts_only = [](Case& c) {
    c.op.mask_mode = AXN_MASK_STATS_ONLY, c.junk_under_mask = false;
  };
  const Change frozen = [](Case& c) {
    c.add({kRunningMean, kRunningVar}).op.stats = AXN_STATS_RUNNING;
  };
  const std::map<Function, std::vector<Change>> changes = {
      {kForward,
       {with(AXN_RELU), with(AXN_SILU), counts_only, frozen, adding(kPostAdd), adding(kResidual),
        [](Case& c) {
          c.add({kResidual, kSum}).junk_under_mask = false;
        },
        [](Case& c) {
          c.add({kRunningMean, kRunningVar});
        },
        [](Case& c) { c.retype(kX, AXN_F32).retype(kY, AXN_BF16); },
        [](Case& c) { c.retype(kX, AXN_F32).retype(kY, AXN_I8); }}},
      {kBackward,
       {with(AXN_RELU), with(AXN_SILU), counts_only, frozen, adding(kDsum), adding(kDpostAdd),
        [](Case& c) { c.retype(kX, AXN_BF16).retype(kDx, AXN_BF16).retype(kDy, AXN_F32); }}}};
  Random random(42);
  for (const auto& [function, list] : changes) {
    for (const Change& change : list) {
      for (const axn_op& op : kChannelNorms) {
        Case c = padded(function, op, {5, 40, 150}, random).add({kGamma, kBeta});
        if (function == kBackward) c.add({kDgamma, kDbeta});
        change(c);
        if (!sampled()) continue;
        expect_plan(c, "trims");
        c.operands.at(kX).data.centre = random.pick({0, 20});
        expect_right(c);
      }
    }
  }
}

TEST_CASE("trimmed rows are right under RMS and L2 norm, which have no gamma", "[masks]") {
  Random random(44);
  for (const axn_kind kind : {AXN_RMS, AXN_L2}) {
    for (const axn_dtype dtype : {AXN_F32, AXN_BF16}) {
      axn_op op = axn_instance_norm(1, kEps);
      op.kind = kind;
      Case c = padded(kForward, op, {12, 20, 256}, random).retype(kX, dtype).retype(kY, dtype);
      check_with_variations(c, "trims rows-kernel !unzips", random);
    }
  }
}

TEST_CASE("trimmed rows keep their bits on two threads, whatever the padding holds", "[masks]") {
  Random random(43);
  for (const Function function : {kForward, kBackward}) {
    for (const axn_op& op : kChannelNorms) {
      Case c = padded(function, op, {12, 32, 200}, random).add({kGamma});
      if (function == kBackward) c.add({kDgamma});
      expect_plan(c, "trims");
      const Bits beside_junk = bits_after(Trial(c), exec_on(nullptr, 1));
      c.junk_under_mask = false;
      INFO(describe(c));
      CHECK(differences(beside_junk, bits_after(Trial(c), exec_on(nullptr, 2))).empty());
    }
  }
}

TEST_CASE("a layer norm is not trimmed, since a row alone would be and one in a batch not",
          "[masks]") {
  Case c = Case::plain(kForward, axn_layer_norm(1, kEps), {1, 300}).add({kMask});
  expect_plan(c, "!trims");
}

}  // namespace
}  // namespace axn_test
