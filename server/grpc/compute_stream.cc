#include <deque>
#include <optional>
#include <utility>

#include "server/codec/refusal.h"
#include "server/grpc/service.h"

namespace spectrad {
namespace {

// How far a stream reads ahead of the responses that its client has taken. Two requests of any
// size may always overlap.
constexpr int kReadAheadRequests = 1024;
constexpr std::int64_t kReadAheadBytes = std::int64_t{64} << 20;
// Requests that have failed hold nothing in the ledger, so only a few may wait to be sent.
constexpr int kMostUnsentFailures = 8;

// Runs a stream's requests side by side, and sends their responses in order.
//
// Events come on any thread. Each changes the state and calls AdvanceAndUnlock(), where one thread
// at a time does whatever has become possible.
class ComputeStream final : public Call {
 public:
  using Call::Call;

  void OnReadDone(bool ok) override {
    mutex_.lock();
    if (!end_) {
      reading_ = false;
      arrived_ = ok;
      half_closed_ = !ok;
      if (!ok) end_ = absl::OkStatus();
    }
    AdvanceAndUnlock();
  }

  void OnWriteDone(bool ok) override {
    Written();
    mutex_.lock();
    writing_ = false;
    front_sent_ = true;
    if (!ok) Break();
    AdvanceAndUnlock();
  }

  void OnCancel() override {
    Call::OnCancel();
    if (!admitted()) return;
    mutex_.lock();
    Break();
    AdvanceAndUnlock();
  }

  void StopReading(const absl::Status& why) override {
    mutex_.lock();
    if (!end_) end_ = why;
    AdvanceAndUnlock();
  }

  void DropUpload(const absl::Status& why) override {
    StopReading(why);
    if (const Lock lock(mutex_); slots_.empty()) return;
    // gRPC goes on receiving the message until the call ends, which waits for the client to read.
    Cancel(why);
  }

  void StopParking() override {
    mutex_.lock();
    if (newest_ == Newest::kParked) newest_ = Newest::kMayStart;
    AdvanceAndUnlock();
  }

  void Drain() override { StopReading(ServerIsStopping()); }

 private:
  // A request, from its arrival until its response has been sent.
  struct Slot {
    Slot(ComputeStream& stream, MessageBytes message)
        : message_bytes(message.size()),
          request(
              stream.core(), stream.connection().session(), Method::kComputeStream,
              std::move(message), stream.caller(),
              [&stream, this](absl::StatusOr<ResponseBytes> answer) {
                stream.OnAnswer(*this, ToSlice(std::move(answer)));
              },
              stream.attachments()) {}

    const std::int64_t message_bytes;
    Request request;
    std::optional<grpc::Slice> response;
    bool failed = false;
  };

  // Where the newest request stands. No more is read until it has started.
  enum class Newest {
    kStarted,
    kMayStart,
    // It found no memory, and tries again whenever an earlier one has left.
    kParked,
    // It found no memory and cannot park, so it waits or fails as a unary request would.
    kWaiting,
  };

  void Break() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    broken_ = true;
    end_ = absl::CancelledError("the stream was cancelled");
  }

  // Once it has unlocked, the stream may have been destroyed.
  void AdvanceAndUnlock() ABSL_UNLOCK_FUNCTION(mutex_) {
    std::optional<absl::Status> end;
    if (!std::exchange(advancing_, true)) {
      while (DropSent() || OpenArrived() || StartNewest() || ReadMore() || WriteNext()) {
      }
      // A busy stream keeps its flow-control bytes from one pause to the next.
      if (slots_.empty()) {
        ReleaseFlowControlBytes();
        end = end_;
      } else if (!reading_ && !half_closed_ && !broken_) {
        HoldFlowControlBytes();
      }
      // After the end this stays set, so that later events do nothing.
      advancing_ = end.has_value();
    }
    mutex_.unlock();
    if (end) End(*end);
  }

  // Each of these does one thing if it can, and says whether it did.

