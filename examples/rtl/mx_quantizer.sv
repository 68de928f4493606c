// One block of bf16 to e4m3 each cycle, under the OCP rule. Element 0 is in the lowest bits.
module mx_quantizer #(
    parameter int BLOCK = 16
) (
    input  logic                clk,
    input  logic [BLOCK*16-1:0] values,
    output logic [ BLOCK*8-1:0] codes,
    output logic [         7:0] scale
);

  localparam logic [7:0] NOT_FINITE = 8'hFF, EMAX = 8, NAN_CODE = 8'h7F;
  localparam logic [6:0] LARGEST_CODE = 7'h7E;
  localparam int EMIN = -6;

  function automatic logic [7:0] to_e4m3(input logic [15:0] value, input logic [7:0] block_scale);
    logic [63:0] significand, code;
    int unit, exponent;
    // Over its scale, the value is significand * 2^unit. Three spare bits keep the shift positive.
    significand = 64'({value[14:7] != 0, value[6:0], 3'd0});
    unit = (value[14:7] == 0 ? 1 : 32'(value[14:7])) - 32'(block_scale) - 10;
    exponent = unit + mx_rounding::highest_bit(significand);
    if (exponent < EMIN || significand == 0) exponent = EMIN;
    code = mx_rounding::rounded(significand, exponent - 3 - unit, 1'b0, mx_rounding::RINT);
    // The leading bit, and any carry out of the rounding, add to the exponent's field.
    code += {29'd0, exponent - EMIN, 3'd0};
    to_e4m3 = {value[15], code < 64'(LARGEST_CODE) ? code[6:0] : LARGEST_CODE};
  endfunction

  function automatic logic [7:0] scale_of(input logic [BLOCK*16-1:0] block);
    logic [7:0] highest;
    highest = EMAX;
    for (int i = 0; i < BLOCK; i++) if (block[i*16+7+:8] > highest) highest = block[i*16+7+:8];
    scale_of = highest == NOT_FINITE ? NOT_FINITE : highest - EMAX;
  endfunction

  wire [7:0] next_scale = scale_of(values);

  always_ff @(posedge clk) begin
    scale <= next_scale;
    for (int i = 0; i < BLOCK; i++)
      codes[i*8+:8] <= next_scale == NOT_FINITE ? NAN_CODE : to_e4m3(values[i*16+:16], next_scale);
  end

endmodule
