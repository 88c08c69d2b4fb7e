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
#include "absl/strings/str_replace.h"
#include "absl/strings/substitute.h"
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

const std::vector<double> kBoth = {1.5, -2.25, 1234.5, 0.125, 7, -0.5, 3,  0.75,
                                   0.5, 0.25,  -1,     2,     0, 8.5,  -3, 4};

// Eight lines a millisecond apart: $0 is the index, $1 the time, and $2 and $3 the halves of kBoth.
std::string Rows(const std::string& line) {
  std::string text;
  for (int i = 0; i < 8; ++i)
    text += absl::Substitute(line + "\n", i, i / 1e3, kBoth[i], kBoth[8 + i]);
  return text;
}

std::string Swap(const std::string& text, const char* from, const char* to) {
  return absl::StrReplaceAll(text, {{from, to}});
}

const std::string kClean = "time,left,right\n" + Rows("$1,$2,$3");
const std::string kGerman = "Zeit;links;rechts\r\n" + Swap(Rows("$1;$2;$3\r"), ".", ",");

TEST(TableTest, AnOrdinaryTableReadsAsACleanOne) {
  for (const std::string& text : {
           kClean,
           Swap(kGerman, "1234", "1.234"),
           "Zeit,a,b\n" + Swap(Rows(R"("$1","$2","$3")"), ".", ","),
           "Run 3, bench 2\nPoints,8\n\n" + Swap(kClean, "\n", "\n,,\n\n"),
           "# Time (ms)  left  right\n" + Rows("  $0  $2\t$3  # ok"),
           "x-axis,1,2\nsecond,Volt,Volt\n" + Rows("+$1E+00,$2,$3"),
           "Model,X\nTime (ms),1,2\n" + Rows("$0,$2,$3"),
           "X,CH1,CH2,Start,Increment\nSequence,Volt,Volt,0,1e-3\n" + Rows("$0,$2,$3"),
           ",a,note,b,time\n" + Rows("$0,$2,ok,$3,$1") + "Total,1,,2,3\n",
           "when;a;b\n" + Rows("2024-03-01T10:00:00.00$0Z;$2;$3"),
           "#####\n### Run 3\n#####\n" + kClean + "#####\n#END\n",
           "01/03/2024,10:00:00,10:00:01\n" + kClean,
           "Date,1/3/2024,x\ntime,v,a\n" + Rows("$1,$2,$3"),
           kClean + "Exported 1 Mar 2024\n",
           "time,a,b,note\n" + Swap(Rows("$1,$2,$3,ok"), "4,ok", "4,below average"),
           "a,b,seconds\n" + Rows("$2,$3,$1"),
           ",Unnamed: 0,time,a,b\n" + Rows("$0,$0,$1,$2,$3"),
           "Time,a,b\nms,g,g\nfloat,float,float\n" + Rows("$0,$2,$3"),
           "date,time,a,b\n" + Rows("01/03/2024,10:00:00.00$0,$2,$3"),
           "date,time,a,b\n" + Rows("01/03/2024,$1,$2,$3"),
           "when,a,b\n" + Rows("1 Mar 2024 10:00:00.00$0,$2,$3"),
       }) {
    const Outcome outcome = Parse(text);
    EXPECT_EQ(outcome.values, kBoth) << text;
    EXPECT_EQ(outcome.rate, 1000) << text;
    EXPECT_THAT(outcome.said, IsEmpty()) << text;
  }
}

TEST(TableTest, ATableWithoutTimeHasNoRate) {
  const std::vector<std::pair<std::string, std::vector<double>>> tables = {
      {"1\n2.5\n3", {1, 2.5, 3}},
      {"1, 2.5, 3\n", {1, 2.5, 3}},
      {"volts\n1,5\n0,05\n3\n", {1.5, 0.05, 3}},
      {"sep=;\n1,5\n2,5\n3,5\n", {1.5, 2.5, 3.5}},
      {"a,b\n1,5\n2,6\n3,7\n", {1, 2, 3, 5, 6, 7}},
      {"T (C),p\n20,5\n21,4\n22,6\n", {20, 21, 22, 5, 4, 6}},
  };
  for (const auto& [text, values] : tables) {
    EXPECT_EQ(Parse(text).values, values) << text;
    EXPECT_EQ(Parse(text).rate, 0) << text;
  }
}

