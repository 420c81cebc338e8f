// The interface that Estimator and TD share, in terms of their `try_learn` and `current_weights`.
#pragma once

#include <lstd/detail/bytes.hpp>
#include <lstd/detail/predict.hpp>
#include <optional>
#include <type_traits>
#include <vector>

namespace lstd {

enum class End : std::uint8_t { none, terminated, truncated };

// What else may be said about one row.
struct Extras {
  // NOLINTNEXTLINE(misc-explicit-constructor): an End alone is the usual case
  Extras(End how = End::none) : end(how) {}

  End end;
  std::optional<double> gamma;
  std::optional<double> rho;
  std::optional<double> step_size;  // TD only
  std::int64_t stream = 0;
};

namespace detail {

template <class T>
inline constexpr bool kIsDense = std::is_base_of_v<Eigen::DenseBase<T>, T>;

template <class Derived, int K, int M>
class Learner {
 public:
  // Learns from one row, or throws Error and learns nothing. x and next_x are Eigen vectors or
  // expressions, dense or sparse. `reward` is a number, or a vector with one for each output.
  template <class X, class Reward, class Next>
  LSTD_INLINE void update(const X& x, const Reward& reward, const Next& next_x,
                          const Extras& extras = {}) {
    require(try_update(x, reward, next_x, extras));
  }

  // The same, and returns the value of x as predicted before learning. For one output.
  template <class X, class Next>
  LSTD_INLINE double track(const X& x, double reward, const Next& next_x,
                           const Extras& extras = {}) {
    double value = 0;
    require(try_update(x, reward, next_x, extras, &value));
    return value;
  }

  // Does not throw. If `values` is given, it receives the prediction for each output.
  template <class X, class Reward, class Next>
  LSTD_INLINE Status try_update(const X& x, const Reward& reward, const Next& next_x,
                                const Extras& extras = {}, double* values = nullptr) {
    const bool terminated = extras.end == End::terminated;
    const bool truncated = extras.end == End::truncated;
    if (size_of(x) != n_features()) return wrong_size("the size of x", size_of(x));
    if (!terminated && size_of(next_x) != n_features()) {
      return wrong_size("the size of next_x", size_of(next_x));
    }
    if (size_of(reward) != n_outputs()) return wrong_size("the size of reward", size_of(reward));
    const auto optional = [](const std::optional<double>& value) {
      return Column<double>{value ? &*value : nullptr};
    };
    Rows<Dense> row;
    row.reward = {contiguous(reward, reward_.data())};
    row.terminated = {&terminated};
    row.truncated = {&truncated};
    row.gamma = optional(extras.gamma);
    row.rho = optional(extras.rho);
    row.step_size = optional(extras.step_size);
    if (extras.stream != 0) row.stream = {&extras.stream};
    row.x = {contiguous(x, x_.data())};
    row.next_x = terminated ? row.x : Dense{contiguous(next_x, next_x_.data())};
    Status status = self().try_learn_one(row, {values});
    status.row = -1;
    return status;
  }

  // Learns from many rows, or throws Error at the first bad one, having learned those before it.
  // Call `check` first to learn all or nothing.
  template <class Features>
  void learn(const Rows<Features>& rows, Tracked tracked = {}) {
    require(self().try_learn(rows, tracked));
  }

  template <class Features>
  Status check(const Rows<Features>& rows) const {
    return check_rows(rows, k_, outputs_);
  }

  template <class X>
  double predict(const X& x, Index output = 0) {
    if (output < 0 || output >= outputs_) raise(wrong_size("output", output));
    require(try_predict(x, reward_.data()));
    return reward_[output];
  }

  // `values` receives one number for each output.
  template <class X>
  Status try_predict(const X& x, double* values) {
    if (size_of(x) != k_) return wrong_size("the size of x", size_of(x));
    Status status = try_predict(Dense{contiguous(x, x_.data())}, 1, values);
    status.row = -1;
    return status;
  }

  // The same for `count` rows of Dense, Sparse or Strided features.
  template <class Features = Dense>
  Status try_predict(const Features& x, Index count, double* values) {
    Team team(threads_);
    return Predictor<K, M>(self().current_weights(), n_features(), n_outputs())
        .write(team, x, count, values);
  }

  // More than one thread is started only for large products, and ends with the call.
  void set_threads(int threads) { threads_ = threads; }
  [[nodiscard]] int threads() const { return threads_; }

  // k × outputs. A view, valid until the estimator next changes.
  auto weights() {
    using Weights =
        Eigen::Matrix<double, K, M, K == 1 && M != 1 ? Eigen::RowMajor : Eigen::ColMajor>;
    using Strides = Eigen::Stride<Dynamic, Dynamic>;
    const auto& grid = self().current_weights();
    const Strides strides =
        Weights::IsRowMajor ? Strides(1, grid.stride()) : Strides(grid.stride(), 1);
    return Eigen::Map<const Weights, Eigen::Unaligned, Strides>(grid[0], k_, outputs_, strides);
  }

  [[nodiscard]] Eigen::Matrix<double, K, 1> trace() const {
    Eigen::Matrix<double, K, 1> z;
    z.resize(k_);
    self().trajectories().write_trace(z.data());
    return z;
  }

