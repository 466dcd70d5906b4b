-- It gives a verdict, or the job's record and then that of each job whose answer it evicted.
local id, attempt, state, progress, size, erased, frees_key, most_answers, most_size, lease,
  note_number = unpack(step)
local lru, expiry, total = under .. 'lru', under .. 'expiry', under .. 'size'
local job = find(id)
local verdict = verdict_on(job, attempt)
if verdict == 'unknown' or verdict == 'lost' then return verdict end
if not UNFINISHED[job[STATE]] or state == job[STATE] then
  return { call('GET', under .. 'job:' .. id) }
end

-- A removal goes first, so that even a full server takes the answer.
call('ZREM', running_entry(job))
if job[STATE] ~= 'running' then call('ZREM', expiry, answer_entry(job)) end
-- Or else it lasts as its last renewal left it, which is longer by less than a lease.
if job[STATE] ~= 'running' or (job[RESUME_WITHIN] or 0) > 0 then keep_origin(id, job[KEEP]) end
local keep, life, chunks = job[KEEP], ttl(job[KEEP] + job[REMEMBER]), under .. 'chunks:' .. id
call('SET', under .. 'answer:' .. id, ARGV[3], 'PX', ttl(keep))
if has_pieces(job) then erase(job, erased) end
if note_number then put_piece(job, note_number, ARGV[4]) end
if has_pieces(job) then call('PEXPIRE', chunks, ttl(keep)) end
if frees_key then
  call('DEL', under .. 'key:' .. job[KEY])
  job[KEY] = ''
end
if job[KEY] ~= '' then call('PEXPIRE', under .. 'key:' .. job[KEY], life) end
if job[HAS_ON_END] then job[END_DUE] = now + lease end
job[STATE], job[PROGRESS], job[ENDED_AT], job[SIZE] = state, progress, now, size
local records = { cmsgpack.pack(job) }
call('SET', under .. 'job:' .. id, records[1], 'PX', life)
if job[WATCHED] then announce(id) end

drop_expired_answers()
local entry = answer_entry(job)
call('ZADD', lru, order, entry)
call('ZADD', expiry, now + keep, entry)

local function evict() -- It gives the size that is freed.
  local oldest = call('ZPOPMIN', lru)[1]
  unlist(oldest)
  records[#records + 1] = call('GET', under .. 'job:' .. string.sub(oldest, 1, 32))
  return tonumber(string.sub(oldest, 33))
end

local answers, growth = call('ZCARD', lru), size
if answers == 1 then call('DEL', total) end
for _ = most_answers + 1, answers do answers, growth = answers - 1, growth - evict() end
local kept_size = call('INCRBY', total, string.format('%d', growth))
while kept_size > most_size and answers > 1 do
  answers, kept_size = answers - 1, call('DECRBY', total, string.format('%d', evict()))
end
-- The indexes are all there for as long as one answer is, and none expires before `total`.
if call('PTTL', total) < (keep + slack) * 1000 then
  call('PEXPIRE', total, ttl(keep * 1.1))
  for _, index in ipairs({ lru, expiry, under .. 'listed' }) do outlive(index, keep * 1.1) end
end
return records
