#include "server/engine/cuda/buffer_table.h"

#include <cinttypes>
#include <utility>

#include "server/engine/cuda/status.h"

namespace insitu::device::cuda {

BufferTable::BufferTable(Allocator& allocator, int64_t budget_bytes)
    : allocator_(allocator), usage_{.budget_bytes = budget_bytes} {}

BufferTable::~BufferTable() {
  idle_.splice(idle_.end(), held_);
  while (!idle_.empty()) Free(idle_.begin());
}

Status BufferTable::Allocate(int64_t bytes, BufferId* buffer) {
  if (bytes < 0) {
    return Error(Code::kInvalidArgument, "the size %" PRId64 " is negative",
                 bytes);
  }
  const int64_t available = usage_.budget_bytes - usage_.held_bytes;
  const int64_t granules = bytes / kGranuleBytes + (bytes % kGranuleBytes > 0);
  if (granules > available / kGranuleBytes) {
    return Error(Code::kOutOfMemory,
                 "%" PRId64 " bytes do not fit in a budget of %" PRId64
                 " with %" PRId64 " in use",
                 bytes, usage_.budget_bytes, usage_.held_bytes);
  }
  const int64_t charge = granules * kGranuleBytes;

  // All that can throw comes before the device's memory is taken.
  std::list<Block> fresh(1);
  const BlockRef block = fresh.begin();
  const BufferId id = ++last_id_;
  holds_.emplace(id, block);
  std::byte* data = nullptr;
  if (const Status status = AllocateEvicting(charge, &data); !status.ok()) {
    holds_.erase(id);
    return status;
  }
  block->memory = {data, static_cast<size_t>(bytes)};
  block->charge = charge;
  block->holds = 1;
  held_.splice(held_.end(), fresh);
  usage_.held_bytes += charge;
  *buffer = id;
  return {};
}

Status BufferTable::AllocateEvicting(int64_t charge, std::byte** data) {
  if (charge == 0) return {};
  while (true) {
    if (charge <=
        usage_.budget_bytes - usage_.held_bytes - usage_.evictable_bytes) {
      // Other processes can fill the device before the budget is reached.
      const Status status = allocator_.Allocate(charge, data);
      if (status.code != Code::kOutOfMemory || idle_.empty()) return status;
    }
    RemoveKey(idle_.begin());
    ++usage_.evictions;
  }
}

Status BufferTable::Release(BufferId buffer) {
  BlockRef block;
  INSITU_DEVICE_TRY(Find(buffer, &block));
  holds_.erase(buffer);
  if (--block->holds > 0) return {};
  idle_.splice(idle_.end(), held_, block);
  usage_.held_bytes -= block->charge;
  usage_.evictable_bytes += block->charge;
  if (!block->key) Free(block);
  return {};
}

Status BufferTable::MakeResident(BufferId buffer, const std::string& key) {
  BlockRef block;
  INSITU_DEVICE_TRY(Find(buffer, &block));
  if (block->key) {
    return Error(Code::kInvalidArgument,
                 "buffer %" PRIu64 " is already resident", buffer);
  }
  std::string own_key = key;
  if (const auto old = residents_.find(key); old != residents_.end()) {
    RemoveKey(old->second);
  }
  residents_.emplace(key, block);
  block->key = std::move(own_key);
  block->read_only = true;
  return {};
}

Status BufferTable::FindResident(const std::string& key, BufferId* buffer) {
  BlockRef block;
  INSITU_DEVICE_TRY(Find(key, &block));
  *buffer = Hold(block);
  return {};
}

Status BufferTable::DropResident(const std::string& key) {
  BlockRef block;
  INSITU_DEVICE_TRY(Find(key, &block));
  RemoveKey(block);
  return {};
}

Status BufferTable::GetMemory(BufferId buffer, Access access,
                              std::span<std::byte>* memory) const {
  BlockRef block;
  INSITU_DEVICE_TRY(Find(buffer, &block));
  if (access == Access::kWrite && block->read_only) {
    return Error(Code::kInvalidArgument,
                 "buffer %" PRIu64 " was made resident, and is read-only",
                 buffer);
  }
  *memory = block->memory;
  return {};
}

Status BufferTable::Find(BufferId buffer, BlockRef* block) const {
  const auto hold = holds_.find(buffer);
  if (hold == holds_.end()) {
    return Error(Code::kInvalidArgument, "buffer %" PRIu64 " is not held",
                 buffer);
  }
  *block = hold->second;
  return {};
}

Status BufferTable::Find(const std::string& key, BlockRef* block) const {
  const auto resident = residents_.find(key);
  if (resident == residents_.end()) {
    return Error(Code::kNotFound, "nothing is resident under \"%s\"",
                 key.c_str());
  }
  *block = resident->second;
  return {};
}

BufferId BufferTable::Hold(BlockRef block) {
  holds_.emplace(++last_id_, block);
  if (block->holds++ == 0) {
    held_.splice(held_.end(), idle_, block);
    usage_.evictable_bytes -= block->charge;
    usage_.held_bytes += block->charge;
  }
  return last_id_;
}

void BufferTable::RemoveKey(BlockRef block) {
  residents_.erase(*block->key);
  block->key.reset();
  if (block->holds == 0) Free(block);
}

void BufferTable::Free(BlockRef idle_block) {
  if (idle_block->charge > 0) allocator_.Free(idle_block->memory.data());
  usage_.evictable_bytes -= idle_block->charge;
  idle_.erase(idle_block);
}

Scratch::~Scratch() {
  if (buffer_ != 0) static_cast<void>(table_.Release(buffer_));
}

Status Scratch::Allocate(int64_t bytes) {
  INSITU_DEVICE_TRY(table_.Allocate(bytes, &buffer_));
  return table_.GetMemory(buffer_, BufferTable::Access::kWrite, &memory_);
}

}  // namespace insitu::device::cuda
