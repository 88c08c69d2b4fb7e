#include <archive.h>
#include <archive_entry.h>

#include <filesystem>
#include <map>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "client/cli/formats/formats.h"
#include "client/cli/formats/printable.h"

namespace spectrad::cli {
namespace {

// By name, the size of each regular file, and its offset if it lies in the archive as it is, or -1.
using Members = std::map<std::string, Extent>;

// Lists the members, or only as far as `wanted`, which it then unpacks into `contents`.
absl::StatusOr<Members> Unpack(Input& input, const std::string* wanted, std::string& contents) {
  const std::unique_ptr<archive, int (*)(archive*)> owner(archive_read_new(), archive_read_free);
  archive* const reader = owner.get();
  archive_read_support_format_tar(reader);
  archive_read_support_format_zip_seekable(reader);
  const int file = input.Rewind();
  std::int64_t result =
      file >= 0 ? archive_read_open_fd(reader, file, 1 << 16)
                : archive_read_open_memory(reader, input.held().data(), input.held().size());
  Members members;
  for (archive_entry* entry = nullptr; result == ARCHIVE_OK || result == ARCHIVE_WARN;) {
    result = archive_read_next_header(reader, &entry);
    if (result == ARCHIVE_EOF) return members;
    if (result < ARCHIVE_WARN || archive_entry_filetype(entry) != AE_IFREG) continue;
    const std::string name(absl::NullSafeStringView(archive_entry_pathname(entry)));
    const bool plain = (archive_format(reader) & ARCHIVE_FORMAT_BASE_MASK) == ARCHIVE_FORMAT_TAR &&
                       archive_entry_sparse_count(entry) == 0;
    const Extent member = {plain ? archive_filter_bytes(reader, 0) : -1, archive_entry_size(entry)};
    ABSL_RETURN_IF_ERROR(plain ? CheckPromise(input, member) : absl::OkStatus());
    // macOS adds a "._" file for each file's attributes.
    if (!absl::StrContains("/" + name, "/._")) members[name] = member;
    if (wanted == nullptr || name != *wanted) continue;
    for (std::string piece(1 << 16, '\0');
         (result = archive_read_data(reader, piece.data(), piece.size())) > 0;) {
      contents.append(piece, 0, result);
      if (std::ssize(contents) > Input::kMaxHeldBytes)
        return Unreadable(Quoted(name), " is over 2 GiB: unpack it first");
    }
    if (result == 0) return members;
    break;
  }
  return Unreadable("the archive is damaged or cut short; libarchive says: ",
                    absl::NullSafeStringView(archive_error_string(reader)));
}

}  // namespace

bool IsArchive(std::string_view head) {
  return head.starts_with("PK\3\4") || (head.size() >= 512 && head.substr(257, 5) == "ustar" &&
                                        (head[262] == '\0' || head[264] == '\0'));
}

OpenedReader OpenArchive(std::unique_ptr<Input> input, const Source& source) {
  ABSL_RETURN_IF_ERROR(input->Hold());
  std::string contents;
  ABSL_ASSIGN_OR_RETURN(Members members, Unpack(*input, nullptr, contents));
  const auto open = [&](const std::string& name) -> absl::StatusOr<std::unique_ptr<Input>> {
    if (!members.contains(name)) return Unreadable("the archive lacks ", Quoted(name));
    if (members[name].offset >= 0) {
      input->Narrow(members[name].offset, members[name].bytes.value_or(0));
      return std::move(input);
    }
    ABSL_RETURN_IF_ERROR(Unpack(*input, &name, contents).status());
    return Input::Of(std::move(contents));
  };
  std::vector<std::string> arrays;
  std::vector<std::string> metas;
  for (const auto& [name, extent] : members) {
    if (name == "xl/workbook.xml" || name == "content.xml")
      return Unreadable("it is a workbook: save the sheet as CSV");
    if (name.ends_with(".npy")) arrays.push_back(name.substr(0, name.size() - 4));
    if (name.ends_with(".sigmf-meta")) metas.push_back(name);
  }
  if (!arrays.empty()) {
    // --columns names the array, and then any of its columns.
    Source rest = source;
    std::string chosen = arrays[0];
    if (!rest.columns.empty() && members.contains(rest.columns[0] + ".npy")) {
      chosen = rest.columns[0];
      rest.columns.erase(rest.columns.begin());
    } else if (arrays.size() > 1) {
      return Misuse("it holds the arrays ", absl::StrJoin(arrays, ", "),
                    ": name one with --columns");
    }
    ABSL_ASSIGN_OR_RETURN(std::unique_ptr<Input> array, open(chosen + ".npy"));
    return OpenNpy(std::move(array), rest);
  }
  if (metas.size() != 1 || members[metas[0]].bytes > kMaxSigmfMetaBytes) {
    return Unreadable("it is an archive, but not of arrays or of one SigMF recording: unpack it");
  }
  std::string metadata;
  ABSL_RETURN_IF_ERROR(Unpack(*input, &metas[0], metadata).status());
  const auto open_dataset = [&](const std::string& name) {
    std::filesystem::path path = metas[0];
    const std::string named = path.parent_path() / name;
    // Some writers rename the dataset as they pack it, and leave core:dataset as it was.
    return open(members.contains(named) ? named : path.replace_extension(".sigmf-data").string());
  };
  return OpenSigmf(metadata, open_dataset, source.center.has_value());
}

}  // namespace spectrad::cli
