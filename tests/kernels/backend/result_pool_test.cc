#include "kernels/backend/result_pool.h"

#include <algorithm>
#include <random>
#include <utility>
#include <vector>

#include "gtest/gtest.h"

namespace spectrad {
namespace {

constexpr std::int64_t kPoolBytes = 1 << 16;

TEST(ResultPool, PartsNeverOverlapAndAllComeBackTogether) {
  const std::shared_ptr<std::byte> block = ResultFromHeap(kPoolBytes);
  const auto pool = std::make_shared<ResultPool>(block, kPoolBytes);
  std::mt19937 random(1);
  std::vector<std::pair<ResultBytes, int>> parts;
  int refused = 0;
  for (int i = 0; i < 5000; ++i) {
    const int bytes = 1 + random() % 4000;
    if (ResultBytes part = pool->Allocate(bytes)) {
      ASSERT_TRUE(part.get() >= block.get() && part.get() + bytes <= block.get() + kPoolBytes);
      std::fill_n(part.get(), bytes, static_cast<std::byte>(bytes));
      parts.emplace_back(std::move(part), bytes);
      continue;
    }
    ++refused;
    const auto old = parts.begin() + random() % parts.size();
    const auto& [part, size] = *old;
    ASSERT_EQ(std::count(part.get(), part.get() + size, static_cast<std::byte>(size)), size);
    parts.erase(old);
  }
  EXPECT_GT(refused, 1000);
  parts.clear();
  EXPECT_NE(pool->Allocate(kPoolBytes - 256), nullptr);
  EXPECT_EQ(pool->Allocate(kPoolBytes), nullptr);
}

TEST(ResultPool, LivesUntilItsLastPartIsFreed) {
  auto pool = std::make_shared<ResultPool>(ResultFromHeap(kPoolBytes), kPoolBytes);
  const std::weak_ptr<ResultPool> weak = pool;
  ResultBytes part = std::exchange(pool, nullptr)->Allocate(100);
  EXPECT_FALSE(weak.expired());
  part.reset();
  EXPECT_TRUE(weak.expired());
}

}  // namespace
}  // namespace spectrad
