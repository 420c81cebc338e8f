#include "direct.hpp"

#include <structmember.h>

#include "module.hpp"

namespace lstd::python {
namespace {

// A decorated function. Like a plain one, it binds to an instance and has attributes.
struct Method {
  PyObject header;
  vectorcallfunc call;
  PyObject* attributes;
  PyObject* body;
  Returns returns;
  bool takes_step_size;
};

Method& as_method(PyObject* object) { return *reinterpret_cast<Method*>(object); }

struct Names {
  PyObject* door;
  std::array<PyObject*, kArguments> arguments;
};
Names names{};

std::size_t position_of(PyObject* keyword) {
  const auto& all = names.arguments;
  auto found = std::find(all.begin(), all.end(), keyword);
  if (found == all.end()) {  // a name that was put together at run time is another object
    found = std::find_if(all.begin(), all.end(),
                         [&](PyObject* name) { return PyUnicode_Compare(name, keyword) == 0; });
  }
  return static_cast<std::size_t>(found - all.begin());
}

// Puts the arguments after `self` in order. False if they are for the body to make sense of.
bool arrange(const Method& method, PyObject* const* given, std::size_t positional,
             PyObject* keywords, std::array<PyObject*, kArguments>& to) {
  if (method.returns >= kPredictions) {
    const std::size_t wanted = method.returns == kPredictions ? 1 : 0;
    if (positional != wanted || keywords != nullptr) return false;
    std::copy_n(given, wanted, to.begin());
    return true;
  }
  if (positional > kTruncated + 1) return false;
  to = {nullptr, nullptr, nullptr, Py_False, Py_False, Py_None, Py_None, Py_None, Py_None};
  for (std::size_t i = 0; i <= kTruncated; ++i) to[i] = i < positional ? given[i] : to[i];
  for (Index i = 0; keywords != nullptr && i < PyTuple_GET_SIZE(keywords); ++i) {
    const std::size_t at = position_of(PyTuple_GET_ITEM(keywords, i));
    if (at < positional || at == kArguments || (at == kStepSize && !method.takes_step_size)) {
      return false;
    }
    to[at] = (given + positional)[i];
  }
  return to[kX] != nullptr && to[kReward] != nullptr && to[kNextX] != nullptr;
}

PyObject* call(PyObject* callable, PyObject* const* given, std::size_t flags, PyObject* keywords) {
  const Method& method = as_method(callable);
  const auto count = static_cast<std::size_t>(PyVectorcall_NARGS(flags));
  std::array<PyObject*, kArguments> arguments;  // NOLINT(*-member-init): `arrange` fills it
  if (count > 0 && arrange(method, given + 1, count - 1, keywords, arguments)) {
    const auto held = py::reinterpret_steal<py::object>(PyObject_GetAttr(given[0], names.door));
    if (!held) return nullptr;
    if (!held.is_none()) {
      const auto* door = static_cast<Door*>(PyCapsule_GetPointer(held.ptr(), Door::kName));
      if (door == nullptr) return nullptr;
      try {
        py::object result = door->take(door->learner, method.returns, arguments.data());
        if (result.ptr() != Py_NotImplemented) return result.release().ptr();
      } catch (const std::exception&) {
        py::detail::try_translate_exceptions();
        return nullptr;
      }
    }
  }
  return PyObject_Vectorcall(method.body, given, flags, keywords);
}

PyObject* bind_to(PyObject* self, PyObject* instance, PyObject* /*type*/) {
  return instance == nullptr || instance == Py_None ? Py_NewRef(self)
                                                    : PyMethod_New(self, instance);
}

// Pickled by name, as a function is.
PyObject* reduce(PyObject* self, PyObject* /*nothing*/) {
  return PyObject_GetAttrString(self, "__qualname__");
}

void destroy(PyObject* self) {
  PyTypeObject* type = Py_TYPE(self);
  Py_XDECREF(as_method(self).attributes);
  Py_XDECREF(as_method(self).body);
  type->tp_free(self);
  Py_DECREF(type);
}

py::object make_type() {
  static std::array<PyMemberDef, 3> members{
      {{"__vectorcalloffset__", T_PYSSIZET, offsetof(Method, call), READONLY, nullptr},
       {"__dictoffset__", T_PYSSIZET, offsetof(Method, attributes), READONLY, nullptr}}};
  static std::array<PyGetSetDef, 2> properties{
      {{"__dict__", PyObject_GenericGetDict, PyObject_GenericSetDict, nullptr, nullptr}}};
  static std::array<PyMethodDef, 2> methods{{{"__reduce__", reduce, METH_NOARGS, nullptr}}};
  std::array<PyType_Slot, 7> slots{{{Py_tp_call, reinterpret_cast<void*>(PyVectorcall_Call)},
                                    {Py_tp_descr_get, reinterpret_cast<void*>(bind_to)},
                                    {Py_tp_dealloc, reinterpret_cast<void*>(destroy)},
                                    {Py_tp_members, members.data()},
                                    {Py_tp_getset, properties.data()},
                                    {Py_tp_methods, methods.data()}}};
  PyType_Spec spec{"lstd.DirectMethod", sizeof(Method), 0,
                   Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_VECTORCALL | Py_TPFLAGS_METHOD_DESCRIPTOR |
                       Py_TPFLAGS_IMMUTABLETYPE | Py_TPFLAGS_DISALLOW_INSTANTIATION,
                   slots.data()};
  auto type = py::reinterpret_steal<py::object>(PyType_FromSpec(&spec));
  if (!type) throw py::error_already_set();
  return type;
}

}  // namespace

void bind_direct(py::module_& module) {
  const std::array<const char*, kArguments> spelled{
      "x", "reward", "next_x", "terminated", "truncated", "gamma", "rho", "step_size", "stream"};
  std::transform(spelled.begin(), spelled.end(), names.arguments.begin(),
                 PyUnicode_InternFromString);
  names.door = PyUnicode_InternFromString("_door");

  module.def("direct_method",
             [type = make_type()](const py::function& body, int returns, bool takes_step_size) {
               auto object = py::reinterpret_steal<py::object>(
                   PyType_GenericAlloc(reinterpret_cast<PyTypeObject*>(type.ptr()), 0));
               if (!object) throw py::error_already_set();
               Method& method = as_method(object.ptr());
               method.call = call;
               method.body = body.inc_ref().ptr();
               method.returns = static_cast<Returns>(returns);
               method.takes_step_size = takes_step_size;
               return object;
             });
}

}  // namespace lstd::python
