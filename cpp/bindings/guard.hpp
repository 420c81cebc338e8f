// Lets one thread at a time use an estimator, while long work runs without the GIL.
#pragma once

#include <pybind11/pybind11.h>

#include <chrono>
#include <mutex>

#if !defined(_WIN32)
#include <unistd.h>
#endif

namespace lstd::python {

// Recursive, so that a feature map or a signal handler may read or save the estimator.
class Guard {
 public:
  // With the GIL held. Waits without it, and answers Ctrl-C.
  void lock() {
    if (!mutex_.try_lock()) wait();
    ++depth_;
  }

  void unlock() {
    --depth_;
    mutex_.unlock();
  }

  [[nodiscard]] bool idle() const { return depth_ == 0; }

  // Called before the holder lets go of the GIL, which is when another thread might fork.
  void mark_process() { process_ = process(); }

 private:
  static long process() {
#if defined(_WIN32)
    return 0;
#else
    return getpid();
#endif
  }

  void wait() {
    for (;;) {
      if (depth_ > 0 && process_ != process()) {
        throw std::runtime_error("this process was forked while the estimator was being updated");
      }
      {
        const pybind11::gil_scoped_release release;
        if (mutex_.try_lock_for(std::chrono::milliseconds(20))) return;
      }
      if (PyErr_CheckSignals() != 0) throw pybind11::error_already_set();
    }
  }

  std::recursive_timed_mutex mutex_;
  int depth_ = 0;
  long process_ = process();
};

// Exclusive use for one piece of work. Short work needs no lock while it holds the GIL.
class Access {
 public:
  Access(Guard& guard, bool release_gil) {
    if (release_gil || !guard.idle()) acquire(guard, release_gil);
  }
  Access(const Access&) = delete;
  Access& operator=(const Access&) = delete;
  ~Access() {
    if (released_ != nullptr) PyEval_RestoreThread(released_);
    if (locked_ != nullptr) locked_->unlock();
  }

 private:
  void acquire(Guard& guard, bool release_gil) {
    guard.lock();
    locked_ = &guard;
    guard.mark_process();
    if (release_gil) released_ = PyEval_SaveThread();
  }

  Guard* locked_ = nullptr;
  PyThreadState* released_ = nullptr;
};

}  // namespace lstd::python
