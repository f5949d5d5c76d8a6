// What CSV files read as.
#include <string>
#include <string_view>

#include "absl/strings/str_cat.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "tests/server/data/test_files.h"

namespace insitu {
namespace {

using std::string_view_literals::operator""sv;
using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsNan;

using CsvTest = FileTest;

TEST_F(CsvTest, InfersEachKind) {
  EXPECT_EQ(ReadCsv("i,f,b,s,d,n\n"
                    "-7,1e3,TRUE,x,1970-01-03,\n"
                    "+2,.5,false,\"y,z\",1969-12-31,NA\n"
                    ",-inf,,,,\n"),
            "i:int64[-7 2 _] f:double[1000 0.5 -inf] b:bool[1 0 _] "
            "s:string[x y,z _] d:date32[day][2 -1 _] n:null[_ _ _]");
}

TEST_F(CsvTest, TimestampsAreMicrosecondsInUtc) {
  EXPECT_EQ(ReadCsv("t\n1970-01-01 00:00:01.5\n1970-01-02\n"
                    "1969-12-31T23:59:59.999999999\n"),
            "t:timestamp[us][1500000 86400000000 -1]");
  EXPECT_EQ(ReadCsv("t\n1970-01-01T01:00:01+01:00\n1970-01-01T00:00:02Z\n"),
            "t:timestamp[us, tz=UTC][1000000 2000000]");
}

TEST_F(CsvTest, DatesInDoubtStayText) {
  EXPECT_EQ(ReadCsv("a,b,c\n01/02/2024,2023-02-30,2024-01-01T10:00Z\n"
                    "03/04/2024,2023-02-28,2024-01-01T10:00\n"),
            "a:string[01/02/2024 03/04/2024] b:string[2023-02-30 2023-02-28] "
            "c:string[2024-01-01T10:00Z 2024-01-01T10:00]");
}

TEST_F(CsvTest, CodesAndLongDigitStringsKeepTheirDigits) {
  EXPECT_EQ(ReadCsv("zip,id,n\n08123,9223372036854775808,9223372036854775807\n"
                    "90210,1,-9223372036854775808\n"),
            "zip:string[08123 90210] id:string[9223372036854775808 1] "
            "n:int64[9223372036854775807 -9223372036854775808]");
  EXPECT_EQ(ReadCsv("x\n100000000000000000000\n0.5\n"), "x:double[1e+20 0.5]");
}

TEST_F(CsvTest, TypesFollowCellsFarDown) {
  const auto dataset = MustOpen({Write(
      "f,s,late\n" + Repeat("12345,12345,\n", 100'000) + "0.5,many,7\n")});
  EXPECT_THAT(dataset->columns(),
              ElementsAre(ColumnSchema{"f", ColumnKind::kFloat, "double"},
                          ColumnSchema{"s", ColumnKind::kString, "string"},
                          ColumnSchema{"late", ColumnKind::kInteger, "int64"}));
  const auto matrix =
      ReadAs<double>(*dataset, {ReadForm::kMatrix, {"late", "f"}});
  ASSERT_EQ(matrix.size(), 200'002);
  EXPECT_THAT(absl::MakeSpan(matrix).last(4),
              ElementsAre(IsNan(), 12345, 7, 0.5));
}

TEST_F(CsvTest, HeaderAloneIsAnEmptyDataset) {
  EXPECT_EQ(ReadCsv("a,b"), "a:null[] b:null[]");
}

TEST_F(CsvTest, UsualMissingSpellingsAreTextInTextColumns) {
  EXPECT_EQ(ReadCsv("country,x\nNA,NA\nFR,n/a\nNULL,.\nDE,NaN\nUK,1\n"),
            "country:string[NA FR NULL DE UK] x:int64[_ _ _ _ 1]");
}

TEST_F(CsvTest, MissingCodesApplyByColumnAndByValue) {
  EXPECT_EQ(ReadCsv("a,b,c,d\n0.0,0,?,1900-01-01\n?,?,NA,1970-01-02\n5,1,x,?\n",
                    {.missing = {{"a", {"0"}},
                                 {"c", {"NA"}},
                                 {"d", {"1900-01-01"}},
                                 {"*", {"?"}}}}),
            "a:int64[_ _ 5] b:int64[0 _ 1] c:string[_ _ x] "
            "d:date32[day][_ 1 _]");
  EXPECT_EQ(ReadCsv("a;b\n-99,50;x\n1,5;y\n", {.missing = {{"a", {"-99.5"}}}}),
            "a:double[_ 1.5] b:string[x y]");
}

TEST_F(CsvTest, DeclaredNamesMakeTheFirstRowData) {
  EXPECT_EQ(ReadCsv("1;2,5\n3;4\n", {.columns = {"a", "b"}}),
            "a:int64[1 3] b:double[2.5 4]");
  EXPECT_EQ(ReadCsv(",2019\n0,5\n", {.columns = {"a", "b"}, .skip_rows = 1}),
            "a:int64[0] b:int64[5]");
}

TEST_F(CsvTest, FilesAsPeopleSaveThemReadLikeTheCleanOne) {
  constexpr std::string_view kClean = "a:double[1.5 -1200] b:string[é y]";
  for (const std::string_view file : {
           "a,b\n1.5,é\n-1200,y"sv,
           "\ufeffa,b\r\n1.5,é\r\n-1200,y\r\n\x1a"sv,
           "a,b\r1.5,é\r-1200,y\r"sv,
           "a\tb\n1.5\té\n\u22121200\ty\n"sv,
           "a|b\n1.5|é\n-1'200|y\n"sv,
           "a;b\n1,5;é\n-1.200,0;y\n"sv,
           "a,b\n1.5,é\n\"-1,200\",y\n"sv,
           "sep=:\na:b\n1.5:é\n-1200:y\n"sv,
           "\n,\na,b\n\n1.5,é\n , \n   \n-1200,y\n,\n,,,\n\n"sv,
           " a , \"b\"\n 1.5\u00a0, é\n\" -1200\", \"y\"\n"sv,
           "a,b,\n1.5,é,\n-1200,y,\n"sv,
           "a,b\n1.5,é,\n-1200,y,\n"sv,
           "a,b,\n1.5,é\n-1200,y\n"sv,
           ",a,b\n,1.5,é\n,-1200,y\n"sv,
           "Export\na,b\n1.5,é\n-1200,y\n"sv,
           "Export;\nWard 7;\n;\na;b\n1,5;é\n-1200;y\n"sv,
           "Export, 2024\n\na\tb\n1.5\té\n-1200\ty\n"sv,
       }) {
    EXPECT_EQ(ReadCsv(file), kClean) << file;
  }
  EXPECT_EQ(ReadCsv("a,b\n1.5,\xe9\n-1200,y\n", {.encoding = "windows-1252"}),
            kClean);
  EXPECT_EQ(ReadCsv("\"Export\n\na,b\n1.5,é\n-1200,y\n", {.skip_rows = 1}),
            kClean);
  EXPECT_EQ(ReadCsv("a b\n1.5 é\n-1200 y\n", {.delimiter = " "}), kClean);
}

TEST_F(CsvTest, Utf16IsKnownByItsMarkAndMaySplitAnywhere) {
  EXPECT_EQ(ReadCsv("\xfe\xff\0a\0\n\0\xe9"sv), "a:string[é]");
  // Rows of six bytes, so that some chunk ends inside a surrogate pair.
  const auto dataset =
      MustOpen({Write(absl::StrCat("\xff\xfe"
                                   "a\0\n\0"sv,
                                   Repeat("\x3d\xd8\0\xde\n\0"sv, 300'000)))});
  EXPECT_EQ(ReadAs<std::string>(*dataset, {ReadForm::kStrings, {"a"}}),
            std::vector<std::string>(300'000, "\U0001F600"));
}

TEST_F(CsvTest, GzipIsKnownByItsContent) {
  // printf 'a,b\n1,2\n' | gzip -n
  constexpr std::string_view kGzip =
      "\x1f\x8b\x08\x00\x00\x00\x00\x00\x00\x03\x4b\xd4\x49\xe2\x32\xd4\x31\xe2\x02\x00\x7b\x07\x97\x0a\x08\x00\x00\x00"sv;
  EXPECT_EQ(ReadCsv(kGzip), "a:int64[1] b:int64[2]");
  EXPECT_THAT(ReadCsv(kGzip.substr(0, 15)), HasSubstr("truncated"));
}

TEST_F(CsvTest, QuotedLineBreaksSurviveBlockBoundaries) {
  const auto dataset = MustOpen(
      {Write("n,s\r\n" + Repeat("1,\"a,\r\n\"\"b\"\"\"\r\n", 100'000))});
  EXPECT_EQ(ReadAs<std::string>(*dataset, {ReadForm::kStrings, {"s"}}),
            std::vector<std::string>(100'000, "a,\r\n\"b\""));
}

TEST_F(CsvTest, ACellMayBeLongerThanABlock) {
  const std::string cell(2 << 20, 'x');
  EXPECT_TRUE(ReadCsv("n;s\n1;" + cell + "\n") ==
              "n:int64[1] s:string[" + cell + "]");
}

TEST_F(CsvTest, BlankLinesOfOneColumnAreMissingCellsExceptAtTheEnd) {
  EXPECT_EQ(ReadCsv("a\n1\n\n2\n\n\n"), "a:int64[1 _ 2]");
  EXPECT_EQ(ReadCsv("a\n1\n\"\"\n"), "a:int64[1 _]");
  // Rows of three bytes, so that some chunk ends between CR and LF.
  EXPECT_EQ(MustOpen({Write("a\r\n" + Repeat("1\r\n", 600'000))})->rows(),
            600'000);
}

TEST_F(CsvTest, AnAmbiguousDecimalMarkIsNotGuessed) {
  for (const std::string_view file :
       {"a;b\n1.234;x\n", "a;b\n1,234;x\n", "a,b\n\"1,234\",x\n",
        "a,b\n\"1,2\",x\n", "a;b\n1.5;2,5\n"}) {
    EXPECT_THAT(ReadCsv(file), AllOf(HasSubstr("`a`"), HasSubstr("`decimal`")))
        << file;
  }
  EXPECT_EQ(ReadCsv("a;b\n1.234;1,234\n", {.decimal = ","}),
            "a:int64[1234] b:double[1.234]");
  EXPECT_EQ(ReadCsv("a;b\n1.234;1,234\n", {.decimal = "."}),
            "a:double[1.234] b:int64[1234]");
}

TEST_F(CsvTest, OtherNumbersSettleTheDecimalMark) {
  EXPECT_EQ(ReadCsv("a;b\n1,234;0,5\n"), "a:double[1.234] b:double[0.5]");
  EXPECT_EQ(ReadCsv("a,b\n1.234,x\n"), "a:double[1.234] b:string[x]");
  EXPECT_EQ(ReadCsv("a,b\n0.5,\"1,2\"\n"), "a:double[0.5] b:string[1,2]");
}

TEST_F(CsvTest, AnOrdinaryRowMayBeCalledTotal) {
  EXPECT_EQ(ReadCsv("surgery,age\nPartial,60\nTotal,71\n"),
            "surgery:string[Partial Total] age:int64[60 71]");
}

TEST_F(CsvTest, NamesMayResembleValues) {
  EXPECT_EQ(ReadCsv("Na,inf,smoker,x1,PAR1\n1,2,smoker,3,4\n"),
            "Na:int64[1] inf:int64[2] smoker:string[smoker] x1:int64[3] "
            "PAR1:int64[4]");
  EXPECT_EQ(ReadCsv("PAR1\n1\n"), "PAR1:int64[1]");
}

}  // namespace
}  // namespace insitu
