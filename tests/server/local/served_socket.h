#ifndef SPECTRAD_TESTS_SERVER_LOCAL_SERVED_SOCKET_H_
#define SPECTRAD_TESTS_SERVER_LOCAL_SERVED_SOCKET_H_

#include <sys/eventfd.h>
#include <sys/socket.h>

#include <array>
#include <cstring>
#include <memory>
#include <string>
#include <string_view>
#include <thread>
#include <utility>
#include <vector>

#include "absl/log/check.h"
#include "server/local/local_session.h"

namespace spectrad {

inline std::string FrameBytes(frames::Kind kind, std::uint64_t call, std::string_view body = "",
                              std::vector<frames::Place> inputs = {},
                              const std::vector<frames::Place>& outputs = {}) {
  const frames::RequestHeader header = {static_cast<std::uint32_t>(body.size()),
                                        kind,
                                        frames::Piece::kNone,
                                        static_cast<std::uint8_t>(inputs.size()),
                                        static_cast<std::uint8_t>(outputs.size()),
                                        call};
  std::string bytes(reinterpret_cast<const char*>(&header), sizeof(header));
  inputs.insert(inputs.end(), outputs.begin(), outputs.end());
  for (const frames::Place& place : inputs) {
    bytes.append(reinterpret_cast<const char*>(&place), sizeof(place));
  }
  return bytes.append(body);
}

// The client's end of a socket whose other end a LocalSession has greeted, and now serves.
class ServedSocket {
 public:
  struct Received {
    frames::AnswerHeader header;
    std::string body;
    Descriptor descriptor;
  };

  ServedSocket(Core& core, BufferHost& host) {
    std::array<int, 2> ends = {};
    PCHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, ends.data()) == 0);
    socket_ = std::make_unique<Descriptor>(ends[0]);
    auto session = std::make_unique<LocalSession>(core, host, Descriptor(ends[1]),
                                                  Descriptor(eventfd(0, EFD_NONBLOCK)));
    Send(FrameBytes(frames::Kind::kHello, 0));
    CHECK(session->Greet(/*by_path=*/true, [] { return true; }) && Receive() != nullptr);
    thread_ = std::thread([session = std::move(session)] { session->Serve(); });
  }

  // Waits until the session has ended.
  ~ServedSocket() {
    socket_.reset();
    thread_.join();
  }

  void Send(std::string_view bytes) {
    send(socket_->get(), bytes.data(), bytes.size(), MSG_NOSIGNAL);
  }

  // Null at the end of the connection.
  std::unique_ptr<Received> Receive() {
    frames::AnswerHeader header;
    iovec part = {&header, sizeof(header)};
    alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(int))> control = {};
    msghdr message = {nullptr, 0, &part, 1, control.data(), control.size(), 0};
    // libFuzzer's timer interrupts a read.
    if (TEMP_FAILURE_RETRY(recvmsg(socket_->get(), &message, MSG_WAITALL)) != sizeof(header))
      return nullptr;
    int descriptor = -1;
    if (const cmsghdr* rights = CMSG_FIRSTHDR(&message)) {
      std::memcpy(&descriptor, CMSG_DATA(rights), sizeof(descriptor));
    }
    std::string body(header.size, '\0');
    CHECK(body.empty() ||
          recv(socket_->get(), body.data(), body.size(), MSG_WAITALL) == body.size());
    return std::make_unique<Received>(header, std::move(body), Descriptor(descriptor));
  }

 private:
  std::unique_ptr<Descriptor> socket_;
  std::thread thread_;
};

}  // namespace spectrad

#endif  // SPECTRAD_TESTS_SERVER_LOCAL_SERVED_SOCKET_H_
