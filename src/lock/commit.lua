-- Runs commands if the lock still has this owner, and gives their replies; otherwise gives nil.
-- KEYS: the lock, then every key of the commands.
-- ARGV: the token, then each command's length and words. The length is negative if an error in that
-- command does not stop the rest.
local run, type, unpack, argv = redis.pcall, type, unpack, ARGV
if run('GET', KEYS[1]) ~= argv[1] then return false end

-- Lua's numbers are doubles, so an integer from 2^53 on may already have been rounded.
local function is_exact(reply)
  local kind = type(reply)
  if kind == 'number' then return -2 ^ 53 < reply and reply < 2 ^ 53 end
  for index = 1, kind == 'table' and #reply or 0 do
    if not is_exact(reply[index]) then return false end
  end
  return true
end

local replies, count, at = {}, 0, 2
while argv[at] do
  local length = argv[at] + 0
  local last = length < 0 and at - length or at + length
  local reply = run(unpack(argv, at + 1, last))
  -- The command's index, in place of all the replies.
  if not is_exact(reply) then return count end
  count, at = count + 1, last + 1
  replies[count] = reply
  if length > 0 and type(reply) == 'table' and reply.err then break end
end
return replies
