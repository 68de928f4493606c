# Reads clang's RISC-V assembly and prints the stack bytes of the deepest call chain from `entry`.
/^[A-Za-z_][^ \t]*:/ { name = $1; sub(/:.*/, "", name) }
$1 == ".cfi_def_cfa_offset" && $2 > frame[name] { frame[name] = $2 + 0 }
# A frame with vector spills is described as "sp + BYTES + COUNT * vlenb".
$1 == ".cfi_escape" && $NF == "vlenb" { frame[name] = $(NF - 4) + $(NF - 2) * 128 }
$1 == "call" || $1 == "tail" { callees[name] = callees[name] " " $2 }

function deepest(caller,    called, count, at, depth, most) {
  count = split(callees[caller], called, " ")
  for (at = 1; at <= count; at++) if ((depth = deepest(called[at])) > most) most = depth
  return frame[caller] + most
}
END { print deepest("entry") }
