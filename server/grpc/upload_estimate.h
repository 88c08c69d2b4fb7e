#ifndef SPECTRAD_SERVER_GRPC_UPLOAD_ESTIMATE_H_
#define SPECTRAD_SERVER_GRPC_UPLOAD_ESTIMATE_H_

#include <atomic>
#include <chrono>
#include <cstdint>
#include <optional>

#include "server/batching/job.h"

namespace spectrad {

// Estimates how many bytes gRPC holds of one connection's messages that are not yet whole.
//
// gRPC does not say, so this keeps a *balance*: what the socket has delivered, less the messages
// that have come out. Where a call ends in mid-message, an equal share of the balance is taken to
// have been its own. A stream that has paused its reading counts for all its flow-control bytes
// instead, since its client is free to send those. Has no clock and no lock.
class UploadEstimate {
 public:
  // A smaller balance is not counted, since most connections have one for only an instant.
  static constexpr std::int64_t kUncountedBytes = std::int64_t{64} << 10;
  // A client that has sent nothing for this long is quiet.
  static constexpr std::chrono::seconds kQuietTime{1};

  // Whether a stream has paused its reading, and where its flow-control bytes are then counted.
  enum class Pause {
    kNone,
    kInLedger,
    // Among the arriving bytes, since the ledger has no room. The stream may be shed for them.
    kArriving,
    // Nowhere, since the stream has been shed.
    kShed,
  };

  // What the estimate keeps for each call.
  struct Reader {
    bool is_stream() const { return flow_control_bytes > 0; }

    // 0 for a unary call, which never pauses.
    std::int64_t flow_control_bytes = 0;
    Pause pause = Pause::kNone;
    // Since when it waits for a message, and what the connection had received by then.
    std::optional<Clock::time_point> waiting_since = {};
    std::int64_t received_before = 0;
    // Whether its bytes have been taken off the balance.
    bool share_dropped = false;
  };

  struct Counts {
    std::int64_t received = 0;
    std::int64_t balance = 0;
    // The part of the balance that is in the total, and since when its upload has been arriving.
    std::int64_t arriving = 0;
    Clock::time_point arriving_since = {};
    // The flow-control bytes that are in the total.
    std::int64_t paused_arriving = 0;
    // When the client last sent more than pings.
    Clock::time_point last_heard = {};
    int unary_reads = 0;
    int streams = 0;
    int stream_reads = 0;
  };

  // Keeps its estimate added to `total`, which must outlive it.
  explicit UploadEstimate(std::atomic<std::int64_t>& total) : total_(total) {}
  ~UploadEstimate() { total_ -= counts_.arriving; }

  // What crosses the socket.
  void Received(std::int64_t bytes, Clock::time_point now);
  void Sent(std::int64_t bytes);

  // The life of a call. It starts to wait for a message in Add() and in ReadAgain().
  void Add(Reader& reader, Clock::time_point now);
  void Delivered(Reader& reader, std::int64_t message_bytes);
  void SetPause(Reader& reader, Pause pause);
  void ReadAgain(Reader& reader, Clock::time_point now);
  void Remove(Reader& reader);
  // Notes a call that was turned away unread, whose client may have sent this many bytes.
  void Refused(std::int64_t flow_control_bytes);

  // Takes a call's share off the balance, since it will not deliver the message that it is reading.
  // If it is a stream, it is one of `streams` that may have sent the bytes.
  void DropShare(Reader& reader, int streams);
  // Lowers the balance to what the open calls can explain, given the least `received_before` of
  // those that are reading.
  void Reconcile(std::int64_t received_before);
  // Lets small errors fade. Call it a few times a second.
  void Sweep(Clock::time_point now);

  const Counts& counts() const { return counts_; }

 private:
  void EndRead(Reader& reader);
  void UpdateTotal();

  std::atomic<std::int64_t>& total_;
  Counts counts_;
  // The flow-control bytes of all streams, and of those that have paused.
  std::int64_t flow_control_bytes_ = 0;
  std::int64_t paused_bytes_ = 0;
  // What had been received at `last_heard`.
  std::int64_t heard_bytes_ = 0;
  // The size of the socket's last read, which may hold the start of calls that are not added yet.
  std::int64_t last_read_bytes_ = 0;
  // The most that other calls may have left in the balance, which a stream would be blamed for.
  std::int64_t stray_bytes_ = 0;
  // Whether a stream that has ended may have left more than its share in the balance.
  bool stream_left_bytes_ = false;
};

}  // namespace spectrad

#endif  // SPECTRAD_SERVER_GRPC_UPLOAD_ESTIMATE_H_
