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

inline void values_of(Index k, const Dense& x, Index count, const Vector& weights, double* to) {
  detail::with_width<Dynamic>(k, [&](auto width) {
    detail::dot_rows(width, x.data, x.stride, count, weights.data(), to, 1);
  });
}

inline void values_of(Index /*k*/, const Sparse& x, Index count, const Vector& weights,
                      double* to) {
  for (Index t = 0; t < count; ++t) to[t] = x.dot(t, weights.data());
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
    Vector score(k_);
    Trace<X> trace(chunk, k_, decay_, z_.data());
    X final_x = chunk.final_x;
    for (Index first = 0; first < chunk.count; first += kBand) {
      const Index count = std::min(kBand, chunk.count - first);
      ForBand<double> values;
      ForBand<double> errors;
      const Index finals =
          find_errors(chunk, first, count, final_x, plain_weights_, values, errors);
      const Eigen::Map<const Eigen::VectorXd> band(errors.data(), count);
      largest_error_ = std::max(largest_error_, band.cwiseAbs().maxCoeff());
      trace.advance(first, count, errors.data(), score.data());

      if (ridged_) find_errors(chunk, first, count, final_x, weights_, values, errors);
      Returns returns = returns_;  // a local copy stays in registers
      for (Index i = 0; i < count; ++i) {
        returns.add(values[i], errors[i], chunk.ends(first + i) ? 0 : gamma_);
      }
      returns_ = returns;
      final_x = final_x.from(finals);
    }
    return score;
  }

 private:
  // The values and δ of `count` rows from `first`. Returns how many rows of `final_x` they use.
  template <class X>
  Index find_errors(const Chunk<X>& chunk, Index first, Index count, const X& final_x,
                    const Vector& weights, ForBand<double>& values, ForBand<double>& errors) const {
    values[count] = 0;
    values_of(k_, chunk.x.from(first), std::min(count + 1, chunk.count - first), weights,
              values.data());
    Index finals = 0;
    for (Index i = 0; i < count; ++i) {
      double next = chunk.terminated[first + i] ? 0 : values[i + 1];
      if (chunk.has_final(first + i)) values_of(k_, final_x.from(finals++), 1, weights, &next);
      errors[i] = chunk.reward[first + i] + gamma_ * next - values[i];
    }
    return finals;
  }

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
