// A request's whole life, from its bytes to its response's, for any transport.
//
// A transport gives each connection a Session, has each call admitted (admission.h), and then, for
// each message that arrives:
//
//   Request request(core, session, Method::kCompute, std::move(message), caller, done);
//   if (std::optional<Job> job = request.Start()) core.batcher.Submit(*std::move(job));
//
// It may instead collect the jobs of several requests, and pass them to Batcher::RunHere(). Either
// way `done` gets the response or the error, and the transport sends it.

#ifndef SPECTRAD_SERVER_CORE_REQUEST_H_
#define SPECTRAD_SERVER_CORE_REQUEST_H_

#include <atomic>
#include <cstdint>
#include <functional>
#include <list>
#include <memory>
#include <optional>

#include "absl/functional/any_invocable.h"
#include "absl/status/statusor.h"
#include "server/batching/batcher.h"
#include "server/core/grants.h"
#include "server/core/kept_tensors.h"
#include "server/core/prepared_request.h"
#include "server/metrics/metrics.h"

namespace spectrad {

// What all requests share. It must outlive them.
struct Core {
  // Whether health says SERVING.
  bool serving() const { return healthy && !admission.draining(); }

  Admission& admission;
  Batcher& batcher;
  // Null if nobody asks for them.
  Metrics* metrics = nullptr;
  RequestCache cache{admission};
  KeptTensors kept{admission};
  Grants grants = {};
  // Cleared to fail health while calls are still served.
  std::atomic<bool> healthy = true;
  // The threads that copy and hash large tensors that are to be kept.
  WorkerPool hashers{2};
  // The thread on which a large request waits for its memory.
  WorkerPool memory_waiter{1};
};

// Memory outside a request's messages that holds one of its tensors.
class Region : public Source, public Sink {
 public:
  virtual std::int64_t size() const = 0;
};

// What a request has besides its message.
struct Attachments {
  // Called only if the request has digests.
  std::function<Identity()> identify = [] { return Identity(); };
  // Whether it came through the local socket. Only then may it have regions, which must outlive
  // it: those that its tensors' `place` counts, and either none or one for each result.
  bool local = false;
  absl::InlinedVector<Region*, 2> inputs = {};
  absl::InlinedVector<Region*, 2> outputs = {};
};

// Holds its share of the memory budget until it is destroyed, so keep it until the response has
// been sent. Not thread-safe.
class Request {
 public:
  using Done = absl::AnyInvocable<void(absl::StatusOr<ResponseBytes>)>;

  // Decodes and compiles the message. The session takes the place of `caller.id`.
  Request(Core& core, Session& session, Method method, MessageBytes message, Caller caller,
          Done done, Attachments attachments = {});
  ~Request() { CountAsArriving(0); }

  // Reserves the request's memory. False if that is not free now: the caller may try again later,
  // or leave it to Start().
  bool TryReserve();

  // Call it once. Returns the job to give to the batcher, or nothing if the request has been
  // answered already, or will submit its job by itself after waiting for memory or a digest.
  //
  // From here on `done` is called exactly once, on any thread, and may destroy the request.
  std::optional<Job> Start();

  // The size of both messages' tensors.
  std::int64_t bytes() const { return prepared_.ok() ? (*prepared_)->need.message_bytes : 0; }

 private:
  using Reference = PreparedRequest::Reference;

  // Takes the output of one of Compiled::checks.
  struct Check final : Sink {
    void Write(std::int64_t offset, absl::Span<const std::byte> from) override;

    std::atomic<bool> failed = false;
  };

  // Finds the tensors that are not in the message, and checks the regions' sizes.
  absl::Status ResolveReferences();
  absl::Status CheckOutputRegions() const;
  // Goes on once the memory has been reserved or refused. Returns as Start() does.
  std::optional<Job> Continue();
  // Checks the digests that came with payloads, and has those tensors kept.
  absl::Status KeepPayloads();
  // Allocates the response, and connects the program's inputs and outputs. Answers the request
  // instead if it has been refused, or has nothing to compute.
  std::optional<Job> MakeJob();
  // INVALID_ARGUMENT if the kernels found a fault in the data.
  absl::Status StatusOfChecks() const;
  void Finish(const Outcome& outcome);
  // Counts this much of the message among the arriving bytes, in place of what was counted before.
  void CountAsArriving(std::int64_t bytes);

  Core& core_;
  Session& session_;
  const Caller caller_;
  Done done_;
  Admission::Allowance allowance_;
  std::int64_t arriving_bytes_ = 0;
  MessageBytes message_;
  const Attachments attachments_;
  Identity identity_;
  RequestCache::Sources sources_;
  absl::InlinedVector<std::shared_ptr<const KeptTensor>, 1> kept_;
  // Where each tensor is read from: one of the sources, regions or kept tensors.
  absl::InlinedVector<const Source*, 2> tensors_;
  absl::StatusOr<std::shared_ptr<const PreparedRequest>> prepared_;
  Response response_;
  std::list<Check> checks_;
};

}  // namespace spectrad

#endif  // SPECTRAD_SERVER_CORE_REQUEST_H_
