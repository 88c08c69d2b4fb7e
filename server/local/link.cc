#include "server/local/link.h"

#include <poll.h>
#include <sys/eventfd.h>
#include <sys/socket.h>

#include <array>
#include <chrono>
#include <utility>

#include "server/machine.h"

namespace spectrad {
namespace {

// How long a client may leave an answer unread. It is the same as over gRPC.
constexpr std::chrono::seconds kLongestUnread{20};

// While a client's calls come less than this far apart, its thread spins between them, since being
// woken is a fifth of a small call. That takes a core, so one thread at a time may, on a machine
// with enough of them.
constexpr std::chrono::microseconds kSpinTime{300};

}  // namespace

bool Link::Await() {
  Lock lock(mutex_);
  if (!outbox_.Flush(socket_.get()) ||
      (!outbox_.empty() && Clock::now() - outbox_.since() > kLongestUnread)) {
    EndLocked();
  }
  const bool idle = CountCalls() == 0;
  if (idle && state_ != State::kOpen) return false;
  const bool reading = MayRead();
  if (reading && reader_.HasFrame()) return true;
  awaits_answer_ = !reading;
  const bool writing = !outbox_.empty();
  const auto events = static_cast<std::int16_t>((reading ? POLLIN : 0) | (writing ? POLLOUT : 0));
  std::array<pollfd, 2> watched = {pollfd{state_ == State::kEnded ? -1 : socket_.get(), events, 0},
                                   pollfd{wakeup_.get(), POLLIN, 0}};
  lock.Release();

  if (idle) {
    if (!AwaitWhileIdle()) End();
    return true;
  }
  poll(watched.data(), watched.size(), /*timeout=*/writing ? 1000 : -1);
  if (eventfd_t count = 0; watched[1].revents != 0) eventfd_read(wakeup_.get(), &count);
  const int news = watched[0].revents;
  if ((news & (POLLHUP | POLLERR)) != 0 ||
      ((news & POLLIN) != 0 && !reader_.Receive(socket_.get(), /*wait=*/false))) {
    End();
  }
  return true;
}

bool Link::AwaitWhileIdle() {
  static std::atomic<bool> may_spin = CanSpareACore();
  const Clock::time_point end = Clock::now() + kSpinTime;
  bool open = true;
  if (calls_come_quickly_ && may_spin && may_spin.exchange(false)) {
    while (open && !reader_.HasFrame() && Clock::now() < end) {
      open = reader_.Receive(socket_.get(), /*wait=*/false);
    }
    may_spin = true;
  }
  if (open && !reader_.HasFrame()) open = reader_.Receive(socket_.get(), /*wait=*/true);
  calls_come_quickly_ = Clock::now() < end;
  return open;
}

std::optional<Frame> Link::Next() {
  if (!reader_.HasFrame()) return std::nullopt;
  if (const Lock lock(mutex_); !MayRead()) return std::nullopt;
  return reader_.Take();
}

LocalCall* Link::Open(std::uint64_t number) {
  auto call = std::make_shared<LocalCall>();
  call->number = number;
  const Lock lock(mutex_);
  return state_ != State::kEnded && calls_.emplace(number, call).second ? call.get() : nullptr;
}

void Link::Cancel(std::uint64_t number) {
  const Lock lock(mutex_);
  if (const auto found = calls_.find(number); found != calls_.end())
    found->second->cancelled = true;
}

void Link::Send(LocalCall* call, Answer answer) {
  // All of this is under the lock, since the link may be destroyed as soon as it has no calls.
  const Lock lock(mutex_);
  if (call != nullptr) {
    call->regions.clear();
    answer.owner = std::move(calls_.extract(call->number).mapped());
  }
  last_answer_ = Clock::now();
  const bool was_writing = !outbox_.empty();
  outbox_.Add(std::move(answer));
  if (state_ == State::kEnded || (!was_writing && !outbox_.Flush(socket_.get()))) EndLocked();
  if (awaits_answer_ || (!was_writing && !outbox_.empty())) Wake();
}

void Link::Finish() {
  const Lock lock(mutex_);
  if (state_ == State::kOpen) state_ = State::kFinishing;
}

void Link::End() {
  const Lock lock(mutex_);
  // An idle session's thread waits in recv(), which Wake() does not end.
  if (CountCalls() == 0) shutdown(socket_.get(), SHUT_RD);
  EndLocked();
}

void Link::EndLocked() {
  outbox_.Clear();
  if (std::exchange(state_, State::kEnded) == State::kEnded) return;
  for (const auto& [number, call] : calls_) call->cancelled = true;
  Wake();
}

int Link::calls() {
  const Lock lock(mutex_);
  return CountCalls();
}

bool Link::HasUnsentDescriptor() {
  const Lock lock(mutex_);
  return outbox_.HasDescriptor();
}

Clock::time_point Link::idle_since() {
  const Lock lock(mutex_);
  return CountCalls() == 0 && state_ == State::kOpen ? last_answer_ : Clock::time_point::max();
}

void Link::Wake() const { eventfd_write(wakeup_.get(), 1); }

}  // namespace spectrad