  bool DropSent() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    if (!front_sent_ && !(broken_ && !writing_ && !slots_.empty() && slots_.front()->response)) {
      return false;
    }
    front_sent_ = false;
    std::unique_ptr<Slot> sent = std::move(slots_.front());
    slots_.pop_front();
    bytes_ -= sent->request.bytes();
    if (sent->failed) --failures_;
    if (newest_ == Newest::kParked) newest_ = Newest::kMayStart;
    return Unlocked([&] { sent.reset(); });
  }

  bool OpenArrived() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    if (!std::exchange(arrived_, false)) return false;
    if (absl::Status allowed = CheckToken(); !allowed.ok()) {
      Count(allowed);
      end_ = std::move(allowed);
      return true;
    }
    std::unique_ptr<Slot> slot;
    Unlocked([&] { slot = std::make_unique<Slot>(*this, TakeMessage()); });
    bytes_ += slot->request.bytes();
    slots_.push_back(std::move(slot));
    newest_ = Newest::kMayStart;
    return true;
  }

  bool StartNewest() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    if (newest_ != Newest::kMayStart) return false;
    Slot& slot = *slots_.back();
    const bool reserved = slot.request.TryReserve();
    if (!reserved && slots_.size() > 1 && Park(slot.message_bytes)) {
      newest_ = Newest::kParked;
      has_parked_ = true;
      return true;
    }
    newest_ = reserved ? Newest::kStarted : Newest::kWaiting;
    Unlocked([&] { StartInBurst(slot.request, core().batcher); });
    if (std::exchange(has_parked_, false)) Unpark();
    return true;
  }

  bool ReadMore() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    if (reading_ || end_ || newest_ != Newest::kStarted || slots_.size() >= kReadAheadRequests ||
        (slots_.size() >= 2 && bytes_ >= kReadAheadBytes) || failures_ >= kMostUnsentFailures) {
      return false;
    }
    reading_ = true;
    return Unlocked([&] { ReadAgain(); });
  }

  bool WriteNext() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    if (writing_ || broken_ || slots_.empty()) return false;
    std::optional<grpc::Slice>& response = slots_.front()->response;
    if (!response) return false;
    writing_ = true;
    const bool more_follows = slots_.size() > 1 && slots_[1]->response;
    return Unlocked([&, message = std::move(*response)] { Write(message, more_follows); });
  }

  void OnAnswer(Slot& slot, absl::StatusOr<grpc::Slice> response) {
    Count(response.status());
    const bool failed = !response.ok();
    if (failed) response = grpc::Slice(EncodeStreamFailure(response.status()));
    mutex_.lock();
    slot.failed = failed;
    if (failed) ++failures_;
    slot.response = *std::move(response);
    if (newest_ == Newest::kWaiting && &slot == slots_.back().get()) newest_ = Newest::kStarted;
    AdvanceAndUnlock();
  }

  bool Unlocked(const auto& action) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    mutex_.unlock();
    action();
    mutex_.lock();
    return true;
  }

  Mutex mutex_;
  bool advancing_ ABSL_GUARDED_BY(mutex_) = false;
  // The requests whose responses have not been sent, in order, and the size of their messages.
  std::deque<std::unique_ptr<Slot>> slots_ ABSL_GUARDED_BY(mutex_);
  std::int64_t bytes_ ABSL_GUARDED_BY(mutex_) = 0;
  int failures_ ABSL_GUARDED_BY(mutex_) = 0;
  Newest newest_ ABSL_GUARDED_BY(mutex_) = Newest::kStarted;
  bool has_parked_ ABSL_GUARDED_BY(mutex_) = false;
  bool reading_ ABSL_GUARDED_BY(mutex_) = true;
  bool arrived_ ABSL_GUARDED_BY(mutex_) = false;
  bool half_closed_ ABSL_GUARDED_BY(mutex_) = false;
  bool writing_ ABSL_GUARDED_BY(mutex_) = false;
  bool front_sent_ ABSL_GUARDED_BY(mutex_) = false;
  // Whether responses can no longer be sent.
  bool broken_ ABSL_GUARDED_BY(mutex_) = false;
  // Once set, no more is read.
  std::optional<absl::Status> end_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace

Call* BeginComputeStream(const Call::Arguments& arguments) {
  return Call::Begin<ComputeStream>(arguments);
}

}  // namespace spectrad
