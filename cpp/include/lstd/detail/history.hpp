// Everything that has been learned: the sums, and the block of rows on their way into them.
//
// Invariant: A = (sums + rows [summed, size) of the block) / forgetting.weight(steps).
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

  // Moves rows into a block that has room, up to the first bad one:
  //     z <- rho (g_previous λ z + x),      d = x - g next_x.
  // Plain says that there is one output and no forgetting.
  template <bool Plain, Index N>
  LSTD_INLINE Status stage(Width<N> wide, const Rows<Dense>& rows, Block<K, M>& to, Keep keep) {
    const Index m = Plain ? 1 : outputs();
    const double c = keep == Keep::sums ? 0 : options.correction(options.method);
    // z, d and the reward each take the root of the row's weight.
    const bool forgets = !Plain && options.forgetting != 1;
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
        trace.set(j, eligible);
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

  // The same for many rows, in a loop compiled for their width and kind.
  Status stage_many(const Rows<Dense>& rows, Block<K, M>& to, Keep keep) {
    return with_width<K>(width.k, [&](auto wide) LSTD_NOINLINE_LAMBDA {
      if (!is_plain() || rows.has_options())
        return this->template stage<false>(wide, rows, to, keep);
      return this->template stage<true>(wide, rows.without_options(), to, keep);
    });
  }

  [[nodiscard]] bool is_plain() const { return outputs() == 1 && options.forgetting == 1; }

  // Sums sparse rows with λ = 0 directly, up to the first bad one. The block must be empty.
  Status sum_traceless(Team& team, const Rows<Sparse>& all) {
    Terms terms;
    const Index most = Terms::most_rows(width.k);
    Terms* sorter = K == Dynamic && Terms::worth_sorting(all, width.k) ? &terms : nullptr;
    double weight = forgetting.weight(steps());
    for (Index first = 0; first < all.count; first += most) {
      const Rows<Sparse> rows = all.slice(first, std::min(most, all.count - first));
      const auto learn = [&](Index t, const Step& step, Trajectory<K>& /*state*/) {
        for (Index e = rows.x.begin(t); step.rho > 1 && e < rows.x.end(t); ++e) {
          if (std::abs(rows.x.values[e]) * step.rho > kLargestTrace)
            return trace_overflow(step.rho);
        }
        weight /= options.forgetting;
        sums.add(rows, t, weight, step.rho, step.discount, sorter);
        return Status{};
      };
      const Status status = trajectories.advance_traceless(rows, outputs(), block.x[0], learn);
      sums.add(team, terms, rows.x);
      if (!status.ok()) return shifted(status, first);
    }
    return {};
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
