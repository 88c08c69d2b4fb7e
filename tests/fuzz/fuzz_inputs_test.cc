// Runs the fuzzers' targets on the inputs that are kept. A name says how its input must end.

#include <filesystem>
#include <fstream>
#include <iterator>
#include <string>

#include "gtest/gtest.h"
#include "tests/fuzz/targets.h"

namespace spectrad {
namespace {

void RunInputs(const char* folder, absl::Status (*target)(std::string_view)) {
  if (!std::filesystem::exists(INPUTS)) GTEST_SKIP() << "needs the source tree";
  int count = 0;
  for (const auto& file : std::filesystem::directory_iterator(std::string(INPUTS "/") + folder)) {
    std::ifstream stream(file.path(), std::ios::binary);
    const absl::Status status = target(std::string(std::istreambuf_iterator(stream), {}));
    EXPECT_EQ(status.ok(), file.path().filename().string().starts_with("good"))
        << file.path() << ": " << status;
    ++count;
  }
  EXPECT_GT(count, 0);
}

TEST(KeptInputs, OfRequestsEndAsTheirNamesSay) { RunInputs("request", FuzzRequest); }
TEST(KeptInputs, OfTheLocalSocketEndAsTheirNamesSay) { RunInputs("socket", FuzzSocket); }
TEST(KeptInputs, OfNpyFilesEndAsTheirNamesSay) { RunInputs("npy", FuzzNpy); }
TEST(KeptInputs, OfSigmfFilesEndAsTheirNamesSay) { RunInputs("sigmf", FuzzSigmf); }
TEST(KeptInputs, OfTextFilesEndAsTheirNamesSay) { RunInputs("text", FuzzText); }
TEST(KeptInputs, OfWavFilesEndAsTheirNamesSay) { RunInputs("wav", FuzzWav); }

TEST(MutatedRequests, AreAnsweredTheSameTwiceOrRefused) {
  // Compute of float32[4, 64], filled, with an `fft` step.
  std::string input("\x06\x0a\x06\x08\x03\x12\x02\x04\x40\x12\x02\x0a\x00", 13);
  int answered = 0;
  for (std::uint32_t seed = 1; seed < 2000; ++seed) {
    const std::string mutated = MutateRequest(input, seed * 2654435761U);
    if (!FuzzRequest(mutated).ok()) continue;
    ++answered;
    input = mutated;
  }
  EXPECT_GT(answered, 100);
}

}  // namespace

}  // namespace spectrad
