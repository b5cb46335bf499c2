// One row of a block as the loops see it, and the arithmetic on a vector of its elements.
#if defined(AXN_ROW_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef AXN_ROW_INL_H
#undef AXN_ROW_INL_H
#else
#define AXN_ROW_INL_H
#endif

#include "kernels/loops/form-inl.h"

HWY_BEFORE_NAMESPACE();
namespace axn::HWY_NAMESPACE {

// How loops cut a row: into whole groups, and a rest. The last vector of the rest ends with the
// row, and may overlap the one before it.
template <typename T>
struct Cut {
  HWY_INLINE explicit Cut(int64_t columns, bool in_groups = true)
      : cols(columns), grouped(in_groups ? cols & -group() : 0) {}

  static HWY_INLINE int64_t group() { return kGroup * lanes_of(Tag<T>()); }
  HWY_INLINE bool has_rest() const { return grouped != cols; }
  // Where the last vector starts, counted from the end of the groups.
  HWY_INLINE int64_t last() const { return cols - grouped - lanes_of(Tag<T>()); }
  // Its lanes that the one before it has too.
  template <bool kSwapped = false>
  HWY_INLINE hn::Mask<Tag<T>> overlap() const {
    const Tag<T> d;
    const auto lanes = first_lanes(d, -cols & (lanes_of(d) - 1));
    return kSwapped ? hn::MaskFromVec(swap_if<kSwapped>(hn::VecFromMask(d, lanes))) : lanes;
  }

  const int64_t cols, grouped;
  const int64_t groups = grouped / group();
};

// A place in one operand, which may be absent.
template <typename S>
class Cursor {
 public:
  HWY_INLINE Cursor(const Rows& rows, int64_t r, int64_t c = 0)
      : address_(reinterpret_cast<uintptr_t>(rows.data) + r * rows.pitch + c * kSize),
        pitch_(rows.pitch) {}

  HWY_INLINE S* get(int64_t rows_down = 0) const {
    return reinterpret_cast<S*>(address_ + rows_down * pitch_);
  }
  HWY_INLINE int64_t pitch() const { return pitch_; }
  HWY_INLINE void walk(int64_t columns) { move(columns * kSize); }
  // Goes back by the columns that it has walked, and down.
  HWY_INLINE void next_row(int64_t walked, int64_t rows = 1) {
    move(rows * pitch_ - walked * kSize);
  }

  // Asks for the lines of kVectors vectors that lie some bytes on, wherever that is, in kRows
  // places so many bytes apart. Inputs usually go to L2, which can wait for more lines at once. A
  // store waits for its line to reach L1.
  template <int kVectors = kGroup, int kRows = 1,
            Cache kInto = std::is_const_v<S> ? Cache::kL2 : Cache::kL1>
  HWY_INLINE void prefetch(int64_t ahead, int64_t apart = 0) const {
    if constexpr (kPortable) return;  // which is too slow to wait for memory
    const int64_t bytes = kVectors * lanes_of(Tag<Compute<std::remove_const_t<S>>>()) * kSize;
    uintptr_t start = address_ + ahead;
    HWY_UNROLL(8)
    for (int r = 0; r < kRows; ++r, start = opaque<uintptr_t>(start + apart)) {
      HWY_UNROLL(8)
      for (int64_t at = 0; at < bytes; at += kCacheLine) prefetch_line<kInto>(start + at);
    }
  }

 private:
  static constexpr int64_t kSize = sizeof(S);

  HWY_INLINE void move(int64_t bytes) { address_ = opaque<uintptr_t>(address_ + bytes); }

