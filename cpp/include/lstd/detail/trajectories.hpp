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

template <Index K>
struct Trajectory {
  explicit Trajectory(Index k) : trace(k), next_x(k) {}

  void close() {
    open = false;
    discount = 0;
  }

  Line<K> trace;
  Line<K> next_x;  // these describe the last row
  double discount = 0;
  std::int64_t step = 0;  // rows of all streams up to and including it
  std::uint64_t next_key = 0;
  std::int64_t stream = 0;
  // During a call on sparse rows: the row that still holds next_x, and another slot that has one.
  Index sparse_row = -1;
  Index next_sparse_slot = -1;
  bool open = false;
};

// The numbers of one row, as a learner needs them.
struct Step {
  Index slot;
  double decay;     // of the trace: g_previous λ, or 0 in a trajectory's first row
  double discount;  // g
  double rho;
  bool ends;       // terminated or truncated
  bool continues;  // x is the previous next_x; if not, an open trajectory is being cut
};

struct Ignore {
  template <class... Arguments>
  void operator()(const Arguments&... /*arguments*/) const {}
};

// State is Trajectory<K>, or derives from it.
template <Index K, class State = Trajectory<K>>
class Trajectories {
 public:
  Trajectories(Index k, double gamma, double lambda)
      : k_(k), gamma_(gamma), lambda_(lambda), states_(k), zeros_(k) {}

  Counts counts;
  Index latest = -1;  // slot of the latest row

  [[nodiscard]] Index slots() const { return states_.size(); }
  State& operator[](Index slot) { return states_[slot]; }
  const State& operator[](Index slot) const { return states_[slot]; }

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

