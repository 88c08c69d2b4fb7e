#include <array>

#include "client/cli/formats/formats.h"
#include "client/cli/formats/recording.h"

namespace spectrad::cli {
namespace {

using namespace std::string_view_literals;

struct ForeignFormat {
  std::string_view magic;
  const char* refusal;
  std::size_t offset = 0;
};

constexpr const char* kMatlab =
    "a MATLAB file: load it with scipy.io.loadmat, or h5py for version 7.3, and save a variable "
    "with numpy.save";

constexpr auto kForeignFormats = std::to_array<ForeignFormat>({
    {"MATLAB ", kMatlab},
    {"\x89HDF\r\n", "an HDF5 file: load a dataset with h5py, and save it with numpy.save"},
    {"CDF\1", "a NetCDF file: load a variable with xarray, and save it with numpy.save"},
    {"CDF\2", "a NetCDF file: load a variable with xarray, and save it with numpy.save"},
    {"TDSm", "a TDMS file: load a channel with npTDMS, and save it with numpy.save"},
    {"SIMPLE  =", "a FITS file: load it with astropy, and save the data with numpy.save"},
    {"PAR1\x15", "a Parquet file: load it with pandas, and save it as CSV"},
    {"SQLite format 3", "an SQLite database: export a table with sqlite3 -csv"},
    {"\xd0\xcf\x11\xe0", "a workbook: save the sheet as CSV"},
    {"ftyp", "an MP4 or M4A file: convert it with ffmpeg -i FILE out.wav", 4},
    {"\x1a\x45\xdf\xa3", "a Matroska or WebM file: convert it with ffmpeg -i FILE out.wav"},
    {"#!AMR", "AMR audio: convert it with ffmpeg -i FILE out.wav"},
    {"\x1f\x8b\x08", "compressed with gzip: unpack it, or pipe it in through zcat"},
    {"1AY&SY", "compressed with bzip2: unpack it, or pipe it in through bzcat", 4},
    {"\xfd\x37zXZ\0"sv, "compressed with xz: unpack it, or pipe it in through xzcat"},
    {"\x28\xb5\x2f\xfd", "compressed with zstd: unpack it, or pipe it in through zstdcat"},
    {"\x04\x22\x4d\x18", "compressed with lz4: unpack it, or pipe it in through lz4cat"},
    {"7z\xbc\xaf\x27\x1c", "a 7z archive: unpack it, and name a file in it"},
    {"Rar!\x1a\x07", "a RAR archive: unpack it, and name a file in it"},
});

}  // namespace

absl::Status RefuseForeign(std::string_view head, std::string_view extension) {
  for (const auto& [magic, refusal, offset] : kForeignFormats) {
    if (head.size() > offset && head.substr(offset).starts_with(magic)) {
      return Unreadable("it is ", refusal);
    }
  }
  // Version 4 has no magic number, but starts with a small integer.
  const bool old_matlab = extension == "mat" && head.substr(0, 4).find('\0') != head.npos;
  return old_matlab ? Unreadable("it is ", kMatlab) : absl::OkStatus();
}

}  // namespace spectrad::cli
