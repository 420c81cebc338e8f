// Threads that share large products for the length of one call.
//
// Invariant: no thread outlives the call that started it. So an idle estimator uses no processor,
// and a forked process inherits no broken pool.
#pragma once

#include <atomic>
#include <cmath>
#include <cstdint>
#include <lstd/detail/simd.hpp>
#include <memory>
#include <thread>
#include <vector>

#if defined(__GLIBC__) && defined(_GNU_SOURCE)
#include <pthread.h>
#include <sched.h>
#endif

namespace lstd::detail {

// After an idle spell, Linux can leave a new thread waiting on its parent's core for many
// milliseconds. Barring that core for a moment moves it, and leaves it free to go anywhere again.
inline void move_off_this_core([[maybe_unused]] std::thread& thread) {
#if defined(__GLIBC__) && defined(_GNU_SOURCE)
  cpu_set_t allowed;
  const int here = sched_getcpu();
  if (here < 0 || sched_getaffinity(0, sizeof allowed, &allowed) != 0) return;
  cpu_set_t others = allowed;
  CPU_CLR(static_cast<std::size_t>(here), &others);
  if (pthread_setaffinity_np(thread.native_handle(), sizeof others, &others) != 0) return;
  pthread_setaffinity_np(thread.native_handle(), sizeof allowed, &allowed);
#endif
}

template <class Condition>
void wait_until(Condition condition) {
  constexpr int kSpinsBeforeYield = 4000;
  for (int spins = 0; !condition(); spins += spins < kSpinsBeforeYield ? 1 : 0) {
    if (spins == kSpinsBeforeYield) std::this_thread::yield();
  }
}

class Crew {
 public:
  static constexpr Index kMostTasks = 64;

  explicit Crew(Index size) : size_(size) {
    threads_.reserve(static_cast<std::size_t>(size));
    caught([this] { start(); });  // if the system refuses a thread, fewer will do
  }
  Crew(const Crew&) = delete;
  Crew& operator=(const Crew&) = delete;
  ~Crew() {
    job_.store(kDismissed);
    for (std::thread& thread : threads_) thread.join();
  }

  [[nodiscard]] Index members() const { return 1 + static_cast<Index>(threads_.size()); }

  template <class Task>
  void run(Index tasks, const Task& task) {
    context_ = &task;
    call_ = [](const void* context, Index i) { (*static_cast<const Task*>(context))(i); };
    unfinished_.store(tasks);
    const Job job = ++rounds_ * kRound + tasks;
    job_.store(job);
    work(0, job);
    wait_until([this] { return unfinished_.load() == 0; });
    if (failed_.exchange(false)) std::rethrow_exception(exception_);
  }

 private:
  using Job = std::int64_t;  // round * kRound + number of tasks, so that both are read at once
  static constexpr Job kRound = 2 * kMostTasks;
  static constexpr Job kDismissed = -1;

  void start() {
    for (Index member = 1; member < size_; ++member) {
      threads_.emplace_back([this, member] {
        for (Job done = 0; done != kDismissed;) {
          wait_until([&] { return job_.load() != done; });
          done = job_.load();
          if (done != kDismissed) work(member, done);
        }
      });
      move_off_this_core(threads_.back());
    }
  }

  // Each member starts on its own share, whose data its cache holds, and then takes what is left.
  void work(Index member, Job job) {
    const auto tasks = static_cast<Index>(job % kRound);
    const Index first = member * tasks / size_;
    const Index share = (member + 1) * tasks / size_ - first;
    for (Index turn = 0; turn < tasks; ++turn) {
      const Index i = turn < share ? first + turn : (first + tasks - 1 - (turn - share)) % tasks;
      Job last = claims_[i].job.load();
      if (last < job && claims_[i].job.compare_exchange_strong(last, job)) {
        const std::exception_ptr exception = caught([&] { call_(context_, i); });
        if (exception && !failed_.exchange(true)) exception_ = exception;
        unfinished_.fetch_sub(1);
      }
    }
  }

  struct alignas(64) Claim {
    std::atomic<Job> job{0};
  };

  Array<Claim, kMostTasks> claims_;
  alignas(64) std::atomic<Job> job_{0};
  const void* context_ = nullptr;
  void (*call_)(const void*, Index) = nullptr;
  Job rounds_ = 0;
  Index size_;
  std::vector<std::thread> threads_;
  alignas(64) std::atomic<Index> unfinished_{0};
  std::atomic<bool> failed_{false};
  std::exception_ptr exception_;  // the first that a task threw
};

// Decides whether work is worth sharing, and starts a Crew only then.
class Team {
 public:
  explicit Team(Index threads) : threads_(std::min(threads, Crew::kMostTasks)) {}

  // Calls task(first, last) on ranges that cover [0, count) and start at multiples of `grain`.
  template <class Task>
  LSTD_INLINE void split(Index count, Index grain, double flops, const Task& task) {
    if (threads_ > 1 && flops > kFlopsToShare && count > grain && ready(flops)) {
      const Index grains = (count + grain - 1) / grain;
      const Index each = flops > kFlopsToBalance ? 4 : 1;
      const Index tasks = std::min({grains, each * threads_, Crew::kMostTasks});
      crew_->run(tasks, [&](Index i) {
        task(i * grains / tasks * grain, std::min(count, (i + 1) * grains / tasks * grain));
      });
    } else {
      task(Index{0}, count);
    }
  }

  [[nodiscard]] Index limit() const { return threads_; }

  // Starts up to `most` threads, if none are running, and says how many can work at once.
  Index gather(Index most) {
    if (!crew_) crew_ = std::make_unique<Crew>(threads_ = std::min(threads_, most));
    return std::min(most, crew_->members());
  }

  // Calls task(i) for each i below what `gather` returned.
  template <class Task>
  void together(Index count, const Task& task) {
    crew_->run(count, task);
  }

 private:
  // Smaller products gain only if the cores share a cache, and otherwise take twice as long.
  static constexpr double kFlopsToShare = 6e6;
  static constexpr double kFlopsToStart = 2e7;
  static constexpr double kFlopsToBalance = 1e8;

  bool ready(double flops) {
    flops_so_far_ += flops;
    // A thread's share must outweigh the cost of meeting, which grows with their number.
    if (flops_so_far_ > kFlopsToStart)
      gather(1 + static_cast<Index>(std::sqrt(flops / kFlopsToShare)));
    return crew_ != nullptr;
  }

  Index threads_;
  double flops_so_far_ = 0;
  std::unique_ptr<Crew> crew_;
};

}  // namespace lstd::detail
