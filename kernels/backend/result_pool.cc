#include "kernels/backend/result_pool.h"

#include <algorithm>
#include <iterator>
#include <new>
#include <utility>

#include "kernels/tensor/sizes.h"

namespace spectrad {

// Lies before each part, since a deleter is given only the part's address.
struct ResultPool::Header {
  static constexpr std::int64_t kBytes = 256;

  std::shared_ptr<ResultPool> pool;
  std::int64_t start;
  std::int64_t end;
};

ResultBytes ResultPool::Allocate(std::int64_t bytes) {
  bytes = RoundUpSize(AddSizes(bytes, Header::kBytes), Header::kBytes);
  const Lock lock(mutex_);
  const auto part = std::ranges::find_if(
      free_, [bytes](const auto& each) { return each.second - each.first >= bytes; });
  if (part == free_.end()) return {nullptr, Free};
  const std::int64_t end = part->second;
  const std::int64_t start = part->second -= bytes;
  if (start == part->first) free_.erase(part);
  new (block_.get() + start) Header{shared_from_this(), start, end};
  return {block_.get() + start + Header::kBytes, Free};
}

void ResultPool::Free(void* part) {
  auto* header = reinterpret_cast<Header*>(static_cast<std::byte*>(part) - Header::kBytes);
  auto [pool, start, end] = std::move(*header);
  std::destroy_at(header);
  ResultPool& self = *pool;
  const Lock lock(self.mutex_);
  auto& free = self.free_;
  if (const auto after = free.extract(end)) end = after.mapped();
  const auto next = free.lower_bound(start);
  if (next != free.begin() && std::prev(next)->second == start) start = std::prev(next)->first;
  free[start] = end;
}

}  // namespace spectrad
