-- Undoes one LMOVE from KEYS[1] to KEYS[2], unless the element has left KEYS[2] since.
-- ARGV: the element, the end it was taken from, the end it was put at.
if redis.call('LREM', KEYS[2], ARGV[3] == 'LEFT' and 1 or -1, ARGV[1]) == 1 then
  redis.call(ARGV[2] == 'LEFT' and 'LPUSH' or 'RPUSH', KEYS[1], ARGV[1])
end
