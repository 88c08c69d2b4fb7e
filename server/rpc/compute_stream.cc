#include <deque>
#include <mutex>
#include <optional>
#include <utility>

#include "kernels/threads/mutex.h"
#include "kernels/threads/recycler.h"
#include "server/rpc/compute_calls.h"

namespace spectrad {
namespace {

// How far a stream reads ahead of the responses that its client has taken. Two requests of any
// size may always overlap.
constexpr int kWindowRequests = 1024;
constexpr std::int64_t kWindowBytes = std::int64_t{64} << 20;
// Requests that have failed hold nothing in the ledger, so only a few may wait to be sent.
constexpr int kMostUnsentFailures = 8;

// Events come on any thread. Each changes the state and calls Advance(), where one thread at a time
// does what has become possible, with the lock released.
class ComputeStream final : public Call {
 public:
  ComputeStream(const Setting& setting, Engine& engine) : Call(setting), engine_(engine) {}

  void OnReadDone(bool ok) override {
    Lock lock(mutex_);
    if (end_) return;
    reading_ = false;
    arrived_ = ok;
    half_closed_ = !ok;
    if (!ok) end_ = absl::OkStatus();
    Advance(lock);
  }

  void OnWriteDone(bool ok) override {
    Written();
    Lock lock(mutex_);
    writing_ = false;
    front_sent_ = true;
    if (!ok) Break();
    Advance(lock);
  }

  void OnCancel() override {
    Lock lock(mutex_);
    Break();
    Advance(lock);
  }

  void StopReading(const absl::Status& why) override {
    Lock lock(mutex_);
    if (!end_) end_ = why;
    Advance(lock);
  }

  void DropUpload(const absl::Status& why) override {
    StopReading(why);
    Lock lock(mutex_);
    if (slots_.empty()) return;
    // gRPC goes on receiving the message until the call ends, which waits for the client to read.
    lock.unlock();
    Cancel(why);
  }

  void StopParking() override {
    Lock lock(mutex_);
    if (newest_ == Newest::kParked) newest_ = Newest::kMayRetry;
    Advance(lock);
  }

  void Drain() override { StopReading(ServerIsStopping()); }

 private:
  using Lock = std::unique_lock<Mutex>;

  struct Slot : Recycled {
    explicit Slot(Engine& engine) : exchange(engine, Method::kComputeStream) {}

    Exchange exchange;
    std::optional<grpc::Slice> response;
    bool failed = false;
  };

  // Where the newest request stands.
  enum class Newest {
    kStarted,
    // It found no room, and tries again whenever an earlier one has left.
    kParked,
    kMayRetry,
    // It found no room when it was alone or had to stop parking, so the ledger decides.
    kWaiting,
  };

  bool IsStream() const override { return true; }

  absl::Status Accept() override {
    if (gate().ledger.HasHadItsShare(account())) return ServerIsFull();
    advancing_ = false;
    return absl::OkStatus();
  }

  void Break() {
    broken_ = true;
    end_ = absl::CancelledError("the stream was cancelled");
  }

  void Advance(Lock& lock) {
    if (std::exchange(advancing_, true)) return;
    while (DropSent(lock) || OpenArrived(lock) || StartNewest(lock) || ReadMore(lock) ||
           WriteNext(lock) || UpdateWindow(lock)) {
    }
    // With nothing left, this stays set, and later events do nothing.
    advancing_ = end_ && slots_.empty();
    if (!advancing_ || !end_) return;
    const absl::Status status = *end_;
    lock.unlock();
    End(status);
  }

  // Each of these does one thing if it can, and says whether it did.

  bool DropSent(Lock& lock) {
    if (!front_sent_ && !(broken_ && !writing_ && !slots_.empty() && slots_.front()->response)) {
      return false;
    }
    front_sent_ = false;
    std::unique_ptr<Slot> sent = std::move(slots_.front());
    slots_.pop_front();
    bytes_ -= sent->exchange.bytes();
    if (sent->failed) --failures_;
    if (newest_ == Newest::kParked) newest_ = Newest::kMayRetry;
    return Unlocked(lock, [&] { sent.reset(); });
  }

