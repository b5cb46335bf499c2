// What prepares an operand for the other kernels: a change of type, and the residual sum.
#include "kernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/stage.cc"
#include <hwy/foreach_target.h>

#include "kernels/entries-inl.h"
#include "kernels/map-inl.h"

HWY_BEFORE_NAMESPACE();
namespace axn::HWY_NAMESPACE {
namespace {

template <typename S>
struct Sum : Row<S, Variant<kAbsent>> {
  HWY_INLINE Sum(const Panel& of, int64_t index) : Row<S, Variant<kAbsent>>(of, index) {}

  template <class D>
  HWY_INLINE hn::Vec<D> value(D d, int64_t c) const {
    return hn::Add(load(d, this->x + c), load(d, residual + c));
  }

  HWY_INLINE void prefetch_ahead(int64_t c) const {
    prefetch_pair(this->x, c, this->panel.ahead);
    prefetch_pair(residual, c, this->panel.ahead);
  }

  const S* residual = this->in(this->panel.addend);
};

template <typename From, typename To>
HWY_NOINLINE void convert_rows(Rows from, Rows to, int64_t rows, int64_t cols, double offset) {
  using T = std::conditional_t<sizeof(From) == 8 || sizeof(To) == 8, double, float>;
  const Tag<T> d;
  const int64_t n = lanes_of(d);
  const auto addend = hn::Set(d, offset == 0 ? T{-0.0} : static_cast<T>(offset));  // keeps -0
  for (int64_t r = 0; r < rows; ++r) {
    const auto* const in = reinterpret_cast<const From*>(from.row(r));
    auto* const out = reinterpret_cast<To*>(to.row(r));
    if (cols >= n) {
      for (int64_t c = 0; c + n < cols; c += n) store(d, hn::Add(load(d, in + c), addend), out + c);
      store(d, hn::Add(load(d, in + cols - n), addend), out + cols - n);
    } else {
      From short_in[hn::MaxLanes(Tag<T>())] = {};
      To short_out[hn::MaxLanes(Tag<T>())];
      std::copy_n(in, cols, short_in);
      store(d, hn::Add(load(d, short_in), addend), short_out);
      std::copy_n(short_out, cols, out);
    }
  }
}

}  // namespace

void add(const Panel& panel) {
  with_storage(panel.type, [&](auto s) HWY_ATTR { map_rows<Sum<decltype(s)>>(panel); });
}

void convert(Rows from, Type from_type, Rows to, Type to_type, int64_t rows, int64_t cols,
             double offset) {
  const auto convert_from = [&](auto source) HWY_ATTR {
    with_storage(to_type, [&](auto target) HWY_ATTR {
      if constexpr (sizeof(source) >= 4 || sizeof(target) >= 4) {
        convert_rows<decltype(source), decltype(target)>(from, to, rows, cols, offset);
      }
    });
  };
  from_type == Type::kBool ? convert_from(Bool{}) : with_storage(from_type, convert_from);
}

}  // namespace axn::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
