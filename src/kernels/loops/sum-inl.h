// The loops that find sum(a) and sum(a * b) along each row of a block. `terms(row, c, a, b)`
// supplies the vectors at column c.
//
// A lane makes few additions in a row before its sum is widened to double. Each can lose half an
// ulp in the same direction (a constant beside one outlier), and 16 would spend the whole error
// bound. No term goes through more than 9, or 10 in a short row of 16 lanes.
#if defined(AXN_SUM_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef AXN_SUM_INL_H
#undef AXN_SUM_INL_H
#else
#define AXN_SUM_INL_H
#endif

#include "kernels/entries-inl.h"
#include "kernels/loops/row-inl.h"
#include "kernels/vec/fold-inl.h"

HWY_BEFORE_NAMESPACE();
namespace axn::HWY_NAMESPACE {

template <class V>
HWY_INLINE void add_term(V a, V b, V& sum, V& dot) {
  sum = hn::Add(sum, a);
  dot = hn::MulAdd(a, b, dot);
}

// The rows that one accumulator of a column takes.
inline constexpr int64_t kChain = 8;

template <class D>
HWY_INLINE void add_to_chain(D d, hn::Vec<D> v, hn::TFromD<D>* chain) {
  hn::StoreU(hn::Add(hn::LoadU(d, chain), v), d, chain);
}

template <class D>
HWY_INLINE VecD add_widened(D d, hn::Vec<D> v, VecD total) {
  auto wide = widen<0>(d, v);
  if constexpr (kTwoHalves<D>) wide = hn::Add(wide, widen<1>(d, v));
  return hn::Add(total, wide);
}

// The sums of a long row.
struct LongSums {
  double sum = 0, dot = 0;
};

// The sums of a few short rows, one in each lane.
struct FoldedSums {
  // They fill a vector on AVX-512. With twice as many, the rows in flight would crowd L1.
  static constexpr int64_t kRows = 8;
  HWY_ALIGN double sums[kRows];
  HWY_ALIGN double dots[kRows];
};

HWY_INLINE double across(VecD v) { return hn::GetLane(hn::SumOfLanes(Doubles(), v)); }

// The sums of a batch of rows. Each row leaves a vector of partial sums, and a row's sums do not
// depend on its place in the batch.
template <typename T>
class RowSums {
 public:
  // Enough that the work between batches costs little, even on rows of one vector.
  static constexpr int64_t kBatch = 32;
  // Vectors beyond 512 bits, which SVE and RVV allow, get fewer rows rather than more stack.
  static constexpr int64_t kBytes = kBatch * 64;
  static HWY_INLINE int64_t batch() { return std::min(kBatch, kBytes / (lanes_of(Doubles()) * 8)); }

  // A short row has so few additions that there is room to add its lanes without widening them.
  static HWY_INLINE bool is_short(int64_t cols) { return cols <= 4 * kGroup * lanes_of(Tag<T>()); }

  // How many rows a kernel should take together, if it reads so many bytes of each again: two such
  // batches and one of the output fit L1 with room for the parameters.
  static HWY_INLINE int64_t batch_for(int64_t row_bytes) {
    constexpr int64_t kBatchBytes = 8192;
    int64_t rows = batch();
    while (rows > 1 && rows * row_bytes > kBatchBytes) rows /= 2;
    return rows;
  }

  // Sums row i of the batch. `terms` counts its columns from where the loop is, and walk() must
  // move that on by a group.
  template <bool kWantsSum, bool kCompact, bool kSwapped = false, class Terms, class Walk>
  HWY_INLINE void take(int64_t i, const Cut<T>& cut, const Terms& terms, const Walk& walk) {
    V sum, dot;
    VecD total_sum, total_dot;
    add_up<kCompact, kSwapped>(cut, terms, walk, sum, dot, total_sum, total_dot);
    if (is_short(cut.cols)) return keep_short<kWantsSum>(i, sum, dot);
    keep_long<kWantsSum>(i, add_widened(D(), sum, total_sum), add_widened(D(), dot, total_dot));
  }

  // The same for a long row on its own, whose sums stay spread over the lanes.
  template <bool kSwapped = false, class Terms, class Walk>
  static HWY_INLINE void take_long(const Cut<T>& cut, const Terms& terms, const Walk& walk,
                                   VecD& sums, VecD& dots) {
    V sum, dot;
    add_up<false, kSwapped>(cut, terms, walk, sum, dot, sums, dots);
    sums = add_widened(D(), sum, sums), dots = add_widened(D(), dot, dots);
  }

