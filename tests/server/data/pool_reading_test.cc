#include <cmath>
#include <fstream>
#include <numeric>

#include "tests/server/data/pool_files_fixture.h"

namespace insitu {
namespace {

using PoolReadingTest = PoolFilesTest;

TEST_F(PoolReadingTest, PartsAreRunsOfRowGroupsThatCoverTheFile) {
  std::vector<int64_t> values(5'000'000);
  std::iota(values.begin(), values.end(), 0);
  ASSERT_THAT(WriteFolder(Folder("t"), ColumnOf(x_, values)), IsOk());
  const auto layout = Inspect("t/part-00000.parquet", "parquet").value();
  ASSERT_EQ(layout.parts_size(), 2);
  EXPECT_GT(layout.parts(0).groups(), 1);
  std::vector<int64_t> read;
  for (const internal::FilePart& part : layout.parts()) {
    const auto tensors = Read(part, {x_}, {ReadForm::kIntegers, {"x"}}).value();
    for (const Tensor& tensor : tensors) {
      read.insert(read.end(), tensor.elements<int64_t>().begin(),
                  tensor.elements<int64_t>().end());
    }
    EXPECT_EQ(Read(part, {x_}, {ReadForm::kComplete, {}})->size(),
              tensors.size());
  }
  EXPECT_TRUE(read == values);

  for (const int32_t first : {-1, 0, 99, INT32_MAX}) {
    internal::FilePart wrong = layout.parts(1);
    wrong.set_first_group(first);
    EXPECT_THAT(Read(wrong, {x_}, {ReadForm::kIntegers, {"x"}}),
                IsDataError("part-00000", "does not have the rows"));
  }
}

TEST_F(PoolReadingTest, AColumnMayBeNarrowerThanTheTablesButNoOther) {
  Put("a.csv", "x,none,day\n7,,2020-01-02\n");
  const internal::FilePart part = Inspect("a.csv")->parts(0);
  const std::vector<ColumnSchema> columns = {{"x", ColumnKind::kFloat},
                                             {"none", ColumnKind::kString},
                                             {"day", ColumnKind::kInteger},
                                             {"more", ColumnKind::kFloat}};
  EXPECT_THAT(ElementsOf<double>(
                  Read(part, columns, {ReadForm::kVector, {"x"}})->at(0)),
              ElementsAre(7));
  EXPECT_THAT(ElementsOf<std::string>(
                  Read(part, columns, {ReadForm::kStrings, {"none"}})->at(0)),
              ElementsAre(kMissingString));
  EXPECT_THAT(Read(part, columns, {ReadForm::kIntegers, {"day"}}),
              IsDataError("a.csv", "holds dates here"));
  EXPECT_THAT(Read(part, columns, {ReadForm::kVector, {"more"}}),
              IsDataError("a.csv", "no column `more`"));
}

TEST_F(PoolReadingTest, AChangeIsNoticedBeforeAndDuringARead) {
  Put("a.csv");
  const internal::FilePart part = Inspect("a.csv")->parts(0);
  const auto source =
      files_->Read(part, {x_}, {{ReadForm::kVector, {"x"}}}, never_).value();
  EXPECT_THAT(files_->CheckUnchanged(part.file()), IsOk());
  Put("a.csv", "x\n22\n");
  const auto changed = IsDataError("a.csv", "has changed");
  EXPECT_THAT(source->Next(), changed);
  EXPECT_THAT(files_->CheckUnchanged(part.file()), changed);
  EXPECT_THAT(Read(part, {x_}, {ReadForm::kComplete, {}}), changed);
  std::filesystem::remove(lake_ / "a.csv");
  EXPECT_THAT(files_->CheckUnchanged(part.file()),
              IsDataError("a.csv", "removed"));
}

TEST_F(PoolReadingTest, AnOpenedFileIsNotSurveyedAgain) {
  internal::InspectFile request;
  request.mutable_file()->set_path(Put("a.csv"));
  request.mutable_options()->set_format("csv");
  StopToken cancelled;
  cancelled.Cancel();
  EXPECT_THAT(files_->Inspect(request, cancelled),
              StatusIs(StatusCode::kCancelled));
  EXPECT_THAT(files_->Inspect(request, never_), IsOk());
  EXPECT_THAT(files_->Inspect(request, cancelled), IsOk());
  request.mutable_options()->add_columns("y");
  EXPECT_EQ(files_->Inspect(request, never_)->parts(0).rows(), 2);
}

TEST_F(PoolReadingTest, ErrorsNameTheFileAndTheLine) {
  Put("a.csv", "x,y\n1,2\n3,4\n5\n");
  EXPECT_THAT(Inspect("a.csv"), IsDataError("a.csv:4`", "Mend that row"));
  EXPECT_THAT(Inspect("a.csv", "parquet"), IsDataError("a.csv", "not Parquet"));
  EXPECT_THAT(Inspect("a.csv", "arrow"), IsDataError("a.csv", "IPC"));
  EXPECT_THAT(Inspect("a.csv", "orc"), StatusIs(StatusCode::kInvalidArgument));
}

TEST_F(PoolReadingTest, AnArrowFileComesBackAndDamageNeverCrashes) {
  const ColumnSchema text = {"s", ColumnKind::kString, "large_string"};
  const std::filesystem::path path = lake_ / "a.arrow";
  const auto writer = WriteArrowFile(path, {x_, text}).value();
  ASSERT_THAT(writer->Append({{ColumnOf<int64_t>(x_, {4, 5}),
                               ColumnOf<std::string>(text, {"a", "bc"})}}),
              IsOk());
  EXPECT_FALSE(std::filesystem::exists(path));
  ASSERT_THAT(writer->Finish(), IsOk());
  const ColumnRead read = {ReadForm::kStrings, {"s"}};
  EXPECT_THAT(
      ElementsOf<std::string>(
          Read(Inspect(path, "arrow")->parts(0), {x_, text}, read)->at(0)),
      ElementsAre("a", "bc"));

  std::ifstream file(path, std::ios::binary);
  const std::string good(std::istreambuf_iterator<char>(file), {});
  for (size_t i = 0; i < good.size(); ++i) {
    std::string bad = good;
    bad[i] = static_cast<char>(~bad[i]);
    const std::string name = absl::StrCat("bad", i);
    const auto layout = Inspect(Put(name, bad), "arrow");
    absl::Status status = layout.status();
    if (layout.ok() && layout->parts_size() > 0) {
      status = Read(layout->parts(0), {x_, text}, read).status();
    }
    EXPECT_THAT(status, testing::AnyOf(IsOk(), IsDataError(name, "")));
  }
}

TEST_F(PoolReadingTest, ATableInMemoryIsReadAsAFileWouldBe) {
  Column y = ColumnOf<double>({"y", ColumnKind::kFloat}, {0.5, 9, NAN});
  y.missing = Tensor::Vector<bool>({false, true, false});
  Column x = ColumnOf<int64_t>(x_, {1, 2, 3});
  x.values = x.values.Sliced(0, 2, 3, -1);
  const auto source = ReadTable({{x, y}}, {{ReadForm::kMatrix, {"y", "x"}},
                                           {ReadForm::kComplete, {"y"}}})
                          .value();
  const Partition partition = *source->Next().value();
  EXPECT_THAT(ElementsOf<double>(partition.reads[0]),
              ElementsAre(0.5, 3, testing::IsNan(), 2, testing::IsNan(), 1));
  EXPECT_THAT(partition.reads[1].elements<bool>(),
              ElementsAre(true, false, false));
  EXPECT_FALSE(source->Next()->has_value());

  EXPECT_THAT(ReadTable({{x}}, {{ReadForm::kStrings, {"x"}}}),
              IsDataError("`x`", "cannot be read"));
  for (const Table& wrong :
       {Table{{x, x}}, Table{{y, ColumnOf<int64_t>(x_, {1})}},
        Table{{ColumnOf<double>(x_, {1})}}}) {
    EXPECT_THAT(ReadTable(wrong, {}), StatusIs(StatusCode::kInvalidArgument));
  }
}

}  // namespace
}  // namespace insitu
