// The step that trades rows for columns where one side has only two or three elements.
#include "kernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/steps/interleave.cc"
#include <hwy/foreach_target.h>

#include "kernels/steps/move-inl.h"

HWY_BEFORE_NAMESPACE();
namespace axn::HWY_NAMESPACE {
namespace {

template <typename U, int kWays, bool kToGroups>
HWY_NOINLINE void interleave_as(U* groups, Rows rows, int64_t count, Ahead ahead) {
  const Tag<U> d;
  const int64_t n = lanes_of(d);
  U *const first = rows.row<U>(0), *const second = rows.row<U>(1),
           *const third = rows.row<U>(kWays - 1);
  const int64_t of_groups = kToGroups ? ahead.to : ahead.from;
  int64_t i = 0;
  for (; i + n <= count; i += n) {
    for (int way = 0; of_groups != 0 && way < kWays; ++way)
      prefetch(groups + kWays * i + way * n, of_groups);
    hn::Vec<Tag<U>> a, b, c;
    if constexpr (kToGroups) {
      a = hn::LoadU(d, first + i), b = hn::LoadU(d, second + i), c = hn::LoadU(d, third + i);
      kWays == 2 ? hn::StoreInterleaved2(a, b, d, groups + 2 * i)
                 : hn::StoreInterleaved3(a, b, c, d, groups + 3 * i);
    } else {
      kWays == 2 ? hn::LoadInterleaved2(d, groups + 2 * i, a, b)
                 : hn::LoadInterleaved3(d, groups + 3 * i, a, b, c);
      hn::StoreU(a, d, first + i), hn::StoreU(b, d, second + i);
      if constexpr (kWays == 3) hn::StoreU(c, d, third + i);
    }
  }
  for (; i < count; ++i) {
    for (int way = 0; way < kWays; ++way) {
      U *const grouped = groups + kWays * i + way, *const apart = rows.row<U>(way) + i;
      std::memcpy(kToGroups ? grouped : apart, kToGroups ? apart : grouped, sizeof(U));
    }
  }
}

}  // namespace

void interleave(std::byte* groups, Rows rows, int64_t ways, int64_t n, int64_t size, bool to_groups,
                Ahead ahead) {
  const auto run = [&](auto u) HWY_ATTR {
    using U = decltype(u);
    const auto loop = ways == 2
                          ? (to_groups ? interleave_as<U, 2, true> : interleave_as<U, 2, false>)
                          : (to_groups ? interleave_as<U, 3, true> : interleave_as<U, 3, false>);
    loop(reinterpret_cast<U*>(groups), rows, n, ahead);
  };
  size == 4 ? run(uint32_t{}) : run(uint16_t{});
}

}  // namespace axn::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