  // For each row up to the first bad one, calls learn(t, step, state, trace, x, next_x), which
  // updates the Held trace, or refuses the row and changes nothing. `rows` is taken by value, so
  // that the compiler sees which columns are absent, and that no store changes the others.
  // inspect(j, trace, x, next_x) sees each register of a row first, before the row is known good.
  template <Index N, class Learn, class Inspect = Ignore>
  LSTD_INLINE Status advance(Width<N> width, const Rows<Dense> rows, Index outputs, Learn learn,
                             Inspect inspect = {}) {
    const bool has_extras = outputs > 1 || rows.gamma || rows.rho || rows.step_size;
    const bool streaming = rows.count > 1;
    const Index ahead = streaming ? rows_ahead(width) : 0;
    Index slot = rows.stream && rows.count > 0 ? slot_of(rows.stream[0]) : 0;
    State* state = nullptr;
    Held<N> trace;
    const double* expected = nullptr;  // the last next_x, which is copied only on leaving
    const auto take_state = [&]() LSTD_INLINE_LAMBDA {
      state = &states_[slot];
      trace.take(state->trace.data());
      expected = state->next_x.data();
    };
    const auto leave = [&](const Status& status) LSTD_INLINE_LAMBDA {
      trace.release();
      double* kept = state->next_x.data();
      width.each_unpadded([&](Index j, auto read)
                              LSTD_INLINE_LAMBDA { store(kept + j, read(expected)); });
      return status;
    };
    take_state();
    for (Index t = 0; t < rows.count; ++t) {
      if (rows.stream && t > 0 && rows.stream[t] != rows.stream[t - 1]) {
        (void)leave({});
        slot = slot_of(rows.stream[t]);
        take_state();
      }
      const double* x = rows.x.row(t);
      const double* next_x = rows.terminated.get(t, false) ? zeros_.data() : rows.next_x.row(t);
      Vec size = abs(splat(rows.reward[t]));
      Vec gap = splat(0);
      width.each_unpadded([&](Index j, auto read) LSTD_INLINE_LAMBDA {
        if (streaming) {
          prefetch(x + j, ahead * rows.x.stride);
          prefetch(next_x + j, ahead * rows.next_x.stride);
        }
        const Vec here = read(x);
        const Vec next = read(next_x);
        size = size + (abs(here) + abs(next));
        gap = gap + abs(here - read(expected));
        inspect(j, trace, here, next);
      });
      if (LSTD_UNLIKELY(!all_at_most(size, kLargestInput) ||
                        (has_extras && !rows.plausible(t, outputs)))) {
        const Status status = diagnose(rows, t, outputs);
        if (!status.ok()) return leave(status);
      }
      const bool continues = rows.key ? rows.key[t] == state->next_key : all_at_most(gap, 0);
      const Status status =
          take(rows, t, slot, *state, continues, [&](const Step& step) LSTD_INLINE_LAMBDA {
            return learn(t, step, *state, trace, x, next_x);
          });
      if (LSTD_UNLIKELY(!status.ok())) return leave(status);
      expected = next_x;
    }
    return leave({});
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
      status = take(rows, t, slot, state, continues, [&](const Step& step) LSTD_INLINE_LAMBDA {
        return learn(t, step, state, repeats);
      });
      if (!status.ok()) break;
      if (std::exchange(state.sparse_row, t) < 0)
        state.next_sparse_slot = std::exchange(sparse_slot, slot);
    }
    for (; sparse_slot >= 0; sparse_slot = states_[sparse_slot].next_sparse_slot) {
      State& state = states_[sparse_slot];
      const Index t = std::exchange(state.sparse_row, -1);
      if (!state.open) continue;
      rows.next_x.expand(t, k_, state.next_x.data());
      if (lambda_ != 0) continue;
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
    for (Index slot = 0; slot < slots(); ++slot) {
      const State& state = states_[slot];
      for (Index j = 0; state.open && j < k_; ++j)
        bound = std::max(bound, std::abs(state.trace[j]));
    }
    for (Index t = 0; t < count; ++t) {
      bound = std::max(bound, rows.rho[t] * (lambda_ * bound + kLargestInput));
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

  template <class Learn>
  LSTD_INLINE Status take(const Signals& rows, Index t, Index slot, State& state, bool continues,
                          Learn learn) {
    const bool terminated = rows.terminated.get(t, false);
    const Step step{slot,
                    LSTD_UNLIKELY(!continues) ? 0 : state.discount * lambda_,
                    terminated ? 0 : rows.gamma.get(t, gamma_),
                    rows.rho.get(t, 1),
                    terminated || rows.truncated.get(t, false),
                    continues};
    if (const Status status = learn(step); LSTD_UNLIKELY(!status.ok())) return shifted(status, t);
    if (LSTD_UNLIKELY(!continues) && state.open) ++counts.cut;
    state.step = ++counts.steps;
    state.open = true;
    state.discount = step.discount;
    if (rows.key) state.next_key = rows.next_key[t];
    if (LSTD_UNLIKELY(step.ends)) {
      ++(terminated ? counts.terminated : counts.truncated);
      state.close();
    }
    latest = slot;
    return {};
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
  double gamma_;
  double lambda_;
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

// Refuses a row that would take a trace past its limit. Only a ratio above 1 can.
template <Index N>
LSTD_INLINE Status check_trace(Width<N> width, const Step& step, const Held<N>& trace,
                               const double* x) {
  if (step.rho <= 1) return {};
  bool within = true;
  width.each_unpadded([&](Index j, auto read) LSTD_INLINE_LAMBDA {
    const Vec z = fma(splat(step.decay), trace[j], read(x));
    within = within && all_at_most(abs(z), kLargestTrace / step.rho);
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
      Vec size = splat(0);
      Width<>{k}.each_unpadded([&](Index /*j*/, auto read) LSTD_INLINE_LAMBDA {
        size = size + (abs(read(rows.x.row(t))) + abs(read(rows.next_x.row(t))));
      });
      if (all_at_most(size, kLargestInput) && rows.plausible(t, outputs)) continue;
      if (const Status status = rows.check_row(t, k, outputs); !status.ok()) return status;
    }
    return Status{};
  });
}

}  // namespace detail
}  // namespace lstd
