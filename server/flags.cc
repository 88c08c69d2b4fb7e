#include "server/flags.h"

#include <algorithm>
#include <cstdint>
#include <cstdlib>

#include "CLI/CLI.hpp"
#include "server/machine.h"

namespace spectrad {

Flags ParseFlags(int argc, char** argv) {
  // Protobuf ends at 2 GiB, and the header needs room too.
  constexpr std::int64_t kLargestMessage = std::int64_t{2047} << 20;
  const CLI::Range positive(std::int64_t{1}, kTooLarge, "");

  Flags flags;
  Limits& limits = flags.limits;
  limits.memory_budget_bytes = UsableMemoryBytes() / 2;
  CLI::App app("Serves FFTs and top-k selection over gRPC, on a GPU or the CPU.", "spectrad");
  app.set_version_flag("--version", "spectrad " SPECTRAD_VERSION);
  app.add_option("--listen", flags.listen, "HOST:PORT; port 0 picks a free one")
      ->capture_default_str();
  app.add_option("--device", flags.device, "auto, cpu, cuda or cuda:N")->capture_default_str();
  const CLI::Option* max_message =
      app.add_option("--max_message_bytes", limits.max_message_bytes,
                     "The most bytes of tensors in a request or a response (default: 1 GiB, or a "
                     "quarter of the memory budget if less)")
          ->check(CLI::Range(std::int64_t{1}, kLargestMessage, ""));
  app.add_option("--memory_budget_bytes", limits.memory_budget_bytes,
                 "The memory that admitted requests may hold (default: half of the machine's or "
                 "the container's)")
      ->check(positive);
  app.add_option("--max_request_cost", limits.max_request_cost,
                 "The most work in a request; a unit is about one byte copied by one core")
      ->check(positive)
      ->capture_default_str();
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    std::exit(app.exit(error) == 0 ? 0 : 2);
  }
  if (max_message->empty()) {
    limits.max_message_bytes = std::min(limits.max_message_bytes, limits.memory_budget_bytes / 4);
  }
  return flags;
}

}  // namespace spectrad
