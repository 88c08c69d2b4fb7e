#include "server/local/outbox.h"

#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstring>
#include <utility>

namespace spectrad {
namespace {

iovec BodyOf(Answer& answer) {
  const absl::Span<std::byte> message = answer.response.message;
  if (message.empty()) return {answer.text.data(), answer.text.size()};
  return {message.data(), message.size()};
}

// Sends what follows the first `sent` bytes. Returns as sendmsg() does.
ssize_t SendRest(int socket, Answer& answer, std::size_t sent) {
  std::array<iovec, 2> parts = {iovec{&answer.header, sizeof(answer.header)}, BodyOf(answer)};
  msghdr message = {};
  message.msg_iov = parts.data();
  message.msg_iovlen = parts.size();
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(int))> control = {};
  if (const int descriptor = answer.descriptor.get(); descriptor >= 0 && sent == 0) {
    message.msg_control = control.data();
    message.msg_controllen = control.size();
    cmsghdr* rights = CMSG_FIRSTHDR(&message);
    rights->cmsg_level = SOL_SOCKET;
    rights->cmsg_type = SCM_RIGHTS;
    rights->cmsg_len = CMSG_LEN(sizeof(descriptor));
    std::memcpy(CMSG_DATA(rights), &descriptor, sizeof(descriptor));
  }
  for (iovec& part : parts) {
    const std::size_t skipped = std::min(sent, part.iov_len);
    part = {static_cast<char*>(part.iov_base) + skipped, part.iov_len - skipped};
    sent -= skipped;
  }
  return sendmsg(socket, &message, MSG_DONTWAIT | MSG_NOSIGNAL);
}

}  // namespace

void Outbox::Add(Answer answer) {
  answer.header.size = BodyOf(answer).iov_len;
  waiting_.push_back({std::move(answer), Clock::now()});
}

bool Outbox::Flush(int socket) {
  while (!waiting_.empty()) {
    auto& [answer, since, sent] = waiting_.front();
    const ssize_t count = SendRest(socket, answer, sent);
    if (count < 0) return errno == EAGAIN || errno == EINTR;
    sent += count;
    if (sent == sizeof(answer.header) + answer.header.size) waiting_.pop_front();
  }
  return true;
}

bool Outbox::HasDescriptor() const {
  return std::ranges::any_of(waiting_,
                             [](const Waiting& each) { return each.answer.descriptor.get() >= 0; });
}

}  // namespace spectrad
