local id, state, progress, answer, size = ARGV[2], ARGV[3], ARGV[4], ARGV[5], tonumber(ARGV[6])
local frees_key, most_answers, most_size = ARGV[7] == '1', tonumber(ARGV[8]), tonumber(ARGV[9])
local lru, expiry, total = under .. 'lru', under .. 'expiry', under .. 'size'

local job = find(id)
if not job then return false end
if not is_unfinished(job[STATE]) or state == job[STATE] then return 0 end

-- The answer goes first: a server that refuses a write refuses this one, and nothing has changed.
local keep = job[KEEP]
call('SET', under .. 'answer:' .. id, answer, 'PX', ttl(keep))
if size > #answer then call('PEXPIRE', under .. 'chunks:' .. id, ttl(keep)) end
call('ZREM', running_entry(job))
call('ZREM', expiry, answer_entry(job)) -- If it was once taken for interrupted.

local life = ttl(keep + job[REMEMBER])
if job[KEY] ~= '' and frees_key then
  call('DEL', under .. 'key:' .. job[KEY])
  job[KEY] = ''
elseif job[KEY] ~= '' then
  call('PEXPIRE', under .. 'key:' .. job[KEY], life)
end
job[STATE], job[PROGRESS], job[ENDED], job[SIZE] = state, progress, now, size
call('SET', under .. 'job:' .. id, cmsgpack.pack(job), 'PX', life)
if job[WATCHED] then announce(id) end

for _, entry in ipairs(call('ZRANGEBYSCORE', expiry, '-inf', now)) do drop_answer(entry) end
local entry = answer_entry(job)
call('ZADD', lru, order, entry)
call('ZADD', expiry, now + keep, entry)
local answers = call('ZCARD', lru)
if answers == 1 then call('DEL', total) end
local kept_size = call('INCRBY', total, ARGV[6])
-- The indexes are all there for as long as one answer is, and none expires before `total`.
if call('PTTL', total) < (keep + slack) * 1000 then
  call('PEXPIRE', total, ttl(keep * 1.1))
  for _, index in ipairs({ lru, expiry, under .. 'listed' }) do outlive(index, keep * 1.1) end
end

-- The same test as `Allowance.is_exceeded_by`.
local evicted = 0
while answers > most_answers or (kept_size > most_size and answers > 1) do
  local oldest = call('ZRANGE', lru, 0, 0)[1]
  drop_answer(oldest)
  answers, kept_size, evicted = answers - 1, kept_size - string.sub(oldest, 33), evicted + 1
end
return evicted
