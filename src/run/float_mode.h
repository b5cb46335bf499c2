// The promises assume IEEE's default arithmetic: round to nearest, subnormals kept, no traps.
#pragma once

#include <atomic>
#include <cstdint>

#if defined(__x86_64__) || defined(_M_X64)
#include <xmmintrin.h>
#elif !defined(__aarch64__)
#include <cfenv>
#endif

namespace axn {

// A thread's floating-point mode and its alarms: the flags for invalid operations, division by zero
// and overflow. Kernels raise those on good data too, in lanes whose results are dropped.
// <cfenv> would do everywhere, but takes longer than a whole small call.
class FloatState {
 public:
#if defined(__x86_64__) || defined(_M_X64)
  bool has_default_mode() const { return (csr_ & ~kFlags) == kDefault; }
  static void set_default_mode() { _mm_setcsr(kDefault); }
  void restore() const {
    if (((_mm_getcsr() ^ csr_) & (~kFlags | kAlarms)) != 0) _mm_setcsr(csr_);
  }

 private:
  static constexpr uint32_t kDefault = 0x1F80, kFlags = 0x3F, kAlarms = 0x0D;
  uint32_t csr_ = _mm_getcsr();
#elif defined(__aarch64__)
  bool has_default_mode() const { return control_ == 0; }
  static void set_default_mode() { asm volatile("msr fpcr, xzr"); }
  void restore() const {
    if (control() != control_) asm volatile("msr fpcr, %0" : : "r"(control_));
    if (((status() ^ status_) & kAlarms) != 0) asm volatile("msr fpsr, %0" : : "r"(status_));
  }

 private:
  static constexpr uint64_t kAlarms = 0x07;
  static uint64_t control() {
    uint64_t bits;
    asm volatile("mrs %0, fpcr" : "=r"(bits));
    return bits;
  }
  static uint64_t status() {
    uint64_t bits;
    asm volatile("mrs %0, fpsr" : "=r"(bits));
    return bits;
  }
  uint64_t control_ = control(), status_ = status();
#elif defined(__wasm__)
  // WebAssembly has one mode and no flags.
  bool has_default_mode() const { return true; }
  static void set_default_mode() {}
  void restore() const {}
#else
  FloatState() { std::fegetenv(&environment_); }
  bool has_default_mode() const { return false; }  // <cfenv> cannot tell
  static void set_default_mode() { std::fesetenv(FE_DFL_ENV); }
  void restore() const { std::fesetenv(&environment_); }

 private:
  std::fenv_t environment_;
#endif
};

// Gives this thread the default mode for a scope, and then puts back the host's mode and alarms.
class DefaultFloatMode {
 public:
  DefaultFloatMode() {
    if (!host_.has_default_mode()) replace_host_mode();
    std::atomic_signal_fence(std::memory_order_seq_cst);  // keeps the arithmetic inside the scope
  }
  ~DefaultFloatMode() {
    std::atomic_signal_fence(std::memory_order_seq_cst);
    if (!host_.has_default_mode()) forget_host_mode();
    host_.restore();
  }
  DefaultFloatMode(const DefaultFloatMode&) = delete;
  DefaultFloatMode& operator=(const DefaultFloatMode&) = delete;

 private:
  void replace_host_mode() const;
  void forget_host_mode() const;

  FloatState host_;
};

// Inside a DefaultFloatMode, gives the host's mode back for a scope in which its code runs: a hook,
// or OpenMP's runtime. A thread that is started there inherits the mode, and keeps it for life.
class HostFloatMode {
 public:
  HostFloatMode();
  ~HostFloatMode();
  HostFloatMode(const HostFloatMode&) = delete;
  HostFloatMode& operator=(const HostFloatMode&) = delete;

 private:
  FloatState own_;
  const FloatState* host_;
};

}  // namespace axn
