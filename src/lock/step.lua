-- Takes, queues for or releases a lock, and hands a free lock to the head of its queue.
-- KEYS: the lock, its companion. ARGV: operation, token, lease in ms, life of a queue entry in ms.
-- Gives an outcome, or the stamp of a grant, or for a waiter {PTTL, holder is foreign, waiters ahead}.
-- There is no shebang, because a full server refuses a script that has one, even to release. It lets
-- a script finish once that has written, so releases and heartbeats write first by deleting.
local lock, companion, op, me = KEYS[1], KEYS[2], ARGV[1], ARGV[2]
local GONE, OWNER, BUSY, RELEASED = 0, 1, 2, 3
-- The server reads a number that is a score exactly. Any other use of a large one needs its digits.
local call, WHOLE = redis.call, '%.0f'

local holder = redis.pcall('GET', lock)
if type(holder) == 'table' then holder = 'a key of another type' end

local outcome
if op == 'release' and holder == me then
  holder, outcome = false, RELEASED
elseif op == 'release' then
  call('ZREM', companion, 'w' .. me, 'd' .. me)
  outcome = GONE
end

-- Two for each waiter, and the last stamp. They matter only if the lock is free.
local members = holder and 0 or call('ZCARD', companion)
local micros, millis
if members > 1 or not outcome then
  local time = call('TIME')
  micros = time[1] * 1000000 + time[2]
  millis = (micros - micros % 1000) / 1000
end

if op == 'poll' and holder ~= me then
  if (tonumber(call('ZSCORE', companion, 'd' .. me)) or 0) > millis then
    call('ZREM', companion, 'd' .. me)
    call('ZADD', companion, millis + ARGV[4], 'd' .. me)
  else
    members = members - call('ZREM', companion, 'w' .. me, 'd' .. me)
    outcome = GONE
  end
end

local channel, publish
while members > 1 do
  local head = call('ZRANGE', companion, '0', '0')[1]
  local waiter = string.sub(head, 2)
  local deadline = tonumber(call('ZSCORE', companion, 'd' .. waiter)) or 0
  members = members - call('ZREM', companion, head, 'd' .. waiter)
  if deadline > millis then
    if waiter == me then break end
    local mode, id = string.match(waiter, '^lk1([sp]):([^:]+)')
    channel = mode and companion .. ':' .. id
    -- Counted first: PUBLISH can answer 0 and still reach a subscriber on another node.
    if not mode or redis.pcall('PUBSUB', mode == 's' and 'SHARDNUMSUB' or 'NUMSUB', channel)[2] ~= 0 then
      -- The grant ends at the waiter's own deadline, which it knows without being told.
      call('SET', lock, waiter, 'PXAT', string.format(WHOLE, deadline))
      holder, publish = waiter, mode and (mode == 's' and 'SPUBLISH' or 'PUBLISH')
      break
    end
  end
end

if outcome == RELEASED and not holder then
  -- Only if nobody takes over: a slot that is migrating takes no new key.
  call('DEL', lock)
elseif not outcome then
  if not holder then
    call('SET', lock, me, 'NX', 'PX', ARGV[3])
    outcome = OWNER
  elseif holder == me then
    call('PEXPIRE', lock, ARGV[3])
    outcome = OWNER
  elseif op == 'try' then
    outcome = BUSY
  elseif op == 'join' then
    call('ZADD', companion, micros - 2 ^ 53, 'w' .. me, millis + ARGV[4], 'd' .. me)
  end
end

local stamp, mints = micros, publish or outcome == OWNER
if mints and call('ZADD', companion, 'GT', 'CH', micros, 'f') == 0 then
  stamp = tonumber(call('ZINCRBY', companion, '1', 'f'))
end
if publish then redis.pcall(publish, channel, holder .. ' ' .. string.format(WHOLE, stamp)) end
if mints or not outcome then
  -- It outlives the last stamp, even one that is ahead of the clock.
  local life = 10000 + (stamp - micros) / 1000
  if call('PTTL', companion) < life - 1000 then
    call('PEXPIRE', companion, stamp > micros and string.format(WHOLE, life) or '10000')
  end
end

if outcome then return outcome == OWNER and stamp or outcome end
local foreign = string.sub(holder, 1, 3) ~= 'lk1'
local polls = foreign or string.sub(me, 4, 4) == 'n'
return {call('PTTL', lock), foreign and 1 or 0, polls and call('ZRANK', companion, 'w' .. me) or 0}
