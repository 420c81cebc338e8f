// The linker's --wrap option sends the calls here, and leaves a sanitizer's allocator in charge.
#include "allocations.hpp"

#include <atomic>
#include <cstdlib>
#include <new>

namespace {

std::atomic<int> allocations{0};

void* counted(void* block) {
  ++allocations;
  return block;
}

void* or_throw(void* block) { return block ? block : throw std::bad_alloc(); }

}  // namespace

int lstd::test::allocations_so_far() { return allocations; }

// NOLINTBEGIN(bugprone-reserved-identifier,misc-use-internal-linkage): the linker's names
extern "C" {
void* __real_malloc(std::size_t size);
void* __real_calloc(std::size_t count, std::size_t size);
void* __real_realloc(void* block, std::size_t size);
void* __wrap_malloc(std::size_t size) { return counted(__real_malloc(size)); }
void* __wrap_calloc(std::size_t count, std::size_t size) {
  return counted(__real_calloc(count, size));
}
void* __wrap_realloc(void* block, std::size_t size) { return counted(__real_realloc(block, size)); }
}
// NOLINTEND(bugprone-reserved-identifier,misc-use-internal-linkage)

// A sanitizer replaces every form of `new`, so each one that the tests reach is listed.
void* operator new(std::size_t size) { return or_throw(std::malloc(size)); }
void* operator new(std::size_t size, const std::nothrow_t& /*tag*/) noexcept {
  return std::malloc(size);
}
void* operator new(std::size_t size, std::align_val_t alignment) {
  const auto unit = static_cast<std::size_t>(alignment);
  return or_throw(counted(std::aligned_alloc(unit, (size + unit - 1) / unit * unit)));
}
void operator delete(void* block) noexcept { std::free(block); }
void operator delete(void* block, std::size_t /*size*/) noexcept { std::free(block); }
void operator delete(void* block, std::align_val_t /*alignment*/) noexcept { std::free(block); }
void operator delete(void* block, std::size_t /*size*/, std::align_val_t /*alignment*/) noexcept {
  std::free(block);
}
