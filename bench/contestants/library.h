// One build of axnorm, loaded at run time so that several can race in one process.
#pragma once

#include <stdexcept>
#include <string>
#include <vector>

#include "axnorm.h"

namespace bench {

// The library has answered AXN_INVALID_ARGUMENT.
struct Refusal : std::runtime_error {
  using std::runtime_error::runtime_error;
};

struct Library {
  // Throws std::runtime_error. The library stays loaded until the process ends.
  explicit Library(const std::string& path);

  // Throws Refusal or std::runtime_error, with the library's message, unless `status` is AXN_OK.
  void check(axn_status status) const;
  std::vector<std::string> isa_names() const;

  decltype(&axn_version) version;
  decltype(&axn_last_error) last_error;
  decltype(&axn_isa_name) isa_name;
  decltype(&axn_norm_over) norm_over;
  decltype(&axn_layer_norm) layer_norm;
  decltype(&axn_rms_norm) rms_norm;
  decltype(&axn_batch_norm) batch_norm;
  decltype(&axn_group_norm) group_norm;
  decltype(&axn_instance_norm) instance_norm;
  decltype(&axn_forward) forward;
  decltype(&axn_backward) backward;
  decltype(&axn_mean_var) mean_var;
};

// "axnorm", then "build2" and so on.
std::string library_name(size_t index);

}  // namespace bench
