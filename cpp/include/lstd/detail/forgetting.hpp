// Forgetting without touching the sums at every row. Rather than old rows fading by μ, new rows
// grow: row n has weight μ^-(n - epoch), and the true sums are the stored ones over the latest
// weight. The epoch moves up before the weights can overflow.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <limits>

namespace lstd::detail {

class Forgetting {
 public:
  Forgetting(double mu, bool has_ridge) : mu_(mu) {
    if (mu == 1) return;
    const auto rows_to_fade = [mu](double factor) {
      return static_cast<std::int64_t>(std::log(factor) / std::log(mu));
    };
    span_ = rows_to_fade(1e-30);
    // Without a ridge, renewal only checks whether a direction has faded into rounding noise.
    cycle_ = 1 + rows_to_fade(has_ridge ? 0.5 : 1e-3);
  }

  std::int64_t epoch = 0;

  [[nodiscard]] double weight(std::int64_t step) const {
    return mu_ == 1 ? 1 : std::pow(mu_, static_cast<double>(epoch - step));
  }

  // How many more rows this epoch has room for.
  [[nodiscard]] std::int64_t room(std::int64_t step) const { return span_ - (step - epoch); }

  // A recursive inverse lets the ridge fade with the data. It is renewed whenever it would fall
  // below half, at steps that do not depend on when the estimator is read.
  [[nodiscard]] double ridge_weight(std::int64_t step) const {
    return weight(step - step % cycle_);
  }
  [[nodiscard]] std::int64_t next_renewal(std::int64_t step) const {
    return step - step % cycle_ + cycle_;
  }

 private:
  static constexpr std::int64_t kNever = std::numeric_limits<std::int64_t>::max();

  double mu_;
  std::int64_t span_ = kNever;
  std::int64_t cycle_ = kNever;
};

}  // namespace lstd::detail
