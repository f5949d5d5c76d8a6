// CSV files that are refused, and what is said about them.
#include <string>
#include <string_view>

#include "absl/log/log_entry.h"
#include "absl/log/log_sink.h"
#include "absl/log/log_sink_registry.h"
#include "absl/strings/str_cat.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "tests/server/data/test_files.h"

namespace insitu {
namespace {

using std::string_view_literals::operator""sv;
using testing::AllOf;
using testing::ContainsRegex;
using testing::HasSubstr;
using testing::Not;
using testing::StartsWith;

// The files' cells hold the secrets Mallory and 73519284.
class CsvRefusalTest : public FileTest, public absl::LogSink {
 protected:
  CsvRefusalTest() { absl::AddLogSink(this); }
  ~CsvRefusalTest() override { absl::RemoveLogSink(this); }

  void Send(const absl::LogEntry& entry) override {
    absl::StrAppend(&log_, entry.text_message(), "\n");
  }

  // Checks what holds for every refusal, and returns the message.
  std::string Refusal(std::string_view file, DatasetOptions options = {}) {
    log_.clear();
    const std::string status = ReadCsv(file, std::move(options));
    EXPECT_THAT(status, StartsWith("FAILED_PRECONDITION"));
    EXPECT_THAT(status,
                Not(ContainsRegex("Mallory|73519284|insitu|table.csv")));
    EXPECT_THAT(log_, HasSubstr((folder() / "table.csv").string()));
    EXPECT_THAT(log_, Not(ContainsRegex("Mallory|73519284")));
    return status;
  }

  const std::string& log() const { return log_; }

