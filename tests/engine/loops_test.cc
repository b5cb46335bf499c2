// Shapes that reach each of the loops that take several rows or blocks at once, at their edges.
#include "engine/planned.h"

namespace axn_test {
namespace {

TEST_CASE("whole rows are right across batches, pairs and ragged ends", "[loops]") {
  Random random(1);
  for (const int64_t width : {16, 31, 32, 64, 100, 255, 768, 1025, 4096, 5000}) {
    // No small call, more than three batches of any type, and more rows than a chain of pairs.
    const int64_t even = std::max<int64_t>(60'000 / width & -2, 18);
    for (const int64_t rows : {even, even + 1}) {
      for (const axn_op& op : {axn_layer_norm(1, kEps), axn_rms_norm(1, kEps)}) {
        const axn_dtype dtype = any_type(random);
        // Long rows of f64 are summed in pieces, and so are these where an ISA must widen them.
        const bool in_pieces = dtype == AXN_F64 ? width > 512 : dtype != AXN_F32 && width == 4096;
        const char* plan = in_pieces ? "by-row" : "rows-kernel";
        Case forward = Case::plain(kForward, op, {rows, width}, dtype).add({kGamma, kMean, kRstd});
        if (random.one_in(2)) forward.add({kBeta});
        if (random.one_in(4)) forward.op.activation = AXN_RELU;
        check_with_variations(forward, plan, random);

        Case backward = Case::plain(kBackward, op, {rows, width}, dtype);
        backward.add({kGamma, random.pick({kDgamma, kDbeta})});
        if (random.one_in(2)) backward.add({kDgamma, kDbeta, kMean, kRstd});
        if (random.one_in(3)) backward.add({kDsum});
        if (random.one_in(4)) backward.op.activation = AXN_RELU;
        check_with_variations(backward, plan, random);
      }
    }
  }
}

TEST_CASE("a few long rows are right, with or without a residual", "[loops]") {
  Random random(9);
  for (const int64_t width : {272, 300, 1024, 1536, 3072, 4112}) {
    for (const int64_t rows : {1, 2, 3, 5, 19}) {
      for (const axn_op& op : {axn_layer_norm(1, kEps), axn_rms_norm(1, kEps)}) {
        Case c = Case::plain(kForward, op, {rows, width}).add({kGamma, kRstd});
        check_with_variations(c, "rows-kernel", random);
        check_with_variations(c.add({kResidual}), "rows-kernel", random);
        c.add({kSum}).operands.at(kSum).in_place_of = kResidual;
        check_with_variations(c, "rows-kernel", random);
      }
    }
  }
}

TEST_CASE("short rows are right at every length in vectors", "[loops]") {
  Random random(5);
  for (int64_t width = 16; width <= 270; width += width < 136 ? random.pick({3, 5, 8}) : 29) {
    // Too many rows for a small call.
    const Shape shape = {random.pick({129, 192, 207, 225}), width};
    check_with_variations(
        Case::plain(kForward, axn_layer_norm(1, kEps), shape).add({kGamma, kBeta, kMean}),
        "rows-kernel", random);
    check_with_variations(Case::plain(kForward, axn_rms_norm(1, kEps), shape).add({kGamma, kRstd}),
                          "rows-kernel", random);
    for (const axn_op& op : {axn_layer_norm(1, kEps), axn_rms_norm(1, kEps)}) {
      Case backward =
          Case::plain(kBackward, op, shape, any_type(random)).add({kGamma, kMean, kRstd});
      if (!random.one_in(4)) backward.add({kDgamma});
      if (op.kind == AXN_STANDARD) backward.add({kDbeta});
      check_with_variations(backward, "rows-kernel", random);
    }
    // The passes have such loops too.
    for (const Function function : {kForward, kBackward}) {
      Case maps =
          Case::plain(function, axn_group_norm(1, 4, kEps), {2, 84, width}, any_type(random));
      maps.add({kGamma, function == kForward ? kBeta : kDgamma});
      check_with_variations(maps, "", random);
    }
  }
}

TEST_CASE("each parameter follows its rows, in small calls and large ones", "[loops]") {
  Random random(6);
  for (const auto& [rows, width] : {std::pair<int64_t, int64_t>{301, 64}, {70, 300}, {9, 128}}) {
    const Shape shapes[] = {{1, 1}, {1, width}, {rows, 1}, {rows, width}};
    for (const Shape& gamma : shapes) {
      for (const Shape& beta : shapes) {
        for (const axn_op& op : {axn_layer_norm(1, kEps), axn_rms_norm(1, kEps)}) {
          Case c = Case::plain(kForward, op, {rows, width}).add({kGamma, kBeta});
          c.operands.at(kGamma).layout = dense(gamma);
          c.operands.at(kBeta).layout = dense(beta);
          if (random.one_in(3)) c.op.gamma_offset = 1;
          if (random.one_in(3)) c.add({kResidual});
          check_with_variations(c, "rows-kernel", random);
        }
      }
    }
  }
}

TEST_CASE("the largest small calls are right, and so are those that they leave", "[loops]") {
  Random random(14);
  for (const Shape& shape : {Shape{5, 4096}, {14, 4095}, {70, 768}, {128, 130}, {3, 8192}}) {
    for (const axn_op& op : {axn_layer_norm(1, kEps), axn_rms_norm(1, kEps)}) {
      for (const Role more : {kRstd, kBeta, kResidual, kBias, kPostAdd}) {
        Case c = Case::plain(kForward, op, shape, any_type(random)).add({kGamma, more});
        c.op.gamma_offset = random.pick({0, 1});
        if ((more == kResidual || more == kBias) && !random.one_in(3)) c.add({kSum});
        check_with_variations(c, "", random);
      }
    }
  }
}

TEST_CASE("a small call takes parameters for each sample, or for each head", "[loops]") {
  Random random(7);
  const std::vector<Shape> parameters = {{3, 1, 1, 80}, {3, 2, 1, 80}, {3, 1, 1, 1},  {1, 2, 1, 80},
                                         {3, 1, 4, 80}, {1, 1, 4, 80}, {1, 2, 4, 80}, {1, 1, 4, 1}};
  for (const Shape& parameter : parameters) {
    for (const axn_op& op : {axn_layer_norm(1, kEps), axn_rms_norm(1, kEps)}) {
      for (const axn_dtype dtype : {AXN_F32, AXN_BF16}) {
        for (const Role role : {kGamma, kBeta, kBias, kResidual}) {
          Case c = Case::plain(kForward, op, {3, 2, 4, 80}).add({kGamma, role});
          if (random.one_in(2))
            c.operands.at(kGamma).layout = dense(parameters[random.pick({0, 3, 5, 6})], AXN_F32);
          c.operands.at(role).layout = dense(parameter, dtype);
          c.op.gamma_offset = random.pick({0, 1});
          if (random.one_in(4)) c.add({kPostAdd});
          check_with_variations(c, "", random);
        }
      }
    }
  }
}

TEST_CASE("the plain loops take f32 and a 16-bit type together", "[loops]") {
  Random random(8);
  const axn::Kernels& best = **axn::available_kernels();
  for (const int64_t width : {16, 50, 128, 300, 768, 2100}) {
    for (const axn_op& op :
         {axn_layer_norm(1, kEps), axn_rms_norm(1, kEps), axn_batch_norm(1, kEps),
          axn_batch_norm(2, kEps), axn_instance_norm(1, kEps)}) {
      for (const Function function : {kForward, kBackward}) {
        for (const auto& [x, y] :
             {std::pair{AXN_F32, AXN_BF16}, {AXN_BF16, AXN_F32}, {AXN_F32, AXN_F16}}) {
          const Role other = function == kForward ? kY : kDy;
          Case c = Case::plain(function, op, {5, 21, width}, x).add({kGamma}).retype(other, y);
          if (op.kind == AXN_STANDARD) c.add({function == kForward ? kBeta : kDbeta});
          if (function == kBackward && random.one_in(2)) c.add({kDgamma, kMean, kRstd});
          if (function == kForward && x == AXN_F32 && random.one_in(3)) c.add({kResidual, kSum});
          if (x == AXN_BF16 && random.one_in(3)) c.op.activation = AXN_SILU;
          c.operands.at(kX).data.centre = random.pick({0, 3});
          for (auto& [role, operand] : c.operands) operand.placement.guard = Guard::kAfter;
          // A set that needs the guarded loops, and so the steps.
          if (random.one_in(2)) c.poison = {1e38};
          if (!sampled()) continue;
          expect_right(c, 1);
          INFO(describe(c));
          const bool mixed = print_plan(Trial(c).call, best).find("mixed") != std::string::npos;
          const bool has_y = y != AXN_F16 || (function == kForward ? best.has_loops(axn::Type::kF16)
                                                                   : best.takes_f16_dy);
          CHECK(mixed == (best.has_loops(axn::Type::kBF16) && has_y));
        }
      }
    }
  }
}

TEST_CASE("SiLU's step reads a bf16 dy where it lies", "[loops]") {
  Random random(13);
  // The rows of a block are adjacent in some of these, and apart in others.
  for (const Shape& shape : {Shape{2, 32, 5, 7}, {2, 96, 8, 8}, {1, 1200, 3, 3}, {2, 4, 70, 70}}) {
    for (const Shape& order : {Shape{}, kChannelsLast}) {
      for (const axn_op& op : {axn_batch_norm(1, kEps), axn_group_norm(1, 2, kEps)}) {
        Case c = Case::plain(kBackward, op, shape, random.pick({AXN_BF16, AXN_F32}), order);
        c.add({kGamma, kBeta, kDgamma, kDbeta}).retype(kDy, AXN_BF16);
        if (random.one_in(3)) c.add({kMask});
        c.op.activation = AXN_SILU;
        c.operands.at(kDy).placement.guard = Guard::kAfter;
        expect_plan(c, "gates");
        if (sampled()) expect_right(c, 1);
      }
    }
  }
}

TEST_CASE("sums of a bf16 dy that leave the range of f32 are taken again", "[loops]") {
  for (const Shape& order : {Shape{}, kChannelsLast}) {
    Case c = Case::plain(kBackward, axn_batch_norm(1, kEps), {3, 32, 8, 8}, AXN_F32, order);
    c.add({kGamma}).retype(kDy, AXN_BF16).set(kGamma, {1e-10});
    c.operands.at(kDy).data = {kNormal, 1e37, 1e37};
    expect_right(c, 1);
  }
}

TEST_CASE("a gated dy that 16 bits cannot hold waits in scratch", "[loops]") {
  Random random(10);
  for (const axn_dtype dtype : {AXN_BF16, AXN_F16}) {
    for (const Shape& shape : {Shape{2, 36, 50, 41}, {1, 80, 29, 31}, {1, 4, 130, 150}}) {
      for (const Shape& order : {Shape{}, kChannelsLast}) {
        Case c = Case::plain(kBackward, axn_group_norm(1, 2, kEps), shape, dtype, order);
        c.add({kGamma, kBeta, kDgamma, kDbeta}).op.activation = AXN_SILU;
        check_with_variations(c, order.empty() ? "keeps-gates" : "", random);
      }
    }
  }
}

TEST_CASE("L2 norms of a few elements are right on both sides of eps, and at 0", "[loops]") {
  Random random(24);
  for (const Function function : {kForward, kBackward}) {
    for (const int64_t width : {2, 3, 4, 11}) {
      for (const double eps : {0.0, 1e-30, 1e-12, 1e-4, 1.0, 1e20}) {
        axn_op op = axn_rms_norm(1, eps);
        op.kind = AXN_L2;
        const Shape order = width < 4 ? Shape{} : Shape{1, 0};
        Case c = Case::plain(function, op, {1500, width}, AXN_F32, order).add({kGamma, kRstd});
        Values x = generate({kNormal, 0, random.pick({1.0, eps})}, 1500 * width, AXN_F32);
        std::fill_n(x.begin() + 700 * width, 9 * width, 0);
        x[700 * width] = 0x1p-80, x[700 * width + 1] = -0x1p-80;  // whose squares are 0 in f32
        check_with_variations(c.set(kX, x), "short-sets", random);
      }
    }
  }
}

TEST_CASE("small maps are right in every size of batch", "[loops]") {
  Random random(2);
  const int64_t outer_axes[] = {0, 2, 4};
  for (const int64_t batch : {2, 3, 7, 8, 9, 19}) {
    for (const int64_t map : {4, 16, 25, 49, 64, 121}) {
      for (const Function function : kFunctions) {
        for (Case c : {Case::plain(function, axn_batch_norm(1, kEps), {batch, 37, map}),
                       Case::plain(function, axn_norm_over(outer_axes, 3, kEps),
                                   {2, 2, batch, 3, map}, any_type(random))}) {
          if (function != kMeanVar) c.add({kGamma, kBeta});
          if (function == kBackward && random.one_in(2)) c.add({kDgamma, kDbeta});
          check_with_variations(c, "passes", random);
        }
      }
    }
  }
}

TEST_CASE("columns are right however their rows fall into bundles and strands", "[loops]") {
  Random random(10);
  for (int64_t rows = 25; rows < 150; rows += rows < 84 ? 1 : 7) {
    const Function function = random.pick({kForward, kBackward});
    Case c = Case::plain(function, axn_batch_norm(1, kEps), {rows, 150}, any_type(random));
    c.add({kGamma, function == kForward ? kBeta : kDgamma});
    check_with_variations(c, "by-column", random);
  }
}

TEST_CASE("backward's sums are right in short bundles, and for one group of columns", "[loops]") {
  Random random(31);
  const auto backward = [](const Shape& shape, axn_dtype dtype) {
    return Case::plain(kBackward, axn_batch_norm(1, kEps), shape, dtype)
        .add({kGamma, kDgamma, kDbeta, kMean, kRstd});
  };
  for (const int64_t rows : {25, 28, 29, 57, 200, 1031}) {
    for (const int64_t width : {170, 200, 256, 333, 1024})
      check_with_variations(backward({rows, width}, AXN_F32), "by-column short-bundles", random);
    for (const axn_dtype dtype : {AXN_F32, AXN_BF16})
      check_with_variations(backward({rows * 5, 64}, dtype), "by-column !short-bundles", random);
  }
  // Beyond the caches they have two or three rows.
  check_with_variations(backward({5201, 520}, AXN_F32), "by-column short-bundles", random);
  Case masked = backward({57, 256}, AXN_F32).add({kMask});
  masked.operands.at(kMask).layout = dense({57, 1}, AXN_BOOL);
  check_with_variations(masked, "by-column !short-bundles", random);
}

TEST_CASE("patches are right beside the rows and columns that they leave", "[loops]") {
  Random random(22);
  for (const int64_t width : {128, 130, 144, 160, 161, 176, 200, 1024}) {
    // Too few for a patch, a few over, and strands long enough to be written in several goes.
    for (const int64_t rows : {int64_t{3}, int64_t{4}, int64_t{31}, 40'000 / width + 2}) {
      for (const Function function : {kForward, kBackward}) {
        const int64_t axis = 0;
        Case c =
            Case::plain(function, axn_norm_over(&axis, 1, kEps), {rows, width}, any_type(random));
        c.add({kGamma, kBeta});
        for (const Role parameter : {kGamma, kBeta})
          c.operands.at(parameter).layout = dense({1, width});
        if (random.one_in(3))
          c.operands.at(kGamma).layout = dense({rows, random.pick({int64_t{1}, width})});
        if (random.one_in(3)) c.op.activation = AXN_RELU6;
        if (random.one_in(3)) c.add({function == kForward ? kPostAdd : kDsum});
        check_with_variations(c, rows > 31 ? "by-column" : "", random);
      }
    }
  }
}

TEST_CASE("patches are right where short strands would lie whole pages apart", "[loops]") {
  Random random(24);
  for (const Shape& shape : {Shape{64, 256}, {49, 512}, {35, 256}, {128, 160}}) {
    for (const auto type : {AXN_F32, AXN_F64, AXN_F16, AXN_BF16}) {
      const Function function = random.pick({kForward, kBackward});
      const int64_t axis = 0;
      Case c = Case::plain(function, axn_norm_over(&axis, 1, kEps), shape, type).add({kGamma});
      c.operands.at(kGamma).layout = dense(random.pick({Shape{shape[0], 1}, Shape{1, shape[1]}}));
      check_with_variations(c, "by-column", random);
    }
  }
}

TEST_CASE("bf16 columns are right with their scales unzipped, and without room for that",
          "[loops]") {
  Random random(23);
  for (const Shape& shape : {Shape{4, 64}, {5, 64}, {300, 32}, {300, 64}, {99, 96}, {70, 333}}) {
    for (const Function function : {kForward, kBackward}) {
      Case c = Case::plain(function, axn_batch_norm(1, kEps), shape, AXN_BF16).add({kGamma, kBeta});
      check_with_variations(c, shape[0] == 4 ? "!unzipped-columns" : "by-column", random);
      c.op.activation = AXN_RELU;
      check_with_variations(c, "", random);
    }
  }
}

TEST_CASE("narrow columns are right in tall blocks", "[loops]") {
  Random random(24);
  for (const Function function : {kForward, kBackward}) {
    Case c = Case::plain(function, axn_batch_norm(1, kEps), {16 * 1100, 64}).add({kGamma, kBeta});
    check_with_variations(c, "by-column 1100x64", random);
  }
}

TEST_CASE("clamped columns are right where their rows lie whole pages apart", "[loops]") {
  Random random(21);
  for (const Function function : {kForward, kBackward}) {
    for (const axn_activation clamp : {AXN_RELU, AXN_RELU6}) {
      Case c = Case::plain(function, axn_batch_norm(1, kEps), {45, 1024}).add({kGamma, kBeta});
      c.op.activation = clamp;
      check_with_variations(c, "by-column", random);
      check_with_variations(c.add({function == kForward ? kPostAdd : kDsum}), "by-column", random);
    }
  }
}

TEST_CASE("with running statistics dx ignores x, however large that is", "[loops]") {
  Random random(22);
  for (const Shape& shape :
       {Shape{3, 20, 7, 7}, {2, 70, 9, 15}, {40, 3, 33, 33}, {9, 72, 20, 20}}) {
    for (const Shape& order : {Shape{}, kChannelsLast}) {
      for (const Role extra : {kGamma, kDgamma, kDbeta, kDsum}) {
        Case c = Case::plain(kBackward, axn_batch_norm(1, kEps), shape, any_type(random), order);
        c.add({kGamma, extra, kRunningMean, kRunningVar}).op.stats = AXN_STATS_RUNNING;
        c.operands.at(kRunningVar).data = {kNormal, 0.01, 0.001};
        if (random.one_in(3)) c.op.activation = AXN_RELU;
        if (random.one_in(2)) c.operands.at(kDx).in_place_of = kDy;
        const bool reads_x = extra == kDgamma || c.op.activation == AXN_RELU;
        if (!reads_x) c.poison = {kInf, kNan};
        if (sampled()) expect_right(c, random.pick({1, 3}));
      }
    }
  }
}

TEST_CASE("backward over leading channels is right at the ends of bundles and pieces", "[loops]") {
  Random random(15);
  for (const int64_t channels : {3, 8, 9, 24, 25, 49, 96}) {
    for (const int64_t pixels : {17, 64, 127, 128, 129, 255, 256, 257, 600}) {
      const axn_op op = random.pick({axn_layer_norm(1, kEps), axn_rms_norm(1, kEps)});
      Case c = Case::plain(kBackward, op, {pixels, channels}, any_type(random), {1, 0});
      c.add({kGamma});
      for (const Role role : {kDgamma, kDbeta, kDsum}) {
        if (!random.one_in(3)) c.add({role});
      }
      if (random.one_in(2)) c.add({kMean, kRstd});
      check_with_variations(c, pixels >= 64 ? "by-column" : "", random);
    }
  }
}

TEST_CASE("masked leading channels in bf16 are right, with no groups of vectors", "[loops]") {
  Random random(23);
  for (const Function function : {kForward, kBackward}) {
    for (const int64_t pixels : {64, 100, 256, 270}) {
      Case c = Case::plain(function, axn_layer_norm(1, kEps), {pixels, 40}, AXN_BF16, {1, 0});
      c.add({kGamma, kMask, function == kForward ? kBeta : kDgamma});
      check_with_variations(c, "by-column", random);
    }
  }
}

TEST_CASE("a mean that moves from round to round costs no accuracy", "[loops]") {
  constexpr int64_t kRows = 4096, kChannels = 128, kRound = 512;
  // From steps that seldom need a second pass to ones that often do.
  for (const Real step : {0.3, 0.45, 1.0, 1e4}) {
    const axn_dtype dtype = step == 1 ? AXN_F64 : AXN_F32;
    Random random(9);
    Values x = generate({}, kRows * kChannels, AXN_F64);
    for (int64_t channel = 0; channel < kChannels; ++channel) {
      const Real far = random.pick<Real>({0, 1e6});
      Real mean = far;
      for (int64_t row = 0; row < kRows; ++row) {
        if (row % kRound == 0) mean += step * random.pick({-1, 0, 1, 1});
        x[row * kChannels + channel] += mean;
      }
    }
    Case c = Case::plain(kForward, axn_batch_norm(1, kEps), {kRows, kChannels}, dtype);
    expect_plan(c.set(kX, x).add({kMean, kRstd}), "by-column pilots");
    if (sampled()) expect_right(c);
  }
}

TEST_CASE("folded rows are right at every remainder", "[loops]") {
  Random random(7);
  for (const int64_t channels : {2, 3, 5}) {
    for (int64_t rows = 3000; rows < 3070; rows += random.pick({1, 2, 5})) {
      for (const Function function : kFunctions) {
        Case c = Case::plain(function, axn_batch_norm(1, kEps), {rows, channels});
        if (function == kBackward) c.add({kGamma, kDgamma, kDbeta});
        check_with_variations(c, "by-column folded", random);
      }
    }
  }
}

TEST_CASE("rows that are folded into cache lines are right, in every type", "[loops]") {
  Random random(34);
  for (const auto& [channels, dtype] : {std::pair<int64_t, axn_dtype>{72, AXN_BF16},
                                        {144, AXN_BF16},
                                        {120, AXN_F16},
                                        {200, AXN_F32}}) {
    for (const int64_t rows : {800, 803}) {
      for (const axn_op& op : {axn_batch_norm(1, kEps), axn_group_norm(1, 4, kEps)}) {
        for (const Function function : {kForward, kBackward}) {
          Case c = Case::plain(function, op, {1, channels, rows}, dtype, {0, 2, 1});
          c.add({kGamma, function == kForward ? kBeta : kDgamma});
          check_with_variations(c, dtype == AXN_F32 ? "by-column folded" : "", random);
          const axn::Kernels& best = **axn::available_kernels();
          if (best.has_loops(axn::Type::kF16) && best.lanes(axn::Type::kF32) <= 16) {
            INFO(describe(c));
            CHECK(print_plan(Trial(c).call, best).find("folded") != std::string::npos);
          }
        }
      }
    }
  }
}

TEST_CASE("large tensors are right when they are cut into whole cache lines", "[loops]") {
  Random random(11);
  const axn_op batch = axn_batch_norm(1, kEps);
  for (const Function function : {kForward, kBackward}) {
    const Role parameter = function == kForward ? kBeta : kDgamma;
    check_with_variations(Case::plain(function, batch, {8001, 204}).add({kGamma, parameter}),
                          "by-column folded", random);
    check_with_variations(Case::plain(function, batch, {33, 1001, 49}).add({kGamma, parameter}),
                          "by-column spare-slots", random);
  }
}

TEST_CASE("groups are right on maps of every size", "[loops]") {
  Random random(4);
  for (const auto& [groups, channels] :
       {std::pair<int64_t, int64_t>{1, 5}, {3, 2}, {32, 10}, {2, 256}}) {
    for (const int64_t map : {4, 16, 49, 196, 300}) {
      for (const Function function : {kForward, kBackward}) {
        Case c = Case::plain(function, axn_group_norm(1, groups, kEps), {2, groups * channels, map},
                             any_type(random));
        c.add({kGamma, kBeta});
        if (random.one_in(2)) c.add({kMean, kRstd});
        if (function == kBackward) c.add({kDgamma, kDbeta});
        if (random.one_in(3)) c.operands.at(kGamma).layout.dtype = AXN_BF16;
        if (random.one_in(3)) c.op.activation = AXN_SILU;
        check_with_variations(c, map >= 196 ? "by-row" : "", random);
      }
    }
  }
}

TEST_CASE("channels-last groups are right, however many of them share a vector", "[loops]") {
  Random random(24);
  for (const int64_t groups : {3, 8, 15, 16, 17, 33, 70}) {
    for (const int64_t channels : {2, 3, 4, 5, 7, 8, 9, 17}) {
      for (const Function function : {kForward, kBackward}) {
        Case c = Case::plain(function, axn_group_norm(1, groups, kEps), {2, groups * channels, 40},
                             any_type(random), {0, 2, 1});
        c.add({kGamma, kBeta});
        if (function == kBackward) c.add({kDgamma, kDbeta});
        check_with_variations(c, groups >= 8 && channels < 8 ? "by-column spare-slots" : "",
                              random);
      }
    }
  }
}

TEST_CASE("small images are right as the panels of one tile", "[loops]") {
  Random random(31);
  for (const int64_t channels : {32, 60, 64, 94}) {
    for (const int64_t pixels : {16, 25, 49}) {
      for (const axn_op& op : {axn_instance_norm(1, kEps), axn_group_norm(1, channels / 2, kEps)}) {
        for (const Function function : kFunctions) {
          const Shape shape = {random.pick({23, 40, 41}), channels, pixels};
          Case c = Case::plain(function, op, shape, any_type(random), {0, 2, 1});
          if (function != kMeanVar) c.add({kGamma, kBeta});
          if (function == kBackward) c.add({kDgamma, kDbeta});
          if (function != kMeanVar && random.one_in(2)) c.add({kMean, kRstd});
          if (function != kMeanVar && random.one_in(3)) {
            c.add({function == kForward ? kPostAdd : kDsum}).op.activation = AXN_RELU;
          }
          check_with_variations(c, "", random);
        }
      }
    }
  }
  for (const Function function : {kForward, kBackward}) {
    expect_plan(
        Case::plain(function, axn_group_norm(1, 16, kEps), {40, 32, 25}, AXN_F32, {0, 2, 1}),
        "panels !staged:x");
  }
}

TEST_CASE("short groups are right where their channels share a vector", "[loops]") {
  Random random(35);
  for (const int64_t channels : {2, 4, 8, 16}) {
    for (const int64_t pixels : {1, 2, 7, 8, 9, 13, 16, 17, 20, 21}) {
      const int64_t groups = random.pick({9, 16, 23});
      const Shape shape = {random.pick({1, 3, 37}), groups * channels, pixels};
      Case c = Case::plain(kForward, axn_group_norm(1, groups, kEps), shape, any_type(random),
                           {0, 2, 1});
      c.add({kGamma, kBeta, kMean, kRstd});
      c.op.kind = random.pick({AXN_STANDARD, AXN_STANDARD, AXN_RMS, AXN_L2});
      c.op.activation =
          random.pick<axn_activation>({AXN_NO_ACTIVATION, AXN_NO_ACTIVATION, AXN_RELU, AXN_SILU});
      if (random.one_in(4)) c.add({kResidual});
      check_with_variations(c, "", random);
    }
  }
  const Case c =
      Case::plain(kForward, axn_group_norm(1, 32, kEps), {50, 64, 9}, AXN_F32, {0, 2, 1});
  check_with_variations(Case(c).add({kGamma}), "short-sets spare-slots panels", random);
}

TEST_CASE("panels are right with gaps between them, and parameters of any shape", "[loops]") {
  Random random(32);
  const int64_t axis = 1;
  for (const int64_t rows : {12, 30}) {
    const Shape shapes[] = {{1, rows, 1}, {1, 1, 46}, {50, 1, 46}, {1, rows, 46}, {50, 1, 1}};
    for (const Shape& gamma : shapes) {
      for (const Function function : {kForward, kBackward}) {
        Case c = Case::plain(function, axn_norm_over(&axis, 1, kEps), {50, rows, 46});
        c.operands.at(kX).layout.strides = {rows * 47 + 5, 47, 1};
        c.add({kGamma, function == kForward ? kBeta : kDgamma});
        for (const Role role : {kGamma, function == kForward ? kBeta : kDgamma})
          c.operands.at(role).layout = dense(gamma);
        check_with_variations(c, rows == 30 && gamma[1] * gamma[2] == rows ? "panels" : "", random);
      }
    }
  }
}

TEST_CASE("panels keep their sums from block to block", "[loops]") {
  Random random(34);
  const int64_t axes[] = {0, 2};
  for (const Function function : {kForward, kBackward}) {
    Case c = Case::plain(function, axn_norm_over(axes, 2, kEps), {2, 40, 41, 46});
    check_with_variations(c, "panels blocks=2", random);
  }
}

TEST_CASE("gradients of any shape are right beside a gamma of another", "[loops]") {
  Random random(25);
  for (const auto& [rows, cols] : {std::pair<int64_t, int64_t>{5, 200}, {70, 130}, {600, 256}}) {
    const Shape shapes[] = {{1, 1}, {1, cols}, {rows, 1}, {rows, cols}};
    for (const Shape& gamma : shapes) {
      for (const Shape& beta : shapes) {
        const int64_t axis = random.pick({0, 1});
        Case c =
            Case::plain(kBackward, axn_norm_over(&axis, 1, kEps), {rows, cols}, any_type(random));
        c.add({kGamma, kDgamma, kBeta, kDbeta});
        for (const Role role : {kGamma, kDgamma}) c.operands.at(role).layout = dense(gamma);
        for (const Role role : {kBeta, kDbeta}) c.operands.at(role).layout = dense(beta);
        if (random.one_in(2)) c.op.activation = AXN_RELU;
        check_with_variations(c, "", random);
      }
    }
  }
}

TEST_CASE("a block of one element has no spans", "[loops]") {
  for (const Function function : kFunctions) {
    expect_right(Case::plain(function, axn_group_norm(1, 1, kEps), {1, 1, 1}));
    expect_right(Case::plain(function, axn_batch_norm(1, kEps), {1, 1}));
  }
}

}  // namespace
}  // namespace axn_test
