// Files built byte by byte. The tests in tests/e2e/cli cover those that Python can write.

#include <sndfile.h>
#include <sys/stat.h>

#include <complex>
#include <cstdint>
#include <cstdlib>
#include <filesystem>
#include <iterator>
#include <memory>
#include <random>
#include <span>
#include <string>
#include <string_view>
#include <tuple>
#include <vector>

#include "absl/strings/str_cat.h"
#include "client/cli/formats/draft.h"
#include "client/cli/formats/formats.h"
#include "client/cli/formats/input.h"
#include "client/cli/formats/recording.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace spectrad::cli {
namespace {

namespace fs = std::filesystem;
using ::testing::ElementsAre;
using ::testing::FieldsAre;
using ::testing::HasSubstr;

template <typename T>
std::vector<T> ElementsOf(const Tensor& tensor) {
  const std::span<const T> elements = tensor.As<T>().value();
  return {elements.begin(), elements.end()};
}

template <typename T>
std::string ErrorOf(const absl::StatusOr<T>& result) {
  return std::string(result.status().message());
}

// Integers of `width` bytes each.
std::string Bytes(int width, const std::vector<std::int64_t>& numbers, bool big_endian = false) {
  std::string bytes;
  for (const std::int64_t number : numbers) {
    for (int i = 0; i < width; ++i) {
      bytes += static_cast<char>(number >> 8 * (big_endian ? width - 1 - i : i));
    }
  }
  return bytes;
}

std::string Npy(std::string_view header, std::string_view data) {
  return absl::StrCat("\x93NUMPY", Bytes(1, {1, 0}), Bytes(2, {std::ssize(header)}), header, data);
}

std::string Npy(std::string_view descr, std::string_view shape, std::string_view data) {
  return Npy(absl::StrCat("{'descr': '", descr, "', 'fortran_order': False, 'shape': ", shape, "}"),
             data);
}

absl::StatusOr<Recording> Decode(OpenedReader reader) {
  if (!reader.ok()) return reader.status();
  return ReadWhole(**reader);
}

absl::StatusOr<Tensor> DecodeNpy(std::string file) {
  const absl::StatusOr<Recording> recording = Decode(OpenNpy(Input::Of(std::move(file))));
  if (!recording.ok()) return recording.status();
  return recording->samples;
}

absl::StatusOr<Recording> DecodeWav(std::string file) {
  return Decode(OpenWav(Input::Of(std::move(file))));
}

TEST(NpyTest, KeysMayComeInAnyOrderAndSpelling) {
  const Tensor tensor =
      DecodeNpy(Npy(R"({"shape":(1L,2L),"fortran_order":True,"descr":"|i1",}  )", "\1\2")).value();
  EXPECT_THAT(tensor.shape(), ElementsAre(1, 2));
  EXPECT_THAT(ElementsOf<std::int8_t>(tensor), ElementsAre(1, 2));
}

TEST(NpyTest, BigEndianComplexNumbersKeepTheOrderOfTheirParts) {
  const std::string one_and_two = Bytes(4, {0x3f800000, 0x40000000}, /*big_endian=*/true);
  EXPECT_THAT(ElementsOf<std::complex<float>>(DecodeNpy(Npy(">c8", "(1,)", one_and_two)).value()),
              ElementsAre(std::complex<float>(1, 2)));
}

TEST(NpyTest, Uint64IsReadOnlyIfEveryValueFitsInt64) {
  EXPECT_THAT(
      ElementsOf<std::int64_t>(DecodeNpy(Npy("<u8", "(1,)", Bytes(8, {INT64_MAX}))).value()),
      ElementsAre(INT64_MAX));
  EXPECT_THAT(ErrorOf(DecodeNpy(Npy("<u8", "(2,)", Bytes(8, {1, INT64_MIN})))),
              HasSubstr("9223372036854775808"));
}

TEST(NpyTest, AFileCutAnywhereIsRefused) {
  const std::string file = Npy("<i2", "(2, 2)", Bytes(2, {1, 2, 3, 4}));
  ASSERT_TRUE(DecodeNpy(file).ok());
  for (std::size_t size = 6; size < file.size(); ++size) {
    EXPECT_THAT(ErrorOf(DecodeNpy(file.substr(0, size))), HasSubstr("cut short")) << size;
  }
}

TEST(NpyTest, AShapeThatCannotBeIsRefused) {
  EXPECT_THAT(ErrorOf(DecodeNpy(Npy("<f4", "(4611686018427387904, 4)", ""))),
              HasSubstr("no file can hold"));
  for (const char* shape : {"(-1,)", "(99999999999999999999,)", "(1 1)", "(1.0,)", "1", "(1,"}) {
    EXPECT_THAT(ErrorOf(DecodeNpy(Npy("|u1", shape, "a"))), HasSubstr("damaged")) << shape;
  }
}

TEST(NpyTest, ControlCharactersInAHeaderDoNotReachTheMessage) {
  EXPECT_THAT(ErrorOf(DecodeNpy(Npy("\x1b[2J", "(1,)", "a"))), HasSubstr("'\\x1b[2J'"));
}

TEST(NpyTest, AWrittenHeaderAlignsTheDataTo64Bytes) {
  const std::string header = EncodeNpyHeader(Dtype::kInt16, {1}).value();
  EXPECT_EQ(header, Npy("{'descr': '<i2', 'fortran_order': False, 'shape': (1,), }" +
                            std::string(60, ' ') + "\n",
                        ""));
  EXPECT_EQ(header.size(), 128);
}

TEST(NpyTest, ADtypeThatNumpyLacksIsNotWritten) {
  EXPECT_THAT(ErrorOf(EncodeNpyHeader(Dtype::kBfloat16, {1})), HasSubstr("cannot hold bfloat16"));
}

struct Wav {
  std::string magic = "RIFF";
  int encoding = 1;
  int channels = 1;
  int bits = 16;
  int frame_bytes = channels * ((bits + 7) / 8);
  int second_bytes = 8000 * frame_bytes;
  std::string data = Bytes(2, {0, 16384, -32768, 8192});
  std::int64_t data_bytes = std::ssize(data);
  // Chunks on either side of the data chunk.
  std::string before = {};
  std::string after = {};

