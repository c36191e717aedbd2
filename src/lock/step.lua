-- Takes, queues for or releases a lock, and hands a free lock to the head of its queue.
-- KEYS: the lock, its companion. ARGV: operation, token, lease in ms, life of a queue entry in ms.
-- There is no shebang, because a full server refuses a script that has one, even to release.
local lock, companion, op, me = KEYS[1], KEYS[2], ARGV[1], ARGV[2]
local GONE, OWNER, BUSY, QUEUED, RELEASED = 0, 1, 2, 3, 4
-- Lua's own conversion of a number keeps only 14 digits.
local call, format, WHOLE = redis.call, string.format, '%.0f'

local holder = redis.pcall('GET', lock)
if type(holder) == 'table' then holder = 'a key of another type' end

-- Releases and heartbeats begin by deleting: a full server lets a script finish once it has written.
local outcome
if op == 'release' and holder == me then
  call('DEL', lock)
  holder, outcome = false, RELEASED
elseif op == 'release' then
  call('ZREM', companion, 'w' .. me, 'd' .. me)
  outcome = GONE
end

-- The lowest member is the head of the queue or, if nobody waits, the last stamp.
local lowest = not holder and call('ZRANGE', companion, '0', '0', 'WITHSCORES')
local stamp = lowest and (lowest[1] or 'f') == 'f' and (tonumber(lowest[2]) or 0)
if outcome and (holder or stamp) then return {outcome} end

local time = call('TIME')
local micros = time[1] * 1000000 + time[2]
local millis = (micros - micros % 1000) / 1000

-- Makes the companion outlive the last stamp, even one that is ahead of the clock.
local function keep(mints)
  stamp = stamp or tonumber(call('ZSCORE', companion, 'f')) or 0
  local digits
  if mints then
    stamp = math.max(stamp + 1, micros)
    digits = format(WHOLE, stamp)
    call('ZADD', companion, digits, 'f')
  end
  call('PEXPIRE', companion, stamp > micros and format(WHOLE, (stamp - micros) / 1000 + 10000) or '10000')
  return digits
end

if op == 'poll' and holder ~= me then
  if (tonumber(call('ZSCORE', companion, 'd' .. me)) or 0) > millis then
    call('ZREM', companion, 'd' .. me)
    call('ZADD', companion, format(WHOLE, millis + ARGV[4]), 'd' .. me)
  else
    call('ZREM', companion, 'w' .. me, 'd' .. me)
    outcome = GONE
  end
end

while lowest and string.sub(lowest[1] or '', 1, 1) == 'w' do
  local head = string.sub(lowest[1], 2)
  local deadline = tonumber(call('ZSCORE', companion, 'd' .. head)) or 0
  call('ZREM', companion, lowest[1], 'd' .. head)
  if deadline > millis then
    if head == me then break end
    local mode, id = string.match(head, '^lk1([sp]):([^:]+)')
    local channel = mode and companion .. ':' .. id
    -- Counted first: PUBLISH can answer 0 and still reach a subscriber on another node.
    if not mode or redis.pcall('PUBSUB', mode == 's' and 'SHARDNUMSUB' or 'NUMSUB', channel)[2] ~= 0 then
      -- The grant ends at the waiter's own deadline, which it knows without being told.
      call('SET', lock, head, 'NX', 'PXAT', format(WHOLE, deadline))
      if mode then redis.pcall(mode == 's' and 'SPUBLISH' or 'PUBLISH', channel, head .. ' ' .. keep(true)) end
      holder = head
      break
    end
  end
  lowest = call('ZRANGE', companion, '0', '0', 'WITHSCORES')
end

if outcome then return {outcome} end
if holder == me or not holder then
  if holder then call('PEXPIRE', lock, ARGV[3]) else call('SET', lock, me, 'NX', 'PX', ARGV[3]) end
  keep(true)
  return {OWNER, stamp}
end
if op == 'try' then return {BUSY} end
if op == 'join' then
  call('ZADD', companion, format(WHOLE, micros - 2 ^ 53), 'w' .. me, format(WHOLE, millis + ARGV[4]), 'd' .. me)
end
keep(false)
local foreign = string.sub(holder, 1, 3) == 'lk1' and 0 or 1
return {QUEUED, call('PTTL', lock), foreign, call('ZRANK', companion, 'w' .. me)}
