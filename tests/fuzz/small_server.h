#ifndef SPECTRAD_TESTS_FUZZ_SMALL_SERVER_H_
#define SPECTRAD_TESTS_FUZZ_SMALL_SERVER_H_

#include <memory>

#include "kernels/cpu/cpu_backend.h"
#include "server/core/request.h"

namespace spectrad {

// With limits that keep each input quick.
struct SmallServer {
  std::unique_ptr<Backend> backend = NewCpuBackend(2);
  std::unique_ptr<Batcher> batcher = Batcher::Create({backend.get()}, {}).value();
  Admission admission{*backend, {1 << 20, 64 << 20, 5'000'000}};
  Session session;
  Core core{admission, *batcher};
};

inline SmallServer& TheServer() {
  static SmallServer& server = *new SmallServer;
  return server;
}

}  // namespace spectrad

#endif  // SPECTRAD_TESTS_FUZZ_SMALL_SERVER_H_
