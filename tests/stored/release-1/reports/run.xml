<?xml version='1.0' encoding='utf-8'?>
<testsuites name="mxkit" tests="1" failures="0" errors="0">
  <testsuite name="mxkit" tests="1" failures="0" errors="0">
    <testcase classname="TAIL_CUBLAS_FP8" name="--dtype e4m3 --in-dtype bf16 --round rint --shape 48x288 --pattern corners --pe 1 --vlen 128" time="0.083" />
  </testsuite>
</testsuites>
