// A validated call in the engine's terms: one loop nest over which every operand has strides.
// Which norm the caller named is gone by here.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "axnorm.h"
#include "kernels/kernels.h"

namespace axn {

// The first five have an element at every position. The rest broadcast, with zero strides.
enum Operand {
  kX,
  kAddend,  // residual or dsum
  kStoredSum,
  kDy,
  kOut,  // y or dx
  kMask,
  kGamma,
  kBeta,
  kDgamma,  // these two index dense accumulators, not the caller's tensors
  kDbeta,
  kSetMean,
  kSetSpread,  // rstd, or the variance for Task::kMeanVar
  kRunningMean,
  kRunningVar,
  kSetIndex,  // a set's place in row-major order
  kOperands
};
inline constexpr int kFullOperands = kOut + 1;

// A position in every operand, or a step through them, in elements.
using Offsets = std::array<int64_t, kOperands>;

struct Dim {
  Offsets stride;
  int64_t extent;
  bool reduced;
};

// Group norm splits the channel axis in two.
inline constexpr int kMaxDims = AXN_MAX_RANK + 1;

struct Buffer {
  std::byte* data = nullptr;
  Type type = Type::kF32;
  bool present = false;

  std::byte* at(int64_t offset) const { return data + offset * size_of(type); }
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
  double eps = 0;
  double momentum = 0;
  double correction = 0;  // of the running variance, or of kMeanVar's
  double gamma_offset = 0;
};

struct Problem : Arithmetic {
  Task task = Task::kForward;
  int64_t sets = 0;
  int64_t set_size = 0;
  std::array<Buffer, kOperands> operands;
  std::array<Destination, 2> gradients;  // dgamma and dbeta
  axn_moments* stream = nullptr;

  int rank = 0;
  std::array<Dim, kMaxDims> dims;  // left unset past `rank`, to keep small calls cheap

  bool has(Operand operand) const { return operands[operand].present; }
};

}  // namespace axn
