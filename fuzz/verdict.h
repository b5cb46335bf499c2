// How a fuzzer reports a fault.
#ifndef AXNORM_FUZZ_VERDICT_H
#define AXNORM_FUZZ_VERDICT_H

#include <cstdlib>
#include <iostream>
#include <string>

#include "support/case.h"

namespace axn_test {

// libFuzzer saves the input when the process aborts.
inline void abort_on(const std::string& fault, const axn_exec& exec, const Case& c) {
  if (fault.empty()) return;
  std::cerr << fault << "on " << (exec.isa ? exec.isa : "the default ISA")
            << ", threads = " << exec.threads << ", in " << describe(c);
  std::abort();
}

}  // namespace axn_test

#endif  // AXNORM_FUZZ_VERDICT_H
