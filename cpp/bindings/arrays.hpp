// Reading Python's numbers in place, without NumPy's forgiving conversions.
//
// A Numbers either understands an object exactly or declines it. The Python layer then converts
// it, or says what is wrong with it.
#pragma once

#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>

#include <array>
#include <cstdint>
#include <lstd/strided.hpp>
#include <vector>

namespace lstd::python {

namespace py = pybind11;

// A scalar, a short list, or an aligned array of a common type, with up to two dimensions.
class Numbers {
 public:
  int dimensions = 0;
  std::array<Index, 2> shape{};

  bool read(PyObject* object) {
    if (Py_TYPE(object) == known().array) return read_array(py::detail::array_proxy(object));
    if (PyList_CheckExact(object) || PyTuple_CheckExact(object)) return read_list(object);
    data_ = reinterpret_cast<const char*>(&scalar_);
    return read_scalar(object, scalar_);
  }

  // Whether this is one row of `size` numbers, or one number if `size` is -1.
  [[nodiscard]] bool is_one(Index size) const {
    return size < 0 ? dimensions == 0 : dimensions == 1 && shape[0] == size;
  }
  [[nodiscard]] bool is_many(Index count, Index size) const {
    return size < 0 ? is_one(count) : dimensions == 2 && shape[0] == count && shape[1] == size;
  }

  // As one row, or as a row for each index of the first dimension. Converts only if it has to.
  Dense as_row() { return dimensions == 0 ? Dense{&scalar_} : as_dense(1, shape[0], 0, steps_[0]); }
  Dense as_rows() {
    return dimensions == 1 ? as_dense(shape[0], 1, steps_[0], 0)
                           : as_dense(shape[0], shape[1], steps_[0], steps_[1]);
  }

  // The rows of two dimensions, for the core to convert as it goes.
  [[nodiscard]] Strided as_strided() const { return strided(steps_[0], steps_[1]); }

  // Whether this is an array of integers that doubles hold exactly.
  [[nodiscard]] bool has_small_integers() const {
    return type_ == Type::int32 || type_ == Type::uint8;
  }

  // Arrays of exactly T, for flags, ids and keys.
  template <class T>
  bool as_column(Index count, Column<T>& column) const {
    if (!is_one(count) || type_ != type_of<T>()) return false;
    column = {reinterpret_cast<const T*>(data_), steps_[0] / Index{sizeof(T)}};
    return true;
  }

  static bool read_scalar(PyObject* object, double& value) {
    if (PyFloat_Check(object)) {
      value = PyFloat_AS_DOUBLE(object);
      return true;
    }
    if (!PyLong_Check(object) && !known().is_real_scalar(Py_TYPE(object))) return false;
    value = PyFloat_AsDouble(object);
    if (value != -1 || !PyErr_Occurred()) return true;
    PyErr_Clear();
    return false;
  }

  // Call once, when the module is imported.
  static void look_up_types() {
    const py::module_ numpy = py::module_::import("numpy");
    const auto type = [&](const char* name) {
      return reinterpret_cast<PyTypeObject*>(py::object(numpy.attr(name)).release().ptr());
    };
    const std::array<const char*, kTypes> names{"float64", "float32", "int64", "int32",
                                                "uint8",   "bool_",   "uint64"};
    known().array = type("ndarray");
    for (std::size_t i = 0; i < kTypes; ++i) {
      known().scalars[i] = type(names[i]);
      known().dtypes[i] = numpy.attr("dtype")(numpy.attr(names[i])).release().ptr();
    }
  }

 private:
  enum class Type : std::uint8_t { float64, float32, int64, int32, uint8, boolean, uint64 };
  static constexpr std::size_t kTypes = 7;

  struct Known {
    PyTypeObject* array;
    std::array<PyTypeObject*, kTypes> scalars;
    std::array<PyObject*, kTypes> dtypes;

    [[nodiscard]] bool is_real_scalar(PyTypeObject* type) const {
      return std::find(scalars.begin(), scalars.end(), type) != scalars.end();
    }
  };

  static Known& known() {
    static Known types{};
    return types;
  }

  template <class T>
  static constexpr Type type_of() {
    if (std::is_same_v<T, bool>) return Type::boolean;
    return std::is_signed_v<T> ? Type::int64 : Type::uint64;
  }

  bool read_array(const py::detail::PyArray_Proxy* array) {
    const auto& dtypes = known().dtypes;
    auto found = std::find(dtypes.begin(), dtypes.end(), array->descr);
    if (found == dtypes.end()) {  // an unpickled dtype is equal, but another object
      found = std::find_if(dtypes.begin(), dtypes.end(), [&](PyObject* dtype) {
        return py::detail::npy_api::get().PyArray_EquivTypes_(dtype, array->descr);
      });
    }
    const bool aligned = (array->flags & py::detail::npy_api::NPY_ARRAY_ALIGNED_) != 0;
    if (found == dtypes.end() || !aligned || array->nd < 1 || array->nd > 2) return false;
    type_ = static_cast<Type>(found - dtypes.begin());
    data_ = array->data;
    dimensions = array->nd;
    shape = {array->dimensions[0], array->dimensions[dimensions - 1]};
    steps_ = {array->strides[0], array->strides[dimensions - 1]};
    return true;
  }

