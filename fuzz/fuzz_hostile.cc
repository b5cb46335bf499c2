// Decodes bytes into a valid call over one arena, then damages its descriptors. The library must
// refuse it and write nothing, or compute the right result and write nothing else.
#include <algorithm>
#include <cmath>
#include <cstring>
#include <sstream>

#include "support/compare.h"
#include "support/generator.h"
#include "verdict.h"

namespace axn_test {
namespace {

constexpr int64_t kArenaBytes = 1 << 15;
// Zero strides can describe any amount of work within the arena.
constexpr int64_t kMostElements = 1 << 12;

// Every 16-bit word is a moderate f16 and bf16, and the top of a moderate f32 and f64, so the
// header's bounds apply however the views come to lie.
Bytes moderate_numbers() {
  Random random(1);
  Bytes bytes(kArenaBytes);
  for (size_t i = 0; i < bytes.size(); i += 2) {
    const auto word =
        static_cast<uint16_t>(random.between(0x3E00, 0x40FF) | (random.one_in(4) ? 0x8000 : 0));
    std::memcpy(&bytes[i], &word, sizeof word);
  }
  return bytes;
}

class Arena {
 public:
  Arena()
      : buffer_(dense({kArenaBytes}, AXN_BOOL), {Guard::kAfter}), initial_(moderate_numbers()) {}

  unsigned char* begin() const { return static_cast<unsigned char*>(buffer_.view()->data); }
  const Buffer& buffer() const { return buffer_; }
  void reset() const { buffer_.restore(initial_); }

  // Whether any byte has changed outside these views.
  bool changed_outside(const std::vector<axn_tensor>& outputs) const {
    Bytes allowed = initial_;
    for (const axn_tensor& view : outputs) {
      for (const unsigned char* at : addresses_of(view)) {
        std::copy_n(at, format_of(view.dtype).bytes, allowed.begin() + (at - begin()));
      }
    }
    return !buffer_.equals(allowed);
  }

 private:
  Buffer buffer_;
  Bytes initial_;
};

// The bytes that a view reaches below and above its first element. Long double does not overflow.
std::pair<Real, Real> reach_of(const axn_tensor& view) {
  const auto width = static_cast<Real>(format_of(view.dtype).bytes);
  std::pair<Real, Real> reach = {0, width};
  for (int32_t axis = 0; axis < view.rank; ++axis) {
    const Real bytes = (static_cast<Real>(view.shape[axis]) - 1) * view.strides[axis] * width;
    (bytes < 0 ? reach.first : reach.second) += std::abs(bytes);
  }
  return reach;
}

enum class Verdict {
  kSound,      // the arena holds it
  kMalformed,  // the library must refuse it
  kUnfair,     // it looks good, but is not our memory or is too much work
};

Verdict judge(const axn_tensor& view, const Arena& arena) {
  if (view.rank < 0 || view.rank > AXN_MAX_RANK) return Verdict::kMalformed;
  if (view.dtype < AXN_F32 || view.dtype > AXN_I16) return Verdict::kMalformed;
  Real elements = 1;
  Real nonzero_extents = 1;
  for (const int64_t extent : shape_of(view)) {
    if (extent < 0) return Verdict::kMalformed;
    elements *= extent;
    nonzero_extents *= std::max<int64_t>(extent, 1);
  }
  if (elements > INT64_MAX) return Verdict::kMalformed;
  if (nonzero_extents > kMostElements) return Verdict::kUnfair;
  if (elements == 0) return Verdict::kSound;
  const auto [below, above] = reach_of(view);
  const bool aligned = reinterpret_cast<uintptr_t>(view.data) % format_of(view.dtype).bytes == 0;
  if (!view.data || !aligned || below + above > INT64_MAX) return Verdict::kMalformed;
  const auto offset = static_cast<Real>(static_cast<unsigned char*>(view.data) - arena.begin());
  return below <= offset && offset + above <= kArenaBytes ? Verdict::kSound : Verdict::kUnfair;
}

// Lays the case's operands one after another, as far as they fit.
Call lay_out(const Case& c, const Arena& arena) {
  Call call{c.function, c.op, c.correction, {}};
  int64_t used = 0;
  for (const auto& [role, operand] : c.operands) {
    const auto& [dtype, shape, strides] = operand.layout;
    axn_tensor view = axn_dense(nullptr, dtype, static_cast<int32_t>(shape.size()), shape.data());
    std::copy(strides.begin(), strides.end(), view.strides);
    const auto [below, above] = reach_of(view);
    view.data = arena.begin() + std::min(used + static_cast<int64_t>(below), kArenaBytes);
    used += (static_cast<int64_t>(below + above) + 7) / 8 * 8;
    call.views[role] = operand.in_place_of ? call.views.at(*operand.in_place_of) : view;
  }
  return call;
}

class Vandal {
 public:
  Vandal(Choices& choices, const Arena& arena) : choose_(choices), arena_(arena) {}

