#include "inference.h"

#include <algorithm>
#include <functional>
#include <initializer_list>
#include <numeric>

#include "axnorm.h"
#include "element.h"
#include "op.h"
#include "operand.h"
#include "runner.h"

namespace axnorm::python {
namespace {

// A call of this size takes a few microseconds, too few to be worth releasing the GIL for.
constexpr int64_t kBriefElements = 8192;

// What is needed of PyTorch, which the module does not link to. Never freed.
struct Torch {
  nb::handle tensor, parameter, empty_strided, is_grad_enabled, get_num_threads;
  nb::handle is_neg, storage_offset, data_ptr;  // methods, looked up once
  nb::handle requires_grad, dtype;              // attributes' names
  LendView lend_view = nullptr;
};

const Torch& torch() {
  // Not a static's initializer: Python may hand the GIL to a thread that would then wait for it.
  static Torch found;
  if (!found.tensor.is_valid()) {
    const nb::module_ module = nb::module_::import_("torch");
    const nb::object tensor = module.attr("Tensor");
    const auto keep = [](nb::object object) { return object.release(); };
    found = {keep(tensor), keep(module.attr("nn").attr("Parameter")),
             // What torch.compile's own code allocates with, in half the time of empty_like.
             keep(module.attr("_C").attr("_dynamo").attr("guards").attr("_empty_strided_cpu")),
             keep(module.attr("is_grad_enabled")), keep(module.attr("get_num_threads")),
             keep(tensor.attr("is_neg")), keep(tensor.attr("storage_offset")),
             keep(tensor.attr("data_ptr")), PyUnicode_InternFromString("requires_grad"),
             PyUnicode_InternFromString("dtype"), lender_of(tensor)};
  }
  return found;
}

bool is_true(const nb::object& value) { return value.ptr() == Py_True; }

// Whether none is a subclass, or needs a gradient.
bool are_plain_constants(std::initializer_list<nb::handle> tensors) {
  const Torch& api = torch();
  const bool recording = is_true(api.is_grad_enabled());
  return std::all_of(tensors.begin(), tensors.end(), [&](nb::handle tensor) {
    if (tensor.is_none()) return true;
    const bool plain = tensor.type().is(api.tensor) || tensor.type().is(api.parameter);
    return plain && !(recording && is_true(tensor.attr(api.requires_grad)));
  });
}

// False unless the tensor's values are the floats in its memory, on the CPU. Unlike an Operand this
// neither explains nor repairs, and so takes half the time.
bool read(nb::handle tensor, axn_tensor& into, const axn_tensor*& argument) {
  if (tensor.is_none()) return true;
  const Torch& api = torch();
  nb::dlpack::dltensor view;
  if (api.lend_view(tensor.ptr(), &view) != 0) {
    PyErr_Clear();
    return false;
  }
  if (view.device.device_type != nb::device::cpu::value || view.ndim > AXN_MAX_RANK) return false;
  into.data = static_cast<char*>(view.data) + view.byte_offset;
  into.dtype = library_type(view.dtype);
  into.rank = view.ndim;
  std::copy_n(view.shape, view.ndim, into.shape);
  std::copy_n(view.strides, view.ndim, into.strides);
  argument = &into;
  // Without storage, a slice's address is its offset from null.
  const auto offset = nb::cast<intptr_t>(api.storage_offset(tensor)) * (view.dtype.bits / 8);
  return (into.dtype == AXN_F32 || into.dtype == AXN_F64 || into.dtype == AXN_F16 ||
          into.dtype == AXN_BF16) &&
         reinterpret_cast<intptr_t>(into.data) != offset && !is_true(api.is_neg(tensor));
}

int64_t elements(const axn_tensor& x) {
  return std::accumulate(x.shape, x.shape + x.rank, int64_t{1}, std::multiplies<>());
}

// Row-major, or with `channels_last` row-major once axis 1 is moved to the end.
bool is_dense(const axn_tensor& x, bool channels_last) {
  int64_t stride = 1;
  const auto follows = [&](int32_t axis) {
    const bool adjacent = x.shape[axis] == 1 || x.strides[axis] == stride;
    stride *= x.shape[axis];
    return adjacent;
  };
  if (channels_last && !follows(1)) return false;
  for (int32_t axis = x.rank - 1; axis >= 0; --axis) {
    if (!(channels_last && axis == 1) && !follows(axis)) return false;
  }
  return true;
}

// Whether each parameter has exactly this shape. The library would also broadcast.
bool have_shape(std::initializer_list<const axn_tensor*> parameters, const int64_t* shape,
                int64_t rank) {
  return std::all_of(parameters.begin(), parameters.end(), [&](const axn_tensor* parameter) {
    return parameter == nullptr ||
           (parameter->rank == rank && std::equal(shape, shape + rank, parameter->shape));
  });
}

// Whether the stock norm takes these shapes, and would give y the layout that x has.
bool is_ordinary(const axn_op& op, const axn_forward_args& args, const nb::tuple& normalized) {
  const axn_tensor& x = *args.x;
  if (elements(x) == 0) return false;
  if (op.stats == AXN_STATS_RUNNING) {
    return op.sets == AXN_PER_CHANNEL && x.rank >= 2 &&
           have_shape({args.gamma, args.beta, args.running_mean, args.running_var}, x.shape + 1,
                      1) &&
           (is_dense(x, false) || (x.rank == 4 && is_dense(x, true)));
  }
  if (args.running_mean != nullptr || args.running_var != nullptr) return false;
  if (op.sets == AXN_OVER_AXES) return is_dense(x, false);
  const auto trailing = static_cast<int64_t>(normalized.size());
  if (op.sets != AXN_OVER_TRAILING || trailing > x.rank) return false;
  const int64_t* shape = x.shape + (x.rank - trailing);
  for (int64_t axis = 0; axis < trailing; ++axis) {
    int64_t extent = 0;
    if (!nb::try_cast(normalized[axis], extent, false) || extent != shape[axis]) return false;
  }
  return have_shape({args.gamma, args.beta}, shape, trailing) && is_dense(x, false);
}

nb::object as_tuple(const int64_t* values, int32_t count) {
  nb::object tuple = nb::steal(PyTuple_New(count));
  if (!tuple.is_valid()) nb::raise_python_error();
  for (int32_t i = 0; i < count; ++i) {
    PyTuple_SetItem(tuple.ptr(), i, nb::int_(values[i]).release().ptr());
  }
  return tuple;
}

nb::object infer(const nb::tuple& fields, nb::handle x, nb::handle gamma, nb::handle beta,
                 const nb::tuple& normalized_shape, nb::handle running_mean,
                 nb::handle running_var) {
  const Torch& api = torch();
  axn_tensor views[5] = {};
  axn_forward_args args{};
  if (api.lend_view == nullptr || x.is_none() ||
      !are_plain_constants({x, gamma, beta, running_mean, running_var}) ||
      !read(x, views[0], args.x) || !read(gamma, views[1], args.gamma) ||
      !read(beta, views[2], args.beta) || !read(running_mean, views[3], args.running_mean) ||
      !read(running_var, views[4], args.running_var)) {
    return nb::none();
  }
  try {
    const axn_op op = read_op(fields);
    if (!is_ordinary(op, args, normalized_shape)) return nb::none();

    axn_tensor output = *args.x;
    nb::object y = api.empty_strided(as_tuple(output.shape, output.rank),
                                     as_tuple(output.strides, output.rank), x.attr(api.dtype));
    output.data = PyLong_AsVoidPtr(api.data_ptr(y).ptr());
    args.y = &output;
    const auto forward = [&](const axn_exec* exec) { return axn_forward(&op, &args, exec); };
    if (elements(output) <= kBriefElements) {
      axn_exec alone{};
      alone.threads = 1;
      return forward(&alone) == AXN_OK ? y : nb::none();
    }
    Runner(nb::cast<int32_t>(api.get_num_threads())).run(forward);
    return y;
  } catch (const nb::builtin_exception&) {  // a refusal, which the general path deals with
    return nb::none();
  } catch (const nb::python_error& error) {
    if (!error.matches(PyExc_TypeError) && !error.matches(PyExc_ValueError)) throw;
    return nb::none();
  }
}

}  // namespace

void define_torch_inference(nb::module_& module) {
  using nb::arg;
  module.def("torch_inference", infer, arg("op"), arg("x").none(), arg("gamma").none(),
             arg("beta").none(), arg("normalized_shape"), arg("running_mean").none(),
             arg("running_var").none());
}

}  // namespace axnorm::python
