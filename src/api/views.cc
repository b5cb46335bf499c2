#include "api/views.h"

#include <cstdlib>
#include <numeric>
#include <string_view>

#include "api/refuse.h"

namespace axn {
namespace {

// An evenly spaced range of addresses: 0, step, ..., span.
struct Term {
  int64_t step, span;
};

// The axes along which a tensor really moves, in bytes.
Term* append_terms(const axn_tensor& tensor, int64_t element_size, Term* terms) {
  for (int axis = 0; axis < tensor.rank; ++axis) {
    if (tensor.shape[axis] < 2) continue;
    const int64_t step = std::abs(tensor.strides[axis]) * element_size;
    *terms++ = {step, step * (tensor.shape[axis] - 1)};
  }
  return terms;
}

void sort_by_step(Term* first, Term* end) {
  for (Term* next = first; next != end; ++next) {
    for (Term* at = next; at != first && at->step < at[-1].step; --at) std::swap(at[0], at[-1]);
  }
}

// Each axis must step over everything that the finer ones reach.
bool overlaps_itself(const axn_tensor& tensor) {
  Term terms[AXN_MAX_RANK];
  Term* const end = append_terms(tensor, 1, terms);
  sort_by_step(terms, end);
  int64_t reach = 0;
  for (const Term* term = terms; term != end; reach += term++->span) {
    if (term->step <= reach) return true;
  }
  return false;
}

// Whether one address from each of the first n terms, plus up to `slack`, can add up to `target`.
// Says yes when the budget runs out.
bool may_reach(const Term* terms, int n, int64_t slack, int64_t target, int& budget) {
  if (n == 0) return target >= 0 && target <= slack;
  int64_t rest = slack;
  for (int i = 0; i + 1 < n; ++i) rest += terms[i].span;
  const Term& coarsest = terms[n - 1];
  for (int64_t part = std::min(target / coarsest.step * coarsest.step, coarsest.span);
       part >= 0 && target - part <= rest; part -= coarsest.step) {
    if (--budget < 0 || may_reach(terms, n - 1, slack, target - part, budget)) return true;
  }
  return false;
}

bool identical(const axn_tensor& a, const axn_tensor& b) {
  if (a.data != b.data || a.dtype != b.dtype || a.rank != b.rank) return false;
  for (int axis = 0; axis < a.rank; ++axis) {
    if (a.shape[axis] != b.shape[axis]) return false;
    if (a.shape[axis] > 1 && a.strides[axis] != b.strides[axis]) return false;
  }
  return true;
}

axn_status check_type(const char* name, const axn_tensor& tensor, bool is_mask, Type& type) {
  if (is_mask ? tensor.dtype != AXN_BOOL : tensor.dtype < AXN_F32 || tensor.dtype > AXN_BF16) {
    return AXN_REFUSE("%s.dtype is %" PRId32 ", expected %s", name, tensor.dtype,
                      is_mask ? "AXN_BOOL" : "AXN_F32, AXN_F64, AXN_F16 or AXN_BF16");
  }
  type = type_of(tensor.dtype);
  return AXN_OK;
}

axn_status check_shape(const char* name, const axn_tensor& tensor, int64_t& size) {
  if (tensor.rank < 0 || tensor.rank > AXN_MAX_RANK) {
    return AXN_REFUSE("%s.rank is %" PRId32 ", expected 0 to %d", name, tensor.rank, AXN_MAX_RANK);
  }
  // The other extents of an empty tensor still count, since they may be its sets.
  int64_t bound = 1;
  bool empty = false;
  for (int axis = 0; axis < tensor.rank; ++axis) {
    const int64_t extent = tensor.shape[axis];
    if (extent < 0) {
      return AXN_REFUSE("%s has shape %s, expected no negative extent", name,
                        ShapeText(tensor).c_str());
    }
    empty |= extent == 0;
    if (extent > 0 && (__builtin_mul_overflow(bound, extent, &bound) || bound > kMaxSize)) {
      return AXN_REFUSE("%s has shape %s, whose size overflows, expected at most 2^48 elements",
                        name, ShapeText(tensor).c_str());
    }
  }
  size = empty ? 0 : bound;
  return AXN_OK;
}

}  // namespace

axn_status Views::add(const char* name, const axn_tensor& tensor, Access access,
                      Destination& checked, bool is_mask) {
  checked.tensor = &tensor;
  AXN_TRY(check_shape(name, tensor, checked.size));
  AXN_TRY(check_type(name, tensor, is_mask, checked.type));
  if (checked.size == 0) return AXN_OK;

  const int64_t size = size_of(checked.type);
  const auto address = reinterpret_cast<uintptr_t>(tensor.data);
  if (address == 0) return AXN_REFUSE("%s.data is NULL, expected a pointer to its elements", name);
  if ((address & static_cast<uintptr_t>(size - 1)) != 0) {
    return AXN_REFUSE("%s.data is %p, expected it aligned to %" PRId64 " bytes", name, tensor.data,
                      size);
  }
  int64_t below = 0, above = 0;
  bool overflows = false;
  for (int axis = 0; axis < tensor.rank; ++axis) {
    int64_t span;
    overflows |= __builtin_mul_overflow(tensor.strides[axis], tensor.shape[axis] - 1, &span) ||
                 span > kMaxSize || span < -kMaxSize;
    if (!overflows) (span < 0 ? below : above) += std::abs(span) * size;
  }
  View& view = views_[count_++];
  view = {name, &tensor, size, 0, 0, access};
  if (overflows || __builtin_sub_overflow(address, below, &view.begin) ||
      __builtin_add_overflow(address, above + size, &view.end)) {
    return AXN_REFUSE("%s has strides %s, whose offsets overflow, expected addresses in memory",
                      name, ShapeText(tensor.strides, tensor.rank).c_str());
  }
  if (access == Access::kWrite && overlaps_itself(tensor)) {
    return AXN_REFUSE(
        "%s overlaps itself with shape %s and strides %s, expected an output whose "
        "elements are all apart",
        name, ShapeText(tensor).c_str(), ShapeText(tensor.strides, tensor.rank).c_str());
  }
  return AXN_OK;
}

bool Views::is_in_place(const View& output, const View& input) const {
  const auto passed_as = [&](std::string_view name) {
    return std::any_of(views_.begin(), views_.begin() + count_, [&](const View& view) {
      return view.name == name && identical(*view.tensor, *output.tensor);
    });
  };
  const std::string_view to = output.name, from = input.name;
  // Both terms of the input are read before y is written, and dsum before dx, so they may coincide.
  const bool is_term = from == "x" || from == "residual";
  const bool allowed = (to == "y" && is_term && passed_as("x")) || (to == "sum" && is_term) ||
                       (to == "dx" && (from == "dy" || from == "dsum") && passed_as("dy"));
  return allowed && identical(*output.tensor, *input.tensor);
}

// Two views share a byte if an offset into a, plus one back from the end of b, spans the distance
// between those ends. For slices of one dense buffer, few offsets are candidates along each axis.
bool Views::interleave_apart(const View& a, const View& b) {
  Term terms[2 * AXN_MAX_RANK];
  Term* const end =
      append_terms(*b.tensor, b.element_size, append_terms(*a.tensor, a.element_size, terms));
  sort_by_step(terms, end);
  int n = 0;
  for (const Term* next = terms; next != end; ++next) {
    Term term = *next;
    if (term.step == 0) continue;
    // Terms that interleave finely would be slow to search. One that covers both is safe.
    for (; n > 0 && (terms[n - 1].step == term.step || terms[n - 1].span >= 2 * term.step); --n) {
      term = {std::gcd(term.step, terms[n - 1].step), term.span + terms[n - 1].span};
    }
    terms[n++] = term;
  }
  int budget = 4096;  // some microseconds; slices need a few dozen steps
  return !may_reach(terms, n, a.element_size + b.element_size - 2,
                    static_cast<int64_t>(b.end - 1 - a.begin), budget);
}

axn_status Views::check_overlaps() const {
  for (size_t i = 0; i < count_; ++i) {
    const View& output = views_[i];
    if (output.access != Access::kWrite) continue;
    for (size_t j = 0; j < count_; ++j) {
      const View& other = views_[j];
      if (i == j || output.end <= other.begin || other.end <= output.begin) continue;
      if (is_in_place(output, other) || interleave_apart(output, other)) continue;
      return AXN_REFUSE(
          "%s overlaps %s, or may: expected them disjoint, or identical views where "
          "in place is allowed (y = x, sum = x or residual, dx = dy)",
          output.name, other.name);
    }
  }
  return AXN_OK;
}

}  // namespace axn
