// The rules for tables of text: which columns are signals, and what gives the rate.

#include <cmath>
#include <functional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "client/cli/formats/formats.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace spectrad::cli {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

struct Outcome {
  std::vector<double> values;
  std::vector<std::string> names;
  double rate = 0;
  bool iq = false;
  // The notes, or the refusal.
  std::string said;
};

Outcome Parse(const std::string& text, const Source& source = {}) {
  const OpenedReader reader = OpenText(text, source);
  if (!reader.ok()) return {{}, {}, 0, false, absl::StrCat("refused: ", reader.status().message())};
  const auto [samples, signal] = ReadWhole(**reader).value();
  const std::span<const double> values = samples.As<double>().value();
  return {{values.begin(), values.end()},
          signal.names,
          signal.rate.value_or(0),
          signal.iq,
          absl::StrJoin(signal.notes, "\n")};
}

double Level(int i) { return i * i % 7 - 2.5; }

std::vector<double> Levels(int count) {
  std::vector<double> levels(count);
  for (int i = 0; i < count; ++i) levels[i] = Level(i);
  return levels;
}

// `top`, and then `count` lines that start as `start` says and end in a level.
std::string Lines(std::string top, int count, const std::function<std::string(int)>& start) {
  for (int i = 0; i < count; ++i) absl::StrAppend(&top, start(i), Level(i), "\n");
  return top;
}

std::string Timed(const std::string& heading, int count, const std::function<double(int)>& time) {
  return Lines(heading + ",v\n", count, [&](int i) { return absl::StrFormat("%.15g,", time(i)); });
}

std::string Stamped(const std::string& heading, const std::vector<std::string>& times) {
  return Lines(heading + ",v\n", times.size(), [&](int i) { return times[i] + ","; });
}

TEST(TableTest, ASettingGivesTheRate) {
  for (const char* setting :
       {"Sample Rate,1000", "Sample Rate:,1000", "Sample Rate (Hz),1000", "Sample Rate: 1,000 Hz",
        "# sampling_rate = 1kS/s", "Sample Interval [ms];1", "; Sample rate: 1 kHz", "%fs = 1e3",
        "Delta_X\t0,001000", "Time interval :,1000.0uS",
        "Sample Rate: 1000 Hz. Values on a linear scale.", "CH1V,t0 =-1.6e-02, tInc = 1.0e-03,",
        "Sample Rate: 1 kHz\nMax Sample Rate: 2 GHz\nResample Rate: 5 Hz"}) {
    for (const char* heading : {"\n", "\nv\n"}) {
      const Outcome outcome = Parse(absl::StrCat(setting, heading, "1.5\n2.5\n3.5\n"));
      EXPECT_EQ(outcome.rate, 1000) << setting << outcome.said;
      EXPECT_THAT(outcome.values, ElementsAre(1.5, 2.5, 3.5)) << setting;
    }
  }
}

TEST(TableTest, TimesGiveTheRateInTheirOwnUnit) {
  const std::vector<std::pair<std::string, double>> tables = {
      {Stamped("Time (mS)", {"0", "1"}), 1e-3},
      {Stamped("Time (uS)", {"0", "1"}), 1e-6},
      {Stamped("Time (nS)", {"0", "1"}), 1e-9},
      {Stamped("time_mS", {"0", "1"}), 1e-3},
      {Stamped("timeMilliSeconds", {"0", "1"}), 1e-3},
      {Stamped("time_usecs", {"0", "1"}), 1e-6},
      {Stamped("Time in mins", {"0", "1"}), 60},
      {Stamped("time_hrs", {"0", "1"}), 3600},
      {Stamped("time/fs", {"0", "1"}), 1e-15},
      {Stamped("Aika [ms]", {"0", "1"}), 1e-3},
      {Stamped("time (mm:ss)", {"59:59", "00:00", "00:01"}), 1},
      {Stamped("time (hh:mm)", {"23:59", "00:00", "00:01"}), 60},
      {Stamped("when", {"11:59:59:500 PM", "12:00:00:000 AM"}), 0.5},
      {Stamped("'Elapsed time'", {"'0:00.000'", "'0:00.250'"}), 0.25},
      {Stamped("date", {"20240130", "20240131", "20240201"}), 86400},
      {Stamped("date", {"01.01.2024", "02.01.2024"}), 86400},
      {Stamped("date", {"12/01/2024", "13/01/2024"}), 86400},
      {Stamped("date", {"01/12/2024 00:00", "01/13/2024 00:00"}), 86400},
      {Stamped("date", {"31 Jan 2024", "1 Feb 2024"}), 86400},
      {Stamped("date,time", {"01/02/24,22:00", "01/02/24,23:00", "02/02/24,00:00"}), 3600},
  };
  for (const auto& [text, step] : tables) {
    const Outcome outcome = Parse(text);
    EXPECT_NEAR(outcome.rate * step, 1, 1e-9) << text;
    EXPECT_THAT(outcome.said, IsEmpty()) << text;
  }
}