  uintptr_t address_;
  const int64_t pitch_;
};

// Whether a loop heeds kIntoL1. The CPUs that want it all have AVX-512, and loops that are not
// `kQuick` would gain too little for the size.
template <bool kQuick>
inline constexpr bool kFetchesIntoL1 = (HWY_TARGET == HWY_AVX3) && kQuick;

// Calls ask(cache, bytes) with what a distance to inputs says.
template <bool kQuick = true, class Ask>
HWY_INLINE void with_cache(int64_t ahead, const Ask& ask) {
  if constexpr (kFetchesIntoL1<kQuick>) {
    if ((ahead & kIntoL1) != 0) return ask(Constant<Cache::kL1>(), ahead - kIntoL1);
  }
  ask(Constant<Cache::kL2>(), ahead);
}

template <int kVectors = kGroup, typename S>
HWY_INLINE void prefetch_input(const Cursor<const S>& input, int64_t ahead) {
  with_cache(ahead, [&](auto cache, int64_t bytes)
                        AXN_ALWAYS { input.template prefetch<kVectors, 1, cache>(bytes); });
}

// A row of a Field, as a function from a column to its vector.
template <class D, typename S = hn::TFromD<D>>
HWY_INLINE auto field_row(D d, const Field& field, int64_t r) {
  return [d, row = field.row<const S>(r), columns = field.columns](int64_t c)
             AXN_ALWAYS { return load(d, row + (c & columns)); };
}

// A row of a Field, for a loop that walks along it.
template <typename T>
class FieldCursor {
 public:
  HWY_INLINE FieldCursor(const Field& field, int64_t r, int64_t c = 0)
      : cursor_(field, r, c & field.columns), columns_(field.columns) {}

  HWY_INLINE auto at(int64_t c) const {
    return load(Tag<Compute<T>>(), cursor_.get() + (c & columns_));
  }
  HWY_INLINE void walk(int64_t columns) { cursor_.walk(columns & columns_); }
  HWY_INLINE void next_row(int64_t walked, int64_t rows) {
    cursor_.next_row(walked & columns_, rows);
  }

 private:
  Cursor<const T> cursor_;
  const int64_t columns_;
};

// Whether columns may be written row by row. Only f32 is quick enough to gain by that.
template <class F>
inline constexpr bool kWritesColumnsByRow =
    (F::kPlain || F::kParameters == By::kColumn) &&
    std::is_same_v<typename F::S, float>&& std::is_same_v<typename F::Y, float> && !kFrugal;

// Loops that write columns take a *patch* of vectors at a time, from a few rows. Four rows gain a
// tenth over two, if each has a cache line. But streaming just one line to each takes Zen 3 up to
// three times as long, so that is left to the forms that can stream row by row.
inline constexpr int kPatch = 8;
template <typename T>
inline constexpr int64_t kVectorBytes = hn::MaxLanes(Tag<T>()) * sizeof(T);
template <class F>
inline constexpr int kPatchRows =
    (kWritesColumnsByRow<F> ? 2 : 1) * kVectorBytes<typename F::T> >= kCacheLine
        ? kPatchStrands
        : kPatchStrands / 2;

// A place in all the operands of a block. Columns are counted from there, so that a loop's are
// constants. A loop that goes down kHeld vectors of columns holds their scales and parameters. If
// they are the whole row, the last is moved back to end with it.
template <class F, Pass kPass, int kHeld = 0, bool kWhole = false>
class Row {
 public:
  using S = typename F::S;
  using T = typename F::T;
  using D = Tag<T>;
  using V = hn::Vec<D>;
  static constexpr bool kGuarded = F::kGuarded;

  HWY_INLINE Row(const Block& block, int64_t r, int64_t c = 0, int64_t strand = 0)
      : x(block.x, r, c),
        dy(block.dy, r, c),
        addend(block.addend, r, c),
        out(block.out, r, c),
        counted_(block.counted, r, c),
        kept_(block.kept, r, c),
        gamma_(parameter(block.gamma, block.unzipped_gamma), r, kParametersWalk ? c : 0),
        beta_(parameter(block.beta, block.unzipped_beta), r, kParametersWalk ? c : 0),
        scales_({scales_of(block).data, kScalesWalk ? 0 : int64_t{sizeof(T)}}, r,
                kScalesWalk ? c : 0),
        scales_pitch_(scales_of(block).pitch),
        strand_(strand),
        last_(block.cols - lanes_of(D())),
        counted_lanes_(kHeedsCounted && *block.counted.data == std::byte{} ? 0 : lanes_of(D())),
        adds_(F::kAlwaysAdds || (F::kFused && block.addend.data != nullptr)),
        clamps_(F::kFused && block.clamps),
        gates_(F::kCanGate && block.gates),
        irregular_(F::kGuarded && block.irregular),
        keeps_nan_(block.keeps_nan),
        dy_is_f16_(block.narrow == Type::kF16),
        offset_(static_cast<T>(block.gamma_offset)),
        ceiling_(static_cast<T>(block.ceiling)) {
    hold();
  }

