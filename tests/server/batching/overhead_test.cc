// The ledger's shares for connections, streams and the windows of streams.

#include "gtest/gtest.h"
#include "server/batching/ledger.h"

namespace spectrad {
namespace {

TEST(Overhead, WindowsLeaveRoomForStreamsAndStreamsForRequests) {
  Ledger ledger(1000);
  Ledger::Account flood, quiet;
  const Ledger::Reservation windows = ledger.ReserveWindow(flood, 500);
  EXPECT_NE(windows, nullptr);
  EXPECT_EQ(ledger.ReserveWindow(quiet, 1), nullptr);
  EXPECT_NE(ledger.ReserveStream(quiet, 250), nullptr);
  EXPECT_EQ(ledger.ReserveStream(quiet, 251), nullptr);
}

TEST(Overhead, ConnectionsTakeFromTheBudgetAndShareTheirRoomWithStreams) {
  Ledger ledger(1000);
  Ledger::Account flood;
  EXPECT_EQ(ledger.MaxConnectionBytes(), 500);
  ledger.SetConnectionBytes(300);
  EXPECT_EQ(ledger.available(), 700);
  const Ledger::Reservation streams = ledger.ReserveStream(flood, 400);
  EXPECT_EQ(ledger.MaxConnectionBytes(), 350);
  ledger.SetConnectionBytes(0);
  EXPECT_EQ(ledger.available(), 600);
}

}  // namespace
}  // namespace spectrad
