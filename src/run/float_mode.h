// The promises assume IEEE's default arithmetic: round to nearest, subnormals kept, no traps.
#pragma once

#include <cstdint>

#if defined(__x86_64__)
#include <xmmintrin.h>
#elif !defined(__aarch64__)
#include <cfenv>
#endif

namespace axn {

// Gives this thread the default mode for a scope. <cfenv> would do, but takes longer than a whole
// small call, so the common CPUs' control registers are read directly.
class DefaultFloatMode {
 public:
  DefaultFloatMode(const DefaultFloatMode&) = delete;
  DefaultFloatMode& operator=(const DefaultFloatMode&) = delete;

#if defined(__x86_64__) || defined(__aarch64__)
  DefaultFloatMode() {
    if (differs()) set(kDefault);
  }
  ~DefaultFloatMode() {
    if (differs()) set(saved_);
  }

 private:
#if defined(__x86_64__)
  static constexpr uint64_t kDefault = 0x1F80, kExceptionFlags = 0x3F;
  static uint64_t get() { return _mm_getcsr(); }
  static void set(uint64_t mode) { _mm_setcsr(static_cast<unsigned>(mode)); }
#else
  static constexpr uint64_t kDefault = 0, kExceptionFlags = 0;
  static uint64_t get() {
    uint64_t mode;
    asm volatile("mrs %0, fpcr" : "=r"(mode));
    return mode;
  }
  static void set(uint64_t mode) { asm volatile("msr fpcr, %0" : : "r"(mode) : "memory"); }
#endif
  bool differs() const { return (saved_ & ~kExceptionFlags) != kDefault; }

  uint64_t saved_ = get();
#else
  DefaultFloatMode() {
    std::fegetenv(&saved_);
    std::fesetenv(FE_DFL_ENV);
  }
  ~DefaultFloatMode() { std::fesetenv(&saved_); }

 private:
  std::fenv_t saved_;
#endif
};

}  // namespace axn
