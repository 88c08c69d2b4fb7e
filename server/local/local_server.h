#ifndef SPECTRAD_SERVER_LOCAL_LOCAL_SERVER_H_
#define SPECTRAD_SERVER_LOCAL_LOCAL_SERVER_H_

#include <atomic>
#include <cstdint>
#include <list>
#include <memory>
#include <string>
#include <thread>
#include <vector>

#include "absl/status/statusor.h"
#include "server/core/request.h"
#include "server/local/local_session.h"
#include "server/port.h"

namespace spectrad {

// The local transport: Unix sockets whose clients pass their tensors in shared memory.
//
// One thread accepts connections and checks their hellos. Each client that it admits gets a thread
// of its own, which also runs that client's small calls. Its owner calls Sweep() a few times a
// second. To stop, it drains the Admission, waits while HasOpenCalls(), and calls Close().
class LocalServer {
 public:
  struct Options {
    // As --local_socket: "off", "auto" for the abstract socket alone, or a path as well.
    std::string socket = "auto";
    // How many file descriptors its connections may have.
    int descriptors = 0;
  };

  // `core` must outlive the server.
  static absl::StatusOr<std::unique_ptr<LocalServer>> Start(const Options& options, Core& core);

  ~LocalServer() { Close(); }

  // Frees the threads of the sessions that have ended.
  void Sweep() ABSL_LOCKS_EXCLUDED(mutex_);
  bool HasOpenCalls() ABSL_LOCKS_EXCLUDED(mutex_);
  // Cancels the calls that are open, and waits until their jobs have stopped.
  void Close() ABSL_LOCKS_EXCLUDED(mutex_);

  int connections() const { return connections_; }
  std::int64_t shared_bytes() const { return host_.bytes; }

 private:
  // A connection that has not yet said hello.
  struct Newcomer {
    Descriptor socket;
    bool by_path;
    Clock::time_point accepted;
  };

  struct Client {
    // Null once it has ended.
    std::unique_ptr<LocalSession> session;
    std::thread thread;
  };

  LocalServer(Core& core, std::vector<Port> ports, int descriptors);

  void Listen();
  void Greet(Newcomer newcomer) ABSL_LOCKS_EXCLUDED(mutex_);
  // If there is no room, it ends the session that has been idle longest, so that a retry finds
  // some.
  bool FindRoom(Ledger::Reservation& memory) ABSL_LOCKS_EXCLUDED(mutex_);

  Core& core_;
  BufferHost host_;
  // The abstract socket, and then the one at a path. Empty once closed.
  std::vector<Port> ports_;
  const int most_newcomers_;
  const int most_connections_;
  std::atomic<int> connections_ = 0;
  Ledger::Account connection_memory_;
  std::atomic<bool> closing_ = false;
  std::thread listener_;
  Mutex mutex_;
  std::list<Client> clients_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace spectrad

#endif  // SPECTRAD_SERVER_LOCAL_LOCAL_SERVER_H_
