// What LSTD and TD share on the Python side: taking rows and predicting, under a lock.
#pragma once

#include <lstd/lstd.hpp>
#include <optional>
#include <string>

#include "direct.hpp"
#include "guard.hpp"
#include "module.hpp"
#include "observations.hpp"

namespace lstd::python {

// Model is an Estimator or a TD, in a type of the including file's unnamed namespace.
template <class Model>
class Streaming {
 public:
  explicit Streaming(Model initial) : model(std::move(initial)) {}

  Model model;
  Guard guard;

  // How the Python class sees the model: `outputs` is -1 for scalar rewards.
  void describe(Index outputs, py::handle coder, bool scalar_observations) {
    outputs_ = outputs;
    if (coder.is_none()) return;
    coder_ = coder_of(coder);
    observation_size_ = scalar_observations ? -1 : coder_->tiles.dimensions();
    const auto active = static_cast<std::size_t>(coder_->tiles.tilings());
    indices_.resize(2 * active);
    ones_.assign(active, 1);
    offsets_ = {0, coder_->tiles.tilings()};
  }

  // Runs work(model) under the lock, and without the GIL if `flops` is much.
  template <class Work>
  LSTD_INLINE auto run(double flops, Work work) {
    const Access access(guard, flops >= kFlopsToRelease);
    model.set_threads(thread_limit());
    return work(model);
  }

  // For reads, which may have to solve first.
  template <class Work>
  auto read(Work work) {
    return run(flops(1), work);
  }

  // A whole short call, all or nothing. NotImplemented if the Python layer has to take it.
  py::object quick(Returns returns, PyObject* const* arguments) {
    if (returns == kCurrentWeights) return weights();
    if (returns == kPredictions)
      return coder_ ? predict_coded(arguments[kX]) : predict(arguments[kX], 0);
    Call call;
    if (!call.x.read(arguments[kX]) || !call.next_x.read(arguments[kNextX])) return declined();
    if (coder_) return quick_coded(returns, arguments, call);
    const Index k = model.n_features();
    const bool single = call.x.dimensions < 2;
    Rows<Dense> rows;
    rows.count = single ? 1 : call.x.shape[0];
    const auto fits = [&](const Numbers& x) {
      return single ? x.is_one(k) : x.is_many(rows.count, k);
    };
    if (!fits(call.x) || !fits(call.next_x) || (!single && !is_short(rows.count)) ||
        !call.read_signals(arguments, single, rows.count, outputs_, rows)) {
      return declined();
    }
    rows.x = single ? call.x.as_row() : call.x.as_rows();
    rows.next_x = single ? call.next_x.as_row() : call.next_x.as_rows();
    return answer(returns, single, rows.count, [&](Tracked tracked) {
      if (single) return model.try_learn_one(rows, tracked);
      return model.learn_all_or_nothing(rows, tracked);
    });
  }

  // One chunk of a long call, already in shape: checks it, or learns up to its first bad row.
  void chunk(bool learn, Index first_row, const py::tuple& parts, const py::object& keys,
             Returns returns, const py::object& out) {
    PyObject* const* arguments = PySequence_Fast_ITEMS(parts.ptr());
    Call call;
    Signals signals;
    const auto count = static_cast<Index>(py::len(parts[kReward]));
    bool understood =
        parts.size() == kArguments && call.read_signals(arguments, false, count, outputs_, signals);
    if (!keys.is_none()) {
      const py::tuple both(keys);
      understood = understood && Call::read_column(both[0].ptr(), count, signals.key) &&
                   Call::read_column(both[1].ptr(), count, signals.next_key);
    }
    Tracked tracked;
    if (returns != kNothing) {
      auto array = py::reinterpret_borrow<Contiguous<double>>(out);
      const Index each = model.n_outputs() * (returns == kWeights ? model.n_features() : 1);
      understood = understood && Contiguous<double>::check_(out) && array.size() == count * each;
      if (understood)
        (returns == kValues ? tracked.values : tracked.weights) = array.mutable_data();
    }
    const auto take = [&](const auto& rows) {
      if (!understood) throw py::type_error("a chunk of rows is not in the form the core takes");
      const Status status = run(flops(count), [&](Model& learner) {
        return learn ? learner.try_learn(rows, tracked) : learner.check(rows);
      });
      detail::require(detail::shifted(status, first_row));
    };
    if (PyTuple_Check(arguments[kX])) {
      take(Rows<Sparse>{signals, count, read_sparse(parts[kX], count),
                        read_sparse(parts[kNextX], count)});
      return;
    }
    const auto features = [&](Numbers& numbers, PyObject* object) {
      understood = understood && numbers.read(object) && numbers.is_many(count, model.n_features());
      return understood ? numbers.as_strided() : Strided{};
    };
    take(Rows<Strided>{signals, count, features(call.x, arguments[kX]),
                       features(call.next_x, arguments[kNextX])});
  }

  // Values of dense features. NotImplemented for other input.
  py::object predict(py::handle object, Index first_row) {
    Numbers x;
    if (!x.read(object.ptr())) return declined();
    const Index k = model.n_features();
    const bool single = x.is_one(k);
    if (!single && !x.is_many(x.shape[0], k)) return declined();
    const Index count = single ? 1 : x.shape[0];
    const double work = flops(1) + detail::flops_of(count, k, model.n_outputs());
    return with_result(kValues, single, count, [&](Tracked result) {
      const Status status = run(work, [&](Model& learner) {
        return single ? learner.try_predict(x.as_row(), 1, result.values)
                      : learner.try_predict(x.as_strided(), count, result.values);
      });
      detail::require(detail::shifted(status, first_row));
    });
  }

