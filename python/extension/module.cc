// axnorm._core: the C API, call for call. The Python side allocates every output; _core.pyi has the
// signatures.
#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>

#include <algorithm>
#include <memory>

#include "axnorm.h"
#include "element.h"
#include "inference.h"
#include "op.h"
#include "operand.h"
#include "runner.h"

namespace axnorm::python {
namespace {

using Array = nb::handle;

// One row of four 64-bit words for each axn_moments.
using Moments = nb::ndarray<int64_t, nb::shape<-1, 4>, nb::c_contig, nb::device::cpu>;
static_assert(sizeof(axn_moments) == 4 * sizeof(int64_t));

axn_moments* data_of(const Moments& moments) {
  return reinterpret_cast<axn_moments*>(moments.data());
}

int64_t sets_of(const Moments& moments) { return static_cast<int64_t>(moments.shape(0)); }

Operand x_operand(Array x) { return {"x", x, Operand::kInput, Operand::kFloatsOrIntegers}; }

Operand mask_operand(Array mask) { return {"mask", mask, Operand::kInput, Operand::kAnyType}; }

void forward(const nb::tuple& fields, int32_t threads, Array x, Array y, Array gamma, Array beta,
             Array mask, Array running_mean, Array running_var, Array mean, Array rstd,
             nb::handle ranks, Array residual, Array sum, Array bias, Array post_add,
             Array y_scale) {
  Runner runner(threads, ranks);
  runner.run_with(axn_forward, [&](const auto& call) {
    const axn_op op = read_op(fields);
    const Operand::Use running = op.stats == AXN_STATS_BATCH ? Operand::kOutput : Operand::kInput;
    // The operands are temporaries, which live until the call returns.
    call(op, {x_operand(x).get(), Operand("residual", residual).get(), mask_operand(mask).get(),
              Operand("gamma", gamma).get(), Operand("beta", beta).get(),
              Operand("running_mean", running_mean, running).get(),
              Operand("running_var", running_var, running).get(),
              Operand("out", y, Operand::kOutput, Operand::kFloatsOrQuantized).get(),
              Operand("sum_out", sum, Operand::kOutput).get(),
              Operand("mean", mean, Operand::kOutput).get(),
              Operand("rstd", rstd, Operand::kOutput).get(), Operand("bias", bias).get(),
              Operand("post_add", post_add).get(),
              Operand("scale_out", y_scale, Operand::kOutput).get(),
              /*reserved=*/{}});
  });
}

void backward(const nb::tuple& fields, int32_t threads, Array dy, Array x, Array gamma, Array beta,
              Array mask, Array running_mean, Array running_var, Array mean, Array rstd, Array dx,
              Array dgamma, Array dbeta, nb::handle ranks, Array dsum, Array post_add,
              Array dpost_add) {
  Runner runner(threads, ranks);
  runner.run_with(axn_backward, [&](const auto& call) {
    call(read_op(fields),
         {Operand("x", x).get(), Operand("dy", dy).get(), Operand("dsum", dsum).get(),
          mask_operand(mask).get(), Operand("gamma", gamma).get(), Operand("beta", beta).get(),
          Operand("running_mean", running_mean).get(), Operand("running_var", running_var).get(),
          Operand("mean", mean).get(), Operand("rstd", rstd).get(),
          Operand("dx", dx, Operand::kOutput).get(),
          Operand("dgamma", dgamma, Operand::kOutput).get(),
          Operand("dbeta", dbeta, Operand::kOutput).get(), Operand("post_add", post_add).get(),
          Operand("dpost_add", dpost_add, Operand::kOutput).get(),
          /*reserved=*/{}});
  });
}

void mean_var(const nb::tuple& fields, int32_t threads, Array x, Array mask, double correction,
              Array mean, Array var) {
  const axn_op op = read_op(fields);
  const Operand input = x_operand(x);
  const Operand counted = mask_operand(mask);
  const Operand means("mean", mean, Operand::kOutput);
  const Operand variances("var", var, Operand::kOutput);
  Runner(threads).run([&](const axn_exec* exec) {
    return axn_mean_var(&op, input.get(), counted.get(), correction, means.get(), variances.get(),
                        exec);
  });
}

void accumulate(const nb::tuple& fields, int32_t threads, Array x, Array mask,
                const Moments& moments) {
  const axn_op op = read_op(fields);
  const Operand input = x_operand(x);
  const Operand counted = mask_operand(mask);
  Runner(threads).run([&](const axn_exec* exec) {
    return axn_accumulate(&op, input.get(), counted.get(), data_of(moments), sets_of(moments),
                          exec);
  });
}

void merge(const Moments& into, const Moments& from) {
  if (sets_of(into) != sets_of(from)) throw nb::value_error("the numbers of sets differ");
  Runner(1).run(
      [&](const axn_exec*) { return axn_merge(data_of(into), data_of(from), sets_of(into)); });
}

void finish(const Moments& moments, double correction, Array mean, Array var) {
  const Operand means("mean", mean, Operand::kOutput);
  const Operand variances("var", var, Operand::kOutput);
  Runner(1).run([&](const axn_exec*) {
    return axn_finish(data_of(moments), sets_of(moments), correction, means.get(), variances.get());
  });
}

// A NumPy array over a tensor's memory, and None. For a type that NumPy lacks: an array of unsigned
// integers of the same width, and the type's name.
nb::tuple view(const char* name, Array array, bool writable) {
  if (array.is_none()) nb::raise_type_error("%s is None; expected an array", name);
  auto operand = std::make_unique<Operand>(
      name, array, writable ? Operand::kOutput : Operand::kInput, Operand::kAnyType);
  Element element = operand->element();
  const char* foreign = foreign_name(element);
  if (foreign != nullptr) element.code = static_cast<uint8_t>(nb::dlpack::dtype_code::UInt);
  if (!numpy_has(element)) operand->refuse_type(Operand::kAnyType);

  const axn_tensor tensor = *operand->get();
  size_t shape[AXN_MAX_RANK] = {};
  std::copy_n(tensor.shape, tensor.rank, shape);
  const nb::capsule owner(operand.release(),
                          [](void* held) noexcept { delete static_cast<Operand*>(held); });
  nb::ndarray<nb::numpy> viewed(tensor.data, static_cast<size_t>(tensor.rank), shape, owner,
                                tensor.strides, element);
  return nb::make_tuple(viewed.cast(), foreign != nullptr ? nb::cast(foreign) : nb::none());
}

nb::list isa_names() {
  nb::list names;
  for (int32_t i = 0; axn_isa_name(i) != nullptr; ++i) names.append(axn_isa_name(i));
  return names;
}

void define(nb::module_& module) {
  using nb::arg;
  const auto optional = [](const char* name) { return arg(name) = nb::none(); };
  module.def("forward", forward, arg("op"), arg("threads"), arg("x"), arg("y"), optional("gamma"),
             optional("beta"), optional("mask"), optional("running_mean"), optional("running_var"),
             optional("mean"), optional("rstd"), optional("ranks"), optional("residual"),
             optional("sum"), optional("bias"), optional("post_add"), optional("y_scale"));
  module.def("backward", backward, arg("op"), arg("threads"), arg("dy"), arg("x"),
             optional("gamma"), optional("beta"), optional("mask"), optional("running_mean"),
             optional("running_var"), optional("mean"), optional("rstd"), optional("dx"),
             optional("dgamma"), optional("dbeta"), optional("ranks"), optional("dsum"),
             optional("post_add"), optional("dpost_add"));
  module.def("mean_var", mean_var, arg("op"), arg("threads"), arg("x"), arg("mask").none(),
             arg("correction"), arg("mean"), arg("var"));
  module.def("accumulate", accumulate, arg("op"), arg("threads"), arg("x"), arg("mask").none(),
             arg("moments").noconvert());
  module.def("merge", merge, arg("into").noconvert(), arg("other").noconvert());
  module.def("finish", finish, arg("moments").noconvert(), arg("correction"), arg("mean"),
             arg("var"));
  module.def("view", view, arg("name"), arg("array"), arg("writable"));
  module.def("isa_names", isa_names);
  module.def("version", axn_version);
  define_torch_inference(module);
}

}  // namespace
}  // namespace axnorm::python

NB_MODULE(_core, module) { axnorm::python::define(module); }
