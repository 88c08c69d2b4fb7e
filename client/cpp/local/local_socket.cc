#include "client/cpp/local/local_socket.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <chrono>
#include <cstring>
#include <system_error>

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"

namespace spectrad::client_internal {
namespace {

// Leaves room below the server's limit for the frames that never wait.
constexpr int kMostOpenCalls = frames::kMaxOpenCalls * 3 / 4;
// Far more than a server sends.
constexpr std::size_t kLongestAnswer = 1 << 20;
constexpr std::size_t kReadBytes = 128 << 10;
// A lone caller tries to read for this long before it sleeps, since being woken would add a fifth
// to a small call; bench_caller with 1 row shows that. If the answer comes later twice in a row,
// the calls are long or the cores are busy, and it does not spin for many reads.
constexpr std::chrono::microseconds kLongestSpin{100};
constexpr int kReadsAfterMisses = 64;

// The events that came before the deadline.
int PollUntil(int descriptor, int events, const Deadline& deadline) {
  pollfd entry = {descriptor, static_cast<std::int16_t>(events), 0};
  const timespec left = absl::ToTimespec(
      std::clamp(deadline.time - absl::Now(), absl::ZeroDuration(), absl::Hours(1)));
  return ppoll(&entry, 1, &left, nullptr) > 0 ? entry.revents : 0;
}

bool MustWait() { return errno == EAGAIN || errno == EINTR; }

bool Computes(frames::Kind kind) {
  return kind >= frames::Kind::kFft && kind <= frames::Kind::kStreamCompute;
}

template <typename Range>
iovec IovecOf(const Range& range) {
  const std::span<const std::byte> bytes = std::as_bytes(std::span(range.data(), range.size()));
  return {const_cast<std::byte*>(bytes.data()), bytes.size()};
}

}  // namespace

absl::StatusOr<std::shared_ptr<LocalSocket>> LocalSocket::Connect(std::string_view path,
                                                                  const std::string& address) {
  sockaddr_un name = {AF_UNIX, {}};
  const socklen_t size =
      offsetof(sockaddr_un, sun_path) + path.copy(name.sun_path, sizeof(name.sun_path));
  // A blocking connect would wait for as long as the listener's queue is full.
  Descriptor descriptor(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  if (descriptor.get() < 0 ||
      connect(descriptor.get(), reinterpret_cast<sockaddr*>(&name), size) != 0 ||
      fcntl(descriptor.get(), F_SETFL, 0) != 0) {
    const std::string why = std::generic_category().message(errno);
    return absl::UnavailableError(
        absl::StrCat("no spectrad server answers at ", address, " (", why, ")"));
  }
  return std::make_shared<LocalSocket>(std::move(descriptor), address);
}

LocalSocket::LocalSocket(Descriptor descriptor, std::string address)
    : descriptor_(std::move(descriptor)), address_(std::move(address)), received_(kReadBytes) {}

void LocalSocket::Close() {
  // A forked child may have the descriptor too, so closing it would not be enough.
  shutdown(descriptor_.get(), SHUT_RDWR);
  usable_ = false;
  mutex_.lock();
  closed_ = true;
  mutex_.unlock();
  background_changed_.notify_one();
  if (background_reader_.joinable()) background_reader_.join();
  decltype(calls_) calls;
  const Lock lock(mutex_);
  calls.swap(calls_);
}

Attempt LocalSocket::Start(const Frame& frame, const Deadline& deadline,
                           std::shared_ptr<Call>& call) {
  const bool timed = deadline.time != absl::InfiniteFuture();
  const absl::Duration left = timed ? deadline.time - absl::Now() : absl::InfiniteDuration();
  Lock lock(mutex_);
  if (left <= absl::ZeroDuration() ||
      !ReadUntil([this] { return open_calls_ < kMostOpenCalls; }, deadline)) {
    return {TimedOut(address_, deadline)};
  }
  std::shared_ptr<Call> opened = ended_ ? nullptr : Open(frame);
  lock.Release();
  if (opened == nullptr ||
      !Write(frame, opened->number_, frame.background ? absl::InfiniteDuration() : left)) {
    // The server went while this client was idle, which no call should have to pay for.
    Attempt attempt = Lost();
    attempt.repeat_now = true;
    return attempt;
  }
  while (!Flush() && !deadline.HasPassed()) PollUntil(descriptor_.get(), POLLOUT, deadline);
  call = std::move(opened);
  return {};
}

Attempt LocalSocket::Await(Call& call, const Deadline& deadline) {
  Lock lock(mutex_);
  if (!ReadUntil([&call] { return call.answered_.load(); }, deadline))
    return {TimedOut(address_, deadline)};
  lock.Release();
  if (!call.answered_) return Lost();
  if (call.answer_.code == 0) return {};

  v1::StatusDetails details;
  if (!details.ParseFromString(call.body)) return {Malformed("status", "it cannot be parsed")};
  Attempt attempt = {StatusFromServer(call.answer_.code, details.message(), call.body)};
  if (absl::IsDeadlineExceeded(attempt.status)) return {TimedOut(address_, deadline)};
  attempt.may_retry = absl::IsUnavailable(attempt.status);
  if (call.answer_.pause_millis > 0)
    attempt.pushback = absl::Milliseconds(call.answer_.pause_millis);
  if (ReasonOf(attempt.status) == v1::Refusal::REASON_SERVER_STOPPING) usable_ = false;
  return attempt;
}

Attempt LocalSocket::Exchange(const Frame& frame, const Deadline& deadline,
                              std::shared_ptr<Call>& call) {
  Attempt attempt = Start(frame, deadline, call);
  if (!attempt.ok()) return attempt;
  attempt = Await(*call, deadline);
  if (!attempt.ok()) Abandon(*call);
  return attempt;
}

void LocalSocket::Abandon(Call& call, std::shared_ptr<void> held) {
  Lock lock(mutex_);
  if (call.answered_ || ended_) return;
  call.held_ = std::move(held);
  MoveToBackground(call);
  lock.Release();
  if (Computes(call.kind_)) Write({frames::Kind::kCancel}, call.number_, absl::InfiniteDuration());
}

void LocalSocket::FreeBuffer(std::uint64_t buffer) {
  const frames::Place place = {.buffer = buffer};
  const Frame frame = {
      .kind = frames::Kind::kFreeBuffer, .inputs = {&place, 1}, .background = true};
  Lock lock(mutex_);
  if (ended_ || closed_) return;
  const std::uint64_t number = Open(frame)->number_;
  lock.Release();
  Write(frame, number, absl::InfiniteDuration());
}

std::shared_ptr<LocalSocket::Call> LocalSocket::Open(const Frame& frame) {
  auto call = std::make_shared<Call>();
  call->number_ = ++last_call_;
  call->kind_ = frame.kind;
  calls_.emplace(call->number_, call);
  ++open_calls_;
  if (frame.background) MoveToBackground(*call);
  return call;
}

void LocalSocket::MoveToBackground(Call& call) {
  if (closed_ || std::exchange(call.background_, true) || ++background_calls_ > 1) return;
  if (!background_reader_.joinable())
    background_reader_ = std::thread(&LocalSocket::ReadInBackground, this);
  background_changed_.notify_one();
}

void LocalSocket::ReadInBackground() {
  const Deadline never = Deadline::After(absl::InfiniteDuration());
  const Lock lock(mutex_);
  while (!closed_ && !ended_) {
    if (background_calls_ == 0) {
      background_changed_.wait(mutex_);
    } else {
      ReadUntil([this] { return background_calls_ == 0; }, never);
    }
  }
}

bool LocalSocket::Write(const Frame& frame, std::uint64_t call, absl::Duration timeout) {
  const frames::RequestHeader header = {
      .size = static_cast<std::uint32_t>(frame.body.size()),
      .kind = frame.kind,
      .piece = frame.piece,
      .inputs = static_cast<std::uint8_t>(frame.inputs.size()),
      .outputs = static_cast<std::uint8_t>(frame.outputs.size()),
      .call = call,
      .timeout_micros = timeout == absl::InfiniteDuration()
                            ? 0
                            : static_cast<std::uint64_t>(absl::ToInt64Microseconds(timeout)) + 1};
  std::array parts = {IovecOf(std::span(&header, 1)), IovecOf(frame.inputs), IovecOf(frame.outputs),
                      IovecOf(frame.body.head), IovecOf(frame.body.tail)};
  msghdr message = {};
  message.msg_iov = parts.data();
  message.msg_iovlen = parts.size();

  const Lock lock(write_mutex_);
  ssize_t sent =
      unsent_.empty() ? sendmsg(descriptor_.get(), &message, MSG_DONTWAIT | MSG_NOSIGNAL) : 0;
  if (sent < 0 && !MustWait()) {
    // The server ends the session when it sees this, so other calls are answered or lost.
    shutdown(descriptor_.get(), SHUT_WR);
    usable_ = false;
    return false;
  }
  sent = std::max<ssize_t>(sent, 0);
  for (const iovec& part : parts) {
    const std::size_t gone = std::min<std::size_t>(sent, part.iov_len);
    sent -= gone;
    if (gone < part.iov_len)
      unsent_.append(static_cast<char*>(part.iov_base) + gone, part.iov_len - gone);
  }
  has_unsent_ = !unsent_.empty();
  return true;
}

bool LocalSocket::Flush() {
  if (!has_unsent_) return true;
  const Lock lock(write_mutex_);
  const ssize_t sent =
      send(descriptor_.get(), unsent_.data(), unsent_.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
  if (sent >= 0) {
    unsent_.erase(0, sent);
  } else if (!MustWait()) {
    shutdown(descriptor_.get(), SHUT_WR);
    unsent_.clear();
  }
  has_unsent_ = !unsent_.empty();
  return unsent_.empty();
}

bool LocalSocket::ReadUntil(absl::FunctionRef<bool()> done, const Deadline& deadline) {
  while (!done() && !ended_ && !deadline.HasPassed()) {
    if (reading_) {
      Follower self = {done};
      followers_.push_back(&self);
      self.woken.wait_until(mutex_, absl::ToChronoTime(deadline.time));
      std::erase(followers_, &self);
      continue;
    }
    reading_ = true;
    mutex_.unlock();
    const bool open = Receive(deadline);
    mutex_.lock();
    std::vector<std::shared_ptr<void>> released;
    if (!Dispatch(released) || !open) {
      ended_ = true;
      usable_ = false;
    }
    for (Follower* follower : followers_) {
      if (ended_ || follower->done()) follower->woken.notify_one();
    }
    if (!released.empty()) {
      // Releasing a buffer may send a frame.
      mutex_.unlock();
      released.clear();
      mutex_.lock();
    }
    reading_ = false;
  }
  // The next to read. If that one leaves instead, it comes here too.
  if (!reading_ && !followers_.empty()) followers_.front()->woken.notify_one();
  return done() || ended_;
}

bool LocalSocket::Receive(const Deadline& deadline) {
  const bool flushed = Flush();
  if (flushed && open_calls_ == 1 && background_calls_ == 0 && --reads_before_spinning_ <= 0) {
    const auto end = std::chrono::steady_clock::now() + kLongestSpin;
    reads_before_spinning_ = 0;
    for (const std::size_t before = received_size_; std::chrono::steady_clock::now() < end;) {
      const bool open = ReadOnce(MSG_DONTWAIT);
      if (open && received_size_ == before) continue;
      spin_missed_ = false;
      return open;
    }
    reads_before_spinning_ = std::exchange(spin_missed_, true) ? kReadsAfterMisses : 0;
  }
  if (!flushed || deadline.time != absl::InfiniteFuture()) {
    const int events = PollUntil(descriptor_.get(), flushed ? POLLIN : POLLIN | POLLOUT, deadline);
    if ((events & ~POLLOUT) == 0) return true;
  }
  return ReadOnce(0);
}

bool LocalSocket::ReadOnce(int flags) {
  iovec room = {received_.data() + received_size_, received_.size() - received_size_};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(int))> control;
  msghdr message = {};
  message.msg_iov = &room;
  message.msg_iovlen = 1;
  message.msg_control = control.data();
  message.msg_controllen = CMSG_LEN(sizeof(int));
  const ssize_t size = recvmsg(descriptor_.get(), &message, flags | MSG_CMSG_CLOEXEC);
  if (size <= 0) return size < 0 && MustWait();
  received_size_ += size;

  // One read brings at most one descriptor. It is dropped if this process has too many.
  int number = -1;
  if (const cmsghdr* part = CMSG_FIRSTHDR(&message);
      part != nullptr && part->cmsg_type == SCM_RIGHTS && part->cmsg_len >= CMSG_LEN(sizeof(int))) {
    std::memcpy(&number, CMSG_DATA(part), sizeof(number));
  }
  if (number >= 0 || (message.msg_flags & MSG_CTRUNC) != 0) descriptors_.emplace_back(number);
  return true;
}

bool LocalSocket::Dispatch(std::vector<std::shared_ptr<void>>& released) {
  std::string_view rest(received_.data(), received_size_);
  frames::AnswerHeader header;
  while (rest.size() >= sizeof(header)) {
    std::memcpy(&header, rest.data(), sizeof(header));
    const auto found = calls_.find(header.call);
    if (found == calls_.end() || header.size > kLongestAnswer) return false;
    if (rest.size() < sizeof(header) + header.size) break;
    Call& call = *found->second;
    call.answer_ = header;
    call.body = rest.substr(sizeof(header), header.size);
    rest.remove_prefix(sizeof(header) + header.size);
    if (call.kind_ == frames::Kind::kNewBuffer && header.code == 0 && !descriptors_.empty()) {
      call.descriptor = std::move(descriptors_.front());
      descriptors_.pop_front();
    }
    if (call.held_ != nullptr) released.push_back(std::move(call.held_));
    if (call.background_) --background_calls_;
    --open_calls_;
    call.answered_ = true;
    calls_.erase(found);
  }
  std::memmove(received_.data(), rest.data(), rest.size());
  received_size_ = rest.size();
  if (received_size_ == received_.size()) received_.resize(2 * received_size_);
  return descriptors_.size() <= 1;
}

Attempt LocalSocket::Lost() const {
  return {.status = absl::UnavailableError(absl::StrCat(
              "the call to ", address_, " was cut off (the server closed its local socket)")),
          .may_retry = true,
          .cut_off = true};
}

}  // namespace spectrad::client_internal
