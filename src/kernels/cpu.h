// What this CPU and its operating system offer. They are asked once, and every answer is cheap.
#pragma once

namespace axn {

// The targets that a CPU may lack.
enum class Isa { kSse4, kAvx2, kAvx512, kSve, kRvv };

// Whether it has every feature that the compiler may use in that target's code.
bool cpu_runs(Isa isa);

// AMD's cores, and Hygon's, which are AMD's design.
bool cpu_is_amd();

// Whether it runs AVX-512 with the BF16 extension.
bool cpu_converts_to_bf16();

}  // namespace axn
