// Runs one case of mx_dot.toml, from that case's directory: D = A B^T, one result after another.
module mx_dot_tb #(
    parameter int GROUP       = 8,
    parameter int ALIGN_BITS  = 24,
    parameter int ALIGN_ROUND = mx_rounding::TRUNC,
    parameter int SUM_BITS    = 23,
    parameter int SUM_ROUND   = mx_rounding::RINT
);

  logic clk = 0, restart;
  logic [GROUP*8-1:0] a, b;
  logic [7:0] a_scale, b_scale;
  logic [31:0] sum;

  mx_dot #(
      .GROUP(GROUP),
      .ALIGN_BITS(ALIGN_BITS),
      .ALIGN_ROUND(ALIGN_ROUND),
      .SUM_BITS(SUM_BITS),
      .SUM_ROUND(SUM_ROUND)
  ) dut (
      .*
  );

  mxkit_case::bytes_t a_codes, b_codes, a_scales, b_scales;
  int m, n, k, block, file;
  // Magnitudes rise with their bits, and a NaN's are the highest.
  logic [30:0] amax = 0;

  initial begin
    m = mxkit_case::number("m");
    n = mxkit_case::number("n");
    k = mxkit_case::number("k");
    block = mxkit_case::number("block-size");
    if (block % GROUP != 0 || k % block != 0)
      $fatal(1, "K must be whole blocks, and a block whole groups of %0d", GROUP);
    a_codes = mxkit_case::read("input.bin");
    b_codes = mxkit_case::read("b_input.bin");
    a_scales = mxkit_case::read("a_scale_input.bin");
    b_scales = mxkit_case::read("b_scale_input.bin");

    file = $fopen("output.hex", "w");
    for (int result = 0; result < m * n; result++) begin
      for (int first = 0; first < k; first += GROUP) begin
        automatic int in_a = result / n * k + first, in_b = result % n * k + first;
        for (int i = 0; i < GROUP; i++) begin
          a = {a_codes[in_a+i], a[GROUP*8-1:8]};
          b = {b_codes[in_b+i], b[GROUP*8-1:8]};
        end
        a_scale = a_scales[in_a/block];
        b_scale = b_scales[in_b/block];
        restart = first == 0;
        repeat (2) #1 clk = !clk;
      end
      $fdisplay(file, "%h", sum);
      if (sum[30:0] > amax) amax = sum[30:0];
    end
    $fclose(file);

    file = $fopen("amax_output.hex", "w");
    $fdisplay(file, "%h", {1'b0, amax});
    $fclose(file);
    $finish;
  end

endmodule
