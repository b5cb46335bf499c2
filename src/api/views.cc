#include "api/views.h"

#include <cstdlib>
#include <numeric>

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

axn_status check_shape(const char* name, const axn_tensor& tensor, int64_t& size) {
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
    if (extent > 0 && (multiply_overflows(bound, extent, bound) || bound > kMaxSize)) {
      return AXN_REFUSE("%s has shape %s, whose size overflows, expected at most 2^48 elements",
                        name, ShapeText(tensor).c_str());
    }
  }
  size = empty ? 0 : bound;
  return AXN_OK;
}

}  // namespace

axn_status Views::add(const Rule& rule, const axn_tensor& tensor, bool written,
                      Destination& checked) {
  if (tensor.rank < 0 || tensor.rank > AXN_MAX_RANK) {
    return AXN_REFUSE("%s.rank is %" PRId32 ", expected 0 to %d", rule.name, tensor.rank,
                      AXN_MAX_RANK);
  }
  if (!rule.types.has(tensor.dtype)) {
    return AXN_REFUSE("%s.dtype is %" PRId32 ", expected %s", rule.name, tensor.dtype,
                      rule.types.names);
  }
  checked = {&tensor, type_of(tensor.dtype), dense_size(tensor)};
  present_.add(rule.operand);
  if (written) written_.add(rule.operand);

  const auto address = reinterpret_cast<uintptr_t>(tensor.data);
  const auto size = static_cast<uint64_t>(size_of(checked.type));
  const uint64_t bytes = static_cast<uint64_t>(checked.size) * size;
  Entry& entry = entries_[rule.operand];
  entry = {&rule, &tensor, address, static_cast<uintptr_t>(address + bytes)};
  const bool plain = bytes != 0 && address != 0 && (address & (size - 1)) == 0 && bytes <= ~address;
  return plain ? AXN_OK : add_strided(entry, written, checked);
}

axn_status Views::add_strided(Entry& entry, bool written, Destination& checked) {
  const char* const name = entry.rule->name;
  const axn_tensor& tensor = *entry.tensor;
  entry.begin = entry.end = 0;
  AXN_TRY(check_shape(name, tensor, checked.size));
  if (checked.size == 0) return AXN_OK;

  const int64_t size = size_of(checked.type);
  const auto address = reinterpret_cast<uintptr_t>(tensor.data);
  if (address == 0) return AXN_REFUSE("%s.data is NULL, expected a pointer to its elements", name);
  if ((address & static_cast<uintptr_t>(size - 1)) != 0) {
    return AXN_REFUSE("%s.data is %p, expected it aligned to %" PRId64 " bytes", name, tensor.data,
                      size);
  }
  uint64_t below = 0, above = static_cast<uint64_t>(size);
  bool overflows = false;
  for (int axis = 0; axis < tensor.rank; ++axis) {
    int64_t span;
    overflows |= multiply_overflows(tensor.strides[axis], tensor.shape[axis] - 1, span) ||
                 span > kMaxSize || span < -kMaxSize;
    if (!overflows) (span < 0 ? below : above) += static_cast<uint64_t>(std::abs(span) * size);
  }
  if (overflows || below > address || above > ~address) {
    return AXN_REFUSE("%s has strides %s, whose offsets overflow, expected addresses in memory",
                      name, ShapeText(tensor.strides, tensor.rank).c_str());
  }
  entry.begin = static_cast<uintptr_t>(address - below);
  entry.end = static_cast<uintptr_t>(address + above);
  if (written && overlaps_itself(tensor)) {
    return AXN_REFUSE(
        "%s overlaps itself with shape %s and strides %s, expected an output whose "
        "elements are all apart",
        name, ShapeText(tensor).c_str(), ShapeText(tensor.strides, tensor.rank).c_str());
  }
  return AXN_OK;
}

bool Views::is_in_place(const Entry& output, const Entry& input) const {
  const Rule& rule = *output.rule;
  bool allowed = rule.replaces.has(input.rule->operand);
  for (const Operand replaced : rule.replaces& present_) {
    allowed |= rule.outlasts.has(input.rule->operand) &&
               identical(*entries_[replaced].tensor, *output.tensor);
  }
  return allowed && identical(*output.tensor, *input.tensor);
}

// Two views share a byte if an offset into a, plus one back from the end of b, spans the distance
// between those ends. For slices of one dense buffer, few offsets are candidates along each axis.
bool Views::interleave_apart(const Entry& a, const Entry& b) {
  const int64_t a_size = size_of(type_of(a.tensor->dtype)),
                b_size = size_of(type_of(b.tensor->dtype));
  Term terms[2 * AXN_MAX_RANK];
  Term* const end = append_terms(*b.tensor, b_size, append_terms(*a.tensor, a_size, terms));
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
  return !may_reach(terms, n, a_size + b_size - 2, static_cast<int64_t>(b.end - 1 - a.begin),
                    budget);
}

axn_status Views::check_overlaps() const {
  for (const Operand written : written_) {
    const Entry& output = entries_[written];
    for (const Operand operand : present_) {
      const Entry& other = entries_[operand];
      if (output.end <= other.begin || other.end <= output.begin || operand == written) continue;
      if (is_in_place(output, other) || interleave_apart(output, other)) continue;
      return AXN_REFUSE(
          "%s overlaps %s, or may: expected them disjoint, or identical views where "
          "in place is allowed (y = x or post_add, sum = x or residual, dx = dy or dsum)",
          output.rule->name, other.rule->name);
    }
  }
  return AXN_OK;
}

}  // namespace axn
