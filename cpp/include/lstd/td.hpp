// TD(λ), at O(k) a row. With δ = reward + g wᵀnext_x - wᵀx, step size α and y = g_previous λ z:
//
//     accumulating   z <- rho (y + x)                       w <- w + α δ z
//     normalized     z <- rho (y + x / (ε + xᵀx))           w <- w + α δ z
//     true_online    z <- rho (y + α (1 - rho yᵀx) x)       w <- w + δ z + (wᵀx - v)(z - α rho x)
//
// where v is the previous row's wᵀnext_x. If episodic, each trajectory collects its changes to w,
// and applies them when it ends.
#pragma once

#include <cmath>
#include <lstd/detail/learner.hpp>

namespace lstd {

namespace detail {
template <int K>
class TDSnapshot;
}

template <int K = Dynamic>
class TD : public detail::Learner<TD<K>, K, 1> {
  using Base = detail::Learner<TD, K, 1>;
  friend Base;
  friend detail::TDSnapshot<K>;

 public:
  explicit TD(const TDOptions& options) : TD(K, options) {}
  TD(Index k, const TDOptions& options)
      : Base(checked(k, options), 1),
        options_(options),
        trajectories_(k, options.gamma, options.lambda),
        weights_(1, k),
        initial_(1, k),
        spare_trace_(k) {}

  // What the constructor would throw.
  static Status check_settings(Index k, const TDOptions& options) {
    return detail::first_failure(options.check(), Base::check_shape(k, 1));
  }

  // Before the first row only.
  template <class Vector>
  Status set_initial_weights(const Vector& weights) {
    const Status status = this->take_initial_weights(weights, initial_);
    if (status.ok()) weights_ = initial_;
    return status;
  }

  // Learns from the rows before the first bad or diverging one, and reports that one.
  Status try_learn(const Rows<Dense>& rows, Tracked tracked = {}) {
    return detail::with_width<K>(this->n_features(), [&](auto width) {
      if (!is_accumulating_online() || rows.has_options() || rows.stream || tracked.weights) {
        return this->learn_dense(width, rows, tracked);
      }
      if (rows.terminated || rows.truncated)
        return this->template learn_plain<true>(width, rows, tracked.values);
      return this->template learn_plain<false>(width, rows, tracked.values);
    });
  }

  Status try_learn_one(Rows<Dense> row, Tracked tracked) {
    row.count = 1;
    return try_learn(row, tracked);
  }

  Status try_learn(const Rows<Sparse>& rows, Tracked tracked = {}) {
    if (is_accumulating_online() && (options_.lambda == 0 || !rows.rho))
      return learn_sparse(rows, tracked);
    return detail::each_expanded(rows, this->n_features(), 1, this->scratch(0), this->scratch(1),
                                 [&](Index t, const Rows<Dense>& row) {
                                   return try_learn(row, tracked.from(t, this->n_features(), 1));
                                 });
  }

  template <class Features>
  Status try_learn(const Rows<Features>& rows, Tracked tracked = {}) {
    return detail::each_dense_run(rows, this->n_features(), [&](Index t, const Rows<Dense>& run) {
      return try_learn(run, tracked.from(t, this->n_features(), 1));
    });
  }

  [[nodiscard]] const TDOptions& options() const { return options_; }
  [[nodiscard]] const auto& trajectories() const { return trajectories_; }

 private:
  static constexpr std::int64_t kKind = 2;
  static constexpr double kEpsilon = 1e-12;
  // A TD error this many times every reward and initial value so far is divergence.
  static constexpr double kRunaway = 1e12;

  struct State : detail::Trajectory<K> {
    explicit State(Index k) : detail::Trajectory<K>(k), changes(k) {}

    detail::Line<K> changes;
    double next_value = 0;
  };

  static Index checked(Index k, const TDOptions& options) {
    detail::require(check_settings(k, options));
    return k;
  }

  [[nodiscard]] bool is_accumulating_online() const {
    return options_.rule == Rule::accumulating && !options_.episodic;
  }

