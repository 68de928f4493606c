# TYPEs that are built only when a case or a command asks for them. Each joins a loop and an
# encoder that rows of types.mk check, and that table says how a row is read.

DUAL_OCP_FP6.row                        := mx-dual algo=ocp bits=6
DUAL_OCP_FP4.row                        := mx-dual algo=ocp bits=4
DUAL_CUBLAS_FP8.row                     := mx-dual algo=cublas bits=8
DUAL_RCEIL_FP8.row                      := mx-dual algo=rceil bits=8
DUAL_RCEIL_FP6.row                      := mx-dual algo=rceil bits=6
DUAL_RCEIL_FP4.row                      := mx-dual algo=rceil bits=4
DUAL_CEIL_FP8.row                       := mx-dual algo=ceil bits=8
DUAL_CEIL_FP6.row                       := mx-dual algo=ceil bits=6
DUAL_CEIL_FP4.row                       := mx-dual algo=ceil bits=4
DUAL_EVEN_FP8.row                       := mx-dual algo=even bits=8
DUAL_EVEN_FP6.row                       := mx-dual algo=even bits=6
DUAL_EVEN_FP4.row                       := mx-dual algo=even bits=4
DUAL_OCP_INT8.row                       := mx-dual algo=ocp bits=8 dtype=int8
DUAL_RCEIL_INT8.row                     := mx-dual algo=rceil bits=8 dtype=int8
DUAL_CEIL_INT8.row                      := mx-dual algo=ceil bits=8 dtype=int8
DUAL_EVEN_INT8.row                      := mx-dual algo=even bits=8 dtype=int8
GROUPED_TAIL_OCP_FP8.row                := mx-quant kernel=grouped_tail algo=ocp bits=8
GROUPED_TAIL_OCP_FP6.row                := mx-quant kernel=grouped_tail algo=ocp bits=6
GROUPED_TAIL_OCP_FP4.row                := mx-quant kernel=grouped_tail algo=ocp bits=4
GROUPED_TAIL_DYNAMIC_RANGE_FP4.row      := mx-quant kernel=grouped_tail algo=dynamic_range bits=4
GROUPED_TAIL_RCEIL_FP8.row              := mx-quant kernel=grouped_tail algo=rceil bits=8
GROUPED_TAIL_RCEIL_FP6.row              := mx-quant kernel=grouped_tail algo=rceil bits=6
GROUPED_TAIL_RCEIL_FP4.row              := mx-quant kernel=grouped_tail algo=rceil bits=4
GROUPED_TAIL_CEIL_FP8.row               := mx-quant kernel=grouped_tail algo=ceil bits=8
GROUPED_TAIL_CEIL_FP6.row               := mx-quant kernel=grouped_tail algo=ceil bits=6
GROUPED_TAIL_CEIL_FP4.row               := mx-quant kernel=grouped_tail algo=ceil bits=4
GROUPED_TAIL_EVEN_FP8.row               := mx-quant kernel=grouped_tail algo=even bits=8
GROUPED_TAIL_EVEN_FP6.row               := mx-quant kernel=grouped_tail algo=even bits=6
GROUPED_TAIL_EVEN_FP4.row               := mx-quant kernel=grouped_tail algo=even bits=4
GROUPED_TAIL_OCP_INT8.row               := mx-quant kernel=grouped_tail algo=ocp bits=8 dtype=int8
GROUPED_TAIL_RCEIL_INT8.row             := mx-quant kernel=grouped_tail algo=rceil bits=8 dtype=int8
GROUPED_TAIL_CEIL_INT8.row              := mx-quant kernel=grouped_tail algo=ceil bits=8 dtype=int8
GROUPED_TAIL_EVEN_INT8.row              := mx-quant kernel=grouped_tail algo=even bits=8 dtype=int8
GROUPED_NONTAIL_OCP_FP8.row             := mx-quant kernel=grouped_nontail algo=ocp bits=8
GROUPED_NONTAIL_OCP_FP6.row             := mx-quant kernel=grouped_nontail algo=ocp bits=6
GROUPED_NONTAIL_OCP_FP4.row             := mx-quant kernel=grouped_nontail algo=ocp bits=4
GROUPED_NONTAIL_CUBLAS_FP8.row          := mx-quant kernel=grouped_nontail algo=cublas bits=8
GROUPED_NONTAIL_RCEIL_FP8.row           := mx-quant kernel=grouped_nontail algo=rceil bits=8
GROUPED_NONTAIL_RCEIL_FP6.row           := mx-quant kernel=grouped_nontail algo=rceil bits=6
GROUPED_NONTAIL_RCEIL_FP4.row           := mx-quant kernel=grouped_nontail algo=rceil bits=4
GROUPED_NONTAIL_CEIL_FP8.row            := mx-quant kernel=grouped_nontail algo=ceil bits=8
GROUPED_NONTAIL_CEIL_FP6.row            := mx-quant kernel=grouped_nontail algo=ceil bits=6
GROUPED_NONTAIL_CEIL_FP4.row            := mx-quant kernel=grouped_nontail algo=ceil bits=4
GROUPED_NONTAIL_EVEN_FP8.row            := mx-quant kernel=grouped_nontail algo=even bits=8
GROUPED_NONTAIL_EVEN_FP6.row            := mx-quant kernel=grouped_nontail algo=even bits=6
GROUPED_NONTAIL_EVEN_FP4.row            := mx-quant kernel=grouped_nontail algo=even bits=4
GROUPED_NONTAIL_OCP_INT8.row            := mx-quant kernel=grouped_nontail algo=ocp bits=8 dtype=int8
GROUPED_NONTAIL_RCEIL_INT8.row          := mx-quant kernel=grouped_nontail algo=rceil bits=8 dtype=int8
GROUPED_NONTAIL_CEIL_INT8.row           := mx-quant kernel=grouped_nontail algo=ceil bits=8 dtype=int8
GROUPED_NONTAIL_EVEN_INT8.row           := mx-quant kernel=grouped_nontail algo=even bits=8 dtype=int8
