// Runs one case of mx_quantizer.toml, from that case's directory.
module mx_quantizer_tb #(
    parameter int BLOCK = 16
);

  logic clk = 0;
  logic [BLOCK*16-1:0] values;
  logic [BLOCK*8-1:0] codes;
  logic [7:0] scale;

  mx_quantizer #(.BLOCK(BLOCK)) dut (.*);

  mxkit_case::bytes_t source;
  int code_file, scale_file;

  initial begin
    if (mxkit_case::number("block-size") != BLOCK || mxkit_case::number("columns") % BLOCK != 0)
      $fatal(1, "the unit takes whole blocks of %0d", BLOCK);
    source = mxkit_case::read("input.bin");
    code_file = $fopen("output.hex", "w");
    scale_file = $fopen("scale_output.hex", "w");
    // With whole blocks and dense scales, rows need no care.
    for (int first = 0; first < source.size(); first += BLOCK * 2) begin
      for (int i = 0; i < BLOCK * 2; i++) values = {source[first+i], values[BLOCK*16-1:8]};
      repeat (2) #1 clk = !clk;
      $fdisplay(code_file, "%h", codes);
      $fdisplay(scale_file, "%h", scale);
    end
    $fclose(code_file);
    $fclose(scale_file);
    $finish;
  end

endmodule
