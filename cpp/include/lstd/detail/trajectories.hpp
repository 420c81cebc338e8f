// The open trajectories, one for each stream, and the rules for when one ends.
//
// Invariant: `discount` is zero whenever a trajectory is not open, so its old trace counts for
// nothing and need not be cleared.
#pragma once

#include <cstdint>
#include <lstd/detail/vectors.hpp>
#include <lstd/strided.hpp>
#include <optional>
#include <unordered_map>
#include <vector>

namespace lstd {

// How many rows were learned, and how many trajectories ended in each way.
struct Counts {
  std::int64_t steps = 0;
  std::int64_t terminated = 0;
  std::int64_t truncated = 0;
  std::int64_t ended = 0;  // by end() or merge()
  std::int64_t cut = 0;    // by a row whose x was not the previous next_x

  void add(const Counts& other, std::int64_t times = 1) {
    for (const auto count :
         {&Counts::steps, &Counts::terminated, &Counts::truncated, &Counts::ended, &Counts::cut}) {
      this->*count += times * other.*count;
    }
  }
};

namespace detail {

// Trace entries below this become zero, since subnormal numbers are slow.
inline constexpr double kSmallestTrace = 1e-150;
// Products of importance ratios can grow a trace without bound. Sums of squares hold up to here.
inline constexpr double kLargestTrace = 1e130;

// What a trajectory's last row left behind, apart from vectors.
struct Progress {
  void close() {
    open = false;
    discount = 0;
  }

  double discount = 0;
  std::int64_t step = 0;  // rows of all streams up to and including it
  std::uint64_t next_key = 0;
  bool open = false;
};

template <Index K>
struct Trajectory : Progress {
  explicit Trajectory(Index k) : trace(k), next_x(k) {}

  Line<K> trace;
  Line<K> next_x;  // of the last row
  std::int64_t stream = 0;
  // During a call on sparse rows: the row that still holds next_x, and another slot that has one.
  Index sparse_row = -1;
  Index next_sparse_slot = -1;
};

// The numbers of one row, as a learner needs them.
struct Step {
  Index slot;
  double decay;     // of the trace: g_previous λ, or 0 in a trajectory's first row
  double discount;  // g
  double rho;
  bool has_rho;
  bool ends;  // terminated or truncated
  bool cuts;  // an open trajectory, since x is not its next_x
};

// When a trace decays, and when it ends.
struct Rules {
  double gamma;
  double lambda;

  // `continues` says that x is the previous next_x.
  [[nodiscard]] LSTD_INLINE Step step(const Signals& rows, Index t, Index slot,
                                      const Progress& before, bool continues) const {
    const bool terminated = LSTD_UNLIKELY(rows.terminated.get(t, false));
    return {slot,
            LSTD_UNLIKELY(!continues) ? 0 : before.discount * lambda,
            terminated ? 0 : rows.gamma.get(t, gamma),
            rows.rho.get(t, 1),
            bool(rows.rho),
            terminated || rows.truncated.get(t, false),
            !continues && before.open};
  }
};

// Numbers whose squares sum to no more than this are valid inputs.
inline constexpr double kSafeSquares = kLargestInput * kLargestInput / 2;

template <Index N>
LSTD_INLINE Vec plus_squares(Width<N> width, const double* unpadded, Vec squares) {
  width.each_unpadded([&](Index /*j*/, auto read) LSTD_INLINE_LAMBDA {
    const Vec part = read(unpadded);
    squares = fma(part, part, squares);
  });
  return squares;
}

template <Index N>
LSTD_INLINE void drop_tiny_entries(Width<N> width, Held<N>& trace) {
  width.each([&](Index j)
                 LSTD_INLINE_LAMBDA { trace.set(j, zero_below(trace[j], kSmallestTrace)); });
}

struct Ignore {
  template <class... Arguments>
  void operator()(const Arguments&... /*arguments*/) const {}
};

// State is Trajectory<K>, or derives from it.
template <Index K, class State = Trajectory<K>>
class Trajectories {
 public:
  Trajectories(Index k, double gamma, double lambda)
      : k_(k), rules_{gamma, lambda}, states_(k), zeros_(k) {}

  Counts counts;
  Index latest = -1;  // slot of the latest row

