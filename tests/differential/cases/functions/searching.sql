SELECT
  POSITION(t IN s),
  LOCATE(t, s),
  LOCATE(t, s, 2),
  INSTR(s, t),
  INSTR(s, 'b', 3, 1),
  INSTR(s, 'b', -1, 2),
  SPLIT_INDEX(s, t, 1),
  SPLIT_INDEX(s, ',', n),
  SPLIT(s, t)
FROM texts;
