// A Case describes a valid call in a few lines; a Trial gives it memory, runs it and checks it.
#ifndef AXNORM_TESTS_SUPPORT_CASE_H
#define AXNORM_TESTS_SUPPORT_CASE_H

#include <map>
#include <optional>
#include <string>

#include "support/buffer.h"
#include "support/call.h"
#include "support/data.h"
#include "support/reference.h"

namespace axn_test {

struct Operand {
  Layout layout;
  Data data;
  Values literal;    // if there are any, they are repeated in place of `data`
  double holes = 0;  // the share of elements that are NaN instead
  Placement placement;
  std::optional<Role> in_place_of;  // an input whose view this output shares
};

struct Case {
  Function function = kForward;
  axn_op op{};
  double correction = 0;
  // Backward's mean and rstd are filled by a forward call.
  std::map<Role, Operand> operands;
  bool junk_under_mask = false;  // NaN, Inf and huge numbers; also in dy where x is skipped
  Values poison;                 // values to plant in x, at places that follow from its seed

  // x, and y or dy and dx or mean and var: dense, of one type, on normal data. Beside an integer
  // x the others are f32. `order` lists the axes from outermost to innermost in memory.
  static Case plain(Function function, const axn_op& op, const Shape& shape,
                    axn_dtype dtype = AXN_F32, const Shape& order = {});

  // Adds operands in their usual form: like x, or dense f32 in the op's own shape.
  Case& add(std::initializer_list<Role> roles);
  // Adds the operand if it is absent, and gives it these values.
  Case& set(Role role, const Values& literal);
  // Adds the operand if it is absent, and gives it this type.
  Case& retype(Role role, axn_dtype dtype);

  bool has(Role role) const { return operands.count(role) > 0; }
  const Shape& shape() const { return operands.at(kX).layout.shape; }
};

std::string describe(const Case& c);

// Each output's elements, with one bit pattern for all NaNs.
using Bits = std::map<Role, Bytes>;

class Trial {
 public:
  explicit Trial(const Case& c);

  // Free to be altered, for calls that must be refused.
  Call call;

  Values values(Role role) const { return buffers_.at(role).values(); }
  Bits bits() const;

  // Puts every buffer back as it was at first.
  void reset() const;
  bool untouched() const;

  // Resets and runs.
  axn_status run(const axn_exec& exec = {}) const;

  // Runs, and says what is wrong: a refusal, an output out of bounds, a changed input or gap.
  // Empty if nothing is.
  std::string fault(const axn_exec& exec = {});

 private:
  void hide_junk() const;
  void save_statistics() const;

  std::map<Role, Buffer> buffers_;
  std::map<Role, Bytes> initial_;
  std::optional<Expected> expected_;
};

// The first fault on any ISA, followed by the case; empty if there is none.
std::string fault_on_any_isa(const Case& c, int32_t threads = 0);

// Names the outputs that differ; empty if none does.
std::string differences(const Bits& a, const Bits& b);

}  // namespace axn_test

#endif  // AXNORM_TESTS_SUPPORT_CASE_H