  [[nodiscard]] Index slots() const { return states_.size(); }
  State& operator[](Index slot) { return states_[slot]; }
  const State& operator[](Index slot) const { return states_[slot]; }

  [[nodiscard]] const double* zeros() const { return zeros_.data(); }

  [[nodiscard]] Index count_open() const {
    Index open = 0;
    for (Index slot = 0; slot < slots(); ++slot) open += states_[slot].open ? 1 : 0;
    return open;
  }

  // The slot of a stream, which is given one if it has none.
  LSTD_INLINE Index slot_of(std::int64_t stream) {
    if (stream == 0) return 0;
    if (!shortcuts_.empty()) {
      const Shortcut& shortcut = shortcuts_[shortcut_index(stream)];
      if (shortcut.stream == stream) return shortcut.slot;
    }
    return find_or_assign(stream);
  }

  // The open trajectory of a stream, or null.
  [[nodiscard]] const State* find_open(std::int64_t stream) const {
    Index slot = 0;
    if (stream != 0) {
      if (!slot_by_stream_) return nullptr;
      const auto found = slot_by_stream_->find(stream);
      if (found == slot_by_stream_->end()) return nullptr;
      slot = found->second;
    }
    return states_[slot].open ? &states_[slot] : nullptr;
  }

  // For each row up to the first bad one, calls learn(t, step, state, trace, x, next_x), which
  // updates the Held trace, or refuses the row and changes nothing. `rows` is taken by value, so
  // that the compiler sees which columns are absent, and that no store changes the others.
  // inspect(j, read, trace, x, next_x) sees each register of a row, before the row is known good.
  template <Index N, class Learn, class Inspect = Ignore>
  LSTD_INLINE Status advance(Width<N> width, const Rows<Dense> rows, Index outputs, Learn learn,
                             Inspect inspect = {}) {
    const bool has_extras = outputs > 1 || rows.gamma || rows.rho || rows.step_size;
    const bool streaming = rows.count > 1;
    const Index ahead = streaming ? numbers_ahead(width, rows.x.stride) : 0;
    const Index next_ahead = streaming ? numbers_ahead(width, rows.next_x.stride) : 0;
    const Rules rules = rules_;

    Status status;
    Index t = 0;
    while (t < rows.count && status.ok()) {
      // While the rows stay in one stream, its state stays in registers.
      const std::int64_t stream = rows.stream.get(t, 0);
      const Index slot = slot_of(stream);
      const Index first = t;
      State& state = states_[slot];
      Progress progress = state;
      Held<N> trace;
      trace.take(state.trace.data());
      const double* expected = state.next_x.data();  // the last next_x, copied only on leaving
      do {
        const double* x = rows.x.row(t);
        const double* next_x =
            LSTD_UNLIKELY(rows.terminated.get(t, false)) ? zeros_.data() : rows.next_x.row(t);
        Vec squares = splat(1);
        Vec gap = splat(0);
        width.each_unpadded([&](Index j, auto read) LSTD_INLINE_LAMBDA {
          if (streaming) {
            prefetch(x + j, ahead);
            prefetch(next_x + j, next_ahead);
          }
          const Vec here = read(x);
          const Vec next = read(next_x);
          squares = fma(next, next, squares);
          gap = gap | (here - read(expected));
          inspect(j, read, trace, here, next);
        });
        // An x that repeats the last next_x has been checked as that.
        const bool repeats = all_at_most(abs(gap), 0);
        if (LSTD_UNLIKELY(!repeats)) squares = plus_squares(width, x, squares);
        const Vec reward = splat(rows.reward[t]);
        if (LSTD_UNLIKELY(!all_at_most(fma(reward, reward, squares), kSafeSquares) ||
                          (has_extras && !rows.plausible(t, outputs)))) {
          status = diagnose(rows, t, outputs);
          if (!status.ok()) break;
        }
        const bool continues = rows.key ? rows.key[t] == progress.next_key : repeats;
        const Step step = rules.step(rows, t, slot, progress, continues);
        if (const Status refusal = learn(t, step, state, trace, x, next_x);
            LSTD_UNLIKELY(!refusal.ok())) {
          status = shifted(refusal, t);
          break;
        }
        record(rows, t, step, progress);
        expected = next_x;
        ++t;
      } while (t < rows.count && (!rows.stream || rows.stream[t] == stream));
      if (LSTD_UNLIKELY(t == first)) break;
      progress.step = counts.steps += t - first;
      static_cast<Progress&>(state) = progress;
      latest = slot;
      if constexpr (N != Dynamic) drop_tiny_entries(width, trace);
      trace.release();
      width.each_unpadded([&, kept = state.next_x.data()](Index j, auto read)
                              LSTD_INLINE_LAMBDA { store(kept + j, read(expected)); });
    }

    return status;
  }

