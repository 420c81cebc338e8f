// Streaming LSTD(λ). For a row with discount g, importance ratio rho and forgetting μ:
//
//     z <- rho (g_previous λ z + x)
//     A <- μ A + z (x - g next_x)ᵀ
//     b <- μ b + z reward
//     weights = (A + c g z next_xᵀ + R)⁻¹ (b + R initial_weights)
//
// with c = 0 (Boyan), 1 (Uncorrected) or λ (Mixed), and one such term for each open trajectory.
//
// Invariant: the History is the truth, and the Follower a cache of its solution. So rows that
// nobody reads cost one matrix product, and reading after every row costs O(k²) a row.
#pragma once

#include <lstd/detail/follower.hpp>
#include <lstd/detail/learner.hpp>
#include <lstd/detail/split.hpp>

namespace lstd {

// K features and M outputs, each a count or Dynamic. With both fixed, one stream uses no heap.
// Reading updates the cache, so it is not const, and one estimator serves one thread at a time.
template <int K = Dynamic, int M = K == Dynamic ? Dynamic : 1>
class Estimator : public detail::Learner<Estimator<K, M>, K, M> {
  static_assert(K == Dynamic || M != Dynamic, "a fixed K needs a fixed number of outputs");
  using Base = detail::Learner<Estimator, K, M>;
  using Team = detail::Team;
  friend Base;

 public:
  using Square = Eigen::Matrix<double, K, K>;
  using Weights = Eigen::Matrix<double, K, M>;

  explicit Estimator(const Options& options) : Estimator(K, options) {}
  Estimator(Index k, const Options& options)
      : Base(checked(k, options), options.outputs),
        history_(k, options),
        follower_(k, options.outputs) {}

  // What the constructor would throw.
  static Status check_settings(Index k, const Options& options) {
    constexpr Index kMostFeatures = 1 << 24;  // so that sizes in bytes cannot overflow
    return detail::first_failure(options.check(), Base::check_shape(k, options.outputs),
                                 detail::check_count("the number of features", k, kMostFeatures));
  }

  // One ridge for each feature, in place of Options::ridge. Before the first row only.
  template <class Vector>
  Status set_ridge(const Vector& ridge) {
    const Status status = detail::first_failure(this->check_unused(), check_ridge(ridge));
    if (!status.ok()) return status;
    for (Index j = 0; j < ridge.size(); ++j) history_.prior.ridge[j] = ridge(j);
    const double* ridges = history_.prior.ridge.data();
    history_.options.ridge = *std::max_element(ridges, ridges + ridge.size());
    history_.forgetting = {options().forgetting, options().ridge > 0};
    follower_.stop();
    return {};
  }

  // k × outputs. Before the first row only.
  template <class Matrix>
  Status set_initial_weights(const Matrix& weights) {
    follower_.stop();
    return this->take_initial_weights(weights, history_.prior.weights);
  }

  // Learns from the rows before the first bad one, and reports that one.
  template <class Features>
  Status try_learn(const Rows<Features>& rows, Tracked tracked = {}) {
    Team team(this->threads());
    if constexpr (K == Dynamic) {
      const Index parts = detail::parts_to_track(team, history_, rows.count);
      if (tracked && parts > 1) {
        return detail::track_in_parts(
            team, parts, *this, rows, tracked,
            [](Estimator& own, auto&&... part) { return own.learn_in_order(part...); });
      }
    }
    return learn_in_order(team, rows, tracked);
  }

  // The same for exactly one row. At a fixed size it is inlined, so that what the caller leaves out
  // costs nothing. At any other it has a loop for each width, and is too long for that.
  LSTD_INLINE Status try_learn_one(const Rows<Dense>& row, Tracked tracked) {
    if constexpr (K != Dynamic) {
      return learn_one(row, tracked);
    } else {
      return [this](const Rows<Dense>& one, Tracked to)
                 LSTD_NOINLINE_LAMBDA { return learn_one(one, to); }(row, tracked);
    }
  }

  // A_method, without the ridge. The `write_` forms fill the caller's column-major memory.
  Square A() {
    return filled<Square>(this->n_features(), [&](double* to) { write_A(to); });
  }
  Weights b() {
    return filled<Weights>(this->n_outputs(), [&](double* to) { write_b(to); });
  }
  // (A_method + R)⁻¹. If that is singular: the inverse on an independent subset of the features,
  // and zero elsewhere.
  Square inverse() {
    return filled<Square>(this->n_features(), [&](double* to) { write_inverse(to); });
  }

  void write_A(double* to) {
    detail::Slots<detail::Correction<K>> corrections(this->n_features());
    history_.write_corrections(options().method, corrections);
    auto system = summed_system(corrections);
    system.ridge_weight = 0;
    write_columns(this->n_features(), to, [&](Index j, double* sum) { system.add_column(j, sum); });
  }

  void write_b(double* to) {
    sum_all();
    write_columns(this->n_outputs(), to, [&](Index output, double* sum) {
      history_.sums.add_column(this->n_features() + output, 1, sum);
    });
  }