TEST(TableTest, ADamagedOrAmbiguousTableIsRefusedWithThePlace) {
  const std::vector<std::pair<std::string, std::string>> tables = {
      {Swap(kClean, "1234.5", ""), "line 4, column 2: the value is missing"},
      {Swap(kClean, "1234.5", "#N/A"), R"(line 4, column 2: "#N/A")"},
      {Swap(kClean, "1234.5", "1234,5"), "line 4, column 4"},
      {Swap(kClean, "1.5,", "over,"), R"(line 2, column 2: "over")"},
      {kClean + "0.008,1\n", "line 10, column 3: the value is missing"},
      {kClean + kClean, "line 11, column 1 (\"time\"): it steps by -0.007"},
      {Swap(kGerman, "8,5", "8.5"), R"(line 7, column 3: "8.5" has a decimal point)"},
      {"time,a,b\n" + Rows("$1,$2 mV,$3"), R"(line 2, column 2: "1.5 mV")"},
      {"time (ticks),a\n" + Rows("$0,$2"), "unit of time in column 1"},
      {"timestamp,a\n" + Rows("45352.$0,$2"), "unit of time in column 1"},
      {"volts\nabout 1.5\n2.5\n3.5\n", R"(line 2, column 1: "about 1.5")"},
      {"1,5\n2,25\n", R"(line 1: "1,5" may be one number or several)"},
      {"a;b\n1.234;5\n2.345;6\n", R"(line 2, column 1: the mark in "1.234")"},
      {"time,volts\n0,1,1,5\n0,2,2,5\n", "4 cells under 2 headings"},
      {Stamped("time_jiffies", {"0", "1"}), "unit of time in column 1"},
      {Stamped("time (10 ms)", {"0", "1"}), "unit of time in column 1"},
      {Stamped("date", {"202401", "202402"}), "unit of time in column 1"},
      {"v\n1.5\n########\n3.5\n4.5\n", R"(line 3, column 1: "########")"},
      {"v\n########\n3.5\n4.5\n", R"(line 2, column 1: "########")"},
      {"v\n1.5\n#N/D\n3.5\n4.5\n", R"(line 3, column 1: "#N/D")"},
      {"a,b\n1.5,1\n#N/B,2\n3.5,3\n", R"(line 3, column 1: "#N/B")"},
      {"a b\n1.5 1\n#### 2\n3.5 3\n", R"(line 3, column 1: "####")"},
      {"a,b\n1.5,1\n#FEHLT,2\n3.5,3\n", R"(line 3, column 1: "#FEHLT")"},
      {"name,v\np,1.5\np Total,1.5\nq,2.5\n", "line 3: a total stands among"},
      {Stamped("date", {"01/01/2024 00:00", "01/01/2024 01:00", "09/01/2024 02:00"}), "steps by"},
      {Stamped("date", {"1 Jan 2024 00:00", "1 Jan 2024 01:00", "9 Jan 2024 02:00"}), "steps by"},
      {Stamped("d,t", {"2024-01-01,00:00", "2024-01-01,01:00", "2024-01-09,02:00"}), "steps by"},
      {Stamped("date", {"01/01/2024", "02/01/2024"}), "order of day, month and year in column 1"},
      {"a\n5 300\n7 421\n8 300\n", R"(line 2: "5 300" may be one number or several)"},
      {"time,0,0.1,0.2,0.9\nCH1,1.5,2.5,1.5,0.5\n", "column 5, line 1"},
  };
  for (const auto& [text, cause] : tables) {
    EXPECT_THAT(Parse(text).said, testing::AllOf(testing::StartsWith("refused"), HasSubstr(cause)))
        << text;
  }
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
      {Stamped("\"Время, мс\"", {"0", "1"}), 1e-3},
      {Stamped("t (мкс)", {"0", "1"}), 1e-6},
      {Stamped("时间(毫秒)", {"0", "1"}), 1e-3},
      {Stamped("time (mm:ss)", {"59:59", "00:00", "00:01"}), 1},
      {Stamped("time", {"59:59.8", "59:59.9", "00:00.0"}), 0.1},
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

TEST(TableTest, PoorTimesUnderAnyHeadingAreNoSignals) {
  const std::vector<std::function<double(int)>> clocks = {
      [](int i) { return 17 + (i + 70) / 250; },             // Whole seconds.
      [](int i) { return 17 + i / 900; },                    // Only two of them.
      [](int i) { return i / 12 % 32; },                     // Packets.
      [](int i) { return (i * 1000 + i * i % 7) % 65536; },  // A timer that jitters and wraps.
      [](int i) { return i % 256 / 1e3; },                   // Segments.
      [](int i) { return 10.23 - i / 100.0; },               // The newest first.
      [](int i) { return std::floor(i / 300.0) * 40 + (i + Level(i) / 5) / 100; },  // Bursts.
  };
  for (const auto& clock : clocks) {
    const Outcome outcome = Parse(Timed("Aika", 1000, clock));
    EXPECT_EQ(outcome.values, Levels(1000)) << clock(999);
    EXPECT_THAT(outcome.said, HasSubstr("column 1 (\"Aika\") only counts"));
  }
}

TEST(TableTest, AFewTicksOfACoarseClockGiveItsRate) {
  EXPECT_EQ(Parse(Timed("time", 600, [](int i) { return (i + 70) / 250; })).rate, 250);
  EXPECT_EQ(Parse(Timed("Aika", 600, [](int i) { return std::floor(i / 25.0) / 10; })).rate, 250);
  EXPECT_EQ(Parse(Timed("Aika", 999, [](int i) { return 1.7e9 + std::floor(i / 250.0); })).rate,
            250);
}

TEST(TableTest, ATimeInSeveralColumnsIsNoSignal) {
  const auto calendar = [](int i) {
    return absl::StrFormat("2024,3,%d,%d,%d,", 5 + i / 48, i / 2 % 24, i % 2 * 30);
  };
  EXPECT_EQ(Parse(Lines("v,kk,pv,klo,mm,a\n", 200, calendar)).values, Levels(200));
  const auto timeval = [](int i) {
    return absl::StrCat(i / 50, ",", i % 50 * 20000 + i * i % 7, ",");
  };
  const Outcome outcome = Parse(Lines("tv_sec,frac,v\n", 200, timeval));
  EXPECT_EQ(outcome.values, Levels(200));
  EXPECT_EQ(outcome.rate, 50);
}

TEST(TableTest, ChannelsWithTimesOfTheirOwnMustAgreeOnTheRate) {
  const std::string text = Lines("X_Value,a,X_Value,b\n", 20, [](int i) {
    return absl::StrCat(i / 1e3, ",", Level(i), ",", i / 500.0, ",");
  });
  EXPECT_THAT(Parse(text).said, testing::ContainsRegex("refused.*1000 Hz.*500 Hz.*--time"));
  EXPECT_EQ(Parse(text, {.path = "", .columns = {"b"}, .time = "3"}).rate, 500);
}

TEST(TableTest, AStatedRateWinsUnlessItIsRoundedOrAPlaceholder) {
  EXPECT_EQ(Parse(Timed("Sample Rate: 250\ntime", 99, [](int i) { return i / 247.0; })).rate, 250);
  EXPECT_EQ(Parse(Timed("Delta_X,0.000391\nX", 99, [](int i) { return i / 2560.0; })).rate, 2560);
  EXPECT_EQ(Parse(Timed("Delta_X,1.000000\nX", 99, [](int i) { return i / 10.0; })).rate, 10);
}

TEST(TableTest, RowsWithOnlyATimeAreLeftOutAtEitherEnd) {
  const Outcome first = Parse("x-axis,1,2\nsecond,Volt,Volt\n-0.001,,\n" + Rows("$1,$2,$3"));
  EXPECT_EQ(first.values, kBoth);
  EXPECT_THAT(first.said, HasSubstr("line 3 lacks values"));
  const std::string log =
      "n,when,a,b,event\n" + Rows("$0,10:00:0$0,$2,$3,") + "8,10:00:07,,,Stopped\n";
  EXPECT_EQ(Parse(log).values, kBoth);
  EXPECT_THAT(Parse(log).said, HasSubstr("from line 10 on"));
  EXPECT_THAT(Parse(log + "9,10:00:09,1,2\n").said, HasSubstr("refused: line 10"));
}

TEST(TableTest, SettingsAsWideAsTheSamplesAreNoDamagedSamples) {
  for (const char* top :
       {"; Sample Rate 1000\n; Channels 2\n", "Title=\tECG\tBP\nRange=\t10.0 V\t10.0 V\n"}) {
    EXPECT_EQ(Parse(top + Rows(top[0] == ';' ? "$1 $2 $3" : "$1\t$2\t$3")).values, kBoth) << top;
  }
}

TEST(TableTest, SignalsThatRiseForAWhileAreKept) {
  const auto after_time = [](const std::function<double(int)>& signal) {
    return Parse(
        Lines("t,u,v\n", 200, [&](int i) { return absl::StrCat(i, ",", signal(i), ","); }));
  };
  EXPECT_THAT(after_time([](int i) { return i % 50 / 50.0; }).names, ElementsAre("u", "v"));
  EXPECT_THAT(after_time([](int i) { return std::floor(i / 50.0) / 2; }).names,
              ElementsAre("u", "v"));
  EXPECT_THAT(after_time([](int i) { return i > 70; }).names, ElementsAre("u", "v"));
  EXPECT_THAT(Parse(Timed("bit", 200, [](int i) { return i / 4 % 2; })).names,
              ElementsAre("bit", "v"));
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

TEST(TableTest, ChannelsThatStateDifferentRatesMustBePicked) {
  const std::string text = "Delta_X\t0.001\t0.004\t\nX_Value\tA\tB\tComment\n" + Rows("\t$2\t$3");
  EXPECT_THAT(Parse(text).said, testing::ContainsRegex("refused.*1000 Hz.*250 Hz.*--columns"));
  EXPECT_EQ(Parse(text, {.path = "", .columns = {"A"}}).rate, 1000);
  EXPECT_EQ(Parse(text, {.path = "", .columns = {"B"}}).rate, 250);
  EXPECT_EQ(Parse(text, {.path = "", .rate = 5}).values, kBoth);
  EXPECT_EQ(Parse("Sample Rate,1000,Hz,8\nn,a,m,b\n" + Rows("$0,$2,$0,$3")).rate, 1000);
}

TEST(TableTest, ASegmentAtAnotherRateIsRefused) {
  const std::string text = "Delta_X\t0.001\t0.001\nX_Value\tA\tB\n" + Rows("\t$2\t$3");
  EXPECT_THAT(Parse(text + Swap(text, "0.001", "0.002")).said,
              testing::ContainsRegex("refused: line 11 changes the rate.*--rate"));
}

TEST(TableTest, AStartAndARateAboveTheSamplesAreAHeader) {
  const std::string text = Lines("1600000000.000000\n32.000000\n", 40, [](int) { return ""; });
  const Outcome outcome = Parse(text);
  EXPECT_EQ(outcome.values, Levels(40));
  EXPECT_EQ(outcome.rate, 32);
  EXPECT_THAT(outcome.said, HasSubstr("line 1 is taken as the start"));
  EXPECT_EQ(Parse(text, {.path = "", .time = "none"}).values.size(), 42);

  const auto level = [](int i) { return absl::StrCat(Level(i), ", "); };
  EXPECT_EQ(Parse(Lines("1.6e9, 1.6e9\n4.0, 4.0\n", 40, level)).rate, 4);
  EXPECT_EQ(Parse(Lines("1.6e9, 1.6e9\n", 40, level)).values.size(), 80);
}

TEST(TableTest, AFirstRowThatDwarfsTheRestIsNamed) {
  const auto nothing = [](int) { return ""; };
  EXPECT_THAT(Parse(Lines("44100\n", 40, nothing)).said, HasSubstr("line 1 is far above the rest"));
  EXPECT_THAT(Parse(Lines("44\n", 40, nothing)).said, IsEmpty());
}

TEST(TableTest, WholeTimesWithoutAUnitAreMillisecondsUnlessTheyStepAsALogDoes) {
  const auto rate = [](const std::function<double(int)>& time) {
    const Outcome outcome = Parse(Timed("timestamp", 100, time));
    EXPECT_THAT(outcome.said, HasSubstr("is taken as time in"));
    return outcome.rate;
  };
  EXPECT_DOUBLE_EQ(rate([](int i) { return 83456123 + 20 * i; }), 50);
  EXPECT_DOUBLE_EQ(rate([](int i) { return 8 * i; }), 125);
  EXPECT_DOUBLE_EQ(rate([](int i) { return 10 * i; }), 0.1);
  EXPECT_NEAR(rate([](int i) { return 3607 + 120 * i; }), 1 / 120.0, 1e-12);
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
  for (const char* headings : {"I,Q", "ch1_i (V),ch1_q (V)", "Real,Imag", "I0,Q0", "rx1I,rx1Q",
                               "IData,QData", "In-phase,Quadrature"}) {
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
