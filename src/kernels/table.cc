// Each target's table, and which of them this CPU can run.
#include "kernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/table.cc"
#include <hwy/foreach_target.h>

#include "kernels/entries-inl.h"
#include "kernels/vec/storage-inl.h"

HWY_BEFORE_NAMESPACE();
namespace axn::HWY_NAMESPACE {

static int64_t lanes(Type compute) {
  return compute == Type::kF64 ? lanes_of(Doubles()) : lanes_of(Tag<float>());
}

constexpr const char* kName = HWY_TARGET == HWY_AVX3   ? "avx512"
                              : HWY_TARGET == HWY_AVX2 ? "avx2"
                              : HWY_TARGET == HWY_SSE4 ? "sse4"
                              : HWY_TARGET == HWY_SVE  ? "sve"
                              : HWY_TARGET == AXN_NEON ? "neon"
                              : HWY_TARGET == HWY_RVV  ? "rvv"
                              : HWY_TARGET == HWY_WASM ? "simd128"
                                                       : "portable";

static bool has_loops(Type type) {
  return type == compute_type(type) || (type == Type::kF16 && kHasF16Loops) ||
         (type == Type::kBF16 && kHasBF16Loops);
}

// Zen 5 shuffles and converts so cheaply that its row kernels would be up to a tenth slower.
static bool gains_by_unzip() { return kUnzipsBF16 && !converts_to_bf16(/*unzipped=*/true); }

constexpr Kernels kKernels = {
    kName, lanes, has_loops, kTakesF16Dy,
    // Loops.
    sample_pivots, sum_deviations, sum_gradients, sum_both_ways, widen_chains, write_output,
    write_gradient, normalize_rows, differentiate_rows, kFrugal ? nullptr : differentiate_sets,
    // Steps.
    add, activate, gate, scale, find_numbers, count, find_largest, convert, copy, repeat, transpose,
    interleave, kUnzipsBF16 ? unzip : nullptr, gains_by_unzip,
    // Sets.
    review, merge, describe, blend, vet_saved, standardize, set_scales, scale_short_sets,
    slope_short_sets, set_slopes,
    // Slots.
    add_values, add_totals, sums_are_in_range, weigh};

}  // namespace axn::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
#include <array>

#include "kernels/cpu.h"

namespace axn {
namespace {

// Three targets above the baseline at most, the baseline, and null.
using Available = std::array<const Kernels*, 5>;

Available detect() {
  Available found{};
  auto* next = found.data();
#if (HWY_TARGETS & ~HWY_STATIC_TARGET) & HWY_AVX3
  if (cpu_runs(Isa::kAvx512)) *next++ = &N_AVX3::kKernels;
#endif
#if (HWY_TARGETS & ~HWY_STATIC_TARGET) & HWY_AVX2
  if (cpu_runs(Isa::kAvx2)) *next++ = &N_AVX2::kKernels;
#endif
#if (HWY_TARGETS & ~HWY_STATIC_TARGET) & HWY_SSE4
  if (cpu_runs(Isa::kSse4)) *next++ = &N_SSE4::kKernels;
#endif
#if (HWY_TARGETS & ~HWY_STATIC_TARGET) & HWY_SVE
  if (cpu_runs(Isa::kSve)) *next++ = &N_SVE::kKernels;
#endif
#if (HWY_TARGETS & ~HWY_STATIC_TARGET) & HWY_RVV
  if (cpu_runs(Isa::kRvv)) *next++ = &N_RVV::kKernels;
#endif
  // What the compiler was told that it may assume: NEON, SIMD128, or by default nothing on x86.
  *next = &HWY_STATIC_DISPATCH(kKernels);
  return found;
}

}  // namespace

const Kernels* const* available_kernels() {
  static const Available found = detect();
  return found.data();
}

}  // namespace axn
#endif
