// One run of one node: its tensors as axnorm's views, and the runtime's threads as axnorm's pool.
// Every failure is thrown as an Ort::Exception.
#pragma once

#include <onnxruntime_cxx_api.h>

#include <optional>
#include <vector>

#include "axnorm.h"

namespace axnorm_ort {

using Shape = std::vector<int64_t>;

void require(bool holds, const char* otherwise);

// The product of the extents in [first, last).
int64_t product(const Shape& shape, size_t first, size_t last);

// A dense tensor of the runtime's, which may be an optional one that the node leaves out.
struct Tensor {
  const void* data = nullptr;
  axn_dtype dtype = 0;
  Shape shape;

  explicit operator bool() const { return dtype != 0; }
  int64_t size() const { return product(shape, 0, shape.size()); }
};

// A tensor's elements in another shape. It converts to what axnorm's arguments take.
class View {
 public:
  // Throws if the tensor is present and has another number of elements; `name` is for the message.
  View(const char* name, const Tensor& tensor, const Shape& shape);

  operator const axn_tensor*() const& { return view_ ? &*view_ : nullptr; }
  operator const axn_tensor*() && = delete;

 private:
  std::optional<axn_tensor> view_;
};

class Node {
 public:
  explicit Node(OrtKernelContext* context) : context_(context) {}

  Tensor input(size_t index) const;
  // Has the runtime allocate it, in the type that the model gives it.
  Tensor output(size_t index, const Shape& shape) const;

  void forward(const axn_op& op, const axn_forward_args& args) const;

 private:
  Ort::KernelContext context_;
};

}  // namespace axnorm_ort
