// The short steps: adding, scaling, and what masks and quantization need to know.
#include "kernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/steps/elementwise.cc"
#include <hwy/foreach_target.h>

#include "kernels/steps/step-inl.h"

HWY_BEFORE_NAMESPACE();
namespace axn::HWY_NAMESPACE {
namespace {

template <typename S, typename Sum, bool kResidual, bool kBias>
AXN_LOOP void add_as(const Block& block, const Summands& of, int64_t first, int64_t count) {
  using T = Compute<S>;
  // Rows that follow each other are added as one, which gains short ones up to a fifth.
  const int64_t pitch = block.cols * int64_t{sizeof(S)};
  const bool dense = !kBias && of.x.pitch == pitch && of.residual.pitch == pitch &&
                     block.x.pitch == block.cols * int64_t{sizeof(Sum)};
  const Cut<T> cut(block.cols * (dense ? std::exchange(count, 1) : 1));
  const RowWriter<Sum> writer(block);
  const int64_t ahead = block.ahead;
  const bool fetches_x = ahead != 0 && of.x_ahead == 0,
             fetches_residual = kResidual && ahead != 0 && of.residual_ahead == 0;
  // A distance that does not follow the addresses leads to the next block, and has no quarter.
  const int64_t sum_ahead = ahead != 0 && block.out_ahead != 0 ? block.out_ahead : ahead / 4;
  const bool fetches = (ahead | block.out_ahead) != 0;
  Cursor<const S> x(of.x, first), residual(of.residual, first);
  FieldCursor<T> bias(of.bias, first);
  Cursor<Sum> sum(block.x, first);
  const auto value = [&](int64_t c) AXN_ALWAYS {
    auto v = load(Tag<T>(), x.get() + c);
    if (kResidual) v = hn::Add(v, load(Tag<T>(), residual.get() + c));
    return kBias ? hn::Add(v, bias.at(c)) : v;
  };
  const auto fetch = [&]() AXN_ALWAYS {
    if (std::is_same_v<S, Sum>) sum.prefetch(sum_ahead);  // else it is in scratch
    if (fetches_x) prefetch_input(x, ahead);
    if (fetches_residual) prefetch_input(residual, ahead);
  };
  [[maybe_unused]] const bool native = converts_to_bf16(/*unzipped=*/true);
  const auto add_group = [&]() AXN_ALWAYS {
    if constexpr (PairStores<Sum>::kJoint && !kBias) {
      if (!native) {
        const int64_t half = cut.group() / 2;
        add_bf16(Tag<T>(), x.get(), residual.get(), sum.get());
        add_bf16(Tag<T>(), x.get() + half, residual.get() + half, sum.get() + half);
        if (fetches) fetch();
        return;
      }
    }
    writer.write_group(sum.get(), value, fetches, false, fetch);
  };
  const auto each = [&](const auto& move)
                        AXN_ALWAYS { move(x), move(residual), move(bias), move(sum); };
  for (; count > 0; --count, each([&](auto& at) AXN_ALWAYS { at.next_row(cut.grouped, 1); })) {
    const auto end = writer.read_end(cut, value);
    for (int64_t k = cut.groups; k != 0; --k) {
      add_group();
      each([&](auto& at) AXN_ALWAYS { at.walk(cut.group()); });
    }
    if (!cut.has_rest()) continue;
    if (fetches) fetch();
    writer.write_rest(sum.get(), cut, value, end, false);
  }
}

// For a residual that is the same along a row, a bias in f64, and the frugal targets.
template <typename S>
AXN_LOOP void add_fields(const Block& block, Summands of, int64_t first, int64_t count) {
  using D = Tag<Compute<S>>;
  const Block rows = block.row_slice(first, count);
  transform<S>(rows, rows.x, [&](int64_t r) AXN_ALWAYS {
    return [&of, x = of.x.row<const S>(first + r),
            residual = field_row<D, S>(D(), of.residual, first + r),
            bias = field_row(D(), of.bias, first + r)](int64_t c) AXN_ALWAYS {
      auto sum = load(D(), x + c);
      if (of.residual.data != nullptr) sum = hn::Add(sum, residual(c));
      return of.bias.data != nullptr ? hn::Add(sum, bias(c)) : sum;
    };
  });
}

template <typename S, By kSlots>
AXN_LOOP void scale_as(const Block& block, const std::byte* bytes) {
  using T = Compute<S>;
  const T* const factors = reinterpret_cast<const T*>(bytes);
  transform<S, true>(block, block.out, [&](int64_t r) AXN_ALWAYS {
    return [x = block.x.row<const T>(r), factors, of_row = factors[kSlots == By::kRow ? r : 0],
            kept = field_row(Tag<T>(), block.kept, r)](int64_t c) AXN_ALWAYS {
      const Tag<T> d;
      const auto factor = kSlots == By::kRow ? hn::Set(d, of_row) : load(d, factors + c);
      return hn::And(kept(c), hn::Mul(load(d, x + c), factor));
    };
  });
}

// Joins the vectors of a row into one.
template <class D, class Value, class Join>
HWY_INLINE hn::Vec<D> join_row(D d, int64_t cols, const Value& value, const Join& join) {
  const int64_t n = lanes_of(d);
  auto even = hn::IfThenZeroElse(first_lanes(d, -cols & (n - 1)), value(cols - n));
  auto odd = hn::Zero(d);
  int64_t c = 0;
  for (; c + 2 * n < cols; c += 2 * n) even = join(even, value(c)), odd = join(odd, value(c + n));
  if (c + n < cols) odd = join(odd, value(c));
  return join(even, odd);
}

// The same down the rows, for the vector of columns at c.
template <class D, class InRow, class Join>
HWY_INLINE hn::Vec<D> join_column(D d, int64_t rows, int64_t c, const InRow& in_row,
                                  const Join& join) {
  auto even = hn::Zero(d), odd = even;
  int64_t r = 0;
  for (; r + 2 <= rows; r += 2) even = join(even, in_row(r)(c)), odd = join(odd, in_row(r + 1)(c));
  return join(r < rows ? join(even, in_row(r)(c)) : even, odd);
}

// Joins the values of each slot, and calls use(slot, result). Zero must be neutral to `join`.
template <class D, class InRow, class Join, class Across, class Use>
HWY_INLINE void join_slots(D d, const Block& block, const InRow& in_row, const Join& join,
                           const Across& across_lanes, const Use& use) {
  const int64_t n = lanes_of(d), rows = block.rows, cols = block.cols;
  for (int64_t r = 0; block.slots == By::kRow && r < rows; ++r) {
    use(r, hn::GetLane(across_lanes(join_row(d, cols, in_row(r), join))));
  }
  for (int64_t c = 0; block.slots == By::kColumn && c < cols; c += n) {
    const int64_t at = std::min(c, cols - n);
    HWY_ALIGN hn::TFromD<D> results[hn::MaxLanes(d)];
    hn::Store(join_column(d, rows, at, in_row, join), d, results);
    for (int64_t i = c - at; i < n; ++i) use(at + i, results[i]);
  }
}

template <typename T>
void count_as(const Block& block, double* counts) {
  using Int = hwy::MakeSigned<T>;
  const Tag<Int> d;
  const Field mask = block.counted;
  const bool by_row = block.slots == By::kRow, differs_by_row = mask.pitch != 0;
  // Along a direction in which the mask is constant, one line of it says all.
  Block part = block;
  if (!differs_by_row) part.rows = 1;
  if (mask.columns == 0) part.cols = lanes_of(d);
  const double repeats = by_row ? static_cast<double>(block.cols) / static_cast<double>(part.cols)
                                : static_cast<double>(block.rows) / static_cast<double>(part.rows);
  const bool alike = by_row ? !differs_by_row : mask.columns == 0;
  double each = 0;
  join_slots(
      d, part, [&](int64_t r) AXN_ALWAYS { return field_row(d, mask, r); },
      [](auto a, auto b) AXN_ALWAYS { return hn::Add(a, b); },
      [d](auto v) AXN_ALWAYS { return hn::SumOfLanes(d, v); },
      [&](int64_t slot, Int lanes) {  // a counted lane is -1
        each = static_cast<double>(-lanes) * repeats;
        if (!alike) counts[slot] += each;
      });
  for (int64_t slot = 0; alike && slot < block.slot_count(); ++slot) counts[slot] += each;
}

// Without their signs, floats are ordered as their bits are, with NaN above Inf.
template <typename T>
void find_largest_as(const Block& block, double* largest) {
  using Int = hwy::MakeSigned<T>;
  const Tag<Int> d;
  join_slots(
      d, block,
      [&](int64_t r) AXN_ALWAYS {
        return [d, x = block.x.row<const Int>(r),
                counted = field_row(d, block.counted, r)](int64_t c) AXN_ALWAYS {
          return hn::And(hn::And(load(d, x + c), counted(c)), hn::Set(d, hwy::LimitsMax<Int>()));
        };
      },
      [](auto a, auto b) AXN_ALWAYS { return hn::Max(a, b); },
      [d](auto v) AXN_ALWAYS { return hn::MaxOfLanes(d, v); },
      [&](int64_t slot, Int bits) {
        T size;
        std::memcpy(&size, &bits, sizeof(size));
        largest[slot] = std::isnan(size) ? std::numeric_limits<double>::infinity()
                                         : std::max<double>(largest[slot], size);
      });
}

}  // namespace

void add(const Block& block, const Summands& of, int64_t first, int64_t count) {
  with_storage(of.type, [&](auto s) AXN_ALWAYS {
    using S = decltype(s);
    const bool residual = of.residual.data != nullptr, bias = of.bias.data != nullptr;
    if (kFrugal || (residual && of.residual.columns == 0)) {
      return add_fields<S>(block, of, first, count);
    }
    const auto add_into = [&](auto sum) AXN_ALWAYS {
      using Sum = decltype(sum);
      if (!bias) return add_as<S, Sum, true, false>(block, of, first, count);
      if constexpr (std::is_same_v<S, double>) {
        add_fields<S>(block, of, first, count);
      } else {
        (residual ? add_as<S, Sum, true, true> : add_as<S, Sum, false, true>)(block, of, first,
                                                                              count);
      }
    };
    of.type == block.type ? add_into(s) : add_into(Compute<S>{});
  });
}

void scale(const Block& block, const std::byte* factors, Type out) {
  if (out == Type::kI8) return scale_as<int8_t, By::kRow>(block, factors);
  if (out == Type::kF8) return scale_as<F8, By::kRow>(block, factors);
  with_compute(block.type, [&](auto t) AXN_ALWAYS {
    with_by(block.slots, [&](auto slots) AXN_ALWAYS {
      scale_as<decltype(t), decltype(slots)::value>(block, factors);
    });
  });
}

void find_numbers(const Block& block, Field counted, Rows mask) {
  with_storage(block.type, [&](auto s) AXN_ALWAYS {
    using S = decltype(s);
    using D = Tag<Compute<S>>;
    transform<Compute<S>>(block, mask, [&](int64_t r) AXN_ALWAYS {
      return [x = block.x.row<const S>(r), flags = field_row(D(), counted, r)](int64_t c)
                 AXN_ALWAYS {
                   const auto v = load(D(), x + c);
                   return hn::IfThenElseZero(hn::Eq(v, v), flags(c));
                 };
    });
  });
}

void count(const Block& block, double* counts) {
  with_compute(block.type, [&](auto t) AXN_ALWAYS { count_as<decltype(t)>(block, counts); });
}

void find_largest(const Block& block, double* largest) {
  with_compute(block.type,
               [&](auto t) AXN_ALWAYS { find_largest_as<decltype(t)>(block, largest); });
}

}  // namespace axn::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
