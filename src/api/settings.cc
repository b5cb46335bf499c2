#include "api/settings.h"

#include <cmath>
#include <cstdlib>

#include "api/refuse.h"

namespace axn {
namespace {

axn_status check_enum(const char* name, int32_t value, int32_t first, int32_t last,
                      const char* expected) {
  if (value >= first && value <= last) return AXN_OK;
  return AXN_REFUSE("op.%s is %" PRId32 ", expected %s", name, value, expected);
}

// A name and its kernels, which are null if this CPU has none by that name.
struct Choice {
  explicit Choice(const char* wanted) {
    for (const Kernels* const* isa = available_kernels(); *isa != nullptr; ++isa) {
      if (kernels == nullptr && (wanted == nullptr || equal_ignoring_case(wanted, (*isa)->name))) {
        kernels = *isa;
      }
    }
    if (kernels == nullptr) std::snprintf(name, sizeof(name), "%s", wanted);
  }

  const Kernels* kernels = nullptr;
  char name[64];
};

const Choice& default_choice() {
  // Read once: getenv costs a tenth of a small call, and races with setenv.
  static const Choice choice = [] {
    const char* const name = std::getenv("AXNORM_ISA");  // NOLINT(concurrency-mt-unsafe)
    return Choice(name != nullptr && name[0] != '\0' ? name : nullptr);
  }();
  return choice;
}

axn_status accept(const char* source, const Choice& choice, const Kernels*& kernels) {
  kernels = choice.kernels;
  if (kernels != nullptr) return AXN_OK;
  char names[64];
  size_t length = 0;
  for (const Kernels* const* isa = available_kernels(); *isa != nullptr; ++isa) {
    length += std::snprintf(names + length, sizeof(names) - length, " %s", (*isa)->name);
  }
  return AXN_REFUSE("%s is \"%s\", expected an isa that this CPU runs:%s", source, choice.name,
                    names);
}

}  // namespace

axn_status check_non_negative(const char* name, double value) {
  if (std::isfinite(value) && value >= 0) return AXN_OK;
  return AXN_REFUSE("%s is %g, expected a finite value >= 0", name, value);
}

axn_status check_op(const axn_op* op) {
  if (op == nullptr) return AXN_REFUSE("op is NULL, expected an op from one of the constructors");
  AXN_TRY(check_enum("skip_nan", op->skip_nan, 0, 1, "0 or 1"));
  return check_reserved("op", op->reserved, op->reserved0);
}

axn_status read_arithmetic(const axn_op& op, Arithmetic& arithmetic) {
  AXN_TRY(check_enum("kind", op.kind, AXN_STANDARD, AXN_L2,
                     "AXN_STANDARD, AXN_RMS or AXN_L2, in an op from one of the constructors"));
  AXN_TRY(check_enum("stats", op.stats, AXN_STATS_BATCH, AXN_STATS_RUNNING,
                     "AXN_STATS_BATCH or AXN_STATS_RUNNING"));
  AXN_TRY(check_enum("mask_mode", op.mask_mode, AXN_MASK_ZERO, AXN_MASK_STATS_ONLY,
                     "AXN_MASK_ZERO or AXN_MASK_STATS_ONLY"));
  if (op.activation != AXN_NO_ACTIVATION) {
    AXN_TRY(
        check_enum("activation", op.activation, AXN_RELU, AXN_LEAKY_RELU,
                   "AXN_NO_ACTIVATION, AXN_RELU, AXN_SILU, AXN_RELU6, AXN_HARDSWISH, AXN_GELU or "
                   "AXN_LEAKY_RELU"));
    arithmetic.activation = static_cast<Activation>(op.activation - AXN_RELU + 1);  // in one order
  }
  AXN_TRY(check_enum("accumulate", op.accumulate, 0, 1, "0 or 1"));
  if (!std::isfinite(op.negative_slope)) {
    return AXN_REFUSE("op.negative_slope is %g, expected a finite value", op.negative_slope);
  }
  AXN_TRY(check_non_negative("op.eps", op.eps));
  AXN_TRY(check_non_negative("op.running_correction", op.running_correction));
  if (std::isnan(op.momentum) || op.momentum < 0 || op.momentum > 1) {
    return AXN_REFUSE("op.momentum is %g, expected a value in [0, 1]", op.momentum);
  }
  if (!std::isfinite(op.gamma_offset)) {
    return AXN_REFUSE("op.gamma_offset is %g, expected a finite value", op.gamma_offset);
  }
  arithmetic.kind = static_cast<Kind>(op.kind - AXN_STANDARD);  // the two enums have one order
  arithmetic.frozen = op.stats == AXN_STATS_RUNNING;
  arithmetic.mask_zeroes = op.mask_mode == AXN_MASK_ZERO;
  arithmetic.accumulates = op.accumulate != 0;
  arithmetic.negative_slope = op.negative_slope;
  arithmetic.eps = op.eps;
  arithmetic.momentum = op.momentum;
  arithmetic.correction = op.running_correction;
  arithmetic.gamma_offset = op.gamma_offset;
  return AXN_OK;
}

axn_status read_exec(const axn_exec& exec, const Kernels*& kernels) {
  AXN_TRY(check_reserved("exec", exec.reserved, exec.reserved0));
  if (exec.threads < (exec.parallel_for != nullptr ? 1 : 0)) {
    return AXN_REFUSE("exec.threads is %" PRId32 ", expected %s", exec.threads,
                      exec.parallel_for != nullptr ? "at least 1 with parallel_for" : "0 or more");
  }
  if (exec.all_gather != nullptr ? exec.ranks < 1 : exec.ranks != 0 && exec.ranks != 1) {
    return AXN_REFUSE("exec.ranks is %" PRId32 ", expected %s all_gather", exec.ranks,
                      exec.all_gather != nullptr ? "at least 1 with" : "0 or 1 without");
  }
  if (exec.isa != nullptr) return accept("exec.isa", Choice(exec.isa), kernels);
  return accept("the environment variable AXNORM_ISA", default_choice(), kernels);
}

}  // namespace axn
