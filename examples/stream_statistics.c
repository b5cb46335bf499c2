/* The mean and variance of each column of a data set that is never in memory at once. Two readers
 * each fold their chunks into their own moments, which are merged at the end. */
#include "example.h"

enum { kReaders = 2, kChunks = 100, kChunkRows = 10000, kColumns = 3 };

/* Each column runs through offset + (0, 1, ..., kPeriod - 1) again and again, so the answer is
 * known. At an offset of ten million, E[x^2] - E[x]^2 in f32 would not get one digit of it. */
enum { kPeriod = 64 };
static const float kOffsets[kColumns] = {0, -1e3F, 1e7F};

static void read_chunk(int index, float chunk[kChunkRows][kColumns]) {
  for (int row = 0; row < kChunkRows; ++row) {
    const int phase = (index * kChunkRows + row) % kPeriod;
    for (int column = 0; column < kColumns; ++column) {
      chunk[row][column] = kOffsets[column] + (float)phase;
    }
  }
}

int main(void) {
  static float chunk[kChunkRows][kColumns];
  const int64_t shape[] = {kChunkRows, kColumns}, row_axis = 0, columns = kColumns;
  const axn_tensor x = axn_dense(chunk, AXN_F32, 2, shape);
  const axn_op over_rows = axn_norm_over(&row_axis, 1, 0);

  axn_moments moments[kReaders][kColumns] = {{{0}}}; /* all zero is empty */
  for (int index = 0; index < kChunks; ++index) {
    read_chunk(index, chunk);
    require_ok(axn_accumulate(&over_rows, &x, NULL, moments[index % kReaders], kColumns, NULL));
  }
  require_ok(axn_merge(moments[0], moments[1], kColumns));

  double means[kColumns], variances[kColumns];
  const axn_tensor mean = axn_dense(means, AXN_F64, 1, &columns);
  const axn_tensor var = axn_dense(variances, AXN_F64, 1, &columns);
  require_ok(axn_finish(moments[0], kColumns, 0, &mean, &var));

  for (int column = 0; column < kColumns; ++column) {
    const long long rows = moments[0][column].count;
    printf("column %d: %lld rows, mean %13.4f, variance %.4f\n", column, rows, means[column],
           variances[column]);
    require(rows == kChunks * kChunkRows, "rows were lost");
    require_near("a mean's excess", means[column] - kOffsets[column], (kPeriod - 1) / 2.0, 1e-6);
    require_near("a variance", variances[column], (kPeriod * kPeriod - 1) / 12.0, 1e-6);
  }
  return EXIT_SUCCESS;
}
