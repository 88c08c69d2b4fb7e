#ifndef SPECTRAD_SERVER_LOCAL_LOCAL_SESSION_H_
#define SPECTRAD_SERVER_LOCAL_LOCAL_SESSION_H_

#include <memory>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "server/core/request.h"
#include "server/local/buffers.h"
#include "server/local/link.h"

namespace spectrad {

// Turns one local client's frames into calls of server/core. docs/local-socket.md has the protocol.
//
//   LocalSession session(core, host, std::move(socket), std::move(wakeup));
//   if (session.Greet(by_path, find_room)) session.Serve();
//
// Other threads may use only link().
class LocalSession {
 public:
  LocalSession(Core& core, BufferHost& host, Descriptor socket, Descriptor wakeup)
      : core_(core), buffers_(host, session_), link_(std::move(socket), std::move(wakeup)) {}

  // Answers the first frame, which must have come, and never blocks. False unless it is a hello
  // that admits the client. `by_path` is whether this is the socket of --local_socket=PATH.
  // `find_room` is as for Admission::AdmitCall().
  bool Greet(bool by_path, absl::FunctionRef<bool()> find_room);

  // Returns once the link has ended, and so have all its calls.
  void Serve();

  Link& link() { return link_; }

 private:
  // Returns the answer's body.
  absl::StatusOr<std::string> Admit(const Frame& hello, bool by_path,
                                    absl::FunctionRef<bool()> find_room);
  absl::StatusOr<std::string> Health() const;

  void Handle(const Frame& frame);
  // Each answers the call, now or later, unless it returns an error.
  absl::Status Begin(const Frame& frame, LocalCall& call);
  absl::Status BeginRequest(const Frame& frame, Method method, LocalCall& call);
  absl::Status BeginBufferCall(const Frame& frame, LocalCall& call);
  absl::Status AdmitCall(Admission::CallKind kind, LocalCall& call);
  // Gives the batcher the jobs of one read.
  void RunJobs();

  // These count the call in the metrics, and may be called on any thread.
  void Reply(LocalCall& call, absl::StatusOr<std::string> body);
  void Reply(LocalCall& call, Answer answer, std::int64_t placed_bytes = 0);
  Answer AnswerTo(std::uint64_t call, absl::StatusOr<std::string> body) const;

  Core& core_;
  const std::shared_ptr<Session> session_ = std::make_shared<Session>();
  Grant grant_;
  Buffers buffers_;
  Link link_;
  std::vector<Job> jobs_;
};

}  // namespace spectrad

#endif  // SPECTRAD_SERVER_LOCAL_LOCAL_SESSION_H_