  bool read_list(PyObject* list) {
    constexpr Index kMostNumbers = 1 << 16;
    const Index count = PySequence_Fast_GET_SIZE(list);
    PyObject* const* items = PySequence_Fast_ITEMS(list);
    const bool nested = count > 0 && is_sequence(items[0]);
    const Index size = nested ? PyObject_Length(items[0]) : 1;
    if (size < 0) PyErr_Clear();  // an array without dimensions
    if (size < 0 || count * size > kMostNumbers) return false;
    double* values = allocate(count * size);
    for (Index i = 0; i < count; ++i) {
      if (!(nested ? read_row(items[i], size, values + i * size)
                   : read_scalar(items[i], values[i])))
        return false;
    }
    data_ = reinterpret_cast<const char*>(values);
    dimensions = nested ? 2 : 1;
    shape = {count, nested ? size : count};
    steps_ = {size * Index{sizeof(double)}, sizeof(double)};
    return true;
  }

  static bool is_sequence(PyObject* object) {
    return PyList_CheckExact(object) || PyTuple_CheckExact(object) ||
           Py_TYPE(object) == known().array;
  }

  static bool read_row(PyObject* object, Index size, double* to) {
    if (Py_TYPE(object) == known().array) {
      Numbers row;
      if (!row.read_array(py::detail::array_proxy(object)) || !row.is_one(size)) return false;
      std::copy_n(row.as_row().data, size, to);
      return true;
    }
    if (!is_sequence(object) || PySequence_Fast_GET_SIZE(object) != size) return false;
    PyObject* const* items = PySequence_Fast_ITEMS(object);
    return std::all_of(items, items + size,
                       [&](PyObject* item) { return read_scalar(item, *to++); });
  }

  double* allocate(Index size) {
    if (size <= static_cast<Index>(few_.size())) return few_.data();
    many_.reset(new double[static_cast<std::size_t>(size)]);
    return many_.get();
  }

  Dense as_dense(Index count, Index size, Index row_step, Index step) {
    if (type_ == Type::float64 && (step == sizeof(double) || size == 1)) {
      return {reinterpret_cast<const double*>(data_), row_step / Index{sizeof(double)}};
    }
    return strided(row_step, step)
        .to_dense(count, size, allocate(count * Strided::spare_for(size)));
  }

  [[nodiscard]] Strided strided(Index row_step, Index step) const {
    const auto of = [&](auto zero) {
      const Index item = sizeof zero;
      return Strided(reinterpret_cast<const decltype(zero)*>(data_), row_step / item, step / item);
    };
    switch (type_) {
      case Type::float64:
        return of(double{});
      case Type::float32:
        return of(float{});
      case Type::int64:
        return of(std::int64_t{});
      case Type::int32:
        return of(std::int32_t{});
      case Type::uint64:
        return of(std::uint64_t{});
      default:
        return of(std::uint8_t{});
    }
  }

  Type type_ = Type::float64;
  const char* data_ = nullptr;
  std::array<Index, 2> steps_;  // in bytes
  double scalar_ = 0;
  std::array<double, 64> few_;
  std::unique_ptr<double[]> many_;  // NOLINT(modernize-avoid-c-arrays): left uninitialised
};

// An uninitialised float64 array, without the vectors that py::array's constructor allocates.
inline py::object new_array(const Py_intptr_t* shape, int dimensions) {
  const auto& numpy = py::detail::npy_api::get();
  PyObject* array = numpy.PyArray_NewFromDescr_(
      numpy.PyArray_Type_, numpy.PyArray_DescrFromType_(py::detail::npy_api::NPY_DOUBLE_),
      dimensions, shape, nullptr, nullptr, 0, nullptr);
  if (array == nullptr) throw py::error_already_set();
  return py::reinterpret_steal<py::object>(array);
}

template <class T>
using Contiguous = py::array_t<T, py::array::c_style>;

// The arrays (offsets, indices, values) of sparse rows, with offsets that stay within the others.
inline Sparse read_sparse(const py::tuple& parts, Index count) {
  const auto part = [&](std::size_t i, auto zero) {
    using Part = Contiguous<decltype(zero)>;
    if (!Part::check_(parts[i])) throw py::type_error("sparse rows have the wrong types");
    return py::reinterpret_borrow<Part>(parts[i]);
  };
  const auto offsets = part(0, std::int64_t{});
  const auto indices = part(1, std::int32_t{});
  const auto values = part(2, double{});
  const std::int64_t* first = offsets.data();
  if (offsets.size() != count + 1 || first[0] < 0 || !std::is_sorted(first, first + count + 1) ||
      first[count] > std::min(indices.size(), values.size())) {
    throw py::value_error("a sparse array's indptr does not fit its data");
  }
  return {first, indices.data(), values.data()};
}

}  // namespace lstd::python
