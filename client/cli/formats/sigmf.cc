#include <openssl/evp.h>

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <map>
#include <optional>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "client/cli/formats/formats.h"
#include "client/cli/formats/packed.h"
#include "client/cli/formats/printable.h"
#include "kernels/tensor/shape.h"
#include "nlohmann/json.hpp"

namespace spectrad::cli {
namespace {

using Json = nlohmann::json;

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

// T is double or std::string.
template <typename T>
absl::StatusOr<std::optional<T>> Field(const Json& object, const char* key) {
  constexpr bool kNumber = std::is_same_v<T, double>;
  const Json& value = Member(object, key);
  if (value.is_null()) return std::nullopt;
  if (kNumber ? value.is_number() : value.is_string()) return value.get<T>();
  return WrongField(object, key, kNumber ? "a number" : "a string");
}

absl::StatusOr<std::int64_t> CountField(const Json& object, const char* key, std::int64_t absent) {
  ABSL_ASSIGN_OR_RETURN(const std::optional<double> number, Field<double>(object, key));
  if (!number) return absent;
  if (*number < 0 || *number > 0x1p53 || *number != std::floor(*number)) {
    return WrongField(object, key, "a whole number from 0 to 2^53");
  }
  return static_cast<std::int64_t>(*number);
}

absl::Status ReadCaptures(const Json& root, bool knows_center, Packing& packing, Signal& signal) {
  const Json& captures = Member(root, "captures");
  if (!captures.is_null() && !captures.is_array()) return WrongField(root, "captures", "an array");
  ABSL_ASSIGN_OR_RETURN(std::int64_t origin, CountField(Member(root, "global"), "core:offset", 0));
  const std::int64_t frame_bytes = ElementCount(signal.rows) * packing.encoding.sample_bytes();
  // Each extent after the first, by the end of the one before.
  std::map<std::int64_t, Extent> later;
  Extent* last = &packing.first;
  std::int64_t last_start = 0;
  std::optional<double> center;
  for (std::size_t i = 0; i < captures.size(); ++i) {
    const Json& capture = captures[i];
    if (!capture.is_object()) return Unreadable("capture ", i, " is not an object");
    ABSL_ASSIGN_OR_RETURN(const std::int64_t header, CountField(capture, "core:header_bytes", 0));
    ABSL_ASSIGN_OR_RETURN(std::int64_t start, CountField(capture, "core:sample_start", origin));
    if (i == 0 && start < origin) origin = 0;  // Some writers count from the file's start.
    start -= origin;
    if (header > 0) {
      if (start < last_start) return Unreadable("capture ", i, " starts before an earlier one");
      last->bytes = MultiplySizes(start - last_start, frame_bytes);
      const std::int64_t end = AddSizes(last->offset, *last->bytes);
      last = &(later[end] = {AddSizes(end, header)});
      last_start = start;
    }
    ABSL_ASSIGN_OR_RETURN(const auto tuned, Field<double>(capture, "core:frequency"));
    if (center && tuned && *tuned != *center && !knows_center) {
      return Unreadable("capture ", i, " is tuned to ", Json(*tuned).dump(),
                        " Hz, but an earlier one to ", Json(*center).dump(),
                        " Hz: split the recording, or give --center 0 to take it as one");
    }
    if (!center) center = tuned;
  }
  packing.next = [later](Input&, std::int64_t end) -> NextExtent { return later.at(end); };
  // The specification does not say where the centre lies in a real signal's band.
  if (packing.encoding.complex) signal.center = center;
  return absl::OkStatus();
}

absl::Status CheckSha512(Input& input, std::string_view expected) {
  constexpr std::int64_t kBytesAtOnce = 1 << 20;
  const std::unique_ptr<EVP_MD_CTX, void (*)(EVP_MD_CTX*)> digest(EVP_MD_CTX_new(),
                                                                  EVP_MD_CTX_free);
  bool computed = digest && EVP_DigestInit(digest.get(), EVP_sha512()) == 1;
  for (std::int64_t at = 0; computed && at < input.size(); at += kBytesAtOnce) {
    ABSL_ASSIGN_OR_RETURN(const std::string bytes, input.Peek(at, kBytesAtOnce));
    computed = EVP_DigestUpdate(digest.get(), bytes.data(), bytes.size()) == 1;
  }
  std::string sum(64, '\0');
  if (!computed ||
      EVP_DigestFinal(digest.get(), reinterpret_cast<unsigned char*>(sum.data()), nullptr) != 1) {
    return Unreadable("its SHA-512 cannot be computed");
  }
  if (absl::EqualsIgnoreCase(absl::BytesToHexString(sum), expected)) return absl::OkStatus();
  return Unreadable(
      "its samples do not match core:sha512, so they are damaged or were edited; remove that "
      "field to read them anyway");
}

}  // namespace

OpenedReader OpenSigmf(std::string_view metadata, const OpenDataset& open_dataset,
                       bool knows_center) {
  Json root;
  try {
    // Annotations can outweigh all the rest.
    root = Json::parse(metadata, [](int depth, Json::parse_event_t event, const Json& parsed) {
      return depth != 1 || event != Json::parse_event_t::key || parsed != "annotations";
    });
  } catch (const Json::exception& error) {
    const std::string_view what = error.what();
    return Unreadable("its metadata is not JSON: ",
                      Printable(what.substr(what.find(' ') + 1), 200));
  }
  const Json& global = Member(root, "global");
  if (!global.is_object()) return WrongField(root, "global", "an object");
  if (Member(global, "core:metadata_only") == true)
    return Unreadable("core:metadata_only says that it has no samples");
  for (const Json& extension : Member(global, "core:extensions")) {
    if (Member(extension, "optional") != false) continue;
    ABSL_ASSIGN_OR_RETURN(const auto name, Field<std::string>(extension, "name"));
    return Unreadable("it requires the SigMF extension ", Quoted(name.value_or("")),
                      ", which spectra lacks; mark that as optional if the samples do without it");
  }

  ABSL_ASSIGN_OR_RETURN(const auto datatype, Field<std::string>(global, "core:datatype"));
  const std::optional<Encoding> encoding = ParseDatatype(datatype.value_or(""));
  if (!encoding) return WrongField(global, "core:datatype", "a type such as cf32_le or cu8");
  Packing packing = {.encoding = *encoding};
  Signal signal;
  ABSL_ASSIGN_OR_RETURN(signal.rate, Field<double>(global, "core:sample_rate"));
  if (signal.rate.value_or(1) <= 0) return WrongField(global, "core:sample_rate", "above 0");
  ABSL_ASSIGN_OR_RETURN(const std::int64_t channels, CountField(global, "core:num_channels", 1));
  if (channels == 0) return WrongField(global, "core:num_channels", "at least 1");
  signal.rows = RowsFor(channels);
  ABSL_RETURN_IF_ERROR(ReadCaptures(root, knows_center, packing, signal));

  ABSL_ASSIGN_OR_RETURN(const auto dataset, Field<std::string>(global, "core:dataset"));
  if (dataset && dataset->find_first_of(std::string_view("/\0", 2)) != std::string::npos) {
    return WrongField(global, "core:dataset", "the name of a file in the same folder");
  }
  ABSL_ASSIGN_OR_RETURN(const std::int64_t trailing, CountField(global, "core:trailing_bytes", 0));
  ABSL_ASSIGN_OR_RETURN(const auto sha512, Field<std::string>(global, "core:sha512"));
  ABSL_ASSIGN_OR_RETURN(std::unique_ptr<Input> input, open_dataset(dataset.value_or("")));
  if (trailing > 0 || sha512 > "") {
    ABSL_RETURN_IF_ERROR(input->Hold());
    ABSL_RETURN_IF_ERROR(sha512 > "" ? CheckSha512(*input, sha512.value_or("")) : absl::OkStatus());
    input->Narrow(0, std::max<std::int64_t>(0, input->size().value_or(0) - trailing));
  }
  return OpenPacked(std::move(input), std::move(packing), std::move(signal));
}

}  // namespace spectrad::cli