TEST(TableTest, ANoteSaysWhichUnitOfTimeWasGuessed) {
  EXPECT_THAT(Parse(Stamped("time", {"00:00", "00:01"})).said, HasSubstr("hours and minutes"));
  for (const std::string& text : {Timed("X", 20, [](int i) { return (i - 9) / 100.0; }),
                                  Timed("\u65f6\u95f4", 20, [](int i) { return i / 100.0; }),
                                  Timed("stamp", 20, [](int i) { return 1.7e12 + 10 * i; })}) {
    const Outcome outcome = Parse(text);
    EXPECT_EQ(outcome.rate, 100) << text;
    EXPECT_EQ(outcome.values, Levels(20));
    EXPECT_THAT(outcome.said, HasSubstr("is taken as time in"));
  }
}

TEST(TableTest, ColumnsThatOnlyCountOrTellTimeAreNoSignals) {
  const Outcome outcome =
      Parse(Lines("%Sample Rate = 250 Hz\nNro,paketti,kello,host,v\n", 300, [](int i) {
        return absl::StrFormat("%d,%d,%d,%.3f,", i, i % 16, 4000 * i + i % 3,
                               1.7e9 + (i - i % 10) * 0.0041);
      }));
  EXPECT_EQ(outcome.values, Levels(300));
  EXPECT_EQ(outcome.rate, 250);
  EXPECT_THAT(outcome.said, HasSubstr("it states 250 Hz"));
  EXPECT_THAT(Parse(Timed("n", 30, [](int i) { return i + (i > 9); })).said, HasSubstr("missing"));
}

TEST(TableTest, TimersThatWrapOrCountDownAreNoSignals) {
  EXPECT_EQ(Parse(Timed("ticks", 200, [](int i) { return i * 1000 % 65536; })).values, Levels(200));
  EXPECT_EQ(Parse(Timed("left", 200, [](int i) { return 200 - i; })).values, Levels(200));
}

TEST(TableTest, SignalsThatRiseForAWhileAreKept) {
  EXPECT_THAT(Parse(Timed("saw", 200, [](int i) { return i % 50 / 50.0; })).names,
              ElementsAre("saw", "v"));
  EXPECT_THAT(Parse(Timed("step", 200, [](int i) { return 1 - std::exp(-i / 20.0); })).names,
              ElementsAre("step", "v"));
  EXPECT_THAT(Parse(Timed("Rise time (s)", 200, Level)).names, ElementsAre("Rise time (s)", "v"));
  EXPECT_THAT(Parse("1\n2\n3\n4\n5\n6\n7\n8\n9\n").values, ElementsAre(1, 2, 3, 4, 5, 6, 7, 8, 9));
}

TEST(TableTest, EvenTimesOfTheInstrumentWinOverARateThatItStates) {
  const Outcome outcome =
      Parse(Timed("Sample Rate: 1 MHz\ntime", 9, [](int i) { return i / 1e3; }));
  EXPECT_EQ(outcome.rate, 1000);
  EXPECT_THAT(outcome.said, HasSubstr("the second is used"));
}

