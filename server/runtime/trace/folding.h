// Works out the small tensors with which exported models compute shapes.
#ifndef SERVER_RUNTIME_TRACE_FOLDING_H_
#define SERVER_RUNTIME_TRACE_FOLDING_H_

#include "server/runtime/trace/step.h"

namespace insitu::tracing {

// Sets the elements of all the `outputs`, whose types are inferred, and returns
// true; or leaves them alone. If it sets them, then they and the shapes are
// right for every number of rows.
bool Fold(const Step& step, Facts& outputs);

}  // namespace insitu::tracing

#endif  // SERVER_RUNTIME_TRACE_FOLDING_H_
