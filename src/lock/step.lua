-- Takes, queues for or releases a lock, and hands a free lock to the head of its queue.
-- KEYS: the lock, its companion. ARGV: operation, token, lease in ms, life of a queue entry in ms.
-- There is no shebang, because a full server refuses a script that has one, even to release.
local lock, companion, op, me = KEYS[1], KEYS[2], ARGV[1], ARGV[2]
local GONE, OWNER, BUSY, QUEUED, RELEASED = 0, 1, 2, 3, 4
local call = redis.call
local micros, stamp

local function clock()
  if not micros then
    local time = call('TIME')
    micros = time[1] * 1000000 + time[2]
  end
  return micros
end

local function millis() return math.floor(clock() / 1000) end

-- Lua's own conversion keeps only 14 digits.
local function digits(number) return string.format('%.0f', number) end

local function score(member) return tonumber(call('ZSCORE', companion, member)) or 0 end

local function forget(token) call('ZREM', companion, 'w' .. token, 'd' .. token) end

-- The companion outlives the last stamp, even one that is ahead of the clock.
local function keep()
  stamp = stamp or score('f')
  call('PEXPIREAT', companion, digits(math.floor(math.max(clock(), stamp) / 1000) + 10000))
end

local function mint()
  stamp = math.max((stamp or score('f')) + 1, clock())
  call('ZADD', companion, digits(stamp), 'f')
  keep()
  return stamp
end

local function take()
  call('SET', lock, me, 'NX', 'PX', ARGV[3])
  return {OWNER, mint()}
end

-- Grants the lock until the waiter's own deadline, which it knows without being told.
local function grant(token, deadline)
  local mode, id = string.match(token, '^lk1(%a):([^:]+)')
  local channel = mode and mode ~= 'n' and companion .. ':' .. id
  -- Counted first: PUBLISH can answer 0 and still reach a subscriber on another node.
  if channel and redis.pcall('PUBSUB', mode == 's' and 'SHARDNUMSUB' or 'NUMSUB', channel)[2] == 0 then
    return false
  end
  call('SET', lock, token, 'NX', 'PXAT', digits(deadline))
  if channel then
    redis.pcall(mode == 's' and 'SPUBLISH' or 'PUBLISH', channel, token .. ' ' .. digits(mint()))
  end
  return token
end

local holder = redis.pcall('GET', lock)
if type(holder) == 'table' then holder = 'a key of another type' end

-- Releases and heartbeats begin by deleting: a full server lets a script finish once it has written.
local outcome
if op == 'release' then
  if holder == me then
    call('DEL', lock)
    holder, outcome = false, RELEASED
  else
    forget(me)
    outcome = GONE
  end
elseif holder == me then
  call('PEXPIRE', lock, ARGV[3])
  return {OWNER, mint()}
elseif op == 'poll' then
  if score('d' .. me) > millis() then
    call('ZREM', companion, 'd' .. me)
    call('ZADD', companion, digits(millis() + ARGV[4]), 'd' .. me)
  else
    forget(me)
    outcome = GONE
  end
end

while not holder do
  local first = call('ZRANGE', companion, '0', '0', 'WITHSCORES')
  if not first[1] or string.sub(first[1], 1, 1) ~= 'w' then
    if not first[1] or first[1] == 'f' then stamp = tonumber(first[2]) or 0 end
    break
  end
  local head = string.sub(first[1], 2)
  local deadline = score('d' .. head)
  forget(head)
  if head == me then return take() end
  holder = deadline > millis() and grant(head, deadline)
end

if outcome then return {outcome} end
if not holder then return take() end
if op == 'try' then return {BUSY} end
if op == 'join' then
  call('ZADD', companion, digits(clock() - 2 ^ 53), 'w' .. me, digits(millis() + ARGV[4]), 'd' .. me)
end
keep()
local foreign = string.sub(holder, 1, 3) == 'lk1' and 0 or 1
return {QUEUED, call('PTTL', lock), foreign, call('ZRANK', companion, 'w' .. me)}
