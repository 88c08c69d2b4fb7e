#ifndef SPECTRAD_SERVER_CORE_ADMISSION_H_
#define SPECTRAD_SERVER_CORE_ADMISSION_H_

#include <atomic>
#include <cstdint>
#include <memory>
#include <optional>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "kernels/backend/backend.h"
#include "kernels/steps/compile.h"
#include "proto/frames.h"
#include "server/core/limits.h"
#include "server/core/session.h"
#include "server/security/tokens.h"

namespace spectrad {

// UNAVAILABLE, for a caller that should come back later, and for one that should go elsewhere.
absl::Status ServerIsFull(std::string_view why = "other requests hold its memory");
absl::Status ServerIsStopping();

// Decides what the server takes on. Whatever the transport, a request meets it four times:
//
//   AdmitCall()           before anything is read: the token, and room for the call
//   TooMuchIsArriving()   while its bytes arrive
//   CheckLimits()         once it is compiled: the limits that hold even on an idle server
//   Reserve()             before it is queued: its memory, until its response has been sent
//
// Thread-safe.
class Admission {
 public:
  // What a call and a job take besides their messages.
  static constexpr std::int64_t kRequestBytes = std::int64_t{16} << 10;
  // By how much the arriving bytes may pass their limit: a socket's read counts until it is parsed.
  static constexpr std::int64_t kArrivingSlackBytes = std::int64_t{8} << 20;

  // What admission needs to know of a method.
  struct CallKind {
    // Admitted always, with no token. Only health is.
    bool open_to_all = false;
    // It may stay open, and wait for messages, for as long as it likes.
    bool stream = false;
    // Its requests will need memory.
    bool computes = false;
    frames::Piece piece = {};
  };

  struct EndPiece {
    void operator()(Admission* admission) const {
      admission->last_piece_end_ = Clock::now();
      --admission->open_pieces_;
    }
  };

  // What an admitted call holds until it ends.
  struct AdmittedCall {
    std::optional<Tokens::Digest> token;
    Ledger::Reservation stream;
    std::unique_ptr<Admission, EndPiece> piece;
  };

  // The bytes of a request's tensors, by where they lie.
  struct Sizes {
    // In the two messages.
    std::int64_t request = 0;
    std::int64_t response = 0;
    // In shared buffers, which have been reserved already.
    std::int64_t shared = 0;
    // Those that come with a digest, and so are copied.
    std::int64_t copied = 0;
    // Whether the messages cross the local socket, which has its own limit on them.
    bool local = false;
  };

  // The memory that a request must reserve. It depends on the request's header alone.
  struct MemoryNeed {
    std::int64_t message_bytes = 0;
    // For each row that is running; 0 if rows run in the memory that the lanes keep.
    std::int64_t row_bytes = 0;
    // How many pieces could run at once.
    int lanes = 1;
    // For plans that the job may keep alive after the cache has dropped them; a row has its own.
    std::int64_t plan_bytes = 0;

    std::int64_t least() const { return message_bytes + plan_bytes + row_bytes; }
  };

  // The memory that a request was given, or null, and on how many lanes that lets it run.
  struct Allowance {
    Ledger::Reservation memory;
    int lanes = 1;
  };

  // `tokens` is null if calls need none.
  Admission(const Backend& backend, const Limits& limits, const Tokens* tokens = nullptr)
      : backend_(backend), limits_(limits), tokens_(tokens), ledger_(limits.admitted_bytes()) {}

  // `authorization` is the call's "Bearer TOKEN", or empty. `find_room` is asked, once the token is
  // known to be good, whether the transport can keep the session's connection.
  absl::StatusOr<AdmittedCall> AdmitCall(Session& session, CallKind kind,
                                         std::string_view authorization,
                                         absl::FunctionRef<bool()> find_room);
  // The same for a caller whose token has been taken from its `authorization` before.
  absl::StatusOr<AdmittedCall> AdmitCall(Session& session, CallKind kind, const Identity& identity,
                                         absl::FunctionRef<bool()> find_room);
  // What stands for a caller's token in its Identity. Nothing if it is empty, or none is needed.
  std::optional<Tokens::Digest> DigestOfToken(std::string_view token) const;
  // A stream asks again for each message, since its token may have been revoked.
  absl::Status CheckToken(const AdmittedCall& call) const;
  // Reserves Limits::flow_control_bytes() for a stream that stops reading. Null if there is no
  // room.
  Ledger::Reservation ReserveFlowControl(Session& session);

  // Reserves a buffer to share with the session's client.
  absl::StatusOr<Ledger::Reservation> ReserveBuffer(Session& session, std::int64_t bytes);
  // The overhead that buffers and kept tensors may grow to. The rest is left to connections.
  std::int64_t most_with_buffers() const { return ledger_.budget() / 16 * 11; }

  // The bytes of messages that are not yet whole, or not yet admitted. Whoever holds such bytes
  // adds them here. While there are too many, the transport must drop some uploads.
  std::atomic<std::int64_t>& arriving_bytes() { return arriving_bytes_; }
  bool TooMuchIsArriving() const {
    return arriving_bytes_ > limits_.arriving_bytes() + kArrivingSlackBytes;
  }

  // Without a token a caller can only ask for health, which takes a few bytes. The transport must
  // drop the uploads of such a session above this size.
  static constexpr std::int64_t kUnauthenticatedBytes = std::int64_t{256} << 10;

  // Returns RESOURCE_EXHAUSTED if even an idle server must refuse the request.
  absl::StatusOr<MemoryNeed> CheckLimits(const Compiled& compiled, const Sizes& sizes) const;
  // The one check of CheckLimits() that cutting a request does not get around.
  absl::Status CheckCost(const Compiled& compiled) const;

  Allowance Reserve(Session& session, const MemoryNeed& need);
  // After Reserve() has failed: true if the request may wait for memory, as one large request at a
  // time may. A thread must then block in AwaitRoom(). A request that had to wait runs its long
  // rows on one lane.
  bool StartWaiting(Session& session, const MemoryNeed& need);
  Allowance AwaitRoom(const MemoryNeed& need, Clock::time_point deadline);

  // How long a caller that got `status` should wait before it tries again; 0 for no advice.
  int RetryPauseMillis(const absl::Status& status) const;

  // From now on, new calls are refused, but for what a call in pieces needs to finish.
  void Drain() { draining_ = true; }
  // Whether a client may be about to send the next piece of a call.
  bool ExpectsPieces() const;
  bool draining() const { return draining_; }

  // The one with the least memory.
  const Backend::Device& device() const { return backend_.device(); }
  const Limits& limits() const { return limits_; }
  Ledger& ledger() { return ledger_; }

 private:
  const Backend& backend_;
  const Limits limits_;
  const Tokens* const tokens_;
  std::atomic<bool> draining_ = false;
  std::atomic<int> open_pieces_ = 0;
  std::atomic<Clock::time_point> last_piece_end_ = Clock::time_point::min();
  alignas(64) std::atomic<std::int64_t> arriving_bytes_ = 0;
  alignas(64) Ledger ledger_;
};

}  // namespace spectrad

#endif  // SPECTRAD_SERVER_CORE_ADMISSION_H_
