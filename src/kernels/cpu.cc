// The CPU is asked directly. Highway's SupportedTargets() rewrites a process-wide choice that
// belongs to the host, and GCC 12's __builtin_cpu_supports knows only Intel's and AMD's CPUs.
#include "kernels/cpu.h"

#include <hwy/detect_compiler_arch.h>

#include <atomic>
#include <cstdint>

#if HWY_ARCH_X86 && defined(_MSC_VER)
#include <intrin.h>
#elif HWY_ARCH_X86
#include <cpuid.h>
#elif defined(__linux__)
#include <sys/auxv.h>
#endif

#include "platform.h"

namespace axn {
namespace {

constexpr uint32_t bit(int index) { return uint32_t{1} << index; }

// A bit for each Isa, and these.
using Facts = uint32_t;
constexpr Facts kHasVbmi = bit(28), kAmd = bit(29), kConvertsToBf16 = bit(30), kAsked = bit(31);
constexpr Facts fact(Isa isa) { return bit(static_cast<int>(isa)); }

constexpr bool has_all(uint64_t bits, uint64_t wanted) { return (bits & wanted) == wanted; }

#if HWY_ARCH_X86

struct Leaf {
  uint32_t eax, ebx, ecx, edx;
};

Leaf cpuid(uint32_t leaf, uint32_t subleaf = 0) {
#ifdef _MSC_VER
  int r[4];
  __cpuidex(r, static_cast<int>(leaf), static_cast<int>(subleaf));
  return {uint32_t(r[0]), uint32_t(r[1]), uint32_t(r[2]), uint32_t(r[3])};
#else
  Leaf r{};
  __cpuid_count(leaf, subleaf, r.eax, r.ebx, r.ecx, r.edx);
  return r;
#endif
}

// XCR0: the registers that the operating system keeps across a switch of threads.
uint32_t saved_registers() {
#ifdef _MSC_VER
  return static_cast<uint32_t>(_xgetbv(0));
#else
  uint32_t low, high;
  asm volatile("xgetbv" : "=a"(low), "=d"(high) : "c"(0));
  return low;
#endif
}

// Leaf 0, ebx: how "AuthenticAMD" and "HygonGenuine" begin.
constexpr uint32_t kAuth = 0x68747541, kHygo = 0x6F677948;
// Leaf 1, ecx.
constexpr uint32_t kSse3 = bit(0), kSsse3 = bit(9), kFma = bit(12), kSse41 = bit(19),
                   kSse42 = bit(20), kPopcnt = bit(23), kOsXsave = bit(27), kAvx = bit(28),
                   kF16c = bit(29);
// Leaf 7, ebx.
constexpr uint32_t kBmi1 = bit(3), kAvx2 = bit(5), kBmi2 = bit(8), kAvx512F = bit(16),
                   kAvx512Dq = bit(17), kAvx512Cd = bit(28), kAvx512Bw = bit(30),
                   kAvx512Vl = bit(31);
// Leaf 7, ecx. Intel's servers have it from Ice Lake on.
constexpr uint32_t kAvx512Vbmi = bit(1);
// Leaf 7, subleaf 1, eax.
constexpr uint32_t kAvx512Bf16 = bit(5);
// XCR0.
constexpr uint32_t kYmmState = bit(1) | bit(2), kZmmState = bit(5) | bit(6) | bit(7);

// Each target needs the one before it, what Highway's HWY_TARGET_STR names, and what compilers
// take that to imply: SSE3 and POPCNT. Inlined, it would be part of every question.
AXN_NOINLINE Facts ask() {
  const Leaf vendor = cpuid(0), basic = cpuid(1);
  const Leaf extended = vendor.eax >= 7 ? cpuid(7) : Leaf{};
  const uint32_t saved = has_all(basic.ecx, kOsXsave) ? saved_registers() : 0;

  const bool sse4 = has_all(basic.ecx, kSse3 | kSsse3 | kSse41 | kSse42 | kPopcnt);
  const bool avx2 = sse4 && has_all(saved, kYmmState) && has_all(basic.ecx, kAvx | kFma | kF16c) &&
                    has_all(extended.ebx, kAvx2 | kBmi1 | kBmi2);
  const bool avx512 =
      avx2 && has_all(saved, kZmmState) &&
      has_all(extended.ebx, kAvx512F | kAvx512Vl | kAvx512Dq | kAvx512Bw | kAvx512Cd);

  Facts facts = 0;
  if (vendor.ebx == kAuth || vendor.ebx == kHygo) facts |= kAmd;
  if (has_all(extended.ecx, kAvx512Vbmi)) facts |= kHasVbmi;
  if (sse4) facts |= fact(Isa::kSse4);
  if (avx2) facts |= fact(Isa::kAvx2);
  if (avx512) facts |= fact(Isa::kAvx512);
  if (avx512 && extended.eax >= 1 && has_all(cpuid(7, 1).eax, kAvx512Bf16)) {
    facts |= kConvertsToBf16;
  }
  return facts;
}

#elif defined(__linux__) && defined(__aarch64__)

// Compilers take SVE to imply arithmetic on f16.
Facts ask() {
  return has_all(getauxval(AT_HWCAP), HWCAP_SVE | HWCAP_FPHP | HWCAP_ASIMDHP) ? fact(Isa::kSve) : 0;
}

#elif defined(__linux__) && defined(__riscv)

// There is a bit for each extension that is named by one letter.
Facts ask() { return has_all(getauxval(AT_HWCAP), bit('V' - 'A')) ? fact(Isa::kRvv) : 0; }

#else

Facts ask() { return 0; }

#endif

// Threads that race here store the same answer, so there is no lock for a fork to inherit.
bool holds(Facts wanted) {
  static std::atomic<Facts> known{0};
  Facts facts = known.load(std::memory_order_relaxed);
  if (facts == 0) known.store(facts = ask() | kAsked, std::memory_order_relaxed);
  return has_all(facts, wanted);
}

}  // namespace

bool cpu_runs(Isa isa) { return holds(fact(isa)); }
bool cpu_streams_well() { return holds(kAmd) || holds(kHasVbmi); }
bool cpu_shares_way_to_memory() { return holds(kAmd); }
bool cpu_favours_l3() { return holds(kAmd) && !cpu_runs(Isa::kAvx512); }
bool cpu_crowds_l1() { return cpu_favours_l3(); }
bool cpu_prefers_order() { return holds(kAmd); }
bool cpu_fetches_into_l1() { return holds(kAmd | fact(Isa::kAvx512)); }
bool cpu_prefers_turns() { return cpu_fetches_into_l1(); }
bool cpu_stores_late() { return HWY_ARCH_X86 && !holds(kAmd); }
bool cpu_fetches_cheaply() { return holds(kHasVbmi); }
bool cpu_converts_to_bf16(bool cheaply) { return holds(kConvertsToBf16 | (cheaply ? kAmd : 0)); }

}  // namespace axn
