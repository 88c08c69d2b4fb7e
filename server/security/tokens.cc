#include "server/security/tokens.h"

#include <openssl/crypto.h>
#include <openssl/sha.h>

#include <algorithm>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"

namespace spectrad {

absl::StatusOr<std::unique_ptr<Tokens>> Tokens::Load(std::string path) {
  const Reading first = Read(path);
  std::unique_ptr<Tokens> tokens(new Tokens(std::move(path), first));
  ABSL_RETURN_IF_ERROR(tokens->Use(first));
  return tokens;
}

Tokens::Digest Tokens::DigestOf(std::string_view token) {
  token = absl::StripAsciiWhitespace(token);
  Digest digest;
  SHA256(reinterpret_cast<const unsigned char*>(token.data()), token.size(), digest.data());
  return digest;
}

bool Tokens::Allow(const Digest& digest) const {
  int matches = 0;
  const Lock lock(mutex_);
  for (const Digest& known : digests_) {
    matches += CRYPTO_memcmp(known.data(), digest.data(), digest.size()) == 0;
  }
  return matches > 0;
}

absl::Status Tokens::Reload() {
  const Reading reading = Read(path_);
  if (!settling_.HasChangedTo(reading)) return absl::OkStatus();
  absl::Status used = Use(reading);
  if (used.ok() || (reading.ok() && reading->bad_lines.empty())) return used;
  return {used.code(), absl::StrCat(used.message(), reading.ok() ? "; only the good lines count"
                                                                 : "; the old tokens stay in use")};
}

Tokens::Reading Tokens::Read(const std::string& path) {
  ABSL_ASSIGN_OR_RETURN(const std::string text, ReadWatchedFile("--token_file", path));
  Contents contents;
  int number = 0;
  for (const std::string_view line : absl::StrSplit(text, '\n')) {
    ++number;
    const std::string_view token =
        absl::StripAsciiWhitespace(absl::StripPrefix(line, "\xEF\xBB\xBF"));
    if (token.empty() || token[0] == '#') continue;
    if (std::ranges::all_of(token, absl::ascii_isgraph)) {
      contents.digests.push_back(DigestOf(token));
    } else {
      contents.bad_lines.push_back(number);
    }
  }
  return contents;
}

absl::Status Tokens::Use(const Reading& reading) {
  if (!reading.ok()) return reading.status();
  const Lock lock(mutex_);
  digests_ = reading->digests;
  if (!reading->bad_lines.empty()) {
    return absl::InvalidArgumentError(
        absl::StrCat("line ", reading->bad_lines.front(), " of --token_file '", path_,
                     "' must be one token of printable ASCII, without spaces"));
  }
  if (!digests_.empty()) return absl::OkStatus();
  return Unfit("--token_file", path_, "holds no token, so it lets nobody in");
}

}  // namespace spectrad