  // Ends the open trajectory of one stream, or of all, as truncated.
  void end(std::int64_t stream) { self().end_streams(&stream); }
  void end() { self().end_streams(nullptr); }

  [[nodiscard]] Index n_features() const { return K == Dynamic ? k_ : K; }
  [[nodiscard]] Index n_outputs() const { return M == Dynamic ? outputs_ : M; }
  [[nodiscard]] std::int64_t n_steps() const { return counts().steps; }
  [[nodiscard]] const Counts& counts() const { return self().trajectories().counts; }

  // The whole state, in a versioned format that Python's lstd.load reads too.
  std::vector<unsigned char> checkpoint() {
    std::vector<unsigned char> bytes(checkpoint_size());
    write_checkpoint(bytes.data());
    return bytes;
  }
  std::size_t checkpoint_size() { return write_checkpoint(nullptr); }
  // Into the caller's checkpoint_size() bytes.
  std::size_t write_checkpoint(void* buffer) {
    Writer out(buffer, Derived::kKind);
    self().write(out);
    return out.finish();
  }

  static Derived restore(const void* buffer, std::size_t size) {
    std::optional<Derived> restored;
    require(try_restore(buffer, size, restored));
    return std::move(*restored);
  }

  // Leaves `restored` empty on failure.
  static Status try_restore(const void* buffer, std::size_t size,
                            std::optional<Derived>& restored) {
    Reader in(buffer, size);
    std::int64_t kind = 0;
    Status status = in.open(kind);
    if (status.ok() && kind != Derived::kKind) {
      status = {"the checkpoint's kind", "it holds another type of estimator",
                static_cast<double>(kind)};
    }
    if (status.ok()) status = Derived::read(in, restored);
    if (status.ok()) status = in.finish();
    if (!status.ok()) restored.reset();
    return status;
  }

 protected:
  Learner(Index k, Index outputs) : k_(k), outputs_(outputs), x_(k), next_x_(k), reward_(outputs) {}

  static Status check_shape(Index k, Index outputs) {
    if (K != Dynamic && k != K) return wrong_size("the number of features", k);
    if (M != Dynamic && outputs != M) return wrong_size("outputs", outputs);
    return check_count("the number of features", k, std::numeric_limits<std::int32_t>::max());
  }

  static Status wrong_size(const char* argument, Index size) {
    return {argument, "it does not match the estimator's size", static_cast<double>(size)};
  }

  // Copies k × outputs initial weights, if they are valid and nothing has been learned.
  template <class Weights>
  Status take_initial_weights(const Weights& weights, Grid<M, K>& to) const {
    if (weights.rows() != k_) return wrong_size("initial_weights' row count", weights.rows());
    if (weights.cols() != outputs_) return wrong_size("initial_weights' width", weights.cols());
    Status status = check_unused();
    for (Index i = 0; i < k_ * outputs_ && status.ok(); ++i) {
      status = check_size("initial_weights", weights(i % k_, i / k_), i % k_);
    }
    for (Index i = 0; i < k_ * outputs_ && status.ok(); ++i) {
      to[i / k_][i % k_] = weights(i % k_, i / k_);
    }
    return status;
  }

  Status check_unused() const {
    if (n_steps() == 0) return {};
    return {"n_steps", "settings can change only before the first row",
            static_cast<double>(n_steps())};
  }

  // Two padded vectors, free between calls.
  double* scratch(Index which = 0) { return which == 0 ? x_.data() : next_x_.data(); }

 private:
  Derived& self() { return static_cast<Derived&>(*this); }
  [[nodiscard]] const Derived& self() const { return static_cast<const Derived&>(*this); }

  template <class T>
  static Index size_of(const T& value) {
    if constexpr (std::is_arithmetic_v<T>) {
      return 1;
    } else {
      return value.rows() == 1 || value.cols() == 1 ? value.size() : -value.size();
    }
  }

  // The numbers of `value`, in place if they are contiguous doubles, else evaluated into `spare`.
  template <class T>
  static LSTD_INLINE const double* contiguous(const T& value, double* spare) {
    if constexpr (std::is_arithmetic_v<T>) {
      *spare = static_cast<double>(value);
    } else if constexpr (kIsDense<T>) {
      if constexpr ((T::Flags & Eigen::DirectAccessBit) != 0 && T::IsVectorAtCompileTime &&
                    std::is_same_v<typename T::Scalar, double>) {
        if (value.innerStride() == 1) return value.data();
      }
      using Plain = Eigen::Matrix<double, T::RowsAtCompileTime, T::ColsAtCompileTime>;
      Eigen::Map<Plain>(spare, value.rows(), value.cols()).noalias() =
          value.matrix().template cast<double>();
    } else {
      std::fill_n(spare, value.size(), 0.0);
      for (Index outer = 0; outer < value.outerSize(); ++outer) {
        for (Eigen::InnerIterator<T> entry(value, outer); entry; ++entry) {
          spare[entry.row() + entry.col()] = static_cast<double>(entry.value());
        }
      }
    }
    return spare;
  }

  Index k_;
  Index outputs_;
  int threads_ = 1;
  Line<K> x_;
  Line<K> next_x_;
  Line<M> reward_;
};

}  // namespace detail
}  // namespace lstd
