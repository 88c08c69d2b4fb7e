#include <array>

#include "client/cli/formats/formats.h"
#include "client/cli/formats/recording.h"
#include "re2/re2.h"

namespace spectrad::cli {
namespace {

struct ForeignFormat {
  // Matches the start of the file, byte by byte.
  const char* pattern;
  const char* refusal;
};

constexpr const char* kMatlab =
    "a MATLAB file: load it with scipy.io.loadmat, or h5py for version 7.3, and save a variable "
    "with numpy.save";

constexpr auto kForeignFormats = std::to_array<ForeignFormat>({
    {"MATLAB ", kMatlab},
    {R"(\x89HDF\r\n)", "an HDF5 file: load a dataset with h5py, and save it with numpy.save"},
    {R"(CDF[\x01\x02\x05])",
     "a NetCDF file: load a variable with xarray, and save it with numpy.save"},
    {"TDSm", "a TDMS file: load a channel with npTDMS, and save it with numpy.save"},
    {"SIMPLE  =", "a FITS file: load it with astropy, and save the data with numpy.save"},
    {"PAR1\x15", "a Parquet file: load it with pandas, and save it as CSV"},
    {"SQLite format 3", "an SQLite database: export a table with sqlite3 -csv"},
    {"\xd0\xcf\x11\xe0", "a workbook: save the sheet as CSV"},
    {"....ftyp", "an MP4 or M4A file: convert it with ffmpeg -i FILE out.wav"},
    {"\x1a\x45\xdf\xa3", "a Matroska or WebM file: convert it with ffmpeg -i FILE out.wav"},
    {R"(0&\xb2u\x8ef\xcf\x11)", "a WMA or other ASF file: convert it with ffmpeg -i FILE out.wav"},
    {R"(0 {7}.{160}\d\d\.\d\d\.|\xffBIOSEMI)",
     "an EDF or BDF file: load a channel with pyedflib, and save it with numpy.save"},
    {"#!AMR", "AMR audio: convert it with ffmpeg -i FILE out.wav"},
    {"\x1f\x8b\x08", "compressed with gzip: unpack it, or pipe it in through zcat"},
    {"BZh.1AY&SY", "compressed with bzip2: unpack it, or pipe it in through bzcat"},
    {R"(\xfd7zXZ\0)", "compressed with xz: unpack it, or pipe it in through xzcat"},
    {R"(\x28\xb5\x2f\xfd)", "compressed with zstd: unpack it, or pipe it in through zstdcat"},
    {"\x04\x22\x4d\x18", "compressed with lz4: unpack it, or pipe it in through lz4cat"},
    {"7z\xbc\xaf\x27\x1c", "a 7z archive: unpack it, and name a file in it"},
    {"Rar!\x1a\x07", "a RAR archive: unpack it, and name a file in it"},
});

}  // namespace

absl::Status RefuseForeign(std::string_view head, std::string_view extension, bool raw) {
  const auto starts_with = [&](const char* pattern) {
    return RE2::PartialMatch(head, RE2(absl::StrCat("(?s)^(?:", pattern, ")"), RE2::Latin1));
  };
  for (const auto& [pattern, refusal] : kForeignFormats) {
    if (starts_with(pattern)) return Unreadable("it is ", refusal);
  }
  // Raw samples may start as its frames do, and a tag before them looks like an MP3's.
  if (!raw && (starts_with(R"(\xff[\xf0\xf1\xf8\xf9])") ||
               (extension == "aac" && starts_with("ID3|ADIF")))) {
    return Unreadable("it is AAC audio: convert it with ffmpeg -i FILE out.wav");
  }
  // Version 4 has no magic number, but starts with a small integer.
  const bool old_matlab = extension == "mat" && head.substr(0, 4).find('\0') != head.npos;
  return old_matlab ? Unreadable("it is ", kMatlab) : absl::OkStatus();
}

}  // namespace spectrad::cli
