-- Renews or deletes a lock for its owner. It has one key, so it also runs while the slot migrates.
-- KEYS: the lock. ARGV: operation, token, lease in ms.
local GONE, RELEASED, RENEWED = 0, 3, 4
if redis.pcall('GET', KEYS[1]) ~= ARGV[2] then return GONE end
if ARGV[1] == 'renew' then
  redis.call('PEXPIRE', KEYS[1], ARGV[3])
  return RENEWED
end
redis.call('DEL', KEYS[1])
return RELEASED
