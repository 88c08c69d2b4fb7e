#include "client/cpp/local/own_address.h"

#include <ifaddrs.h>
#include <netdb.h>
#include <netinet/in.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdlib>
#include <filesystem>
#include <set>
#include <thread>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "absl/time/clock.h"

namespace spectrad::client_internal {
namespace {

constexpr absl::Duration kLookupPeriod = absl::Seconds(10);
// A name of this machine is nearly always in /etc/hosts, which answers far sooner.
constexpr std::chrono::milliseconds kFirstLookupWait{100};

// Empty unless it is an IP address.
std::string InDigits(const sockaddr* address) {
  if (address == nullptr || (address->sa_family != AF_INET && address->sa_family != AF_INET6))
    return "";
  const bool ipv4 = address->sa_family == AF_INET;
  std::array<char, NI_MAXHOST> host = {};
  if (getnameinfo(address, ipv4 ? sizeof(sockaddr_in) : sizeof(sockaddr_in6), host.data(),
                  host.size(), nullptr, 0, NI_NUMERICHOST) != 0) {
    return "";
  }
  return ipv4 ? host.data() : absl::StrCat("[", host.data(), "]");
}

bool IsOwn(const std::string& digits) {
  if (digits.starts_with("127.") || digits == "[::1]") return true;
  ifaddrs* interfaces = nullptr;
  if (getifaddrs(&interfaces) != 0) return false;
  bool own = false;
  for (const ifaddrs* each = interfaces; each != nullptr; each = each->ifa_next) {
    own |= InDigits(each->ifa_addr) == digits;
  }
  freeifaddrs(interfaces);
  return own;
}

// IP:PORT if `host` has just one address, which is this machine's, and otherwise empty.
std::string LookUpOwn(const std::string& host, int port) {
  const std::string bare(absl::StripSuffix(absl::StripPrefix(host, "["), "]"));
  addrinfo* found = nullptr;
  if (getaddrinfo(bare.c_str(), nullptr, nullptr, &found) != 0) return "";
  std::set<std::string> all;
  for (const addrinfo* each = found; each != nullptr; each = each->ai_next) {
    all.insert(InDigits(each->ai_addr));
  }
  freeaddrinfo(found);
  if (all.size() != 1 || all.begin()->empty() || !IsOwn(*all.begin())) return "";
  return absl::StrCat(*all.begin(), ":", port);
}

bool HasHttpProxy() {
  return std::ranges::any_of(std::array{"grpc_proxy", "https_proxy", "http_proxy"},
                             [](const char* name) {
                               const char* value = std::getenv(name);
                               return value != nullptr && *value != '\0';
                             });
}

}  // namespace

OwnAddress::OwnAddress(const Address& address) : port_(address.port) {
  if (std::string_view path = address.text; absl::ConsumePrefix(&path, "unix:")) {
    std::error_code ignored;
    own_ = "unix:" + std::filesystem::absolute(absl::StripPrefix(path, "//"), ignored)
                         .lexically_normal()
                         .string();
  } else if (address.host.empty() || (address.may_use_proxy && HasHttpProxy())) {
    return;
  } else if (absl::EqualsIgnoreCase(address.host, "localhost")) {
    own_ = absl::StrCat("localhost:", port_);
  } else if (address.is_local) {
    own_ = absl::StrCat(address.host, ":", port_);
  } else if (address.is_name) {
    name_ = address.host;
  } else {
    own_ = LookUpOwn(address.host, port_);
  }
}

const std::string& OwnAddress::Get() {
  if (name_.empty()) return own_;
  if (const absl::Time now = absl::Now(); !lookup_.valid() && now >= next_lookup_) {
    // Unlike std::async, this keeps no destructor waiting while DNS is down.
    std::packaged_task<std::string()> task(
        [name = name_, port = port_] { return LookUpOwn(name, port); });
    lookup_ = task.get_future();
    std::thread(std::move(task)).detach();
    if (next_lookup_ == absl::InfinitePast()) lookup_.wait_for(kFirstLookupWait);
    next_lookup_ = now + kLookupPeriod;
  }
  if (lookup_.valid() && lookup_.wait_for(std::chrono::seconds(0)) == std::future_status::ready) {
    own_ = lookup_.get();
  }
  return own_;
}

}  // namespace spectrad::client_internal
