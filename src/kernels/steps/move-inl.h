// What the steps that move elements unchanged have in common.
#if defined(AXN_MOVE_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef AXN_MOVE_INL_H
#undef AXN_MOVE_INL_H
#else
#define AXN_MOVE_INL_H
#endif

#include "kernels/entries-inl.h"

HWY_BEFORE_NAMESPACE();
namespace axn::HWY_NAMESPACE {

// Calls f with an unsigned integer of that size.
template <class F>
HWY_INLINE void with_size(int64_t size, const F& f) {
  if (size == 4) return f(uint32_t{});
  if (size == 2) return f(uint16_t{});
  return size == 8 ? f(uint64_t{}) : f(uint8_t{});
}

HWY_INLINE void prefetch(const void* place, int64_t ahead) {
  prefetch_line<Cache::kL2>(reinterpret_cast<uintptr_t>(place) + ahead);
}

}  // namespace axn::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
