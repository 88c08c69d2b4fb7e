#ifndef SPECTRAD_SERVER_CORE_LIMITS_H_
#define SPECTRAD_SERVER_CORE_LIMITS_H_

#include <algorithm>
#include <cstdint>

namespace spectrad {

// What a server allows a request, and how it divides its memory budget. The flags of the same names
// set the fields, which then stay as they are, so any thread may read them.
//
// The budget has three parts: arriving_bytes(), plan_bytes() and admitted_bytes(). Admission keeps
// requests within the last, and docs/operations.md tells users what happens when each is full.
struct Limits {
  // At most half of the budget.
  std::int64_t max_message_bytes = std::int64_t{1} << 30;
  std::int64_t memory_budget_bytes = std::int64_t{4} << 30;
  // Several times that of a 1 GiB Welch estimate at 90% overlap.
  std::int64_t max_request_cost = 2'000'000'000'000;
  // How many devices the server runs on.
  int devices = 1;

  // For messages that are still arriving: a quarter, but from one to four of the largest.
  std::int64_t arriving_bytes() const {
    return std::clamp(memory_budget_bytes / 4, max_message_bytes, 4 * max_message_bytes);
  }
  // For cached plans, of all devices together.
  std::int64_t plan_bytes() const {
    return std::min(memory_budget_bytes / 16, devices * (std::int64_t{2} << 30));
  }
  // For requests, from when they are admitted until their responses are sent.
  std::int64_t admitted_bytes() const {
    return memory_budget_bytes - arriving_bytes() - plan_bytes();
  }
  // What a client may send on a call before the server reads it. A stream that stops reading
  // reserves this much, so it is small when the budget is.
  std::int64_t flow_control_bytes() const {
    return std::clamp<std::int64_t>(memory_budget_bytes / 512, 64 << 10, 8 << 20);
  }
  // The buffers of all local sessions come out of `admitted_bytes()`, and so do the kept tensors.
  std::int64_t shared_bytes() const { return admitted_bytes() / 2; }
  std::int64_t kept_bytes() const { return admitted_bytes() / 8; }
  // What a GPU keeps pinned for the responses of admitted requests.
  std::int64_t pinned_bytes() const {
    return std::min(memory_budget_bytes / 16, std::int64_t{512} << 20);
  }
};

}  // namespace spectrad

#endif  // SPECTRAD_SERVER_CORE_LIMITS_H_