  // The same bits from fewer instructions, for a row of whole groups on its own.
  template <bool kWantsSum, class Terms, class Walk>
  static HWY_INLINE LongSums take_groups(const Cut<T>& cut, const Terms& terms, const Walk& walk) {
    const D d;
    V sum, dot;
    VecD sums = hn::Zero(Doubles()), dots = sums;
    int64_t k = cut.groups < kGroupsPerWidening ? cut.groups : kGroupsPerWidening;
    for (int64_t left = cut.groups - k;;) {
      sum = dot = hn::Zero(d);
      for (; k != 0; --k) add_group<false>(terms, sum, dot), walk();
      if (HWY_LIKELY(opaque(left) == 0)) break;
      sums = add_widened(d, sum, sums), dots = add_widened(d, dot, dots);
      left -= k = left < kGroupsPerWidening ? left : kGroupsPerWidening;
    }
    if (!is_short(cut.cols))
      return {kWantsSum ? across(add_widened(d, sum, sums)) : 0, across(add_widened(d, dot, dots))};
    const V both = fold_pair(d, dot, kWantsSum ? sum : dot);
    return {kWantsSum ? hn::GetLane(hn::Reverse2(d, both)) : 0, hn::GetLane(both)};
  }

  // For a loop that has summed row i itself.
  template <bool kWantsSum>
  HWY_INLINE void keep_long(int64_t i, VecD sum, VecD dot) {
    keep_long<kWantsSum>(i, {across(sum), across(dot)});
  }
  template <bool kWantsSum>
  HWY_INLINE void keep_long(int64_t i, LongSums row) {
    const FewDoubles d;
    if (kWantsSum) hn::StoreU(hn::Set(d, row.sum), d, sums_ + i);
    hn::StoreU(hn::Set(d, row.dot), d, dots_ + i);
  }
  template <bool kWantsSum>
  HWY_INLINE void keep_short(int64_t i, hn::Vec<Tag<T>> sum, hn::Vec<Tag<T>> dot) {
    if (kWantsSum) hn::Store(sum, D(), as<T>(sums_) + i * lanes_of(D()));
    hn::Store(dot, D(), as<T>(dots_) + i * lanes_of(D()));
  }

  // For a loop that sums a short row a few vectors at a time. Each call is one more addition.
  HWY_INLINE void clear_short(int64_t i) { keep_short<true>(i, hn::Zero(D()), hn::Zero(D())); }
  HWY_INLINE void add_short(int64_t i, hn::Vec<Tag<T>> sum, hn::Vec<Tag<T>> dot) {
    const int64_t at = i * lanes_of(D());
    keep_short<true>(i, hn::Add(sum, hn::Load(D(), as<T>(sums_) + at)),
                     hn::Add(dot, hn::Load(D(), as<T>(dots_) + at)));
  }

  // The same bits from less code, for a row of more than kVectors - 1 vectors and at most 2 groups.
  // `terms` is asked for whole multiples of a vector, and must move the last back to end with the
  // row.
  template <bool kWantsSum, int kVectors, class Terms>
  HWY_INLINE void take_unrolled(int64_t i, const Cut<T>& cut, const Terms& terms) {
    const int64_t n = lanes_of(D());
    const auto seen = cut.overlap();
    const auto chain = [&](int first, int end, V& sum, V& dot) AXN_ALWAYS {
      HWY_UNROLL(4)
      for (int k = first; k < end; ++k) {
        V a, b;
        terms(k * n, a, b);
        if (k + 1 == kVectors && k > 0)
          a = hn::IfThenZeroElse(seen, a), b = hn::IfThenZeroElse(seen, b);
        sum = k == first ? a : hn::Add(sum, a);
        dot = k == first ? hn::Mul(a, b) : hn::MulAdd(a, b, dot);
      }
    };
    V sum, dot;
    chain(0, std::min(kVectors, kGroup), sum, dot);
    if constexpr (kVectors > kGroup) {
      V rest_sum, rest_dot;
      chain(kGroup, kVectors, rest_sum, rest_dot);
      sum = hn::Add(sum, rest_sum), dot = hn::Add(dot, rest_dot);
    }
    keep_short<kWantsSum>(i, sum, dot);
  }

