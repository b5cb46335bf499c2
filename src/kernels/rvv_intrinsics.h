// Clang 19 can compile a function for RVV in a program that does not assume it, but three things in
// its intrinsics still go by what the whole program assumes.
#pragma once

#if __clang_major__ == 19 && !defined(__riscv_vector)

// Without this, the header leaves out the intrinsics for 64-bit elements.
#define __riscv_v_elen 64
#include <riscv_vector.h>
#undef __riscv_v_elen

// The macro with their version is missing, so Highway would take them for the old ones.
#define HWY_RVV_CHOOSE_VXRM

// It refuses the high halves of 64-bit products. Highway wraps them, but no kernel uses them.
#define AXN_UNUSED_INTRINSIC(a, b, length) (__builtin_trap(), (void)(b), a)
#define __riscv_vmulh_vv_i64m1 AXN_UNUSED_INTRINSIC
#define __riscv_vmulh_vv_i64m2 AXN_UNUSED_INTRINSIC
#define __riscv_vmulh_vv_i64m4 AXN_UNUSED_INTRINSIC
#define __riscv_vmulh_vv_i64m8 AXN_UNUSED_INTRINSIC
#define __riscv_vmulhu_vv_u64m1 AXN_UNUSED_INTRINSIC
#define __riscv_vmulhu_vv_u64m2 AXN_UNUSED_INTRINSIC
#define __riscv_vmulhu_vv_u64m4 AXN_UNUSED_INTRINSIC
#define __riscv_vmulhu_vv_u64m8 AXN_UNUSED_INTRINSIC

#endif
