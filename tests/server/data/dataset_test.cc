// What holds for a dataset of any format.
#include "server/data/dataset.h"

#include <sys/stat.h>
#include <unistd.h>

#include <set>
#include <string>

#include "absl/strings/str_cat.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "tests/server/data/test_files.h"

namespace insitu {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsNan;
using testing::Not;

using DatasetTest = FileTest;

std::vector<int64_t> PartitionLengths(const Dataset& dataset,
                                      std::vector<ColumnRead> reads) {
  std::vector<int64_t> lengths;
  for (const Partition& part : Drain(*dataset.Read(std::move(reads)).value())) {
    lengths.push_back(part.rows);
  }
  return lengths;
}

std::string Ones(int columns, int rows) {
  std::string header = "x0";
  for (int i = 1; i < columns; ++i) absl::StrAppend(&header, ",x", i);
  return header + "\n" + Repeat(Repeat("1,", columns - 1) + "1\n", rows);
}

TEST_F(DatasetTest, EachFormMarksMissingCellsItsOwnWay) {
  const auto dataset =
      MustOpen({Write("i,f,b,s,n\n1,0.5,true,x,\n,2,false,,\n3,nan,,z,\n")});
  const Tensor matrix =
      ReadAll(*dataset, {ReadForm::kMatrix, {"b", "i", "n", "i"}});
  EXPECT_THAT(matrix.shape(), ElementsAre(3, 4));
  EXPECT_THAT(matrix.elements<double>(),
              ElementsAre(1, 1, IsNan(), 1, 0, IsNan(), IsNan(), IsNan(),
                          IsNan(), 3, IsNan(), 3));
  EXPECT_THAT(ReadAs<int64_t>(*dataset, {ReadForm::kIntegers, {"i"}}),
              ElementsAre(1, 0, 3));
  EXPECT_THAT(ReadAs<std::string>(*dataset, {ReadForm::kStrings, {"s"}}),
              ElementsAre("x", kMissingString, "z"));
  EXPECT_THAT(ReadAs<std::string>(*dataset, {ReadForm::kStrings, {"n"}}),
              testing::Each(kMissingString));
  EXPECT_THAT(ReadAs<bool>(*dataset, {ReadForm::kComplete, {"f", "s"}}),
              ElementsAre(true, false, false));
  EXPECT_THAT(ReadAs<bool>(*dataset, {ReadForm::kComplete, {}}),
              ElementsAre(true, true, true));
}

TEST_F(DatasetTest, PartitionsDependOnTheColumnCountAlone) {
  EXPECT_THAT(PartitionLengths(*MustOpen({Write(Ones(2, 65'537))}), {}),
              ElementsAre(65'536, 1));
  EXPECT_THAT(PartitionLengths(*MustOpen({Write(Ones(9000, 257))}), {}),
              ElementsAre(256, 1));
  const auto dataset = MustOpen({Write(Ones(101, 20'000))});
  EXPECT_THAT(PartitionLengths(*dataset, {}), ElementsAre(16'384, 3'616));
  EXPECT_THAT(PartitionLengths(*dataset, {{ReadForm::kVector, {"x7"}}}),
              ElementsAre(16'384, 3'616));
}

TEST_F(DatasetTest, AnUnknownColumnFailsBeforeReading) {
  EXPECT_THAT(MustOpen({Write("age\n1\n")})
                  ->Read({{ReadForm::kVector, {"Age"}}})
                  .status()
                  .message(),
              HasSubstr("did you mean `age`"));
}

TEST_F(DatasetTest, APathMustNameARegularFile) {
  EXPECT_THAT(Describe({folder() / "absent.csv"}),
              AllOf(HasSubstr("missing"), HasSubstr("does not exist"),
                    Not(HasSubstr("absent"))));
  EXPECT_THAT(Describe({folder()}), HasSubstr("directory"));
  ASSERT_EQ(mkfifo((folder() / "fifo").c_str(), 0600), 0);
  EXPECT_THAT(Describe({folder() / "fifo"}), HasSubstr("pipe"));
}

TEST_F(DatasetTest, AnUnreadableFilePointsToItsPermissions) {
  std::filesystem::create_symlink("loop", folder() / "loop");
  EXPECT_THAT(Describe({folder() / "loop"}), HasSubstr("cannot be read"));
  if (geteuid() == 0) return;  // Root reads any file.
  const std::filesystem::path path = Write("a\n1\n");
  std::filesystem::permissions(path, std::filesystem::perms::none);
  EXPECT_THAT(Describe({path}), HasSubstr("permissions"));
}

TEST_F(DatasetTest, VersionsTellFilesAndOptionsApart) {
  const std::filesystem::path path = Write("a\n1\n");
  EXPECT_EQ(MustOpen({path})->version(), Dataset::CurrentVersion({path}));
  std::set<std::string> versions;
  for (const DatasetOptions& options : std::vector<DatasetOptions>{
           {path},
           {Write("a\n1\n", "twin.csv")},
           {folder() / "absent.csv"},
           {.path = path, .format = "csv"},
           {.path = path, .columns = {"ab"}},
           {.path = path, .columns = {"a", "b"}},
           {.path = path, .missing = {{"a", {"0"}}}},
           {.path = path, .missing = {{"a", {"1"}}}},
           {.path = path, .delimiter = ","},
           {.path = path, .decimal = ","},
           {.path = path, .encoding = "UTF-8"},
           {.path = path, .skip_rows = 1},
           {.path = path, .unit_rows = 1},
           {.path = path, .rename = {{"a", "b"}}},
           {.path = path, .dates = {{"a", "b"}}},
           {.path = path, .codes = {{"a", {{"1", "x"}}}}},
           {.path = path, .codes = {{"a", {{"1", {}}}}}},
           {.path = path, .types = {{"a", ColumnKind::kString}}},
           {.path = path, .types = {{"a", ColumnKind::kFloat}}},
           {.path = path, .units = {{"a", {1, 0}}}},
           {.path = path, .units = {{"a", {1.0000000001, 0}}}},
           {.path = path, .units = {{"a", {1, 1}}}}}) {
    EXPECT_TRUE(versions.insert(Dataset::CurrentVersion(options)).second);
  }
}

TEST_F(DatasetTest, AReplacementOfTheSameSizeAndAgeIsANewVersion) {
  const std::filesystem::path path = Write("a\n1\n");
  const std::string before = Dataset::CurrentVersion({path});
  const std::filesystem::path other = Write("a\n2\n", "other.csv");
  std::filesystem::last_write_time(other,
                                   std::filesystem::last_write_time(path));
  std::filesystem::rename(other, path);
  EXPECT_NE(Dataset::CurrentVersion({path}), before);
}

TEST_F(DatasetTest, AChangeDuringAPassAbortsIt) {
  const ColumnRead read{ReadForm::kVector, {"x0"}};
  for (const std::string& changed : {Ones(2, 200'001), Ones(3, 1)}) {
    const auto dataset = MustOpen({Write(Ones(2, 200'000))});
    const auto source = dataset->Read({read}).value();
    ASSERT_TRUE(source->Next().ok());
    Write(changed);
    EXPECT_TRUE(absl::IsAborted(source->Next().status()));
    EXPECT_TRUE(absl::IsAborted(source->Next().status()));
    EXPECT_TRUE(absl::IsAborted(dataset->Read({read}).status()));
  }
}

TEST_F(DatasetTest, ASourceKeepsItsDatasetAlive) {
  const auto source =
      MustOpen({Write("a\n4\n")})->Read({{ReadForm::kVector, {"a"}}}).value();
  EXPECT_THAT(Drain(*source).at(0).reads[0].elements<double>(), ElementsAre(4));
}

}  // namespace
}  // namespace insitu
