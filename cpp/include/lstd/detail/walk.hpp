// A walk on a finite Markov chain, by inverting cumulative probabilities.
//
// Invariant: `age` counts the rows of the open episode, and is 0 when none is open.
#pragma once

#include <lstd/status.hpp>

namespace lstd::detail {

class Walk {
 public:
  struct Step {
    Index state;
    Index outcome;  // the next state, or the number of states for an exit
    bool truncated;
  };

  // `cumulative` is square and row-major: a row for each state and then one for the start, with a
  // column for each state and then one for the exit. Each row ends in 1.
  Walk(const double* cumulative, Index n_states, Index time_limit)
      : cumulative_(cumulative), n_states_(n_states), time_limit_(time_limit) {}

  // `restart` and `move` are uniform on [0, 1).
  Step step(double restart, double move) {
    const Index state = age_ == 0 ? draw(n_states_, restart) : next_state_;
    next_state_ = draw(state, move);
    const bool terminated = next_state_ == n_states_;
    const bool truncated = ++age_ == time_limit_ && !terminated;
    if (terminated || truncated) age_ = 0;
    return {state, next_state_, truncated};
  }

 private:
  // std::upper_bound, but with no branch on the data, which here is random by design.
  [[nodiscard]] Index draw(Index row, double uniform) const {
    const double* sums = cumulative_ + row * (n_states_ + 1);
    Index first = 0;
    for (Index size = n_states_ + 1; size > 1; size -= size / 2) {
      first += (size / 2) * static_cast<Index>(sums[first + size / 2 - 1] <= uniform);
    }
    return first;
  }

  const double* cumulative_;
  Index n_states_;
  Index time_limit_;
  Index next_state_ = 0;
  Index age_ = 0;
};

}  // namespace lstd::detail
