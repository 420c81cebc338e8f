// The settings of the estimators, and their ranges.
#pragma once

#include <cstdint>
#include <lstd/status.hpp>

namespace lstd {

// Inputs are limited to this size, so that no sum of their products overflows.
inline constexpr double kLargestInput = 1e100;

// As a ridge: the plain least-squares answer, wherever the data determine one.
inline constexpr double kMinimalRidge = 0;

enum class Method : std::uint8_t { boyan, uncorrected, mixed };
enum class Rule : std::uint8_t { accumulating, normalized, true_online };

namespace detail {

inline Status check_fraction(const char* name, double value, Index row = -1) {
  if (value >= 0 && value <= 1) return {};
  return {name, "it must be between 0 and 1", value, row};
}

inline Status check_nonnegative(const char* name, double value, Index row = -1) {
  if (value >= 0 && value <= kLargestInput) return {};
  return {name, "it must be between 0 and 1e100", value, row};
}

inline Status check_size(const char* name, double value, Index row = -1) {
  if (value >= -kLargestInput && value <= kLargestInput) return {};
  return {name, "it must be finite, and at most 1e100 in size", value, row};
}

inline Status check_count(const char* name, Index value, Index most) {
  if (value >= 1 && value <= most) return {};
  return {name, "it must be at least 1, and fit in memory", static_cast<double>(value)};
}

template <class... Rest>
Status first_failure(const Status& status, const Rest&... rest) {
  if constexpr (sizeof...(rest) == 0) {
    return status;
  } else {
    return status.ok() ? first_failure(rest...) : status;
  }
}

}  // namespace detail

struct Options {
  double gamma = 1;
  double lambda = 0;
  Method method = Method::boyan;
  double ridge = kMinimalRidge;
  double forgetting = 1;
  Index outputs = 1;  // rewards in each row

  Status check() const {
    constexpr double kLeastForgetting = 1e-12;
    if (!(forgetting >= kLeastForgetting && forgetting <= 1)) {
      return {"forgetting", "it must be between 1e-12 and 1", forgetting};
    }
    return detail::first_failure(detail::check_fraction("gamma", gamma),
                                 detail::check_fraction("lambda", lambda),
                                 detail::check_nonnegative("ridge", ridge),
                                 detail::check_count("outputs", outputs, 1 << 24));
  }

  // The c of A_method = A + c g z next_xᵀ.
  [[nodiscard]] double correction(Method of) const {
    if (of == Method::mixed) return lambda;
    return of == Method::uncorrected ? 1 : 0;
  }
};

struct TDOptions {
  double gamma = 1;
  double lambda = 0;
  double step_size = 0;
  Rule rule = Rule::accumulating;
  bool episodic = false;  // apply the changes when the trajectory ends

  Status check() const {
    if (!(step_size > 0 && step_size <= kLargestInput)) {
      return {"step_size", "it must be above 0, and at most 1e100", step_size};
    }
    return detail::first_failure(detail::check_fraction("gamma", gamma),
                                 detail::check_fraction("lambda", lambda));
  }
};

}  // namespace lstd
