#ifndef COMMON_OPS_UNREADABLE_COLUMNS_H_
#define COMMON_OPS_UNREADABLE_COLUMNS_H_

#include "common/ops/op_def.h"

namespace insitu {

// `table.blank_unreadable`, with which a program goes on past the columns that
// a site lacks or holds in another kind, and learns which they are.
OpDef BlankUnreadableOp();

}  // namespace insitu

#endif  // COMMON_OPS_UNREADABLE_COLUMNS_H_
