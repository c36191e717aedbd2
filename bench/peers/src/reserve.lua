-- One buyer's reservation under the rules of redlatch's Stock, in as few commands as they allow.
-- KEYS: a hash of totals, orders and customers; a sorted set of held orders by expiry.
-- ARGV: the order's field, the customer's field, units, and the hold in milliseconds.
local stock, holds, order, customer, units = KEYS[1], KEYS[2], ARGV[1], ARGV[2], ARGV[3]
local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)

for _, overdue in ipairs(redis.call('ZRANGEBYSCORE', holds, '-inf', now, 'LIMIT', 0, 1000)) do
  local its_units, its_customer = string.match(redis.call('HGET', stock, overdue), '^h (%d+) (.*)')
  redis.call('HSET', stock, overdue, 'r ' .. its_units .. ' ' .. its_customer)
  redis.call('HDEL', stock, its_customer)
  redis.call('HINCRBY', stock, 'available', its_units)
  redis.call('ZREM', holds, overdue)
end

local available, known, earlier = unpack(redis.call('HMGET', stock, 'available', order, customer))
local terms = ' ' .. units .. ' ' .. customer
if known then
  if string.sub(known, 2) ~= terms then return redis.error_reply('the order has other terms') end
  return string.sub(known, 1, 1) == 'h' and tonumber(available) or known
end
if earlier then return earlier end
local left = available - units
if left < 0 then return 'sold out' end
redis.call('HSET', stock, 'available', left, order, 'h' .. terms, customer, order)
redis.call('ZADD', holds, now + ARGV[4], order)
return left