  // Takes the values of the columns that it is at.
  HWY_INLINE void hold() {
    for_each_coefficient([&](auto which) AXN_ALWAYS {
      if constexpr (is_held(which)) {
        HWY_UNROLL(8)
        for (int k = 0; k < kHeld; ++k) {
          const V v = read(source(which), k * lanes_of(D()));
          hn::Store(which == kPivot ? hn::Neg(v) : v, D(), held_[which] + k * lanes_of(D()));
        }
      }
    });
  }

  // Comes first in each row. The compiler must assume that stores change the values, and would load
  // them for every vector.
  HWY_INLINE void begin() {
    for_each_coefficient([&](auto which) AXN_ALWAYS {
      if constexpr (!walks(which) && (!F::kBySet || which >= kGamma))
        hold_one(which, *source(which));
    });
  }

  // Comes before the first row of a set, if the form goes by sets.
  HWY_INLINE void begin_set(const Rows& scales, int64_t set) {
    for_each_coefficient([&](auto which) AXN_ALWAYS {
      if constexpr (which < kGamma) hold_one(which, scales.row<const T>(which)[set]);
    });
  }

  // Of the i-th vector that is found from column c on. A patch goes down each column in turn, so
  // that it needs one register for their scales.
  template <int kVectors>
  HWY_INLINE auto place(int64_t c, int i) const {
    constexpr int kRows = kVectors == kPatch ? kPatchRows<F> : 1;
    if constexpr (kVectors == 1) {
      return c;
    } else {
      return Spot{c + i / kRows * lanes_of(D()), i % kRows * strand_};
    }
  }

  HWY_INLINE void walk(int64_t columns) {
    for_each_cursor([&](auto& cursor, bool walks) AXN_ALWAYS {
      if (walks) cursor.walk(columns);
    });
  }

  HWY_INLINE void next_row(int64_t walked = 0, int64_t rows = 1) {
    for_each_cursor([&](auto& cursor, bool walks)
                        AXN_ALWAYS { cursor.next_row(walks ? walked : 0, rows); });
  }

  template <typename U>
  HWY_INLINE int64_t to_next_strand(const Cursor<U>& cursor) const {
    return strand_ * cursor.pitch();
  }
  HWY_INLINE bool adds() const { return adds_; }
  HWY_INLINE bool gates() const { return gates_; }

  HWY_INLINE V deviation(int64_t c) const { return where(counted_, c, off_pivot(data(x, c), c)); }

  template <class Column>
  HWY_INLINE V gamma(Column c) const {
    return F::kOffsets ? hn::Add(coefficient<kGamma>(c), hn::Set(D(), offset_))
                       : coefficient<kGamma>(c);
  }

  // Finds y for adjacent vectors from column c on. They share each test for an extra, since a jump
  // for each vector would take longer than its arithmetic.
  template <class... Vs>
  HWY_INLINE void output(int64_t first, Vs&... ys) const {
    const D d;
    const auto each = [&](const auto& f) AXN_ALWAYS { update(first, f, ys...); };
    xhat(first, ys...);
    each([&](auto c, V normalized) AXN_ALWAYS { return affine(normalized, c); });
    add_addend(first, ys...);
    if (clamps_) {
      each([&](int64_t /*c*/, V y) AXN_ALWAYS {
        return at_most(hn::IfThenZeroElse(hn::Le(y, hn::Zero(d)), y), hn::Set(d, ceiling_));
      });
    }
    each([&](int64_t c, V y) AXN_ALWAYS { return where(kept_, c, y); });
  }

