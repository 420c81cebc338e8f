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
  explicit Streaming(Model initial) : model(std::move(initial)), state_size_(model.n_features()) {}

  Model model;
  Guard guard;

  // How the Python class sees the model: `outputs` is -1 for scalar rewards. `map` is a core.Map,
  // and then every x is an observation, or None.
  void describe(Index outputs, py::handle map, bool scalar_observations) {
    outputs_ = outputs;
    if (map.is_none()) return;
    encoder_.emplace(map_.emplace(map_of(map)));
    state_size_ = scalar_observations ? -1 : map_->dimensions();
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
    if (returns == kPredictions) return predict(arguments[kX], 0, map_.has_value());
    Call call;
    if (!call.x.read(arguments[kX]) || !call.next_x.read(arguments[kNextX])) return declined();
    const bool single = call.x.is_one(state_size_);
    Rows<Dense> rows;
    rows.count = single ? 1 : call.x.shape[0];
    const auto fits = [&](const Numbers& x) {
      return single ? x.is_one(state_size_) : x.is_many(rows.count, state_size_);
    };
    if (!fits(call.x) || !fits(call.next_x) || (!single && !is_short(rows.count)) ||
        !call.read_signals(arguments, single, rows.count, outputs_, rows)) {
      return declined();
    }
    rows.x = single ? call.x.as_row() : call.x.as_rows();
    rows.next_x = single ? call.next_x.as_row() : call.next_x.as_rows();
    if (map_ && !map_->accepts(rows)) return declined();
    return with_result(returns, single, rows.count, [&](Tracked tracked) {
      detail::require(run(flops(rows.count), [&](Model& /*model*/) {
        return LSTD_UNLIKELY(map_) ? learn_observed(rows, tracked) : learn_whole(rows, tracked);
      }));
      warn_if_mostly_cut(1);
    });
  }

  // Whether `chunk` can take these observations as they are.
  bool encodes(py::handle x, py::handle next_x, py::handle terminated) const {
    Call call;
    Rows<Dense> rows;
    rows.count = static_cast<Index>(py::len(x));
    return map_ && call.read_terminated(terminated.ptr(), rows.count, rows) &&
           read_observations(call, x.ptr(), next_x.ptr(), rows) && map_->accepts(rows);
  }

  // One chunk of a long call, already in shape: checks it, or learns up to its first bad row.
  // With a map, it holds features if there are `keys`, and else observations.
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
      return learn ? model.try_learn(rows, tracked) : model.check(rows);
    };
    const auto finish = [&](auto work) {
      if (!understood) throw py::type_error("a chunk of rows is not in the form the core takes");
      detail::require(detail::shifted(run(flops(count), work), first_row));
    };
    if (map_ && keys.is_none()) {
      Rows<Dense> rows{signals, count, {}, {}};
      understood = understood && read_observations(call, arguments[kX], arguments[kNextX], rows);
      return finish([&](Model& /*model*/) { return Encoder(*map_).with_rows(rows, take); });
    }
    if (PyTuple_Check(arguments[kX])) {
      const Rows<Sparse> rows{signals, count, read_sparse(parts[kX], count),
                              read_sparse(parts[kNextX], count)};
      return finish([&](Model& /*model*/) { return take(rows); });
    }
    const auto features = [&](Numbers& numbers, PyObject* object) {
      understood = understood && numbers.read(object) && numbers.is_many(count, model.n_features());
      return understood ? numbers.as_strided() : Strided{};
    };
    const Rows<Strided> rows{signals, count, features(call.x, arguments[kX]),
                             features(call.next_x, arguments[kNextX])};
    finish([&](Model& /*model*/) { return take(rows); });
  }

  // Values of dense features, or of a few `raw` observations. NotImplemented for other input.
  py::object predict(py::handle object, Index first_row, bool raw) {
    Numbers x;
    if (!x.read(object.ptr())) return declined();
    const Index size = raw ? state_size_ : model.n_features();
    const bool single = x.is_one(size);
    const Index count = single ? 1 : x.shape[0];
    if (!single && (!x.is_many(count, size) || (raw && count > kFewObservations)))
      return declined();
    if (!single && !raw)
      return predict_rows(single, count, first_row, [&](auto use) { return use(x.as_strided()); });
    const Dense rows = single ? x.as_row() : x.as_rows();
    if (raw && !map_->accepts(rows, count)) return declined();
    return predict_rows(single, count, first_row, [&](auto use) {
      return raw ? encoder_->with_features(rows, count, use) : use(rows);
    });
  }

  py::object predict_sparse(const py::tuple& parts, Index first_row) {
    const auto count = static_cast<Index>(py::len(parts[0])) - 1;
    const Sparse rows = read_sparse(parts, count);
    return predict_rows(false, count, first_row, [&](auto use) { return use(rows); });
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
  static constexpr Index kFewObservations = 1 << 10;

  static py::object declined() { return py::reinterpret_borrow<py::object>(Py_NotImplemented); }

  [[nodiscard]] double flops(Index count) const {
    return detail::flops_of(count, model.n_features(), model.work_per_feature());
  }

  // Short enough to check before learning, and to finish without looking for Ctrl-C.
  [[nodiscard]] bool is_short(Index count) const {
    const bool sparse = map_ && map_->tiles;
    return (sparse ? count <= kFewObservations : count * model.n_features() <= 1 << 16) &&
           flops(count) < 1e9;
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

  // with_features(use) calls use(features).
  template <class WithFeatures>
  py::object predict_rows(bool single, Index count, Index first_row, WithFeatures with_features) {
    const double work = flops(1) + detail::flops_of(count, model.n_features(), model.n_outputs());
    return with_result(kValues, single, count, [&](Tracked result) {
      const Status status = run(work, [&](Model& learner) {
        return with_features(
            [&](const auto& x) { return learner.try_predict(x, count, result.values); });
      });
      detail::require(detail::shifted(status, first_row));
    });
  }

  template <class Features>
  LSTD_INLINE Status learn_whole(const Rows<Features>& rows, Tracked tracked) {
    if (rows.count != 1) return model.learn_all_or_nothing(rows, tracked);
    if constexpr (std::is_same_v<Features, Dense>) {
      return model.try_learn_one(rows, tracked);
    } else {
      return model.try_learn(rows, tracked);
    }
  }

  LSTD_NOINLINE Status learn_observed(const Rows<Dense>& raw, Tracked tracked) {
    return encoder_->with_rows(raw, [&](const auto& rows) { return learn_whole(rows, tracked); });
  }

  bool read_observations(Call& call, PyObject* x, PyObject* next_x, Rows<Dense>& rows) const {
    const auto read_one = [&](Numbers& numbers, PyObject* object, Dense& to) {
      if (!numbers.read(object) || !numbers.is_many(rows.count, state_size_)) return false;
      to = numbers.as_rows();
      return true;
    };
    return read_one(call.x, x, rows.x) && read_one(call.next_x, next_x, rows.next_x);
  }

  Index outputs_ = -1;
  Index state_size_;  // of an x, or -1 if that is one number
  std::optional<Map> map_;
  std::optional<Encoder> encoder_;  // for short calls, under the lock
  bool warned_ = false;
};

}  // namespace lstd::python