  // The usual case, in one pass a row. The new z is written beside the old one until the row is
  // known to be good, and the change to w waits for the next row's pass. That also lets one step
  // follow from the last without waiting for a sum across a register:
  //     α δ = α reward + w_oldᵀe + pending zᵀe,      e = α (g next_x - x).
  template <bool HasEnds, Index N>
  LSTD_NOINLINE Status learn_plain(detail::Width<N> width, const Rows<Dense>& input,
                                   double* values) {
    using detail::splat, detail::Vec;
    Rows<Dense> rows = input.without_options();
    rows.stream = {};
    if (!HasEnds) rows.terminated = rows.truncated = {};
    const double alpha = options_.step_size;
    const Vec alpha_gamma = splat(alpha * options_.gamma);
    const double usual_decay = options_.gamma * options_.lambda;
    detail::Held<N> w;
    detail::Held<N> new_z;
    w.take(weights_[0]);
    new_z.take(spare_trace_.data());
    double decay = trajectories_[0].discount * options_.lambda;  // unless the row is cut
    double pending = 0;                                          // w still lacks pending z
    Vec value = splat(0);
    Vec error = splat(0);
    Vec overlap = splat(0);

    const auto inspect = [&](Index j, const detail::Held<N>& trace, Vec x, Vec next_x)
                             LSTD_INLINE_LAMBDA {
                               const Vec z = trace[j];
                               const Vec old = w[j];
                               const Vec e = fma(alpha_gamma, next_x, splat(-alpha) * x);
                               const Vec moved = fma(splat(pending), z, old);
                               error = fma(old, e, error);
                               overlap = fma(z, e, overlap);
                               value = fma(moved, x, value);
                               new_z.set(j, fma(splat(decay), z, x));
                               w.set(j, moved);
                             };
    const auto learn = [&](Index t, const detail::Step& step, State& /*state*/, detail::Held<N>& z,
                           const double* x, const double* next_x) LSTD_INLINE_LAMBDA {
      const double change = sum(error) + (alpha * rows.reward[t] + pending * sum(overlap));
      if (LSTD_UNLIKELY(!is_tame(rows.reward[t], change, alpha))) {
        const Status status =
            check_runaway(change / alpha, alpha, initial_size(x) + initial_size(next_x));
        if (!status.ok()) return status;
      }
      if (values) values[t] = sum(value);
      if (LSTD_UNLIKELY(step.cuts)) {
        width.each_unpadded([&](Index j, auto read) LSTD_INLINE_LAMBDA { new_z.set(j, read(x)); });
      }
      z.trade(new_z);
      decay = step.ends ? 0 : usual_decay;
      pending = change;
      value = error = overlap = splat(0);
      // Nothing is squared here, so a trace takes many rows to go from tiny to subnormal.
      if (LSTD_UNLIKELY((t & 31) == 0)) detail::drop_tiny_entries(width, z);
      return Status{};
    };
    const Status status = trajectories_.advance(width, rows, 1, learn, inspect);
    w.release();
    detail::Line<K>& trace = trajectories_[0].trace;
    if (new_z.home() == trace.data()) detail::copy(width, spare_trace_.data(), trace.data());
    // A refused row was still inspected, which leaves nothing pending.
    if (status.ok()) add_scaled(width, pending, trace.data(), weights_[0]);
    return status;
  }

  template <Index N>
  LSTD_NOINLINE Status learn_dense(detail::Width<N> width, const Rows<Dense>& input,
                                   const Tracked tracked) {
    using detail::load, detail::splat, detail::Vec;
    const Rows<Dense> rows = input;
    const Rule rule = options_.rule;
    const bool episodic = options_.episodic;
    const double step_size = options_.step_size;
    double* w = weights_[0];

    const auto learn = [&](Index t, const detail::Step& step, State& state, detail::Held<N>& z,
                           const double* x, const double* next_x) LSTD_INLINE_LAMBDA {
      const double alpha = rows.step_size.get(t, step_size);
      double* changes = state.changes.data();
      // A cut applies the collected changes, after the prediction and before learning.
      const bool applies = episodic && step.cuts;
      Vec value = splat(0);
      Vec error = splat(0);  // δ - reward
      Vec overlap = splat(0);
      width.each_unpadded([&](Index j, auto read) LSTD_INLINE_LAMBDA {
        const Vec here = read(x);
        const Vec weight = applies ? load(w + j) + load(changes + j) : load(w + j);
        value = fma(load(w + j), here, value);
        error = fma(weight, fma(splat(step.discount), read(next_x), splat(0) - here), error);
        overlap = fma(rule == Rule::normalized ? here : z[j], here, overlap);
      });
      const double delta = rows.reward[t] + sum(error);
      if (const Status status = detail::check_trace(width, step, z, x); !status.ok()) return status;
      if (LSTD_UNLIKELY(!is_tame(rows.reward[t], delta))) {
        const Status status = check_runaway(delta, alpha, initial_size(x) + initial_size(next_x));
        if (!status.ok()) return status;
      }
      if (tracked.values) tracked.values[t] = sum(value);
      if (applies) apply_changes(state);

      double entering = step.rho;  // z <- rho decay z + entering x
      double along_z = alpha * delta;
      double along_x = 0;
      if (rule == Rule::normalized) entering /= kEpsilon + sum(overlap);
      if (rule == Rule::true_online) {
        entering *= alpha * (1 - step.rho * step.decay * sum(overlap));
        const double shift = step.decay == 0 ? 0 : sum(value) - state.next_value;
        along_z = delta + shift;
        along_x = -alpha * step.rho * shift;
        detail::dot_rows(width, next_x, 0, 1, weights_[0], &state.next_value, 1);
      }
      width.each_unpadded([&](Index j, auto read) LSTD_INLINE_LAMBDA {
        const Vec here = read(x);
        const Vec decayed = fma(splat(step.rho * step.decay), z[j], splat(entering) * here);
        const Vec eligible = zero_below(decayed, detail::kSmallestTrace);
        z.set(j, eligible);
        double* target = (episodic ? changes : w) + j;
        store(target, fma(splat(along_z), eligible, fma(splat(along_x), here, load(target))));
      });
      if (episodic && step.ends) apply_changes(state);
      if (tracked.weights) std::copy_n(w, width.k, tracked.weights + t * width.k);
      return Status{};
    };
    return trajectories_.advance(width, rows, 1, learn);
  }