  // The same for sparse rows, at a cost that does not grow with k: calls
  // learn(t, step, state, repeats), where `repeats` says that x is the next_x of state.sparse_row.
  // At λ = 0 it writes out the traces, once, at the end. At any other they are the caller's work.
  template <class Learn>
  Status advance_sparse(const Rows<Sparse>& input, Index outputs, Learn learn) {
    const Rows<Sparse> rows = input;
    Status status;
    Index sparse_slot = -1;
    for (Index t = 0; t < rows.count; ++t) {
      const Index slot = slot_of(rows.stream.get(t, 0));
      State& state = states_[slot];
      const bool repeats = state.open && state.sparse_row >= 0 &&
                           rows.x.is_stored_as(t, rows.next_x, state.sparse_row);
      status = check_row(rows, t, k_, outputs, repeats);
      if (!status.ok()) break;
      const bool continues =
          rows.key ? rows.key[t] == state.next_key : repeats || follows(rows, t, state);
      const Step step = rules_.step(rows, t, slot, state, continues);
      status = shifted(learn(t, step, state, repeats), t);
      if (!status.ok()) break;
      record(rows, t, step, state);
      state.step = ++counts.steps;
      latest = slot;
      if (std::exchange(state.sparse_row, t) < 0)
        state.next_sparse_slot = std::exchange(sparse_slot, slot);
    }
    for (; sparse_slot >= 0; sparse_slot = states_[sparse_slot].next_sparse_slot) {
      State& state = states_[sparse_slot];
      const Index t = std::exchange(state.sparse_row, -1);
      if (!state.open) continue;
      rows.next_x.expand(t, k_, state.next_x.data());
      if (rules_.lambda != 0) continue;
      std::fill_n(state.trace.data(), k_, 0.0);
      rows.x.add_to(t, rows.rho.get(t, 1), state.trace.data());
    }
    return status;
  }

  // Ends the trajectory of one stream, or of all if it is null, and calls ended(slot) for each.
  template <class Ended>
  void end(const std::int64_t* stream, Ended ended) {
    const Index first = stream ? slot_of(*stream) : 0;
    for (Index slot = first; slot < (stream ? first + 1 : slots()); ++slot) {
      if (!states_[slot].open) continue;
      states_[slot].close();
      ++counts.ended;
      ended(slot);
    }
  }

  // The trace of the latest row's stream.
  void write_trace(double* to) const {
    const bool open = latest >= 0 && states_[latest].open;
    std::copy_n(open ? states_[latest].trace.data() : zeros_.data(), k_, to);
  }

  // Whether the importance ratios of these rows might grow a trace past its limit.
  [[nodiscard]] bool may_overflow(const Signals& rows, Index count) const {
    if (!rows.rho) return false;
    double bound = 0;
    for (Index t = 0; t < (rows.stream ? count : 1); ++t) {
      const State* state = find_open(rows.stream.get(t, 0));
      for (Index j = 0; state && j < k_; ++j) bound = std::max(bound, std::abs(state->trace[j]));
    }
    for (Index t = 0; t < count; ++t) {
      bound = std::max(bound, rows.rho[t] * (rules_.lambda * bound + kLargestInput));
    }
    return !(bound <= kLargestTrace);
  }

 private:
  struct Shortcut {
    std::int64_t stream = 0;
    Index slot = 0;
  };

  [[nodiscard]] LSTD_NOINLINE Status diagnose(const Rows<Dense> rows, Index t,
                                              Index outputs) const {
    return rows.check_row(t, k_, outputs);
  }

