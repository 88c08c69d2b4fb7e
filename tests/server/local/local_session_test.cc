// A session's threads and memory, on a back end that the test controls. tests/e2e/local has the
// protocol's errors.

#include <sys/mman.h>

#include <atomic>
#include <set>
#include <thread>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "tests/kernels/fake_backend.h"
#include "tests/server/eventually.h"
#include "tests/server/local/served_socket.h"

namespace spectrad {
namespace {

using frames::Kind;

constexpr std::int64_t kMib = 1 << 20;

// Its output is its input.
std::string Echo(const std::string& data) {
  v1::ComputeRequest request;
  request.mutable_input()->set_dtype(v1::DTYPE_UINT8);
  request.mutable_input()->set_data(data);
  return request.SerializeAsString();
}

std::string EchoOfPlace(std::int64_t bytes) {
  v1::ComputeRequest request;
  request.mutable_input()->set_dtype(v1::DTYPE_UINT8);
  request.mutable_input()->add_shape(bytes);
  request.mutable_input()->set_place(0);
  return request.SerializeAsString();
}

struct PinningBackend : FakeBackend {
  std::shared_ptr<void> Pin(absl::Span<std::byte> pages) override {
    pinned += pages.size();
    return {pages.data(), [this, bytes = pages.size()](void*) { pinned -= bytes; }};
  }

  std::atomic<std::int64_t> pinned = 0;
};

class LocalSessionTest : public testing::Test {
 protected:
  LocalSessionTest() {
    backend_.run = [this](const Program& program, Batch& batch) {
      ++running_;
      while (held_ && !batch.Abandoned()) std::this_thread::yield();
      return CopyInputToOutput(program, batch);
    };
  }

  // Makes buffer 1, and maps it until the test ends.
  char* Map(ServedSocket& socket, std::uint64_t bytes) {
    socket.Send(FrameBytes(Kind::kNewBuffer, 1, "", {{1, 0, bytes}}));
    void* start = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED,
                       socket.Receive()->descriptor.get(), 0);
    CHECK(start != MAP_FAILED);
    mapping_.reset(start, [bytes](void* pages) { munmap(pages, bytes); });
    return static_cast<char*>(start);
  }

  bool AllMemoryComesBack() {
    return Eventually([&] {
      return backend_.pinned == 0 && host_.bytes == 0 &&
             admission_.ledger().available() == admission_.ledger().budget();
    });
  }

  std::atomic<bool> held_ = false;
  std::atomic<int> running_ = 0;
  std::shared_ptr<void> mapping_;
  PinningBackend backend_;
  std::unique_ptr<Batcher> batcher_ = Batcher::Create({&backend_}, {}).value();
  Admission admission_{backend_, {kMib, 1024 * kMib}};
  Core core_{admission_, *batcher_};
  BufferHost host_{admission_, backend_};
};

TEST_F(LocalSessionTest, EachOfManyCallsIsAnsweredOnceToAClientThatReadsLate) {
  constexpr int kCalls = 3 * frames::kMaxOpenCalls;
  const auto data = [](int call) { return std::string(2000, 'a' + call % 26); };
  ServedSocket socket(core_, host_);
  std::thread sender([&] {
    for (int i = 0; i < kCalls; ++i) socket.Send(FrameBytes(Kind::kCompute, i, Echo(data(i))));
  });
  EXPECT_TRUE(Eventually(
      [&] { return admission_.ledger().available() < admission_.ledger().budget() - 15 * kMib; }));
  std::set<std::uint64_t> answered;
  for (int i = 0; i < kCalls; ++i) {
    const ServedSocket::Received answer = std::move(*socket.Receive());
    v1::ComputeResponse response;
    EXPECT_TRUE(response.ParseFromString(answer.body));
    EXPECT_EQ(response.output().data(), data(answer.header.call));
    answered.insert(answer.header.call);
  }
  sender.join();
  EXPECT_EQ(answered.size(), kCalls);
  EXPECT_TRUE(AllMemoryComesBack());
}

TEST_F(LocalSessionTest, ABufferThatIsFreedInUseLastsUntilItsCallEnds) {
  ServedSocket socket(core_, host_);
  char* bytes = Map(socket, 2 * kMib);
  std::fill_n(bytes, kMib, 'x');
  held_ = true;
  socket.Send(FrameBytes(Kind::kCompute, 2, EchoOfPlace(kMib), {{1, 0, kMib}}, {{1, kMib, kMib}}) +
              FrameBytes(Kind::kFreeBuffer, 3, "", {{1, 0, 0}}));
  EXPECT_EQ(socket.Receive()->header.call, 3);
  EXPECT_EQ(host_.bytes, 2 * kMib);
  held_ = false;
  EXPECT_EQ(socket.Receive()->header.code, 0);
  EXPECT_EQ(std::string_view(bytes + kMib, kMib), std::string(kMib, 'x'));
  EXPECT_TRUE(AllMemoryComesBack());
}

TEST_F(LocalSessionTest, AClientThatLeavesInMidCallGivesAllItsMemoryBack) {
  {
    ServedSocket socket(core_, host_);
    Map(socket, 20 * kMib);
    socket.Send(FrameBytes(Kind::kPinBuffer, 2, "", {{1, 0, 0}}));
    EXPECT_EQ(socket.Receive()->header.code, 0);
    EXPECT_EQ(backend_.pinned, 20 * kMib);
    held_ = true;
    socket.Send(
        FrameBytes(Kind::kCompute, 3, EchoOfPlace(kMib), {{1, 0, kMib}}, {{1, kMib, kMib}}));
    EXPECT_TRUE(Eventually([&] { return running_ == 1; }));
  }
  EXPECT_TRUE(AllMemoryComesBack());
}

TEST_F(LocalSessionTest, ARegionIsPinnedOnlyAfterItsBufferAndInPartsThatCoverIt) {
  Buffers buffers(host_, std::make_shared<Session>());
  ASSERT_TRUE(buffers.Add({7, 0, 40 * kMib + 5}).ok());
  const BufferRegion region = buffers.Resolve({7, 3, 40 * kMib + 2}).value();
  EXPECT_EQ(region.PlaceAt(0).location, Location::kPageable);
  const std::atomic<bool> cancelled = false;
  std::atomic<bool> done = false;
  ASSERT_TRUE(buffers.Pin(7, cancelled, [&] { done = true; }).ok());
  ASSERT_TRUE(Eventually([&] { return done.load(); }));
  const std::byte* const start = region.PlaceAt(0).bytes.data();
  std::int64_t offset = 0;
  while (offset < region.size()) {
    const Place place = region.PlaceAt(offset);
    ASSERT_EQ(place.location, Location::kPinned);
    ASSERT_EQ(place.bytes.data(), start + offset);
    offset += place.bytes.size();
  }
  EXPECT_EQ(offset, region.size());
}

}  // namespace
}  // namespace spectrad