  void write_inverse(double* to) {
    Team team(this->threads());
    const Index k = this->n_features();
    const auto& tableau = follower_.complete_tableau(team, history_);
    for (Index j = 0; j < k; ++j) {
      double* column = to + tableau.equation(j) * k;
      const double factor = tableau.active()[j] * current_weight();
      for (Index i = 0; i < k; ++i) column[i] = factor * tableau.active()[i] * tableau.entry(i, j);
    }
  }

  // The weights under another method and ridge, from the same sums.
  Weights solve(Method method) { return solve(method, ridge()); }
  Weights solve(Method method, double ridge) {
    return solve(method, Eigen::Matrix<double, K, 1>::Constant(this->n_features(), ridge));
  }
  template <class Vector>
  Weights solve(Method method, const Eigen::DenseBase<Vector>& ridge) {
    detail::require(check_ridge(ridge));
    const Index k = this->n_features();
    detail::Prior<K, M> prior = history_.prior;
    for (Index j = 0; j < k; ++j) prior.ridge[j] = ridge(j);
    detail::Slots<detail::Correction<K>> corrections(k);
    history_.write_corrections(method, corrections);
    sum_all();
    const detail::System<K, M> system{history_.width, this->n_outputs(), history_.sums, corrections,
                                      prior,          current_weight()};
    Team team(this->threads());
    return filled<Weights>(this->n_outputs(), [&](double* to) { detail::solve(team, system, to); });
  }

  // Adds the other's sums, with its open trajectories counted as truncated.
  void merge(const Estimator& other) { detail::require(try_merge(other)); }
  Status try_merge(const Estimator& other) {
    if (const Status status = check_mergeable(other); !status.ok()) return status;
    Team team(this->threads());
    follower_.stop();
    history_.merge(team, other.history_);
    return {};
  }

  [[nodiscard]] const Options& options() const { return history_.options; }
  [[nodiscard]] auto ridge() const { return view(history_.prior.ridge.data()); }
  [[nodiscard]] auto initial_weights(Index output = 0) const {
    return view(history_.prior.weights[output]);
  }
  [[nodiscard]] const auto& trajectories() const { return history_.trajectories; }
  // How often the solution was computed afresh from the sums.
  [[nodiscard]] std::int64_t refactorisations() const { return follower_.rebuilds; }
  // How many features the data and the ridge tell apart.
  Index rank() {
    Team team(this->threads());
    return follower_.complete_tableau(team, history_).rank();
  }
  // Whether feature j has been in any trace (and, under forgetting, not faded away).
  bool has_seen(Index j) {
    sum_all();
    return history_.sums.z_squares[j] > 0;
  }

 private:
  static constexpr std::int64_t kKind = 1;

  static Index checked(Index k, const Options& options) {
    detail::require(check_settings(k, options));
    return k;
  }

  template <class Vector>
  Status check_ridge(const Vector& ridge) const {
    if (ridge.size() != this->n_features()) return Base::wrong_size("ridge's size", ridge.size());
    Status status;
    for (Index j = 0; j < ridge.size() && status.ok(); ++j) {
      status = detail::check_nonnegative("ridge", ridge(j));
    }
    return status;
  }

  Status check_mergeable(const Estimator& other) const {
    const auto same = [](const char* name, auto ours, auto theirs) {
      if (ours == theirs) return Status{};
      return Status{name, "merging needs equal settings", static_cast<double>(theirs)};
    };
    const Options& ours = options();
    const Options& theirs = other.options();
    const double forgetting = std::min(ours.forgetting, theirs.forgetting);
    if (forgetting != 1) return {"forgetting", "sums that forget cannot be merged", forgetting};
    Status status = detail::first_failure(
        same("the other's number of features", this->n_features(), other.n_features()),
        same("the other's outputs", ours.outputs, theirs.outputs),
        same("the other's gamma", ours.gamma, theirs.gamma),
        same("the other's lambda", ours.lambda, theirs.lambda),
        same("the other's method", int(ours.method), int(theirs.method)));
    for (Index j = 0; j < this->n_features() && status.ok(); ++j) {
      status = same("the other's ridge", ridge()(j), other.ridge()(j));
      for (Index i = 0; i < ours.outputs && status.ok(); ++i) {
        status =
            same("the other's initial_weights", initial_weights(i)(j), other.initial_weights(i)(j));
      }
    }
    return status;
  }

  const detail::Grid<M, K>& current_weights() {
    if (!follower_.is_level(history_)) {
      Team team(this->threads());
      follower_.read(team, history_);
    }
    return follower_.weights();
  }

  void end_streams(const std::int64_t* stream) {
    Team team(this->threads());
    follower_.catch_up(team, history_);
    history_.trajectories.end(stream, [&](Index slot) { follower_.forget_trajectory(team, slot); });
  }

  LSTD_INLINE void begin(Team& team, Index count, Tracked tracked) {
    if (!tracked) {
      follower_.expect_unread(count);
    } else if (LSTD_UNLIKELY(!follower_.is_level(history_))) {
      follower_.read(team, history_);
    }
  }

