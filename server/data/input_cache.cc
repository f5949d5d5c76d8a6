#include "server/data/input_cache.h"

#include <algorithm>
#include <list>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "absl/base/thread_annotations.h"
#include "absl/container/flat_hash_map.h"
#include "absl/numeric/int128.h"
#include "absl/synchronization/mutex.h"
#include "common/base/errors.h"

namespace insitu {
namespace {

// Bounds the keys and lists, which the budget does not count.
constexpr size_t kMaxEntries = 4096;

std::string KeyOf(const Dataset& dataset, const ColumnRead& read) {
  std::string key = absl::StrCat(dataset.version(), " ", NameOf(read.form));
  for (const std::string& name : read.columns) {
    const size_t length = name.size();
    key.append(reinterpret_cast<const char*>(&length), sizeof(length));
    key += name;
  }
  return key;
}

struct Entry {
  std::string key;
  // One tensor for each partition. Until `complete`, only the pass that loads
  // them touches them; afterwards they are constant.
  std::vector<Tensor> parts;
  bool complete = false;
  int64_t bytes = 0;
  // The passes that hold it, and keep it from being evicted.
  int users = 0;
};

// The entries and their budget. Whoever gets an entry gives it to Release().
class Store {
 public:
  // The most recently used first.
  using Entries = std::list<Entry>;
  using Handle = Entries::iterator;

  explicit Store(int64_t budget) : budget_(std::max<int64_t>(budget, 0)) {}

  std::optional<Handle> FindComplete(const std::string& key) {
    absl::MutexLock lock(mutex_);
    const auto found = index_.find(key);
    if (found == index_.end() || !found->second->complete) return std::nullopt;
    const Handle entry = found->second;
    if (entry->users++ == 0) held_ += entry->bytes;
    return entry;
  }

  // An empty entry to load, unless another pass has made one.
  std::optional<Handle> Create(std::string key) {
    absl::MutexLock lock(mutex_);
    if (index_.contains(key)) return std::nullopt;
    entries_.push_front({.key = std::move(key), .users = 1});
    index_[entries_.front().key] = entries_.begin();
    return entries_.begin();
  }

  // Sets the size of an entry that is being loaded. Evicts others only if that
  // makes enough room.
  bool Reserve(Handle entry, absl::int128 bytes) {
    Entries evicted;  // Freed once the lock is released.
    absl::MutexLock lock(mutex_);
    if (bytes - entry->bytes > budget_ - held_) return false;
    const int64_t growth = static_cast<int64_t>(bytes) - entry->bytes;
    for (auto kept = entries_.end();
         kept != entries_.begin() &&
         (growth > budget_ - used_ || entries_.size() > kMaxEntries);) {
      const auto oldest = std::prev(kept);
      if (oldest->users == 0) {
        Remove(oldest, evicted);
      } else {
        kept = oldest;
      }
    }
    entry->bytes += growth;
    used_ += growth;
    held_ += growth;
    return true;
  }

  void Complete(Handle entry) {
    absl::MutexLock lock(mutex_);
    entry->complete = true;
  }

  void Release(Handle entry) {
    Entries abandoned;
    absl::MutexLock lock(mutex_);
    if (--entry->users == 0) held_ -= entry->bytes;
    if (entry->complete) {
      entries_.splice(entries_.begin(), entries_, entry);
    } else {
      Remove(entry, abandoned);
    }
  }

  int64_t used() const {
    absl::MutexLock lock(mutex_);
    return used_;
  }

 private:
  void Remove(Handle entry, Entries& to) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    used_ -= entry->bytes;
    index_.erase(entry->key);
    to.splice(to.end(), entries_, entry);
  }

  const int64_t budget_;
  mutable absl::Mutex mutex_;
  Entries entries_ ABSL_GUARDED_BY(mutex_);
  absl::flat_hash_map<std::string_view, Handle> index_ ABSL_GUARDED_BY(mutex_);
  int64_t used_ ABSL_GUARDED_BY(mutex_) = 0;
  // The part of `used_` in entries that have users.
  int64_t held_ ABSL_GUARDED_BY(mutex_) = 0;
};

class CachedPass final : public PartitionSource {
 public:
  CachedPass(Store& store, int64_t rows) : store_(store), rows_(rows) {}
  CachedPass(const CachedPass&) = delete;
  CachedPass& operator=(const CachedPass&) = delete;

  ~CachedPass() override {
    for (Input& input : inputs_) Drop(input);
  }

