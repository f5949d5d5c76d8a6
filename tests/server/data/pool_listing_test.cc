#include <sys/stat.h>

#include "absl/strings/str_join.h"
#include "tests/server/data/pool_files_fixture.h"

namespace insitu {
namespace {

class PoolListingTest : public PoolFilesTest {
 protected:
  // Relative to the lake, or the error.
  std::string Matches(const std::string& pattern) const {
    const auto files = List(pattern);
    if (!files.ok()) return files.status().ToString();
    return absl::StrJoin(*files, " ", [&](std::string* out, const auto& file) {
      *out += file.path().substr(lake_.native().size() + 1);
    });
  }
};

TEST_F(PoolListingTest, AFolderStandsForItsDataFiles) {
  for (const char* name :
       {"t/b.csv", "t/a.csv.gz", "t/deep/000000_0", "t/_SUCCESS",
        "t/.b.csv.crc", "t/_temporary/c.csv", "t/README.md", "t/b.parquet"}) {
    Put(name);
  }
  Put("t/part-00000.csv", "");
  for (const std::string& pattern :
       Strings{"t", "t/", "./t/deep/..", lake_ / "t"}) {
    EXPECT_EQ(Matches(pattern), "t/a.csv.gz t/b.csv t/deep/000000_0");
  }
  EXPECT_EQ(Matches("t/_SUCCESS"), "t/_SUCCESS");
  Put("t/_delta_log/0.json");
  EXPECT_THAT(List("t"), IsDataError("lake/t", "Delta"));
}

TEST_F(PoolListingTest, Globs) {
  for (const char* name : {"a1.csv", "a2.csv", "a10.csv", "d/a3.csv",
                           "d/e/a4.csv", "d/_a5.csv", "_d/a6.csv"}) {
    Put(name);
  }
  EXPECT_EQ(Matches("*.csv"), "a1.csv a2.csv a10.csv");
  EXPECT_EQ(Matches("a?.csv"), "a1.csv a2.csv");
  EXPECT_EQ(Matches("a[!1].csv"), "a2.csv");
  EXPECT_EQ(Matches("*/*.csv"), "d/a3.csv");
  EXPECT_EQ(Matches("*/e"), "d/e/a4.csv");
  EXPECT_EQ(Matches("**/a[2-6].csv"), "a2.csv d/a3.csv d/e/a4.csv");
  EXPECT_EQ(Matches("d/**"), "d/a3.csv d/e/a4.csv");
  EXPECT_EQ(Matches("d/**/**/*"), "d/a3.csv d/e/a4.csv");
  EXPECT_EQ(Matches("d/_*"), "d/_a5.csv");
  EXPECT_THAT(List("d/*.txt"), IsDataError("`d/*.txt`", "no file matches"));
  EXPECT_THAT(List("no/*/*"), IsDataError("`no/*/*`", "no file matches"));
  EXPECT_THAT(List("kept"), IsDataError("`kept`", "no file matches"));
}

TEST_F(PoolListingTest, ANameThatExistsIsNoGlob) {
  for (const char* name : {"a[1].csv", "a1.csv", "d[x]/b.csv", "dx/c.csv"}) {
    Put(name);
  }
  EXPECT_EQ(Matches("a[1].csv"), "a[1].csv");
  EXPECT_EQ(Matches("d[x]/*.csv"), "d[x]/b.csv");
  EXPECT_EQ(Matches("a[[]*"), "a[1].csv");
}

TEST_F(PoolListingTest, NothingOutsideIsReachedOrShownToExist) {
  const std::filesystem::path outside = scratch_.path() / "lake2";
  std::filesystem::create_symlink(outside, lake_ / "out");
  std::filesystem::create_symlink(outside / "a.csv", lake_ / "kept/a.csv");
  const auto errors = [&] {
    Strings seen;
    for (const std::string& path : Strings{
             outside / "a.csv", outside / "*", "../lake2/a.csv", "out/a.csv",
             "out/*", "no/../out/a.csv", "kept/a.csv", "kept", "**/*.csv",
             scratch_.path() / "*/a.csv", "/", "s3://lake/a.csv"}) {
      EXPECT_THAT(List(path), IsDataError(path, "outside the pool's roots"));
      EXPECT_THAT(List(path), IsDataError(path, lake_));
      EXPECT_FALSE(Inspect(path).ok());
      seen.push_back(List(path).status().ToString());
      seen.push_back(Inspect(path).status().ToString());
    }
    return seen;
  };
  const Strings while_absent = errors();
  scratch_.Write("lake2/a.csv", "x\n1\n");
  EXPECT_EQ(errors(), while_absent);

  internal::FilePart part;
  part.mutable_file()->set_path(outside / "a.csv");
  part.mutable_options()->set_format("csv");
  part.set_rows(1);
  EXPECT_THAT(Read(part, {x_}, {ReadForm::kVector, {"x"}}),
              IsDataError("lake2/a.csv", "outside"));
  for (const char* path : {"out/new", "../lake2/new", "no/../out/new"}) {
    EXPECT_THAT(Apply(Step::KIND_BEGIN, Folder(path)),
                IsDataError(path, "outside"));
  }
  EXPECT_THAT(NamesIn("../lake2"), ElementsAre("a.csv"));
}

TEST_F(PoolListingTest, LinksWithinTheRootsAreFollowedButNotForEver) {
  Put("d/a.csv");
  std::filesystem::create_symlink("d", lake_ / "latest");
  EXPECT_EQ(Matches("latest"), "latest/a.csv");
  EXPECT_THAT(Inspect("latest/a.csv"), IsOk());
  std::filesystem::create_symlink(".", lake_ / "d/again");
  EXPECT_THAT(List("d"), IsDataError("d/again", "loop"));
}

TEST_F(PoolListingTest, OddNamesAndFilesAreRefused) {
  ASSERT_EQ(mkfifo((lake_ / "kept/pipe").c_str(), 0600), 0);
  EXPECT_THAT(List("kept"), IsDataError("kept/pipe", "a pipe"));
  EXPECT_THAT(Inspect("kept/pipe"), IsDataError("kept/pipe", "a pipe"));
  Put("latin/\xe9.csv");
  EXPECT_THAT(List("latin"), IsDataError("\\xe9.csv", "UTF-8"));
  Put("a.csv");
  EXPECT_THAT(List({"a.csv\0b", 7}), IsDataError("a.csv", "NUL"));
  EXPECT_THAT(List(""), IsDataError("``", "a path must have"));
}

TEST_F(PoolListingTest, RootsAreCheckedAndMayBeLinks) {
  EXPECT_THAT(PoolFiles::Create({{"lake"}}), IsDataError("`lake`", "absolute"));
  EXPECT_THAT(PoolFiles::Create({{lake_ / "no"}}),
              IsDataError("lake/no", "not a folder"));
  EXPECT_THAT(PoolFiles::Create({{"s3://"}}), IsDataError("s3://", "bucket"));
  Put("a.csv");
  std::filesystem::create_symlink(lake_, scratch_.path() / "link");
  files_ = PoolFiles::Create({{scratch_.path() / "link"}}).value();
  EXPECT_THAT(List("a.csv"), IsOk());
  EXPECT_THAT(List(lake_ / "a.csv"), IsOk());
  files_ = PoolFiles::Create({}).value();
  EXPECT_THAT(List("a.csv"), IsDataError("a.csv", "pool.roots"));
}

}  // namespace
}  // namespace insitu
