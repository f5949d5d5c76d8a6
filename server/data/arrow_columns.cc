#include "server/data/arrow_columns.h"

#include <algorithm>
#include <bit>
#include <charconv>
#include <cmath>
#include <functional>
#include <optional>
#include <utility>

#include "absl/strings/strip.h"
#include "arrow/array.h"
#include "arrow/array/builder_binary.h"
#include "arrow/array/builder_primitive.h"
#include "arrow/array/builder_time.h"
#include "arrow/type.h"
#include "arrow/util/decimal.h"
#include "arrow/util/utf8.h"
#include "common/base/errors.h"
#include "server/data/csv_cell.h"

namespace insitu {
namespace {

using TypeId = arrow::Type;
using TypePointer = std::shared_ptr<arrow::DataType>;

// For a unit other than nanoseconds.
int64_t MicrosPer(arrow::TimeUnit::type unit) {
  if (unit == arrow::TimeUnit::SECOND) return 1'000'000;
  return unit == arrow::TimeUnit::MILLI ? 1000 : 1;
}

int64_t FloorDivide(int64_t value, int64_t divisor) {
  return value / divisor - (value % divisor < 0 ? 1 : 0);
}

// Calls `use` with the type if it is one of `Types`, and returns what it does.
template <typename... Types>
bool WithType(const arrow::DataType& type, auto use) {
  return (... || (type.id() == Types::type_id &&
                  use(static_cast<const Types&>(type))));
}

bool WithIntegerType(const arrow::DataType& type, auto use) {
  return WithType<arrow::Int8Type, arrow::Int16Type, arrow::Int32Type,
                  arrow::Int64Type, arrow::UInt8Type, arrow::UInt16Type,
                  arrow::UInt32Type, arrow::UInt64Type, arrow::Date32Type>(type,
                                                                           use);
}

// Stores an element that is not null in a row of `cells`.
template <typename Type, typename Array>
bool StoreArrowCell(const Type& type, const Array& array, int64_t from,
                    Cells& cells, int64_t row) {
  if constexpr (arrow::is_decimal_type<Type>::value) {
    // Rounds as the same digits in a CSV file would.
    const typename arrow::TypeTraits<Type>::CType unscaled(
        array.GetValue(from));
    const std::string text =
        absl::StrCat(unscaled.ToIntegerString(), "e", -int64_t{type.scale()});
    return std::from_chars(text.data(), text.data() + text.size(),
                           cells.numbers[row])
               .ec == std::errc();
  } else if constexpr (arrow::has_string_view<Type>::value) {
    cells.texts[row] = array.GetView(from);
  } else if constexpr (Type::type_id == TypeId::TIMESTAMP) {
    if (type.unit() != arrow::TimeUnit::NANO) {
      return !__builtin_mul_overflow(array.Value(from), MicrosPer(type.unit()),
                                     &cells.integers[row]);
    }
    cells.integers[row] = FloorDivide(array.Value(from), 1000);
  } else if constexpr (Type::type_id == TypeId::DATE64) {
    cells.integers[row] = FloorDivide(array.Value(from), kMicrosPerDay / 1000);
  } else if constexpr (Type::type_id == TypeId::DATE32) {
    cells.integers[row] = array.Value(from);
  } else if constexpr (Type::type_id == TypeId::HALF_FLOAT) {
    cells.numbers[row] =
        static_cast<double>(std::bit_cast<_Float16>(array.Value(from)));
  } else {
    cells.numbers[row] = static_cast<double>(array.Value(from));
    if constexpr (!arrow::is_floating_type<Type>::value) {
      // NOLINTNEXTLINE(bugprone-signed-char-misuse): an int8 is a number.
      cells.integers[row] = static_cast<int64_t>(array.Value(from));
    }
  }
  return true;
}

template <typename Float>
std::optional<Float> ExactFloat(double value) {
  const auto narrow = static_cast<Float>(value);
  if (static_cast<double>(narrow) == value || std::isnan(value)) return narrow;
  return std::nullopt;
}

// The value to store for a row, if the type holds it exactly.
template <typename Type>
auto StoredValue(const Type& type, const Tensor& values, int64_t row) {
  if constexpr (arrow::has_string_view<Type>::value) {
    const std::string_view text = values.data<std::string>()[row];
    return arrow::util::ValidateUTF8(text) ? std::optional(text) : std::nullopt;
  } else if constexpr (Type::type_id == TypeId::HALF_FLOAT) {
    const auto half = ExactFloat<_Float16>(values.data<double>()[row]);
    return half ? std::optional(std::bit_cast<uint16_t>(*half)) : std::nullopt;
  } else if constexpr (arrow::is_floating_type<Type>::value) {
    return ExactFloat<typename Type::c_type>(values.data<double>()[row]);
  } else {
    using Stored = Type::c_type;
    int64_t value = values.data<int64_t>()[row];
    bool exact = true;
    if constexpr (Type::type_id == TypeId::BOOL) {
      exact = value == 0 || value == 1;
    } else if constexpr (Type::type_id != TypeId::TIMESTAMP) {
      exact = std::in_range<Stored>(value);
    } else if (type.unit() == arrow::TimeUnit::NANO) {
      exact = !__builtin_mul_overflow(value, 1000, &value);
    } else {
      exact = value % MicrosPer(type.unit()) == 0;
      value /= MicrosPer(type.unit());
    }
    return exact ? std::optional(static_cast<Stored>(value)) : std::nullopt;
  }
}

TypePointer TimestampTypeOf(std::string_view name) {
  std::string zone;
  if (const size_t at = name.find(", tz="); at != std::string_view::npos) {
    zone = absl::StripSuffix(name.substr(at + 5), "]");
  }
  for (const arrow::TimeUnit::type unit : arrow::TimeUnit::values()) {
    TypePointer type = arrow::timestamp(unit, zone);
    if (type->ToString() == name) return type;
  }
  return arrow::timestamp(arrow::TimeUnit::MICRO, zone);
}

}  // namespace

ColumnKind KindOf(const arrow::DataType& type) {
  const TypeId::type id = type.id();
  if (id == TypeId::NA) return ColumnKind::kNull;
  if (id == TypeId::DICTIONARY) {
    const arrow::DataType& values =
        *static_cast<const arrow::DictionaryType&>(type).value_type();
    return values.id() == TypeId::DICTIONARY ? ColumnKind::kUnsupported
                                             : KindOf(values);
  }
  if (id == TypeId::BOOL) return ColumnKind::kBool;
  if (id == TypeId::TIMESTAMP) return ColumnKind::kTimestamp;
  if (id == TypeId::DATE32 || id == TypeId::DATE64) return ColumnKind::kDate;
  if (arrow::is_integer(id)) return ColumnKind::kInteger;
  if (arrow::is_floating(id) || arrow::is_decimal(id)) {
    return ColumnKind::kFloat;
  }
  return arrow::is_string(id) || id == TypeId::STRING_VIEW
             ? ColumnKind::kString
             : ColumnKind::kUnsupported;
}

bool CellsFromArray(const arrow::Array& array, Cells& cells) {
  cells.Reset(KindOf(*array.type()), array.length());
  // As pandas stores categories, and R factors.
  const auto* coded = array.type_id() == TypeId::DICTIONARY
                          ? &static_cast<const arrow::DictionaryArray&>(array)
                          : nullptr;
  const arrow::Array& values = coded != nullptr ? *coded->dictionary() : array;
  const auto convert = [&]<typename Type>(const Type& type) {
    const auto& typed =
        static_cast<const arrow::TypeTraits<Type>::ArrayType&>(values);
    const bool has_nulls = array.null_count() > 0 || typed.null_count() > 0;
    for (int64_t row = 0; row < array.length(); ++row) {
      const int64_t from = coded != nullptr ? coded->GetValueIndex(row) : row;
      if (has_nulls && (array.IsNull(row) || typed.IsNull(from))) {
        cells.SetMissing(row);
      } else if (!StoreArrowCell(type, typed, from, cells, row)) {
        return false;
      }
    }
    return true;
  };
  return WithIntegerType(*values.type(), convert) ||
         WithType<arrow::BooleanType, arrow::HalfFloatType, arrow::FloatType,
                  arrow::DoubleType, arrow::Decimal32Type, arrow::Decimal64Type,
                  arrow::Decimal128Type, arrow::Decimal256Type,
                  arrow::StringType, arrow::LargeStringType,
                  arrow::StringViewType, arrow::Date64Type,
                  arrow::TimestampType>(*values.type(), convert);
}

absl::StatusOr<TypePointer> ArrowTypeOf(const ColumnSchema& column) {
  if (column.kind == ColumnKind::kTimestamp) {
    return TimestampTypeOf(column.arrow_type);
  }
  TypePointer widest;
  // The widest of each kind comes first.
  for (const TypePointer& type :
       {arrow::null(), arrow::boolean(), arrow::int64(), arrow::int32(),
        arrow::int16(), arrow::int8(), arrow::uint64(), arrow::uint32(),
        arrow::uint16(), arrow::uint8(), arrow::float64(), arrow::float32(),
        arrow::float16(), arrow::utf8(), arrow::large_utf8(),
        arrow::date32()}) {
    if (KindOf(*type) != column.kind) continue;
    if (type->ToString() == column.arrow_type) return type;
    if (widest == nullptr) widest = type;
  }
  if (widest != nullptr) return widest;
  return DataError("column `", column.name, "` holds ", ContentOf(column.kind),
                   " (", column.arrow_type, "); leave it out");
}

absl::Status AppendToBuilder(const Column& column, int64_t first, int64_t rows,
                             arrow::ArrayBuilder& builder) {
  arrow::util::InitializeUTF8();
  const TypePointer stored_type = builder.type();
  const bool* missing = column.missing.data<bool>();
  arrow::Status grown = builder.Reserve(rows);
  const auto append = [&]<typename Type>(const Type& type) {
    auto& typed = static_cast<arrow::TypeTraits<Type>::BuilderType&>(builder);
    for (int64_t row = first; row < first + rows && grown.ok(); ++row) {
      if (missing[row]) {
        grown = typed.AppendNull();
        continue;
      }
      const auto value = StoredValue(type, column.values, row);
      if (!value) return false;
      if constexpr (arrow::has_string_view<Type>::value) {
        grown = typed.Append(*value);
      } else {
        typed.UnsafeAppend(*value);
      }
    }
    return true;
  };
  bool exact = false;
  if (stored_type->id() == TypeId::NA) {
    exact =
        std::all_of(missing + first, missing + first + rows, std::identity());
    grown &= builder.AppendNulls(rows);
  } else {
    exact =
        WithIntegerType(*stored_type, append) ||
        WithType<arrow::BooleanType, arrow::HalfFloatType, arrow::FloatType,
                 arrow::DoubleType, arrow::StringType, arrow::LargeStringType,
                 arrow::TimestampType>(*stored_type, append);
  }
  if (!grown.ok()) return OutOfMemoryError();
  if (exact) return absl::OkStatus();
  return DataError("column `", column.schema.name,
                   "` has a value that its type, ", stored_type->ToString(),
                   ", cannot hold");
}

}  // namespace insitu
