// What OpenMP's runtime needs from the process around it.
#pragma once

namespace axn {

// Keeps the shared library that holds this code loaded for good.
void keep_loaded(const void* code);

// For the time of loading: whether this is a fork's child that may have got the library holding
// this code from its parent. Only Linux can tell; elsewhere it is false.
bool inherited_through_fork(const void* code);

// Has the child of every later fork call this.
void call_in_forked_children(void (*handler)());

}  // namespace axn
