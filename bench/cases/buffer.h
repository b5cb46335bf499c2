// A dense tensor that owns its memory, with elements of any type read and written as floats.
#pragma once

#include <cstdint>
#include <cstring>
#include <limits>
#include <memory>

#include "axnorm.h"
#include "cases/case.h"

namespace bench {

// A handle: copies share the memory. The default one is an absent operand.
class Buffer {
 public:
  Buffer() = default;
  // Starts out poisoned. A misaligned one starts where glibc's large allocations do.
  Buffer(axn_dtype dtype, const Shape& shape, Layout layout = Layout::kRowMajor,
         bool misaligned = false);

  explicit operator bool() const { return memory_ != nullptr; }
  const axn_tensor* view() const { return memory_ ? &view_ : nullptr; }
  void* data() const { return view_.data; }
  axn_dtype dtype() const { return view_.dtype; }
  Shape shape() const { return {view_.shape, view_.shape + view_.rank}; }
  Shape strides() const { return {view_.strides, view_.strides + view_.rank}; }
  int64_t stride(int axis) const { return view_.strides[axis]; }
  int64_t size() const { return size_; }
  size_t bytes() const;

  Buffer clone() const;
  // Share `part` of `parts` equal ones along axis 0.
  Buffer shard(int part, int parts) const;
  // The first `shape` elements along each axis. It is not dense, so get and set do not apply.
  Buffer corner(const Shape& shape) const;
  // Takes the other's memory and contents in place of its own, if the type and the size are equal.
  void move_into(const Buffer& other);
  // All ones is a NaN in every float type.
  void poison() const { std::memset(data(), 0xff, bytes()); }
  void fill(float value) const;

  // `i` counts in memory order. 16-bit stores truncate, which is good enough for making inputs.
  // Quantized types are only read.
  float get(int64_t i) const;
  void set(int64_t i, float value) const;

 private:
  // Moves an f16's exponent, once shifted into an f32's place, to the f32 bias.
  static constexpr float kF16Rebias = 0x1p112F;

  float get_byte(int64_t i) const;

  template <class To, class From>
  static To bit_cast(From from) {
    To to;
    std::memcpy(&to, &from, sizeof to);
    return to;
  }
  template <class T>
  T& at(int64_t i) const {
    return static_cast<T*>(data())[i];
  }

  std::shared_ptr<void> memory_;
  axn_tensor view_{};
  int64_t size_ = 0;
};

inline float Buffer::get(int64_t i) const {
  if (dtype() == AXN_F32) return at<float>(i);
  if (dtype() == AXN_F64) return static_cast<float>(at<double>(i));
  if (dtype() != AXN_BF16 && dtype() != AXN_F16) return get_byte(i);
  const uint32_t bits = at<uint16_t>(i);
  if (dtype() == AXN_BF16) return bit_cast<float>(bits << 16);
  if ((bits & 0x7c00) == 0x7c00) return std::numeric_limits<float>::quiet_NaN();
  return bit_cast<float>((bits & 0x8000) << 16 | (bits & 0x7fff) << 13) * kF16Rebias;
}

inline void Buffer::set(int64_t i, float value) const {
  if (dtype() == AXN_F32) {
    at<float>(i) = value;
  } else if (dtype() == AXN_F64) {
    at<double>(i) = value;
  } else if (dtype() == AXN_BOOL) {
    at<uint8_t>(i) = value != 0 ? 1 : 0;
  } else if (dtype() == AXN_BF16) {
    at<uint16_t>(i) = static_cast<uint16_t>(bit_cast<uint32_t>(value) >> 16);
  } else {
    const auto bits = bit_cast<uint32_t>(value / kF16Rebias);
    at<uint16_t>(i) = static_cast<uint16_t>((bits >> 16 & 0x8000) | (bits >> 13 & 0x7fff));
  }
}

}  // namespace bench
