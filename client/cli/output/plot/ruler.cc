#include "client/cli/output/plot/ruler.h"

#include <algorithm>
#include <cmath>
#include <tuple>

#include "absl/strings/ascii.h"
#include "absl/strings/str_format.h"

namespace spectrad::cli {

double Ruler::Fraction(double value) const {
  const double fraction =
      logarithmic ? std::log(value / low) / std::log(high / low) : (value - low) / (high - low);
  return fraction > 0 ? std::min(fraction, 1.0) : 0;
}

std::vector<Ruler::Tick> Ruler::Ticks(int most) const {
  std::vector<Tick> ticks;
  if (logarithmic && high > 10 * low) {
    const double decades = std::log10(high / low);
    for (int power = std::floor(std::log10(low)); power <= std::log10(high);
         power += std::ceil(decades / most)) {
      for (const double factor : {1, 2, 5}) {
        const double at = factor * std::pow(10, power);
        if (at < low || at > high || (factor > 1 && 3 * decades > most)) continue;
        ticks.push_back({at, absl::StrFormat("%g", at / unit)});
      }
    }
    return ticks;
  }
  const double least_step = (high - low) / unit / most;
  const double decade = std::pow(10, std::floor(std::log10(least_step)));
  double step = 10 * decade;
  for (const double factor : {5, 2}) {
    if (factor * decade > least_step) step = factor * decade;
  }
  const double largest = std::max(std::abs(low), std::abs(high)) / unit;
  const int decimals = -static_cast<int>(std::floor(std::log10(step) + 1e-9));
  const int digits = std::max(1, static_cast<int>(std::floor(std::log10(largest))) + 1 + decimals);
  const double first = std::ceil(low / unit / step - 1e-9);
  for (int i = 0; i <= most && first + i <= high / unit / step + 1e-9; ++i) {
    const double value = (first + i) * step;
    ticks.push_back({value * unit, largest < 1e-3 || largest >= 1e7
                                       ? absl::StrFormat("%.*g", digits, value)
                                       : absl::StrFormat("%.*f", std::max(0, decimals), value)});
  }
  return ticks;
}

std::string Ruler::Format(double value, double precision) const {
  const int decimals = std::clamp(std::round(-std::log10(precision / unit)), 0.0, 12.0);
  const std::string symbol = label.ends_with("Hz)") ? label.substr(label.find('(') + 1) : ")";
  return absl::StrFormat("%.*f %s", decimals, value / unit, symbol.substr(0, symbol.size() - 1));
}

Ruler MakeRuler(double low, double high, const std::string& heading) {
  if (!(low <= high) || !std::isfinite(high - low)) std::tie(low, high) = std::pair(0, 1);
  const double largest = std::max(std::abs(low), std::abs(high));
  if (high - low <= std::max(1e-13 * largest, 1e-290)) {
    const double margin = largest > 1e-280 ? largest / 10 : 1;
    low -= margin;
    high += margin;
  }
  if (heading == "hertz") {
    if (largest >= 1e6) return {low, high, "Frequency (MHz)", 1e6};
    return largest >= 1e4 ? Ruler{low, high, "Frequency (kHz)", 1e3}
                          : Ruler{low, high, "Frequency (Hz)"};
  }
  if (heading == "seconds") {
    if (largest < 1e-3) return {low, high, "Time (\u00b5s)", 1e-6};
    return largest < 1 ? Ruler{low, high, "Time (ms)", 1e-3} : Ruler{low, high, "Time (s)"};
  }
  std::string label = heading == "cycles/sample" ? "Frequency (cycles/sample)" : heading;
  label[0] = absl::ascii_toupper(label[0]);
  return {low, high, label};
}

}  // namespace spectrad::cli
