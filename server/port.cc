#include "server/port.h"

#include <arpa/inet.h>
#include <netdb.h>
#include <netinet/in.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstddef>
#include <filesystem>
#include <memory>
#include <system_error>

#include "absl/status/status_macros.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"

namespace spectrad {
namespace {

using AddressList = std::unique_ptr<addrinfo, void (*)(addrinfo*)>;

absl::StatusOr<AddressList> LookUp(const std::string& host, int port) {
  addrinfo hints = {};
  hints.ai_socktype = SOCK_STREAM;
  addrinfo* list = nullptr;
  const int error = getaddrinfo(host.c_str(), absl::StrCat(port).c_str(), &hints, &list);
  if (error == 0) return AddressList(list, freeaddrinfo);
  return absl::UnavailableError(absl::StrCat("cannot look up ", host, ": ", gai_strerror(error)));
}

// The addresses to listen on, in digits and without brackets.
absl::StatusOr<std::vector<std::string>> AddressesOf(std::string host) {
  if (absl::EqualsIgnoreCase(host, "localhost")) {
    return std::vector<std::string>{"127.0.0.1", "::1"};
  }
  if (host.starts_with('[') && host.ends_with(']')) host = host.substr(1, host.size() - 2);
  ABSL_ASSIGN_OR_RETURN(const AddressList list, LookUp(host, 0));
  std::vector<std::string> addresses;
  for (const addrinfo* each = list.get(); each != nullptr; each = each->ai_next) {
    std::array<char, NI_MAXHOST> digits = {};
    if (getnameinfo(each->ai_addr, each->ai_addrlen, digits.data(), digits.size(), nullptr, 0,
                    NI_NUMERICHOST) == 0 &&
        std::ranges::count(addresses, digits.data()) == 0) {
      addresses.emplace_back(digits.data());
    }
  }
  return addresses;
}

// Adds a socket to `port`, and sets its number if that is 0. Fails with ALREADY_EXISTS if the port
// is taken, and with NOT_FOUND if the address is not this machine's.
absl::Status AddSocket(const std::string& digits, Port& port) {
  ABSL_ASSIGN_OR_RETURN(const AddressList address, LookUp(digits, port.number));
  const bool ipv6 = address->ai_family == AF_INET6;
  const std::string host = ipv6 ? absl::StrCat("[", digits, "]") : digits;
  Descriptor listener(socket(address->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  const auto set = [&](int level, int option, int value) {
    return setsockopt(listener.get(), level, option, &value, sizeof(value)) == 0;
  };
  // The port lies at the same place in an IPv4 address.
  sockaddr_in6 bound = {};
  socklen_t size = sizeof(bound);
  // SO_REUSEADDR lets a server restart while its old connections linger. It shares no port.
  if (listener.get() >= 0 && set(SOL_SOCKET, SO_REUSEADDR, 1) &&
      (!ipv6 || set(IPPROTO_IPV6, IPV6_V6ONLY, 0)) &&
      bind(listener.get(), address->ai_addr, address->ai_addrlen) == 0 &&
      listen(listener.get(), /*backlog=*/1 << 16) == 0 &&
      getsockname(listener.get(), reinterpret_cast<sockaddr*>(&bound), &size) == 0) {
    port.number = ntohs(bound.sin6_port);
    port.sockets.push_back({std::move(listener), host});
    return absl::OkStatus();
  }
  const int error = errno;
  if (error == EADDRINUSE) return absl::AlreadyExistsError("the port is in use at " + host);
  if (error == EADDRNOTAVAIL || error == EAFNOSUPPORT) {
    return absl::NotFoundError(host + " is not an address of this machine");
  }
  return absl::UnavailableError(std::generic_category().message(error));
}

absl::Status AddSockets(const std::vector<std::string>& addresses, Port& port) {
  absl::Status status = absl::NotFoundError("the name has no address");
  for (const std::string& address : addresses) {
    status = AddSocket(address, port);
    if (absl::IsNotFound(status) && address == "::") status = AddSocket("0.0.0.0", port);
    if (!status.ok() && !absl::IsNotFound(status)) return status;
  }
  return port.sockets.empty() ? status : absl::OkStatus();
}

absl::StatusOr<Port> OpenUnixSocket(const std::string& address) {
  ABSL_ASSIGN_OR_RETURN(const std::string path, Port::PathOf(address));
  sockaddr_un name = {.sun_family = AF_UNIX, .sun_path = {}};
  path.copy(name.sun_path, path.size());
  const auto* generic = reinterpret_cast<const sockaddr*>(&name);
  const auto new_socket = [] {
    return Descriptor(socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  };
  if (struct stat file = {}; lstat(path.c_str(), &file) == 0) {
    if (!S_ISSOCK(file.st_mode)) return absl::UnavailableError("the file is not a socket");
    if (connect(new_socket().get(), generic, sizeof(name)) == 0 || errno == EAGAIN) {
      return absl::UnavailableError("the socket is in use");
    }
    if (errno == ECONNREFUSED) unlink(path.c_str());
  }
  Descriptor listener = new_socket();
  struct stat ours = {};
  // Nobody can connect before listen(), so the mode is set in time.
  if (bind(listener.get(), generic, sizeof(name)) != 0 || chmod(path.c_str(), 0660) != 0 ||
      listen(listener.get(), /*backlog=*/1 << 16) != 0 || lstat(path.c_str(), &ours) != 0) {
    return absl::UnavailableError(std::generic_category().message(errno));
  }
  const auto remove = [path, ours](void*) {
    struct stat file = {};
    if (lstat(path.c_str(), &file) == 0 && file.st_ino == ours.st_ino) unlink(path.c_str());
  };
  Port port = {address, 0, {}, {nullptr, remove}};
  port.sockets.push_back({std::move(listener), ""});
  return port;
}

absl::StatusOr<Port> OpenAbstractSocket(const std::string& address) {
  ABSL_ASSIGN_OR_RETURN(const std::string text, Port::PathOf(address));
  sockaddr_un name = {.sun_family = AF_UNIX, .sun_path = {}};
  const socklen_t size =
      offsetof(sockaddr_un, sun_path) + 1 + text.copy(name.sun_path + 1, text.size());
  Descriptor listener(socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  if (bind(listener.get(), reinterpret_cast<const sockaddr*>(&name), size) != 0 ||
      listen(listener.get(), /*backlog=*/1 << 16) != 0) {
    return absl::UnavailableError(std::generic_category().message(errno));
  }
  Port port = {address, 0, {}};
  port.sockets.push_back({std::move(listener), ""});
  return port;
}

// Whether an interface has the address, which is in digits and without brackets.
bool IsOwnAddress(const std::string& digits) {
  in6_addr ignored = {};
  if (inet_pton(AF_INET, digits.c_str(), &ignored) != 1 &&
      inet_pton(AF_INET6, digits.c_str(), &ignored) != 1) {
    return false;
  }
  const absl::StatusOr<AddressList> list = LookUp(digits, 0);
  if (!list.ok()) return false;
  const Descriptor probe(socket((*list)->ai_family, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  return bind(probe.get(), (*list)->ai_addr, (*list)->ai_addrlen) == 0;
}

std::string AbsoluteUnixAddress(std::string_view address) {
  std::error_code ignored;
  const std::string path = Port::PathOf(address).value_or("");
  return "unix:" + std::filesystem::absolute(path, ignored).lexically_normal().string();
}

}  // namespace

std::vector<std::string> Port::Addresses() const {
  if (address.starts_with("unix:")) return {AbsoluteUnixAddress(address)};
  std::vector<std::string> addresses;
  addresses.reserve(sockets.size());
  for (const Socket& socket : sockets) addresses.push_back(absl::StrCat(socket.host, ":", number));
  return addresses;
}

bool Port::Reaches(std::string_view dialled, const std::vector<std::string>& addresses) {
  const auto has = [&](const auto&... address) {
    return std::ranges::count(addresses, absl::StrCat(address...)) > 0;
  };
  if (dialled.starts_with("unix:")) return has(AbsoluteUnixAddress(dialled));
  const std::size_t colon = dialled.rfind(':');
  if (colon == std::string_view::npos) return false;
  const std::string_view host = dialled.substr(0, colon);
  const std::string_view port = dialled.substr(colon);
  if (absl::EqualsIgnoreCase(host, "localhost")) {
    return has("127.0.0.1", port) || has("[::1]", port) || has("0.0.0.0", port) ||
           has("[::]", port);
  }
  const bool ipv6 = host.starts_with('[') && host.ends_with(']');
  return has(dialled) || ((has("[::]", port) || (!ipv6 && has("0.0.0.0", port))) &&
                          IsOwnAddress(std::string(ipv6 ? host.substr(1, host.size() - 2) : host)));
}

absl::StatusOr<std::string> Port::PathOf(std::string_view address) {
  address.remove_prefix(address.find(':') + 1);
  if (absl::ConsumePrefix(&address, "//") && !address.starts_with('/')) {
    return absl::InvalidArgumentError("a socket's path must be absolute after 'unix://'");
  }
  if (!address.empty() && address.size() < sizeof(sockaddr_un::sun_path)) {
    return std::string(address);
  }
  return absl::InvalidArgumentError("a socket's path must have from 1 to 107 bytes");
}

absl::StatusOr<Port> Port::Open(const std::string& address) {
  if (address.starts_with("unix:")) return OpenUnixSocket(address);
  if (address.starts_with("unix-abstract:")) return OpenAbstractSocket(address);
  constexpr int kAttempts = 10;
  const std::size_t colon = address.rfind(':');
  int number = 0;
  if (colon == std::string::npos || !absl::SimpleAtoi(address.substr(colon + 1), &number)) {
    return absl::InvalidArgumentError("it must be HOST:PORT");
  }
  const std::string host = address.substr(0, colon);
  ABSL_ASSIGN_OR_RETURN(const std::vector<std::string> addresses, AddressesOf(host));
  for (int attempt = 1;; ++attempt) {
    Port port = {"", number, {}};
    const absl::Status status = AddSockets(addresses, port);
    if (status.ok()) {
      port.address = absl::StrCat(host, ":", port.number);
      return port;
    }
    // The port that was free at the first address may be taken at another.
    if (number != 0 || !absl::IsAlreadyExists(status) || attempt == kAttempts) {
      return absl::UnavailableError(status.message());
    }
  }
}

}  // namespace spectrad
