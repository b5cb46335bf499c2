#include "node.h"

#include <algorithm>
#include <functional>
#include <numeric>
#include <string>
#include <thread>

namespace axnorm_ort {
namespace {

axn_dtype dtype_of(ONNXTensorElementDataType type) {
  switch (type) {
    case ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT:
      return AXN_F32;
    case ONNX_TENSOR_ELEMENT_DATA_TYPE_DOUBLE:
      return AXN_F64;
    case ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT16:
      return AXN_F16;
    case ONNX_TENSOR_ELEMENT_DATA_TYPE_BFLOAT16:
      return AXN_BF16;
    default:
      throw Ort::Exception("a tensor is not of a float type", ORT_INVALID_ARGUMENT);
  }
}

Tensor tensor_of(const OrtValue* value) {
  if (value == nullptr) return {};
  ONNXTensorElementDataType type{};
  const int64_t* extents = nullptr;
  size_t rank = 0;
  Ort::ThrowOnError(
      Ort::GetApi().GetTensorElementTypeAndShapeDataReference(value, &type, &extents, &rank));
  return {Ort::ConstValue(value).GetTensorRawData(), dtype_of(type), {extents, extents + rank}};
}

// The runtime does not tell the size of its pool. It runs any number of tasks on the threads that
// it has, so there may be as many as the machine could use.
int32_t most_threads() {
  static const auto kThreads = std::max(std::thread::hardware_concurrency(), 1U);
  return static_cast<int32_t>(kThreads);
}

struct Pool {
  OrtKernelContext* context;
  Ort::Status failure{nullptr};  // kept for later, since nothing may be thrown through axnorm
};

void parallel_for(void* pool, int32_t n, void (*task)(void*, int32_t), void* arg) {
  auto bound = [=](size_t index) { task(arg, static_cast<int32_t>(index)); };
  const auto run = [](void* call, size_t index) { (*static_cast<decltype(bound)*>(call))(index); };
  Pool& runtime = *static_cast<Pool*>(pool);
  Ort::Status status(
      Ort::GetApi().KernelContext_ParallelFor(runtime.context, run, n, /*num_batch=*/0, &bound));
  if (!status.IsOK()) runtime.failure = std::move(status);
}

}  // namespace

void require(bool holds, const char* otherwise) {
  if (!holds) throw Ort::Exception(otherwise, ORT_INVALID_ARGUMENT);
}

int64_t product(const Shape& shape, size_t first, size_t last) {
  return std::accumulate(shape.data() + first, shape.data() + last, int64_t{1},
                         std::multiplies<>());
}

View::View(const char* name, const Tensor& tensor, const Shape& shape) {
  if (!tensor) return;
  const int64_t expected = product(shape, 0, shape.size());
  if (tensor.size() != expected) {
    throw Ort::Exception(std::string(name) + " has " + std::to_string(tensor.size()) +
                             " elements; expected " + std::to_string(expected),
                         ORT_INVALID_ARGUMENT);
  }
  view_ = axn_dense(tensor.data, tensor.dtype, static_cast<int32_t>(shape.size()), shape.data());
}

Tensor Node::input(size_t index) const {
  return index < context_.GetInputCount() ? tensor_of(context_.GetInput(index)) : Tensor();
}

Tensor Node::output(size_t index, const Shape& shape) const {
  return index < context_.GetOutputCount() ? tensor_of(context_.GetOutput(index, shape)) : Tensor();
}

void Node::forward(const axn_op& op, const axn_forward_args& args) const {
  Pool pool{context_.GetOrtKernelContext()};
  axn_exec exec{};
  exec.threads = most_threads();
  exec.parallel_for = parallel_for;
  exec.pool = &pool;
  const axn_status status = axn_forward(&op, &args, &exec);
  Ort::ThrowOnError(pool.failure);
  if (status == AXN_OK) return;
  throw Ort::Exception(axn_last_error(),
                       status == AXN_INVALID_ARGUMENT ? ORT_INVALID_ARGUMENT : ORT_FAIL);
}

}  // namespace axnorm_ort
