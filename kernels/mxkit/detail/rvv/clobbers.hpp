/// RVV back end: what a loop in assembly clobbers, which is the vector state from v8 on, or all.
#pragma once

#define MXKIT_DETAIL_UPPER_VECTORS                                                                 \
  "vl", "vtype", "v8", "v9", "v10", "v11", "v12", "v13", "v14", "v15", "v16", "v17", "v18", "v19", \
      "v20", "v21", "v22", "v23", "v24", "v25", "v26", "v27", "v28", "v29", "v30", "v31"
#define MXKIT_DETAIL_ALL_VECTORS \
  "v0", "v1", "v2", "v3", "v4", "v5", "v6", "v7", MXKIT_DETAIL_UPPER_VECTORS
