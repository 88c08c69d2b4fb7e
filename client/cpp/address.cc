#include "client/cpp/address.h"

#include <arpa/inet.h>
#include <sys/un.h>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"

namespace spectrad::client_internal {

absl::StatusOr<Address> Address::Parse(std::string_view text) {
  if (text.starts_with("unix:")) return Address{.text = std::string(text), .is_local = true};
  std::string_view rest = text;
  if (absl::ConsumePrefix(&rest, "local:")) {
    constexpr std::size_t kLongestPath = sizeof(sockaddr_un::sun_path) - 1;
    if (rest.empty() || rest.size() > kLongestPath || absl::StrContains(rest, '\0')) {
      return absl::InvalidArgumentError(absl::StrCat("the server's address is '", text,
                                                     "', but a socket's path must have 1 to ",
                                                     kLongestPath, " bytes"));
    }
    return Address{.text = std::string(text), .local_path = std::string(rest), .is_local = true};
  }
  std::string_view name_server;
  if (absl::ConsumePrefix(&rest, "dns://")) {
    name_server = rest.substr(0, rest.find('/'));
    rest.remove_prefix(name_server.size());
    absl::ConsumePrefix(&rest, "/");
  }
  const std::size_t colon = rest.rfind(':');
  int port = 0;
  if (colon == 0 || colon == std::string_view::npos || absl::StrContains(rest, '/') ||
      !absl::SimpleAtoi(rest.substr(colon + 1), &port) || port < 1 || port > 65535) {
    return absl::InvalidArgumentError(absl::StrCat(
        "the server's address is '", text,
        "', but must be HOST:PORT, as in 127.0.0.1:50051, or unix:PATH or local:PATH"));
  }

  const std::string host(rest.substr(0, colon));
  Address address = {
      .text = std::string(text), .host = name_server.empty() ? host : "", .port = port};
  if (in_addr ipv4 = {}; inet_pton(AF_INET, host.c_str(), &ipv4) == 1) {
    address.is_local = ntohl(ipv4.s_addr) >> 24 == IN_LOOPBACKNET;
  } else if (in6_addr ipv6 = {}; host.starts_with('[')) {
    address.is_local = host.ends_with(']') &&
                       inet_pton(AF_INET6, host.substr(1, host.size() - 2).c_str(), &ipv6) == 1 &&
                       (IN6_IS_ADDR_LOOPBACK(&ipv6) ||
                        (IN6_IS_ADDR_V4MAPPED(&ipv6) && ipv6.s6_addr[12] == IN_LOOPBACKNET));
  } else {
    // Any other name, or this one on a given name server, could come to mean another machine.
    address.is_local = absl::EqualsIgnoreCase(host, "localhost") && name_server.empty();
    address.is_name = host != "localhost";
  }
  // gRPC follows http_proxy even to this machine, which a proxy would take to mean its own. Nor
  // would a proxy ask the given name server.
  address.may_use_proxy = !address.is_local && name_server.empty();
  return address;
}

}  // namespace spectrad::client_internal
