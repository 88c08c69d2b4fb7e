// The command line of spectra. CLI11 is slow to compile, so no other file includes it.

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <cstdlib>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <system_error>
#include <vector>

#include "CLI/CLI.hpp"
#include "absl/log/globals.h"
#include "absl/status/status_macros.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "client/cli/commands.h"
#include "client/cli/formats/formats.h"
#include "client/cpp/client.h"
#include "google/protobuf/descriptor.h"

namespace spectrad::cli {
namespace {

// Every command's flags. Only those of the command given are set.
struct Flags {
  std::string server = "127.0.0.1:50051";
  std::optional<double> timeout;
  bool tls = false;
  Client::Tls tls_files;
  std::string token_file;
  bool insecure_token = false;
  Job job;

  v1::FftOptions fft;
  std::optional<std::int64_t> top;
  v1::TopKOptions top_k;
  Estimate estimate;
  v1::PeaksOptions peaks;
  std::string kernel_path;
  v1::ConvolveOptions convolve;
};

// A flag whose text goes through `parse` to `set`. If that gives nothing, the text is not `wanted`.
CLI::Option* AddParsed(CLI::App& command, const char* flag, const char* type,
                       const char* description, const std::string& wanted, const auto& parse,
                       const auto& set) {
  const auto take = [=](const std::string& text) {
    const auto value = parse(text);
    if (!value) throw CLI::ValidationError(flag, absl::StrCat("'", text, "' is not ", wanted));
    set(*value);
  };
  return command.add_option_function<std::string>(flag, take, description)->type_name(type);
}

auto Into(auto& variable) {
  return [&variable](const auto& value) { variable = value; };
}

// CLI11 alone would read "0100" as octal, and an empty argument as 0.
template <typename Whole>
std::optional<Whole> ParseWhole(std::string_view text) {
  Whole number = 0;
  return absl::SimpleAtoi(text, &number) ? std::optional(number) : std::nullopt;
}

CLI::Option* AddCount(CLI::App& command, const char* flag, int least, const char* description,
                      const std::function<void(std::int64_t)>& set) {
  const auto parse = [least](std::string_view text) {
    return ParseWhole<std::int64_t>(text) >= least ? ParseWhole<std::int64_t>(text) : std::nullopt;
  };
  return AddParsed(command, flag, "N", description, absl::StrCat("a whole number from ", least),
                   parse, set);
}

template <typename Whole>
void AddList(CLI::App& command, const char* flag, const char* description,
             google::protobuf::RepeatedField<Whole>& list) {
  const auto parse = [](std::string_view text) -> std::optional<std::vector<Whole>> {
    std::vector<Whole> numbers;
    for (const std::string_view item : absl::StrSplit(text, ',')) {
      if (!absl::SimpleAtoi(item, &numbers.emplace_back())) return std::nullopt;
    }
    return numbers;
  };
  AddParsed(command, flag, "M,N,...", description, "a list of whole numbers", parse,
            [&list](const auto& numbers) { list.Assign(numbers.begin(), numbers.end()); });
}

// As in 48000, 2.4e6 or 2.4M.
std::optional<double> ParseQuantity(std::string_view text) {
  const std::string digits =
      absl::StrReplaceAll(absl::StripSuffix(text, "Hz"), {{"k", "e3"}, {"M", "e6"}, {"G", "e9"}});
  double number = 0;
  return absl::SimpleAtod(digits, &number) && std::isfinite(number) ? std::optional(number)
                                                                    : std::nullopt;
}

void AddRange(CLI::App& command, const char* flag, const char* description, auto& range) {
  const auto parse = [](std::string_view text) -> std::optional<Range> {
    const std::vector<std::string_view> ends = absl::StrSplit(text, absl::ByAnyChar(":,"));
    const auto [low, high] = Range{ParseQuantity(ends[0]), ParseQuantity(ends.back())};
    const bool sound =
        ends.size() == 2 && (low || ends[0].empty()) && (ends[1].empty() || high > low);
    return sound ? std::optional(Range{low, high}) : std::nullopt;
  };
  AddParsed(command, flag, "LOW:HIGH", description, "a rising range such as 20:2k or -90:", parse,
            Into(range));
}

void AddTime(CLI::App& command, const char* flag, bool may_be_zero, const char* description,
             std::optional<absl::Duration>& time) {
  const auto parse = [may_be_zero](std::string_view text) -> std::optional<absl::Duration> {
    absl::Duration parsed;
    if (!absl::ParseDuration(text, &parsed))
      parsed = absl::Seconds(ParseQuantity(text).value_or(-1));
    const double seconds = absl::ToDoubleSeconds(parsed);
    if (std::isfinite(seconds) && (seconds > 0 || (may_be_zero && seconds == 0))) return parsed;
    return std::nullopt;
  };
  AddParsed(command, flag, "TIME", description, "a time such as 250ms or 1.5s", parse, Into(time));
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

template <typename Message, typename Enum>
void AddChoice(CLI::App& command, const char* flag, Message& message, void (Message::*set)(Enum)) {
  AddChoice(command, flag, *google::protobuf::GetEnumDescriptor<Enum>(),
            [&message, set](int number) { (message.*set)(static_cast<Enum>(number)); });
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

// The flags of a command that reads a file. `outputs` are the extensions that it can save.
void AddFileFlags(CLI::App& command, const std::string& outputs, Job& job) {
  Source& input = job.input;
  command
      .add_option("FILE", input.path,
                  ".npy, .npz, audio, SigMF, raw I/Q or a table; - for standard input")
      ->required()
      ->type_name("");
  const auto output = [outputs](const std::string& path) {
    return absl::StrContains(outputs + ",", "." + ExtensionOf(path) + ",") ? std::optional(path)
                                                                           : std::nullopt;
  };
  AddParsed(command, "-o,--output", "FILE", ("Save the result as " + outputs).c_str(),
            "one of " + outputs, output, Into(job.output));
  AddRange(command, "--levels", "The limits of a plot's levels or colours", job.view.levels);
  command.option_defaults()->group("Input");
  AddTime(command, "--start", /*may_be_zero=*/true, "Pass over this much of FILE", input.start);
  AddTime(command, "--duration", /*may_be_zero=*/false, "Read only this much", input.duration);
  const auto raw = [](const std::string& name) {
    return RawEncoding(name) ? std::optional(name) : std::nullopt;
  };
  AddParsed(command, "--format", "FORMAT", "Read FILE as raw I/Q",
            "cu8, cs8, cs16, cf32 or the like", raw, Into(input.format));
  const auto positive = [](std::string_view text) {
    return ParseQuantity(text) > 0 ? ParseQuantity(text) : std::nullopt;
  };
  AddParsed(command, "--rate", "HERTZ", "Samples per second; default: the file's",
            "a positive number such as 48000, 44.1k or 2.4M", positive, Into(input.rate));
  command.add_flag("--iq,!--no-iq", input.iq, "Whether the channels are pairs of I and Q");
  AddParsed(command, "--time-axis", "A", "The axis of an array or a table that is time", "an axis",
            &ParseWhole<int>, Into(input.time_axis));
  command
      .add_option("--columns", input.columns, "The columns to read; an .npz's array comes first")
      ->option_text("A,B,...")
      ->delimiter(',')
      ->allow_extra_args(false);
  command.add_option("--time", input.time, "The column of time, or none")->type_name("COLUMN");
  command.add_option("--decimal", input.decimal, "A table's decimal mark")
      ->check(CLI::IsMember({".", ","}));
  command.add_option("--separator", input.separator, "The character between its columns");
  command.option_defaults()->group("OPTIONS");
}

constexpr const char* kOutputs = ".npy, .csv, .json, .png, .svg";

void AddSpectrumFlags(CLI::App& command, Job& job) {
  AddFileFlags(command, kOutputs, job);
  AddParsed(command, "--center", "HERTZ", "The radio's tuning, added to every frequency",
            "a number such as 433.92M", &ParseQuantity, Into(job.input.center));
  AddRange(command, "--band", "Keep only these frequencies", job.band);
  command.add_flag("--log-frequency", job.view.logarithmic, "Plot frequency on a logarithmic axis");
}

void AddFft(CLI::App& app, Flags& flags) {
  CLI::App& fft = AddCommand(app, "fft", "Fourier transform, as in scipy.fft",
                             "  spectra fft speech.wav --kind rfft --top 3\n"
                             "  spectra fft image.npy --axes 0,1 -o spectrum.npy",
                             flags);
  AddSpectrumFlags(fft, flags.job);
  AddChoice(fft, "--kind", flags.fft, &v1::FftOptions::set_kind);
  AddList(fft, "--axes", "The axes to transform; default: the last", *flags.fft.mutable_axes());
  AddList(fft, "--lengths", "Crop or pad each axis; -1 leaves it", *flags.fft.mutable_lengths());
  AddChoice(fft, "--norm", flags.fft, &v1::FftOptions::set_norm);
  AddCount(fft, "--top", 0, "Keep the N strongest bins of each row", Into(flags.top));
}

void AddTopK(CLI::App& app, Flags& flags) {
  CLI::App& topk = AddCommand(app, "topk", "The largest or smallest elements along an axis",
                              "  spectra topk scores.npy -k 5\n"
                              "  spectra topk scores.npy -k 2 --axis 0 --smallest -o lowest.npy",
                              flags);
  AddFileFlags(topk, kOutputs, flags.job);
  v1::TopKOptions& options = flags.top_k;
  AddCount(topk, "-k", 0, "How many to keep", [&](auto k) { options.set_k(k); })->required();
  AddParsed(topk, "--axis", "A", "The axis to select along; default: the last", "an axis",
            &ParseWhole<int>, [&](int axis) { options.set_axis(axis); });
  topk.add_flag_callback("--smallest", [&] { options.set_smallest(true); }, "Keep the smallest");
  topk.add_flag_callback("--unsorted", [&] { options.set_unsorted(true); }, "List them by index");
}

CLI::App& AddEstimate(CLI::App& app, const char* name, const char* description,
                      const char* examples, Flags& flags) {
  CLI::App& command = AddCommand(app, name, description, examples, flags);
  AddSpectrumFlags(command, flags.job);
  Estimate& estimate = flags.estimate;
  v1::Segments& segments = estimate.segments;
  AddTime(command, "--every", /*may_be_zero=*/false, "Report on each such stretch", estimate.every);
  AddCount(command, "--length", 1, "Samples in a segment; default: 256, or all if fewer",
           [&](auto n) { segments.set_length(n); });
  AddCount(command, "--overlap", 0, "Samples that neighbours share; default: half",
           [&](auto n) { segments.set_overlap(n); });
  AddCount(command, "--fft-length", 1, "Pad each segment with zeros to this length",
           [&](auto n) { segments.set_fft_length(n); });
  AddChoice(command, "--window", segments, &v1::Segments::set_window);
  AddChoice(command, "--detrend", segments, &v1::Segments::set_detrend);
  AddChoice(command, "--scaling", segments, &v1::Segments::set_scaling);
  command.add_flag_callback(
      "--two-sided", [&] { segments.set_two_sided(true); },
      "Keep a real signal's negative frequencies");
  if (command.get_name() != "peaks") command.add_flag("--db", estimate.decibels, "Give decibels");
  if (command.get_name() != "spectrogram") {
    AddChoice(command, "--reduction", *v1::Reduction_descriptor(),
              [&](int number) { estimate.reduction = static_cast<v1::Reduction>(number); });
  }
  return command;
}

void AddSpectrogram(CLI::App& app, Flags& flags) {
  CLI::App& spectrogram =
      AddEstimate(app, "spectrogram", "Power spectrum of each segment in turn",
                  "  spectra spectrogram speech.wav --length 512 --band 0:4k -o speech.png\n"
                  "  spectra spectrogram speech.wav --length 2048 --top 1\n"
                  "  spectra spectrogram speech.wav --length 400 --overlap 240 --db -o frames.npy",
                  flags);
  AddCount(spectrogram, "--top", 0, "Keep the N strongest bins of each segment",
           [&](auto k) { flags.estimate.selection.emplace().mutable_top_k()->set_k(k); });
}

void AddPeaks(CLI::App& app, Flags& flags) {
  CLI::App& peaks = AddEstimate(
      app, "peaks", "The highest peaks of the power spectrum, in decibels",
      "  spectra peaks speech.wav --length 4096 -k 3\n"
      "  spectra peaks capture.sigmf-meta --length 1024 --distance 8 --height -70\n"
      "  rtl_sdr -f 100M -s 2M - | spectra peaks - --format cu8 --rate 2M --center 100M --every 1s",
      flags);
  v1::PeaksOptions& options = flags.peaks;
  options.set_k(10);
  AddCount(peaks, "-k", 0, "The most peaks of a row; default: 10",
           [&](auto k) { options.set_k(k); });
  AddCount(peaks, "--distance", 1, "Drop a peak less than N bins from a higher one",
           [&](auto bins) { options.set_distance(bins); });
  AddParsed(peaks, "--height", "DECIBELS", "Drop peaks lower than this", "a finite number",
            &ParseQuantity, [&](double height) { options.set_height(height); });
}

void AddConvolve(CLI::App& app, Flags& flags) {
  CLI::App& convolve =
      AddCommand(app, "convolve", "Convolution or correlation along the last axis",
                 "  spectra convolve speech.wav taps.txt --mode same -o filtered.wav\n"
                 "  spectra convolve iq.npy taps.npy --correlate --mode valid --rate 2e6",
                 flags);
  AddFileFlags(convolve, absl::StrCat(kOutputs, ", .wav"), flags.job);
  convolve.add_option("KERNEL", flags.kernel_path, "Another such file; other axes broadcast")
      ->required()
      ->type_name("");
  AddChoice(convolve, "--mode", flags.convolve, &v1::ConvolveOptions::set_mode);
  convolve.add_flag_callback(
      "--correlate", [&] { flags.convolve.set_correlate(true); },
      "Reverse and conjugate the kernel first");
}

// The first token of a file in the format of the server's --token_file.
absl::StatusOr<std::string> ReadToken(const std::string& path) {
  const absl::StatusOr<std::string> text = ReadFile(path, /*max_bytes=*/16 << 20);
  if (!text.ok()) return Unreadable("--token_file ", text.status().message());
  for (std::string_view line : absl::StrSplit(absl::StripPrefix(*text, "\xEF\xBB\xBF"), '\n')) {
    line = absl::StripAsciiWhitespace(line);
    if (!line.empty() && line[0] != '#') return std::string(line);
  }
  return Unreadable("--token_file ", path, ": it holds no token");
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
  AddFft(app, flags);
  AddTopK(app, flags);
  AddEstimate(app, "psd", "Power spectrum by Welch's method",
              "  spectra psd speech.wav --db\n"
              "  spectra psd scope.csv --log-frequency -o spectrum.svg\n"
              "  spectra psd capture.cu8 --rate 2M --center 1090M --reduction max -o max_hold.csv",
              flags);
  AddSpectrogram(app, flags);
  AddPeaks(app, flags);
  AddConvolve(app, flags);
  AddCommand(app, "describe", "The server's version, devices and limits", "  spectra describe",
             flags);
  AddCommand(app, "health", "Whether the server is taking requests", "  spectra health --timeout 2",
             flags);
  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& help_or_version) {
    app.exit(help_or_version);
    return absl::OkStatus();
  } catch (const CLI::ParseError& mistake) {
    return Misuse(mistake.what(), "; see --help");
  }
  if (app.get_subcommands().empty()) return Misuse("give a command, such as psd; see --help");
  const std::string command = app.get_subcommands()[0]->get_name();

  std::error_code error;
  for (const std::string& input : {flags.job.input.path, flags.kernel_path}) {
    if (std::filesystem::equivalent(input, flags.job.output, error)) {
      return Misuse("-o ", flags.job.output, " would replace the input: choose another name");
    }
  }
  ABSL_ASSIGN_OR_RETURN(const Client client, ClientFor(flags, /*needs_token=*/command != "health"));
  if (command == "describe") return RunDescribe(client);
  if (command == "health") return RunHealth(client);
  Job& job = flags.job;
  // topk ranks NaN, and short rows are its everyday work.
  if (command == "topk") return RunTopK(client, job, flags.top_k);
  job.input.finite = true;
  if (flags.fft.axes().empty() && flags.fft.lengths().size() < 2) job.input.most_channels = 8;
  if (command == "fft") return RunFft(client, job, flags.fft, flags.top);
  if (command == "convolve") return RunConvolve(client, job, flags.kernel_path, flags.convolve);
  job.input.most_channels = 255;  // Fewer samples than that make no default segment.
  Estimate& estimate = flags.estimate;
  if (command != "spectrogram")
    estimate.reduction = estimate.reduction.value_or(v1::REDUCTION_MEAN);
  if (command == "peaks") {
    estimate.decibels = true;  // A parabola fits a window's main lobe best on that scale.
    *estimate.selection.emplace().mutable_peaks() = flags.peaks;
  }
  // A capture must not wait for ever on a server that hangs. Only a median makes a long request.
  const bool wary = !flags.timeout && estimate.reduction != v1::REDUCTION_MEDIAN &&
                    !std::filesystem::is_regular_file(job.input.path, error);
  return RunEstimate(wary ? client.WithTimeout(absl::Seconds(30)) : client, job, estimate);
}

}  // namespace
}  // namespace spectrad::cli

int main(int argc, char** argv) {
  spectrad::cli::HandleSignals();
  // gRPC logs a failed handshake besides reporting it. GRPC_VERBOSITY still turns its log on.
  absl::SetMinLogLevel(absl::LogSeverityAtLeast::kFatal);
  const absl::Status status = spectrad::cli::Main(argc, argv);
  if (status.ok()) return 0;
  spectrad::cli::Tell(status.message());
  return absl::IsInvalidArgument(status) ? 2 : absl::IsFailedPrecondition(status) ? 3 : 4;
}
