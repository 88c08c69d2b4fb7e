#include "client/cli/formats/sigmf.h"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "absl/status/status_macros.h"
#include "absl/strings/match.h"
#include "absl/strings/strip.h"
#include "client/cli/formats/packed.h"
#include "client/cli/formats/printable.h"
#include "client/cli/formats/tar.h"
#include "nlohmann/json.hpp"

namespace spectrad::cli {
namespace {

using Json = nlohmann::json;

struct SigmfMeta {
  Packing packing;
  Signal signal;
  std::int64_t trailing_bytes = 0;
  std::string dataset;
};

// Null if it is absent.
const Json& Member(const Json& object, const char* key) {
  static const Json absent;
  const auto member = object.find(key);
  return member == object.end() ? absent : *member;
}

absl::Status WrongField(const Json& object, const char* key, const char* wanted) {
  const Json& value = Member(object, key);
  return Unreadable(key, " is ",
                    value.is_null()        ? "missing"
                    : value.is_primitive() ? Printable(value.dump(), 40)
                                           : absl::StrCat("an ", value.type_name()),
                    ", but must be ", wanted);
}

absl::StatusOr<std::optional<double>> NumberField(const Json& object, const char* key) {
  const Json& value = Member(object, key);
  if (value.is_null()) return std::nullopt;
  if (!value.is_number()) return WrongField(object, key, "a number");
  return value.get<double>();
}

absl::StatusOr<std::int64_t> CountField(const Json& object, const char* key, std::int64_t absent) {
  ABSL_ASSIGN_OR_RETURN(const std::optional<double> number, NumberField(object, key));
  if (!number) return absent;
  if (*number < 0 || *number > 0x1p53 || *number != std::floor(*number)) {
    return WrongField(object, key, "a whole number from 0 to 2^53");
  }
  return static_cast<std::int64_t>(*number);
}

absl::StatusOr<std::string> TextField(const Json& object, const char* key) {
  const Json& value = Member(object, key);
  if (value.is_null()) return "";
  if (!value.is_string()) return WrongField(object, key, "a string");
  return value.get<std::string>();
}

// As in "ci16_le".
std::optional<Encoding> ParseDatatype(std::string_view name) {
  Encoding encoding = {.complex = name.starts_with('c')};
  if (!absl::ConsumePrefix(&name, encoding.complex ? "c" : "r")) return std::nullopt;
  encoding.big_endian = absl::ConsumeSuffix(&name, "_be");
  const bool ordered = encoding.big_endian || absl::ConsumeSuffix(&name, "_le");
  constexpr std::array kNames = {"i8", "u8", "i16", "u16", "i32", "u32", "f32", "f64"};
  if (std::ranges::find(kNames, name) == kNames.end()) return std::nullopt;
  encoding.kind = name[0] == 'f'   ? Encoding::kFloat
                  : name[0] == 'i' ? Encoding::kSigned
                                   : Encoding::kUnsigned;
  encoding.bytes = name[1] == '8' ? 1 : name[1] == '1' ? 2 : name[1] == '3' ? 4 : 8;
  if (encoding.bytes > 1 && !ordered) return std::nullopt;
  return encoding;
}

absl::Status ReadCaptures(const Json& root, bool knows_center, SigmfMeta& meta) {
  const Json& captures = Member(root, "captures");
  if (!captures.is_null() && !captures.is_array()) return WrongField(root, "captures", "an array");
  std::optional<double> center;
  for (std::size_t i = 0; i < captures.size(); ++i) {
    const Json& capture = captures[i];
    if (!capture.is_object()) return Unreadable("capture ", i, " is not an object");
    ABSL_ASSIGN_OR_RETURN(const std::int64_t header, CountField(capture, "core:header_bytes", 0));
    if (i == 0) meta.packing.offset = header;
    if (i > 0 && header > 0) {
      return Unreadable("capture ", i, " has core:header_bytes, which only the first may have");
    }
    ABSL_ASSIGN_OR_RETURN(const std::optional<double> tuned,
                          NumberField(capture, "core:frequency"));
    if (center && tuned && *tuned != *center && !knows_center) {
      return Unreadable("capture ", i, " is tuned to ", Json(*tuned).dump(),
                        " Hz, but an earlier one to ", Json(*center).dump(),
                        " Hz: split the recording, or give --center 0 to take it as one");
    }
    if (!center) center = tuned;
  }
  // The specification does not say where the centre lies in a real signal's band.
  if (meta.packing.encoding.complex) meta.signal.center = center;
  return absl::OkStatus();
}

absl::StatusOr<SigmfMeta> ParseSigmfMeta(std::string_view text, bool knows_center) {
  Json root;
  try {
    // Annotations can outweigh all the rest.
    root = Json::parse(text, [](int depth, Json::parse_event_t event, const Json& parsed) {
      return depth != 1 || event != Json::parse_event_t::key || parsed != "annotations";
    });
  } catch (const Json::exception& error) {
    const std::string_view what = error.what();
    return Unreadable("its metadata is not JSON: ",
                      Printable(what.substr(what.find(' ') + 1), 200));
  }
  const Json& global = Member(root, "global");
  if (!global.is_object()) return WrongField(root, "global", "an object");

  SigmfMeta meta;
  ABSL_ASSIGN_OR_RETURN(const std::string datatype, TextField(global, "core:datatype"));
  const std::optional<Encoding> encoding = ParseDatatype(datatype);
  if (!encoding)
    return WrongField(global, "core:datatype", "a type such as cf32_le, ri16_be or cu8");
  meta.packing.encoding = *encoding;
  ABSL_ASSIGN_OR_RETURN(meta.signal.rate, NumberField(global, "core:sample_rate"));
  if (meta.signal.rate.value_or(1) <= 0) return WrongField(global, "core:sample_rate", "above 0");
  ABSL_ASSIGN_OR_RETURN(const std::int64_t channels, CountField(global, "core:num_channels", 1));
  if (channels == 0) return WrongField(global, "core:num_channels", "at least 1");
  if (channels > 1) meta.signal.rows = {channels};
  if (Member(global, "core:metadata_only") == true) {
    return Unreadable("core:metadata_only says that it has no samples");
  }
  ABSL_ASSIGN_OR_RETURN(meta.dataset, TextField(global, "core:dataset"));
  if (meta.dataset.find_first_of(std::string_view("/\0", 2)) != std::string::npos) {
    return WrongField(global, "core:dataset", "the name of a file in the same folder");
  }
  ABSL_ASSIGN_OR_RETURN(meta.trailing_bytes, CountField(global, "core:trailing_bytes", 0));
  ABSL_RETURN_IF_ERROR(ReadCaptures(root, knows_center, meta));
  ABSL_ASSIGN_OR_RETURN(meta.packing.sha512, TextField(global, "core:sha512"));
  meta.packing.summed_before = meta.packing.offset;
  meta.packing.summed_after = meta.trailing_bytes;
  return meta;
}

// The dataset is `bytes` of `input` from `offset`, or all of a pipe.
absl::StatusOr<std::unique_ptr<Reader>> OpenSigmfSamples(std::unique_ptr<Input> input,
                                                         std::int64_t offset,
                                                         std::optional<std::int64_t> bytes,
                                                         SigmfMeta meta) {
  if (bytes) {
    meta.packing.bytes =
        std::max<std::int64_t>(0, *bytes - meta.packing.offset - meta.trailing_bytes);
  }
  meta.packing.offset += offset;
  return OpenPacked(std::move(input), std::move(meta.packing), std::move(meta.signal));
}

}  // namespace

absl::StatusOr<std::unique_ptr<Reader>> OpenSigmf(std::string_view metadata,
                                                  const OpenDataset& open_dataset,
                                                  bool knows_center) {
  ABSL_ASSIGN_OR_RETURN(SigmfMeta meta, ParseSigmfMeta(metadata, knows_center));
  ABSL_ASSIGN_OR_RETURN(std::unique_ptr<Input> input, open_dataset(meta.dataset));
  if (meta.trailing_bytes > 0) {
    ABSL_RETURN_IF_ERROR(input->Hold());
  }
  const std::optional<std::int64_t> bytes = input->size();
  return OpenSigmfSamples(std::move(input), 0, bytes, std::move(meta));
}

absl::StatusOr<std::unique_ptr<Reader>> OpenSigmfArchive(std::unique_ptr<Input> input,
                                                         bool knows_center) {
  ABSL_ASSIGN_OR_RETURN(const std::vector<TarMember> members, ListTar(*input));
  std::vector<TarMember> metas;
  std::vector<TarMember> datasets;
  for (const TarMember& member : members) {
    // macOS adds a "._" file for each file's attributes.
    if (absl::StrContains("/" + member.name, "/._")) continue;
    if (member.name.ends_with(".sigmf-meta")) metas.push_back(member);
    if (member.name.ends_with(".sigmf-data")) datasets.push_back(member);
  }
  if (metas.size() != 1 || datasets.size() != 1) {
    return Unreadable("the archive holds ", metas.size(), " .sigmf-meta and ", datasets.size(),
                      " .sigmf-data files, not one of each: unpack it with tar, and name one");
  }
  if (metas[0].bytes > kMaxSigmfMetaBytes) {
    return Unreadable("its metadata has more than ", kMaxSigmfMetaBytes, " bytes");
  }
  ABSL_ASSIGN_OR_RETURN(const std::string text, input->Peek(metas[0].offset, metas[0].bytes));
  ABSL_ASSIGN_OR_RETURN(SigmfMeta meta, ParseSigmfMeta(text, knows_center));
  return OpenSigmfSamples(std::move(input), datasets[0].offset, datasets[0].bytes, std::move(meta));
}

}  // namespace spectrad::cli
