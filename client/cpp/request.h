// A request whose tensors' elements lie outside its protobuf, so that it is cheap to copy and to
// cut, and each transport can put them where it needs them.

#ifndef SPECTRAD_CLIENT_CPP_REQUEST_H_
#define SPECTRAD_CLIENT_CPP_REQUEST_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>

#include "absl/container/inlined_vector.h"
#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "client/cpp/kept.h"
#include "client/cpp/memory.h"
#include "client/cpp/tensor.h"
#include "proto/frames.h"
#include "spectrad/v1/spectral.pb.h"

namespace spectrad::client_internal {

// What the server counts a request as. Those for kFft and kTopK have one step, of that kind.
enum class Rpc { kFft, kTopK, kCompute, kStream };

// The elements of one tensor.
struct Payload {
  // As Explain names it: "input", or "steps[0].multiply.tensor".
  std::string path;
  // Its shape is filled in, unless the tensor is invalid.
  TensorView view;
  // Null if the bytes are the caller's.
  std::shared_ptr<const void> owner = {};
  std::string digest = {};
  // It travels as its digest alone, unless the server lacks it.
  bool kept = false;
  // It came in `values`, which `view` shows as doubles.
  bool in_values = false;
};

struct Request {
  // Moves the elements out of the tensors in `steps`. The input is still to be set. Fails if a
  // tensor stands for a snapshot that no longer exists.
  static absl::StatusOr<Request> Create(Rpc rpc, v1::ComputeRequest steps, Snapshots& snapshots);

  // Views `input`.
  void SetInput(const TensorView& input, Snapshots& snapshots);
  // Copies the input, so that the request can outlive the caller's bytes.
  absl::Status OwnInput(MemoryCache& memory);

  const Payload& input() const { return payloads.front(); }
  // Of all payloads.
  std::int64_t bytes() const;
  // The server's check that each shape fits its payload, which Explain never sees.
  absl::Status CheckShapes() const;

  Rpc rpc;
  // Has no input, and its tensors have no elements.
  v1::ComputeRequest steps;
  // The input's is first, and the others are in the order of PartsOf(steps).
  absl::InlinedVector<Payload, 1> payloads;
  frames::Piece piece = {};
};

// A serialized message, in two parts. The second is the input's own bytes, or empty.
struct Encoded {
  std::int64_t size() const { return head.size() + tail.size(); }

  std::string head;
  std::span<const std::byte> tail = {};
};

// Where a payload travels, besides the number of a place in shared memory.
inline constexpr int kInMessage = -1;
inline constexpr int kLeftOut = -2;

// kLeftOut for a kept tensor that the server is taken to have, and otherwise kInMessage.
int InMessageUnlessKept(const Payload& payload, Digests missing);

// The request of the RPC, or if `wrapped` an ExplainRequest or a ComputeStreamRequest, which have
// the same form. It asks `where` about each payload once, in order.
Encoded Encode(const Request& request, bool wrapped, absl::FunctionRef<int(const Payload&)> where);

// Views a tensor whose elements are in `data`, and checks nothing.
TensorView ViewOf(const v1::Tensor& message);

}  // namespace spectrad::client_internal

#endif  // SPECTRAD_CLIENT_CPP_REQUEST_H_
