// The second pass over finished trajectories: what the errors  δ = reward + γ wᵀnext_x - wᵀx  say
// about solved weights w.
#pragma once

#include <lstd/batch/sums.hpp>

namespace lstd::batch {

// Sums over the rows of their return G and of G - value, with no row kept.
//
// A return is its row's value plus each later δ, discounted by some c. A truncated one is thereby
// completed with the value of its last state.
//
// Invariant: the totals count every row with the δ seen so far, and the private sums are over the
// rows of the open trajectory, with the c that the next δ will have.
class Returns {
 public:
  double total = 0;           // Σ G
  double squares = 0;         // Σ G²
  double squared_misses = 0;  // Σ (G - value)²

  // `discount` is γ, or 0 if the trajectory ends here.
  LSTD_INLINE void add(double value, double delta, double discount) {
    const double c = c_ + 1;
    const double cc = cc_ + 1;
    const double c_return = c_return_ + value;
    const double shift = cc * delta;
    total += value + c * delta;
    squares += value * value + (2 * c_return + shift) * delta;
    squared_misses += (2 * c_miss_ + shift) * delta;
    c_ = discount * c;
    cc_ = discount * discount * cc;
    c_return_ = discount * (c_return + shift);
    c_miss_ = discount * (c_miss_ + shift);
  }

 private:
  double c_ = 0;
  double cc_ = 0;
  double c_return_ = 0;
  double c_miss_ = 0;
};

LSTD_INLINE double value_of(Index k, const Dense& x, Index t, const double* weights) {
  using namespace detail;
  Vec products = splat(0);
  Width<>{k}.each_unpadded([&](Index j, auto read) LSTD_INLINE_LAMBDA {
    products = fma(read(x.row(t)), load(weights + j), products);
  });
  return sum(products);
}

LSTD_INLINE double value_of(Index /*k*/, const Sparse& x, Index t, const double* weights) {
  return x.dot(t, weights);
}

class Scorer {
 public:
  // Returns are compared with `weights`. The scores and the largest δ are of `plain_weights`.
  Scorer(Index k, double gamma, double lambda, const double* weights, const double* plain_weights)
      : k_(k),
        gamma_(gamma),
        decay_(gamma * lambda),
        ridged_(!std::equal(weights, weights + k, plain_weights)),
        weights_(k),
        plain_weights_(k),
        z_(k) {
    std::copy_n(weights, k, weights_.data());
    std::copy_n(plain_weights, k, plain_weights_.data());
  }

  [[nodiscard]] Index n_features() const { return k_; }
  [[nodiscard]] const Returns& returns() const { return returns_; }
  [[nodiscard]] double largest_error() const { return largest_error_; }

  // The chunk's score, Σ z δ.
  template <class X>
  Vector add(const Chunk<X>& chunk) {
    struct Values {
      double plain;
      double fitted;
    };
    const auto values_of = [&](const X& x, Index t) LSTD_INLINE_LAMBDA {
      const double plain = value_of(k_, x, t, plain_weights_.data());
      return Values{plain, ridged_ ? value_of(k_, x, t, weights_.data()) : plain};
    };
    Vector score(k_);
    Vector unused(k_);
    Trace<X> trace(k_, decay_, z_.data());
    // Local copies, which stay in registers while the trace is written to memory.
    Returns returns = returns_;
    double largest = largest_error_;
    Values now = values_of(chunk.x, 0);
    for (Index t = 0, final = 0; t < chunk.count; ++t) {
      const Values following = values_of(chunk.x, std::min(t + 1, chunk.count - 1));
      Values next = chunk.terminated[t] ? Values{0, 0} : following;
      if (chunk.has_final(t)) next = values_of(chunk.final_x, final++);
      const double delta = chunk.reward[t] + gamma_ * next.plain - now.plain;
      largest = std::max(largest, std::abs(delta));
      trace.step(chunk.x, t, 0, unused.data());
      add_trace(trace, delta, z_.data(), score.data());
      returns.add(now.fitted, chunk.reward[t] + gamma_ * next.fitted - now.fitted,
                  chunk.ends(t) ? 0 : gamma_);
      if (chunk.ends(t)) trace.clear();
      now = following;
    }
    returns_ = returns;
    largest_error_ = largest;
    return score;
  }

 private:
  Index k_;
  double gamma_;
  double decay_;
  bool ridged_;
  Vector weights_;
  Vector plain_weights_;
  Vector z_;
  Returns returns_;
  double largest_error_ = 0;
};

}  // namespace lstd::batch