  Status learn_sparse(const Rows<Sparse>& rows, Tracked tracked) {
    using detail::load, detail::splat;
    const Index k = this->n_features();
    double* w = weights_[0];
    const auto learn = [&](Index t, const detail::Step& step, State& state, bool /*repeats*/) {
      const double alpha = rows.step_size.get(t, options_.step_size);
      const double value = rows.x.dot(t, w);
      const double ahead = step.discount == 0 ? 0 : step.discount * rows.next_x.dot(t, w);
      const double delta = rows.reward[t] + ahead - value;
      if (!is_tame(rows.reward[t], delta)) {
        rows.x.expand(t, k, this->scratch());
        double size = initial_size(this->scratch());
        if (step.discount != 0) rows.next_x.expand(t, k, this->scratch());
        size += initial_size(this->scratch());
        if (const Status status = check_runaway(delta, alpha, size); !status.ok()) return status;
      }
      if (options_.lambda != 0) {
        double* z = state.trace.data();
        detail::Width<>{k}.each([=, decay = splat(step.decay),
                                 change = splat(alpha * delta)](Index j) LSTD_INLINE_LAMBDA {
          const detail::Vec decayed = zero_below(decay * load(z + j), detail::kSmallestTrace);
          store(z + j, decayed);
          store(w + j, fma(change, decayed, load(w + j)));
        });
        rows.x.add_to(t, 1, z);
      }
      rows.x.add_to(t, alpha * step.rho * delta, w);
      if (tracked.values) tracked.values[t] = value;
      if (tracked.weights) std::copy_n(w, k, tracked.weights + t * k);
      return Status{};
    };
    return trajectories_.advance_sparse(rows, 1, learn);
  }

  // `delta` is the TD error times `scale`.
  LSTD_INLINE bool is_tame(double reward, double delta, double scale = 1) {
    if (LSTD_UNLIKELY(std::abs(reward) > largest_target_)) largest_target_ = std::abs(reward);
    return std::abs(delta) <= scale * kRunaway * largest_target_;
  }

  // The most that the initial weights can have contributed to a value.
  [[nodiscard]] LSTD_NOINLINE double initial_size(const double* x) const {
    double size = 0;
    for (Index j = 0; j < this->n_features(); ++j) size += std::abs(initial_[0][j] * x[j]);
    return size;
  }

  Status check_runaway(double delta, double alpha, double initial) {
    largest_target_ = std::max(largest_target_, initial);
    if (std::abs(delta) <= kRunaway * largest_target_) return {};
    return {"step_size", "the weights have diverged; try a smaller step size", alpha, 0};
  }

  void apply_changes(State& state) {
    const detail::Width<> width{this->n_features()};
    detail::add_scaled(width, 1, state.changes.data(), weights_[0]);
    std::fill_n(state.changes.data(), width.size(), 0.0);
  }

  const detail::Grid<1, K>& current_weights() { return weights_; }

  void end_streams(const std::int64_t* stream) {
    trajectories_.end(stream, [&](Index slot) { apply_changes(trajectories_[slot]); });
  }

  void write(detail::Writer& out) const {
    const Index k = this->n_features();
    out.integers(k, options_.rule, options_.episodic);
    out.reals(options_.gamma, options_.lambda, options_.step_size, largest_target_);
    out.line(initial_[0], k);
    out.line(weights_[0], k);
    detail::write_trajectories(out, trajectories_, k, [&](const State& state) {
      out.reals(state.next_value);
      out.line(state.changes.data(), k);
    });
  }

  static Status read(detail::Reader& in, std::optional<TD>& restored) {
    const auto k = static_cast<Index>(in.integer());
    TDOptions options;
    options.rule = static_cast<Rule>(in.integer());
    options.episodic = in.integer() != 0;
    options.gamma = in.real();
    options.lambda = in.real();
    options.step_size = in.real();
    if (!in.holds(static_cast<double>(k))) return in.damaged();
    if (const Status status = check_settings(k, options); !status.ok()) return status;
    TD& td = restored.emplace(k, options);
    td.largest_target_ = in.real();
    in.line(td.initial_[0], k);
    in.line(td.weights_[0], k);
    return detail::read_trajectories(in, td.trajectories_, k, [&](State& state) {
      state.next_value = in.real();
      in.line(state.changes.data(), k);
    });
  }

  TDOptions options_;
  detail::Trajectories<K, State> trajectories_;
  detail::Grid<1, K> weights_;
  detail::Grid<1, K> initial_;
  detail::Line<K> spare_trace_;
  double largest_target_ = 0;
};

}  // namespace lstd
