// The row kernels' unzipped copies of gamma and beta, on the ISAs that have them.
#include "engine/planned.h"
#include "run/schedule.h"

namespace axn_test {
namespace {

bool unzips(const Trial& trial, const axn::Kernels& kernels) {
  return print_plan(trial.call, kernels).find(" unzips") != std::string::npos;
}

// The ISA as a CPU that gains by unzipping has it, or one that does not, whichever this one is.
axn::Kernels on_cpu_that_gains(axn::Kernels kernels, bool gains) {
  kernels.gains_by_unzip = [] { return false; };
  if (gains && kernels.unzip != nullptr) kernels.gains_by_unzip = [] { return true; };
  return kernels;
}

void run_with(const Trial& trial, const axn::Kernels& kernels) {
  axn::Problem problem = problem_of(trial.call);
  REQUIRE(axn::execute(problem, kernels, exec_on(kernels.name, 2)) == AXN_OK);
}

void check_unzipped(const Case& c, bool wanted = true) {
  expect_right(c, 1);
  const Trial trial(c);
  for (const axn::Kernels* const* isa = axn::available_kernels(); *isa != nullptr; ++isa) {
    const axn::Kernels with = on_cpu_that_gains(**isa, true),
                       without = on_cpu_that_gains(**isa, false);
    INFO(print_plan(trial.call, with) << " on " << with.name << " for " << describe(c));
    const bool whole_vectors = c.shape().back() % with.lanes(axn::Type::kF32) == 0;
    CHECK(unzips(trial, with) == (wanted && whole_vectors && with.unzip != nullptr));
    CHECK(!unzips(trial, without));
    if (!unzips(trial, with)) continue;
    trial.reset(), run_with(trial, with);
    const Bits unzipped = trial.bits();
    trial.reset(), run_with(trial, without);
    expect_no_fault(differences(trial.bits(), unzipped));
  }
}

template <class Check>
void for_row_norms(const Shape& shape, const Check& check) {
  for (const Function function : {kForward, kBackward}) {
    check(Case::plain(function, axn_layer_norm(1, kEps), shape, AXN_BF16).add({kGamma, kBeta}));
    check(Case::plain(function, axn_rms_norm(1, kEps), shape, AXN_BF16).add({kGamma}));
  }
}

TEST_CASE("unzipping the parameters changes no bit", "[unzip]") {
  for (const int64_t width : {40, 48, 96, 136, 144, 200, 768, 1048, 1072}) {
    for_row_norms({(17'000 / width + 1) | 1, width}, [](Case c) {
      check_unzipped(c);
      c.operands.at(kX).data.centre = 3;
      c.poison = {1e38, kNan};
      c.op.gamma_offset = 1;
      c.retype(kGamma, AXN_BF16);
      check_unzipped(c.function == kForward ? c.add({kResidual, kSum}) : c.add({kDsum, kDgamma}));
    });
  }
}

TEST_CASE("parameters are unzipped again for each sample that has its own", "[unzip]") {
  for_row_norms({3, 160, 256}, [](const Case& c) {
    for (const Role parameter : {kGamma, kBeta}) {
      Case own = Case(c).add({parameter});
      own.operands.at(parameter).layout = dense({3, 1, 256});
      check_unzipped(own);
    }
  });
}

TEST_CASE("unzipped stores round every tie to even, and keep every NaN", "[unzip]") {
  // Rows of zeros become beta, which goes through each bf16's midpoint and its two neighbours.
  constexpr uint32_t kRows = 8, kCols = 4096, kPatterns = 3 << 16;
  const Shape shape = {kRows, kCols};
  Trial trial(Case::plain(kForward, axn_layer_norm(1, kEps), shape, AXN_BF16).add({kBeta}));
  const Buffer zeros(dense(shape, AXN_BF16), {0});
  const Buffer beta(dense({kCols}));
  trial.call.views[kX] = *zeros.view();
  trial.call.views[kBeta] = *beta.view();
  for (uint32_t first = 0; first < kPatterns; first += kCols) {
    for (uint32_t i = first; i < first + kCols; ++i)
      static_cast<uint32_t*>(beta.view()->data)[i - first] = ((i / 3) << 16) + 0x7FFF + i % 3;
    Values row = beta.values(), rounded;
    for (Real& value : row) value = round_to(AXN_BF16, value);
    for (uint32_t r = 0; r < kRows; ++r) rounded.insert(rounded.end(), row.begin(), row.end());
    for (const axn::Kernels* const* isa = axn::available_kernels(); *isa != nullptr; ++isa) {
      if ((*isa)->unzip == nullptr) continue;
      INFO("from pattern " << first << " on " << (*isa)->name);
      const axn::Kernels kernels = on_cpu_that_gains(**isa, true);
      REQUIRE(unzips(trial, kernels));
      run_with(trial, kernels);
      expect_near(trial.values(kY), rounded, 0);
    }
  }
}

TEST_CASE("parameters stay whole where a copy would be wrong or wasted", "[unzip]") {
  // The last vector overlaps a group, and there are too few rows.
  for (const Shape& shape : {Shape{80, 260}, {4, 8192}})
    for_row_norms(shape, [](const Case& c) { check_unzipped(c, false); });
  for_row_norms({80, 256}, [](Case c) {
    c.operands.at(kGamma).layout = dense({80, 256});
    check_unzipped(c, false);
  });
}

}  // namespace
}  // namespace axn_test
