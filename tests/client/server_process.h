#ifndef SPECTRAD_TESTS_CLIENT_SERVER_PROCESS_H_
#define SPECTRAD_TESTS_CLIENT_SERVER_PROCESS_H_

#include <fcntl.h>
#include <netinet/in.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "gtest/gtest.h"

namespace spectrad {

// Runs the program in $SERVER_PROGRAM on the device in $SERVER_DEVICE, until it is destroyed. It
// listens on Unix sockets in a folder of its own, which unlike a port stay free during a restart.
class ServerProcess {
 public:
  explicit ServerProcess(std::vector<std::string> flags = {}) {
    if (mkdtemp(folder_.data()) == nullptr) std::abort();
    Start(std::move(flags));
  }
  ~ServerProcess() {
    Stop(SIGKILL);
    std::filesystem::remove_all(folder_);
  }

  const std::string& grpc_address() const { return grpc_address_; }
  std::string local_address() const { return absl::StrCat("local:", folder_, "/local"); }

  // A flag in `flags` takes the place of the usual one. Returns when the server is ready.
  void Start(std::vector<std::string> flags = {}) {
    const char* program = std::getenv("SERVER_PROGRAM");
    const char* device = std::getenv("SERVER_DEVICE");
    if (program == nullptr || device == nullptr) std::abort();
    for (const std::string& usual :
         {absl::StrCat("--listen=unix:", folder_, "/grpc"), absl::StrCat("--device=", device),
          absl::StrCat("--local_socket=", folder_, "/local"),
          std::string("--metrics_listen=127.0.0.1:0")}) {
      const std::string name = usual.substr(0, usual.find('='));
      const auto has_name = [&](const std::string& flag) { return flag.starts_with(name); };
      if (std::ranges::none_of(flags, has_name)) flags.push_back(usual);
    }
    flags.insert(flags.begin(), program);
    std::vector<char*> arguments(flags.size() + 1);
    std::ranges::transform(flags, arguments.begin(), [](std::string& flag) { return flag.data(); });

    std::array<int, 2> ends = {};
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    if (pipe2(ends.data(), O_CLOEXEC) != 0) std::abort();
    posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
    if (posix_spawn(&pid_, program, &actions, nullptr, arguments.data(), environ) != 0)
      std::abort();
    posix_spawn_file_actions_destroy(&actions);
    close(ends[1]);
    output_ = fdopen(ends[0], "r");
    std::array<char, 256> address = {};
    std::array<char, 8> port = {};
    if (std::fscanf(
            output_,
            "spectrad listening on %255s %*[^\n] spectrad metrics on http://127.0.0.1:%7[0-9]",
            address.data(), port.data()) != 2 ||
        !absl::SimpleAtoi(port.data(), &metrics_port_)) {
      std::abort();
    }
    grpc_address_ = address.data();
  }

  // Waits until it has ended.
  void Stop(int signal) {
    if (pid_ == 0) return;
    kill(pid_, signal);
    waitpid(std::exchange(pid_, 0), nullptr, 0);
    std::fclose(output_);
  }

  // Returns when it has stopped running.
  void Freeze() const {
    kill(pid_, SIGSTOP);
    waitpid(pid_, nullptr, WUNTRACED);
  }
  void Thaw() const { kill(pid_, SIGCONT); }

  // The sum of the samples whose names and labels start with `prefix`.
  double Metric(std::string_view prefix) const {
    const int connection = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    sockaddr_in name = {AF_INET, htons(metrics_port_), {htonl(INADDR_LOOPBACK)}, {}};
    EXPECT_EQ(connect(connection, reinterpret_cast<sockaddr*>(&name), sizeof(name)), 0);
    constexpr std::string_view kRequest = "GET /metrics HTTP/1.0\r\n\r\n";
    EXPECT_EQ(write(connection, kRequest.data(), kRequest.size()), kRequest.size());
    std::string page;
    std::array<char, 4096> part = {};
    for (ssize_t size = 0; (size = read(connection, part.data(), part.size())) > 0;)
      page.append(part.data(), size);
    close(connection);
    double sum = 0;
    for (const std::string_view line : absl::StrSplit(page, '\n')) {
      double value = 0;
      if (line.starts_with(prefix) && absl::SimpleAtod(line.substr(line.rfind(' ')), &value))
        sum += value;
    }
    return sum;
  }

 private:
  std::string folder_ = "/tmp/spectrad-test-XXXXXX";
  std::string grpc_address_;
  int metrics_port_ = 0;
  pid_t pid_ = 0;
  std::FILE* output_ = nullptr;
};

}  // namespace spectrad

#endif  // SPECTRAD_TESTS_CLIENT_SERVER_PROCESS_H_
