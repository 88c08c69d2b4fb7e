#include "server/grpc/connection.h"

#include <chrono>
#include <memory>
#include <string>

#include "gtest/gtest.h"
#include "server/grpc/burst.h"

namespace spectrad {
namespace {

using std::chrono::seconds;
using Victim = Connection::Victim;

constexpr std::int64_t kMiB = 1 << 20;

// Writes down what it is told.
struct FakeCall final : OpenCall {
  void StopReading(const absl::Status& why) override { Note("stop", why); }
  void DropUpload(const absl::Status& why) override { Note("drop", why); }
  void StopParking() override { told += "unpark;"; }
  void Cancel(const absl::Status& why) override { Note("cancel", why); }
  void Note(const std::string& what, const absl::Status& why) {
    told += what + " " + absl::StatusCodeToString(why.code()) + ";";
  }

  std::string told;
  Connection::Handle place;
};

class ConnectionTest : public testing::Test {
 protected:
  std::shared_ptr<FakeCall> Enter(std::int64_t flow_control_bytes = 0) {
    auto call = std::make_shared<FakeCall>();
    connection_.Enter(call, flow_control_bytes, now_, call->place);
    return call;
  }

  // Lets time pass, while the client sends this much each second.
  void Pass(int count, std::int64_t bytes_per_second = 0) {
    for (int i = 0; i < count; ++i) {
      now_ += seconds(1);
      connection_.Received(bytes_per_second, now_);
      Burst::Run([&] { connection_.Sweep(now_); });
    }
  }

  bool Shed(Victim victim) {
    bool shed = false;
    Burst::Run([&] { shed = connection_.Shed(victim, absl::UnavailableError("full")); });
    return shed;
  }

  Clock::time_point now_{seconds(1000)};
  std::atomic<std::int64_t> total_ = 0;
  bool closed_ = false;
  Connection connection_{total_, [this] { closed_ = true; }, now_};
};

TEST_F(ConnectionTest, BytesCountUntilTheirMessageIsDeliveredOrTheirCallLeaves) {
  const auto first = Enter(), second = Enter();
  connection_.Received(1000, now_);
  EXPECT_EQ(total_, 0);
  connection_.Received(3 * kMiB, now_);
  EXPECT_EQ(total_, 3 * kMiB + 1000);
  connection_.Delivered(first->place, 2 * kMiB);
  EXPECT_NEAR(total_, kMiB, kMiB / 16.0);
  connection_.Leave(second->place);
  EXPECT_EQ(total_, 0);
}

TEST_F(ConnectionTest, SheddingTakesTheNewestUploadAndTheOnlyOneLast) {
  const auto older = Enter(), newer = Enter();
  connection_.Received(4 * kMiB, now_);
  EXPECT_TRUE(Shed(Victim::kExtraUpload));
  EXPECT_EQ(newer->told, "drop UNAVAILABLE;");
  EXPECT_EQ(total_, 2 * kMiB);
  EXPECT_FALSE(Shed(Victim::kExtraUpload));
  EXPECT_EQ(older->told, "");
  EXPECT_TRUE(Shed(Victim::kUpload));
  EXPECT_EQ(older->told, "drop UNAVAILABLE;");
  EXPECT_EQ(total_, 0);
}

TEST_F(ConnectionTest, APausedStreamWithoutRoomCountsInFullAndIsShedOnce) {
  const auto stream = Enter(kMiB);
  connection_.Delivered(stream->place, 0);
  connection_.SetPause(stream->place, UploadEstimate::Pause::kArriving);
  connection_.Received(kMiB / 2, now_);
  EXPECT_EQ(total_, kMiB);
  EXPECT_TRUE(Shed(Victim::kPausedStream));
  connection_.SetPause(stream->place, UploadEstimate::Pause::kArriving);
  EXPECT_FALSE(Shed(Victim::kPausedStream));
  EXPECT_EQ(stream->told, "cancel UNAVAILABLE;");
  EXPECT_EQ(total_, 0);
}

TEST_F(ConnectionTest, AParkedMessageThatIsShedMayNotParkAgain) {
  const auto stream = Enter(kMiB);
  // Its Request has counted it.
  total_ = kMiB;
  EXPECT_TRUE(connection_.Park(stream->place, kMiB));
  EXPECT_TRUE(Shed(Victim::kParked));
  EXPECT_EQ(stream->told, "unpark;");
  EXPECT_EQ(total_, 0);
  EXPECT_FALSE(connection_.Park(stream->place, kMiB));
  total_ -= kMiB;
  connection_.Unpark(stream->place);
  EXPECT_EQ(total_, 0);
}

TEST_F(ConnectionTest, ASlowUploadGoesOnAndOneThatStallsEndsAfterTwentySeconds) {
  const auto call = Enter();
  Pass(100, 20 << 10);
  Pass(20);
  EXPECT_EQ(call->told, "");
  Pass(1);
  EXPECT_EQ(call->told, "stop DEADLINE_EXCEEDED;");
}

TEST_F(ConnectionTest, AStreamMayIdleButNotInMidMessage) {
  const auto stream = Enter(kMiB);
  Pass(1000);
  EXPECT_EQ(stream->told, "");
  Pass(1, kMiB);
  Pass(21);
  EXPECT_EQ(stream->told, "stop DEADLINE_EXCEEDED;");
}

TEST_F(ConnectionTest, AnUnreadResponseCancelsItsCallAndThenClosesTheConnection) {
  const auto call = Enter();
  connection_.Delivered(call->place, 0);
  call->place->sending = now_;
  Pass(21);
  EXPECT_EQ(call->told, "cancel CANCELLED;");
  EXPECT_FALSE(closed_);
  Pass(3);
  EXPECT_TRUE(closed_);
}

TEST_F(ConnectionTest, OnlyAnAuthenticatedCallersUploadKeepsItFromBeingClosedAsIdle) {
  const auto call = Enter();
  EXPECT_FALSE(connection_.usage().busy);
  connection_.session().authenticated = true;
  EXPECT_TRUE(connection_.usage().busy);
}

TEST(Burst, RunsCallbacksBeforeWritesAndNeitherWithinTheCallThatAddsIt) {
  std::string order;
  Burst::Run([&] {
    Burst::Run([&] {
      Burst::AddWrite([&] { order += "write "; });
      Burst::AddCallback([&] {
        order += "read ";
        Burst::AddCallback([&] { order += "answer "; });
      });
    });
    EXPECT_EQ(order, "");
  });
  EXPECT_EQ(order, "read answer write ");
  EXPECT_FALSE(Burst::IsOpen());
}

}  // namespace
}  // namespace spectrad
