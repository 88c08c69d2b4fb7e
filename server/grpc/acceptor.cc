#include "server/grpc/acceptor.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>

#include <cerrno>
#include <chrono>
#include <utility>
#include <vector>

#include "server/grpc/transport.h"

namespace spectrad {

Acceptor::Acceptor(Port port, std::unique_ptr<Receiver> receiver, std::function<bool()> has_room)
    : port_(std::move(port)),
      receiver_(std::move(receiver)),
      has_room_(std::move(has_room)),
      thread_([this] { Run(); }) {}

Acceptor::~Acceptor() {
  stopping_ = true;
  port_.file.reset();
  // This ends the thread's poll() at once.
  for (const Port::Socket& socket : port_.sockets) shutdown(socket.descriptor.get(), SHUT_RDWR);
  thread_.join();
}

void Acceptor::Run() {
  std::vector<pollfd> listeners;
  listeners.reserve(port_.sockets.size());
  for (const Port::Socket& socket : port_.sockets) {
    listeners.push_back({socket.descriptor.get(), POLLIN, 0});
  }
  while (!stopping_) {
    // The timeout is for a sandbox's kernel, in which shutdown() might wake nobody.
    if (poll(listeners.data(), listeners.size(), /*timeout=*/250) <= 0) continue;
    for (const pollfd& listener : listeners) {
      if (listener.revents != 0 && !AcceptOne(listener.fd)) {
        std::this_thread::sleep_for(std::chrono::milliseconds(1));
      }
    }
  }
}

bool Acceptor::AcceptOne(int listener) {
  if (!has_room_()) return false;
  Descriptor socket(accept4(listener, nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC));
  if (socket.get() < 0) return errno == EAGAIN || errno == ECONNABORTED;
  // A probe of the port may have reset its connection already, which gRPC would log as an error.
  sockaddr_storage peer = {};
  socklen_t size = sizeof(peer);
  if (getpeername(socket.get(), reinterpret_cast<sockaddr*>(&peer), &size) != 0) return true;

  // gRPC sets these only on the sockets that it accepts itself. A connection works without them.
  const auto set = [&](int option, int value) {
    setsockopt(socket.get(), IPPROTO_TCP, option, &value, sizeof(value));
  };
  set(TCP_NODELAY, 1);
  set(TCP_USER_TIMEOUT, kPingTimeoutMillis);

  Receiver::NewConnectionParameters connection;
  connection.listener_fd = listener;
  connection.fd = socket.Release();
  receiver_->HandleNewConnection(&connection);
  return true;
}

}  // namespace spectrad
