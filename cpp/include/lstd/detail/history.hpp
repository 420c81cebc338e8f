// Everything that has been learned: the sums, and the block of rows on their way into them.
//
// Invariant: A = (sums + rows [summed, size) of the block) / forgetting.weight(steps), and between
// calls the block has room.
#pragma once

#include <lstd/detail/bytes.hpp>
#include <lstd/detail/forgetting.hpp>
#include <lstd/detail/system.hpp>
#include <lstd/detail/trajectories.hpp>

namespace lstd::detail {

// What a staged row is needed for. Each includes those before it.
enum class Keep : std::uint8_t { sums, inverse, predictions };

template <Index K, Index M>
class History {
 public:
  History(Index k, const Options& settings)
      : width{k},
        options(settings),
        correction(settings.correction(settings.method)),
        trajectories(k, settings.gamma, settings.lambda),
        block(k, settings.outputs),
        sums(k, settings.outputs),
        forgetting(settings.forgetting, settings.ridge > 0),
        prior(k, settings.outputs),
        expanded_(2, k) {
    std::fill_n(prior.ridge.data(), k, settings.ridge);
  }

  Width<> width;
  Options options;
  double correction;  // the c of the method
  Trajectories<K> trajectories;
  Block<K, M> block;
  Sums<K, M> sums;
  Forgetting forgetting;
  Prior<K, M> prior;

  [[nodiscard]] std::int64_t steps() const { return trajectories.counts.steps; }
  [[nodiscard]] Index outputs() const { return M == Dynamic ? options.outputs : M; }

  // Learns rows up to the first bad one, a block at a time. Calls staged(first) when the rows from
  // `first` on have reached the block, and before it is summed.
  template <class Features, class Staged>
  Status add(Team& team, const Rows<Features>& rows, Keep keep, Staged staged) {
    const auto by_blocks = [&](Index offset, const auto& run) {
      for (Index first = 0, count = 0; first < run.count; first += count) {
        count = std::min(run.count - first, block.capacity - block.size);
        const Status status = stage_many(run.slice(first, count), keep);
        staged(offset + first);
        if (block.is_full()) empty_block(team);
        if (!status.ok()) return shifted(status, first);
      }
      return Status{};
    };
    if constexpr (std::is_same_v<Features, Sparse>) {
      return by_blocks(0, rows);
    } else {
      return each_dense_run(rows, width.k, by_blocks);
    }
  }

  // Moves rows into the block, which has room, up to the first bad one:
  //     z <- rho (g_previous λ z + x),      d = x - g next_x.
  // Plain says that there is one output and no forgetting.
  template <bool Plain, Index N>
  LSTD_INLINE Status stage(Width<N> wide, const Rows<Dense>& rows, Keep keep) {
    Block<K, M>& to = block;
    const Index m = Plain ? 1 : outputs();
    const double c = keep == Keep::sums ? 0 : correction;
    // z, d and the reward each take the root of the row's weight.
    const bool forgets = !Plain && LSTD_UNLIKELY(options.forgetting != 1);
    const double growth = forgets ? 1 / std::sqrt(options.forgetting) : 1;
    double root = forgets ? std::sqrt(forgetting.weight(steps() + 1)) : 1;
    const Column<double> reward = rows.reward;
    const Index d_stride = to.d.stride();
    Index at = to.size;
    double* z = to.z[at];
    double* d = to.d[at];

    const auto learn = [&](Index t, const Step& step, Trajectory<K>& /*state*/, Held<N>& trace,
                           const double* x, const double* next_x) LSTD_INLINE_LAMBDA {
      if (const Status status = check_trace(wide, step, trace, x); !status.ok()) return status;
      wide.each_unpadded([&](Index j, auto read) LSTD_INLINE_LAMBDA {
        const Vec here = read(x);
        const Vec next = read(next_x);
        const Vec decayed = fma(splat(step.rho * step.decay), trace[j], splat(step.rho) * here);
        const Vec eligible = zero_below(decayed, kSmallestTrace);
        trace.set(j, N == Dynamic ? eligible : decayed);  // a short one would wait for that
        store(z + j, splat(root) * eligible);
        store(d + j, splat(root) * fma(splat(-step.discount), next, here));
      });
      for (Index i = 0; i < m; ++i) d[wide.k + i] = root * (&reward[t])[i];
      if (keep != Keep::sums) {
        double* kept_x = to.x[at];
        double* ahead = to.ahead[at];
        wide.each_unpadded([&](Index j, auto read) LSTD_INLINE_LAMBDA {
          if (keep == Keep::predictions) store(kept_x + j, read(x));
          if (c != 0) store(ahead + j, splat(root * c * step.discount) * read(next_x));
        });
        to.slot[at] = step.ends ? ~step.slot : step.slot;
      }
      ++at;
      z += wide.stride();
      d += d_stride;
      root *= growth;
      return Status{};
    };
    const Status status = trajectories.advance(wide, rows, m, learn);
    to.size = at;
    return status;
  }

