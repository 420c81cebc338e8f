// Everything that has been learned: the sums, and the block of rows on their way into them.
//
// Invariant: A = (sums + rows [summed, size) of the block) / forgetting.weight(steps).
#pragma once

#include <lstd/detail/bytes.hpp>
#include <lstd/detail/forgetting.hpp>
#include <lstd/detail/system.hpp>
#include <lstd/detail/trajectories.hpp>

namespace lstd::detail {

template <Index K, Index M>
class History {
 public:
  History(Index k, const Options& settings)
      : width{k},
        options(settings),
        trajectories(k, settings.gamma, settings.lambda),
        block(k, settings.outputs),
        sums(k, settings.outputs),
        forgetting(settings.forgetting, settings.ridge > 0),
        prior(k, settings.outputs) {
    std::fill_n(prior.ridge.data(), k, settings.ridge);
  }

  Width<> width;
  Options options;
  Trajectories<K> trajectories;
  Block<K, M> block;
  Sums<K, M> sums;
  Forgetting forgetting;
  Prior<K, M> prior;

  [[nodiscard]] std::int64_t steps() const { return trajectories.counts.steps; }
  [[nodiscard]] Index outputs() const { return M == Dynamic ? options.outputs : M; }

  // Moves rows into the block, which must have room, up to the first bad one:
  //     z <- rho (g_previous λ z + x),      d = x - g next_x.
  // `followed` also keeps what the recursive inverse needs, and `keep_x` what predictions need.
  template <Index N>
  Status stage(Width<N> wide, const Rows<Dense>& input, bool followed, bool keep_x) {
    const Rows<Dense> rows = input;  // a local copy, which the stores below cannot alias
    const Index m = outputs();
    const double c = followed ? options.correction(options.method) : 0;
    // z, d and the reward each take the root of the row's weight.
    const bool forgets = options.forgetting != 1;
    const double growth = forgets ? 1 / std::sqrt(options.forgetting) : 1;
    double root = forgets ? std::sqrt(forgetting.weight(steps() + 1)) : 1;
    Index at = block.size;

    const auto learn = [&](Index t, const Step& step, Trajectory<K>& state, const double* x,
                           const double* next_x) LSTD_INLINE_LAMBDA {
      double* trace = state.trace.data();
      double* expected = state.next_x.data();
      if (const Status status = check_trace(wide, step, trace, x); !status.ok()) return status;
      double* z = block.z[at];
      double* d = block.d[at];
      wide.each_unpadded([&](Index j, auto read) LSTD_INLINE_LAMBDA {
        const Vec here = read(x);
        const Vec next = read(next_x);
        const Vec decayed =
            fma(splat(step.rho * step.decay), load(trace + j), splat(step.rho) * here);
        const Vec eligible = zero_below(decayed, kSmallestTrace);
        store(trace + j, eligible);
        store(expected + j, next);
        store(z + j, splat(root) * eligible);
        store(d + j, splat(root) * fma(splat(-step.discount), next, here));
        if (keep_x) store(block.x[at] + j, here);
      });
      d[wide.k] = root * rows.reward[t];
      for (Index i = 1; i < m; ++i) d[wide.k + i] = root * (&rows.reward[t])[i];
      if (c != 0) {
        set_scaled(wide, root * c * step.discount, expected, block.ahead[at]);
        block.slot[at] = step.ends ? ~step.slot : step.slot;
      }
      ++at;
      root *= growth;
      return Status{};
    };
    const Status status = trajectories.advance(wide, rows, m, learn);
    block.size = at;
    return status;
  }

  // Sums sparse rows with λ = 0 directly, up to the first bad one. The block must be empty.
  Status sum_traceless(Team& team, const Rows<Sparse>& rows) {
    double weight = forgetting.weight(steps());
    return trajectories.advance_traceless(
        rows, outputs(), block.x[0], [&](Index t, const Step& step, Trajectory<K>& /*state*/) {
          for (Index e = rows.x.begin(t); step.rho > 1 && e < rows.x.end(t); ++e) {
            if (std::abs(rows.x.values[e]) * step.rho > kLargestTrace) return trace_overflow(step);
          }
          weight /= options.forgetting;
          sums.add(rows, t, weight, step.rho, step.discount);
          (void)team;
          return Status{};
        });
  }

