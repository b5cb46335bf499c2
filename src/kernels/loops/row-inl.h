// One row of a block as the loops see it, and the arithmetic on a vector of its elements.
#if defined(AXN_ROW_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef AXN_ROW_INL_H
#undef AXN_ROW_INL_H
#else
#define AXN_ROW_INL_H
#endif

#include "kernels/vec/storage-inl.h"

HWY_BEFORE_NAMESPACE();
namespace axn::HWY_NAMESPACE {

// How much of xhat = (x - pivot) * rstd + shift a loop computes. What it leaves out must be 0.
enum class Centring : uint8_t { kPivot, kShift, kNone };

// What a loop is compiled for.
template <typename Storage, By kSlotsBy, By kParametersBy, Extras kExtras,
          Centring kCentring = Centring::kPivot>
struct Form {
  using S = Storage;
  using T = Compute<S>;
  static constexpr By kSlots = kSlotsBy, kParameters = kParametersBy;
  static constexpr bool kFused = kExtras >= Extras::kFused, kGuarded = kExtras == Extras::kGuarded;
  static constexpr bool kAlwaysAdds = kExtras == Extras::kAddend;
  static constexpr bool kPivots = kCentring == Centring::kPivot;
  static constexpr bool kOnlyScales = kCentring == Centring::kNone;  // nor is there a beta
};

template <auto kValue>
using Constant = std::integral_constant<decltype(kValue), kValue>;

// Calls f(extras) with the block's as a constant. A loop that is not `kWorthFusing` is left to the
// guarded one, as it is for f64 and the frugal targets, which gain too little for its size. For f64
// on those, so is the plain loop.
template <typename S, bool kWorthFusing = true, class F>
HWY_INLINE auto with_extras(const Block& block, const F& f) {
  if constexpr (!kFrugal || !std::is_same_v<S, double>) {
    if (block.extras == Extras::kNone) return f(Constant<Extras::kNone>());
  }
  if constexpr (kWorthFusing && !kFrugal && !std::is_same_v<S, double>) {
    if (block.extras == Extras::kFused) return f(Constant<Extras::kFused>());
  }
  return f(Constant<Extras::kGuarded>());
}

template <class F>
HWY_INLINE auto with_by(By by, const F& f) {
  return by == By::kRow ? f(Constant<By::kRow>()) : f(Constant<By::kColumn>());
}

// Calls f(storage, slots, parameters) with the block's as constants.
template <class F>
HWY_INLINE void with_layout(const Block& block, const F& f) {
  with_storage(block.type, [&](auto s) HWY_ATTR {
    with_by(block.slots, [&](auto slots) HWY_ATTR {
      with_by(block.parameters, [&](auto parameters) HWY_ATTR { f(s, slots, parameters); });
    });
  });
}

// Loops over slots by column load the parameters once for several rows. Where those differ from row
// to row, this calls loop(block) for each row alone.
template <class Loop>
HWY_INLINE void with_shared_parameters(const Block& block, const Loop& loop) {
  const bool shared = block.slots == By::kRow || block.parameters == By::kRow ||
                      (block.gamma.pitch | block.beta.pitch) == 0;
  if (shared) return loop(block);
  for (int64_t r = 0; r < block.rows; ++r) loop(block.row_slice(r, 1));
}

template <typename S>
HWY_INLINE S* next_row(S* row, const Rows& rows) {
  return reinterpret_cast<S*>(as_bytes(row) + rows.pitch);
}

// A value for the whole row, or one for each column. Those are `kShared` if several rows use them.
template <typename T, By kBy, bool kShared = false>
class Line {
 public:
  HWY_INLINE explicit Line(const T* values) : values_(values) {}

  template <class D>
  HWY_INLINE hn::Vec<D> operator()(D d, int64_t c) const {
    if constexpr (kBy == By::kRow) return hn::Set(d, value_);
    return kShared ? in_register(hn::LoadU(d, values_ + c)) : hn::LoadU(d, values_ + c);
  }

  // Moves on by some bytes.
  HWY_INLINE void skip(int64_t bytes) {
    values_ = reinterpret_cast<const T*>(reinterpret_cast<const std::byte*>(values_) + bytes);
  }
  // Loads the row's value ahead of the stores, which the compiler must assume to change it.
  HWY_INLINE void load() {
    if (kBy == By::kRow) value_ = *values_;
  }

