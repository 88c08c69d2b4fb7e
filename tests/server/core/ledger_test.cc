#include "server/core/ledger.h"

#include <chrono>
#include <future>
#include <utility>
#include <vector>

#include "gtest/gtest.h"

namespace spectrad {
namespace {

class LedgerTest : public testing::Test {
 protected:
  // Holds reservations of `bytes` until one is refused.
  std::vector<Ledger::Reservation> Flood(Ledger::Account& account, std::int64_t bytes) {
    std::vector<Ledger::Reservation> held;
    while (Ledger::Reservation more = ledger_.Reserve(account, bytes)) {
      held.push_back(std::move(more));
    }
    return held;
  }

  Ledger ledger_{1000};
  Ledger::Account flood_, quiet_, large_;
};

TEST_F(LedgerTest, AFloodLeavesRoomForANewcomerAndGivesAllBack) {
  std::vector<Ledger::Reservation> held = Flood(flood_, 10);
  EXPECT_EQ(ledger_.available(), 490);
  EXPECT_NE(ledger_.Reserve(quiet_, 400), nullptr);
  EXPECT_EQ(ledger_.Reserve(quiet_, 491), nullptr);
  held.clear();
  EXPECT_EQ(ledger_.available(), 1000);
}

TEST_F(LedgerTest, MemoryIsSetAsideForALargeRequestAmidSmallOnes) {
  std::vector<Ledger::Reservation> held = Flood(flood_, 10);
  ASSERT_TRUE(ledger_.StartWaiting(large_, 900));
  auto large = std::async(std::launch::async, [&] {
    return ledger_.AwaitRoom(Clock::now() + std::chrono::minutes(1));
  });
  // Each that ends is replaced if the ledger lets it.
  for (Ledger::Reservation& small : held) {
    small.reset();
    small = ledger_.Reserve(flood_, 10);
  }
  EXPECT_NE(large.get(), nullptr);
}

TEST_F(LedgerTest, NoRequestWaitsForOverhead) {
  const Ledger::Reservation overhead = ledger_.ReserveOverhead(flood_, 100, 500);
  const Ledger::Reservation small = ledger_.Reserve(quiet_, 10);
  EXPECT_FALSE(ledger_.StartWaiting(large_, 950));
  EXPECT_NE(ledger_.Reserve(quiet_, 400), nullptr);
  EXPECT_EQ(ledger_.ReserveOverhead(large_, 401, 500), nullptr);
}

TEST_F(LedgerTest, OnlyOneRequestWaitsAndOnlyUntilItsTimeIsUp) {
  const std::vector<Ledger::Reservation> held = Flood(flood_, 10);
  EXPECT_TRUE(ledger_.StartWaiting(large_, 900));
  EXPECT_FALSE(ledger_.StartWaiting(large_, 900));
  EXPECT_EQ(ledger_.Reserve(quiet_, 400), nullptr);
  EXPECT_EQ(ledger_.AwaitRoom(Clock::now()), nullptr);
  EXPECT_NE(ledger_.Reserve(quiet_, 400), nullptr);
}

TEST_F(LedgerTest, ConnectionsTakeFromTheBudgetAndShareTheirRoomWithStreams) {
  EXPECT_EQ(ledger_.MaxConnectionBytes(), 500);
  ledger_.SetConnectionBytes(300);
  EXPECT_EQ(ledger_.available(), 700);
  const Ledger::Reservation streams = ledger_.ReserveOverhead(flood_, 400, 750);
  EXPECT_EQ(ledger_.MaxConnectionBytes(), 350);
  ledger_.SetConnectionBytes(0);
  EXPECT_EQ(ledger_.available(), 600);
}

}  // namespace
}  // namespace spectrad
