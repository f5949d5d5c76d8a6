#include <algorithm>
#include <cstdint>
#include <memory>
#include <numeric>
#include <string>
#include <utility>
#include <vector>

#include "arrow/array/array_base.h"
#include "arrow/array/builder_binary.h"
#include "arrow/array/builder_primitive.h"
#include "arrow/io/file.h"
#include "arrow/json/from_string.h"
#include "arrow/table.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "parquet/arrow/writer.h"
#include "server/data/partitioner.h"
#include "tests/server/data/test_files.h"

namespace insitu {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;
using testing::StartsWith;

using Array = std::shared_ptr<arrow::Array>;
using Columns = std::vector<std::pair<std::string, Array>>;
using Properties = parquet::WriterProperties::Builder;

Array FromJson(const std::shared_ptr<arrow::DataType>& type,
               std::string_view json) {
  return arrow::json::ArrayFromJSONString(type, json).ValueOrDie();
}

class ParquetTest : public FileTest {
 protected:
  // Without an extension, so that the format is told by the content.
  std::filesystem::path WriteTable(const Columns& columns,
                                   Properties properties = {}) const {
    arrow::FieldVector fields;
    arrow::ArrayVector arrays;
    for (const auto& [name, array] : columns) {
      fields.push_back(
          arrow::field(name, array->type(), array->null_count() > 0));
      arrays.push_back(array);
    }
    std::filesystem::path path = folder() / "table";
    const auto file = arrow::io::FileOutputStream::Open(path).ValueOrDie();
    EXPECT_TRUE(
        parquet::arrow::WriteTable(
            *arrow::Table::Make(arrow::schema(fields), arrays),
            arrow::default_memory_pool(), file, 1 << 20, properties.build(),
            parquet::ArrowWriterProperties::Builder().store_schema()->build())
            .ok());
    EXPECT_TRUE(file->Close().ok());
    return path;
  }

