#include "api/shortcut.h"

#include "api/refuse.h"
#include "api/settings.h"
#include "api/views.h"
#include "run/few_rows.h"
#include "run/float_mode.h"

namespace axn {
namespace {

// The bytes of a dense tensor.
struct Range {
  uintptr_t begin = 0, end = 0;

  bool apart_from(const Range& other) const { return end <= other.begin || other.end <= begin; }
};

// Whether a tensor of `size` elements is aligned, addressable and of a type that computes in f32.
bool read_dense(const axn_tensor& tensor, int64_t size, Buffer& buffer, Range& range) {
  if (tensor.dtype != AXN_F32 && tensor.dtype != AXN_F16 && tensor.dtype != AXN_BF16) return false;
  buffer = {static_cast<std::byte*>(tensor.data), type_of(tensor.dtype), true};
  const auto element = static_cast<uintptr_t>(size_of(buffer.type));
  range.begin = reinterpret_cast<uintptr_t>(tensor.data);
  range.end = range.begin + static_cast<uintptr_t>(size) * element;
  return range.begin != 0 && (range.begin & (element - 1)) == 0 && range.begin < range.end;
}

bool read_parameter(const axn_tensor* tensor, int64_t cols, const Range& output, Buffer& buffer) {
  Range range;
  return tensor == nullptr ||
         (tensor->rank == 1 && tensor->shape[0] == cols && tensor->strides[0] == 1 &&
          read_dense(*tensor, cols, buffer, range) && range.apart_from(output) &&
          (buffer.type == Type::kF32 || cols <= FewRows::kMaxConverted));
}

bool read_rows(const axn_forward_args& args, FewRows& call) {
  const axn_tensor &x = *args.x, &y = *args.y;
  if (x.rank < 1 || x.rank > AXN_MAX_RANK || y.rank != x.rank || y.dtype != x.dtype) return false;
  int64_t size = 1;
  call.rows = 1;
  for (int axis = x.rank - 1; axis >= 0; --axis) {
    const int64_t extent = x.shape[axis];
    if (extent != y.shape[axis] || extent < 1 || extent > FewRows::kMaxElements) return false;
    if (extent > 1 && (x.strides[axis] != size || y.strides[axis] != size)) return false;
    size *= extent;
    if (axis + 1 < x.rank) call.rows *= extent;
    if (size > FewRows::kMaxElements || call.rows > FewRows::kMaxRows) return false;
  }
  call.cols = x.shape[x.rank - 1];

  Buffer input, output;
  Range read, written;
  if (!read_dense(x, size, input, read) || !read_dense(y, size, output, written)) return false;
  call.type = input.type;
  call.x = input.data;
  call.y = output.data;
  return (call.x == call.y || read.apart_from(written)) &&
         read_parameter(args.gamma, call.cols, written, call.gamma) &&
         read_parameter(args.beta, call.cols, written, call.beta);
}

bool is_plain(const axn_op& op, const axn_forward_args& args) {
  const auto any = [](auto... pointers) { return (reinterpret_cast<uintptr_t>(pointers) | ...); };
  return op.sets == AXN_OVER_TRAILING && op.count == 1 && op.stats == AXN_STATS_BATCH &&
         op.activation == AXN_NO_ACTIVATION && op.gamma_offset == 0 && args.x != nullptr &&
         args.y != nullptr && is_zero(args.reserved) &&
         any(args.residual, args.mask, args.running_mean, args.running_var, args.sum, args.mean,
             args.rstd) == 0;
}

}  // namespace

bool forward_few_rows(const axn_op* op, const axn_forward_args* args, const axn_exec& exec) {
  const DefaultFloatMode mode;
  FewRows call;
  if (op == nullptr || args == nullptr || exec.all_gather != nullptr || !is_plain(*op, *args) ||
      !read_rows(*args, call)) {
    return false;
  }
  const Kernels* kernels = nullptr;
  Arithmetic arithmetic;
  if (read_exec(exec, kernels) != AXN_OK || check_op(op) != AXN_OK ||
      read_arithmetic(*op, arithmetic) != AXN_OK || call.cols < kernels->lanes(Type::kF32)) {
    return false;
  }
  normalize_few_rows(*kernels, make_norm(arithmetic.kind, arithmetic.eps), call);
  return true;
}

}  // namespace axn
