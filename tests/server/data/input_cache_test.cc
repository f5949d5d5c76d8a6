#include "server/data/input_cache.h"

#include <atomic>
#include <string>
#include <thread>
#include <utility>

#include "absl/strings/str_cat.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "tests/server/data/test_files.h"

namespace insitu {
namespace {

// Two partitions.
constexpr int64_t kRows = 70'000;
constexpr int64_t kColumnBytes = kRows * 8;
constexpr int64_t kTextBytes = kRows * (sizeof(std::string) + 5);

ColumnRead Vector(const std::string& name) {
  return {ReadForm::kVector, {name}};
}

ColumnRead Text() { return {ReadForm::kStrings, {"s"}}; }

// Counts the reads that reach the file.
class CountingDataset final : public Dataset {
 public:
  explicit CountingDataset(const DatasetOptions& options)
      : file_(MustOpen(options)) {}

  const std::string& version() const override { return file_->version(); }
  const std::vector<ColumnSchema>& columns() const override {
    return file_->columns();
  }
  int64_t rows() const override { return file_->rows(); }
  absl::StatusOr<std::unique_ptr<PartitionSource>> Read(
      std::vector<ColumnRead> reads) const override {
    reads_ += std::ssize(reads);
    return file_->Read(std::move(reads));
  }

  int64_t TakeCount() { return reads_.exchange(0); }

 private:
  const std::shared_ptr<const Dataset> file_;
  mutable std::atomic<int64_t> reads_ = 0;
};

class InputCacheTest : public FileTest {
 protected:
  InputCacheTest() {
    std::string file = "a,b,c,s\n";
    for (int64_t i = 0; i < kRows; ++i) {
      absl::StrAppend(&file, i, ",", -i, ",7,hello\n");
    }
    dataset_ = std::make_shared<CountingDataset>(DatasetOptions{Write(file)});
  }

  void SetBudget(int64_t bytes) { cache_ = InputCache::Create(bytes); }

  std::unique_ptr<PartitionSource> Start(std::vector<ColumnRead> reads) {
    return cache_->Read(dataset_, std::move(reads)).value();
  }

  // Makes a whole pass, and returns how many of its reads missed the cache.
  int64_t Misses(std::vector<ColumnRead> reads) {
    dataset_->TakeCount();
    Drain(*Start(std::move(reads)));
    return dataset_->TakeCount();
  }

  void ExpectSameAsFile(const std::vector<ColumnRead>& reads) {
    const std::vector<Partition> got = Drain(*Start(reads));
    const std::vector<Partition> want = Drain(*dataset_->Read(reads).value());
    ASSERT_EQ(got.size(), want.size());
    for (size_t i = 0; i < got.size(); ++i) {
      EXPECT_EQ(got[i].rows, want[i].rows);
      ASSERT_EQ(got[i].reads.size(), reads.size());
      for (size_t j = 0; j < reads.size(); ++j) {
        EXPECT_TRUE(got[i].reads[j].SameBits(want[i].reads[j]));
      }
    }
  }

  InputCache& cache() { return *cache_; }
  const std::shared_ptr<CountingDataset>& dataset() { return dataset_; }

