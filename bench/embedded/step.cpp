// Times one step of a simulator (predict, then learn) with lstd and with the textbook recursion.
//
// Usage: step_<size> K, where the size is K or Dynamic. Prints one JSON object a line.
#include <algorithm>
#include <chrono>
#include <cstdio>
#include <limits>
#include <lstd/lstd.hpp>
#include <memory>
#include <random>
#include <string>
#include <vector>

namespace {

using Clock = std::chrono::steady_clock;
using lstd::Dynamic;
using lstd::Index;

constexpr int kSize = BENCH_SIZE;
constexpr double kGamma = 0.95;
constexpr double kLambda = 0.8;
constexpr double kRidge = 1;
constexpr int kRounds = 5;
constexpr double kNever = std::numeric_limits<double>::infinity();

template <int K>
using Vector = Eigen::Matrix<double, K, 1>;
template <int K>
using View = Eigen::Map<const Vector<K>>;

// Recursive LSTD(λ) by the Sherman-Morrison formula, with no temporaries and no checks.
template <int K>
class Textbook {
 public:
  static constexpr int kFeatures = K;

  explicit Textbook(Index k)
      : inverse_(Eigen::Matrix<double, K, K>::Identity(k, k) / kRidge),
        weights_(Vector<K>::Zero(k)),
        trace_(weights_),
        difference_(weights_),
        gain_(weights_),
        row_(weights_) {}

  double step(const View<K>& x, double reward, const View<K>& next_x) {
    const double value = weights_.dot(x);
    trace_ = kGamma * kLambda * trace_ + x;
    difference_ = x - kGamma * next_x;
    gain_.noalias() = inverse_ * trace_;
    row_.noalias() = inverse_.transpose() * difference_;
    gain_ *= 1 / (1 + difference_.dot(gain_));
    weights_ += gain_ * (reward - difference_.dot(weights_));
    inverse_.noalias() -= gain_ * row_.transpose();
    return value;
  }
  double predict(const View<K>& x) { return weights_.dot(x); }

 private:
  Eigen::Matrix<double, K, K> inverse_;
  Vector<K> weights_, trace_, difference_, gain_, row_;
};

// If not Tracks, nothing is read until the end.
template <bool Tracks>
class Library {
 public:
  static constexpr int kFeatures = kSize;

  explicit Library(Index k) : estimator_(k, {kGamma, kLambda, lstd::Method::boyan, kRidge}) {}

  double step(const View<kSize>& x, double reward, const View<kSize>& next_x) {
    if constexpr (Tracks) return estimator_.track(x, reward, next_x);
    estimator_.update(x, reward, next_x);
    return 0;
  }
  double predict(const View<kSize>& x) { return estimator_.predict(x); }

 private:
  lstd::Estimator<kSize> estimator_;
};

// A loop of states, short enough to stay in the cache as freshly computed features would.
struct Tour {
  explicit Tour(Index size)
      : k(size),
        length(std::max<Index>(256, 4 * k)),
        steps(std::clamp<Index>(200'000'000 / (k * k), 5'000, 200'000)),
        features(k, length + 1),
        rewards(length) {
    std::mt19937_64 engine(static_cast<std::uint64_t>(k));
    std::normal_distribution<double> normal;
    for (double& feature : features.reshaped()) feature = normal(engine);
    features.col(length) = features.col(0);
    for (Index t = 0; t < length; ++t) rewards(t) = features(0, t) + normal(engine);
  }

  Index k;
  Index length;
  Index steps;
  Eigen::MatrixXd features;  // one column for each state
  Eigen::VectorXd rewards;
};

double nanoseconds(Clock::duration time) {
  return std::chrono::duration<double, std::nano>(time).count();
}

// Every round repeats the same steps. So the least time of each step leaves out the operating
// system's interruptions, and keeps whatever slow steps the algorithm has.
struct Result {
  double mean = kNever;
  std::vector<double> each_step;
  double tracked = 0;  // the mean square of the predictions, and the last one
  double last = 0;
};

template <class Learner, bool TimesEachStep>
void run(const Tour& tour, Result& result) {
  using State = View<Learner::kFeatures>;
  const auto learner = std::make_unique<Learner>(tour.k);
  double squares = 0;
  const auto start = Clock::now();
  auto before = start;
  for (Index step = 0, t = 0; step < tour.steps; ++step, t = t + 1 == tour.length ? 0 : t + 1) {
    const double* x = tour.features.col(t).data();
    const double value =
        learner->step(State(x, tour.k), tour.rewards(t), State(x + tour.k, tour.k));
    squares += value * value;
    if constexpr (TimesEachStep) {
      const auto after = Clock::now();
      double& least = result.each_step[static_cast<std::size_t>(step)];
      least = std::min(least, nanoseconds(after - before));
      before = after;
    }
  }
  result.last = learner->predict(State(tour.features.data(), tour.k));
  const auto steps = static_cast<double>(tour.steps);
  result.tracked = squares / steps;
  if (!TimesEachStep)
    result.mean = std::min(result.mean, nanoseconds(Clock::now() - start) / steps);
}

struct Contender {
  const char* name;
  void (*time_whole)(const Tour&, Result&);
  void (*time_each_step)(const Tour&, Result&);
  Result result;
};

template <class Learner>
Contender enter(const char* name, const Tour& tour) {
  return {name,
          run<Learner, false>,
          run<Learner, true>,
          {kNever, std::vector<double>(static_cast<std::size_t>(tour.steps), kNever)}};
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 2) return 2;
  const Tour tour(std::stoi(argv[1]));
  std::vector<Contender> contenders{enter<Library<true>>("track", tour),
                                    enter<Library<false>>("update", tour),
                                    enter<Textbook<Dynamic>>("textbook", tour)};
  if (kSize != Dynamic) contenders.push_back(enter<Textbook<kSize>>("textbook fixed", tour));

  for (int round = 0; round < kRounds; ++round) {
    for (Contender& contender : contenders) {
      contender.time_whole(tour, contender.result);
      contender.time_each_step(tour, contender.result);
    }
  }
  for (Contender& contender : contenders) {
    Result& result = contender.result;
    std::sort(result.each_step.begin(), result.each_step.end());
    std::printf(R"({"name": "%s", "mean": %g, "p999": %g, "worst": %g, "answers": [%.17g, %.17g]})"
                "\n",
                contender.name, result.mean, result.each_step[result.each_step.size() * 999 / 1000],
                result.each_step.back(), result.tracked, result.last);
  }
}