  void sum_through(Team& team, Index last) {
    if (last <= summed_) return;
    sums.add(team, block, summed_, last);
    summed_ = last;
  }

  void empty_block(Team& team) {
    sum_through(team, block.size);
    block.size = summed_ = 0;
  }

  void start_epoch(Team& team) {
    empty_block(team);
    sums.scale(1 / forgetting.weight(steps()));
    forgetting.epoch = steps();
  }

  void merge(Team& team, const History& other) {
    empty_block(team);
    sums.add(other.sums);
    sums.add(team, other.block, other.summed_, other.block.size);
    const Counts theirs = other.trajectories.counts;
    Counts& counts = trajectories.counts;
    counts.steps += theirs.steps;
    counts.terminated += theirs.terminated;
    counts.truncated += theirs.truncated;
    counts.ended += theirs.ended + other.trajectories.count_open();
    counts.cut += theirs.cut;
  }

  // The corrections of all open trajectories under `method`.
  void write_corrections(Method method, Slots<Correction<K>>& corrections) const {
    const double c = options.correction(method);
    if (c != 0) corrections.grow_to(trajectories.slots());
    for (Index slot = 0; slot < corrections.size(); ++slot) {
      const Trajectory<K>& state = trajectories[slot];
      Correction<K>& correction = corrections[slot];
      correction.included = c * state.discount != 0;
      if (!correction.included) continue;
      const double root = std::sqrt(forgetting.weight(state.step));
      set_scaled(width, root, state.trace.data(), correction.u.data());
      set_scaled(width, root * c * state.discount, state.next_x.data(), correction.v.data());
    }
  }

  // The equations of the rows summed so far, which end at `step`.
  [[nodiscard]] System<K, M> system(const Slots<Correction<K>>& corrections,
                                    std::int64_t step) const {
    return {width, outputs(), sums, corrections, prior, forgetting.ridge_weight(step)};
  }

  // The block must be summed. `column` is scratch for one padded vector.
  void write(Writer& out, double* column) const {
    const Index k = width.k;
    out.integers(k, outputs(), options.method);
    out.reals(options.gamma, options.lambda, options.forgetting, options.ridge);
    out.integers(forgetting.epoch);
    out.line(prior.ridge.data(), k);
    for (Index output = 0; output < outputs(); ++output) out.line(prior.weights[output], k);
    for (Index j = 0; j < k + outputs(); ++j) {
      if (!out.counting()) {
        std::fill_n(column, width.size(), 0.0);
        sums.add_column(j, 1, column);
      }
      out.line(column, k);
    }
    out.line(sums.z_squares.data(), k);
    out.line(sums.d_squares.data(), k);
    write_trajectories(out, trajectories, k, [](const Trajectory<K>& /*state*/) {});
  }

  // Returns k.
  static Index read_settings(Reader& in, Options& settings) {
    const auto k = static_cast<Index>(in.integer());
    settings.outputs = static_cast<Index>(in.integer());
    settings.method = static_cast<Method>(in.integer());
    settings.gamma = in.real();
    settings.lambda = in.real();
    settings.forgetting = in.real();
    settings.ridge = in.real();
    return k;
  }

  // What follows the settings, into a new History.
  Status read(Reader& in) {
    const Index k = width.k;
    forgetting.epoch = in.integer();
    in.line(prior.ridge.data(), k);
    for (Index output = 0; output < outputs(); ++output) in.line(prior.weights[output], k);
    for (Index j = 0; j < k + outputs(); ++j) in.line(sums.fresh_column(j), k);
    in.line(sums.z_squares.data(), k);
    in.line(sums.d_squares.data(), k);
    return read_trajectories(in, trajectories, k, [](Trajectory<K>& /*state*/) {});
  }

 private:
  Index summed_ = 0;
};

}  // namespace lstd::detail
