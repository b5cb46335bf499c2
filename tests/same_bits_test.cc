// Threads, pools, alignment and batching never change a bit.
#include "harness.h"
#include "pool.h"
#include "support/activations.h"
#include "support/hard_data.h"
#include "support/sets.h"

namespace axn_test {
namespace {

void check_thread_counts(const Case& c) {
  const Trial trial(c);
  for (const char* isa : isa_names()) {
    const Bits alone = bits_after(trial, exec_on(isa, 1));
    for (const int32_t threads : {2, 3, 7, 64}) {
      INFO(threads << " threads on " << isa << " in " << describe(c));
      expect_no_fault(differences(bits_after(trial, exec_on(isa, threads)), alone));
    }
  }
}

TEST_CASE("same bits at any thread count", "[same_bits]") {
  for (const Case& c : threaded_cases()) check_thread_counts(c);
  for (const Function function : kFunctions) {
    for_random_cases(function, kMedium, 20, check_thread_counts);
    for_random_cases(function, kLarge, 4, check_thread_counts);
  }
}

TEST_CASE("same bits at any thread count, with every fusion and type", "[same_bits]") {
  for (const Function function : kFunctions) {
    for (const axn_op& op : {axn_layer_norm(1, kEps), axn_batch_norm(1, kEps)}) {
      if (sampled()) check_thread_counts(with_all_fusions(Case::plain(function, op, {301, 270})));
    }
  }
  for (const Shape& shape : {Shape{301, 270}, {1, 100'003}}) {
    Case c = Case::plain(kForward, axn_rms_norm(1, kEps), shape);
    if (sampled()) check_thread_counts(c.retype(kY, AXN_I8).add({kYScale}));
    c = Case::plain(kMeanVar, axn_layer_norm(1, kEps), shape, AXN_I16).retype(kVar, AXN_F64);
    c.operands.at(kX).data.spread = 9000;
    if (sampled()) check_thread_counts(c);
  }
}

TEST_CASE("same bits where threads share a tile of whole rows", "[same_bits]") {
  Random random(6);
  for (int64_t i = 0; i < scaled(24); ++i) {
    const int64_t width = random.pick({20, 64, 100, 768, 4096, 9000});
    const int64_t rows = random.between(150'000, 330'000) / width;
    Case c = Case::plain(kForward, (random.one_in(3) ? axn_rms_norm : axn_layer_norm)(1, kEps),
                         {rows, width}, random.pick<axn_dtype>({AXN_F32, AXN_BF16, AXN_F64}),
                         random.one_in(6) ? Shape{1, 0} : Shape{});
    c.add({kGamma, kRstd}).operands.at(kX).data = {kNormal, random.pick({0.0, 0.33, 5.0})};
    if (random.one_in(3)) c.add({kResidual, kSum}).operands.at(kSum).in_place_of = kResidual;
    if (random.one_in(4)) c.op.activation = random.pick({AXN_RELU, AXN_SILU});
    if (random.one_in(4)) c.poison = {1e30, kNan};
    if (random.one_in(3)) {
      c.add({kMask}).operands.at(kMask).layout = dense({rows, 1}, AXN_BOOL);
      c.operands.at(kMask).data = {kStep, 0, 1, 0.6, 0, rows / 3};
    }
    check_thread_counts(c);
  }
}

// Most channels are noise. A few lie far from 0, and a few jump from one stretch to the next.
Values straying_images(const Shape& shape, Random& random) {
  const int64_t pixels = shape[2] * shape[3];
  Values x = generate({}, elements_in(shape), AXN_F32);
  for (int64_t channel = 0; channel < shape[1]; ++channel) {
    const Real centre = random.one_in(8) ? random.pick({6, 3000}) : 0;
    const Real jump = random.one_in(5) ? 100 : 0;
    const int64_t stretch = random.pick({pixels, pixels / 5 + 1, 3 * pixels});
    Real level = 0;
    for (int64_t i = 0; i < shape[0] * pixels; ++i) {
      if (i % stretch == 0) level = centre + (random.one_in(4) ? jump * random.normal() : 0);
      x[(i / pixels * shape[1] + channel) * pixels + i % pixels] += level;
    }
  }
  return x;
}

TEST_CASE("images of which some need a second try are right on any threads", "[same_bits]") {
  Random random(4);
  for (int64_t i = 0; i < scaled(40); ++i) {
    const int64_t groups = random.between(2, 40), channels = groups * random.between(1, 4);
    const int64_t height = random.between(2, 30), width = random.between(2, 30);
    const int64_t images = random.between(1, 1 + 150'000 / (channels * height * width));
    const axn_op op = random.pick(
        {axn_batch_norm(1, kEps), axn_group_norm(1, groups, kEps), axn_instance_norm(1, kEps)});
    Case c = Case::plain(random.pick_from(kFunctions), op, {images, channels, height, width},
                         random.pick<axn_dtype>({AXN_F32, AXN_F32, AXN_BF16, AXN_F16}),
                         random.pick({Shape{}, kChannelsLast}));
    if (c.function != kMeanVar) c.add({kGamma, kMean, kRstd});
    if (c.function == kBackward) c.add({kDgamma, kDbeta});
    if (c.function == kForward && random.one_in(4)) c.add({kResidual, kSum});
    c.set(kX, straying_images(c.shape(), random));
    expect_right(c);
    check_thread_counts(c);
  }
}

TEST_CASE("same bits where threads share the rows of several tiles", "[same_bits]") {
  for (const Function function : {kForward, kBackward}) {
    Case c = Case::plain(function, axn_batch_norm(1, kEps), {1024, 1100});
    c.add({kGamma, kRunningMean, kRunningVar}).add({function == kForward ? kBeta : kDgamma});
    c.operands.at(kRunningVar).data = {kNormal, 4, 0.1};
    if (sampled()) check_thread_counts(c);
    c.op.stats = AXN_STATS_RUNNING;
    if (sampled()) check_thread_counts(c);
  }
}

// On one thread these skip the plan.
TEST_CASE("same bits for rows that about fill L2, at any thread count", "[same_bits]") {
  Random random(7);
  for (const Shape& shape : {Shape{256, 224}, {197, 384}, {129, 1001}, {48, 4096}, {12, 16'384}}) {
    for (const axn_kind kind : {AXN_STANDARD, AXN_RMS, AXN_L2}) {
      for (const axn_dtype dtype : {AXN_F32, AXN_BF16, AXN_F16}) {
        Case c = Case::plain(kForward, axn_layer_norm(1, kEps), shape, dtype).add({kRstd});
        c.op.kind = kind;
        if (!random.one_in(4)) c.retype(kGamma, random.pick<axn_dtype>({AXN_F32, dtype}));
        if (c.has(kGamma) && random.one_in(3)) c.op.gamma_offset = 1;
        if (random.one_in(2)) c.add({kBeta});
        if (random.one_in(3)) c.add({kResidual, kSum});
        c.operands.at(kX).data.centre = random.pick({0, 0, 3});
        c.poison = {random.pick<Real>({0, 1e30, kNan})};
        if (sampled()) check_thread_counts(c);
      }
    }
  }
}

TEST_CASE("same moments at any thread count, on OpenMP or a pool", "[same_bits]") {
  for (const Case& c : threaded_cases()) {
    const Trial trial(c);
    const int64_t sets = Sets(c.op, c.shape()).count();
    const auto moments_on = [&](const axn_exec& exec) {
      std::vector<axn_moments> moments(sets, {3, 0.5, 0, 2});
      REQUIRE(axn_accumulate(&c.op, trial.call.find(kX), nullptr, moments.data(), sets, &exec) ==
              AXN_OK);
      return std::string(reinterpret_cast<const char*>(moments.data()), sets * sizeof(axn_moments));
    };
    Pool pool(run_in_reverse);
    const std::string alone = moments_on(exec_on(nullptr, 1));
    CHECK((moments_on(exec_on(nullptr, 7)) == alone));
    CHECK((moments_on(pool.exec(3)) == alone));
  }
}

void check_alignments(const Case& given) {
  Case c = given;
  std::map<std::string, Bits> aligned;
  for (int64_t shift = 0; shift < 32; ++shift) {  // a cache line of 16-bit elements
    for (auto& [role, operand] : c.operands) {
      operand.placement = {Guard::kNone, shift * (2 * role + 1) % 32};
    }
    const Trial trial(c);
    for (const char* isa : isa_names()) {
      const Bits bits = bits_after(trial, exec_on(isa));
      const std::string report = differences(bits, aligned.emplace(isa, bits).first->second);
      expect_no_fault(report.empty() ? report : report + "on " + isa + " in " + describe(c));
    }
  }
}

TEST_CASE("same bits at every alignment", "[same_bits]") {
  for (const Function function : kFunctions) {
    for_random_cases(function, kSmall, 40, check_alignments);
    for_random_cases(function, kMedium, 6, check_alignments);
  }
}

void check_rows_alone(const Case& c, bool slices_parameters = false) {
  const Trial batch(c);
  const int64_t rows = c.shape()[0];
  for (const char* isa : isa_names()) {
    INFO("on " << isa << " in " << describe(c));
    const axn_exec exec = exec_on(isa, 3);
    const Bits together = bits_after(batch, exec);
    batch.reset();
    for (int64_t row = 0; row < rows; ++row) {
      Call alone = batch.call;
      for (auto& [role, view] : alone.views) {
        if (slices_parameters || !is_parameter(role)) view = slice(view, 0, row, row + 1);
      }
      REQUIRE(alone.run(&exec) == AXN_OK);
    }
    expect_no_fault(differences(batch.bits(), together));
  }
}

// With every fusion, but for what adds up over the rows.
Case fused_in_rows(const Case& plain, Choices& choices) {
  Case c = with_all_fusions(plain);
  c.op.activation = choices.pick_from(kActivations);
  c.op.skip_nan = choices.pick({0, 1});
  c.operands.at(kX).holes = choices.pick({0.0, 0.01});
  for (const Role role : {kDgamma, kDbeta}) c.operands.erase(role);
  if (c.function == kBackward || choices.one_in(2)) return c;
  return c.retype(kY, choices.pick({AXN_I8, AXN_F8_E4M3})).add({kYScale});
}

TEST_CASE("a row has the same bits alone as in a batch", "[same_bits]") {
  Random random(1);
  Shape widths = tail_lengths();
  widths.insert(widths.end(), {768, 4096, 4099, 8192, 16'384, 16'385, 70'001});
  for (const int64_t width : widths) {
    for (const Function function : {kForward, kBackward}) {
      for (const axn_op& op : {axn_layer_norm(1, kEps), axn_rms_norm(1, kEps)}) {
        const int64_t rows = width > 5000 ? 3 : random.pick({2, 9, 37});
        Case c = Case::plain(function, op, {rows, width},
                             random.pick<axn_dtype>({AXN_F32, AXN_F32, AXN_BF16, AXN_F64}));
        if (random.one_in(2)) c.add({kGamma, kBeta, kMean, kRstd});
        if (function == kForward && random.one_in(4))
          c.retype(kY, random.pick<axn_dtype>({AXN_BF16, AXN_F16}));
        if (random.one_in(4)) c = fused_in_rows(c, random);
        // One row needs special care, and its neighbours must not notice.
        c.poison = {random.pick<Real>({0, 1e30, 1e6, kNan})};
        c.operands.at(kX).data.centre = random.pick({0, 3, 1000});
        if (sampled()) check_rows_alone(c);
      }
    }
  }
}

TEST_CASE("many rows without a gamma are right, and the same alone", "[same_bits]") {
  Random random(3);
  for (const int64_t width : {40, 128, 1000}) {
    for (const axn_dtype dtype : {AXN_F32, AXN_BF16, AXN_F16}) {
      Case c = Case::plain(kForward, axn_rms_norm(1, kEps), {60'000 / width, width}, dtype);
      c.op.kind = random.pick<axn_kind>({AXN_RMS, AXN_L2});
      c.poison = {-0.0, kNan, dtype == AXN_F16 ? 6e4 : 1e30};
      if (!sampled()) continue;
      expect_right(c);
      check_rows_alone(c);
    }
  }
}

TEST_CASE("a 16-bit row with a step after it is right, and the same alone", "[same_bits]") {
  Random random(2);
  for (const int64_t width : {16, 100, 768, 4096, 6001}) {
    for (const axn_dtype x : {AXN_BF16, AXN_F16}) {
      for (const axn_dtype y : {AXN_F32, AXN_BF16, AXN_F16, AXN_I8, AXN_F8_E4M3}) {
        const axn_op op = random.one_in(2) ? axn_layer_norm(1, kEps) : axn_rms_norm(1, kEps);
        Case c = Case::plain(kForward, op, {16'384 / width + 1, width}, x).retype(kY, y);
        if (!random.one_in(3)) c.add({kGamma, kRstd}).op.gamma_offset = random.pick({0, 1});
        if ((y == AXN_I8 || y == AXN_F8_E4M3) && random.one_in(2)) c.add({kYScale});
        c.op.activation = x == y ? AXN_SILU : random.pick_from(kActivations);
        if (x == y) c.operands.at(kY).in_place_of = kX;
        if (x == AXN_BF16) c.poison = {random.pick<Real>({0, 1e30, kNan})};
        if (!sampled()) continue;
        check_rows_alone(c);
        c.operands.erase(kRstd), c.operands.erase(kYScale);
        for (const Role role : {kX, kY})
          c.operands.at(role).layout = dense({2, width}, role == kX ? x : y);
        expect_right(c);
      }
    }
  }
}

TEST_CASE("a row's pivot does not depend on the rows before it", "[same_bits]") {
  for (const int64_t width : {40, 96, 300, 768, 2100}) {
    for (const axn_dtype dtype : {AXN_F32, AXN_BF16}) {
      // Runs of rows far from 0, near it, and at about the distance where 0 stops being a pivot.
      Random random(width);
      Values x = generate({}, 150 * width, AXN_F64);
      Real mean = 0;
      for (size_t i = 0; i < x.size(); ++i) {
        if (i % width == 0 && random.one_in(12))
          mean = random.pick<Real>({0, 0.35, 0.5, 0.6, 1, 30});
        x[i] += mean;
      }
      Case c = Case::plain(kForward, axn_layer_norm(1, kEps), {150, width}, dtype);
      c.set(kX, x).add({kGamma, kBeta, kMean, kRstd});
      if (!sampled()) continue;
      expect_right(c);
      check_rows_alone(c);
      check_rows_alone(c.add({kResidual, kSum}));
    }
  }
}

TEST_CASE("rows whose squares add up to 0 are right, and the same alone", "[same_bits]") {
  // The even and the odd elements of a row. Tiny ones only look like padding.
  const std::pair<Real, Real> flats[] = {{0, 0},       {-0.0, -0.0},   {0.7, 0.7},
                                         {3e38, 3e38}, {1e-30, 1e-30}, {1e-30, -1e-30},
                                         {0, 0x1p-149}};
  Random random(2);
  for (const int64_t width : {24, 64, 100, 300, 768}) {
    for (const double eps : {kEps, 0.0, 1e-40}) {
      for (const axn_op& op : {axn_layer_norm(1, eps), axn_rms_norm(1, eps)}) {
        Values x = generate({kNormal, random.pick({0.0, 5.0})}, 40 * width, AXN_F32);
        for (int64_t row = 0; row < 40; row += random.pick({1, 1, 6})) {
          const auto [even, odd] = flats[random.pick({0, 0, 0, 1, 2, 3, 4, 5, 6})];
          for (int64_t i = 0; i < width; ++i) x[row * width + i] = i % 2 == 0 ? even : odd;
        }
        Case c = Case::plain(kForward, op, {40, width}).set(kX, x).add({kGamma, kMean, kRstd});
        if (random.one_in(2)) c.add({kBeta});
        if (!sampled()) continue;
        expect_right(c);
        check_rows_alone(c);
      }
    }
  }
}

// The row kernel carries guesses from row to row, which rows of one family never put to the test.
Values unlike_rows(Choices& choices, int64_t rows, int64_t width, axn_dtype dtype) {
  Values x;
  Data data;
  for (int64_t row = 0; row < rows; ++row) {
    if (!choices.one_in(4)) {
      data = {kNormal, choices.pick({0.0, 0.35, 1.0, 10.0})};
      if (choices.one_in(4)) data = {kConstant, choices.pick({0.0, 0.0, 0.7, 1e-30})};
      if (choices.one_in(8)) data = choose_hard_data(choices, {width}, dtype);
    }
    data.seed = row + 1;
    const Values more = generate(data, width, dtype);
    x.insert(x.end(), more.begin(), more.end());
  }
  return x;
}

TEST_CASE("rows of unlike data are right, and the same alone", "[same_bits]") {
  Random random(3);
  for (int64_t i = 0; i < scaled(300); ++i) {
    const int64_t width = random.pick({9, 32, 64, 100, 200, 300, 768, 2100});
    const int64_t rows = width > 300 ? 7 : random.pick({7, 37});
    const auto dtype = random.pick<axn_dtype>({AXN_F32, AXN_F32, AXN_BF16, AXN_F16, AXN_F64});
    Case c = Case::plain(kForward, axn_layer_norm(1, random.pick({kEps, kEps, 0.0})), {rows, width},
                         dtype);
    c.op.kind = random.pick<axn_kind>({AXN_STANDARD, AXN_STANDARD, AXN_RMS, AXN_L2});
    c.set(kX, unlike_rows(random, rows, width, dtype));
    for (const Role role : {kGamma, kBeta, kMean, kRstd}) {
      if (random.one_in(2)) c.add({role});
    }
    if (random.one_in(5)) c.op.activation = AXN_RELU;
    if (random.one_in(5)) c.set(kResidual, {0}).add({kSum});
    if (random.one_in(3)) c.operands.at(kY).in_place_of = kX;
    expect_right(c, 1);
    check_rows_alone(c);
  }
}

TEST_CASE("one odd row may come anywhere among many short ones", "[same_bits]") {
  Random random(4);
  for (int64_t width = 33; width <= 256; width += random.pick({5, 11, 15})) {
    for (const axn_op& op : {axn_layer_norm(1, kEps), axn_rms_norm(1, kEps)}) {
      const auto dtype = random.pick<axn_dtype>({AXN_F32, AXN_F32, AXN_BF16, AXN_F16});
      const int64_t rows = random.pick({64, 65, 71, 77, 150});
      // In the first batches, in the last ones, in between, or past the end.
      const auto odd = random.pick<int64_t>({0, 9, 16, 39, rows - 9, rows - 1, rows});
      const Real added = random.pick<Real>({2, 1e30, kNan});
      Values x = generate({}, rows * width, AXN_F64);
      for (int64_t i = 0; i < rows * width; ++i) x[i] += i / width == odd ? added : 0;
      Case c = Case::plain(kForward, op, {rows, width}, dtype).set(kX, x);
      c.add({kGamma, kMean, kRstd});
      if (op.kind == AXN_STANDARD) c.add({kBeta});
      if (random.one_in(2)) c.operands.at(kY).in_place_of = kX;
      if (!sampled()) continue;
      expect_right(c, 1);
      check_rows_alone(c);
    }
  }
}

// The rows after it take another loop than they do alone.
TEST_CASE("one odd row may come anywhere among f32 rows of whole groups", "[same_bits]") {
  Random random(6);
  for (const int64_t width : {192, 256, 448, 512, 960, 1984}) {
    for (const axn_op& op : {axn_layer_norm(1, kEps), axn_rms_norm(1, kEps)}) {
      for (const int64_t rows : {2, 3, 4, 7}) {
        for (int64_t odd = 0; odd <= rows; ++odd) {
          const Real added = random.pick<Real>({2, 1e30, kNan});
          Values x = generate({}, rows * width, AXN_F64);
          for (int64_t i = 0; i < rows * width; ++i) x[i] += i / width == odd ? added : 0;
          Case c = Case::plain(kForward, op, {rows, width}).set(kX, x).add({kGamma});
          c.retype(kMean, AXN_F64).retype(kRstd, AXN_F64);
          if (op.kind == AXN_STANDARD) c.add({kBeta});
          if (random.one_in(2)) c.operands.at(kY).in_place_of = kX;
          if (!sampled()) continue;
          expect_right(c, 1);
          check_rows_alone(c);
        }
      }
    }
  }
}

TEST_CASE("RMS and L2 norm take no pivot after a row that needs care", "[same_bits]") {
  for (const int64_t width : {100, 768, 2100}) {
    for (const axn_kind kind : {AXN_RMS, AXN_L2}) {
      for (const Real size : {0.0, 1e-30, 1e-20, 1e18, 1e30}) {
        Values x = generate({kNormal, 10}, 6 * width, AXN_F32);
        for (int64_t i = width; i < 2 * width; ++i) x[i] *= size;
        Case c = Case::plain(kForward, axn_rms_norm(1, kEps), {6, width}).set(kX, x).add({kBeta});
        c.op.kind = kind;
        expect_right(c);
        check_rows_alone(c);
      }
    }
  }
}

TEST_CASE("rows keep their bits beside a mask or a residual that broadcasts", "[same_bits]") {
  for (const Shape& shape : {Shape{6, 3, 40}, {24, 2, 300}, {5, 4, 600}}) {
    for (const axn_dtype dtype : {AXN_F32, AXN_BF16}) {
      for (const Role role : {kMask, kResidual}) {
        Case c =
            Case::plain(kForward, axn_layer_norm(1, kEps), shape, dtype).add({kMean, kRstd, role});
        c.operands.at(kX).data.centre = 3;
        for (const Role saved : {kMean, kRstd})
          c.operands.at(saved).layout = dense({shape[0], shape[1]}, AXN_F64);
        Layout& layout = c.operands.at(role).layout;
        layout = dense({shape[0], 1, role == kMask ? 1 : shape[2]}, layout.dtype);
        if (sampled()) check_rows_alone(c);
      }
    }
  }
}

TEST_CASE("a short row with a gamma of its own has the same bits alone", "[same_bits]") {
  for (const int64_t width : {3, 7, 13, 40}) {
    for (const Function function : {kForward, kBackward}) {
      for (const int64_t gammas : {int64_t{1}, width}) {
        Case c = Case::plain(function, axn_layer_norm(1, kEps), {50, width}).add({kGamma});
        c.operands.at(kGamma).layout = dense({50, gammas}, AXN_F32);
        if (sampled()) check_rows_alone(c, /*slices_parameters=*/true);
      }
    }
  }
}

TEST_CASE("a row without a gradient has the same zeros beside an extreme one", "[same_bits]") {
  for (const int64_t width : {40, 300}) {
    Case c = Case::plain(kBackward, axn_rms_norm(1, kEps), {20, width}).add({kGamma});
    c.set(kDy, Values(20 * width, 0)).poison = {1e38};
    if (sampled()) check_rows_alone(c);
  }
}

TEST_CASE("a pool gives OpenMP's bits, however it runs the tasks", "[pool]") {
  for (const Case& c : threaded_cases()) {
    INFO(describe(c));
    Trial trial(c);
    expect_no_fault(trial.fault(exec_on(nullptr, 2)));
    const Bits expected = trial.bits();
    for (const auto schedule : {run_in_order, run_in_reverse, run_concurrently}) {
      for (const int32_t threads : {1, 2, 7, 64}) {
        Pool pool(schedule);
        expect_no_fault(differences(bits_after(trial, pool.exec(threads)), expected));
        CHECK(pool.most_tasks() <= threads);
        // Even one long row or three channels must spread.
        if (threads > 1) CHECK(pool.most_tasks() > 1);
      }
    }
  }
}

TEST_CASE("random cases are right on a concurrent pool", "[pool]") {
  for (const Function function : kFunctions) {
    for_random_cases(function, {60'000, 150'000}, 5, [](const Case& c) {
      INFO(describe(c));
      Pool pool(run_concurrently);
      expect_no_fault(Trial(c).fault(pool.exec(5)));
    });
  }
}

// Rounding to f32 would hide a change in the order of additions that are done in f64.
TEST_CASE("f64 parameter gradients do not depend on the order of tasks", "[same_bits]") {
  const int64_t shape[] = {40000, 8};
  std::vector<double> values(shape[0] * shape[1] + 1);
  for (size_t i = 0; i < values.size(); ++i) values[i] = static_cast<double>(i * i % 1009) / 7;
  const axn_tensor x = axn_dense(&values[0], AXN_F64, 2, shape);
  const axn_tensor dy = axn_dense(&values[1], AXN_F64, 2, shape);
  for (const axn_op& op : {axn_batch_norm(1, kEps), axn_layer_norm(1, kEps)}) {
    const auto dgamma_on = [&](const axn_exec& exec) {
      std::vector<double> sums(shape[1]);
      const axn_tensor dgamma = axn_dense(sums.data(), AXN_F64, 1, &shape[1]);
      axn_backward_args args{};
      args.x = &x;
      args.dy = &dy;
      args.dgamma = &dgamma;
      REQUIRE(axn_backward(&op, &args, &exec) == AXN_OK);
      return sums;
    };
    Pool pool(run_in_reverse);
    CHECK(dgamma_on(pool.exec(4)) == dgamma_on(exec_on(nullptr, 1)));
  }
}

}  // namespace
}  // namespace axn_test
