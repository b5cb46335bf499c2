// Each target's table, and which of them this CPU can run. The CPU is asked directly: Highway's
// SupportedTargets() rewrites a process-wide choice that belongs to the host program.
#include "kernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/table.cc"
#include <hwy/foreach_target.h>

#include "kernels/compat-inl.h"
#include "kernels/entries-inl.h"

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
                                                       : "portable";

constexpr Kernels kKernels = {
    kName,          lanes, measure, normalize, count,  apply, gradient_sums, gradient_apply,
    differentiate,  add,   convert, transpose, repeat, merge, standardize,   forward_scales,
    backward_scales};

}  // namespace axn::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
#include <array>

#if (HWY_TARGETS & ~HWY_STATIC_TARGET) & HWY_SVE
#include <sys/auxv.h>
#endif

namespace axn {
namespace {

// Three targets above the baseline at most, the baseline, and null.
using Available = std::array<const Kernels*, 5>;

Available detect() {
  Available found{};
  auto* next = found.data();
#if HWY_ARCH_X86
  __builtin_cpu_init();  // in case a constructor calls before the runtime's own has run
  [[maybe_unused]] const bool avx2 = __builtin_cpu_supports("avx2") &&
                                     __builtin_cpu_supports("fma") &&
                                     __builtin_cpu_supports("bmi2");
#endif
#if (HWY_TARGETS & ~HWY_STATIC_TARGET) & HWY_AVX3
  if (avx2 && __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512dq") &&
      __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512cd")) {
    *next++ = &N_AVX3::kKernels;
  }
#endif
#if (HWY_TARGETS & ~HWY_STATIC_TARGET) & HWY_AVX2
  if (avx2) *next++ = &N_AVX2::kKernels;
#endif
#if (HWY_TARGETS & ~HWY_STATIC_TARGET) & HWY_SSE4
  if (__builtin_cpu_supports("sse4.2")) *next++ = &N_SSE4::kKernels;
#endif
#if (HWY_TARGETS & ~HWY_STATIC_TARGET) & HWY_SVE
  if ((getauxval(AT_HWCAP) & HWCAP_SVE) != 0) *next++ = &N_SVE::kKernels;
#endif
  // What the compiler was told that it may assume: NEON on aarch64, and by default nothing on x86.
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
