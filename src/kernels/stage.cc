// What prepares an operand for the other kernels: a change of type or layout, and the residual sum.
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

// One square of four by four elements.
template <typename T>
HWY_INLINE void transpose_square(const std::byte* from, int64_t from_pitch, std::byte* to,
                                 int64_t to_pitch) {
#if HWY_TARGET == HWY_SCALAR
  for (int64_t i = 0; i < 16; ++i) {
    std::memcpy(to + i / 4 * to_pitch + i % 4 * sizeof(T),
                from + i % 4 * from_pitch + i / 4 * sizeof(T), sizeof(T));
  }
#else
  const hn::CappedTag<T, 4> d;
  using V = hn::Vec<decltype(d)>;
  const auto row = [&](int64_t i) HWY_ATTR {
    return hn::LoadU(d, reinterpret_cast<const T*>(from + i * from_pitch));
  };
  const auto write = [&](int64_t i, V even, V odd) HWY_ATTR {
    hn::StoreU(hn::InterleaveLower(d, even, odd), d, reinterpret_cast<T*>(to + i * to_pitch));
    hn::StoreU(hn::InterleaveUpper(d, even, odd), d, reinterpret_cast<T*>(to + (i + 1) * to_pitch));
  };
  const V r0 = row(0), r1 = row(1), r2 = row(2), r3 = row(3);
  write(0, hn::InterleaveLower(d, r0, r2), hn::InterleaveLower(d, r1, r3));
  write(2, hn::InterleaveUpper(d, r0, r2), hn::InterleaveUpper(d, r1, r3));
#endif
}

// The last square of each side overlaps the one before it.
template <typename T>
HWY_NOINLINE void transpose_rows(Rows from, Rows to, int64_t rows, int64_t cols) {
  constexpr int64_t kSize = sizeof(T);
  // The long side goes outside, so that a dense array of short rows is visited once and in order.
  const bool tall = rows > cols;
  const int64_t outer = tall ? rows : cols, inner = tall ? cols : rows;
  const int64_t from_outer = tall ? from.pitch : kSize, from_inner = tall ? kSize : from.pitch;
  const int64_t to_outer = tall ? kSize : to.pitch, to_inner = tall ? to.pitch : kSize;
  for (int64_t next = 0; next < outer; next += 4) {
    const int64_t i = std::min(next, outer - 4);
    // Those rows of the next block, which would otherwise keep this loop waiting half of its time.
    const Rows dense = tall ? from : to;
    for (int64_t at = 0; at < 4 * inner * kSize && dense.pitch == inner * kSize; at += kCacheLine) {
      prefetch(dense.row(i), outer * dense.pitch + at);
    }
    const auto square = [&](int64_t j) HWY_ATTR {
      transpose_square<T>(from.data + (i * from_outer + j * from_inner), from.pitch,
                          to.data + (i * to_outer + j * to_inner), to.pitch);
    };
    for (int64_t j = 0; j < inner - 4; j += 4) square(j);
    square(inner - 4);
  }
}

template <typename T>
void repeat_values(const std::byte* from, std::byte* to, int64_t count, int64_t times) {
  const Tag<T> d;
  const T* const values = reinterpret_cast<const T*>(from);
  T* out = reinterpret_cast<T*>(to);
  for (int64_t i = 0; i < count; ++i, out += times) {
    const auto value = hn::Set(d, values[i]);
    for (int64_t at = 0; at < times; at += lanes_of(d)) store(d, value, out + at);
  }
}

}  // namespace

void repeat(const std::byte* from, std::byte* to, int64_t count, int64_t times, Type compute) {
  (compute == Type::kF64 ? repeat_values<double> : repeat_values<float>)(from, to, count, times);
}

void transpose(Rows from, Rows to, int64_t rows, int64_t cols, int64_t size) {
  (size == 4 ? transpose_rows<float> : transpose_rows<uint16_t>)(from, to, rows, cols);
}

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
