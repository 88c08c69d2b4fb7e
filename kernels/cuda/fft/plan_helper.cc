#include "kernels/cuda/fft/plan_helper.h"

#include <poll.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <chrono>
#include <csignal>
#include <cstdlib>
#include <filesystem>
#include <memory>
#include <vector>

#include "kernels/cuda/fft/cufft_plan.h"

namespace spectrad::cuda {
namespace {

constexpr int kIdleMillis = 10'000;
// A helper that takes longer is given up.
constexpr int kPatienceMillis = 20'000;

struct Rehearsal {
  int gpu;
  PlanKey key;
  std::int64_t batch;
};

// False if the other side has gone, or is silent for that long.
template <typename Message>
bool Receive(int socket, int millis, Message& message) {
  pollfd waiting = {socket, POLLIN, 0};
  return TEMP_FAILURE_RETRY(poll(&waiting, 1, millis)) == 1 &&
         recv(socket, &message, sizeof(message), 0) == sizeof(message);
}

template <typename Message>
bool Send(int socket, const Message& message) {
  return send(socket, &message, sizeof(message), MSG_NOSIGNAL) == sizeof(message);
}

// Whether the driver would find a cache that it can write.
bool HasWritableCache() {
  const auto variable = [](const char* name) -> std::string {
    const char* value = std::getenv(name);
    return value != nullptr ? value : "";
  };
  if (variable("CUDA_CACHE_DISABLE") == "1") return false;
  std::filesystem::path path = variable("CUDA_CACHE_PATH");
  if (path.empty() && !variable("HOME").empty()) path = variable("HOME") + "/.nv/ComputeCache";
  // The driver makes the folders that are missing.
  while (access(path.c_str(), F_OK) != 0 && path.has_relative_path()) path = path.parent_path();
  return access(path.c_str(), W_OK | X_OK) == 0;
}

// Only once KernelCache has set the variable.
void RemovePrivateCache() {
  std::error_code ignored;
  if (const char* folder = std::getenv("CUDA_CACHE_PATH"))
    std::filesystem::remove_all(folder, ignored);
}

}  // namespace

PlanHelper::~PlanHelper() { Stop(); }

void PlanHelper::Rehearse(const PlanKey& key, std::int64_t batch) {
  if (program_.empty()) return;
  const std::lock_guard lock(mutex_);
  const auto deadline =
      std::chrono::steady_clock::now() + std::chrono::milliseconds(kPatienceMillis);
  // One that was started earlier may have ended since.
  for (int attempts = socket_ < 0 ? 1 : 2; attempts > 0; --attempts) {
    if (socket_ < 0 && !Start()) return;
    char done = 0;
    if (Send(socket_, Rehearsal{gpu_, key, batch}) && Receive(socket_, kPatienceMillis, done)) {
      return;
    }
    Stop();
    if (std::chrono::steady_clock::now() >= deadline) return;
  }
}

bool PlanHelper::Start() {
  std::array<int, 2> ends = {};
  if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends.data()) != 0) return false;
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, ends[1], STDIN_FILENO);
  std::string name = "spectrad", flag(kPlanHelperFlag);
  const std::array<char*, 3> arguments = {name.data(), flag.data(), nullptr};
  pid_t helper = 0;
  const int error =
      posix_spawn(&helper, program_.c_str(), &actions, nullptr, arguments.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  close(ends[1]);
  if (error != 0) {
    close(ends[0]);
    return false;
  }
  socket_ = ends[0];
  reaper_ = std::thread([helper, socket = socket_] {
    // This returns when the helper has ended, and when Stop() has shut the socket down.
    pollfd waiting = {socket, POLLRDHUP, 0};
    TEMP_FAILURE_RETRY(poll(&waiting, 1, -1));
    kill(helper, SIGKILL);
    TEMP_FAILURE_RETRY(waitpid(helper, nullptr, 0));
  });
  return true;
}

void PlanHelper::Stop() {
  if (socket_ < 0) return;
  shutdown(socket_, SHUT_RDWR);
  reaper_.join();
  close(std::exchange(socket_, -1));
}

int RunPlanHelper() {
  // It must not keep the server's ports and connections open.
  std::vector<int> open;
  for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd")) {
    open.push_back(std::stoi(entry.path().filename()));
  }
  for (const int descriptor : open) {
    if (descriptor > STDERR_FILENO) close(descriptor);
  }
  absl::StatusOr<std::unique_ptr<Gpu>> gpu;
  for (Rehearsal rehearsal = {}; Receive(STDIN_FILENO, kIdleMillis, rehearsal);) {
    if (!gpu.ok()) gpu = Gpu::Open(rehearsal.gpu);
    if (!gpu.ok()) return 1;
    CufftPlan::Create(**gpu, rehearsal.key, rehearsal.batch).IgnoreError();
    if (!Send(STDIN_FILENO, char{1})) break;
  }
  return 0;
}

KernelCache::KernelCache() {
  if (HasWritableCache()) return;
  std::error_code ignored;
  // A container with a read-only root still has the second.
  for (const std::filesystem::path& parent :
       {std::filesystem::temp_directory_path(ignored), {"/dev/shm"}}) {
    std::string folder = parent / "spectrad-kernels-XXXXXX";
    if (folder_.empty() && !parent.empty() && mkdtemp(folder.data()) != nullptr) folder_ = folder;
  }
  if (folder_.empty()) return;
  setenv("CUDA_CACHE_PATH", folder_.c_str(), /*overwrite=*/1);
  unsetenv("CUDA_CACHE_DISABLE");
  std::at_quick_exit(RemovePrivateCache);
}

KernelCache::~KernelCache() {
  if (!folder_.empty()) RemovePrivateCache();
}

}  // namespace spectrad::cuda