 private:
  const T* values_;
  T value_ = 0;
};

// A row of a Field, as a function from a column to its vector.
template <class D, typename S = hn::TFromD<D>>
HWY_INLINE auto field_row(D d, const Field& field, int64_t r) {
  return [d, row = field.row<const S>(r), columns = field.columns](int64_t c)
             HWY_ATTR { return load(d, row + (c & columns)); };
}

// Likewise for a row of forward's input.
template <typename S>
HWY_INLINE auto sum_row(const Summands& of, int64_t r) {
  using D = Tag<Compute<S>>;
  // A bias on its own takes the residual's place, and the straight path, if it has its type.
  const bool swaps = std::is_same_v<S, Compute<S>> && of.residual.data == nullptr;
  const Field& first = swaps ? of.bias : of.residual;
  return [x = of.x.row<const S>(r), residual = field_row<D, S>(D(), first, r),
          bias = field_row(D(), of.bias, r),
          has_residual = std::is_same_v<S, Compute<S>> || first.data != nullptr,
          has_bias = !swaps && of.bias.data != nullptr](int64_t c) HWY_ATTR {
    auto sum = load(D(), x + c);
    if (HWY_LIKELY(has_residual)) sum = hn::Add(sum, residual(c));
    return HWY_UNLIKELY(has_bias) ? hn::Add(sum, bias(c)) : sum;
  };
}

// Asks for the lines of kVectors vectors that lie some bytes on, wherever that is. They go to L2,
// which can wait for more lines at once than L1.
template <int kVectors, typename S>
HWY_INLINE void prefetch(const S* from, int64_t ahead) {
  if constexpr (kPortable) return;  // which is too slow to wait for memory
  const int64_t bytes = kVectors * lanes_of(Tag<Compute<S>>()) * int64_t{sizeof(S)};
  HWY_UNROLL(4)
  for (int64_t at = 0; at < bytes; at += kCacheLine) {
    prefetch_to_l2(reinterpret_cast<const void*>(reinterpret_cast<uintptr_t>(from) + ahead + at));
  }
}

// The block should be a local copy, or every store would force its fields to be read again.
template <class F>
class Row {
 public:
  using S = typename F::S;
  using T = typename F::T;
  using D = Tag<T>;
  using V = hn::Vec<D>;

  HWY_INLINE Row(const Block& block, int64_t index) : block_(block), r_(index) { load_lines(); }

  // Goes to the next row, which is cheaper than making one. load_lines() must follow before use.
  HWY_INLINE void advance() {
    ++r_;
    x_ = next_row(x_, block_.x), dy_ = next_row(dy_, block_.dy);
    addend_ = next_row(addend_, block_.addend), out_ = next_row(out_, block_.out);
    if (!kSharesParameters) gamma_.skip(block_.gamma.pitch), beta_.skip(block_.beta.pitch);
    if (F::kSlots == By::kColumn) return;
    pivot_ = scale(kPivot), rstd_ = scale(kRstd), shift_ = scale(kShift);
    prescale_ = scale(kPrescale), gain_ = scale(kGain);
    mean_g_ = scale(kMeanG), mean_gx_ = scale(kMeanGx);
  }

  HWY_INLINE void load_lines() {
    pivot_.load(), rstd_.load(), shift_.load(), prescale_.load(), gain_.load();
    mean_g_.load(), mean_gx_.load(), gamma_.load(), beta_.load();
  }

  const S* x() const { return x_; }
  const S* dy() const { return dy_; }
  const S* addend() const { return addend_; }
  S* out() const { return out_; }

  HWY_INLINE V deviation(int64_t c) const {
    return where(block_.counted, c, off_pivot(load(D(), x_ + c), c));
  }

  HWY_INLINE V xhat(int64_t c) const {
    const D d;
    const V x = load(d, x_ + c);
    if constexpr (F::kOnlyScales) return hn::Mul(x, rstd_(d, c));
    const V xhat = hn::MulAdd(off_pivot(x, c), rstd_(d, c), shift_(d, c));
    if (!F::kGuarded || !block_.irregular) return xhat;
    const auto flat = hn::Eq(rstd_(d, c), hn::Zero(d));
    return hn::IfThenZeroElse(block_.keeps_nan ? hn::And(flat, hn::Eq(x, x)) : flat, xhat);
  }

  HWY_INLINE V gamma(int64_t c) const { return gamma_(D(), c); }

