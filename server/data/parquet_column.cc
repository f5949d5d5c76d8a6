#include "server/data/parquet_column.h"

#include <charconv>
#include <cstring>
#include <string>
#include <type_traits>

#include "absl/container/fixed_array.h"
#include "arrow/util/decimal.h"
#include "arrow/util/utf8.h"
#include "common/base/errors.h"
#include "parquet/column_reader.h"
#include "parquet/exception.h"
#include "parquet/schema.h"
#include "server/data/csv_cell.h"

namespace insitu {
namespace {

using parquet::LogicalType;

constexpr int64_t kJulianDayOfEpoch = 2'440'588;

// Each Store function below puts one value in a row of `cells`, or returns
// false if it is not one that its kind can hold.

bool StoreInteger(auto value, Cells& cells, int64_t row) {
  cells.integers[row] = static_cast<int64_t>(value);
  cells.numbers[row] = static_cast<double>(value);
  return true;
}

// Rounds as the same digits in a CSV file would.
bool StoreDecimal(const arrow::Decimal256& unscaled, int scale, Cells& cells,
                  int64_t row) {
  const std::string text =
      absl::StrCat(unscaled.ToIntegerString(), "e", -int64_t{scale});
  return std::from_chars(text.data(), text.data() + text.size(),
                         cells.numbers[row])
             .ec == std::errc();
}

bool StoreDecimal(const uint8_t* big_endian, int64_t size, int scale,
                  Cells& cells, int64_t row) {
  const auto unscaled =
      arrow::Decimal256::FromBigEndian(big_endian, static_cast<int32_t>(size));
  return unscaled.ok() && StoreDecimal(*unscaled, scale, cells, row);
}

bool StoreTimestamp(int64_t value, LogicalType::TimeUnit::unit unit,
                    Cells& cells, int64_t row) {
  int64_t& micros = cells.integers[row];
  if (unit == LogicalType::TimeUnit::MILLIS) {
    return !__builtin_mul_overflow(value, 1000, &micros);
  }
  micros = unit == LogicalType::TimeUnit::NANOS
               ? value / 1000 - (value % 1000 < 0 ? 1 : 0)
               : value;
  return true;
}

// Nanoseconds of the day, then a Julian day.
bool StoreTimestamp(const parquet::Int96& value, Cells& cells, int64_t row) {
  int64_t nanos = 0;
  std::memcpy(&nanos, value.value.data(), sizeof(nanos));
  const int64_t day = static_cast<int32_t>(value.value[2]) - kJulianDayOfEpoch;
  int64_t& micros = cells.integers[row];
  return !__builtin_mul_overflow(day, kMicrosPerDay, &micros) &&
         !__builtin_add_overflow(micros, nanos / 1000, &micros);
}

bool StoreText(const parquet::ByteArray& value, Cells& cells, int64_t row) {
  cells.texts[row].assign(reinterpret_cast<const char*>(value.ptr), value.len);
  return arrow::util::ValidateUTF8(cells.texts[row]);
}

// Reads values of one physical type, and spreads them over the rows that are
// not null.
class Decoder {
 public:
  Decoder(parquet::ColumnReader& reader, int64_t count, Cells& cells,
          int64_t at)
      : reader_(reader), count_(count), cells_(cells), at_(at) {}

  template <typename Physical, typename Store>
  absl::StatusOr<int64_t> Run(Store store) {
    absl::FixedArray<typename Physical::c_type> values(count_);
    absl::FixedArray<int16_t> levels(count_);
    int64_t stored = 0;
    const int64_t rows =
        static_cast<parquet::TypedColumnReader<Physical>&>(reader_).ReadBatch(
            count_, levels.data(), nullptr, values.data(), &stored);
    const bool nullable = reader_.descr()->max_definition_level() > 0;
    int64_t next = 0;
    for (int64_t i = 0; i < rows; ++i) {
      if (nullable && levels[i] == 0) {
        cells_.SetMissing(at_ + i);
      } else if (next == stored) {
        throw parquet::ParquetException("fewer values than levels");
      } else if (!store(values[next++], at_ + i)) {
        return DataError("column `", reader_.descr()->name(), "` holds ",
                         cells_.texts.empty()
                             ? "a value that is out of range"
                             : "bytes that are not valid UTF-8",
                         "; export the file again");
      }
    }
    return rows;
  }

