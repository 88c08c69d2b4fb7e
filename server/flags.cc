#include "server/flags.h"

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <string_view>
#include <utility>
#include <vector>

#include "CLI/CLI.hpp"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/time/time.h"
#include "kernels/tensor/sizes.h"
#include "server/devices.h"
#include "server/log.h"
#include "server/machine.h"

namespace spectrad {
namespace {

// CLI11's validators return what is wrong, or nothing.

std::string CheckAddress(const std::string& address) {
  const std::size_t colon = address.rfind(':');
  int port = 0;
  if (colon != std::string::npos && colon > 0 && address.find(',') == std::string::npos &&
      !address.starts_with("unix:") && !address.starts_with("unix-abstract:") &&
      !address.starts_with("vsock:") && absl::SimpleAtoi(address.substr(colon + 1), &port) &&
      std::in_range<std::uint16_t>(port)) {
    return "";
  }
  return absl::StrCat("'", address, "' must be HOST:PORT, with a port up to 65535");
}

// An unset variable in a script must not turn security off.
std::string CheckPath(const std::string& path) { return path.empty() ? "needs a file's name" : ""; }

void AddTime(CLI::App& app, const std::string& flag, std::chrono::milliseconds& value,
             const std::string& help) {
  const auto parse = [flag, &value](const std::string& text) {
    absl::Duration time;
    if ((!absl::ParseDuration(text, &time) && !absl::ParseDuration(text + "s", &time)) ||
        time < absl::ZeroDuration() || time > absl::Hours(24)) {
      throw CLI::ValidationError(
          flag, absl::StrCat("'", text, "' must be a time up to 24h, such as 30s"));
    }
    value = absl::ToChronoMilliseconds(time);
  };
  app.add_option_function<std::string>(flag, parse, help);
}

std::string VariableOf(std::string_view flag) {
  return absl::StrCat("SPECTRAD_", absl::AsciiStrToUpper(flag.substr(2)));
}

// Takes each flag that the arguments lack from the environment. CLI11 can do that too, but passes
// over an empty or unfit value in silence.
void Parse(CLI::App& app, std::vector<std::string> arguments) {
  std::vector<std::string> inherited;
  std::vector<std::string> empty;
  for (const CLI::Option* option : app.get_options()) {
    const std::string flag = option->get_name();
    const char* value = std::getenv(VariableOf(flag).c_str());
    const auto gives_it = [&](const std::string& argument) {
      return argument == flag || argument.starts_with(flag + "=");
    };
    if (value == nullptr || option->get_expected_min() == 0 ||
        std::ranges::any_of(arguments, gives_it)) {
      continue;
    }
    if (*value == '\0') {
      empty.push_back(flag);
      continue;
    }
    arguments.insert(arguments.begin(), absl::StrCat(flag, "=", value));
    inherited.push_back(flag);
  }
  try {
    app.parse(std::vector(arguments.rbegin(), arguments.rend()));
    if (empty.empty()) return;
  } catch (const CLI::ParseError& error) {
    if (app.exit(error) == 0) std::exit(0);
    for (const std::string& flag : inherited) {
      if (absl::StrContains(error.what(), flag)) {
        Log(absl::StrCat(flag, " is set by ", VariableOf(flag)));
      }
    }
  }
  for (const std::string& flag : empty) {
    Log(absl::StrCat(VariableOf(flag), " is empty: give it a value, or unset it"));
  }
  std::exit(2);
}

}  // namespace

Flags ParseFlags(int argc, char** argv) {
  // Protobuf ends at 2 GiB, and the header needs room too.
  constexpr std::int64_t kLargestMessage = std::int64_t{2047} << 20;
  const CLI::Range positive(std::int64_t{1}, kTooLarge, "");

  Flags flags;
  Limits& limits = flags.limits;
  limits.memory_budget_bytes = UsableMemoryBytes() / 2;
  CLI::App app(
      "Serves FFTs, top-k selection and spectral estimates over gRPC, on a GPU or the CPU.",
      "spectrad");
  app.set_version_flag("--version", "spectrad " SPECTRAD_VERSION);
  app.add_option("--listen", flags.listen, "HOST:PORT; port 0 picks a free one")
      ->check(CheckAddress)
      ->capture_default_str();
  app.add_option("--device", flags.device, "auto, cpu, cuda, or GPUs by number, as in cuda:0,1")
      ->check([](const std::string& device) {
        return std::string(NamedGpus(device).status().message());
      })
      ->capture_default_str();
  const CLI::Option* max_message =
      app.add_option("--max_message_bytes", limits.max_message_bytes,
                     "The most bytes of tensors in a request or a response (default: 1 GiB, or a "
                     "quarter of the memory budget if less)")
          ->check(CLI::Range(std::int64_t{1}, kLargestMessage, ""));
  app.add_option("--memory_budget_bytes", limits.memory_budget_bytes,
                 "The memory for all that is being received, queued, computed and sent (default: "
                 "half of the machine's or the container's)")
      ->check(CLI::Range(std::int64_t{1} << 20, kTooLarge, ""));
  app.add_option("--max_request_cost", limits.max_request_cost,
                 "The most work in a request; a unit is about one byte copied by one core")
      ->check(positive)
      ->capture_default_str();
  app.add_option("--metrics_listen", flags.metrics_listen,
                 "HOST:PORT to serve Prometheus metrics on, at /metrics")
      ->check(CheckAddress);
  CLI::Option* cert =
      app.add_option("--tls_cert", flags.tls.cert, "A PEM file with the server's certificate chain")
          ->check(CheckPath);
  cert->needs(app.add_option("--tls_key", flags.tls.key, "A PEM file with its private key")
                  ->check(CheckPath)
                  ->needs(cert));
  app.add_option("--tls_client_ca", flags.tls.client_ca,
                 "A PEM file with the authorities that must have signed a client's certificate")
      ->check(CheckPath)
      ->needs(cert);
  app.add_option("--token_file", flags.token_file,
                 "A file of bearer tokens, one a line; each call but health must show one")
      ->check(CheckPath);
  AddTime(app, "--drain_delay", flags.drain_delay,
          "How long new calls are still served after SIGTERM, while health fails (default: 0s)");
  AddTime(app, "--drain_timeout", flags.drain_timeout,
          "How long accepted work may go on after that (default: 25s)");
  app.footer(
      "Each flag can also be set in the environment: --listen as SPECTRAD_LISTEN, and so on.");
  Parse(app, {argv + 1, argv + argc});
  limits.devices = std::max<int>(1, NamedGpus(flags.device)->size());
  if (max_message->empty()) {
    limits.max_message_bytes = std::min(limits.max_message_bytes, limits.memory_budget_bytes / 4);
  } else if (limits.max_message_bytes > limits.memory_budget_bytes / 2) {
    limits.max_message_bytes = limits.memory_budget_bytes / 2;
    Log(absl::StrCat("warning: --max_message_bytes is lowered to ", limits.max_message_bytes,
                     ", half of --memory_budget_bytes"));
  }
  return flags;
}

}  // namespace spectrad