  absl::Status Start(const Dataset& dataset, std::vector<ColumnRead> reads) {
    wanted_ = reads.size();
    // Something has to record where the partitions end.
    if (reads.empty()) reads.push_back({ReadForm::kComplete, {}});
    std::vector<ColumnRead> uncached;
    for (ColumnRead& read : reads) {
      Input& input = inputs_.emplace_back();
      input.entry = store_.FindComplete(KeyOf(dataset, read));
      if (input.entry) continue;
      input.in_file = std::ranges::find(uncached, read) - uncached.begin();
      if (input.in_file == uncached.size()) uncached.push_back(std::move(read));
    }
    if (uncached.empty()) return absl::OkStatus();
    // First, so that a wrong read evicts nothing.
    ASSIGN_OR_RETURN(file_, dataset.Read(uncached));
    for (Input& input : inputs_) {
      if (input.in_file) StartLoading(dataset, uncached[*input.in_file], input);
    }
    return absl::OkStatus();
  }

  absl::StatusOr<std::optional<Partition>> Next() override {
    if (rows_done_ == rows_) return std::nullopt;
    Partition read;
    if (file_ != nullptr) {
      ASSIGN_OR_RETURN(std::optional<Partition> next, file_->Next());
      if (!next) return absl::InternalError("a dataset ended too soon");
      read = *std::move(next);
    }
    Partition partition;
    partition.reads.reserve(inputs_.size());
    for (const Input& input : inputs_) {
      if (input.in_file) {
        partition.reads.push_back(read.reads[*input.in_file]);
      } else if (input.entry) {
        partition.reads.push_back((*input.entry)->parts[partitions_done_]);
      }
    }
    partition.rows = partition.reads[0].dim(0);
    rows_done_ += partition.rows;
    ++partitions_done_;
    for (Input& input : inputs_) {
      if (input.in_file) Keep(read.reads[*input.in_file], input);
    }
    partition.reads.resize(wanted_);
    return partition;
  }

 private:
  struct Input {
    // Its position among the reads of `file_`, unless it is cached.
    std::optional<size_t> in_file;
    // Absent if it is only streamed.
    std::optional<Store::Handle> entry;
    int64_t loaded_bytes = 0;
  };

  void StartLoading(const Dataset& dataset, const ColumnRead& read,
                    Input& input) {
    input.entry = store_.Create(KeyOf(dataset, read));
    // The size of text is not known before some of it is read.
    if (!input.entry || read.form == ReadForm::kStrings) return;
    const size_t width =
        read.form == ReadForm::kMatrix ? read.columns.size() : 1;
    const absl::int128 bytes =
        absl::int128(rows_) * width * SizeOf(DTypeOf(read.form));
    if (!store_.Reserve(*input.entry, bytes)) Drop(input);
  }

  void Keep(const Tensor& part, Input& input) {
    if (!input.entry) return;
    const Store::Handle entry = *input.entry;
    if (part.dtype() == DType::kString) {
      // Takes the rest to be like the rows so far. It is exact at the end.
      input.loaded_bytes += part.ByteSize();
      if (!store_.Reserve(
              entry, absl::int128(input.loaded_bytes) * rows_ / rows_done_)) {
        Drop(input);
        return;
      }
    }
    entry->parts.push_back(part);
    if (rows_done_ == rows_) store_.Complete(entry);
  }

  void Drop(Input& input) {
    if (input.entry) store_.Release(*input.entry);
    input.entry.reset();
  }

  Store& store_;
  const int64_t rows_;
  std::vector<Input> inputs_;
  // How many of `inputs_` the caller asked for.
  size_t wanted_ = 0;
  std::unique_ptr<PartitionSource> file_;
  int64_t rows_done_ = 0;
  size_t partitions_done_ = 0;
};

class BudgetedCache final : public InputCache {
 public:
  explicit BudgetedCache(int64_t budget_bytes) : store_(budget_bytes) {}

  absl::StatusOr<std::unique_ptr<PartitionSource>> Read(
      std::shared_ptr<const Dataset> dataset,
      std::vector<ColumnRead> reads) override {
    auto pass = std::make_unique<CachedPass>(store_, dataset->rows());
    RETURN_IF_ERROR(pass->Start(*dataset, std::move(reads)));
    return pass;
  }

  int64_t used_bytes() const override { return store_.used(); }

 private:
  Store store_;
};

}  // namespace

std::unique_ptr<InputCache> InputCache::Create(int64_t budget_bytes) {
  return std::make_unique<BudgetedCache>(budget_bytes);
}

}  // namespace insitu
