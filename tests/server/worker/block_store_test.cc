// Blocks and cached reads under one budget, and the file that blocks spill to.
#include "server/worker/pool/block_store.h"

#include <random>
#include <thread>

#include "absl/strings/str_cat.h"
#include "tests/support/matchers.h"
#include "tests/support/scratch_folder.h"

namespace insitu {
namespace {

constexpr int64_t kUnit = 64 << 10;

// With its bookkeeping, it takes just under `units` in memory and on disk.
Tensor Filled(int64_t value, int64_t units = 1) {
  return Tensor::Vector<int64_t>(
      std::vector<int64_t>((units * kUnit - 1024) / 8, value));
}

class BlockStoreTest : public testing::Test {
 protected:
  void Open(int64_t memory_units, int64_t disk_units) {
    spill_ = SpillFile::Open(folder_.path(), disk_units * kUnit).value();
    store_ = std::make_unique<BlockStore>(memory_units * kUnit, *spill_);
  }

  absl::Status Keep(int64_t value, int64_t units = 1) {
    return store_->Keep(absl::StrCat(value), {Filled(value, units)}, stop_);
  }

  bool Holds(int64_t value, int64_t units = 1) {
    const BlockRef block = store_->Get(absl::StrCat(value)).value();
    return block && block->tensors[0].SameBits(Filled(value, units));
  }

  // Reads each key in turn, and returns the hits.
  int Scan(std::string_view keys) {
    int hits = 0;
    ReadCache& cache = store_->reads();
    for (const char key : keys) {
      if (cache.Find({key}) != nullptr) {
        ++hits;
      } else if (auto draft = cache.Begin({key}); cache.Reserve(draft, kUnit)) {
        draft.chunks.tensors = {Filled(key)};
        cache.Insert(std::move(draft));
      }
      EXPECT_GE(store_->budget().spare(), 0);
    }
    return hits;
  }

