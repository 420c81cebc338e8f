// Rows that nobody reads need only be summed. Sparse ones can then stay sparse.
#pragma once

#include <lstd/detail/history.hpp>
#include <lstd/detail/strips.hpp>
#include <lstd/detail/terms.hpp>

namespace lstd::detail {

// At λ = 0, z = rho x, and a row costs O(nonzeros²).
template <Index K, Index M>
Status sum_traceless(Team& team, History<K, M>& history, const Rows<Sparse>& rows, Terms* terms) {
  Sums<K, M>& sums = history.sums;
  const Index k = history.width.k;
  const Index outputs = history.outputs();
  const Sparse x = rows.x;
  const double growth = 1 / history.options.forgetting;
  double weight = history.forgetting.weight(history.steps());
  const auto learn = [&](Index t, const Step& step, const Trajectory<K>& /*state*/,
                         bool /*repeats*/) LSTD_INLINE_LAMBDA {
    for (Index e = x.begin(t); step.rho > 1 && e < x.end(t); ++e) {
      if (std::abs(x.values[e]) * step.rho > kLargestTrace) return trace_overflow(step.rho);
    }
    weight *= growth;
    const auto add_to_column = [&](Index j, double entry) LSTD_INLINE_LAMBDA {
      const double factor = weight * step.rho * entry;
      terms ? terms->note(j, t, factor) : x.add_to(t, factor, sums.recent_column(j));
    };
    const auto add_columns = [&](const Sparse& d, double factor) LSTD_INLINE_LAMBDA {
      for (Index e = d.begin(t), end = d.end(t); e < end; ++e) {
        add_to_column(d.indices[e], factor * d.values[e]);
      }
      d.add_squares_to(t, weight * factor * factor, sums.d_squares.data());
    };
    add_columns(x, 1);
    if (step.discount != 0) add_columns(rows.next_x, -step.discount);
    for (Index i = 0; i < outputs; ++i) add_to_column(k + i, (&rows.reward[t])[i]);
    x.add_squares_to(t, weight, sums.z_squares.data(), step.rho);
    return Status{};
  };
  const Status status = history.trajectories.advance_sparse(rows, outputs, learn);
  if (terms) terms->apply(team, x, k + outputs, [&](Index j) { return sums.recent_column(j); });
  return status;
}

// At any other λ, with no importance ratios, it costs O(k nonzeros).
template <Index M>
Status sum_traced(Team& team, History<Dynamic, M>& history, const Rows<Sparse>& rows) {
  const double growth = 1 / history.options.forgetting;
  double weight = history.forgetting.weight(history.steps());
  std::vector<StripStep> steps;
  steps.reserve(static_cast<std::size_t>(rows.count));
  const auto note = [&](Index t, const Step& step, Trajectory<Dynamic>& state, bool repeats) {
    weight *= growth;
    const double lag = repeats ? std::exchange(steps.data()[state.sparse_row].ahead, 0) : 0;
    steps.push_back({state.trace.data(), t, step.decay, weight, lag, -weight * step.discount});
    return Status{};
  };
  const Status status = history.trajectories.advance_sparse(rows, history.outputs(), note);
  sum_in_strips(team, {steps, rows.x, rows.next_x, rows.reward}, history.sums);
  return status;
}

// Learns rows that nobody reads, up to the first bad one, by the quickest way on one History.
template <Index K, Index M, class Features>
Status sum_rows(Team& team, History<K, M>& history, const Rows<Features>& rows) {
  if constexpr (std::is_same_v<Features, Sparse>) {
    const Index k = history.width.k;
    const auto in_runs = [&](Index most, auto sum) {
      history.empty_block(team);
      for (Index first = 0; first < rows.count; first += most) {
        const Index count = std::min(most, rows.count - first);
        const Status status = sum(rows.slice(first, count));
        history.sums.count_rows(count);
        if (!status.ok()) return shifted(status, first);
      }
      return Status{};
    };
    if (history.options.lambda == 0) {
      Terms terms;
      Terms* sorter = K == Dynamic && Terms::worth_sorting(rows, k) ? &terms : nullptr;
      return in_runs(Terms::most_rows(k), [&](const Rows<Sparse>& run) {
        return sum_traceless(team, history, run, sorter);
      });
    }
    if constexpr (K == Dynamic) {
      constexpr Index kFewestRows = 16;
      if (!rows.rho && rows.count >= kFewestRows) {
        return in_runs(most_strip_rows(k),
                       [&](const Rows<Sparse>& run) { return sum_traced(team, history, run); });
      }
    }
  }
  return history.add(team, rows, Keep::sums, Ignore{});
}

// Follows the trajectories through rows, and sums nothing. The block must be empty.
template <Index K, Index M, class Features>
Status skip_rows(History<K, M>& history, const Rows<Features>& rows) {
  if constexpr (std::is_same_v<Features, Sparse>) {
    if (history.options.lambda == 0) {
      const auto accept = [](const auto&... /*row*/) { return Status{}; };
      return history.trajectories.advance_sparse(rows, history.outputs(), accept);
    }
  }
  Team alone(1);
  return history.add(alone, rows, Keep::sums, [&](Index /*first*/) { history.block.size = 0; });
}

}  // namespace lstd::detail