  bool OpenArrived(Lock& lock) {
    if (!std::exchange(arrived_, false)) return false;
    if (absl::Status allowed = CheckToken(); !allowed.ok()) {
      Count(allowed);
      end_ = std::move(allowed);
      return true;
    }
    Slot& slot = *slots_.emplace_back(std::make_unique<Slot>(engine_));
    Unlocked(lock, [&] {
      MessageBytes message = TakeMessage();
      newest_message_bytes_ = message.size();
      slot.exchange.Open(std::move(message), caller(), account(),
                         [this, &slot](absl::StatusOr<grpc::Slice> response) {
                           OnAnswer(slot, std::move(response));
                         });
    });
    bytes_ += slot.exchange.bytes();
    newest_ = Newest::kMayRetry;
    return true;
  }

  bool StartNewest(Lock& lock) {
    if (newest_ != Newest::kMayRetry) return false;
    Slot& slot = *slots_.back();
    const bool alone = slots_.size() == 1;
    bool started = false;
    Unlocked(lock, [&] { started = slot.exchange.TryStart(); });
    if (!started && !alone && Park(newest_message_bytes_)) {
      newest_ = Newest::kParked;
      has_parked_ = true;
      return true;
    }
    newest_ = started ? Newest::kStarted : Newest::kWaiting;
    if (!started) Unlocked(lock, [&] { slot.exchange.Start(); });
    if (std::exchange(has_parked_, false)) Unpark();
    return true;
  }

  bool ReadMore(Lock& lock) {
    if (reading_ || end_ || newest_ != Newest::kStarted || slots_.size() >= kWindowRequests ||
        (slots_.size() >= 2 && bytes_ >= kWindowBytes) || failures_ >= kMostUnsentFailures) {
      return false;
    }
    reading_ = true;
    return Unlocked(lock, [&] { ReadAgain(); });
  }

  bool WriteNext(Lock& lock) {
    if (writing_ || broken_ || slots_.empty()) return false;
    std::optional<grpc::Slice>& response = slots_.front()->response;
    if (!response) return false;
    writing_ = true;
    const bool more_follows = slots_.size() > 1 && slots_[1]->response;
    return Unlocked(lock, [&, message = std::move(*response)] { Write(message, more_follows); });
  }

  // A busy stream keeps its window from one pause to the next.
  bool UpdateWindow(Lock& lock) {
    if (slots_.empty()) return has_window() && Unlocked(lock, [&] { ReleaseWindow(); });
    if (!reading_ && !half_closed_ && !broken_) HoldWindow();
    return false;
  }

  void OnAnswer(Slot& slot, absl::StatusOr<grpc::Slice> response) {
    Count(response.status());
    const bool failed = !response.ok();
    if (failed) response = StreamFailure(response.status());
    Lock lock(mutex_);
    slot.failed = failed;
    if (failed) ++failures_;
    slot.response = *std::move(response);
    if (newest_ == Newest::kWaiting && &slot == slots_.back().get()) newest_ = Newest::kStarted;
    Advance(lock);
  }

  static bool Unlocked(Lock& lock, const auto& action) {
    lock.unlock();
    action();
    lock.lock();
    return true;
  }

  Engine& engine_;
  // Of the newest request. Only the thread that advances uses these.
  std::int64_t newest_message_bytes_ = 0;
  bool has_parked_ = false;

  // Guards all below.
  Mutex mutex_;
  // Also set until the stream is accepted: one that is refused has ended, yet may be cancelled.
  bool advancing_ = true;
  // The requests whose responses have not been sent, in order, and the size of their messages.
  std::deque<std::unique_ptr<Slot>> slots_;
  std::int64_t bytes_ = 0;
  int failures_ = 0;
  Newest newest_ = Newest::kStarted;
  bool reading_ = true;
  bool arrived_ = false;
  bool half_closed_ = false;
  bool writing_ = false;
  bool front_sent_ = false;
  // Whether responses can no longer be sent.
  bool broken_ = false;
  // Once set, no more is read.
  std::optional<absl::Status> end_;
};

}  // namespace

void BeginComputeStream(const Call::Setting& setting, Engine& engine) {
  Call::Begin<ComputeStream>(setting, engine);
}

}  // namespace spectrad
