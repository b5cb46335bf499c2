// Decodes bytes into a valid call. On every ISA it must agree with the reference, and give the same
// bits on one thread as on several.
#include "support/generator.h"
#include "verdict.h"

using namespace axn_test;

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* bytes, size_t size) {
  ByteChoices choices(bytes, size);
  const auto function = choices.pick({kForward, kBackward, kMeanVar});
  const auto threads = choices.pick<int32_t>({2, 3, 7});
  // A large case costs as much as thousands of small ones, and libFuzzer would breed them for the
  // branches that they reach. A hash of the whole input keeps them rare among any input's mutants.
  const size_t lot = std::hash<std::string>()({bytes, bytes + size}) % 4096;
  const Case c = generate_case(choices, function, lot == 0 ? kLarge : lot < 32 ? kMedium : kSmall);

  Trial trial(c);
  for (const char* isa : isa_names()) {
    const axn_exec alone = exec_on(isa, 1);
    abort_on(trial.fault(alone), alone, c);
    const Bits bits = trial.bits();
    const axn_exec threaded = exec_on(isa, threads);
    abort_on(trial.run(threaded) == AXN_OK ? differences(trial.bits(), bits) : "refused\n",
             threaded, c);
  }
  return 0;
}
