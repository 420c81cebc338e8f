// The members that core.LSTD and core.TD have in common.
#pragma once

#include "streaming.hpp"

namespace lstd::python {

template <class Model>
py::class_<Streaming<Model>> bind_streaming(py::module_& module, const char* name) {
  using Self = Streaming<Model>;
  using Bytes = Contiguous<std::uint8_t>;
  py::class_<Self> bound(module, name, py::module_local());
  bound.def("describe", &Self::describe)
      .def("door",
           [](const py::object& self) {
             const auto take = [](void* learner, Returns returns, PyObject* const* arguments) {
               return static_cast<Self*>(learner)->quick(returns, arguments);
             };
             return capsule_of({take, &self.cast<Self&>(), self});
           })
      .def("chunk",
           [](Self& self, bool learn, Index first_row, const py::tuple& parts,
              const py::object& keys, int returns, const py::object& out) {
             self.chunk(learn, first_row, parts, keys, static_cast<Returns>(returns), out);
           })
      .def("encodes", &Self::encodes)
      .def("predict", &Self::predict)
      .def("predict_sparse", &Self::predict_sparse)
      .def("weights", &Self::weights)
      .def("shape", [](Self& s) { return std::pair(s.model.n_features(), s.model.n_outputs()); })
      .def(
          "slots",
          [](Self& self) { return self.run(0, [](Model& m) { return m.trajectories().slots(); }); })
      .def("warn_if_mostly_cut", &Self::warn_if_mostly_cut)
      .def("__enter__",
           [](Self& self) {
             self.guard.lock();
             self.guard.mark_process();
           })
      .def("__exit__", [](Self& self, const py::args& /*exception*/) { self.guard.unlock(); })
      .def("trace",
           [](Self& self) {
             const auto trace = self.run(0, [](Model& model) { return model.trace(); });
             return Contiguous<double>(trace.size(), trace.data());
           })
      .def("end_all", [](Self& self) { self.read([](Model& model) { model.end(); }); })
      .def("end", [](Self& self,
                     std::int64_t stream) { self.read([&](Model& model) { model.end(stream); }); })
      .def("n_steps", [](Self& self) { return self.run(0, [](Model& m) { return m.n_steps(); }); })
      .def("counts",
           [](Self& self) {
             return self.run(0, [](Model& model) {
               const Counts& counts = model.counts();
               return py::make_tuple(model.trajectories().count_open(), counts.terminated,
                                     counts.truncated, counts.ended, counts.cut);
             });
           })
      .def("copy",
           [](Self& self) { return self.read([](Model& m) { return std::make_unique<Self>(m); }); })
      .def("assign", [](Self& self, Self& copy) { self.read([&](Model& m) { m = copy.model; }); })
      .def("checkpoint",
           [](Self& self) {
             const std::lock_guard<Guard> lock(self.guard);
             Bytes bytes(
                 static_cast<Index>(self.read([](Model& m) { return m.checkpoint_size(); })));
             self.read([to = bytes.mutable_data()](Model& model) { model.write_checkpoint(to); });
             return bytes;
           })
      .def_static("restore", [](const Bytes& bytes) {
        return std::make_unique<Self>(
            Model(Model::restore(bytes.data(), static_cast<std::size_t>(bytes.size()))));
      });
  return bound;
}

}  // namespace lstd::python
