// The element types, and the few other words that every layer shares.
#pragma once

#include <cstddef>
#include <cstdint>

namespace axn {

// In the order of axn_dtype.
enum class Type : uint8_t { kF32, kF64, kF16, kBF16, kBool, kI8, kU8, kF8, kU16, kI16 };
enum class Kind : uint8_t { kStandard, kRms, kL2 };
enum class Activation : uint8_t { kNone, kRelu, kSilu, kRelu6, kHardswish, kGelu, kLeakyRelu };

inline constexpr int64_t kCacheLine = 64;

constexpr int64_t size_of(Type type) {
  switch (type) {
    case Type::kF64:
      return 8;
    case Type::kF32:
      return 4;
    case Type::kF16:
    case Type::kBF16:
    case Type::kU16:
    case Type::kI16:
      return 2;
    case Type::kBool:
    case Type::kI8:
    case Type::kU8:
    case Type::kF8:
      break;
  }
  return 1;
}

constexpr Type compute_type(Type storage) { return storage == Type::kF64 ? storage : Type::kF32; }

// The clamps are cheap enough to be part of the loops. Every other activation is a step.
constexpr bool is_clamp(Activation activation) {
  return activation == Activation::kRelu || activation == Activation::kRelu6;
}
constexpr bool clamps_at_most(Activation activation) {
  return activation == Activation::kNone || is_clamp(activation);
}

// Views of memory serve inputs and outputs alike.
inline std::byte* as_bytes(const void* data) {
  return static_cast<std::byte*>(const_cast<void*>(data));
}

// Rows of contiguous elements, `pitch` bytes apart. A pitch of 0 repeats the first row.
struct Rows {
  std::byte* data = nullptr;
  int64_t pitch = 0;

  template <typename T = std::byte>
  T* row(int64_t r) const {
    return reinterpret_cast<T*>(data + r * pitch);
  }
  // For prefetching, so it need not stay within any object.
  Rows moved(int64_t bytes) const {
    return {reinterpret_cast<std::byte*>(reinterpret_cast<uintptr_t>(data) + bytes), pitch};
  }
  bool starts_lines() const {
    return (reinterpret_cast<uintptr_t>(data) | static_cast<uintptr_t>(pitch)) % kCacheLine == 0;
  }
};

// Rows that either vary along the columns, or are each a single vector of equal lanes.
struct Field : Rows {
  int64_t columns = 0;  // all ones if they vary, so that `c & columns` indexes both kinds
};

// Rows of doubles, with an entry for each set or slot, and room for a vector past the last.
struct Table {
  double* data = nullptr;
  int64_t pitch = 0;

  double* operator[](int row) const { return data + row * pitch; }
  Table from(int64_t entry) const { return {data + entry, pitch}; }
};

}  // namespace axn
