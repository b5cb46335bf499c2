// Configures Highway. Every kernel file includes this first.
#pragma once

// Each target multiplies build time and size, so only those that earn it are kept.
#define AXN_NEON (HWY_NEON | (HWY_NEON << 1))
#ifdef __linux__
#define AXN_SVE HWY_SVE
#else
#define AXN_SVE 0  // no other system is asked whether the CPU has it
#endif
#define HWY_DISABLED_TARGETS \
  (~(HWY_AVX3 | HWY_AVX2 | HWY_SSE4 | AXN_SVE | AXN_NEON | HWY_EMU128 | HWY_SCALAR))
// Nothing here encrypts, so CPUs without AES qualify too.
#define HWY_DISABLE_PCLMUL_AES
// Highway's assertions are the only part of it that would need libhwy at run time.
#define HWY_IS_DEBUG_BUILD 0
#ifdef AXNORM_STATIC_TARGET_ONLY
#define HWY_COMPILE_ONLY_STATIC
#endif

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
#include <type_traits>
#include <utility>

#include "kernels/cpu.h"
#include "kernels/kernels.h"
#include "platform.h"
