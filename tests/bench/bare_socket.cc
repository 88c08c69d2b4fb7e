// bench_bare_socket SECONDS times the least that a call to a GPU in another process can take.
//
// Two processes share pinned memory. One sends a byte over a Unix socket, and the other has cuFFT
// transform complex64[1024] where it lies, waits, and sends a byte back. Nothing is copied, parsed
// or checked. Prints {"median_micros": ..., "calls": ...}.

#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <complex>
#include <iostream>
#include <vector>

#include "absl/log/check.h"
#include "absl/status/status_macros.h"
#include "absl/strings/numbers.h"
#include "kernels/cuda/fft/cufft_plan.h"

namespace spectrad::cuda {
namespace {

using Clock = std::chrono::steady_clock;

constexpr int kPoints = 1024;
constexpr int kUntimedCalls = 100;

struct Rows {
  std::array<std::complex<float>, kPoints> input;
  std::array<std::complex<float>, kPoints> output;
};

absl::Status Serve(int socket, Rows& rows) {
  ABSL_RETURN_IF_ERROR(LoadCufft());
  ABSL_ASSIGN_OR_RETURN(const std::unique_ptr<Gpu> gpu, Gpu::Open(0));
  ABSL_ASSIGN_OR_RETURN(const Stream stream, gpu->NewStream());
  ABSL_ASSIGN_OR_RETURN(const std::unique_ptr<CufftPlan> plan,
                        CufftPlan::Create(*gpu, {.lengths = {1, 1, kPoints}}, 1));
  const auto pin = gpu->Pin({reinterpret_cast<std::byte*>(&rows), sizeof(rows)});
  if (pin == nullptr) return absl::InternalError("cannot pin the rows");
  Rows* mapped = nullptr;
  ABSL_RETURN_IF_ERROR(
      Check(cudaHostGetDevicePointer(reinterpret_cast<void**>(&mapped), &rows, 0), "mapping"));
  for (char byte = 0; read(socket, &byte, 1) == 1;) {
    ABSL_RETURN_IF_ERROR(plan->Enqueue(&mapped->input, &mapped->output, {stream.get()}));
    ABSL_RETURN_IF_ERROR(Check(cudaStreamSynchronize(stream.get()), "transforming"));
    if (write(socket, &byte, 1) != 1) break;
  }
  return absl::OkStatus();
}

int Main(std::chrono::duration<double> time) {
  void* memory =
      mmap(nullptr, sizeof(Rows), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  std::array<int, 2> ends = {};
  PCHECK(memory != MAP_FAILED && socketpair(AF_UNIX, SOCK_STREAM, 0, ends.data()) == 0);
  Rows& rows = *static_cast<Rows*>(memory);
  rows.input.fill(1);
  const pid_t server = fork();
  PCHECK(server >= 0);
  close(ends[server == 0 ? 0 : 1]);
  if (server == 0) {
    const absl::Status status = Serve(ends[1], rows);
    if (!status.ok()) std::cerr << status << "\n";
    _exit(0);
  }

  const auto call = [&] {
    const Clock::time_point start = Clock::now();
    char byte = 0;
    QCHECK(send(ends[0], &byte, 1, MSG_NOSIGNAL) == 1 && read(ends[0], &byte, 1) == 1)
        << "the other process has ended";
    return std::chrono::duration<double, std::micro>(Clock::now() - start).count();
  };
  for (int i = 0; i < kUntimedCalls; ++i) call();
  std::vector<double> micros;
  const auto end = Clock::now() + time;
  do {
    micros.push_back(call());
  } while (Clock::now() < end);
  close(ends[0]);
  waitpid(server, nullptr, 0);
  QCHECK(rows.output[0] == static_cast<float>(kPoints)) << "the transform is wrong";
  std::ranges::sort(micros);
  std::cout << R"({"median_micros": )" << micros[micros.size() / 2] << R"(, "calls": )"
            << micros.size() << "}\n";
  return 0;
}

}  // namespace
}  // namespace spectrad::cuda

int main(int argc, char** argv) {
  double seconds = 0;
  QCHECK(argc == 2 && absl::SimpleAtod(argv[1], &seconds)) << "usage: bench_bare_socket SECONDS";
  return spectrad::cuda::Main(std::chrono::duration<double>(seconds));
}
