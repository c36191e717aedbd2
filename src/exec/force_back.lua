-- Puts elements back on a server that is out of memory, which lets a script that has begun to write
-- go on. The first command changes nothing. ARGV: LPUSH, RPUSH or ZADD, and what follows its key.
if ARGV[1] == 'ZADD' then
  redis.call('ZREMRANGEBYRANK', KEYS[1], 1, 0)
else
  redis.call('LTRIM', KEYS[1], 0, -1)
end
redis.call(ARGV[1], KEYS[1], unpack(ARGV, 2))
