#include "client/cpp/memory.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "client/cpp/process.h"
#include "kernels/tensor/sizes.h"

namespace spectrad::client_internal {
namespace {

// Below this, malloc reuses memory well enough.
constexpr std::int64_t kSmallestCachedBytes = 128 << 10;
// Beyond this, only the latest memory is kept.
constexpr std::int64_t kMostUnusedBytes = 1 << 30;
// Less than the default of `retry_for`, so that a caller whom this memory keeps out gets its turn.
constexpr absl::Duration kUnusedLifetime = absl::Seconds(4);

}  // namespace

std::int64_t MemoryCache::SizeFor(std::int64_t bytes) {
  const std::int64_t step =
      std::max<std::int64_t>(std::bit_floor<std::uint64_t>(bytes) / 8, kSmallestCachedBytes);
  return MultiplySizes(CeilDiv(bytes, step), step);
}

MemoryCache::~MemoryCache() {
  mutex_.lock();
  stopping_ = true;
  mutex_.unlock();
  changed_.notify_all();
  if (expirer_.joinable()) expirer_.join();
}

std::optional<Memory> MemoryCache::Take(std::int64_t bytes) {
  const std::int64_t most = MultiplySizes(SizeFor(bytes), 2);
  Lock lock(mutex_);
  // The latest goes first: it may still be in the processor's cache, and the others can expire.
  const auto found = std::find_if(unused_.rbegin(), unused_.rend(), [&](const Unused& each) {
    return std::ssize(each.memory.bytes) >= bytes && std::ssize(each.memory.bytes) < most;
  });
  if (found == unused_.rend()) return std::nullopt;
  Memory memory = std::move(found->memory);
  unused_.erase(std::next(found).base());
  bytes_ -= memory.bytes.size();
  lock.Release();
  return Lend(std::move(memory));
}

Memory MemoryCache::Lend(Memory memory) {
  auto give_back = [memory, cache = weak_from_this(), process = Process()](void*) mutable {
    const std::shared_ptr<MemoryCache> alive = process.IsCurrent() ? cache.lock() : nullptr;
    if (alive != nullptr) alive->Put(std::move(memory));
  };
  memory.owner = std::shared_ptr<void>(memory.bytes.data(), std::move(give_back));
  return memory;
}

void MemoryCache::Clear() {
  std::deque<Unused> freed;
  const Lock lock(mutex_);
  freed.swap(unused_);
  bytes_ = 0;
}

absl::StatusOr<Memory> MemoryCache::Allocate(std::int64_t bytes) {
  if (bytes < kSmallestCachedBytes) {
    void* const start = operator new(bytes);
    return Memory{{static_cast<std::byte*>(start), static_cast<std::size_t>(bytes)},
                  {start, [](void* own) { operator delete(own); }}};
  }
  std::optional<Memory> memory = Take(bytes);
  if (!memory) {
    // A small request can ask for any amount of padding, and the kernel may promise more than it
    // has.
    const std::int64_t physical = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
    const std::size_t size = SizeFor(bytes);
    void* const start = bytes > physical ? MAP_FAILED
                                         : mmap(nullptr, size, PROT_READ | PROT_WRITE,
                                                MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (start == MAP_FAILED) {
      return absl::ResourceExhaustedError(absl::StrCat(
          "this machine's memory, of ", physical, " bytes, has no room for a tensor of ", bytes));
    }
    // Only a hint.
    madvise(start, size, MADV_HUGEPAGE);
    memory = Lend({{static_cast<std::byte*>(start), size},
                   {start, [size](void* own) { munmap(own, size); }}});
  }
  memory->bytes = memory->bytes.first(bytes);
  return *std::move(memory);
}

void MemoryCache::Put(Memory memory) {
  std::vector<Memory> freed;
  const Lock lock(mutex_);
  bytes_ += memory.bytes.size();
  while (bytes_ > kMostUnusedBytes && !unused_.empty()) freed.push_back(TakeOldest());
  unused_.push_back({std::move(memory), absl::Now() + kUnusedLifetime});
  if (timing_) return;
  if (!expirer_.joinable()) expirer_ = std::thread(&MemoryCache::FreeExpired, this);
  changed_.notify_one();
}

Memory MemoryCache::TakeOldest() {
  Memory oldest = std::move(unused_.front().memory);
  unused_.pop_front();
  bytes_ -= oldest.bytes.size();
  return oldest;
}

void MemoryCache::FreeExpired() {
  const Lock lock(mutex_);
  while (!stopping_) {
    timing_ = !unused_.empty();
    if (!timing_) {
      changed_.wait(mutex_);
    } else if (const absl::Time expiry = unused_.front().expiry; absl::Now() < expiry) {
      changed_.wait_until(mutex_, absl::ToChronoTime(expiry));
    } else {
      Memory oldest = TakeOldest();
      mutex_.unlock();
      oldest = {};
      mutex_.lock();
    }
  }
}

}  // namespace spectrad::client_internal
