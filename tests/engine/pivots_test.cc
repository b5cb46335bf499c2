// A poor pivot costs time and no accuracy, so only counting the passes shows that samples work.
#include "engine/planned.h"
#include "run/schedule.h"

namespace axn_test {
namespace {

const axn::Kernels* real_kernels;
int64_t summed_elements;

void counted_sums(const axn::Block& block, axn::ColumnSums& totals) {
  summed_elements += block.rows * block.cols;
  real_kernels->sum_deviations(block, totals);
}

// A pilot that sums adds up to this share of the elements.
void expect_summed_once(const Case& c, double pilot = 0) {
  const Trial trial(c);
  for (const axn::Kernels* const* isa = axn::available_kernels(); *isa != nullptr; ++isa) {
    if (!(*isa)->has_loops(problem_of(trial.call).views[axn::kX].type)) continue;
    INFO(print_plan(trial.call, **isa) << " on " << (*isa)->name);
    axn::Kernels kernels = *(real_kernels = *isa);
    kernels.sum_deviations = counted_sums;
    summed_elements = 0;
    axn::Problem problem = problem_of(trial.call);
    REQUIRE(axn::execute(problem, kernels, exec_on((*isa)->name, 1), axn::Streaming::kIfItPays) ==
            AXN_OK);
    const int64_t elements = problem.sets * problem.set_size;
    CHECK(summed_elements >= elements);
    CHECK(static_cast<double>(summed_elements - elements) <= pilot * static_cast<double>(elements));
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
