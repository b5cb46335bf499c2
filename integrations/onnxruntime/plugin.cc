// Registers axnorm's kernels with ONNX Runtime, which prefers a custom kernel to its own.
//
// A custom op usually brings a schema too. That would hide the built-in one, and with it the
// default attributes and the shape inference on which the graph's optimizers rely. So these ops
// bring none that a model could meet: the runtime makes one schema for each name, from the first op
// of that name, and each first op here is for an opset that does not exist. The ops declare no
// inputs or outputs either, and so match every combination of types that the built-in schema
// allows.
#include <atomic>
#include <deque>
#include <exception>
#include <set>
#include <string>

#include "norms.h"

static_assert(ORT_API_VERSION >= 24, "the plug-in needs the headers of ONNX Runtime 1.24 or newer");

namespace axnorm_ort {
namespace {

// The session's entry that turns on the operators of com.microsoft. Registering any op in that
// domain breaks a model that does not import it, if the optimizer then fuses nodes into it.
constexpr const char* kSkipNormsKey = "axnorm.skip_norms";

// The last that the runtime accepts for a custom op.
constexpr int kUnreachedOpset = 1000;

// The versions are those of the operator's own definitions. A later one stays with the runtime.
struct Operator {
  const char* name;
  int first_version, last_version;
  Norm norm;
};

constexpr Operator kOnnxOperators[] = {
    {"LayerNormalization", 1, 17, layer_norm},
    {"RMSNormalization", 23, 23, rms_norm},
    {"SimplifiedLayerNormalization", 1, 1, rms_norm},
    {"InstanceNormalization", 1, 22, instance_norm},
    {"GroupNormalization", 18, 18, group_norm_18},
    {"GroupNormalization", 21, 21, group_norm},
};

constexpr Operator kMicrosoftOperators[] = {
    {"SkipLayerNormalization", 1, 1, skip_layer_norm},
    {"SkipSimplifiedLayerNormalization", 1, 1, skip_rms_norm},
};

std::atomic<uint64_t> calls{0};

// No exception may reach the runtime.
template <class Body>
OrtStatus* status_of(Body body) noexcept {
  try {
    body();
    return nullptr;
  } catch (const std::exception& error) {
    const auto* own = dynamic_cast<const Ort::Exception*>(&error);
    return Ort::GetApi().CreateStatus(own != nullptr ? own->GetOrtErrorCode() : ORT_FAIL,
                                      (std::string("axnorm: ") + error.what()).c_str());
  }
}

Attributes attributes_of(const OrtKernelInfo* info) {
  Attributes attributes;
  // The runtime has filled in the schema's defaults, so what is missing is not this operator's.
  attributes.epsilon = Ort::ConstKernelInfo(info).GetAttribute<float>("epsilon");
  const auto read_if_present = [info](const char* name, int64_t& value) {
    const Ort::Status ignored(Ort::GetApi().KernelInfoGetAttribute_int64(info, name, &value));
  };
  read_if_present("axis", attributes.axis);
  read_if_present("num_groups", attributes.num_groups);
  return attributes;
}

// NOLINTBEGIN(readability-identifier-naming): Ort::CustomOpBase calls these by name.
struct Kernel {
  Norm norm;
  Attributes attributes;

  OrtStatus* ComputeV2(OrtKernelContext* context) const {
    return status_of([&] {
      norm(Node(context), attributes);
      calls.fetch_add(1, std::memory_order_relaxed);
    });
  }
};

class CustomOp : public Ort::CustomOpBase<CustomOp, Kernel, /*WithStatus=*/true> {
 public:
  explicit CustomOp(const Operator& op) : op_(op) {
    start_ver_ = op.first_version;
    end_ver_ = op.last_version;
  }

  const char* GetName() const { return op_.name; }
  size_t GetInputTypeCount() const { return 0; }
  size_t GetOutputTypeCount() const { return 0; }
  ONNXTensorElementDataType GetInputType(size_t /*index*/) const { return {}; }
  ONNXTensorElementDataType GetOutputType(size_t /*index*/) const { return {}; }

  OrtStatus* CreateKernelV2(const OrtApi& /*api*/, const OrtKernelInfo* info, void** kernel) const {
    return status_of([&] { *kernel = new Kernel{op_.norm, attributes_of(info)}; });
  }

 private:
  Operator op_;
};
// NOLINTEND(readability-identifier-naming)

// Sessions keep pointers to it and to its ops.
class Domain {
 public:
  template <size_t kCount>
  Domain(const char* name, const Operator (&operators)[kCount]) : domain_(name) {
    std::set<std::string> names;
    for (const Operator& op : operators) {
      if (names.insert(op.name).second) add({op.name, kUnreachedOpset, kUnreachedOpset, op.norm});
      add(op);
    }
  }

  void add_to(OrtSessionOptions* options) const {
    Ort::UnownedSessionOptions(options).Add(domain_);
  }

 private:
  void add(const Operator& op) { domain_.Add(&ops_.emplace_back(op)); }

  std::deque<CustomOp> ops_;
  Ort::CustomOpDomain domain_;
};

void register_with(OrtSessionOptions* options) {
  static const Domain kOnnx("", kOnnxOperators);
  static const Domain kMicrosoft("com.microsoft", kMicrosoftOperators);
  const std::string skip_norms =
      Ort::ConstSessionOptions(options).GetConfigEntryOrDefault(kSkipNormsKey, "0");
  require(skip_norms == "0" || skip_norms == "1", "axnorm.skip_norms must be \"0\" or \"1\"");
  kOnnx.add_to(options);
  if (skip_norms == "1") kMicrosoft.add_to(options);
}

}  // namespace
}  // namespace axnorm_ort

// The runtime calls this when the library is registered.
// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" AXN_API OrtStatus* RegisterCustomOps(OrtSessionOptions* options,
                                                const OrtApiBase* base) {
  const OrtApi* api = base->GetApi(ORT_API_VERSION);
  if (api == nullptr) {
    return base->GetApi(1)->CreateStatus(
        ORT_FAIL, "axnorm: this runtime is older than the headers that the plug-in was built with");
  }
  Ort::InitApi(api);
  return axnorm_ort::status_of([=] { axnorm_ort::register_with(options); });
}

// How many nodes the plug-in has run in this process.
extern "C" AXN_API uint64_t axnorm_ort_calls() { return axnorm_ort::calls.load(); }
