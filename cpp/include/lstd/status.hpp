// How a refusal is reported: as a value from the `try_` functions, or as an exception.
#pragma once

#include <array>
#include <cstddef>
#include <cstdio>
#include <cstdlib>
#include <exception>
#include <stdexcept>
#include <string>

namespace lstd {

using Index = std::ptrdiff_t;

// Success, or what was wrong with which argument. It owns no memory.
struct [[nodiscard]] Status {
  const char* argument = nullptr;
  const char* problem = nullptr;
  double value = 0;
  Index row = -1;  // within the call; -1 if no row is at fault

  [[nodiscard]] bool ok() const { return problem == nullptr; }

  [[nodiscard]] std::string message() const {
    if (ok()) return "ok";
    std::array<char, 32> number{};
    (void)std::snprintf(number.data(), number.size(), "%g", value);
    const std::string place = row < 0 ? "" : " in row " + std::to_string(row);
    return argument + place + " is " + number.data() + ": " + problem;
  }
};

class Error : public std::invalid_argument {
 public:
  explicit Error(const Status& status) : std::invalid_argument(status.message()), status_(status) {}
  [[nodiscard]] const Status& status() const { return status_; }

 private:
  Status status_;
};

namespace detail {

// Throws Error. In a build without exceptions it prints the message and aborts.
[[noreturn]] inline void raise(const Status& status) {
#if defined(__cpp_exceptions) || defined(_CPPUNWIND)
  throw Error(status);
#else
  (void)std::fprintf(stderr, "lstd: %s\n", status.message().c_str());
  std::abort();
#endif
}

// The exception that work() throws, if any, for passing it on from another thread.
template <class Work>
std::exception_ptr caught(Work work) {
#if defined(__cpp_exceptions) || defined(_CPPUNWIND)
  try {
    work();
  } catch (...) {
    return std::current_exception();
  }
#else
  work();
#endif
  return nullptr;
}

inline void require(const Status& status) {
  if (!status.ok()) raise(status);
}

}  // namespace detail
}  // namespace lstd
