// The adapter's one translation unit, since torch's headers take most of the time to compile.

#include <pybind11/chrono.h>
#include <pybind11/stl.h>
#include <torch/csrc/utils/pybind.h>
#include <torch/headeronly/version.h>

#include "allocator.h"
#include "backend.h"

PYBIND11_MODULE(_sccl_adapter, module) {
  namespace py = pybind11;
  using sccl_torch::ProcessGroupSccl;
  const auto without_gil = py::call_guard<py::gil_scoped_release>();

  module.attr("torch_version") = py::make_tuple(TORCH_VERSION_MAJOR, TORCH_VERSION_MINOR);
  module.def("empty", &sccl_torch::EmptyShared, without_gil);
  module.def("join", &ProcessGroupSccl::Join, without_gil);

  using Options = ProcessGroupSccl::ScclOptions;
  py::class_<Options, c10d::Backend::Options, c10::intrusive_ptr<Options>>(module, "Options")
      .def("__deepcopy__", [](const Options& self, const py::object& /*memo*/) {
        return c10::make_intrusive<Options>(self.timeout);
      });

  // Torch looks for these beside the methods of its own base class.
  py::class_<ProcessGroupSccl, c10d::Backend, ProcessGroupSccl::Ptr>(module, "ProcessGroupSccl")
      .def("perform_nocolor_split", [](ProcessGroupSccl& /*self*/, const py::object& /*device*/) {})
      .def("get_error", &ProcessGroupSccl::getError)
      .def("_set_default_timeout", &ProcessGroupSccl::setTimeout)
      .def_property_readonly("options", &ProcessGroupSccl::getBackendOptions);
}
