#include "support/case.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <sstream>

#include "support/activations.h"
#include "support/choices.h"
#include "support/compare.h"
#include "support/sets.h"

namespace axn_test {
namespace {

std::string list(const Shape& numbers) {
  std::string text;
  for (const int64_t number : numbers) text += (text.empty() ? "" : ", ") + std::to_string(number);
  return "(" + text + ")";
}

bool starts_with_data(const Case& c, Role role) {
  return role < kY || (c.op.accumulate != 0 && is_parameter(role));
}

Values values_of(const Operand& operand) {
  const int64_t count = elements_in(operand.layout.shape);
  Values values = operand.literal.empty() ? generate(operand.data, count, operand.layout.dtype)
                                          : operand.literal;
  if (operand.holes == 0) return values;
  Random places(~operand.data.seed);
  for (Real& value : values) {
    if (places.uniform() < operand.holes) value = kNan;
  }
  return values;
}

Operand usual_operand(const Case& c, Role role) {
  Operand operand;
  operand.data.seed = 1 + role;
  const Sets sets(c.op, c.shape());
  if (has_shape_of_x(role)) {
    operand.layout = c.operands.at(kX).layout;
    if (is_among(operand.layout.dtype, kIntegerTypes)) operand.layout.dtype = AXN_F32;
  } else if (role == kMask) {
    operand.layout = c.operands.at(kX).layout;
    operand.layout.dtype = AXN_BOOL;
    operand.data.pattern = kTwoValues;
  } else {
    operand.layout = dense(is_parameter(role) ? sets.parameter_shape() : Shape{sets.count()});
  }
  if (role == kRunningVar) operand.data = {kUniform, 0.5};
  return operand;
}

}  // namespace

Case Case::plain(Function function, const axn_op& op, const Shape& shape, axn_dtype dtype,
                 const Shape& order) {
  Case c;
  c.function = function;
  c.op = op;
  c.operands[kX].layout = dense(shape, dtype, order);
  if (function == kForward) c.add({kY});
  if (function == kBackward) c.add({kDy, kDx});
  if (function == kMeanVar) c.add({kMean, kVar});
  return c;
}

Case& Case::add(std::initializer_list<Role> roles) {
  for (const Role role : roles) operands.emplace(role, usual_operand(*this, role));
  return *this;
}

Case& Case::set(Role role, const Values& literal) {
  add({role}).operands.at(role).literal = literal;
  return *this;
}

Case& Case::retype(Role role, axn_dtype dtype) {
  add({role}).operands.at(role).layout.dtype = dtype;
  return *this;
}

std::string describe(const Case& c) {
  const axn_op& op = c.op;
  constexpr std::array kSets = {"over axes", "trailing", "batch", "group", "instance"};
  constexpr std::array kKinds = {"standard", "RMS", "L2"};
  const int64_t axes = op.sets == AXN_OVER_AXES ? op.count : op.sets == AXN_OVER_TRAILING ? 0 : 1;
  std::ostringstream out;
  out << name_of(c.function) << ": " << kSets.at(op.sets - AXN_OVER_AXES) << " "
      << list({op.axes, op.axes + axes}) << " count " << op.count << ", "
      << kKinds.at(op.kind - AXN_STANDARD) << ", eps " << op.eps << ", momentum " << op.momentum
      << ", correction " << (c.function == kMeanVar ? c.correction : op.running_correction)
      << ", gamma_offset " << op.gamma_offset
      << (op.stats == AXN_STATS_RUNNING ? ", AXN_STATS_RUNNING" : "") << ", "
      << activation_name(op.activation) << ", slope " << op.negative_slope
      << (op.accumulate != 0 ? ", accumulate" : "") << (op.skip_nan != 0 ? ", skip_nan" : "")
      << (op.mask_mode == AXN_MASK_STATS_ONLY ? ", AXN_MASK_STATS_ONLY" : "")
      << (c.junk_under_mask ? ", junk under the mask" : "");
  for (const Real value : c.poison) out << ", " << value << " in x";
  for (const auto& [role, operand] : c.operands) {
    out << "\n  " << name_of(role) << ": ";
    if (operand.in_place_of) {
      out << "in place of " << name_of(*operand.in_place_of);
      continue;
    }
    out << format_of(operand.layout.dtype).name << " " << list(operand.layout.shape) << " strides "
        << list(operand.layout.strides);
    constexpr std::array kGuards = {"", " after a guard page", " before a guard page"};
    out << kGuards.at(static_cast<size_t>(operand.placement.guard));
    if (operand.placement.misalignment != 0) out << " +" << operand.placement.misalignment;
    if (starts_with_data(c, role) && operand.literal.empty()) out << " " << operand.data;
    if (operand.holes > 0) out << ", " << operand.holes << " of it NaN";
  }
  return out.str() + "\n";
}

Trial::Trial(const Case& c) : call{c.function, c.op, c.correction, {}} {
  for (const auto& [role, operand] : c.operands) {
    const unsigned char filler = starts_with_data(c, role) ? kInputFiller : kOutputFiller;
    const Buffer buffer = operand.in_place_of ? buffers_.at(*operand.in_place_of)
                                              : Buffer(operand.layout, operand.placement, filler);
    buffers_.emplace(role, buffer);
    call.views[role] = *buffer.view();
    if (!starts_with_data(c, role)) continue;
    Values values = values_of(operand);
    if (role == kX && !values.empty()) {
      Random places(operand.data.seed);
      for (const Real value : c.poison) values[places.bits() % values.size()] = value;
    }
    write(*buffer.view(), values);
  }
  if (c.junk_under_mask) hide_junk();
  if (c.function == kBackward && (c.has(kMean) || c.has(kRstd))) save_statistics();
  for (const auto& [role, buffer] : buffers_) initial_[role] = buffer.bytes();
}

void Trial::hide_junk() const {
  const axn_tensor* mask = call.find(kMask);
  const Shape shape = shape_of(*call.find(kX));
  const Values flags = mask ? read(*mask) : Values{1};
  const Indices flag_of = broadcast_indices(mask ? shape_of(*mask) : Shape(shape.size(), 1), shape);
  for (const Role role : {kX, kDy, kPostAdd}) {
    const axn_tensor* view = call.find(role);
    if (!view) continue;
    const bool mask_hides = role == kX || call.op.mask_mode == AXN_MASK_ZERO;
    const Values x = role == kDy && call.op.skip_nan == 1 ? values(kX) : Values(flag_of.size());
    const std::array<Real, 5> junk = {kNan, kInf, kNan, -kInf, format_of(view->dtype).largest};
    const std::vector<unsigned char*> addresses = addresses_of(*view);
    // Through a zero stride a hidden element is a counted one too, so those are put back.
    const Values before = read(*view);
    for (const bool hidden : {true, false}) {
      for (size_t i = 0; i < addresses.size(); ++i) {
        if (((mask_hides && flags[flag_of[i]] == 0) || std::isnan(x[i])) != hidden) continue;
        store(view->dtype, addresses[i], hidden ? junk[i % junk.size()] : before[i]);
      }
    }
  }
}

void Trial::save_statistics() const {
  const Buffer y(dense(shape_of(*call.find(kX)), call.compute_type()));
  Call forward{kForward, call.op, 0, {{kY, *y.view()}}};
  for (const Role role : {kX, kMask, kRunningMean, kRunningVar, kMean, kRstd}) {
    if (call.find(role) && (role >= kMean || !forward.writes(role))) {
      forward.views[role] = *call.find(role);
    }
  }
  const axn_exec exec = exec_on(nullptr, 1);
  if (forward.run(&exec) != AXN_OK) give_up(axn_last_error());
}

Bits Trial::bits() const {
  Bits bits;
  for (const auto& [role, view] : call.views) {
    if (!call.writes(role)) continue;
    const size_t width = format_of(view.dtype).bytes;
    const std::vector<unsigned char*> addresses = addresses_of(view);
    Bytes& bytes = bits[role] = Bytes(addresses.size() * width, kInputFiller);
    for (size_t i = 0; i < addresses.size(); ++i) {
      if (std::isnan(load(view.dtype, addresses[i]))) continue;
      std::copy_n(addresses[i], width, &bytes[i * width]);
    }
  }
  return bits;
}

void Trial::reset() const {
  for (const auto& [role, buffer] : buffers_) buffer.restore(initial_.at(role));
}

bool Trial::untouched() const {
  for (const auto& [role, buffer] : buffers_) {
    if (!buffer.equals(initial_.at(role))) return false;
  }
  return true;
}

axn_status Trial::run(const axn_exec& exec) const {
  reset();
  return call.run(&exec);
}

std::string Trial::fault(const axn_exec& exec) {
  if (!expected_) {
    reset();
    expected_ = reference(call);
  }
  if (run(exec) != AXN_OK) return std::string("refused: ") + axn_last_error() + "\n";
  std::string report = compare(call, *expected_);
  for (const auto& [role, buffer] : buffers_) {
    bool written = false;
    for (const auto& [other, view] : call.views) {
      written = written || (call.writes(other) && view.data == buffer.view()->data);
    }
    if (!(written ? buffer.gaps_equal(initial_.at(role)) : buffer.equals(initial_.at(role)))) {
      report += std::string(written ? "a gap in " : "the input ") + name_of(role) + " changed\n";
    }
  }
  return report;
}

std::string fault_on_any_isa(const Case& c, int32_t threads) {
  Trial trial(c);
  for (const char* isa : isa_names()) {
    const std::string fault = trial.fault(exec_on(isa, threads));
    if (fault.empty()) continue;
    return fault + "on " + isa + ", threads = " + std::to_string(threads) + ", in " + describe(c);
  }
  return "";
}

std::string differences(const Bits& a, const Bits& b) {
  std::string report;
  for (const auto& [role, bytes] : a) {
    if (bytes != b.at(role)) report += std::string("the bits of ") + name_of(role) + " differ\n";
  }
  return report;
}

}  // namespace axn_test
