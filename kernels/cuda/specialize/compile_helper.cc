#include "kernels/cuda/specialize/compile_helper.h"

#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <chrono>
#include <csignal>
#include <fstream>
#include <iterator>
#include <thread>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "kernels/cuda/helper_process.h"
#include "kernels/cuda/specialize/nvrtc.h"

namespace spectrad::cuda {
namespace {

// The helper's exit code when it has written an error.
constexpr int kHasError = 3;

// A helper that takes longer ends itself, so that other kernels get their turn.
constexpr int kPatienceSeconds = 300;

std::string PathOf(int descriptor) { return absl::StrCat("/proc/self/fd/", descriptor); }

std::string RestOf(std::ifstream file) { return {std::istreambuf_iterator<char>(file), {}}; }

bool WriteOver(int descriptor, std::string_view bytes) {
  return (std::ofstream(PathOf(descriptor)) << bytes).flush().good();
}

}  // namespace

absl::StatusOr<std::string> CompileInHelper(const std::string& program, const std::string& source,
                                            int architecture, const std::atomic<bool>& stop) {
  const int file = memfd_create("spectrad-kernel", MFD_CLOEXEC);
  if (file < 0) return absl::ErrnoToStatus(errno, "cannot make a file for the compiler");
  const absl::Cleanup close_file = [file] { close(file); };
  if (!WriteOver(file, absl::StrCat(architecture, "\n", source))) {
    return absl::UnavailableError("cannot write a file for the compiler");
  }
  ABSL_ASSIGN_OR_RETURN(const pid_t helper, SpawnHelper(program, kCompileHelperFlag, file));
  int ending = -1;
  while (waitpid(helper, &ending, WNOHANG) == 0) {
    if (stop) kill(helper, SIGKILL);
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
  }
  if (stop) return absl::CancelledError("the server is stopping");
  const int code = WIFEXITED(ending) ? WEXITSTATUS(ending) : -1;
  if (code != 0 && code != kHasError) return absl::InternalError("the compiler's process failed");
  std::string written = RestOf(std::ifstream(PathOf(file)));
  if (code == kHasError) return absl::InternalError(written);
  return written;
}

int RunCompileHelper() {
  CloseInheritedDescriptors();
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  alarm(kPatienceSeconds);
  setpriority(PRIO_PROCESS, 0, 10);
  std::ifstream input(PathOf(STDIN_FILENO));
  int architecture = 0;
  if (!(input >> architecture)) return 1;
  const absl::StatusOr<std::string> code = CompileForGpu(RestOf(std::move(input)), architecture);
  if (!WriteOver(STDOUT_FILENO, code.ok() ? std::string_view(*code) : code.status().message()))
    return 1;
  return code.ok() ? 0 : kHasError;
}

}  // namespace spectrad::cuda
