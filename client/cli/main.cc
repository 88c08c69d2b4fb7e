// The command line of spectra. CLI11 is slow to compile, so no other file includes it.

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <cstdlib>
#include <filesystem>
#include <functional>
#include <limits>
#include <optional>
#include <string>
#include <string_view>
#include <system_error>
#include <vector>

#include "CLI/CLI.hpp"
#include "absl/log/globals.h"
#include "absl/status/status_macros.h"
#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "client/cli/commands.h"
#include "client/cli/estimate.h"
#include "client/cli/formats/input.h"
#include "client/cli/interrupt.h"
#include "client/cli/output/sink.h"
#include "client/cpp/client.h"
#include "google/protobuf/descriptor.h"

namespace spectrad::cli {
namespace {

enum ExitCode { kSuccess = 0, kUsageError = 2, kFileError = 3, kServerError = 4 };

// Every command's flags. Only those of the command given are set.
struct Flags {
  std::string server = "127.0.0.1:50051";
  std::optional<double> timeout;
  bool tls = false;
  Client::Tls tls_files;
  std::string token_file;
  bool insecure_token = false;
  Job job;

  v1::FftOptions::Kind kind = v1::FftOptions::KIND_FFT;
  v1::FftOptions::Norm norm = v1::FftOptions::NORM_BACKWARD;
  std::vector<std::int32_t> axes;
  std::vector<std::int64_t> lengths;
  std::optional<std::int64_t> top;

  std::int64_t k = 10;
  std::int32_t axis = -1;
  bool smallest = false;
  bool unsorted = false;

  std::optional<absl::Duration> every;
  std::int64_t length = 0;
  std::optional<std::int64_t> overlap;
  std::int64_t fft_length = 0;
  v1::Segments::Window window = v1::Segments::WINDOW_HANN;
  v1::Segments::Detrend detrend = v1::Segments::DETREND_CONSTANT;
  v1::Segments::Scaling scaling = v1::Segments::SCALING_DENSITY;
  v1::Reduction reduction = v1::REDUCTION_MEAN;
  bool two_sided = false;
  bool decibels = false;

  std::int64_t distance = 1;
  std::optional<double> height;

