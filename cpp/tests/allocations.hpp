// Counts heap allocations: those of `new` anywhere, and of malloc in this program's own code.
#pragma once

namespace lstd::test {

int allocations_so_far();

template <class Work>
int allocations_in(Work work) {
  const int before = allocations_so_far();
  work();
  return allocations_so_far() - before;
}

}  // namespace lstd::test