  // The same for dx.
  template <class... Vs>
  HWY_INLINE void gradient(int64_t first, Vs&... dxs) const {
    const auto each = [&](const auto& f) AXN_ALWAYS { update(first, f, dxs...); };
    xhat(first, dxs...);
    if (clamps_) {
      each([&](auto c, V v) AXN_ALWAYS { return projected(through_clamp(affine(v, c), c), v, c); });
    } else {
      each([&](auto c, V v) AXN_ALWAYS { return projected(data(dy, c), v, c); });
    }
    if (HWY_UNLIKELY(irregular_)) {
      each([&](int64_t c, V dx) AXN_ALWAYS {
        return hn::IfThenZeroElse(is_flat(c), hn::Mul(dx, coefficient<kGain>(c)));
      });
    }
    each([&](int64_t c, V dx)
             AXN_ALWAYS { return where(kept_, c, hn::Mul(dx, coefficient<kRstd>(c))); });
    add_addend(first, dxs...);
  }

  // The two factors of a gradient sum: dy and xhat, or 0 where the element is not kept.
  HWY_INLINE void gradient_terms(int64_t c, V& gradient, V& normalized) const {
    xhat(c, normalized);
    if constexpr (F::kCanGate) {
      if (HWY_LIKELY(!gates_)) return void(gradient = through_clamp(affine(normalized, c), c));
      gradient = through_clamp(hn::Add(affine(normalized, c), data(addend, c)), c);
      return store_exact(D(), gradient, out.get() + c);
    }
    const bool clamps = F::kGuarded ? HWY_UNLIKELY(clamps_) : HWY_LIKELY(clamps_);
    gradient = in_register(
        where(kept_, c, clamps ? through_clamp(affine(normalized, c), c) : data(dy, c)));
    normalized = where(kept_, c, normalized);
  }

  Cursor<const S> x;
  Cursor<const typename F::Y> dy;
  Cursor<const S> addend;
  Cursor<Output<F, kPass>> out;

 private:
  // A *coefficient* is a scale or a parameter. It has one value for the row, or else walks.
  static constexpr int kGamma = kScaleRows, kBeta = kGamma + 1, kCoefficients = kBeta + 1;
  static constexpr bool kScalesWalk = F::kSlots == By::kColumn;
  static constexpr bool kParametersWalk = F::kParameters == By::kColumn;

  // Without a mask, either all elements count, or with running statistics none. The other fused
  // loops belong to the row kernel, which never has those.
  static constexpr bool kHeedsCounted =
      F::kFused && !F::kGuarded && F::kSlots == F::kParameters && kPass == Pass::kBackward;

  // Where a vector of a group or a patch starts, or would if it were not unzipped.
  struct Spot {
    HWY_INLINE operator int64_t() const { return c; }  // NOLINT(google-explicit-constructor)
    int64_t c, rows_down;
  };

  static HWY_INLINE Rows parameter(const Rows& usual, std::byte* unzipped) {
    return F::kUnzipped && kParametersWalk ? Rows{unzipped, 0} : usual;
  }
  static HWY_INLINE const Rows& scales_of(const Block& block) {
    return F::kUnzipped && kScalesWalk ? block.unzipped_scales : block.scales;
  }

  template <typename U>
  HWY_INLINE V read(const U* from, int64_t c) const {
    if constexpr (kTakesF16Dy && sizeof(U) < sizeof(S)) {
      if (HWY_UNLIKELY(dy_is_f16_)) return load(D(), reinterpret_cast<const F16*>(from) + at(c));
    }
    return load(D(), from + at(c));
  }

  template <typename U>
  HWY_INLINE V data(const Cursor<U>& from, int64_t c) const {
    return read(from.get(), c);
  }
  template <typename U>
  HWY_INLINE V data(const Cursor<U>& from, Spot spot) const {
    if constexpr (F::kUnzipped) {
      const int64_t odd = spot.c & lanes_of(D());
      return load_unzipped(D(), from.get(spot.rows_down) + (spot.c - odd), odd != 0);
    } else {
      return read(from.get(spot.rows_down), spot.c);
    }
  }

