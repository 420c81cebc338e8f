// Shares a long call among threads by splitting it in time, so that they meet only at its end.
//
// A thread that starts in the middle needs the state that the earlier rows leave behind. It finds
// that for itself, which is far cheaper than the work that those rows are given for:
//
//     to track its rows, it needs their sums, and one factorisation;
//     to sum its rows, it needs their traces, in which only the last few rows may still count.
//
// The parts depend on nothing but the call and the number of threads, and so does the result.
#pragma once

#include <lstd/detail/unread.hpp>
#include <optional>

namespace lstd::detail {

// Parts that take equally long, if catching up on an earlier row costs `catching_up` of a row.
class Parts {
 public:
  Parts(Team& team, Index most, Index rows, double catching_up)
      : size_(team.gather(most)), rows_(rows), shrink_(1 - std::max(catching_up, 1e-6)) {}

  [[nodiscard]] Index size() const { return size_; }

  [[nodiscard]] Index first_row(Index part) const {
    if (part == size_) return rows_;
    const auto before = [&](Index i) { return 1 - std::pow(shrink_, static_cast<double>(i)); };
    return static_cast<Index>(static_cast<double>(rows_) * before(part) / before(size_));
  }

 private:
  Index size_;
  Index rows_;
  double shrink_;  // of each part, against the one before it
};

// How many parts of `count` rows are each long enough to repay a copy of the sums and the traces.
template <Index M>
Index parts_worth_copying(const Team& team, const History<Dynamic, M>& history, Index count) {
  if (team.limit() == 1 || count < 256) return 1;
  return std::min(team.limit(), count / (2 * history.width.k + 16 * history.trajectories.slots()));
}

// The same, and to repay a thread. Wider rows share each product instead, which is as quick.
template <Index M>
Index parts_to_track(const Team& team, const History<Dynamic, M>& history, Index count) {
  constexpr Index kWidest = 320;
  constexpr Index kMost = 8;  // catching up limits the gain to about four times
  const Index k = history.width.k;
  if (k > kWidest) return 1;
  return std::min({parts_worth_copying(team, history, count), kMost, count * (k * k + 300) >> 21});
}

template <Index M, class Features>
Index parts_to_sum(const Team& team, const History<Dynamic, M>& history,
                   const Rows<Features>& rows) {
  constexpr bool kSparse = std::is_same_v<Features, Sparse>;
  const Index k = history.width.k;
  if (k > (kSparse ? 640 : 1100)) return 1;
  const Index work = rows.count * (kSparse ? 4 * (k + 128) : (k + 8) * (k + 40));
  return std::min(parts_worth_copying(team, history, kSparse ? rows.count / 2 : rows.count),
                  work >> 22);
}

// `estimator` itself takes the last part, and so meets every row, and the first bad one.
// learn(estimator, team, rows, tracked) learns in order.
template <class Estimator, class Features, class Learn>
Status track_in_parts(Team& team, Index most, Estimator& estimator, const Rows<Features>& rows,
                      Tracked tracked, Learn learn) {
  constexpr double kSummingAgainstTracking = 0.25;
  const Parts parts(team, most, rows.count, kSummingAgainstTracking);
  std::vector<Estimator> copies(static_cast<std::size_t>(parts.size() - 1), estimator);
  Status result;
  team.together(parts.size(), [&](Index task) {
    Estimator& own = task == 0 ? estimator : copies.data()[task - 1];
    const Index first = parts.first_row(parts.size() - 1 - task);
    const Index last = parts.first_row(parts.size() - task);
    Team alone(1);
    Status status = learn(own, alone, rows.slice(0, first), Tracked{});
    if (status.ok()) {
      const Tracked part = tracked.from(first, own.n_features(), own.n_outputs());
      status = shifted(learn(own, alone, rows.slice(first, last - first), part), first);
    }
    if (task == 0) result = status;
  });
  return result;
}

// Says which rows a trace remembers: any earlier one has faded to far below the rounding error,
// even against a feature that forgetting has left 1e-30 of.
class Memory {
 public:
  Memory(const Options& options, const Signals& rows)
      : rules_{options.gamma, options.lambda}, rows_(rows) {}

