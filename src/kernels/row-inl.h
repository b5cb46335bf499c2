// One row of a panel, as the arithmetic sees it. A kernel is written once against this view, and
// compiled for a few Variants that fix how its operands broadcast, plus one that fixes nothing.
// All variants give the same bits.
#if defined(AXN_ROW_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef AXN_ROW_INL_H
#undef AXN_ROW_INL_H
#else
#define AXN_ROW_INL_H
#endif

#include "kernels/math-inl.h"
#include "kernels/storage-inl.h"

HWY_BEFORE_NAMESPACE();
namespace axn::HWY_NAMESPACE {

// How a Field covers a panel: one value per row, one per column, or decided at run time.
enum Form { kAbsent, kPerRow, kPerColumn, kAny };

HWY_INLINE bool has_form(const Field& field, Form form) {
  if (form == kAny) return true;
  if (field.data == nullptr) return form == kAbsent;
  return field.varies ? form == kPerColumn && field.pitch == 0 : form == kPerRow;
}

// One ScaleRow as a Field.
template <typename T>
HWY_INLINE Field scale_field(const Panel& panel, ScaleRow which) {
  const bool varies = panel.slots == Along::kColumns;
  return {{panel.scales.row(which), varies ? 0 : int64_t{sizeof(T)}}, varies};
}

template <Form kScalesForm, Form kGammaForm = kAny, Form kBetaForm = kAny, Form kMaskForm = kAbsent,
          Activation kFixedActivation = Activation::kNone>
struct Variant {
  static constexpr Form kScales = kScalesForm;
  static constexpr Form kGamma = kGammaForm;
  static constexpr Form kBeta = kBetaForm;
  static constexpr Form kMask = kMaskForm;
  static constexpr Activation kActivation = kFixedActivation;
  static constexpr bool kGeneral = kScales == kAny;
  static constexpr bool kCentred = true;
  static constexpr bool kMayAdd = true;

  static bool fits(const Panel& panel) {
    return has_form(scale_field<float>(panel, kPivot), kScales) && has_form(panel.gamma, kGamma) &&
           has_form(panel.beta, kBeta) && has_form(panel.mask, kMask) &&
           panel.activation == kActivation && !panel.irregular && !panel.frozen;
  }
};

// These two fix one thing more.
template <class V>
struct Uncentred : V {
  static constexpr bool kCentred = false;
  static bool fits(const Panel& panel) { return !panel.centred && V::fits(panel); }
};

template <class V>
struct WithoutAddend : V {
  static constexpr bool kMayAdd = false;
  static bool fits(const Panel& panel) { return panel.addend.data == nullptr && V::fits(panel); }
};

using General = Variant<kAny, kAny, kAny, kAny>;

// Calls f(storage, variant) with the first of `Hot` that fits the panel, or else General.
template <class... Hot, class F>
HWY_INLINE void with_variant(const Panel& panel, const F& f) {
  with_storage(panel.type, [&](auto storage) HWY_ATTR {
    // The old targets get less code, to keep the library under 2 MB.
    if constexpr (!kPortable &&
                  (HWY_TARGET != HWY_SSE4 || std::is_same_v<decltype(storage), float>)) {
      if (((Hot::fits(panel) && (f(storage, Hot()), true)) || ...)) return;
    }
    f(storage, General());
  });
}

// Prefetches into L2, which can wait for more lines at once than L1. The address need not be in any
// object.
HWY_INLINE void prefetch(const void* near, int64_t bytes) {
  const uintptr_t address = reinterpret_cast<uintptr_t>(near) + static_cast<uintptr_t>(bytes);
  __builtin_prefetch(reinterpret_cast<const void*>(address), /*for writing=*/0, /*locality=*/2);
}

// The same for two vectors' worth of elements, `bytes` past column c.
template <typename S>
HWY_INLINE void prefetch_pair(const S* row, int64_t c, int64_t bytes) {
  constexpr int64_t kSize = sizeof(S);
  for (int64_t line = 0; line < 2 * lanes_of(Tag<Compute<S>>()) * kSize; line += kCacheLine) {
    prefetch(row, c * kSize + bytes + line);
  }
}

// One row of a Field. It holds no vector, since SVE's cannot be members.
template <typename T, Form kForm>
class Line {
 public:
  HWY_INLINE Line(const Field& field, int64_t r)
      : data_(reinterpret_cast<const T*>(
            field.row(kForm == kPerRow || (kForm == kAny && field.data != nullptr) ? r : 0))),
        varies_(field.varies) {
    if constexpr (kForm == kPerRow) value_ = *data_;
  }

  HWY_INLINE bool present() const { return kForm == kAny ? data_ != nullptr : kForm != kAbsent; }

  template <class D>
  HWY_INLINE hn::Vec<D> operator()(D d, int64_t c) const {
    if (kForm == kPerColumn || (kForm == kAny && varies_)) return load(d, data_ + c);
    return hn::Set(d, kForm == kPerRow ? value_ : *data_);
  }

