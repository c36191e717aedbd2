-- Takes, queues for or releases a lock, and hands a free lock to the head of its queue.
-- KEYS: the lock, its companion. ARGV: operation, token, lease in ms, life of a queue entry in ms.
-- Gives an outcome, or the stamp of a grant, or for a waiter {PTTL, holder is foreign, waiters ahead}.
-- There is no shebang, because a full server refuses a script that has one, even to release. It lets
-- a script finish once that has written, so releases and heartbeats write first by deleting.
local lock, companion, op, me = KEYS[1], KEYS[2], ARGV[1], ARGV[2]
local GONE, OWNER, BUSY, RELEASED = 0, 1, 2, 3
-- Lua's own conversion of a number keeps only 14 digits.
local call, format, WHOLE = redis.call, string.format, '%.0f'

local holder = redis.pcall('GET', lock)
if type(holder) == 'table' then holder = 'a key of another type' end

local outcome
if op == 'release' and holder == me then
  -- It is deleted only if nobody takes over: a slot that is migrating takes no new key.
  holder, outcome = false, RELEASED
elseif op == 'release' then
  call('ZREM', companion, 'w' .. me, 'd' .. me)
  outcome = GONE
end

-- The lowest member is the head of the queue or, if nobody waits, the last stamp.
local head, stamp
if not holder then
  local lowest = outcome and call('ZRANGE', companion, '0', '0') or call('ZRANGE', companion, '0', '0', 'WITHSCORES')
  head = lowest[1]
  if not head or head == 'f' then head, stamp = nil, tonumber(lowest[2]) or 0 end
end
if outcome and not head then
  if outcome == RELEASED then call('DEL', lock) end
  return outcome
end

local time = call('TIME')
local micros = time[1] * 1000000 + time[2]
local millis = (micros - micros % 1000) / 1000

if op == 'poll' and holder ~= me then
  if (tonumber(call('ZSCORE', companion, 'd' .. me)) or 0) > millis then
    call('ZREM', companion, 'd' .. me)
    call('ZADD', companion, format(WHOLE, millis + ARGV[4]), 'd' .. me)
  else
    call('ZREM', companion, 'w' .. me, 'd' .. me)
    outcome = GONE
  end
end

local channel, publish
while head and head ~= 'f' do
  local waiter = string.sub(head, 2)
  local scores = call('ZMSCORE', companion, 'd' .. waiter, 'f')
  local deadline = tonumber(scores[1]) or 0
  stamp = tonumber(scores[2]) or 0
  call('ZREM', companion, head, 'd' .. waiter)
  if deadline > millis then
    if waiter == me then break end
    local mode, id = string.match(waiter, '^lk1([sp]):([^:]+)')
    channel = mode and companion .. ':' .. id
    -- Counted first: PUBLISH can answer 0 and still reach a subscriber on another node.
    if not mode or redis.pcall('PUBSUB', mode == 's' and 'SHARDNUMSUB' or 'NUMSUB', channel)[2] ~= 0 then
      -- The grant ends at the waiter's own deadline, which it knows without being told.
      call('SET', lock, waiter, 'PXAT', format(WHOLE, deadline))
      holder, publish = waiter, mode and (mode == 's' and 'SPUBLISH' or 'PUBLISH')
      break
    end
  end
  head = call('ZRANGE', companion, '0', '0')[1]
end

if outcome == RELEASED and not holder then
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
    call('ZADD', companion, format(WHOLE, micros - 2 ^ 53), 'w' .. me, format(WHOLE, millis + ARGV[4]), 'd' .. me)
  end
end

local mints = publish or outcome == OWNER
if mints or not outcome then
  stamp = stamp or tonumber(call('ZSCORE', companion, 'f')) or 0
  -- The first stamp of this second has already made the companion last.
  local lasts = stamp <= micros and stamp >= micros - time[2]
  if mints then
    stamp = stamp < micros and micros or stamp + 1
    local digits = format(WHOLE, stamp)
    call('ZADD', companion, digits, 'f')
    if publish then redis.pcall(publish, channel, holder .. ' ' .. digits) end
  end
  -- It outlives the last stamp, even one that is ahead of the clock.
  if not lasts then
    call('PEXPIRE', companion, stamp > micros and format(WHOLE, (stamp - micros) / 1000 + 10000) or '10000')
  end
end

if outcome then return outcome == OWNER and stamp or outcome end
local foreign = string.sub(holder, 1, 3) ~= 'lk1'
local polls = foreign or string.sub(me, 4, 4) == 'n'
return {call('PTTL', lock), foreign and 1 or 0, polls and call('ZRANK', companion, 'w' .. me) or 0}
