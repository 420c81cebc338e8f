// The arguments of one call of update, track or track_weights, as the core's Rows.
#pragma once

#include "arrays.hpp"

namespace lstd::python {

// Positions of the arguments, as lstd._streaming passes them.
enum Argument : std::uint8_t {
  kX,
  kReward,
  kNextX,
  kTerminated,
  kTruncated,
  kGamma,
  kRho,
  kStepSize,
  kStream,
  kArguments
};

// Owns whatever had to be converted. Signals point into it, so it does not move.
class Call {
 public:
  // User-provided, so that nothing zeroes the conversion buffers.
  Call() {}  // NOLINT(modernize-use-equals-default)
  Call(const Call&) = delete;
  Call& operator=(const Call&) = delete;
  ~Call() = default;

  Numbers x;
  Numbers next_x;

  // `outputs` is -1 for a scalar reward. A `single` row has no dimension for rows.
  bool read_signals(PyObject* const* arguments, bool single, Index count, Index outputs,
                    Signals& signals) {
    if (!reward_.read(arguments[kReward])) return false;
    if (single ? !reward_.is_one(outputs) : !reward_.is_many(count, outputs)) return false;
    const Dense rewards = single ? reward_.as_row() : reward_.as_rows();
    signals.reward = {rewards.data, rewards.stride};
    const Index each = single ? -1 : count;
    return read_terminated(arguments[kTerminated], each, signals) &&
           read_flag(arguments[kTruncated], each, truncated_, signals.truncated) &&
           read_real(arguments[kGamma], each, gamma_, signals.gamma) &&
           read_real(arguments[kRho], each, rho_, signals.rho) &&
           read_real(arguments[kStepSize], each, step_size_, signals.step_size) &&
           read_stream(arguments[kStream], each, signals.stream);
  }

  bool read_terminated(PyObject* object, Index count, Signals& signals) {
    return read_flag(object, count, terminated_, signals.terminated);
  }

  template <class T>
  static bool read_column(PyObject* object, Index count, Column<T>& column) {
    Numbers numbers;
    return count >= 0 && numbers.read(object) && numbers.as_column(count, column);
  }

 private:
  template <class T>
  using Owned = std::unique_ptr<T[]>;  // NOLINT(modernize-avoid-c-arrays): vector<bool> has no data

  // A column from numbers of another type, each of which must be `valid`.
  template <class T, class Valid>
  static bool convert(Numbers& numbers, Index count, Owned<T>& owned, Column<T>& column,
                      Valid valid) {
    if (!numbers.is_one(count)) return false;
    const Dense values = numbers.as_rows();
    owned.reset(new T[static_cast<std::size_t>(count)]);
    column = {owned.get()};
    for (Index t = 0; t < count; ++t) {
      if (!valid(*values.row(t))) return false;
      owned.get()[t] = static_cast<T>(*values.row(t));
    }
    return true;
  }

  static LSTD_INLINE bool read_flag(PyObject* object, Index count, Owned<bool>& owned,
                                    Column<bool>& column) {
    return object == Py_False || read_given_flag(object, count, owned, column);
  }

  static bool read_given_flag(PyObject* object, Index count, Owned<bool>& owned,
                              Column<bool>& column) {
    static constexpr bool kSet = true;
    const auto is_flag = [](double value) { return value == 0 || value == 1; };
    double value = 1;
    if (object != Py_True && !Numbers::read_scalar(object, value)) {
      Numbers numbers;
      return count >= 0 && numbers.read(object) &&
             (numbers.as_column(count, column) || convert(numbers, count, owned, column, is_flag));
    }
    if (value == 1) column = {&kSet, 0};
    return is_flag(value);
  }

  static bool read_real(PyObject* object, Index count, Numbers& numbers, Column<double>& column) {
    if (object == Py_None) return true;
    if (!numbers.read(object) || !(numbers.is_one(-1) || numbers.is_one(count))) return false;
    const Dense values = numbers.dimensions == 0 ? numbers.as_row() : numbers.as_rows();
    column = {values.data, values.stride};
    return true;
  }

  bool read_stream(PyObject* object, Index count, Column<std::int64_t>& column) {
    if (object == Py_None) return true;
    if (PySequence_Check(object)) {
      Numbers ids;
      if (count < 0 || !ids.read(object)) return false;
      return ids.as_column(count, column) ||
             (ids.has_small_integers() &&
              convert(ids, count, streams_, column, [](double /*id*/) { return true; }));
    }
    if (PyBool_Check(object) || !PyIndex_Check(object)) return false;
    stream_ = PyLong_AsLongLong(object);
    column = {&stream_, 0};
    if (!PyErr_Occurred()) return true;
    PyErr_Clear();
    return false;
  }

  Numbers reward_;
  Numbers gamma_;
  Numbers rho_;
  Numbers step_size_;
  Owned<bool> terminated_;
  Owned<bool> truncated_;
  Owned<std::int64_t> streams_;
  std::int64_t stream_ = 0;
};

}  // namespace lstd::python
