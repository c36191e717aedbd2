-- Runs commands if the lock still has this owner, and gives their replies; otherwise gives nil.
-- KEYS: the lock, then every key of the commands.
-- ARGV: the token, then for each command: 1 if an error in it stops the rest, its length, its words.
if redis.pcall('GET', KEYS[1]) ~= ARGV[1] then return false end

-- Lua's numbers are doubles, so an integer from 2^53 on may already have been rounded.
local function is_exact(reply)
  if type(reply) == 'table' then
    for _, item in ipairs(reply) do
      if not is_exact(item) then return false end
    end
  end
  return type(reply) ~= 'number' or math.abs(reply) < 2 ^ 53
end

local replies, at = {}, 2
while ARGV[at] do
  local last = at + 1 + ARGV[at + 1]
  local reply = redis.pcall(unpack(ARGV, at + 2, last))
  -- The command's index, in place of all the replies.
  if not is_exact(reply) then return #replies end
  replies[#replies + 1] = reply
  if ARGV[at] == '1' and type(reply) == 'table' and reply.err then break end
  at = last + 1
end
return replies
