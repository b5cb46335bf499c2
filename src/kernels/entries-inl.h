// Each target's entries of Kernels, which says what they do.
#if defined(AXN_ENTRIES_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef AXN_ENTRIES_INL_H
#undef AXN_ENTRIES_INL_H
#else
#define AXN_ENTRIES_INL_H
#endif

#include "kernels/vec/compat-inl.h"

HWY_BEFORE_NAMESPACE();
namespace axn::HWY_NAMESPACE {

// loops/
void sample_pivots(const Block& block, int64_t size, double weight);
// The row kernel's sample of each row of a batch. It writes whole vectors of the compute type.
void sample_rows(const Block& block, int64_t first, int64_t count, bool of_images, void* means);
void sum_deviations(const Block& block, ColumnSums& totals);
void sum_gradients(const Block& whole, By by, ColumnSums& totals);
void sum_both_ways(const Block& whole, ColumnSums& by_column, ColumnSums& by_row);
void widen_chains(ColumnSums& totals, int64_t cols, Type compute);
void write_output(const Block& block);
void write_gradient(const Block& block);
// What those two do if the block has seams.
void stream_ragged(const Block& block, bool forward);
int64_t normalize_rows(const Block& block, const Norm& norm, const Sets& sets,
                       const Summands* summands);
void differentiate_rows(const Block& block, const double* shares, bool centred,
                        ColumnSums* parameter_sums);
void differentiate_sets(const Block& block, RowSets sets);

// steps/
void add(const Block& block, const Summands& of, int64_t first, int64_t count);
void activate(const Block& block, Activation activation, double slope);
void gate(const Block& block, Activation activation, double slope);
void scale(const Block& block, const std::byte* factors, Type out);
void find_numbers(const Block& block, Field counted, Rows mask);
void count(const Block& block, double* counts);
void find_largest(const Block& block, double* largest);
void convert(Rows from, Type from_type, Rows to, Type to_type, int64_t rows, int64_t cols,
             double offset);
void copy(const std::byte* from, std::byte* to, const Steps& outer, const Steps& inner,
          int64_t bytes, Ahead ahead);
void repeat(Rows from, Rows to, int64_t rows, int64_t cols, int64_t size);
bool transpose(const Lines& from, const Lines& to, int64_t size, bool streams);
void interleave(std::byte* groups, Rows rows, int64_t ways, int64_t n, int64_t size, bool to_groups,
                Ahead ahead);
void unzip(const std::byte* from, std::byte* to, int64_t cols);

// sets/
int review(const Norm& norm, const Sets& sets, int64_t n, Table earlier);
void merge(Table into, Table from, int64_t n);
void describe(Table moments, int64_t n, double correction, double weight, double* means,
              double* variances);
void blend(double* running, const double* added, int64_t n, double share, double largest);
bool vet_saved(const double* means, double* rstds, int64_t n, Type compute);
void standardize(const Norm& norm, Table moments, int64_t n, Table stats);
int set_scales(const Norm& norm, Table stats, int64_t n, Rows scales);
bool scale_short_sets(const Block& block, const Norm& norm, int64_t slots, int64_t each,
                      Rows scales);
void slope_short_sets(const Block& block, const Norm& norm, Rows chains);
void set_slopes(const Norm& norm, const Sets& sets, int64_t n);
void add_values(Rows totals, const double* values, int64_t rows, int64_t cols);
void add_totals(Rows totals, const double* values, int64_t rows, int64_t cols);
bool sums_are_in_range(Table sums, int64_t n, double least);
void weigh(Table sums, Rows gammas, Type compute, int64_t n);

}  // namespace axn::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