TEST(TableTest, NearlyEvenTimesGiveTheirRateWithANote) {
  const std::vector<std::function<double(int)>> clocks = {
      [](int i) { return std::round(i / 10.24) / 100; },         // Coarser than a step.
      [](int i) { return std::round(i / 1.024) / 1000; },        // Nearly a step.
      [](int i) { return (i + (i > 2) * 300) / 1024.0; },        // A gap.
      [](int i) { return (i + 1e-6 * i * (i - 3000)) / 1024; },  // Drift.
      [](int i) { return (i + Level(i) / 5) / 1024; },           // Jitter.
  };
  for (const auto& clock : clocks) {
    const Outcome outcome = Parse(Timed("t", 3000, clock));
    EXPECT_NEAR(outcome.rate, 1024, 0.6) << outcome.said;
    EXPECT_THAT(outcome.said, HasSubstr("so the rate is"));
  }
}

TEST(TableTest, TimesWithNoOneRateAreRefused) {
  const std::vector<std::function<double(int)>> clocks = {
      [](int i) { return i < 500 ? i : 1.3 * i - 150; },
      [](int i) { return i % 500; },
      [](int i) { return i + (i - i % 100) * 5; },
  };
  for (const auto& clock : clocks) {
    EXPECT_THAT(Parse(Timed("time", 1000, clock)).said, testing::ContainsRegex("refused.*--rate"));
  }
}

TEST(TableTest, LabviewFilesAreReadInEachLayoutAndInSegments) {
  const std::string top =
      "LabVIEW Measurement\t\nWriter_Version\t2\nTime\t12:00:00.5\n***End_of_Header***\t\n";
  const std::string settings =
      "\t\nChannels\t2\t\t\nSamples\t12\t12\t\nX0\t0.0E+0\t0.0E+0\t\nDelta_X\t0.002000\t0."
      "002000\t\n***End_of_Header***\t\t\t\n";
  for (const int x_columns : {0, 1, 2}) {
    std::string text = top;
    std::vector<double> expected = Levels(24);
    for (int i = 0; i < 24; ++i) {
      if (i % 12 == 0)
        text += settings +
                (x_columns == 2 ? "X_Value\tA\tX_Value\tB\tComment\n" : "X_Value\tA\tB\tComment\n");
      const std::string x = absl::StrFormat("%f\t", i * 0.002);
      absl::StrAppend(&text, x_columns > 0 ? x : "\t", Level(i), "\t", x_columns == 2 ? x : "",
                      expected.emplace_back(-Level(i)), "\n");
    }
    const Outcome outcome = Parse(text);
    EXPECT_EQ(outcome.values, expected) << outcome.said;
    EXPECT_THAT(outcome.names, ElementsAre("A", "B"));
    EXPECT_EQ(outcome.rate, 500);
  }
}

TEST(TableTest, OnlySamplesAreTakenForSamples) {
  for (const char* text :
       {"name,v\np,1.5\np,2.5\nGrand Total,4\n", "name,v\np,1.5\np,2.5\nTotal:,4\nMax,2.5\n",
        "name,v\np,1.5\np,2.5\nSumme,4\n", "v,name\n1.5,p\n2.5,p\n4,Total\n",
        "name,v\nTotal,1.5\nTotal,2.5\n", "Unnamed: 0,v\n0,1.5\n1,2.5\n",
        "t,v\n0,1.5\n1,2.5\nYhteensa,4\n", "#####\n# Run 3\n#####\n1.5\n### later\n2.5\n",
        "Points,Gain\n2,10\nt,v\n0,1.5\n1,2.5\n", "12:00:00.100 -> 1.5\n12:00:00.200 -> 2.5\n"}) {
    EXPECT_THAT(Parse(text).values, ElementsAre(1.5, 2.5)) << text;
  }
  EXPECT_THAT(Parse(";Headers,time,a,b\n0,1.5,2\n1,0,1\n").names, ElementsAre("a", "b"));
  EXPECT_THAT(Parse("v\nn/a\n1.5\n2.5\n").said, HasSubstr("refused: line 2"));
  EXPECT_THAT(Parse("a\n5 300\n7 021\n").values, ElementsAre(5300, 7021));
  EXPECT_THAT(Parse("sep=;\na\n5 300\n7 421\n").values, ElementsAre(5300, 7421));
  EXPECT_THAT(Parse("a b\n5 300\n7 421\n").values, ElementsAre(5, 7, 300, 421));
  EXPECT_THAT(Parse(" 0 (mV), 1 (V)\n1.5,2\n1,3\n").names, ElementsAre("0 (mV)", "1 (V)"));
}

