#include "support/buffer.h"

#include <algorithm>
#include <functional>
#include <new>
#include <numeric>

namespace axn_test {
namespace {

// No padding follows the block, so AddressSanitizer sees any overrun.
std::shared_ptr<unsigned char> allocate_aligned(size_t bytes) {
  constexpr std::align_val_t kCacheLine{64};
  return {static_cast<unsigned char*>(::operator new(bytes, kCacheLine)),
          [=](unsigned char* block) { ::operator delete(block, kCacheLine); }};
}

}  // namespace

int64_t elements_in(const Shape& shape) {
  if (std::count(shape.begin(), shape.end(), 0) > 0) return 0;
  return std::accumulate(shape.begin(), shape.end(), int64_t{1}, std::multiplies<>());
}

Shape shape_of(const axn_tensor& view) { return {view.shape, view.shape + view.rank}; }

Shape dense_strides(const Shape& shape, const Shape& order) {
  Shape strides(shape.size());
  int64_t stride = 1;
  for (size_t i = shape.size(); i-- > 0;) {
    const size_t axis = order.empty() ? i : static_cast<size_t>(order[i]);
    strides[axis] = stride;
    stride *= std::max<int64_t>(shape[axis], 1);
  }
  return strides;
}

Indices offsets_of(const Shape& shape, const Shape& strides) {
  Indices offsets(elements_in(shape));
  if (offsets.empty()) return offsets;
  int64_t done = 1;
  for (size_t axis = shape.size(); axis-- > 0;) {
    for (int64_t i = done; i < done * shape[axis]; ++i) {
      offsets[i] = offsets[i - done] + strides[axis];
    }
    done *= shape[axis];
  }
  return offsets;
}

Indices broadcast_indices(const Shape& small, const Shape& full) {
  Shape strides = dense_strides(small);
  for (size_t axis = 0; axis < small.size(); ++axis) {
    if (small[axis] == 1) strides[axis] = 0;
  }
  return offsets_of(full, strides);
}

std::vector<unsigned char*> addresses_of(const axn_tensor& view) {
  const Indices offsets = offsets_of(shape_of(view), {view.strides, view.strides + view.rank});
  const auto width = static_cast<int64_t>(format_of(view.dtype).bytes);
  std::vector<unsigned char*> addresses(offsets.size());
  for (size_t i = 0; i < offsets.size(); ++i) {
    addresses[i] = static_cast<unsigned char*>(view.data) + offsets[i] * width;
  }
  return addresses;
}

Values read(const axn_tensor& view) {
  Values values;
  values.reserve(elements_in(shape_of(view)));
  for (const unsigned char* at : addresses_of(view)) values.push_back(load(view.dtype, at));
  return values;
}

void write(const axn_tensor& view, const Values& values) {
  size_t next = 0;
  for (unsigned char* at : addresses_of(view)) {
    store(view.dtype, at, values.at(next));
    if (++next == values.size()) next = 0;
  }
}

axn_tensor slice(axn_tensor view, int64_t axis, int64_t begin, int64_t end) {
  const auto width = static_cast<int64_t>(format_of(view.dtype).bytes);
  view.shape[axis] = end - begin;
  view.data = elements_in(shape_of(view)) == 0
                  ? nullptr
                  : static_cast<unsigned char*>(view.data) + begin * view.strides[axis] * width;
  return view;
}

Layout dense(const Shape& shape, axn_dtype dtype, const Shape& order) {
  return {dtype, shape, dense_strides(shape, order)};
}

Buffer::Buffer(const Layout& layout, Placement placement, unsigned char filler) {
  view_.dtype = layout.dtype;
  view_.rank = static_cast<int32_t>(layout.shape.size());
  std::copy(layout.shape.begin(), layout.shape.end(), view_.shape);
  std::copy(layout.strides.begin(), layout.strides.end(), view_.strides);
  if (elements_in(layout.shape) == 0) return;

  int64_t below = 0;
  int64_t above = 0;
  for (size_t axis = 0; axis < layout.shape.size(); ++axis) {
    const int64_t reach = (layout.shape[axis] - 1) * layout.strides[axis];
    (reach < 0 ? below : above) += std::abs(reach);
  }
  const size_t width = format_of(layout.dtype).bytes;
  size_ = (below + 1 + above) * width;
  if (placement.guard == Guard::kNone) {
    const size_t lead = placement.misalignment * width;
    memory_ = allocate_aligned(lead + size_);
    begin_ = memory_.get() + lead;
  } else {
    memory_ = map_guarded(size_);
    begin_ = memory_.get() + (placement.guard == Guard::kAfter ? whole_pages(size_) - size_ : 0);
  }
  std::fill_n(begin_, size_, filler);
  view_.data = begin_ + below * width;
}

Buffer::Buffer(const Layout& layout, const Values& values) : Buffer(layout, {}, kInputFiller) {
  write(view_, values);
}

void Buffer::restore(const Bytes& bytes) const { std::copy(bytes.begin(), bytes.end(), begin_); }

bool Buffer::equals(const Bytes& bytes) const {
  return std::equal(bytes.begin(), bytes.end(), begin_);
}

bool Buffer::gaps_equal(const Bytes& bytes) const {
  const size_t width = format_of(view_.dtype).bytes;
  if (elements_in(shape_of(view_)) * width == size_) return true;
  Bytes patched = bytes;
  for (const unsigned char* at : addresses_of(view_)) {
    std::copy_n(at, width, patched.begin() + (at - begin_));
  }
  return equals(patched);
}

}  // namespace axn_test