  std::string File() const {
    const bool big = magic == "RIFX";
    const bool rf64 = magic == "RF64";
    const std::string chunks =
        absl::StrCat("fmt ", Bytes(4, {16}, big), Bytes(2, {encoding, channels}, big),
                     Bytes(4, {8000, second_bytes}, big), Bytes(2, {frame_bytes, bits}, big),
                     before, "data", Bytes(4, {rf64 ? -1 : data_bytes}, big), data, after);
    if (!rf64) return absl::StrCat(magic, Bytes(4, {4 + std::ssize(chunks)}, big), "WAVE", chunks);
    return absl::StrCat(magic, Bytes(4, {-1}), "WAVEds64", Bytes(4, {28}),
                        Bytes(8, {40 + std::ssize(chunks), data_bytes, data_bytes / frame_bytes}),
                        Bytes(4, {0}), chunks);
  }
};

std::vector<float> SamplesOf(const Wav& wav) {
  return ElementsOf<float>(DecodeWav(wav.File()).value().samples);
}

std::string ErrorOf(const Wav& wav) { return ErrorOf(DecodeWav(wav.File())); }

TEST(WavTest, ChannelsAreRowsRelativeToFullScale) {
  const Recording recording = DecodeWav(Wav{.channels = 2}.File()).value();
  EXPECT_EQ(recording.signal.rate, 8000);
  EXPECT_THAT(recording.samples.shape(), ElementsAre(2, 2));
  EXPECT_THAT(ElementsOf<float>(recording.samples), ElementsAre(0, -1, 0.5, 0.25));
}

TEST(WavTest, BigEndianAnd24BitSamplesAreExact) {
  EXPECT_THAT(SamplesOf({.magic = "RIFX", .bits = 24, .data = Bytes(3, {1, -0x7fffff}, true)}),
              ElementsAre(0x1p-23, -1 + 0x1p-23));
}

TEST(WavTest, IntegersAbove32BitsBecomeDoubles) {
  const Wav wav = {.bits = 36, .data = Bytes(5, {16, -(std::int64_t{1} << 39)})};
  EXPECT_THAT(ElementsOf<double>(DecodeWav(wav.File()).value().samples), ElementsAre(0x1p-35, -1));
}

TEST(WavTest, MuLawIsExpanded) {
  EXPECT_THAT(SamplesOf({.encoding = 7, .bits = 8, .data = Bytes(1, {0xff, 0x80})}),
              ElementsAre(0, 32124 / 32768.0));
}

TEST(WavTest, WhatSurroundsTheSamplesDoesNotChangeThem) {
  const std::string odd_chunk = absl::StrCat("note", Bytes(4, {3}), "abc", Bytes(1, {0}));
  for (const Wav& wav : {Wav{.magic = "RF64"}, Wav{.data_bytes = 0xffffffff},
                         Wav{.before = odd_chunk}, Wav{.after = odd_chunk},
                         Wav{.after = std::string(100, '\0')}, Wav{.after = "TAGa title"}}) {
    EXPECT_THAT(SamplesOf(wav), ElementsAre(0, 0.5, -1, 0.25));
  }
}

TEST(WavTest, EveryDataChunkIsRead) {
  const std::string more = absl::StrCat("note", Bytes(4, {3}), "abc", Bytes(1, {0}), "data",
                                        Bytes(4, {0}), "data", Bytes(4, {2}), Bytes(2, {-16384}));
  EXPECT_THAT(SamplesOf({.after = more}), ElementsAre(0, 0.5, -1, 0.25, -0.5));
  EXPECT_THAT(ErrorOf({.after = more.substr(0, more.size() - 1)}), HasSubstr("cut short"));
  EXPECT_THAT(ErrorOf({.after = "LIST" + Bytes(4, {0, -1, -1}) + more}), HasSubstr("more follow"));
}

TEST(WavTest, ALengthThatWasLeftOpenMeansAllThatFollows) {
  for (const std::int64_t promised : {0x7ffff000L, 0x7fffffffL, 0x80000000L}) {
    EXPECT_THAT(SamplesOf({.data_bytes = promised}), ElementsAre(0, 0.5, -1, 0.25));
  }
  EXPECT_THAT(SamplesOf({.magic = "RF64", .data_bytes = 0}), ElementsAre(0, 0.5, -1, 0.25));
  EXPECT_THAT(SamplesOf({.bits = 24, .data = Bytes(4, {0x400000}), .data_bytes = 0x7ffff000}),
              ElementsAre(0.5));
  EXPECT_THAT(ErrorOf({.data_bytes = 0xa0000000}), HasSubstr("cut short"));
}

TEST(WavTest, AFileCutAnywhereIsRefused) {
  for (const std::string& file : {Wav{}.File(), Wav{.magic = "RF64"}.File()}) {
    for (std::size_t size = 12; size < file.size(); ++size) {
      EXPECT_THAT(ErrorOf(DecodeWav(file.substr(0, size))), HasSubstr("cut short")) << size;
    }
  }
}

TEST(WavTest, SamplesThatTheHeaderLeavesOutAreNotDropped) {
  for (const std::int64_t promised : {0, 4}) {
    EXPECT_THAT(ErrorOf({.data = std::string(40, '\x81'), .data_bytes = promised}),
                HasSubstr("not finished"));
  }
}

TEST(WavTest, AHeaderThatCannotBeFollowedIsRefusedWithTheCause) {
  EXPECT_THAT(ErrorOf({.bits = 24, .frame_bytes = 4}), HasSubstr("frames of 4 bytes"));
  EXPECT_THAT(ErrorOf({.second_bytes = 44100}), HasSubstr("44100 bytes a second"));
  EXPECT_THAT(ErrorOf({.channels = 0}), HasSubstr("0 channels"));
  EXPECT_THAT(ErrorOf({.bits = 72}), HasSubstr("72 bits"));
  EXPECT_THAT(ErrorOf({.encoding = 0x1234}), HasSubstr("libsndfile"));
  EXPECT_THAT(ErrorOf({.data = ""}), HasSubstr("no samples"));
}

class FileTest : public testing::Test {
 protected:
  void SetUp() override { ASSERT_NE(mkdtemp(folder_.data()), nullptr); }
  void TearDown() override { fs::remove_all(folder_); }