 private:
  std::string log_;
};

TEST_F(CsvRefusalTest, RaggedRowsHaveTheirLineInTheLogOnly) {
  for (const std::string_view row : {"Mallory\n", "Mallory,73519284,1\n"}) {
    EXPECT_THAT(
        Refusal(absl::StrCat("a,b\n", Repeat("\"x\ny\",1\r\n", 70'000), row)),
        AllOf(HasSubstr("ragged"), Not(ContainsRegex("[0-9]"))));
    EXPECT_THAT(log(), HasSubstr("table.csv:140002: "));
  }
}

TEST_F(CsvRefusalTest, AFirstRowOfDataIsNotTakenForNames) {
  for (const std::string_view file :
       {"Mallory,73519284\nBob,2\n", "Mallory;1,5\nBob;2\n",
        "Mallory,31.12.1980\nBob,01.01.1990\n", "Mallory,true\nBob,false\n",
        "Mallory,NA\nBob,2\n", "Mallory,m@example.org\nBob,b@example.org\n",
        "Mallory,F\nBob,M\nEve,F\n", "P017,Mallory\nP018,Bob\n",
        "Mallory 73519284\nBob 2\n"}) {
    EXPECT_THAT(Refusal(file),
                AllOf(HasSubstr("looks like data"), HasSubstr("`columns`")))
        << file;
  }
}

TEST_F(CsvRefusalTest, NamesMustBeDistinctAndNotEmpty) {
  EXPECT_THAT(Refusal("Mallory,b, Mallory\n1,2,3\n"),
              HasSubstr("columns 1 and 3 have duplicate names"));
  EXPECT_THAT(Refusal("Mallory,,c\n1,73519284,3\n"),
              HasSubstr("column 2 has values but an empty name"));
  EXPECT_THAT(Refusal("a,b\n1,2,\n3,4,Mallory\n"), HasSubstr("empty name"));
  EXPECT_THAT(Refusal("1,2\n", {.columns = {"a", "a"}}),
              HasSubstr("duplicate"));
  EXPECT_THAT(Refusal("1,2\n", {.columns = {"a", "\xff"}}), HasSubstr("UTF-8"));
}

TEST_F(CsvRefusalTest, OnlyARowIndexMayLackAName) {
  EXPECT_EQ(ReadCsv("\"\",\"a\"\n\"1\",63\n\"2\",NA\n"), "a:int64[63 _]");
  EXPECT_EQ(ReadCsv(";a;b\n7;0,5;x\n2;1;y\n"), "a:double[0.5 1] b:string[x y]");
  EXPECT_THAT(Refusal(",a\n1,2\nMallory,3\n"), HasSubstr("empty name"));
  EXPECT_THAT(Refusal(",a,b\n,years,kg\n0,1,2\n"), HasSubstr("`unit_rows: 1`"));
  EXPECT_THAT(Refusal(",,Mallory\n1,2,3\n"), HasSubstr("empty name"));
}

TEST_F(CsvRefusalTest, ADeclaredMissingCellShowsThatThereIsNoHeader) {
  EXPECT_THAT(Refusal("Mallory,unk\nBob,23\n", {.missing = {{"*", {"unk"}}}}),
              HasSubstr("looks like data"));
}

TEST_F(CsvRefusalTest, DeclaredNamesMustFitTheRows) {
  EXPECT_THAT(Refusal("Mallory,2,3\n", {.columns = {"a", "b"}}),
              HasSubstr("`columns` has 2 names"));
  EXPECT_THAT(Refusal("A,B\nMallory,2\n", {.columns = {"a", "b"}}),
              HasSubstr("`skip_rows`"));
}

TEST_F(CsvRefusalTest, TitlesInDoubtPointToSkipRows) {
  for (const std::string_view file :
       {"Mallory;;\na;b;c\n", "name\nMallory, Ann\nBob, Eve\n",
        "Export\nMallory,73519284\nBob,2\n",
        "Mallory,,Lab,\na,b,c,d\n1,2,3,4\n"}) {
    EXPECT_THAT(Refusal(file), HasSubstr("`skip_rows`")) << file;
  }
}

TEST_F(CsvRefusalTest, ARowOfUnitsIsNeitherCountedNorDroppedUnasked) {
  constexpr std::string_view kFile = "id,a,b\n,years,kg\nMallory,1,2\n";
  EXPECT_THAT(Refusal(kFile), HasSubstr("`unit_rows: 1`"));
  EXPECT_THAT(Refusal("id,a\n,(kg)\nMallory,1\n"), HasSubstr("`unit_rows: 1`"));
  EXPECT_EQ(ReadCsv(kFile, {.unit_rows = 1}),
            "id:string[Mallory] a:int64[1] b:int64[2]");
  EXPECT_EQ(ReadCsv(kFile, {.missing = {{"*", {"years", "kg"}}}}),
            "id:string[_ Mallory] a:int64[_ 1] b:int64[_ 2]");
  EXPECT_THAT(Refusal(kFile, {.unit_rows = 2}), HasSubstr("would drop"));
  for (const std::string_view cell : {"001", "01.02.2024", "01feb2024"}) {
    EXPECT_THAT(Refusal(absl::StrCat("a,b\n", cell, ",\nMallory,5\n"),
                        {.unit_rows = 1}),
                HasSubstr("would drop"))
        << cell;
  }
}

TEST_F(CsvRefusalTest, RowsThatAreNotRecordsAreNotCounted) {
  EXPECT_THAT(Refusal("name,x\nMallory,1.5\nBob,2\nTotal,3.5\n"),
              HasSubstr("row of totals"));
  EXPECT_THAT(log(), HasSubstr("table.csv:4: "));
  EXPECT_THAT(Refusal("id,x\nA,1\nB,\n,\nSource: Mallory,\n"),
              HasSubstr("note"));
  EXPECT_THAT(log(), HasSubstr("table.csv:5: "));
  EXPECT_THAT(Refusal(",id,x\n,1,2\n,Source: Mallory,\n"), HasSubstr("note"));
  EXPECT_EQ(ReadCsv("name,x\nAnn Lee,1\nBob Lee,\n"),
            "name:string[Ann Lee Bob Lee] x:int64[1 _]");
  EXPECT_THAT(Refusal("a,b\n-,-\n73519284,2\n"), HasSubstr("`unit_rows: 1`"));
  EXPECT_THAT(Refusal("a,b\n73519284,2\na,b\n3,4\n"), HasSubstr("repeated"));
}

TEST_F(CsvRefusalTest, AnOpenQuoteDoesNotSwallowRows) {
  for (const std::string_view rows :
       {"2,\"Mallory\n3,Bob\n", "2,\"Mallory\n3,\"Bob\n4,Eve\n"}) {
    EXPECT_THAT(Refusal(absl::StrCat("a,b\n1,x\n", rows)), HasSubstr("quote"));
    EXPECT_THAT(log(), HasSubstr("table.csv:3: "));
  }
  EXPECT_THAT(Refusal("\"Mallory,b\n1,2\n"), HasSubstr("quote"));
}

TEST_F(CsvRefusalTest, BytesThatAreNotTextPointToEncoding) {
  EXPECT_THAT(Refusal("a,b\n1,x\n2,Mallory\xe9\n"), HasSubstr("`encoding`"));
  EXPECT_THAT(log(), HasSubstr("table.csv:3: "));
  EXPECT_THAT(Refusal("Mallory\xe9,b\n1,2\n"), HasSubstr("`encoding`"));
  EXPECT_THAT(Refusal("a\0\n\0"sv), HasSubstr("`encoding`"));
  EXPECT_THAT(Refusal("\xff\xfe"
                      "a\0\n"sv),
              HasSubstr("`encoding`"));
  EXPECT_THAT(Refusal("a\nMallory\xe9\n", {.encoding = "ASCII"}),
              HasSubstr("`encoding`"));
}

TEST_F(CsvRefusalTest, TwoDelimitersThatFitAreAmbiguous) {
  constexpr std::string_view kFile = "name;weight, kg\nMallory;71,5\n";
  EXPECT_THAT(Refusal(kFile), HasSubstr("`delimiter`"));
  EXPECT_EQ(ReadCsv(kFile, {.delimiter = ";"}),
            "name:string[Mallory] weight, kg:double[71.5]");
}

TEST_F(CsvRefusalTest, FilesWithoutRowsOrHeaderAreEmpty) {
  for (const std::string_view file : {"", "\n\r\n", "\ufeff", ",,\n"}) {
    EXPECT_THAT(Refusal(file), HasSubstr("empty"));
  }
  EXPECT_THAT(Refusal("a\nMallory\n", {.skip_rows = 9}),
              HasSubstr("empty after `skip_rows`"));
}

TEST_F(CsvRefusalTest, AnAbsurdWidthIsRefused) {
  EXPECT_THAT(Refusal("Mallory" + Repeat(",", 1'000'000)),
              HasSubstr("over 1000000 columns"));
}

TEST_F(CsvRefusalTest, WrongSettingsAreNamed) {
  constexpr std::string_view kFile = "a,b\nMallory,73519284\n";
  EXPECT_THAT(Refusal(kFile, {.format = "xlsx"}), HasSubstr("`format`"));
  EXPECT_THAT(Refusal(kFile, {.format = "parquet"}), HasSubstr("not Parquet"));
  EXPECT_THAT(Refusal(kFile, {.missing = {{"c", {"0"}}}}),
              HasSubstr("`missing` names the column `c`"));
  EXPECT_THAT(Refusal(kFile, {.delimiter = ";;"}), HasSubstr("`delimiter`"));
  EXPECT_THAT(Refusal(kFile, {.decimal = "x"}), HasSubstr("`decimal`"));
  EXPECT_THAT(Refusal(kFile, {.encoding = "runes"}), HasSubstr("`encoding`"));
  EXPECT_THAT(Refusal(kFile, {.skip_rows = -1}), HasSubstr("`skip_rows`"));
}

TEST_F(CsvRefusalTest, AStrayWordAmongNumbersIsLoggedByLine) {
  const auto dataset = MustOpen({Write("a,b\n73519284,1\n\nMallory,2\n")});
  EXPECT_EQ(dataset->Read({{ReadForm::kVector, {"a"}}}).status().message(),
            "column `a` holds text (string) and cannot be read as numbers");
  EXPECT_THAT(
      log(), AllOf(HasSubstr("table.csv:4: column `a`"), HasSubstr("`missing`"),
                   Not(ContainsRegex("Mallory|73519284"))));
}

}  // namespace
}  // namespace insitu
