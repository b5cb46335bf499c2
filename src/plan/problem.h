// A validated call in the engine's terms: one loop nest over which every operand has strides.
// Which norm the caller named is gone by here.
#pragma once

#include <algorithm>
#include <array>
#include <initializer_list>

#include "axnorm.h"
#include "kernels/kernels.h"
#include "platform.h"

namespace axn {

enum Operand {
  // These are the *data*, which the loops load and store in one type.
  kX,
  kResidual,
  kStoredSum,
  kDy,
  kDsum,
  kPostAdd,
  kDpostAdd,
  kOut,  // y or dx
  // These reach the loops in the compute type.
  kBias,
  kMask,
  kGamma,
  kBeta,
  // These two index dense accumulators, not the caller's tensors.
  kDgamma,
  kDbeta,
  // These have one value per set.
  kSetMean,
  kSetSpread,  // rstd, or the variance for Task::kMeanVar
  kRunningMean,
  kRunningVar,
  kYScale,
  kSetIndex,  // a set's place in row-major order
  kOperands
};

// A bit for each of some operands.
class Operands {
 public:
  constexpr Operands() = default;
  constexpr Operands(std::initializer_list<Operand> members) {
    for (const Operand member : members) add(member);
  }
  static constexpr Operands up_to(Operand last) { return Operands((2U << last) - 1); }

  constexpr void add(Operand operand) { bits_ |= 1U << operand; }
  constexpr void remove(Operands others) { bits_ &= ~others.bits_; }
  constexpr bool has(Operand operand) const { return (bits_ >> operand & 1) != 0; }
  constexpr bool any() const { return bits_ != 0; }
  constexpr Operands operator&(Operands other) const { return Operands(bits_ & other.bits_); }

  // It is its own iterator, so that a loop over a call's operands skips the absent ones.
  Operands begin() const { return *this; }
  Operands end() const { return {}; }
  Operand operator*() const { return static_cast<Operand>(lowest_bit(bits_)); }
  void operator++() { bits_ &= bits_ - 1; }
  bool operator!=(Operands other) const { return bits_ != other.bits_; }

 private:
  constexpr explicit Operands(uint32_t bits) : bits_(bits) {}
  uint32_t bits_ = 0;
};

inline constexpr Operands kData = Operands::up_to(kOut);
inline constexpr Operands kGradients = {kDgamma, kDbeta};

// Group norm splits the channel axis in two.
inline constexpr int kMaxDims = AXN_MAX_RANK + 1;

// An operand in the loop nest. Strides are in elements, and 0 where it broadcasts.
struct View {
  std::byte* data;
  Type type;
  std::array<int64_t, kMaxDims> strides;
};

// A whole tensor, for the outputs that are written in row-major order.
struct Destination {
  const axn_tensor* tensor = nullptr;
  Type type = Type::kF32;
  int64_t size = 0;
};

enum class Task : uint8_t { kForward, kBackward, kMeanVar, kAccumulate };

// What the op says to compute.
struct Arithmetic {
  Kind kind = Kind::kStandard;
  Activation activation = Activation::kNone;
  bool frozen = false;  // statistics come from the running ones
  bool mask_zeroes = true;
  bool skips_nan = false;
  bool accumulates = false;
  bool of_images = false;  // as a channel axis suggests: means stray, and neighbours are alike
  double eps = 0;
  double momentum = 0;
  double correction = 0;  // of the running variance, or of kMeanVar's
  double gamma_offset = 0;
  double negative_slope = 0;
};

struct Problem : Arithmetic {
  Task task = Task::kForward;
  bool distributed = false;  // its sets span ranks, so nothing is written before they have met
  bool grouped = false;      // a set of contiguous channels is not a row that must stand alone
  bool wide = false;         // some data is f64, even if the call has no use for it
  int64_t sets = 0;
  int64_t set_size = 0;
  std::array<Destination, 2> gradients;  // dgamma and dbeta
  axn_moments* stream = nullptr;

  int rank = 0;
  uint32_t reduced = 0;  // a bit for each dimension
  Operands present;
  // These are left unset past `rank` and for absent operands, to keep small calls cheap.
  std::array<int64_t, kMaxDims> extents;
  std::array<View, kOperands> views;

  bool has(Operand operand) const { return present.has(operand); }
  bool has_any(Operands operands) const { return (present & operands).any(); }
  bool is_reduced(int dim) const { return (reduced >> dim & 1) != 0; }
  bool forward() const { return task == Task::kForward; }
  bool backward() const { return task == Task::kBackward; }
  bool lie_alike(Operand some, Operand other) const {
    const auto& strides = views[some].strides;
    return std::equal(strides.begin(), strides.begin() + rank, views[other].strides.begin());
  }
  bool masked() const { return has(kMask) || skips_nan; }
  // dx is then only a multiple of dy, and its loop may read that in place of x.
  bool dx_can_ignore_x() const {
    return backward() && frozen && activation == Activation::kNone && !skips_nan &&
           lie_alike(kX, kDy);
  }
};

}  // namespace axn
