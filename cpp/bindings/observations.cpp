#include "observations.hpp"

#include <pybind11/stl.h>

#include "arrays.hpp"
#include "module.hpp"

namespace lstd::python {
namespace {

// In an unnamed namespace, so that objects cannot cross to another instruction set's module.
struct BoundCoder : Coder {};

BoundCoder make_tiles(const std::vector<double>& low, const std::vector<double>& high,
                      const std::vector<std::int64_t>& tiles, Index tilings) {
  return {{{low, high, tiles, tilings}, false}};
}

py::array indices(const BoundCoder& coder, const Contiguous<double>& observations) {
  const TileCoder& tiles = coder.tiles;
  if (observations.ndim() != 2 || observations.shape(1) != tiles.dimensions()) {
    throw py::value_error("observations must have one column for each dimension");
  }
  const Index count = observations.shape(0);
  Contiguous<std::int32_t> result({count, tiles.tilings()});
  const double* from = observations.data();
  std::int32_t* to = result.mutable_data();
  for (Index t = 0; t < count; ++t) {
    tiles.encode(from + t * tiles.dimensions(), to + t * tiles.tilings());
  }
  return std::move(result);
}

py::array keys(const Contiguous<double>& observations) {
  const Index count = observations.shape(0);
  const Index size = count == 0 ? 0 : observations.size() / count;
  Contiguous<std::uint64_t> result(count);
  std::uint64_t* to = result.mutable_data();
  for (Index t = 0; t < count; ++t) to[t] = key_of(observations.data() + t * size, size);
  return std::move(result);
}

}  // namespace

const Coder& coder_of(pybind11::handle object) { return object.cast<const BoundCoder&>(); }

void bind_observations(py::module_& module) {
  py::class_<BoundCoder>(module, "TileCoder", py::module_local())
      .def(py::init(&make_tiles))
      .def_static("one_hot",
                  [](std::int64_t n) {
                    BoundCoder coder = make_tiles({0}, {static_cast<double>(n)}, {n}, 1);
                    coder.whole_numbers = true;
                    return coder;
                  })
      .def_property_readonly("n_features", [](const BoundCoder& c) { return c.tiles.n_features(); })
      .def("indices", &indices);
  module.def("keys", &keys);
}

}  // namespace lstd::python
