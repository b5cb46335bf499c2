#include "plan/layout.h"

#include <algorithm>

namespace axn {

bool shares_sums(const Problem& problem, const Layout& layout) {
  for (const Operand operand : problem.present& Operands{kGamma, kBeta, kDgamma, kDbeta}) {
    const Addressing lie = layout.addressing(problem, problem.views[operand]);
    if (layout.slots == By::kRow ? lie.by_column : lie.by_row) return false;
  }
  return true;
}

bool can_trim(const Problem& problem, const Nest& nest, const Layout& layout) {
  // A layer norm's row must not depend on whether others share its mask.
  if (!problem.has(kMask) || problem.skips_nan || layout.slots != By::kRow ||
      (nest.rows_stand_alone && !problem.of_images))
    return false;
  const Addressing mask = layout.addressing(problem, problem.views[kMask]);
  return mask.by_column && mask.dense_columns && !mask.by_row && shares_sums(problem, layout);
}

bool can_slide(const Problem& problem, const Nest& nest, const Constraints& limits,
               const Layout& layout) {
  if (layout.slots != By::kRow || limits.has_steps || problem.masked() ||
      problem.has_any({kResidual, kBias, kYScale, kDpostAdd}) ||
      (problem.backward() && (problem.has(kPostAdd) || problem.dx_can_ignore_x())))
    return false;
  // All of a set that the spans leave must be one whole dimension.
  int64_t held = 1;
  uint32_t spanned = 0;
  for (int i = 0; i < layout.rank; ++i) {
    spanned |= 1U << layout.spans[i].dim;
    if (problem.is_reduced(layout.spans[i].dim)) held *= layout.spans[i].extent;
  }
  const auto end = nest.dims.begin() + nest.rank;
  const auto along = std::find_if(nest.dims.begin(), end, [&](int dim) {
    return problem.is_reduced(dim) && (spanned >> dim & 1) == 0;
  });
  if (along == end || held * problem.extents[*along] != problem.set_size) return false;
  for (const Operand operand : problem.present& Operands::up_to(kDbeta)) {
    const View& view = problem.views[operand];
    const bool in_place = (view.type == limits.storage || limits.narrow.has(operand)) &&
                          layout.addressing(problem, view).is_rows();
    if (kData.has(operand) ? !in_place : view.strides[*along] != 0) return false;
  }
  return layout.cols() >= limits.lanes && (!problem.backward() || shares_sums(problem, layout));
}

bool has_short_sets(const Problem& problem, const Layout& layout, int64_t lanes) {
  if (layout.slots != By::kColumn) return false;
  int64_t length = layout.rows();
  if (length == problem.set_size) return length <= kLongestShortSet;
  // In forward a set may also have some neighbouring columns, if that many divide a vector.
  if (!problem.forward() || layout.fold > 1 || layout.cols() < std::max<int64_t>(lanes, 2))
    return false;
  const Span last = layout.spans[layout.rank - 1];
  if (!problem.is_reduced(last.dim) || lanes % last.extent != 0 ||
      length * last.extent != problem.set_size)
    return false;
  // Each halving of those is one more addition, as four more rows would be.
  for (int64_t columns = last.extent; columns > 1; columns /= 2) length += 4;
  return length <= kLongestShortSet;
}

int64_t most_copies(const Problem& problem, bool shares_sums) {
  int64_t copies = 4;  // gamma and beta, even if they are absent, a step's result and a spare
  for ([[maybe_unused]] const Operand operand : problem.present& Operands::up_to(kMask)) ++copies;
  if (problem.skips_nan) copies += 2;
  if (problem.has_any(kGradients) && !shares_sums) copies += 6;  // two chains, and their doubles
  return copies;
}

}  // namespace axn