  std::string kernel_path;
  v1::ConvolveOptions::Mode mode = v1::ConvolveOptions::MODE_FULL;
  bool correlate = false;
};

// CLI11 alone would read "0100" as octal, and an empty argument as 0.
CLI::Validator Decimal(std::int64_t least = std::numeric_limits<std::int64_t>::min()) {
  return {[least](std::string& text) -> std::string {
            std::int64_t number = 0;
            if (!absl::SimpleAtoi(text, &number)) return "'" + text + "' is not a whole number";
            if (number < least) return absl::StrCat(number, " is less than ", least);
            text = absl::StrCat(number);
            return "";
          },
          ""};
}

CLI::Validator Finite() {
  return {[](const std::string& text) -> std::string {
            double number = 0;
            if (!absl::SimpleAtod(text, &number) || !std::isfinite(number)) {
              return "'" + text + "' is not a finite number";
            }
            return "";
          },
          ""};
}

// A flag that takes a value of one of the proto's enums, whose first after UNSPECIFIED is the
// default. Values are spelled as in SciPy: WINDOW_FLAT_TOP is "flattop".
void AddChoice(CLI::App& command, const char* flag, const google::protobuf::EnumDescriptor& type,
               const std::function<void(int)>& set) {
  const std::string heading = absl::AsciiStrToUpper(type.name());
  std::vector<std::string> names;
  std::string description;
  for (int i = 1; i < type.value_count(); ++i) {
    std::string& name = names.emplace_back(
        absl::AsciiStrToLower(absl::StripPrefix(type.value(i)->name(), heading)));
    std::erase(name, '_');
    if (i > 1) description += i + 1 < type.value_count() ? ", " : " or ";
    absl::StrAppend(&description, name, i == 1 ? " (default)" : "");
  }
  const auto choose = [names, set, &type](const std::string& name) {
    set(type.value(1 + (std::ranges::find(names, name) - names.begin()))->number());
  };
  command.add_option_function<std::string>(flag, choose, description)
      ->option_text(heading)
      ->check(CLI::IsMember(names));
}

template <typename Enum>
void AddChoice(CLI::App& command, const char* flag, Enum& value) {
  AddChoice(command, flag, *google::protobuf::GetEnumDescriptor<Enum>(),
            [&value](int number) { value = static_cast<Enum>(number); });
}

void AddServerFlags(CLI::App& app, Flags& flags) {
  app.add_option(
         "--server", flags.server,
         "HOST:PORT, unix:PATH or local:PATH; default: $SPECTRAD_SERVER, or 127.0.0.1:50051")
      ->type_name("ADDRESS");
  app.add_option("--timeout", flags.timeout, "Give up on the server after this long")
      ->type_name("SECONDS");
  const auto add_file = [&](const char* flag, std::string& path, const char* description) {
    // An unset variable in a script must not turn TLS off.
    app.add_option(flag, path, description)
        ->type_name("FILE")
        ->group("Security")
        ->check([](const std::string& name) { return name.empty() ? "needs a file's name" : ""; });
  };
  app.add_flag("--tls", flags.tls, "Use TLS; each --tls_ flag implies it")->group("Security");
  add_file("--tls_ca", flags.tls_files.ca_file, "The CAs to trust; default: the system's");
  add_file("--tls_cert", flags.tls_files.cert_file, "A client certificate, for mutual TLS");
  add_file("--tls_key", flags.tls_files.key_file, "Its private key");
  add_file("--token_file", flags.token_file, "Holds a bearer token; default: $SPECTRAD_TOKEN");
  app.add_flag("--insecure_token", flags.insecure_token,
               "Send the token to another machine even without TLS")
      ->group("Security");
}

CLI::App& AddCommand(CLI::App& app, const char* name, const char* description, const char* examples,
                     Flags& flags) {
  CLI::App& command = *app.add_subcommand(name, description);
  command.footer(absl::StrCat("Examples:\n", examples));
  AddServerFlags(command, flags);
  return command;
}

// A flag that takes hertz, as in 48000, 2.4e6 or 2.4M.
void AddHertz(CLI::App& command, const char* flag, std::optional<double>& hertz, bool positive,
              const char* description) {
  const auto set = [flag, &hertz, positive](const std::string& text) {
    std::string digits(absl::StripSuffix(text, "Hz"));
    for (const auto& [prefix, exponent] : {std::pair('k', "e3"), {'M', "e6"}, {'G', "e9"}}) {
      if (digits.ends_with(prefix)) digits.replace(digits.size() - 1, 1, exponent);
    }
    double number = 0;
    if (!absl::SimpleAtod(digits, &number) || !std::isfinite(number) || (positive && number <= 0)) {
      throw CLI::ValidationError(flag,
                                 absl::StrCat("'", text, "' is not a ", positive ? "positive " : "",
                                              "number such as 48000, 44.1k or 2.4M"));
    }
    hertz = number;
  };
  command.add_option_function<std::string>(flag, set, description)->type_name("HERTZ");
}

void AddFiles(CLI::App& command, Job& job) {
  command
      .add_option("FILE", job.input.path,
                  ".npy, audio, SigMF, raw I/Q or CSV; - for standard input")
      ->required()
      ->type_name("");
  command
      .add_option("-o,--output", job.output, "Save the result as .npy, .csv, .json, .png or .svg")
      ->type_name("FILE")
      ->check([](const std::string& path) -> std::string {
        if (std::ranges::count(kOutputExtensions, ExtensionOf(path)) > 0) return "";
        return "'" + path + "' does not end in .npy, .csv, .json, .png or .svg";
      });
  command.add_option("--format", job.input.format, "Read FILE as raw I/Q: cu8, cs8, cs16 or cf32")
      ->option_text("FORMAT")
      ->check(CLI::IsMember(std::vector<std::string>(kRawFormats.begin(), kRawFormats.end())));
  AddHertz(command, "--rate", job.input.rate, /*positive=*/true,
           "Samples per second, as in 2.4M; default: the file's");
}

void AddCenter(CLI::App& command, Job& job) {
  AddHertz(command, "--center", job.input.center, /*positive=*/false,
           "The radio's tuning, added to every frequency");
}

CLI::App& AddFft(CLI::App& app, Flags& flags) {
  CLI::App& fft = AddCommand(app, "fft", "Fourier transform, as in scipy.fft",
                             "  spectra fft speech.wav --kind rfft --top 3\n"
                             "  spectra fft image.npy --axes 0,1 -o spectrum.npy",
                             flags);
  AddFiles(fft, flags.job);
  AddCenter(fft, flags.job);
  AddChoice(fft, "--kind", flags.kind);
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
  AddChoice(fft, "--norm", flags.norm);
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
  AddFiles(topk, flags.job);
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

void AddEvery(CLI::App& command, std::optional<absl::Duration>& every) {
  const auto set = [&every](const std::string& text) {
    absl::Duration time;
    if ((!absl::ParseDuration(text, &time) && !absl::ParseDuration(text + "s", &time)) ||
        time <= absl::ZeroDuration() || time == absl::InfiniteDuration()) {
      throw CLI::ValidationError("--every", "'" + text + "' is not a time such as 250ms, 1s or 5m");
    }
    every = time;
  };
  command.add_option_function<std::string>("--every", set, "Report on each such stretch, as in 1s")
      ->type_name("TIME");
}

void AddSegmentFlags(CLI::App& command, Flags& flags) {
  AddFiles(command, flags.job);
  AddCenter(command, flags.job);
  AddEvery(command, flags.every);
  command
      .add_option("--length", flags.length, "Samples in a segment; default: 256, or all if fewer")
      ->type_name("N")
      ->transform(Decimal(/*least=*/1));
  command.add_option("--overlap", flags.overlap, "Samples that neighbours share; default: half")
      ->type_name("N")
      ->transform(Decimal(/*least=*/0));
  command
      .add_option("--fft-length", flags.fft_length, "Pad each segment with zeros to this length")
      ->type_name("N")
      ->transform(Decimal(/*least=*/1));
  AddChoice(command, "--window", flags.window);
  AddChoice(command, "--detrend", flags.detrend);
  AddChoice(command, "--scaling", flags.scaling);
  command.add_flag("--two-sided", flags.two_sided, "Keep a real signal's negative frequencies");
}

CLI::App& AddPsd(CLI::App& app, Flags& flags) {
  CLI::App& psd = AddCommand(
      app, "psd", "Power spectrum by Welch's method",
      "  spectra psd speech.wav --db\n"
      "  spectra psd scope.csv -o spectrum.svg\n"
      "  spectra psd capture.cu8 --rate 2M --center 1090M --reduction max -o max_hold.csv",
      flags);
  AddSegmentFlags(psd, flags);
  AddChoice(psd, "--reduction", flags.reduction);
  psd.add_flag("--db", flags.decibels, "Give the power in decibels");
  return psd;
}

CLI::App& AddSpectrogram(CLI::App& app, Flags& flags) {
  CLI::App& spectrogram =
      AddCommand(app, "spectrogram", "Power spectrum of each segment in turn",
                 "  spectra spectrogram speech.wav --length 512 -o speech.png\n"
                 "  spectra spectrogram speech.wav --length 2048 --top 1\n"
                 "  spectra spectrogram speech.wav --length 400 --overlap 240 --db -o frames.npy",
                 flags);
  AddSegmentFlags(spectrogram, flags);
  spectrogram.add_flag("--db", flags.decibels, "Give the power in decibels");
  spectrogram.add_option("--top", flags.top, "Keep the K strongest bins of each segment")
      ->type_name("K")
      ->transform(Decimal(/*least=*/0));
  return spectrogram;
}

CLI::App& AddPeaks(CLI::App& app, Flags& flags) {
  CLI::App& peaks = AddCommand(
      app, "peaks", "The highest peaks of the power spectrum, in decibels",
      "  spectra peaks speech.wav --length 4096 -k 3\n"
      "  spectra peaks capture.sigmf-meta --length 1024 --distance 8 --height -70\n"
      "  rtl_sdr -f 100M -s 2M - | spectra peaks - --format cu8 --rate 2M --center 100M --every 1s",
      flags);
  AddSegmentFlags(peaks, flags);
  AddChoice(peaks, "--reduction", flags.reduction);
  peaks.add_option("-k", flags.k, "The most peaks to keep of each row; default: 10")
      ->type_name("K")
      ->transform(Decimal(/*least=*/0));
  peaks.add_option("--distance", flags.distance, "Drop a peak nearer than this to a higher one")
      ->type_name("BINS")
      ->transform(Decimal(/*least=*/1));
  peaks.add_option("--height", flags.height, "Drop peaks lower than this")
      ->type_name("DECIBELS")
      ->check(Finite());
  return peaks;
}

CLI::App& AddConvolve(CLI::App& app, Flags& flags) {
  CLI::App& convolve =
      AddCommand(app, "convolve", "Convolution or correlation along the last axis",
                 "  spectra convolve speech.wav taps.txt --mode same -o filtered.npy\n"
                 "  spectra convolve iq.npy taps.npy --correlate --mode valid --rate 2e6",
                 flags);
  AddFiles(convolve, flags.job);
  convolve.add_option("KERNEL", flags.kernel_path, "Another such file; other axes broadcast")
      ->required()
      ->type_name("");
  AddChoice(convolve, "--mode", flags.mode);
  convolve.add_flag("--correlate", flags.correlate, "Reverse and conjugate the kernel first");
  return convolve;
}

v1::FftOptions FftOptionsOf(const Flags& flags) {
  v1::FftOptions options;
  options.set_kind(flags.kind);
  options.set_norm(flags.norm);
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

Estimate EstimateOf(const Flags& flags) {
  v1::Segments segments;
  segments.set_length(flags.length);
  if (flags.overlap) segments.set_overlap(*flags.overlap);
  segments.set_fft_length(flags.fft_length);
  segments.set_window(flags.window);
  segments.set_detrend(flags.detrend);
  segments.set_scaling(flags.scaling);
  segments.set_two_sided(flags.two_sided);
  return {.segments = segments, .decibels = flags.decibels, .every = flags.every};
}

Estimate PsdOf(const Flags& flags) {
  Estimate estimate = EstimateOf(flags);
  estimate.reduction = flags.reduction;
  return estimate;
}

Estimate SpectrogramOf(const Flags& flags) {
  Estimate estimate = EstimateOf(flags);
  if (flags.top) estimate.selection.emplace().mutable_top_k()->set_k(*flags.top);
  return estimate;
}

Estimate PeaksOf(const Flags& flags) {
  Estimate estimate = PsdOf(flags);
  estimate.decibels = true;  // A parabola fits a window's main lobe best on that scale.
  v1::PeaksOptions& options = *estimate.selection.emplace().mutable_peaks();
  options.set_k(flags.k);
  options.set_distance(flags.distance);
  if (flags.height) options.set_height(*flags.height);
  return estimate;
}

// The first token of a file in the format of the server's --token_file.
absl::StatusOr<std::string> ReadToken(const std::string& path) {
  const absl::StatusOr<std::string> text = ReadFile(path, /*max_bytes=*/16 << 20);
  if (!text.ok()) {
    return absl::FailedPreconditionError(absl::StrCat("--token_file ", text.status().message()));
  }
  for (std::string_view line : absl::StrSplit(absl::StripPrefix(*text, "\xEF\xBB\xBF"), '\n')) {
    line = absl::StripAsciiWhitespace(line);
    if (!line.empty() && line[0] != '#') return std::string(line);
  }
  return absl::FailedPreconditionError(absl::StrCat("--token_file ", path, ": it holds no token"));
}

// FAILED_PRECONDITION if a file is at fault.
absl::StatusOr<Client> ClientFor(const Flags& flags, bool needs_token) {
  Client::Options options;
  if (flags.timeout) options.timeout = absl::Seconds(*flags.timeout);
  const auto& [ca, cert, key] = flags.tls_files;
  if (flags.tls || !ca.empty() || !cert.empty() || !key.empty()) options.tls = flags.tls_files;
  if (!needs_token) return Client::Create(flags.server, options);
  options.insecure_token = flags.insecure_token;
  if (!flags.token_file.empty()) {
    ABSL_ASSIGN_OR_RETURN(options.token, ReadToken(flags.token_file));
  } else if (const char* token = std::getenv("SPECTRAD_TOKEN")) {
    options.token = absl::StripAsciiWhitespace(token);
  }
  absl::StatusOr<Client> client = Client::Create(flags.server, options);
  if (client.ok()) return client;
  // The library names its options, which are flags here.
  return absl::Status(
      client.status().code(),
      absl::StrReplaceAll(client.status().message(),
                          {{"turn on tls, or insecure_token", "give --tls, or --insecure_token"}}));
}

absl::Status CheckOutputIsNoInput(const Flags& flags) {
  for (const std::string& input : {flags.job.input.path, flags.kernel_path}) {
    std::error_code error;
    if (std::filesystem::equivalent(input, flags.job.output, error)) {
      return absl::InvalidArgumentError(
          absl::StrCat("-o ", flags.job.output, " would replace the input: choose another name"));
    }
  }
  return absl::OkStatus();
}

ExitCode ExitCodeOf(const absl::Status& status) {
  if (status.ok()) return kSuccess;
  if (absl::IsInvalidArgument(status)) return kUsageError;
  return absl::IsFailedPrecondition(status) ? kFileError : kServerError;
}

absl::Status Main(int argc, char** argv) {
  Flags flags;
  if (const char* server = std::getenv("SPECTRAD_SERVER"); server != nullptr && *server != '\0') {
    flags.server = server;
  }

  CLI::App app("Transforms, spectra, peaks and convolution on a spectrad server", "spectra");
  app.get_formatter()->enable_footer_formatting(false);
  app.set_version_flag("--version", "spectra " SPECTRAD_VERSION);
  app.require_subcommand(0, 1);
  app.footer(
      "Examples:\n"
      "  spectra fft speech.wav --kind rfft --top 3\n"
      "  spectra peaks speech.wav --length 4096 -k 3\n"
      "  spectra spectrogram capture.cu8 --rate 2M -o waterfall.png\n"
      "  spectra topk --help\n\n"
      "Exit codes: 2 for a usage error, 3 for a file error, 4 for a server error.");
  AddServerFlags(app, flags);
  const CLI::App& fft = AddFft(app, flags);
  const CLI::App& topk = AddTopK(app, flags);
  const CLI::App& psd = AddPsd(app, flags);
  const CLI::App& spectrogram = AddSpectrogram(app, flags);
  const CLI::App& peaks = AddPeaks(app, flags);
  const CLI::App& convolve = AddConvolve(app, flags);
  const CLI::App& describe = AddCommand(app, "describe", "The server's version, devices and limits",
                                        "  spectra describe", flags);
  const CLI::App& health = AddCommand(app, "health", "Whether the server is taking requests",
                                      "  spectra health --timeout 2", flags);
  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& help_or_version) {
    app.exit(help_or_version);
    return absl::OkStatus();
  } catch (const CLI::ParseError& error) {
    return absl::InvalidArgumentError(absl::StrCat(error.what(), "; see --help"));
  }
  if (app.get_subcommands().empty()) {
    return absl::InvalidArgumentError(
        "give a command: fft, topk, psd, spectrogram, peaks, convolve, describe or health; "
        "see --help");
  }

  ABSL_RETURN_IF_ERROR(CheckOutputIsNoInput(flags));
  ABSL_ASSIGN_OR_RETURN(const Client client, ClientFor(flags, /*needs_token=*/!health.parsed()));
  const Job& job = flags.job;
  if (fft.parsed()) return RunFft(client, job, FftOptionsOf(flags), flags.top);
  if (topk.parsed()) return RunTopK(client, job, TopKOptionsOf(flags));
  if (psd.parsed()) return RunEstimate(client, job, PsdOf(flags));
  if (spectrogram.parsed()) return RunEstimate(client, job, SpectrogramOf(flags));
  if (peaks.parsed()) return RunEstimate(client, job, PeaksOf(flags));
  if (convolve.parsed()) {
    return RunConvolve(client, job, {flags.kernel_path, flags.mode, flags.correlate});
  }
  if (describe.parsed()) return RunDescribe(client);
  return RunHealth(client);
}

}  // namespace
}  // namespace spectrad::cli

int main(int argc, char** argv) {
  spectrad::cli::HandleSignals();
  // gRPC logs a failed handshake besides reporting it. GRPC_VERBOSITY still turns its log on.
  absl::SetMinLogLevel(absl::LogSeverityAtLeast::kFatal);
  const absl::Status status = spectrad::cli::Main(argc, argv);
  if (!status.ok()) spectrad::cli::Tell(status.message());
  return spectrad::cli::ExitCodeOf(status);
}