  LSTD_INLINE void record(const Signals& rows, Index t, const Step& step, Progress& progress) {
    if (LSTD_UNLIKELY(step.cuts)) ++counts.cut;
    progress.open = true;
    progress.discount = step.discount;
    if (rows.key) progress.next_key = rows.next_key[t];
    if (LSTD_UNLIKELY(step.ends)) {
      ++(rows.terminated.get(t, false) ? counts.terminated : counts.truncated);
      progress.close();
    }
  }

  [[nodiscard]] bool follows(const Rows<Sparse>& rows, Index t, const State& state) const {
    if (!state.open) return false;
    if (state.sparse_row >= 0) return rows.x.equals(t, rows.next_x, state.sparse_row);
    return rows.x.equals(t, k_, state.next_x.data());
  }

  [[nodiscard]] std::size_t shortcut_index(std::int64_t stream) const {
    return static_cast<std::size_t>(stream) & shortcut_mask_;
  }

  LSTD_NOINLINE Index find_or_assign(std::int64_t stream) {
    if (!slot_by_stream_) slot_by_stream_.emplace();
    auto found = slot_by_stream_->find(stream);
    if (found == slot_by_stream_->end()) {
      if (free_.empty()) reclaim();
      found = slot_by_stream_->emplace(stream, free_.back()).first;
      free_.pop_back();
      states_[found->second].stream = stream;
    }
    shortcuts_[shortcut_index(stream)] = {stream, found->second};
    return found->second;
  }

  // Frees the slots of ended streams, and grows until a third of all are free. So memory follows
  // the number of open streams, and a stream that soon starts again usually keeps its slot.
  void reclaim() {
    const Index open = count_open();
    states_.grow_to(open + open / 2 + 2);
    for (Index slot = slots() - 1; slot > 0; --slot) {
      if (states_[slot].open) continue;
      slot_by_stream_->erase(states_[slot].stream);
      states_[slot].stream = 0;
      free_.push_back(slot);
    }
    while (shortcut_mask_ < 2 * static_cast<std::size_t>(slots())) {
      shortcut_mask_ = 2 * shortcut_mask_ + 1;
    }
    shortcuts_.assign(shortcut_mask_ + 1, {});
  }

  Index k_;
  Rules rules_;
  Slots<State> states_;
  Line<K> zeros_;
  // Made on first use, since an empty map allocates in MSVC's library.
  std::optional<std::unordered_map<std::int64_t, Index>> slot_by_stream_;
  std::vector<Shortcut> shortcuts_;  // a direct-mapped cache of slot_by_stream_
  std::size_t shortcut_mask_ = 0;
  std::vector<Index> free_;
};

inline Status trace_overflow(double rho) {
  return {"rho", "the ratios so far have grown the trace past 1e130; lower lambda or clip them",
          rho, 0};
}

// Refuses a row that would take a trace past its limit. Only importance ratios can.
template <Index N>
LSTD_INLINE Status check_trace(Width<N> width, const Step& step, const Held<N>& trace,
                               const double* x) {
  if (!step.has_rho) return {};
  bool within = true;
  width.each_unpadded([&](Index j, auto read) LSTD_INLINE_LAMBDA {
    const Vec z = splat(step.rho) * fma(splat(step.decay), trace[j], read(x));
    within &= all_at_most(abs(z), kLargestTrace);
  });
  return within ? Status{} : trace_overflow(step.rho);
}

// The first fault in any of the rows.
inline Status check_rows(const Rows<Sparse>& rows, Index k, Index outputs) {
  for (Index t = 0; t < rows.count; ++t) {
    if (const Status status = check_row(rows, t, k, outputs); !status.ok()) return status;
  }
  return {};
}

template <class Features>
Status check_rows(const Rows<Features>& all, Index k, Index outputs) {
  return each_dense_run(all, k, [&](Index /*first*/, const Rows<Dense>& rows) {
    for (Index t = 0; t < rows.count; ++t) {
      const Vec squares = plus_squares(Width<>{k}, rows.x.row(t), splat(1)) +
                          plus_squares(Width<>{k}, rows.next_x.row(t), splat(1));
      if (all_at_most(squares, kSafeSquares) && rows.plausible(t, outputs)) continue;
      if (const Status status = rows.check_row(t, k, outputs); !status.ok()) return status;
    }
    return Status{};
  });
}

}  // namespace detail
}  // namespace lstd