  std::string Path(std::string_view name) const { return absl::StrCat(folder_, "/", name); }
  std::string Read(std::string_view name) const { return ReadFile(Path(name), 100).value(); }
  int FileCount() const { return std::distance(fs::directory_iterator(folder_), {}); }

  void Write(std::string_view name, std::string_view contents) const {
    const std::unique_ptr<Draft> draft = Draft::Create(Path(name)).value();
    ASSERT_TRUE(draft->Append(contents).ok());
    ASSERT_TRUE(draft->Publish().ok());
  }

 private:
  std::string folder_ = testing::TempDir() + "formats_test.XXXXXX";
};

TEST_F(FileTest, ADraftThatIsDroppedLeavesTheOldFileAndNothingElse) {
  Write("a", "old");
  ASSERT_TRUE(Draft::Create(Path("a")).value()->Append("new").ok());
  EXPECT_EQ(Read("a"), "old");
  EXPECT_EQ(FileCount(), 1);
}

TEST_F(FileTest, ReplacingAFileKeepsItsLinksAndPermissions) {
  Write("a", "old");
  fs::permissions(Path("a"), fs::perms::owner_all);
  fs::create_symlink("a", Path("link"));
  Write("link", "new");
  EXPECT_EQ(Read("a"), "new");
  EXPECT_EQ(fs::status(Path("a")).permissions(), fs::perms::owner_all);
}

TEST_F(FileTest, APipeIsNotReplacedByAFile) {
  ASSERT_EQ(mkfifo(Path("pipe").c_str(), 0600), 0);
  EXPECT_FALSE(Draft::Create(Path("pipe")).ok());
  EXPECT_TRUE(fs::is_fifo(Path("pipe")));
}

TEST_F(FileTest, ReadingStopsAtTheLimit) {
  Write("a", "abcd");
  EXPECT_EQ(ReadFile(Path("a"), 4).value(), "abcd");
  EXPECT_THAT(ErrorOf(ReadFile(Path("a"), 3)), HasSubstr("more than the 3 bytes"));
}

TEST_F(FileTest, TheFormatComesFromTheContentsNotTheName) {
  Write("a.cu8", Wav{}.File());
  EXPECT_EQ(ReadRecording({Path("a.cu8")}).value().signal.rate, 8000);
}

TEST_F(FileTest, ARadiosChunkMakesTwoChannelsOneComplexSignal) {
  const auto chunk = [](const char* name, const std::string& body) {
    return absl::StrCat(name, Bytes(4, {std::ssize(body)}), body);
  };
  const std::string auxi = chunk("auxi", std::string(32, '\1') + Bytes(4, {7100000}));
  const std::string xml = chunk("auxi", R"(<?xml version="1.0"?><D RadioCenterFreq="7100000"/> )");
  for (const Wav& wav : {Wav{.channels = 2, .before = auxi}, Wav{.channels = 2, .after = auxi},
                         Wav{.channels = 2, .before = xml}}) {
    Write("a", wav.File());
    const Recording recording = ReadRecording({Path("a")}).value();
    EXPECT_THAT(ElementsOf<std::complex<float>>(recording.samples),
                ElementsAre(std::complex(0.F, 0.5F), std::complex(-1.F, 0.25F)));
    EXPECT_EQ(recording.signal.center, 7100000);
  }
  Write("a", Wav{.channels = 2, .before = chunk("kiwi", std::string(10, '\1'))}.File());
  EXPECT_EQ(ReadRecording({Path("a")}).value().signal.dtype, Dtype::kComplex64);
  EXPECT_EQ(ReadRecording({.path = Path("a"), .iq = false}).value().signal.dtype, Dtype::kFloat32);
}

TEST_F(FileTest, ARecordersNameGivesIqCenterAndRateWithANote) {
  const auto read = [&](const std::string& name) {
    Write(name, name.ends_with(".wav") ? Wav{.channels = 2}.File() : std::string(16, '\0'));
    const Signal signal = ReadRecording({Path(name)}).value().signal;
    return std::tuple(IsComplex(signal.dtype), signal.center.value_or(0), signal.rate.value_or(0),
                      signal.notes.size());
  };
  EXPECT_THAT(read("g001_433.92M_250k.cu8"), FieldsAre(true, 433.92e6, 250e3, 1));
  EXPECT_THAT(read("gqrx_20250101_120000_145000000_1800000_fc.raw"),
              FieldsAre(true, 145e6, 1.8e6, 1));
  for (const char* name :
       {"SDRSharp_20250101_120000Z_7100000Hz_IQ.wav", "SDRuno_20250101_120000Z_7100kHz.wav",
        "HDSDR_20250101_120000Z_7100kHz_RF.wav", "baseband_7100000Hz_12-00-00_01-01-2025.wav",
        "20250101T120000Z_7100000_iq.wav"}) {
    EXPECT_THAT(read(name), FieldsAre(true, 7.1e6, 8000, 1)) << name;
  }
  EXPECT_THAT(read("SDRSharp_20250101_120000Z_7100000Hz_AF.wav"), FieldsAre(false, 0, 8000, 0));
  for (const char* name : {"a.complex", "a.cfile", "a.sc16", "a.complex16u", "a.cf64"}) {
    EXPECT_THAT(read(name), FieldsAre(true, 0, 0, 0)) << name;
  }
}

// SciPy cannot write these.
class AudioTest : public FileTest, public testing::WithParamInterface<int> {
 protected:
  static constexpr int kFrames = 20000;

