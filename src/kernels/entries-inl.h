// One target's entry points. kernels.h documents them.
#if defined(AXN_ENTRIES_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef AXN_ENTRIES_INL_H
#undef AXN_ENTRIES_INL_H
#else
#define AXN_ENTRIES_INL_H
#endif

#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace axn::HWY_NAMESPACE {

void measure(const Panel& panel, const Norm& norm, Centring& centring, Table moments);
void normalize(const Panel& panel, const Norm& norm, Centring& centring, Table moments,
               Table stats);
void count(const Panel& panel, double* counts);
void apply(const Panel& panel);
void gradient_sums(const Panel& panel, Along along, double* sums, double* dots);
void gradient_apply(const Panel& panel);
void differentiate(const Panel& panel, const Norm& norm, const RowGradients& gradients);
void add(const Panel& panel);
void convert(Rows from, Type from_type, Rows to, Type to_type, int64_t rows, int64_t cols,
             double offset);
void transpose(Rows from, Rows to, int64_t rows, int64_t cols, int64_t size);
void repeat(const std::byte* from, std::byte* to, int64_t count, int64_t times, Type compute);
void merge(Table into, Table from, int64_t n);
void standardize(const Norm& norm, Table moments, int64_t n, Table stats);
bool forward_scales(Table stats, int64_t n, Type compute, Rows scales);
void backward_scales(const Norm& norm, Table sums, Table moments, int64_t n, Type compute,
                     Rows scales);

// For normalize(), on the panels that it can: given the scales of the first pipeline_rows(), goes
// on until some row needs care. Returns the number of rows written.
bool can_pipeline(const Panel& panel, const Norm& norm);
int64_t pipeline_rows(const Panel& panel);
int64_t pipeline(const Panel& panel, const Norm& norm, Table stats);

// The steps of measure(), for normalize(). The panel's scales are the pivots.
void guess_pivots(const Panel& panel, Kind kind, std::byte* pivots);
void sum_deviations(const Panel& panel, double* sums, double* squares);
void measure_from_sums(const Panel& panel, const Norm& norm, Centring& centring, Table moments);

}  // namespace axn::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
