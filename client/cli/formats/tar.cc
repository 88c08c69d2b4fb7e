#include "client/cli/formats/tar.h"

#include <charconv>
#include <optional>
#include <system_error>

#include "absl/status/status_macros.h"
#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "client/cli/formats/printable.h"
#include "client/cli/formats/reader.h"
#include "kernels/tensor/sizes.h"

namespace spectrad::cli {
namespace {

std::string_view UpToZero(std::string_view field) { return field.substr(0, field.find('\0')); }

// In octal, or from 8 GiB in base 256.
std::optional<std::int64_t> SizeInTarHeader(std::string_view header) {
  std::string_view field = header.substr(124, 12);
  std::int64_t size = 0;
  if (absl::ConsumePrefix(&field, "\x80")) {
    for (const std::uint8_t byte : field) size = AddSizes(MultiplySizes(size, 256), byte);
    return size;
  }
  field = absl::StripAsciiWhitespace(UpToZero(field));
  const auto [end, error] = std::from_chars(field.begin(), field.end(), size, 8);
  if (error != std::errc() || end != field.end() || size < 0) return std::nullopt;
  return size;
}

// What an extended header says of the member after it.
struct TarOverrides {
  std::optional<std::string> name;
  std::optional<std::int64_t> bytes;
};

// Each line is "LENGTH KEY=VALUE".
void ReadPaxLines(std::string_view text, TarOverrides& overrides) {
  for (std::string_view line : absl::StrSplit(text, '\n')) {
    line.remove_prefix(line.find(' ') + 1);
    std::int64_t bytes = 0;
    if (absl::ConsumePrefix(&line, "path=")) {
      overrides.name = line;
    } else if (absl::ConsumePrefix(&line, "size=") && absl::SimpleAtoi(line, &bytes) &&
               bytes >= 0) {
      overrides.bytes = bytes;
    }
  }
}

}  // namespace

bool IsTar(std::string_view head) {
  return std::ssize(head) >= kTarBlockBytes && head.substr(257, 5) == "ustar" &&
         (head[262] == '\0' || head[264] == '\0');
}

absl::StatusOr<std::vector<TarMember>> ListTar(Input& input) {
  ABSL_RETURN_IF_ERROR(input.Hold());
  const std::int64_t size = input.size().value_or(0);
  std::vector<TarMember> members;
  TarOverrides overrides;
  for (std::int64_t at = 0; at < size;) {
    ABSL_ASSIGN_OR_RETURN(const std::string block, input.Peek(at, kTarBlockBytes));
    const std::string_view header = block;
    if (header.find_first_not_of('\0') == std::string_view::npos) break;
    std::optional<std::int64_t> bytes = IsTar(header) ? SizeInTarHeader(header) : std::nullopt;
    if (!bytes) return Unreadable("the archive is damaged or cut short at byte ", at);
    at += kTarBlockBytes;
    const std::string name = overrides.name.value_or(std::string(UpToZero(header.substr(0, 100))));
    const TarMember member = {name, at, overrides.bytes.value_or(*bytes)};
    overrides = {};
    if (member.bytes > size - at) return Unreadable("the archive is cut short in ", Quoted(name));

    const char type = header[156];
    if (type == '0' || type == '\0') members.push_back(member);
    if (type == 'x' || type == 'L') {
      ABSL_ASSIGN_OR_RETURN(const std::string text,
                            input.Peek(at, std::min<std::int64_t>(member.bytes, 1 << 16)));
      if (type == 'x') ReadPaxLines(text, overrides);
      if (type == 'L') overrides.name = UpToZero(text);
    }
    at += RoundUpSize(member.bytes, kTarBlockBytes);
  }
  return members;
}

}  // namespace spectrad::cli