 private:
  const T* data_;
  T value_ = 0;
  bool varies_;
};

// What a kernel does not read, the compiler does not load. Derived rows spell out their
// constructors, because GCC compiles an inherited one for the wrong target.
template <typename S, class V>
struct Row {
  using Storage = S;
  using T = Compute<S>;
  static constexpr bool kGeneral = V::kGeneral;
  static constexpr bool kNeedsSum = V::kCentred;
  static constexpr bool kScalesPerColumn = V::kScales == kPerColumn;
  // Whether x and dy alone vary by column, so that a column past the end reaches another layer.
  static constexpr bool kMayLayer = !kScalesPerColumn && V::kGamma != kPerColumn;
  // Rows that are worth writing together, because they share what varies by column. Scales of their
  // own, or SiLU's constants, leave registers for two.
  static constexpr int kRowsAtOnce = kScalesPerColumn && V::kActivation != Activation::kSilu ? 4
                                     : kScalesPerColumn || V::kGamma == kPerColumn           ? 2
                                                                                             : 1;

  HWY_INLINE Row(const Panel& of, int64_t index) : panel(of), r(index) {}

  HWY_INLINE S* in(const Rows& rows) const { return reinterpret_cast<S*>(rows.row(r)); }
  HWY_INLINE Line<T, V::kScales> scale(ScaleRow which) const {
    return {scale_field<T>(panel, which), r};
  }
  HWY_INLINE Activation activation() const { return kGeneral ? panel.activation : V::kActivation; }

  // v where the element counts, and 0 elsewhere.
  template <class D>
  HWY_INLINE hn::Vec<D> if_counted(D d, int64_t c, hn::Vec<D> v) const {
    return mask.present() ? hn::IfThenZeroElse(hn::Eq(mask(d, c), hn::Zero(d)), v) : v;
  }

  HWY_INLINE void prefetch_ahead(int64_t c) const { prefetch_pair(x, c, panel.ahead); }
  // What else is done while two vectors of a run are summed, and while its last one or two are.
  HWY_INLINE void beside_pair(int64_t c) const {
    if (panel.ahead != 0) prefetch_ahead(c);
  }
  HWY_INLINE void beside_tail(int64_t c, bool /*two*/) const { prefetch_ahead(c); }

  const Panel& panel;
  int64_t r;
  const S* x = in(panel.x);
  Line<T, V::kScales> pivot = scale(kPivot);
  Line<T, V::kMask> mask{panel.mask, r};
};

// A row whose statistics are known.
template <typename S, class V>
struct NormalizedRow : Row<S, V> {
  using Base = Row<S, V>;
  using Base::panel;
  using typename Base::T;

  HWY_INLINE NormalizedRow(const Panel& of, int64_t index) : Base(of, index) {}

  HWY_INLINE bool irregular() const { return V::kGeneral && panel.irregular; }

  // v, or 0 in a set without a denominator, whatever v holds there.
  template <class D>
  HWY_INLINE hn::Vec<D> unless_degenerate(D d, int64_t c, hn::Vec<D> v) const {
    return hn::IfThenZeroElse(hn::Eq(rstd(d, c), hn::Zero(d)), v);
  }

  // Subtracting before scaling is what keeps large means exact.
  template <class D>
  HWY_INLINE hn::Vec<D> xhat(D d, int64_t c) const {
    auto v = load(d, this->x + c);
    if constexpr (!V::kCentred) return hn::Mul(v, rstd(d, c));
    if (irregular()) v = hn::Mul(v, this->scale(kPrescale)(d, c));
    v = hn::MulAdd(hn::Sub(v, this->pivot(d, c)), rstd(d, c), shift(d, c));
    return irregular() ? unless_degenerate(d, c, v) : v;
  }

  template <class D>
  HWY_INLINE hn::Vec<D> affine(D d, int64_t c, hn::Vec<D> normalized) const {
    return hn::MulAdd(normalized, gamma(d, c), beta(d, c));
  }

  // dy, taken back through the activation.
  template <class D>
  HWY_INLINE hn::Vec<D> upstream(D d, int64_t c, hn::Vec<D> normalized) const {
    const auto v = load(d, dy + c);
    if (this->activation() == Activation::kNone) return v;
    return through_activation(d, this->activation(), affine(d, c, normalized), v);
  }

  HWY_INLINE void prefetch_with_dy(int64_t c) const {
    this->prefetch_ahead(c);
    prefetch_pair(dy, c, panel.ahead);
  }

  const S* dy = this->in(panel.dy);
  Line<T, V::kScales> rstd = this->scale(kRstd);
  Line<T, V::kScales> shift = this->scale(kShift);
  Line<T, V::kGamma> gamma{panel.gamma, this->r};
  Line<T, V::kBeta> beta{panel.beta, this->r};
};

}  // namespace axn::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
