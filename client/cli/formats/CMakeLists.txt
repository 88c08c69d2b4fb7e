find_package(FastFloat CONFIG REQUIRED)
find_package(Iconv REQUIRED)
find_package(nlohmann_json CONFIG REQUIRED)
find_package(OpenSSL REQUIRED)
find_package(re2 REQUIRED)
pkg_check_modules(sndfile REQUIRED IMPORTED_TARGET sndfile)
pkg_check_modules(archive REQUIRED IMPORTED_TARGET libarchive)

# conda-forge's shared libarchive loads libxml2 and 36 MB of ICU for formats that spectra does not
# read. From the static one, the linker takes only tar and zip.
set(archive PkgConfig::archive)
if(EXISTS ${archive_PREFIX}/conda-meta)
  set(archive ${archive_LIBDIR}/libarchive.a ${archive_STATIC_LDFLAGS})
  list(REMOVE_ITEM archive -larchive -lxml2)
endif()

spectrad_library(spectrad_formats
  SOURCES archive.cc audio.cc block.cc draft.cc file_name.cc foreign.cc input.cc npy.cc
    packed.cc printable.cc recording.cc sigmf.cc wav.cc
    text/cell.cc text/channels.cc text/dialect.cc text/heading.cc text/pace.cc text/records.cc
    text/table.cc text/text.cc
  DEPS spectrad_client ${archive} FastFloat::fast_float Iconv::Iconv nlohmann_json::nlohmann_json
    OpenSSL::Crypto PkgConfig::sndfile re2::re2)
