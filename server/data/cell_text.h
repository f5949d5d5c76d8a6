// Cells of any kind as text that ParseCell() reads back.
#ifndef SERVER_DATA_CELL_TEXT_H_
#define SERVER_DATA_CELL_TEXT_H_

#include <cstddef>
#include <cstdint>
#include <string>

#include "common/types/column.h"
#include "server/data/table_file.h"

namespace insitu {

// The shortest, without an exponent if the number is whole and not huge.
std::string NumberText(double number);
// In ISO 8601. `value` counts days or microseconds.
std::string TimeText(const ColumnSchema& column, int64_t value);
// Of a cell that is present.
std::string CellText(const ColumnSchema& column, const Cells& cells,
                     size_t row);

}  // namespace insitu

#endif  // SERVER_DATA_CELL_TEXT_H_
