// What this CPU and its operating system offer. They are asked once, and every answer is cheap.
#pragma once

namespace axn {

// The targets that a CPU may lack.
enum class Isa { kSse4, kAvx2, kAvx512, kSve, kRvv };

// Whether it has every feature that the compiler may use in that target's code.
bool cpu_runs(Isa isa);

// Whether one core gains by storing past the caches: AMD's and Hygon's do, and Intel's servers from
// Ice Lake on. Skylake's gain nothing.
bool cpu_streams_well();

// Whether one core can fill most of a link to memory that its neighbours use too, as on AMD's.
bool cpu_shares_way_to_memory();

// Whether that link is narrow beside a fast L3, as on AMD's before AVX-512.
bool cpu_favours_l3();

// Whether its loops on f32 slow down once they outgrow a 32 kB L1, as the same CPUs' do.
bool cpu_crowds_l1();

// Whether its caches and memory serve one run of addresses up to a tenth faster than several that
// take turns, as AMD's do.
bool cpu_prefers_order();

// Whether inputs from memory come up to a quarter sooner if prefetched into L1, as on Zen 5.
bool cpu_fetches_into_l1();

// Whether it sums and writes rows faster in turns than at once, if they are long and come from L3,
// or have a residual and come from memory. Zen 5 does.
bool cpu_prefers_turns();

// Whether a store waits until it is the oldest before it asks for its line, as on Intel's.
bool cpu_stores_late();

// Whether such a store gains by a prefetch of its line even from L2, as from Ice Lake on.
bool cpu_fetches_cheaply();

// Whether it runs AVX-512 with the BF16 extension. Only AMD's convert `cheaply`: Intel's take three
// operations.
bool cpu_converts_to_bf16(bool cheaply);

}  // namespace axn
