#include "run/float_mode.h"

#include "run/thread_slot.h"

namespace axn {
namespace {

// The host's state, while this thread runs the library's code in another mode.
ThreadSlot replaced(ThreadSlot::kBorrowed);

}  // namespace

void DefaultFloatMode::replace_host_mode() const {
  if (replaced.get() == nullptr) replaced.set(&host_);
  FloatState::set_default_mode();
}

void DefaultFloatMode::forget_host_mode() const {
  if (replaced.get() == &host_) replaced.set(nullptr);
}

HostFloatMode::HostFloatMode() : host_(static_cast<const FloatState*>(replaced.get())) {
  if (host_ == nullptr) return;
  replaced.set(nullptr);  // the host's code may make a call of its own
  host_->restore();
}

HostFloatMode::~HostFloatMode() {
  if (host_ != nullptr) replaced.set(host_);
  own_.restore();
}

}  // namespace axn
