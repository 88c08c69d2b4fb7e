#include "kernels/cuda/helper_process.h"

#include <spawn.h>
#include <unistd.h>

#include <array>
#include <filesystem>
#include <vector>

namespace spectrad::cuda {

absl::StatusOr<pid_t> SpawnHelper(const std::string& program, std::string_view flag, int channel) {
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, channel, STDIN_FILENO);
  posix_spawn_file_actions_adddup2(&actions, channel, STDOUT_FILENO);
  std::string name = "spectrad", argument(flag);
  const std::array<char*, 3> arguments = {name.data(), argument.data(), nullptr};
  pid_t helper = 0;
  const int error =
      posix_spawn(&helper, program.c_str(), &actions, nullptr, arguments.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) return absl::ErrnoToStatus(error, "cannot start a helper process");
  return helper;
}

void CloseInheritedDescriptors() {
  std::vector<int> open;
  for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd")) {
    open.push_back(std::stoi(entry.path().filename()));
  }
  for (const int descriptor : open) {
    if (descriptor > STDERR_FILENO) close(descriptor);
  }
}

}  // namespace spectrad::cuda