  // Follows the last take() of a batch.
  template <bool kWantsSum>
  HWY_INLINE void close(int64_t count, int64_t cols) {
    if (kWantsSum && is_short(cols)) fold_in_place(as<T>(sums_), count);
    if (is_short(cols)) fold_in_place(as<T>(dots_), count);
  }

  // Then this calls use(tag, i, sums, dots). Rows come a vector of doubles at a time, with
  // copies in the lanes past them.
  template <bool kWantsSum, class Use>
  HWY_INLINE void visit(int64_t count, int64_t cols, const Use& use) {
    const auto deliver = [&](auto dd, const auto* sums, const auto* dots) AXN_ALWAYS {
      for (int64_t i = 0; i < count; i += lanes_of(dd)) {
        use(dd, i, kWantsSum ? load(dd, sums + i) : hn::Zero(dd), load(dd, dots + i));
      }
    };
    is_short(cols) ? deliver(Doubles(), as<T>(sums_), as<T>(dots_))
                   : deliver(FewDoubles(), sums_, dots_);
  }

  // What close() would find for kRows short rows, in a loop that keeps it in registers. The batch
  // stays as it is.
  template <bool kWantsSum, int64_t kRows = FoldedSums::kRows>
  HWY_INLINE void fold_into(double* sums, double* dots) {
    const D d;
    const int64_t n = lanes_of(d), count = std::min(n, kRows);
    const auto fold_all = [&](const T* from, double* to) AXN_ALWAYS {
      HWY_UNROLL(2)
      for (int64_t i = 0; i < kRows; i += n) {
        const V totals = fold(d, from + i * n, count);
        hn::StoreU(widen<0>(d, totals), Doubles(), to + i);
        if (n / 2 < count) hn::StoreU(widen<1>(d, totals), Doubles(), to + i + n / 2);
      }
    };
    if (kWantsSum) fold_all(as<T>(sums_), sums);
    fold_all(as<T>(dots_), dots);
  }

  template <bool kWantsSum, class Use>
  HWY_INLINE void finish(int64_t count, int64_t cols, const Use& use) {
    close<kWantsSum>(count, cols);
    visit<kWantsSum>(count, cols, use);
  }

 private:
  using D = Tag<T>;
  using V = hn::Vec<D>;
  // With the 3 additions within a group, this many make 9. The rest counts as a group.
  static constexpr int64_t kGroupsPerWidening = 7;
  // Few long rows make a batch, and narrow vectors divide sooner.
  using FewDoubles = hn::CappedTag<double, 4>;

  template <typename U>
  static HWY_INLINE U* as(double* partials) {
    return reinterpret_cast<U*>(partials);
  }

  // A row's sums are `sum` and `dot`, plus what has been widened into the totals.
  template <bool kCompact, bool kSwapped, class Terms, class Walk>
  static HWY_INLINE void add_up(const Cut<T>& cut, const Terms& terms, const Walk& walk, V& sum,
                                V& dot, VecD& total_sum, VecD& total_dot) {
    const D d;
    total_sum = total_dot = hn::Zero(Doubles());
    for (int64_t left = cut.groups;;) {
      sum = dot = hn::Zero(d);
      for (int64_t k = std::min(left, kGroupsPerWidening); k != 0; --k) {
        add_group<kCompact>(terms, sum, dot);
        walk();
      }
      left = opaque(left) - kGroupsPerWidening;
      if (left < (cut.has_rest() ? 0 : 1)) break;
      total_sum = add_widened(d, swap_if<kSwapped>(sum), total_sum);
      total_dot = add_widened(d, swap_if<kSwapped>(dot), total_dot);
    }
    if (HWY_UNLIKELY(cut.has_rest())) add_rest<kSwapped>(cut, terms, sum, dot);
    sum = swap_if<kSwapped>(sum), dot = swap_if<kSwapped>(dot);
  }

  // Each group is a chain of its own, so that none waits for another.
  template <bool kCompact, class Terms>
  static HWY_INLINE void add_group(const Terms& terms, V& sum, V& dot) {
    const int64_t n = lanes_of(D());
    V a, b;
    terms(0, a, b);
    V own_sum = a, own_dot = hn::Mul(a, b);
    if constexpr (kCompact) {
      for (int64_t c = n; c < kGroup * n; c = opaque(c) + n)
        terms(c, a, b), add_term(a, b, own_sum, own_dot);
    } else {
      terms(n, a, b), add_term(a, b, own_sum, own_dot);
      terms(2 * n, a, b), add_term(a, b, own_sum, own_dot);
      terms(3 * n, a, b), add_term(a, b, own_sum, own_dot);
    }
    sum = hn::Add(sum, own_sum), dot = hn::Add(dot, own_dot);
  }

