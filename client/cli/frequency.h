#ifndef SPECTRAD_CLIENT_CLI_FREQUENCY_H_
#define SPECTRAD_CLIENT_CLI_FREQUENCY_H_

#include <cstdint>

namespace spectrad::cli {

// The frequencies of a forward transform's bins, as scipy.fft's fftfreq and rfftfreq give them.
struct FrequencyAxis {
  double rate = 1;
  // Of the transform, after cropping or padding.
  std::int64_t length = 1;
  // In a full spectrum, the upper half of the bins are negative frequencies.
  bool full_spectrum = false;

  double At(std::int64_t bin) const {
    const bool negative = full_spectrum && bin > (length - 1) / 2;
    return (negative ? bin - length : bin) * rate / length;
  }
};

}  // namespace spectrad::cli

#endif  // SPECTRAD_CLIENT_CLI_FREQUENCY_H_
