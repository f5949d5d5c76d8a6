// What `rename`, `codes`, `dates`, `types` and `units` make of a file.
#include <string>
#include <string_view>

#include "absl/strings/str_cat.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "server/data/data_report.h"
#include "tests/server/data/test_files.h"

namespace insitu {
namespace {

using enum ColumnKind;
using testing::AllOf;
using testing::ContainsRegex;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;

using HarmonisingTest = FileTest;

TEST_F(HarmonisingTest, OtherSettingsUseTheNewNames) {
  EXPECT_EQ(
      ReadCsv("Blood Pressure,a,b\n0,1,2\n120,3,4\n",
              {.missing = {{"bp", {"0"}}},
               .hidden_columns = {"a"},
               .rename = {{"blood_pressure", "bp"}, {"a", "b"}, {"b", "a"}}}),
      "bp:int64[_ 120] b:int64[1 3]");
  EXPECT_THAT(
      ReadCsv("a\n1\n", {.missing = {{"a", {"0"}}}, .rename = {{"a", "b"}}}),
      HasSubstr("new name"));
  EXPECT_THAT(ReadCsv("a,b\n1,2\n", {.rename = {{"a", "b"}}}),
              AllOf(HasSubstr("duplicate"), HasSubstr("`rename`")));
}

TEST_F(HarmonisingTest, AColumnHiddenByItsOldNameIsNotServed) {
  EXPECT_THAT(ReadCsv("id,x\n1,2\n",
                      {.hidden_columns = {"id"}, .rename = {{"id", "n"}}}),
              HasSubstr("cannot be served"));
}

TEST_F(HarmonisingTest, NoColumnStandsInForAHiddenOne) {
  EXPECT_THAT(ReadCsv("t,T,x\n1,2,3\n", {.hidden_columns = {"t"}}),
              HasSubstr("cannot be served"));
  EXPECT_EQ(ReadCsv("t,T,x\n1,2,3\n", {.hidden_columns = {"t", "T"}}),
            "x:int64[3]");
  EXPECT_EQ(ReadCsv("t,T\n1,2\n",
                    {.hidden_columns = {"t"}, .rename = {{"T", "heat"}}}),
            "heat:int64[2]");
}

TEST_F(HarmonisingTest, AKeyMustNameOneColumn) {
  EXPECT_THAT(ReadCsv("Ab,aB\n1,2\n", {.units = {{"ab", {2}}}}),
              HasSubstr("`units` names the column `ab`"));
  EXPECT_THAT(ReadCsv("a\n1\n", {.units = {{"a", {2}}, {"A", {3}}}}),
              HasSubstr("twice"));
  EXPECT_EQ(ReadCsv("t,T\n1,1\n", {.units = {{"T", {2}}}}),
            "t:int64[1] T:double[2]");
  EXPECT_THAT(
      ReadCsv("t,T\n1,1\n", {.rename = {{"T", "heat"}}, .units = {{"T", {2}}}}),
      HasSubstr("write `heat` or `t`"));
}

TEST_F(HarmonisingTest, UnitsApplyAfterMissingCodes) {
  EXPECT_EQ(ReadCsv("c,n\n100,0\n0,0\n-40,\n",
                    {.missing = {{"*", {"0"}}},
                     .units = {{"c", {1.8, 32}}, {"n", {2}}}}),
            "c:double[212 _ -40] n:null[_ _ _]");
  EXPECT_THAT(ReadCsv("c\n1\nhigh\n", {.units = {{"c", {2}}}}),
              HasSubstr("`units` needs numbers"));
}

TEST_F(HarmonisingTest, CodesMatchBySpellingAndThenByValue) {
  EXPECT_EQ(
      ReadCsv(
          "a;b;c;x\n1,0;M;01;0,5\n2;NA;1;1\n9,0;U;?;1\nNA; F ;01;1\n",
          {.missing = {{"a", {"9"}}, {"*", {"?"}}},
           .codes = {{"a", {{"1", "male"}, {"2", "female"}}},
                     {"b", {{"M", "0"}, {"F", "1"}, {"U", {}}, {"NA", "2"}}},
                     {"c", {{"01", "true"}, {"1", "false"}}}}}),
      "a:string[male female _ _] b:int64[0 2 _ 1] c:bool[1 0 _ 1] "
      "x:double[0.5 1 1 1]");
}

TEST_F(HarmonisingTest, CodesOfOneValueMustBeSpelledOut) {
  const DatasetOptions options = {
      .codes = {{"icd", {{"250.1", "a"}, {"250.10", "b"}}}}};
  EXPECT_EQ(ReadCsv("icd\n250.10\n250.1\n", options), "icd:string[b a]");
  EXPECT_THAT(ReadCsv("icd\n250.100\n", options), HasSubstr("does not list"));
}

TEST_F(HarmonisingTest, TypesDecideWhatCodesStandFor) {
  const Codes codes = {{"x", "1"}, {"y", "2"}};
  EXPECT_EQ(ReadCsv("a\nx\ny\n",
                    {.codes = {{"a", codes}}, .types = {{"a", kString}}}),
            "a:string[1 2]");
  EXPECT_THAT(
      ReadCsv("a\nx\n", {.codes = {{"a", codes}}, .types = {{"a", kBool}}}),
      HasSubstr("not of its type"));
}

TEST_F(HarmonisingTest, DeclaredTypesOverrideWhatCellsLookLike) {
  EXPECT_EQ(ReadCsv("icd;n;x;b;d\n250.10;007;01,5;1;1970-01-02 00:00:00\n"
                    "401.9;63,0;2;FALSE;NA\n",
                    {.types = {{"icd", kString},
                               {"n", kInteger},
                               {"x", kFloat},
                               {"b", kBool},
                               {"d", kDate}}}),
            "icd:string[250.10 401.9] n:int64[7 63] x:double[1.5 2] "
            "b:bool[1 0] d:date32[day][1 _]");
  EXPECT_THAT(ReadCsv("a;b\n007;x\n1.234;y\n", {.types = {{"a", kFloat}}}),
              HasSubstr("ambiguous"));
}

TEST_F(HarmonisingTest, NoDeclaredTypeLosesPartOfACell) {
  for (const auto& [cell, type] : {std::pair{"1.5", kInteger},
                                   {"1e300", kInteger},
                                   {"9223372036854775808", kInteger},
                                   {"2", kBool},
                                   {"1970-01-02 08:00:00", kDate},
                                   {"45322", kDate},
                                   {"<0.5", kFloat}}) {
    EXPECT_THAT(
        ReadCsv(absl::StrCat("a\n", cell, "\n"), {.types = {{"a", type}}}),
        HasSubstr("that `types` declares"))
        << cell;
  }
}

// The expected days and microseconds are Python's.
TEST_F(HarmonisingTest, DatesFollowTheirDeclaredFormat) {
  const auto read = [&](std::string_view cell, const std::string& format) {
    return ReadCsv(absl::StrCat("d;n\n", cell, ";1\n"),
                   {.missing = {{"d", {"1900-01-01"}}},
                    .hidden_columns = {"n"},
                    .dates = {{"d", format}}});
  };
  for (const auto& [cell, format] : {std::pair{"01/02/2024", "%d/%m/%Y"},
                                     {"2/1/2024", "%m/%d/%Y"},
                                     {"1.2.24", "%d.%m.%y"},
                                     {"20240201", "%Y%m%d"},
                                     {"01FEB2024", "%d%b%Y"},
                                     {"February 1, 2024", "%B %d, %Y"},
                                     {"2024-01-02", "%Y-%d-%m"},
                                     {"45323", "excel"}}) {
    EXPECT_EQ(read(cell, format), "d:date32[day][19754]") << cell;
  }
  EXPECT_EQ(read("31.12.1969", "%d.%m.%Y"), "d:date32[day][-1]");
  EXPECT_EQ(read("01.01.1900", "%d.%m.%Y"), "d:date32[day][_]");
  EXPECT_EQ(read("1/1/1970 1:00:00.5 PM", "%m/%d/%Y %I:%M:%S %p"),
            "d:timestamp[us][46800500000]");
  EXPECT_EQ(read("1.1.1970 01:01 +01:00", "%d.%m.%Y %H:%M %z"),
            "d:timestamp[us, tz=UTC][60000000]");
}

TEST_F(HarmonisingTest, ADateThatDoesNotFitItsFormatIsRefused) {
  for (const std::string_view cell :
       {"01/13/2024", "30/02/2024", "01/02/24", "01/02/2024 10:00",
        "2024-02-01", "infinite-future"}) {
    EXPECT_THAT(ReadCsv(absl::StrCat("d\n", cell, "\n"),
                        {.dates = {{"d", "%d/%m/%Y"}}}),
                HasSubstr("order of day and month"))
        << cell;
  }
  for (const std::string format :
       {"DD/MM/YYYY", "%m/%Y", "%d/%M/%Y", "%d/%m/%Y %I:%M", "%d/%m/%Y%"}) {
    EXPECT_THAT(ReadCsv("d\n01/02/2024\n", {.dates = {{"d", format}}}),
                HasSubstr("must be `excel`"))
        << format;
  }
}

TEST_F(HarmonisingTest, ADateWithoutSeparatorsNeedsAllItsDigits) {
  const auto read = [&](std::string_view cell, const std::string& format) {
    return ReadCsv(absl::StrCat("d\n", cell, "\n"), {.dates = {{"d", format}}});
  };
  for (const auto& [cell, format] : {std::pair{"10124", "%d%m%y"},
                                     {"50101", "%y%m%d"},
                                     {"2024111", "%Y%m%d"},
                                     {"1.2.4", "%d.%m.%y"},
                                     {"1.2.2024 130", "%d.%m.%Y %H%M"}}) {
    EXPECT_THAT(read(cell, format), HasSubstr("leading zeros")) << cell;
  }
  EXPECT_EQ(read("010224", "%d%m%y"), "d:date32[day][19754]");
  EXPECT_EQ(read("1feb24", "%d%b%y"), "d:date32[day][19754]");
  EXPECT_EQ(read("19700101000001.5", "%Y%m%d%H%M%S"),
            "d:timestamp[us][1500000]");
}

TEST_F(HarmonisingTest, ATypeAppliesAfterTheFormatOfDates) {
  const DatasetOptions options = {.dates = {{"d", "%m/%d/%Y %H:%M"}},
                                  .types = {{"d", kDate}}};
  EXPECT_EQ(ReadCsv("d\n2/1/2024 0:00\n", options), "d:date32[day][19754]");
  EXPECT_THAT(ReadCsv("d\n2/1/2024 8:00\n", options), HasSubstr("time of day"));
  EXPECT_EQ(ReadCsv("d\n2.1.1970\n", {.dates = {{"d", "%d.%m.%Y"}},
                                      .types = {{"d", kTimestamp}}}),
            "d:timestamp[us][86400000000]");
}

TEST_F(HarmonisingTest, DeclaredWordsAreNeitherUnitsNorNotes) {
  EXPECT_EQ(ReadCsv("A,b\nV45,E88\n250.10,401\n",
                    {.rename = {{"A", "icd"}},
                     .types = {{"icd", kString}, {"b", kString}}}),
            "icd:string[V45 250.10] b:string[E88 401]");
  constexpr std::string_view kFile = "ward,n\neye,1\nnot known,\n";
  EXPECT_THAT(ReadCsv(kFile), HasSubstr("`types`"));
  EXPECT_EQ(ReadCsv(kFile, {.types = {{"ward", kString}}}),
            "ward:string[eye not known] n:int64[1 _]");
  EXPECT_EQ(ReadCsv(kFile, {.missing = {{"ward", {"not known"}}}}),
            "ward:string[eye _] n:int64[1 _]");
}

TEST_F(HarmonisingTest, TheOperatorIsWarnedOfWhatWasInDoubt) {
  for (const auto& [file, words] :
       {std::pair{"name,n\nAnn Lee,1\nSource: the ward,\n",
                  "counts as a record"},
        {"a;b\n70,5;1.020\n", "`b`, points are read as separators"},
        {",a\n0,5\n", "row index"},
        {"d,n\n01feb2024,1\n", "`%d%b%Y`"}}) {
    const DataReport report = InspectDataset({.path = Write(file)});
    ASSERT_EQ(report.warnings.size(), 1) << file;
    EXPECT_THAT(report.warnings[0].text, HasSubstr(words));
  }
}

TEST_F(HarmonisingTest, AStrayWordDoesNotGetDecimalCommasBlamed) {
  const DataReport report = InspectDataset(
      {.path = Write("a;b\n1;5,2\n2;none\n3;4,8\n"), .types = {{"b", kFloat}}});
  ASSERT_EQ(report.errors.size(), 1);
  EXPECT_EQ(report.errors[0].place.line, 3);
}

TEST_F(HarmonisingTest, TheOperatorLearnsLinesAndTheAnalystNothing) {
  const DatasetOptions options = {
      .path = Write("a,b\n" + Repeat("1,\"x\ny\"\n\n", 50'000) +
                    "Mallory,z\n1,z\n73519284,z\n"),
      .codes = {{"a", {{"1", "one"}}}}};
  EXPECT_THAT(Describe(options),
              AllOf(HasSubstr("`codes` does not list"),
                    Not(ContainsRegex("Mallory|[0-9]|table.csv|insitu/"))));
  std::vector<int64_t> lines;
  for (const Finding& error : InspectDataset(options).errors) {
    lines.push_back(error.place.line);
  }
  EXPECT_THAT(lines, ElementsAre(150'002, 150'004));
}

}  // namespace
}  // namespace insitu