  // The first row that counts in the traces of rows [first, last).
  [[nodiscard]] Index oldest(Index first, Index last) const {
    if (rows_.stream && rows_.rho) return 0;
    const double negligible = 1e-35 / growth(first, last);
    // Streams that share an entry start it afresh, which errs towards remembering.
    std::vector<std::pair<std::int64_t, double>> left(rows_.stream ? 4096 : 1, {0, 1});
    Index oldest = first;
    for (Index t = first - 1; t >= 0 && (rows_.stream || oldest == t + 1); --t) {
      const std::int64_t stream = rows_.stream.get(t, 0);
      auto& entry = left[static_cast<std::size_t>(stream) & (left.size() - 1)];
      if (entry.first != stream) entry = {stream, 1};
      if (entry.second < negligible) continue;
      entry.second *= factor(t);
      oldest = t;
    }
    return oldest;
  }

 private:
  // By which a trace that enters row t is multiplied, until it enters the next.
  [[nodiscard]] double factor(Index t) const {
    const Step step = rules_.step(rows_, t, 0, {}, true);
    return step.ends ? 0 : step.rho * step.discount * rules_.lambda;
  }

  // The most that importance ratios grow a trace within these rows.
  [[nodiscard]] double growth(Index first, Index last) const {
    double most = 1;
    double now = 1;
    for (Index t = first; rows_.rho && t < last && now > 1e-290; ++t) {
      most = std::max(most, now * rows_.rho[t]);
      now *= factor(t);
    }
    return most;
  }

  Rules rules_;
  Signals rows_;
};

// sum_rows, with the later parts in histories of their own, which are then appended.
template <Index M, class Features>
Status sum_in_parts(Team& team, Index most, History<Dynamic, M>& history,
                    const Rows<Features>& rows) {
  const Index k = history.width.k;
  const Memory memory(history.options, rows);
  // The first rows show whether it pays to look for where the memory ends.
  const Index sample = rows.count / 8;
  const Index forgotten = memory.oldest(sample, sample);
  const double remembered =
      forgotten == 0 ? 1
                     : static_cast<double>(sample - forgotten) / static_cast<double>(4 * sample);
  const double skipping_against_summing = 1 / (1.1 + static_cast<double>(k) / 45);
  const Parts parts(team, most, rows.count, remembered * skipping_against_summing);

  struct Part {
    std::optional<History<Dynamic, M>> history;
    Counts before;
    Status status;
  };
  std::vector<Part> all(static_cast<std::size_t>(parts.size()));
  const Trajectories<Dynamic> start = history.trajectories;
  team.together(parts.size(), [&](Index i) {
    Part& part = all.data()[i];
    const Index first = parts.first_row(i);
    const Index last = parts.first_row(i + 1);
    History<Dynamic, M>& own = i == 0 ? history : part.history.emplace(k, history.options);
    if (i > 0) {
      const Index oldest = forgotten == 0 ? 0 : memory.oldest(first, last);
      own.forgetting = history.forgetting;
      own.trajectories = start;
      own.trajectories.counts.steps += oldest;
      // An earlier part reports any bad row here.
      if (!skip_rows(own, rows.slice(oldest, first - oldest)).ok()) return;
      part.before = own.trajectories.counts;
    }
    Team alone(1);
    part.status = shifted(sum_rows(alone, own, rows.slice(first, last - first)), first);
    own.empty_block(alone);
  });
  for (Part& part : all) {
    if (part.history) history.append(*part.history, part.before);
    if (!part.status.ok()) return part.status;
  }
  return {};
}

}  // namespace lstd::detail
