// A poor pivot costs time and no accuracy, so only counting the passes shows that samples work.
#include "engine/planned.h"
#include "run/schedule.h"
#include "support/compare.h"

namespace axn_test {
namespace {

const axn::Kernels* real_kernels;
int64_t summed_elements;

void counted_sums(const axn::Block& block, axn::ColumnSums& totals) {
  summed_elements += block.rows * block.cols;
  real_kernels->sum_deviations(block, totals);
}

int64_t count_summed(const Trial& trial, axn::Kernels kernels) {
  kernels.sum_deviations = counted_sums;
  summed_elements = 0;
  trial.reset();
  axn::Problem problem = problem_of(trial.call);
  REQUIRE(axn::execute(problem, kernels, exec_on(kernels.name, 1), axn::Streaming::kIfItPays) ==
          AXN_OK);
  return summed_elements;
}

// A pilot that sums adds up to this share of the elements.
void expect_summed_once(const Case& c, double pilot = 0) {
  const Trial trial(c);
  for (const axn::Kernels* const* isa = axn::available_kernels(); *isa != nullptr; ++isa) {
    if (!(*isa)->has_loops(problem_of(trial.call).views[axn::kX].type)) continue;
    INFO(print_plan(trial.call, **isa) << " on " << (*isa)->name);
    const int64_t summed = count_summed(trial, *(real_kernels = *isa));
    const int64_t elements = elements_in(c.shape());
    CHECK(summed >= elements);
    CHECK(static_cast<double>(summed - elements) <= pilot * static_cast<double>(elements));
  }
}

TEST_CASE("sets far from 0 are summed once", "[pivots]") {
  const axn_op batch = axn_batch_norm(1, kEps), group = axn_group_norm(1, 4, kEps);
  for (const axn_dtype dtype : {AXN_F32, AXN_BF16}) {
    for (Case c : {Case::plain(kForward, batch, {37, 150}, dtype),
                   Case::plain(kForward, batch, {250, 131}, dtype),
                   Case::plain(kForward, batch, {4, 19, 2000}, dtype),
                   Case::plain(kForward, group, {3, 16, 300}, dtype)}) {
      c.add({kGamma}).operands.at(kX).data.centre = 5;
      expect_summed_once(c);
    }
  }
}

TEST_CASE("a batch whose images differ in their means is summed once", "[pivots]") {
  for (const int64_t images : {2, 4, 8}) {
    Case c = Case::plain(kForward, axn_batch_norm(1, kEps), {images, 16, 784});
    Values x(elements_in(c.shape()));
    for (size_t i = 0; i < x.size(); ++i) {
      const size_t image = i / (x.size() / images);
      x[i] = static_cast<Real>(image + i % 2);
    }
    expect_summed_once(c.set(kX, x));
    c.add({kMask}).set(kMask, {1, 1, 1, 1, 0}).operands.at(kMask).layout =
        dense({images, 1, 784}, AXN_BOOL);
    expect_summed_once(c, 0.2);
  }
}

// Noise on a level that depends on the image, the channel, and the share of the image before it.
template <class Level>
Case with_levels(Case c, const Level& level) {
  const Shape shape = c.shape();
  const int64_t pixels = shape[2] * shape[3];
  Values x = generate({kNormal, 5}, elements_in(shape), AXN_F32);
  for (int64_t i = 0; i < elements_in(shape); ++i) {
    const Real share = static_cast<Real>(i % pixels) / static_cast<Real>(pixels);
    x[i] += level(i / pixels / shape[1], i / pixels % shape[1], share);
  }
  return c.set(kX, x);
}

TEST_CASE("samples come from many images, and from all over each", "[pivots]") {
  const axn_op batch = axn_batch_norm(1, kEps);
  const auto by_image = [](int64_t image, int64_t, Real) { return static_cast<Real>(image); };
  const auto by_place = [](int64_t, int64_t, Real share) { return 20 * share; };
  const Case small_maps = Case::plain(kForward, batch, {64, 32, 5, 5});
  expect_plan(small_maps, "by-column spare-slots");
  expect_summed_once(with_levels(small_maps, by_image), 0.13);
  const Case large_maps = Case::plain(kForward, batch, {8, 2, 64, 64});
  expect_plan(large_maps, "by-row spare-slots");
  expect_summed_once(with_levels(large_maps, by_place), 0.02);
  const Case pixels = Case::plain(kForward, batch, {32, 128, 14, 14}, AXN_F32, kChannelsLast);
  expect_plan(pixels, "by-column samples blocks=16");
  expect_summed_once(with_levels(pixels, by_image));
  expect_summed_once(
      with_levels(Case::plain(kMeanVar, axn_instance_norm(1, 0), {2, 8, 32, 32}), by_place));
}

// Spoils the pivots of a few sets: two neighbours, and the last.
void spoiled_samples(const axn::Block& block, int64_t size, double weight) {
  real_kernels->sample_pivots(block, size, weight);
  for (const int64_t slot : {int64_t{1}, int64_t{2}, block.slot_count() - 1})
    block.scales.row<float>(axn::kPivot)[slot] += 100;
}

// A prescale has all sets summed again.
int review_for_all(const axn::Norm& norm, const axn::Sets& sets, int64_t n, axn::Table earlier) {
  const int findings = real_kernels->review(norm, sets, n, earlier);
  return findings == 0 ? 0 : findings | axn::kPrescaled;
}

void expect_summed_apart(Case c, const std::string& plan) {
  c.add({kGamma, kBeta, kMean, kRstd});
  const Trial trial(c);
  for (const axn::Kernels* const* isa = axn::available_kernels(); *isa != nullptr; ++isa) {
    if (!(*isa)->has_loops(problem_of(trial.call).views[axn::kX].type)) continue;
    const std::string found = print_plan(trial.call, **isa);
    INFO(found << " on " << (*isa)->name);
    CHECK(found.find(plan) != std::string::npos);
    axn::Kernels kernels = *(real_kernels = *isa);
    kernels.sample_pivots = spoiled_samples;
    const int64_t apart = count_summed(trial, kernels);
    const Bits bits = trial.bits();
    kernels.review = review_for_all;
    const int64_t all = count_summed(trial, kernels), once = elements_in(c.shape());
    CHECK(differences(bits, trial.bits()).empty());
    CHECK(apart > once);
    CHECK(2 * (apart - once) < all - once);
  }
}

TEST_CASE("only the sets that stray are summed again, to the same bits", "[pivots]") {
  const axn_op batch = axn_batch_norm(1, kEps), group = axn_group_norm(1, 16, kEps);
  for (const axn_dtype dtype : {AXN_F32, AXN_BF16}) {
    expect_summed_apart(Case::plain(kForward, batch, {8, 64, 16, 16}, dtype), "by-row");
    expect_summed_apart(Case::plain(kForward, group, {1, 64, 16, 16}, dtype), "joined");
    expect_summed_apart(Case::plain(kForward, batch, {16, 125, 8, 8}, dtype, kChannelsLast),
                        "by-column");
    // A sample of every eighth image misses these.
    const Case maps = with_levels(Case::plain(kForward, batch, {64, 64, 5, 5}, dtype),
                                  [](int64_t image, int64_t channel, Real) {
                                    return channel % 61 == 2 && image % 2 == 0 ? 30 : 0;
                                  });
    expect_summed_apart(maps, "spare-slots");
    expect_right(maps);
  }
}

TEST_CASE("backward measures only the sets whose saved means are too coarse", "[pivots]") {
  const auto level = [](int64_t image, int64_t channel, Real) {
    return (channel == 17 || channel == 124 ? 1e5 : -5) + static_cast<Real>(image);
  };
  for (const Shape& order : {Shape{}, kChannelsLast}) {
    for (const axn_op& op : {axn_batch_norm(1, kEps), axn_instance_norm(1, kEps)}) {
      Case c = Case::plain(kBackward, op, {9, 125, 16, 17}, AXN_F32, order);
      c = with_levels(c.add({kGamma, kMean, kRstd, kDgamma, kDbeta}),
                      [&](int64_t image, int64_t channel, Real share) {
                        return level(op.sets == AXN_PER_CHANNEL ? image : 0, channel, share);
                      });
      expect_right(c);
      const Trial trial(c);
      for (const axn::Kernels* const* isa = axn::available_kernels(); *isa != nullptr; ++isa) {
        INFO(print_plan(trial.call, **isa) << " on " << (*isa)->name);
        const int64_t summed = count_summed(trial, *(real_kernels = *isa));
        CHECK(summed > 0);
        CHECK(summed < elements_in(c.shape()) * 3 / 4);
      }
    }
  }
}

Case with_f64_mean(Case c) {
  Layout& mean = c.add({kGamma, kMean, kRstd, kDgamma, kDbeta}).operands.at(kMean).layout;
  mean = dense(mean.shape, AXN_F64);
  return c;
}

TEST_CASE("a mean that was saved in f64 spares backward the measuring", "[pivots]") {
  for (const axn_op& op : {axn_batch_norm(1, kEps), axn_group_norm(1, 5, kEps),
                           axn_instance_norm(1, kEps), axn_layer_norm(2, kEps)}) {
    for (const Shape& order : {Shape{}, kChannelsLast}) {
      // In smaller sets, some mean would happen to be an f32.
      Case c = with_f64_mean(Case::plain(kBackward, op, {2, 10, 33, 35}, AXN_F32, order));
      c.operands.at(kX).data.centre = 30, c.operands.at(kDy).data.centre = 2;
      const Trial trial(c);
      for (const axn::Kernels* const* isa = axn::available_kernels(); *isa != nullptr; ++isa)
        CHECK(count_summed(trial, *(real_kernels = *isa)) == 0);
      for (const double centre : {30.0, 1e6, 3e7, 1e12}) {
        c.operands.at(kX).data.centre = centre;
        expect_right(c);
      }
    }
  }
}

TEST_CASE("an f32 mean that was widened to f64 is still too coarse", "[pivots]") {
  Case c = with_f64_mean(Case::plain(kBackward, axn_batch_norm(1, kEps), {300, 20}));
  c.operands.at(kX).data.centre = 1e6, c.operands.at(kDy).data.centre = 2;
  const Trial trial(c);
  auto* const means = static_cast<double*>(trial.call.find(kMean)->data);
  for (int set = 0; set < 20; ++set) means[set] = static_cast<float>(means[set]);
  const Expected expected = reference(trial.call);
  for (const char* isa : isa_names()) {
    const axn_exec exec = exec_on(isa, 1);
    REQUIRE(trial.call.run(&exec) == AXN_OK);
    for (const Role output : {kDx, kDgamma}) CHECK(worst_share(trial.call, expected, output) <= 1);
  }
}

int64_t row_kernel_stops;

int64_t counted_rows(const axn::Block& block, const axn::Norm& norm, const axn::Sets& sets,
                     const axn::Summands* summands) {
  const int64_t done = real_kernels->normalize_rows(block, norm, sets, summands);
  row_kernel_stops += done < block.rows ? 1 : 0;
  return done;
}

TEST_CASE("rubbish in hidden rows does not stop the row kernel", "[pivots]") {
  for (const int64_t width : {64, 768}) {
    Case c = Case::plain(kForward, axn_layer_norm(1, kEps), {100, width});
    c.add({kMask}).set(kMask, {1, 1, 0}).operands.at(kMask).layout = dense({100, 1}, AXN_BOOL);
    c.junk_under_mask = true;
    expect_plan(c, "masks-rows");
    const Trial trial(c);
    for (const axn::Kernels* const* isa = axn::available_kernels(); *isa != nullptr; ++isa) {
      axn::Kernels kernels = *(real_kernels = *isa);
      kernels.normalize_rows = counted_rows;
      row_kernel_stops = 0;
      axn::Problem problem = problem_of(trial.call);
      REQUIRE(axn::execute(problem, kernels, exec_on((*isa)->name, 1), axn::Streaming::kIfItPays) ==
              AXN_OK);
      CHECK(row_kernel_stops == 0);
    }
  }
}

}  // namespace
}  // namespace axn_test
