#include "run/ranks.h"

#include <cinttypes>

#include "run/float_mode.h"
#include "run/memory.h"

namespace axn {

axn_status gather_from_ranks(const axn_exec& exec, const void* send, void* receive, size_t bytes) {
  const HostFloatMode mode;
  const int32_t result = exec.all_gather(exec.comm, send, receive, bytes);
  if (result == 0) return AXN_OK;
  return fail(AXN_COMM_FAILED, "exec.all_gather returned %" PRId32 ", expected 0", result);
}

axn_status agree(const axn_exec& exec, Greeting& own) {
  // 8 KB of stack, so that most jobs can report even a failed allocation to the other ranks.
  constexpr int32_t kStackRanks = 256;
  Greeting on_stack[kStackRanks];
  Greeting* all = on_stack;
  Allocation on_heap;
  if (exec.ranks > kStackRanks) {
    if (const axn_status status = on_heap.reserve(exec.ranks * int64_t{sizeof(own)})) return status;
    all = reinterpret_cast<Greeting*>(on_heap.data());
  }
  if (const axn_status status = gather_from_ranks(exec, &own, all, sizeof(own))) return status;

  for (int32_t rank = 0; rank < exec.ranks; ++rank) {
    if (all[rank].status == AXN_OK) continue;
    if (own.status != AXN_OK) {
      append_to_error(" (the first to fail was rank %" PRId32 ")", rank);
      break;
    }
    return fail(AXN_RANK_FAILED, "rank %" PRId32 " %s; its axn_last_error() has the details", rank,
                all[rank].status == AXN_OUT_OF_MEMORY ? "is out of memory" : "has a bad argument");
  }
  if (own.status != AXN_OK) return static_cast<axn_status>(own.status);
  for (int32_t rank = 0; rank < exec.ranks; ++rank) {
    if (all[rank].sets != all[0].sets) {
      return fail(AXN_INVALID_ARGUMENT,
                  "x has %" PRId64 " sets on rank %" PRId32 ", expected %" PRId64 " as on rank 0",
                  all[rank].sets, rank, all[0].sets);
    }
    if (all[rank].signature != all[0].signature) {
      return fail(AXN_INVALID_ARGUMENT,
                  "rank %" PRId32
                  " differs from rank 0 in its call, op.kind or use of f64, "
                  "expected the same on all ranks",
                  rank);
    }
    own.needs_moments |= all[rank].needs_moments;
  }
  return AXN_OK;
}

}  // namespace axn
