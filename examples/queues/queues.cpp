// Two queues in a row. While it runs, the simulator learns what each state will cost: the
// discounted number of jobs in the network from there on. The network is small enough to solve
// exactly, which shows how good the learned values are.
#include <array>
#include <cmath>
#include <cstdio>
#include <lstd/lstd.hpp>
#include <random>

namespace {

constexpr int kRoom = 15;  // for jobs at each station
constexpr double kGamma = 0.98;

// One event happens in each step: a job arrives, or either station finishes one.
enum Event : std::uint8_t { kArrival, kFirstDone, kSecondDone };
constexpr std::array<double, 3> kChances{0.28, 0.37, 0.35};

struct State {
  int first = 0;
  int second = 0;

  [[nodiscard]] double cost() const { return first + second; }

  // Arrivals at a full station are lost, and a full second station blocks the first.
  [[nodiscard]] State after(int event) const {
    if (event == kArrival && first < kRoom) return {first + 1, second};
    if (event == kFirstDone && first > 0 && second < kRoom) return {first - 1, second + 1};
    if (event == kSecondDone && second > 0) return {first, second - 1};
    return *this;
  }
};

constexpr int kFeatures = 10;
using Features = Eigen::Matrix<double, kFeatures, 1>;

// A cubic in the queue lengths. With the default ridge, features need no scaling.
Features features(State state) {
  const double a = state.first;
  const double b = state.second;
  return {1, a, b, a * a, a * b, b * b, a * a * a, a * a * b, a * b * b, b * b * b};
}

using Table = Eigen::Matrix<double, kRoom + 1, kRoom + 1>;

Table exact_values() {
  Table values = Table::Zero();
  for (int sweep = 0; sweep < 1000; ++sweep) {
    for (int cell = 0; cell < values.size(); ++cell) {
      const State state{cell / (kRoom + 1), cell % (kRoom + 1)};
      double future = 0;
      for (const Event event : {kArrival, kFirstDone, kSecondDone}) {
        const State next = state.after(event);
        future += kChances[event] * values(next.first, next.second);
      }
      values(state.first, state.second) = state.cost() + kGamma * future;
    }
  }
  return values;
}

}  // namespace

int main() {
  lstd::Options options;
  options.gamma = kGamma;
  options.lambda = 0.5;
  lstd::Estimator<kFeatures> estimator(options);

  const Table exact = exact_values();
  std::mt19937 engine(1);
  std::discrete_distribution<int> events(kChances.begin(), kChances.end());
  State state;

  std::puts("    steps   value when empty   error of the predictions since the last line");
  for (int steps = 100, step = 0; steps <= 1'000'000; steps *= 10) {
    double error = 0;
    double total = 0;
    for (; step < steps; ++step) {
      const State next = state.after(events(engine));
      const double predicted = estimator.track(features(state), state.cost(), features(next));
      error += std::abs(predicted - exact(state.first, state.second));
      total += exact(state.first, state.second);
      state = next;
    }
    std::printf("%9d %18.1f %6.1f%%\n", steps, estimator.predict(features({})),
                100 * error / total);
  }
  std::printf("    exact %18.1f\n", exact(0, 0));
}
