#include "run/transfer.h"

#include <algorithm>

#include "run/box_copy.h"

namespace axn {
namespace {

// The region as rows, if it is that already.
bool is_rows(const Region& region, Rows& rows) {
  rows = {region.data, region.row_rank == 0 ? 0 : region.strides[0] * size_of(region.type)};
  const int col_rank = region.rank - region.row_rank;
  return region.row_rank <= 1 &&
         (col_rank == 0 || (col_rank == 1 && region.strides[region.row_rank] == 1));
}

// Whether the columns end with an axis that repeats each element often enough to leave room in
// `spare` for all the distinct ones in a wider type, and for them in their own.
bool repeats_narrow(const Region& region, Type wider) {
  const int last = region.rank - 1;
  const int64_t size = size_of(region.type);
  return last >= region.row_rank && region.strides[last] == 0 && size < size_of(wider) &&
         (region.extents[last] - 1) * size >= size_of(wider);
}

// Converts each element once, as for a mask that all channels share.
void gather_repeated(const Kernels& kernels, const Region& from, Rows to, Type to_type,
                     double offset, std::byte* spare) {
  const Region distinct = from.distinct();
  gather(kernels, distinct, {spare, 0}, to_type, offset, spare + distinct.cols * size_of(to_type));
  Region converted = from;
  converted.data = spare, converted.type = to_type, converted.ahead = 0;
  for (int64_t axis = from.rank - 1, stride = 1; axis >= 0; --axis) {
    if (from.strides[axis] != 0)
      converted.strides[axis] = std::exchange(stride, stride * from.extents[axis]);
  }
  copy_in(kernels, converted, to);
}

}  // namespace

void gather(const Kernels& kernels, const Region& from, Rows to, Type to_type, double offset,
            std::byte* spare) {
  if (from.type == to_type && offset == 0) return copy_in(kernels, from, to);
  if (repeats_narrow(from, to_type))
    return gather_repeated(kernels, from, to, to_type, offset, spare);
  Rows dense;
  if (!is_rows(from, dense)) {
    dense = {spare, from.cols * size_of(from.type)};
    copy_in(kernels, from, dense);
  }
  kernels.convert(dense, from.type, to, to_type, from.rows, from.cols, offset);
}

bool scatter(const Kernels& kernels, Rows from, Type from_type, const Region& to,
             std::byte* spare) {
  if (from_type != to.type) {
    Rows dense;
    const bool direct = is_rows(to, dense);
    if (!direct) dense = {spare, to.cols * size_of(to.type)};
    kernels.convert(from, from_type, dense, to.type, to.rows, to.cols, 0);
    if (direct) return false;
    from = dense;
  }
  return copy_out(kernels, from, to);
}

void add_to(const Kernels& kernels, Region to, const double* values) {
  // The last axis makes the columns of a kernel call, if it can, and the next one its rows.
  const bool has_columns = to.rank > 0 && (to.strides[to.rank - 1] & ~int64_t{1}) == 0;
  const auto add =
      has_columns && to.strides[to.rank - 1] == 1 ? kernels.add_values : kernels.add_totals;
  const int64_t cols = has_columns ? to.extents[--to.rank] : 1;
  to.for_each_line([&](int64_t offset, int64_t index, int64_t n, int64_t stride) {
    add(as_rows(reinterpret_cast<double*>(to.data) + offset, stride), values + index * cols, n,
        cols);
  });
}

// Values that go to the same scattered places meet in whole vectors, and travel once.
void add_up_into(const Kernels& kernels, Region to, double* values) {
  if (to.rank > 1 && to.strides[0] == 0) {
    const int64_t repeats = std::exchange(to.extents[0], 1), each = to.cols / repeats;
    kernels.add_values(as_rows(values), values + each, repeats - 1, each);
  }
  add_to(kernels, to, values);
}

void write_in_order(const Kernels& kernels, double* values, int64_t first, int64_t n,
                    const Destination& to, bool accumulates) {
  const axn_tensor& tensor = *to.tensor;
  Region whole(static_cast<std::byte*>(tensor.data), to.type);
  for (int axis = 0; axis < tensor.rank; ++axis) {
    whole.add_column_axis(tensor.shape[axis], tensor.strides[axis]);
  }
  const int last = whole.rank - 1;
  const int64_t length = last < 0 ? 1 : whole.extents[last],
                stride = last < 0 ? 1 : whole.strides[last];

  double spare[kPiece], old[kPiece];
  for (int64_t done = 0; done < n;) {
    int64_t line = (first + done) / length;
    const int64_t within = (first + done) % length, count = std::min(n - done, length - within);
    int64_t offset = within * stride;
    for (int axis = last - 1; axis >= 0; line /= whole.extents[axis--]) {
      offset += line % whole.extents[axis] * whole.strides[axis];
    }
    Region piece(whole.data + offset * size_of(to.type), to.type);
    piece.add_column_axis(count, stride);
    if (accumulates) {
      gather(kernels, piece, as_rows(old), Type::kF64, 0, as_bytes(spare));
      for (int64_t i = 0; i < count; ++i) values[done + i] += old[i];
    }
    scatter(kernels, as_rows(values + done), Type::kF64, piece, as_bytes(spare));
    done += count;
  }
}

}  // namespace axn
