-- Runs calls on one stock, in order, as if each ran by itself. docs/flash-sale.md describes the keys.
--
-- KEYS: the ledger, the holds.
-- ARGV: for each call the field that it names, then for each a second field, then for each its terms.
-- Reply: a list with one answer a call, or a string if no call has run and all must be sent again.
--
-- Every number stays below 2^53, where Lua's are exact. Changes gather in `fields` and are written at
-- the end, so a run that fails leaves the stock as it was.

local ledger, holds, ARGV = KEYS[1], KEYS[2], ARGV
local calls = #ARGV / 3
local MOST_UNITS, MOST_SWEPT = 2 ^ 53 - 1, 1000

-- `..` would round to 14 digits. '%d' is the faster, but has only 32 bits on some servers.
local function digits(number)
  return string.format(number < 2 ^ 31 and '%d' or '%.0f', number)
end

-- This write changes nothing. It finds out whether the server takes writes, and has room for them.
local probe = redis.pcall('ZADD', holds, 'XX', 0, '')
local refusal = type(probe) == 'table' and probe.err
local full = refusal and string.find(refusal, 'OOM ', 1, true) and { 'full' }

local head = redis.call('HMGET', ledger, 'format', 'created', 'delivered', 'available', 'confirmed', 'groups',
  unpack(ARGV, 1, 2 * calls))
if head[1] and head[1] ~= '1' then return { { 'format', head[1] } } end
if refusal and not full then return probe end
-- A full server lets a script go on once it has deleted, so orders can still be settled there.
if full then redis.call('HDEL', ledger, '') end

local time = redis.call('TIME')
local now = time[1] * 1000000 + time[2]
local created = head[2] or digits(now)
local delivered, available = tonumber(head[3]) or 0, tonumber(head[4]) or 0
local confirmed, last_group = tonumber(head[5]) or 0, tonumber(head[6]) or 0

-- WAIT speaks only of its own connection's writes, so even a stock that does not exist is written.
local function delete()
  redis.call('HSET', ledger, 'format', '1')
  redis.call('UNLINK', ledger, holds)
end

-- A clear comes alone, and names the stock that it has seen: a repeat must spare a newer one.
if ARGV[3] == 'clear' and head[2] then
  if ARGV[1] == '' then return created end
  if ARGV[1] == created then
    delete()
    return { 0 }
  end
end

-- `writes` is the arguments of one HSET. It is never empty, so WAIT always has a write to speak of.
local fields, writes, written = {}, { 'available', '' }, 2
for index = 1, 2 * calls do fields[ARGV[index]] = head[6 + index] end

local function get(name)
  if fields[name] == nil then fields[name] = redis.call('HGET', ledger, name) end
  return fields[name]
end

local function set(name, value)
  fields[name] = value
  writes[written + 1], writes[written + 2], written = name, value, written + 2
end

-- The orders that one run holds for the same time form a group, and expire by its removal alone.
local groups = {}

local function group_named(name)
  if not groups[name] then
    local expiry, units = string.match(get(name) or '0 0', '(%d+) (%d+)')
    groups[name] = { name = name, expiry = tonumber(expiry), units = tonumber(units) }
  end
  return groups[name]
end

-- An order's state, units and customer, and its group if it is still held.
local function order_in(record)
  local state, units, customer = string.match(record, '^(%S+) (%d+) (.*)')
  local group = string.sub(state, 1, 2) == 'g:' and group_named(state)
  return state, tonumber(units), customer, group and group.units > 0 and group
end

local function settle(order, state, units, customer, group)
  group.units, group.changed = group.units - units, true
  set(order, state .. ' ' .. digits(units) .. ' ' .. customer)
end

-- Each of these takes a call's terms, and gives the function that runs calls with those terms.
local kinds, new_groups = {}, {}

