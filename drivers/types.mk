# The table of TYPEs, read by Make, compile.all and the runner.
#
#   TYPE.row := operator [key=value ...]
#
# The driver is ops/<operator>.cpp, compiled with -DMXKIT_TYPE_<key>=<value>. A case belongs to the
# row whose operator and values it has; of two such rows, to the one that adds keys to the other's.

TAIL_OCP_FP8.row               := mx-quant kernel=tail algo=ocp bits=8
NONTAIL_OCP_FP8.row            := mx-quant kernel=nontail algo=ocp bits=8
TAIL_OCP_FP6.row               := mx-quant kernel=tail algo=ocp bits=6
NONTAIL_OCP_FP6.row            := mx-quant kernel=nontail algo=ocp bits=6
TAIL_OCP_FP4.row               := mx-quant kernel=tail algo=ocp bits=4
NONTAIL_OCP_FP4.row            := mx-quant kernel=nontail algo=ocp bits=4
TAIL_CUBLAS_FP8.row            := mx-quant kernel=tail algo=cublas bits=8
NONTAIL_CUBLAS_FP8.row         := mx-quant kernel=nontail algo=cublas bits=8
TAIL_DYNAMIC_RANGE_FP4.row     := mx-quant kernel=tail algo=dynamic_range bits=4
NONTAIL_DYNAMIC_RANGE_FP4.row  := mx-quant kernel=nontail algo=dynamic_range bits=4
TAIL_RCEIL_FP8.row             := mx-quant kernel=tail algo=rceil bits=8
NONTAIL_RCEIL_FP8.row          := mx-quant kernel=nontail algo=rceil bits=8
TAIL_RCEIL_FP6.row             := mx-quant kernel=tail algo=rceil bits=6
NONTAIL_RCEIL_FP6.row          := mx-quant kernel=nontail algo=rceil bits=6
TAIL_RCEIL_FP4.row             := mx-quant kernel=tail algo=rceil bits=4
NONTAIL_RCEIL_FP4.row          := mx-quant kernel=nontail algo=rceil bits=4
TAIL_CEIL_FP8.row              := mx-quant kernel=tail algo=ceil bits=8
NONTAIL_CEIL_FP8.row           := mx-quant kernel=nontail algo=ceil bits=8
TAIL_CEIL_FP6.row              := mx-quant kernel=tail algo=ceil bits=6
NONTAIL_CEIL_FP6.row           := mx-quant kernel=nontail algo=ceil bits=6
TAIL_CEIL_FP4.row              := mx-quant kernel=tail algo=ceil bits=4
NONTAIL_CEIL_FP4.row           := mx-quant kernel=nontail algo=ceil bits=4
TAIL_EVEN_FP8.row              := mx-quant kernel=tail algo=even bits=8
NONTAIL_EVEN_FP8.row           := mx-quant kernel=nontail algo=even bits=8
TAIL_EVEN_FP6.row              := mx-quant kernel=tail algo=even bits=6
NONTAIL_EVEN_FP6.row           := mx-quant kernel=nontail algo=even bits=6
TAIL_EVEN_FP4.row              := mx-quant kernel=tail algo=even bits=4
NONTAIL_EVEN_FP4.row           := mx-quant kernel=nontail algo=even bits=4
TAIL_OCP_INT8.row              := mx-quant kernel=tail algo=ocp bits=8 dtype=int8
NONTAIL_OCP_INT8.row           := mx-quant kernel=nontail algo=ocp bits=8 dtype=int8
TAIL_RCEIL_INT8.row            := mx-quant kernel=tail algo=rceil bits=8 dtype=int8
NONTAIL_RCEIL_INT8.row         := mx-quant kernel=nontail algo=rceil bits=8 dtype=int8
TAIL_CEIL_INT8.row             := mx-quant kernel=tail algo=ceil bits=8 dtype=int8
NONTAIL_CEIL_INT8.row          := mx-quant kernel=nontail algo=ceil bits=8 dtype=int8
TAIL_EVEN_INT8.row             := mx-quant kernel=tail algo=even bits=8 dtype=int8
NONTAIL_EVEN_INT8.row          := mx-quant kernel=nontail algo=even bits=8 dtype=int8
DUAL_OCP_FP8.row               := mx-dual algo=ocp bits=8
DUAL_DYNAMIC_RANGE_FP4.row     := mx-dual algo=dynamic_range bits=4
GROUPED_TAIL_CUBLAS_FP8.row    := mx-quant kernel=grouped_tail algo=cublas bits=8
GROUPED_NONTAIL_DYNAMIC_RANGE_FP4.row := mx-quant kernel=grouped_nontail algo=dynamic_range bits=4
NVFP4.row                      := nvfp4
NVFP4_ROTATED.row              := nvfp4 rotate=hadamard
DEQUANTIZE_MX.row              := dequantize scaling=mx
DEQUANTIZE_INT8.row            := dequantize scaling=mx dtype=int8
DEQUANTIZE_NVFP4.row           := dequantize scaling=nvfp4
DEQUANTIZE_TILED.row           := dequantize scaling=tiled
MATMUL_FP8.row                 := matmul operands=alike scaling=tensor
MATMUL_MX.row                  := matmul operands=alike scaling=mx
MATMUL_NVFP4.row               := matmul operands=alike scaling=nvfp4
MATMUL_TILED.row               := matmul operands=alike scaling=tiled
MATMUL_INT8.row                := matmul operands=int8
MATMUL_MIXED.row               := matmul operands=mixed
MATMUL_PACKED.row              := matmul operands=packed
MATMUL_GROUPED.row             := matmul operands=grouped
PACK.row                       := pack
UNPACK.row                     := unpack
FP8_CAST.row                   := fp8-cast
FP8_DOT.row                    := fp8-dot
FP8_TILED.row                  := fp8-tiled