  template <bool kSwapped, class Terms>
  static HWY_INLINE void add_rest(const Cut<T>& cut, const Terms& terms, V& sum, V& dot) {
    V a, b, own_sum = hn::Zero(D()), own_dot = own_sum;
    for (int64_t c = 0; c < cut.last(); c = opaque(c) + lanes_of(D())) {
      terms(c, a, b), add_term(a, b, own_sum, own_dot);
    }
    terms(cut.last(), a, b);
    const auto seen = cut.template overlap<kSwapped>();
    add_term(hn::IfThenZeroElse(seen, a), hn::IfThenZeroElse(seen, b), own_sum, own_dot);
    sum = hn::Add(sum, own_sum), dot = hn::Add(dot, own_dot);
  }

  HWY_ALIGN double sums_[kBytes / 8];
  HWY_ALIGN double dots_[kBytes / 8];
};

// Adds the sums of a batch to those of its rows.
template <typename T>
AXN_LOOP void add_batch(RowSums<T>& batch, int64_t count, int64_t cols, double* sums,
                        double* dots) {
  batch.template finish<true>(count, cols, [&](auto dd, int64_t i, auto sum, auto dot) AXN_ALWAYS {
    const auto valid = first_lanes(dd, count - i);
    store(dd, hn::Add(load(dd, sums + i), hn::IfThenElseZero(valid, sum)), sums + i);
    store(dd, hn::Add(load(dd, dots + i), hn::IfThenElseZero(valid, dot)), dots + i);
  });
}

template <Centring kCentring, bool kSwapped, typename S, class V>
HWY_INLINE V deviation(const Cursor<const S>& x, int64_t c, V minus_pivot) {
  V v;
  if constexpr (kSwapped) {
    v = load_swapped_bf16(Tag<float>(), x.get() + c);
  } else {
    v = load(Tag<Compute<S>>(), x.get() + c);
  }
  if (kCentring == Centring::kPivot) return hn::Add(v, minus_pivot);
  return std::is_same_v<S, Compute<S>> ? in_register(v) : v;
}

// Sums the deviations of row i of a batch, and goes to the next. It has kVectors vectors, or else
// any length, and then beside() is called for each group.
template <Centring kCentring, int kVectors, bool kSwapped = false, typename S, typename T,
          class Beside>
HWY_INLINE void measure_row(Cursor<const S>& x, const Cut<T>& cut, const T* pivots,
                            RowSums<T>& sums, int64_t i, const Beside& beside) {
  constexpr bool kWantsSum = kCentring != Centring::kNone;
  const int64_t n = lanes_of(Tag<T>());
  const auto pivot = hn::Neg(hn::Set(Tag<T>(), kCentring == Centring::kPivot ? pivots[i] : 0));
  const auto terms = [&](int64_t c, auto& a, auto& b) AXN_ALWAYS {
    a = b = deviation<kCentring, kSwapped>(
        x, kVectors > 1 && c == (kVectors - 1) * n ? cut.cols - n : c, pivot);
  };
  if constexpr (kVectors == 0) {
    sums.template take<kWantsSum, false, kSwapped>(
        i, cut, terms, [&]() AXN_ALWAYS { beside(), x.walk(cut.group()); });
  } else {
    sums.template take_unrolled<kWantsSum, kVectors>(i, cut, terms);
  }
  x.next_row(kVectors == 0 ? cut.grouped : 0);
}

// Sums a whole batch of unguarded rows so.
template <typename S, Centring kCentring, int kVectors>
AXN_LOOP void measure_batch(const Block& block, int64_t first, int64_t count, int64_t ahead,
                            const Compute<S>* pivots, RowSums<Compute<S>>& sums) {
  const Cut<Compute<S>> cut(block.cols);
  Cursor<const S> x(block.x, first);
  for (int64_t i = 0; i < count; i = opaque(i) + 1) {
    if (HWY_UNLIKELY(ahead != 0) && (kVectors != 0 || cut.has_rest())) {
      prefetch_input<kVectors == 0 ? kGroup : kVectors>(
          x, ahead + (kVectors == 0 ? cut.grouped * int64_t{sizeof(S)} : 0));
    }
    measure_row<kCentring, kVectors>(x, cut, pivots, sums, i, [&]() AXN_ALWAYS {
      if (ahead != 0) prefetch_input(x, ahead);
    });
  }
}

template <class F>
HWY_INLINE auto measure_batch_for(const Block& block) {
  return with_vectors<F, Pass::kMeasure>(block, [](auto vectors) AXN_ALWAYS {
    return measure_batch<typename F::S, F::kCentring, vectors>;
  });
}

// The distances are those in x.
template <Pass kPass, int kVectors = kGroup, int kRows = 1, class AnyRow>
HWY_INLINE void prefetch_inputs(const AnyRow& row, int64_t ahead, int64_t apart = 0) {
  constexpr int64_t kX = sizeof(*row.x.get()), kDy = sizeof(*row.dy.get());
  const auto in_dy = [](int64_t bytes)
                         AXN_ALWAYS { return kDy < kX ? bytes >> 1 : bytes * (kDy / kX); };
  with_cache<!AnyRow::kGuarded>(ahead, [&](auto cache, int64_t bytes) AXN_ALWAYS {
    row.x.template prefetch<kVectors, kRows, cache>(bytes, apart);
    if (kPass == Pass::kBackward)
      row.dy.template prefetch<kVectors, kRows, cache>(in_dy(bytes), in_dy(apart));
  });
}

// All that a loop which sums will touch.
template <Pass kPass, int kVectors = kGroup, class AnyRow>
HWY_INLINE void prefetch_terms(const AnyRow& row, int64_t ahead) {
  prefetch_inputs<kPass, kVectors>(row, ahead);
  if (!row.gates()) return;
  prefetch_input<kVectors>(row.addend, ahead);
  row.out.template prefetch<kVectors>(ahead);
}

// Adds to each row's totals what take(first, count, batch) finds.
template <typename T, class Take>
HWY_INLINE void sum_batches(const Block& block, const ColumnSums& totals, const Take& take) {
  RowSums<T> batch;
  for (int64_t first = 0; first < block.rows; first += RowSums<T>::batch()) {
    const int64_t count = std::min(RowSums<T>::batch(), block.rows - first);
    take(first, count, batch);
    add_batch(batch, count, block.cols, totals.sums + first, totals.dots + first);
  }
}

// Sums across the slots are for parameters, and find the block in cache.
template <class F, By kBy>
HWY_INLINE int64_t ahead_of_sums(const Block& block) {
  return kBy == F::kSlots ? block.ahead : 0;
}

// Rows have kVectors vectors, or any length if that is 0.
template <class F, Pass kPass, int kVectors, class Terms>
HWY_INLINE void sum_rows(const Block& block, const ColumnSums& totals, const Terms& terms) {
  const Cut<typename F::T> cut(block.cols);
  const int64_t ahead = ahead_of_sums<F, By::kRow>(block);
  WholeRow<F, kPass, kVectors> row(block, 0);
  const auto of_row = [&](int64_t c, auto& a, auto& b) AXN_ALWAYS { terms(row, c, a, b); };
  sum_batches<typename F::T>(
      block, totals, [&](int64_t /*first*/, int64_t count, auto& batch) AXN_ALWAYS {
        for (int64_t i = 0; i < count;
             i = opaque(i) + 1, row.next_row(kVectors == 0 ? cut.grouped : 0)) {
          row.begin();
          if constexpr (kVectors == 0) {
            // Backward's guarded terms are too long to unroll.
            constexpr bool kCompact = F::kGuarded && (kPass != Pass::kMeasure || !F::kInGroups);
            batch.template take<true, kCompact>(i, cut, of_row, [&]() AXN_ALWAYS {
              if (ahead != 0) prefetch_terms<kPass>(row, ahead);
              row.walk(cut.group());
            });
            if (ahead != 0 && cut.has_rest()) prefetch_inputs<kPass>(row, ahead);
          } else {
            batch.template take_unrolled<true, kVectors>(i, cut, of_row);
            if (HWY_UNLIKELY(ahead != 0)) prefetch_inputs<kPass, kVectors>(row, ahead);
          }
        }
      });
}

}  // namespace axn::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