  void damage(Call& call, axn_exec& exec) {
    const Role role = choose_.pick_from(roles_of(call.function));
    const auto other = std::next(call.views.begin(), choose_.below(call.views.size()));
    const axn_tensor model = other->second;
    switch (choose_.below(8)) {
      case 0:
        return damage_op(call);
      case 1:
        return damage_exec(exec);
      case 2:
        call.views[role] = model;
        return;
      case 3:
        if (call.views.size() > 1) call.views.erase(role);
        return;
      case 4:
        if (call.find(role) && model.data) call.views[role].data = near(model.data);
        return;
      default:
        return damage_view(other->second);
    }
  }

 private:
  int64_t integer() {
    if (!choose_.one_in(3)) return choose_.between(-3, 12);
    return choose_.pick<int64_t>({INT64_MAX, INT64_MIN, -INT64_MAX, int64_t{1} << 62,
                                  -(int64_t{1} << 61), int64_t{1} << 32, INT32_MAX, INT32_MIN,
                                  3'037'000'500});
  }

  int32_t enumerator() { return static_cast<int32_t>(100 * choose_.below(7) + choose_.below(12)); }

  double real() { return choose_.pick<double>({0, -0.0, 1, 0.5, -1, 2, NAN, INFINITY, -INFINITY}); }

  void* near(void* data) {
    const int64_t step = choose_.between(-40, 40) * choose_.pick({4, 8, 2, 1});
    const int64_t offset = static_cast<unsigned char*>(data) - arena_.begin() + step;
    return arena_.begin() + std::clamp<int64_t>(offset, 0, kArenaBytes);
  }

  void damage_view(axn_tensor& view) {
    const int64_t axis = choose_.below(std::clamp(view.rank, 1, AXN_MAX_RANK));
    const int64_t field = choose_.below(8);
    if (field < 3) view.strides[axis] = integer();
    if (field == 3 || field == 4) view.shape[axis] = integer();
    if (field == 5) view.rank = static_cast<int32_t>(integer());
    if (field == 6)
      view.dtype = choose_.one_in(4) ? enumerator() : choose_.between(AXN_F32, AXN_I16);
    if (field == 7) view.data = choose_.one_in(4) || !view.data ? nullptr : near(view.data);
  }

  void damage_op(Call& call) {
    axn_op& op = call.op;
    const int64_t field = choose_.below(5);
    if (field == 0) *choose_.pick({&op.count, &op.axes[0], &op.axes[1], &op.axes[7]}) = integer();
    if (field == 1) {
      *choose_.pick({&op.sets, &op.kind, &op.stats, &op.activation, &op.mask_mode, &op.reserved0}) =
          enumerator();
    }
    if (field == 2) {
      *choose_.pick({&op.eps, &op.momentum, &op.running_correction, &op.gamma_offset,
                     &op.negative_slope, &call.correction}) = real();
    }
    if (field == 3) op.reserved[choose_.below(std::size(op.reserved))] = integer();
    if (field == 4) *choose_.pick({&op.accumulate, &op.skip_nan}) = choose_.between(-1, 2);
  }

  void damage_exec(axn_exec& exec) {
    if (choose_.one_in(4)) {
      exec.isa = choose_.pick({"", "avx", "%s%n"});
    } else {
      *choose_.pick({&exec.threads, &exec.ranks, &exec.reserved0, &exec.reserved[0],
                     &exec.reserved[8]}) = static_cast<int32_t>(integer());
    }
  }

  Choices& choose_;
  const Arena& arena_;
};

bool uses_reserved_fields(const axn_op& op, const axn_exec& exec) {
  const auto any = [](const auto& fields) {
    return std::any_of(std::begin(fields), std::end(fields), [](auto field) { return field != 0; });
  };
  return op.reserved0 != 0 || exec.reserved0 != 0 || any(op.reserved) || any(exec.reserved);
}

// The rules that the reference would not notice being broken.
bool breaks_a_rule(const Call& call) {
  const auto is_flag = [](int32_t field) { return field == 0 || field == 1; };
  if (!is_flag(call.op.skip_nan)) return true;
  if (call.function == kBackward && !is_flag(call.op.accumulate)) return true;
  if (call.find(kSum) && !call.find(kResidual) && !call.find(kBias)) return true;
  if (!call.find(kYScale)) return false;
  const axn_dtype y = call.find(kY) ? call.find(kY)->dtype : 0;
  return call.op.sets != AXN_OVER_TRAILING || (y != AXN_I8 && y != AXN_F8_E4M3);
}

std::string fault_of(const Call& call, const axn_exec& exec, const Arena& arena) {
  bool must_refuse = uses_reserved_fields(call.op, exec) || breaks_a_rule(call);
  std::vector<axn_tensor> outputs;
  for (const auto& [role, view] : call.views) {
    const Verdict verdict = judge(view, arena);
    if (verdict == Verdict::kUnfair) return "";
    must_refuse = must_refuse || verdict == Verdict::kMalformed ||
                  !may_have_type(call.function, role, view.dtype);
    if (call.writes(role)) outputs.push_back(view);
  }

  arena.reset();
  const axn_status status = call.run(&exec);
  if (status != AXN_OK) {
    if (status != AXN_INVALID_ARGUMENT || *axn_last_error() == '\0') return "a poor refusal\n";
    return arena.changed_outside({}) ? "a refused call wrote\n" : "";
  }
  if (must_refuse) return "a malformed call was accepted\n";
  if (arena.changed_outside(outputs)) return "a byte outside the outputs changed\n";
  // No forward call made the saved statistics, so the header does not say what comes of them.
  if (call.function == kBackward && (call.find(kMean) || call.find(kRstd))) return "";
  // Zero channels divide into any number of groups, and the reference would keep a record of each.
  if (call.op.sets == AXN_PER_GROUP && call.op.count > kMostElements) return "";

  const Bytes result = arena.buffer().bytes();
  arena.reset();
  const Expected expected = reference(call);
  arena.buffer().restore(result);
  return compare(call, expected);
}

std::string describe_views(const Call& call, const Arena& arena) {
  std::ostringstream out;
  for (const auto& [role, view] : call.views) {
    out << "  damaged " << name_of(role) << ": dtype " << view.dtype << ", rank " << view.rank
        << ", at byte " << (view.data ? static_cast<unsigned char*>(view.data) - arena.begin() : -1)
        << ", extent:stride";
    for (int32_t axis = 0; axis < std::min(view.rank, AXN_MAX_RANK); ++axis) {
      out << " " << view.shape[axis] << ":" << view.strides[axis];
    }
    out << "\n";
  }
  return out.str();
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* bytes, size_t size) {
  static const Arena arena;
  // The halves of the input mutate apart: one is the call, and the other its damage.
  ByteChoices for_damage(bytes, size / 2);
  ByteChoices for_call(bytes + size / 2, size - size / 2);
  const Case c = generate_case(for_call, for_call.pick({kForward, kBackward, kMeanVar}), {0, 100});
  Call call = lay_out(c, arena);
  axn_exec exec = exec_on(for_call.pick_from(isa_names()), 1);
  Vandal vandal(for_damage, arena);
  for (int64_t blows = for_damage.between(1, 4); blows > 0; --blows) vandal.damage(call, exec);

  const std::string fault = fault_of(call, exec, arena);
  if (!fault.empty()) abort_on(fault + describe_views(call, arena), exec, c);
  return 0;
}

}  // namespace axn_test
