// What the references of forward and backward share: a call's inputs, its sets and xhat.
#ifndef AXNORM_TESTS_SUPPORT_MODEL_H
#define AXNORM_TESTS_SUPPORT_MODEL_H

#include <vector>

#include "support/reference.h"
#include "support/sets.h"

namespace axn_test {

using Results = std::vector<Bounded>;

// Kahan's sum: long double alone is too short to judge f64 sums of many terms.
struct Sum {
  Real total = 0;
  Real excess = 0;

  void add(Real term) {
    const Real next = total + (term - excess);
    excess = (next - total) - (term - excess);
    total = next;
  }
};

struct Set {
  Real count = 0;
  Real mean = 0;
  Real mean_lo = 0;
  Real m2 = 0;  // about the mean, or about 0 for RMS and L2
  Real rstd = 0;
  bool poisoned = false;  // by a counted NaN or Inf
};

// The header's m = max(1, |xhat|).
inline Real at_least_one(Real xhat) { return xhat > -1 && xhat < 1 ? 1 : xhat < 0 ? -xhat : xhat; }

// Elements are numbered in row-major order.
class Model {
 public:
  explicit Model(const Call& modelled);

  const Set& set_at(size_t i) const { return sets[set_of[i]]; }
  bool counted(size_t i) const { return unmasked_[i] && !skipped(i); }
  bool zeroed(size_t i) const { return !unmasked_[i] && op.mask_mode == AXN_MASK_ZERO; }
  bool skipped(size_t i) const;
  Bounded gamma_at(size_t i) const { return gamma_.empty() ? Bounded{1, 0} : gamma_[gamma_of_[i]]; }
  Bounded xhat(size_t i) const;
  // The activation's argument.
  Bounded preactivation(size_t i) const;

  const Call& call;
  const axn_op& op;
  const axn_dtype compute;
  const Real unit;  // of the header's bounds
  const bool frozen;
  const bool centred;
  const Sets geometry;
  const Indices set_of;
  const Values input;
  std::vector<Set> sets;

 private:
  Values read_input() const;
  void read_mask();
  void read_parameters();
  void read_running_statistics();
  void measure_sets();
  template <typename Term>
  void sum_into(Real Set::*field, bool average, Term term);
  Real deviation(size_t i) const { return (input[i] - set_at(i).mean) - set_at(i).mean_lo; }

  std::vector<bool> unmasked_;
  Results gamma_;
  Results beta_;
  Indices gamma_of_;
  Indices beta_of_;
  Values post_add_;
};

Expected expect_backward(const Model& model);

}  // namespace axn_test

#endif  // AXNORM_TESTS_SUPPORT_MODEL_H