  void sum_through(Team& team, Index last) {
    if (last <= summed_) return;
    sums.add(team, block, summed_, last);
    summed_ = last;
  }

  LSTD_NOINLINE void empty_block(Team& team) {
    sum_through(team, block.size);
    block.size = summed_ = 0;
  }

  LSTD_NOINLINE void start_epoch(Team& team) {
    empty_block(team);
    sums.scale(1 / forgetting.weight(steps()));
    forgetting.epoch = steps();
  }

  void merge(Team& team, const History& other) {
    empty_block(team);
    sums.add(other.sums);
    sums.add(team, other.block, other.summed_, other.block.size);
    Counts theirs = other.trajectories.counts;
    theirs.ended += other.trajectories.count_open();
    trajectories.counts.add(theirs);
  }

  // Takes over the sums and trajectories of `later`, which went on from here when its counts were
  // `before`. Both blocks must be empty.
  void append(History& later, const Counts& before) {
    sums.add(later.sums);
    Counts counts = trajectories.counts;
    counts.add(later.trajectories.counts);
    counts.add(before, -1);
    trajectories = std::move(later.trajectories);
    trajectories.counts = counts;
  }

  // The corrections of all open trajectories under `method`.
  void write_corrections(Method method, Slots<Correction<K>>& corrections) const {
    const double c = options.correction(method);
    if (c != 0) corrections.grow_to(trajectories.slots());
    for (Index slot = 0; slot < corrections.size(); ++slot) {
      const Trajectory<K>& state = trajectories[slot];
      Correction<K>& term = corrections[slot];
      term.included = c * state.discount != 0;
      if (!term.included) continue;
      const double root = std::sqrt(forgetting.weight(state.step));
      set_scaled(width, root, state.trace.data(), term.u.data());
      set_scaled(width, root * c * state.discount, state.next_x.data(), term.v.data());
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
    for (Index j = 0; j < k + outputs(); ++j) in.line(sums.recent_column(j), k);
    in.line(sums.z_squares.data(), k);
    in.line(sums.d_squares.data(), k);
    return read_trajectories(in, trajectories, k, [](Trajectory<K>& /*state*/) {});
  }

 private:
  // `stage` for many rows, in a loop compiled for their width and kind.
  Status stage_many(const Rows<Dense>& rows, Keep keep) {
    const bool plain = outputs() == 1 && options.forgetting == 1 && !rows.has_options();
    return with_width<K>(width.k, [&](auto wide) LSTD_NOINLINE_LAMBDA {
      if (!plain) return this->template stage<false>(wide, rows, keep);
      if (keep != Keep::sums) return this->template stage<true>(wide, rows.without_options(), keep);
      return this->template stage<true>(wide, rows.without_options(), Keep::sums);
    });
  }

  Status stage_many(const Rows<Sparse>& rows, Keep keep) {
    return each_expanded(
        rows, width.k, outputs(), expanded_[0], expanded_[1],
        [&](Index /*t*/, const Rows<Dense>& row) { return stage_many(row, keep); });
  }

  Grid<if_fixed(K, 2), K> expanded_;  // a sparse row's x and next_x
  Index summed_ = 0;
};

}  // namespace lstd::detail