  HWY_INLINE V output(int64_t c) const {
    const D d;
    V y = affine(xhat(c), c);
    if (adds()) y = hn::Add(y, load(d, addend_ + c));
    if (F::kFused && block_.clamps) {
      y = at_most(hn::IfThenZeroElse(hn::Le(y, hn::Zero(d)), y), hn::Set(d, ceiling_));
    }
    return where(block_.kept, c, y);
  }

  // dy, back through the clamp.
  HWY_INLINE V upstream(V xhat, int64_t c) const {
    const D d;
    const V dy = load(d, dy_ + c);
    if (!F::kFused || !block_.clamps) return dy;
    const V z = affine(xhat, c);
    return hn::IfThenZeroElse(hn::Or(hn::Le(z, hn::Zero(d)), hn::Gt(z, hn::Set(d, last_open_))),
                              dy);
  }

  // The two factors of a gradient sum: upstream() and xhat, or 0 where the element is not kept.
  HWY_INLINE void gradient_terms(int64_t c, V& dy, V& normalized) const {
    normalized = xhat(c);
    dy = in_register(where(block_.kept, c, upstream(normalized, c)));
    normalized = where(block_.kept, c, normalized);
  }

  HWY_INLINE V gradient(int64_t c) const {
    const D d;
    const V normalized = xhat(c);
    // What the element changed through the statistics, if it counted towards them.
    const V indirect = F::kOnlyScales ? hn::Mul(normalized, mean_gx_(d, c))
                                      : hn::MulAdd(normalized, mean_gx_(d, c), mean_g_(d, c));
    V dx = hn::MulSub(upstream(normalized, c), gamma(c), where(block_.counted, c, indirect));
    if (F::kGuarded && block_.irregular) {
      dx = hn::IfThenZeroElse(hn::Eq(rstd_(d, c), hn::Zero(d)), hn::Mul(dx, gain_(d, c)));
    }
    dx = hn::Mul(dx, rstd_(d, c));
    dx = where(block_.kept, c, dx);
    return adds() ? hn::Add(dx, load(d, addend_ + c)) : dx;
  }

 private:
  static constexpr bool kSharesParameters =
      F::kSlots == By::kColumn && F::kParameters == By::kColumn;
  using Scale = Line<T, F::kSlots, true>;
  using Parameter = Line<T, F::kParameters, kSharesParameters>;

  HWY_INLINE bool adds() const {
    return F::kAlwaysAdds || (F::kFused && block_.addend.data != nullptr);
  }

  HWY_INLINE Scale scale(ScaleRow row) const {
    return Scale(block_.scales.row<const T>(row) + (F::kSlots == By::kRow ? r_ : 0));
  }

  HWY_INLINE Parameter parameter(const Rows& values) const {
    return Parameter(values.row<const T>(kSharesParameters ? 0 : r_));
  }

  HWY_INLINE V off_pivot(V x, int64_t c) const {
    if constexpr (!F::kPivots) return x;
    return F::kGuarded ? hn::MulSub(x, prescale_(D(), c), pivot_(D(), c))
                       : hn::Sub(x, pivot_(D(), c));
  }

  HWY_INLINE V affine(V xhat, int64_t c) const {
    return F::kOnlyScales ? hn::Mul(xhat, gamma(c)) : hn::MulAdd(xhat, gamma(c), beta_(D(), c));
  }

  HWY_INLINE V where(const Field& mask, int64_t c, V v) const {
    return F::kGuarded ? hn::And(v, field_row(D(), mask, r_)(c)) : v;
  }

  const Block& block_;
  int64_t r_;
  const S* x_ = block_.x.row<const S>(r_);
  const S* dy_ = block_.dy.row<const S>(r_);
  const S* addend_ = block_.addend.row<const S>(r_);
  S* out_ = block_.out.row<S>(r_);
  Scale pivot_ = scale(kPivot), rstd_ = scale(kRstd), shift_ = scale(kShift);
  Scale prescale_ = scale(kPrescale), gain_ = scale(kGain);
  Scale mean_g_ = scale(kMeanG), mean_gx_ = scale(kMeanGx);
  Parameter gamma_ = parameter(block_.gamma), beta_ = parameter(block_.beta);
  const T ceiling_ = static_cast<T>(block_.ceiling);
  // The number below the ceiling, which stays Inf if that is.
  const T last_open_ = ceiling_ * (1 - std::numeric_limits<T>::epsilon() / 2);
};

}  // namespace axn::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
