// Files that other people wrote, against what their sources say of them.
#include <algorithm>
#include <cmath>
#include <string>
#include <tuple>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "tests/server/data/test_files.h"

namespace insitu {
namespace {

using testing::HasSubstr;

class SharedDataTest : public testing::Test {
 protected:
  void SetUp() override {
    if (!std::filesystem::is_directory(INSITU_SHARED_DATA)) {
      GTEST_SKIP() << INSITU_SHARED_DATA " is absent";
    }
  }

  static std::filesystem::path PathOf(std::string_view name) {
    return std::filesystem::path(INSITU_SHARED_DATA) / name;
  }
};

int64_t CompleteRows(const Dataset& dataset, std::vector<std::string> columns) {
  return std::ranges::count(
      ReadAs<bool>(dataset, {ReadForm::kComplete, std::move(columns)}), true);
}

TEST_F(SharedDataTest, CsvSpectrumHasTheCellsOfItsJsonFiles) {
  const auto read = [](std::string_view name) {
    return Describe(
        {PathOf(absl::StrCat("csv/csv-spectrum/csvs/", name, ".csv"))});
  };
  for (const std::string crlf : {"", "_crlf"}) {
    EXPECT_EQ(read("simple" + crlf), "a:int64[1] b:int64[2] c:int64[3]");
    EXPECT_EQ(read("empty" + crlf), "a:int64[1 2] b:int64[_ 3] c:int64[_ 4]");
    EXPECT_EQ(read("newlines" + crlf),
              absl::StrCat("a:string[1 Once upon ", crlf.empty() ? "" : "\r",
                           "\na time 7] b:int64[2 5 8] c:int64[3 6 9]"));
  }
  EXPECT_THAT(read("comma_in_quotes"),
              HasSubstr("city:string[Anytown, WW] zip:string[08123]"));
  EXPECT_THAT(read("escaped_quotes"), HasSubstr("b:string[ha \"ha\" ha 4]"));
  EXPECT_THAT(read("quotes_and_newlines"), HasSubstr("[ha \n\"ha\" \nha 4]"));
  EXPECT_THAT(read("json"), HasSubstr(R"([{"type": "Point", "coordinates")"));
  EXPECT_THAT(read("utf8"), HasSubstr("c:string[3 ʤ]"));
}

TEST_F(SharedDataTest, DeltaEncodedParquetEqualsItsCsvFile) {
  // The Parquet file stores the digits of one column as text.
  EXPECT_EQ(
      absl::StrReplaceAll(
          Describe({PathOf("parquet/delta_encoding_optional_column.parquet")}),
          {{"review_date:string", "review_date:int64"}}),
      Describe({PathOf("parquet/delta_encoding_optional_column_expect.csv")}));
  EXPECT_EQ(MustOpen({PathOf("parquet/delta_encoding_optional_column.parquet")})
                ->rows(),
            100);
}

TEST_F(SharedDataTest, DecimalsOfEachPhysicalTypeCountFromOneToTwentyFour) {
  for (const char* type : {"int32", "int64", "byte_array", "fixed_length"}) {
    EXPECT_THAT(
        Describe({PathOf(absl::StrCat("parquet/", type, "_decimal.parquet"))}),
        HasSubstr("[1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 "
                  "23 24]"));
  }
}

// The expected values are pyarrow's.
TEST_F(SharedDataTest, ParquetFilesOfOtherWritersRead) {
  const auto read = [](std::string_view name) {
    return Describe({PathOf(absl::StrCat("parquet/", name, ".parquet"))});
  };
  EXPECT_THAT(read("alltypes_plain"), HasSubstr("id:int32[4 5 6 7 2 3 0 1]"));
  EXPECT_THAT(read("alltypes_plain.snappy"), HasSubstr(":double[0 10.1]"));
  EXPECT_THAT(read("alltypes_dictionary"),
              HasSubstr(":timestamp[ns][1230768000000000 1230768060000000]"));
  EXPECT_THAT(read("datapage_v2.snappy"),
              HasSubstr("a:string[abc abc abc _ abc] b:int32[1 2 3 4 5]"));
  EXPECT_THAT(read("nulls.snappy"), HasSubstr("[unsupported]"));
  EXPECT_EQ(
      CompleteRows(*MustOpen({PathOf("parquet/int32_with_null_pages.parquet")}),
                   {"int32_field"}),
      725);
}

TEST_F(SharedDataTest, HeartFilesReadWithNamesAndMissingCodes) {
  const std::vector<std::string> names = {
      "age",     "sex",   "cp",      "trestbps", "chol", "fbs",  "restecg",
      "thalach", "exang", "oldpeak", "slope",    "ca",   "thal", "num"};
  // Missing cells are the question marks and the cholesterols of 0.
  for (const auto& [site, rows, missing] : {std::tuple{"cleveland", 303, 6},
                                            {"hungarian", 294, 782},
                                            {"switzerland", 123, 273 + 123},
                                            {"va", 200, 698 + 49}}) {
    const auto path = PathOf(absl::StrCat("heart/processed.", site, ".data"));
    EXPECT_THAT(Describe({path}), HasSubstr("`columns`"));
    const auto dataset = MustOpen({.path = path,
                                   .columns = names,
                                   .missing = {{"chol", {"0"}}, {"*", {"?"}}}});
    EXPECT_EQ(dataset->rows(), rows);
    EXPECT_EQ(std::ranges::count_if(
                  ReadAs<double>(*dataset, {ReadForm::kMatrix, names}),
                  [](double cell) { return std::isnan(cell); }),
              missing);
  }
}

TEST_F(SharedDataTest, LungDataHasItsDeathsAndMissingCells) {
  const auto dataset = MustOpen({PathOf("survival/lung.csv")});
  EXPECT_EQ(CompleteRows(*dataset, {"meal.cal"}), 228 - 47);
  EXPECT_EQ(CompleteRows(*dataset, {"wt.loss"}), 228 - 14);
  EXPECT_EQ(
      std::ranges::count(
          ReadAs<int64_t>(*dataset, {ReadForm::kIntegers, {"status"}}), 2),
      165);
}

}  // namespace
}  // namespace insitu
