#include "kernels/cpu/workers.h"

#include "absl/strings/str_cat.h"

namespace spectrad::cpu {

bool Workers::Proceed() {
  if (abandoned_ || missing_bytes_ >= 0) return false;
  if (batch_ == nullptr) return true;
  if (std::this_thread::get_id() == lane_thread_ && batch_->TurnIsOver()) batch_->AwaitTurn();
  if (batch_->Abandoned()) abandoned_ = true;
  return !abandoned_;
}

AlignedBytes Workers::Allocate(std::int64_t bytes) {
  AlignedBytes memory = AllocateAligned(bytes);
  if (memory == nullptr) missing_bytes_ = bytes;
  return memory;
}

absl::Status Workers::status() const {
  if (const std::int64_t bytes = missing_bytes_; bytes >= 0) {
    return absl::UnavailableError(absl::StrCat("the server cannot allocate ", bytes, " bytes"));
  }
  return abandoned_ ? absl::CancelledError("the request was abandoned") : absl::OkStatus();
}

}  // namespace spectrad::cpu
