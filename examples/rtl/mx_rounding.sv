// What both units round with.
package mx_rounding;

  localparam int TRUNC = 0, FLOOR = 1, RINT = 2;

  // The index of the highest bit that is set, or 0.
  function automatic int highest_bit(input logic [63:0] magnitude);
    highest_bit = 0;
    for (int i = 1; i < 64; i++) if (magnitude[i]) highest_bit = i;
  endfunction

  // A magnitude under 2^62, over 2^places, as a whole number.
  function automatic logic [63:0] rounded(input logic [63:0] magnitude, input int places,
                                          input logic negative, input int mode);
    logic [63:0] kept, lost;
    logic up;
    {kept, lost} = {magnitude, 64'd0} >> (places < 64 ? places : 64);
    case (mode)
      TRUNC:   up = 0;
      FLOOR:   up = negative && lost != 0;
      RINT:    up = lost[63] && (lost[62:0] != 0 || kept[0]);
      default: up = 'x;
    endcase
    rounded = kept + 64'(up);
  endfunction

endpackage
