/* Resumes a stream from moments.bin: three axn_moments, as version 0.1.0 left them after the rows
 *   1  1e9 + 1  masked
 *   3  1e9 + 2  masked
 *   5  1e9 + 2  masked
 */
#include "expect.h"

int main(void) {
  axn_moments stored[4];
  FILE* const file = fopen("moments.bin", "rb");
  EXPECT(file != NULL && fread(stored, sizeof(axn_moments), 4, file) == 3);
  fclose(file);

  float mean[3], var[3];
  EXPECT_OK(axn_finish(stored, 3, 0, VIEW(mean, 3), VIEW(var, 3)));
  EXPECT_VALUES(mean, 3, 1e9);
  EXPECT_VALUES(var, 8.0 / 3, 2.0 / 9);
  EXPECT(isnan(mean[2]) && isnan(var[2]));

  const double row[] = {7, 1e9 + 3, -4};
  const axn_op columns = axn_batch_norm(1, 0);
  axn_moments merged[3] = {{0}};
  EXPECT_OK(axn_accumulate(&columns, VIEW_AS(AXN_F64, row, 1, 3), NULL, merged, 3, NULL));
  EXPECT_OK(axn_merge(merged, stored, 3));
  EXPECT_OK(axn_accumulate(&columns, VIEW_AS(AXN_F64, row, 1, 3), NULL, stored, 3, NULL));

  for (int i = 0; i < 2; ++i) {
    double exact[3];
    EXPECT_OK(
        axn_finish(i == 0 ? stored : merged, 3, 0, VIEW(mean, 3), VIEW_AS(AXN_F64, exact, 3)));
    EXPECT_VALUES(mean, 4, 1e9, -4);
    /* Without mean_lo, the second would be off by 2e-8. */
    EXPECT(fabs(exact[0] - 5) < 1e-12 && fabs(exact[1] - 0.5) < 1e-12 && exact[2] == 0);
  }
  return 0;
}
