// Memory that each request takes and gives back, kept on the thread for the next one.
//
// malloc keeps seven blocks of a size on a thread, and none above 1 KiB. A burst needs more, and
// would get them under an arena's lock and out of the cache.

#ifndef SPECTRAD_KERNELS_THREADS_RECYCLER_H_
#define SPECTRAD_KERNELS_THREADS_RECYCLER_H_

#include <cstddef>
#include <new>

namespace spectrad {

// As malloc() and free(), on any thread. A thread keeps at most 512 KiB.
void* TakeRecycled(std::size_t bytes);
void GiveRecycled(void* memory);

// A base for types whose objects come and go with each request.
struct Recycled {
  static void* operator new(std::size_t bytes) {
    if (void* memory = TakeRecycled(bytes)) return memory;
    throw std::bad_alloc();
  }
  static void operator delete(void* memory) { GiveRecycled(memory); }
};

}  // namespace spectrad

#endif  // SPECTRAD_KERNELS_THREADS_RECYCLER_H_
