#include <thread>

#include "tests/server/data/pool_files_fixture.h"

namespace insitu {
namespace {

class PoolWritingTest : public PoolFilesTest {
 protected:
  Column One(int64_t value) const { return ColumnOf<int64_t>(x_, {value}); }

  std::vector<int64_t> ValuesIn(const std::string& folder) const {
    std::vector<int64_t> values;
    const auto files = List(folder, "parquet").value();
    for (const internal::PoolFile& file : files) {
      const auto part = Inspect(file.path(), "parquet")->parts(0);
      values.push_back(*Read(part, {x_}, {ReadForm::kIntegers, {"x"}})
                            ->at(0)
                            .data<int64_t>());
    }
    return values;
  }
};

TEST_F(PoolWritingTest, ACommitShowsTheChosenPartsInOrderAndMayBeRepeated) {
  const auto folder = Folder("new/t");
  ASSERT_THAT(Apply(Step::KIND_BEGIN, folder), IsOk());
  ASSERT_THAT(Apply(Step::KIND_BEGIN, folder), IsOk());
  for (const int i : {1, 2, 3}) {
    ASSERT_THAT(WritePart(folder, absl::StrCat(i), One(i)), IsOk());
  }
  const auto unfinished = files_->Write(folder, "4", {x_}).value();
  EXPECT_THAT(List("new", "parquet"), IsDataError("new", "no file matches"));
  EXPECT_THAT(Apply(Step::KIND_COMMIT, folder, {"3", "4"}),
              IsDataError("new/t", "`4` is missing"));
  for (int i = 0; i < 2; ++i) {
    EXPECT_THAT(Apply(Step::KIND_COMMIT, folder, {"3", "1"}), IsOk());
  }
  EXPECT_THAT(unfinished->Finish(), IsDataError("new/t", "abandoned"));
  EXPECT_THAT(Apply(Step::KIND_ABORT, folder), IsOk());
  EXPECT_THAT(NamesIn("new"), ElementsAre("t"));
  EXPECT_THAT(NamesIn("new/t"), ElementsAre("_SUCCESS", "part-00000.parquet",
                                            "part-00001.parquet"));
  EXPECT_THAT(ValuesIn("new"), ElementsAre(3, 1));
}

TEST_F(PoolWritingTest, AnAbortLeavesNothingAndLaterTasksFail) {
  const auto folder = Folder("t");
  ASSERT_THAT(Apply(Step::KIND_BEGIN, folder), IsOk());
  ASSERT_THAT(WritePart(folder, "a", One(1)), IsOk());
  EXPECT_THAT(Apply(Step::KIND_ABORT, folder), IsOk());
  const auto abandoned = IsDataError("`t`", "abandoned");
  EXPECT_THAT(WritePart(folder, "b", One(1)), abandoned);
  EXPECT_THAT(Apply(Step::KIND_COMMIT, folder, {"a"}), abandoned);
  EXPECT_THAT(NamesIn(""), ElementsAre("kept"));
}

TEST_F(PoolWritingTest, OfTwoWritersTheFirstToCommitWins) {
  const auto slow = Folder("t", "b2");
  ASSERT_THAT(Apply(Step::KIND_BEGIN, slow), IsOk());
  ASSERT_THAT(WritePart(slow, "a", One(2)), IsOk());
  ASSERT_THAT(WriteFolder(Folder("t"), One(1)), IsOk());
  const auto exists = IsDataError("`t`", "it exists");
  EXPECT_THAT(Apply(Step::KIND_COMMIT, slow, {"a"}), exists);
  EXPECT_THAT(Apply(Step::KIND_BEGIN, Folder("t", "c3")), exists);
  EXPECT_THAT(ValuesIn("t"), ElementsAre(1));
}

TEST_F(PoolWritingTest, TwoCommitsAtOnceOverwriteOnce) {
  for (int i = 0; i < 10; ++i) {
    const auto folder = Folder("t", absl::StrCat(i), /*overwrite=*/true);
    ASSERT_THAT(Apply(Step::KIND_BEGIN, folder), IsOk());
    ASSERT_THAT(WritePart(folder, "a", One(i)), IsOk());
    const auto commit = [&] {
      EXPECT_THAT(Apply(Step::KIND_COMMIT, folder, {"a"}), IsOk());
    };
    std::thread other(commit);
    commit();
    other.join();
    EXPECT_THAT(ValuesIn("t"), ElementsAre(i));
  }
  EXPECT_THAT(NamesIn(""), ElementsAre("kept", "t"));
}

TEST_F(PoolWritingTest, OnlyAFolderOfPartsIsOverwritten) {
  Put("file");
  Put("notes/a.parquet");
  Put("notes/b.txt");
  Put("nested/d/a.parquet");
  std::filesystem::create_symlink("kept", lake_ / "alias");
  const auto begin = [&](const std::string& path) {
    return Apply(Step::KIND_BEGIN, Folder(path, "a1", /*overwrite=*/true));
  };
  EXPECT_THAT(begin("file"), IsDataError("`file`", "not a folder"));
  EXPECT_THAT(begin("notes"), IsDataError("`notes`", "holds `b.txt`"));
  EXPECT_THAT(begin("nested"), IsDataError("`nested`", "holds `d`"));
  EXPECT_THAT(begin("."), IsDataError("`.`", "is a root"));
  EXPECT_THAT(begin("kept/t"), IsDataError(lake_ / "kept/t", "read-only"));
  EXPECT_THAT(begin("alias/t"), IsDataError("`alias/t`", "read-only"));

  const auto late = Folder("late", "a1", /*overwrite=*/true);
  ASSERT_THAT(Apply(Step::KIND_BEGIN, late), IsOk());
  Put("late/thesis.txt");
  EXPECT_THAT(Apply(Step::KIND_COMMIT, late), IsDataError("`late`", "thesis"));
}

TEST_F(PoolWritingTest, TokensAndNamesCannotLeaveTheFolder) {
  const auto refused = StatusIs(StatusCode::kInvalidArgument);
  for (const char* token : {"", "/../kept"}) {
    EXPECT_THAT(Apply(Step::KIND_ABORT, Folder("t", token)), refused);
  }
  ASSERT_THAT(Apply(Step::KIND_BEGIN, Folder("t")), IsOk());
  EXPECT_THAT(WritePart(Folder("t"), "/../../a", One(1)), refused);
  EXPECT_THAT(Apply(Step::KIND_COMMIT, Folder("t"), {"/../../a"}), refused);
  EXPECT_THAT(Apply(Step::KIND_COMMIT, Folder("t"), {"a", "a"}), refused);
  EXPECT_THAT(Apply(Step::KIND_UNSPECIFIED, Folder("t")), refused);
}

TEST_F(PoolWritingTest, NoValueIsNarrowed) {
  ASSERT_THAT(Apply(Step::KIND_BEGIN, Folder("t")), IsOk());
  using enum ColumnKind;
  for (const Column& column : {
           ColumnOf<int64_t>({"x", kInteger, "int8"}, {128}),
           ColumnOf<int64_t>({"x", kInteger, "uint64"}, {-1}),
           ColumnOf<int64_t>({"x", kBool, "bool"}, {2}),
           ColumnOf<int64_t>({"x", kDate, "date32[day]"}, {int64_t{1} << 31}),
           ColumnOf<int64_t>({"x", kTimestamp, "timestamp[ms]"}, {1001}),
           ColumnOf<int64_t>({"x", kTimestamp, "timestamp[ns]"}, {INT64_MAX}),
           ColumnOf<double>({"x", kFloat, "float"}, {0.1}),
           ColumnOf<double>({"x", kNull, "null"}, {0.1}),
           ColumnOf<std::string>({"x", kString, "string"}, {"\xe9"}),
       }) {
    EXPECT_THAT(WritePart(Folder("t"), "a", column),
                IsDataError("`x`", column.schema.arrow_type + ", cannot hold"));
  }
  EXPECT_THAT(NamesIn(".insitu-a1"), ElementsAre());
  const auto writer = files_->Write(Folder("t"), "a", {x_}).value();
  EXPECT_THAT(writer->Append({}), StatusIs(StatusCode::kInvalidArgument));
  EXPECT_FALSE(writer->Finish().ok());
}

}  // namespace
}  // namespace insitu
