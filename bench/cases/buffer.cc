#include "cases/buffer.h"

#include <algorithm>
#include <cstdlib>
#include <new>
#include <numeric>

namespace bench {
namespace {

// Every buffer starts a page, as large allocations do. Otherwise the distance between two buffers,
// and with it their cache conflicts, would depend on which cases ran before.
constexpr size_t kPageBytes = 4096;

}  // namespace

size_t element_bytes(axn_dtype dtype) {
  if (dtype == AXN_BOOL) return 1;
  if (dtype == AXN_F64) return 8;
  return dtype == AXN_F32 ? 4 : 2;
}

Buffer::Buffer(axn_dtype dtype, const Shape& shape, bool channels_last) : size_(1) {
  view_.dtype = dtype;
  view_.rank = static_cast<int32_t>(shape.size());
  std::vector<size_t> order(shape.size());
  std::iota(order.begin(), order.end(), 0);
  if (channels_last) std::rotate(order.begin() + 1, order.begin() + 2, order.end());
  for (auto axis = order.rbegin(); axis != order.rend(); ++axis) {
    view_.shape[*axis] = shape[*axis];
    view_.strides[*axis] = size_;
    size_ *= shape[*axis];
  }

  view_.data = std::aligned_alloc(kPageBytes, (bytes() / kPageBytes + 1) * kPageBytes);
  if (view_.data == nullptr) throw std::bad_alloc();
  memory_.reset(view_.data, std::free);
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

void Buffer::fill(float value) const {
  for (int64_t i = 0; i < size_; ++i) set(i, value);
}

}  // namespace bench