  std::string ReadColumn(const std::shared_ptr<arrow::DataType>& type,
                         std::string_view json,
                         std::vector<std::string> missing = {}) const {
    return Describe({.path = WriteTable({{"x", FromJson(type, json)}}),
                     .missing = {{"x", std::move(missing)}}});
  }
};

TEST_F(ParquetTest, IntegersOfEveryWidthAreExact) {
  EXPECT_EQ(ReadColumn(arrow::boolean(), "[true, null, false]"),
            "x:bool[1 _ 0]");
  EXPECT_EQ(ReadColumn(arrow::int8(), "[-128, null]"), "x:int8[-128 _]");
  EXPECT_EQ(ReadColumn(arrow::uint8(), "[255]"), "x:uint8[255]");
  EXPECT_EQ(ReadColumn(arrow::int16(), "[-32768]"), "x:int16[-32768]");
  EXPECT_EQ(ReadColumn(arrow::uint16(), "[65535]"), "x:uint16[65535]");
  EXPECT_EQ(ReadColumn(arrow::int32(), "[-5]"), "x:int32[-5]");
  EXPECT_EQ(ReadColumn(arrow::uint32(), "[4294967295]"),
            "x:uint32[4294967295]");
  EXPECT_EQ(ReadColumn(arrow::int64(), "[-9007199254740993]"),
            "x:int64[-9007199254740993]");
  EXPECT_EQ(ReadColumn(arrow::uint64(), "[9223372036854775807]"),
            "x:uint64[9223372036854775807]");
}

TEST_F(ParquetTest, AHugeUint64IsANumberButNotAnInt64) {
  const DatasetOptions options{
      WriteTable({{"x", FromJson(arrow::uint64(), "[9223372036854775808]")}})};
  EXPECT_THAT(Describe(options), AllOf(HasSubstr("beyond the range of int64"),
                                       Not(HasSubstr("922"))));
  EXPECT_THAT(ReadAs<double>(*MustOpen(options), {ReadForm::kVector, {"x"}}),
              ElementsAre(0x1p63));
}

TEST_F(ParquetTest, FloatsAndDecimalsAreNumbers) {
  EXPECT_EQ(ReadColumn(arrow::float16(), "[1.5, null]"), "x:halffloat[1.5 _]");
  EXPECT_EQ(ReadColumn(arrow::float32(), "[0.25, NaN]"), "x:float[0.25 _]");
  EXPECT_EQ(
      ReadColumn(arrow::decimal256(50, 1),
                 R"(["-10000000000000000000000000000000000000000.0", null])"),
      "x:decimal256(50, 1)[-1e+40 _]");
  const auto dataset = MustOpen({WriteTable(
      {{"x", FromJson(arrow::decimal128(9, 2), R"(["0.07", "-1.10"])")}})});
  EXPECT_THAT(ReadAs<double>(*dataset, {ReadForm::kVector, {"x"}}),
              ElementsAre(0.07, -1.1));
}

TEST_F(ParquetTest, TextOfEveryLayoutIsText) {
  for (const auto& type :
       {arrow::utf8(), arrow::large_utf8(), arrow::utf8_view(), arrow::binary(),
        arrow::dictionary(arrow::int32(), arrow::utf8())}) {
    EXPECT_EQ(ReadColumn(type, R"(["é", null, "", "NA"])"),
              "x:" + type->ToString() + "[é _  NA]");
  }
  EXPECT_THAT(ReadColumn(arrow::binary(), "[\"Mallory\xff\"]"),
              AllOf(HasSubstr("not valid UTF-8"), Not(HasSubstr("Mallory"))));
}

TEST_F(ParquetTest, DatesAreDaysAndTimestampsMicroseconds) {
  using arrow::TimeUnit;
  EXPECT_EQ(ReadColumn(arrow::date32(), "[-1, null]"), "x:date32[day][-1 _]");
  EXPECT_THAT(ReadColumn(arrow::date64(), "[172800000]"), HasSubstr("[2]"));
  EXPECT_THAT(ReadColumn(arrow::timestamp(TimeUnit::SECOND), "[2]"),
              HasSubstr("[2000000]"));
  EXPECT_EQ(ReadColumn(arrow::timestamp(TimeUnit::MICRO, "UTC"), "[2]"),
            "x:timestamp[us, tz=UTC][2]");
  EXPECT_EQ(ReadColumn(arrow::timestamp(TimeUnit::NANO), "[2999, -1]"),
            "x:timestamp[ns][2 -1]");
  EXPECT_THAT(
      ReadColumn(arrow::timestamp(TimeUnit::MILLI), "[9223372036854775807]"),
      HasSubstr("out of range"));
}

TEST_F(ParquetTest, UnsupportedColumnsDoNotStopTheOthers) {
  const auto pair = arrow::struct_(
      {arrow::field("p", arrow::int8()), arrow::field("q", arrow::int8())});
  EXPECT_EQ(
      Describe({WriteTable(
          {{"l", FromJson(arrow::list(arrow::int8()), "[[1, 2]]")},
           {"s", FromJson(pair, "[[3, 4]]")},
           {"d", FromJson(arrow::duration(arrow::TimeUnit::SECOND), "[5]")},
           {"n", FromJson(arrow::null(), "[null]")},
           {"x", FromJson(arrow::int8(), "[6]")}})}),
      "l:list<element: int8>[unsupported] "
      "s:struct<p: int8, q: int8>[unsupported] d:duration[s][unsupported] "
      "n:null[_] x:int8[6]");
}

TEST_F(ParquetTest, MissingCodesMatchValuesOfTheColumnsType) {
  EXPECT_EQ(ReadColumn(arrow::int32(), "[0, 1]", {"0.0", "?"}), "x:int32[_ 1]");
  EXPECT_EQ(ReadColumn(arrow::float32(), "[-99.9, 1]", {"-99.9"}),
            "x:float[_ 1]");
  EXPECT_EQ(ReadColumn(arrow::utf8(), R"(["?", "a"])", {"?"}), "x:string[_ a]");
  EXPECT_EQ(ReadColumn(arrow::date32(), "[0, 1]", {"1970-01-02", "0"}),
            "x:date32[day][0 _]");
  EXPECT_EQ(ReadColumn(arrow::boolean(), "[false]", {"0"}), "x:bool[0]");
}

TEST_F(ParquetTest, NoRowsIsAnEmptyDataset) {
  EXPECT_EQ(ReadColumn(arrow::int32(), "[]"), "x:int32[]");
}

TEST_F(ParquetTest, PartitionsIgnoreRowGroupsPagesAndDictionaries) {
  std::vector<int64_t> values(140'000);
  std::iota(values.begin(), values.end(), 0);
  arrow::Int64Builder builder;
  ASSERT_TRUE(builder.AppendValues(values).ok());
  const Array array = builder.Finish().ValueOrDie();
  for (const int64_t group_rows : {999, 50'000, 140'000}) {
    Properties properties;
    // The dictionary overflows early in all but the smallest groups.
    properties.max_row_group_length(group_rows)
        ->dictionary_pagesize_limit(30'000)
        ->data_pagesize(7'000)
        ->compression(parquet::Compression::SNAPPY);
    const auto dataset = MustOpen({WriteTable({{"x", array}}, properties)});
    const ColumnRead read{ReadForm::kIntegers, {"x"}};
    EXPECT_THAT(Drain(*dataset->Read({read}).value()),
                ElementsAre(testing::Field(&Partition::rows, 65'536),
                            testing::Field(&Partition::rows, 65'536),
                            testing::Field(&Partition::rows, 8'928)));
    EXPECT_EQ(ReadAs<int64_t>(*dataset, read), values);
  }
}

TEST_F(ParquetTest, ParkedColumnsGoOnWhereTheyStopped) {
  constexpr int64_t kRows = 150'000;
  std::vector<int64_t> numbers;
  std::vector<std::string> texts;
  arrow::Int64Builder number_builder;
  arrow::StringBuilder text_builder;
  for (int64_t i = 0; i < kRows; ++i) {
    const bool null = i % 7 == 0;
    numbers.push_back(null ? 0 : i);
    texts.push_back(null ? std::string(kMissingString)
                         : std::to_string(i % 99));
    ASSERT_TRUE((null
                     ? number_builder.AppendNull() & text_builder.AppendNull()
                     : number_builder.Append(i) & text_builder.Append(texts[i]))
                    .ok());
  }
  const Array number_array = number_builder.Finish().ValueOrDie();
  const Columns columns = {{"held", number_array},
                           {"x", number_array},
                           {"s", text_builder.Finish().ValueOrDie()}};
  // Pages end with batches, within them, and beyond several.
  for (const int64_t page_rows : {4096, 5000, 70'000}) {
    Properties properties;
    // The numbers' dictionary overflows midway through the first group.
    properties.max_row_group_length(120'000)
        ->max_rows_per_page(page_rows)
        ->dictionary_pagesize_limit(400'000)
        ->data_page_version(page_rows == 5000
                                ? parquet::ParquetDataPageVersion::V2
                                : parquet::ParquetDataPageVersion::V1)
        ->compression(parquet::Compression::SNAPPY);
    const auto file =
        OpenParquet({}, LocalFileOpener(WriteTable(columns, properties)))
            .value();
    const auto source = ReadPartitions(*file,
                                       {{ReadForm::kIntegers, {"held"}},
                                        {ReadForm::kIntegers, {"x"}},
                                        {ReadForm::kStrings, {"s"}}},
                                       {.scan = {.max_page_bytes = 1},
                                        .rows = kRows,
                                        .partition_rows = kRows})
                            .value();
    const std::vector<Tensor> reads = Drain(*source)[0].reads;
    EXPECT_TRUE(std::ranges::equal(reads[1].elements<int64_t>(), numbers));
    EXPECT_TRUE(std::ranges::equal(reads[2].elements<std::string>(), texts));
  }
}

TEST_F(ParquetTest, WrongNamesAndSettingsAreRefused) {
  const Array one = FromJson(arrow::int8(), "[1]");
  EXPECT_THAT(Describe({WriteTable({{"x", one}, {"x", one}})}),
              HasSubstr("duplicate"));
  EXPECT_THAT(Describe({WriteTable({{"\xe9", one}})}), HasSubstr("UTF-8"));
  const std::filesystem::path path = WriteTable({{"x", one}});
  EXPECT_THAT(Describe({.path = path, .missing = {{"y", {"0"}}}}),
              HasSubstr("`missing` names the column `y`"));
  EXPECT_THAT(Describe({.path = path, .skip_rows = 1}), HasSubstr("for CSV"));
}

TEST_F(ParquetTest, AnAbsurdlyDeepSchemaDoesNotOverflowTheStack) {
  using std::string_literals::operator""s;
  // In Thrift: 2^17 schema elements, each the only child of the one before.
  const std::string footer =
      "\x15\x02\x19\xfc\x80\x80\x08" +
      Repeat("\x35\x00\x18\x01x\x15\x02\x00"s, (1 << 17) - 1) +
      "\x15\x02\x25\x00\x18\x01x\x00\x16\x00\x19\x0c\x00"s;
  const auto size = static_cast<uint32_t>(footer.size());
  const std::string size_bytes(reinterpret_cast<const char*>(&size), 4);
  EXPECT_THAT(Describe({Write("PAR1" + footer + size_bytes + "PAR1")}),
              HasSubstr("nested too deeply"));
}

TEST_F(ParquetTest, DamageNeverCrashesOrQuotesACell) {
  Properties properties;
  properties.enable_page_checksum();
  const std::string good = ContentsOf(
      WriteTable({{"s", FromJson(arrow::utf8(), R"(["Mallory", null])")},
                  {"x", FromJson(arrow::float64(), "[1, 2]")}},
                 properties));
  EXPECT_THAT(Describe({Write(good.substr(0, good.size() - 1))}),
              HasSubstr("truncated"));
  std::string changed_cell = good;
  changed_cell[good.find("Mallory")] = 'V';
  EXPECT_THAT(Describe({Write(changed_cell)}), HasSubstr("corrupt"));
  for (size_t i = 0; i < good.size(); ++i) {
    std::string bad = good;
    bad[i] = static_cast<char>(~bad[i]);
    const std::string result = Describe({Write(bad, "bad.parquet")});
    EXPECT_THAT(result, Not(AllOf(StartsWith("FAILED"), HasSubstr("Mallory"))));
  }
}

}  // namespace
}  // namespace insitu