 private:
  std::shared_ptr<CountingDataset> dataset_;
  std::unique_ptr<InputCache> cache_;
};

TEST_F(InputCacheTest, GivesTheFilesPartitionsWhateverIsCached) {
  for (const int64_t budget : {int64_t{0}, kColumnBytes, 100 * kColumnBytes}) {
    SetBudget(budget);
    for (int pass = 0; pass < 2; ++pass) {
      ExpectSameAsFile({Vector("b")});
      ExpectSameAsFile({Vector("a"),
                        Vector("b"),
                        Text(),
                        Vector("a"),
                        {ReadForm::kMatrix, {"c", "a"}}});
      ExpectSameAsFile({});
      EXPECT_LE(cache().used_bytes(), budget);
    }
  }
}

TEST_F(InputCacheTest, ReadsOnlyWhatItLacks) {
  SetBudget(10 * kColumnBytes);
  EXPECT_EQ(Misses({Vector("a"), Vector("a")}), 1);
  EXPECT_EQ(Misses({Vector("a"), Vector("b")}), 1);
  EXPECT_EQ(Misses({{ReadForm::kIntegers, {"a"}}}), 1);
  EXPECT_EQ(cache().used_bytes(), 3 * kColumnBytes);
  std::filesystem::remove(folder() / "table.csv");
  EXPECT_EQ(Misses({Vector("b"), Vector("a")}), 0);
}

TEST_F(InputCacheTest, EvictsTheLeastRecentlyUsed) {
  SetBudget(2 * kColumnBytes);
  EXPECT_EQ(Misses({Vector("a"), Vector("b")}), 2);
  EXPECT_EQ(Misses({Vector("a")}), 0);
  EXPECT_EQ(Misses({Vector("c")}), 1);
  EXPECT_EQ(Misses({Vector("a"), Vector("c")}), 0);
  EXPECT_EQ(Misses({Vector("b")}), 1);
}

TEST_F(InputCacheTest, ReadsThatCannotFitOrAreWrongEvictNothing) {
  SetBudget(2 * kColumnBytes);
  EXPECT_EQ(Misses({Vector("a"), Vector("b")}), 2);
  EXPECT_EQ(Misses({{ReadForm::kMatrix, {"a", "b", "c"}}, Text()}), 2);
  EXPECT_FALSE(cache().Read(dataset(), {Vector("c"), Vector("s")}).ok());
  EXPECT_EQ(Misses({Vector("a"), Vector("b")}), 0);
}

TEST_F(InputCacheTest, TextCountsWithItsCharacters) {
  SetBudget(kTextBytes);
  EXPECT_EQ(Misses({Text()}), 1);
  EXPECT_EQ(cache().used_bytes(), kTextBytes);
  EXPECT_EQ(Misses({Text()}), 0);
  SetBudget(kTextBytes - 1);
  EXPECT_EQ(Misses({Text()}), 1);
  EXPECT_EQ(cache().used_bytes(), 0);
}

TEST_F(InputCacheTest, AnEntryInUseIsNotEvicted) {
  SetBudget(kColumnBytes);
  EXPECT_EQ(Misses({Vector("a")}), 1);
  auto user = Start({Vector("a")});
  EXPECT_EQ(Misses({Vector("b")}), 1);
  EXPECT_EQ(Misses({Vector("a"), Vector("b")}), 1);
  user.reset();
  EXPECT_EQ(Misses({Vector("b")}), 1);
  EXPECT_EQ(Misses({Vector("b")}), 0);
}

TEST_F(InputCacheTest, AnAbandonedPassReleasesItsReservation) {
  SetBudget(kColumnBytes);
  auto pass = Start({Vector("a")});
  EXPECT_EQ(cache().used_bytes(), kColumnBytes);
  ASSERT_TRUE(pass->Next().ok());
  pass.reset();
  EXPECT_EQ(cache().used_bytes(), 0);
  EXPECT_EQ(Misses({Vector("a")}), 1);
}

TEST_F(InputCacheTest, TwoPassesOverOneReadKeepOneCopy) {
  SetBudget(10 * kColumnBytes);
  const auto first = Start({Vector("a")});
  ExpectSameAsFile({Vector("a")});
  Drain(*first);
  EXPECT_EQ(cache().used_bytes(), kColumnBytes);
  EXPECT_EQ(Misses({Vector("a")}), 0);
}

TEST_F(InputCacheTest, NothingIsKeptOfAFileThatChangesDuringThePass) {
  SetBudget(10 * kColumnBytes);
  auto pass = Start({Vector("a")});
  ASSERT_TRUE(pass->Next().ok());
  Write("a\n5\n");
  EXPECT_TRUE(absl::IsAborted(pass->Next().status()));
  pass.reset();
  EXPECT_EQ(cache().used_bytes(), 0);
}

TEST_F(InputCacheTest, ANewVersionDoesNotSeeTheOldOne) {
  SetBudget(10 * kColumnBytes);
  EXPECT_EQ(Misses({Vector("a")}), 1);
  const auto pass =
      cache().Read(MustOpen({Write("a\n5\n")}), {Vector("a")}).value();
  EXPECT_THAT(Drain(*pass).at(0).reads[0].elements<double>(),
              testing::ElementsAre(5));
}

TEST_F(InputCacheTest, ConcurrentPassesStayWithinTheBudget) {
  SetBudget(2 * kColumnBytes);
  std::vector<std::jthread> threads(4);
  for (size_t i = 0; i < threads.size(); ++i) {
    threads[i] = std::jthread([this, i] {
      for (size_t pass = 0; pass < 6; ++pass) {
        ExpectSameAsFile({Vector({"abc"[(i + pass) % 3]})});
        EXPECT_LE(cache().used_bytes(), 2 * kColumnBytes);
      }
    });
  }
}

}  // namespace
}  // namespace insitu