function kinds.reserve(units_text, hold)
  local units, group, prefix = tonumber(units_text)
  return function(order, customer)
    if fields[order] then
      local state, its_units, its_customer, held = order_in(fields[order])
      if its_customer ~= customer then return { 'other customer' } end
      if its_units ~= units then return { 'other units' } end
      if held then return { 'held', available, held.expiry - now } end
      return { state == 'confirmed' and 'confirmed' or 'released' }
    end
    local earlier = fields[customer]
    if earlier then
      local state, _, _, held = order_in(get(earlier))
      if held or state == 'confirmed' then return { 'customer has', string.sub(earlier, 3) } end
    end
    if units > available then return { 'sold out', available } end
    if full then return full end
    if not group then
      if not new_groups[hold] then
        last_group = last_group + 1
        local name = 'g:' .. digits(last_group)
        groups[name] = { name = name, expiry = now + hold, units = 0, changed = true }
        new_groups[hold] = groups[name]
      end
      group = new_groups[hold]
      prefix = group.name .. ' ' .. units_text .. ' '
    end
    available, group.units = available - units, group.units + units
    set(order, prefix .. customer)
    set(customer, order)
    return available
  end
end

function kinds.confirm()
  return function(order)
    if not fields[order] then return 0 end
    local state, units, customer, held = order_in(fields[order])
    if not held then return state == 'confirmed' and 1 or 0 end
    confirmed = confirmed + units
    settle(order, 'confirmed', units, customer, held)
    return 1
  end
end

-- The token tells a call that is sent again from another cancel, so that it gets the same answer.
function kinds.cancel(token)
  local cancelled = 'cancelled:' .. token
  return function(order)
    if not fields[order] then return 0 end
    local state, units, customer, held = order_in(fields[order])
    if not held then return state == cancelled and units or 0 end
    available = available + units
    settle(order, cancelled, units, customer, held)
    return units
  end
end

function kinds.add(units_text)
  local units = tonumber(units_text)
  return function(delivery)
    if fields[delivery] then return fields[delivery] == units_text and available or { 'other units' } end
    if units > MOST_UNITS - delivered then return { 'too many' } end
    if full then return full end
    delivered, available = delivered + units, available + units
    set(delivery, units_text)
    return available
  end
end

function kinds.count()
  return function() return { 'counts', delivered, available, confirmed } end
end

function kinds.clear()
  return function() return 0 end
end

local ended = redis.call('ZRANGEBYSCORE', holds, '-inf', digits(now), 'LIMIT', 0, MOST_SWEPT)
if #ended > 0 then
  for index, group in ipairs(redis.call('HMGET', ledger, unpack(ended))) do
    available = available + string.match(group or ' 0', ' (%d+)')
    fields[ended[index]] = false
  end
end

-- While overdue units may be missing from `available`, any answer could be wrong.
local answers = ''
if #ended < MOST_SWEPT then
  answers = {}
  local runners = {}
  for call = 1, calls do
    local terms = ARGV[2 * calls + call]
    local run = runners[terms]
    if not run then
      local kind, first, second = string.match(terms, '(%a+) ?(%w*) ?(%w*)')
      run = kinds[kind](first, second)
      runners[terms] = run
    end
    answers[call] = run(ARGV[call], ARGV[calls + call])
  end
end

if delivered == 0 then
  delete()
  return answers
end

local expiries = {}
for name, group in pairs(groups) do
  if group.changed and group.units == 0 then
    ended[#ended + 1] = name
  elseif group.changed then
    local expiry = digits(group.expiry)
    set(name, expiry .. ' ' .. digits(group.units))
    expiries[#expiries + 1] = expiry
    expiries[#expiries + 1] = name
  end
end
if not head[1] then
  set('format', '1')
  set('created', created)
end
if delivered ~= tonumber(head[3]) then set('delivered', digits(delivered)) end
if confirmed ~= tonumber(head[5]) then set('confirmed', digits(confirmed)) end
if last_group ~= tonumber(head[6]) then set('groups', digits(last_group)) end
writes[2] = digits(available)

-- An ACL may refuse any command, so HDEL is tried before HSET depends on it. A member of `holds`
-- that has no field does no harm.
if #ended > 0 then redis.call('HDEL', ledger, '') end
if #expiries > 0 then redis.call('ZADD', holds, unpack(expiries)) end
redis.call('HSET', ledger, unpack(writes))
if #ended > 0 then
  redis.call('HDEL', ledger, unpack(ended))
  redis.call('ZREM', holds, unpack(ended))
end
return answers
