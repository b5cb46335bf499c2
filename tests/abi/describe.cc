// Prints everything that a compiled caller of axnorm.h depends on, one fact a line.
#include <cxxabi.h>

#include <cstddef>
#include <cstdio>
#include <cstdlib>
#include <initializer_list>
#include <typeinfo>

#include "axnorm.h"

namespace {

struct Field {
  const char* name;
  size_t offset;
  size_t size;
  const std::type_info& type;
};

void print_type(const std::type_info& type) {
  char* name = abi::__cxa_demangle(type.name(), nullptr, nullptr, nullptr);
  std::printf(": %s\n", name);
  std::free(name);
}

// Returns whether the fields cover every byte: no implicit padding, and no field left off the list.
template <class Struct>
bool describe(const char* name, std::initializer_list<Field> fields) {
  std::printf("struct %s: size %zu, alignment %zu\n", name, sizeof(Struct), alignof(Struct));
  size_t covered = 0;
  for (const Field& field : fields) {
    std::printf("field %s.%s at %zu", name, field.name, field.offset);
    print_type(field.type);
    covered += field.size;
  }
  if (covered == sizeof(Struct)) return true;
  std::fprintf(stderr, "%s has padding, or a field that describe.cc does not list\n", name);
  return false;
}

}  // namespace

// NOLINTBEGIN(bugprone-macro-parentheses, bugprone-sizeof-expression): names, and pointers' sizes
#define FIELD(name) (Field{#name, offsetof(S, name), sizeof(S::name), typeid(decltype(S::name))})
#define STRUCT(name, ...)                         \
  {                                               \
    using S = name;                               \
    covered &= describe<S>(#name, {__VA_ARGS__}); \
  }
#define CONSTANT(name) std::printf("constant %s = %d\n", #name, static_cast<int>(name));
#define FUNCTION(name)               \
  std::printf("function %s", #name); \
  print_type(typeid(name));

int main() {
  bool covered = true;
  STRUCT(axn_tensor, FIELD(data), FIELD(dtype), FIELD(rank), FIELD(shape), FIELD(strides))
  STRUCT(axn_op, FIELD(eps), FIELD(kind), FIELD(stats), FIELD(momentum), FIELD(running_correction),
         FIELD(gamma_offset), FIELD(activation), FIELD(mask_mode), FIELD(sets), FIELD(reserved0),
         FIELD(count), FIELD(axes), FIELD(negative_slope), FIELD(accumulate), FIELD(skip_nan),
         FIELD(reserved))
  STRUCT(axn_exec, FIELD(threads), FIELD(reserved0), FIELD(isa), FIELD(parallel_for), FIELD(pool),
         FIELD(all_gather), FIELD(comm), FIELD(ranks), FIELD(reserved))
  STRUCT(axn_forward_args, FIELD(x), FIELD(residual), FIELD(mask), FIELD(gamma), FIELD(beta),
         FIELD(running_mean), FIELD(running_var), FIELD(y), FIELD(sum), FIELD(mean), FIELD(rstd),
         FIELD(bias), FIELD(post_add), FIELD(y_scale), FIELD(reserved))
  STRUCT(axn_backward_args, FIELD(x), FIELD(dy), FIELD(dsum), FIELD(mask), FIELD(gamma),
         FIELD(beta), FIELD(running_mean), FIELD(running_var), FIELD(mean), FIELD(rstd), FIELD(dx),
         FIELD(dgamma), FIELD(dbeta), FIELD(post_add), FIELD(dpost_add), FIELD(reserved))
  STRUCT(axn_moments, FIELD(count), FIELD(mean), FIELD(mean_lo), FIELD(m2))

  CONSTANT(AXN_MAX_RANK)
  // check.sh lists the header's other constants and its functions here, so that none is forgotten.
#ifdef NAMES_FILE
#include NAMES_FILE
#endif
  return covered ? EXIT_SUCCESS : EXIT_FAILURE;
}
// NOLINTEND(bugprone-macro-parentheses, bugprone-sizeof-expression)