 private:
  parquet::ColumnReader& reader_;
  const int64_t count_;
  Cells& cells_;
  const int64_t at_;
};

template <typename Physical>
absl::StatusOr<int64_t> DecodeIntegers(const parquet::ColumnDescriptor& column,
                                       Decoder& decoder, Cells& cells) {
  using T = Physical::c_type;
  const LogicalType& type = *column.logical_type();
  if (type.is_decimal()) {
    return decoder.Run<Physical>([&](T value, int64_t row) {
      return StoreDecimal(value, column.type_scale(), cells, row);
    });
  }
  if (type.is_date() || type.is_timestamp()) {
    const auto unit =
        type.is_date() ? LogicalType::TimeUnit::UNKNOWN
                       : static_cast<const parquet::TimestampLogicalType&>(type)
                             .time_unit();
    return decoder.Run<Physical>([&](T value, int64_t row) {
      return StoreTimestamp(value, unit, cells, row);
    });
  }
  const bool is_signed =
      !type.is_int() ||
      static_cast<const parquet::IntLogicalType&>(type).is_signed();
  return decoder.Run<Physical>([&](T value, int64_t row) {
    return is_signed ? StoreInteger(value, cells, row)
                     : StoreInteger(static_cast<std::make_unsigned_t<T>>(value),
                                    cells, row);
  });
}

}  // namespace

ColumnKind KindOf(const parquet::ColumnDescriptor& column) {
  const LogicalType& type = *column.logical_type();
  if (type.is_null()) return ColumnKind::kNull;
  if (type.is_decimal() || type.is_float16()) return ColumnKind::kFloat;
  if (type.is_date()) return ColumnKind::kDate;
  if (type.is_timestamp()) return ColumnKind::kTimestamp;
  if (type.is_int()) return ColumnKind::kInteger;
  if (type.is_string() || type.is_enum() || type.is_JSON()) {
    return ColumnKind::kString;
  }
  if (!type.is_none()) return ColumnKind::kUnsupported;
  switch (column.physical_type()) {
    case parquet::Type::BOOLEAN:
      return ColumnKind::kBool;
    case parquet::Type::INT32:
    case parquet::Type::INT64:
      return ColumnKind::kInteger;
    case parquet::Type::INT96:
      return ColumnKind::kTimestamp;
    case parquet::Type::FLOAT:
    case parquet::Type::DOUBLE:
      return ColumnKind::kFloat;
    case parquet::Type::BYTE_ARRAY:
      // Impala and Hive write text without saying so.
      return ColumnKind::kString;
    default:
      return ColumnKind::kUnsupported;
  }
}

absl::StatusOr<int64_t> DecodeCells(parquet::ColumnReader& reader,
                                    int64_t count, Cells& cells, int64_t at) {
  const parquet::ColumnDescriptor& column = *reader.descr();
  const bool decimal = column.logical_type()->is_decimal();
  Decoder decoder(reader, count, cells, at);
  const auto store_float = [&](auto value, int64_t row) {
    cells.numbers[row] = static_cast<double>(value);
    return true;
  };
  switch (column.physical_type()) {
    case parquet::Type::BOOLEAN:
      return decoder.Run<parquet::BooleanType>([&](bool value, int64_t row) {
        return StoreInteger(value, cells, row);
      });
    case parquet::Type::INT32:
      return DecodeIntegers<parquet::Int32Type>(column, decoder, cells);
    case parquet::Type::INT64:
      return DecodeIntegers<parquet::Int64Type>(column, decoder, cells);
    case parquet::Type::INT96:
      return decoder.Run<parquet::Int96Type>(
          [&](const parquet::Int96& value, int64_t row) {
            return StoreTimestamp(value, cells, row);
          });
    case parquet::Type::FLOAT:
      return decoder.Run<parquet::FloatType>(store_float);
    case parquet::Type::DOUBLE:
      return decoder.Run<parquet::DoubleType>(store_float);
    case parquet::Type::BYTE_ARRAY:
      arrow::util::InitializeUTF8();
      return decoder.Run<parquet::ByteArrayType>(
          [&](const parquet::ByteArray& value, int64_t row) {
            return decimal ? StoreDecimal(value.ptr, value.len,
                                          column.type_scale(), cells, row)
                           : StoreText(value, cells, row);
          });
    default:
      return decoder.Run<parquet::FLBAType>(
          [&](const parquet::FixedLenByteArray& value, int64_t row) {
            if (decimal) {
              return StoreDecimal(value.ptr, column.type_length(),
                                  column.type_scale(), cells, row);
            }
            _Float16 half = 0;
            std::memcpy(&half, value.ptr, sizeof(half));
            return store_float(half, row);
          });
  }
}

}  // namespace insitu