  [[nodiscard]] LSTD_INLINE detail::Keep keep(Tracked tracked) const {
    if (tracked.values) return detail::Keep::predictions;
    return follower_.active() ? detail::Keep::inverse : detail::Keep::sums;
  }

  // How many of `count` rows fit in the epoch, after starting a new one if this one is full.
  LSTD_INLINE Index epoch_room(Team& team, Index count, bool tracked) {
    if (LSTD_UNLIKELY(history_.forgetting.room(history_.steps()) <= 0)) {
      follower_.stop();
      history_.start_epoch(team);
      if (tracked) follower_.read(team, history_);
    }
    return static_cast<Index>(
        std::min<std::int64_t>(count, history_.forgetting.room(history_.steps())));
  }

  LSTD_INLINE Status learn_one(Rows<Dense> row, Tracked tracked) {
    row.count = 1;
    Team team(this->threads());
    begin(team, 1, tracked);
    epoch_room(team, 1, bool(tracked));
    const Status status =
        detail::with_width<K>(this->n_features(), [&](auto width) LSTD_INLINE_LAMBDA {
          const Status staged = history_.template stage<false>(width, row, keep(tracked));
          if (tracked && staged.ok())
            follower_.follow_row(width, team, history_, history_.block.size - 1, tracked);
          return staged;
        });
    // Tracked rows are summed sooner. That costs nothing on average, and shortens the slow steps.
    constexpr Index kMostTracked = 32;
    if (LSTD_UNLIKELY(tracked ? history_.block.size >= kMostTracked : history_.block.is_full())) {
      follower_.catch_up(team, history_);
      history_.empty_block(team);
    }
    return status;
  }

  template <class Features>
  Status learn_in_order(Team& team, const Rows<Features>& rows, Tracked tracked) {
    begin(team, rows.count, tracked);
    for (Index first = 0, count = 0; first < rows.count; first += count) {
      count = epoch_room(team, rows.count - first, bool(tracked));
      const auto follow = [&](Index staged) {
        if (!tracked && !history_.block.is_full()) return;
        follower_.catch_up(team, history_,
                           tracked.from(first + staged, this->n_features(), this->n_outputs()));
      };
      const Rows<Features> run = rows.slice(first, count);
      const Status status = follower_.active() ? history_.add(team, run, keep(tracked), follow)
                                               : sum_unread(team, run);
      if (!status.ok()) return detail::shifted(status, first);
    }
    return {};
  }

  template <class Features>
  Status sum_unread(Team& team, const Rows<Features>& rows) {
    if constexpr (K == Dynamic) {
      const Index parts = detail::parts_to_sum(team, history_, rows);
      if (parts > 1) return detail::sum_in_parts(team, parts, history_, rows);
    }
    return detail::sum_rows(team, history_, rows);
  }

  [[nodiscard]] double current_weight() const {
    return history_.forgetting.weight(history_.steps());
  }

  // Sums the whole block. The follower goes first, since it may need the sums as of an earlier row.
  void sum_all() {
    Team team(this->threads());
    follower_.catch_up(team, history_);
    history_.sum_through(team, history_.block.size);
  }

  detail::System<K, M> summed_system(const detail::Slots<detail::Correction<K>>& corrections) {
    sum_all();
    return history_.system(corrections, history_.steps());
  }

  // Stored column j, as add(j, sum) adds it up, in its true units.
  template <class Add>
  void write_columns(Index count, double* to, Add add) {
    const Index k = this->n_features();
    const double factor = 1 / current_weight();
    double* sum = this->scratch();
    for (Index j = 0; j < count; ++j) {
      std::fill_n(sum, history_.width.size(), 0.0);
      add(j, sum);
      for (Index i = 0; i < k; ++i) to[j * k + i] = factor * sum[i];
    }
  }

  template <class Matrix, class Fill>
  Matrix filled(Index columns, Fill fill) const {
    Matrix matrix;
    matrix.resize(this->n_features(), columns);
    fill(matrix.data());
    return matrix;
  }

  [[nodiscard]] auto view(const double* line) const {
    return Eigen::Map<const Eigen::Matrix<double, K, 1>>(line, this->n_features());
  }

  void write(detail::Writer& out) {
    sum_all();
    history_.write(out, this->scratch());
    out.integers(follower_.rebuilds);
  }

  static Status read(detail::Reader& in, std::optional<Estimator>& restored) {
    Options options;
    const Index k = detail::History<K, M>::read_settings(in, options);
    const auto size = static_cast<double>(k);
    if (!in.holds(size * (size + static_cast<double>(options.outputs)))) return in.damaged();
    if (const Status status = check_settings(k, options); !status.ok()) return status;
    const Status status = restored.emplace(k, options).history_.read(in);
    restored->follower_.rebuilds = in.integer();
    return status;
  }

  detail::History<K, M> history_;
  detail::Follower<K, M> follower_;
};

}  // namespace lstd
