// A batch norm layer over some rows of a made-up batch, with a buffer for every operand.
#ifndef AXNORM_TESTS_MPI_LAYER_H
#define AXNORM_TESTS_MPI_LAYER_H

#include <cstdint>
#include <limits>
#include <random>
#include <vector>

#include "axnorm.h"

// A batch of shape (rows, channels, length). The ranks share out its rows.
struct Batch {
  int64_t rows = 7;
  int64_t channels = 5;
  int64_t length = 13;
  bool channels_last = false;
  double mean = 0;
  axn_mask_mode mask_mode = 0;  // 0 is no mask.
};

// A dense buffer with its view.
template <class T>
struct Operand {
  Operand(const std::vector<int64_t>& shape, T fill) {
    size_t count = 1;
    for (const int64_t extent : shape) count *= extent;
    values.assign(count, fill);
    const axn_dtype dtype = sizeof(T) == 1 ? AXN_BOOL : sizeof(T) == 4 ? AXN_F32 : AXN_F64;
    view = axn_dense(values.data(), dtype, static_cast<int32_t>(shape.size()), shape.data());
  }
  Operand(const Operand&) = delete;

  T& operator[](size_t index) { return values[index]; }
  T operator[](size_t index) const { return values[index]; }

  std::vector<T> values;
  axn_tensor view;
};

template <class T>
struct Layer {
  static constexpr T kUnwritten = -777;

  // Holds rows [first, first + count). A row's values depend on its number in the batch alone.
  Layer(const Batch& whole, int64_t first, int64_t count)
      : batch(whole),
        shape(batch.channels_last ? std::vector{count, batch.length, batch.channels}
                                  : std::vector{count, batch.channels, batch.length}),
        mask(batch.channels_last ? std::vector<int64_t>{count, batch.length, 1}
                                 : std::vector<int64_t>{count, 1, batch.length},
             1) {
    if (batch.mask_mode != 0) op.mask_mode = batch.mask_mode;
    for (int64_t c = 0; c < batch.channels; ++c) {
      gamma[c] = static_cast<T>(c % 4) - 1.25F;
      beta[c] = static_cast<T>(c % 3) / 2;
    }
    for (int64_t row = 0; row < count; ++row) fill_row(row, first + row);
  }

  int64_t row_size() const { return batch.channels * batch.length; }
  int64_t channel_of(int64_t i) const {
    return (batch.channels_last ? i : i / batch.length) % batch.channels;
  }
  bool is_dropped(int64_t i) const {
    const int64_t position = (batch.channels_last ? i / batch.channels : i) % batch.length;
    return batch.mask_mode == AXN_MASK_ZERO && mask[i / row_size() * batch.length + position] == 0;
  }

  axn_status forward(const axn_exec* exec) {
    auto args = shared_args<axn_forward_args>();
    args.y = &y.view;
    args.mean = &mean.view;
    args.rstd = &rstd.view;
    return axn_forward(&op, &args, exec);
  }

  axn_status backward(bool use_saved, const axn_exec* exec) {
    auto args = shared_args<axn_backward_args>();
    args.dy = &dy.view;
    args.mean = use_saved ? &mean.view : nullptr;
    args.rstd = use_saved ? &rstd.view : nullptr;
    args.dx = &dx.view;
    args.dgamma = &dgamma.view;
    args.dbeta = &dbeta.view;
    return axn_backward(&op, &args, exec);
  }

  axn_status mean_var(const axn_exec* exec) {
    return axn_mean_var(&op, &x.view, mask_view(), 1, &mean_alone.view, &var_alone.view, exec);
  }

  // Everything that the three calls may write.
  std::vector<std::vector<T>> outputs() const {
    return {y.values,          dx.values,       mean.values,         rstd.values,
            dgamma.values,     dbeta.values,    running_mean.values, running_var.values,
            mean_alone.values, var_alone.values};
  }

  Batch batch;
  std::vector<int64_t> shape;
  std::vector<int64_t> per_channel{batch.channels};
  axn_op op = axn_batch_norm(batch.channels_last ? 2 : 1, 1e-5);
  Operand<uint8_t> mask;
  Operand<T> x{shape, 0}, dy{shape, 0}, y{shape, kUnwritten}, dx{shape, kUnwritten};
  Operand<T> gamma{per_channel, 0}, beta{per_channel, 0};
  Operand<T> running_mean{per_channel, 0}, running_var{per_channel, 1};
  Operand<T> mean{per_channel, kUnwritten}, rstd{per_channel, kUnwritten};
  Operand<T> dgamma{per_channel, kUnwritten}, dbeta{per_channel, kUnwritten};
  Operand<T> mean_alone{per_channel, kUnwritten}, var_alone{per_channel, kUnwritten};

 private:
  const axn_tensor* mask_view() const { return batch.mask_mode != 0 ? &mask.view : nullptr; }

  template <class Args>
  Args shared_args() const {
    Args args{};
    args.x = &x.view;
    args.mask = mask_view();
    args.gamma = &gamma.view;
    args.beta = &beta.view;
    args.running_mean = &running_mean.view;
    args.running_var = &running_var.view;
    return args;
  }

  void fill_row(int64_t row, int64_t number) {
    std::mt19937 random(number);
    std::normal_distribution<float> normal;
    // Row 0 is masked whole, so that a rank which holds it alone has elements but counts none.
    for (int64_t position = 0; position < batch.length; ++position) {
      mask[row * batch.length + position] = number != 0 && random() % 4 != 0;
    }
    // Rows differ in their means, so that no shard's statistics resemble the batch's.
    const auto row_mean = static_cast<float>(batch.mean + static_cast<double>(number % 8) / 2);
    const float nan = std::numeric_limits<float>::quiet_NaN();
    for (int64_t i = row * row_size(); i < (row + 1) * row_size(); ++i) {
      x[i] = is_dropped(i) ? nan : row_mean + normal(random);
      dy[i] = is_dropped(i) ? nan : 0.5F + normal(random);
    }
  }
};

#endif  // AXNORM_TESTS_MPI_LAYER_H
