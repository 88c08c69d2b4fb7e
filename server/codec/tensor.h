// A request's Tensor message as a type and a source of bytes.

#ifndef SPECTRAD_SERVER_CODEC_TENSOR_H_
#define SPECTRAD_SERVER_CODEC_TENSOR_H_

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "server/batching/job.h"
#include "server/codec/message_bytes.h"
#include "server/codec/scan.h"

namespace spectrad {

// A tensor whose elements lie in the message as they are.
class InPlaceSource final : public Source {
 public:
  InPlaceSource(const MessageBytes& message, std::int64_t start)
      : message_(message), start_(start) {}

  void Read(std::int64_t offset, absl::Span<std::byte> to) const override {
    message_.Read(start_ + offset, to);
  }

  void ReadPastCache(std::int64_t offset, absl::Span<std::byte> to) const override {
    message_.ReadPastCache(start_ + offset, to);
  }

  std::int64_t start() const { return start_; }

 private:
  const MessageBytes& message_;
  const std::int64_t start_;
};

struct DecodedTensor {
  const v1::Tensor* message = nullptr;
  // As in "steps[0].multiply.tensor".
  std::string field;
  // Whether it came as `values`.
  bool as_values = false;
  // False if it has a `place`, or a `digest` alone. Then its `source` must not be read.
  bool in_message = true;
  // Reads from the message, which must outlive it.
  std::unique_ptr<Source> source = nullptr;
};

// Returns INVALID_ARGUMENT, naming `field`, unless type, shape and payload agree. Without
// `needs_payload`, the payload may also be left out. Fills in the tensor's dtype and shape.
absl::StatusOr<DecodedTensor> DecodeTensor(std::string_view field, v1::Tensor& tensor,
                                           const Payloads& payloads, const MessageBytes& message,
                                           bool needs_payload);

}  // namespace spectrad

#endif  // SPECTRAD_SERVER_CODEC_TENSOR_H_
