#include "contestants/library.h"

#include <dlfcn.h>

#include <filesystem>
#include <stdexcept>

namespace bench {
namespace {

template <class Function>
void bind(void* handle, const char* name, Function*& function) {
  function = reinterpret_cast<Function*>(dlsym(handle, name));
  if (function == nullptr) throw std::runtime_error(dlerror());
}

}  // namespace

Library::Library(const std::string& path) {
  // A bare file name would make the loader search the system's folders.
  void* handle = dlopen(std::filesystem::absolute(path).c_str(), RTLD_NOW | RTLD_LOCAL);
  if (handle == nullptr) throw std::runtime_error(dlerror());
  bind(handle, "axn_version", version);
  bind(handle, "axn_last_error", last_error);
  bind(handle, "axn_isa_name", isa_name);
  bind(handle, "axn_norm_over", norm_over);
  bind(handle, "axn_layer_norm", layer_norm);
  bind(handle, "axn_rms_norm", rms_norm);
  bind(handle, "axn_batch_norm", batch_norm);
  bind(handle, "axn_group_norm", group_norm);
  bind(handle, "axn_instance_norm", instance_norm);
  bind(handle, "axn_forward", forward);
  bind(handle, "axn_backward", backward);
  bind(handle, "axn_mean_var", mean_var);
}

void Library::check(axn_status status) const {
  if (status == AXN_OK) return;
  const std::string message = std::string("axnorm: ") + last_error();
  if (status == AXN_INVALID_ARGUMENT) throw Refusal(message);
  throw std::runtime_error(message);
}

std::vector<std::string> Library::isa_names() const {
  std::vector<std::string> names;
  for (int32_t i = 0; isa_name(i) != nullptr; ++i) names.emplace_back(isa_name(i));
  return names;
}

std::string library_name(size_t index) {
  return index == 0 ? "axnorm" : "build" + std::to_string(index + 1);
}

}  // namespace bench