  py::object predict_sparse(const py::tuple& parts, Index first_row) {
    const auto count = static_cast<Index>(py::len(parts[0])) - 1;
    const Sparse rows = read_sparse(parts, count);
    return with_result(kValues, false, count, [&](Tracked result) {
      const Status status =
          read([&](Model& learner) { return learner.try_predict(rows, count, result.values); });
      detail::require(detail::shifted(status, first_row));
    });
  }

  py::object weights() {
    return with_result(kWeights, true, 1, [&](Tracked result) {
      read([&](Model& learner) {
        using RowMajor = Eigen::Matrix<double, Dynamic, Dynamic, Eigen::RowMajor>;
        Eigen::Map<RowMajor>(result.weights, learner.n_features(), learner.n_outputs()) =
            learner.weights();
      });
    });
  }

  // Once, if traces have been of little use.
  void warn_if_mostly_cut(int stack_level) {
    constexpr std::int64_t kFewestRows = 10;
    const Counts& counts = model.counts();
    if (2 * counts.cut <= counts.steps || counts.steps < kFewestRows) return;
    if (model.options().lambda == 0 || std::exchange(warned_, true)) return;
    const char* message =
        "most rows do not start at the previous row's next_x, so their traces were cut and lam "
        "has little effect. Give rows in time order, with stream= if trajectories interleave, or "
        "use lam=0";
    if (PyErr_WarnEx(PyExc_UserWarning, message, stack_level) != 0) throw py::error_already_set();
  }

 private:
  static constexpr double kFlopsToRelease = 1e5;

  static py::object declined() { return py::reinterpret_borrow<py::object>(Py_NotImplemented); }

  [[nodiscard]] double flops(Index count) const {
    return detail::flops_of(count, model.n_features(), model.work_per_feature());
  }

  // Short enough to check before learning, and to finish without looking for Ctrl-C.
  [[nodiscard]] bool is_short(Index count) const {
    return count * model.n_features() <= 1 << 16 && flops(count) < 1e9;
  }

  // Makes the result of `count` rows, and has fill(tracked) write it.
  template <class Fill>
  LSTD_INLINE py::object with_result(Returns returns, bool single, Index count, Fill fill) {
    double value = 0;
    Tracked tracked;
    py::object result = py::none();
    const bool scalar = returns == kValues && single && outputs_ < 0;
    if (scalar) {
      tracked.values = &value;
    } else if (returns != kNothing) {
      std::array<Py_intptr_t, 3> shape{};
      auto* size = shape.data();
      if (!single) *size++ = count;
      if (returns == kWeights) *size++ = model.n_features();
      if (outputs_ >= 0) *size++ = outputs_;
      result = new_array(shape.data(), static_cast<int>(size - shape.data()));
      auto* data = reinterpret_cast<double*>(py::detail::array_proxy(result.ptr())->data);
      (returns == kValues ? tracked.values : tracked.weights) = data;
    }
    fill(tracked);
    if (scalar) return py::float_(value);
    return result;
  }

  template <class Learn>
  LSTD_INLINE py::object answer(Returns returns, bool single, Index count, Learn learn) {
    return with_result(returns, single, count, [&](Tracked tracked) {
      detail::require(run(flops(count), [&](Model& /*model*/) { return learn(tracked); }));
      warn_if_mostly_cut(1);
    });
  }

  py::object quick_coded(Returns returns, PyObject* const* arguments, Call& call) {
    Rows<Sparse> row;
    row.count = 1;
    if (!call.x.is_one(observation_size_) || !call.next_x.is_one(observation_size_) ||
        !call.read_signals(arguments, true, 1, outputs_, row)) {
      return declined();
    }
    const double* here = call.x.as_row().data;
    const double* next = row.terminated ? here : call.next_x.as_row().data;
    if (!coder_->accepts(here) || !coder_->accepts(next)) return declined();
    const Index size = coder_->tiles.dimensions();
    const std::array<std::uint64_t, 2> keys{key_of(here, size), key_of(next, size)};
    row.key = {&keys.front()};
    row.next_key = {&keys.back()};
    return answer(returns, true, 1, [&](Tracked tracked) {
      row.x = encode(here, 0);
      row.next_x = encode(next, 1);
      return model.try_learn(row, tracked);
    });
  }

  py::object predict_coded(PyObject* object) {
    Numbers observation;
    if (!observation.read(object) || !observation.is_one(observation_size_)) return declined();
    const double* here = observation.as_row().data;
    if (!coder_->accepts(here)) return declined();
    return with_result(kValues, true, 1, [&](Tracked result) {
      detail::require(read(
          [&](Model& learner) { return learner.try_predict(encode(here, 0), 1, result.values); }));
    });
  }

  // Into one of the two scratch rows, under the lock.
  Sparse encode(const double* observation, Index which) {
    std::int32_t* indices = indices_.data() + which * coder_->tiles.tilings();
    coder_->tiles.encode(observation, indices);
    return {offsets_.data(), indices, ones_.data()};
  }

  Index outputs_ = -1;
  std::optional<Coder> coder_;
  Index observation_size_ = -1;
  std::array<std::int64_t, 2> offsets_{};
  std::vector<std::int32_t> indices_;
  std::vector<double> ones_;
  bool warned_ = false;
};

}  // namespace lstd::python