  static constexpr bool walks(int which) { return which < kGamma ? kScalesWalk : kParametersWalk; }

  // Vectors whose length is not known cannot be kept in registers this way. Guarded sums take
  // parameters that differ from row to row.
  static constexpr bool is_held(int which) {
    const bool read = kPass == Pass::kMeasure
                          ? which == kPivot
                          : which != kBeta || (kPass == Pass::kForward && !F::kOnlyScales);
    return kHeld > 0 && (kScalesWalk || kWhole) && walks(which) && read && !HWY_HAVE_SCALABLE &&
           !(F::kGuarded && which >= kGamma);
  }

  HWY_INLINE int64_t at(int64_t c) const {
    return kWhole && kHeld > 1 && c == (kHeld - 1) * lanes_of(D()) ? last_ : c;
  }

  // Those that the loop can read or write. The compiler does not always see that the others are
  // idle.
  template <class Visit>
  HWY_INLINE void for_each_cursor(const Visit& visit) {
    visit(x, true);
    if constexpr (!F::kBySet) visit(scales_, kScalesWalk);
    if constexpr (F::kGuarded) visit(counted_, true);
    if constexpr (kPass == Pass::kMeasure) return;
    visit(out, true);
    if constexpr (!is_held(kGamma)) visit(gamma_, kParametersWalk);
    if constexpr (kPass == Pass::kBackward) visit(dy, true);
    if constexpr (!is_held(kBeta) && (F::kFused || (kPass == Pass::kForward && !F::kOnlyScales)))
      visit(beta_, kParametersWalk);
    if constexpr (F::kFused || F::kAlwaysAdds) visit(addend, true);
    if constexpr (F::kGuarded) visit(kept_, true);
  }

  template <class Visit, int... kIndices>
  static HWY_INLINE void visit_coefficients(const Visit& visit,
                                            std::integer_sequence<int, kIndices...>) {
    (visit(Constant<kIndices>()), ...);
  }
  template <class Visit>
  static HWY_INLINE void for_each_coefficient(const Visit& visit) {
    visit_coefficients(visit, std::make_integer_sequence<int, kCoefficients>());
  }

  HWY_INLINE const T* source(int which) const {
    if (which >= kGamma) return which == kGamma ? gamma_.get() : beta_.get();
    return Rows{as_bytes(scales_.get()), scales_pitch_}.row<const T>(which);
  }

  HWY_INLINE void hold_one(int which, const T& value) {
    if constexpr (HWY_HAVE_SCALABLE) {
      held_[which][0] = which == kPivot ? -value : value;
    } else {
      const V v = hn::Set(D(), value);
      hn::Store(which == kPivot ? hn::Neg(v) : v, D(), held_[which]);
    }
  }

  // The pivot comes negated, since an addition can take x straight from memory.
  template <int kWhich>
  HWY_INLINE V coefficient(int64_t c) const {
    if constexpr (!walks(kWhich))
      return HWY_HAVE_SCALABLE ? hn::Set(D(), held_[kWhich][0]) : hn::Load(D(), held_[kWhich]);
    if constexpr (is_held(kWhich)) return hn::Load(D(), held_[kWhich] + c);
    const V v = read(source(kWhich), c);
    return kWhich == kPivot ? hn::Neg(v) : v;
  }

  template <int kWhich>
  HWY_INLINE V coefficient(Spot spot) const {
    if constexpr (kScalesWalk && !walks(kWhich) && !F::kGuarded) {
      return hn::Set(D(), *(kWhich == kGamma ? gamma_ : beta_).get(spot.rows_down));
    } else {
      return coefficient<kWhich>(spot.c);
    }
  }

  HWY_INLINE V off_pivot(V input, int64_t c) const {
    if constexpr (!F::kPivots) return input;
    return F::kGuarded ? hn::MulAdd(input, coefficient<kPrescale>(c), coefficient<kPivot>(c))
                       : hn::Add(input, coefficient<kPivot>(c));
  }

