-- Removes the generated consumers that are idle and have nothing pending. It is a script because
-- DELCONSUMER would also drop any entry that was delivered between the look and the removal.
local group, prefix, min_idle, own_name = ARGV[1], ARGV[2], tonumber(ARGV[3]), ARGV[4]

for _, flat in ipairs(redis.call('XINFO', 'CONSUMERS', KEYS[1], group)) do
  local consumer = {}
  for i = 1, #flat, 2 do
    consumer[flat[i]] = flat[i + 1]
  end
  local name = consumer.name
  local is_generated = #name == #prefix + 16 and string.sub(name, 1, #prefix) == prefix
  if is_generated and name ~= own_name and consumer.pending == 0 and consumer.idle >= min_idle then
    redis.call('XGROUP', 'DELCONSUMER', KEYS[1], group, name)
  end
end
