#include "kernels/cuda/fft/plan_helper.h"

#include <poll.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <chrono>
#include <csignal>
#include <cstdlib>
#include <filesystem>
#include <memory>

#include "kernels/cuda/fft/cufft_plan.h"
#include "kernels/cuda/helper_process.h"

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
  const absl::StatusOr<pid_t> helper = SpawnHelper(program_, kPlanHelperFlag, ends[1]);
  close(ends[1]);
  if (!helper.ok()) {
    close(ends[0]);
    return false;
  }
  socket_ = ends[0];
  reaper_ = std::thread([helper = *helper, socket = socket_] {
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
  CloseInheritedDescriptors();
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
