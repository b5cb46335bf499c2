#include "run/transfer.h"

#include <cstring>

namespace axn {
namespace {

// Memory with a stride in bytes for each axis of a block.
struct Walk {
  std::byte* data;
  BlockShape steps;
};

Walk walk_of(const Strided& block) {
  Walk walk{block.data, block.strides};
  for (int64_t& step : walk.steps) step *= size_of(block.type);
  return walk;
}

Walk walk_of(Rows rows, const BlockShape& shape, int64_t size) {
  const int64_t run = shape[kRunAxis] * size;
  return {rows.data, {rows.pitch, shape[kSetAxis] * run, run, size}};
}

template <int64_t kSize>
void copy_line(std::byte* to, int64_t to_step, const std::byte* from, int64_t from_step,
               int64_t n) {
#pragma GCC unroll 4
  for (int64_t i = 0; i < n; ++i) std::memcpy(to + i * to_step, from + i * from_step, kSize);
}

// An axis along which at least `least` elements are adjacent, or else kBlockAxes.
int dense_axis(const Walk& walk, const BlockShape& shape, int64_t size, int64_t least) {
  int axis = 0;
  while (axis < kBlockAxes && (walk.steps[axis] != size || shape[axis] < least)) ++axis;
  return axis;
}

// A block is small enough to stay in cache, so its axes can be taken in any order.
void copy_block(const Kernels& kernels, Walk to, Walk from, BlockShape shape, int64_t size) {
  const auto move = [&](int64_t axis, int place) {
    for (BlockShape* axes : {&shape, &to.steps, &from.steps})
      std::swap((*axes)[axis], (*axes)[place]);
  };
  const int read = dense_axis(from, shape, size, 4), written = dense_axis(to, shape, size, 4);
  const bool transposes =
      (size == 2 || size == 4) && read != written && std::max(read, written) < kBlockAxes;
  if (transposes) {
    move(read, 3);
    move(written == 3 ? read : written, 2);
  } else {
    move(std::max_element(shape.begin(), shape.end()) - shape.begin(), 3);
  }
  const auto copy = size == 4   ? copy_line<4>
                    : size == 2 ? copy_line<2>
                    : size == 8 ? copy_line<8>
                                : copy_line<1>;
  for (int64_t i = 0; i < shape[0]; ++i) {
    for (int64_t j = 0; j < shape[1]; ++j) {
      const Rows source{from.data + (i * from.steps[0] + j * from.steps[1]), from.steps[2]};
      const Rows target{to.data + (i * to.steps[0] + j * to.steps[1]), to.steps[2]};
      if (transposes) {
        kernels.transpose(source, {target.data, to.steps[3]}, shape[2], shape[3], size);
        continue;
      }
      for (int64_t k = 0; k < shape[2]; ++k) {
        copy(target.row(k), to.steps[3], source.row(k), from.steps[3], shape[3]);
      }
    }
  }
}

Rows rows_of(const Strided& block) {
  return {block.data, block.strides[kRowAxis] * size_of(block.type)};
}

}  // namespace

void gather(const Kernels& kernels, const Strided& from, Rows to, Type to_type, double offset,
            std::byte* spare) {
  const int64_t size = size_of(from.type), cols = columns_of(from.shape);
  if (from.type == to_type && offset == 0) {
    return copy_block(kernels, walk_of(to, from.shape, size), walk_of(from), from.shape, size);
  }
  Rows dense = rows_of(from);
  if (!contiguous(from.shape, from.strides)) {
    dense = {spare, cols * size};
    copy_block(kernels, walk_of(dense, from.shape, size), walk_of(from), from.shape, size);
  }
  kernels.convert(dense, from.type, to, to_type, from.shape[kRowAxis], cols, offset);
}

void scatter(const Kernels& kernels, Rows from, Type from_type, const Strided& to,
             std::byte* spare) {
  const int64_t size = size_of(to.type), cols = columns_of(to.shape);
  if (from_type != to.type) {
    const bool direct = contiguous(to.shape, to.strides);
    const Rows dense = direct ? rows_of(to) : Rows{spare, cols * size};
    kernels.convert(from, from_type, dense, to.type, to.shape[kRowAxis], cols, 0);
    if (direct) return;
    from = dense;
  }
  copy_block(kernels, walk_of(to), walk_of(from, to.shape, size), to.shape, size);
}

void write_in_order(const Kernels& kernels, const double* values, int64_t first, int64_t n,
                    const Destination& to) {
  const axn_tensor& tensor = *to.tensor;
  // The innermost axes that are one evenly strided line.
  int outer = tensor.rank;
  int64_t length = 1, stride = 1;
  for (; outer > 0; --outer) {
    if (length == 1) {
      stride = tensor.strides[outer - 1];
    } else if (tensor.shape[outer - 1] > 1 && tensor.strides[outer - 1] != stride * length) {
      break;
    }
    length *= tensor.shape[outer - 1];
  }
  if (length == 1) stride = 1;

  alignas(double) std::byte spare[kPiece * sizeof(double)];
  for (int64_t done = 0; done < n;) {
    int64_t line = (first + done) / length;
    const int64_t within = (first + done) % length, count = std::min(n - done, length - within);
    int64_t offset = within * stride;
    for (int axis = outer - 1; axis >= 0; line /= tensor.shape[axis--]) {
      offset += line % tensor.shape[axis] * tensor.strides[axis];
    }
    std::byte* const start = static_cast<std::byte*>(tensor.data) + offset * size_of(to.type);
    const Rows source{reinterpret_cast<std::byte*>(const_cast<double*>(values + done)), 0};
    scatter(kernels, source, Type::kF64, strided_line(start, to.type, count, stride), spare);
    done += count;
  }
}

}  // namespace axn