  ScratchFolder folder_;
  StopToken stop_;
  std::unique_ptr<SpillFile> spill_;
  std::unique_ptr<BlockStore> store_;
};

TEST_F(BlockStoreTest, SpillsTheLeastRecentlyUsedAndReadsItBack) {
  Open(2, 10);
  ASSERT_THAT(Keep(1), IsOk());
  ASSERT_THAT(Keep(2), IsOk());
  EXPECT_TRUE(Holds(1));
  ASSERT_THAT(Keep(3), IsOk());
  EXPECT_NE(store_->Pin("1"), nullptr);
  EXPECT_EQ(store_->Pin("2"), nullptr);
  EXPECT_EQ(store_->spilled_bytes(), kUnit);
  EXPECT_TRUE(std::filesystem::is_empty(folder_.path()));
  for (int64_t value : {2, 3, 1, 2, 3, 1}) EXPECT_TRUE(Holds(value));
  EXPECT_GE(store_->budget().spare(), 0);
  EXPECT_EQ(store_->spilled_bytes(), 3 * kUnit);
  store_->Free("");
  EXPECT_EQ(store_->budget().used() + store_->spilled_bytes(), 0);
}

TEST_F(BlockStoreTest, SpillsTextFlagsAndEmptyTensors) {
  Open(0, 10);
  const std::vector<Tensor> tensors = {
      Tensor::Vector<std::string>(
          {"", "größe", std::string(kMissingString), std::string(70000, 'x')}),
      Tensor::Zeros(DType::kFloat32, {0, 3}).value(),
      Tensor::Vector<bool>({true, false, true})};
  ASSERT_THAT(store_->Keep("t", tensors, stop_), IsOk());
  EXPECT_EQ(store_->budget().used(), 0);
  const BlockRef back = store_->Get("t").value();
  ASSERT_EQ(back->tensors.size(), tensors.size());
  for (size_t i = 0; i < tensors.size(); ++i) {
    EXPECT_TRUE(back->tensors[i].SameBits(tensors[i]));
  }
}

TEST_F(BlockStoreTest, ABlockFillsSeveralGapsOnDisk) {
  Open(0, 5);
  for (int64_t value : {1, 2, 3, 4, 5}) ASSERT_THAT(Keep(value), IsOk());
  for (const char* key : {"1", "3", "5"}) store_->Free(key);
  ASSERT_THAT(Keep(6, 3), IsOk());
  EXPECT_TRUE(Holds(2) && Holds(4) && Holds(6, 3));
}

TEST_F(BlockStoreTest, AFullDiskFailsTheNewBlockAndLosesNoOther) {
  Open(2, 1);
  for (int64_t value : {1, 2, 3}) ASSERT_THAT(Keep(value), IsOk());
  EXPECT_THAT(Keep(4), StatusIs(StatusCode::kFailedPrecondition,
                                HasSubstr(folder_.path().string())));
  EXPECT_FALSE(Holds(4));
  for (int64_t value : {1, 2, 3, 1}) EXPECT_TRUE(Holds(value));
  store_->Trim();
  EXPECT_GE(store_->budget().spare(), 0);
}

TEST_F(BlockStoreTest, AttachedBlocksExceedTheBudgetOnlyWhileInUse) {
  Open(1, 0);
  ASSERT_THAT(Keep(1), IsOk());
  BlockRef in_use = store_->Attach("2", Filled(2, 3));
  store_->Trim();
  EXPECT_TRUE(Holds(2, 3));
  EXPECT_LT(store_->budget().spare(), -2 * kUnit);
  in_use = nullptr;
  store_->Trim();
  EXPECT_FALSE(Holds(2, 3));
  EXPECT_TRUE(Holds(1));
}

TEST_F(BlockStoreTest, FreesByPrefixAndKeepsNothingOnceCancelled) {
  Open(9, 0);
  for (int64_t value : {1, 20, 21, 3}) ASSERT_THAT(Keep(value), IsOk());
  stop_.Cancel();
  store_->Free("2");
  EXPECT_THAT(Keep(22), StatusIs(StatusCode::kCancelled));
  EXPECT_TRUE(Holds(1) && Holds(3));
  EXPECT_FALSE(Holds(20) || Holds(21) || Holds(22));
}

TEST_F(BlockStoreTest, ALongScanKeepsItsStartUntilAnotherTakesOver) {
  Open(3, 0);
  EXPECT_EQ(Scan("abcdefgh"), 0);
  EXPECT_EQ(Scan("abcdefgh"), 3);
  EXPECT_EQ(Scan("abcdefgh"), 3);
  EXPECT_EQ(Scan("xyzxyz"), 0);
  EXPECT_EQ(Scan("xyz"), 3);
}

TEST_F(BlockStoreTest, ReadsGiveWayToBlocksAndAreNotSpilled) {
  Open(3, 10);
  Scan("abc");
  ASSERT_THAT(Keep(1, 2), IsOk());
  EXPECT_EQ(Scan("cabcab"), 2);
  EXPECT_EQ(store_->spilled_bytes(), 0);
}

TEST_F(BlockStoreTest, ThreadsShareIt) {
  Open(3, 100);
  std::vector<std::jthread> threads;
  for (int seed = 1; seed <= 4; ++seed) {
    threads.emplace_back([this, seed] {
      std::minstd_rand random(seed);
      for (int step = 0; step < 200; ++step) {
        const auto value = static_cast<int64_t>(random() % 9);
        if (random() % 8 == 0) store_->Free(absl::StrCat(value));
        if (random() % 2 == 0) {
          EXPECT_THAT(Keep(value), IsOk());
        } else if (BlockRef block = store_->Get(absl::StrCat(value)).value()) {
          EXPECT_TRUE(block->tensors[0].SameBits(Filled(value)));
        }
      }
    });
  }
  threads.clear();
  store_->Free("");
  EXPECT_EQ(store_->budget().used() + store_->spilled_bytes(), 0);
}

}  // namespace
}  // namespace insitu
