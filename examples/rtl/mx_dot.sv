// Each cycle, adds GROUP products of MX e4m3 codes to an fp32 sum. They share one pair of scales.
// The parameters are those of `--accumulator fused`.
module mx_dot #(
    parameter int GROUP       = 8,                   // Up to 32; it divides the block size.
    parameter int ALIGN_BITS  = 24,                  // Up to 30.
    parameter int ALIGN_ROUND = mx_rounding::TRUNC,
    parameter int SUM_BITS    = 23,
    parameter int SUM_ROUND   = mx_rounding::RINT
) (
    input  logic               clk,
    input  logic               restart,  // These products start a new sum.
    input  logic [GROUP*8-1:0] a,
    input  logic [GROUP*8-1:0] b,
    input  logic [        7:0] a_scale,
    input  logic [        7:0] b_scale,
    output logic [       31:0] sum
);

  localparam logic [31:0] INF = 32'h7F800000, NAN = 32'h7FC00000;
  localparam int FRACTION = 23, EMIN = -126, NO_PLACE = -512;

  // A term is significand * 2^(place - FRACTION). The last is the running sum.
  logic [GROUP:0] negative;
  logic [(GROUP+1)*32-1:0] significands, places;
  logic invalid;
  wire [31:0] so_far = restart ? 0 : sum;

  function automatic logic [3:0] significand_of(input logic [6:0] code);
    significand_of = {code[6:3] != 0, code[2:0]};
  endfunction

  function automatic int exponent_of(input logic [3:0] field, input logic [7:0] scale);
    exponent_of = (field == 0 ? 1 : 32'(field)) - 7 + 32'(scale) - 127;
  endfunction

  always_comb begin
    invalid = a_scale == 8'hFF || b_scale == 8'hFF;
    for (int i = 0; i < GROUP; i++) begin
      invalid |= a[i*8+:7] == 7'h7F || b[i*8+:7] == 7'h7F;
      negative[i] = a[i*8+7] ^ b[i*8+7];
      significands[i*32+:32] =
          32'(significand_of(a[i*8+:7])) * 32'(significand_of(b[i*8+:7])) << FRACTION - 6;
      places[i*32+:32] = exponent_of(a[i*8+3+:4], a_scale) + exponent_of(b[i*8+3+:4], b_scale);
    end
    negative[GROUP] = so_far[31];
    significands[GROUP*32+:32] = 32'({so_far[30:23] != 0, so_far[22:0]});
    places[GROUP*32+:32] = so_far[30:23] == 0 ? EMIN : 32'(so_far[30:23]) - 127;
  end

  // The aligned terms add up to total * 2^(highest - ALIGN_BITS).
  int highest;
  logic [63:0] aligned, total;

  always_comb begin
    highest = NO_PLACE;
    for (int i = 0; i <= GROUP; i++)
      if (significands[i*32+:32] != 0 && $signed(places[i*32+:32]) > highest)
        highest = places[i*32+:32];
    total = 0;
    for (int i = 0; i <= GROUP; i++) begin
      aligned = mx_rounding::rounded(64'(significands[i*32+:32]) << ALIGN_BITS,
                                     FRACTION + highest - places[i*32+:32], negative[i], ALIGN_ROUND);
      total += negative[i] ? -aligned : aligned;
    end
  end

  // For whole * 2^unit, with `whole` in two's complement.
  function automatic logic [31:0] to_fp32(input logic [63:0] whole, input int unit);
    logic [63:0] magnitude, bits;
    int exponent;
    magnitude = (whole[63] ? -whole : whole) << FRACTION;
    exponent = unit - FRACTION + mx_rounding::highest_bit(magnitude);
    if (exponent < EMIN) exponent = EMIN;
    bits = mx_rounding::rounded(magnitude, exponent - SUM_BITS - (unit - FRACTION), whole[63],
                                SUM_ROUND) << FRACTION - SUM_BITS;
    // The leading bit, and any carry out of the rounding, add to the exponent's field.
    if (bits != 0) bits += {32'd0, exponent - EMIN} << FRACTION;
    to_fp32 = {whole[63] && bits != 0, bits < 64'(INF) ? bits[30:0] : INF[30:0]};
  endfunction

  always_ff @(posedge clk) begin
    if (invalid) sum <= NAN;
    else if (so_far[30:23] == 8'hFF) sum <= so_far;
    else sum <= to_fp32(total, highest - ALIGN_BITS);
  end

endmodule
