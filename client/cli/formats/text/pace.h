// How a column of numbers moves from row to row.

#ifndef SPECTRAD_CLIENT_CLI_FORMATS_TEXT_PACE_H_
#define SPECTRAD_CLIENT_CLI_FORMATS_TEXT_PACE_H_

#include <cstddef>
#include <optional>
#include <vector>

namespace spectrad::cli {

struct Pace {
  enum Kind {
    kEven,
    // Even but for a few steps, or for a slight drift.
    kMostlyEven,
    // The times are coarse or they jitter, but they keep to a straight line.
    kEvenOnAverage,
    kUneven,
  };

  Kind kind = kUneven;
  // From one sample to the next, and its relative error.
  double step = 0;
  double error = 0;
  // The value that follows the most unusual step.
  std::size_t oddest = 1;
  // It never falls, and is not constant.
  bool rises = false;
  // It rises along a line, or by one step nearly everywhere.
  bool steady = false;
  // It moves in one direction, except where it starts again.
  bool one_way = false;
  bool restarts = false;
  bool whole = false;
  // It is whole, and moves by one step, if only every nth row. It may start again or skip a few.
  bool counts = false;
  bool skips = false;
};

// Of at least two finite values.
Pace PaceOf(const std::vector<double>& values);

// The unit, if `time` can be from 2001 to 2033 in seconds since 1970, or in thousandths of those.
std::optional<double> EpochUnit(double time);

// The number of fewest digits within a relative `error` of `rate`.
double RoundRate(double rate, double error);

}  // namespace spectrad::cli

#endif  // SPECTRAD_CLIENT_CLI_FORMATS_TEXT_PACE_H_
