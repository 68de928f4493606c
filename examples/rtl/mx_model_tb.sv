// Holds the quantiser to mxkit's scalar kernel, block by block, with no files in between.
module mx_model_tb;

  localparam int BLOCK = 16, BLOCKS = 20000;

  import "DPI-C" function int mx_quantize_block(
    input bit [BLOCK*16-1:0] values,
    input int unsigned count,
    output bit [BLOCK*8-1:0] codes,
    output byte unsigned scale
  );

  logic clk = 0;
  logic [BLOCK*16-1:0] values;
  logic [BLOCK*8-1:0] codes, expected_codes;
  logic [7:0] scale, expected_scale;

  mx_quantizer #(.BLOCK(BLOCK)) dut (.*);

  initial begin
    for (int block = 0; block < BLOCKS; block++) begin
      // Each exponent in turn leads a block, with the others near enough below it to count.
      automatic int top = block % 256, low = top < 20 ? 0 : top - 20;
      for (int i = 0; i < BLOCK; i++)
        values = {1'($urandom), 8'($urandom_range(top, low)), 7'($urandom), values[BLOCK*16-1:16]};
      repeat (2) #1 clk = !clk;
      if (mx_quantize_block(values, BLOCK, expected_codes, expected_scale) != 0)
        $fatal(1, "the model refused its arguments");
      if ({scale, codes} !== {expected_scale, expected_codes})
        $fatal(1, "%h gives %h %h, not %h %h", values, scale, codes, expected_scale, expected_codes);
    end
    $display("%0d blocks equal the model's", BLOCKS);
    $finish;
  end

endmodule