  template <class Column>
  HWY_INLINE V affine(V xhat, Column c) const {
    return F::kOnlyScales ? hn::Mul(xhat, gamma(c))
                          : hn::MulAdd(xhat, gamma(c), coefficient<kBeta>(c));
  }

  // v = f(its column, v), for adjacent vectors from column c on.
  template <class Function, class... Vs>
  HWY_INLINE void update(int64_t c, const Function& f, Vs&... vs) const {
    int i = 0;
    ((vs = f(place<sizeof...(Vs)>(c, i++), vs)), ...);
  }

  HWY_INLINE auto is_flat(int64_t c) const { return hn::Eq(coefficient<kRstd>(c), hn::Zero(D())); }

  template <class... Vs>
  HWY_INLINE void xhat(int64_t first, Vs&... vs) const {
    const auto input = [&](auto c) AXN_ALWAYS { return data(x, c); };
    const auto scaled = [&](auto c, V /*old*/) AXN_ALWAYS {
      if constexpr (F::kOnlyScales) return hn::Mul(input(c), coefficient<kRstd>(c));
      return hn::MulAdd(off_pivot(input(c), c), coefficient<kRstd>(c), coefficient<kShift>(c));
    };
    const auto zero_if_flat = [&](auto c, V v) AXN_ALWAYS {
      const V kept_nan = keeps_nan_ ? input(c) : hn::Zero(D());
      return hn::IfThenZeroElse(hn::And(is_flat(c), hn::Eq(kept_nan, kept_nan)), v);
    };
    ((vs = hn::Zero(D())), ...);
    update(first, scaled, vs...);
    if (HWY_UNLIKELY(irregular_)) update(first, zero_if_flat, vs...);
  }

  template <class... Vs>
  HWY_INLINE void add_addend(int64_t first, Vs&... vs) const {
    const auto add = [&](auto c, V v) AXN_ALWAYS { return hn::Add(v, data(addend, c)); };
    if (adds()) update(first, add, vs...);
  }

  template <class Column>
  HWY_INLINE V through_clamp(V z, Column c) const {
    const D d;
    return zero_outside(z, hn::Zero(d), hn::Set(d, last_open_), data(dy, c));
  }

  // dy * gamma, less what the element changed through the statistics, if it counted towards them.
  template <class Column>
  HWY_INLINE V projected(V gradient, V xhat, Column c) const {
    const V mean_gx = coefficient<kMeanGx>(c);
    const V indirect =
        F::kOnlyScales ? hn::Mul(xhat, mean_gx) : hn::MulAdd(xhat, mean_gx, coefficient<kMeanG>(c));
    return hn::MulSub(gradient, gamma(c),
                      kHeedsCounted ? hn::IfThenElseZero(first_lanes(D(), counted_lanes_), indirect)
                                    : where(counted_, c, indirect));
  }

  HWY_INLINE V where(const FieldCursor<T>& mask, int64_t c, V v) const {
    return F::kGuarded ? hn::And(v, mask.at(c)) : v;
  }

  FieldCursor<T> counted_, kept_;
  Cursor<const T> gamma_, beta_, scales_;
  const int64_t scales_pitch_, strand_, last_, counted_lanes_;
  const bool adds_, clamps_, gates_, irregular_, keeps_nan_, dy_is_f16_;
  HWY_ALIGN T held_[kCoefficients][HWY_HAVE_SCALABLE ? 1 : std::max(kHeld, 1) * hn::MaxLanes(D())];
  const T offset_, ceiling_;
  // The number below the ceiling, which stays Inf if that is.
  const T last_open_ = ceiling_ * (1 - std::numeric_limits<T>::epsilon() / 2);
};

// For rows of kVectors vectors, or of any length if that is 0.
template <class F, Pass kPass, int kVectors>
using WholeRow = Row<F, kPass, kVectors, kVectors != 0>;

}  // namespace axn::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
