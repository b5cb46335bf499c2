// Configures Highway. Every kernel file includes this first.
#pragma once

// Nothing here encrypts, so CPUs without AES qualify too.
#define HWY_DISABLE_PCLMUL_AES
// Highway's assertions are the only part of it that would need libhwy at run time.
#define HWY_IS_DEBUG_BUILD 0
#ifdef AXNORM_STATIC_TARGET_ONLY
#define HWY_COMPILE_ONLY_STATIC
#endif

#include <hwy/base.h>

// Highway has its version in that header from 1.2.0 on.
#ifdef HWY_MAJOR
#define AXN_HIGHWAY_VERSION (HWY_MAJOR * 100 + HWY_MINOR)
#else
#define AXN_HIGHWAY_VERSION 0
#endif

// Only Linux is asked whether the CPU has SVE or RVV. RVV and WebAssembly start from the versions
// that they were tested with: Highway 1.0.3 has no doubles for the latter.
#if defined(__linux__) && defined(__aarch64__)
#define AXN_OPTIONAL HWY_SVE
#elif defined(__linux__) && defined(__riscv) && AXN_HIGHWAY_VERSION >= 104 && \
    HWY_COMPILER_CLANG >= 1900
#define AXN_OPTIONAL HWY_RVV
#include "kernels/rvv_intrinsics.h"
#elif defined(__wasm__) && AXN_HIGHWAY_VERSION >= 102
#define AXN_OPTIONAL HWY_WASM
#else
#define AXN_OPTIONAL 0
#endif

// Each target multiplies build time and size, so only those that earn it are kept.
#define AXN_NEON (HWY_NEON | (HWY_NEON << 1))
#define HWY_DISABLED_TARGETS \
  (~(HWY_AVX3 | HWY_AVX2 | HWY_SSE4 | AXN_NEON | AXN_OPTIONAL | HWY_EMU128 | HWY_SCALAR))

#include <hwy/detect_targets.h>

// After 1.0.3, NEON is two targets, of which the plain one is enough.
#undef AXN_NEON
#ifdef HWY_NEON_WITHOUT_AES
#define AXN_NEON HWY_NEON_WITHOUT_AES
#else
#define AXN_NEON HWY_NEON
#endif

// These come before any target's code, so that their inline functions stay portable.
#include <algorithm>
#include <cassert>
#include <cmath>
#include <cstring>
#include <limits>
#include <numeric>
#include <type_traits>
#include <utility>

#include "kernels/cpu.h"
#include "kernels/kernels.h"
#include "platform.h"
