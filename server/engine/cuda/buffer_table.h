#ifndef INSITU_SERVER_ENGINE_CUDA_BUFFER_TABLE_H_
#define INSITU_SERVER_ENGINE_CUDA_BUFFER_TABLE_H_

#include <cstddef>
#include <cstdint>
#include <list>
#include <optional>
#include <span>
#include <string>
#include <unordered_map>

#include "server/engine/device.h"

namespace insitu::device::cuda {

class Allocator {
 public:
  virtual ~Allocator() = default;

  // `bytes` is positive. Fails with kOutOfMemory when the device is full.
  virtual Status Allocate(int64_t bytes, std::byte** data) = 0;
  virtual void Free(std::byte* data) = 0;
};

// Keeps a device's budget, holds and resident buffers. Methods have the
// contracts of their namesakes in Device. Not thread-safe.
class BufferTable {
 public:
  enum class Access : uint8_t { kRead, kWrite };

  // Buffers are charged to the budget in multiples of this.
  static constexpr int64_t kGranuleBytes = 512;

  // `allocator` must outlive the table.
  BufferTable(Allocator& allocator, int64_t budget_bytes);
  BufferTable(const BufferTable&) = delete;
  BufferTable& operator=(const BufferTable&) = delete;
  ~BufferTable();

  Status Allocate(int64_t bytes, BufferId* buffer);
  Status Release(BufferId buffer);
  Status MakeResident(BufferId buffer, const std::string& key);
  Status FindResident(const std::string& key, BufferId* buffer);
  Status DropResident(const std::string& key);
  const MemoryUsage& usage() const { return usage_; }

  // The memory stays valid for as long as the hold lasts.
  Status GetMemory(BufferId buffer, Access access,
                   std::span<std::byte>* memory) const;

 private:
  struct Block {
    std::span<std::byte> memory;
    int64_t charge = 0;
    int64_t holds = 0;
    // Stays set when the key goes, since other holders may still be reading.
    bool read_only = false;
    std::optional<std::string> key;
  };
  using BlockRef = std::list<Block>::iterator;

  Status Find(BufferId buffer, BlockRef* block) const;
  Status Find(const std::string& key, BlockRef* block) const;
  Status AllocateEvicting(int64_t charge, std::byte** data);
  BufferId Hold(BlockRef block);
  void RemoveKey(BlockRef block);
  void Free(BlockRef idle_block);

  Allocator& allocator_;
  MemoryUsage usage_;
  BufferId last_id_ = 0;
  // Blocks move between the lists by splicing, which keeps BlockRefs valid.
  std::list<Block> held_;
  std::list<Block> idle_;  // The one released longest ago comes first.
  // Each hold has an id of its own, so releasing one twice cannot end another.
  std::unordered_map<BufferId, BlockRef> holds_;
  std::unordered_map<std::string, BlockRef> residents_;
};

// Memory that a kernel holds until the end of a scope.
class Scratch {
 public:
  explicit Scratch(BufferTable& table) : table_(table) {}
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch();

  // Call at most once.
  Status Allocate(int64_t bytes);
  std::byte* data() const { return memory_.data(); }

 private:
  BufferTable& table_;
  BufferId buffer_ = 0;
  std::span<std::byte> memory_;
};

}  // namespace insitu::device::cuda

#endif  // INSITU_SERVER_ENGINE_CUDA_BUFFER_TABLE_H_
