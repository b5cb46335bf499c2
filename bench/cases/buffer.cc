#include "cases/buffer.h"

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <new>

namespace bench {
namespace {

// Every buffer starts a page, as large allocations do. Otherwise the distance between two buffers,
// and with it their cache conflicts, would depend on which cases ran before.
constexpr size_t kPageBytes = 4096;
constexpr size_t kMallocHeaderBytes = 16;

}  // namespace

Buffer::Buffer(axn_dtype dtype, const Shape& shape, Layout layout, bool misaligned)
    : size_(product(shape)) {
  view_.dtype = dtype;
  view_.rank = static_cast<int32_t>(shape.size());
  const Shape steps = dense_strides(shape, order_of(layout, shape.size()));
  std::copy(shape.begin(), shape.end(), view_.shape);
  std::copy(steps.begin(), steps.end(), view_.strides);

  const size_t lead = misaligned ? kMallocHeaderBytes : 0;
  memory_.reset(std::aligned_alloc(kPageBytes, ((lead + bytes()) / kPageBytes + 1) * kPageBytes),
                std::free);
  if (memory_ == nullptr) throw std::bad_alloc();
  view_.data = static_cast<char*>(memory_.get()) + lead;
  poison();
}

size_t Buffer::bytes() const { return static_cast<size_t>(size_) * element_bytes(dtype()); }

Buffer Buffer::clone() const {
  Buffer copy(dtype(), {size_});
  std::memcpy(copy.data(), data(), bytes());
  return copy;
}

Buffer Buffer::shard(int part, int parts) const {
  Buffer share = *this;
  share.size_ /= parts;
  share.view_.shape[0] /= parts;
  share.view_.data = static_cast<char*>(data()) + static_cast<size_t>(part) * share.bytes();
  return share;
}

Buffer Buffer::corner(const Shape& shape) const {
  Buffer part = *this;
  part.size_ = product(shape);
  std::copy(shape.begin(), shape.end(), part.view_.shape);
  return part;
}

void Buffer::move_into(const Buffer& other) {
  if (!other || other.dtype() != dtype() || other.size() != size()) return;
  memory_ = other.memory_;
  view_.data = other.data();
}

float Buffer::get_byte(int64_t i) const {
  if (dtype() == AXN_I8) return at<int8_t>(i);
  const uint8_t bits = at<uint8_t>(i);
  if (dtype() != AXN_F8_E4M3) return bits;
  if ((bits & 0x7f) == 0x7f) return std::numeric_limits<float>::quiet_NaN();
  const int exponent = bits >> 3 & 15;
  const int significand = (exponent > 0 ? 8 : 0) + (bits & 7);
  return std::ldexp(static_cast<float>(bits < 0x80 ? significand : -significand),
                    std::max(exponent, 1) - 10);
}

void Buffer::fill(float value) const {
  for (int64_t i = 0; i < size_; ++i) set(i, value);
}

}  // namespace bench
