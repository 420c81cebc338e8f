// Methods that offer each call to the core before running any Python, since a Python frame, or
// pybind11's dispatch, costs more than a small row does.
#pragma once

#include "call.hpp"

namespace lstd::python {

// What a method returns, as lstd._streaming numbers it. The first three also learn.
enum Returns : std::uint8_t { kNothing, kValues, kWeights, kPredictions, kCurrentWeights };

// What an estimator keeps in its `_door` attribute, if it has one.
struct Door {
  static constexpr const char* kName = "lstd.door";

  // Takes a whole call, or returns NotImplemented and leaves it to the method's Python body.
  py::object (*take)(void* learner, Returns returns, PyObject* const* arguments);
  void* learner;
  py::object owner;  // of the learner
};

inline py::capsule capsule_of(Door door) {
  const auto destroy = [](PyObject* capsule) {
    delete static_cast<Door*>(PyCapsule_GetPointer(capsule, Door::kName));
  };
  return py::capsule(new Door(std::move(door)), Door::kName, +destroy);
}

}  // namespace lstd::python
