// The collectives of a call whose sets span several ranks.
#pragma once

#include <cstddef>
#include <cstdint>

#include "axnorm.h"

namespace axn {

// What each rank says before anything is written. A rank that cannot go on still sends one, or the
// others would wait for it forever.
struct Greeting {
  int64_t status = AXN_OK;
  int64_t sets = 0;
  int64_t signature = 0;  // equal on ranks whose partial results mean the same
  int64_t needs_moments = 0;
};

// Exchanges greetings, and returns this rank's status for the call. On success,
// `own.needs_moments` has become whether any rank does.
axn_status agree(const axn_exec& exec, Greeting& own);

axn_status gather_from_ranks(const axn_exec& exec, const void* send, void* receive, size_t bytes);

}  // namespace axn
