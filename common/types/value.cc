#include "common/types/value.h"

namespace insitu {
namespace {

int64_t TotalBytes(const std::vector<Value>& values) {
  int64_t bytes = 0;
  for (const Value& value : values) bytes += MemoryBytes(value);
  return bytes;
}

int64_t PartsBytes(const Tensor& tensor) { return tensor.ByteSize(); }

int64_t PartsBytes(const SparseTensor& sparse) {
  return sparse.values.ByteSize() + sparse.indices.ByteSize();
}

int64_t PartsBytes(const Sequence& sequence) {
  return TotalBytes(sequence.elements);
}

int64_t PartsBytes(const Map& map) {
  return map.keys.ByteSize() + TotalBytes(map.values);
}

int64_t PartsBytes(const Optional& optional) {
  return optional.value ? MemoryBytes(*optional.value) : 0;
}

int64_t PartsBytes(const Table& table) {
  int64_t bytes = 0;
  for (const Column& column : table.columns) {
    bytes += column.values.ByteSize() + column.missing.ByteSize();
  }
  return bytes;
}

}  // namespace

int64_t MemoryBytes(const Value& value) {
  return int64_t{sizeof(Value)} +
         std::visit([](const auto& kind) { return PartsBytes(kind); }, value);
}

}  // namespace insitu