TEST(TableTest, WhatIsLeftOutIsNoted) {
  const Outcome hex =
      Parse(Lines("code,v\n", 32, [](int i) { return absl::StrFormat("%x,", 15 - i % 16); }));
  EXPECT_EQ(hex.values, Levels(32));
  EXPECT_THAT(hex.said, HasSubstr("column 1 is passed over"));
  for (const char* end : {"2", "2,", "2,-", "2,1.5e"}) {
    const Outcome cut = Parse(absl::StrCat("t,v\n0,1.5\n1,2.5\n", end));
    EXPECT_THAT(cut.values, ElementsAre(1.5, 2.5)) << end;
    EXPECT_THAT(cut.said, HasSubstr("line 4 is cut short"));
  }
}

TEST(TableTest, HeadingsTellIAndQ) {
  for (const char* headings : {"I,Q", "ch1_i (V),ch1_q (V)", "Real,Imag"}) {
    EXPECT_TRUE(Parse(absl::StrCat(headings, "\n1.5,2\n3,1\n")).iq) << headings;
  }
  EXPECT_THAT(Parse("Q,I,level\n1.5,2,9\n3,1,8\n").values, ElementsAre(2, 1, 1.5, 3));
  EXPECT_FALSE(Parse("I (A),Q (C)\n1.5,2\n3,1\n").iq);
}

TEST(TableTest, EachGuessAndRefusalHasAFlagThatSettlesIt) {
  const std::string holes = "t,a,b\n0,1.5,\n1,2.5,7\n2,0.5,NaN\n";
  EXPECT_THAT(Parse(holes).said, HasSubstr("line 2, column 3: the value is missing; --columns"));
  EXPECT_THAT(Parse(holes, {.path = "", .columns = {"a", "1"}}).values,
              ElementsAre(1.5, 2.5, 0.5, 0, 1, 2));
  EXPECT_THAT(Parse(holes, {.path = "", .columns = {"c"}}).said, HasSubstr("column 2 (\"a\")"));

  const std::string marks = "n;v\n0;3.500\n1;4.207\n";
  EXPECT_THAT(Parse(marks).said, HasSubstr("--decimal"));
  EXPECT_THAT(Parse(marks, {.path = "", .decimal = '.'}).values, ElementsAre(3.5, 4.207));
  EXPECT_THAT(Parse(marks, {.path = "", .decimal = ','}).values, ElementsAre(3500, 4207));
  EXPECT_THAT(Parse("1,5\n2,25\n", {.path = "", .decimal = ','}).values, ElementsAre(1.5, 2.25));
  EXPECT_THAT(Parse("1,5\n2,25\n", {.path = "", .separator = ','}).values,
              ElementsAre(1, 2, 5, 25));

  EXPECT_EQ(Parse("v,when\n1.5,0\n1,0.5\n", {.path = "", .time = "when"}).rate, 2);
  EXPECT_THAT(Parse("t,v\n0,1.5\n1,2.5\n", {.path = "", .time = "none"}).names,
              ElementsAre("t", "v"));
  EXPECT_THAT(Parse("1.5,1,3\n2,7,4\n", {.path = "", .time_axis = 1}).values,
              ElementsAre(1.5, 1, 3, 2, 7, 4));
}

}  // namespace
}  // namespace spectrad::cli
