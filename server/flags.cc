#include "server/flags.h"

#include <unistd.h>

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <optional>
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
#include "server/flag_text.h"
#include "server/log.h"
#include "server/machine.h"
#include "server/port.h"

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

std::string CheckListenAddress(const std::string& address) {
  if (address.starts_with("unix:")) return std::string(Port::PathOf(address).status().message());
  return CheckAddress(address).empty() ? "" : CheckAddress(address) + ", or unix:PATH";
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

// A flag that `parse` reads. `expected` describes the values from `least` to `most`.
CLI::Option* AddNumber(CLI::App& app, const std::string& flag, std::int64_t& value,
                       std::optional<std::int64_t> (*parse)(std::string_view), std::int64_t least,
                       std::int64_t most, const std::string& expected, const std::string& help) {
  const auto set = [=, &value](const std::string& text) {
    const std::optional<std::int64_t> number = parse(text);
    if (!number || *number < least || *number > most) {
      throw CLI::ValidationError(flag, absl::StrCat("'", text, "' must be ", expected));
    }
    value = *number;
  };
  return app.add_option_function<std::string>(flag, set, help)
      ->type_name(parse == ParseBytes ? "SIZE" : "NUMBER");
}

std::string VariableOf(std::string_view flag) {
  return absl::StrCat("SPECTRAD_", absl::AsciiStrToUpper(flag.substr(2)));
}

// A misspelt SPECTRAD_TOKEN_FILE would otherwise leave the server open to all.
void ComplainOfSlips(const std::string& variable, std::vector<std::string>& complaints) {
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view name(*entry, std::strcspn(*entry, "="));
    if (IsSlipFor(name, variable)) {
      complaints.push_back(
          absl::StrCat(name, " sets no flag: rename it to ", variable, ", or unset it"));
    }
  }
}

// Takes each flag that the arguments lack from the environment. CLI11 can do that too, but passes
// over an empty or unfit value in silence.
void Parse(CLI::App& app, std::vector<std::string> arguments) {
  std::vector<std::string> inherited;
  std::vector<std::string> complaints;
  for (const CLI::Option* option : app.get_options()) {
    if (option->get_expected_min() == 0) continue;
    const std::string flag = option->get_name();
    ComplainOfSlips(VariableOf(flag), complaints);
    const char* value = std::getenv(VariableOf(flag).c_str());
    const auto gives_it = [&](const std::string& argument) {
      return argument == flag || argument.starts_with(flag + "=");
    };
    if (value == nullptr || std::ranges::any_of(arguments, gives_it)) continue;
    if (*value == '\0') {
      complaints.push_back(VariableOf(flag) + " is empty: give it a value, or unset it");
      continue;
    }
    arguments.insert(arguments.begin(), absl::StrCat(flag, "=", value));
    inherited.push_back(flag);
  }
  try {
    app.parse(std::vector(arguments.rbegin(), arguments.rend()));
    if (complaints.empty()) return;
  } catch (const CLI::ParseError& error) {
    if (app.exit(error) == 0) std::exit(0);
    for (const std::string& flag : inherited) {
      if (absl::StrContains(error.what(), flag)) {
        Log(absl::StrCat(flag, " is set by ", VariableOf(flag)));
      }
    }
  }
  for (const std::string& complaint : complaints) Log(complaint);
  std::exit(2);
}

}  // namespace

Flags ParseFlags(int argc, char** argv) {
  // Protobuf ends at 2 GiB, and the header needs room too.
  constexpr std::int64_t kLargestMessage = std::int64_t{2047} << 20;

  Flags flags;
  Limits& limits = flags.limits;
  limits.memory_budget_bytes = UsableMemoryBytes() / 2;
  CLI::App app(
      "Serves FFTs, top-k selection and spectral estimates over gRPC, on a GPU or the CPU.",
      "spectrad");
  app.set_version_flag("--version", "spectrad " SPECTRAD_VERSION);
  app.add_option("--listen", flags.listen, "HOST:PORT, where port 0 picks a free one, or unix:PATH")
      ->check(CheckListenAddress)
      ->capture_default_str();
  app.add_option("--local_socket", flags.local_socket,
                 "auto lets clients on this host move to shared memory, and off does not; a PATH "
                 "also offers it there, for the address local:PATH")
      ->check([](const std::string& path) {
        return std::string(Port::PathOf("unix:" + path).status().message());
      })
      ->capture_default_str();
  app.add_option("--device", flags.device, "auto, cpu, cuda, or GPUs by number, as in cuda:0,1")
      ->check([](const std::string& device) {
        return std::string(NamedGpus(device).status().message());
      })
      ->capture_default_str();
  const CLI::Option* max_message =
      AddNumber(app, "--max_message_bytes", limits.max_message_bytes, ParseBytes, 1,
                kLargestMessage, "a size from 1 byte to 2047MiB, such as 256MiB",
                "The most bytes of tensors in a request or a response (default: 1GiB, or a "
                "quarter of the memory budget if less)");
  AddNumber(app, "--memory_budget_bytes", limits.memory_budget_bytes, ParseBytes, 1 << 20,
            kTooLarge, "a size of at least 1MiB, such as 2GiB",
            "The memory for all that is being received, queued, computed and sent (default: half "
            "of the machine's or the container's)");
  AddNumber(app, "--max_request_cost", limits.max_request_cost, ParseCount, 1, kTooLarge,
            "a whole number from 1 to 9e18, such as 2e12",
            "The most work in a request; a unit is about one byte copied by one core (default: "
            "2e12)");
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
  if (flags.local_socket != "auto" && flags.local_socket != "off" && !flags.tls.client_ca.empty() &&
      flags.token_file.empty()) {
    Log("--local_socket=PATH would let callers in without the certificate that --tls_client_ca "
        "asks for: add --token_file, or leave it at auto");
    std::exit(2);
  }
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
