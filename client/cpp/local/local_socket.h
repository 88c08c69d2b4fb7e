#ifndef SPECTRAD_CLIENT_CPP_LOCAL_LOCAL_SOCKET_H_
#define SPECTRAD_CLIENT_CPP_LOCAL_LOCAL_SOCKET_H_

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <deque>
#include <memory>
#include <string>
#include <string_view>
#include <thread>
#include <unordered_map>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "client/cpp/attempt.h"
#include "client/cpp/request.h"
#include "kernels/threads/mutex.h"
#include "proto/descriptor.h"
#include "proto/frames.h"

namespace spectrad::client_internal {

// A connection to a server's local socket, which carries the frames of docs/local-socket.md for any
// number of threads.
//
//   std::shared_ptr<LocalSocket::Call> call;
//   Attempt attempt = socket.Start({.kind = frames::Kind::kDescribe}, deadline, call);
//   if (attempt.ok()) attempt = socket.Await(*call, deadline);
//
// Waking another thread takes about as long as a small call. So one of the threads that wait for
// answers reads the socket, for itself and for the others, and a lone caller wakes nobody. The
// socket's own thread reads only while there are calls that nobody may be waiting for.
class LocalSocket {
 public:
  struct Frame {
    frames::Kind kind;
    Encoded body = {};
    absl::Span<const frames::Place> inputs = {};
    absl::Span<const frames::Place> outputs = {};
    // Its answer may be awaited much later, or never. The server then gets no timeout.
    bool background = false;
    frames::Piece piece = {};
  };

  class Call {
   public:
    // These are set once Await() has succeeded.
    std::string body;
    Descriptor descriptor;

   private:
    friend class LocalSocket;

    std::uint64_t number_ = 0;
    frames::Kind kind_ = frames::Kind::kHello;
    bool background_ = false;
    std::atomic<bool> answered_ = false;
    frames::AnswerHeader answer_;
    std::shared_ptr<void> held_;
  };

  // A `path` that starts with a zero byte is in the abstract namespace. Errors name `address`.
  static absl::StatusOr<std::shared_ptr<LocalSocket>> Connect(std::string_view path,
                                                              const std::string& address);

  LocalSocket(Descriptor descriptor, std::string address);
  // Ends the connection and the socket's thread. It must be called before the destructor, and not
  // by what Abandon() releases.
  void Close();

  const std::string& address() const { return address_; }
  // False once the connection has ended, or the server has said that it is stopping.
  bool usable() const { return usable_; }

  // Sets `call` if it succeeds. It waits only while the server has too much to read.
  Attempt Start(const Frame& frame, const Deadline& deadline, std::shared_ptr<Call>& call);
  // After DEADLINE_EXCEEDED the call may still be open, so abandon it.
  Attempt Await(Call& call, const Deadline& deadline);
  // Start() and Await(). It abandons a call that times out.
  Attempt Exchange(const Frame& frame, const Deadline& deadline, std::shared_ptr<Call>& call);

  // Cancels a call that is still open, and keeps `held` until the server is done with it.
  void Abandon(Call& call, std::shared_ptr<void> held = nullptr);
  // Never waits, and ignores the answer.
  void FreeBuffer(std::uint64_t buffer);

 private:
  // A thread that waits while another reads.
  struct Follower {
    absl::FunctionRef<bool()> done;
    std::condition_variable_any woken = {};
  };

  std::shared_ptr<Call> Open(const Frame& frame) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void MoveToBackground(Call& call) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void ReadInBackground();

  // Sends what the kernel takes at once, and queues the rest. False if the connection has ended.
  bool Write(const Frame& frame, std::uint64_t call, absl::Duration timeout);
  // Sends what it can of the queue, and returns whether that is empty.
  bool Flush();

  // Reads answers, or waits for the thread that does, until `done` or the end of the connection.
  // False if the deadline comes first.
  bool ReadUntil(absl::FunctionRef<bool()> done, const Deadline& deadline)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // Waits for bytes, until the deadline at most. False at the end of the connection.
  bool Receive(const Deadline& deadline);
  // One recvmsg() with these flags, likewise.
  bool ReadOnce(int flags);
  // Gives the answers that have arrived whole to their calls. False if one makes no sense.
  bool Dispatch(std::vector<std::shared_ptr<void>>& released) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  Attempt Lost() const;

  const Descriptor descriptor_;
  const std::string address_;
  std::atomic<bool> usable_ = true;

  Mutex write_mutex_;
  std::string unsent_ ABSL_GUARDED_BY(write_mutex_);
  std::atomic<bool> has_unsent_ = false;

  // Only the thread that has set `reading_` uses these.
  std::vector<char> received_;
  std::size_t received_size_ = 0;
  std::deque<Descriptor> descriptors_;
  int reads_before_spinning_ = 0;
  bool spin_missed_ = false;

  Mutex mutex_;
  std::unordered_map<std::uint64_t, std::shared_ptr<Call>> calls_ ABSL_GUARDED_BY(mutex_);
  std::uint64_t last_call_ ABSL_GUARDED_BY(mutex_) = 0;
  // These change under `mutex_`.
  std::atomic<int> open_calls_ = 0;
  std::atomic<int> background_calls_ = 0;
  bool reading_ ABSL_GUARDED_BY(mutex_) = false;
  bool ended_ ABSL_GUARDED_BY(mutex_) = false;
  bool closed_ ABSL_GUARDED_BY(mutex_) = false;
  std::vector<Follower*> followers_ ABSL_GUARDED_BY(mutex_);
  std::condition_variable_any background_changed_;
  std::thread background_reader_;
};

}  // namespace spectrad::client_internal

#endif  // SPECTRAD_CLIENT_CPP_LOCAL_LOCAL_SOCKET_H_
