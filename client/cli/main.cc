// The command line of spectra. CLI11 is slow to compile, so no other file includes it.

#include <csignal>
#include <cstdint>
#include <cstdlib>
#include <optional>
#include <string>
#include <vector>

#include "CLI/CLI.hpp"
#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "client/cli/commands.h"
#include "client/cpp/client.h"

namespace spectrad::cli {
namespace {

// Every command's flags. Only those of the command given are set.
struct Flags {
  std::string server = "127.0.0.1:50051";
  std::optional<double> timeout;
  Paths paths;

  std::string kind = "fft";
  std::string norm = "backward";
  std::vector<std::int32_t> axes;
  std::vector<std::int64_t> lengths;
  std::optional<std::int64_t> top;

  std::int64_t k = 0;
  std::int32_t axis = -1;
  bool smallest = false;
  bool unsorted = false;
};

// CLI11 alone would read "0100" as octal, and an empty argument as 0.
CLI::Validator Decimal() {
  return {[](std::string& text) -> std::string {
            std::int64_t number = 0;
            if (!absl::SimpleAtoi(text, &number)) return "'" + text + "' is not a whole number";
            text = absl::StrCat(number);
            return "";
          },
          ""};
}

void AddServerFlags(CLI::App& app, Flags& flags) {
  app.add_option("--server", flags.server, "Default: $SPECTRAD_SERVER, or 127.0.0.1:50051")
      ->type_name("HOST:PORT");
  app.add_option("--timeout", flags.timeout, "Give up on the server after this long")
      ->type_name("SECONDS");
}

CLI::App& AddCommand(CLI::App& app, const char* name, const char* description, const char* examples,
                     Flags& flags) {
  CLI::App& command = *app.add_subcommand(name, description);
  command.footer(absl::StrCat("Examples:\n", examples));
  AddServerFlags(command, flags);
  return command;
}

void AddPaths(CLI::App& command, Paths& paths) {
  command.add_option("FILE", paths.input, "A .npy or .wav file")->required()->type_name("");
  command
      .add_option("-o,--output", paths.output, "Save the result; indices go to NAME.indices.npy")
      ->type_name("NAME.npy")
      ->check([](const std::string& path) -> std::string {
        return path.ends_with(".npy") ? "" : "'" + path + "' does not end in .npy";
      });
}

CLI::App& AddFft(CLI::App& app, Flags& flags) {
  CLI::App& fft = AddCommand(app, "fft", "Fourier transform, as in scipy.fft",
                             "  spectra fft speech.wav --kind rfft --top 3\n"
                             "  spectra fft image.npy --axes 0,1 -o spectrum.npy",
                             flags);
  AddPaths(fft, flags.paths);
  fft.add_option("--kind", flags.kind, "fft (default), ifft, rfft, irfft, hfft or ihfft")
      ->option_text("KIND")
      ->check(CLI::IsMember({"fft", "ifft", "rfft", "irfft", "hfft", "ihfft"}));
  fft.add_option("--axes", flags.axes, "The axes to transform; default: the last")
      ->option_text("A,B,...")
      ->delimiter(',')
      ->allow_extra_args(false)
      ->transform(Decimal());
  fft.add_option("--lengths", flags.lengths, "Crop or pad each axis to this; -1 leaves it")
      ->option_text("M,N,...")
      ->delimiter(',')
      ->allow_extra_args(false)
      ->transform(Decimal());
  fft.add_option("--norm", flags.norm, "backward (default), ortho or forward")
      ->option_text("NORM")
      ->check(CLI::IsMember({"backward", "ortho", "forward"}));
  fft.add_option("--top", flags.top, "Keep the K strongest bins of each row")
      ->type_name("K")
      ->transform(Decimal());
  return fft;
}

CLI::App& AddTopK(CLI::App& app, Flags& flags) {
  CLI::App& topk = AddCommand(app, "topk", "The largest or smallest elements along an axis",
                              "  spectra topk scores.npy -k 5\n"
                              "  spectra topk scores.npy -k 2 --axis 0 --smallest -o lowest.npy",
                              flags);
  AddPaths(topk, flags.paths);
  topk.add_option("-k", flags.k, "How many to keep of each row")
      ->type_name("K")
      ->required()
      ->transform(Decimal());
  topk.add_option("--axis", flags.axis, "The axis to select along; default: the last")
      ->type_name("A")
      ->transform(Decimal());
  topk.add_flag("--smallest", flags.smallest, "Keep the smallest instead of the largest");
  topk.add_flag("--unsorted", flags.unsorted, "List them by index instead of by rank");
  return topk;
}

v1::FftOptions FftOptionsOf(const Flags& flags) {
  // The parser has checked both names.
  v1::FftOptions::Kind kind = {};
  v1::FftOptions::Norm norm = {};
  if (!v1::FftOptions::Kind_Parse("KIND_" + absl::AsciiStrToUpper(flags.kind), &kind) ||
      !v1::FftOptions::Norm_Parse("NORM_" + absl::AsciiStrToUpper(flags.norm), &norm)) {
    std::abort();
  }
  v1::FftOptions options;
  options.set_kind(kind);
  options.set_norm(norm);
  options.mutable_axes()->Assign(flags.axes.begin(), flags.axes.end());
  options.mutable_lengths()->Assign(flags.lengths.begin(), flags.lengths.end());
  return options;
}

v1::TopKOptions TopKOptionsOf(const Flags& flags) {
  v1::TopKOptions options;
  options.set_k(flags.k);
  options.set_axis(flags.axis);
  options.set_smallest(flags.smallest);
  options.set_unsorted(flags.unsorted);
  return options;
}

ExitCode Main(int argc, char** argv) {
  Flags flags;
  if (const char* server = std::getenv("SPECTRAD_SERVER"); server != nullptr && *server != '\0') {
    flags.server = server;
  }

  CLI::App app("Fourier transforms and top-k selection on a spectrad server", "spectra");
  app.get_formatter()->enable_footer_formatting(false);
  app.set_version_flag("--version", "spectra " SPECTRAD_VERSION);
  app.require_subcommand(0, 1);
  app.footer(
      "Examples:\n"
      "  spectra fft speech.wav --kind rfft --top 3\n"
      "  spectra topk --help\n\n"
      "Exit codes: 2 for a usage error, 3 for a file error, 4 for a server error.");
  AddServerFlags(app, flags);
  const CLI::App& fft = AddFft(app, flags);
  const CLI::App& topk = AddTopK(app, flags);
  const CLI::App& describe = AddCommand(app, "describe", "The server's version, devices and limits",
                                        "  spectra describe", flags);
  AddCommand(app, "health", "Whether the server is taking requests", "  spectra health --timeout 2",
             flags);
  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& help_or_version) {
    app.exit(help_or_version);
    return kSuccess;
  } catch (const CLI::ParseError& error) {
    return Fail(kUsageError, absl::StrCat(error.what(), "; see --help"));
  }
  if (app.get_subcommands().empty()) {
    return Fail(kUsageError, "give a command: fft, topk, describe or health; see --help");
  }

  Client::Options options;
  if (flags.timeout) options.timeout = absl::Seconds(*flags.timeout);
  const absl::StatusOr<Client> client = Client::Create(flags.server, options);
  if (!client.ok()) return Fail(kUsageError, client.status().message());

  if (fft.parsed()) return RunFft(*client, flags.paths, FftOptionsOf(flags), flags.top);
  if (topk.parsed()) return RunTopK(*client, flags.paths, TopKOptionsOf(flags));
  if (describe.parsed()) return RunDescribe(*client);
  return RunHealth(*client);
}

}  // namespace
}  // namespace spectrad::cli

int main(int argc, char** argv) {
  // Past a limit on file size, let the write fail, so that the unfinished file is removed.
  std::signal(SIGXFSZ, SIG_IGN);
  return spectrad::cli::Main(argc, argv);
}
