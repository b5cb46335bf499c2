// What a loop is compiled for, and the choice among its compiled forms.
#if defined(AXN_FORM_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef AXN_FORM_INL_H
#undef AXN_FORM_INL_H
#else
#define AXN_FORM_INL_H
#endif

#include "kernels/vec/storage-inl.h"

HWY_BEFORE_NAMESPACE();
namespace axn::HWY_NAMESPACE {

// How much of xhat = (x - pivot) * rstd + shift a loop computes. What it leaves out must be 0.
enum class Centring : uint8_t { kPivot, kShift, kNone };

// What a loop computes, and so which of the scales and the parameters it may read.
enum class Pass : uint8_t { kMeasure, kForward, kBackward };

// Whether sets run down the columns and parameters go by row, as in a layer norm over channels that
// come first. That is seldom fused or in f64, and so has fewer loops.
template <By kSlots, By kParameters>
inline constexpr bool kCrossed = (kSlots == By::kColumn) && (kParameters == By::kRow);

template <typename Storage, By kSlotsBy, By kParametersBy, Extras kExtras,
          Centring kCentres = Centring::kPivot, typename YStorage = Storage>
struct Form {
  using S = Storage;
  using Y = YStorage;  // of y and dy
  using T = Compute<S>;
  static constexpr bool kConvertsNothing = std::is_same_v<S, T> && std::is_same_v<Y, T>;
  static constexpr By kSlots = kSlotsBy, kParameters = kParametersBy;
  static constexpr bool kFused = kExtras >= Extras::kFused, kGuarded = kExtras == Extras::kGuarded;
  // Whether its gradient sums heed Block::gates. Without a clamp, the plain form does the summing.
  static constexpr bool kCanGate = kExtras == Extras::kFused && kSlots == kParameters;
  static constexpr bool kPlain = kExtras == Extras::kNone;
  static constexpr bool kAlwaysAdds = kExtras == Extras::kAddend,
                        kOffsets = kExtras == Extras::kOffset;
  // The guarded loops are the largest. Those that are seldom used go without groups.
  static constexpr bool kInGroups =
      !kGuarded || (!kFrugal && (std::is_same_v<S, float> ||
                                 (std::is_same_v<S, BF16> && !kCrossed<kSlots, kParameters>)));
  static constexpr Centring kCentring = kCentres;
  static constexpr bool kPivots = kCentring == Centring::kPivot;
  static constexpr bool kOnlyScales = kCentring == Centring::kNone;  // nor is there a beta
  // Whether the groups that are written are unzipped. That is free if nothing varies by column.
  static constexpr bool kCanUnzip =
      kUnzipsBF16 && std::is_same_v<S, BF16> && std::is_same_v<Y, BF16> && !kGuarded;
  static constexpr bool kUnzipped = kCanUnzip && kSlots == By::kRow && kParameters == By::kRow;
  // Whether a row kernel sums swapped vectors. Their lanes are put back before any two meet.
  static constexpr bool kSwapped = false;
  static constexpr bool kListed = false, kBySet = false;
};

// f64 and the frugal targets would gain too little for the size.
template <typename S>
inline constexpr bool kCanList = kHasBF16Loops && !std::is_same_v<S, double>;

// The same form, whose sums down columns take only the rows that the block lists.
template <class F>
struct Listed : F {
  static constexpr bool kListed = true;
};

// The same form, whose rows keep the scales that they were last told to hold.
template <class F>
struct BySet : F {
  static constexpr bool kBySet = true;
};

// The same form, which unzips what it holds of its columns, or else reads unzipped parameters.
template <class F>
struct Unzipped : F {
  static constexpr bool kUnzipped = F::kCanUnzip;
  // Swapping gains Intel's CPUs what it costs AMD's, whose row kernels do not take this form.
  static constexpr bool kSwapped = kUnzipped && kSwapsBF16;
};

template <class F, Pass kPass>
using Output = std::conditional_t<
    kPass != Pass::kForward, typename F::S,
    std::conditional_t<(sizeof(typename F::Y) < sizeof(typename F::S)), Narrow, typename F::Y>>;

template <auto kValue>
using Constant = std::integral_constant<decltype(kValue), kValue>;

// Calls f(extras) with the block's as a constant. A loop that is not `kWorthFusing` is left to the
// guarded one, as it is for f64 and the frugal targets, which gain too little for its size. For f64
// on those, or if it `kIsRare`, so is the plain loop, and all of backward on a vestigial target.
template <typename S, Pass kPass, bool kWorthFusing = true, bool kIsRare = false, class F>
HWY_INLINE auto with_extras(const Block& block, const F& f) {
  constexpr bool kStandsIn = ((kFrugal || kIsRare) && std::is_same_v<S, double>) ||
                             (kVestigial && kPass == Pass::kBackward);
  if constexpr (!kStandsIn) {
    if (block.extras == Extras::kNone) return f(Constant<Extras::kNone>());
  }
  if constexpr (kWorthFusing && !kFrugal && !std::is_same_v<S, double>) {
    if (block.extras == Extras::kFused) return f(Constant<Extras::kFused>());
  }
  return f(Constant<Extras::kGuarded>());
}

// Whether the plain sums of slots by column with parameters by row have a loop that goes both ways.
// It then stands in for the two that go one way.
template <typename S>
inline constexpr bool kSumsBothWays = !kFrugal && !HWY_HAVE_SCALABLE && !std::is_same_v<S, double>;

// Calls f with a value of the type of y or dy, in a plain loop that `kMixes` types.
template <typename S, bool kMixes = true, class F>
HWY_INLINE auto with_y(const Block& block, const F& f) {
  if constexpr (kMixes && kHasBF16Loops && std::is_same_v<S, float>) {
    if (block.mixed) return f(BF16{});
  } else if constexpr (kMixes && std::is_same_v<S, BF16>) {
    if (block.mixed) return f(float{});
  }
  assert(!block.mixed);
  return f(S{});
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

// Whether a loop that goes down the rows may load the parameters by column once for all.
HWY_INLINE bool shares_parameters(const Block& block) {
  return block.parameters == By::kRow || (block.gamma.pitch | block.beta.pitch) == 0;
}

// Loops take a *group* of vectors at a time.
inline constexpr int kGroup = 4;

// Rows of a few vectors get loops for their own number of them, which take half the instructions.
// In 16-bit backward the conversions hide more of that, and f16 and the other forms are too rare
// for the size.
template <class F, Pass kPass>
constexpr int most_unrolled() {
  using S = typename F::S;
  if (kFrugal || !F::kPlain || std::is_same_v<S, double> || !std::is_same_v<S, typename F::Y>)
    return 0;
  if (std::is_same_v<S, F16>) return kPass == Pass::kBackward ? 0 : kGroup;
  return kPass == Pass::kBackward && sizeof(S) == 2 ? kGroup : 2 * kGroup;
}

// In backward, the row kernel takes most rows with parameters by column. What it leaves to the
// passes is mainly the few channels of a group, in channels-last order. Loops for more than three
// vectors of those would seldom repay their size.
template <class F, Pass kPass>
constexpr int most_unrolled_in_passes() {
  const bool few = kPass == Pass::kBackward && F::kParameters == By::kColumn;
  return std::min(most_unrolled<F, kPass>(), few ? 3 : 2 * kGroup);
}

// Calls f(vectors) with a row's number of them as a constant, or with 0 for rows that have no such
// loops.
template <class F, Pass kPass, int kMost = most_unrolled<F, kPass>(), int kVectors = 1, class Use>
HWY_INLINE auto with_vectors(const Block& block, const Use& f) {
  if constexpr (kVectors <= kMost) {
    // A second way to store would slow the 16-bit ones by a tenth, so the others stream for them.
    constexpr bool kCannotStream = kPass == Pass::kForward && sizeof(typename F::S) == 2;
    const bool cannot_hold = kPass != Pass::kMeasure && !shares_parameters(block);
    if (kVectors == 1 && (cannot_hold || (kCannotStream && block.streams))) return f(Constant<0>());
    if (block.cols <= kVectors * lanes_of(Tag<typename F::T>())) return f(Constant<kVectors>());
    return with_vectors<F, kPass, kMost, kVectors + 1>(block, f);
  } else {
    return f(Constant<0>());
  }
}

}  // namespace axn::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
