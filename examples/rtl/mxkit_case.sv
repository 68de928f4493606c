// A testbench's side of `mxkit run --launcher`: the case's arguments and its raw input files.
package mxkit_case;

  typedef logic [7:0] bytes_t[$];

  function automatic int number(input string key);
    int value;
    if (!$value$plusargs({key, "=%d"}, value)) $fatal(1, "no argument +%s", key);
    return value;
  endfunction

  function automatic bytes_t read(input string name);
    bytes_t bytes;
    int file;
    file = $fopen(name, "rb");
    if (file == 0) $fatal(1, "cannot read %s", name);
    for (int next = $fgetc(file); next != -1; next = $fgetc(file)) bytes.push_back(8'(next));
    $fclose(file);
    return bytes;
  endfunction

endpackage