  // Two channels of 16-bit noise, as libsndfile encodes them.
  std::string Encode() {
    std::minstd_rand random(1);
    for (std::int16_t& sample : frames_) sample = static_cast<std::int16_t>(random());
    SF_INFO info = {};
    info.samplerate = 44100;
    info.channels = 2;
    info.format = GetParam() | SF_FORMAT_PCM_16;
    SNDFILE* sound = sf_open(Path("a").c_str(), SFM_WRITE, &info);
    EXPECT_EQ(sf_writef_short(sound, frames_.data(), kFrames), kFrames);
    EXPECT_EQ(sf_close(sound), 0);
    return ReadFile(Path("a"), 1 << 20).value();
  }

  std::vector<std::int16_t> frames_ = std::vector<std::int16_t>(2 * kFrames);
};

TEST_P(AudioTest, BlocksHoldEverySampleInOrder) {
  Encode();
  const std::unique_ptr<Reader> reader = OpenRecording({Path("a")}).value();
  EXPECT_EQ(reader->signal().rate, 44100);
  std::vector<std::int16_t> read;
  while (!reader->ended()) {
    const std::vector<float> rows =
        ElementsOf<float>(reader->Read(7001, absl::InfiniteFuture()).value());
    for (std::size_t i = 0; i < rows.size(); ++i) {
      read.push_back(static_cast<std::int16_t>(32768 * rows[i % 2 * rows.size() / 2 + i / 2]));
    }
  }
  EXPECT_EQ(read, frames_);
}

TEST_P(AudioTest, AFileThatIsCutShortIsRefused) {
  const std::string file = Encode();
  Write("a", file.substr(0, file.size() - 1000));
  EXPECT_THAT(ErrorOf(ReadRecording({Path("a")})), HasSubstr("cut short"));
}

INSTANTIATE_TEST_SUITE_P(Containers, AudioTest,
                         testing::Values(SF_FORMAT_FLAC, SF_FORMAT_AIFF, SF_FORMAT_AU,
                                         SF_FORMAT_CAF, SF_FORMAT_W64));

}  // namespace
}  // namespace spectrad::cli
