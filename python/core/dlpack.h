// The consumer's side of DLPack.
#pragma once

#include "python/core/array.h"
#include "python/core/python.h"

namespace sccl::python {

// Has `object` get its memory ready for `place`, and sets `layout`. That holds while the result
// lives.
Owned ExportDlpack(PyObject* object, const Place& place, Layout& layout);

}  // namespace sccl::python
