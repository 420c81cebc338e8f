// Takes rows through their streams' trajectories: checks each, decides whether it continues its
// trajectory, and hands it to a learner.
#pragma once

#include <lstd/detail/checks.hpp>
#include <lstd/detail/streams.hpp>
#include <lstd/detail/trajectory.hpp>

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

struct Ignore {
  template <class... Arguments>
  void operator()(const Arguments&... /*arguments*/) const {}
};

// State is Trajectory<K>, or derives from it.
template <Index K, class State = Trajectory<K>>
class Trajectories : public Streams<State> {
 public:
  Trajectories(Index k, double gamma, double lambda)
      : Streams<State>(k), k_(k), rules_{gamma, lambda}, zeros_(k) {}

  Counts counts;
  Index latest = -1;  // slot of the latest row

  // For each row up to the first bad one, calls learn(t, step, state, trace, x, next_x), which
  // updates the Held trace, or refuses the row and changes nothing. `rows` is taken by value, so
  // that the compiler sees which columns are absent, and that no store changes the others.
  // inspect(j, trace, x, next_x) sees each register of a row, before the row is known good.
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
      const Index slot = this->slot_of(stream);
      const Index first = t;
      State& state = (*this)[slot];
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
          inspect(j, trace, here, next);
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
      const Index slot = this->slot_of(rows.stream.get(t, 0));
      State& state = (*this)[slot];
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
    for (; sparse_slot >= 0; sparse_slot = (*this)[sparse_slot].next_sparse_slot) {
      State& state = (*this)[sparse_slot];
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
    const Index first = stream ? this->slot_of(*stream) : 0;
    for (Index slot = first; slot < (stream ? first + 1 : this->slots()); ++slot) {
      if (!(*this)[slot].open) continue;
      (*this)[slot].close();
      ++counts.ended;
      ended(slot);
    }
  }

  // The trace of the latest row's stream.
  void write_trace(double* to) const {
    const bool open = latest >= 0 && (*this)[latest].open;
    std::copy_n(open ? (*this)[latest].trace.data() : zeros_.data(), k_, to);
  }

  // Whether the importance ratios of these rows might grow a trace past its limit.
  [[nodiscard]] bool may_overflow(const Signals& rows, Index count) const {
    if (!rows.rho) return false;
    double bound = 0;
    for (Index t = 0; t < (rows.stream ? count : 1); ++t) {
      const State* state = this->find_open(rows.stream.get(t, 0));
      for (Index j = 0; state && j < k_; ++j) bound = std::max(bound, std::abs(state->trace[j]));
    }
    for (Index t = 0; t < count; ++t) {
      bound = std::max(bound, rows.rho[t] * (rules_.lambda * bound + kLargestInput));
    }
    return !(bound <= kLargestTrace);
  }

 private:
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

  Index k_;
  Rules rules_;
  Line<K> zeros_;
};

}  // namespace detail
}  // namespace lstd
