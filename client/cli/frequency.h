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
  // The negative frequencies have been moved to the front, as by fftshift.
  bool shifted = false;

  // `bin` may lie between two bins.
  double At(double bin) const {
    const std::int64_t negative_bins = length / 2;
    if (shifted) {
      bin -= negative_bins;
    } else if (full_spectrum && bin >= length - negative_bins) {
      bin -= length;
    }
    return bin * rate / length;
  }
};

}  // namespace spectrad::cli

#endif  // SPECTRAD_CLIENT_CLI_FREQUENCY_H_
