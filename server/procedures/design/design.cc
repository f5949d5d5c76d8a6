#include "server/procedures/design/design.h"
