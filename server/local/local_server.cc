#include "server/local/local_server.h"

#include <poll.h>
#include <sys/eventfd.h>
#include <sys/socket.h>

#include <algorithm>
#include <chrono>
#include <system_error>
#include <utility>

#include "absl/strings/str_cat.h"

namespace spectrad {
namespace {

using std::chrono::milliseconds;

// A session's socket, its eventfd, and a buffer that is on its way to the client.
constexpr int kSessionDescriptors = 3;
constexpr int kMostSessions = 4096;
// A session's read buffer, the stack that it uses, and its socket's buffer.
constexpr std::int64_t kSessionBytes = std::int64_t{512} << 10;
// As with gRPC's connections, the first 32 MiB lie beside the budget.
constexpr int kSessionsBesideBudget = 64;

constexpr int kMostNewcomers = 64;
// How long a newcomer may take to say hello, and how long while others wait to connect.
constexpr milliseconds kHelloTime{5000};
constexpr milliseconds kCrowdedHelloTime{100};

}  // namespace

absl::StatusOr<std::unique_ptr<LocalServer>> LocalServer::Start(const Options& options,
                                                                Core& core) {
  const std::string name = "spectrad-" + NewSecret();
  std::vector<std::string> addresses;
  if (options.socket != "off") addresses.push_back("unix-abstract:" + name);
  if (options.socket != "off" && options.socket != "auto") {
    addresses.push_back("unix:" + options.socket);
  }
  std::vector<Port> ports;
  for (const std::string& address : addresses) {
    absl::StatusOr<Port> port = Port::Open(address);
    if (!port.ok()) {
      return absl::UnavailableError(absl::StrCat("cannot listen on --local_socket=", options.socket,
                                                 ": ", port.status().message()));
    }
    ports.push_back(*std::move(port));
  }
  if (!ports.empty()) core.grants.Offer(name);
  return std::unique_ptr<LocalServer>(new LocalServer(core, std::move(ports), options.descriptors));
}

LocalServer::LocalServer(Core& core, std::vector<Port> ports, int descriptors)
    : core_(core),
      host_{core.admission, core.batcher.devices().backend(0)},
      ports_(std::move(ports)),
      most_newcomers_(std::clamp(descriptors / 4, 1, kMostNewcomers)),
      most_connections_(
          std::clamp((descriptors - most_newcomers_) / kSessionDescriptors, 1, kMostSessions)) {
  if (!ports_.empty()) listener_ = std::thread([this] { Listen(); });
}

void LocalServer::Listen() {
  // The oldest is first.
  std::list<Newcomer> newcomers;
  while (!closing_) {
    const Clock::time_point now = Clock::now();
    newcomers.remove_if([&](const Newcomer& each) { return now - each.accepted > kHelloTime; });
    const bool crowded = newcomers.size() >= most_newcomers_;
    const bool accepting = !crowded || now - newcomers.front().accepted > kCrowdedHelloTime;
    std::vector<pollfd> watched;
    watched.reserve(newcomers.size() + ports_.size());
    for (const Newcomer& newcomer : newcomers)
      watched.push_back({newcomer.socket.get(), POLLIN, 0});
    for (const Port& port : ports_) {
      watched.push_back({accepting ? port.sockets[0].descriptor.get() : -1, POLLIN, 0});
    }
    // The long timeout is for a sandbox's kernel, in which shutdown() might wake nobody.
    if (poll(watched.data(), watched.size(), /*timeout=*/accepting ? 250 : 10) <= 0) continue;

    auto news = watched.begin();
    for (auto newcomer = newcomers.begin(); newcomer != newcomers.end(); ++news) {
      if (news->revents == 0) {
        ++newcomer;
        continue;
      }
      Greet(std::move(*newcomer));
      newcomer = newcomers.erase(newcomer);
    }
    for (bool by_path = false; news != watched.end(); ++news, by_path = true) {
      if (news->revents == 0) continue;
      Descriptor socket(accept4(news->fd, nullptr, nullptr, SOCK_CLOEXEC));
      if (socket.get() < 0) {
        std::this_thread::sleep_for(milliseconds(1));
        continue;
      }
      if (newcomers.size() >= most_newcomers_) newcomers.pop_front();
      newcomers.push_back({std::move(socket), by_path, Clock::now()});
    }
  }
}

void LocalServer::Greet(Newcomer newcomer) {
  Descriptor wakeup(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
  if (wakeup.get() < 0) return;
  auto session =
      std::make_unique<LocalSession>(core_, host_, std::move(newcomer.socket), std::move(wakeup));
  Ledger::Reservation memory;
  if (!session->Greet(newcomer.by_path, [&] { return FindRoom(memory); })) return;

  Sweep();
  const Lock lock(mutex_);
  Client& client = clients_.emplace_back(std::move(session));
  ++connections_;
  try {
    client.thread = std::thread([this, &client, memory = std::move(memory)]() mutable {
      client.session->Serve();
      memory.reset();
      const Lock ending(mutex_);
      client.session.reset();
      --connections_;
    });
  } catch (const std::system_error&) {
    clients_.pop_back();
    --connections_;
  }
}

bool LocalServer::FindRoom(Ledger::Reservation& memory) {
  if (connections_ < std::min(most_connections_, kSessionsBesideBudget)) return true;
  if (connections_ < most_connections_) {
    Ledger& ledger = core_.admission.ledger();
    memory = ledger.ReserveOverhead(connection_memory_, kSessionBytes, ledger.max_overhead_bytes());
    if (memory != nullptr) return true;
  }
  const auto idle_since = [](const Client& client) {
    return client.session ? client.session->link().idle_since() : Clock::time_point::max();
  };
  const Lock lock(mutex_);
  const auto oldest = std::ranges::min_element(clients_, {}, idle_since);
  // One that has just had an answer is about to send its next call.
  if (oldest != clients_.end() && idle_since(*oldest) < Clock::now() - std::chrono::seconds(1)) {
    oldest->session->link().End();
  }
  return false;
}

void LocalServer::Sweep() {
  const Lock lock(mutex_);
  clients_.remove_if([](Client& client) {
    if (client.session == nullptr) client.thread.join();
    return client.session == nullptr;
  });
}

bool LocalServer::HasOpenCalls() {
  const Lock lock(mutex_);
  return std::ranges::any_of(clients_, [](const Client& client) {
    return client.session != nullptr && client.session->link().calls() > 0;
  });
}

void LocalServer::Close() {
  closing_ = true;
  for (const Port& port : ports_) shutdown(port.sockets[0].descriptor.get(), SHUT_RDWR);
  if (listener_.joinable()) listener_.join();
  ports_.clear();
  Lock lock(mutex_);
  for (const Client& client : clients_) {
    if (client.session != nullptr) client.session->link().End();
  }
  std::list<Client> ending = std::exchange(clients_, {});
  lock.Release();
  for (Client& client : ending) client.thread.join();
}

}  // namespace spectrad
