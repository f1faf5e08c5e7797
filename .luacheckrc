max_line_length = 100
-- `require 'lamina'` sets these.
local torch7 = {read_globals = {'torch', 'nn', 'ccn2', 'cutorch', 'cltorch'}}
files['bench/interfaces'] = torch7
files['examples/lua'] = torch7
files['tests/lua'] = torch7
