#include <algorithm>
#include <array>
#include <filesystem>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "client/cli/formats/formats.h"
#include "re2/re2.h"

namespace spectrad::cli {
namespace {

// Each has two groups, which may be empty: the centre and the rate.
constexpr std::array kRecorderNames = {
    // rtl_433: g001_433.92M_250k.cu8
    R"((?:^|[_-])([\d.]+M)(?:Hz)?_([\d.]+k|[\d.]+[kM]sps)[_ .])",
    // Gqrx: gqrx_20250101_120000_145000000_250000_fc.raw
    R"(gqrx_\d+_\d+_(\d+)_(\d+)_fc\b)",
    // SDR#, SDRuno, HDSDR, SDRconnect and SDR++. They mark demodulated audio as AF.
    R"((?:SDRSharp|SDRuno|HDSDR)_\d+_\d+Z?_([\d.]+[kM]?)Hz()(?:_IQ|_RF|_\d|[ .]))",
    R"(SDRconnect_IQ_\d+_\d+_(\d+)()H)",
    R"(baseband_(\d+)Hz()_)",
    // KiwiSDR: 20250101T120000Z_7100000_iq.wav
    R"(\dZ_(\d+)()_(?:.*_)?iq\.)",
    R"((?:[_-](\d+k?)Hz)?()[_-](?:IQ|iq)\.\w+$)",
};

}  // namespace

std::string ExtensionOf(const std::string& path) {
  return absl::AsciiStrToLower(std::filesystem::path(path).extension().native()).erase(0, 1);
}

std::optional<Encoding> RawEncoding(std::string_view name) {
  constexpr std::array<std::pair<const char*, const char*>, 7> kNames = {{
      {"cu8", " cu8 uc8 complex16u "},
      {"ci8", " cs8 ci8 sc8 c8 complex16s "},
      {"cu16_le", " cu16 complex32u "},
      {"ci16_le", " cs16 ci16 sc16 c16 complex32s "},
      {"ci32_le", " cs32 ci32 sc32 "},
      {"cf32_le", " cf32 fc32 cfile complex "},
      {"cf64_le", " cf64 fc64 "},
  }};
  for (const auto& [datatype, names] : kNames) {
    if (absl::StrContains(names, absl::StrCat(" ", name, " "))) return ParseDatatype(datatype);
  }
  return std::nullopt;
}

void ReadRecorderName(const Source& source, Signal& signal) {
  const bool complex = IsComplex(signal.dtype);
  if (!complex && (signal.rows != std::vector<std::int64_t>{2} || source.iq == false)) return;
  const std::string name = std::filesystem::path(source.path).filename();
  std::string center;
  std::string rate;
  if (std::ranges::none_of(kRecorderNames, [&](const char* pattern) {
        return RE2::PartialMatch(name, RE2(pattern), &center, &rate);
      })) {
    return;
  }
  std::vector<std::string> said;
  if (!complex && !std::exchange(signal.iq, true) && !source.iq) {
    said.emplace_back("I/Q (see --no-iq)");
  }
  const auto fill = [&](const char* flag, const std::string& text, std::optional<double>& value) {
    double hertz = 0;
    const std::string digits = absl::StrReplaceAll(text, {{"k", "e3"}, {"M", "e6"}, {"sps", ""}});
    if (value || !absl::SimpleAtod(digits, &hertz) || hertz <= 0) return;
    value = hertz;
    said.push_back(absl::StrFormat("a %s of %.12g Hz", flag, hertz));
  };
  if (!source.rate) fill("--rate", rate, signal.rate);
  if (!source.center) fill("--center", center, signal.center);
  if (!said.empty()) signal.notes.push_back("its name gives " + absl::StrJoin(said, " and "));
}

}  // namespace spectrad::cli
